"""Each method is a module with `fit`, `logits` and, if it adapts to speakers, `enrol`."""

import importlib
from types import ModuleType


def method_named(name: str) -> ModuleType:
    """Imported on first use, as only MSDA needs Flax."""
    return importlib.import_module(f"msda.methods.{'network' if name == 'msda' else name}")
