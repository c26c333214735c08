"""What the defaults invent, what they miss and how often their intervals cover, on fresh seeds."""

import os

import scenarios
from measure import SEED

RUNS = int(os.environ.get("RUNS", 400))


def _rates(table, is_met):
    for name, scenario in table.items():
        runs = RUNS // 4 if name in ("a city on a map", "five terms among 200, on 100 rows") else RUNS
        rate = scenarios.rate(scenario, runs, SEED)
        yield {"scenario": name, "runs": runs, "default": rate, "met": "yes" if is_met(name, rate) else "NO"}


def noise():
    """The share of runs that split a factor of pure noise. The target is at most 0.07."""
    return _rates(scenarios.NOISE, lambda name, rate: rate <= 0.07)


def structure():
    """The share of runs that find what is there. The target is 0.9, and 0.8 for a rate ratio of 1.5."""
    return _rates(scenarios.FOUND, lambda name, rate: rate >= (0.8 if name.endswith("1.5") else 0.9))


def coverage():
    """The share of 95% intervals that cover (0.9 at least), then their width over the textbook one (1.3)."""
    yield from _rates(scenarios.COVERED, lambda name, rate: rate >= 0.9)
    yield from _rates(scenarios.WIDTH, lambda name, rate: rate <= 1.3)


SECTIONS = [noise, structure, coverage]
