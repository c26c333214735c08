"""Least squares on cross-products whose leading block is diagonal."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from .._core.arrays import Bools, Floats, Ints
from .._core.kernel import kernel
from .design import Layout
from .products import ALIASED, CrossProducts, Solution, Spread

_DENSE_UP_TO = 300  # levels of the wide factor, whose diagonal block profiling would fill in


@dataclass(frozen=True, eq=False)
class Gram(CrossProducts):
    """[X y]'W[X y]. `body` has every row, but only the columns after the diagonal block."""

    diagonal: Floats  # (wide,)
    body: Floats  # (width + 1, width + 1 - wide); the response is last

    @cached_property
    def squares(self) -> Floats:
        return np.concatenate([self.diagonal, self.body[len(self.diagonal) :].diagonal()[:-1]])

    @property
    def response(self) -> Floats:
        return self.body[:-1, -1]

    @property
    def total(self) -> float:
        return float(self.body[-1, -1])

    @property
    def floor(self) -> float:
        return _floor(self.diagonal, self.body)

    @property
    def n_entries(self) -> int:
        return self.body.size

    @property
    def spread_cost(self) -> float:
        return self.body.size * self.body.shape[1] / 4

    def times(self, coef: Floats) -> Floats:
        n_wide = len(self.diagonal)
        product = self.body[:-1, :-1] @ coef[n_wide:]
        product[:n_wide] += self.diagonal * coef[:n_wide]
        product[n_wide:] += coef[:n_wide] @ self.body[:n_wide, :-1]
        return product

    def matrix(self) -> sparse.csr_array:
        n_wide, body = len(self.diagonal), sparse.csr_array(self.body[:-1, :-1])
        left = sparse.vstack([sparse.diags_array(self.diagonal, shape=(n_wide, n_wide)), body[:n_wide].T])
        return sparse.hstack([left, body], format="csr")

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        n_wide, low, high = len(self.diagonal), np.minimum(rows, columns), np.maximum(rows, columns)
        within = np.where(low == high, self.squares[low], 0.0)
        return np.where(high < n_wide, within, self.body[low, np.maximum(high - n_wide, 0)])

    def dense(self) -> Floats:
        n_wide = len(self.diagonal)
        return np.hstack([np.vstack([np.diag(self.diagonal), self.body[:n_wide].T]), self.body])

    def aimed_at(self, coef: Floats) -> Gram:
        body, response = self.body.copy(), self.times(coef)
        body[:, -1] = np.append(response, coef @ response)
        body[-1] = body[len(self.diagonal) :, -1]
        return Gram(self.diagonal, body)

    def reduce(self, layout: Layout) -> Gram:
        return Gram(*_reduce(self.diagonal, self.body, *layout))

    def solve(self, usable: Bools | None = None, floor: float | None = None) -> Solution:
        return self._factorise(usable, floor)[0]

    def _factorise(self, usable: Bools | None, floor: float | None) -> tuple[Solution, Floats]:
        """Also the Cholesky factor of the narrow columns, with the diagonal block taken out."""
        known = np.empty(0, np.bool_) if usable is None else usable
        rss, coef, kept, lower = _solve(self.diagonal, self.body, known, floor or self.floor)
        return Solution(rss, coef, kept), lower[:-1, :-1]

    def spread(self, floor: float | None = None) -> Spread:
        (solution, lower), n_wide = self._factorise(None, floor), len(self.diagonal)
        own = np.divide(1, self.diagonal, out=np.zeros(n_wide), where=self.diagonal > 0)
        kept = solution.kept[n_wide:]
        # Each narrow column, less its part in the diagonal block, as a combination of all columns.
        basis = np.vstack([-own[:, None] * self.body[:n_wide, :-1], np.eye(len(kept))])
        root = basis[:, kept]
        if kept.any():
            root = solve_triangular(lower[np.ix_(kept, kept)], root.T, lower=True, check_finite=False).T
        null = basis[:, ~kept] - root @ lower[np.ix_(~kept, kept)].T
        return Spread(solution, np.concatenate([own, np.zeros(len(kept))]), root, null)

    def profiled(self, levels: Ints, others: Ints) -> Gram:
        gram, n_wide, last = self, len(self.diagonal), [len(self.body) - 1]
        if n_wide > 0 and levels[0] == 0:
            if n_wide > _DENSE_UP_TO:
                order = np.concatenate([levels, others, last])
                return Gram(self.diagonal, self.body[np.ix_(order, order[n_wide:] - n_wide)])
            gram, n_wide = Gram(np.empty(0), self.dense()), 0
        order = np.concatenate([others[n_wide:], levels, last]) - n_wide
        matrix = _mirrored(_absorb(gram.diagonal, gram.body))[np.ix_(order, order)]
        n_others = len(others) - n_wide
        cholesky(matrix, np.full(n_others, self.floor))
        return Gram(np.empty(0), _mirrored(matrix[n_others:, n_others:]))

    def by_group(self, columns: Ints) -> Floats:
        return _by_group(self.diagonal, self.body, columns)

    def within_factors(self) -> tuple[Floats, Floats]:
        return self.diagonal, self.body


def _mirrored(lower: Floats) -> Floats:
    return np.where(np.tri(len(lower), dtype=np.bool_), lower, lower.T)


@kernel
def _floor(diagonal: Floats, body: Floats) -> float:
    total = 0.0
    for weight in diagonal:
        total += weight
    for a in range(body.shape[1] - 1):
        total = max(total, body[len(diagonal) + a, a])
    return ALIASED * total


@kernel
def cholesky(matrix: Floats, floors: Floats) -> None:
    """Factor the lower triangle in place, leaving a zero column wherever a pivot is under its floor.

    Rows beyond `floors` are reduced but not pivoted on, so that a bordering response ends with its
    residual sum of squares in the corner.
    """
    n_pivots = len(floors)
    inverse = np.zeros(n_pivots)
    for i in range(len(matrix)):
        for j in range(i + 1):
            total = 0.0
            for k in range(min(j, n_pivots)):
                total += matrix[i, k] * matrix[j, k]
            left = matrix[i, j] - total
            if j >= n_pivots:
                matrix[i, j] = left
            elif j < i:
                matrix[i, j] = left * inverse[j]
            elif left > floors[i]:
                matrix[i, i] = math.sqrt(left)
                inverse[i] = 1 / matrix[i, i]
            else:
                matrix[i, i] = 0.0


@kernel
def back_substitute(lower: Floats) -> Floats:
    """Coefficients from a factor whose last row is the response."""
    n = len(lower) - 1
    coef = np.zeros(n)
    for i in range(n - 1, -1, -1):
        coef[i] = (lower[n, i] + coef[i]) / lower[i, i] if lower[i, i] > 0 else 0.0
        for k in range(i):
            coef[k] -= lower[i, k] * coef[i]
    return coef


@kernel
def _absorb(diagonal: Floats, body: Floats) -> Floats:
    """The lower triangle of the narrow columns' cross-products, with the diagonal block taken out."""
    n_wide, size = len(diagonal), body.shape[1]
    lower = np.zeros((size, size))
    for a in range(size):
        for b in range(a + 1):
            lower[a, b] = body[n_wide + a, b]
    for level in range(n_wide):
        for a in range(size):
            if body[level, a] != 0 and diagonal[level] > 0:
                mean = body[level, a] / diagonal[level]
                for b in range(a + 1):
                    lower[a, b] -= mean * body[level, b]
    return lower


@kernel
def _solve(
    diagonal: Floats, body: Floats, usable: Bools, floor: float
) -> tuple[float, Floats, Bools, Floats]:
    n_wide, narrow = len(diagonal), body.shape[1] - 1
    lower, floors = _absorb(diagonal, body), np.empty(narrow)
    for a in range(narrow):
        floors[a] = floor
        if len(usable):
            floors[a] = ALIASED * body[n_wide + a, a] if usable[n_wide + a] else np.inf
    cholesky(lower, floors)
    slopes = back_substitute(lower)
    coef, kept = np.zeros(n_wide + narrow), np.zeros(n_wide + narrow, np.bool_)
    for a in range(narrow):
        coef[n_wide + a], kept[n_wide + a] = slopes[a], lower[a, a] > 0
    for level in range(n_wide):
        if diagonal[level] > 0:
            left = body[level, narrow]
            for a in range(narrow):
                left -= body[level, a] * slopes[a]
            coef[level], kept[level] = left / diagonal[level], True
    return lower[narrow, narrow], coef, kept, lower


@kernel
def _reduce(diagonal: Floats, body: Floats, columns: Ints, n_wide: int, width: int) -> tuple[Floats, Floats]:
    narrow = width - n_wide
    new_diagonal, new_body = np.zeros(n_wide), np.zeros((width + 1, narrow + 1))
    source, target = np.empty(body.shape[1], np.uint64), np.empty(body.shape[1], np.uint64)
    count = 0
    for a in range(body.shape[1]):
        column = columns[len(diagonal) + a] if a < body.shape[1] - 1 else width
        if column >= 0:
            source[count], target[count] = a, column - n_wide
            count += 1
    for i in range(len(body)):
        row = columns[i] if i < len(columns) else width
        if row >= 0:
            if i < len(diagonal):
                new_diagonal[row] += diagonal[i]
            for k in range(count):
                new_body[row, target[k]] += body[i, source[k]]
    return new_diagonal, new_body


@kernel
def _by_group(diagonal: Floats, body: Floats, columns: Ints) -> Floats:
    n, n_wide, width = len(columns), len(diagonal), 0
    for column in columns:
        width = max(width, column + 1)
    cross = np.zeros((width + 1, n + 1))
    for i in range(n + 1):
        target, source = cross[columns[i] if i < n else width, n_wide:], body[i]
        for a in range(len(source)):
            target[a] += source[a]
    for i in range(n_wide):
        cross[columns[i], i] += diagonal[i]
        for a in range(n_wide, n + 1):
            cross[columns[a] if a < n else width, i] += body[i, a - n_wide]
    return cross
