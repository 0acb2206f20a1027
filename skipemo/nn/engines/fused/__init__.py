"""The GPU engine: one layer's whole loop over time is one kernel forward and one backward."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from skipemo.nn.cells import Cell, Weights, input_product
from skipemo.nn.engines.fused.backward import backward
from skipemo.nn.engines.fused.forward import Recurrent, forward
from skipemo.nn.engines.fused.machine import CHUNK, WIDTHS, Launch
from skipemo.nn.engines.scan import SkipOutput, valid_frames, without_padding
from skipemo.nn.gate import Carry, Drive, Gate, binarize, output_of
lazy from skipemo.nn.engines.fused.mosaic import launch as on_hopper

_ALWAYS_OPEN = 30.0  # a logit whose sigmoid is exactly 1


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _run(
    launch: Launch, cell: Cell, weights: Recurrent, carry: Carry, from_input: Array, lengths: Array, drive: Drive
) -> tuple[Array, Array, Carry]:
    """The outputs and updates, which mean nothing past a sequence's length, and the carry at that length.

    The last frame must be padding, as a frame's result is read from the carry before the next.
    """
    return _run_forward(launch, cell, weights, carry, from_input, lengths, drive, keep_products=False)[0]


def _run_forward(
    launch: Launch,
    cell: Cell,
    weights: Recurrent,
    carry: Carry,
    from_input: Array,
    lengths: Array,
    drive: Drive,
    keep_products: bool = True,
) -> tuple:
    trace = forward(launch, cell, keep_products, weights, carry, from_input, drive)
    last = jax.tree.map(lambda a: jax.vmap(partial(jnp.take, axis=0, mode="clip"))(a, lengths), trace.before)
    outputs = output_of(trace.before.state)[:, 1:], binarize(trace.before.probability)
    return (*outputs, last), (weights, valid_frames(lengths, from_input.shape[1]), trace, drive)


def _run_backward(launch: Launch, cell: Cell, saved: tuple, cotangent: tuple[Array, Array, Carry]) -> tuple:
    (weights, valid, trace, drive), to_outputs = saved, jnp.pad(cotangent[0], ((0, 0), (0, 1), (0, 0)))
    *gradients, to_drive = backward(launch, cell, weights, valid, trace, (to_outputs, *cotangent[1:]))
    return *gradients, None, None if drive is None else to_drive


_run.defvjp(_run_forward, _run_backward)


@partial(jax.jit, static_argnames=("cell", "launch"))
def fused(
    cell: Cell,
    weights: Weights,
    carry: Carry,
    x: Float[Array, "batch time features"],
    lengths: Int[Array, " batch"],
    drive: Drive = None,
    launch: Launch | None = None,
) -> SkipOutput:
    """Fits the problem to the kernels: one of `WIDTHS`, whole chunks of frames, a gate. `support.py` has the limits."""
    (layer,), (batch, frames, _), blocks = weights.layers, x.shape, len(cell.gate_biases)
    hidden, spare = len(layer.state_kernel), CHUNK - frames % CHUNK
    units = min(width for width in WIDTHS if width >= hidden)

    def widened(array: Array) -> Array:
        """A unit without weights stays at 0 and changes nothing."""
        return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, units - hidden)])

    layer = jax.tree.map(lambda a: widened(a.reshape(*a.shape[:-1], blocks, hidden)), layer)
    if weights.gate is None:
        gate, p = Gate(jnp.zeros(units, x.dtype), jnp.array(_ALWAYS_OPEN, x.dtype)), jnp.ones_like(carry.probability)
    else:
        gate, p = Gate(widened(weights.gate.kernel), weights.gate.bias), carry.probability
    flat = jax.tree.map(lambda a: jax.lax.collapse(a, a.ndim - 2), layer)
    from_input = input_product(flat, jnp.pad(without_padding(x, lengths), ((0, 0), (0, spare), (0, 0))))
    outputs, updates, last = _run(
        on_hopper if launch is None else launch,
        cell,
        Recurrent(jnp.pad(layer.state_kernel, ((0, units - hidden), (0, 0), (0, 0))), layer.state_bias, gate),
        Carry(jax.tree.map(widened, carry.state), p),
        from_input.reshape(batch, -1, blocks, units),
        lengths,
        None if drive is None else jnp.pad(drive, ((0, 0), (0, spare))),
    )
    state = jax.tree.map(lambda a: a[:, :hidden], last.state)
    return SkipOutput(
        without_padding(outputs[:, :frames, :hidden], lengths),
        jnp.where(valid_frames(lengths, frames), updates[:, :frames], 0),
        Carry(state, carry.probability if weights.gate is None else last.probability),
    )
