"""Levels with no events, separation, IRLS that runs away, and quasi-likelihood."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import oracle
from catmerge import CatmergeWarning, Merge, step_merge  # noqa: F401  (for formulas)

Poisson = sm.families.Poisson


@pytest.mark.parametrize("method", ["auto", "stepwise", "exhaustive"])
def test_a_level_with_no_events(tiny, method):
    with pytest.warns(CatmergeWarning, match="'a' of g has no events.*min_events"):
        result = step_merge("y ~ Merge(g)", tiny, family=Poisson(), method=method)
    assert result.selection.groups["g"] == [["a"], ["b", "c"]]


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["binomial", "Logit", "Probit"])
def test_separation_is_reported(data, kind):
    data["hit"] = (data.x > 0).astype(int)
    with pytest.warns(CatmergeWarning, match="separation"):
        assert len(step_merge(oracle.build(kind, "Merge(a) + x", data)).selection.groups["a"]) == 1


def test_extreme_but_finite_estimates_are_not_separation(data):
    data["hit"] = (8 * data.x + np.random.default_rng(0).logistic(size=len(data)) > 0) * 1
    with warnings.catch_warnings():
        warnings.simplefilter("error", CatmergeWarning)
        assert step_merge(oracle.build("binomial", "Merge(b) + x", data)).params["x"] > 5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("right", "link", "method"),
    [
        ("Merge(occupation) * sector", "Logit", "auto"),
        ("Merge(education) + occupation * sector", "Logit", "auto"),
        ("Merge(education) + Merge(occupation) + age", "Cauchy", "stepwise"),
        ("Merge(education) + Merge(occupation) + age", "Log", "auto"),
        ("Merge(education) + Merge(occupation) + age", "Log", "ordered-lasso"),
    ],
)
def test_the_result_is_the_chosen_model_where_plain_irls_runs_away(wages, right, link, method):
    family = sm.families.Binomial(getattr(oracle.L, link)())
    result = step_merge(
        f"high ~ {right}",
        wages,
        family=family,
        method=method,
        criterion="ebic" if "lasso" in method else "aic",
    )
    assert result.deviance <= result.selection.path["deviance"].iloc[-1] + 1e-2
    assert np.isfinite(result.aic)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "scale"), [(sm.families.Tweedie(var_power=1.5, eql=True), None), (Poisson(), "X2")]
)
def test_quasi_likelihood(tiny, family, scale):
    fit = smf.glm("y ~ Merge(g)", tiny, family=family).fit(scale=scale)
    result = step_merge(fit, criterion="aic")
    assert result.selection.dispersion == pytest.approx(fit.scale, rel=1e-2)
    assert result.selection.value == pytest.approx(
        result.deviance / fit.scale + 2 * len(result.params), rel=1e-2
    )
    assert result.model.scaletype == fit.model.scaletype


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("inference", ["conditional", "adjusted"])
def test_a_separated_base_has_no_finite_interval(data, inference):
    data = data.assign(count=data["count"].where(data.a != "a00", 0), firm=np.arange(400) % 40)
    options = {"family": sm.families.Poisson(), "cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    table = step_merge(
        "count ~ Merge(a)", data, criterion="bic", inference=inference, **options
    ).selection.table()
    assert not np.isfinite(table.effect_high[1:]).any()


def test_a_constant_that_fits_exactly_has_converged():
    data = pd.DataFrame({"g": list("abc"), "y": [1, 2, 4], "e": [0.5, 1, 2]})
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        result = step_merge("y ~ Merge(g)", data, family=sm.families.Poisson(), exposure="e")
    assert not [own for own in raised if own.category is CatmergeWarning]
    assert result.selection.optimal and result.params.tolist() == pytest.approx([np.log(2)])
