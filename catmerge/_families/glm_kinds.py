"""Least squares, and generalised linear models."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from statsmodels.regression.linear_model import WLS

from ..errors import UnsupportedModelError
from . import compat
from .fitting import Fitting
from .kind import Arguments, Kind


class LeastSquares(Kind):
    def row_arguments(self, model: Any) -> dict[str, np.ndarray]:
        if getattr(model, "offset", None) is not None:
            raise UnsupportedModelError("OLS ignores offset= when it fits. Use smf.glm(..., offset=...).")
        return {"weights": model.weights} if self.model is WLS else {}

    def ways_to_fit(self, start: Arguments, fitting: Fitting, in_haste: bool) -> list[Arguments]:
        return [{}]

    def fit(self, model: Any, fitting: Fitting, way: Arguments) -> Any:
        return (
            self._from_products(model, fitting)
            if self.is_in_haste(model)
            else super().fit(model, fitting, way)
        )

    def _any_result(self, model: Any, params: np.ndarray, fitting: Fitting) -> Any:
        return self._from_products(model, fitting)

    def _from_products(self, model: Any, fitting: Fitting) -> Any:
        """statsmodels' SVD takes ten times as long, and well-conditioned columns do not need it."""
        products = model.wexog.T @ model.wexog
        if (squares := np.linalg.eigvalsh(products))[0] > 1e-8 * squares[-1]:
            return compat.least_squares_result(model, products, squares, copy.deepcopy(fitting.arguments))
        return super().fit(model, fitting, {})


class Generalised(Kind):
    remedy = "Set min_events or min_rows, drop a sparse interaction, or use the family's default link."

    def family(self, given: Any) -> Any:
        # Binomial keeps each model's trial counts on itself, so a family must never be shared.
        return copy.deepcopy(given)

    def family_argument(self, family: Any) -> Arguments:
        return {"family": self.family(family)}

    def rank(self, model: Any) -> int:
        return round(model.wnobs - model.df_resid)

    def complete(self, inner: Any) -> None:
        super().complete(inner)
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
