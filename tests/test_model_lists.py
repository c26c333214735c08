"""A list of models shares its groupings."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from catmerge import CatmergeError, Merge, stability, step, step_merge  # noqa: F401  (formulas look Merge up)
from catmerge._search.greedy import auto
from oracle import labellings, no_heuristic

POISSON, GAMMA = sm.families.Poisson(), sm.families.Gamma(sm.families.links.Log())


def two_outcomes(seed, first, second, rows=40):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(len(first)), rows)
    return pd.DataFrame(
        {
            "g": g,
            "x": rng.normal(size=len(g)),
            "n": rng.poisson(np.exp(1 + np.asarray(first)[g])),
            "y": np.asarray(second)[g] + rng.normal(size=len(g)),
            "cost": rng.gamma(4, 1000 * np.exp(np.asarray(second)[g])),
        }
    )


@pytest.mark.parametrize(("seed", "criterion", "lacking"), [(0, "aic", -1), (1, "aic", 2), (2, "bic", -1)])
def test_equals_enumeration(seed, criterion, lacking, monkeypatch):
    monkeypatch.setattr(auto, "search", no_heuristic)
    data = two_outcomes(seed, [0, 0, 0.3, 0.3, 0.1], [0, 0.6, 0, 0, 0.4], rows=30)
    part = data[data.g != lacking].iloc[::2]

    def value(labels):
        def exog(rows):
            return np.column_stack([pd.get_dummies(np.array(labels)[rows.g], dtype=float), rows.x])

        counts, linear = sm.GLM(data.n, exog(data), POISSON).fit(), sm.OLS(part.y, exog(part)).fit()
        return counts.aic + linear.aic if criterion == "aic" else counts.bic_llf + linear.bic

    best = min(map(value, labellings(5)))
    models = [smf.glm("n ~ Merge(g) + x", data, family=POISSON), smf.ols("y ~ Merge(g) + x", part)]
    counts, linear = step_merge(models, method="exhaustive", criterion=criterion)
    assert counts.selection.optimal
    assert counts.selection.value == linear.selection.value == pytest.approx(best)
    found = counts.aic + linear.aic if criterion == "aic" else counts.bic_llf + linear.bic
    assert found == pytest.approx(best)


@pytest.mark.parametrize("options", [{}, {"method": "stepwise"}, {"criterion": "ebic"}])
def test_levels_join_only_where_both_agree(options):
    data = two_outcomes(0, [0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 2, 2, 0, 0, 2, 2])
    # Units must not matter, however unlike they are.
    models = [smf.poisson("n ~ Merge(g)", data), smf.ols("I(1e8 * y) ~ Merge(g) + x", data)]
    for result in step_merge(models, **options):
        assert result.selection.groups == {"g": [[0, 1], [2, 3], [4, 5], [6, 7]]}


def test_noise_is_fused():
    results = step_merge(["y ~ Merge(g)", "n ~ Merge(g)"], two_outcomes(0, np.zeros(8), np.zeros(8)))
    assert [str(own.selection.formula) for own in results] == ["y ~ 1", "n ~ 1"]


def test_a_level_that_one_model_lacks_follows_its_group():
    data = two_outcomes(0, [0, 0, 1, 1, 2], [0, 0, 1, 1, 0])
    claims = data[data.g.isin([1, 2, 3])]
    models = [smf.glm("n ~ Merge(g)", data, family=POISSON), smf.glm("cost ~ Merge(g)", claims, family=GAMMA)]
    frequency, severity = step_merge(models)
    assert frequency.selection.groups == {"g": [[0, 1], [2, 3], [4]]}
    assert severity.selection.groups == {"g": [[0, 1], [2, 3]]}
    assert "no rows in the group of 4 of g" in severity.selection.notes[-1]
    loaded = pickle.loads(pickle.dumps(severity))
    np.testing.assert_allclose(loaded.predict(pd.DataFrame({"g": [0, 1]})), claims.cost[claims.g == 1].mean())
    assert list(loaded.selection.table().sort_values("level")["rows"]) == [0, 40, 40, 40]

    models[1] = smf.glm("cost ~ Merge(g, min_rows=1)", claims, family=GAMMA)
    frequency, severity = step_merge(models)
    assert frequency.selection.groups == severity.selection.groups


def test_bands_are_shared():
    data = two_outcomes(0, [0, 0, 0, 0, 1, 1], [0, 0, 3, 3, 3, 3]).assign(age=lambda d: 20 + 10 * d.g)
    results = step_merge(
        [smf.poisson("n ~ Merge(age, bins=True)", data), smf.ols("y ~ Merge(age)", data[::2])]
    )
    low, high = results[0].selection.cuts["age"]
    assert 30 <= low < 40 and 50 <= high < 60
    assert results[1].selection.cuts == results[0].selection.cuts


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["Merge(g)"], {}, "at least two"),
        (["Merge(g)", "Merge(x > 0)"], {}, "no Merge factor in common"),
        (["Merge(g, max_groups=2)", "Merge(g, max_groups=3)"], {}, "different max_groups="),
        (["Merge(g, monotone='increasing')", "Merge(g)"], {}, "monotone for g cannot"),
        (["Merge(g)", "Merge(g.astype(str), name='g')"], {}, "no level of g in common"),
        (["Merge(g)", "Merge(g) + x:Merge(g, name='s')"], {}, "hierarchy='interactions'"),
        (["Merge(g)"] * 2, {"method": "lasso"}, "method='lasso' cannot"),
        (["Merge(g)"] * 2, {"criterion": "aicc"}, "criterion='aicc' cannot"),
        (["Merge(g)"] * 2, {"holdout": 0.3}, "holdout= cannot"),
        (["Merge(g)"] * 2, {"scope": ". + x"}, "scope= cannot"),
    ],
)
def test_refusals(formulas, options, message):
    with pytest.raises(CatmergeError, match=message):
        step_merge([f"y ~ {own}" for own in formulas], two_outcomes(0, [0, 1, 2], [0, 1, 2]), **options)


def test_step_and_stability_refuse():
    data, formulas = two_outcomes(0, [0, 1, 2], [0, 1, 2]), ["y ~ Merge(g)", "n ~ Merge(g)"]
    with pytest.raises(CatmergeError, match="use step_merge"):
        step(formulas, data=data)
    with pytest.raises(CatmergeError, match="a list of models shared"):
        stability(step_merge(formulas, data)[0])
