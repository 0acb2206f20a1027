"""The inputs of matrix products, in a narrower type where that is faster."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array
from numpy._core._multiarray_umath import __cpu_features__


def _multiplies_bfloat16() -> bool:
    return jax.default_backend() != "cpu" or __cpu_features__.get("AVX512BF16", False)


def operand(a: Array, dtype: DTypeLike) -> Array:
    """`a` rounded to `dtype`. A CPU without bfloat16 instructions multiplies those values twice as fast in float32."""
    if jnp.dtype(dtype) == jnp.float32 or _multiplies_bfloat16():
        return a.astype(dtype)
    kind = jnp.finfo(dtype)
    return jax.lax.reduce_precision(a.astype(jnp.float32), kind.nexp, kind.nmant)
