"""The textbook criteria, for a given family and data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import gammaln
from statsmodels.genmod import families

from .._core.candidate import Fit
from .._core.counting import log_choices
from .._core.criterion import Criterion
from .._core.space import Space
from .._score.contract import RowScore
from .._score.coupled import CoupledScore
from .._score.linear import LinearScore
from ..errors import CatmergeError
from . import dispersion
from .response import COUNTS, Response

NAMES = ("ebic", "bic", "aic", "aicc", "cp", "adjr2", "press", "pvalue")
_LINEAR_ONLY = ("cp", "adjr2", "press")


def build_criterion(
    name: str,
    k: float | None,
    gamma: float,
    response: Response,
    score: RowScore,
    space: Space,
    largest: Callable[[], Fit],
) -> Criterion:
    """`largest` fits the largest model, which only some criteria need. "pvalue" is scored as AIC."""
    if name in _LINEAR_ONLY and not response.is_linear:
        family = type(response.family).__name__ if response.kind.is_glm else response.kind.name
        raise CatmergeError(
            f"criterion={name!r} is for linear models, not this {family} one. Use 'aic' or 'bic'."
        )
    n, ranks = response.n_obs, np.arange(score.design.width + 3, dtype=float)
    if isinstance(score, CoupledScore):
        n, ranks = score.likelihood.n_obs, np.maximum(ranks + score.likelihood.n_others, 0)
    free = tuple(np.zeros(rules.n_levels + 1) for rules in space.rules)
    criterion = Criterion(name, False, 1.0, 0.0, ranks, free, floor=rounding_noise(response, score))
    spare = np.maximum(n - ranks, 0)
    with np.errstate(divide="ignore"):
        if name == "cp":
            variance = dispersion.estimate(response, score, largest(), criterion.floor, "criterion='cp'")
            return replace(
                criterion, weight=1 / variance, constant=-n, by_rank=2 * ranks, dispersion=variance
            )
        if name == "adjr2":
            has_constant = any(not score.design.blocks[term].numerics for term in space.start)
            y = response.y - (np.average(response.y, weights=response.prior) if has_constant else 0)
            total = max(float(response.prior @ y**2), criterion.floor) / (n - has_constant)
            shown = lambda value: float(1 - np.exp(value / n) / total)  # noqa: E731
            return replace(criterion, logarithmic=True, weight=n, by_rank=-n * np.log(spare), display=shown)
        if name == "press":
            if np.any(response.frequency != 1):
                raise CatmergeError(
                    "criterion='press' leaves out one row at a time, so it cannot take freq_weights."
                )
            shown = lambda value: float(np.exp(value / n))  # noqa: E731
            return replace(
                criterion, logarithmic=True, weight=n, by_rank=0 * ranks, leave_one_out=True, display=shown
            )
        by_rank = ranks * (k if k is not None else np.log(n) if name in ("bic", "ebic") else 2.0)
        if name == "aicc":
            by_rank += 2 * np.maximum(ranks, 1e-300) * (ranks + 1) / np.maximum(spare - 1, 0)

    if response.kind.is_glm:  # for the others, the deviance is the misfit
        criterion = _with_misfit(criterion, response, score, largest)
    if criterion.logarithmic:
        by_rank[spare <= 0] = np.inf  # a saturated fit leaves nothing to estimate the scale from
    if name == "ebic":
        criterion = replace(
            criterion, by_groups=tuple(2 * gamma * log_choices(rules) for rules in space.rules)
        )
        if response.clusters is not None:
            effect = dispersion.design_effect(response, score, space, largest())
            criterion = replace(
                criterion, weight=criterion.weight / effect, dispersion=criterion.dispersion * effect
            )
    return replace(criterion, by_rank=by_rank)


def rounding_noise(response: Response, score: RowScore) -> float:
    """The deviance below which a fit is exact, as far as floating point can tell."""
    if not response.kind.is_glm:
        return 0.0
    if isinstance(score, LinearScore):
        return float(
            1e-12 * score.products.total
            + 1e-28 * np.einsum("i,i,i", response.prior, response.y, response.y)
            + 1e-300
        )
    mean = np.average(response.y, weights=response.prior)
    return float(
        1e-13 * response.prior.sum() * mean**2 / response.family.variance(np.array([mean]))[0] + 1e-300
    )


def _with_misfit(
    criterion: Criterion, response: Response, score: RowScore, largest: Callable[[], Fit]
) -> Criterion:
    """Make the misfit minus twice the log-likelihood, or the quasi-likelihood's stand-in for it."""
    family, scale, n, extended = response.family, response.scale, response.n_obs, criterion.name == "ebic"
    is_counts = isinstance(family, COUNTS)
    has_likelihood = is_counts or isinstance(
        family, families.Gaussian | families.Gamma | families.InverseGaussian
    )
    if scale is not None and not isinstance(scale, str):
        constant = (
            saturated(response, 1.0 if is_counts else scale) / (scale if is_counts else 1)
            if has_likelihood
            else 0.0
        )
        return replace(criterion, weight=1 / scale, constant=constant, dispersion=float(scale))
    if is_counts and scale is None:
        extra = 1.0
        if extended and not response.is_binary and largest().rank < n:
            extra = max(1.0, dispersion.pearson(score, largest()) / (n - largest().rank))
        return replace(criterion, weight=1 / extra, constant=saturated(response, 1.0), dispersion=extra)
    if is_counts or not has_likelihood or (extended and not isinstance(family, families.Gaussian)):
        variance = dispersion.estimate(
            response, score, largest(), criterion.floor, f"this {type(family).__name__} model"
        )
        return replace(criterion, weight=1 / variance, dispersion=variance)

    # The likelihood at the dispersion deviance / n.
    criterion = replace(
        criterion, logarithmic=True, weight=n, constant=saturated(response, 1.0) + n - n * np.log(n)
    )
    if not isinstance(family, families.Gamma):
        return criterion
    precision, place = np.unique(response.precision, return_inverse=True)
    count = np.bincount(place, response.frequency)
    logs = float(response.frequency @ np.log(response.y))

    def gamma_misfit(deviance: float) -> float:
        shape = precision * n / deviance
        stirling = np.where(
            shape > 1e4,
            np.log(2 * np.pi / shape) / 2 + 1 / (12 * shape),
            gammaln(shape) - shape * (np.log(shape) - 1),
        )
        return float(n + 2 * logs + 2 * count @ stirling)

    return replace(criterion, exact_misfit=gamma_misfit)


def saturated(response: Response, scale: float) -> float:
    """Minus twice the log-likelihood, less the scaled deviance: the part that no model changes."""
    family, y, frequency = response.family, response.y, response.frequency
    if isinstance(family, families.Gaussian):
        return float(np.einsum("i,i", frequency, np.log(2 * np.pi * scale / response.precision)))
    if response.is_binary:
        return 0.0
    if isinstance(family, families.Binomial):
        successes, failures = y * response.trials, (1 - y) * response.trials
        own = gammaln(response.trials + 1) - gammaln(successes + 1) - gammaln(failures + 1)
        own += successes * np.log(np.where(y > 0, y, 1)) + failures * np.log1p(-np.where(y < 1, y, 0))
        return float(-2 * (frequency * response.precision) @ own)
    rows = y > 0  # a count of zero has likelihood 1 at its own mean
    return float(-2 * family.loglike(y[rows], y[rows], response.precision[rows], frequency[rows], scale))
