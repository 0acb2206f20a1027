"""Engines are different ways to run the same recurrence with the same weights."""

from collections.abc import Callable

import jax
import numpy as np
from jax.typing import DTypeLike

from common.errors import UserError
from skipemo.nn.engines import fused, scan, sparse
from skipemo.nn.engines.fused import support
from skipemo.nn.engines.scan import SkipOutput
from skipemo.nn.names import ENGINE_NAMES

ENGINES: dict[str, Callable[..., SkipOutput]] = {
    "scan": scan.scan,
    "unrolled": scan.unrolled,
    "sparse": sparse.sparse,
    "fused": fused.fused,
}


def resolve_engine(
    name: str, cell: str = "lstm", hidden: int = 64, layers: int = 1, dtype: DTypeLike = np.float32
) -> str:
    """The engine that `name` means for a built-in cell on this backend. Refuses one that cannot run it here."""
    if name not in ENGINE_NAMES:
        raise UserError(f"Unknown engine {name!r}. Choose one of {', '.join(ENGINE_NAMES)}.")
    obstacle = support.obstacle(hidden, layers, dtype)
    if name == "fused" and obstacle:
        raise UserError(f"The fused engine {obstacle}. Change that, or set the engine to auto.")
    if name != "auto":
        return name
    if not obstacle and (support.gpu_generation(), cell) in support.PASSED_ON_HARDWARE:
        return "fused"
    return "sparse" if jax.default_backend() == "cpu" else "scan"
