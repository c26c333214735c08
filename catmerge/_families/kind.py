"""What an adapter says about one kind of statsmodels model: how to read it, and how to fit it again."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from statsmodels.genmod import families

from .._core.arrays import Floats, Ints
from . import compat
from .fitting import Fitting
from .ranges import read_means

Arguments = dict[str, Any]

_LARGE = 1e8  # rows x columns^2, past which the final fit is most of a call


class Kind:
    """A kind is named after its statsmodels class. The defaults are those of Logit, Probit and Poisson."""

    remedy = "Use smf.glm with the same family, which can."  # where statsmodels cannot fit the chosen model

    is_glm = True  # its likelihood is its family's; else the family only says what its link is
    has_likelihood = True  # the search is on that, and so may prove an optimum
    has_constant = True  # else statsmodels drops the intercept, since other parameters play its part
    fits_nothing = True  # it can be fitted with no term but the intercept
    has_mean = True  # it predicts the inverse link of one linear predictor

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

    def other_arrays(self, model: Any) -> dict[str, np.ndarray]:
        """The constructor's other arguments that have a value for each row used."""
        return {}

    def building_arguments(self, model: Any) -> Arguments:
        """The constructor's remaining arguments, the family aside."""
        return compat.building_arguments(model)

    def read_endog(self, endog: Floats, family: Any, name: str) -> tuple[Floats, Floats]:
        """The response, and each row's number of trials."""
        return read_means(endog, family, name)

    def ratio_name(self, family: Any, options: Arguments) -> str | None:
        """What the exponent of an effect is called, where it has a meaning."""
        is_logit = type(family.link) is families.links.Logit
        return (
            "relativity"
            if isinstance(family.link, families.links.Log)
            else "odds_ratio"
            if is_logit
            else None
        )

    def build(self, formula: str, frame: Any, arguments: Arguments) -> Any:
        return self.model.from_formula(formula, data=frame, **arguments)

    def fit(self, model: Any, fitting: Fitting, way: Arguments) -> Any:
        return model.fit(**copy.deepcopy(fitting.arguments) | way)

    def coefficients(self, inner: Any) -> Ints:
        """(predictors, columns): the places of the design's coefficients among all parameters."""
        return np.arange(inner.model.exog.shape[1])[None]

    def set_covariance(self, inner: Any, covariance: Floats, cov_type: str, keywords: Arguments) -> None:
        compat.set_covariance(inner, covariance, cov_type, keywords)

    def fit_arguments(self, result: Any) -> Arguments:
        """Arguments of `fit` that give the same scale and covariance."""
        return compat.covariance_arguments(result)

    def family_argument(self, family: Any) -> Arguments:
        return {}

    def is_in_haste(self, model: Any) -> bool:
        """Whether to try a quicker way to fit than statsmodels' default."""
        return model.exog.size * model.exog.shape[1] > _LARGE

    def ways_to_fit(self, start: Arguments, fitting: Fitting, in_haste: bool) -> list[Arguments]:
        """Arguments of `fit` to try in turn, given those that start it at the solution."""
        return [way | {"disp": False} for way in (start, {}, start | {"method": "bfgs"})]

    def complete(self, inner: Any) -> None:
        """Add what a result lacks, for its kind or for the way in which it was fitted."""
        lacking = {"_cache": {}, "cov_type": "nonrobust", "cov_kwds": {}, "_data_attr": []}
        vars(inner).update({name: value for name, value in lacking.items() if not hasattr(inner, name)})

    def result_at(self, model: Any, params: np.ndarray, fitting: Fitting) -> Any:
        """A result with these coefficients, which its fitted values, residuals and likelihood follow."""
        result = self._any_result(model, params, fitting)
        result._results.params, result._results._cache = params, {}
        return result

    def _any_result(self, model: Any, params: np.ndarray, fitting: Fitting) -> Any:
        """The cheapest to make, since its coefficients are about to be replaced."""
        return self.fit(model, fitting, self._no_steps(params))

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
        exog = getattr(model, "wexog", model.exog)
        squares = np.linalg.eigvalsh(exog.T @ exog)
        if squares[0] > 1e-13 * squares[-1]:  # certain, and far cheaper than the SVD
            return len(squares)
        return int(np.linalg.matrix_rank(np.diag(np.linalg.svd(exog, compute_uv=False))))
