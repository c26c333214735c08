"""A GLM's deviance and working weights: any family by way of statsmodels, and the two commonest faster."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import xlogy
from statsmodels.genmod import families
from statsmodels.genmod.families import links

from .._core.arrays import Floats
from .._score.contract import BINOMIAL, NEGATIVE_BINOMIAL
from .response import Response

_POWERS = {families.Gaussian: 0.0, families.Poisson: 1.0, families.Gamma: 2.0, families.InverseGaussian: 3.0}
_LOG_CONCAVE = (links.Logit, links.Probit, links.CLogLog, links.LogLog, links.Log)


def likelihood_of(response: Response) -> FamilyLikelihood:
    pair = type(response.family), type(response.family.link)
    fast = {(families.Poisson, links.Log): PoissonLog, (families.Binomial, links.Logit): BinomialLogit}
    return fast.get(pair, FamilyLikelihood)(response)


def is_increasing(response: Response) -> bool:
    return bool(response.family.link.deriv(np.array([0.5]))[0] > 0)


def variance_power(family: Any) -> float | None:
    return float(family.var_power) if type(family) is families.Tweedie else _POWERS.get(type(family))


def _variance_code(family: Any) -> float | None:
    if type(family) is families.Tweedie and family.var_power < 1:
        return None
    codes = {families.Binomial: BINOMIAL, families.NegativeBinomial: NEGATIVE_BINOMIAL}
    return codes.get(type(family), variance_power(family))


def _is_convex(variance: float | None, link: Any) -> bool:
    """Whether the deviance is convex in the linear predictor for every response."""
    if variance == BINOMIAL:
        return type(link) in _LOG_CONCAVE
    if variance == NEGATIVE_BINOMIAL:
        return type(link) in (links.Log, links.NegativeBinomial)
    power = 0 if type(link) is links.Log else link.power if isinstance(link, links.Power) else None
    return (
        variance is not None and power is not None and 1 - variance <= power <= 2 - variance and variance > 0
    )


class FamilyLikelihood:
    def __init__(self, response: Response) -> None:
        self.response, self.family, self.y, self.prior = response, response.family, response.y, response.prior
        self.offset = 0.0 if response.offset is None else response.offset
        variance = _variance_code(self.family)
        self.variance = variance or 0.0
        self.is_convex, self.is_increasing = _is_convex(variance, self.family.link), is_increasing(response)
        self.pools = self.is_convex and response.offset is None

    def evaluate(self, eta: Floats) -> tuple[float, Floats, Floats]:
        family, eta = self.family, eta + self.offset
        with np.errstate(all="ignore"):
            mu, slope = family.link.inverse(eta), family.link.inverse_deriv(eta)
            gain = self.prior * slope / family.variance(mu)
            deviance, weight = float(family.deviance(self.y, mu, self.prior)), gain * slope
            inside = self.variance == 0 or (mu.min() >= 0 and (self.variance != BINOMIAL or mu.max() <= 1))
            sound = inside and np.isfinite(deviance + weight.sum())
            return deviance if sound else np.inf, weight, gain * (self.y - mu)

    def starts(self) -> tuple[Floats, Floats]:
        mean = np.average(self.y, weights=self.prior)
        with np.errstate(all="ignore"):
            varied, flat = self.family.link((self.y + mean) / 2), self.family.link(np.array([mean]))[0]
        return np.where(np.isfinite(varied), varied, flat) - self.offset, np.full(
            len(self.y), flat - self._typical_offset
        )

    @cached_property
    def _typical_offset(self) -> float:
        if self.response.offset is not None and self.response.has_log_link:
            return float(np.log(np.average(np.exp(self.offset), weights=self.prior)))
        return float(np.mean(self.offset))

    def _as_rows(self, eta: Floats, weight: Floats, score: Floats) -> tuple[Floats, Floats]:
        link, eta = self.family.link, eta + self._typical_offset
        with np.errstate(all="ignore"):
            mu, slope = link.inverse(eta), link.inverse_deriv(eta)
            prior, mean = weight * self.family.variance(mu) / slope**2, mu + score * slope / weight
        if self.variance != 0:
            mean = np.clip(mean, 0, 1 if self.variance == BINOMIAL else np.inf)
        return np.nan_to_num(prior, posinf=0), np.nan_to_num(mean, posinf=0)

    def as_means(self, eta: Floats, weight: Floats, score: Floats) -> tuple[Floats, Floats]:
        prior, mean = self._as_rows(eta, weight, score)
        alpha = self.family.alpha if self.variance == NEGATIVE_BINOMIAL else 1.0
        return prior / alpha, mean * alpha

    def level_deviance(self, eta: Floats, weight: Floats, score: Floats, shifts: Floats) -> Floats:
        prior, mean = self._as_rows(eta, weight, score)
        with np.errstate(all="ignore"):
            mu = self.family.link.inverse((eta + self._typical_offset)[:, None] + shifts)
            return prior[:, None] * self.family.resid_dev(np.broadcast_to(mean[:, None], mu.shape), mu) ** 2

    def take(self, part: np.ndarray) -> Self:
        return type(self)(self.response.take(part))


class PoissonLog(FamilyLikelihood):
    def __init__(self, response: Response) -> None:
        super().__init__(response)
        self.pools = True  # exposures add up
        self._events, self._exposure = self.prior * self.y, self.prior * np.exp(self.offset)
        self._constant = float(np.sum(xlogy(self._events, self.y) - self._events * (1 + self.offset)))

    def evaluate(self, eta: Floats) -> tuple[float, Floats, Floats]:
        weight = np.minimum(eta, 300)
        np.exp(weight, out=weight)
        weight *= self._exposure
        deviance = 2 * (self._constant + weight.sum() - np.einsum("i,i", self._events, eta))
        return float(deviance), weight, self._events - weight


class BinomialLogit(FamilyLikelihood):
    def __init__(self, response: Response) -> None:
        super().__init__(response)
        self._events = self.prior * self.y
        mixed = self.y * (1 - self.y) > 0
        y = self.y[mixed]
        self._constant = float(self.prior[mixed] @ (y * np.log(y) + (1 - y) * np.log1p(-y)))

    def evaluate(self, eta: Floats) -> tuple[float, Floats, Floats]:
        eta = np.minimum(eta + self.offset, 300)
        odds = np.exp(eta)
        total = odds + 1
        deviance = 2 * (
            self._constant + np.einsum("i,i", self.prior, np.log(total)) - np.einsum("i,i", self._events, eta)
        )
        odds /= total
        odds *= self.prior
        return float(deviance), np.divide(odds, total, out=total), self._events - odds
