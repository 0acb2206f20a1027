"""The feature extractors of the three time scales."""

from functools import reduce
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from msda.products import dense

_ROWS = 14  # the paper folds its 1582 features into 14 x 113
_NARROWEST = 12  # what unpadded kernels of 10 and 3 need


def normalised_relu(x: Array, train: bool) -> Array:
    return nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x))


def _by_matrix_products(
    image: Float[Array, "batch rows columns in"], kernel: Float[Array, "size size in out"], *_: Any, **__: Any
) -> Float[Array, "batch fewer_rows fewer_columns out"]:
    """An unpadded convolution. Inside a loop, XLA's own takes minutes to differentiate on a CPU."""
    size, _size, inputs, outputs = kernel.shape
    rows, columns = image.shape[1] - size + 1, image.shape[2] - size + 1
    wide = jnp.concatenate([image[:, :, j : j + columns] for j in range(size)], axis=-1)
    shifted = [wide[:, i : i + rows] for i in range(size)]
    if inputs == 1:
        return jnp.concatenate(shifted, axis=-1) @ kernel.reshape(-1, outputs)
    return reduce(jnp.add, map(jnp.matmul, shifted, kernel.reshape(size, -1, outputs)))


class ConvExtractor(nn.Module):
    """The paper's: each vector folded into 14 rows, two unpadded convolutions, a global max pool and dropout."""

    channels: int
    dropout: float
    first_kernel: int
    precision: str = "float32"

    @nn.compact
    def __call__(self, x: Float[Array, "batch vectors features"], train: bool) -> Float[Array, "batch channels"]:
        columns = max(-(-x.shape[-1] // _ROWS), _NARROWEST)
        image = jnp.pad(x, ((0, 0), (0, 0), (0, _ROWS * columns - x.shape[-1]))).reshape(len(x), -1, columns, 1)
        for size in (self.first_kernel, 3):
            convolve = _by_matrix_products if jax.default_backend() == "cpu" else None
            layer = nn.Conv(self.channels, (size, size), padding="VALID", conv_general_dilated=convolve)
            image = normalised_relu(layer(image), train)
        return nn.Dropout(self.dropout, deterministic=not train)(image.max(axis=(1, 2)))


class DenseExtractor(nn.Module):
    """One dense layer. Unlike a pooled convolution, it knows which feature is which."""

    channels: int
    dropout: float
    precision: str = "float32"

    @nn.compact
    def __call__(self, x: Float[Array, "batch vectors features"], train: bool) -> Float[Array, "batch channels"]:
        dropout = nn.Dropout(self.dropout, deterministic=not train)
        layer = dense(self.channels, self.precision)
        return dropout(normalised_relu(layer(dropout(x.reshape(len(x), -1))), train))


class SegmentLSTM(nn.Module):
    """An LSTM over a few segments. One product covers all inputs, and the zero first state needs none."""

    units: int
    reverse: bool = False
    precision: str = "float32"

    @nn.compact
    def __call__(self, x: Float[Array, "batch segments features"]) -> Float[Array, "batch segments units"]:
        from_inputs = jnp.unstack(dense(4 * self.units, self.precision, "input")(x), axis=1)
        from_state = dense(4 * self.units, self.precision, "state", use_bias=False)
        c, outputs = jnp.zeros(()), list[Array]()
        for gates in from_inputs[:: -1 if self.reverse else 1]:
            i, f, g, o = jnp.split(gates + from_state(outputs[-1]) if outputs else gates, 4, axis=-1)
            c = nn.sigmoid(f + 1) * c + nn.sigmoid(i) * jnp.tanh(g)
            outputs.append(nn.sigmoid(o) * jnp.tanh(c))
        return jnp.stack(outputs[:: -1 if self.reverse else 1], axis=1)


class LocalExtractor(nn.Module):
    """`G = sum_n softmax(w . H)_n H_n`, where `H` sums the two directions of a Bi-LSTM over the segments."""

    units: int
    precision: str = "float32"

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch segments features"]
    ) -> tuple[Float[Array, "batch units"], Float[Array, "batch segments"]]:
        states = SegmentLSTM(self.units, False, self.precision, name="forward")(x)
        states += SegmentLSTM(self.units, True, self.precision, name="backward")(x)
        attention = jax.nn.softmax(nn.Dense(1, use_bias=False, name="attention")(states), axis=1)
        return (attention * states).sum(axis=1), attention[..., 0]
