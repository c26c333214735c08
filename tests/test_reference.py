"""The reference model against mixed models, and the criteria built on it against enumeration."""

import io
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import oracle
from catmerge import CatmergeError, Merge, step, step_merge  # noqa: F401
from catmerge._api.settings import Settings
from catmerge._api.solve import start_run
from catmerge._prepare.prepare import prepare
from catmerge._prepare.source import read_source
from catmerge._reference.aim import aim_of, walk_deviance
from catmerge._reference.priors import Pooling
from catmerge._score.rows import predict
from catmerge._search.additive.segments import least_cost

pytestmark = pytest.mark.filterwarnings("ignore")


def started(model, criterion="credible"):
    problem = prepare(*read_source(model, None, {}), {}, None, "strong", "all").problem
    run, reference = start_run(problem, Settings("all", "auto", criterion))
    return run, reference()


@pytest.mark.parametrize("seed", range(4))
def test_one_factor_agrees_with_mixedlm(seed):
    data = oracle.simulate(seed, rows=400, levels=(25,), spread=0.8)
    _, reference = started(smf.ols("y ~ Merge(a) + x", data))
    mixed = smf.mixedlm("y ~ x", data, groups="a").fit(reml=True)
    assert reference.score.predictor(reference.smooth_coef) == pytest.approx(mixed.fittedvalues, abs=0.01)
    assert 1 / reference.smooth.strength[0] == pytest.approx(mixed.cov_re.iloc[0, 0] / mixed.scale, rel=0.05)


@pytest.mark.parametrize("right", ["Merge(a) + Merge(b)", "Merge(a, within=b)"])
def test_crossed_and_nested_factors_agree_with_mixedlm(right):
    data = oracle.simulate(1, rows=600, levels=(40, 8), spread=0.8)
    if "within" in right:
        data = data.assign(b=data.a_code % 8, y=data.y + np.cos(data.a_code % 8))
    _, reference = started(smf.ols(f"y ~ {right} + x", data))
    components = {"a": "0 + a", "b": "0 + C(b)"}
    mixed = smf.mixedlm("y ~ x", data, groups=np.ones(600), vc_formula=components, re_formula="0").fit()
    assert reference.score.predictor(reference.smooth_coef) == pytest.approx(mixed.fittedvalues, abs=0.02)


@pytest.mark.parametrize("kind", ["ols", "poisson"])
@pytest.mark.parametrize("shape", ["", ", ordered=True", ", neighbors=edges"])
def test_iterating_agrees_with_factorising(kind, shape, monkeypatch):
    data = oracle.simulate(2, rows=6000, levels=(100, 60), spread=0.4)
    data["y"] += np.sin(data.a_code / 9)
    edges = [(i, j) for i in range(100) for j in (i + 1, i + 10) if j < 100]  # noqa: F841
    _, left, arguments = oracle.KINDS[kind]
    model = oracle.KINDS[kind][0](
        f"{left} ~ Merge(a_code{shape}) + Merge(b) + x",
        data,
        **arguments | ({"exposure": data.w} if arguments else {}),
    )
    exact = started(model)[1]
    monkeypatch.setattr(Pooling, "is_dense", False)
    rough = started(model)[1]
    assert rough.smooth.edf == pytest.approx(exact.smooth.edf, rel=0.15)
    assert (
        np.abs(rough.score.predictor(rough.smooth_coef) - exact.score.predictor(exact.smooth_coef)).max()
        < 0.05
    )


@pytest.mark.parametrize("strength", [0.01, 3.0, 1e6])
def test_the_likelihood_of_a_walk_is_that_of_its_normal_differences(strength):
    rng = np.random.default_rng(0)
    precision, estimate, differ = rng.lognormal(size=12), rng.normal(5, size=12), np.diff(np.eye(12), axis=0)
    noise = differ / precision @ differ.T
    walk = stats.multivariate_normal(cov=noise + np.eye(11) / strength).logpdf(differ @ estimate)
    expected = 2 * (stats.multivariate_normal(cov=noise).logpdf(np.zeros(11)) - walk)
    assert walk_deviance(precision, estimate, strength) == pytest.approx(expected)


@pytest.mark.parametrize("charge", [0.1, 2.0, 50.0])
def test_the_least_cost_of_steps_is_that_of_enumeration(charge):
    rng = np.random.default_rng(1)
    weight, mean, costs = rng.lognormal(size=9), rng.normal(size=9), []
    for is_cut in itertools.product([0, 1], repeat=8):
        run = np.cumsum([0, *is_cut])
        fitted = (np.bincount(run, weight * mean) / np.bincount(run, weight))[run]
        costs.append(weight @ (mean - fitted) ** 2 + charge * run[-1])
    assert least_cost(weight, mean, charge) == pytest.approx(min(costs))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("spread", [0.0, 1e-7, 0.5])
def test_steps_stay_sharp_beside_a_trend(spread, unit):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.integers(20, size=(2000, 2)), columns=["stairs", "slope"])
    data["y"] = unit * rng.normal(data.stairs // 7 + data.slope / 10, spread)
    model = smf.ols("y ~ Merge(stairs, bins=True) + Merge(slope, bins=True)", data)
    cuts = step_merge(model).selection.cuts
    assert cuts["stairs"] == [6, 13] and len(cuts["slope"]) >= (9 if spread else 19)


@pytest.mark.parametrize("criterion", ["credible", "predictive"])
@pytest.mark.parametrize("kind", ["wls", "poisson", "binomial"])
@pytest.mark.parametrize("right", ["a + b + x", "a * x + b"])
def test_the_optimum_is_that_of_enumeration(kind, right, criterion):
    data = oracle.simulate(3, rows=500, levels=(4, 2), spread=0.7)
    model = oracle.build(kind, oracle.wrap(right, "ab"), data)
    run, reference = started(model, criterion)
    coef = aim_of(reference).coef if criterion == "credible" else reference.smooth_coef
    smooth, aimed = (reference.score.residuals(own)[0] for own in (reference.smooth_coef, coef))
    data["aim"], weight = predict(reference.design, coef), aimed.clip(smooth, 4 * smooth)
    values = []
    for groups in oracle.groupings(data, "ab"):
        fit = smf.wls(f"aim ~ {right}", oracle.recoded(data, groups), weights=weight).fit()
        counts = [len(groups[name]) for name in run.space.names]
        if all(
            count <= (rules.max_groups or 9) for count, rules in zip(counts, run.space.rules, strict=True)
        ):
            values.append(run.criterion.value(fit.ssr, oracle.rank_of(fit), counts))
    selection = step_merge(model, method="exhaustive", criterion=criterion).selection
    assert selection.optimal and selection.value == pytest.approx(min(values), rel=1e-6)


@pytest.mark.parametrize("kind", oracle.KINDS)
def test_adjusted_errors_change_nothing_else(data, kind):
    model = oracle.build(kind, "Merge(a) + Merge(b) + x", data)
    result, plain = step_merge(model), step_merge(model, inference="conditional")
    assert type(result) is type(plain) and result.params.equals(plain.params)
    assert np.linalg.eigvalsh(result.cov_params() - plain.cov_params()).min() > -1e-9
    assert (result.bse > 1.001 * plain.bse).any() and (result.bse < 5 * plain.bse).all()
    assert "search-adjusted" in str(result.summary())


@pytest.mark.parametrize("kind", ["ols", "poisson", "Logit"])
def test_statsmodels_tools_use_the_adjusted_covariance(data, kind):
    result = step_merge(oracle.build(kind, "Merge(a) + x", data))
    error, covariance = np.sqrt(np.diag(result.cov_params())), result.cov_params().to_numpy()
    assert result.bse.tolist() == pytest.approx(error) and result.t_test("x = 0").sd.item() == pytest.approx(
        error[-1]
    )
    assert np.ptp(result.conf_int().loc["x"]) == pytest.approx(3.93 * error[-1], rel=0.005)
    assert result.wald_test_terms(scalar=True).table.statistic["x"] == pytest.approx(result.tvalues["x"] ** 2)
    linear = {"which": "linear"} if kind != "ols" else {}
    predicted, row = result.get_prediction(data[:1], **linear), result.model.exog[0]
    found = predicted.se_mean if kind == "ols" else predicted.se
    assert found[0] == pytest.approx(np.sqrt(row @ covariance @ row))
    assert sm.load(io.BytesIO(pickle.dumps(result))).bse.equals(result.bse)


def test_adjusted_errors_on_held_out_rows_follow_the_formula(data):
    result = step_merge("y ~ 0 + Merge(a) + x", data, holdout=0.5)
    held, groups = data.loc[result.fittedvalues.index], result.selection.groups["a"]
    unmerged, size = smf.ols("y ~ 0 + a + x", held).fit(), held.a.value_counts().sort_index()
    rows = [[*(size * size.index.isin(group) / size[group].sum()), 0] for group in groups]
    averaging = np.array([*rows, [0] * 6 + [1]])
    distance = result.params - averaging @ unmerged.params
    expected = averaging @ unmerged.cov_params().to_numpy() @ averaging.T + np.outer(distance, distance)
    assert result.bse.tolist() == pytest.approx(np.sqrt(expected.diagonal()), rel=0.03)


def test_step_keeps_textbook_errors_and_an_adjusted_result_can_be_searched_again(data):
    assert step("y ~ Merge(a) + x", data=data).cov_type == "nonrobust"
    result = step_merge("y ~ Merge(a) + x + z", data, cov_type="HC1")
    assert "on top of HC1" in str(result.summary()) and step(result).cov_type == "HC1"


def test_a_covariate_that_merging_moved_is_named():
    data, rng = oracle.one_factor(0, np.linspace(0, 3, 30), 20)
    data["x"] = rng.normal(2 * data.eta)
    data["y"] = rng.normal(data.eta)
    text = str(step_merge("y ~ Merge(g, max_groups=2) + x", data).selection)
    assert f"Merging moved x from {smf.ols('y ~ C(g) + x', data).fit().params['x']:.3f}"[:-1] in text


def test_more_levels_than_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.permutation(300) % 110 for name in "abc"} | {"g": np.arange(300) % 4})
    data["y"] = rng.normal(3 * (data.g > 1))
    groups = step_merge("y ~ Merge(a) + Merge(b) + Merge(c) + Merge(g)", data).selection.groups
    assert groups["g"] == [[0, 1], [2, 3]] and [len(groups[name]) for name in "abc"] == [1, 1, 1]


def test_the_table_shows_what_is_uncertain():
    data, rng = oracle.one_factor(0, [0] * 5 + [2] * 5 + [1], [60] * 10 + [3])
    data["y"] = data.eta + np.where(data.g < 10, rng.normal(size=len(data)), np.resize([-1, 0, 1], len(data)))
    table = step_merge("y ~ Merge(g)", data).selection.table()
    assert (table.certainty[:10] > 0.95).all() and table.certainty[10] < 0.8
    assert (table.effect_high > table.effect_low).all() and (table.reference_high > table.reference_low).all()
    assert table.reference[:10].tolist() == pytest.approx([0] * 5 + [2] * 5, abs=0.3)


def test_a_typical_level_is_not_the_base(data):
    data, rng = oracle.one_factor(0, [-5] + [0] * 8 + [5], 30)
    result = step_merge("y ~ Merge(g, unseen='typical')", data.assign(y=rng.normal(data.eta)))
    new = pd.DataFrame({"g": [99, 4]})
    for fit in (result, smf.ols(str(result.selection.formula), result.model.data.frame).fit()):
        assert fit.predict(new)[0] == fit.predict(new)[1]


def test_a_typical_place_is_like_its_neighbours():
    line = [(i, i + 1) for i in range(11)]  # noqa: F841
    data, rng = oracle.one_factor(0, [0] * 8 + [5] * 3, 30)
    result = step_merge("y ~ Merge(g, neighbors=line, unseen='typical')", data.assign(y=rng.normal(data.eta)))
    assert result.predict(pd.DataFrame({"g": [11, 99]})).tolist() == pytest.approx([5, 0], abs=0.3)


@pytest.mark.parametrize("kind", oracle.KINDS)
def test_everything_follows_shrunken_coefficients(data, kind):
    model = oracle.build(kind, "Merge(a) + Merge(b) + x", data)
    result = step_merge(model, criterion="predictive")
    plain = oracle.fit(kind, "a + b + x", oracle.recoded(data, result.selection.groups))
    assert type(result) is type(plain) and result.cov_type == "shrunken"
    assert (
        1e-3
        < np.abs(result.params.to_numpy() - plain.params.to_numpy()).max() / plain.params.abs().max()
        < 0.3
    )
    mean = plain.model.predict(result.params.to_numpy())
    assert result.predict() == pytest.approx(mean)
    residual = (
        result.resid
        if kind in ("ols", "wls")
        else result.resid_response
        if kind != "Poisson"
        else result.resid
    )
    trials = data.trials if kind in ("binomial-two-column", "cauchit") else 1
    assert np.asarray(residual) == pytest.approx(np.asarray((plain.model.endog - mean) * trials))
    if kind in ("ols", "poisson", "binomial", "Logit", "Probit", "Poisson"):
        assert (
            result.llf == pytest.approx(plain.model.loglike(result.params.to_numpy()))
            and result.llf < plain.llf
        )
    assert (result.bse < 1.6 * plain.bse.to_numpy()).all() and (result.bse > 0.3 * plain.bse.to_numpy()).all()
    assert "shrunken" in str(result.summary()) and "The groups keep" in str(result.selection)
    assert sm.load(io.BytesIO(pickle.dumps(result))).predict(data[:3]).equals(result.predict(data[:3]))


def test_shrunken_coefficients_are_a_mixed_models_averaged_within_groups():
    data = oracle.simulate(0, rows=400, levels=(25,), spread=0.8)
    mixed = smf.mixedlm("y ~ 1", data, groups="a").fit()
    for options in ({"criterion": "predictive"}, {"criterion": "bic", "shrink": True}, {"shrink": True}):
        result = step_merge("y ~ Merge(a)", data, **options)
        expected = mixed.fittedvalues.groupby(result.selection.transform(data).a, observed=True).transform(
            "mean"
        )
        assert result.fittedvalues.tolist() == pytest.approx(expected.tolist(), abs=0.01)


@pytest.mark.parametrize("options", [{}, {"criterion": "predictive"}, {"criterion": "aic", "shrink": True}])
@pytest.mark.parametrize("kind", ["ols", "binomial"])
@pytest.mark.parametrize("seed", range(5))
def test_monotone_holds_in_the_result(kind, seed, options):
    data = oracle.simulate(seed, rows=600, levels=(12, 5), spread=0.5)
    data = data.assign(y=data.y + data.a_code / 8, hit=1 * (data.y + data.a_code / 8 > 0.7))
    result = step_merge(
        oracle.build(kind, "Merge(a_code, monotone='increasing') + Merge(b) + x", data), **options
    )
    assert (np.diff(result.selection.table("a_code").effect) > -1e-6).all()


def test_refusals(data):
    with pytest.raises(CatmergeError, match="alpha= belongs to criterion='credible'"):
        step_merge("y ~ a", data, criterion="aic", alpha=0.1)
    with pytest.raises(CatmergeError, match="leave inference= out"):
        step_merge("y ~ a", data, criterion="predictive", inference="adjusted")
