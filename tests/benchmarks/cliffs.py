"""Ordinary calls whose cost could grow too fast: many levels, maps, interactions and wide scopes."""

from functools import partial

import numpy as np
import pandas as pd

import scenarios
import workloads
from catmerge import step, step_merge
from measure import SEED, timed


def _call(right, rows, levels, effect, family=None, **options):
    """Factors with these numbers of levels, and a covariate x. `effect` makes the rest of the predictor."""
    rng = np.random.default_rng(SEED)
    data = pd.DataFrame({name: rng.integers(count, size=rows) for name, count in levels.items()})
    data["x"] = rng.normal(size=rows)
    data["y"] = scenarios.draw(rng, family, np.asarray(effect(data) + 0.2 * data.x))
    edges = scenarios.grid(int(np.sqrt(levels["a"]))) if "edges" in right else None
    return lambda: _search(f"y ~ {right}", data, edges, family=scenarios.family_of(family), **options)


def _search(formula, data, edges, **options):
    return step_merge(formula, data, progress=False, **options)  # from here, where `edges` is in sight


def _groups(d):
    return sum(0.5 * (d[name] % 3 - 1) for name in "abc" if name in d)


def _hills(side):
    return lambda d: 0.5 * np.sin(4 * (d.a % side) / side) * np.cos(4 * (d.a // side) / side)


def _forward():
    rng = np.random.default_rng(SEED)
    data = pd.DataFrame(rng.normal(size=(5000, 200))).add_prefix("x")
    data["y"] = scenarios.draw(rng, "Binomial", 0.3 * data.iloc[:, :10].sum(axis=1).to_numpy())
    family = scenarios.family_of("Binomial")
    return lambda: step("y ~ 1", list(data)[:-1], "forward", data=data, family=family, progress=False)


def _pairs():
    names = "abcdefghij"
    effect = lambda d: sum(np.sin(d[name] / 300) for name in names) / 2 + 0.5 * ((d.a > 500) & (d.b > 300))
    right = " + ".join(f"Merge({name}, bins=True)" for name in names)
    return _call(right, 160_000, dict.fromkeys(names, 1000), effect, scope="~ .**2")


# name: the target in seconds, and what makes the call
CASES = {
    "5,000 nominal levels": (None, lambda: _call("Merge(a) + x", 200_000, {"a": 5000}, _groups)),
    "5,000 ordered levels": (
        "twice the above",
        lambda: _call("Merge(a, ordered=True) + x", 200_000, {"a": 5000}, lambda d: np.sin(d.a / 1000)),
    ),
    "20,000 ordered levels, min_rows": (
        2,
        lambda: _call(
            "Merge(a, ordered=True, min_rows=2000) + x", 200_000, {"a": 20_000}, lambda d: np.sin(d.a / 4000)
        ),
    ),
    "a 173 x 173 map": (
        5,
        lambda: _call("Merge(a, neighbors=edges) + x", 600_000, {"a": 173**2}, _hills(173)),
    ),
    "the same, max_groups=10": (
        5,
        lambda: _call("Merge(a, neighbors=edges, max_groups=10) + x", 600_000, {"a": 173**2}, _hills(173)),
    ),
    "a 55 x 55 map, Poisson, min_rows": (
        None,
        lambda: _call(
            "Merge(a, neighbors=edges, min_rows=2000) + x", 60_500, {"a": 55**2}, _hills(55), "Poisson"
        ),
    ),
    "slopes of 1,000 levels": (
        2,
        lambda: _call("Merge(a) * x", 50_000, {"a": 1000}, lambda d: _groups(d) * (1 + d.x)),
    ),
    "1,000 models in 40 makes, Poisson": (
        3,
        lambda: _call("Merge(a // 25) / Merge(a) + x", 50_000, {"a": 1000}, _groups, "Poisson"),
    ),
    "two factors of 2,500 levels, Poisson": (
        2,
        lambda: _call("Merge(a) + Merge(b) + x", 100_000, dict.fromkeys("ab", 2500), _groups, "Poisson"),
    ),
    "three factors of 20,000 levels": (
        10,
        lambda: _call("Merge(a) + Merge(b) + Merge(c) + x", 2_000_000, dict.fromkeys("abc", 20_000), _groups),
    ),
    "forward logistic step, 200 terms": (1, _forward),
    "all pairs of ten banded factors": (30, _pairs),
    "method='ordered' on lending": (5, lambda: lambda: workloads.load("lending").search(method="ordered")),
}


def map_seeds():
    """How far apart the criterion ends on one 55 x 55 map with min_rows, over ten seeds of the search."""
    call = partial(_call, "Merge(a, neighbors=edges, min_rows=2000) + x", 60_500, {"a": 55**2}, _hills(55))
    for criterion in ("credible", "ebic"):
        found = [call("Poisson", criterion=criterion, random_state=seed)().selection for seed in range(10)]
        zones = sorted({len(own.groups["a"]) for own in found})
        yield {"criterion": criterion, "range": np.ptp([own.value for own in found]), "zones": zones}


def cliffs():
    """Seconds for the whole call under the default criterion."""
    for name, (target, make) in CASES.items():
        result, seconds = timed(make(), 2)
        yield {"case": name, "s": seconds, "target": target, "parameters": len(result.params)}


SECTIONS = [cliffs, map_seeds]
