"""The Gaussian score: one pass over the rows, then every candidate from the cross-products."""

from __future__ import annotations

import numpy as np

from .._core.arrays import Floats
from .._core.candidate import Candidate, Fit
from .design import Design
from .gram import Gram, expand
from .rows import cross_products, predict


class LinearScore:
    is_quadratic = is_convex = is_increasing = True

    def __init__(self, design: Design, response: Floats, weight: Floats) -> None:
        self.design, self.response, self.weight = design, response, weight
        weighted = weight * response
        self.gram = cross_products(
            design, design.whole, weight, weighted, float(np.einsum("i,i", weighted, response))
        )

    def fit(self, candidate: Candidate, near: Fit | None = None) -> Fit:
        layout = self.design.layout(candidate)
        solution = self.gram.reduce(layout).solve()
        rank = int(np.count_nonzero(solution.kept))
        return Fit(candidate, max(solution.rss, 0.0), rank, expand(solution.coef, layout))

    def deviance(self, coef: Floats) -> float:
        return float(self.gram.body[-1, -1] - coef @ (self.gram.body[:-1, -1] + self.gram.gradient(coef)))

    def rank(self, candidate: Candidate) -> int:
        return self.fit(candidate).rank

    def quadratic(self, fit: Fit) -> Gram:
        return self.gram

    def expansion(self, coef: Floats) -> Gram:
        return self.gram

    def residuals(self, fit: Fit) -> tuple[Floats, Floats]:
        return self.weight, self.weight * (self.response - predict(self.design, fit.coef))

    def level_means(self, fit: Fit, term: int) -> tuple[Floats, Floats, float, bool]:
        span = self.design.span[term]
        weight = self.gram.squares[span]
        return weight, fit.coef[span] + self.gram.gradient(fit.coef)[span] / weight, 0.0, True

    def press(self, fit: Fit) -> float:
        """The weighted sum of squared leave-one-out errors; infinite if a row is fitted by itself alone."""
        design, layout = self.design, self.design.layout(fit.candidate)
        spread = self.gram.reduce(layout).spread()
        leverage = predict(design, expand(spread.own, layout))
        for direction in spread.root.T:
            leverage += predict(design, expand(direction, layout)) ** 2
        free = 1 - self.weight * leverage
        if free.min() < 1e-8:
            return np.inf
        return float(np.sum((self.residuals(fit)[1] / free) ** 2 / self.weight))

    def take(self, part: np.ndarray) -> LinearScore:
        rows = np.flatnonzero(part)
        return LinearScore(self.design.take(rows), self.response[rows], self.weight[rows] * part[rows])

    def cost(self, fit: Fit) -> float:
        return solving_cost(self.design, fit.rank)


def solving_cost(design: Design, rank: int) -> float:
    narrow = design.width - design.n_wide
    return 40_000 + design.width * narrow + min(rank, narrow) ** 2 * rank / 10
