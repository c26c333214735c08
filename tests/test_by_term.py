"""Groupings by term: plain factors beside Merge, named groupings, and cells."""

import json
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from catmerge import CatmergeError, CatmergeWarning, Merge, read_groups, step_merge  # noqa: F401
from catmerge._search.greedy import auto
from oracle import labellings, no_heuristic

NAMED = "y ~ Merge(g) + dose:Merge(g, name='slope')"


def trial(seed, baselines, slopes, rows=30):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(len(slopes)), rows)
    dose = rng.uniform(0, 4, len(g))
    y = np.asarray(baselines)[g] + np.asarray(slopes)[g] * dose + rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "dose": dose, "y": y})


def assert_refits(result, data):
    refit = smf.ols(str(result.selection.formula), data).fit()
    np.testing.assert_allclose(refit.fittedvalues, result.fittedvalues)
    loaded = pickle.loads(pickle.dumps(result))
    np.testing.assert_allclose(loaded.predict(data), result.fittedvalues)
    assert loaded.selection.groups == result.selection.groups


@pytest.mark.parametrize("slopes", ["dose:Merge(g)", "dose + dose:Merge(g)", "dose * Merge(g)"])
def test_plain_factor_keeps_every_baseline(slopes):
    data = trial(0, np.arange(15), np.arange(15) % 3 * 2)
    result = step_merge(f"y ~ C(g) + {slopes}", data)
    assert result.selection.groups == {"g": [list(range(first, 15, 3)) for first in range(3)]}
    expected = smf.ols("y ~ C(g) + dose:C(g % 3)", data).fit()
    assert len(result.params) == 18
    assert result.llf == pytest.approx(expected.llf)
    np.testing.assert_allclose(result.selection.table()["effect"], np.arange(15) % 3 * 2, atol=0.4)
    assert_refits(result, data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "right", ["treated:Merge(g)", "treated * Merge(g)", "Merge(g):C(arm)", "arms:Merge(g)"]
)
def test_a_categorical_treatment_has_independent_columns(right):
    data = trial(0, np.arange(4), np.zeros(4)).assign(treated=lambda d: d.dose > 2)
    data["y"] += 6 * data.treated * (data.g % 2)
    data = data.assign(arm=np.where(data.treated, "drug", "control"), arms=data.dose.round().astype(str))
    result = step_merge(f"y ~ C(g) + {right}", data)
    assert result.selection.groups == {"g": [[0, 2], [1, 3]]}
    by_hand = smf.ols(f"y ~ C(g) + C(g % 2):{'arms' if 'arms' in right else 'treated'}", data)
    assert len(result.params) == np.linalg.matrix_rank(by_hand.exog)
    np.testing.assert_allclose(
        by_hand.exog @ np.linalg.lstsq(by_hand.exog, data.y, rcond=None)[0], result.predict(data)
    )
    assert_refits(result, data)
    assert "CASE" in result.selection.to_sql()
    if "arms" not in right:
        slopes = smf.ols("y ~ C(g) + I(1 * treated) + I(treated * (g % 2))", data).fit()
        assert result.selection.table().effect[1] == pytest.approx(slopes.params.iloc[-1])


def test_equal_slopes_become_one():
    result = step_merge("y ~ C(g) + dose:Merge(g)", trial(1, np.arange(8), np.ones(8)))
    assert result.selection.formula == "y ~ C(g) + dose"


def test_names_give_separate_groupings():
    data = trial(0, [0, 0, 0, 6, 6, 6], [0, 3, 0, 3, 0, 3])
    result = step_merge(NAMED, data, hierarchy="interactions")
    selection = result.selection
    assert selection.groups == {"g": [[0, 1, 2], [3, 4, 5]], "slope": [[0, 2, 4], [1, 3, 5]]}
    np.testing.assert_allclose(selection.table("slope")["unmerged"], [0, 3] * 3, atol=0.6)
    assert list(selection.transform(data).iloc[-1][["g", "slope"]]) == ["3+4+5", "1+3+5"]
    assert selection.to_sql().count("CASE") == 2
    assert_refits(result, data)


def test_slopes_split_equal_baselines_under_strong_hierarchy():
    groups = step_merge(NAMED, trial(0, np.zeros(6), [0, 3] * 3)).selection.groups
    assert groups["g"] == groups["slope"] == [[0, 2, 4], [1, 3, 5]]


@pytest.mark.parametrize("seed", range(2))
def test_named_groupings_equal_enumeration(seed, monkeypatch):
    monkeypatch.setattr(auto, "search", no_heuristic)
    data = trial(seed, [0, 0, 1, 1], [0, 0.6, 0, 0.6], rows=20)
    values = {}
    for main, slope in product(labellings(4), repeat=2):
        cells, slopes = (np.eye(max(own) + 1)[np.array(own)[data.g]] for own in (main, slope))
        fit = sm.OLS(data.y, np.hstack([cells, slopes * data[["dose"]].to_numpy()])).fit()
        values[main, slope] = fit.aic
    nested = [
        aic for (main, slope), aic in values.items() if len({*zip(main, slope, strict=True)}) == len({*main})
    ]
    assert min(nested) > min(values.values())
    for hierarchy, best in (("strong", min(nested)), ("interactions", min(values.values()))):
        result = step_merge(NAMED, data, method="exhaustive", criterion="aic", hierarchy=hierarchy)
        assert result.selection.optimal
        assert result.aic == pytest.approx(best)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("Merge(g, name='n') + Merge(dose > 2, name='n')", "its own name="),
        ("Merge(g, name=3)", "must be some text"),
        ("Merge(g, [[0, 1]]) + dose:Merge(g, name='s')", "must be a coarsening of g"),
        ("Merge((g, dose[:5]))", "differ in length"),
    ],
)
def test_refusals(right, message):
    with pytest.raises(CatmergeError, match=message):
        step_merge(f"y ~ {right}", trial(0, np.zeros(4), np.ones(4)))


@pytest.fixture
def factorial():
    """Only ("u", 1) and ("w", 2) stand out, and ("w", 3) never occurs."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(list(product("uvw", [1, 2, 3]))[:-1] * 12, columns=["a", "b"])
    high = data.a.add(data.b.astype(str)).isin(["u1", "w2"])
    return data.assign(x=rng.normal(size=96), y=6 * high + rng.normal(size=96))


def test_cells(factorial):
    result = step_merge("y ~ Merge((a, b))", factorial)
    selection = result.selection
    assert selection.groups["a:b"][0] == [("u", 1), ("w", 2)]
    assert len(selection.groups["a:b"]) == 2
    assert "[('u', 1), ('w', 2)]" in selection.formula
    means = factorial.groupby(["a", "b"]).y.mean()
    table = selection.table()
    assert list(table["level"]) == list(means.index)
    np.testing.assert_allclose(np.diff(table["unmerged"]), np.diff(means))
    assert selection.transform(factorial)["a:b"][0] == "u:1+w:2"
    assert selection.rate_table()["effect"].iloc[-1] == pytest.approx(result.params.iloc[1])
    assert_refits(result, factorial)
    with pytest.raises(CatmergeError, match=r"SQL cannot express the term \(a, b\)"):
        selection.to_sql()


def test_cells_through_json(factorial, tmp_path):
    result = step_merge(smf.ols("y ~ Merge((a, b))", factorial).fit())
    assert len(json.loads(result.selection.to_json(tmp_path / "g.json"))["groups"]["a:b"]) == 2
    groups = read_groups(tmp_path / "g.json")["a:b"]  # noqa: F841  (the formula reads it)
    assert smf.ols("y ~ Merge((a, b), groups)", factorial).fit().llf == pytest.approx(result.llf)


def test_unseen_cells(factorial):
    new = pd.DataFrame({"a": ["w", "u", "v"], "b": [3, 1, 1]})
    with pytest.raises(Exception, match="never saw"):
        step_merge("y ~ Merge((a, b))", factorial).predict(new)
    for unseen, like in (("base", 1), ("typical", 2)):
        predicted = step_merge(f"y ~ Merge((a, b), unseen='{unseen}')", factorial).predict(new)
        assert predicted[0] == predicted[like]
    assert np.isnan(step_merge("y ~ Merge((a, b), unseen='nan')", factorial).predict(new)[0])


def test_cells_of_dropped_rows_get_no_column(factorial):
    extra = pd.DataFrame({"a": ["w", None], "b": [3, 1], "x": [9.0, 9.0], "y": [np.nan, 0.0]})
    result = step_merge("y ~ Merge((a, b)) + center(x)", pd.concat([factorial, extra], ignore_index=True))
    assert (result.nobs, len(result.params)) == (96, 3)


def test_a_dropped_slope_still_has_its_table():
    selection = step_merge(
        "y ~ C(g) + dose:Merge(g)", trial(1, np.arange(8), np.ones(8)), scope="~ . + dose"
    ).selection
    assert selection.table().unmerged.abs().max() < 0.5 and selection.table().reference_high.max() < 1


def test_a_treatment_is_searched_alike_as_numbers_and_as_levels():
    data = trial(2, np.arange(12), np.arange(12) % 2 / 2).assign(treated=lambda d: d.dose > 2)
    levels, numbers = (
        step_merge("y ~ C(g) + treated:Merge(g)", data.astype({"treated": kind})) for kind in (bool, int)
    )
    assert levels.selection.value == pytest.approx(numbers.selection.value)
    np.testing.assert_allclose(levels.selection.table().reference, numbers.selection.table().reference)
