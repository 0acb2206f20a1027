"""The local extractor, and the dense and one-dimensional forms of the global and hybrid ones."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from msda.nn.products import dense, matmul, outer_sum

MOMENTUM = 0.9  # of batch norm's running statistics
ROWS = 14  # the paper folds its 1582 features into 14 x 113
_STRIDE = 3  # rows of each vector: the longest step at which a kernel of 5 meets all 14 and leaves room for one of 3


def normalised_relu(x: Array, train: bool, apart: bool = False) -> Array:
    """With `apart`, a training batch's halves, source and target, each have their own statistics. The target's stay."""
    norm = nn.BatchNorm(use_running_average=not train, momentum=MOMENTUM)
    if not (train and apart):
        return nn.relu(norm(x))
    source, target = jnp.split(x, 2)
    target, params, axes = norm(target), norm.variables["params"], tuple(range(x.ndim - 1))
    scale, bias = (jnp.expand_dims(params[name], axes) for name in ("scale", "bias"))
    return nn.relu(jnp.concatenate([jax.nn.standardize(source, axes) * scale + bias, target]))


def max_pooled(x: Float[Array, "batch places channels"]) -> Float[Array, "batch channels"]:
    """`max` would find its place again by equality, which fails where XLA recomputes `x` with other rounding."""
    places = jnp.arange(x.shape[1])[None, :, None]
    return jnp.where(places == x.argmax(axis=1, keepdims=True), x, 0).sum(axis=1)


class DenseExtractor(nn.Module):
    """One dense layer. Unlike a pooled convolution, it knows which feature is which."""

    channels: int
    dropout: float
    precision: str = "float32"
    apart: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "batch vectors features"], train: bool) -> Float[Array, "batch channels"]:
        dropout = nn.Dropout(self.dropout, deterministic=not train)
        layer = dense(self.channels, self.precision)
        return dropout(normalised_relu(layer(dropout(x.reshape(len(x), -1))), train, self.apart))


class Conv1DExtractor(nn.Module):
    """Two convolutions down the rows of the folded features, with batch norm and ReLU, a global max pool, dropout.

    The kernels span every column, so a weight meets 4 features. A square kernel's meets them all, and the pool then
    forgets which one it was. The fold is column by column, so the rows of two stacked vectors alternate.
    """

    channels: int
    dropout: float
    first_kernel: int
    precision: str = "float32"
    apart: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "batch vectors features"], train: bool) -> Float[Array, "batch channels"]:
        batch, vectors, features = x.shape
        x = jnp.pad(x, ((0, 0), (0, 0), (0, -features % ROWS))).reshape(batch, vectors, -1, ROWS)
        x = x.transpose(0, 3, 1, 2).reshape(batch, ROWS * vectors, -1)
        for size, stride in (self.first_kernel, _STRIDE * vectors), (3, 1):
            windows = [x[:, row : row + size].reshape(batch, -1) for row in range(0, x.shape[1] - size + 1, stride)]
            x = normalised_relu(dense(self.channels, self.precision)(jnp.stack(windows, axis=1)), train, self.apart)
        return nn.Dropout(self.dropout, deterministic=not train)(max_pooled(x))


def _recur(
    from_inputs: Float[Array, "segments batch 4*units"], kernel: Float[Array, "units 4*units"], precision: str
) -> Float[Array, "segments batch units"]:
    """An LSTM with a forget bias of 1. Its first state is zero, and needs no product."""
    c, outputs = jnp.zeros(()), list[Array]()
    for gates in jnp.unstack(from_inputs):
        i, f, g, o = jnp.split(gates + matmul(outputs[-1], kernel, precision) if outputs else gates, 4, axis=-1)
        c = nn.sigmoid(f + 1) * c + nn.sigmoid(i) * jnp.tanh(g)
        outputs.append(nn.sigmoid(o) * jnp.tanh(c))
    return jnp.stack(outputs)


def _recur_forward(from_inputs: Array, kernel: Array, precision: str) -> tuple[Array, Any]:
    outputs, pull_back = jax.vjp(partial(_recur, kernel=kernel, precision=precision), from_inputs)
    return outputs, (outputs, pull_back)


def _recur_backward(precision: str, saved: Any, gradient: Array) -> tuple[Array, Array]:
    """The kernel's gradient is one product over all steps, and not a sum of one for each."""
    outputs, pull_back = saved
    (gates,) = pull_back(gradient)
    return gates, outer_sum(jax.lax.collapse(outputs[:-1], 0, 2), jax.lax.collapse(gates[1:], 0, 2), precision)


_lstm = jax.custom_vjp(_recur, nondiff_argnums=(2,))
_lstm.defvjp(_recur_forward, _recur_backward)


class SegmentLSTM(nn.Module):
    """An LSTM over a few segments. One product covers all inputs."""

    units: int
    reverse: bool = False
    precision: str = "float32"

    @nn.compact
    def __call__(self, x: Float[Array, "batch segments features"]) -> Float[Array, "batch segments units"]:
        order = slice(None, None, -1 if self.reverse else 1)
        from_inputs = dense(4 * self.units, self.precision, "input")(x.swapaxes(0, 1)[order])
        kernel = self.param("state", nn.initializers.lecun_normal(), (self.units, 4 * self.units))
        return _lstm(from_inputs, kernel, self.precision)[order].swapaxes(0, 1)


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
