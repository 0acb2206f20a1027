"""The paper's regressor: a recurrent layer, dropout and a linear read-out."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from skipemo.config import TrainConfig
from skipemo.gate import Carry
from skipemo.rnn import SkipRNN


class Regressor(nn.Module):
    rnn: SkipRNN
    dropout: float = 0.5

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch steps width"],
        lengths: Int[Array, " batch"] | None = None,
        carry: Carry | None = None,
        dropout_key: PRNGKeyArray | None = None,
    ) -> tuple[Float[Array, "batch steps"], Float[Array, "batch steps"], Carry]:
        """The predictions, the updates and the carry. Dropout applies only with a key."""
        outputs, updates, carry = self.rnn(x, lengths, carry)
        if dropout_key is not None and self.dropout:
            outputs = jnp.where(_kept(dropout_key, self.dropout, outputs.shape), outputs / (1 - self.dropout), 0)
        return nn.Dense(1, name="readout")(outputs)[..., 0], updates, carry


def _kept(key: PRNGKeyArray, rate: float, shape: tuple[int, ...]) -> Array:
    if rate != 0.5:
        return jax.random.bernoulli(key, 1 - rate, shape)
    # A fair coin needs one random bit, not 32, and drawing them is a large part of a step on a CPU.
    words = jax.random.bits(key, (*shape[:-1], -(-shape[-1] // 32), 1), jnp.uint32)
    bits = (words >> jnp.arange(32, dtype=jnp.uint32).reshape((1,) * len(shape) + (32,))) & 1
    return bits.reshape(*shape[:-1], -1)[..., : shape[-1]] == 1


def build_model(config: TrainConfig) -> Regressor:
    skip, cell = config.cell.startswith("skip_"), config.cell.removeprefix("skip_")
    return Regressor(SkipRNN(config.hidden, cell, config.gate_bias, config.engine, config.layers, skip), config.dropout)
