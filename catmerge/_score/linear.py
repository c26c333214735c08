"""The Gaussian score: one pass over the rows, then every candidate from the cross-products."""

from __future__ import annotations

import numpy as np

from .._core.arrays import Floats
from .._core.candidate import Fit
from .design import Design
from .products import expand
from .quadratic import QuadraticScore
from .rows import cross_products, predict


class LinearScore(QuadraticScore):
    is_separable = True

    def __init__(
        self, design: Design, response: Floats, weight: Floats, removed: Floats | float = 0.0
    ) -> None:
        """`removed` is a part of the predictor that every model has, already taken from the response."""
        self.response, self.weight, self.removed = response, weight, removed
        weighted = weight * response
        total = float(np.einsum("i,i", weighted, response))
        super().__init__(design, cross_products(design, design.whole, weight, weighted, total))

    def residuals(self, coef: Floats) -> tuple[Floats, Floats]:
        return self.weight, self.weight * (self.response - predict(self.design, coef))

    def start(self) -> Floats:
        return np.zeros(self.design.width)

    def predictor(self, coef: Floats) -> Floats:
        return self.removed + predict(self.design, coef)

    def level_deviance(self, eta: Floats, weight: Floats, score: Floats, shifts: Floats) -> Floats:
        return weight[:, None] * (shifts - (score / weight)[:, None]) ** 2

    def press(self, fit: Fit) -> float:
        """The weighted sum of squared leave-one-out errors; infinite if a row is fitted by itself alone."""
        design, layout = self.design, self.design.layout(fit.candidate)
        spread = self.products.reduce(layout).spread()
        leverage = predict(design, expand(spread.own, layout))
        for direction in spread.root.T:
            leverage += predict(design, expand(direction, layout)) ** 2
        free = 1 - self.weight * leverage
        if free.min() < 1e-8:
            return np.inf
        return float(np.sum((self.residuals(fit.coef)[1] / free) ** 2 / self.weight))

    def take(self, part: np.ndarray) -> LinearScore:
        rows = np.flatnonzero(part)
        return LinearScore(self.design.take(rows), self.response[rows], self.weight[rows] * part[rows])
