"""Unseen, missing, special, absent and awkward levels, and how a factor is spelled."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from patsy import PatsyError

import oracle
from catmerge import CatmergeError, Merge, step_merge  # noqa: F401  (for formulas)


def test_an_unseen_level_is_named(tiny):
    with pytest.raises(PatsyError, match="g has the level 'd', which the fit never saw"):
        step_merge("y ~ Merge(g)", tiny, criterion="bic").predict(pd.DataFrame({"g": ["d"]}))
    new = pd.DataFrame({"g": ["d", "c"]})
    assert step_merge("y ~ Merge(g, unseen='nan')", tiny, criterion="bic").predict(
        new
    ).tolist() == pytest.approx([np.nan, 2.75], nan_ok=True)
    assert step_merge("y ~ Merge(g, unseen='base')", tiny, criterion="bic").predict(
        new
    ).tolist() == pytest.approx([0, 2.75])


def test_missing_and_special_codes_go_where_their_data_say():
    data = pd.DataFrame(
        {
            "g": np.repeat([1, 2, 3, np.nan, -999], 30),
            "y": np.repeat([0, 5, 10, 10, 5], 30) + np.tile([-1, 0, 1], 50),
        }
    )
    result = step_merge("y ~ Merge(g, ordered=True, special=[-999], missing='level')", data)
    assert oracle.as_sets(result.selection.groups) == oracle.as_sets({"g": [[1], [2, -999], [3, None]]})
    assert result.predict(pd.DataFrame({"g": [np.nan, -999]})).tolist() == pytest.approx([10, 5])
    assert smf.ols(str(result.selection.formula), data).fit().llf == pytest.approx(result.llf)
    dropped = step_merge("y ~ Merge(g, ordered=True, special=[-999])", data)
    assert dropped.nobs == 120
    assert np.isnan(dropped.predict(pd.DataFrame({"g": [np.nan, 1]}))[0])


@pytest.mark.filterwarnings("ignore")
def test_declared_but_absent_categories(tiny):
    tiny["g"] = pd.Categorical(tiny.g, list("zabc"))
    result = step_merge(smf.ols("y ~ Merge(g)", tiny).fit(), criterion="aic")
    assert len(result.params) == 2
    assert result.selection.value == pytest.approx(result.aic)
    assert result.predict(tiny[:1])[0] == pytest.approx(0)
    with pytest.raises(PatsyError, match="'z', which the fit never saw"):
        result.predict(pd.DataFrame({"g": ["z"]}))


def test_a_factor_that_goes():
    data = pd.DataFrame({"g": np.repeat(list("abc"), 3), "y": [1, 2, 3] * 3})
    result = step_merge("y ~ Merge(g)", data)
    assert result.params.to_dict() == pytest.approx({"Intercept": 2})
    assert "Intercept" in str(result.summary())
    assert result.predict(data[:1]).tolist() == pytest.approx([2])
    assert sm.stats.anova_lm(result).index.tolist() == ["Residual"]
    assert result.selection.table().effect.tolist() == [0, 0, 0]


def test_levels_stay_data():
    levels = [
        "a",
        "b",
        "a+b",
        "x:1",
        "it's",
        "a~b",
        "Zürich",
        "line\nbreak",
        "__import__('sys').exit(1)",
        "<b>&$x^$",
        1,
        "1",
    ]
    effects = [0, 0, 10, 20, 20, 30, 30, 40, 40, 50, 60, 70]
    data = pd.DataFrame(
        {"g": pd.Series(levels * 3, dtype=object), "y": np.tile(effects, 3) + np.repeat([-1, 0, 1], 12)}
    )
    result = step_merge(smf.ols("y ~ Merge(g)", data).fit())
    assert len(result.params) == 8 and result.params.index.is_unique
    assert result.predict(data[:12]).tolist() == pytest.approx(effects, abs=1e-9)
    assert smf.ols(str(result.selection.formula), data).fit().llf == pytest.approx(result.llf)
    assert "<b>&" not in result.selection._repr_html_() and "&lt;b&gt;&amp;" in result.selection._repr_html_()
    assert result.selection.table().level.map(repr).nunique() == 12
    result.selection.plot().figure.canvas.draw()


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "exhaustive"}, {"method": "ordered"}, {"direction": "both"}, {"direction": "forward"}],
)
def test_slopes_keep_levels_apart(options):
    x = np.tile(np.linspace(-1, 1, 21), 3)
    data = pd.DataFrame(
        {
            "g": np.repeat(list("abc"), 21),
            "x": x,
            "y": np.repeat([-3, 0, 3], 21) * x + np.tile(np.cos(9 * x[:21]), 3) / 3,
        }
    )
    assert len(step_merge("y ~ Merge(g) * x", data, **options).selection.groups["g"]) == 3


def test_a_variable_has_one_grouping_however_it_is_spelled(wages):
    expected = step_merge("wage ~ Merge(occupation) + Merge(occupation):age", wages)
    assert step_merge(smf.ols("wage ~ Merge(occupation) + Merge(C(occupation)):age", wages)).params.equals(
        expected.params
    )


@pytest.mark.parametrize(("unseen", "expected"), [("base", 0.5), ("nan", np.nan), ("error", None)])
def test_a_first_missing_value_is_an_unseen_level(clear, unseen, expected):
    result, new = step_merge(f"y ~ Merge(g, missing='level', unseen='{unseen}')", clear), clear[:2].copy()
    new.loc[0, "g"] = None
    for fit in (result, smf.ols(str(result.selection.formula), clear).fit()):
        if expected is None:
            with pytest.raises(PatsyError, match="g has missing values, which the fit never saw"):
                fit.predict(new)
        else:
            assert fit.predict(new).tolist() == pytest.approx([expected, 0.5], nan_ok=True)


@pytest.mark.parametrize(
    "term", ["pd.qcut(x, 4, labels=False)", "pd.cut(x, 5), unseen='base'", "x > x.mean()"]
)
def test_levels_that_depend_on_other_rows_are_refused(data, term):
    with pytest.raises(CatmergeError, match=r"depends on the other rows.*bins="):
        step_merge(f"y ~ Merge({term})", data)


@pytest.mark.parametrize("term", ["pd.cut(x, [-99, 0, 1, 99])", "center(x) > 0", "a.str[-1]"])
def test_levels_that_do_not_are_taken(data, term):
    result = step_merge(f"y ~ Merge({term})", data, k=0)
    assert result.predict(data[5:7]).tolist() == pytest.approx(result.fittedvalues[5:7].tolist())


def test_an_unseen_number_falls_in_its_band():
    data = pd.DataFrame({"g": np.repeat(np.arange(10), 4)})
    data["y"] = 5 * (data.g > 2) + 5 * (data.g > 7) + np.tile([-0.1, 0.1], 20)
    result = step_merge("y ~ Merge(g, ordered=True, unseen='base')", data)
    new = pd.DataFrame({"g": [8.5, 10, 2.5, 1.5, -3]})
    for fit in (result, smf.ols(str(result.selection.formula), data).fit()):
        assert fit.predict(new).tolist() == pytest.approx([10, 10, 5, 0, 0])


def test_a_sample_may_lack_a_special_code(data):
    with_code = step_merge("y ~ Merge(a_code, ordered=True, special=[-999])", data)
    assert with_code.llf == step_merge("y ~ Merge(a_code, ordered=True)", data).llf


def test_labels_read_one_way(clear):
    covers = clear.g.map({"a": "TPL", "b": "TPL+", "c": "TPL++", "d": "full"})
    assert step_merge("y ~ 0 + Merge(g)", clear.assign(g=covers)).params.index.tolist() == [
        "Merge(g)[TPL+'TPL+']",
        "Merge(g)['TPL++'+full]",
    ]
    result = step_merge("y ~ Merge(g)", clear.assign(g=pd.cut(np.arange(16), [-1, 3, 7, 11, 15])))
    assert result.params.index[1] == "Merge(g)[T.(7, 15]]" and "(-1, 7]" in str(result.selection)


def test_identical_factors_are_named(clear):
    selection = step_merge("y ~ Merge(g) + Merge(h)", clear.assign(h=clear.g.str.upper())).selection
    assert "g and h are aliased" in str(selection)
    assert "aliased" not in str(
        step_merge("y ~ Merge(g) + Merge(h)", clear.assign(h=clear.index % 4)).selection
    )
