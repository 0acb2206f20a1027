"""Pure training: the loss, one step, one epoch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

from common.metrics import ccc
from skipemo.inputs.context import stack_neighbours
from skipemo.nn.controls import planned_updates
from skipemo.nn.engines.scan import valid_frames
from skipemo.nn.regressor import Regressor
from skipemo.training.sampling import Batch, Tape, random_crops, whole_recordings

_BATCHES_OF_CROPS = 10  # in an epoch
_AIM = 10.0  # the weight of missing the update rate
_BIAS_SPEED = 5.0  # of a gate that reads the input, whose bias must keep up with its drive
_WARM_UP = 100  # steps until that gate learns at full speed; before the cell has learned, its gradient is noise
_OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


class Knobs(NamedTuple):
    """Settings that are data, so that changing them compiles nothing."""

    learning_rate: Float[ArrayLike, ""] = 3e-3
    budget: Float[ArrayLike, ""] = 0.0
    update_rate: Float[ArrayLike, ""] = 0.0  # to aim at; 0 for none
    gate_bias: Float[ArrayLike, ""] = 1.0  # to start from
    steering: Float[ArrayLike, ""] = 0.0
    price: Float[ArrayLike, ""] = 0.0  # of the miss; training moves it, by `steering` times each batch's


class Member(NamedTuple):
    """One model in training. Members that differ only in these arrays share a compiled program."""

    params: Any
    average: Any  # the weights to predict with
    optimizer: optax.OptState
    averager: optax.OptState
    key: UInt32[Array, " 2"]
    knobs: Knobs
    allowed: Bool[Array, " recordings"]  # which recordings it may learn from
    shifts: Float[Array, "recordings width"]  # added to their inputs


class StepInfo(NamedTuple):
    loss: Float[Array, ""]
    update_rate: Float[Array, ""]
    miss: Float[Array, ""]  # by what share the rate exceeds the aim


def budget_loss(
    updates: Float[Array, "batch steps"], lengths: Int[Array, " batch"], cost: Float[ArrayLike, ""]
) -> Array:
    """`cost` times the number of updates in a recording, averaged over the recordings that are not padding."""
    return cost * updates.sum() / jnp.maximum((lengths > 0).sum(), 1)


@dataclass(frozen=True)
class Trainer:
    """What shapes the compiled program. The defaults are the paper's; `TrainingSettings` explains the other choices.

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
    gate_speed: float = 1.0
    averaging: float = 0.0

    def init(self, seed: Int[Array, ""], knobs: Knobs, allowed: Array, width: int) -> Member:
        init_key, key = jax.random.split(jax.random.PRNGKey(seed))
        params = self._slow_gate(self.model.init(init_key, jnp.zeros((1, 1, width * self.stack)))["params"])
        knobs = jax.tree.map(jnp.float32, knobs)
        if self.model.rnn.skip:
            params["rnn"]["gate_bias"] = knobs.gate_bias
        states = _OPTIMIZER.init(params), self._averager.init(params)
        return Member(params, params, *states, key, knobs, allowed, jnp.zeros((len(allowed), width)))

    @property
    def _averager(self) -> optax.GradientTransformation:
        return optax.ema(self.averaging) if self.averaging else optax.identity()

    def _slow_gate(self, tree: Any, steps: Int[ArrayLike, ""] = _WARM_UP) -> Any:
        speeds: dict[str, Any] = {"gate_kernel": self.gate_speed}
        if self.model.reads_input:  # and not the state, which grows past what crops show, and takes the rate with it
            warm = jnp.minimum(1, steps / _WARM_UP) ** 2
            speeds = {"gate_kernel": 0.0, "drive_kernel": warm * self.gate_speed, "gate_bias": warm * _BIAS_SPEED}
        return jax.tree_util.tree_map_with_path(lambda path, a: speeds.get(path[-1].key, 1) * a, tree)

    def apply(
        self, params: Any, batch: Batch, noise_key: PRNGKeyArray | None = None, plan: Array | None = None
    ) -> tuple[Float[Array, "batch steps targets"], Float[Array, "batch steps"]]:
        """The predictions and the updates."""
        x = batch.x
        if self.stack > 1:
            centres = jnp.arange(x.shape[1])
            x = jax.vmap(lambda frames, length: stack_neighbours(frames, centres, self.stack, length))(x, batch.lengths)
        return self.model.apply({"params": params}, x, batch.lengths, None, noise_key, plan)[:2]  # type: ignore[return-value]

    def objective(self, params: Any, batch: Batch, knobs: Knobs, key: PRNGKeyArray | None) -> tuple[Array, StepInfo]:
        """`error + budget * updates + 10 (rate - update_rate)^2 + price * miss`; all but the error are for a gate.

        The error is `1 - CCC`, or the mean squared error, over all labelled steps, and averaged over the targets.
        The square alone leaves a low rate far above its aim. The price is a Lagrange multiplier, which closes that gap.
        """
        plan = None
        if self.model.control and key is not None:
            key, plan_key = jax.random.split(key)
            plan = planned_updates(
                self.model.control, knobs.update_rate, jax.random.uniform(plan_key, batch.x.shape[:2])
            )
        predictions, updates = self.apply(params, batch, key, plan)
        scored = valid_frames(batch.lengths, batch.labels.shape[1])[..., None] & ~jnp.isnan(batch.labels)
        loss = jax.vmap(self._error, in_axes=-1)(predictions, batch.labels, scored).mean()
        steps, aim = jnp.maximum(batch.lengths.sum(), 1), knobs.update_rate
        rate, miss = updates.sum() / steps, jnp.zeros(())
        if self.model.rnn.skip:
            excess = jnp.where(aim, rate - aim, 0)
            # A crop begins with an update, which is half an update more than its place in a recording would get.
            miss = jnp.where(aim, excess - (1 - aim) / 2 * (batch.lengths > 0).sum() / steps, 0) / jnp.where(
                aim, aim, 1
            )
            loss += budget_loss(updates, batch.lengths, knobs.budget) + _AIM * excess**2 + knobs.price * miss
        return loss, StepInfo(loss, rate, miss)

    def _error(self, predictions: Array, labels: Array, scored: Array) -> Array:
        if self.loss == "ccc":
            return 1 - ccc(predictions, labels, scored)
        return (jnp.where(scored, predictions - labels, 0) ** 2).sum() / jnp.maximum(scored.sum(), 1)

    def step(self, member: Member, batch: Batch) -> tuple[Member, StepInfo]:
        """One step of Adam, with gradients clipped to a global norm of 1."""
        key, noise_key = jax.random.split(member.key)
        gradients, info = jax.grad(self.objective, has_aux=True)(member.params, batch, member.knobs, noise_key)
        directions, optimizer = _OPTIMIZER.update(gradients, member.optimizer)
        rate = member.knobs.learning_rate
        directions = self._slow_gate(directions, optax.tree.get(optimizer, "count"))
        params = jax.tree.map(lambda p, d: p - rate * d, member.params, directions)
        average, averager = self._averager.update(params, member.averager)
        knobs = member.knobs._replace(price=member.knobs.price + member.knobs.steering * info.miss)
        return Member(params, average, optimizer, averager, key, knobs, member.allowed, member.shifts), info

    def epoch(self, member: Member, tape: Tape) -> tuple[Member, tuple[StepInfo, Any]]:
        """One pass over the recordings, or ten batches of crops. Also returns the weights to predict with."""
        key, draw_key = jax.random.split(member.key)
        if self.crops:
            cuts = random_crops(draw_key, tape, member.allowed, (_BATCHES_OF_CROPS, self.batch_size), self.steps)
        else:
            cuts = whole_recordings(draw_key, tape, member.allowed, self.batch_size)

        def step(member: Member, cut: tuple[Array, Array]) -> tuple[Member, StepInfo]:
            batch, rows = tape.cut(*cut, self.steps), jnp.sum(cut[0][:, None] >= tape.starts[None], axis=1) - 1
            return self.step(member, batch._replace(x=batch.x + member.shifts[rows, None]))

        member, infos = jax.lax.scan(step, member._replace(key=key), cuts)
        return member, (jax.tree.map(jnp.mean, infos), member.average)
