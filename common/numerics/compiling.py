"""How the package's own programs are compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

_ON_A_CPU = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 1,  # compiles sooner, and the programs run as fast
}


@cache
def compiled(function: Callable, **options: Any) -> Any:
    """`jax.jit`, made once for each function."""
    tuned = jax.default_backend() == "cpu" and not jax.config.read("jax_disable_most_optimizations")
    return jax.jit(function, compiler_options=_ON_A_CPU if tuned else None, **options)
