"""Pure training: the loss, one step, one epoch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from common.metrics import ccc
from skipemo.context import stack_neighbours
from skipemo.engines.scan import valid_frames
from skipemo.model import Regressor
from skipemo.sampling import Batch, Tape, random_crops, whole_recordings

_BATCHES_OF_CROPS = 10  # in an epoch
_OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


class Member(NamedTuple):
    """One model in training. Members that differ only in these arrays share a compiled program."""

    params: Any
    average: Any  # the weights to predict with
    optimizer: optax.OptState
    key: UInt32[Array, " 2"]
    step: Int[Array, ""]
    learning_rate: Float[Array, ""]
    budget: Float[Array, ""]
    allowed: Bool[Array, " recordings"]  # which recordings it may learn from


class StepInfo(NamedTuple):
    loss: Float[Array, ""]
    update_rate: Float[Array, ""]


def budget_loss(updates: Float[Array, "batch steps"], lengths: Int[Array, " batch"], cost: Float[Array, ""]) -> Array:
    """`cost` times the number of updates in a recording, averaged over the recordings that are not padding."""
    return cost * updates.sum() / jnp.maximum((lengths > 0).sum(), 1)


@dataclass(frozen=True)
class Trainer:
    """What shapes the compiled program. The defaults are the paper's; `TrainConfig` explains the other choices.

    Attributes:
        steps: The length of a batch: the longest recording's, or a crop's.
        stack: Context1's window, or 1. It is applied to each batch, being `stack` times its input's size.
    """

    model: Regressor
    steps: int
    loss: str = "ccc"
    batch_size: int = 3
    stack: int = 1
    crops: bool = False
    update_rate: float = 1.0
    gate_speed: float = 1.0
    averaging: float = 0.0

    def init(self, seed: Int[Array, ""], learning_rate: Array, budget: Array, allowed: Array, width: int) -> Member:
        init_key, key = jax.random.split(jax.random.PRNGKey(seed))
        params = self._slow_gate(self.model.init(init_key, jnp.zeros((1, 1, width * self.stack)))["params"])
        settings = jnp.float32(learning_rate), jnp.float32(budget), allowed
        return Member(params, params, _OPTIMIZER.init(params), key, jnp.int32(0), *settings)

    def _slow_gate(self, tree: Any) -> Any:
        return jax.tree_util.tree_map_with_path(
            lambda path, a: self.gate_speed * a if path[-1].key == "gate_kernel" else a, tree
        )

    def apply(self, params: Any, batch: Batch, noise_key: PRNGKeyArray | None = None) -> tuple[Array, Array]:
        """The predictions and the updates, each `[batch, steps]`."""
        x = batch.x
        if self.stack > 1:
            centres = jnp.arange(x.shape[1])
            x = jax.vmap(lambda frames, length: stack_neighbours(frames, centres, self.stack, length))(x, batch.lengths)
        return self.model.apply({"params": params}, x, batch.lengths, noise_key=noise_key)[:2]  # type: ignore[return-value]

    def objective(self, params: Any, batch: Batch, budget: Array, key: PRNGKeyArray | None) -> tuple[Array, StepInfo]:
        """`error + budget * updates + 2 max(rate - update_rate, 0)^2`.

        The error is `1 - CCC`, or the mean squared error, over all labelled steps of the batch.
        """
        predictions, updates = self.apply(params, batch, key)
        scored = valid_frames(batch.lengths, batch.labels.shape[1]) & ~jnp.isnan(batch.labels)
        if self.loss == "ccc":
            error = 1 - ccc(predictions, batch.labels, scored)
        else:
            error = (jnp.where(scored, predictions - batch.labels, 0) ** 2).sum() / jnp.maximum(scored.sum(), 1)
        rate = updates.sum() / jnp.maximum(batch.lengths.sum(), 1)
        loss = error + budget_loss(updates, batch.lengths, budget) + 2 * jnp.maximum(rate - self.update_rate, 0) ** 2
        return loss, StepInfo(loss, rate)

    def step(self, member: Member, batch: Batch) -> tuple[Member, StepInfo]:
        """One step of Adam, with gradients clipped to a global norm of 1."""
        key, noise_key = jax.random.split(member.key)
        gradients, info = jax.grad(self.objective, has_aux=True)(member.params, batch, member.budget, noise_key)
        directions, optimizer = _OPTIMIZER.update(gradients, member.optimizer)
        params = jax.tree.map(lambda p, d: p - member.learning_rate * d, member.params, self._slow_gate(directions))
        # The average forgets the random start at once.
        share = (1 - self.averaging) / (1 - self.averaging ** (member.step + 1))
        average = optax.incremental_update(params, member.average, share) if self.averaging else params
        return member._replace(params=params, average=average, optimizer=optimizer, key=key, step=member.step + 1), info

    def epoch(self, member: Member, tape: Tape) -> tuple[Member, tuple[StepInfo, Any]]:
        """One pass over the recordings, or ten batches of crops. Also returns the weights to predict with."""
        key, draw_key = jax.random.split(member.key)
        if self.crops:
            cuts = random_crops(draw_key, tape, member.allowed, (_BATCHES_OF_CROPS, self.batch_size), self.steps)
        else:
            cuts = whole_recordings(draw_key, tape, member.allowed, self.batch_size)
        member, infos = jax.lax.scan(
            lambda member, cut: self.step(member, tape.cut(*cut, self.steps)), member._replace(key=key), cuts
        )
        return member, (jax.tree.map(jnp.mean, infos), member.average)
