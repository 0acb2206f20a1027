"""The fused backward pass. Every derivative comes from `jax.vjp` of the functions that `scan` runs.

The kernel needs the recurrent weights only at updates. Here `to_a` is the gradient at `a`.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from skipemo.nn.cells import Cell, LayerState
from skipemo.nn.engines.fused.forward import Recurrent, Trace
from skipemo.nn.engines.fused.machine import Launch, Machine, Ref, side_by_side, sigmoid
from skipemo.nn.gate import Carry, Gate, binarize, blend, next_probability


class _Scalars(NamedTuple):
    """Of one frame. Past a sequence's end, all are 0 but `p_by_p`."""

    valid: Array
    u: Array
    to_u: Array
    p_by_p: Array  # the derivative of the next `p`, directly and through `u`
    p_by_logit: Array


class _Flow(NamedTuple):
    """The gradient before a frame, less what its threads left on the board for one another."""

    to_state: LayerState
    to_p: Array
    to_gate_kernel: Array
    valid: Array
    u: Array
    side: Array


def _scalars(valid: Array, p: Array, logit: Array, to_u: Array) -> _Scalars:
    def moved(p: Array, logit: Array) -> Array:
        return jnp.where(valid, next_probability(binarize(p), p, logit), p).sum()

    return _Scalars(valid.astype(p.dtype), valid * binarize(p), to_u, *jax.grad(moved, (0, 1))(p, logit))


def _kernel(cell: Cell, machine: Machine, shared: tuple[Ref, Ref], own: tuple, results: tuple) -> None:
    kernels, gate_kernel, blocks = machine.hold(shared[0]), machine.read(shared[1]), len(cell.gate_biases)

    def gathered(flow: _Flow, updated: bool) -> tuple[list[Array], Array]:
        """The whole gradient at the state and at `p`."""
        board, (*to_others, to_h) = machine.board.at[flow.side], flow.to_state
        to_p = flow.to_p + jnp.where(flow.valid > 0, machine.total(board.at[0]), 0)  # straight through, from u to p
        if updated:
            terms = (kernel * machine.in_every_row(board.at[1 + block]) for block, kernel in enumerate(kernels()))
            to_h += reduce(jnp.add, terms).sum(1)
        return [*to_others, to_h], to_p

    def frame(inputs: Any, outputs: Any, flow: _Flow, later_updated: bool) -> _Flow:
        (states, products, to_output, scalars), (to_products, to_logits) = inputs, outputs
        s, state = _Scalars(*(scalars[k] for k in range(len(_Scalars._fields)))), tuple(map(machine.read, states))

        def moved(u: Array, state: LayerState, joined: list[Array]) -> LayerState:
            return blend(u, cell.of_blocks(state, joined, sigmoid), state)

        after, pull = jax.vjp(moved, jnp.full_like(state[0], s.u), state, machine.read_all(products))
        to_after, to_p = gathered(flow, later_updated)
        to_logit = to_p * s.p_by_logit
        to_after[-1] += machine.read(to_output)
        to_after[0] += to_logit * gate_kernel
        to_u, to_state, to_joined = pull(tuple(to_after))
        machine.write_all(machine.board.at[1 - flow.side], [to_u, *to_joined[-blocks:]])
        machine.barrier()
        machine.write_all(to_products, to_joined)
        to_logits[0] = to_logit
        to_gate_kernel = flow.to_gate_kernel + to_logit * after[0]
        return _Flow(to_state, to_p * s.p_by_p + s.to_u, to_gate_kernel, s.valid, s.u, 1 - flow.side)

    def either(function: Any, flow: _Flow) -> Any:
        """A whole frame in each branch, so that its pointwise work overlaps the later frame's product."""
        return lax.cond(flow.u > 0, partial(function, flow, True), partial(function, flow, False))

    (to_last, to_last_p, *inputs), (to_first, to_first_p, to_gate_kernel, *outputs) = own, results
    zero = jnp.float32(0)
    flow = _Flow(tuple(map(machine.read, to_last)), to_last_p[0], 0 * gate_kernel, zero, zero, jnp.int32(0))
    flow = machine.over_frames(lambda *at: either(partial(frame, *at[:2]), at[2]), flow, inputs, outputs, reverse=True)
    to_state, to_first_p[0] = either(gathered, flow)
    for ref, array in zip((*to_first, to_gate_kernel), (*to_state, flow.to_gate_kernel), strict=True):
        machine.write(ref, array)


def backward(
    launch: Launch,
    cell: Cell,
    weights: Recurrent,
    valid: Bool[Array, "batch time"],
    trace: Trace,
    cotangent: tuple[Float[Array, "batch time units"], Float[Array, "batch time"], Carry],
) -> tuple[Recurrent, Carry, Float[Array, "batch time blocks units"], Float[Array, "batch time"]]:
    """The gradients of the weights, the first carry, the input product and the drive.

    `cotangent` is at each frame's output and update, and at the last carry.
    """
    (to_outputs, to_updates, ((to_last,), to_last_p)), ((states,), p) = cotangent, trace.before
    (units, blocks, _), to_last_p = weights.kernel.shape, to_last_p[:, None]
    scalars = side_by_side(*_scalars(valid, p, trace.logits, to_updates))
    like = to_last, to_last_p, to_last[0], trace.products, side_by_side(p)
    to_first, to_p, to_gate_kernel, to_products, to_logits = launch(
        partial(_kernel, cell),
        units,
        (weights.kernel.swapaxes(0, 1), weights.gate.kernel),
        (to_last, to_last_p, states, trace.products, to_outputs, scalars),
        jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), like),
    )
    to_from_state, to_logits = to_products[:, :, -blocks:], to_logits[..., 0]
    to_weights = Recurrent(
        jnp.einsum("btu,btkv->ukv", states[-1], to_from_state),
        None if weights.bias is None else to_from_state.sum((0, 1)),
        Gate(to_gate_kernel.sum(0), to_logits.sum()),
    )
    return to_weights, Carry((to_first,), to_p[:, 0]), to_products[:, :, :blocks], to_logits
