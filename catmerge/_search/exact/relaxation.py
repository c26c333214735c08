"""A lower bound for any number of levels, and a proof where it is nearly tight.

The RSS is a quadratic with Hessian A. For a diagonal D with A - D positive semidefinite, it lies
above the quadratic with the same value and gradient at any point but Hessian D. That one separates
by factor, and dynamic programming minimises each part exactly.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats
from ..._core.candidate import Fit
from ..._core.criterion import deviance_at, misfit
from ..._core.rules import ORDERED, Rules
from ..additive.profile import Profile
from ..additive.segments import Points, Segmentations, is_exact, segment
from ..outcome import Outcome, Proof
from ..run import Run
from . import levels
from .sieve import Piece, sieve

_ROUNDS, _CHORDS = 12, 24


class Minorant(NamedTuple):
    """RSS >= `base` + the sum over factors of the grouping's cost on that factor's points."""

    base: float
    points: list[Points]
    segmented: list[Segmentations]


class Relaxation:
    def __init__(self, run: Run, best: Fit, profile: Profile, share: float, least_rss: float) -> None:
        self.run, self.profile, self.weight, self.least_rss = run, profile, share * profile.weight, least_rss
        self.objective = run.criterion.objective(profile.factors, profile.other_rank)
        self.rules = [_loosened(rules) for rules in profile.rules]
        # The penalty by rank is convex, so its tangent at the best model separates by factor too.
        by_rank = self.objective.by_rank
        at = max(0, min(best.rank - profile.other_rank, int(np.isfinite(by_rank).sum()) - 2))
        step = by_rank[at + 1] - by_rank[at] if np.isfinite(by_rank[at + 1]) else 0.0
        self.constant = run.criterion.constant + by_rank[at] - at * step
        self.prices = [
            self.objective.by_groups[part] + step * np.arange(part.stop - part.start)
            for part in profile.parts
        ]

    def minorant(self, effects: Floats) -> Minorant | None:
        profile, n = self.profile, self.profile.n_levels
        gradient, rss = profile.products.gradient(effects), profile.products.rss(effects)
        target = effects[:n] + gradient[:n] / self.weight
        points = [Points(self.weight[part], target[part]) for part in profile.parts]
        steepest = self.run.criterion.slope(self.least_rss)
        segmented = [
            segment(rules, own, price / steepest, self.run.tick)
            for rules, own, price in zip(self.rules, points, self.prices, strict=True)
        ]
        base = rss - gradient[:n] @ (gradient[:n] / self.weight)
        return Minorant(base, points, segmented) if all(runs.complete for runs in segmented) else None

    def knots(self, found: Outcome) -> Floats:
        """Values of the RSS, from the least to the most that could beat the best model."""
        most = deviance_at(self.objective, found.value - self.constant)
        grid = np.geomspace(self.least_rss, max(most, self.least_rss) * (1 + 1e-9), _CHORDS)
        return np.unique(np.append(grid, np.clip(found.best.fit.deviance, grid[0], grid[-1])))

    def along(self, minorant: Minorant, low: float, high: float) -> Piece:
        """The bound on models with an RSS in a range, where the concave misfit is above its chord."""
        slope = self.run.criterion.slope(low)
        if self.objective.logarithmic:
            slope *= np.log1p((high - low) / low) * low / (high - low)
        totals = [
            slope * runs.costs + price[: len(runs.costs)]
            for runs, price in zip(minorant.segmented, self.prices, strict=True)
        ]
        fixed = self.constant + misfit(self.objective, low) + slope * (minorant.base - low)
        return Piece(fixed + sum(own.min() for own in totals), slope, minorant.points, self.prices, totals)


def tighten(run: Run, found: Outcome, profile: Profile, limit: float) -> Proof:
    """Raise the bound, and prove the best model if the sieve can within the limit on work."""
    work = profile.products.spread_cost
    if run.work + work >= limit or not np.isfinite(found.value):
        return found
    run.tick(work)
    share, least_rss = _diagonal_share(profile)
    if share <= 0 or least_rss <= run.criterion.floor:
        return found
    relaxation = Relaxation(run, found.best.fit, profile, share, least_rss)
    state = profile.load(profile.columns_of(found.best.candidate))
    effects, pieces = state.coef[state.columns], []
    for turn in range(_ROUNDS):
        if (minorant := relaxation.minorant(effects)) is None:
            return found
        by_range = {ends: relaxation.along(minorant, *ends) for ends in pairwise(relaxation.knots(found))}
        weakest = min(by_range.values(), key=lambda piece: piece.bound)
        yield (found := found.bounded(weakest.bound))
        if found.proved or run.work > limit:
            return found
        still_open = [ends for ends, piece in by_range.items() if piece.bound < found.value]
        pieces.append(relaxation.along(minorant, still_open[0][0], still_open[-1][1]))
        # Lean the point of contact towards the grouping that holds the bound down.
        parts = zip(minorant.segmented, weakest.totals, profile.rules, strict=True)
        labels = [runs.labels(int(own.argmin()) + 1, rules.n_levels) for runs, own, rules in parts]
        state = profile.load(profile.columns(labels))
        yield (found := found.offer(run.visit(profile.candidate_of(state.columns)), "proof"))
        effects += (state.coef[state.columns] - effects) / (turn + 3)
    return (yield from sieve(run, found, profile, max(pieces, key=lambda piece: piece.bound), limit))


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
    spread = profile.products.spread(profile.floor)
    n_wide = np.count_nonzero(spread.own)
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
