"""Least squares from cross-products: all that a search knows about how they are stored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.arrays import Bools, Floats, Ints
from .design import Layout

# Numeric columns are scaled to mean square 1, so each term's columns hold the total weight between
# them. A column with less than this share of it left adds no rank.
ALIASED = 1e-11


class Solution(NamedTuple):
    rss: float
    coef: Floats
    kept: Bools  # the columns that earlier ones do not span


class Spread(NamedTuple):
    """A generalised inverse of X'WX, `diag(own) + root root'`, and a basis of its null space."""

    solution: Solution
    own: Floats
    root: Floats
    null: Floats

    def covariance(self, columns: Ints) -> Floats:
        root = self.root[columns]
        return root @ root.T + np.diag(self.own[columns])


class CrossProducts(ABC):
    """X'WX, X'Wy and y'Wy: the quadratic `(y - X coef)' W (y - X coef)` without its rows."""

    @property
    @abstractmethod
    def squares(self) -> Floats:
        """Each column's weighted sum of squares."""

    @property
    @abstractmethod
    def response(self) -> Floats:
        """X'Wy."""

    @property
    @abstractmethod
    def total(self) -> float:
        """y'Wy."""

    @property
    @abstractmethod
    def floor(self) -> float:
        """A column with a smaller sum of squares left adds no rank."""

    @property
    @abstractmethod
    def n_entries(self) -> int:
        """How many numbers are stored, which is what a pass over them costs."""

    @property
    @abstractmethod
    def spread_cost(self) -> float:
        """Roughly the nanoseconds that `spread` takes; infinite where it would not fit in memory."""

    @abstractmethod
    def times(self, coef: Floats) -> Floats:
        """X'WX @ coef."""

    @abstractmethod
    def matrix(self) -> sparse.csr_array:
        """X'WX."""

    @abstractmethod
    def dense(self) -> Floats:
        """[X y]'W[X y]."""

    @abstractmethod
    def aimed_at(self, coef: Floats) -> CrossProducts:
        """The same columns, with `X coef` as the response."""

    @abstractmethod
    def reduce(self, layout: Layout) -> CrossProducts:
        """The cross-products of a candidate's columns."""

    @abstractmethod
    def solve(self, usable: Bools | None = None, floor: float | None = None) -> Solution:
        """Least squares. Columns that earlier ones span get a zero coefficient.

        Where the independent columns are known, `usable` marks them and they stay however light.
        """

    @abstractmethod
    def spread(self, floor: float | None = None) -> Spread: ...

    @abstractmethod
    def profiled(self, levels: Ints, others: Ints) -> CrossProducts:
        """The columns `levels`, with the `others` regressed out or, where that fills memory, behind them."""

    @abstractmethod
    def by_group(self, columns: Ints) -> Floats:
        """(groups + 1, columns + 1): the rows of `dense` summed within groups, the response being last."""

    @abstractmethod
    def within_factors(self) -> tuple[Floats, Floats]:
        """As Gram's fields, but right only for two levels of one factor."""

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        """Of X'WX, at these pairs of places."""
        return self.matrix()[rows, columns]

    def gradient(self, coef: Floats) -> Floats:
        """X'W(y - X coef)."""
        return self.response - self.times(coef)

    def rss(self, coef: Floats) -> float:
        return float(self.total - coef @ (self.response + self.gradient(coef)))


def expand(coef: Floats, layout: Layout) -> Floats:
    """From a candidate's coefficients to one per design column."""
    return np.append(coef, 0.0)[layout.columns]
