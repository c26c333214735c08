"""All that catmerge assumes about the insides of statsmodels. tests/test_assumptions.py pins each point."""

from __future__ import annotations

from typing import Any

import numpy as np
import statsmodels.formula
from patsy import DesignInfo
from statsmodels.discrete.discrete_model import Logit, Poisson, Probit
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS, WLS

from ..errors import UnsupportedModelError

MODELS = {model.__name__: model for model in (OLS, WLS, GLM, Logit, Probit, Poisson)}
_COV_KEYS = ("groups", "time", "maxlags", "weights_func", "use_correction", "scale")
_USE_PATSY = "Set statsmodels.formula.options.formula_engine = 'patsy' and fit again."


def check_engine() -> None:
    if getattr(getattr(statsmodels.formula, "options", None), "formula_engine", "patsy") != "patsy":
        raise UnsupportedModelError(f"catmerge needs the patsy formula engine, not formulaic. {_USE_PATSY}")


def design_info(model: Any) -> DesignInfo:
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if spec is None or not isinstance(getattr(model, "formula", None), str):
        raise UnsupportedModelError(
            "This model has no formula, so its terms are unknown. Build it with statsmodels.formula.api, "
            "as in smf.ols('y ~ Merge(C(x))', data)."
        )
    if not isinstance(spec, DesignInfo):
        raise UnsupportedModelError(
            f"This model was built by the formulaic engine, and catmerge needs patsy. {_USE_PATSY}"
        )
    return spec


def captured_names(model: Any) -> dict[str, Any]:
    """The caller's variables, as the model's factors hold them."""
    names = {}
    for spec in (getattr(model.data.orig_endog, "design_info", None), design_info(model)):
        for info in (getattr(spec, "factor_infos", None) or {}).values():
            for namespace in info.state["eval_env"]._namespaces:
                names.update(namespace)
    return names


def fitted_rows(model: Any, n_rows: int) -> np.ndarray:
    used = np.ones(n_rows, np.bool_)
    dropped = np.asarray(getattr(model.data, "missing_row_idx", []), np.int64)
    used[dropped[dropped < n_rows]] = False
    return used


def row_arguments(model: Any) -> dict[str, np.ndarray]:
    """Weights, offset and exposure as they were passed, for the rows used."""
    if type(model) is OLS:
        if getattr(model, "offset", None) is not None:
            raise UnsupportedModelError("OLS ignores offset= when it fits. Use smf.glm(..., offset=...).")
        return {}
    if type(model) is WLS:
        return {"weights": model.weights}
    found = {name: getattr(model, name, None) for name in ("offset", "exposure")}
    if found["exposure"] is not None:
        found["exposure"] = np.exp(found["exposure"])
    for name in ("freq_weights", "var_weights"):
        found[name] = getattr(model, name) if getattr(model, f"_has_{name}", False) else None
    return {name: values for name, values in found.items() if values is not None}


def fit_arguments(result: Any) -> dict[str, Any]:
    """Arguments of `fit` that give the same scale and covariance."""
    arguments: dict[str, Any] = {"cov_type": getattr(result, "cov_type", "nonrobust"), "use_t": result.use_t}
    stored = getattr(result, "cov_kwds", None) or {}
    keywords = {key: stored[key] for key in _COV_KEYS if stored.get(key) is not None}
    if "adjust_df" in stored and "groups" in keywords:
        keywords["df_correction"] = stored["adjust_df"]
    if keywords:
        arguments["cov_kwds"] = keywords
    if getattr(result.model, "scaletype", None):
        arguments["scale"] = result.model.scaletype
    return arguments


def family_of(kind: str, given: Any) -> Any:
    """The family whose likelihood a kind of model has."""
    if kind == "GLM":
        return given
    if kind in ("Logit", "Probit"):
        return families.Binomial(getattr(families.links, kind)())
    return families.Poisson() if kind == "Poisson" else families.Gaussian()
