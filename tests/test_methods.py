"""The paper's methods."""

from itertools import product

import numpy as np
import pytest

import oracle
import paper
from catmerge import CatmergeError, step_merge


def cuts_of(order):
    for cuts in product([False, True], repeat=len(order) - 1):
        yield [part.tolist() for part in np.split(np.array(order), np.flatnonzero(cuts) + 1)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["wls", "poisson"])
def test_ordered_is_the_best_subset_of_cumulative_dummies(kind, seed):
    data = oracle.simulate(seed, levels=(5, 3))
    unmerged = oracle.fit(kind, "a + b + x", data)
    orders = {
        name: sorted(set(data[name]), key=lambda level: unmerged.params.get(f"{name}[T.{level}]", 0))
        for name in "ab"
    }
    fits = (
        oracle.fit(kind, "a + b + x", oracle.recoded(data, {"a": a, "b": b}))
        for a, b in product(*map(cuts_of, orders.values()))
    )
    selection = step_merge(unmerged, method="ordered", criterion="aic").selection
    assert selection.value == pytest.approx(min(fit.aic for fit in fits), abs=1e-5)
    assert (selection.optimal, selection.lower_bound) == (False, None)


def test_ordered_is_exhaustive_without_covariates(data):
    ordered, exhaustive = (
        step_merge("y ~ Merge(a)", data, method=method).selection for method in ("ordered", "exhaustive")
    )
    assert (ordered.groups, ordered.optimal) == (exhaustive.groups, True)


@pytest.mark.parametrize("method", ["lasso", "ordered-lasso"])
@pytest.mark.parametrize("kind", ["ols", "poisson", "binomial", "gamma-log"])
def test_lassos_keep_clear_differences_and_fuse_exact_ties(kind, method):
    one = oracle.simulate(0, rows=900, levels=(3,), spread=0)
    eta, rng = np.array([-1.2, 0, 1.2])[one.a_code] + 0.2 * one.z, np.random.default_rng(0)
    one = one.assign(
        y=rng.normal(eta),
        count=rng.poisson(one.w * np.exp(eta)),
        hit=rng.binomial(1, 1 / (1 + np.exp(-eta))),
        amount=rng.gamma(5, np.exp(eta)),
    )
    data = oracle.pd.concat([one, one.assign(a=one.a + " twin")], ignore_index=True)
    result = step_merge(oracle.build(kind, "Merge(a) + z", data), method=method)
    assert result.selection.groups["a"] == [[f"a0{i}", f"a0{i} twin"] for i in range(3)]
    assert result.selection.n_columns >= len(result.params)
    assert result.llf == pytest.approx(
        oracle.fit(kind, "a + z", oracle.recoded(data, result.selection.groups)).llf
    )


@pytest.mark.parametrize("method", ["lasso", "ordered-lasso"])
def test_lassos_select_terms_too(data, method):
    data["y"] += 2 * data.x * data.z
    result = step_merge("y ~ Merge(a)", data, scope="~ . + x * z", method=method)
    assert {"x", "z", "x:z"} <= set(result.params.index)


def test_lasso_limits():
    data = oracle.simulate(0, rows=300, levels=(13,))
    with pytest.raises(CatmergeError, match="up to 12 levels, and a has 13"):
        step_merge("y ~ Merge(a)", data, method="lasso")
    with pytest.raises(CatmergeError, match="in an interaction"):
        step_merge("y ~ Merge(a) * x", data, method="ordered-lasso")


@pytest.mark.parametrize(
    ("equation", "alpha", "method"), [(27, 0.5, "BIC"), (28, 0.5, "AIC"), (29, 5.0, "BIC")]
)
def test_a_slice_of_the_papers_simulation(equation, alpha, method):
    row = (1, 300, equation, alpha, method)
    assert paper.largest_z(paper.counts(*row, runs=120), paper.PRINTED[row]) < 3.5
