"""The GLM score: Fisher scoring on integer codes."""

from __future__ import annotations

import numpy as np

from .._core.arrays import Floats
from .._core.candidate import Candidate, Fit
from .contract import Likelihood
from .design import Design, Layout
from .newton import descend
from .products import CrossProducts, expand
from .quadratic import solving_cost
from .rows import cross_products, predict


class GLMScore:
    is_quadratic, is_separable = False, True

    def __init__(
        self, design: Design, likelihood: Likelihood, cells: tuple[Design, Likelihood] | None = None
    ) -> None:
        """`cells` is the same problem with identical rows collapsed. All fits are then made on those."""
        self.design, self.likelihood = design, likelihood
        self.is_convex, self.is_increasing = likelihood.is_convex, likelihood.is_increasing
        self._cells, self._of_cells = cells or (design, likelihood)
        # Ranks come from unit weights: working weights vanish under separation.
        self._varied, flat = self._of_cells.starts()
        if cells:  # so that collapsing changes no starting point
            flat = np.full(len(flat), likelihood.starts()[1][0])
        self._unit = cross_products(self._cells, design.whole, np.ones(len(flat)), flat, 0.0)
        between, weight, _ = self._of_cells.evaluate(flat)
        self._flat_deviance = likelihood.evaluate(np.full(design.n_rows, flat[0]))[0] if cells else between
        self._within = self._flat_deviance - between if cells else 0.0
        self._set_tolerance(np.nansum(weight * flat**2))
        self._cached: tuple[Fit | None, CrossProducts] = (None, self._unit)
        self._flat = flat[0]
        self._cold: CrossProducts | None = None

    def _set_tolerance(self, size: float) -> None:
        # The last term is the rounding of the deviance, which is all there is where a constant fits exactly.
        self._tolerance = 1e-8 * min(1.0, abs(self._flat_deviance) / self.design.n_rows)
        self._tolerance += 1e-14 * abs(self._flat_deviance) + 1e-15 * size

    def fit(self, candidate: Candidate, near: Fit | None = None) -> Fit:
        layout = self.design.layout(candidate)
        flat = self._unit.reduce(layout).solve()
        rank = int(np.count_nonzero(flat.kept))
        warm = near is not None and np.isfinite(near.deviance)
        if near is not None and warm and near.candidate is candidate and flat.kept.sum() == near.rank:
            coef = near.coef  # another score's fit of the same model
        else:
            guide = self.quadratic(near) if near is not None and warm else self._cold_quadratic()
            coef = expand(guide.reduce(layout).solve(flat.kept).coef, layout)
        state = self._evaluate(coef)
        if not state[0] <= self._flat_deviance:
            level = expand(flat.coef, layout)
            if not (other := self._evaluate(level))[0] >= state[0]:
                coef, state = level, other
        deviance, coef, converged, diverging = descend(
            self._evaluate, self._newton, layout, flat.kept, coef, state, self._tolerance
        )
        if near is not None and warm and near.converged and not converged:
            return min(
                self.fit(candidate), Fit(candidate, deviance, rank, coef, False), key=lambda fit: fit.deviance
            )
        return Fit(candidate, deviance, rank, coef, converged, diverging)

    def _newton(self, layout: Layout, weight: Floats, score: Floats) -> CrossProducts:
        return cross_products(self._cells, layout, weight, score, 0.0)

    def _evaluate(self, coef: Floats) -> tuple[float, Floats, Floats]:
        deviance, weight, score = self._of_cells.evaluate(predict(self._cells, coef))
        return deviance + self._within, weight, score

    def deviance(self, coef: Floats) -> float:
        return self._evaluate(coef)[0]

    def rank(self, candidate: Candidate) -> int:
        return int(np.count_nonzero(self._unit.reduce(self.design.layout(candidate)).solve().kept))

    def quadratic(self, fit: Fit) -> CrossProducts:
        known, gram = self._cached
        if known is not fit:
            gram = self.expansion(fit.coef)
            self._cached = (fit, gram)
        return gram

    def _cold_quadratic(self) -> CrossProducts:
        if self._cold is None:
            self._cold = self._around(self._varied)
        return self._cold

    def expansion(self, coef: Floats) -> CrossProducts:
        return self._around(predict(self._cells, coef))

    def _around(self, eta: Floats) -> CrossProducts:
        """The deviance to second order around a linear predictor."""
        deviance, weight, score = self._of_cells.evaluate(eta)
        working = score + weight * eta
        total = deviance + self._within + float(np.einsum("i,i", score + working, eta))
        return cross_products(self._cells, self.design.whole, weight, working, total)

    def residuals(self, coef: Floats) -> tuple[Floats, Floats]:
        return self.likelihood.evaluate(self.predictor(coef))[1:]

    def level_means(self, fit: Fit, term: int) -> tuple[Floats, Floats, float, bool]:
        gram, span = self.quadratic(fit), self.design.span[term]
        weight, effect = gram.squares[span], fit.coef[span]
        others = (gram.times(fit.coef)[span].sum() - weight @ effect) / weight.sum()
        prior, mean = self.likelihood.as_means(effect + others, weight, gram.gradient(fit.coef)[span])
        return prior, mean, self.likelihood.variance, self.likelihood.pools

    def start(self) -> Floats:
        constant = next((t for t, block in enumerate(self.design.blocks) if block.is_constant), None)
        coef = np.zeros(self.design.width)
        if constant is None:
            return self._unit.solve().coef
        coef[self.design.span[constant]] = self._flat
        return coef

    def predictor(self, coef: Floats) -> Floats:
        return predict(self.design, coef)

    def level_deviance(self, eta: Floats, weight: Floats, score: Floats, shifts: Floats) -> Floats:
        return self.likelihood.level_deviance(eta, weight, score, shifts)

    def take(self, part: np.ndarray) -> GLMScore:
        return GLMScore(self.design.take(np.flatnonzero(part)), self.likelihood.take(part))

    def cost(self, fit: Fit) -> float:
        one_pass = self._cells.n_rows * (10 + len(self.design.slots) ** 2 / 2)
        return 4 * (one_pass + solving_cost(self.design, fit.rank))
