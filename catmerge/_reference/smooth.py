"""The fit with normal priors, whose variances are estimated by Fellner and Schall's updates.

A prior with strength s governs `rank` differences, of which the data determine `edf`: the rank less s
times their posterior variances. At the restricted maximum likelihood, s is the dispersion times edf over
the sum of those differences squared. Iterating that, inside Newton's method, needs nothing else.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._core.arrays import Bools, Floats
from .._core.hurry import is_late
from .._score.contract import RowScore
from .._score.products import ALIASED, CrossProducts
from .noise import Sampling
from .priors import GROUND, Pooling
from .probes import Probes
from .solver import Iterative, Matrix, solver_of, springs, square_matrix

_LONGEST_STEP = 2.0  # of one coefficient, on the scale of a log or logit
_MOST_PASSES, _MOST_UPDATES = 15, 6  # over the rows; of the strengths, on one quadratic


@dataclass(frozen=True, eq=False)
class Smooth:
    """The deviance is `coef' matrix coef - 2 response' coef` around this fit, up to a constant."""

    pooling: Pooling
    coef: Floats
    free: Bools  # the other columns are left out
    strength: Floats  # by prior
    edf: Floats  # by prior
    ridge: Floats  # by column; too weak to matter, except that it keeps every estimate finite
    products: CrossProducts
    matrix: Matrix

    @cached_property
    def response(self) -> Floats:
        return self.pooling.extended(self.products.response)

    @cached_property
    def penalty(self) -> Matrix:
        return self.penalty_with(self.strength)

    def penalty_with(self, strength: Floats) -> Matrix:
        return springs(self.pooling.edges, strength[self.pooling.prior], self.ridge, self.pooling.is_dense)

    @property
    def n_parameters(self) -> float:
        """The effective number."""
        return float(self.free.sum() - self.pooling.ranks.sum() + self.edf.sum() - len(self.pooling.anchors))


def fit_smooth(
    score: RowScore,
    pooling: Pooling,
    free: Bools,
    dispersion: Callable[[Floats, float], Floats],
    sampling: Sampling,
    near: Smooth | None = None,
) -> Smooth:
    """`dispersion` gives each prior's, from coefficients on the design and their effective number."""
    probes, fit = Probes(pooling), near or _first(score, pooling, free, sampling)
    # A level with few events would overshoot, and its wild effect would then loosen the whole prior.
    reach = _LONGEST_STEP if sampling.is_counts else np.inf
    for turn in range(_MOST_PASSES):
        is_first = turn == 0 and near is None
        if turn and not score.is_quadratic:
            products = score.expansion(pooling.on_design(fit.coef))
            fit = replace(fit, products=products, matrix=square_matrix(products, pooling))
        variances = dispersion(pooling.on_design(fit.coef), 1.0 if is_first else fit.n_parameters)
        before, fit = fit, _settle(fit, probes, variances, 2 if is_first else _MOST_UPDATES, reach)
        step = fit.coef - before.coef
        if not score.is_quadratic:
            step = _shortened(score, fit, before.coef, step, reach)
            fit = replace(fit, coef=before.coef + step)
        moved = step @ (fit.matrix @ step)
        is_still = moved < (0.5 + 0.01 * fit.n_parameters) * variances.min(initial=np.inf)
        is_still = is_still if len(variances) else moved <= 1e-6 * abs(fit.products.rss(fit.coef))
        if is_late() or (
            not is_first
            and (is_still or moved <= 1e-12 * abs(fit.products.total))
            and _is_settled(before, fit)
        ):
            break
    return fit


def _first(score: RowScore, pooling: Pooling, free: Bools, sampling: Sampling) -> Smooth:
    products = score.expansion(coef := score.start())
    matrix, coef = square_matrix(products, pooling), np.append(coef, np.zeros(pooling.width - len(coef)))
    # A hundredth of one trial's weight keeps counts finite; elsewhere the ridge only breaks ties.
    ridge_share = max(0.01 / sampling.n_trials if sampling.is_counts else 0.0, 10 * ALIASED)
    squares, total = matrix.diagonal(), products.floor / ALIASED
    ridge = np.full(pooling.width, max(ridge_share * total, 1e-300))
    ridge[pooling.anchors] += total / 100
    typical = np.bincount(pooling.prior, squares[pooling.edges[:, 0]]) / np.bincount(pooling.prior)
    is_walk = np.bincount(pooling.prior, pooling.edges[:, 1] != GROUND) > 0  # its steps are each far smaller
    typical = typical * np.where(is_walk, pooling.ranks, 1)
    return Smooth(
        pooling, coef, free, typical / 4 + ridge.min(initial=0), pooling.ranks / 2, ridge, products, matrix
    )


def _is_settled(before: Smooth, after: Smooth) -> bool:
    return bool(np.all(np.abs(after.edf - before.edf) < 0.1 + 0.02 * after.edf))


def _shortened(score: RowScore, fit: Smooth, coef: Floats, step: Floats, reach: float) -> Floats:
    """The step, clipped or else halved until it lowers the penalised deviance."""
    now = fit.products.rss(fit.pooling.on_design(coef)) + coef @ (fit.penalty @ coef)
    for own in (np.clip(step, -reach, reach), *(step / 2**halvings for halvings in range(1, 30))):
        then = coef + own
        if score.deviance(fit.pooling.on_design(then)) + then @ (fit.penalty @ then) <= now + 1e-9 * abs(now):
            return own
    return 0 * step


def _settle(fit: Smooth, probes: Probes, variances: Floats, most: int, reach: float) -> Smooth:
    """Solve on one quadratic, with up to `most` different strengths."""
    pooling, n_priors, centre = fit.pooling, len(fit.strength), fit.coef
    total, last = fit.products.floor / ALIASED, np.zeros(n_priors)
    for turn in range(most):
        before, fit = fit, _solved(fit, probes)
        if turn + 1 == most or not n_priors or is_late() or (turn and _is_settled(before, fit)):
            break
        coef = centre + np.clip(fit.coef - centre, -reach, reach)
        squares = np.bincount(pooling.prior, pooling.differences(coef) ** 2, n_priors)
        change = np.log(variances * fit.edf / np.maximum(squares * fit.strength, 1e-100 * variances))
        # The updates creep where an effect is weak. The last two tell how far there is still to go.
        ratio = np.clip(change / np.where(last == 0, np.inf, last), 0, 0.8)
        step, last = np.clip(change / (1 - ratio), -2, 3), np.where(ratio > 0, 0, change)
        fit = replace(
            fit, strength=np.clip(fit.strength * np.exp(step), 1e-9 * total, 1e3 * total * pooling.ranks)
        )
    return fit


def _solved(fit: Smooth, probes: Probes) -> Smooth:
    pooling, solver = fit.pooling, solver_of(fit.matrix, fit.penalty, fit.free, probes.solver)
    if isinstance(solver, Iterative):
        coef = solver.solve(fit.response, fit.coef, 1e-5)
        return replace(fit, coef=coef, edf=probes.edf(solver, fit.matrix))
    variance = solver.variances(pooling.edges)
    edf = pooling.ranks - fit.strength * np.bincount(pooling.prior, variance, len(fit.strength))
    return replace(fit, coef=solver.solve(fit.response), edf=np.maximum(edf, 1e-6))
