"""The inputs of matrix products, in a narrower type where that is faster."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array
from numpy._core._multiarray_umath import __cpu_features__


def product_type(dtype: DTypeLike) -> DTypeLike:
    """For values of `dtype`. A CPU without bfloat16 instructions multiplies them twice as fast in float32."""
    return dtype if jax.default_backend() != "cpu" or __cpu_features__.get("AVX512BF16") else jnp.float32


def operand(a: Array, dtype: DTypeLike) -> Array:
    """`a` rounded to `dtype`, in its `product_type`."""
    if jnp.dtype(dtype) == product_type(dtype):
        return a.astype(dtype)
    kind = jnp.finfo(dtype)
    return jax.lax.reduce_precision(a.astype(jnp.float32), kind.nexp, kind.nmant)
