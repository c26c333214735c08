"""The negative binomial whose dispersion, alpha, is estimated with each model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from .._core.arrays import Floats
from .._core.expansion import Columns, Expansion
from ..errors import UnsupportedModelError
from .coupled import Coupled
from .kind import Arguments

if TYPE_CHECKING:
    from .response import Response

_MOST_SHAPE = 1e6  # 1 / alpha; beyond it the counts are Poisson, as far as floating point can tell


class Overdispersed(Coupled):
    remedy = "If the counts are not overdispersed, alpha is at zero: use smf.poisson."

    def building_arguments(self, model: Any) -> Arguments:
        if model.loglike_method != "nb2":
            raise UnsupportedModelError(
                f"catmerge cannot search loglike_method={model.loglike_method!r}. Use 'nb2', or smf.glm."
            )
        return {}

    def likelihood(self, response: Response) -> CountLikelihood:
        return CountLikelihood(response)


class CountLikelihood:
    # Concave for a given alpha, but not in alpha and the coefficients together.
    n_predictors, n_others, is_convex, is_like_poisson = 1, 1, False, True

    def __init__(self, response: Response) -> None:
        self.y, self.offset = response.y, 0.0 if response.offset is None else response.offset
        self.values, self.counts = np.unique(self.y, return_counts=True)
        self.n_obs, self.n_informative = response.n_obs, min(response.n_obs, 2 * self.y.sum())
        self.level = np.log(self.y.sum() / np.sum(np.exp(self.offset) * np.ones(len(self.y))))

    def _shape(self, mean: Floats) -> float:
        """1 / alpha, by Newton's method on its log, from the moment estimate."""
        y, values, counts = self.y, self.values, self.counts
        shape = float(np.clip(mean @ mean / max(np.sum((y - mean) ** 2 - mean), 1e-300), 1e-2, 1e2))
        for _ in range(60):
            total = shape + mean
            slope = counts @ (digamma(values + shape) - digamma(shape))
            slope += np.sum((mean - y) / total - np.log1p(mean / shape))
            bend = counts @ (polygamma(1, values + shape) - polygamma(1, shape))
            bend += np.sum(mean / (shape * total) - (mean - y) / total**2)
            bend = shape * bend + slope
            step = float(np.clip(-slope / bend if bend < 0 else np.sign(slope), -1.5, 1.5))
            shape = min(shape * np.exp(step), _MOST_SHAPE)
            if abs(step) < 1e-5 or shape == _MOST_SHAPE:
                break
        return shape

    def expand(self, eta: Floats, exog: Columns | None) -> Expansion:
        y, eta = self.y, np.minimum(eta[:, 0] + self.offset, 100)
        shape = self._shape(mean := np.exp(eta))
        growth = 1 + mean / shape
        constants = gammaln(self.values + shape) - gammaln(shape) - self.values * np.log(shape)
        loglike = (
            self.counts @ (constants - gammaln(self.values + 1))
            + y @ eta
            - (y + shape) @ np.log1p(mean / shape)
        )
        weight = mean / growth
        curvature = None if exog is None else exog.weighted(weight)
        return Expansion(
            float(-2 * loglike), weight, ((y - mean) / growth)[:, None], curvature, np.array([1 / shape])
        )
