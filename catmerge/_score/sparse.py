"""Cross-products of several large factors, which hold a number only where two levels share a row.

A candidate with few groups reduces to a small dense Gram, and so is fitted exactly. Only a model with
thousands of levels left is solved by iterating, and that serves as a starting point and no more.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from .._core.arrays import Bools, Floats, Ints
from .._core.kernel import kernel
from .design import Design, Layout
from .gram import Gram
from .iterative import conjugate_gradients
from .products import ALIASED, CrossProducts, Solution, Spread

MOST_NARROW, MOST_ENTRIES = 5_000, 60_000_000  # that a dense Gram may have: columns, and numbers in all
_SMALL = 1_000_000  # entries of a dense Gram that is always the better form
_QUICK_SOLVE = 1e9  # of work, past which iterating is the better way
MOST_CARRIED = 300  # columns of other terms that a profile takes along unprofiled


def fits_densely(n_wide: int, width: int) -> bool:
    return width - n_wide <= MOST_NARROW and (width - n_wide) * width <= MOST_ENTRIES


def is_small(layout: Layout) -> bool:
    narrow = layout.width - layout.n_wide
    return narrow * layout.width <= _SMALL or narrow <= 200


@dataclass(frozen=True, eq=False)
class SparseGram(CrossProducts):
    square: sparse.csr_array
    border: Floats
    corner: float
    n_wide: int  # leading columns whose block is diagonal
    known: Floats | None = None  # a solution, if the response was made from one

    @cached_property
    def squares(self) -> Floats:
        return self.square.diagonal()

    @property
    def response(self) -> Floats:
        return self.border

    @property
    def total(self) -> float:
        return self.corner

    @cached_property
    def floor(self) -> float:
        return ALIASED * float(max(self.squares[: self.n_wide].sum(), self.squares.max()))

    @property
    def n_entries(self) -> int:
        return 3 * self.square.nnz  # with its indices

    @property
    def spread_cost(self) -> float:
        width = len(self.border)
        return width * (width - self.n_wide) ** 2 / 4 if fits_densely(self.n_wide, width) else np.inf

    def times(self, coef: Floats) -> Floats:
        return self.square @ coef

    def matrix(self) -> sparse.csr_array:
        return self.square

    def dense(self) -> Floats:
        return self._gram().dense()

    def _gram(self, layout: Layout | None = None) -> Gram:
        columns, n_wide, width = layout or Layout(np.arange(len(self.border)), self.n_wide, len(self.border))
        square = self.square
        parts = square.indptr, square.indices, square.data, self.border, self.corner
        return Gram(*_reduce(*parts, columns, n_wide, width))

    def aimed_at(self, coef: Floats) -> SparseGram:
        response = self.square @ coef
        return SparseGram(self.square, response, float(coef @ response), self.n_wide, coef)

    def reduce(self, layout: Layout) -> CrossProducts:
        if is_small(layout):
            return self._gram(layout)
        if np.array_equal(layout.columns, np.arange(len(self.border))):
            return self
        inside = np.flatnonzero(layout.columns >= 0)
        places, shape = (layout.columns[inside], inside), (layout.width, len(self.border))
        member = sparse.csr_array((np.ones(len(inside)), places), shape)
        return SparseGram(member @ self.square @ member.T, member @ self.border, self.corner, layout.n_wide)

    def solve(self, usable: Bools | None = None, floor: float | None = None) -> Solution:
        if self.known is None and self.spread_cost < _QUICK_SOLVE:
            return self._gram().solve(usable, floor)
        inverse = np.divide(1, self.squares, out=np.zeros(len(self.border)), where=self.squares > 0)[:, None]
        solve = partial(
            conjugate_gradients, self.times, lambda vectors: inverse * vectors, start=None, tolerance=1e-5
        )
        coef = solve(self.border[:, None])[:, 0] if self.known is None else self.known
        if usable is None:
            # Which columns are redundant is not known, only about how many: the trace of a projection.
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(coef), 1))
            rank = np.sum(
                signs * solve(self.times(signs * np.sqrt(inverse))) * np.sqrt(self.squares)[:, None]
            )
            usable = np.arange(len(coef)) < round(rank)
        return Solution(self.rss(coef), coef, usable)

    def spread(self, floor: float | None = None) -> Spread:
        return self._gram().spread(floor)

    def profiled(self, levels: Ints, others: Ints) -> CrossProducts:
        if len(others) > MOST_CARRIED and np.isfinite(self.spread_cost):
            return self._gram().profiled(levels, others)
        order = np.concatenate([levels, others])
        known = None if self.known is None else self.known[order]
        n_wide = self.n_wide if levels[0] == 0 else 0
        return SparseGram(self.square[order][:, order], self.border[order], self.corner, n_wide, known)

    def by_group(self, columns: Ints) -> Floats:
        square = self.square
        return _by_group(square.indptr, square.indices, square.data, self.border, self.corner, columns)

    def within_factors(self) -> tuple[Floats, Floats]:
        return self.squares, np.empty((0, 0))  # no row has two levels of one factor


def sparse_products(
    design: Design, layout: Layout, weight: Floats, score: Floats, total: float
) -> SparseGram:
    slots = design.slots[layout.columns[design.slots[:, 0]] >= 0]
    columns = layout.columns.astype(np.int32)[slots[:, 0].astype(np.int32) + design.codes[slots[:, 1]].T]
    values, starts = design.values[slots[:, 2]].T, np.arange(design.n_rows + 1) * len(slots)
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts  # or scipy widens every index
    plain, weighted = (
        sparse.csr_array((own.ravel(), columns.ravel(), starts), (design.n_rows, layout.width))
        for own in (values, values * weight[:, None])
    )
    return SparseGram(weighted.T.tocsr() @ plain, score @ plain, total, layout.n_wide)


@kernel
def _reduce(
    starts: Ints,
    places: Ints,
    values: Floats,
    border: Floats,
    corner: float,
    columns: Ints,
    n_wide: int,
    width: int,
) -> tuple[Floats, Floats]:
    narrow = width - n_wide
    diagonal, body = np.zeros(n_wide), np.zeros((width + 1, narrow + 1))
    for i in range(len(columns)):
        row = columns[i]
        if row >= 0:
            body[row, narrow] += border[i]
            for k in range(starts[i], starts[i + 1]):
                column = columns[places[k]]
                if column >= n_wide:
                    body[row, column - n_wide] += values[k]
                elif column == row:
                    diagonal[row] += values[k]
    for a in range(narrow):
        body[width, a] = body[n_wide + a, narrow]
    body[width, narrow] = corner
    return diagonal, body


@kernel
def _by_group(
    starts: Ints, places: Ints, values: Floats, border: Floats, corner: float, columns: Ints
) -> Floats:
    n, width = len(columns), 0
    for column in columns:
        width = max(width, column + 1)
    cross = np.zeros((width + 1, n + 1))
    for i in range(n):
        target = cross[columns[i]]
        target[n] += border[i]
        cross[width, i] = border[i]
        for k in range(starts[i], starts[i + 1]):
            target[places[k]] += values[k]
    cross[width, n] = corner
    return cross
