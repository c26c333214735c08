"""Running compiled loops side by side. Callers split their work so that threads never change a result."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")
R = TypeVar("R")


def n_threads() -> int:
    """The cores available, unless NUMBA_NUM_THREADS says otherwise, as it does in joblib's workers."""
    return int(getattr(numba.config, "NUMBA_NUM_THREADS", 1))


def side_by_side(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < 2 or n_threads() < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(min(len(items), n_threads())) as pool:
        return list(pool.map(function, items))
