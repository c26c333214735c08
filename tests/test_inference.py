"""Hold-out inference and stability."""

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import oracle
from catmerge import CatmergeError, CatmergeWarning, stability, step, step_merge


def test_holdout_tests_keep_their_level():
    rejected = {None: [], 0.5: []}
    for seed in range(200):
        data, rng = oracle.one_factor(seed, np.zeros(20), 30)
        data["y"] = rng.normal(size=len(data))
        for holdout, own in rejected.items():
            result = step_merge(
                "y ~ Merge(g)",
                data,
                criterion="aic",
                holdout=holdout,
                random_state=seed,
                inference="conditional",
            )
            if len(result.params) > 1:
                own.append(result.f_pvalue < 0.05)
    assert len(rejected[0.5]) > 185
    assert 0.02 < np.mean(rejected[0.5]) < 0.085
    assert np.mean(rejected[None]) > 0.95


def test_holdout_chooses_on_one_part_and_fits_on_the_other(data):
    result = step_merge("y ~ Merge(a) + x", data, holdout=0.4)
    held = data.loc[result.fittedvalues.index]
    assert (held.a.value_counts() - 0.4 * data.a.value_counts()).abs().max() <= 1
    chosen = step_merge("y ~ Merge(a) + x", data.drop(held.index)).selection
    assert (result.selection.groups, result.selection.value) == (chosen.groups, pytest.approx(chosen.value))
    assert result.llf == pytest.approx(smf.ols("y ~ a + x", oracle.recoded(held, chosen.groups)).fit().llf)
    assert result.selection.table().rows.sum() == len(held)
    assert "fitted on 160 others" in str(result.selection)
    assert step_merge(result).nobs == len(data)


def test_holdout_takes_whole_clusters(data):
    data["firm"] = np.arange(len(data)) % 50
    result = step_merge(
        "y ~ Merge(a) + x",
        data,
        holdout=0.5,
        cov_type="cluster",
        cov_kwds={"groups": data.firm},
        inference="conditional",
    )
    held = data.loc[result.fittedvalues.index]
    assert (held.firm.nunique(), len(held)) == (25, 200)
    expected = smf.ols("y ~ a + x", oracle.recoded(held, result.selection.groups)).fit(
        cov_type="cluster", cov_kwds={"groups": held.firm}
    )
    assert result.bse.tolist() == pytest.approx(expected.bse.tolist())


def test_holdout_warnings(data):
    data.loc[0, ["a", "y"]] = "a lone one", 50.0
    with pytest.warns(CatmergeWarning, match="held-out rows lack the group 'a lone one'"):
        result = step_merge("y ~ Merge(a)", data, holdout=0.5)
    assert oracle.rank_of(result) == len(result.params)
    with pytest.warns(CatmergeWarning, match="min_rows holds on the rows that chose"):
        step_merge("y ~ Merge(a, min_rows=60)", data, holdout=0.15)
    with pytest.warns(CatmergeWarning, match="monotone holds on the rows that chose"):
        for seed in range(10):
            step_merge("z ~ Merge(a_code, monotone='increasing')", data, k=0, holdout=0.5, random_state=seed)


@pytest.fixture(scope="module")
def result():
    data, rng = oracle.one_factor(0, [0, 0, 0, 0.45, 3, 3], 80)
    data = data.assign(x=rng.normal(size=480), z=rng.normal(size=480))
    return step_merge(
        "y ~ Merge(g, min_rows=80) + x + z",
        data.assign(y=data.eta + data.x + rng.normal(size=480)),
        scope="~ .",
        criterion="bic",
    )


def test_stability_counts(result):
    found = stability(result, 40)
    together = found.together["g"]
    assert together.loc[4, 5] > 0.8 and together.loc[0, 4] == 0 and 0 < together.loc[0, 3] < 1
    assert found.terms["x"] == found.terms["Merge(g)"] == 1 and found.terms["z"] < 0.3
    assert found.plot().images[0].get_array().tolist() == together.to_numpy().tolist()
    assert not together.equals(stability(result, 40, random_state=1).together["g"])


def test_stability_of_terms_alone(data):
    assert stability(step("y ~ a + z", data=data), 10).terms["a"] == 1
    with pytest.raises(CatmergeError, match="needs a result of step_merge"):
        stability(smf.ols("y ~ a", data).fit())


def test_stability_is_the_same_on_any_workers(result):
    from distributed import Client

    expected = stability(result, 12)
    found = [stability(result, 12, n_jobs=2)]
    with joblib.parallel_config("multiprocessing"):
        found.append(stability(result, 12, n_jobs=2))
    with (
        Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None),
        joblib.parallel_config("dask"),
    ):
        found.append(stability(result, 12, n_jobs=-1))
    for own in found:
        pd.testing.assert_frame_equal(own.together["g"], expected.together["g"])
        pd.testing.assert_frame_equal(own.n_groups, expected.n_groups)


def test_frequency_weights_are_split_as_the_rows_that_they_stand_for():
    cells = pd.DataFrame(
        {"g": np.repeat(list("abcd"), 2), "y": [1, 0] * 4, "n": [200, 800, 200, 800, 600, 400, 600, 400]}
    )
    options = {"family": oracle.F.Binomial(), "freq_weights": "n"}
    result = step_merge("y ~ Merge(g)", cells, holdout=0.5, **options)
    assert result.selection.groups["g"] == [["a", "b"], ["c", "d"]]
    assert result.params.tolist() == pytest.approx(np.log([0.25, 6]), abs=0.2)
    assert result.model.wnobs == result.selection.table().rows.sum() == pytest.approx(2000, abs=100)
    assert stability(result, 20).together["g"].loc["a", ["b", "c"]].tolist() == [1, 0]
    assert (
        step_merge("y ~ Merge(g)", cells, method="ordered-lasso", **options).selection.groups
        == result.selection.groups
    )
    with pytest.raises(CatmergeError, match="whole numbers"):
        step_merge("y ~ Merge(g)", cells.assign(n=cells.n + 0.5), holdout=0.5, **options)
