"""How much a level's residuals vary when the level has no effect. Too little would invent groups.

A row's variance is its working weight times `a + b * size`, where its size is its prior weight. Weights
that are precisions give b = 0, and sampling weights a = 0; the data say which. Each level then gets the
larger of that and its own sandwich variance, over rows or clusters, wherever levels differ in spread.
Variances are ratios of sums: a mean of ratios explodes when some exposures are tiny.

The functions that take `Residuals` give sums over those rows. All others see nothing but such sums.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from .._core.arrays import Floats, Ints
from .residuals import Cells, Residuals, Summed, Term

_SURPRISE = 0.01  # the p-value at which a family's own variance, or equal spread, is given up
_LEAST_DF = 5  # from which a variance may overrule the family's


@dataclass(frozen=True, eq=False)
class Sampling:
    """What the model says about its rows' variances.

    Where the rows are in partitions, the arrays here are empty, and only say that those have such.
    """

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
    dispersion: float  # the sum of the rows' variances over the sum of their weights
    df: float  # infinite if it was not estimated
    is_proportional: bool  # to the weights
    line: tuple[float, float, float] | None = None  # a, b and a floor, where the rows' sizes may matter

    def variance(self, rows: Residuals) -> Floats:
        """Of each row's weighted residual."""
        if self.line is None or rows.size is None:
            return rows.weight * self.dispersion
        a, b, floor = self.line
        return rows.weight * np.maximum(a + b * rows.size, floor)


class LevelNoise(NamedTuple):
    dispersion: Floats  # by level
    df: Floats
    pooled: float
    pooled_df: float


class Totals(NamedTuple):
    """A term's cells, over all rows."""

    term: Term
    held: Floats  # the weight of each cell
    pull: Floats  # the sum of its residuals

    def centred(self, cells: Cells) -> tuple[Floats, Floats]:
        """Each row's share in its cell, and its residual once the cell's effect is fitted."""
        share = cells.weight / self.held[cells.cell]
        return share, cells.residual - share * self.pull[cells.cell]


def totals_of(summed: Summed, terms: list[Term]) -> list[Totals]:
    def sums(rows: Residuals) -> list[tuple[Floats, Floats]]:
        return [(own.total(own.weight), own.total(own.residual)) for own in map(rows.cells, terms)]

    found = zip(terms, summed(sums), strict=True)
    return [Totals(term, np.maximum(held, 1e-300), pull) for term, (held, pull) in found]


def _expected(variance: Floats, in_cell: Floats, share: Floats, copies: Floats | None) -> Floats:
    """What centred residuals' squares should be, for independent rows. `in_cell` sums their variances."""
    own = share if copies is None else share / copies
    return variance * (1 - 2 * own) + own * share * in_cell


def rough_dispersion(sampling: Sampling, summed: Summed, n_parameters: float) -> float:
    if sampling.expected is not None:
        return sampling.expected

    def sums(rows: Residuals) -> tuple[float, float]:
        residual = rows.residual
        return float(
            residual @ (residual if rows.copies is None else residual / rows.copies)
        ), rows.weight.sum()

    squares, weight = summed(sums)
    spare = max(1 - n_parameters / sampling.n_obs, 0.01)
    return max(float(squares / weight / spare), sampling.floor)


def row_noise(sampling: Sampling, summed: Summed, totals: Totals, others: float) -> Noise:
    """From residuals within the cells of a categorical term, beside which `others` parameters were fitted."""
    expected, within = sampling.expected, sampling.n_obs - len(totals.held)
    df = within - others

    def along(a: float, b: float, floor: float, df: float) -> Noise:
        noise = Noise(np.nan, df, b == 0, (a, b, floor))
        variance = summed(lambda rows: noise.variance(rows).sum())
        return noise._replace(dispersion=float(variance / totals.held.sum()))

    if sampling.is_binary and sampling.size is not None:
        return along(0.0, 1.0, 0.0, np.inf)
    if expected is not None and (sampling.is_certain or df < _LEAST_DF):
        return Noise(expected, np.inf, True)

    sized = None
    if sampling.size is not None:
        sized = summed(partial(_sized_weights, totals.term))
    moments, scatter = summed(partial(_moments, totals, sized))
    moments[-1] *= within / max(df, 0.5)
    a, b = float(moments[-1, 0] / max(moments[0, 0], 1e-300)), 0.0
    if expected is not None:
        worth = df / within * 2 * moments[0, 0] ** 2 / scatter
        if not _is_surprising(sampling, a / expected, worth):
            return Noise(expected, np.inf, True)
    if sized is None:
        return Noise(max(a, sampling.floor), max(df, 1), True)

    mixed = np.linalg.lstsq(moments[:2].T, moments[2], rcond=None)[0]
    if mixed[1] > 0:
        a, b = mixed if mixed[0] > 0 else (0.0, moments[2, 1] / moments[1, 1])
    return along(a, b, sampling.floor, max(df, 1))


def _sized_weights(term: Term, rows: Residuals) -> Floats:
    assert rows.size is not None
    return rows.cells(term).total(rows.weight * rows.size)


def _moments(totals: Totals, sized: Floats | None, rows: Residuals) -> tuple[Floats, float]:
    """Squares as expected from a = 1, then from b = 1 if sizes vary, and last as observed.

    Each is summed plainly and, if sizes vary, over them. Also gives the variance of the plain sum of counts.
    """
    cells, copies = rows.cells(totals.term), 1 if rows.copies is None else rows.copies
    share, residual = totals.centred(cells)
    plain = _expected(cells.weight, totals.held[cells.cell], share, rows.copies)
    squares, scatter = residual**2 / copies, float(np.sum(2 * plain**2 / copies + plain))
    if sized is None or rows.size is None:
        return np.array([[plain.sum()], [squares.sum()]]), scatter
    by_size = _expected(cells.weight * rows.size, sized[cells.cell], share, rows.copies)
    return np.array([[own.sum(), own @ (1 / rows.size)] for own in (plain, by_size, squares)]), scatter


def _is_surprising(sampling: Sampling, ratio: float, df: float) -> bool:
    """Whether counts vary more than their family says; or, if weights may have rescaled them, less."""
    p = chdtrc(df, df * ratio)
    return bool(p < _SURPRISE or (sampling.is_weighted and p > 1 - _SURPRISE))


def level_noise(sampling: Sampling, noise: Noise, summed: Summed, totals: Totals) -> LevelNoise:
    """The dispersion of each level's difference from the rest."""
    term, held, _ = totals
    n_levels, part = len(held), held / held.sum() * (len(held) > 1)

    def contrasted(own: Floats, with_rest: Floats, rest: float) -> Floats:
        return np.maximum(own - 2 * part * with_rest + part**2 * rest, 0)

    base, varied = np.full(n_levels, noise.dispersion), noise.dispersion * held
    if not noise.is_proportional:
        varied = summed(lambda rows: (cells := rows.cells(term)).total(noise.variance(rows) * cells.square))
        base = contrasted(varied, varied, varied.sum()) / np.maximum(held * (1 - part), 1e-300) + 1e-300
    found = LevelNoise(base, np.full(n_levels, noise.df), _mean(base, held), noise.df)
    if sampling.clusters is None and noise.df == np.inf:
        return found

    for way in [None] if sampling.clusters is None else range(len(sampling.clusters)):
        counts, observed, with_rest, rest, expected, squared = summed(
            partial(_unit_sums, noise, totals, varied, way)
        )
        expected = np.maximum(expected, 0)
        # Unequal units are worth fewer degrees of freedom than their number.
        df = varied**2 / np.maximum(squared, 1e-300) * (1 - 1 / np.maximum(counts, 1))
        floor = 1e-12 * expected.sum() + 1e-300
        ratio = contrasted(observed, with_rest, rest) / (
            contrasted(expected, expected, expected.sum()) + floor
        )
        other = _moderated(base, held, ratio, df, noise.df, way is not None)
        found = other if way is None or other.pooled >= found.pooled else found
    return found


def _unit_sums(
    noise: Noise, totals: Totals, varied: Floats, way: int | None, rows: Residuals
) -> tuple[Floats, Floats, Floats, float, Floats, Floats]:
    """By level, over its rows or else its clusters in one `way` of clustering.

    Their number; their residuals' squares, products with all levels' and those levels' own squares;
    the squares expected; and their variances squared.
    """
    units, copies, n_levels = rows.cells(totals.term), rows.copies, len(totals.held)
    variance, cluster = noise.variance(rows) * units.square, None
    if way is not None and rows.clusters is not None:
        keys, unit = np.unique(rows.clusters[way] * n_levels + units.cell, return_inverse=True)
        weight, residual, variance = (
            np.asarray(np.bincount(unit, own), float) for own in (units.weight, units.residual, variance)
        )
        units, copies, cluster = (
            Cells(keys % n_levels, weight, residual, 1.0, n_levels),
            None,
            keys // n_levels,
        )
    share, residual = totals.centred(units)
    times = 1 if copies is None else copies
    observed = units.total(residual**2 / times)
    with_rest, rest = observed, observed.sum()
    if cluster is not None:  # what a cluster adds to all of its levels cancels in their differences
        by_cluster = np.bincount(cluster, residual)
        with_rest, rest = units.total(residual * by_cluster[cluster]), by_cluster @ by_cluster
    expected = units.total(_expected(variance, varied[units.cell], share, copies))
    return units.total(copies), observed, with_rest, rest, expected, units.total(variance**2 / times)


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
