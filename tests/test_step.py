"""Term selection: hierarchy, scope, criteria and best subsets, alone and with merging."""

from itertools import chain, combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import oracle
from catmerge import CatmergeError, add1, drop1, step, step_merge

pytestmark = pytest.mark.filterwarnings("ignore::catmerge.CatmergeWarning")


def subsets(terms):
    return chain.from_iterable(combinations(terms, size) for size in range(len(terms) + 1))


def is_hierarchical(chosen, offered):
    return all(
        other in chosen
        for term in chosen
        for other in offered
        if set(other.split(":")) < set(term.split(":"))
    )


@pytest.fixture
def parabola():
    rng = np.random.default_rng(1)
    x = np.linspace(-2, 2, 100)
    noise = rng.normal(size=50)
    return pd.DataFrame(
        {
            "x": x,
            "g": np.r_[np.tile(["p", "q"], 25), np.tile(["q", "p"], 25)],
            "y": x**2 + np.r_[noise, noise[::-1]],
        }
    )


@pytest.mark.parametrize(
    "square", ["I(x ** 2)", "I(x * x)", "np.power(x, 2)", "np.square(x)", "I(x ** 2 / 10)"]
)
@pytest.mark.parametrize("method", ["stepwise", "exhaustive", "auto"])
def test_strong_hierarchy_keeps_lower_powers(parabola, square, method):
    fit = smf.ols(f"y ~ x + {square}", parabola).fit()
    assert "x" in step(fit, method=method).params
    assert "x" not in step(fit, method=method, hierarchy="interactions").params


def test_a_power_in_an_interaction_needs_the_lower_interaction(parabola):
    fit = smf.ols("y ~ (x + I(x**2)) * g", parabola).fit()
    assert drop1(fit).index.tolist() == ["<none>", "I(x ** 2):g"]
    assert drop1(fit, hierarchy="interactions").index.tolist() == ["<none>", "x:g", "I(x ** 2):g"]
    assert len(drop1(fit, hierarchy="none")) == 6
    assert drop1(fit, "x").index.tolist() == ["<none>", "x"]


def test_splines_and_factors_move_whole(data):
    table = drop1(smf.ols("y ~ bs(x, df=4) + a", data).fit(), test="F")
    expected = oracle.sm.stats.anova_lm(smf.ols("y ~ bs(x, df=4) + a", data).fit(), typ=2)
    for term in ("a", "bs(x, df=4)"):
        assert table.loc[term, ["Df", "Sum of Sq", "F value", "Pr(>F)"]].tolist() == pytest.approx(
            expected.loc[term, ["df", "sum_sq", "F", "PR(>F)"]].tolist()
        )


def test_likelihood_ratio_tables_and_search(data):
    small, large = (oracle.fit("poisson", right, data) for right in ("x", "x + b"))
    row = add1(small, "~ . + b + z", test="Chisq").loc["b"]
    lrt = 2 * (large.llf - small.llf)
    assert row.tolist() == pytest.approx([2, large.deviance, large.aic, lrt, stats.chi2.sf(lrt, 2)], rel=1e-5)
    p = add1(small, ["z"], test="Chisq").loc["z", "Pr(>Chi)"]
    assert "z" in step(small, "~ . + z", "forward", alpha_enter=p * 1.01).params
    assert "z" not in step(small, "~ . + z", "forward", alpha_enter=p * 0.99).params


@pytest.mark.parametrize("hierarchy", ["interactions", "none"])
@pytest.mark.parametrize("kind", ["wls", "poisson"])
@pytest.mark.parametrize("offered", [["a", "b", "x", "z", "a:x", "x:z"], ["a", "b", "a:b", "x", "a_code"]])
def test_best_subsets_equal_enumeration(kind, hierarchy, offered):
    data = oracle.simulate(3, rows=70, levels=(4, 3))
    best = {}
    for chosen in subsets(offered):
        if hierarchy == "none" or is_hierarchical(chosen, offered):
            fit = oracle.fit(kind, " + ".join(["1", *chosen]), data)
            best[oracle.rank_of(fit)] = min(
                best.get(oracle.rank_of(fit), np.inf), oracle.textbook(fit, "aic")
            )
    selection = step(
        oracle.build(kind, " + ".join(offered), data), method="exhaustive", hierarchy=hierarchy
    ).selection
    assert selection.optimal
    assert selection.by_size["value"].to_dict() == pytest.approx(best, abs=1e-4)
    assert selection.value == pytest.approx(min(best.values()), abs=1e-4)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["ols", "binomial-two-column"])
def test_terms_and_groupings_together(kind, seed):
    data, offered = oracle.simulate(seed, rows=90, levels=(4,)), ["a", "x", "z", "a:x"]
    data["y"] += 0.4 * data.x * (data.a_code == 1)
    chosen = [" + ".join(["1", *own]) for own in subsets(offered) if is_hierarchical(own, offered)]
    optimum = min(
        oracle.textbook(fit, "aic")
        for right in chosen
        for _, fit in oracle.enumerate_fits(kind, right, data, "a")
    )
    model, options = oracle.build(kind, "1", data), {"scope": "~ Merge(a) * x + z", "criterion": "aic"}
    for method in ("exhaustive", "auto"):
        result = step_merge(model, method=method, **options)
        assert result.selection.optimal
        assert result.aic == pytest.approx(optimum, abs=1e-4)
    for method in ("ordered", "stepwise"):
        result = step_merge(model, method=method, **options)
        assert result.aic == pytest.approx(result.selection.value, abs=1e-4)
        assert optimum - 1e-4 <= result.aic <= model.fit().aic + 1e-4


def linear_criteria(fit, full):
    leverage = np.einsum("ij,ji->i", fit.model.wexog, np.linalg.pinv(fit.model.wexog))
    return {
        "cp": fit.ssr / full.scale + 2 * len(fit.params) - fit.nobs,
        "adjr2": fit.rsquared_adj,
        "press": np.sum((fit.wresid / (1 - leverage)) ** 2),
    }


@pytest.mark.parametrize("method", ["exhaustive", "auto", "stepwise", "ordered"])
@pytest.mark.parametrize("criterion", ["cp", "adjr2", "press"])
def test_linear_criteria(criterion, method):
    data = oracle.simulate(2, levels=(5,))
    full = oracle.fit("wls", "a + x", data)
    values = [
        linear_criteria(fit, full)[criterion] for _, fit in oracle.enumerate_fits("wls", "a + x", data, "a")
    ]
    result = step_merge(full, method=method, criterion=criterion)
    assert result.selection.value == pytest.approx(linear_criteria(result, full)[criterion])
    if method in ("exhaustive", "auto"):
        assert result.selection.value == pytest.approx(max(values) if criterion == "adjr2" else min(values))


@pytest.mark.parametrize("right", ["a + x", "a * x"])
@pytest.mark.parametrize("kind", ["ols", "poisson"])
def test_each_backward_join_is_the_best_one(kind, right):
    data = oracle.simulate(4, rows=200, levels=(7,))
    groups, expected = (
        [[level] for level in sorted(set(data.a))],
        [oracle.fit(kind, right, data).bic if kind == "ols" else oracle.fit(kind, right, data).bic_llf],
    )
    while len(groups) > 1:
        joined = [[a + b, *(g for g in groups if g not in (a, b))] for a, b in combinations(groups, 2)]
        value, groups = min(
            (oracle.textbook(oracle.fit(kind, right, oracle.recoded(data, {"a": own})), "bic"), own)
            for own in joined
        )
        if value > expected[-1]:
            break
        expected.append(value)
    path = step_merge(oracle.build(kind, right, data), direction="backward", criterion="bic").selection.path
    assert path["value"].tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("criterion", ["bic", "pvalue"])
@pytest.mark.parametrize("direction", ["backward", "forward", "both"])
@pytest.mark.parametrize("right", ["Merge(g)", "Merge(g) * x"])
def test_stepwise_merging_finds_clear_groups(right, direction, criterion):
    data, rng = oracle.one_factor(0, [0, 3, 6] * 3, 40)
    data["x"] = np.tile(rng.normal(size=40), 9)
    data["y"] = data.eta + np.tile(rng.normal(size=40), 9)
    selection = step_merge(f"y ~ {right}", data, direction=direction, criterion=criterion).selection
    assert selection.groups["g"] == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]
    assert set(selection.path["action"][1:]) == {"split" if direction == "forward" else "join"}


def test_step_fuses_only_explicit_merge_terms(data):
    result = step("y ~ Merge(a) + b + z", data=data, k=np.log(len(data)))
    assert list(result.selection.groups) == ["a"]
    assert len(result.selection.groups["a"]) < 6
    assert "z" not in result.params
    assert "z" in step_merge("y ~ Merge(a) + b + z", data).params


@pytest.mark.parametrize("method", ["auto", "stepwise"])
def test_a_scope_wider_than_the_data(method):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(100, 23)), columns=[f"x{i}" for i in range(23)])
    upper = f"({' + '.join(data)})**2 + " + " + ".join(f"I(x{i}**2)" for i in range(11))
    data["y"] = 2 * data.x0 + 2 * data.x1 + 3 * data.x0 * data.x1 + rng.normal(size=100)
    options = {"direction": "forward"} if method == "stepwise" else {"method": method}
    result = step(smf.ols("y ~ 1", data).fit(), upper, criterion="bic", **options)
    assert {"x0", "x1", "x0:x1"} <= set(result.params.index)
    assert result.bic == pytest.approx(result.selection.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scope": "~ (x + z)^2"}, r"R's \^ is written \*\*"),
        ({"scope": {"uper": "~ x"}}, "Did you mean 'upper'"),
        ({"scope": {"lower": "~ z"}}, "lower scope has z"),
        ({"scope": "~ x + zz"}, "'zz', in zz, is neither a column nor a variable. Did you mean 'z'"),
        ({"scope": f"~ ({' + '.join(f'x{i}' for i in range(200))})**4"}, "more than 3,000 terms"),
        ({"criterion": "pvalue", "method": "exhaustive"}, "criterion='pvalue'.*method='exhaustive'"),
        ({"criterion": "bic", "method": "lasso"}, "method='lasso'.*criterion='bic'"),
        ({"direction": "both", "alpha_enter": 0.1, "alpha_remove": 0.05}, "enter and leave for ever"),
        ({"direction": "both", "method": "exhaustive"}, "direction= belongs to method='stepwise'"),
        ({"criterion": "aic", "k": 3}, "Give one of them"),
        ({"criterion": "BIC"}, "Did you mean 'bic'"),
        ({"critrion": "bic"}, "Did you mean 'criterion'"),
        ({"criterion": "cp", "family": oracle.F.Poisson()}, "criterion='cp' is for linear models"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(CatmergeError, match=message):
        step_merge("count ~ Merge(a) + x", data, **options)


def test_screening_a_large_glm_changes_no_move(capsys):
    data = oracle.simulate(0, rows=30_000, levels=(5, 4, 3), spread=0.03)
    model = oracle.build("poisson", "a + b + c + x + z + off", data)
    screened, traced = (step(model, "~ .**2", trace=trace).selection.path for trace in (False, True))
    assert len(screened) > 2
    assert screened["move"].tolist() == traced["move"].tolist()


@pytest.mark.parametrize("kind", ["ols", "poisson", "Logit"])
def test_a_model_with_nothing_left(data, kind):
    with pytest.raises(CatmergeError, match="No term is worth keeping"):
        step(oracle.build(kind, "0 + z + off", data), k=1000)


@pytest.mark.parametrize(("scope", "same"), [("~ (. + x + z)**2", "~ (x + z)**2"), ("~ .*x", "~ x")])
def test_a_dot_that_stands_for_nothing(data, scope, same):
    pd.testing.assert_frame_equal(*(add1("y ~ 1", own, data=data, hierarchy="none") for own in (scope, same)))
