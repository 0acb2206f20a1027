"""Matrix products at a chosen precision. Weights, sums and results are float32 at both."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array


def product(subscripts: str, a: Array, b: Array, precision: str) -> Array:
    """`einsum` of two arrays. With "bfloat16" they are rounded first, and so is the gradient that comes back."""
    if precision == "float32":
        return jnp.einsum(subscripts, a, b, precision="highest")
    return _rounded_product(subscripts, a, b)


def dense(features: int, precision: str, name: str | None = None, use_bias: bool = True) -> nn.Dense:
    def multiply(x: Array, kernel: Array, *_: object, **__: object) -> Array:
        return product("...i,io->...o", x, kernel, precision)

    return nn.Dense(features, use_bias, dot_general=multiply, name=name)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _rounded_product(subscripts: str, a: Array, b: Array) -> Array:
    """JAX's own derivative would multiply by a float32 gradient, at float32's speed."""
    return _forward(subscripts, a, b)[0]


def _forward(subscripts: str, a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
    a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return jnp.einsum(subscripts, a, b, preferred_element_type=jnp.float32), (a, b)


def _backward(subscripts: str, operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    (a, b), (left, right, result) = operands, subscripts.replace("->", ",").split(",")
    return _forward(f"{result},{right}->{left}", gradient, b)[0], _forward(f"{left},{result}->{right}", a, gradient)[0]


_rounded_product.defvjp(_forward, _backward)
