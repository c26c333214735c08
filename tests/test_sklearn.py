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
from sklearn.utils.estimator_checks import parametrize_with_checks

import oracle
from catmerge import CatmergeError, step_merge
from catmerge.sklearn import LevelMerger


def test_it_chooses_as_step_merge_does(data):
    X = data[["a", "x", "b"]]
    assert (
        LevelMerger().fit(X, data.y, sample_weight=data.w).groups_
        == step_merge("y ~ a + b + x", data, weights="w", criterion="predictive").selection.groups
    )
    assert (
        LevelMerger().fit(X, data.hit.map({0: "no", 1: "yes"})).groups_
        == step_merge(oracle.build("binomial", "a + b + x", data), criterion="predictive").selection.groups
    )
    counts = LevelMerger(family=oracle.F.Poisson()).fit(X, data["count"], exposure=data.w)
    assert (
        counts.groups_
        == step_merge(oracle.build("poisson", "a + b + x", data), criterion="predictive").selection.groups
    )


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


def test_new_levels_go_to_a_typical_group():
    data, rng = oracle.one_factor(0, [0, 5, 5, 5, 10], [300, 30, 30, 30, 30])
    new, y = pd.DataFrame({"g": [99, None]}), rng.normal(data.eta)
    for unseen, label in (("typical", "1+2+3"), ("base", "0")):
        merger = LevelMerger(criterion="credible", rules={"g": {"unseen": unseen}}).fit(data[["g"]], y)
        assert merger.transform(new).g.tolist() == [label, label]


def test_refusals(data):
    with pytest.raises(NotFittedError):
        LevelMerger().transform(data)
    with pytest.raises(CatmergeError, match="Did you mean 'a'"):
        LevelMerger(["aa"]).fit(data[["a"]], data.y)
    with pytest.raises(CatmergeError, match="3 classes"):
        LevelMerger(output="effect").fit(data[["a"]], data.b)


GROUPS = {"g": [["a", "b"], ["c", "d"]]}


@parametrize_with_checks([LevelMerger()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_gaps_in_other_columns_cost_no_rows(clear):
    X = clear[["g", "x"]].assign(
        x=clear.x.mask(clear.g == "d"), h=clear.x.gt(0).map(str).mask(clear.g == "d")
    )
    assert LevelMerger(["g"]).fit(X, clear.y).groups_ == GROUPS


def test_classes_are_not_amounts():
    # Levels a and b have the same mean class, but not the same classes.
    rng, chances = (
        np.random.default_rng(0),
        {"a": [0.45, 0.1, 0.45], "b": [0.1, 0.8, 0.1], "c": [0.1, 0.8, 0.1]},
    )
    X = pd.DataFrame({"g": np.repeat(list(chances), 200)})
    y = np.array([rng.choice(3, p=chances[level]) for level in X.g])
    for target in (y, np.array(["x", "y", "z"])[y]):
        assert LevelMerger(criterion="credible").fit(X, target).groups_ == {"g": [["a"], ["b", "c"]]}
    assert LevelMerger().fit_transform(X, y).g[:200].nunique() == 1
    with pytest.raises(CatmergeError, match="600 classes.*family="):
        LevelMerger().fit(X, np.arange(600))


def test_codes_of_another_type(clear):
    codes = pd.DataFrame({"g": np.arange(16) // 4})
    with pytest.raises(CatmergeError, match="g has '0' where the fit had 0"):
        LevelMerger(["g"]).fit(codes, clear.y).transform(codes.astype(str))
    double, single = (codes + 1) / 10, ((codes + 1) / 10).astype("float32")
    for fitted, new in ((double, single), (single, double)):
        assert (
            LevelMerger(["g"]).fit(fitted, clear.y).transform(new).g.cat.codes.tolist() == [0] * 8 + [1] * 8
        )


@pytest.mark.parametrize("name", ["_target", "Q", "_rules", "Merge", "y", 3])
def test_names_do_not_matter(clear, name):
    X = clear[["g"]].rename(columns={"g": name})
    assert LevelMerger().fit(X, clear.y).groups_ == {name: GROUPS["g"]}


@pytest.mark.parametrize("target", ["y", "hit"])
def test_the_meaning_of_weights(data, target):
    X, y, repeated = data[["a", "b"]], data[target], data.index.repeat(data.n)
    assert LevelMerger().fit(X, y, np.full(400, 1 / 400)).groups_ == LevelMerger().fit(X, y).groups_
    assert LevelMerger().fit(X, y, data.n).groups_ == LevelMerger().fit(X.loc[repeated], y[repeated]).groups_


@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_frames_and_arrays_mix(clear):
    X = clear[["x", "g"]]
    by_name, by_position = LevelMerger(random_state=np.random.RandomState(0)), LevelMerger()
    labels = by_name.fit(X, clear.y).transform(X.to_numpy())[:, 1].tolist()
    assert labels == by_position.fit(X.to_numpy(), clear.y).transform(X).iloc[:, 1].tolist()
    assert labels == ["a+b"] * 8 + ["c+d"] * 8
    with pytest.raises(CatmergeError, match="columns is empty"):
        LevelMerger([]).fit(X, clear.y)


def test_hundreds_of_columns():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(1500, 600))).add_prefix("x").assign(g=rng.choice(list("abcd"), 1500))
    assert LevelMerger(criterion="credible").fit(X, 3 * (X.g > "b") + rng.normal(size=1500)).groups_ == GROUPS


def test_a_row_does_not_choose_its_own_group():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"g": rng.integers(500, size=4000).astype(str)})
    y = rng.normal(rng.normal(0, 0.5, 500)[X.g.astype(int)])
    merger = LevelMerger(output="effect")
    honest, leaky = merger.fit_transform(X[:2000], y[:2000]).g, merger.transform(X[:2000]).g
    slopes = [np.polyfit(own, y[:2000], 1)[0] for own in (honest, leaky)]
    assert slopes[0] == pytest.approx(np.polyfit(merger.transform(X[2000:]).g, y[2000:], 1)[0], abs=0.25)
    assert slopes[1] > slopes[0] + 0.5


def test_effects_are_those_of_the_predictive_model(data):
    effects = LevelMerger(output="effect", cv=None).fit_transform(data[["a"]], data.y).a
    fitted = step_merge("y ~ a", data, criterion="predictive").fittedvalues
    assert effects.tolist() == pytest.approx((fitted - data.y.mean()).tolist(), abs=1e-6)
