"""Matrix products at a chosen precision. Weights, sums and results are float32 at both."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from common.numerics.rounding import operand


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(
    a: Float[Array | np.ndarray, "*stack m k"], b: Float[Array, "*stack k n"], precision: str = "float32"
) -> Float[Array, "*stack m n"]:
    """With "bfloat16", `a` and `b` are rounded first, and so is the gradient that comes back.

    JAX's own derivative would leave that gradient in float32, and would transpose `b`'s gradient and not `a`,
    which is the smaller in these networks.
    """
    return _product("...mk,...kn->...mn", a, b, precision)


def _product(subscripts: str, a: Any, b: Array, precision: str) -> Array:
    exact = "highest" if precision == "float32" else None
    a, b = operand(a, precision), operand(b, precision)
    return jnp.einsum(subscripts, a, b, precision=exact, preferred_element_type=jnp.float32)


def _backward(precision: str, operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    a, b = operands

    def to_a(pair: tuple[Array, Array]) -> Array:
        return _product("mn,kn->mk", *pair, precision)

    # On a CPU, a stack of these products is twice as fast one at a time.
    return to_a((gradient, b)) if a.ndim == 2 else jax.lax.map(to_a, (gradient, b)), outer_sum(a, gradient, precision)


matmul.defvjp(lambda a, b, precision: (matmul(a, b, precision), (a, b)), _backward)


def outer_sum(
    a: Float[Array, "*stack rows m"], b: Float[Array, "*stack rows n"], precision: str
) -> Float[Array, "*stack m n"]:
    """`a^T b`. XLA's fast CPU kernels need `a^T` laid out row by row, and a flat barrier makes it so."""
    return matmul(jax.lax.optimization_barrier(a.mT.ravel()).reshape(a.mT.shape), b, precision)


def dense(features: int, precision: str, name: str | None = None) -> nn.Dense:
    def multiply(x: Array, kernel: Array, *_: object, **__: object) -> Array:
        return matmul(x.reshape(-1, x.shape[-1]), kernel, precision).reshape(*x.shape[:-1], features)

    return nn.Dense(features, dot_general=multiply, name=name)
