"""Other learners, untuned. Each fits a task's training rows, and returns its predictor and its size.

A predictor gives the rate at unit exposure. A learner raises ImportError if it is not installed.
"""

import numpy as np
import pandas as pd
from scipy.special import expit


def _columns(task, train):
    """Factors as categories, and coordinates in place of a map."""
    factors = [name for name in task.factors.split() if name not in task.maps]
    numbers = [*task.banded.split(), *task.linear.split(), *(["long", "lat"] if task.maps else [])]
    return factors, numbers, lambda rows: rows[factors + numbers].astype(dict.fromkeys(factors, str))


def _rate_and_weight(task, train):
    exposure = train[task.exposure] if task.exposure else None
    return (train.y if exposure is None else train.y / exposure), exposure


def ebm(task, train):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    factors, numbers, select = _columns(task, train)
    types = ["nominal"] * len(factors) + ["continuous"] * len(numbers)
    options = {"interactions": 0, "outer_bags": 2, "n_jobs": 1, "feature_types": types}
    if task.family == "Binomial":
        model = ExplainableBoostingClassifier(**options).fit(select(train), train.y)
        predict = lambda rows: model.predict_proba(select(rows))[:, 1]
    else:
        objective = "poisson_deviance" if task.exposure else "rmse"
        model = ExplainableBoostingRegressor(objective=objective, **options)
        model.fit(select(train), *_rate_and_weight(task, train))
        predict = lambda rows: model.predict(select(rows))
    return predict, sum(len(own) - 2 for own in model.term_scores_)


def boosting(task, train):
    from sklearn import ensemble
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder, TargetEncoder

    factors, _, select = _columns(task, train)
    few = [name for name in factors if train[name].nunique() < 250]  # the most that it takes as categories
    is_binary = task.family == "Binomial"
    encode = make_column_transformer(
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan), few),
        (TargetEncoder(target_type="binary" if is_binary else "continuous"), sorted(set(factors) - set(few))),
        remainder="passthrough",
    )
    options = {
        "early_stopping": True,
        "max_iter": 1000,
        "categorical_features": list(range(len(few))) or None,
    }
    if is_binary:
        model = make_pipeline(encode, ensemble.HistGradientBoostingClassifier(random_state=0, **options))
        model.fit(select(train), train.y)
        return lambda rows: model.predict_proba(select(rows))[:, 1], None
    loss, (rate, weight) = "poisson" if task.exposure else "squared_error", _rate_and_weight(task, train)
    model = make_pipeline(
        encode, ensemble.HistGradientBoostingRegressor(loss=loss, random_state=0, **options)
    )
    model.fit(select(train), rate, histgradientboostingregressor__sample_weight=weight)
    return lambda rows: model.predict(select(rows)), None


def mixed_model(task, train):
    import gpboost

    factors, is_binary = task.factors.split(), task.family == "Binomial"
    likelihood = "bernoulli_logit" if is_binary else "gaussian"
    model = gpboost.GPModel(group_data=train[factors], likelihood=likelihood, num_parallel_threads=1)
    model.fit(train.y.to_numpy(float), X=np.ones((len(train), 1)))

    def predict(rows):
        found = model.predict(
            group_data_pred=rows[factors], X_pred=np.ones((len(rows), 1)), predict_response=False
        )
        return expit(found["mu"]) if is_binary else found["mu"]

    return predict, sum(train[factors].nunique())


def binning(task, train):
    from optbinning import BinningProcess
    from sklearn.linear_model import LogisticRegression

    factors, numbers, _ = _columns(task, train)
    select = lambda rows: rows[factors + numbers].astype(dict.fromkeys(factors, object))
    process = BinningProcess(factors + numbers, categorical_variables=factors)
    evidence = lambda rows: pd.DataFrame(process.transform(select(rows), metric_missing="empirical"))
    process.fit(select(train), train.y)
    model = LogisticRegression(max_iter=1000).fit(evidence(train), train.y)
    return lambda rows: model.predict_proba(evidence(rows))[:, 1], int(process.summary().n_bins.sum())
