"""How the sparse engine's loops are laid out on a CPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Int

from skipemo.nn.cells import Weights

_FEW_FEATURES = 256
_CACHED_WEIGHTS = 2**15  # an LSTM of 90 units
_TILE_NUMBERS = 2**19  # in a tile's input product


class Schedule(NamedTuple):
    """Sequences are taken in groups of `lanes`, and each lane advances by one update at a time."""

    lanes: int
    tile: tuple[int, int]  # sequences and frames
    recompute: bool  # the backward pass repeats the matrix products, which beats storing them

    def over_lanes(self, function: Callable) -> Callable:
        """Maps a function of one sequence over the leading axis of its arguments."""
        if self.lanes > 1:
            return jax.vmap(function)

        # vmap would turn slices into gathers and mask every inner loop, even for a single lane.
        def single(*arguments: Any) -> Any:
            return jax.tree.map(lambda a: a[None], function(*jax.tree.map(lambda a: a[0], arguments)))

        return single


def native_loop(condition: Callable, body: Callable, start: Any) -> Any:
    """A `while_loop` whose body is marked for XLA's CPU compiler to emit as one native function.

    Otherwise its runtime launches each operation by itself, which costs more than a small cell's arithmetic. XLA
    ignores the mark where the body holds a matrix-matrix product, and gives the same results.
    """

    def marked(at: Any) -> Any:
        return set_xla_metadata(jax.jit(body)(at), xla_cpu_small_call="true", inlineable="false")

    return lax.while_loop(condition, marked, start)


def choose_schedule(weights: Weights, shape: tuple[int, ...]) -> Schedule:
    batch, frames, features = shape
    # Once the recurrent kernel outgrows the fastest cache, one product for all sequences beats reading it for each.
    lanes = 1 if weights.layers[0].state_kernel.size <= _CACHED_WEIGHTS else batch
    rows = max(_TILE_NUMBERS // weights.layers[0].state_kernel.shape[1], 32 * lanes)
    spans = -(-frames * lanes // rows)
    span = -(-frames // spans)  # equal spans, to pad as little as possible
    sequences = max(n for n in range(lanes, batch + 1) if batch % n == 0 and (n == lanes or n * span <= rows))
    return Schedule(lanes, (sequences, span), recompute=features <= _FEW_FEATURES)


def take(tree: Any, *index: Int[Array, ""] | int) -> Any:
    """`array[*index]` for every array of a tree, as a plain slice. An index past the end gives the last entry."""

    def one(array: Array) -> Array:
        rest = array.shape[len(index) :]
        start = (*index, *[jnp.zeros_like(index[0])] * len(rest))
        return lax.dynamic_slice(array, start, (1,) * len(index) + rest, allow_negative_indices=False).reshape(rest)

    return jax.tree.map(one, tree)


def put(tree: Any, row: Int[Array, ""], values: Any) -> Any:
    """`array[row] = value` for every array of a tree, without a scatter. A list of values is laid side by side."""

    def one(array: Array, value: Array | list[Array]) -> Array:
        for i, piece in enumerate(value if isinstance(value, list) else [value]):
            start = [row, *[jnp.zeros_like(row)] * piece.ndim]
            start[-1] += i * piece.shape[-1] if i else 0
            array = lax.dynamic_update_slice(array, piece[None], start, allow_negative_indices=False)
        return array

    return jax.tree.map(one, tree, values)


def folded_sum(a: Array) -> Array:
    """The sum of a vector. Adding halves is vectorised, while XLA adds up a reduction one number at a time."""
    while len(a) > 8 and len(a) % 2 == 0:
        a = jnp.add(*jnp.split(a, 2))
    return a.sum()
