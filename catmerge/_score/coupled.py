"""The score of a likelihood that couples its rows: Newton's method on dense columns.

Where the likelihood ignores a constant, as Cox's does, the design's intercept is kept and its mean is
held still by a spring. That changes no fit, and every search can treat all models alike.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
from scipy.special import kl_div

from .._core.arrays import Floats, Ints
from .._core.candidate import Candidate, Fit
from .._core.expansion import Columns, Expansion
from .design import Design, Layout
from .gram import Gram
from .newton import descend
from .products import expand
from .quadratic import QuadraticScore
from .rows import cross_products, predict

MOST_DENSE_COLUMNS, MOST_DENSE_CELLS = 2000, 200_000_000  # of the design: columns, and those times rows


class CoupledLikelihood(Protocol):
    n_predictors: int
    n_others: int  # parameters beside the design's coefficients, less one if its intercept is not real
    n_obs: float  # for BIC
    n_informative: float
    is_convex: bool
    is_like_poisson: bool  # in how a level's deviance grows; else either way may be the slow one

    def expand(self, eta: Floats, exog: Columns | None) -> Expansion: ...


def with_predictors(design: Design, count: int) -> Design:
    """The design with each column once for each predictor."""
    blocks = [
        replace(own, value_rows=tuple(np.repeat(own.value_rows, count).tolist())) for own in design.blocks
    ]
    return Design(blocks, design.codes, design.values, is_dense=True)


def predictor_of(design: Design, count: int) -> Ints:
    """Which predictor each column is for."""
    sizes = np.diff(design.slots[:, 0], append=design.width)
    return np.repeat(np.arange(len(sizes)) % count, sizes)


def dense_columns(design: Design) -> Floats:
    """(rows, columns)."""
    exog = np.zeros((design.n_rows, design.width))
    for first, code_row, value_row in design.slots:
        exog[np.arange(design.n_rows), first + design.codes[code_row]] = design.values[value_row]
    return exog


class CoupledScore:
    is_quadratic = is_separable = False
    is_increasing = True

    def __init__(
        self, design: Design, make: Callable[[np.ndarray | None], CoupledLikelihood], has_constant: bool
    ) -> None:
        """`make` gives the likelihood on a part of the rows, or on all."""
        self.design, self._make, self._has_constant = design, make, has_constant
        self.likelihood = make(None)
        self.is_convex, count = self.likelihood.is_convex, self.likelihood.n_predictors
        blocks = [replace(own, value_rows=own.value_rows[::count]) for own in design.blocks]
        self._one = Design(blocks, design.codes, design.values, is_dense=True)
        self._exog = dense_columns(self._one)
        self._places = np.argsort(predictor_of(design, count), kind="stable").reshape(count, -1)
        self._cached: tuple[Fit | None, Gram] = (None, self.expansion(self.start()))
        self._flat = self._cached[1]

    def start(self) -> Floats:
        coef = np.zeros(self.design.width)
        for term, block in enumerate(self.design.blocks):
            if block.is_constant:
                coef[self.design.span[term]] = getattr(self.likelihood, "level", 0.0)
        return coef

    def predictor(self, coef: Floats) -> Floats:
        return np.column_stack([predict(self._one, own) for own in coef[self._places]])

    def deviance(self, coef: Floats) -> float:
        with np.errstate(all="ignore"):
            return self.likelihood.expand(self.predictor(coef), None).deviance

    def residuals(self, coef: Floats) -> tuple[Floats, Floats]:
        found = self.likelihood.expand(self.predictor(coef), None)
        return found.weight, found.score[:, 0]

    def _weighted(self, weight: Floats) -> Floats:
        return cross_products(self._one, self._one.whole, weight, weight, 0.0).dense()[:-1, :-1]

    def expansion(self, coef: Floats) -> Gram:
        return gram_around(coef, *self._derivatives(coef))

    def _derivatives(self, coef: Floats) -> tuple[float, Floats, Floats]:
        columns = Columns(self._exog, self._weighted)
        deviance, weight, score, curvature, _ = self.likelihood.expand(self.predictor(coef), columns)
        assert curvature is not None
        if not self._has_constant:
            held = weight @ self._exog
            curvature += np.outer(held, held / weight.sum())
        order = np.argsort(self._places.ravel())
        return deviance, (score.T @ self._exog).ravel()[order], curvature[np.ix_(order, order)]

    def quadratic(self, fit: Fit) -> Gram:
        if self._cached[0] is not fit:
            self._cached = (fit, self.expansion(fit.coef))
        return self._cached[1]

    def rank(self, candidate: Candidate) -> int:
        return int(self._flat.reduce(self.design.layout(candidate)).solve().kept.sum())

    def fit(self, candidate: Candidate, near: Fit | None = None) -> Fit:
        layout = self.design.layout(candidate)
        first = self._flat.reduce(layout).solve()
        is_warm = near is not None and near.converged and not near.diverging
        coef = self.start()
        if near is not None and is_warm:
            coef = expand(self.quadratic(near).reduce(layout).solve(first.kept).coef, layout)
            coef = coef if self.deviance(coef) < self._flat.rss(self.start()) else self.start()
        state = self._evaluate(coef)
        tolerance = 1e-8 + 1e-13 * abs(state[0])
        found = descend(self._evaluate, self._newton, layout, first.kept, coef, state, tolerance)
        return Fit(
            candidate, found.deviance, int(first.kept.sum()), found.coef, found.converged, found.diverging
        )

    def _evaluate(self, coef: Floats) -> tuple[float, Floats]:
        return self.deviance(coef), coef

    def _newton(self, layout: Layout, coef: Floats) -> Gram:
        return gram_around(0 * coef, 0.0, *self._derivatives(coef)[1:]).reduce(layout)

    def level_means(self, fit: Fit, term: int) -> tuple[Floats, Floats, float, bool]:
        return QuadraticScore(self.design, self.quadratic(fit)).level_means(fit, term)

    def level_deviance(self, eta: Floats, weight: Floats, score: Floats, shifts: Floats) -> Floats:
        def poisson(sign: float) -> Floats:
            seen, expected = (
                np.maximum(weight + sign * score, 0)[:, None],
                weight[:, None] * np.exp(np.minimum(sign * shifts, 50)),
            )
            return 2 * kl_div(seen, expected)

        return poisson(1) if self.likelihood.is_like_poisson else np.minimum(poisson(1), poisson(-1))

    def take(self, part: np.ndarray) -> CoupledScore:
        likelihood = self._make(part)
        return CoupledScore(self.design.take(np.flatnonzero(part)), lambda _: likelihood, self._has_constant)

    def cost(self, fit: Fit) -> float:
        return 4 * self.design.n_rows * (100 + self.design.width * (5 + self.design.width / 10))


def gram_around(coef: Floats, deviance: float, gradient: Floats, curvature: Floats) -> Gram:
    """The quadratic with this value, half its downhill slope, and half its second derivative at `coef`."""
    response = gradient + curvature @ coef
    total = deviance + coef @ (response + gradient)
    return Gram(np.empty(0), np.block([[curvature, response[:, None]], [response, total]]))
