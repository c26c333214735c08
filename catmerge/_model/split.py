"""Random parts of the rows, for hold-out, subsamples and cross-validation."""

import numpy as np

from .._core.arrays import Bools, Floats, Ints
from .problem import Problem


def _identity(problem: Problem) -> tuple[Floats, list[np.ndarray]]:
    """Numbers that tell rows, and each factor's levels, apart by their data and not by name or position."""
    design, response = problem.design, problem.response
    own = response.y / (np.abs(response.y).max() or 1) + np.sin(response.prior)
    own = (
        own
        + np.round(np.sin(design.values[1:]).sum(axis=0), 9)
        + (0 if response.offset is None else np.sin(response.offset))
    )
    levels = [np.round(np.bincount(codes, np.cos(7 * own) + 2), 6) for codes in problem.level_codes]
    return own + sum(
        np.sin(level)[codes] for level, codes in zip(levels, problem.level_codes, strict=True)
    ), levels


class Splitter:
    """Draws are stratified by the searched levels, or take whole clusters where errors are clustered."""

    def __init__(self, problem: Problem) -> None:
        self.level_codes = problem.level_codes
        identity, levels = _identity(problem)
        clusters = problem.response.clusters
        self.unit = np.arange(len(identity)) if clusters is None else min(clusters, key=np.max)
        self.rank = np.argsort(np.argsort(np.round(np.bincount(self.unit, identity), 8), kind="stable"))
        self.stratum = np.zeros(len(self.rank), np.int64)
        if clusters is None and levels:
            by_size = sorted(
                zip(levels, self.level_codes, strict=True), key=lambda own: (len(own[0]), own[0].max())
            )
            keys = np.array([np.argsort(np.argsort(level))[codes] for level, codes in by_size])
            order = np.lexsort(keys)
            self.stratum[order[1:]] = np.cumsum(np.any(np.diff(keys[:, order]) != 0, axis=0))

    def places(self, rng: np.random.Generator) -> Ints:
        """Each row's place in a line that is shuffled within strata."""
        order = np.argsort(self.stratum + rng.random(len(self.rank))[self.rank])
        place = np.empty(len(order), np.int64)
        place[order] = np.arange(len(order))
        return place[self.unit]

    def part(self, share: float, rng: np.random.Generator) -> Bools:
        """About this share of the rows, enlarged if need be to hold every level."""
        place = self.places(rng)
        along = place * share + rng.random()
        chosen = np.floor(along + share) > np.floor(along)
        for codes in self.level_codes:
            lacking = np.bincount(codes, chosen) == 0
            if lacking.any():
                first = np.full(len(lacking), len(place))
                np.minimum.at(first, codes, place)
                chosen |= np.isin(place, first[lacking])
        return chosen
