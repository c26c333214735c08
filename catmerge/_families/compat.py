"""All that catmerge assumes about the insides of statsmodels. tests/test_assumptions.py pins each point."""

from __future__ import annotations

from typing import Any

import numpy as np
import statsmodels.formula
from patsy import DesignInfo
from statsmodels.base.model import Model
from statsmodels.regression import linear_model
from statsmodels.regression.mixed_linear_model import MixedLM

from ..errors import UnsupportedModelError

_COV_KEYS = ("groups", "time", "maxlags", "weights_func", "use_correction", "scale", "scaling_factor")
_FROM_COVARIANCE = ("bse", "tvalues", "pvalues", "fvalue", "f_pvalue")
_LEFT_ON_MODEL = (
    *("data.frame", "data.orig_endog", "data.orig_exog", "data.missing_row_idx", "family.n"),
    *("weights", "offset", "exposure", "data.weights", "data.offset", "data.exposure"),
    *("surv", "status", "entry", "strata", "groups", "time", "exog_re", "wendog", "wexog", "pinv_wexog"),
    *(f"data.{name}" for name in ("status", "entry", "strata", "groups", "time", "exog_re")),
    *("endog_li", "exog_li", "time_li", "offset_li", "weights_li", "exog_re_li", "exog_re2_li", "_aex_r"),
    *("_aex_r2", "_endex_li", "row_indices", "group_indices", "cached_means"),
)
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


def building_arguments(model: Any) -> dict[str, Any]:
    """Arguments of the model's constructor, other than its family and the per-row arrays."""
    return {"hasconst": bool(model.k_constant)} if "hasconst" in model._init_keys else {}


def is_constrained(inner: Any) -> bool:
    is_regularised = getattr(inner, "regularized", False) or type(inner).__name__.startswith(
        ("Regularized", "L1")
    )
    return is_regularised or hasattr(inner, "constraints")


def covariance_arguments(result: Any) -> dict[str, Any]:
    """Arguments of `fit` that give the same kind of covariance."""
    stored = getattr(result, "cov_kwds", None) or {}
    cov_type = stored.get("conditional_type") or getattr(result, "cov_type", "nonrobust")
    keywords = {key: stored[key] for key in _COV_KEYS if stored.get(key) is not None}
    if "adjust_df" in stored and keywords.keys() & {"groups", "time"}:
        keywords["df_correction"] = stored["adjust_df"]
    return {"cov_type": cov_type, "use_t": result.use_t} | ({"cov_kwds": keywords} if keywords else {})


def set_covariance(inner: Any, covariance: np.ndarray, cov_type: str, keywords: dict[str, Any]) -> None:
    """As statsmodels' own robust covariances do it, so that every test and interval follows."""
    inner.cov_params_default, inner.cov_type = covariance, cov_type
    inner.cov_kwds.update(keywords)
    inner._cache = {name: value for name, value in inner._cache.items() if name not in _FROM_COVARIANCE}


def least_squares_result(
    model: Any, products: np.ndarray, squares: np.ndarray, arguments: dict[str, Any]
) -> Any:
    """What `fit` gives for OLS or WLS of full rank, from X'X and its eigenvalues."""
    model.normalized_cov_params = np.linalg.inv(products)
    model.pinv_wexog = model.normalized_cov_params @ model.wexog.T
    model.wexog_singular_values, model.rank = np.sqrt(squares[::-1]), len(squares)
    model.df_model, model.df_resid = float(model.rank - model.k_constant), model.nobs - model.rank
    params = model.pinv_wexog @ model.wendog
    params += model.pinv_wexog @ (model.wendog - model.wexog @ params)  # restores the digits that X'X lost
    kind = linear_model.OLSResults if isinstance(model, linear_model.OLS) else linear_model.RegressionResults
    arguments = {name: value for name, value in arguments.items() if name != "scale"}
    return linear_model.RegressionResultsWrapper(
        kind(model, params, model.normalized_cov_params, **arguments)
    )


def caches_of(inner: Any) -> list[dict[str, Any]]:
    """Dicts that `remove_data` cannot reach into, and `clear_rows` can."""
    return [inner.cov_kwds, inner.model.data._cache, getattr(inner, "mle_settings", {})]


def clear_rows(caches: list[dict[str, Any]]) -> None:
    for cache in caches:
        cache.update(dict.fromkeys(cache.keys() & {"groups", "time", "row_labels", "cov_kwds"}))


def remove_rows_too(inner: Any, ours: list[str]) -> None:
    """Make `remove_data` remove what statsmodels would leave of the rows, and these attributes of ours."""
    _ = inner.model.exog_names, inner.model.endog_names  # they are read from the rows, once
    inner._data_attr_model = [*getattr(inner, "_data_attr_model", []), *_LEFT_ON_MODEL]
    inner._data_attr = [*inner._data_attr, "endog", "exog", "weights", "groups", *ours]


def inner_of(result: Any) -> Any:
    """The results behind a wrapper. A Cox model's have none."""
    return getattr(result, "_results", result)


def forget_design(model: Any) -> None:
    """OrderedModel keeps a second copy of its design, which cannot be pickled."""
    for name in vars(model).keys() & {"design_info", "model_spec"}:
        delattr(model, name)
        model._init_keys = [key for key in model._init_keys if key != name]


def mixed_model(formula: str, frame: Any, re_names: list[str], **arrays: Any) -> Any:
    """MixedLM takes its random effects as a formula, which it does not keep; so they go in as columns."""
    model = Model.from_formula.__func__(MixedLM, formula, frame, **arrays)
    model.data.param_names, model.data.exog_re_names, model.data.exog_re_names_full = model._make_param_names(
        re_names
    )
    return model
