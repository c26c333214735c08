"""Getting statsmodels to the optimum that the search has already found.

Its IRLS and Newton methods take full steps, so under separation or near a link's boundary they can
leave even the exact solution for nonsense, and report that they converged.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Floats
from .._core.candidate import Fit
from .._score.contract import Score
from .._score.glm import GLMScore
from .._score.rows import predict


class Target(NamedTuple):
    """What statsmodels has to reach. Least squares needs no predictor to start from."""

    df_resid: float
    eta: Floats | None = None  # the linear predictor, without the offset
    is_reached: Callable[[Floats], bool] = lambda eta: True


class Attempt(NamedTuple):
    """A statsmodels fit, whose warnings are held back until it is accepted."""

    result: Any
    raised: list[warnings.WarningMessage]

    def has_rank_of(self, target: Target) -> bool:
        """Whether statsmodels has found at least as many parameters as the search did."""
        return bool(self.result.df_resid < target.df_resid + 0.5)

    def accept(self) -> Any:
        for own in {str(warning.message): warning for warning in self.raised}.values():
            warnings.warn_explicit(own.message, own.category, own.filename, own.lineno)
        return self.result


def target_of(score: Score, fit: Fit, n_obs: float, slope: float) -> Target:
    """`slope` turns deviance into units of the criterion."""
    if not isinstance(score, GLMScore):
        return Target(n_obs - fit.rank)
    evaluate, eta = score.likelihood.evaluate, predict(score.design, fit.coef)
    if not fit.converged:  # at the edge of the link's domain, where rounding alone could step outside
        eta += 1e-7 * (score.likelihood.starts()[1] - eta)
    return Target(n_obs - fit.rank, eta, lambda other: slope * (evaluate(other)[0] - fit.deviance) < 1e-3)


def reach(model: Any, fitting: dict[str, Any], target: Target) -> Attempt | None:
    """The first of several ways to fit that is as good as the target."""
    if target.eta is None:
        return _attempt(model, fitting)
    start = {"start_params": _least_squares(model.exog, target.eta)}
    ways: list[dict[str, Any]]
    if type(model).__name__ == "GLM":
        ways = [
            start,
            start | {"wls_method": "pinv"},  # the default solver blows up on redundant columns
            start | {"tol": 1e-3},
            {},
            start | {"method": "bfgs", "max_start_irls": 0, "optim_hessian": "eim"},
        ]
    else:
        ways = [way | {"disp": False} for way in (start, {}, start | {"method": "bfgs"})]
    for way in ways:
        try:
            attempt = _attempt(model, fitting | way)
        except ValueError:  # which a singular Hessian raises too
            continue
        inner = attempt.result._results
        if inner.normalized_cov_params is not None and target.is_reached(model.exog @ inner.params):
            return attempt
    return None


def _attempt(model: Any, fitting: dict[str, Any]) -> Attempt:
    with warnings.catch_warnings(record=True, action="always") as raised:
        return Attempt(model.fit(**fitting), raised)


def _least_squares(exog: Floats, eta: Floats) -> Floats:
    gram = exog.T @ exog
    scale = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    return np.linalg.lstsq(gram / np.outer(scale, scale), exog.T @ eta / scale, rcond=1e-13)[0] / scale
