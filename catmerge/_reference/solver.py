"""Linear systems in cross-products plus a penalty: factorised if small, else by conjugate gradients."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import SuperLU, splu

from .._core.arrays import Bools, Floats, Ints
from .._score.iterative import conjugate_gradients
from .._score.products import CrossProducts
from .priors import GROUND, Pooling

Matrix = Any  # a dense array, or a sparse one, as the pooling says
_STALE = 2.0  # the drift in a preconditioner that costs about as many steps as factorising again


def square_matrix(products: CrossProducts, pooling: Pooling) -> Matrix:
    """X'WX on all of the pooling's columns."""
    matrix = products.dense()[:-1, :-1] if pooling.is_dense else products.matrix()
    return matrix if pooling.extra is None else pooling.extended(pooling.extended(matrix).T)


def springs(edges: Ints, strength: Floats, diagonal: Floats, is_dense: bool = False) -> Matrix:
    """The matrix of `sum(strength * differences**2) + sum(diagonal * coef**2)`."""
    n, (a, b) = len(diagonal), edges.T
    is_link = b != GROUND
    diagonal = diagonal + np.bincount(a, strength, n) + np.bincount(b[is_link], strength[is_link], n)
    a, b, strength = a[is_link], b[is_link], strength[is_link]
    if not is_dense:
        places = np.concatenate([np.arange(n), a, b]), np.concatenate([np.arange(n), b, a])
        return sparse.csr_array((np.concatenate([diagonal, -strength, -strength]), places), shape=(n, n))
    matrix = np.diag(diagonal)
    matrix[a, b] = matrix[b, a] = -strength
    return matrix


def factorise(matrix: sparse.csr_array) -> SuperLU:
    """For a positive definite matrix. It needs no pivoting, and a symmetric ordering halves the fill."""
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def solver_of(
    matrix: Matrix, penalty: Matrix, free: Bools, earlier: Factorised | Iterative | None = None
) -> Factorised | Iterative:
    """For the `free` columns of `matrix + penalty`. Vectors have all columns, and the others stay zero.

    An `earlier` solver for the same columns may lend its preconditioner.
    """
    if not sparse.issparse(matrix):
        return Factorised(matrix, penalty, np.flatnonzero(free))
    return Iterative(matrix, penalty, free, earlier if isinstance(earlier, Iterative) else None)


class Factorised:
    def __init__(self, matrix: Floats, penalty: Floats, columns: Ints) -> None:
        self.matrix, self.penalty, self.columns = matrix, penalty, columns
        total = matrix + penalty
        total = total if np.array_equal(columns, np.arange(len(total))) else total[np.ix_(columns, columns)]
        # The transpose is the same matrix in LAPACK's order, which saves a copy here and in every solve.
        self.lower = linalg.cholesky(total.T, lower=True, overwrite_a=True, check_finite=False)

    def without(self, columns: Ints) -> Factorised:
        """That is free if they come last, since a Cholesky factor's corner is that of the matrix's corner."""
        is_kept = ~np.isin(self.columns, columns)
        if not is_kept[: (count := is_kept.sum())].all():
            return Factorised(self.matrix, self.penalty, self.columns[is_kept])
        smaller = copy.copy(self)
        smaller.columns, smaller.lower = self.columns[:count], np.asfortranarray(self.lower[:count, :count])
        return smaller

    def solve(self, right: Floats, start: Floats | None = None, tolerance: float = 0.0) -> Floats:
        solution = np.zeros(right.shape)
        if len(self.lower):
            solution[self.columns] = linalg.lapack.dpotrs(self.lower, right[self.columns], lower=True)[0]
        return solution

    def variances(self, edges: Ints) -> Floats:
        """Of the differences along some edges. The ground, like any column left out, is held at zero."""
        place = np.full(len(self.matrix) + 1, -1)
        place[self.columns] = np.arange(len(self.columns))
        low, high = np.sort(place[edges], axis=1).T
        if np.all(high < 0):
            return np.zeros(len(edges))
        inverse = linalg.lapack.dpotri(self.lower, lower=True)[0]  # only its lower triangle
        own = np.append(inverse.diagonal(), 0)
        return own[low] + own[high] - 2 * inverse[high, low] * (low >= 0)


class Iterative:
    """The preconditioner keeps the penalty whole, since a smooth prior couples levels far apart."""

    def __init__(
        self,
        matrix: sparse.csr_array,
        penalty: sparse.csr_array,
        free: Bools,
        earlier: Iterative | None = None,
    ) -> None:
        self.free, self.matrix, self.penalty, squares = free, matrix, penalty, matrix.diagonal()
        rough = penalty + sparse.diags_array(squares)
        self.diagonal = np.where(free, rough.diagonal(), np.inf)[:, None]
        self.linked = np.flatnonzero(free & (np.diff(penalty.indptr) > 1))
        self.made_for: Floats = np.stack([penalty.diagonal(), squares])[:, self.linked]
        self.factor: SuperLU | None = None
        if earlier is not None and np.all(
            (self.made_for <= _STALE * earlier.made_for) & (earlier.made_for <= _STALE * self.made_for)
        ):
            self.made_for, self.factor = earlier.made_for, earlier.factor
        elif len(self.linked):
            self.factor = factorise(rough[self.linked][:, self.linked])

    def without(self, columns: Ints) -> Iterative:
        free = self.free.copy()
        free[columns] = False
        return Iterative(self.matrix, self.penalty, free)

    def _times(self, vectors: Floats) -> Floats:
        return (self.matrix @ vectors + self.penalty @ vectors) * self.free[:, None]

    def _precondition(self, vectors: Floats) -> Floats:
        result = vectors / self.diagonal
        if self.factor is not None:
            result[self.linked] = self.factor.solve(vectors[self.linked])
        return result

    def solve(self, right: Floats, start: Floats | None = None, tolerance: float = 1e-7) -> Floats:
        wanted = right.reshape(len(right), -1) * self.free[:, None]
        start = None if start is None else start.reshape(wanted.shape) * self.free[:, None]
        solution = conjugate_gradients(self._times, self._precondition, wanted, start, tolerance)
        return solution.reshape(right.shape)
