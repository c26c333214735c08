"""Several large factors, hierarchical codes, and scopes too wide to build."""

import sqlite3
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import oracle
import workloads
from catmerge import CatmergeError, Merge, step_merge  # noqa: F401
from catmerge._score import sparse
from test_scores import start

pytestmark = pytest.mark.filterwarnings("ignore::catmerge.CatmergeWarning")


@pytest.mark.parametrize("kind", ["wls", "poisson"])
def test_sparse_cross_products_equal_dense_ones(kind, monkeypatch):
    data = oracle.simulate(0, rows=9000, levels=(400, 300))
    found = []
    for small in (sparse._SMALL, 0):
        monkeypatch.setattr(sparse, "_SMALL", small)
        _, run = start(kind, "a + b + x", data)
        fit = run.fit(run.space.largest.regroup({0: np.arange(400) % 5, 1: np.arange(300) % 3}))
        found.append((run.score.quadratic(fit), fit.deviance, run.largest.deviance, run.largest.rank))
    assert isinstance(found[1][0], sparse.SparseGram) and not isinstance(found[0][0], sparse.SparseGram)
    assert found[1][0].dense() == pytest.approx(found[0][0].dense(), abs=1e-7)
    assert found[1][1:] == pytest.approx(found[0][1:])


@pytest.mark.parametrize(
    ("family", "criterion"), [(None, "credible"), ("Poisson", "predictive"), ("Poisson", "ebic")]
)
def test_crossed_factors_too_large_for_a_dense_matrix(family, criterion):
    workload = workloads.planted(0, 120_000, [6000, 6000], 0.8, [0.2], family)
    tracemalloc.start()
    result = workload.search(criterion=criterion)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6 and result.params["x1"] == pytest.approx(0.2, abs=0.02)
    assert all(len(own) >= 2 for own in result.selection.groups.values())


def test_other_methods_refuse_such_a_design():
    with pytest.raises(CatmergeError, match="up to 5,000 columns beside the largest factor"):
        workloads.planted(0, 60_000, [6000, 6000], 0.8).search(method="exhaustive")


@pytest.fixture
def cars():
    data, rng = oracle.one_factor(0, [0, 0, 0, 3, 3, 3, 3, 6, 9, 9], 40)
    return data.assign(
        make=np.array(list("pppppqqqrr"))[data.g], y=rng.normal(data.eta), x=rng.normal(size=400)
    )


@pytest.mark.parametrize("within", ["make", "'make'", "dict(zip(g, make))"])
@pytest.mark.parametrize(
    "options", [{}, {"method": "exhaustive"}, {"method": "ordered"}, {"direction": "both"}]
)
def test_only_levels_of_one_parent_join(cars, within, options):
    groups = step_merge(f"y ~ Merge(g, within={within}) + x", cars, **options).selection.groups["g"]
    assert groups == [[0, 1, 2], [3, 4], [5, 6], [7], [8, 9]]


@pytest.mark.parametrize("right", ["a", "a + x"])
@pytest.mark.parametrize("kind", ["ols", "poisson"])
def test_within_equals_enumeration(kind, right):
    data = oracle.simulate(2, rows=200, levels=(6,)).assign(parent=lambda d: d.a_code % 2)
    fits = oracle.enumerate_fits(kind, right, data, "a")
    allowed = [fit.aic for own, fit in fits if all(len({int(x[-1]) % 2 for x in g}) == 1 for g in own["a"])]
    model = oracle.build(kind, right.replace("a", "Merge(a, within=parent)"), data)
    result = step_merge(model, method="exhaustive", criterion="aic")
    assert result.selection.optimal and result.aic == pytest.approx(min(allowed), abs=1e-4)


def test_a_new_level_goes_by_its_parent(cars):
    result = step_merge("y ~ Merge(g, within=make, unseen='typical')", cars)
    new = pd.DataFrame({"g": [77, 78, 79], "make": ["p", "r", "unknown"]})
    for fit in (result, smf.ols(str(result.selection.formula), cars).fit()):
        assert fit.predict(new).tolist() == pytest.approx([0, 9, 3], abs=0.4)
    assert result.selection.transform(new).g[1] == "8+9"
    with sqlite3.connect(":memory:") as database:
        new.to_sql("cars", database)
        found = database.execute(f"SELECT {result.selection.to_sql()} FROM cars").fetchall()
    assert np.ravel(found).tolist() == pytest.approx(result.predict(new).tolist())


def test_a_level_with_two_parents_is_refused(cars):
    with pytest.raises(CatmergeError, match="of g is within both"):
        step_merge("y ~ Merge(g, within=x > 0)", cars)


@pytest.mark.parametrize("criterion", ["credible", "predictive"])
@pytest.mark.parametrize("holdout", [None, 0.3])
def test_a_wide_scope_is_screened(criterion, holdout):
    rng = np.random.default_rng(0)
    data = (
        pd.DataFrame(rng.uniform(size=(8000, 5)).round(2))
        .add_prefix("v")
        .assign(g=rng.integers(4, size=8000))
    )
    steps = data > 0.5
    data["y"] = rng.normal(
        1.0 * steps.v0 + steps.v1 + steps.v2 + 2.0 * (steps.v0 & steps.v1) + (steps.v2 & (data.g == 1))
    )
    right = " + ".join(f"Merge(v{i}, bins=True)" for i in range(5))
    selection = step_merge(
        f"y ~ {right} + Merge(g)", data, scope="~ .**2", criterion=criterion, holdout=holdout
    ).selection
    assert sorted(selection.added) == ["Merge(v0):Merge(v1)", "Merge(v2):Merge(g)"]
    assert not selection.optimal and selection.lower_bound is None
