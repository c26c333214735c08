"""Getting statsmodels to the optimum that the search has already found.

Its IRLS and Newton methods take full steps, so under separation or near a link's boundary they can
leave even the exact solution for nonsense, and report that they converged.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Floats
from .._core.candidate import Fit
from .._families import compat
from .._families.glm_kinds import LeastSquares
from .._families.kind import Kind
from .._families.response import Response
from .._score.contract import Score
from .._score.coupled import CoupledScore
from .._score.glm import GLMScore
from .._score.rows import predict
from ..errors import CatmergeError


class Target(NamedTuple):
    """What statsmodels has to reach. Least squares needs no predictor to start from."""

    rank: int
    eta: Floats | None = None  # the linear predictor, without the offset
    is_reached: Callable[[Floats], bool] = lambda eta: True
    others: Callable[[Floats], Floats] | None = None  # the further parameters that go with such predictors
    is_regular: bool = False  # the search's own fit converged, to finite estimates


def target_of(score: Score, fit: Fit, slope: float) -> Target:
    """`slope` turns deviance into units of the criterion."""
    if isinstance(score, CoupledScore):
        at = partial(score.likelihood.expand, exog=None)
        return Target(
            fit.rank // score.likelihood.n_predictors,
            score.predictor(fit.coef),
            lambda eta: at(eta.reshape(len(eta), -1)).deviance - fit.deviance < 1e-3,
            lambda eta: at(eta).others,
        )
    if not isinstance(score, GLMScore):
        return Target(fit.rank, is_regular=True)
    evaluate, eta = score.likelihood.evaluate, predict(score.design, fit.coef)
    if not fit.converged:  # at the edge of the link's domain, where rounding alone could step outside
        eta += 1e-7 * (score.likelihood.starts()[1] - eta)
    is_regular = fit.converged and not fit.diverging
    return Target(
        fit.rank, eta, lambda other: slope * (evaluate(other)[0] - fit.deviance) < 1e-3, None, is_regular
    )


def reach(model: Any, response: Response, target: Target) -> Any:
    """The first of several ways to fit that is as good as the target, or None."""
    # A sandwich needs independent columns, except in least squares, which takes a pseudo-inverse.
    is_singular = (
        target.rank < model.exog.shape[1]
        and response.kind.is_glm
        and not isinstance(response.kind, LeastSquares)
    )
    fitting = response.fitting.model_based if is_singular else response.fitting
    start = {} if target.eta is None else {"start_params": _start(model.exog, response.kind, target)}
    in_haste = response.kind.is_in_haste(model) and target.is_regular and not is_singular
    for way in response.kind.ways_to_fit(start, fitting, in_haste):
        try:
            with np.errstate(all="ignore"):
                result = response.kind.fit(model, fitting, way)
        except np.linalg.LinAlgError:
            continue
        except CatmergeError:
            raise
        except ValueError:  # as a step out of the link's domain raises
            if target.eta is None:
                raise
            continue
        inner = compat.inner_of(result)
        params = np.ravel(inner.params, order="F")[response.kind.coefficients(inner)]
        eta = np.squeeze(model.exog @ params.T) if params.size else np.zeros(len(model.endog))
        if inner.normalized_cov_params is not None and target.is_reached(eta):
            if fitting is not response.fitting and response.fitting.is_robust:
                _add_sandwich(inner, response, target)
            response.kind.complete(inner)
            return result
    return None


def _start(exog: Floats, kind: Kind, target: Target) -> Floats:
    assert target.eta is not None
    coef = least_squares(exog, target.eta, kind.has_constant)
    return coef if target.others is None else np.append(coef.T, target.others(exog @ coef))


def _add_sandwich(inner: Any, response: Response, target: Target) -> None:
    """The robust covariance of a fit with redundant columns, from the same fit without them."""
    exog = inner.model.exog
    basis = np.linalg.eigh(exog.T @ exog)[1][:, -target.rank :]
    if (other := reach(response.model(exog @ basis), response, target)) is None:
        raise CatmergeError(
            f"statsmodels cannot compute cov_type={response.fitting.cov_type!r} for this model."
        )
    compat.set_covariance(inner, basis @ other.cov_params() @ basis.T, other.cov_type, other.cov_kwds)
    if hasattr(other, "df_resid_inference"):
        inner.df_resid_inference = other.df_resid_inference


def least_squares(exog: Floats, eta: Floats, has_constant: bool = True) -> Floats:
    """Coefficients that give each column of predictors; up to a constant, if the model ignores one."""
    exog = exog if has_constant else exog - exog.mean(axis=0)
    gram = exog.T @ exog
    scale = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    solution = np.linalg.lstsq(gram / np.outer(scale, scale), ((exog.T @ eta).T / scale).T, rcond=1e-13)[0]
    return (solution.T / scale).T
