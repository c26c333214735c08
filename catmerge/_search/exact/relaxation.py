"""A lower bound for any number of levels, and a proof where it is nearly tight.

The RSS is a quadratic with Hessian A. For a diagonal D with A - D positive semidefinite, it lies
above the quadratic with the same value and gradient at any point but Hessian D. That one separates
by factor, and dynamic programming minimises each part exactly. Only the few groupings that come
close to that minimum can beat the best model, so the *sieve* lists and fits them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.criterion import TIE, Tariff, deviance_at, misfit
from ..._core.rules import ORDERED, Rules
from ..profile import Profile
from ..run import Run
from ..segments import Ladder, Points, climb_ladder, is_exact
from . import levels

_ROUNDS, _CHORDS = 12, 24
_WIDEST_SIEVE = 8.0  # criterion units; the lists grow exponentially with the gap
_LONGEST_LIST = 20_000


class Minorant(NamedTuple):
    """RSS >= `base` + the sum over factors of the grouping's cost on that factor's points."""

    base: float
    points: list[Points]
    ladders: list[Ladder]


class Relaxation:
    def __init__(self, run: Run, profile: Profile, share: float, least_rss: float) -> None:
        self.run, self.profile, self.weight, self.least_rss = run, profile, share * profile.weight, least_rss
        self.tariff = run.criterion.tariff(profile.factors, profile.other_rank)
        self.rules = [_loosened(rules) for rules in profile.rules]
        # The penalty by rank is convex, so its tangent at the best model separates by factor too.
        by_rank = self.tariff.by_rank
        at = max(0, min(run.best.fit.rank - profile.other_rank, int(np.isfinite(by_rank).sum()) - 2))
        step = by_rank[at + 1] - by_rank[at] if np.isfinite(by_rank[at + 1]) else 0.0
        self.constant = run.criterion.constant + by_rank[at] - at * step
        self.prices = [
            self.tariff.by_groups[part] + step * np.arange(part.stop - part.start) for part in profile.parts
        ]

    def minorant(self, effects: Floats) -> Minorant | None:
        profile, n = self.profile, self.profile.n_levels
        gradient = profile.gram.gradient(effects)
        rss = profile.gram.body[-1, -1] - effects @ (profile.gram.body[:-1, -1] + gradient)
        target = effects[:n] + gradient[:n] / self.weight
        points = [Points(self.weight[part], target[part]) for part in profile.parts]
        steepest = self.run.criterion.slope(self.least_rss)
        ladders = [
            climb_ladder(rules, own, price / steepest, self.run.tick)
            for rules, own, price in zip(self.rules, points, self.prices, strict=True)
        ]
        base = rss - gradient[:n] @ (gradient[:n] / self.weight)
        return Minorant(base, points, ladders) if all(ladder.complete for ladder in ladders) else None

    def knots(self) -> Floats:
        """Values of the RSS, from the least to the most that could beat the best model."""
        most = deviance_at(self.tariff, self.run.value - self.constant)
        grid = np.geomspace(self.least_rss, max(most, self.least_rss) * (1 + 1e-9), _CHORDS)
        return np.unique(np.append(grid, np.clip(self.run.best.fit.deviance, grid[0], grid[-1])))

    def along(self, minorant: Minorant, low: float, high: float) -> tuple[float, float, list[Floats]]:
        """The bound on models with an RSS in a range, where the concave misfit is above its chord.

        Also gives the chord's slope, and each factor's value by number of groups.
        """
        slope = self.run.criterion.slope(low)
        if self.tariff.logarithmic:
            slope *= np.log1p((high - low) / low) * low / (high - low)
        totals = [
            slope * ladder.costs + price[: len(ladder.costs)]
            for ladder, price in zip(minorant.ladders, self.prices, strict=True)
        ]
        fixed = self.constant + misfit(self.tariff, low) + slope * (minorant.base - low)
        return fixed + sum(own.min() for own in totals), slope, totals


def tighten(run: Run, profile: Profile, limit: float) -> None:
    """Raise the run's bound, and prove its best model if the sieve can within the limit on work."""
    narrow = profile.gram.body.shape[1]
    work = narrow**2 * len(profile.gram.body) / 4
    if run.work + work > limit or not np.isfinite(run.value):
        return
    run.tick(work)
    share, least_rss = _diagonal_share(profile)
    if share <= 0 or least_rss <= run.criterion.floor:
        return
    relaxation = Relaxation(run, profile, share, least_rss)
    state = profile.load(profile.columns_of(run.best.candidate))
    effects, best = state.coef[state.columns], None
    for turn in range(_ROUNDS):
        if (minorant := relaxation.minorant(effects)) is None:
            return
        knots = relaxation.knots()
        pieces = [relaxation.along(minorant, *ends) for ends in pairwise(knots)]
        bound, _, totals = min(pieces, key=lambda piece: piece[0])
        run.bound = max(run.bound, min(bound, run.value))
        if best is None or bound > best[0]:
            still_open = [k for k, piece in enumerate(pieces) if piece[0] < run.value]
            best = (
                bound,
                minorant,
                knots[still_open[0]] if still_open else 0,
                knots[still_open[-1] + 1] if still_open else 0,
            )
        if run.proved or run.work > limit:
            return
        # Lean the point of contact towards the grouping that holds the bound down.
        rungs = zip(minorant.ladders, totals, profile.rules, strict=True)
        state = profile.load(
            profile.columns([ladder.labels(int(own.argmin()) + 1, r.n_levels) for ladder, own, r in rungs])
        )
        run.offer(run.visit(profile.candidate_of(state.columns)), "proof")
        effects += (state.coef[state.columns] - effects) / (turn + 3)
    if best is not None and _sieve(relaxation, *best[1:], limit):
        run.bound = run.value


def _loosened(rules: Rules) -> Rules:
    """As many of the rules as dynamic programming meets exactly."""
    if is_exact(rules):
        return rules
    if rules.shape == ORDERED and not len(rules.special):
        return replace(rules, monotone=0)
    return Rules(rules.n_levels, max_groups=rules.max_groups)


def _diagonal_share(profile: Profile) -> tuple[float, float]:
    """The largest multiple of the level weights that fits under the Hessian, and the unmerged RSS.

    It is one over the top eigenvalue of the centred effects' covariance, in units of their weights.
    """
    spread, n_wide = profile.gram.spread(profile.floor), len(profile.gram.diagonal)
    if levels.unidentified(profile, spread.null).shape[1]:
        return 0.0, 0.0
    blocks = []
    for part in profile.parts:
        weight, root = profile.weight[part], spread.root[part]
        blocks.append(np.sqrt(weight)[:, None] * (root - weight @ root / weight.sum()))
    if n_wide:
        # A diagonal block adds the identity, which matters only where its root has its range.
        blocks[0] = np.linalg.qr(blocks[0], mode="r") if blocks[0].size else np.zeros((1, 0))
    root = np.vstack(blocks)
    covariance = root @ root.T + np.diag(np.arange(len(root)) < (len(blocks[0]) if n_wide else 0))
    return (1 - 1e-9) / max(np.linalg.eigvalsh(covariance)[-1], 1e-300), spread.solution.rss


def _sieve(relaxation: Relaxation, minorant: Minorant, low: float, high: float, limit: float) -> bool:
    """Fit every grouping that the minorant cannot rule out, and say whether that was completed."""
    run, profile = relaxation.run, relaxation.profile
    bound, slope, totals = relaxation.along(minorant, low, high)
    if (
        run.value - bound > _WIDEST_SIEVE
        or max(rules.n_levels for rules in profile.rules) > levels.MOST_LEVELS
    ):
        return False
    limit = min(limit, run.work + 3e10)
    lists = []
    for rules, points, price, own in zip(
        profile.rules, minorant.points, relaxation.prices, totals, strict=True
    ):
        found: list[tuple[float, Ints]] = []
        for labels in _close_groupings(
            run, replace(rules, monotone=0), points, slope, price, own.min() + run.value - bound
        ):
            if run.work > limit or len(found) > _LONGEST_LIST:
                return False
            if labels is not None:
                held = np.maximum(np.bincount(labels, points.weight), 1e-300)
                centre = np.bincount(labels, points.weight * points.mean) / held
                cost = points.weight @ (points.mean - centre[labels]) ** 2
                found.append((slope * cost + price[len(set(labels.tolist())) - 1] - own.min(), labels))
        lists.append(sorted(found, key=lambda entry: entry[0]))

    def combinations(chosen: list[Ints], excess: float) -> Iterator[list[Ints]]:
        if len(chosen) == len(lists):
            yield chosen
            return
        for more, labels in lists[len(chosen)]:
            if bound + excess + more >= run.value - TIE:
                return
            yield from combinations([*chosen, labels], excess + more)

    for chosen in combinations([], 0.0):
        run.offer(run.visit(profile.candidate_of(profile.columns(chosen))), "proof")
        if run.work > limit:
            return False
    return True


def _close_groupings(
    run: Run, rules: Rules, points: Points, slope: float, price: Floats, cutoff: float
) -> Iterator[Ints | None]:
    n = rules.n_levels
    moments = points.mean, np.diag(1 / points.weight), np.empty((n, 0)), 0.0
    tariff = Tariff(False, float(slope), -np.inf, np.zeros(n + 2), price)
    return levels.leaves(run, rules.table, tariff, moments, lambda: cutoff)
