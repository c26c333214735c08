import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import oracle
from catmerge import CatmergeError, step_merge
from catmerge.sklearn import LevelMerger


def test_it_chooses_as_step_merge_does(data):
    X = data[["a", "x", "b"]]
    assert (
        LevelMerger().fit(X, data.y, sample_weight=data.w).groups_
        == step_merge("y ~ a + b + x", data, weights="w").selection.groups
    )
    assert (
        LevelMerger().fit(X, data.hit.map({0: "no", 1: "yes"})).groups_
        == step_merge(oracle.build("binomial", "a + b + x", data)).selection.groups
    )
    counts = LevelMerger(family=oracle.F.Poisson()).fit(X, data["count"], exposure=data.w)
    assert counts.groups_ == step_merge(oracle.build("poisson", "a + b + x", data)).selection.groups


def test_in_a_cross_validated_pipeline(data):
    encode = make_column_transformer((OneHotEncoder(drop="first"), ["a"]), remainder="passthrough")
    pipeline = make_pipeline(LevelMerger(), encode, LinearRegression())
    search = GridSearchCV(
        pipeline, {"levelmerger__criterion": ["aic", "ebic"]}, cv=3, error_score="raise"
    ).fit(data[["a", "x"]], data.y)
    expected = step_merge("y ~ a + x", data, criterion=search.best_params_["levelmerger__criterion"])
    assert search.predict(data[["a", "x"]]) == pytest.approx(expected.fittedvalues.to_numpy())


def test_names_output_and_arrays(data):
    X = data[["a_code", "x"]].rename(columns={"a_code": "it's a code"})
    merger = clone(LevelMerger(rules={"it's a code": {"max_groups": 2}})).fit(X, data.y)
    assert merger.get_feature_names_out().tolist() == list(X)
    assert pickle.loads(pickle.dumps(merger)).transform(X)["it's a code"].nunique() == 2
    assert X["it's a code"].nunique() == 6
    from_array = (
        LevelMerger(rules={0: {"max_groups": 2}})
        .set_output(transform="pandas")
        .fit_transform(X.to_numpy(), data.y)
    )
    assert list(from_array) == ["x0", "x1"]
    assert np.array_equal(pd.factorize(from_array.x0)[0], pd.factorize(merger.transform(X).iloc[:, 0])[0])


def test_new_levels_go_to_the_largest_group(data):
    merger = LevelMerger().fit(data[["a"]], data.y)
    largest = merger.transform(data[["a"]]).a.value_counts().idxmax()
    assert merger.transform(pd.DataFrame({"a": ["new", None]})).a.tolist() == [largest, largest]


def test_refusals(data):
    with pytest.raises(NotFittedError):
        LevelMerger().transform(data)
    with pytest.raises(CatmergeError, match="Did you mean 'a'"):
        LevelMerger(["aa"]).fit(data[["a"]], data.y)
    with pytest.raises(CatmergeError, match="3 classes"):
        LevelMerger().fit(data[["a"]], data.b)
