"""Array types, and the decorator that compiles array-only functions."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, and keep the machine code on disk where some folder is writable."""
    # Sums may be reordered, which lets them vectorise; infinities keep their meaning.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    try:
        return cast(F, numba.njit(cache=True, no_cfunc_wrapper=True, **options)(function))
    except RuntimeError:
        return cast(F, numba.njit(**options)(function))


class _Announcer(event.Listener):
    """Explains the pause when the first of our kernels is compiled."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("catmerge."):
            self.said = True
            print("catmerge: compiling search loops; this takes a few seconds, once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
