"""Numbers and dates cut into bands."""

import io
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from patsy import PatsyError, dmatrix

import oracle
from catmerge import CatmergeError, Merge, stability, step_merge  # noqa: F401
from catmerge.sklearn import LevelMerger

pytestmark = pytest.mark.filterwarnings("ignore::catmerge.CatmergeWarning")
SHAPES = {
    None: lambda steps: True,
    "increasing": lambda steps: (steps >= 0).all(),
    "decreasing": lambda steps: (steps <= 0).all(),
    "auto": lambda steps: (steps >= 0).all() or (steps <= 0).all(),
    "peak": lambda steps: (np.diff(np.sign(steps)) <= 0).all(),
    "valley": lambda steps: (np.diff(np.sign(steps)) >= 0).all(),
}


@pytest.fixture
def ages():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, 3000)
    data = pd.DataFrame({"age": age, "x": rng.normal(size=3000), "g": rng.choice(list("abcd"), 3000)})
    return data.assign(y=rng.normal(3.0 * (age <= 25) + 2.0 * (age > 60) + data.x))


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=6)
@given(
    seed=st.integers(0, 10**6), kind=st.sampled_from(["ols", "poisson"]), rest=st.sampled_from(["", " + z"])
)
def test_cuts_equal_enumeration(shape, seed, kind, rest):
    data = oracle.simulate(seed, rows=150, levels=(5,), spread=0.5).assign(v=lambda d: 1.5 * d.a_code)
    values = []
    for cuts in (own for size in range(5) for own in combinations([0, 1.5, 3, 4.5], size)):
        fit = oracle.fit(kind, f"C(band){rest}", data.assign(band=np.searchsorted(cuts, data.v)))
        if SHAPES[shape](np.diff([0, *fit.params.iloc[1 : len(cuts) + 1]])):
            values.append(fit.aic)
    model = oracle.build(kind, f"Merge(v, bins=True, monotone={shape!r}){rest}", data)
    result = step_merge(model, method="exhaustive", criterion="aic")
    assert result.selection.optimal and result.aic == pytest.approx(min(values), abs=1e-4)


def test_bands_are_found_stored_and_written(ages):
    result = step_merge("y ~ Merge(age, bins=True) + x", ages)
    assert result.selection.cuts == {"age": [25, 60]}
    assert result.selection.formula == "y ~ Merge(age, bins=[25, 60]) + x"
    assert result.params.index[1:3].tolist() == ["Merge(age)[T.(25, 60]]", "Merge(age)[T.(60, inf)]"]
    expected = smf.ols("y ~ pd.cut(age, [-np.inf, 25, 60, np.inf]) + x", ages).fit()
    new = pd.DataFrame({"age": [-5, 25, 25.01, 60, 1e9], "x": 0.0})
    loaded, refitted = (
        sm.load(io.BytesIO(pickle.dumps(result))),
        smf.ols(str(result.selection.formula), ages).fit(),
    )
    for fit in (result, loaded, refitted):
        assert fit.predict(new).tolist() == pytest.approx(expected.predict(new).tolist())
    assert result.selection.transform(new).age.tolist() == ["(-inf, 25]"] * 2 + ["(25, 60]"] * 2 + [
        "(60, inf)"
    ]
    assert result.predict(new.assign(age=[np.inf, -np.inf, np.nan, 1, 1])).isna().tolist() == [0, 0, 1, 0, 0]


def test_an_unsearched_term_remembers_its_cuts(ages):
    fit = smf.ols("y ~ Merge(age, bins=4)", ages).fit()
    assert len(fit.params) == 4 and np.ptp(fit.model.exog[:, 1:].sum(axis=0)) < 100
    assert fit.predict(ages[:2]).tolist() == pytest.approx(fit.fittedvalues[:2].tolist())
    assert step_merge(fit, k=0).llf == pytest.approx(fit.llf)


@pytest.mark.parametrize(
    ("values", "cuts"),
    [
        ([0.123, 0.127, 24.3, 25.1, 980], [0.123, 1, 25, 100]),
        ([-np.inf, -7.5, 3, np.inf], [-10, 0, 10]),
        ([2**62, 2**62 + 1], [2**62]),
        (np.array([0.1, 0.2], "float32").tolist(), [0.2]),
        (
            pd.to_datetime(["2019-11-03", "2020-02-10", "2020-03-15", "2020-03-16"]),
            ["2019-12-31", "2020-02-29", "2020-03-15"],
        ),
    ],
)
def test_cuts_are_the_roundest_that_separate_the_same_rows(values, cuts):
    data = pd.DataFrame({"v": np.repeat(values, 10)})
    data["y"] = np.arange(len(data)) // 10 % 2 * 10 + np.arange(len(data)) % 2
    result = step_merge("y ~ Merge(v, bins=True)", data)
    assert [str(cut)[:19].removesuffix(" 00:00:00") for cut in result.selection.cuts["v"]] == list(
        map(str, cuts)
    )
    assert smf.ols(str(result.selection.formula), data).fit().llf == pytest.approx(result.llf)
    result.selection.plot().figure.canvas.draw()


def test_ties_tails_special_codes_and_missing_values():
    rng = np.random.default_rng(0)
    amount = rng.choice([0, 1, -999, np.nan], 6000, p=[0.6, 0.3, 0.05, 0.05])
    amount = np.where(amount == 1, rng.lognormal(5, 3, 6000), amount)
    data = pd.DataFrame({"v": amount})
    data["y"] = rng.normal(2.0 * (data.v > 0) + 3 * (data.v > 1e5) + 2 * (data.v == -999), 0.3)
    for missing, first in (("level", ["(-inf, 0]", None]), ("alone", ["(-inf, 0]"])):
        result = step_merge(f"y ~ Merge(v, bins=True, special=[-999], missing='{missing}')", data)
        groups, cuts = result.selection.groups["v"], result.selection.cuts["v"]
        assert groups[0] == first and -999 in groups[1] and cuts[0] == 0 and 3e4 < cuts[-1] < 3e5
        assert smf.ols(str(result.selection.formula), data).fit().llf == pytest.approx(result.llf)


@pytest.mark.parametrize(
    "term", ["Merge(g, missing='alone', min_rows=50)", "Merge(age, bins=9, missing='alone', min_share=0.2)"]
)
@pytest.mark.parametrize(
    "options", [{}, {"method": "exhaustive"}, {"method": "ordered"}, {"direction": "both"}]
)
def test_missing_values_stay_alone_however_few(ages, term, options):
    data = ages.assign(age=ages.age.mask(ages.index < 3), g=ages.g.mask(ages.index < 3))
    (groups,) = step_merge(f"y ~ {term} + x", data, **options).selection.groups.values()
    assert groups[-1] == [None]


@pytest.mark.parametrize(
    "options",
    [{"method": name} for name in ("exhaustive", "ordered", "stepwise")]
    + [{"holdout": 0.3}, {"criterion": "ebic"}],
)
def test_every_method(ages, options):
    assert step_merge("y ~ Merge(age, bins=range(20, 90, 5)) + x", ages, **options).selection.cuts["age"] == [
        25,
        60,
    ]


def test_rules_name_a_band_by_a_value(ages):
    term = "Merge(age, bins=[25, 40, 60], apart=[[30, 50]], base=70)"
    result = step_merge(f"y ~ {term} + x", ages)
    assert result.selection.cuts["age"] == [25, 40, 60] and "(60, inf)" not in " ".join(result.params.index)


def test_held_out_rows_place_no_cut(ages):
    result = step_merge("y ~ Merge(x, bins=7)", ages, k=0, holdout=0.5)
    choosing = ages.drop(result.fittedvalues.index)
    assert result.selection.cuts == step_merge("y ~ Merge(x, bins=7)", choosing, k=0).selection.cuts


def test_bands_in_an_interaction(ages):
    data = ages.assign(y=ages.y + 2 * ages.x * (ages.age > 45))
    assert step_merge("y ~ Merge(age, bins=range(20, 90, 5)) * x", data).selection.cuts["age"] == [25, 45, 60]


def test_a_monotone_factor_does_not_block_a_scope(ages):
    data = ages.assign(y=ages.y + 2 * ages.x * (ages.g == "a"))
    selection = step_merge(
        "y ~ Merge(age, bins=10, monotone='valley') + Merge(g) + x", data, scope="~ .**2"
    ).selection
    assert selection.added == ["Merge(g):x"]


def test_stability_the_transformer_and_the_plot(ages):
    result = step_merge("y ~ Merge(age, bins=True) + x", ages)
    assert stability(result, 5).together["age"].loc["(24, 25]", "(25, 26]"] == 0
    merger = LevelMerger(criterion="credible", rules={"age": {"bins": True}}).fit(ages[["age", "x"]], ages.y)
    assert merger.transform(pd.DataFrame({"age": [30.5], "x": 0})).age[0] == "(25, 60]"
    x, effect = result.selection.plot().lines[0].get_data()
    assert x[np.flatnonzero(np.abs(np.diff(effect)) > 0)].tolist() == [25, 60]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("Merge(g, bins=True)", "bins= cuts numbers and dates, but g has 'a'"),
        ("Merge(age, bins=[40, 30])", "must rise"),
        ("Merge(age, bins=1)", "a number of bands from 2"),
        ("Merge(age, bins=['young'])", "not of the type of age"),
        ("Merge(age, bins=True, ordered=False)", "Bands are ordered"),
    ],
)
def test_refusals(ages, term, message):
    with pytest.raises(PatsyError, match=message):
        dmatrix(term, ages)
    with pytest.raises(CatmergeError, match=message):
        step_merge(f"y ~ {term}", ages)


def test_a_listed_code_is_special_and_centring_is_not_learnt_again(ages):
    data = ages.assign(age=ages.age.mask(ages.index < 50, -9))
    fit = smf.ols("y ~ Merge(age, [['(60, inf)', -9]], bins=[25, 60])", data).fit()
    assert np.ptp(fit.predict(pd.DataFrame({"age": [-9, 70]}))) == 0
    selection = step_merge("y ~ Merge(center(x), bins=[0])", ages).selection
    assert selection.transform(ages[ages.x > 1])["center(x)"].unique().tolist() == ["(0, inf)"]
