"""The engine's fits, on any grouping, against statsmodels' fits of hand-recoded data."""

import math

import numpy as np
import pytest
from scipy.special import stirling2

import oracle
from catmerge._api.settings import Settings
from catmerge._api.solve import start_run
from catmerge._core.counting import log_stirling
from catmerge._prepare.prepare import prepare
from catmerge._prepare.source import read_source
from catmerge._score.joins import price_joins
from catmerge._search.additive.local import LocalSearch
from catmerge._search.additive.profile import Profile
from catmerge._search.greedy.joining import joinable
from catmerge._search.moves import moved


def start(kind, right, data, criterion="bic"):
    prepared = prepare(
        *read_source(oracle.build(kind, oracle.wrap(right, "ab"), data), None, {}), {}, None, "strong", "all"
    )
    return prepared, start_run(prepared.problem, Settings("all", "auto", criterion))[0]


def random_grouping(prepared, run, rng):
    labels = {
        j: rng.integers(0, max(2, rules.n_levels - 1), rules.n_levels)
        for j, rules in enumerate(run.space.rules)
    }
    groups = {
        name: [
            [own[0] for own, label in zip(prepared.levels(j), labels[j], strict=True) if label == g]
            for g in set(labels[j])
        ]
        for j, name in enumerate(prepared.catalogue.variables)
    }
    return run.space.largest.regroup(labels), groups


@pytest.mark.parametrize("right", ["a + b + x", "0 + a + b", "a * x + b", "a * b + z", "x + a:x"])
@pytest.mark.parametrize("kind", oracle.KINDS)
def test_score_equals_refit(kind, right):
    data, rng = oracle.simulate(1, rows=400), np.random.default_rng(2)
    prepared, run = start(kind, right, data)
    near = None
    for _ in range(3):
        candidate, groups = random_grouping(prepared, run, rng)
        trial = run.visit(candidate, near)
        expected = oracle.fit(kind, right, oracle.recoded(data, groups))
        assert trial.fit.rank == oracle.rank_of(expected)
        if hasattr(expected, "deviance"):
            assert trial.fit.deviance == pytest.approx(expected.deviance, abs=1e-4)
        if kind != "tweedie":
            assert trial.value == pytest.approx(oracle.textbook(expected, "bic"), abs=1e-4)
        near = trial.fit


@pytest.mark.parametrize("right", ["a + b + x", "a * b + x", "a * x + b", "a + b + a_code"])
def test_join_prices_equal_fits(right):
    _, run = start("wls", right, oracle.simulate(3, rows=45, levels=(6, 4)))
    current = run.visit(run.space.largest)
    pairs = {j: joinable(rules, current.candidate.labels[j]) for j, rules in enumerate(run.space.rules)}
    for j, (rise, fall) in price_joins(
        run.score.design, run.score.products, current.candidate, pairs
    ).items():
        for (a, b), expected_rise, expected_fall in zip(pairs[j], rise, fall, strict=True):
            labels = current.candidate.labels[j]
            joined = run.fit(current.candidate.regroup({j: np.where(labels == b, a, labels)}))
            assert current.fit.rank - joined.rank == expected_fall
            assert joined.deviance - current.fit.deviance == pytest.approx(expected_rise, abs=1e-6)


@pytest.mark.parametrize("levels", [(9, 5), (320, 4)])
def test_transfer_prices_equal_fits(levels):
    _, run = start("wls", "a + b + x", oracle.simulate(4, rows=2000, levels=levels))
    model = run.space.largest.regroup({j: np.arange(count) % 3 for j, count in enumerate(levels)})
    profile = Profile(run, run.score.products, model, [0, 1])
    state = profile.load(profile.columns_of(model))
    transfers = LocalSearch(run, profile).transfers(state, np.inf)
    assert len(transfers) > 12
    for transfer in transfers:
        other = run.fit(profile.candidate_of(moved(state.columns, [transfer.move])))
        assert other.deviance - state.rss == pytest.approx(transfer.change, abs=1e-6)


@pytest.mark.parametrize("n", [1, 2, 12, 400, 401, 700])
def test_stirling_numbers(n):
    groups = [g for g in (1, 2, 3, 7, 40, n // 5, n) if 1 <= g <= n]
    expected = [math.log(stirling2(n, g, exact=True)) for g in groups]
    assert log_stirling(n)[np.array(groups) - 1] == pytest.approx(expected, abs=1e-5)
