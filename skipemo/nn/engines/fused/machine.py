"""What the kernels ask of the hardware. `mosaic.py` answers for a GPU, and the tests answer with a `lax.scan`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

WIDTHS = 64, 128  # in units; a model is padded to the next
CHUNK = 16  # the frames are a multiple of this
BOARD = 5  # vectors that the threads can show one another at a time

Ref = Any  # memory, which is read and written by indexing

# `launch(kernel, units, shared, own, shapes)` calls `kernel(machine, shared, own, results)` for each sequence, and
# returns the results. All are trees. `own` and `shapes` lead with the batch axis, which the kernel does not see.
Launch = Callable[..., Any]


class Machine(NamedTuple):
    """Each thread works on one unit. To use the others' numbers, it reads them from the board after a barrier.

    Attributes:
        over_frames: `(step, state, inputs, outputs, reverse)` repeats `state = step(inputs, outputs, state)`, with
            those trees cut down to one frame, and returns the last state.
        read: The threads' own units of a vector.
        write: `(ref, value)` stores them.
        hold: From `[blocks, units, units]` to a function that gives the threads' own rows of each block.
        in_every_row: A whole vector, repeated to the shape of those rows.
        total: The sum of a whole vector. Every thread gets the same bits, so all take the same branch on it.
        board: `[2, BOARD, units]`. With its two sides used in turn, one barrier is enough for each exchange.
        barrier: Lets each thread see what the others have stored.
    """

    over_frames: Callable[..., Any]
    read: Callable[[Ref], Array]
    write: Callable[[Ref, Array], None]
    hold: Callable[[Ref], Callable[[], list[Array]]]
    in_every_row: Callable[[Ref], Array]
    total: Callable[[Ref], Array]
    board: Ref
    barrier: Callable[[], None]

    def read_all(self, ref: Ref) -> list[Array]:
        return [self.read(ref.at[row]) for row in range(ref.shape[0])]

    def write_all(self, ref: Ref, vectors: list[Array]) -> None:
        for row, vector in enumerate(vectors):
            self.write(ref.at[row], vector)


def sigmoid(z: Array) -> Array:
    """The GPU has an instruction for tanh, and none for this."""
    return 0.5 * jnp.tanh(0.5 * z) + 0.5


def side_by_side(*scalars: Array) -> Array:
    """Numbers of each frame on a last axis, filled up to the 16 bytes that a copy moves at least."""
    return jnp.stack([*scalars, *[jnp.zeros_like(scalars[0])] * (-len(scalars) % 4)], axis=-1)
