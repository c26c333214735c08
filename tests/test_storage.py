"""Stored results open in every later release. Never regenerate a fixture: add one for each new version."""

import io
import json
import pickle
import pickletools
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels
import statsmodels.api as sm

from catmerge import CatmergeError, read_groups, restore, stability, step_merge
from fixtures.v1 import write

FIXTURES = Path(__file__).parent / "fixtures"
GROUPS = [["east", "north"], ["south", None], ["west"]]

ARCHIVE = zipfile.Path(write.ARCHIVE)
EXPECTED = json.loads((ARCHIVE / "expected.json").read_bytes())
RESULTS = [name for name in EXPECTED if name not in ("stability", "merger")]


NEEDS_NUMPY_2 = pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 cannot read these arrays of NumPy 2")


def opened(name, again=False):
    """`again` saves it in today's format, and opens that."""
    found = sm.load(io.BytesIO((ARCHIVE / f"{name}.pickle").read_bytes()))
    return sm.load(io.BytesIO(pickle.dumps(found))) if again else found


def assert_holds(found, expected):
    """Later releases may add keys and columns, but change none."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    else:
        assert found == (pytest.approx(expected, rel=1e-6, abs=1e-7) if type(expected) is float else expected)


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("name", RESULTS)
def test_version_1_results_give_the_same_numbers(name, again):
    assert_holds(write.answers(opened(name, again), opened("new")), EXPECTED[name])


@pytest.mark.parametrize("name", RESULTS)
def test_version_1_exports(name):
    text = (ARCHIVE / f"{name}.json").read_text("utf-8")
    assert read_groups(text) == json.loads(text)["groups"] == read_groups(opened(name).selection.to_json())


@pytest.mark.parametrize("again", [False, True])
@NEEDS_NUMPY_2
def test_version_1_stability_transformer_and_result_without_data(again):
    new = opened("new")
    assert_holds(write.stability_answers(opened("stability", again)), EXPECTED["stability"])
    assert_holds(write.merger_answers(opened("merger", again), new), EXPECTED["merger"])
    assert_holds(write.answers(opened("without_data", again), new), EXPECTED["glm"])


@NEEDS_NUMPY_2
def test_version_1_result():
    # One is from statsmodels 0.14 and one from 0.15, which do not promise to read each other's pickles.
    result = sm.load(
        FIXTURES / f"result_v1_statsmodels_{'0.14' if statsmodels.__version__ < '0.15' else '0.15'}.pickle"
    )
    new = pd.DataFrame({"region": ["north", None, "west"], "x": 1.0})
    assert result.predict(new).tolist() == pytest.approx([2, 12, 22])
    selection = result.selection
    assert selection.groups == {"region": GROUPS}
    assert "proved optimal" in str(selection) and selection.value == pytest.approx(
        selection.by_size["value"].min()
    )
    assert selection.table().effect.tolist() == pytest.approx([0, 0, 10, 20, 10])
    assert selection.transform(new).region.tolist() == ["east+north", "south+missing", "west"]
    assert step_merge(result, criterion="aic").selection.groups == selection.groups
    assert stability(result, 2).terms["np.log(x)"] == 1


def test_version_1_json():
    assert list(read_groups(FIXTURES / "groups_v1.json")["region"].values()) == GROUPS


def test_pickles_name_nothing_private(data):
    saved = pickle.dumps(
        step_merge("count ~ Merge(a, min_rows=5) + abs(x)", data, family=sm.families.Poisson())
    )
    texts = {argument for _, argument, _ in pickletools.genops(saved) if isinstance(argument, str)}
    assert {text for text in texts if text.startswith("catmerge")} == {"catmerge"}
    assert len(sm.load(io.BytesIO(saved)).selection.table()) == 6


@pytest.mark.parametrize("n", [400, 6000])
@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("contrast", ["Treatment", "Diff"])
@pytest.mark.parametrize("is_held_out", [False, True])
def test_a_group_keeps_its_place_when_the_fitted_rows_lack_its_first_level(n, dtype, contrast, is_held_out):
    rng = np.random.default_rng(0)
    level = rng.choice(["b", "c", "d"], n)
    level[0] = "a" if is_held_out else level[0]
    y = pd.Series(level).map({"a": 9, "b": 0, "c": 4, "d": 9}) + rng.normal(size=n)
    data = pd.DataFrame({"level": pd.Series(level, dtype=dtype), "y": y})
    formula = f"y ~ Merge(C(level, {contrast}), [['a', 'd'], ['b'], ['c']])"
    result = step_merge(formula, data, **({"holdout": 0.5, "random_state": 4} if is_held_out else {}))
    fitted = data.loc[result.fittedvalues.index]
    assert "a" not in set(fitted.level)
    assert result.params.iloc[1] == pytest.approx(-9, abs=0.5)
    reopened = sm.load(io.BytesIO(pickle.dumps(result)))
    assert reopened.predict(fitted).tolist() == pytest.approx(result.fittedvalues.tolist())


def test_later_versions_are_refused():
    with pytest.raises(CatmergeError, match="format version 3.*Upgrade"):
        restore("selection", 3, {})
    with pytest.raises(CatmergeError, match="format version 3.*Upgrade"):
        read_groups('{"format": "catmerge", "version": 3, "groups": {}}')
    with pytest.raises(CatmergeError, match="not written by"):
        read_groups("{}")
