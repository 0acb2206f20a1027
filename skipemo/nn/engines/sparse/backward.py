"""The sparse backward pass. Every derivative comes from `jax.vjp` of the functions that `scan` runs.

The straight-through gradient needs the candidate state of every frame, but nothing flows into a candidate that was
not taken. So skipped frames cost pointwise work only, and the weights' gradients need only the rows that updated.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from skipemo.nn.cells import Cell, Gates, Layer, Weights, input_product, state_products
from skipemo.nn.engines.scan import SkipOutput, without_padding
from skipemo.nn.engines.sparse.forward import Hold, Trace, candidate_state, completed, grouped, ungrouped
from skipemo.nn.engines.sparse.schedule import Schedule, folded_sum, native_loop, put, take
from skipemo.nn.gate import Carry, Drive, Gate, State, binarize, blend, driven, gate_logit, next_probability, output_of

_ROWS_PER_PRODUCT = 256

# For every frame: its input product, its drive, and the gradients at its output and its update.
Frames = tuple[
    Float[Array, "batch time gates"], Drive, tuple[Float[Array, "batch time hidden"], Float[Array, "batch time"]]
]


class Flow(NamedTuple):
    """The gradient that travels back through time."""

    gate: Gate | None
    carry: Carry
    drive: Float[Array, " time"] | None  # filled in as the frames go by


class ProductGradients(NamedTuple):
    """The gradient at each layer's two matrix products. An additive cell keeps only the first."""

    from_input: tuple[Gates, ...]
    from_state: tuple[Gates, ...]


def _add(a: Any, b: Any) -> Any:
    return jax.tree.map(jnp.add, a, b)


def _add_to_state(flow: Flow, gradient: State) -> Flow:
    return flow._replace(carry=Carry(_add(flow.carry.state, gradient), flow.carry.probability))


@jax.custom_jvp
def _known(value: Array, expression: Array) -> Array:
    """`value`, which equals `expression`, with the derivative of `expression`, which then need not be computed."""
    return value


_known.defjvp(lambda primals, tangents: (primals[0], tangents[1]))


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _spread(scalar: Array, width: int) -> Array:
    return jnp.full(width, scalar)


_spread.defvjp(lambda scalar, width: (_spread(scalar, width), None), lambda _, __, g: (folded_sum(g),))


def _pull_frame(
    update: Array | int,
    logit: Array,
    gate: Gate | None,
    carry: Carry,
    candidate: State,
    flow: Flow,
    t: Array,
    drive: Array | None,
    emitted: tuple,
) -> tuple[Flow, State]:
    """Takes `flow` back through frame `t`, joined by the gradient at that frame's output and update."""

    def frame(
        gate: Gate | None, carry: Carry, candidate: State, drive: Array | None
    ) -> tuple[Carry, tuple[Array, Array]]:
        """`skip_step`, given the decision and the logit that the forward pass found."""
        p = carry.probability
        u = jnp.full_like(p, update) if gate is None else _known(jnp.full_like(p, update), binarize(p))
        state = blend(_spread(u, len(output_of(candidate))), candidate, carry.state)
        if gate is not None:
            p = next_probability(u, p, driven(_known(logit, gate_logit(gate, state)), drive))
        return Carry(state, p), (output_of(state), u)

    to_gate, to_carry, to_candidate, to_drive = jax.vjp(frame, gate, carry, candidate, drive)[1]((flow.carry, emitted))
    return Flow(_add(flow.gate, to_gate), to_carry, put(flow.drive, t, to_drive)), to_candidate


def _pull_update(
    cell: Cell, weights: Weights, frames: Frames, lengths: Array, flow: Flow, hold: Hold, logit: Array
) -> tuple[Flow, ProductGradients]:
    """Takes `flow` back through the update that ends one sequence's hold, as far as the matrix products."""
    from_input, drive, emitted = take(frames, hold.sequence, hold.end)
    probes = tuple(jnp.zeros_like(product) for product in hold.from_state[1:])
    candidate, pull_cell = jax.vjp(
        partial(candidate_state, cell, weights), hold.state, from_input, hold.from_state, probes
    )
    # A sequence's last hold ends without an update: then nothing joins the flow, and it passes unchanged.
    updates = (hold.end < take(lengths, hold.sequence)).astype(logit.dtype)
    to_p, emitted = jax.tree.map(lambda a: updates * a, (flow.carry.probability, emitted))
    before, arriving = Carry(hold.state, hold.last_probability), flow._replace(carry=Carry(flow.carry.state, to_p))
    pulled, to_candidate = _pull_frame(
        updates, logit, weights.gate, before, candidate, arriving, hold.end, drive, emitted
    )
    to_state, to_input, to_products, to_probes = pull_cell(to_candidate)
    to_p = jnp.where(updates, pulled.carry.probability, flow.carry.probability)
    gradients = ProductGradients((to_input, *to_probes), () if cell.additive else to_products)
    # Undoing the cell's concatenation lets XLA drop it: that is one operation which it does not vectorise.
    in_blocks = jax.tree.map(lambda a: jnp.split(a, len(cell.gate_biases)), gradients)
    return pulled._replace(carry=Carry(_add(pulled.carry.state, to_state), to_p)), in_blocks


def _pull_wait(
    cell: Cell,
    weights: Weights,
    transposed_kernels: list[Array],
    frames: Frames,
    flow: Flow,
    hold: Hold,
    products: ProductGradients,
) -> Flow:
    """Takes `flow` on through the recurrent product, then back through the frames skipped before the update."""
    to_products = products.from_state or products.from_input
    flow = _add_to_state(
        flow,
        tuple(
            (*map(jnp.zeros_like, part[:-1]), gradient @ kernel)
            for part, gradient, kernel in zip(hold.state, to_products, transposed_kernels, strict=True)
        ),
    )
    if weights.gate is None:
        return flow

    def increment(frame: Array) -> Array:
        return jax.nn.sigmoid(driven(hold.logit, take(frames[1], hold.sequence, frame)))

    def pull_skipped(at: tuple[Array, Array, Flow]) -> tuple[Array, Array, Flow]:
        frame = at[0] - 1
        from_input, drive, emitted = take(frames, hold.sequence, frame)
        candidate = candidate_state(cell, weights, hold.state, from_input, hold.from_state)
        carry = Carry(hold.state, p := at[1] - increment(frame))
        return frame, p, _pull_frame(0, hold.logit, weights.gate, carry, candidate, at[2], frame, drive, emitted)[0]

    # Counting back from the uncapped sum is safe here, where rounding can nudge a gradient but decides nothing.
    if frames[1] is None:
        total = hold.first_probability + (hold.end - hold.start).astype(hold.logit.dtype) * increment(hold.start)
    else:
        total = lax.fori_loop(hold.start, hold.end, lambda frame, p: p + increment(frame), hold.first_probability)
    return native_loop(lambda at: at[0] > hold.start, pull_skipped, (hold.end, total, flow))[2]


def _pull_holds(
    cell: Cell,
    schedule: Schedule,
    weights: Weights,
    transposed_kernels: list[Array],
    lengths: Array,
    drive: Drive,
    trace: Trace,
    cotangent: SkipOutput,
) -> tuple[Flow, ProductGradients]:
    assert trace.from_input is not None  # the trace has been completed
    frames = trace.from_input, drive, (cotangent.outputs, cotangent.updates)
    pull_update = schedule.over_lanes(partial(_pull_update, cell, weights, frames, lengths))
    pull_wait = schedule.over_lanes(partial(_pull_wait, cell, weights, transposed_kernels, frames))

    def pull_row(at: tuple) -> tuple:
        row, flow, products = at[0] - 1, *at[1:]
        hold = take(trace.holds, row)
        flow, gradients = pull_update(flow, hold, take(trace.holds.logit, row + 1))
        products = put(products, row, gradients)
        # Reading the row back stops XLA from computing it a second time.
        return row, pull_wait(flow, hold, take(products, row)), products

    def pull_group(group: Array, loop: tuple[Flow, ProductGradients]) -> tuple[Flow, ProductGradients]:
        flows, products = loop
        first_row = take(trace.bounds, group)
        _, flow, products = native_loop(
            lambda at: at[0] > first_row, pull_row, (take(trace.bounds, group + 1), take(flows, group), products)
        )
        return put(flows, group, flow), products

    gate_flows = jax.tree.map(lambda a: jnp.zeros((len(lengths), *a.shape), a.dtype), weights.gate)
    blank = jax.tree.map(jnp.zeros_like, trace.holds.from_state)
    start = (
        grouped(Flow(gate_flows, cotangent.carry, jax.tree.map(jnp.zeros_like, drive)), schedule.lanes),
        ProductGradients(blank, () if cell.additive else blank),
    )
    flows, products = lax.fori_loop(0, len(trace.bounds) - 1, pull_group, start)
    return ungrouped(flows), products


def backward(
    cell: Cell,
    schedule: Schedule,
    weights: Weights,
    x: Float[Array, "batch time features"],
    lengths: Int[Array, " batch"],
    drive: Drive,
    trace: Trace,
    cotangent: SkipOutput,
) -> tuple[Weights, Carry, Float[Array, "batch time features"], Drive]:
    """The gradients of the weights, the initial carry, `x` and the drive."""
    x = without_padding(x, lengths)
    trace = completed(trace, weights, x)
    transposed = [layer.state_kernel.T for layer in weights.layers]  # vector times matrix is the faster product
    flows, products = _pull_holds(cell, schedule, weights, transposed, lengths, drive, trace, cotangent)
    to_layers, to_x = _pull_products(weights.layers, x, trace, products)
    return Weights(to_layers, jax.tree.map(lambda a: a.sum(0), flows.gate)), flows.carry, to_x, flows.drive


def _pull_products(
    layers: tuple[Layer, ...], x: Array, trace: Trace, gradients: ProductGradients
) -> tuple[tuple[Layer, ...], Array]:
    """The gradients of the layers and of `x`, from large matrix products over the rows in use."""
    holds = trace.holds
    rows, lanes = holds.end.shape
    rows -= 1  # the last row never updates, and each row reads the state in the next
    size = min(rows, max(1, _ROWS_PER_PRODUCT // lanes))

    def products(layers: tuple[Layer, ...], frames: Array, state: State, after: State) -> ProductGradients:
        inputs = frames, *(part[-1] for part in after[:-1])
        return ProductGradients(tuple(map(input_product, layers, inputs, strict=True)), state_products(layers, state))

    def pull_block(block: Array) -> tuple[tuple[Layer, ...], tuple[Array, Array], Array]:
        start = jnp.minimum(block * size, rows - size)

        def cut(tree: Any, offset: int = 0) -> Any:
            return ungrouped(jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, start + offset, size), tree))

        # The last block may overlap the one before it.
        fresh = jnp.repeat(start + jnp.arange(size) >= block * size, lanes)[:, None]
        from_input, from_state = jax.tree.map(lambda a: jnp.where(fresh, a, 0), cut(gradients))
        where = cut((holds.sequence, holds.end))
        linear = partial(products, state=cut(holds.state), after=cut(holds.state, 1))
        pull = jax.vjp(linear, layers, x.at[where].get(mode="clip"))[1]
        to_layers, to_frames = pull(ProductGradients(from_input, from_state or from_input))
        return to_layers, where, to_frames

    def over_blocks(add: Callable, like: Any) -> Any:
        blocks = (jnp.minimum(trace.bounds[-1], rows) + size - 1) // size
        return lax.fori_loop(0, blocks, lambda i, total: add(total, *pull_block(i)), jax.tree.map(jnp.zeros_like, like))

    # Two loops, so that the compiler drops the second when nothing asks for the gradient of x.
    return (
        over_blocks(lambda total, to_layers, *_: _add(total, to_layers), layers),
        over_blocks(lambda total, _, where, to_frames: total.at[where].add(to_frames, mode="drop"), x),
    )
