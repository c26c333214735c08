"""The score of a model known only by its estimates and their covariance: the Wald distance from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import numpy as np

from .._core.arrays import Floats
from ..errors import CatmergeError
from .coupled import dense_columns, gram_around
from .design import Design
from .quadratic import QuadraticScore
from .rows import predict


class EstimateScore(QuadraticScore):
    is_separable = False

    def __init__(self, design: Design, estimate: Callable[[Floats], tuple[Floats, Floats]]) -> None:
        """`estimate` fits the model on some independent columns."""
        exog = dense_columns(design)
        unit = exog.T @ exog
        kept = gram_around(np.zeros(design.width), 0.0, np.zeros(design.width), unit).solve().kept
        params, covariance = estimate(exog[:, kept])
        if not (np.isfinite(covariance).all() and np.linalg.eigvalsh(covariance)[0] > 0):
            raise CatmergeError(
                "The unmerged model has no usable covariance, as when it does not converge or a level has "
                "too few rows. Join the smallest levels with groups=."
            )
        spans = np.linalg.solve(unit[np.ix_(kept, kept)], unit[kept])
        coef = np.zeros(design.width)
        coef[kept] = params
        super().__init__(
            design, gram_around(coef, 0.0, 0 * coef, spans.T @ np.linalg.solve(covariance, spans))
        )

    def start(self) -> Floats:
        return np.zeros(self.design.width)

    def predictor(self, coef: Floats) -> Floats:
        return predict(self.design, coef)

    def residuals(self, coef: Floats) -> tuple[Floats, Floats]:
        """The covariance has said all that the rows could, so they count alike and show no residual."""
        return np.ones(self.design.n_rows), np.zeros(self.design.n_rows)

    def level_deviance(self, eta: Floats, weight: Floats, score: Floats, shifts: Floats) -> Floats:
        return weight[:, None] * (shifts - (score / weight)[:, None]) ** 2

    def take(self, part: np.ndarray) -> Self:
        raise CatmergeError(
            "A lasso cross-validates a likelihood, which this model lacks. Use method='auto'."
        )
