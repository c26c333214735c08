"""Map and reduce over partitions: all that knows Dask.

Results are combined along a tree that depends only on the number of partitions. So neither the number of
workers nor the loss of one, whose partitions Dask then reads again, changes a single digit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from .._score.gram import Gram
from .._score.sparse import SparseGram
from ..errors import import_extra

_FAN_IN = 8


def add(one: Any, other: Any) -> Any:
    """Numbers, arrays, cross-products, or sequences and dicts of those."""
    if isinstance(one, tuple | list):
        return tuple(map(add, one, other))
    if isinstance(one, dict):
        return {key: add(own, other[key]) for key, own in one.items()}
    if isinstance(one, Gram):
        return Gram(one.diagonal + other.diagonal, one.body + other.body)
    if isinstance(one, SparseGram):
        square, border = one.square + other.square, one.border + other.border
        return replace(one, square=square, border=border, corner=one.corner + other.corner)
    return one + other


@dataclass(frozen=True)
class Partitions:
    """A value for each partition, which is None where that has no usable row."""

    parts: list[Any]  # delayed

    def map(self, function: Callable[[Any], Any]) -> Partitions:
        task = import_extra("dask", "dask").delayed(partial(_unless_empty, function), pure=False)
        return Partitions([task(part) for part in self.parts])

    def persist(self) -> Partitions:
        return Partitions(list(import_extra("dask", "dask").persist(*self.parts)))

    def total(self, function: Callable[[Any], Any], combine: Callable[[Any, Any], Any] = add) -> Any:
        parts = self.map(function).parts
        task = import_extra("dask", "dask").delayed(partial(_combined, combine), pure=False)
        while len(parts) > 1:
            parts = [task(*parts[first : first + _FAN_IN]) for first in range(0, len(parts), _FAN_IN)]
        return parts[0].compute()


def _unless_empty(function: Callable[[Any], Any], part: Any) -> Any:
    return None if part is None else function(part)


def _combined(combine: Callable[[Any, Any], Any], *values: Any) -> Any:
    found = [value for value in values if value is not None]
    return reduce(combine, found) if found else None
