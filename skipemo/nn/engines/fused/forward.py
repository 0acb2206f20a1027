"""The fused forward pass. The recurrent weights stay in registers, and a skipped frame only copies the state."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from skipemo.nn.cells import Cell, LayerState
from skipemo.nn.engines.fused.machine import Launch, Machine, Ref, side_by_side, sigmoid
from skipemo.nn.gate import Carry, Drive, Gate, driven, gate_logit, is_due, next_probability


class Recurrent(NamedTuple):
    """The weights that the loop over time uses."""

    kernel: Float[Array, "units blocks units"]
    bias: Float[Array, "blocks units"] | None
    gate: Gate


class Trace(NamedTuple):
    """Of every frame."""

    before: Carry
    logits: Float[Array, "batch time"]  # with the drive
    products: Float[Array, "batch time blocks units"] | None  # `Cell.joined`, for the backward pass


class _Held(NamedTuple):
    """What stays in registers between frames. An update makes the product and the logit together, so they overlap."""

    state: LayerState
    from_state: list[Array]
    logit: Array
    side: Array  # of the board


def _kernel(cell: Cell, machine: Machine, shared: Recurrent, own: tuple, results: tuple) -> None:
    kernels, gate = machine.hold(shared.kernel), Gate(machine.read(shared.gate.kernel), shared.gate.bias[0])
    biases = None if shared.bias is None else machine.read_all(shared.bias)

    def holding(state: LayerState, side: Array) -> _Held:
        board = machine.board.at[side]

        def total(terms: Array) -> Array:
            machine.write_all(board, [state[-1], terms])
            machine.barrier()
            return machine.total(board.at[1])

        logit, rows = gate_logit(gate, (state,), total), machine.in_every_row(board.at[0])
        products = [(kernel * rows).sum(1) for kernel in kernels()]
        from_state = products if biases is None else list(map(jnp.add, products, biases, strict=True))
        return _Held(state, from_state, logit, 1 - side)

    def step(inputs: tuple[Ref, Ref], outputs: Any, at: tuple[_Held, Array]) -> tuple[_Held, Array]:
        (from_input, drive), (states, scalars, products), (held, p) = inputs, outputs, at
        drive = None if drive is None else drive[0]

        def blocks() -> list[Array]:
            return cell.joined(machine.read_all(from_input), held.from_state)

        def frame(u: int) -> tuple[_Held, Array]:
            joined = blocks() if u or products is not None else []
            for ref, array in zip(states, held.state, strict=True):
                machine.write(ref, array)
            if products is not None:
                machine.write_all(products, joined)
            after = holding(cell.of_blocks(held.state, joined, sigmoid), held.side) if u else held
            scalars[0], scalars[1] = p, (logit := driven(after.logit, drive))
            return after, next_probability(u, p, logit)

        return lax.cond(is_due(p), partial(frame, 1), partial(frame, 0))

    first, p, *inputs = own
    start = holding(tuple(map(machine.read, first)), jnp.int32(0)), p[0]
    machine.over_frames(step, start, inputs, results, reverse=False)


def forward(
    launch: Launch,
    cell: Cell,
    keep_products: bool,
    weights: Recurrent,
    carry: Carry,
    from_input: Float[Array, "batch time blocks units"],
    drive: Drive,
) -> Trace:
    """Lengths play no part: the caller ignores the padding."""
    (state,), (batch, frames, blocks, units) = carry.state, from_input.shape

    def each_frame(*shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((batch, frames, *shape), from_input.dtype)

    products = each_frame(blocks if cell.additive else 2 * blocks, units) if keep_products else None
    states, scalars, products = launch(
        partial(_kernel, cell),
        units,
        Recurrent(weights.kernel.transpose(1, 2, 0), weights.bias, Gate(weights.gate.kernel, weights.gate.bias[None])),
        (state, carry.probability[:, None], from_input, None if drive is None else side_by_side(drive)),
        (tuple(each_frame(units) for _ in state), each_frame(4), products),
    )
    return Trace(Carry((states,), scalars[..., 0]), scalars[..., 1], products)
