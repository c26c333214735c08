"""Simulations with a known truth, which judge the defaults both ways: what they invent and what they miss.

A scenario draws one data set, calls step_merge and says whether the event of interest happened. "SE" is
the standard error of one level's mean.
"""

import numpy as np
import pandas as pd
import statsmodels
import statsmodels.api as sm

from catmerge import step_merge

F = sm.families


def family_of(name):
    return {
        None: None,
        "Gamma": F.Gamma(F.links.Log()),
        "NegativeBinomial": F.NegativeBinomial(alpha=0.5),
        "Tweedie": F.Tweedie(var_power=1.5),
        "Probit": F.Binomial(F.links.Probit()),
        "Poisson": F.Poisson(),
        "Binomial": F.Binomial(),
    }[name]


def draw(rng, family, eta):
    """A response with unit variance, or with the family's own, around a linear predictor."""
    if family is None:
        return rng.normal(eta)
    mean = family_of(family).fitted(eta)
    if family == "Tweedie":
        return rng.gamma(rng.poisson(2 * np.sqrt(mean)) + 1e-12, np.sqrt(mean) / 2)
    if family == "Gamma":
        return rng.gamma(2, mean / 2)
    if family in ("Binomial", "Probit"):
        return rng.binomial(1, mean)
    return rng.poisson(mean if family == "Poisson" else rng.gamma(2, mean / 2))


def rows_of(levels, per_level):
    return np.repeat(np.arange(levels), per_level)


def search(data, right="Merge(g)", family=None, **options):
    return step_merge(f"y ~ {right}", pd.DataFrame(data), family=family_of(family), progress=False, **options)


def groups_of(result, name="g"):
    return sorted(map(sorted, result.selection.groups[name]))


def truth_of(effects):
    return sorted(np.flatnonzero(effects == value).tolist() for value in np.unique(effects))


# Noise: is the factor split?


def noise(levels, per_level, errors=None, family=None, right="Merge(g)"):
    def run(rng, **options):
        g = rows_of(levels, per_level)
        y = draw(rng, family, np.zeros(len(g))) if errors is None else errors(rng, len(g))
        x = rng.normal(size=len(g)) + rng.normal(size=levels)[g]
        return len(groups_of(search({"g": g, "x": x, "y": y}, right, family, **options))) > 1

    return run


def noisy_small_levels(rng, **options):
    g = rows_of(40, [5] * 10 + [50] * 30)
    return len(groups_of(search({"g": g, "y": rng.normal(0, np.where(g < 10, 3, 1))}, **options))) > 1


def sampling_weights(family):
    def run(rng, **options):
        g = rows_of(30, 40)
        weights = {"var_weights" if family else "weights": rng.lognormal(0, 1, len(g))}
        data = {"g": g, "y": draw(rng, family, np.zeros(len(g)))}
        return len(groups_of(search(data, family=family, **weights, **options))) > 1

    return run


def clustered(cov_type, family=None, crossed=False):
    def run(rng, **options):
        g = rows_of(20, 50)
        firm = (np.arange(1000) + 5) // 10 % 47 if crossed else np.arange(1000) // 10
        data = {"g": g, "y": draw(rng, family, rng.normal(size=100)[firm])}
        own = cov_type if statsmodels.__version__ >= "0.15" else "cluster"
        return (
            len(groups_of(search(data, family=family, cov_type=own, cov_kwds={"groups": firm}, **options)))
            > 1
        )

    return run


def beside_real_factors(family):
    def run(rng, **options):
        g = rng.integers(20, size=3000)
        a, b = ((g + rng.integers(6, size=3000)) % levels for levels in (20, 7))
        y = draw(rng, family, rng.normal(0, 0.5, 20)[a] + 0.5 * (b > 3))
        result = search({"g": g, "a": a, "b": b, "y": y}, "Merge(g) + Merge(a) + Merge(b)", family, **options)
        return len(groups_of(result)) > 1

    return run


def common_slope(rng, **options):
    g, x = rows_of(15, 30), rng.normal(size=450)
    return len(groups_of(search({"g": g, "x": x, "y": rng.normal(x)}, "Merge(g):x", **options))) > 1


def banded(family, base, tail=0.0):
    """A real step at 0. Whether there is a further cut; or, with a real step in the tail, one near that."""

    def run(rng, **options):
        x = rng.normal(size=3000)
        data = {"x": x, "y": draw(rng, family, base + 1.2 * (x > 0) + tail * (x > 2.2))}
        cuts = search(data, "Merge(x, bins=True)", family, **options).selection.cuts["x"]
        return any(1.8 < cut < 2.6 if tail else abs(cut) > 0.4 for cut in cuts)

    return run


def bands_along(curve, is_met, family=None):
    """The effect is a curve over a number between 0 and 1. `is_met` judges the cuts."""

    def run(rng, **options):
        x = rng.uniform(size=3000)
        result = search({"x": x, "y": draw(rng, family, curve(x))}, "Merge(x, bins=True)", family, **options)
        return is_met(np.array(result.selection.cuts["x"]))

    return run


def stairs(count, height):
    return lambda x: height * np.floor(count * x)


def grid(side):
    across = [(i, i + 1) for i in range(side**2) if (i + 1) % side]
    return across + [(i, i + side) for i in range(side**2 - side)]


SMALL_MAP, LARGE_MAP = grid(8), grid(24)
UNEVEN = np.geomspace(2, 400, 40).astype(int)
NOISE = {
    "3 levels x 3 rows": noise(3, 3),
    "6 x 4": noise(6, 4),
    "50 x 5": noise(50, 5),
    "1,000 x 20": noise(1000, 20),
    "t(3) errors": noise(50, 10, lambda rng, n: rng.standard_t(3, n)),
    "lognormal errors": noise(50, 10, lambda rng, n: rng.lognormal(size=n)),
    "one event a level, Poisson": noise(50, 20, lambda rng, n: rng.poisson(0.05, n), "Poisson"),
    "one event a level, binomial": noise(50, 50, lambda rng, n: rng.binomial(1, 0.02, n), "Binomial"),
    "overdispersed counts": noise(50, 20, lambda rng, n: rng.poisson(rng.gamma(1, 2, n)), "Poisson"),
    "small levels with 3 times the s.d.": noisy_small_levels,
    "sampling weights, linear": sampling_weights(None),
    "sampling weights, logistic": sampling_weights("Binomial"),
    "cluster": clustered("cluster"),
    "cluster-jk": clustered("cluster-jk"),
    "cluster-crv3": clustered("cluster-crv3"),
    "clusters across levels, logistic": clustered("cluster", "Binomial", crossed=True),
    "2 levels": noise(2, 30),
    "levels of 2 to 400 rows": noise(40, UNEVEN),
    "levels of 2 to 400 rows, lognormal": noise(40, UNEVEN, lambda rng, n: rng.lognormal(size=n)),
    "levels of 2 to 400 rows, rare events": noise(40, UNEVEN, lambda rng, n: rng.poisson(0.05, n), "Poisson"),
    **{name: noise(30, 20, family=name) for name in ("Gamma", "NegativeBinomial", "Tweedie", "Probit")},
    "a confounded covariate": noise(30, 10, right="Merge(g) + x"),
    "beside two confounded real factors": beside_real_factors(None),
    "the same, logistic": beside_real_factors("Binomial"),
    "an interaction": noise(15, 30, right="Merge(g) * x"),
    "a common slope": common_slope,
    "an order, Poisson": noise(40, 25, family="Poisson", right="Merge(g, ordered=True)"),
    "bands beside a real step": banded(None, 0),
    "the same, rare counts": banded("Poisson", -3.5),
    "the same, rare defaults": banded("Binomial", -3.5),
    "a map": noise(64, 10, right="Merge(g, neighbors=SMALL_MAP)"),
}

# Where steps are close to a trend, or a trend has a flat part, alpha does not bound a needless cut.
NEEDLESS = {
    "beside one step of 6 SE": bands_along(stairs(2, 0.23), lambda cuts: len(cuts) > 1),
    "beside two steps of 6 SE": bands_along(stairs(3, 0.27), lambda cuts: len(cuts) > 2),
    "beside four steps of 5 SE": bands_along(stairs(5, 0.29), lambda cuts: len(cuts) > 4),
    "in the flat half before a slope": bands_along(
        lambda x: 2.5 * np.maximum(x - 0.5, 0), lambda cuts: any(cuts < 0.4)
    ),
}


# Structure: is it found?


def planted(effects, per_level=20, family=None, information=1.0, is_found=None):
    """`effects` are in SE, and `information` is what one row has about them."""

    def run(rng, **options):
        g = rows_of(len(effects), per_level)
        y = draw(rng, family, effects[g] / np.sqrt(information * np.min(per_level)))
        found = groups_of(search({"g": g, "y": y}, family=family, **options))
        return is_found(found) if is_found else found == truth_of(effects)

    return run


def apart(levels, count, distance):
    effects = distance * (np.arange(levels) < count)
    return planted(effects, is_found=lambda found: list(range(count)) in found)


def person_time(ratio):
    def run(rng, **options):
        g = rng.integers(6, size=2000)
        time = rng.exponential(np.where(g < 3, 1, 1 / ratio))
        end = rng.uniform(0, 0.4, 2000)  # about a fifth of the times end in an event
        data = {"g": g, "y": 1 * (time < end)}
        result = search(data, "Merge(g, ordered=True)", "Poisson", exposure=np.minimum(time, end), **options)
        return len(groups_of(result)) > 1

    return run


def city(rng, **options):
    g = rng.integers(576, size=120_000)
    row, column = rng.integers(19, size=2)
    inside = {24 * i + j for i in range(row, row + 6) for j in range(column, column + 6)}
    y = rng.poisson(0.125 * np.where(np.isin(g, list(inside)), 1.6, 1))
    zones = groups_of(search({"g": g, "y": y}, "Merge(g, neighbors=LARGE_MAP)", "Poisson", **options))
    return max(len(inside & set(zone)) / len(inside | set(zone)) for zone in zones) >= 0.7


def five_terms(rng, **options):
    data = pd.DataFrame(rng.normal(size=(100, 200))).add_prefix("x")
    true = set(rng.choice(data.columns, 5, replace=False))
    y = rng.normal(data[sorted(true)].sum(axis=1))
    found = set(search(data.assign(y=y), "1", scope=list(data), **options).selection.added)
    return true <= found and len(found) <= 6


def confounded_groups(rng, **options):
    """The share of the two factors that are grouped exactly."""
    g = rng.integers(24, size=3000)
    h, x = (g + rng.integers(5, size=3000)) % 12, rng.normal(g % 3)
    y = rng.normal(1.2 * (g % 3) + (h < 6) + x)
    result = search({"g": g, "h": h, "x": x, "y": y}, "Merge(g) + Merge(h) + x", **options)
    return np.mean(
        [
            groups_of(result) == truth_of(np.arange(24) % 3),
            groups_of(result, "h") == truth_of(np.arange(12) < 6),
        ]
    )


def steps_in_an_order(rng, **options):
    g = rows_of(30, 20)
    result = search({"g": g, "y": rng.normal(1.5 * (g // 10))}, "Merge(g, ordered=True)", **options)
    return groups_of(result) == truth_of(np.arange(30) // 10)


def slope_groups(rng, **options):
    g, dose = rows_of(15, 30), rng.uniform(0, 4, 450)
    data = {"g": g, "dose": dose, "y": rng.normal(rng.normal(0, 2, 15)[g] + 1.5 * (g % 3) * dose)}
    return groups_of(search(data, "C(g) + dose:Merge(g)", **options)) == truth_of(np.arange(15) % 3)


def four(levels):
    return 10.0 * (np.arange(levels) % 4) - 15


FOUND = {
    "one level 7 SE from 149": apart(150, 1, 7.0),
    "one level 8 SE from 999": apart(1000, 1, 8.0),
    "five of 150 levels, 7 SE away": apart(150, 5, 7.0),
    "four groups 10 SE apart, 30 levels": planted(four(30)),
    "four groups 10 SE apart, 150 levels": planted(four(150)),
    "two groups 3 s.d. apart, 6 x 4": planted(6.0 * (np.arange(6) % 2), 4, is_found=lambda own: len(own) > 1),
    "person-time, rate ratio 2": person_time(2),
    "person-time, rate ratio 1.5": person_time(1.5),
    "a city on a map": city,
    "five terms among 200, on 100 rows": five_terms,
    "four groups, levels of 20 to 400 rows": planted(four(40), np.geomspace(20, 400, 40).astype(int)),
    "four groups, Poisson": planted(four(40), 400, "Poisson", 0.6),
    "four groups, logistic": planted(four(40), 800, "Binomial", 0.2),
    "four groups, Gamma": planted(four(40), 100, "Gamma", 2),
    "each of two confounded factors": confounded_groups,
    "two steps in an order": steps_in_an_order,
    "a step in the last 1.4% of a number, Poisson": banded("Poisson", -1.5, 1.3),
    "five bands 5 SE apart, none lost": bands_along(stairs(5, 0.29), lambda cuts: len(cuts) >= 4),
    "a logistic trend, in five bands or more": bands_along(
        lambda x: 3.5 * x - 3, lambda cuts: len(cuts) >= 4, "Binomial"
    ),
    "three slope groups among 15 baselines": slope_groups,
}


# Intervals: do they cover?


def covers(result, name, value):
    low, high = result.conf_int().loc[name]
    return low <= value <= high


def covariate(spread, family=None, overdispersed=False, **fixed):
    def run(rng, **options):
        g, effects = rows_of(40, 20), rng.normal(size=40)
        x = rng.normal(2 * effects[g] * (spread > 0))
        eta = spread * effects[g] / np.sqrt(20) + 0.1 * x
        y = rng.poisson(rng.gamma(1, 4 * np.exp(eta))) if overdispersed else draw(rng, family, eta)
        return covers(search({"g": g, "x": x, "y": y}, "Merge(g) + x", family, **fixed, **options), "x", 0.1)

    return run


def group_means(levels, effects_of, family=None, right="Merge(g)", **fixed):
    """The share of the chosen groups whose interval covers, if there are any."""

    def run(rng, **options):
        g, effects = rows_of(levels, 20), effects_of(rng, levels) / np.sqrt(20)
        effects = np.clip(effects, -3, 3) if family else effects
        result = search({"g": g, "y": draw(rng, family, effects[g])}, right, family, **fixed, **options)
        base, *others = (effects[group].mean() for group in result.selection.groups["g"])
        shares = [
            covers(result, name, own - base)
            for name, own in zip(result.params.index[1:], others, strict=True)
        ]
        return np.mean(shares) if shares else np.nan

    return run


def joint_test(rng, **options):
    """Whether the test of all the true group differences at once accepts them."""
    g, effects = rows_of(30, 20), rng.normal(0, 3 / np.sqrt(20), 30)
    result = search({"g": g, "y": rng.normal(effects[g])}, **options)
    base, *others = (effects[group].mean() for group in result.selection.groups["g"])
    restriction = np.eye(len(result.params))[1:], np.array(others) - base
    return result.wald_test(restriction, scalar=True).pvalue > 0.05 if others else np.nan


def weighted_covariate(rng, **options):
    g, x = rows_of(20, 40), rng.normal(size=800)
    data = {"g": g, "x": x, "y": rng.normal(g % 2 + 0.1 * x)}
    return covers(search(data, "Merge(g) + x", weights=rng.lognormal(0, 1, 800), **options), "x", 0.1)


SPREADS = {
    "s.d. 2 SE": lambda rng, n: rng.normal(0, 2, n),
    "s.d. 4 SE": lambda rng, n: rng.normal(0, 4, n),
    "t(2)": lambda rng, n: rng.standard_t(2, n),
}
COVERED = {
    **{f"a covariate, effects of {spread} SE": covariate(spread) for spread in (1, 2, 4)},
    "a covariate, with holdout": covariate(2, holdout=0.5),
    "a covariate, by BIC": covariate(2, criterion="bic"),
    "a covariate, logistic": covariate(3, "Binomial"),
    "a covariate, overdispersed Poisson": covariate(0, "Poisson", overdispersed=True),
    "a covariate, sampling weights": weighted_covariate,
    **{
        f"groups, {name}, {levels} levels": group_means(levels, own)
        for name, own in SPREADS.items()
        for levels in (30, 150)
    },
    "groups, Poisson": group_means(50, SPREADS["s.d. 2 SE"], "Poisson"),
    **{
        f"groups along {name}": group_means(60, own, right="Merge(g, ordered=True)")
        for name, own in {
            "a weak trend": lambda rng, n: np.linspace(0, 2, n),
            "a strong trend": lambda rng, n: np.linspace(0, 8, n),
        }.items()
    },
    "groups, by AIC": group_means(30, SPREADS["s.d. 2 SE"], criterion="aic"),
    "groups, all at once": joint_test,
}


def width(levels):
    def run(rng, **options):
        g = rows_of(levels, 20)
        data = {"g": g, "y": rng.normal(four(levels)[g] / np.sqrt(20))}
        result, plain = search(data, **options), search(data, **options | {"inference": "conditional"})
        return np.mean(result.bse / plain.bse)

    return run


WIDTH = {f"groups 10 SE apart, {levels} levels": width(levels) for levels in (30, 150)}


def rate(scenario, runs, seed, **options):
    return float(np.nanmean([scenario(np.random.default_rng([seed, run]), **options) for run in range(runs)]))
