"""Where the fused engine can run, and where it is known to be right."""

import jax
import numpy as np
from jax.typing import DTypeLike

from skipemo.nn.engines.fused.machine import WIDTHS

HOPPER = "9.0"

# The (generation, cell) pairs on which `benchmarks/gpu.py` has passed, such as (HOPPER, "lstm"). `auto` takes no other.
PASSED_ON_HARDWARE: set[tuple[str, str]] = set()


def gpu_generation() -> str | None:
    """The default device's compute capability, if it is a GPU."""
    return getattr(jax.devices()[0], "compute_capability", None)


def obstacle(hidden: int = WIDTHS[0], layers: int = 1, dtype: DTypeLike = np.float32) -> str | None:
    """Why this model cannot run fused on this machine, or None if it can."""
    if gpu_generation() != HOPPER:
        return f"needs an NVIDIA Hopper GPU (H100 or H200), and JAX's device is {jax.devices()[0].device_kind}"
    if layers != 1:
        return f"runs one layer, not {layers}"
    if hidden > WIDTHS[-1]:
        return f"runs at most {WIDTHS[-1]} units, not {hidden}"
    if dtype != np.float32:
        return f"runs in float32, not {np.dtype(dtype)}"
    return None
