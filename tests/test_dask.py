"""A Dask frame gives what the same rows give in memory."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from distributed import Client, LocalCluster

from catmerge import UnsupportedModelError, step, step_merge
from catmerge._distributed import cells, reduce

F = sm.families
RIGHT = "Merge(g) + Merge(age, bins=[30, 40, 50, 60]) + C(k)"
POISSON = {"family": F.Poisson(), "exposure": "years"}


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(0), 3000
    number = np.sort(rng.integers(6, size=n))  # so that each partition lacks some levels
    data = pd.DataFrame({"g": np.array(list("abcdef"))[number], "k": rng.integers(2, size=n)})
    data = data.assign(age=rng.integers(18, 80, n) * 1.0, years=rng.uniform(0.2, 2, n))
    eta = 0.6 * (number % 2) + 0.5 * (data.age > 50) + 0.2 * data.k
    data = data.assign(w=rng.lognormal(size=n), copies=rng.integers(4, size=n), noise=rng.normal(size=n))
    data = data.assign(y=100 + eta + rng.normal(size=n), claims=rng.poisson(data.years * np.exp(eta)))
    data = data.assign(cost=rng.gamma(2, np.exp(eta)), event=1 * (rng.logistic(size=n) < 2 * eta - 1))
    data.loc[::50, "age"] = np.nan
    return data


@pytest.fixture
def client():
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as own:
        yield own


def assert_same(found, expected, rows):
    assert found.selection.groups == expected.selection.groups
    assert found.selection.cuts == expected.selection.cuts
    assert list(found.params.index) == list(expected.params.index)
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-5)
    np.testing.assert_allclose(found.bse, expected.bse, rtol=1e-4)
    np.testing.assert_allclose(found.predict(rows[1:40]), expected.predict(rows[1:40]), rtol=1e-5)
    for name in ("value", "dispersion", "n_rows", "n_dropped"):
        assert getattr(found.selection, name) == pytest.approx(getattr(expected.selection, name), rel=1e-6)
    own = ("rsquared", "bic") if hasattr(expected, "rsquared") else ("deviance", "pearson_chi2", "bic_llf")
    for name in ("llf", "aic", "scale", "nobs", "df_resid", *own):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-5), name


def compare(formula, rows, **options):
    found = step_merge(formula, dd.from_pandas(rows, npartitions=3), progress=False, **options)
    assert_same(found, step_merge(formula, rows, progress=False, **options), rows)
    return found


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("criterion", ["credible", "predictive"])
@pytest.mark.parametrize(
    ("left", "options"), [("y", {}), ("claims", POISSON), ("event", {"family": F.Binomial()})]
)
def test_a_model_that_fits_its_cells_exactly_does_not_warn(rows, left, options, criterion):
    found = compare(f"{left} ~ Merge(g)", rows, criterion=criterion, **options)
    assert len(found.model.endog) == len(found.params)


@pytest.mark.parametrize("criterion", ["credible", "predictive", "bic"])
@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("y", {}),
        ("y", {"weights": "w"}),
        ("y", {"family": F.Gaussian(), "offset": "years", "freq_weights": "copies"}),
        ("claims", POISSON),
        ("event", {"family": F.Binomial(), "var_weights": "w"}),
        ("cost", {"family": F.Gamma(F.links.Log()), "exposure": "years"}),
    ],
)
def test_equals_the_search_in_memory(rows, left, options, criterion):
    compare(f"{left} ~ {RIGHT}", rows, criterion=criterion, **options)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("noise ~ Merge(g)", {}),
        (f"y ~ {RIGHT}", {"criterion": "aic"}),
        ("claims ~ Merge(g)", {"criterion": "aic", **POISSON}),
        ("y ~ g", {"inference": "conditional"}),
        ("cost ~ Merge(g, base='largest')", {"family": F.Tweedie(var_power=1.5), "offset": "years"}),
        ("claims ~ Merge(age, bins=8, missing='level', special=[18], monotone='increasing')", POISSON),
        ("claims ~ Merge(g, min_exposure=1800) + Merge(age, bins=True, min_share=0.2)", POISSON),
    ],
)
def test_rules_and_small_models(rows, formula, options):
    compare(formula, rows, **options)


def test_categories_and_empty_partitions(rows):
    data = rows.astype({"g": pd.CategoricalDtype(list("fbdzace"), ordered=True)})
    compare(f"y ~ {RIGHT}", data.assign(y=data.y.where(data.index < 2000)))


def test_cuts_among_more_values_than_the_driver_takes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=70_000)})
    data["y"] = 1.0 * (data.x > 0) + 3 * (data.x > 3.5) + rng.normal(size=len(data))
    compare("y ~ Merge(x, bins=[-1, 0, 3.5, 3.6])", data)
    found = step_merge("y ~ Merge(x, bins=4)", dd.from_pandas(data, npartitions=3))
    assert found.selection.cuts["x"][0] == pytest.approx(data.x.median(), abs=0.002)


def test_losing_a_worker_changes_nothing(rows, client, monkeypatch):
    before = compare(f"claims ~ {RIGHT}", rows, **POISSON)
    total, passes = reduce.Partitions.total, []

    def losing(self, *arguments):
        passes.append(self)
        if len(passes) == 5:
            holder = next(address for address, keys in client.has_what().items() if keys)
            worker = next(own for own in client.cluster.workers.values() if own.address == holder)
            client.sync(worker.close)  # without handing over its partitions
        return total(self, *arguments)

    monkeypatch.setattr(reduce.Partitions, "total", losing)
    after = step_merge(f"claims ~ {RIGHT}", dd.from_pandas(rows, npartitions=3), progress=False, **POISSON)
    assert len(client.nthreads()) == 1
    assert after.params.equals(before.params) and after.bse.equals(before.bse)
    assert after.selection.value == before.selection.value


@pytest.mark.parametrize(("left", "options"), [("y", {}), ("claims", POISSON)])
def test_saving_and_what_needs_the_rows(rows, tmp_path, left, options):
    result = compare(f"{left} ~ {RIGHT}", rows, **options)
    assert len(result.model.endog) == 8
    result.save(str(tmp_path / "saved"))
    loaded = sm.load(str(tmp_path / "saved"))
    assert_same(loaded, result, rows)
    selection = loaded.selection
    assert "2940" in str(loaded.summary()) and "2,940 rows" in repr(selection)
    assert len(selection.rate_table()) == 7 and "CASE" in selection.to_sql() and "age" in selection.to_json()
    for call in (selection.table, selection.plot, lambda: selection.validate(rows), lambda: step(loaded)):
        with pytest.raises(UnsupportedModelError, match="needs the rows"):
            call()


@pytest.mark.parametrize(
    ("formula", "options", "named"),
    [
        ("y ~ Merge(g) + age", {}, "numeric term age"),
        ("y ~ Merge(g) * C(k)", {}, "interaction"),
        ("y ~ Merge(k // 2)", {}, "expression k // 2"),
        ("y ~ 0 + Merge(g)", {}, "intercept"),
        ("y ~ Merge(g, within='k')", {}, "within="),
        ("event + k ~ Merge(g)", {"family": F.Binomial()}, "response"),
        ("event ~ Merge(g)", {"family": F.Binomial(), "offset": "w"}, "offset="),
        ("claims ~ Merge(g)", {"family": F.Poisson(), "freq_weights": "w"}, "fractions"),
        ("cost ~ Merge(g)", {"family": F.Tweedie(), "criterion": "aic"}, "Tweedie"),
        ("y ~ Merge(g)", {"weights": np.ones(3000)}, "weights= as values"),
        ("y ~ Merge(g)", {"cov_type": "HC1"}, "cov_type="),
        ("y ~ Merge(g)", {"holdout": 0.5}, "holdout="),
        ("y ~ Merge(g)", {"method": "lasso"}, "lasso"),
        ("y ~ Merge(g)", {"criterion": "ebic"}, "ebic"),
    ],
)
def test_refusals(rows, formula, options, named):
    with pytest.raises(UnsupportedModelError, match=f"{named}.*not available with a Dask frame"):
        step_merge(formula, dd.from_pandas(rows, npartitions=2), **options)


@pytest.mark.parametrize(("left", "options"), [("y", {}), ("event", {"family": F.Binomial()})])
def test_an_identifier_is_refused(rows, left, options):
    with pytest.raises(ValueError, match="noise looks like an identifier: 3,000 of 3,000"):
        step_merge(f"{left} ~ Merge(noise)", dd.from_pandas(rows, npartitions=2), **options)


def test_many_levels_in_sparse_products():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(750, size=(15_000, 2)), columns=["a", "b"])
    data["y"] = rng.poisson(np.exp(1 + data.a % 2 + data.b % 2))
    compare("y ~ Merge(a) + Merge(b)", data, family=F.Poisson())


def test_too_many_cells(rows, monkeypatch):
    monkeypatch.setattr(cells, "_MOST_ENTRIES", 20)
    with pytest.raises(ValueError, match="more than 5 cells.*max_groups"):
        step_merge(f"y ~ {RIGHT}", dd.from_pandas(rows, npartitions=2))


def test_dask_is_not_imported_unasked():
    code = "import sys; from catmerge import step_merge; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
