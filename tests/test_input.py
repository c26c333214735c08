"""Data as users hold it, edited frames, bad input and limits."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from catmerge import CatmergeError, Merge, RuleError, step, step_merge  # noqa: F401  (for formulas)

Poisson = sm.families.Poisson


DAYS = pd.date_range("2024-01-01", periods=6)


FORMS = {
    "duplicated index": lambda d: d.set_axis(np.arange(len(d)) // 7),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "nullable codes": lambda d: d.assign(a=d.a_code.astype("Int64").mask(d.a.isna())),
    "category": lambda d: d.astype({"a": "category"}),
    "dates": lambda d: d.assign(a=pd.Series(DAYS[d.a_code]).mask(d.a.isna())),
    "intervals": lambda d: d.assign(
        a=pd.cut(d.a_code.mask(d.a.isna()), np.arange(7) - 0.5).cat.as_unordered()
    ),
    "boolean": lambda d: d.assign(flag=d.flag.astype("boolean")),
    "polars": pl.from_pandas,
    "dict": lambda d: {name: d[name].to_numpy() for name in d},
}


@pytest.mark.parametrize("form", FORMS)
def test_data_as_users_hold_it(data, form):
    data = data.assign(flag=data.z > 0, a=data.a.mask(data.index == 4), x=data.x.mask(data.index == 8))
    formula = "y ~ Merge(C(a)) + flag + x"
    expected, held = step_merge(formula, data), FORMS[form](data)
    result = step_merge(formula, held)
    assert result.params.tolist() == pytest.approx(expected.params.tolist())
    assert result.selection.table().effect.tolist() == pytest.approx(
        expected.selection.table().effect.tolist()
    )
    assert (
        result.selection.to_json().count("[") == expected.selection.to_json().count("[")
        or form == "intervals"
    )
    if isinstance(held, pd.DataFrame):
        assert result.predict(held[:1]).tolist() == pytest.approx(expected.predict(data[:1]).tolist())
        assert smf.ols(result.selection.formula, held).fit().llf == pytest.approx(expected.llf)
    if form in ("duplicated index", "category", "dates", "intervals", "nullable codes"):
        assert step_merge(smf.ols(formula, held).fit()).llf == pytest.approx(expected.llf)
        assert smf.ols(str(result.selection.formula), held).fit().llf == pytest.approx(expected.llf)


def test_subset_and_quoted_names(data):
    expected = step_merge("y ~ Merge(a) + x", data[data.z > 0])
    renamed = data.rename(columns={"a": "my col"})
    result = step_merge(smf.ols("y ~ Merge(C(Q('my col'))) + x", renamed, subset=data.z > 0).fit())
    assert result.selection.groups == {"my col": expected.selection.groups["a"]}


def test_a_fit_made_inside_a_function(data):
    def make():
        def halved(values):
            return values / 2

        local, extra = data.copy(), data.z.to_numpy()  # noqa: F841
        local.loc[0, "x"] = np.nan
        return smf.ols("halved(y) ~ Merge(a) + halved(x) + extra", local).fit()

    fit = make()
    result = step_merge(fit, k=0)
    assert result.params.tolist() == pytest.approx(fit.params.tolist())
    assert result.model.endog_names == "halved(y)"


@pytest.mark.parametrize("column", ["y", "x", "a", "b"])
def test_an_edited_frame(data, column):
    fit = smf.ols("y ~ Merge(a) + b * x", data).fit()
    data.loc[0, column] = data[column][data[column] != data.loc[0, column]].iloc[0]
    with pytest.raises(CatmergeError, match="edited"):
        step_merge(fit)


def test_dropped_rows_and_columns_count_as_edits(data):
    with pytest.raises(CatmergeError, match="drop_cols"):
        step_merge(smf.ols("y ~ Merge(a) + x", data, drop_cols=["x"]))
    fit = smf.ols("y ~ Merge(a) + x", data).fit()
    data.drop(index=0, inplace=True)
    with pytest.raises(CatmergeError, match="edited"):
        step_merge(fit)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("y ~ a + x", {"x": np.inf}, {}, "x has infinite values"),
        ("np.log(amount) ~ a", {"amount": 0}, {}, "infinite values, as the log of 0"),
        ("y ~ a", {"w": -1}, {"weights": "w"}, "weights has infinite or negative"),
        (
            "count ~ a",
            {"w": 0, "count": 2},
            {"family": Poisson(), "exposure": "w"},
            "no exposure, yet a response",
        ),
        ("y ~ a", {}, {"family": Poisson()}, "Poisson family needs values of 0 or more"),
        ("count ~ a", {}, {"family": sm.families.Binomial()}, "from 0 to 1"),
        ("count ~ a", {}, {"family": sm.families.Gamma()}, "above 0"),
        ("count ~ a", {}, {"family": Poisson}, "must be a statsmodels family"),
        ("count ~ a", {}, {"exposure": "w"}, "exposure= needs a family"),
        ("y ~ a", {}, {"weights": [1, 2]}, "2 values for 400 rows"),
        ("a ~ b", {}, {}, "response a is categorical"),
        ("y ~ x", {}, {}, "nothing to search"),
        ("~ a", {}, {}, "no response"),
        ("y ~ C(Merge(a))", {}, {}, "Merge must be outermost"),
        (
            "y ~ Merge(a, min_rows=5) + Merge(a, min_rows=9):x",
            {},
            {},
            "two Merge terms with different arguments",
        ),
        ("y ~ a + I(x * np.nan)", {}, {}, r"I\(x \* np.nan\) is missing most often"),
    ],
)
def test_bad_input(data, formula, change, options, message):
    for column, value in change.items():
        data.loc[0, column] = value
    before = data.copy()
    with pytest.raises(CatmergeError, match=message):
        step_merge(formula, data, **options)
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize("term", ["Merge(a, neighbors=borders)", "Merge(a, min_rows=1 / 0)"])
def test_a_bad_argument_is_shown_as_written(data, term):
    with pytest.raises(CatmergeError) as raised:
        step_merge(f"y ~ {term}", data)
    assert term in str(raised.value)


def test_a_column_that_hides_a_function(data):
    with pytest.raises(CatmergeError, match=r"column 'C' hides the function C\(\) in C\(a\). Rename"):
        step_merge("y ~ Merge(C(a))", data.assign(C=1))
    assert step_merge("y ~ Merge(a)", data.assign(C=1)).llf == step_merge("y ~ Merge(a)", data).llf


def test_a_boolean_response_names_its_event(wages):
    wages, family = wages.assign(high=wages.high == 1), sm.families.Binomial()
    assert "high == False" in str(step_merge("high ~ Merge(occupation)", wages, family=family).selection)
    for rule in ("monotone='increasing'", "min_events=5"):
        with pytest.raises(RuleError, match="takes it to be high == False. Give the response as 0 and 1"):
            step_merge(f"high ~ Merge(education, {rule})", wages, family=family)


def test_rules_in_conflict(tiny):
    with pytest.raises(RuleError, match="apart and min_rows"):
        step_merge("y ~ Merge(g, apart=[['a', 'b'], ['a', 'c']], min_rows=3)", tiny)


def test_forward_from_the_full_model(tiny):
    with pytest.raises(CatmergeError, match="no move.*already has every term"):
        step(smf.ols("y ~ g + x", tiny).fit(), direction="forward")


def test_one_row_a_level():
    with pytest.raises(CatmergeError, match="3 parameters for 3 rows"):
        step_merge("y ~ Merge(g)", pd.DataFrame({"g": list("abc"), "y": [1, 2, 4]}))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("Merge(id)", "id looks like an identifier"),
        ("Merge(u) + C(v) + C(v // 2)", "the limit is"),
        ("Merge(u) * x", "the limit is"),
    ],
)
def test_oversized_input_is_refused_quickly(right, message):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "id": np.arange(90_000),
            "u": np.arange(90_000) % 9000,
            "v": np.arange(90_000) // 10,
            "x": rng.normal(size=90_000),
        }
    )
    started = time.perf_counter()
    with pytest.raises(CatmergeError, match=message):
        step_merge(f"x ~ {right}", data)
    assert time.perf_counter() - started < 5


@pytest.mark.parametrize("right", ["Merge(region) + x", "Merge(g) + size", "Merge(original.g)"])
def test_a_series_in_another_order_is_refused(clear, right):
    region, size, original = clear.g, clear.x, clear  # noqa: F841
    with pytest.raises(CatmergeError, match="another index than the data"):
        step_merge(f"y ~ {right}", clear.sort_values("x"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d[:0], "no rows"),
        (lambda d: pd.concat([d, d[["x"]]], axis=1), "more than one column named 'x'"),
        (lambda d: d.astype({"x": object}), "x holds numbers as Python objects"),
        (lambda d: d.astype({"y": object}), "y holds numbers as Python objects"),
        (lambda d: d.assign(y=d.y * 1e200), "y has values near 1e.201, too large"),
        (lambda d: d.assign(x=d.x * 1e200), "x has values near 1e.200, too large"),
    ],
)
def test_a_refusal_names_its_cause(clear, change, message):
    with pytest.raises(CatmergeError, match=message):
        step_merge("y ~ Merge(g) + x", change(clear))


def test_calls_on_several_threads_leave_warnings_alone(data):
    def search(_):
        return step_merge("y ~ Merge(a) + x", data).llf

    before = warnings.showwarning, warnings._showwarnmsg_impl
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(search, range(16)))) == 1
    assert (warnings.showwarning, warnings._showwarnmsg_impl) == before


def test_hundreds_of_terms():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 33))).add_prefix("x")
    upper = f"({' + '.join(data)})**2"
    data["y"] = 3 * data.x4 + rng.normal(size=300)
    wide = step("y ~ x4", upper, k=30, data=data)
    assert wide.selection.formula == "y ~ x4"
    rows = pd.DataFrame(rng.normal(size=(700, 601))).add_prefix("x")
    assert len(step(f"x0 ~ {' + '.join(rows.columns[1:])}", {"lower": "~ ."}, data=rows).params) == 601
