"""The fused forward pass. The recurrent weights stay in registers, and a skipped frame only copies the state."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from skipemo.nn.cells import lstm_memory, lstm_output
from skipemo.nn.engines.fused.machine import BLOCKS, UNITS, Machine, Ref
from skipemo.nn.gate import Carry, Drive, Gate, gate_logit, is_due, next_probability


class _Held(NamedTuple):
    """What stays in registers between frames. An update makes the product and the logit together, so they overlap."""

    c: Array
    h: Array
    from_state: list[Array]  # by block of gates
    logit: Array
    p: Array


def _sigmoid(z: Array) -> Array:
    """The GPU has an instruction for tanh, and none for this."""
    return 0.5 * jnp.tanh(0.5 * z) + 0.5


def _step(
    machine: Machine,
    kernels: list[Array],
    gate: Gate,
    t: Array,
    from_input: Ref,
    drives: Ref,
    cs: Ref,
    hs: Ref,
    ps: Ref,
    held: _Held,
) -> _Held:
    drive = drives[t]

    def update() -> _Held:
        i, f, g, o = (machine.load(from_input, (t, b), "row") + z for b, z in zip(BLOCKS, held.from_state, strict=True))
        c = lstm_memory(held.c, i, f, g, _sigmoid)
        h = lstm_output(c, o, _sigmoid)
        cs[t], hs[t] = c, h
        machine.barrier()
        logit = gate_logit(gate, ((machine.load(cs, t, "whole"),),))
        rows = machine.in_every_row(machine.load(hs, t, "column"))
        from_state = [(kernel * rows).sum(1) for kernel in kernels]
        return _Held(c, h, from_state, logit, next_probability(1, held.p, logit + drive))

    def skip() -> _Held:
        cs[t], hs[t] = held.c, held.h
        return held._replace(p=next_probability(0, held.p, held.logit + drive))

    # Every thread has the same bits of p, so all reach the barrier or none does.
    after = lax.cond(is_due(held.p), update, skip)
    ps[t] = after.p
    return after


def _kernel(machine: Machine, transposed: Ref, gate_kernel: Ref, gate_bias: Ref, *own: Ref) -> None:
    c, h, from_state, scalars, from_input, drives, *results = own
    kernels = [machine.load(transposed, block, "matrix") for block in BLOCKS]
    gate = Gate(machine.load(gate_kernel, ..., "whole"), gate_bias[0])
    first = _Held(
        machine.load(c, ..., "row"),
        machine.load(h, ..., "row"),
        [machine.load(from_state, block, "row") for block in BLOCKS],
        logit=scalars[0],
        p=scalars[1],
    )
    machine.over_frames(partial(_step, machine, kernels, gate), first, [from_input, drives], results, reverse=False)


def forward(
    machine: Machine,
    state_kernel: Float[Array, "units gates"],
    gate: Gate,
    carry: Carry,
    from_input: Float[Array, "batch time gates"],
    drive: Drive,
) -> Carry:
    """The carry after every frame, as [batch, time, ...]. Lengths play no part: the caller ignores the padding."""
    ((c, h),), (batch, frames, _) = carry.state, from_input.shape
    from_state = jnp.matmul(h, state_kernel, precision="highest")  # as in the kernel, so that pieces equal the whole
    scalars = jnp.stack([jax.vmap(partial(gate_logit, gate))(carry.state), carry.probability], axis=1)
    cs, hs, ps = machine.launch(
        partial(_kernel, machine),
        shared=[state_kernel.T, gate.kernel, gate.bias[None]],
        own=[c, h, from_state, scalars, from_input, jnp.zeros((batch, frames), c.dtype) if drive is None else drive],
        shapes=[(batch, frames, UNITS), (batch, frames, UNITS), (batch, frames)],
        scratch=[],
    )
    return Carry(((cs, hs),), ps)
