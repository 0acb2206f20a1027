"""The CPU engine: recurrent work is done only at updates, forward and backward."""

from functools import partial

import jax
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, Int

from skipemo.cells import Cell, Weights
from skipemo.engines.scan import SkipOutput
from skipemo.engines.sparse.backward import backward
from skipemo.engines.sparse.forward import forward
from skipemo.engines.sparse.schedule import Schedule, choose_schedule
from skipemo.gate import Carry


# An outer vmap takes its members in turn: batching these loops would copy their buffers at every iteration.
@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _run(cell: Cell, schedule: Schedule, weights: Weights, carry: Carry, x: Array, lengths: Array) -> SkipOutput:
    return sequential_vmap(lambda *arrays: forward(cell, schedule, False, *arrays)[0])(weights, carry, x, lengths)


def _run_forward(cell: Cell, schedule: Schedule, weights: Weights, carry: Carry, x: Array, lengths: Array) -> tuple:
    output, trace = sequential_vmap(partial(forward, cell, schedule, True))(weights, carry, x, lengths)
    return output, (weights, x, lengths, trace)


def _run_backward(cell: Cell, schedule: Schedule, saved: tuple, cotangent: SkipOutput) -> tuple:
    return *sequential_vmap(partial(backward, cell, schedule))(*saved, cotangent), None


_run.defvjp(_run_forward, _run_backward)


@partial(jax.jit, static_argnames="cell")
def sparse(
    cell: Cell, weights: Weights, carry: Carry, x: Float[Array, "batch time features"], lengths: Int[Array, " batch"]
) -> SkipOutput:
    return _run(cell, choose_schedule(weights, len(x)), weights, carry, x, lengths)
