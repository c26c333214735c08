"""Models other than GLMs: how to simulate each from a linear predictor, and how to fit it."""

import warnings

import numpy as np
import pandas as pd
import statsmodels
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import softmax
from statsmodels.miscmodels.ordinal_model import OrderedModel

from catmerge import Merge, step_merge  # noqa: F401  (formulas look Merge up here)

# Before 0.15, some models look for a formula's names in statsmodels' own frame unless told otherwise.
SCOPE = {"eval_env": 2} if statsmodels.__version__ < "0.15" else {}


def with_responses(data, eta, rng):
    """A response of each kind. Under every model, the true coefficients are those of `eta`."""
    n, eta = len(data), np.asarray(eta)
    firm = rng.permutation(n) // 4
    shared = rng.normal(0, 0.5, n)[firm]
    time, end = rng.exponential(np.exp(-eta)), rng.exponential(3, n)
    chances = softmax(np.column_stack([0 * eta, eta, -eta / 2]), axis=1)
    return data.assign(
        firm=firm,
        time=np.minimum(time, end),
        died=1 * (time < end),
        visits=rng.poisson(rng.gamma(2, np.exp(eta))),
        choice=(rng.random(n)[:, None] > chances.cumsum(axis=1)).sum(axis=1),
        grade=pd.cut(
            rng.logistic(eta), [-np.inf, -1, 0, 1.5, np.inf], labels=["poor", "fair", "good", "best"]
        ),
        score=rng.normal(eta + shared),
        wild=eta + rng.standard_t(3, n),
    )


def _ragged(right, d, ties):
    """Tied times, strata, late entry and an offset."""
    d = d.assign(time=np.ceil(d.time * 10))
    entry = np.where(d.index % 3 == 0, d.time // 2 + 0.5, 0) * (d.time > 1)
    offset = 0.1 * np.cos(np.arange(len(d)))
    return smf.phreg(
        f"time ~ {right}",
        d,
        status=d.died.to_numpy(),
        entry=entry,
        strata=(d.firm % 2).to_numpy(),
        offset=offset,
        ties=ties,
        **SCOPE,
    )


LIKELIHOODS = {
    "cox": lambda right, d: smf.phreg(f"time ~ {right}", d, status=d.died.to_numpy(), **SCOPE),
    "cox-breslow": lambda right, d: _ragged(right, d, "breslow"),
    "cox-efron": lambda right, d: _ragged(right, d, "efron"),
    "negative-binomial": lambda right, d: smf.negativebinomial(f"visits ~ {right}", d),
    "multinomial": lambda right, d: smf.mnlogit(f"choice ~ {right}", d),
    "ordinal": lambda right, d: OrderedModel.from_formula(f"grade ~ {right}", d, distr="logit", **SCOPE),
    "ordinal-probit": lambda right, d: OrderedModel.from_formula(f"grade ~ {right}", d, **SCOPE),
}
ESTIMATED = {
    "gee": lambda right, d: smf.gee(
        f"score ~ {right}", "firm", d, cov_struct=sm.cov_struct.Exchangeable(), **SCOPE
    ),
    "mixed": lambda right, d: smf.mixedlm(f"score ~ {right}", d, groups="firm", **SCOPE),
    "robust": lambda right, d: smf.rlm(f"wild ~ {right}", d),
    "quantile": lambda right, d: smf.quantreg(f"wild ~ {right}", d),
}
MODELS = LIKELIHOODS | ESTIMATED


def fit(kind, right, data):
    options = {"method": "newton", "disp": False} if kind in LIKELIHOODS else {}
    options |= {"method": "bfgs", "gtol": 1e-9, "maxiter": 500} if kind == "negative-binomial" else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return MODELS[kind](right, data).fit(**options)


def flat(values):
    return np.ravel(np.asarray(values), order="F")


# Scenarios, as in scenarios.py.


def _searched(kind, rng, spread, **options):
    g, effects = np.repeat(np.arange(20), 30), rng.normal(size=20)
    data = pd.DataFrame({"g": g, "x": rng.normal(effects[g])})
    data = with_responses(data, spread * effects[g] + 0.2 * data.x, rng)
    return step_merge(MODELS[kind]("Merge(g) + x", data), **options), spread * effects


def splits_noise(kind):
    return lambda rng, **options: len(_searched(kind, rng, 0, **options)[0].selection.groups["g"]) > 1


def _covers(result, place, value):
    return abs(flat(result.params)[place] - value) <= 1.96 * flat(result.bse)[place]


def covers_covariate(kind):
    def run(rng, **options):
        result, _ = _searched(kind, rng, 0.5, **options)
        return _covers(result, result.model.exog.shape[1] - 1, 0.2)

    return run


def covers_groups(kind):
    def run(rng, **options):
        result, effects = _searched(kind, rng, 0.7, **options)
        base, *others = (effects[group].mean() for group in result.selection.groups["g"])
        first = result.model.exog.shape[1] - 1 - len(others)
        return np.mean([_covers(result, first + i, own - base) for i, own in enumerate(others)] or [np.nan])

    return run


EACH = ["cox", "negative-binomial", "multinomial", "ordinal", *ESTIMATED]
