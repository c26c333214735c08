"""What the defaults invent, what they miss and how often their intervals cover, on fresh seeds."""

import os

import numpy as np
import pandas as pd

import other_models
import scenarios
from catmerge import step_merge
from measure import SEED, timed

RUNS = int(os.environ.get("RUNS", 400))


def _rates(table, is_met):
    for name, scenario in table.items():
        runs = RUNS // 4 if name in ("a city on a map", "five terms among 200, on 100 rows") else RUNS
        rate = scenarios.rate(scenario, runs, SEED)
        yield {"scenario": name, "runs": runs, "default": rate, "met": "yes" if is_met(name, rate) else "NO"}


def noise():
    """The share of runs that split a factor of pure noise. The target is at most 0.07."""
    return _rates(scenarios.NOISE, lambda name, rate: rate <= 0.07)


def needless_cuts():
    """The share of runs with a cut too many, where a number has a real effect. SE is that of a step."""
    for name, scenario in scenarios.NEEDLESS.items():
        yield {"scenario": name, "runs": RUNS, "default": scenarios.rate(scenario, RUNS, SEED)}


def structure():
    """The share of runs that find what is there. The target is 0.9, and 0.8 for a rate ratio of 1.5."""
    return _rates(scenarios.FOUND, lambda name, rate: rate >= (0.8 if name.endswith("1.5") else 0.9))


def coverage():
    """The share of 95% intervals that cover (0.9 at least), then their width over the textbook one (1.3)."""
    yield from _rates(scenarios.COVERED, lambda name, rate: rate >= 0.9)
    yield from _rates(scenarios.WIDTH, lambda name, rate: rate <= 1.3)


def models():
    """Other models: noise split and coverage on 20 levels of 30 rows; time on 50 levels and 20,000 rows."""
    rng = np.random.default_rng(SEED)
    data = pd.DataFrame({"g": rng.integers(50, size=20_000), "x": rng.normal(size=20_000)})
    data = other_models.with_responses(data, 0.4 * (data.g % 3 - 1) + 0.2 * data.x, rng)
    cases = {
        "noise split": other_models.splits_noise,
        "covariate covered": other_models.covers_covariate,
        "groups covered": other_models.covers_groups,
    }
    for kind in other_models.EACH:
        row = {"model": kind} | {
            name: scenarios.rate(own(kind), RUNS // 2, SEED) for name, own in cases.items()
        }
        if kind in other_models.LIKELIHOODS:
            model = other_models.MODELS[kind]("Merge(g) + x", data)
            ours, theirs = timed(lambda: step_merge(model))[1], timed(lambda: model.fit(disp=False))[1]
            row |= {"call s": ours, "over one unmerged fit": ours / theirs}
        yield row


SECTIONS = [noise, needless_cuts, structure, coverage, models]
