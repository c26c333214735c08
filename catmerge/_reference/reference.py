"""Fitting the reference model: normal priors first, then the gate and sharper priors, term by term."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import stdtrit

from .._core.arrays import Bools, Floats, Ints
from .._core.hurry import is_late
from .._core.rules import NOMINAL
from .._core.space import Space
from .._score.contract import RowScore
from .._score.products import CrossProducts
from .._score.quadratic import QuadraticScore
from .gate import Evidence, p_value
from .mixture import Posterior, denoise, pull_in
from .noise import Sampling, level_noise, rough_dispersion, row_noise, totals_of
from .priors import Effects, pooling_of
from .residuals import Residuals, Summed, Term
from .screen import screened_terms
from .smooth import Smooth, fit_smooth
from .solver import Factorised, Iterative, solver_of

ALPHA = 0.05
_EXACT_UP_TO = 16  # levels whose covariance is worth one iterative solve each


def charge_for(n_tries: float, alpha: float, df: float) -> float:
    """The deviance that the best of this many useless parameters exceeds with probability `alpha`."""
    return float(stdtrit(min(df, 1e7), alpha / 2 / max(n_tries, 1)) ** 2)


class Denoised(NamedTuple):
    coef: Floats  # on the pooling's columns
    settled: Bools  # the columns whose values are final; the others keep their normal priors
    differs: list[bool]  # by Effects: whether it passed the gate
    posteriors: dict[int, Posterior]  # by Effects, where the prior was a mixture
    variances: list[Floats]  # by Effects, of each level's own estimate


class Reference:
    def __init__(
        self,
        score: RowScore,
        space: Space,
        sampling: Sampling,
        alpha: float,
        around: Callable[[Floats], Summed] | None = None,
    ) -> None:
        """`around` gives sums over the rows at some coefficients, where the score does not hold them."""
        self._around = around or partial(_in_memory, score, sampling)
        self.score, self.space, self.sampling, self.alpha = score, space, sampling, alpha
        design = self.design = score.design
        pooling = self.pooling = pooling_of(design, space)
        terms = screened_terms(score, space, sampling, charge_for(len(space.optional), alpha, np.inf))
        free = np.ones(pooling.width, np.bool_)
        free[: design.width] = np.isin(design.term_of, list(terms))

        fit = partial(fit_smooth, score, pooling, free, sampling=sampling)
        self._measure(fit(self._rough_dispersions))
        measured = np.array([self.level_noise[owner].pooled for owner in pooling.owners])
        assumed = rough_dispersion(sampling, self.summed, self.smooth.n_parameters)
        if np.any(np.abs(np.log(measured / assumed)) > 0.2):
            self._measure(fit(lambda coef, n_parameters: measured, near=self.smooth))

    def _rough_dispersions(self, coef: Floats, n_parameters: float) -> Floats:
        dispersion = self.sampling.expected or rough_dispersion(
            self.sampling, self._around(coef), n_parameters
        )
        return np.full(len(self.pooling.ranks), dispersion)

    def _measure(self, smooth: Smooth) -> None:
        """Take a fit, and measure the noise around it."""
        self.smooth, effects = smooth, self.pooling.effects
        self.summed = self._around(self.pooling.on_design(smooth.coef))
        cells = totals_of(
            self.summed, [Term(own.code_row, own.value_row, len(own.columns)) for own in effects]
        )
        # The purest residuals are within the finest cells that still leave some to spare.
        usable = [
            i for i, own in enumerate(effects) if not own.value_row and len(own.columns) < self.sampling.n_obs
        ]
        others = smooth.n_parameters - 1
        if usable:
            finest = max(usable, key=lambda i: (len(effects[i].columns), self._edf(i)))
            within, others = cells[finest], max(others - self._edf(finest), 0)
        if not usable or len(within.held) + others > self.sampling.n_obs - 1:
            within, others = totals_of(self.summed, [Term(0, 0, 1)])[0], smooth.n_parameters - 1
        self.noise = row_noise(self.sampling, self.summed, within, others)
        self.level_noise = [level_noise(self.sampling, self.noise, self.summed, own) for own in cells]

    def _edf(self, number: int) -> float:
        return float(self.smooth.edf[self.pooling.owners == number].sum())

    @cached_property
    def smooth_coef(self) -> Floats:
        """The fit with normal priors, on the design's columns."""
        return self.pooling.on_design(self.smooth.coef)

    @cached_property
    def denoised(self) -> Denoised:
        """Each term in turn, coarsest first, given those before it and allowing for those after it."""
        smooth, effects = self.smooth, self.pooling.effects
        coef, settled = smooth.coef.copy(), np.zeros(self.pooling.width, np.bool_)
        differs, posteriors, variances = [False] * len(effects), {}, [np.empty(0)] * len(effects)
        n_tests = np.bincount([factor for own in effects for factor in own.factors], minlength=1)
        turns = sorted(range(len(effects)), key=lambda i: (len(effects[i].columns), -self._edf(i)))
        unsettled = self._solver_for([effects[i] for i in turns])
        for number in turns:
            own, noise = effects[number], self.level_noise[number]
            columns, others = own.columns, unsettled.without(own.columns)
            score, weight, root = self._scores(coef * settled, columns, others)
            information = np.maximum(weight - np.einsum("ij,ij->i", root, root), 1e-9 * weight + 1e-300)
            effect = (self.refitted(coef, unsettled) if settled.any() else coef)[columns]
            pull = score - weight * effect + root @ (effect @ root)
            deviance = partial(self.level_deviance, own)
            at_zero = deviance(weight, pull, ((pull - score) / np.maximum(weight, 1e-300))[:, None])[:, 0]
            order = None if own.rules is None else own.rules.order
            p = p_value(Evidence(score, weight, root, at_zero, noise), order, self.sampling.is_counts)
            differs[number] = p < self.alpha / n_tests[list(own.factors)].max()
            # Less the part of its variance that all levels share, which no difference has.
            information /= 1 - np.minimum(weight / weight.sum(), 1 - 1e-9)
            variances[number] = noise.dispersion / np.maximum(information, 1e-100 * noise.dispersion)
            if not differs[number]:
                coef[columns], settled[columns] = 0.0, True
            elif own.shape == NOMINAL:
                scaled = partial(deviance, information, pull, scale=noise.dispersion)
                posteriors[number] = denoise(effect, pull / information, scaled, not self._has_shape(own))
                coef[columns], settled[columns] = posteriors[number].mean, True
            unsettled = others if settled[columns].all() else unsettled
        return Denoised(self.refitted(coef, unsettled), settled, differs, posteriors, variances)

    def _solver_for(self, turns: list[Effects]) -> Factorised | Iterative:
        """Nominal terms always settle, so each is put after all those whose turn comes later."""
        smooth, place = self.smooth, np.zeros(self.pooling.width)
        if not self.pooling.is_dense:
            return solver_of(smooth.matrix, smooth.penalty, smooth.free)
        for turn, own in enumerate(turns):
            place[own.columns] = (len(turns) - turn) * (own.shape == NOMINAL)
        order = np.argsort(place, kind="stable")
        return Factorised(smooth.matrix, smooth.penalty, order[smooth.free[order]])

    def refitted(self, coef: Floats, solver: Factorised | Iterative) -> Floats:
        """The coefficients, with the solver's columns fitted again."""
        gradient = self.smooth.response - solver.matrix @ coef - solver.penalty @ coef
        return coef + solver.solve(gradient, tolerance=1e-4)

    def _scores(
        self, fixed: Floats, columns: Ints, solver: Factorised | Iterative
    ) -> tuple[Floats, Floats, Floats]:
        """Some columns' scores and weights, and a root of the part of them that the solver's take."""
        smooth, cross = self.smooth, self.smooth.matrix[columns]
        gradient = smooth.response - smooth.matrix @ fixed
        weight = smooth.matrix.diagonal()[columns]
        if isinstance(solver, Factorised):
            root = linalg.solve_triangular(
                solver.lower, cross[:, solver.columns].T, lower=True, check_finite=False
            ).T
        elif len(columns) <= _EXACT_UP_TO and not is_late():
            values, vectors = np.linalg.eigh(cross @ solver.solve(cross.T.toarray(), tolerance=1e-4))
            root = vectors * np.sqrt(np.maximum(values, 0))
        else:  # only the constant is allowed for, which errs on the side of fusing
            root = weight[:, None] / np.sqrt(weight.sum())
        if not self.score.is_separable:
            weight, root = _uncoupled(cross[:, columns], root)
        start = smooth.coef if sparse.issparse(cross) else None
        return gradient[columns] - cross @ solver.solve(gradient, start), weight, root

    def _has_shape(self, own: Effects) -> bool:
        return not (self.score.is_quadratic or own.value_row)

    def level_deviance(
        self, own: Effects, weight: Floats, pull: Floats, shifts: Floats, scale: Floats | None = None
    ) -> Floats:
        """(levels, shifts): the deviance of levels with this weight and score, as their effects move."""
        weight = np.maximum(weight, 1e-300)
        values = weight[:, None] * (shifts - (pull / weight)[:, None]) ** 2
        if self._has_shape(own):
            shaped = self.score.level_deviance(self._typical_predictor(own), weight, pull, shifts)
            values = np.where(np.isfinite(shaped), shaped, values)
        return values if scale is None else values / scale[:, None]

    def _typical_predictor(self, own: Effects) -> Floats:
        coef, products = self.smooth_coef, self.smooth.products
        return products.times(coef)[own.columns] / np.maximum(products.squares[own.columns], 1e-300)

    @cached_property
    def cautious(self) -> Floats:
        """The denoised coefficients, but with no trust in clusters among nominal levels."""
        coef, settled, _, posteriors, variances = self.denoised
        smooth, coef = self.smooth, coef.copy()
        for number, posterior in posteriors.items():
            coef[self.pooling.effects[number].columns] = pull_in(posterior.own, variances[number])
        return (
            self.refitted(coef, solver_of(smooth.matrix, smooth.penalty, smooth.free & ~settled))
            if posteriors
            else coef
        )

    def aimed_at(self, coef: Floats) -> QuadraticScore:
        """The score whose deviance is the weighted squared distance from these coefficients."""
        products, design = self.smooth.products, self.design
        if self.score.is_separable and not (self.score.is_quadratic or is_late()):
            # Raw estimates along an order would give their own noise more weight.
            other = None if coef is self.smooth_coef else self.pooling.on_design(self.denoised.coef)
            products = self.summed(partial(_products_for, other))
        return QuadraticScore(design, products.aimed_at(coef))


def _in_memory(score: RowScore, sampling: Sampling, coef: Floats) -> Summed:
    return Residuals(score, *score.residuals(coef), sampling.copies, sampling.size, sampling.clusters).summed


def _products_for(coef: Floats | None, rows: Residuals) -> CrossProducts:
    """A row weighs the more of what it does in the smooth fit and at any other coefficients.

    Either alone would let a level with very few, or very many, events be fused at too low a price.
    """
    if coef is None:
        return rows.products(rows.weight)
    return rows.products(np.fmax(rows.weight, np.minimum(rows.score.residuals(coef)[0], 4 * rows.weight)))


def _uncoupled(block: Floats, root: Floats) -> tuple[Floats, Floats]:
    """`block - root root'` as `diag(weight) - root root'`, where levels share rows' information."""
    size = np.sqrt(np.maximum(block.diagonal(), 1e-12 * block.diagonal().max() + 1e-300))
    values, vectors = np.linalg.eigh((block - root @ root.T) / size / size[:, None])
    top = max(values[-1], 1.0)
    return top * size**2, size[:, None] * vectors * np.sqrt(top - values)
