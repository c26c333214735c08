"""A score whose deviance is a quadratic, so that every candidate comes from the cross-products."""

from __future__ import annotations

import numpy as np

from .._core.arrays import Floats
from .._core.candidate import Candidate, Fit
from .design import Design
from .products import CrossProducts, expand


class QuadraticScore:
    is_quadratic = is_convex = is_increasing = True

    def __init__(self, design: Design, products: CrossProducts) -> None:
        self.design, self.products = design, products

    def fit(self, candidate: Candidate, near: Fit | None = None) -> Fit:
        layout = self.design.layout(candidate)
        solution = self.products.reduce(layout).solve()
        rank = int(np.count_nonzero(solution.kept))
        return Fit(candidate, max(solution.rss, 0.0), rank, expand(solution.coef, layout))

    def deviance(self, coef: Floats) -> float:
        return self.products.rss(coef)

    def rank(self, candidate: Candidate) -> int:
        return self.fit(candidate).rank

    def quadratic(self, fit: Fit) -> CrossProducts:
        return self.products

    def expansion(self, coef: Floats) -> CrossProducts:
        return self.products

    def level_means(self, fit: Fit, term: int) -> tuple[Floats, Floats, float, bool]:
        span = self.design.span[term]
        weight = self.products.squares[span]
        return (
            weight,
            fit.coef[span] + self.products.gradient(fit.coef)[span] / weight,
            0.0,
            not self.design.is_dense,
        )

    def cost(self, fit: Fit) -> float:
        return solving_cost(self.design, fit.rank)


def solving_cost(design: Design, rank: int) -> float:
    narrow = design.width - design.n_wide
    return 40_000 + design.reducing_cost + min(rank, narrow) ** 2 * rank / 10
