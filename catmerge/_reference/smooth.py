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
from scipy import sparse
from scipy.sparse.linalg import splu

from .._core.arrays import Bools, Floats
from .._score.contract import RowScore
from .._score.products import ALIASED, CrossProducts
from .priors import Pooling
from .solver import Factorised, Matrix, solver_of, springs, square_matrix

_MOST_PASSES, _MOST_UPDATES = 30, 12  # over the rows; of the strengths, on one quadratic
_N_PROBES = 4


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
        return springs(self.pooling.edges, strength[self.pooling.prior], self.ridge)

    @property
    def n_parameters(self) -> float:
        """The effective number."""
        return float(self.free.sum() - self.pooling.ranks.sum() + self.edf.sum() - len(self.pooling.anchors))


def fit_smooth(
    score: RowScore,
    pooling: Pooling,
    free: Bools,
    dispersion: Callable[[Floats, float], Floats],
    ridge_share: float,
    near: Smooth | None = None,
) -> Smooth:
    """`dispersion` gives each prior's, from coefficients on the design and their effective number."""
    coef = (
        np.append(score.start(), np.zeros(pooling.width - score.design.width)) if near is None else near.coef
    )
    fit, updater = near, _Updater(pooling)
    for turn in range(_MOST_PASSES):
        if fit is None or (turn and not score.is_quadratic):
            products = score.expansion(pooling.on_design(coef))
            matrix = square_matrix(products, pooling)
            fit = _first(pooling, coef, free, products, matrix, ridge_share) if fit is None else fit
            fit = replace(fit, products=products, matrix=matrix)
        variances = dispersion(pooling.on_design(coef), fit.n_parameters if turn or near else 1.0)
        before, fit = fit, updater.settle(fit, variances, _MOST_UPDATES if turn else 3)
        step = fit.coef - coef
        if not score.is_quadratic:
            step = _shortened(score, fit, coef, step)
        coef = coef + step
        fit = replace(fit, coef=coef)
        moved = step @ (fit.matrix @ step) / variances.min(initial=np.inf) if len(variances) else np.inf
        is_still = step @ (fit.matrix @ step) <= 1e-12 * abs(fit.products.total)
        if (
            (turn or near)
            and (moved < 0.05 + 1e-3 * fit.n_parameters or is_still)
            and _is_settled(before, fit)
        ):
            break
    assert fit is not None
    return fit


def _first(
    pooling: Pooling, coef: Floats, free: Bools, products: CrossProducts, matrix: Matrix, ridge_share: float
) -> Smooth:
    squares, total = matrix.diagonal(), products.floor / ALIASED
    ridge = np.full(pooling.width, max(ridge_share * total, 1e-300))
    ridge[pooling.anchors] += total / 100
    typical = np.bincount(pooling.prior, squares[pooling.edges[:, 0]]) / np.bincount(pooling.prior)
    return Smooth(
        pooling, coef, free, typical / 4 + ridge.min(initial=0), pooling.ranks / 2, ridge, products, matrix
    )


def _is_settled(before: Smooth, after: Smooth) -> bool:
    return bool(np.all(np.abs(after.edf - before.edf) < 0.03 + 0.01 * after.edf))


def _shortened(score: RowScore, fit: Smooth, coef: Floats, step: Floats) -> Floats:
    """The step, halved until it lowers the penalised deviance."""
    now = fit.products.rss(fit.pooling.on_design(coef)) + coef @ (fit.penalty @ coef)
    for _ in range(30):
        then = coef + step
        if score.deviance(fit.pooling.on_design(then)) + then @ (fit.penalty @ then) <= now + 1e-9 * abs(now):
            return step
        step = step / 2
    return 0 * step


class _Updater:
    """Large problems estimate each edf from a few random probes, which are kept between updates."""

    def __init__(self, pooling: Pooling) -> None:
        self.pooling = pooling
        self._solutions: Floats | None = None

    def settle(self, fit: Smooth, variances: Floats, most: int) -> Smooth:
        pooling, n_priors = self.pooling, len(fit.strength)
        total = fit.products.floor / ALIASED
        for turn in range(most):
            before, fit = fit, self._solved(fit)
            if turn + 1 == most or not n_priors or (turn and _is_settled(before, fit)):
                break
            squares = np.bincount(pooling.prior, pooling.differences(fit.coef) ** 2, n_priors)
            strength = variances * fit.edf / np.maximum(squares, 1e-300)
            # An effect that is plain noise has its strength run off to infinity, ever more slowly.
            strength = np.where((strength > fit.strength) & (fit.edf < 0.1), 10 * strength, strength)
            fit = replace(fit, strength=np.clip(strength, 1e-9 * total, 1e3 * total * pooling.ranks))
        return fit

    def _solved(self, fit: Smooth) -> Smooth:
        pooling, solver = self.pooling, solver_of(fit.matrix, fit.penalty, fit.free)
        n_priors = len(fit.strength)
        if isinstance(solver, Factorised):
            inverse, (a, b) = solver.inverse(), pooling.edges.T
            variance = (
                inverse[a, a] + inverse[b, b] - 2 * inverse[np.maximum(a, b), np.minimum(a, b)] * (b >= 0)
            )
            edf = pooling.ranks - fit.strength * np.bincount(pooling.prior, variance, n_priors)
            return replace(fit, coef=solver.solve(fit.response), edf=np.maximum(edf, 1e-6))
        incidence, probes = self._probes
        root = np.sqrt(fit.strength)[pooling.prior, None]
        right = np.column_stack(
            [fit.response - fit.matrix @ fit.coef - fit.penalty @ fit.coef, incidence.T @ (root * probes)]
        )
        start = None if self._solutions is None else np.column_stack([0 * fit.coef, self._solutions])
        solutions = solver.solve(right, start, 1e-3)
        self._solutions = solutions[:, 1:]
        left = np.mean(probes * (probes - root * (incidence @ solutions[:, 1:])), axis=1)
        edf = np.maximum(np.bincount(pooling.prior, left, n_priors), 0.01 * fit.edf)
        return replace(fit, coef=fit.coef + solutions[:, 0], edf=np.minimum(edf, pooling.ranks))

    @cached_property
    def _probes(self) -> tuple[sparse.csr_array, Floats]:
        """The edges as a matrix, and random signs on them, less what runs round a cycle and so is noise."""
        pooling, n_edges = self.pooling, len(self.pooling.edges)
        places = np.repeat(np.arange(n_edges), 2), pooling.edges.ravel() % (pooling.width + 1)
        incidence = sparse.csr_array((np.tile([1.0, -1.0], n_edges), places), (n_edges, pooling.width + 1))[
            :, :-1
        ]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (n_edges, _N_PROBES))
        if n_edges > pooling.ranks.sum():
            laplacian = springs(pooling.edges, np.ones(n_edges), np.full(pooling.width, 1e-9))
            signs = incidence @ splu(laplacian.tocsc()).solve(incidence.T @ signs)
        return incidence, signs
