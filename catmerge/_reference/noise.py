"""How much a level's residuals vary when the level has no effect. Too little would invent groups.

A row's variance is its working weight times `a + b * size`, where its size is its prior weight. Weights
that are precisions give b = 0, and sampling weights a = 0; the data say which. Each level then gets the
larger of that and its own sandwich variance, over rows or clusters, wherever levels differ in spread.
Variances are ratios of sums: a mean of ratios explodes when some exposures are tiny.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from .._core.arrays import Floats, Ints
from .._score.design import Design

_SURPRISE = 0.01  # the p-value at which a family's own variance, or equal spread, is given up
_LEAST_DF = 5  # from which a variance may overrule the family's


@dataclass(frozen=True, eq=False)
class Sampling:
    """What the model says about its rows' variances."""

    copies: Floats | None  # how many identical rows each stands for
    size: Floats | None  # prior weights, where they vary
    clusters: Ints | None  # (ways, rows)
    n_obs: float
    n_trials: float
    n_informative: float  # at most n_obs; less where events are rare
    expected: float | None  # the dispersion, if the family or the user gives one
    is_certain: bool  # that is so by definition
    is_weighted: bool
    is_counts: bool
    is_binary: bool  # every row is one trial, so that its weight can only be a sampling weight
    floor: float  # a dispersion below this is rounding noise


class Noise(NamedTuple):
    variance: Floats  # of each row's weighted residual
    dispersion: float  # their sum over the sum of the weights
    df: float  # infinite if it was not estimated
    is_proportional: bool  # to the weights


class LevelNoise(NamedTuple):
    dispersion: Floats  # by level
    df: Floats
    pooled: float
    pooled_df: float


class Cells(NamedTuple):
    """Rows' residuals and weights along one numeric column, and each row's cell."""

    cell: Ints
    weight: Floats
    residual: Floats
    square: Floats | float  # of the numeric column
    held: Floats  # the weight of each cell

    @classmethod
    def of(
        cls, design: Design, code_row: int, value_row: int, n_cells: int, weight: Floats, residual: Floats
    ) -> Cells:
        cell, square = design.codes[code_row].astype(np.int64), 1.0
        if value_row:
            square, residual = design.values[value_row] ** 2, residual * design.values[value_row]
            weight = weight * square
        return cls(cell, weight, residual, square, np.maximum(np.bincount(cell, weight, n_cells), 1e-300))

    def total(self, values: Floats | None) -> Floats:
        return np.asarray(np.bincount(self.cell, values, len(self.held)), float)

    def centred(self) -> tuple[Floats, Floats]:
        """Each row's share in its cell, and its residual once the cell's effect is fitted."""
        share = self.weight / self.held[self.cell]
        return share, self.residual - share * self.total(self.residual)[self.cell]

    def expected(self, variance: Floats, share: Floats, copies: Floats | None) -> Floats:
        """What those residuals' squares should be, for independent rows with these variances."""
        own = share if copies is None else share / copies
        return variance * (1 - 2 * own) + own * share * self.total(variance)[self.cell]


def rough_dispersion(sampling: Sampling, weight: Floats, residual: Floats, n_parameters: float) -> float:
    if sampling.expected is not None:
        return sampling.expected
    squares = residual @ (residual if sampling.copies is None else residual / sampling.copies)
    spare = max(1 - n_parameters / sampling.n_obs, 0.01)
    return max(float(squares / weight.sum() / spare), sampling.floor)


def row_noise(sampling: Sampling, cells: Cells, others: float) -> Noise:
    """From residuals within the cells of a categorical term, beside which `others` parameters were fitted."""
    weight, size, expected = cells.weight, sampling.size, sampling.expected
    within = sampling.n_obs - len(cells.held)
    df = within - others
    if sampling.is_binary and size is not None:
        return Noise(weight * size, float(weight @ size / weight.sum()), np.inf, False)
    if expected is not None and (sampling.is_certain or df < _LEAST_DF):
        return Noise(weight * expected, expected, np.inf, True)

    share, residual = cells.centred()
    squares = residual**2 * (within / max(df, 0.5)) / (1 if sampling.copies is None else sampling.copies)
    plain = cells.expected(weight, share, sampling.copies)
    a, b = float(squares.sum() / max(plain.sum(), 1e-300)), 0.0
    if expected is not None and not _is_surprising(sampling, plain, a / expected, df / within):
        return Noise(weight * expected, expected, np.inf, True)
    if size is None:
        return Noise(weight * (a := max(a, sampling.floor)), a, max(df, 1), True)

    sized = cells.expected(weight * size, share, sampling.copies)
    moments = np.array([[own.sum(), own @ (1 / size)] for own in (plain, sized, squares)])
    mixed = np.linalg.lstsq(moments[:2].T, moments[2], rcond=None)[0]
    if mixed[1] > 0:
        a, b = mixed if mixed[0] > 0 else (0.0, squares @ (1 / size) / moments[1, 1])
    variance = weight * np.maximum(a + b * size, sampling.floor)
    return Noise(variance, float(variance.sum() / weight.sum()), max(df, 1), b == 0)


def _is_surprising(sampling: Sampling, expected: Floats, ratio: float, spare: float) -> bool:
    """Whether counts vary more than their family says; or, if weights may have rescaled them, less."""
    copies = 1 if sampling.copies is None else sampling.copies
    df = spare * 2 * expected.sum() ** 2 / np.sum(2 * expected**2 / copies + expected)
    p = chdtrc(df, df * ratio)
    return bool(p < _SURPRISE or (sampling.is_weighted and p > 1 - _SURPRISE))


def level_noise(sampling: Sampling, noise: Noise, cells: Cells) -> LevelNoise:
    """The dispersion of each level's difference from the rest."""
    n_levels, part = len(cells.held), cells.held / cells.held.sum() * (len(cells.held) > 1)

    def contrasted(own: Floats, with_rest: Floats, rest: float) -> Floats:
        return np.maximum(own - 2 * part * with_rest + part**2 * rest, 0)

    variance = noise.variance * cells.square
    base = np.full(n_levels, noise.dispersion)
    if not noise.is_proportional:
        own = cells.total(variance)
        base = contrasted(own, own, own.sum()) / np.maximum(cells.held * (1 - part), 1e-300) + 1e-300
    found = LevelNoise(base, np.full(n_levels, noise.df), _mean(base, cells.held), noise.df)
    if sampling.clusters is None and noise.df == np.inf:
        return found

    for clusters in [None] if sampling.clusters is None else sampling.clusters:
        units, copies, own_variance = cells, sampling.copies, variance
        if clusters is not None:
            keys, unit = np.unique(clusters * n_levels + cells.cell, return_inverse=True)
            weight, residual, own_variance = (
                np.asarray(np.bincount(unit, own), float) for own in (cells.weight, cells.residual, variance)
            )
            units, copies = Cells(keys % n_levels, weight, residual, 1.0, cells.held), None
        share, residual = units.centred()
        times = 1 if copies is None else copies
        counts = units.total(copies)
        observed = units.total(residual**2 / times)
        expected = np.maximum(units.total(units.expected(own_variance, share, copies)), 0)
        with_rest, rest = observed, observed.sum()
        if clusters is not None:  # what a cluster adds to all of its levels cancels in their differences
            by_cluster = np.bincount(keys // n_levels, residual)
            with_rest, rest = units.total(residual * by_cluster[keys // n_levels]), by_cluster @ by_cluster
        # Unequal units are worth fewer degrees of freedom than their number.
        worth = units.total(own_variance) ** 2 / np.maximum(units.total(own_variance**2 / times), 1e-300)
        df = worth * (1 - 1 / np.maximum(counts, 1))
        floor = 1e-12 * expected.sum() + 1e-300
        ratio = contrasted(observed, with_rest, rest) / (
            contrasted(expected, expected, expected.sum()) + floor
        )
        other = _moderated(base, cells.held, ratio, df, noise.df, clusters is not None)
        found = other if clusters is None or other.pooled >= found.pooled else found
    return found


def _moderated(
    base: Floats, held: Floats, ratio: Floats, df: Floats, most_df: float, clustered: bool
) -> LevelNoise:
    """Each level's `ratio` of observed to expected variance counts as far as the ratios truly differ."""
    mean = max(_mean(ratio, df), 1e-300)
    common, common_df = (max(1.0, mean), min(most_df, max(df.sum(), 1))) if clustered else (1.0, most_df)
    known = df > 0.5
    scatter = float(df[known] @ (ratio[known] / mean - 1) ** 2) / 2
    n_free = known.sum() - 1
    multiple, level_df = np.full(len(base), common), np.full(len(base), common_df)
    if n_free > 0 and chdtrc(n_free, scatter) < _SURPRISE:
        prior_df = df[known].sum() / (scatter - n_free)
        multiple = np.maximum(common, np.where(known, ratio, ratio[known].max()))
        level_df = np.minimum(common_df, prior_df + np.maximum(df, 1))
    return LevelNoise(base * multiple, level_df, common * _mean(base, held), common_df)


def _mean(values: Floats, weight: Floats) -> float:
    return float(weight @ values / max(weight.sum(), 1e-300))
