"""A response that is one of several classes: unordered (multinomial logit) or ordered."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from .._core.arrays import Floats, Ints
from .._core.expansion import Columns, Expansion
from ..errors import CatmergeError
from . import compat
from .coupled import Coupled
from .kind import Arguments

if TYPE_CHECKING:
    from .response import Response

MOST_CLASSES = 20


class _Classes(Coupled):
    has_mean = False

    def read_endog(self, endog: Floats, family: Any, name: str) -> tuple[Floats, Floats]:
        y = endog[:, 0] if endog.shape[1] == 1 else endog.argmax(axis=1).astype(float)
        count = len(np.unique(y))
        if not 2 <= count <= MOST_CLASSES or count < endog.shape[1]:
            raise CatmergeError(
                f"The response {name} has rows in {count:,} classes. It needs from 2 to {MOST_CLASSES}, and "
                "no category without rows."
            )
        return y, np.ones(len(y))


class Multinomial(_Classes):
    def coefficients(self, inner: Any) -> Ints:
        return np.arange(np.size(inner.params)).reshape(-1, inner.model.exog.shape[1])

    def ratio_name(self, family: Any, options: Arguments) -> str:
        return "odds_ratio"

    def likelihood(self, response: Response) -> MultinomialLikelihood:
        return MultinomialLikelihood(response)


class MultinomialLikelihood:
    """There is a predictor for each class but the first."""

    n_others, is_convex, is_like_poisson = 0, True, False

    def __init__(self, response: Response) -> None:
        classes, counts = np.unique(response.y, return_counts=True)
        self.is_class = 1.0 * (response.y[:, None] == classes[1:])
        self.n_predictors, self.n_obs = len(classes) - 1, response.n_obs
        self.n_informative, self.level = (
            min(self.n_obs, 2.0 * counts[1:].sum()),
            np.log(counts[1:] / counts[0]),
        )

    def expand(self, eta: Floats, exog: Columns | None) -> Expansion:
        odds = np.exp(eta := np.minimum(eta, 300))
        total = 1 + odds @ np.ones(self.n_predictors)
        chance, curvature = odds / total[:, None], None
        if exog is not None:
            blocks = {
                (c, d): exog.weighted(chance[:, c] * ((c == d) - chance[:, d]))
                for c in range(self.n_predictors)
                for d in range(c + 1)
            }
            order = range(self.n_predictors)
            curvature = np.block([[blocks[max(c, d), min(c, d)] for d in order] for c in order])
        deviance = 2 * (np.log(total).sum() - np.vdot(eta, self.is_class))
        return Expansion(
            float(deviance), chance[:, 0] * (1 - chance[:, 0]), self.is_class - chance, curvature, np.empty(0)
        )


class Ordinal(_Classes):
    has_constant = False

    def building_arguments(self, model: Any) -> Arguments:
        return {"distr": model.distr}

    def ratio_name(self, family: Any, options: Arguments) -> str | None:
        return "odds_ratio" if options["distr"].name == stats.logistic.name else None

    def build(self, formula: str, frame: Any, arguments: Arguments) -> Any:
        model = super().build(formula, frame, arguments)
        compat.forget_design(model)
        return model

    def likelihood(self, response: Response) -> OrdinalLikelihood:
        return OrdinalLikelihood(response)


class OrdinalLikelihood:
    """A row is in class j if its predictor plus an error lies between thresholds j - 1 and j."""

    n_predictors, is_like_poisson = 1, False

    def __init__(self, response: Response) -> None:
        _, self.y, counts = np.unique(response.y, return_inverse=True, return_counts=True)
        self.distr, self.offset = (
            response.options["distr"],
            0.0 if response.offset is None else response.offset,
        )
        self.is_convex = self.distr.name in (stats.logistic.name, stats.norm.name)  # log-concave densities
        self.n_others, self.n_obs = len(counts) - 2, response.n_obs
        self.n_informative = min(self.n_obs, 2.0 * (self.n_obs - counts.max()))
        self.start = self.distr.ppf(np.cumsum(counts)[:-1] / counts.sum())
        # By row, which threshold is its lower and which its upper one.
        self.sides = np.eye(len(counts) + 1)[:, 1:-1][[self.y, self.y + 1]]

    def _at(self, eta: Floats, thresholds: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood; and by row its slopes and information in the lower and upper gap."""
        gaps = np.concatenate([[-1e3], thresholds, [1e3]])[[self.y, self.y + 1]] - eta
        signs = np.array([[-1.0], [1.0]])
        chance = np.maximum(np.diff(self.distr.cdf(gaps), axis=0)[0], 1e-300)
        above, below = self.distr.pdf(gaps + 1e-5), self.distr.pdf(gaps - 1e-5)
        slopes = signs * (above + below) / 2 / chance
        information = slopes[:, None] * slopes
        information[[0, 1], [0, 1]] -= signs * (above - below) / 2e-5 / chance
        return float(np.log(chance).sum()), slopes, information

    def expand(self, eta: Floats, exog: Columns | None) -> Expansion:
        eta = eta[:, 0] + self.offset
        thresholds = self.start * np.sqrt(1 + eta.var() / self.distr.var()) + eta.mean()
        loglike, slopes, information = self._at(eta, thresholds)
        for _ in range(50):
            by_row = np.einsum("abi,bik->aik", information, self.sides)
            own = np.einsum("aij,aik->jk", self.sides, by_row)
            pull = np.einsum("ai,aij->j", slopes, self.sides)
            step = np.linalg.lstsq(own, pull, rcond=None)[0]
            if not pull @ step > 1e-10:
                break
            while (
                not (trial := self._at(eta, thresholds + step))[0] >= loglike - 1e-9
                and np.abs(step).max() > 1e-9
            ):
                step /= 2
            thresholds, (loglike, slopes, information) = thresholds + step, trial
        weight, curvature = information.sum(axis=(0, 1)), None
        if exog is not None:
            cross = by_row.sum(axis=0).T @ exog.dense
            curvature = exog.weighted(weight) - cross.T @ np.linalg.lstsq(own, cross, rcond=None)[0]
        others = np.append(thresholds[0], np.log(np.maximum(np.diff(thresholds), 1e-300)))
        return Expansion(-2 * loglike, weight, -slopes.sum(axis=0)[:, None], curvature, others)
