"""Random parts of the rows, for hold-out, subsamples and cross-validation."""

import numpy as np

from .._core.arrays import Floats, Ints, kernel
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
        clusters, self._n_levels = problem.response.clusters, list(map(len, levels))
        self.unit = np.arange(len(identity)) if clusters is None else min(clusters, key=np.max)
        stratum = np.zeros(self.unit.max() + 1, np.int64)
        if clusters is None and levels:
            by_size = sorted(
                zip(levels, self.level_codes, strict=True), key=lambda own: (len(own[0]), own[0].max())
            )
            keys = np.array([np.argsort(np.argsort(level))[codes] for level, codes in by_size])
            order = np.lexsort(keys)
            stratum[order[1:]] = np.cumsum(np.any(np.diff(keys[:, order]) != 0, axis=0))
        self._units = np.lexsort((np.round(np.bincount(self.unit, identity), 8), stratum))
        self._ends = np.cumsum(np.bincount(stratum))

    def _line(self, rng: np.random.Generator) -> Ints:
        """The rows, or the clusters, stratum by stratum and shuffled within each."""
        return _shuffled(self._units.copy(), self._ends, rng.random(len(self._units)))

    def folds(self, count: int, rng: np.random.Generator) -> Ints:
        return np.argsort(self._line(rng))[self.unit] % count

    def part(self, share: float, rng: np.random.Generator) -> Ints:
        """About this share of the rows, enlarged if need be to hold every level."""
        line = self._line(rng)
        taken = np.zeros(len(line), np.bool_)
        taken[line[np.arange(rng.random() / share, len(line) - 1e-6, 1 / share).astype(np.int64)]] = True
        rows = np.flatnonzero(taken[self.unit])
        for codes, n_levels in zip(self.level_codes, self._n_levels, strict=True):
            if (lacking := np.bincount(codes[rows], minlength=n_levels) == 0).any():
                first = np.full(n_levels, len(line))
                np.minimum.at(first, codes, np.argsort(line)[self.unit])
                taken[line[first[lacking]]] = True
                rows = np.flatnonzero(taken[self.unit])
        return rows


@kernel
def _shuffled(units: Ints, ends: Ints, uniform: Floats) -> Ints:
    begin = 0
    for end in ends:
        for i in range(begin, end):
            j = i + int(uniform[i] * (end - i))
            units[i], units[j] = units[j], units[i]
        begin = end
    return units
