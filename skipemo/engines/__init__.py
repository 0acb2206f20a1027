"""Engines are different ways to run the same recurrence with the same weights."""

from collections.abc import Callable

import jax

from skipemo.config import ENGINE_NAMES
from skipemo.engines import scan, sparse
from skipemo.engines.scan import SkipOutput

ENGINES: dict[str, Callable[..., SkipOutput]] = {"scan": scan.scan, "unrolled": scan.unrolled, "sparse": sparse.sparse}


def resolve_engine(name: str) -> str:
    """The engine that `name` means for a built-in cell on this backend."""
    if name not in ENGINE_NAMES:
        raise ValueError(f"Unknown engine {name!r}. Choose one of {', '.join(ENGINE_NAMES)}.")
    if name == "auto":
        return "sparse" if jax.default_backend() == "cpu" else "scan"
    return name
