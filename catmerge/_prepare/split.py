"""Random parts of the data, for hold-out, subsamples and cross-validation.

A part is each row's share in it: true or false, or a fraction where a row stands for several.
"""

import numpy as np

from .._core.arrays import Floats, Ints
from .._core.kernel import kernel
from ..errors import CatmergeError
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


def _is_within(units: Ints, codes: np.ndarray) -> bool:
    """Whether each level is in one unit, so that whole units cannot be held out."""
    return len(np.unique(units * (codes.max() + 1) + codes)) == codes.max() + 1


class Splitter:
    """Draws are stratified by the searched levels, or take whole clusters where errors are clustered."""

    def __init__(self, problem: Problem) -> None:
        self.level_codes = problem.level_codes
        identity, levels = _identity(problem)
        clusters, self._n_levels = problem.response.units, list(map(len, levels))
        panels = problem.response.fitting.panels
        if panels is not None and not any(_is_within(panels, codes) for codes in self.level_codes):
            clusters = panels[None]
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
        frequency, self._counts = problem.response.frequency, None
        if clusters is None and np.any(frequency != 1):
            if np.any(frequency % 1):
                raise CatmergeError(
                    "To split the data, freq_weights must be whole numbers. Use var_weights for others."
                )
            self._counts = frequency.astype(np.int64)
        self._ends = np.cumsum(np.bincount(stratum))

    def _line(self, rng: np.random.Generator) -> Ints:
        """The rows, or the clusters, stratum by stratum and shuffled within each."""
        return _shuffled(self._units.copy(), self._ends, rng.random(len(self._units)))

    def folds(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        if self._counts is None:
            fold = np.argsort(self._line(rng))[self.unit] % count
            return [fold == number for number in range(min(count, len(self._units)))]
        drawn = np.empty((len(self._counts), count))
        drawn[self._units] = rng.multinomial(self._counts[self._units], np.full(count, 1 / count))
        return [own / self._counts for own in drawn.T if own.any()]

    def part(self, share: float, rng: np.random.Generator) -> np.ndarray:
        """About this share of the observations, enlarged if need be to hold every level."""
        line = self._line(rng)
        taken: np.ndarray = np.zeros(len(line), np.bool_ if self._counts is None else np.int64)
        if self._counts is None:
            taken[line[np.arange(rng.random() / share, len(line) - 1e-6, 1 / share).astype(np.int64)]] = True
        else:
            taken[line] = rng.binomial(self._counts[line], share)
        for codes, n_levels in zip(self.level_codes, self._n_levels, strict=True):
            if (lacking := np.bincount(codes.compress(taken[self.unit]), minlength=n_levels) == 0).any():
                first = np.full(n_levels, len(line))
                np.minimum.at(first, codes, np.argsort(line)[self.unit])
                taken[line[first[lacking]]] = 1
        return taken[self.unit] if self._counts is None else taken / self._counts


@kernel
def _shuffled(units: Ints, ends: Ints, uniform: Floats) -> Ints:
    begin = 0
    for end in ends:
        for i in range(begin, end):
            j = i + int(uniform[i] * (end - i))
            units[i], units[j] = units[j], units[i]
        begin = end
    return units
