"""Invariance, and random formulas on random dtypes."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
from catmerge import CatmergeError, step_merge

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDS, KINDS = st.integers(0, 10**6), st.sampled_from(["wls", "poisson", "binomial", "gamma-log"])
OPTIONS = st.sampled_from(
    [
        {},
        {"criterion": "aic"},
        {"direction": "both", "criterion": "bic"},
        {"method": "ordered-lasso"},
        {"holdout": 0.3, "criterion": "aic"},
    ]
)


def groups_of(kind, right, data, options):
    return oracle.as_sets(step_merge(oracle.build(kind, right, data), **options).selection.groups)


@settings(max_examples=8)
@given(SEEDS, KINDS, OPTIONS)
def test_row_order_term_order_names_base_and_contrast(seed, kind, options):
    data, rng = oracle.simulate(seed, rows=700, levels=(24, 9), spread=0.3), np.random.default_rng(seed)
    expected = groups_of(kind, "Merge(a) + Merge(b) + x", data, options)
    names = dict(zip(sorted(set(data.a)), rng.permutation(24).tolist(), strict=True))
    changed = data.assign(a=data.a.map(names)).sample(frac=1, random_state=seed)
    found = groups_of(kind, "x + Merge(C(b, Helmert)) + Merge(C(a, Treatment(5)))", changed, options)
    assert found == {"a": {frozenset(map(names.get, group)) for group in expected["a"]}, "b": expected["b"]}


@given(
    SEEDS,
    st.sampled_from([("y", "Gaussian"), ("count", "Poisson"), ("hit", "Binomial"), ("amount", "Gamma")]),
    st.sampled_from(["ebic", "bic", "aicc"]),
)
def test_integer_weights_are_repeated_rows(seed, model, criterion):
    data = oracle.simulate(seed, rows=200, levels=(8, 4))
    options = {"family": getattr(oracle.F, model[1])(), "criterion": criterion}
    formula = f"{model[0]} ~ Merge(a, min_rows=30) + Merge(b) + x"
    weighted = step_merge(formula, data, freq_weights="n", **options).selection
    repeated = step_merge(formula, data.loc[data.index.repeat(data.n)], **options).selection
    assert (weighted.groups, weighted.value) == (repeated.groups, pytest.approx(repeated.value))


TERMS = [
    "a",
    "b",
    "x",
    "z",
    "a:x",
    "a:b",
    "b:z",
    "x:z",
    "I(x ** 2)",
    "a:b:x",
    "C(n)",
    "a:C(n)",
    "np.log(w)",
    "center(z)",
]
DTYPES = {
    "text": lambda column: column,
    "object": lambda column: column.astype(object),
    "category": lambda column: column.astype("category"),
    "string": lambda column: column.astype("string"),
    "nullable": lambda column: column.str[1:].astype("Int64"),
    "float": lambda column: column.str[1:].astype(float) / 3,
    "date": lambda column: pd.to_datetime(column.str[1:].astype(float), unit="D"),
}


@settings(max_examples=70)
@given(
    SEEDS,
    st.sampled_from(["ols", "wls", "poisson", "binomial-two-column"]),
    st.lists(st.sampled_from(TERMS), min_size=1, max_size=4, unique=True),
    st.sampled_from(["1", "0"]),
    st.sampled_from(list(DTYPES)),
    st.sampled_from(
        [{}, {"method": "exhaustive"}, {"method": "ordered"}, {"direction": "both"}, {"direction": "forward"}]
    ),
    st.booleans(),
)
def test_random_formulas_equal_a_hand_recoded_fit(seed, kind, terms, intercept, dtype, options, gaps):
    data = oracle.simulate(seed, rows=150, levels=(4, 3))
    if gaps:
        data = data.assign(a=data.a.mask(data.index % 17 == 0), x=data.x.mask(data.index % 19 == 0))
    data["a"] = DTYPES[dtype](data.a)
    right = " + ".join([intercept, *terms])
    _, left, arguments = oracle.KINDS[kind]
    try:
        result = step_merge(
            f"{left} ~ {oracle.wrap(right, 'ab')}", data, criterion="aic", **arguments, **options
        )
    except CatmergeError as error:
        assert "nothing to search" in str(error) and not re.search(r"\b[ab]\b", right)
        return
    groups = result.selection.groups
    used = data.loc[result.fittedvalues.index]
    expected = oracle.fit(
        kind,
        right.replace("C(n)", "n" if "n" in groups else "C(n)"),
        oracle.recoded(used, groups).astype(dict.fromkeys(groups, str)),
    )
    if "center" not in right or not gaps:
        assert result.fittedvalues.tolist() == pytest.approx(
            expected.fittedvalues.tolist(), rel=1e-4, abs=1e-4
        )
    assert result.selection.value == pytest.approx(oracle.textbook(result, "aic"), abs=1e-3)
