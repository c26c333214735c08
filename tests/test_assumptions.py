"""What the package takes for granted about statsmodels and patsy. A failure here says what to adapt."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf

import oracle
from catmerge._families import compat
from catmerge._families.kinds import kind_of
from catmerge._formula.formula import Formula


def test_patsy_reads_levels_and_contrast_from_a_bare_categorical():
    column = pd.Categorical(["b", "a"], ["b", "a"])
    column.contrast = patsy.Sum
    assert patsy.dmatrix("g", {"g": column}).design_info.column_names == ["Intercept", "g[S.b]"]


def test_c_returns_a_box():
    box = patsy.builtins.C([1], patsy.Sum, [1, 2])
    assert (box.data, box.contrast, box.levels) == ([1], patsy.Sum, [1, 2])


def test_statsmodels_hands_our_formula_to_patsy_and_keeps_it(data):
    formula = Formula("y ~ ignored", "y ~ f(x)", {"f": np.abs}, {"f(x)": "size"})
    model = smf.ols(formula, data)
    assert model.exog_names == ["Intercept", "size"]
    assert model.formula is formula and model.data.formula is formula


@pytest.mark.parametrize("right", ["a:b", "0 + a:x", "b + a:b:x", "0 + x + a + b"])
def test_a_model_spans_every_cell_of_each_term(data, right):
    terms = [term for term in right.split(" + ") if term != "0"]
    cells = np.hstack([patsy.dmatrix(f"0 + {term}", data) for term in terms])
    design = patsy.dmatrix(right, data)
    assert (
        np.linalg.matrix_rank(design)
        == np.linalg.matrix_rank(cells)
        == np.linalg.matrix_rank(np.c_[design, cells])
    )


def test_the_first_factor_varies_fastest_in_an_interaction(data):
    assert patsy.dmatrix("0 + b:a", data).design_info.column_names[:2] == ["b[b00]:a[a00]", "b[b01]:a[a00]"]


def test_models_hold_the_frame_its_missing_rows_and_the_callers_names(data):
    shift = 2.0  # noqa: F841
    data.loc[3, "x"], data.loc[7, "w"] = np.nan, np.nan
    model = smf.wls("y ~ I(x + shift)", data.set_axis(data.index[::-1]), weights=data.w.to_numpy())
    assert len(model.data.frame) == len(data)
    assert np.flatnonzero(~compat.fitted_rows(model, len(data))).tolist() == [3, 7]
    assert compat.captured_names(model)["shift"] == 2
    assert compat.design_info(model).column_names == model.exog_names


@pytest.mark.parametrize("kind", oracle.KINDS)
def test_row_arguments_come_back_as_given(data, kind):
    expected = {
        name: data[column].tolist()
        for name, column in oracle.KINDS[kind][2].items()
        if isinstance(column, str)
    }
    model = oracle.build(kind, "x", data)
    found = kind_of(model).row_arguments(model)
    assert {name: pytest.approx(values.tolist()) for name, values in found.items()} == expected


def test_fit_arguments_reproduce_a_fit(data):
    options = {
        "scale": "X2",
        "cov_type": "cluster",
        "cov_kwds": {"groups": data.a_code, "use_correction": False},
        "use_t": True,
    }
    first = oracle.build("poisson", "x", data).fit(**options)
    second = oracle.build("poisson", "x", data).fit(**kind_of(first.model).fit_arguments(first))
    assert (second.pvalues.tolist(), second.scale) == (first.pvalues.tolist(), first.scale)


def test_binomial_keeps_trial_counts_on_the_family_but_not_in_its_variance(data):
    family = oracle.F.Binomial()
    smf.glm("wins + losses ~ x", data, family=family)
    assert family.n.tolist() == data.trials.tolist()
    assert family.variance(np.array([0.5])).tolist() == [0.25]


def test_a_wrapper_shows_the_attributes_of_its_results(data):
    result = smf.ols("y ~ x", data).fit()
    result._results.extra = 1
    assert result.extra == 1
