"""Measure what post-quantum TLS costs on an emulated network.

The public names are those in `__all__`. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING

from pqtestbed.errors import Error, HostError, InputError

if TYPE_CHECKING:
    from pqtestbed.api import Run, load, run

__version__ = "0.2.0"
__all__ = ["Error", "HostError", "InputError", "Run", "load", "run"]


def __getattr__(name: str) -> object:
    # On first use, since they import pandas, which the command line and the measuring half do without.
    if name in __all__:
        return getattr(importlib.import_module("pqtestbed.api"), name)
    raise AttributeError(f"module 'pqtestbed' has no attribute {name!r}")
