"""The result is what statsmodels would have returned for the recoded data."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col

import oracle
from catmerge import CatmergeError, Merge, UnsupportedModelError, read_groups, step_merge  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")


def assert_same_fit(result, expected, rel=1e-4):
    assert type(result) is type(expected)
    assert type(result.model) is type(expected.model)
    for name in ("params", "bse", "pvalues"):
        assert getattr(result, name).to_numpy() == pytest.approx(
            getattr(expected, name).to_numpy(), rel=10 * rel, abs=rel
        )


@pytest.mark.parametrize("kind", oracle.KINDS)
def test_every_kind_of_model(data, kind):
    data.loc[[3, 9], "x"] = np.nan
    right = "Merge(C(a)) + Merge(C(b)) + x"
    fitted = oracle.fit(kind, right, data)
    result = step_merge(fitted, criterion="bic", inference="conditional")
    groups = result.selection.groups
    expected = oracle.fit(kind, "a + b + x", oracle.recoded(data, groups))
    assert_same_fit(result, expected)
    assert fitted.llf == oracle.fit(kind, right, data).llf
    assert step_merge(oracle.build(kind, right, data), criterion="bic").selection.groups == groups
    _, left, arguments = oracle.KINDS[kind]
    if kind[0].islower():
        assert_same_fit(
            step_merge(f"{left} ~ {right}", data, criterion="bic", inference="conditional", **arguments),
            expected,
        )
    if kind != "tweedie":
        assert result.selection.value == pytest.approx(oracle.textbook(result, "bic"), abs=1e-4)
    assert result.selection.n_dropped == 2
    assert len(result.selection.table()) == 9


@pytest.mark.parametrize("kind", ["ols", "poisson", "Logit"])
@pytest.mark.parametrize("cov_type", ["HC1", "cluster", "HAC"])
def test_robust_errors_carry_over(data, kind, cov_type):
    data = data.assign(firm=np.arange(len(data)) % 40, x=data.x.mask(data.index < 5))
    keywords = {"cluster": {"groups": data.firm[5:]}, "HAC": {"maxlags": 2}}.get(cov_type)
    options = {"cov_type": cov_type, "cov_kwds": keywords, "use_t": True} | (
        {"disp": False} if kind == "Logit" else {}
    )
    result = step_merge(oracle.build(kind, "Merge(a) + x", data).fit(**options), inference="conditional")
    assert_same_fit(
        result, oracle.build(kind, "a + x", oracle.recoded(data, result.selection.groups)).fit(**options)
    )


@pytest.fixture
def pair(data):
    result = step_merge(smf.ols("y ~ Merge(C(a)) + b + x", data).fit(), inference="conditional")
    return result, smf.ols("y ~ a + b + x", oracle.recoded(data, result.selection.groups)).fit()


def test_statsmodels_tools(data, pair):
    result, expected = pair
    plain = oracle.recoded(data, result.selection.groups)
    assert result.predict(data[5:6]).tolist() == pytest.approx(expected.predict(plain[5:6]).tolist())
    pd.testing.assert_frame_equal(
        result.get_prediction(data[:4]).summary_frame(), expected.get_prediction(plain[:4]).summary_frame()
    )
    for typ in (1, 2, 3):
        assert sm.stats.anova_lm(result, typ=typ).loc["Merge(C(a))", "F"] == pytest.approx(
            sm.stats.anova_lm(expected, typ=typ).loc["a", "F"]
        )
    assert sm.stats.anova_lm(result, smf.ols("y ~ a + b + x", data).fit())["df_diff"][1] == 6 - len(
        result.selection.groups["a"]
    )
    assert result.t_test(f"{result.params.index[1]} = 0").tvalue.item() == pytest.approx(
        expected.tvalues.iloc[1]
    )
    assert result.wald_test_terms(scalar=True).table.pvalue.tolist() == pytest.approx(
        expected.wald_test_terms(scalar=True).table.pvalue.tolist()
    )
    assert result.get_influence().cooks_distance[0] == pytest.approx(
        expected.get_influence().cooks_distance[0]
    )
    assert len(result.t_test_pairwise("Merge(C(a))").result_frame) == len(
        expected.t_test_pairwise("a").result_frame
    )
    assert result.params.index[1] in str(summary_col([result, expected]))
    assert result.get_robustcov_results("HC3").bse == pytest.approx(expected.HC3_se.to_numpy())


def test_the_formula_refits(data, pair):
    result, _ = pair
    for formula in (
        result.selection.formula,
        str(result.selection.formula),
        result.model.formula,
        str(result.model.formula),
    ):
        assert smf.ols(formula, data).fit().params.tolist() == pytest.approx(result.params.tolist())


def test_a_second_search_starts_afresh(data):
    coarse = step_merge("y ~ Merge(a, max_groups=4) + x", data, k=500)
    assert len(coarse.selection.groups["a"]) == 1
    assert len(step_merge(coarse, k=0).selection.groups["a"]) == 4


def test_factors_are_wrapped_where_none_is(data):
    selection = step_merge("y ~ a + C(b) + x", data).selection
    assert selection.groups == step_merge("y ~ Merge(a) + Merge(b) + x", data).selection.groups
    assert "these were searched: a, b" in str(selection)


@pytest.mark.parametrize(
    ("right", "left_over"),
    [("Merge(g):x", "x"), ("0 + Merge(g)", "1"), ("Merge(g) * x", "x"), ("0 + Merge(g):x", "0 + x")],
)
def test_a_fused_factor_is_the_constant(data, right, left_over):
    thrice = pd.concat([data.assign(g=level) for level in "pqr"])
    assert step_merge(f"y ~ {right}", thrice).selection.formula == f"y ~ {left_over}"


@pytest.mark.parametrize(
    "right", ["Merge(C(region))", "Merge(C(region)) * Merge(C(kind))", "Merge(C(region)) * x"]
)
def test_summary_stays_narrow(right):
    rng = np.random.default_rng(0)
    a, b = rng.integers(30, size=6000), rng.integers(8, size=6000)
    data = pd.DataFrame(
        {
            "region": [f"the rather long and always identical name of region {i}" for i in a],
            "kind": [f"kind number {i}" for i in b],
            "x": rng.normal(size=6000),
        }
    )
    data["y"] = a % 3 + (a % 3) * (b % 2) + rng.normal(size=6000)
    result = step_merge(f"y ~ {right}", data)
    assert max(map(len, str(result.summary()).splitlines())) <= 140
    assert result.params.index.is_unique
    assert all(level in " ".join(str(result.selection).split()) for level in set(data.region))


def test_table(data):
    result = step_merge(
        "count ~ Merge(a) + x", data, family=sm.families.Poisson(), exposure="w", criterion="bic"
    )
    table = result.selection.table().set_index("level")
    totals = data.groupby("a").agg(rows=("w", "size"), exposure=("w", "sum"), events=("count", "sum"))
    assert table[list(totals)].to_numpy() == pytest.approx(totals.to_numpy())
    intervals = np.exp(result.conf_int())
    for level, row in table[table.effect != 0].iterrows():
        name = f"Merge(a)[T.{row.group}]"
        assert level in name
        assert row[["relativity", "relativity_low", "relativity_high"]].tolist() == pytest.approx(
            [np.exp(result.params[name]), *intervals.loc[name]]
        )

    alone = oracle.fit("poisson", "0 + a + x", data)
    weights = alone.mu @ alone.model.exog[:, :6] * (table.effect == 0).to_numpy()
    contrast = alone.t_test(np.c_[np.eye(6) - weights / weights.sum(), np.zeros(6)])
    assert table[["unmerged", "unmerged_low", "unmerged_high"]].to_numpy() == pytest.approx(
        np.c_[contrast.effect, contrast.conf_int()], abs=1e-5
    )
    assert "odds_ratio" in step_merge(oracle.build("Logit", "a", data)).selection.table()
    assert "relativity" not in step_merge("y ~ a", data).selection.table()


def test_table_with_an_interaction(data):
    table = step_merge("y ~ Merge(a) * x", data).selection.table()
    alone = smf.ols("y ~ a * x", data).fit().params
    assert (table.unmerged - table.unmerged[0])[1:].tolist() == pytest.approx(alone.iloc[1:6].tolist())


def test_transform_and_manual_override(data, pair, tmp_path):
    result, _ = pair
    transformed = result.selection.transform(data)
    assert smf.ols("y ~ a + b + x", transformed).fit().params.tolist() == pytest.approx(
        result.params.tolist()
    )
    assert data.a.nunique() == 6
    text = result.selection.to_json(tmp_path / "groups.json")
    groups = read_groups(tmp_path / "groups.json")["a"]
    assert groups == json.loads(text)["groups"]["a"] == read_groups(text)["a"]
    assert smf.ols("y ~ Merge(a, groups) + b + x", data).fit().llf == pytest.approx(result.llf)
    groups["own"] = [max(groups.values(), key=len).pop()]
    assert smf.ols("y ~ Merge(a, groups) + b + x", data).fit().df_model == result.df_model + 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: sm.OLS(d.y, d.x).fit(), "has no formula"),
        (lambda d: smf.gls("y ~ a", d), "cannot search a GLS"),
        (lambda d: smf.negativebinomial("count ~ a", d, loglike_method="nb1"), "loglike_method=.nb1"),
        (lambda d: smf.ols("y ~ a", d).fit_regularized(alpha=0.1), "regularized or constrained"),
        (
            lambda d: smf.logit("hit ~ a", d).fit_regularized(alpha=0.1, disp=False),
            "regularized or constrained",
        ),
        (lambda d: smf.glm("y ~ a + x", d).fit_constrained("x = 0"), "regularized or constrained"),
        (lambda d: d, "cannot search a DataFrame"),
    ],
)
def test_other_models_are_refused(data, make, message):
    with pytest.raises(UnsupportedModelError, match=message):
        step_merge(make(data))


@pytest.mark.skipif(not hasattr(statsmodels.formula, "options"), reason="statsmodels 0.14 has only patsy")
def test_formulaic_is_refused(data):
    statsmodels.formula.options.formula_engine = "formulaic"
    try:
        fit = smf.ols("y ~ a", data).fit()
        with pytest.raises(UnsupportedModelError, match="formulaic"):
            step_merge("y ~ a", data)
    finally:
        statsmodels.formula.options.formula_engine = "patsy"
    with pytest.raises(UnsupportedModelError, match="formulaic"):
        step_merge(fit)
