"""The Merge term by itself."""

import numpy as np
import pandas as pd
import pytest
from patsy import PatsyError, build_design_matrices, dmatrix

import catmerge
import oracle
from catmerge import Merge  # noqa: F401

SHAPES = ["{}", "0 + {}", "{}:x", "{} * b", "{}:b", "b / {}", "x + {} * x"]
BACKWARDS = [f"a{i:02d}" for i in reversed(range(6))]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "inner",
    [
        "C(a)",
        "a",
        "C(a_code)",
        "C(a, Sum)",
        "C(a, Helmert)",
        "C(a, Poly)",
        "C(a, Treatment('a02'))",
        "C(a, Treatment(3))",
        "C(a, Sum('a01'))",
        "C(a, levels=BACKWARDS)",
        "C(a, np.eye(6)[:, 1:])",
    ],
)
def test_unsearched_it_is_c(data, shape, inner):
    ours, theirs = dmatrix(shape.format(f"Merge({inner})"), data), dmatrix(shape.format(inner), data)
    assert np.array_equal(ours, theirs)
    assert [
        name.replace(f"Merge({inner})", inner) for name in ours.design_info.column_names
    ] == theirs.design_info.column_names


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("contrast", ["Treatment", "Sum", "Diff"])
@pytest.mark.parametrize("merge", ["Merge", "catmerge.Merge"])
def test_groups_equal_a_hand_recoded_column(data, shape, contrast, merge):
    groups = [["a00", "a03"], ["a01"], ["a02", "a04", "a05"]]
    ours = dmatrix(shape.format(f"{merge}(C(a, {contrast}), {groups[::-1]})"), data)
    assert np.array_equal(
        ours, dmatrix(shape.format(f"C(a, {contrast})"), oracle.recoded(data, {"a": groups}))
    )
    assert np.array_equal(build_design_matrices([ours.design_info], data[7:8])[0], ours[7:8])


def suffixes(term, data):
    return [name[name.rindex("[") :] for name in dmatrix(term, data).design_info.column_names[1:]]


def test_labels_and_reference(data):
    assert suffixes("Merge(b, {'far': ['b02', 'b01']})", data) == ["[T.far]"]
    assert suffixes("Merge(C(b, Treatment('b02')), [['b01', 'b02']])", data) == ["[T.b00]"]
    assert suffixes("Merge(b, base='b01')", data) == ["[T.b00]", "[T.b02]"]


def test_missing_and_unseen():
    data = pd.DataFrame({"g": ["a", "b", None, "b"]})
    assert len(dmatrix("Merge(g)", data)) == 3
    assert suffixes("Merge(g, missing='level')", data) == ["[T.b]", "[T.missing]"]
    assert suffixes("Merge(g, [['b', None]])", data) == ["[T.b+missing]"]
    new = pd.DataFrame({"g": ["b", "z"]})
    built = {
        unseen: build_design_matrices([dmatrix(f"Merge(g, unseen='{unseen}')", data).design_info], new)[0]
        for unseen in ("nan", "base")
    }
    assert built["nan"].tolist() == [[1, 1]]
    assert built["base"].tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("Merge(b, [['b00', 'b0l']])", "'b0l', which is no level of b. Did you mean"),
        ("Merge(b, [['b00', 'b01'], ['b01', 'b02']])", "lists 'b01' of b twice"),
        ("Merge(b, ['b00', 'b01'])", "list of lists"),
        ("Merge(b, unseen='nam')", "Did you mean 'nan'"),
        ("Merge(b, levels=['b00'])", r"Put it inside: Merge\(C\(x, levels="),
        ("Merge(C(b, levels=['b00', 'b01']))", "levels= does not list"),
        ("Merge(C(b, np.eye(3)[:, 1:]), [['b00', 'b01']])", "contrast matrix of b"),
    ],
)
def test_refusals(data, term, message):
    with pytest.raises(PatsyError, match=message):
        dmatrix(term, data)


def test_every_public_name_exists():
    assert all(getattr(catmerge, name) for name in catmerge.__all__)
