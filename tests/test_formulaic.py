"""Given groups and cuts in formulaic's formulas."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from formulaic.errors import FactorEvaluationError

from catmerge import Merge, step_merge

SEEN = {"Merge": Merge}


@pytest.fixture
def rows():
    return pd.DataFrame({"g": list("abcdab"), "x": [1, 5, 9, 2, 5.5, 30]}, index=[9, 7, 5, 3, 1, 0])


@pytest.mark.parametrize("output", ["pandas", "sparse"])
@pytest.mark.parametrize("criterion", ["bic", "aic"])
def test_a_chosen_formula_gives_the_same_fit(data, output, criterion):
    formula = "y ~ Merge(C(a), base='largest') + Merge(x, bins=8) + Merge((a, b), name='cells')"
    result = step_merge(formula, data, criterion=criterion)
    y, exog = model_matrix(str(result.selection.formula), data, context=SEEN, output=output)
    y, exog = (own.toarray() if output == "sparse" else own.to_numpy(float) for own in (y, exog))
    np.testing.assert_allclose(exog @ np.linalg.lstsq(exog, y[:, 0], rcond=None)[0], result.fittedvalues)


@pytest.mark.parametrize(
    ("term", "columns"),
    [
        ("Merge(g, [['b', 'c']])", [[0, 1, 1, 0, 0, 1], [0, 0, 0, 1, 0, 0]]),
        ("Merge(g, [['b', 'c']], base='c')", [[1, 0, 0, 0, 1, 0], [0, 0, 0, 1, 0, 0]]),
        ("Merge(C(g, Treatment('c')), [['b', 'c']])", [[1, 0, 0, 0, 1, 0], [0, 0, 0, 1, 0, 0]]),
        ("Merge(C(g, levels=list('dcba')), [['b', 'c']])", [[0, 1, 1, 0, 0, 1], [1, 0, 0, 0, 1, 0]]),
        ("Merge(C(g, Sum), [['b', 'c']])", [[1, 0, 0, -1, 1, 0], [0, 1, 1, -1, 0, 1]]),
        ("Merge(x, bins=[5, 10])", [[0, 0, 1, 0, 1, 0], [0, 0, 0, 0, 0, 1]]),
        ("Merge(x, bins=2)", [[0, 0, 1, 0, 1, 1]]),
    ],
)
def test_new_rows_are_coded_as_the_fit_was(rows, term, columns):
    design = model_matrix(term, rows, context=SEEN)
    assert design.to_numpy()[:, 1:].T.tolist() == columns
    spec = pickle.loads(pickle.dumps(design.model_spec))
    assert spec.get_model_matrix(rows.iloc[4:], context=SEEN).equals(design.iloc[4:])


def test_missing_and_unseen_levels(rows):
    gappy, new = rows.assign(g=rows.g.mask(rows.x == 9)), pd.DataFrame({"g": ["z"]})
    assert model_matrix("Merge(g, [['a', 'b']])", gappy, context=SEEN).index.tolist() == [9, 7, 3, 1, 0]
    design = model_matrix("Merge(g, [['d', None]], unseen='base')", gappy, context=SEEN)
    assert design.iloc[:, -1].tolist() == [0, 0, 1, 1, 0, 0]
    assert design.model_spec.get_model_matrix(new, context=SEEN).to_numpy().tolist() == [[1, 0, 0]]
    with pytest.raises(FactorEvaluationError, match="'z', which the fit never saw"):
        model_matrix("Merge(g)", rows, context=SEEN).model_spec.get_model_matrix(new, context=SEEN)


def test_a_contrast_matrix_is_refused(rows):
    with pytest.raises(FactorEvaluationError, match="a row or a score for each level"):
        model_matrix("Merge(C(g, [[0], [1], [2], [3]]), [['a', 'b']])", rows, context=SEEN)


@pytest.mark.skipif(formulaic.__version__ < "1.2", reason="formulaic reads other frames from 1.2 on")
@pytest.mark.parametrize("term", ["Merge(g, [['b', 'c']], base='c')", "Merge(C(g), [['b', 'c']], base='c')"])
def test_columns_that_come_through_narwhals_as_in_glum(rows, term):
    design = model_matrix(term, rows, context=SEEN, materializer="narwhals", output="numpy")
    assert np.asarray(design)[:, 1].tolist() == [1, 0, 0, 0, 1, 0]
