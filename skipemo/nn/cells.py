"""LSTM and GRU, split into matrix products and pointwise maths so that engines can schedule each freely."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, Float

from skipemo.nn.gate import Gate, State

Gates = Float[Array, "... gates"]
Units = Float[Array, "... hidden"]
LayerState = tuple[Units, ...]
Sigmoid = Callable[[Array], Array]


def lstm(state: LayerState, blocks: Sequence[Units], sigmoid: Sigmoid) -> LayerState:
    """`c' = sigmoid(f) c + sigmoid(i) tanh(g)` and `h' = sigmoid(o) tanh(c')`. The state is `(c, h)`."""
    i, f, g, o = blocks
    c = sigmoid(f) * state[0] + sigmoid(i) * jnp.tanh(g)
    return c, sigmoid(o) * jnp.tanh(c)


def gru(state: LayerState, blocks: Sequence[Units], sigmoid: Sigmoid) -> LayerState:
    """`h' = (1 - z) tanh(x_n + r h_n) + z h`, as in Flax and PyTorch. The state is `(h,)`."""
    x_r, x_z, x_n, h_r, h_z, h_n = blocks
    z = sigmoid(x_z + h_z)
    return ((1 - z) * jnp.tanh(x_n + sigmoid(x_r + h_r) * h_n) + z * state[0],)


class Cell(NamedTuple):
    of_blocks: Callable[[LayerState, Sequence[Units], Sigmoid], LayerState]  # a kernel brings a faster sigmoid
    gate_biases: tuple[float, ...]  # the initial bias of each block of gates
    state_arrays: int
    additive: bool  # only the sum of the two products matters, so they share one bias and one gradient

    def joined(self, from_input: Sequence[Array], from_state: Sequence[Array]) -> list[Array]:
        """What the cell reads of its two products: their sums, or the input's parts and then the state's."""
        return list(map(jnp.add, from_input, from_state, strict=True)) if self.additive else [*from_input, *from_state]

    def pointwise(self, state: LayerState, from_input: Gates, from_state: Gates) -> LayerState:
        products = self.joined([from_input], [from_state])
        blocks = [block for product in products for block in jnp.split(product, len(self.gate_biases), axis=-1)]
        return self.of_blocks(state, blocks, sigmoid)


CELLS = {
    "lstm": Cell(lstm, (0.0, 1.0, 0.0, 0.0), state_arrays=2, additive=True),
    "gru": Cell(gru, (0.0, 0.0, 0.0), state_arrays=1, additive=False),
}


class Layer(NamedTuple):
    input_kernel: Float[Array, "features gates"]
    input_bias: Float[Array, " gates"]
    state_kernel: Float[Array, "hidden gates"]
    state_bias: Float[Array, " gates"] | None


class Weights(NamedTuple):
    layers: tuple[Layer, ...]
    gate: Gate | None


def _affine(x: Array, kernel: Array, bias: Array | None) -> Gates:
    product = x @ kernel
    return product if bias is None else product + jnp.broadcast_to(bias, product.shape)


def input_product(layer: Layer, x: Float[Array, "... features"]) -> Gates:
    return _affine(x, layer.input_kernel, layer.input_bias)


def state_products(layers: Sequence[Layer], state: State) -> tuple[Gates, ...]:
    return tuple(
        _affine(part[-1], layer.state_kernel, layer.state_bias) for layer, part in zip(layers, state, strict=True)
    )


def propose(
    cell: Cell,
    layers: Sequence[Layer],
    state: State,
    from_input: Gates,
    from_state: Sequence[Gates],
    probes: Sequence[Gates] = (),
) -> State:
    """The state of every layer if this frame updates.

    `from_input` is the bottom layer's input product. `probes` are zeros added to the input products of the layers
    above it, for an engine that wants the gradient there.
    """
    candidate = [cell.pointwise(state[0], from_input, from_state[0])]
    for level in range(1, len(layers)):
        from_below = input_product(layers[level], candidate[-1][-1])
        if probes:
            from_below += probes[level - 1]
        candidate.append(cell.pointwise(state[level], from_below, from_state[level]))
    return tuple(candidate)
