"""The shortcuts that keep large problems fast, each beside the slow and plain way."""

import time
from itertools import count

import numpy as np
import pandas as pd
import pytest

import oracle
import scenarios
from catmerge import step, step_merge
from catmerge._api.watch import Watch
from catmerge._core.rules import Rules
from catmerge._prepare import problem
from catmerge._reference import smooth
from catmerge._search import budgets
from catmerge._search.additive import local
from catmerge._search.additive.proposals import propose
from catmerge._search.additive.segments import Points, segment
from catmerge._search.additive.zones import can_leave
from catmerge._search.moves import moved


def sample(rows, levels, effect, family=None, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.integers(levels, size=rows), "x": rng.normal(size=rows)})
    return data.assign(y=scenarios.draw(rng, family, np.asarray(effect(data) + 0.2 * data.x)))


def lattice(side):
    places = np.arange(side**2).reshape(side, side)
    return np.vstack([np.column_stack([own[:-1].ravel(), own[1:].ravel()]) for own in (places, places.T)])


def plain_costs(weight, mean, poisson, least, most):
    """The least deviance for each number of runs, trying every cut."""
    n = len(mean)
    cost = np.full((n + 1, n + 1), np.inf)
    for begin in range(n):
        w, y = weight[begin:], mean[begin:]
        held, total = np.cumsum(w), np.cumsum(w * y)
        if poisson:
            own = 2 * (np.cumsum(w * y * np.log(y)) - total * np.log(total / held))
        else:
            own = np.cumsum(w * y**2) - total**2 / held
        cost[begin, begin + 1 :] = np.where(held >= least, own, np.inf)
    row, costs = cost[0], []
    for _ in range(most):
        costs.append(row[n])
        row = (row[:, None] + cost).min(axis=0)
    return np.array(costs)


@pytest.mark.parametrize("n", [30, 300])
@pytest.mark.parametrize("poisson", [False, True])
@pytest.mark.parametrize("least", [0.1, 25])
@pytest.mark.parametrize("growth", [1.0, 1.3])
def test_pruned_cuts_equal_plain_ones(n, poisson, least, growth):
    rng = np.random.default_rng(n)
    weight = rng.uniform(1, 5, n)
    mean = np.exp(np.sin(np.arange(n) / n * 9) + rng.normal(size=n) / 3)
    rules = Rules(n, np.arange(n), sizes={"min_weight": weight / least})
    points, price = Points(weight, mean, float(poisson)), 4 * np.arange(n) ** growth
    costs = plain_costs(weight, mean, poisson, least, min(n, 70))
    runs = segment(rules, points, price, lambda work: None)
    assert runs.complete
    np.testing.assert_allclose(runs.costs, costs[: len(runs.costs)], atol=1e-7)
    best = int((costs + price[: len(costs)]).argmin())
    np.testing.assert_array_equal(propose(rules, points, price, lambda work: None), runs.labels(best + 1, n))


@pytest.mark.parametrize("seed", range(5))
def test_zones_meet_the_rules_and_know_which_places_can_leave(seed):
    rng = np.random.default_rng(seed)
    sizes, apart = {"min_rows": rng.uniform(0.1, 0.3, 144)}, np.array([[14, 129]])
    sizes["min_rows"][apart] = 1  # or the greedy joins may hem one in
    rules = Rules(144, edges=lattice(12), sizes=sizes, apart=apart)
    labels = propose(rules, Points(np.ones(144), rng.normal(size=144)), np.arange(144.0), lambda work: None)
    assert labels is not None
    assert labels.max() > 2
    connected, seen, queue = Rules(144, edges=rules.edges), np.zeros(144, np.int64), np.empty(144, np.int64)
    for level in range(144):
        without = np.where(np.arange(144) == level, labels.max() + 1, labels)
        assert can_leave(rules.table, labels, level, seen, queue) == connected.admits(without)


@pytest.mark.parametrize("shape", ["ordered=True", "neighbors=edges", "ordered=False"])
def test_every_priced_transfer_meets_the_rules(shape, monkeypatch):
    priced, checked = local.best_transfers, []

    def checking(profile, objective, state, slack):
        for *_, move in priced(profile, objective, state, np.inf):
            checked.append(profile.rules[0].admits(moved(state.columns, [move])[: profile.n_levels]))
        return priced(profile, objective, state, slack)

    monkeypatch.setattr(local, "best_transfers", checking)
    edges = scenarios.grid(5)  # noqa: F841  (the formula uses it)
    formula = f"y ~ Merge(a, {shape}, special=[3, 24], apart=[[7, 9]], min_rows=70) + x"
    step_merge(formula, sample(1000, 25, lambda d: np.sin(d.a / 3)), criterion="aic")
    assert checked
    assert all(checked)


def test_a_map_ends_alike_for_any_seed():
    edges = scenarios.grid(30)  # noqa: F841  (the formula uses it)
    data = sample(18_000, 900, lambda d: np.sin(d.a % 30 / 7.5) * np.cos(d.a // 30 / 7.5) / 2, "Poisson")
    formula, values = "y ~ Merge(a, neighbors=edges, min_rows=900) + x", []
    for seed in range(3):
        result = step_merge(formula, data, family=scenarios.family_of("Poisson"), random_state=seed)
        values.append(result.selection.value)
    assert np.ptp(values) < 10


def test_dividing_many_slopes_does_as_well_as_joining_them(monkeypatch):
    data = sample(5000, 105, lambda d: (d.a % 3 - 1) * (1 + d.x) / 2)
    divided = step_merge("y ~ Merge(a) * x", data, criterion="bic")
    truth = step_merge("y ~ Merge(a % 3) * x", data, criterion="bic")
    monkeypatch.setattr(budgets, "FEW_LEVELS", 1000)
    assert divided.bic <= min(truth.bic, step_merge("y ~ Merge(a) * x", data, criterion="bic").bic) + 1


@pytest.mark.parametrize("factor", ["", "C(a) + "])
def test_many_numeric_columns_give_statsmodels_value(factor):
    data = sample(2500, 4, lambda d: d.a / 2, "Binomial")
    data = data.join(pd.DataFrame(np.random.default_rng(1).normal(size=(2500, 15))).add_prefix("z"))
    formula = f"y ~ {factor}" + " + ".join(data.columns.drop(["a", "y"]))
    result = step(formula, data=data, family=scenarios.family_of("Binomial"), k=0)
    assert result.selection.path["deviance"].iloc[-1] == pytest.approx(result.deviance, abs=1e-5)


def test_a_limit_cuts_the_reference_short_and_still_finds_the_groups(monkeypatch):
    data, family = sample(20_000, 400, lambda d: d.a % 2, "Poisson"), scenarios.family_of("Poisson")
    step_merge("y ~ Merge(a) + x", data, family=family)  # compiles
    solves, solved = count(), smooth._solved
    monkeypatch.setattr(smooth, "_solved", lambda *given: (next(solves), solved(*given))[1])
    monkeypatch.setattr("catmerge._api.step.Watch", lambda *given: interrupted(Watch(*given)))
    result = step_merge("y ~ Merge(a) + x", data, family=family)
    assert result.selection.stopped == "interruption"
    assert next(solves) <= 2
    assert np.corrcoef(np.log(result.fittedvalues), data.a % 2 + 0.2 * data.x)[0, 1] > 0.95


def interrupted(watch):
    watch._interrupt(2, None)
    return watch


def test_a_stopped_walk_returns_a_small_model():
    data = sample(20_000, 900, lambda d: d.a % 3)
    step_merge("y ~ Merge(a) + x", data, criterion="bic")  # compiles
    started = time.process_time()
    result = step_merge("y ~ Merge(a) + x", data, method="stepwise", criterion="bic", time_limit=0.5)
    assert time.process_time() - started < 2.5
    assert result.selection.stopped == "time limit"
    assert 4 <= len(result.params) < 30


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind", ["poisson", "binomial", "binomial-proportion", "cloglog", "gamma-log", "tweedie"]
)
def test_collapsed_rows_give_the_same_search(kind, monkeypatch):
    data = oracle.simulate(1, rows=2500).assign(x=lambda d: d.x.round())
    model, collapse, found = oracle.build(kind, "Merge(a) + Merge(b) + x", data), problem._collapsed, []
    monkeypatch.setattr(problem, "_collapsed", lambda *given: found.append(collapse(*given)) or found[-1])
    collapsed = [step_merge(model, criterion=name) for name in ("bic", "credible")]
    assert found[0][0].n_rows == len(data.drop_duplicates(["a", "b", "x"]))
    monkeypatch.setattr(problem, "_collapsed", lambda *given: None)
    for result in collapsed:
        plain = step_merge(model, criterion=result.selection.criterion)
        assert result.selection.groups == plain.selection.groups
        assert result.selection.value == pytest.approx(plain.selection.value, rel=1e-6)
        np.testing.assert_allclose(result.bse, plain.bse, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cov_type": "HC3"}, {"use_t": False}])
def test_least_squares_from_cross_products_is_statsmodels_own(data, options, monkeypatch):
    plain = step_merge("y ~ Merge(a) + x", data, **options)
    monkeypatch.setattr("catmerge._families.kind._LARGE", 0)
    monkeypatch.setattr(type(plain.model), "fit", None)
    quick = step_merge("y ~ Merge(a) + x", data, **options)
    assert (
        type(quick._results) is type(plain._results) and vars(quick.model).keys() == vars(plain.model).keys()
    )
    assert vars(quick._results).keys() == vars(plain._results).keys()
    for name in ("params", "bse", "pvalues", "HC1_se", "llf", "rsquared_adj", "condition_number", "df_model"):
        np.testing.assert_allclose(getattr(quick, name), getattr(plain, name), rtol=1e-9)


def test_bands_of_distinct_numbers_are_fitted_as_they_predict():
    data = sample(3000, 2, lambda d: 2 * (d.x > 0.3)).assign(x=lambda d: d.x.mask(d.index % 50 == 0, -9))
    data = data.assign(x=data.x.mask(data.index % 70 == 1))
    result = step_merge("y ~ Merge(x, bins=True, special=[-9], missing='alone')", data)
    np.testing.assert_allclose(
        result.fittedvalues,
        data.y.groupby(result.selection.transform(data).x, observed=True).transform("mean"),
    )


def test_tables_do_not_build_what_the_search_could_not():
    data = sample(8000, 3000, lambda d: 3 * (d.a > 1500) * (d.x > 0)).assign(b=lambda d: d.index % 3000)
    pairs = step_merge("y ~ Merge(a, bins=60) + Merge(x, bins=60)", data, scope="~ .**2").selection
    assert pairs.added and pairs.table().unmerged.notna().all()
    table = step_merge("y ~ Merge(a) + Merge(b)", data).selection.table()
    assert table.unmerged.isna().all() and table.reference.notna().all()
