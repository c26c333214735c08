"""The rows, as the reference model sees them: only through sums.

Whatever it needs from them is a function of some rows' residuals whose values add up over any division
of the rows. So the same code serves rows in memory, which are one part, and rows in partitions.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._core.arrays import Floats, Ints
from .._score.design import Design
from .._score.products import CrossProducts
from .._score.rows import cross_products


class Source(Protocol):
    """As much of a RowScore as residuals need."""

    design: Design

    def residuals(self, coef: Floats) -> tuple[Floats, Floats]: ...


class Term(NamedTuple):
    """A categorical term's cells, along one numeric column."""

    code_row: int
    value_row: int
    n_cells: int


class Cells(NamedTuple):
    """Rows' residuals and weights along one numeric column, and each row's cell."""

    cell: Ints
    weight: Floats
    residual: Floats
    square: Floats | float  # of the numeric column
    n_cells: int

    def total(self, values: Floats | None) -> Floats:
        return np.asarray(np.bincount(self.cell, values, self.n_cells), float)


@dataclass(frozen=True, eq=False)
class Residuals:
    """One part of the rows around a fit. `copies`, `size` and `clusters` are as in a Sampling."""

    score: Source
    weight: Floats
    residual: Floats
    copies: Floats | None
    size: Floats | None
    clusters: Ints | None  # no cluster may have rows in two parts

    def cells(self, term: Term) -> Cells:
        design, weight, residual, square = self.score.design, self.weight, self.residual, 1.0
        if term.value_row:
            values = design.values[term.value_row]
            square, residual = values**2, residual * values
            weight = weight * square
        return Cells(design.codes[term.code_row].astype(np.int64), weight, residual, square, term.n_cells)

    def products(self, weight: Floats) -> CrossProducts:
        design = self.score.design
        return cross_products(design, design.whole, weight, self.residual, 0.0)

    def summed(self, function: Callable[[Residuals], Any]) -> Any:
        """The sum over parts, where this is the only one."""
        return function(self)


# Adds up a function's values over the parts: numbers, arrays, cross-products, or sequences of those.
Summed = Callable[[Callable[[Residuals], Any]], Any]
