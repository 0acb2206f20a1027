"""The kernels' machine on a Hopper GPU, through Pallas's Mosaic GPU backend. Nothing else imports Pallas."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax._src.pallas.mosaic_gpu.lowering import mosaic_lowering_rules
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.extend.core.primitives import add_jaxvals_p
from jaxlib.mlir.dialects import gpu
from jaxtyping import Array

from skipemo.nn.engines.fused.machine import BOARD, CHUNK, Machine, Ref

_ROWS = 64  # the units of one group of 128 threads
_WEIGHT_REGISTERS = 192  # of a thread's 255
_SKEW = 8  # floats between the rows of weights in shared memory, so that they start in different banks

# A warp has 16 rows of weights and a thread half of one, so a row's sum takes a single shuffle.
_MATRIX = plgpu.Layout.TILED(plgpu.Tiling(((64, 8), (16, 8), (4,))), warp_dims=(-5,), lane_dims=(-3, -2), vector_dim=-1)
# Every four threads hold a vector in full, so that all get its sum without another barrier.
_WHOLE = plgpu.Layout.TILED(
    plgpu.Tiling(((16,), (4,))), warp_dims=(plgpu.Replicated(4),), lane_dims=(plgpu.Replicated(8), -2), vector_dim=-1
)

_OPTIONS = plgpu.CompilerParams(
    approx_math=True,  # tanh becomes one instruction
    # Or every store would stand between two barriers. Pallas calls this unsafe for memory that a thread both writes
    # and reads, so the kernels place their own barrier between the two.
    unsafe_no_auto_barriers=True,
    lowering_semantics=plgpu.LoweringSemantics.Lane,
)

# Mosaic has no rule for the sum with which `jax.vjp` joins gradients, and no public way to add one.
for _rules in mosaic_lowering_rules.values():
    if lax.add_p in _rules:
        _rules.setdefault(add_jaxvals_p, _rules[lax.add_p])


def launch(kernel: Callable, units: int, shared: Any, own: Any, shapes: Any) -> Any:
    """One block of threads for each sequence. `vmap` adds an axis to the grid, so packed runs go side by side."""
    arrays, tree = jax.tree.flatten((shared, own, shapes))
    results, result_tree = jax.tree.flatten(shapes)
    blocks = max(len(a) for a in jax.tree.leaves(shared) if a.ndim == 3)
    spilled = max(0, blocks - _WEIGHT_REGISTERS // (units // 2))

    def block(*refs: Ref) -> None:
        shared, *mine = jax.tree.unflatten(tree, refs[: len(arrays)])
        kernel(_machine(units, *refs[len(arrays) :]), shared, *_at(mine, lax.axis_index("sequence")))

    scratch = [(2, BOARD, units), *[(units, units + _SKEW)] * spilled]
    run = plgpu.kernel(
        block,
        out_type=results,
        scratch_types=[plgpu.SMEM(shape, jnp.float32) for shape in scratch],
        compiler_params=_OPTIONS,
        grid=results[0].shape[:1],
        grid_names=("sequence",),
        num_threads=units // _ROWS,
        thread_name="group",
    )
    return jax.tree.unflatten(result_tree, run(*arrays[: -len(results)]))


def _machine(units: int, board: Ref, *spilled: Ref) -> Machine:
    groups = units // _ROWS
    group = lax.axis_index("group") if groups > 1 else 0
    own = pl.ds(group * _ROWS, _ROWS)

    @plgpu.inline_mgpu()
    def barrier(_: Any) -> None:
        gpu.barrier()

    def write(ref: Ref, value: Array) -> None:
        ref[own] = value

    def hold(weights: Ref) -> Callable[[], list[Array]]:
        """An LSTM of 128 units would fill every register, so its last block waits in shared memory."""
        blocks = [_load(weights.at[block, own], _MATRIX) for block in range(weights.shape[0])]
        places = [ref.at[own, :units] for ref in spilled]
        for place in places:
            place[...] = blocks.pop()
        return lambda: [*blocks, *(_load(place, _MATRIX) for place in reversed(places))]

    def in_every_row(ref: Ref) -> Array:
        return plgpu.layout_cast(lax.broadcast_in_dim(_load(ref, _MATRIX.reduce(0)), (_ROWS, units), (1,)), _MATRIX)

    return Machine(
        partial(_over_frames, CHUNK // groups, group == 0, barrier),
        lambda ref: _load(ref.at[own], _MATRIX.reduce(1)),
        write,
        hold,
        in_every_row,
        lambda ref: _load(ref, _WHOLE).sum(),
        board,
        barrier,
    )


def _over_frames(
    size: int, copies: Any, barrier: Callable, step: Callable, state: Any, inputs: Any, outputs: Any, reverse: bool
) -> Any:
    """Works on `size` frames in shared memory while the group that `copies` moves the last and the next ones.

    Pallas's own pipeline cannot share its buffers between groups.
    """
    (sources, inputs), (sinks, outputs) = (jax.tree.flatten(refs, _is_ref) for refs in (inputs, outputs))
    chunks = sources[0].shape[0] // size

    def place(index: Any, count: int) -> Any:
        return count - 1 - index if reverse else index

    def run(incoming: list[Ref], outgoing: list[Ref], arrived: Ref) -> Any:
        def fetch(chunk: Any) -> None:
            for source, buffer in zip(sources, incoming, strict=True):
                frames = pl.ds(place(chunk, chunks) * size, size)
                plgpu.copy_gmem_to_smem(source.at[frames], buffer.at[chunk % 2], arrived.at[chunk % 2])

        def send(chunk: Array) -> None:
            for sink, buffer in zip(sinks, outgoing, strict=True):
                plgpu.copy_smem_to_gmem(buffer.at[chunk % 2], sink.at[pl.ds(place(chunk, chunks) * size, size)])

        def run_chunk(chunk: Array, state: Any) -> Any:
            side, buffers = chunk % 2, (jax.tree.unflatten(inputs, incoming), jax.tree.unflatten(outputs, outgoing))
            plgpu.barrier_wait(arrived.at[side])
            state = lax.fori_loop(0, size, lambda t, state: step(*_at(buffers, side, place(t, size)), state), state)
            plgpu.wait_smem_to_gmem(0, wait_read_only=True)  # the other side is free for the next chunk
            plgpu.commit_smem()
            barrier()
            pl.when(copies)(partial(send, chunk))
            pl.when(copies & (chunk + 2 < chunks))(partial(fetch, chunk + 2))
            return state

        for chunk in range(min(2, chunks)):
            pl.when(copies)(partial(fetch, chunk))
        last = lax.fori_loop(0, chunks, run_chunk, state)
        plgpu.wait_smem_to_gmem(0)
        return last

    buffers = ([plgpu.SMEM((2, size, *ref.shape[1:]), ref.dtype) for ref in refs] for refs in (sources, sinks))
    arrivals = plgpu.Barrier(num_arrivals=len(sources), num_barriers=2)
    return pl.run_scoped(run, *buffers, arrivals, collective_axes="group")


def _at(refs: Any, *index: Array) -> Any:
    return jax.tree.map(lambda ref: ref.at[index], refs, is_leaf=_is_ref)


def _load(ref: Ref, layout: Any) -> Array:
    return plgpu.load(ref, layout=layout, optimized=False)  # type: ignore[call-arg]


def _is_ref(node: Any) -> bool:
    """A part of a ref is itself a tree."""
    return hasattr(node, "at")
