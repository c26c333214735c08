"""Finishing a proof whose relaxation is nearly tight, by fitting every grouping that it cannot rule out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.criterion import TIE, Objective
from ..._core.rules import Rules
from .. import budgets
from ..additive.profile import Profile
from ..additive.segments import Points
from ..outcome import Outcome, Proof
from ..run import Run
from . import levels

_WIDEST_GAP = 8.0  # criterion units; the lists grow exponentially with it
_LONGEST_LIST = 20_000


class Piece(NamedTuple):
    """For one range of the RSS: criterion >= `bound` + each factor's total less its least total.

    A total is `slope` times a grouping's cost on the factor's points, plus the price of its groups.
    """

    bound: float
    slope: float
    points: list[Points]
    prices: list[Floats]
    totals: list[Floats]  # per factor, the least for each number of groups


def sieve(run: Run, found: Outcome, profile: Profile, piece: Piece, limit: float) -> Proof:
    """Try every grouping that could beat the best model. If that is completed, the best is proved."""
    gap = found.value - piece.bound
    if gap > _WIDEST_GAP or any(r.n_levels > levels.MOST_LEVELS for r in profile.rules):
        return found
    limit = min(limit, run.work + budgets.SIEVE)
    lists = []
    for factor, rules in enumerate(profile.rules):
        if (close := _close_groupings(run, rules, piece, factor, gap, limit)) is None:
            return found
        lists.append(close)

    def combinations(chosen: list[Ints], excess: float) -> Iterator[list[Ints]]:
        if len(chosen) == len(lists):
            yield chosen
            return
        for more, labels in lists[len(chosen)]:
            if piece.bound + excess + more >= found.value - TIE:
                return
            yield from combinations([*chosen, labels], excess + more)

    for chosen in combinations([], 0.0):
        yield (found := found.offer(run.visit(profile.candidate_of(profile.columns(chosen))), "proof"))
        if run.work > limit:
            return found
    yield (found := found.bounded(found.value))
    return found


def _close_groupings(
    run: Run, rules: Rules, piece: Piece, factor: int, gap: float, limit: float
) -> list[tuple[float, Ints]] | None:
    """One factor's groupings within the gap, with their excess, least first. None if there are too many."""
    (weight, mean, _), price, least = piece.points[factor], piece.prices[factor], piece.totals[factor].min()
    moments = mean, np.diag(1 / weight), np.empty((rules.n_levels, 0)), 0.0
    objective = Objective(False, float(piece.slope), -np.inf, np.zeros(rules.n_levels + 2), price)
    cutoff = least + gap
    found: list[tuple[float, Ints]] = []
    # Only the joint fit can tell whether effects are monotone.
    for labels in levels.leaves(run, replace(rules, monotone=0).table, objective, moments, lambda: cutoff):
        if run.work > limit or len(found) > _LONGEST_LIST:
            return None
        if labels is not None:
            centre = np.bincount(labels, weight * mean)[labels] / np.bincount(labels, weight)[labels]
            total = piece.slope * weight @ (mean - centre) ** 2 + price[len(set(labels.tolist())) - 1]
            found.append((total - least, labels))
    return sorted(found, key=lambda entry: entry[0])
