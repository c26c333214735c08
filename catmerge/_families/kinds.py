"""The kinds of statsmodels model that can be searched: how to read each one, and how to fit it again."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import Logit, Poisson, Probit
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS, WLS

from ..errors import UnsupportedModelError
from . import compat
from .fitting import Fitting

Arguments = dict[str, Any]


class Kind:
    """What all kinds share. A kind is named after its statsmodels class."""

    remedy = "Use smf.glm with the same family, which can."  # where statsmodels cannot fit the chosen model

    def __init__(self, model: type, family: Callable[[], Any] = families.Gaussian) -> None:
        self.model: Any = model
        self.name, self._family = model.__name__, family

    def family(self, given: Any) -> Any:
        """The family whose likelihood the model has."""
        return self._family()

    def row_arguments(self, model: Any) -> dict[str, np.ndarray]:
        """Weights, offset and exposure as they were passed, for the rows used."""
        found = {name: getattr(model, name, None) for name in ("offset", "exposure")}
        if found["exposure"] is not None:
            found["exposure"] = np.exp(found["exposure"])
        for name in ("freq_weights", "var_weights"):
            found[name] = getattr(model, name) if getattr(model, f"_has_{name}", False) else None
        return {name: values for name, values in found.items() if values is not None}

    def fit_arguments(self, result: Any) -> Arguments:
        """Arguments of `fit` that give the same scale and covariance."""
        return compat.covariance_arguments(result)

    def family_argument(self, family: Any) -> Arguments:
        return {}

    def ways_to_fit(self, start: Arguments, fitting: Fitting, in_haste: bool) -> list[Arguments]:
        """Arguments of `fit` to try in turn, given those that start it at the solution."""
        return [way | {"disp": False} for way in (start, {}, start | {"method": "bfgs"})]

    def complete(self, inner: Any) -> None:
        """Add what a result lacks for the way in which it was fitted."""

    def result_at(self, model: Any, params: np.ndarray, fitting: Fitting) -> Any:
        """A result with these coefficients, which its fitted values, residuals and likelihood follow."""
        result = model.fit(**fitting.arguments | self._no_steps(params))
        result._results.params, result._results._cache = params, {}
        return result

    def _no_steps(self, params: np.ndarray) -> Arguments:
        return {
            "start_params": params,
            "method": "bfgs",
            "maxiter": 0,
            "disp": False,
            "warn_convergence": False,
        }

    def rank(self, model: Any) -> int:
        """The number of parameters that statsmodels will find."""
        return round(getattr(model, "wnobs", len(model.exog)) - model.df_resid)


class LeastSquares(Kind):
    def row_arguments(self, model: Any) -> dict[str, np.ndarray]:
        if getattr(model, "offset", None) is not None:
            raise UnsupportedModelError("OLS ignores offset= when it fits. Use smf.glm(..., offset=...).")
        return {"weights": model.weights} if self.model is WLS else {}

    def ways_to_fit(self, start: Arguments, fitting: Fitting, in_haste: bool) -> list[Arguments]:
        return [{}]

    def _no_steps(self, params: np.ndarray) -> Arguments:
        return {}

    def rank(self, model: Any) -> int:
        squares = np.linalg.eigvalsh(model.wexog.T @ model.wexog)
        if squares[0] > 1e-13 * squares[-1]:  # certain, and far cheaper than the SVD
            return len(squares)
        return int(np.linalg.matrix_rank(np.diag(np.linalg.svd(model.wexog, compute_uv=False))))


class Generalised(Kind):
    remedy = "Set min_events or min_rows, drop a sparse interaction, or use the family's default link."

    def family(self, given: Any) -> Any:
        # Binomial keeps each model's trial counts on itself, so a family must never be shared.
        return copy.deepcopy(given)

    def family_argument(self, family: Any) -> Arguments:
        return {"family": self.family(family)}

    def complete(self, inner: Any) -> None:
        vars(inner).setdefault("converged", True)

    def _no_steps(self, params: np.ndarray) -> Arguments:
        return {"start_params": params, "method": "IRLS", "maxiter": 0}

    def fit_arguments(self, result: Any) -> Arguments:
        arguments = super().fit_arguments(result)
        if (scale := _scale_argument(result)) is not None:
            arguments["scale"] = scale
        if getattr(result, "method", "IRLS") != "IRLS" and not _uses_expected_information(result):
            arguments["method"] = "newton"  # all but IRLS use the observed information
        return arguments

    def ways_to_fit(self, start: Arguments, fitting: Fitting, in_haste: bool) -> list[Arguments]:
        # From the solution, Newton's method takes a sixth of the time of IRLS, which makes three SVDs.
        is_expected = fitting.cov_type == "nonrobust" and "method" not in fitting.arguments
        newton = start | {"method": "newton", "tol": 1e-6} | ({"cov_type": "eim"} if is_expected else {})
        return [
            *([newton] if in_haste else []),
            start,
            start | {"wls_method": "pinv"},  # the default solver blows up on redundant columns
            start | {"tol": 1e-3},
            {},
            start | {"method": "bfgs", "max_start_irls": 0, "optim_hessian": "eim"},
        ]


def _scale_argument(result: Any) -> Any:
    """The model holds only the scale of its latest fit, so the result's own is found by trying each."""
    model, mean = copy.copy(result.model), np.asarray(result.mu)
    for model.scaletype in (result.model.scaletype, None, "X2", "dev"):
        if np.isclose(model.estimate_scale(mean), result.scale, rtol=1e-6, atol=0, equal_nan=True):
            return model.scaletype
    return float(result.scale)


def _uses_expected_information(result: Any) -> bool:
    inner = result._results
    expected = -inner.model.hessian(inner.params, scale=1.0, observed=False)
    return np.allclose(inner.normalized_cov_params @ expected, np.eye(len(expected)), atol=1e-6)


KINDS = {
    kind.name: kind
    for kind in (
        LeastSquares(OLS),
        LeastSquares(WLS),
        Generalised(GLM),
        Kind(Logit, lambda: families.Binomial(families.links.Logit())),
        Kind(Probit, lambda: families.Binomial(families.links.Probit())),
        Kind(Poisson, families.Poisson),
    )
}


def kind_of(model: Any) -> Kind:
    kind = KINDS.get(type(model).__name__)
    if kind is None or type(model) is not kind.model:
        raise UnsupportedModelError(
            f"catmerge cannot search a {type(model).__name__}. Give it a formula with data, or a statsmodels "
            f"formula model of one of these kinds: {', '.join(KINDS)}."
        )
    return kind


def kind_for(family: Any, has_weights: bool) -> Kind:
    """The kind that a formula with these arguments means."""
    return KINDS[(GLM if family is not None else WLS if has_weights else OLS).__name__]
