"""Least squares on cross-products whose leading block is diagonal."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from .._core.arrays import Bools, Floats, Ints, kernel
from .design import Layout

# Numeric columns are scaled to mean square 1, so each term's columns hold the total weight between
# them. A column with less than this share of it left adds no rank.
ALIASED = 1e-11


class Gram(NamedTuple):
    """[X y]'W[X y]. `body` has every row, but only the columns after the diagonal block."""

    diagonal: Floats  # (wide,)
    body: Floats  # (width + 1, width + 1 - wide); the response is last

    @property
    def squares(self) -> Floats:
        """Each column's weighted sum of squares."""
        return np.concatenate([self.diagonal, self.body[len(self.diagonal) :].diagonal()[:-1]])

    @property
    def floor(self) -> float:
        return _floor(self.diagonal, self.body)

    def dense(self) -> Floats:
        n_wide = len(self.diagonal)
        return np.hstack([np.vstack([np.diag(self.diagonal), self.body[:n_wide].T]), self.body])

    def reduce(self, layout: Layout) -> Gram:
        """The cross-products of a candidate's columns."""
        return Gram(*_reduce(self.diagonal, self.body, *layout))

    def solve(self, usable: Bools | None = None, floor: float | None = None) -> Solution:
        """Least squares. Columns that earlier ones span get a zero coefficient.

        Where the independent columns are known, `usable` marks them and they stay however light.
        """
        known = np.empty(0, np.bool_) if usable is None else usable
        return Solution(*_solve(self.diagonal, self.body, known, floor or self.floor))

    def times(self, coef: Floats) -> Floats:
        """X'WX @ coef."""
        n_wide = len(self.diagonal)
        product = self.body[:-1, :-1] @ coef[n_wide:]
        product[:n_wide] += self.diagonal * coef[:n_wide]
        product[n_wide:] += coef[:n_wide] @ self.body[:n_wide, :-1]
        return product

    def gradient(self, coef: Floats) -> Floats:
        """X'W(y - X coef)."""
        return self.body[:-1, -1] - self.times(coef)

    def spread(self, floor: float | None = None) -> Spread:
        solution, n_wide = self.solve(floor=floor), len(self.diagonal)
        own = np.divide(1, self.diagonal, out=np.zeros(n_wide), where=self.diagonal > 0)
        kept = solution.kept[n_wide:]
        # Each narrow column, less its part in the diagonal block, as a combination of all columns.
        basis = np.vstack([-own[:, None] * self.body[:n_wide, :-1], np.eye(len(kept))])
        lower = solution.lower[:-1, :-1]
        root = basis[:, kept]
        if kept.any():
            root = solve_triangular(lower[np.ix_(kept, kept)], root.T, lower=True, check_finite=False).T
        null = basis[:, ~kept] - root @ lower[np.ix_(~kept, kept)].T
        return Spread(solution, np.concatenate([own, np.zeros(len(kept))]), root, null)


class Solution(NamedTuple):
    rss: float
    coef: Floats
    kept: Bools
    lower: Floats  # Cholesky factor of the narrow columns, with the diagonal block taken out


class Spread(NamedTuple):
    """A generalised inverse of X'WX, `diag(own) + root root'`, and a basis of its null space."""

    solution: Solution
    own: Floats
    root: Floats
    null: Floats

    def covariance(self, columns: Ints) -> Floats:
        root = self.root[columns]
        return root @ root.T + np.diag(self.own[columns])


def expand(coef: Floats, layout: Layout) -> Floats:
    """From a candidate's coefficients to one per design column."""
    return np.append(coef, 0.0)[layout.columns]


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
def absorb(diagonal: Floats, body: Floats) -> Floats:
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
    lower, floors = absorb(diagonal, body), np.empty(narrow)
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
