"""Continuous corpora, from files to NumPy."""

import lazy_loader

# __init__.pyi lists the names. Each loads on first use, so that `--help` and the readers do not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
