"""The sparse forward pass: one loop iteration for each update, not for each frame."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from skipemo.nn.cells import Cell, Gates, Weights, propose, state_products
from skipemo.nn.engines.scan import SkipOutput, valid_frames, without_padding
from skipemo.nn.engines.sparse.schedule import Schedule, folded_sum, native_loop, put, take
from skipemo.nn.gate import (
    Carry,
    Drive,
    Gate,
    State,
    blend,
    driven,
    gate_logit,
    next_probability,
    output_of,
    wait_for_update,
)


class Hold(NamedTuple):
    """A state is held over the skipped frames `start .. end - 1`, and frame `end` updates it.

    In a sequence's last hold, `end` is its length and nothing updates.
    """

    state: State
    from_state: tuple[Gates, ...]  # one product serves every candidate of the hold
    sequence: Int[Array, "..."]
    start: Int[Array, "..."]
    end: Int[Array, "..."]
    first_probability: Float[Array, "..."]
    last_probability: Float[Array, "..."]
    logit: Float[Array, "..."]  # without the drive


class Trace(NamedTuple):
    """What the backward pass reads. Group `g` wrote rows `bounds[g] .. bounds[g + 1] - 1` of `holds`."""

    holds: Hold  # [rows, lanes, ...]
    bounds: Int[Array, " groups+1"]
    from_input: Float[Array, "batch time gates"] | None


def grouped(tree: Any, size: int) -> Any:
    return jax.tree.map(lambda a: a.reshape(-1, size, *a.shape[1:]), tree)


def ungrouped(tree: Any) -> Any:
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), tree)


def candidate_state(cell: Cell, weights: Weights, state: State, from_input: Gates, *products: Any) -> State:
    """`propose` for an input product without its bias: adding that here spares a pass over all frames."""
    return propose(cell, weights.layers, state, from_input + weights.layers[0].input_bias, *products)


def _logit(gate: Gate | None, state: State) -> Array:
    return jnp.zeros((), output_of(state).dtype) if gate is None else gate_logit(gate, state, folded_sum)


def _advance(
    cell: Cell,
    weights: Weights,
    from_input: Array,
    drive: Drive,
    carry: Carry,
    logit: Array,
    start: Array,
    sequence: Array,
    length: Array,
) -> tuple[Carry, Array, Array, Hold]:
    """Takes one sequence from frame `start` to just after its next update."""
    p, end = carry.probability, start
    if weights.gate is not None:
        p, end = wait_for_update(p, lambda frame: driven(logit, take(drive, sequence, frame)), start, length)
    from_state = state_products(weights.layers, carry.state)
    hold = Hold(carry.state, from_state, sequence, start, end, carry.probability, p, logit)
    candidate = candidate_state(cell, weights, carry.state, take(from_input, sequence, end), from_state)
    updates = end < length
    state = blend(updates.astype(p.dtype), candidate, carry.state)
    logit = _logit(weights.gate, state)
    if weights.gate is not None:
        p = jnp.where(updates, next_probability(1, p, driven(logit, take(drive, sequence, end))), p)
    return Carry(state, p), logit, end + updates.astype(end.dtype), hold


def _run_holds(
    cell: Cell,
    schedule: Schedule,
    keep_trace: bool,
    weights: Weights,
    carry: Carry,
    from_input: Array,
    lengths: Array,
    drive: Drive,
) -> tuple[Carry, Hold, Array]:
    batch, frames, _ = from_input.shape
    groups = batch // schedule.lanes
    advance = schedule.over_lanes(partial(_advance, cell, weights, from_input, drive))
    carries, sequences = grouped((carry, (jnp.arange(batch, dtype=lengths.dtype), lengths)), schedule.lanes)

    def recorded(hold: Hold) -> Hold:
        if keep_trace:
            return hold._replace(from_state=()) if schedule.recompute else hold
        return Hold(((output_of(hold.state),),), (), hold.sequence, None, hold.end, None, None, None)  # type: ignore[arg-type]

    def run_group(group: Array, loop: tuple[Carry, Hold, Array]) -> tuple[Carry, Hold, Array]:
        lasts, holds, bounds = loop
        first, (sequence, length) = take((carries, sequences), group)

        def run_hold(at: tuple) -> tuple:
            _, row, holds, *position = at
            *position, hold = advance(*position, sequence, length)
            return (hold.end < length).any(), row + 1, put(holds, row, recorded(hold)), *position

        logit = schedule.over_lanes(partial(_logit, weights.gate))(first.state)
        _, row, holds, last, _, _ = native_loop(
            lambda at: at[0], run_hold, (True, take(bounds, group), holds, first, logit, jnp.zeros_like(length))
        )
        return put(lasts, group, last), holds, put(bounds, group + 1, row)

    first, (sequence, length) = take((carries, sequences), 0)
    shapes = recorded(jax.eval_shape(advance, first, first.probability, length, sequence, length)[-1])
    holds = jax.tree.map(lambda a: jnp.zeros((groups * (frames + 1), *a.shape), a.dtype), shapes)
    lasts, holds, bounds = lax.fori_loop(0, groups, run_group, (carries, holds, jnp.zeros(groups + 1, lengths.dtype)))
    return ungrouped(lasts), holds, bounds


def forward(
    cell: Cell,
    schedule: Schedule,
    keep_trace: bool,
    weights: Weights,
    carry: Carry,
    x: Float[Array, "batch time features"],
    lengths: Int[Array, " batch"],
    drive: Drive,
) -> tuple[SkipOutput, Trace]:
    from_input = without_padding(x, lengths) @ weights.layers[0].input_kernel
    carry, holds, bounds = _run_holds(cell, schedule, keep_trace, weights, carry, from_input, lengths, drive)
    outputs, updates = _spread_over_frames(holds, bounds, lengths, x.shape[1])
    trace = Trace(holds, bounds, None if schedule.recompute else from_input)
    return SkipOutput(outputs, updates.astype(outputs.dtype), carry), trace


def completed(trace: Trace, weights: Weights, x: Float[Array, "batch time features"]) -> Trace:
    """Puts back the matrix products that the forward pass did not keep."""
    if trace.from_input is not None:
        return trace
    from_state = grouped(state_products(weights.layers, ungrouped(trace.holds.state)), trace.holds.end.shape[1])
    return Trace(trace.holds._replace(from_state=from_state), trace.bounds, x @ weights.layers[0].input_kernel)


def _spread_over_frames(holds: Hold, bounds: Array, lengths: Array, frames: int) -> tuple[Array, Array]:
    """Marks the frames that updated, and gives every frame the output of the state then held."""
    rows, lanes = holds.end.shape
    valid = valid_frames(lengths, frames)
    end = jnp.where(jnp.arange(rows)[:, None] < bounds[-1], holds.end, frames)
    updates = jnp.zeros(valid.shape, bool).at[holds.sequence, end].set(True, mode="drop") & valid
    row = jnp.repeat(bounds[:-1], lanes)[:, None] + jnp.cumsum(updates, axis=1, dtype=bounds.dtype)
    lane = jnp.arange(len(lengths), dtype=bounds.dtype)[:, None] % lanes
    outputs = ungrouped(output_of(holds.state)).at[row * lanes + lane].get(mode="promise_in_bounds")
    return jnp.where(valid[..., None], outputs, 0), updates
