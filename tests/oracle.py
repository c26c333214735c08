"""Independent answers: simulated data, hand-recoded statsmodels fits, and plain enumeration."""

import copy
import re
import warnings
from itertools import product
from math import comb, log

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import stirling2

from catmerge import Merge  # noqa: F401  (formulas look it up here)
from catmerge._search.outcome import Outcome

F, L = sm.families, sm.families.links

# name: (builder, response, arguments; a string names a column)
KINDS = {
    "ols": (smf.ols, "y", {}),
    "wls": (smf.wls, "y", {"weights": "w"}),
    "gaussian": (
        smf.glm,
        "y",
        {"family": F.Gaussian(), "offset": "off", "freq_weights": "n", "var_weights": "w"},
    ),
    "gaussian-log": (smf.glm, "amount", {"family": F.Gaussian(L.Log())}),
    "poisson": (smf.glm, "count", {"family": F.Poisson(), "exposure": "w"}),
    "poisson-weighted": (smf.glm, "count", {"family": F.Poisson(), "offset": "off", "freq_weights": "n"}),
    "poisson-sqrt": (smf.glm, "many", {"family": F.Poisson(L.Sqrt())}),
    "poisson-identity": (smf.glm, "many", {"family": F.Poisson(L.Identity())}),
    "negative-binomial": (smf.glm, "count", {"family": F.NegativeBinomial(alpha=0.5)}),
    "binomial": (smf.glm, "hit", {"family": F.Binomial()}),
    "binomial-two-column": (smf.glm, "wins + losses", {"family": F.Binomial(), "offset": "off"}),
    "binomial-proportion": (
        smf.glm,
        "I(wins / (wins + losses))",
        {"family": F.Binomial(), "var_weights": "trials"},
    ),
    "cloglog": (smf.glm, "hit", {"family": F.Binomial(L.CLogLog())}),
    "cauchit": (smf.glm, "wins + losses", {"family": F.Binomial(L.Cauchy())}),
    "gamma-log": (smf.glm, "amount", {"family": F.Gamma(L.Log()), "var_weights": "w"}),
    "gamma": (smf.glm, "amount", {"family": F.Gamma()}),
    "inverse-gaussian": (smf.glm, "amount", {"family": F.InverseGaussian(L.Log())}),
    "tweedie": (smf.glm, "I(count * amount)", {"family": F.Tweedie(var_power=1.5)}),
    "Logit": (smf.logit, "hit", {}),
    "Probit": (smf.probit, "hit", {}),
    "Poisson": (smf.poisson, "count", {"exposure": "w"}),
}


def simulate(seed, rows=120, levels=(5, 3), spread=0.45):
    """Unbalanced factors a, b, ... with clustered effects, a confounded x, and responses of every kind."""
    rng = np.random.default_rng(seed)
    data, eta, x = {}, np.zeros(rows), rng.normal(size=rows)
    for name, count in zip("abcd", levels, strict=False):
        codes = rng.permutation(
            np.r_[
                np.tile(np.arange(count), 4),
                rng.choice(count, rows - 4 * count, p=rng.dirichlet(np.full(count, 2.0))),
            ]
        )
        data[name] = [f"{name}{code:02d}" for code in codes]
        data[f"{name}_code"] = codes
        eta += spread * rng.integers(-1, 2, count)[codes]
        x += rng.normal(size=count)[codes]
    eta += 0.15 * x
    w, trials = rng.uniform(0.5, 2, rows), rng.integers(2, 7, rows)
    chance = 1 / (1 + np.exp(-1.5 * eta))
    wins = rng.binomial(trials, chance)
    return pd.DataFrame(data).assign(
        x=x,
        z=rng.normal(size=rows),
        w=w,
        n=rng.integers(1, 4, rows),
        off=rng.normal(0, 0.2, rows),
        y=eta + rng.normal(size=rows),
        count=rng.poisson(w * np.exp(0.5 + eta)),
        many=rng.poisson(20 + 3 * eta),
        hit=rng.binomial(1, chance),
        trials=trials,
        wins=wins,
        losses=trials - wins,
        amount=rng.gamma(6, np.exp(1 + eta / 2) / 6),
    )


def build(kind, right, data):
    builder, left, arguments = KINDS[kind]
    arguments = {
        name: data[value] if isinstance(value, str) else copy.deepcopy(value)
        for name, value in arguments.items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return builder(f"{left} ~ {right}", data, **arguments)


def fit(kind, right, data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return build(kind, right, data).fit(**{"disp": False} if kind[0].isupper() else {})


def recoded(data, groups):
    """The frame with each grouped column replaced by group numbers."""
    return data.assign(
        **{
            name: data[name].map({level: f"g{g:03d}" for g, group in enumerate(own) for level in group})
            for name, own in groups.items()
        }
    )


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for i in range(len(rest)):
            yield [[items[0], *rest[i]], *rest[:i], *rest[i + 1 :]]


def labellings(n_levels):
    """Every partition, as each level's group."""
    for groups in partitions(list(range(n_levels))):
        yield tuple(next(i for i, own in enumerate(groups) if level in own) for level in range(n_levels))


def groupings(data, names):
    """Every joint grouping of some columns."""
    for choice in product(*(partitions(sorted(data[name].unique().tolist())) for name in names)):
        yield dict(zip(names, choice, strict=True))


def rank_of(result):
    return int(np.linalg.matrix_rank(result.model.exog))


def textbook(result, criterion):
    """AIC, BIC or AICc from a statsmodels fit. An estimated dispersion is deviance / n."""
    n, rank, llf = getattr(result.model, "wnobs", result.nobs), rank_of(result), result.llf
    if isinstance(getattr(result, "family", None), F.Gaussian | F.Gamma | F.InverseGaussian):
        llf = result.family.loglike(
            result.model.endog,
            result.mu,
            result.model.var_weights,
            result.model.freq_weights,
            result.deviance / n,
        )
    return (
        -2 * llf + {"aic": 2 * rank, "bic": log(n) * rank, "aicc": 2 * rank * n / (n - rank - 1)}[criterion]
    )


def extension(groups, ordered=()):
    """What the extended BIC adds to BIC."""
    total = 0.0
    for name, own in groups.items():
        k = sum(map(len, own))
        total += 1.5 * log(
            max(
                comb(k - 1, g - 1) if name in ordered else stirling2(k, g, exact=True)
                for g in range(1, len(own) + 1)
            )
        )
    return total


def enumerate_fits(kind, right, data, names):
    return [(groups, fit(kind, right, recoded(data, groups))) for groups in groupings(data, names)]


def wrap(right, names, rules=""):
    """The formula's right side with `a` written as `Merge(C(a))`."""
    return re.sub(rf"\b({'|'.join(names)})\b", rf"Merge(C(\1){rules})", right)


def no_heuristic(run):
    """In place of the heuristic search, since a good start would hide a tree that prunes too much."""
    yield Outcome.starting(run.visit(run.space.smallest))


def as_sets(groups):
    return {name: set(map(frozenset, own)) for name, own in groups.items()}


def one_factor(seed, effects, per_level):
    """A factor g with these effects, and the generator that made it."""
    codes = np.repeat(np.arange(len(effects)), per_level)
    return pd.DataFrame({"g": codes, "eta": np.asarray(effects, float)[codes]}), np.random.default_rng(seed)
