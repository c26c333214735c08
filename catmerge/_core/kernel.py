"""The decorator that compiles array-only functions."""

import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, and keep the machine code on disk where some folder is writable."""
    # Sums may be reordered, which lets them vectorise; infinities keep their meaning.
    options: dict[str, Any] = {
        "nogil": True,
        "no_cfunc_wrapper": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "nsz"},
    }
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(F, numba.njit(**options)(function))


class _Compilation(event.Listener):
    """Explains the pause when the first of our kernels is compiled, and knows when the latest ended."""

    ended_at: float | None = None

    def on_start(self, started: Any) -> None:
        if self.ended_at is None and started.data["dispatcher"].py_func.__module__.startswith("catmerge."):
            self.ended_at = time.perf_counter()
            print("catmerge: compiling search loops; this takes some seconds, once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        if self.ended_at is not None:
            self.ended_at = time.perf_counter()


compilation = _Compilation()
event.register("numba:compile", compilation)
