"""Pure training: the loss, one step, one epoch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from common.metrics import ccc
from skipemo.context import stack_neighbours
from skipemo.engines.scan import valid_frames
from skipemo.model import Regressor


class Batch(NamedTuple):
    """Padded recordings. A label is NaN where there is none."""

    x: Float[Array, "batch steps width"]
    labels: Float[Array, "batch steps"]
    lengths: Int[Array, " batch"]


class Member(NamedTuple):
    """One model in training. Members that differ only in these arrays share a compiled program."""

    params: Any
    optimizer: optax.OptState
    key: UInt32[Array, " 2"]
    learning_rate: Float[Array, ""]
    budget: Float[Array, ""]


class StepInfo(NamedTuple):
    loss: Float[Array, ""]
    update_rate: Float[Array, ""]


_OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


def budget_loss(updates: Float[Array, "batch steps"], lengths: Int[Array, " batch"], cost: Float[Array, ""]) -> Array:
    """`cost` times the number of updates in a recording, averaged over the recordings that are not padding."""
    return cost * updates.sum() / jnp.maximum((lengths > 0).sum(), 1)


@dataclass(frozen=True)
class Trainer:
    """What shapes the compiled program.

    `stack` is context1's window, or 1. That context is applied to each batch, as it is `stack` times its input's size.
    """

    model: Regressor
    loss: str = "ccc"
    batch_size: int = 3
    stack: int = 1

    def init(self, seed: Int[Array, ""], learning_rate: Array, budget: Array, width: int) -> Member:
        init_key, key = jax.random.split(jax.random.PRNGKey(seed))
        params = self.model.init(init_key, jnp.zeros((1, 1, width * self.stack)))["params"]
        return Member(params, _OPTIMIZER.init(params), key, jnp.float32(learning_rate), jnp.float32(budget))

    def apply(self, params: Any, batch: Batch, dropout_key: PRNGKeyArray | None = None) -> tuple[Array, Array]:
        """The predictions and the updates, each `[batch, steps]`."""
        x = batch.x
        if self.stack > 1:
            centres = jnp.arange(x.shape[1])
            x = jax.vmap(lambda frames, length: stack_neighbours(frames, centres, self.stack, length))(x, batch.lengths)
        predictions, updates, _ = self.model.apply({"params": params}, x, batch.lengths, dropout_key=dropout_key)  # type: ignore[misc]
        return predictions, updates

    def objective(self, params: Any, batch: Batch, budget: Array, key: PRNGKeyArray | None) -> tuple[Array, StepInfo]:
        """`1 - CCC` (or the mean squared error) over all labelled steps of the batch, plus the budget loss."""
        predictions, updates = self.apply(params, batch, key)
        scored = valid_frames(batch.lengths, batch.labels.shape[1]) & ~jnp.isnan(batch.labels)
        if self.loss == "ccc":
            error = 1 - ccc(predictions, batch.labels, scored)
        else:
            error = (jnp.where(scored, predictions - batch.labels, 0) ** 2).sum() / jnp.maximum(scored.sum(), 1)
        loss = error + budget_loss(updates, batch.lengths, budget)
        return loss, StepInfo(loss, updates.sum() / batch.lengths.sum())

    def step(self, member: Member, batch: Batch) -> tuple[Member, StepInfo]:
        """One step of Adam, with gradients clipped to a global norm of 1."""
        key, dropout_key = jax.random.split(member.key)
        gradients, info = jax.grad(self.objective, has_aux=True)(member.params, batch, member.budget, dropout_key)
        directions, optimizer = _OPTIMIZER.update(gradients, member.optimizer)
        params = jax.tree.map(lambda p, d: p - member.learning_rate * d, member.params, directions)
        return member._replace(params=params, optimizer=optimizer, key=key), info

    def epoch(self, member: Member, recordings: Batch) -> tuple[Member, StepInfo]:
        """One pass over `recordings` in a fresh order. Empty recordings fill the last batch."""
        count = len(recordings.lengths)
        size = min(self.batch_size, count)
        key, order_key = jax.random.split(member.key)
        order = jnp.pad(jax.random.permutation(order_key, count), (0, -count % size), constant_values=-1)

        def step(member: Member, rows: Array) -> tuple[Member, StepInfo]:
            batch = jax.tree.map(lambda a: a[rows], recordings)
            return self.step(member, batch._replace(lengths=jnp.where(rows < 0, 0, batch.lengths)))

        member, infos = jax.lax.scan(step, member._replace(key=key), order.reshape(-1, size))
        return member, jax.tree.map(jnp.mean, infos)

    def watched_epoch(self, member: Member, data: tuple[Batch, Batch | None]) -> tuple[Member, tuple[StepInfo, Any]]:
        """An epoch on the first batch, then predictions for the second, which training never sees."""
        training, watched = data
        member, info = self.epoch(member, training)
        if watched is None:
            return member, (info, None)
        one_by_one = jax.tree.map(lambda a: a[:, None], watched)
        return member, (info, jax.lax.map(lambda batch: self.apply(member.params, batch)[0][0], one_by_one))
