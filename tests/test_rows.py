"""Which rows are used: missing values, weights and exposure."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import oracle
from catmerge import CatmergeError, Merge, step, step_merge  # noqa: F401  (for formulas)

Poisson = sm.families.Poisson


@pytest.mark.parametrize("start", ["y ~ Merge(g) + x", "y ~ Merge(g)"])
def test_rows_are_fixed_once(tiny, start):
    result = step_merge(smf.ols(start, tiny).fit(), scope="~ Merge(g) + x", k=30)
    assert "x" not in result.params
    assert (result.nobs, result.selection.n_dropped) == (5, 1)
    assert "1 left out" in str(result.selection)


def test_stateful_terms_keep_what_they_learnt(data):
    data = data.assign(z=data.z.mask(data.index % 3 == 0), a=data.a.mask(data.index == 0, "stray"))
    fit = smf.ols("y ~ Merge(a) + bs(x, df=5) + z", data).fit()
    result = step_merge(fit, k=0, scope={"lower": "~ bs(x, df=5) + z"})
    assert (result.nobs, len(result.params)) == (fit.nobs, oracle.rank_of(fit))
    assert result.fittedvalues.tolist() == pytest.approx(fit.fittedvalues.tolist())
    assert step_merge(fit, k=50, scope={"lower": "~ bs(x, df=5)"}).nobs == fit.nobs


@pytest.mark.parametrize(("formula", "options"), [("y", {}), ("hit", {"family": sm.families.Binomial()})])
def test_a_refusal_names_the_column_that_emptied_the_data(data, formula, options):
    kept = data[data.hit == 1].drop_duplicates("a").index
    with pytest.raises(
        CatmergeError, match="Only 6 of 400 rows can be used. x is missing most often, in 394"
    ):
        step_merge(f"{formula} ~ Merge(a) + x", data.assign(x=data.x[kept]), **options)


@pytest.mark.parametrize("scale", [1, 1e-6, 1e6])
def test_shares_are_of_weight(scale):
    data = pd.DataFrame(
        {"g": np.repeat(list("abc"), 4), "y": np.repeat([-50, 0, 9], 4) + np.tile([-0.1, 0.1], 6)}
    )
    weights = scale * np.repeat([1, 500, 500], 4)
    assert step_merge("y ~ Merge(g, min_share=0.05)", data, weights=weights).selection.groups["g"] == [
        ["a", "b"],
        ["c"],
    ]


@pytest.mark.parametrize(("kind", "column"), [("wls", "w"), ("poisson", "w"), ("poisson-weighted", "n")])
@pytest.mark.filterwarnings("ignore")
def test_weightless_rows_are_absent_rows(data, kind, column):
    data.loc[(data.a == "a05") | (data.index < 20), [column, "count"]] = 0
    result, expected = (
        step_merge(oracle.build(kind, "Merge(a) + x", own), criterion="aic")
        for own in (data, data[data[column] > 0])
    )
    assert result.selection.groups == expected.selection.groups
    assert result.aic == pytest.approx(expected.aic)


def test_exposure_is_not_logged_twice():
    data = pd.DataFrame({"g": list("abc"), "y": [1, 2, 4], "e": [0.5, 1, 2]})
    fit = smf.glm("y ~ Merge(g, fixed=True)", data, family=Poisson(), exposure=data.e).fit()
    result = step(fit, {"lower": "~ ."})
    assert result.params.tolist() == pytest.approx(fit.params.tolist(), abs=1e-6)
    assert result.llf == pytest.approx(fit.llf)
