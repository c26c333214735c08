"""Proofs and bounds against enumeration with real statsmodels fits."""

import os
import signal
import threading
import time
from unittest import mock

import numpy as np
import pytest

import oracle
import workloads
from catmerge import step_merge
from catmerge._search.additive.profile import Profile
from catmerge._search.exact import general, levels, relaxation
from catmerge._search.greedy import auto
from test_scores import start

pytestmark = pytest.mark.filterwarnings("ignore::catmerge.CatmergeWarning")


def check(kind, right, data, names, criteria=("aic", "bic")):
    fits = oracle.enumerate_fits(kind, right, data, names)
    model = oracle.build(kind, oracle.wrap(right, names), data)
    with mock.patch.object(auto, "search", oracle.no_heuristic):
        compare(model, fits, criteria)
    compare(model, fits, criteria)


def compare(model, fits, criteria):
    for criterion in criteria:
        if criterion == "ebic":
            optimum = min(oracle.textbook(fit, "bic") + oracle.extension(groups) for groups, fit in fits)
        else:
            optimum = min(oracle.textbook(fit, criterion) for _, fit in fits)
        exact = step_merge(model, method="exhaustive", criterion=criterion).selection
        assert exact.optimal
        assert exact.value == pytest.approx(optimum, abs=1e-4)
        for options in ({}, {"method": "exhaustive", "time_limit": 0}):
            quick = step_merge(model, criterion=criterion, **options).selection
            assert quick.value >= optimum - 1e-4
            assert quick.lower_bound is None or quick.lower_bound <= optimum + 1e-4
            assert not quick.optimal or quick.value == pytest.approx(optimum, abs=1e-4)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["ols", "wls"])
def test_two_confounded_factors(kind, seed):
    check(kind, "a + b + x", oracle.simulate(seed, levels=(4, 3)), "ab", ("aic", "bic", "aicc", "ebic"))


@pytest.mark.parametrize(
    "kind",
    [
        "gaussian",
        "poisson",
        "poisson-sqrt",
        "negative-binomial",
        "binomial",
        "binomial-two-column",
        "cloglog",
        "gamma-log",
        "gamma",
        "Probit",
    ],
)
@pytest.mark.parametrize("right", ["a", "a + x"])
def test_families(kind, right):
    check(kind, right, oracle.simulate(5, levels=(5 if right == "a" else 4,)), "a")


@pytest.mark.parametrize("kind", ["ols", "poisson"])
@pytest.mark.parametrize("design", ["nested", "identical", "level covariate", "no intercept"])
def test_rank_deficient_designs(kind, design):
    data = oracle.simulate(7, levels=(4, 2))
    data["b"] = {"nested": data.a_code // 2, "identical": data.a_code.clip(0, 2)}.get(design, data.b)
    right = {"level covariate": "a + b + I(a_code ** 2)", "no intercept": "0 + a + b + x"}.get(
        design, "a + b + x"
    )
    check(kind, right, data, "ab")
    result = step_merge(oracle.build(kind, oracle.wrap(right, "ab"), data), criterion="aic")
    assert oracle.rank_of(result) == len(result.params)


@pytest.mark.parametrize("kind", ["ols", "poisson"])
@pytest.mark.parametrize(
    ("right", "rows"), [("a * x + b", 120), ("a * b", 120), ("a * b", 30), ("a:x + b", 120)]
)
def test_interactions(kind, right, rows):
    data = oracle.simulate(8, rows=rows, levels=(4, 2) if "x" in right else (4, 3))
    data["y"] += 0.5 * data.x * (data.a_code % 2) + (data.a_code == 1) * (data.b_code == 1)
    check(kind, right, data, "ab")


def test_levels_without_events():
    data = oracle.simulate(9, levels=(5,))
    data.loc[data.a_code.isin([1, 3]), ["count", "hit"]] = 0
    for kind in ("poisson", "binomial"):
        for right in ("a", "a + x"):
            check(kind, right, data, "a")


@pytest.mark.parametrize("kind", ["gaussian-log", "cauchit", "inverse-gaussian"])
def test_no_proof_without_concavity(kind):
    data = oracle.simulate(5, levels=(4,))
    selection = step_merge(
        oracle.build(kind, "Merge(a) + x", data), method="exhaustive", criterion="bic"
    ).selection
    assert not selection.optimal
    assert selection.lower_bound is None
    optimum = min(oracle.textbook(fit, "bic") for _, fit in oracle.enumerate_fits(kind, "a + x", data, "a"))
    assert selection.value == pytest.approx(optimum, abs=1e-4)


@pytest.mark.parametrize("criterion", ["aic", "bic", "aicc", "ebic"])
@pytest.mark.parametrize("seed", range(8))
def test_the_three_proofs_agree(seed, criterion):
    """Beyond enumeration's reach, the two trees and the relaxation check one another."""
    data = oracle.simulate(seed, rows=[150, 3000][seed % 2], levels=(8, 5), spread=[0.5, 0.1][seed % 2])
    right = ["a + b + x", "a + b + z"][seed % 2]

    run = start("wls", right, data, criterion)[1]
    profile = Profile(run, run.score.products, run.space.largest, [0, 1])
    (first,) = oracle.no_heuristic(run)
    fast = min(trial.value for trial in levels.build_tree(run, profile)(np.inf) if trial)
    slow = min(trial.value for trial in general.explore(run, fast + 0.5) if trial)
    assert slow == pytest.approx(fast, abs=1e-6)
    *_, relaxed = relaxation.tighten(run, first, profile, np.inf)
    assert -np.inf < relaxed.bound <= fast + 1e-6


def test_many_levels_without_covariates():
    data, rng = oracle.one_factor(0, np.arange(3000) % 4, 400)
    data = data.sample(frac=0.2, random_state=0)
    selection = step_merge("y ~ Merge(g)", data.assign(y=data.eta + rng.normal(0, 0.5, len(data)))).selection
    assert selection.optimal
    assert sorted(map(len, selection.groups["g"])) == [750] * 4


def test_by_size_holds_real_models(data):
    result = step_merge("y ~ Merge(a)", data, criterion="bic")
    fits = [fit for _, fit in oracle.enumerate_fits("ols", "a", data, "a")]
    for size, row in result.selection.by_size.iterrows():
        assert row["value"] == pytest.approx(min(fit.bic for fit in fits if len(fit.params) == size))
    assert result.selection.by_size["value"].idxmin() == len(result.params)


@pytest.fixture(scope="module")
def hopeless():
    data = oracle.simulate(0, rows=3000, levels=(90, 80, 70), spread=0.2)
    step_merge("y ~ Merge(a) + Merge(b) + x", data, criterion="bic")
    return data


@pytest.mark.parametrize("kind", ["ols", "poisson"])
def test_time_limit_returns_the_best_so_far(hopeless, kind, capsys, monkeypatch):
    monkeypatch.setattr("catmerge._api.watch._QUIET_FOR", 0.0)
    model = oracle.build(kind, "Merge(a) + Merge(b) + Merge(c) + x", hopeless)
    started = time.perf_counter()
    selection = step_merge(model, method="exhaustive", criterion="aic", time_limit=2).selection
    assert time.perf_counter() - started < 3
    assert (selection.optimal, selection.stopped) == (False, "time limit")
    assert selection.value < model.fit().aic
    assert "best found before the time limit" in str(selection)
    assert "Ctrl-C" in capsys.readouterr().err


def test_ctrl_c_returns_the_best_so_far(hopeless):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach only the main thread")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    started = time.perf_counter()
    selection = step_merge(
        "y ~ Merge(a) + Merge(b) + Merge(c) + x", hopeless, method="exhaustive", criterion="aic"
    ).selection
    assert time.perf_counter() - started < 2
    assert (selection.optimal, selection.stopped) == (False, "interruption")
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def test_auto_reports_its_gap(hopeless):
    selection = step_merge("y ~ Merge(a) + Merge(b) + x", hopeless, criterion="aic").selection
    assert selection.lower_bound < selection.value
    assert "best found, at most" in str(selection)


@pytest.mark.parametrize("delay", [0.05, 0.1, 0.2, 0.3])
def test_an_early_ctrl_c_is_a_result_or_an_interruption(delay):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach only the main thread")
    workload = workloads.planted(0, 300_000, [900, 300], 0.2, [1], "Poisson")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    (timer := threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT])).start()
    try:
        outcome = workload.search(method="exhaustive", criterion="ebic").selection.stopped
    except KeyboardInterrupt:
        outcome = "interruption"
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert outcome == "interruption"
