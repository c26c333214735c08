"""Finishing a proof whose relaxation is nearly tight, by fitting every grouping that it cannot rule out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.criterion import TIE, Tariff
from ..._core.rules import Rules
from ..profile import Profile
from ..run import Run
from ..segments import Points
from . import levels

_WIDEST_GAP = 8.0  # criterion units; the lists grow exponentially with it
_LONGEST_LIST = 20_000
_BUDGET = 3e10  # of work


class Piece(NamedTuple):
    """For one range of the RSS: criterion >= `bound` + each factor's total less its least total.

    A total is `slope` times a grouping's cost on the factor's points, plus the price of its groups.
    """

    bound: float
    slope: float
    points: list[Points]
    prices: list[Floats]
    totals: list[Floats]  # per factor, the least for each number of groups


def sieve(run: Run, profile: Profile, piece: Piece, limit: float) -> bool:
    """Offer every grouping that could beat the best model, and say whether that was completed."""
    if run.value - piece.bound > _WIDEST_GAP or any(r.n_levels > levels.MOST_LEVELS for r in profile.rules):
        return False
    limit = min(limit, run.work + _BUDGET)
    lists = []
    for factor, rules in enumerate(profile.rules):
        if (found := _close_groupings(run, rules, piece, factor, limit)) is None:
            return False
        lists.append(found)

    def combinations(chosen: list[Ints], excess: float) -> Iterator[list[Ints]]:
        if len(chosen) == len(lists):
            yield chosen
            return
        for more, labels in lists[len(chosen)]:
            if piece.bound + excess + more >= run.value - TIE:
                return
            yield from combinations([*chosen, labels], excess + more)

    for chosen in combinations([], 0.0):
        run.offer(run.visit(profile.candidate_of(profile.columns(chosen))), "proof")
        if run.work > limit:
            return False
    return True


def _close_groupings(
    run: Run, rules: Rules, piece: Piece, factor: int, limit: float
) -> list[tuple[float, Ints]] | None:
    """One factor's groupings within the gap, with their excess, least first. None if there are too many."""
    (weight, mean, _), price, least = piece.points[factor], piece.prices[factor], piece.totals[factor].min()
    moments = mean, np.diag(1 / weight), np.empty((rules.n_levels, 0)), 0.0
    tariff = Tariff(False, float(piece.slope), -np.inf, np.zeros(rules.n_levels + 2), price)
    cutoff = least + run.value - piece.bound
    found: list[tuple[float, Ints]] = []
    # Only the joint fit can tell whether effects are monotone.
    for labels in levels.leaves(run, replace(rules, monotone=0).table, tariff, moments, lambda: cutoff):
        if run.work > limit or len(found) > _LONGEST_LIST:
            return None
        if labels is not None:
            centre = np.bincount(labels, weight * mean)[labels] / np.bincount(labels, weight)[labels]
            total = piece.slope * weight @ (mean - centre) ** 2 + price[len(set(labels.tolist())) - 1]
            found.append((total - least, labels))
    return sorted(found, key=lambda entry: entry[0])
