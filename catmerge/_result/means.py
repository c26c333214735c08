"""Adjusted means with group letters, as variety trials report them.

A level's adjusted (least-squares) mean is the unmerged model's prediction for it, with numeric columns at
their means and every observed combination of the other factors weighted alike.
"""

from __future__ import annotations

from string import ascii_lowercase

import numpy as np
import pandas as pd
from scipy import sparse, stats

from .._core.arrays import Floats
from .._formula.column import find_all, level_index
from .._formula.crossing import cells_of
from .._prepare.problem import Problem
from ..errors import CatmergeError
from .record import Rows
from .unmerged import has_errors, plain_score, prepare_unmerged, scale_of


def ranked_means(rows: Rows, levels: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """`levels` is the table of levels. Means are on the response's scale, at unit exposure."""
    prepared = prepare_unmerged(rows)
    problem, response, parts = prepared.problem, prepared.problem.response, []
    if not has_errors(problem):
        raise CatmergeError(
            f"The unmerged model has {problem.design.width:,} columns, too many for adjusted means. See the "
            "reference effects in table()."
        )
    score = plain_score(problem)
    fit = score.fit(problem.bare_space.largest)
    spread = score.quadratic(fit).spread()
    scale = scale_of(response, score, fit, rows.scale)
    critical = stats.t.isf(alpha / 2, np.inf if scale == 1 else response.n_obs - fit.rank)
    for variable, table in levels.groupby("factor", sort=False):
        number = prepared.catalogue.variables.index(variable)
        own, shared, has_cells = _averaging(problem, number)
        variance = own.power(2) @ spread.own + shared**2 @ spread.own
        variance += np.sum((own @ spread.root + shared @ spread.root) ** 2, axis=1)
        is_known = has_cells & (np.abs(own @ spread.null + shared @ spread.null) < 1e-6).all(axis=1)
        eta = np.where(is_known, own @ fit.coef + shared @ fit.coef, np.nan)
        ends = eta + np.outer([0, -1, 1], critical * np.sqrt(scale * variance))
        with np.errstate(over="ignore"):
            mean, *limits = response.family.link.inverse(ends)
        columns = {"mean": mean, "mean_low": np.minimum(*limits), "mean_high": np.maximum(*limits)}
        place = find_all(level_index([group[0] for group in prepared.levels(number)]), list(table["level"]))
        columns = {name: np.append(values, np.nan)[place] for name, values in columns.items()}
        parts.append(_lettered(table[["factor", "level", "group", "rows"]].assign(**columns)))
    return pd.concat(parts, ignore_index=True)


def _averaging(problem: Problem, factor: int) -> tuple[sparse.csr_array, Floats, np.ndarray]:
    """Weights on the design's columns, by level and shared by all, and which levels lack no cell."""
    design, finest = problem.design, problem.bare_space.largest.labels
    rests = [block.cell_groups(finest, without=factor) for block in design.blocks]
    by_row = [rest[design.codes[block.code_row]] for rest, block in zip(rests, design.blocks, strict=True)]
    combination, _ = cells_of(by_row, design.n_rows)
    counts = np.bincount(combination)
    row_share = 1 / counts[combination] / len(counts)
    means = np.average(design.values, axis=1, weights=problem.response.frequency)

    n_levels = len(finest[factor])
    own, shared = sparse.csr_array((n_levels, design.width)), np.zeros(design.width)
    has_cells = np.ones(n_levels, np.bool_)
    for term, block in enumerate(design.blocks):
        is_held = np.bincount(design.codes[block.code_row], minlength=block.n_cells) > 0
        share = np.bincount(by_row[term], row_share, block.n_cells)[rests[term]] * is_held
        weights = np.outer(means[list(block.value_rows)], share).ravel()
        if factor in block.levels:
            places = np.resize(block.levels[factor], block.width), np.arange(design.width)[design.span[term]]
            own += sparse.csr_array((weights, places), own.shape)
            has_cells &= np.bincount(block.levels[factor], share, n_levels) > 1 - 1e-9
        else:
            shared[design.span[term]] = weights
    return own, shared, has_cells


def _lettered(table: pd.DataFrame) -> pd.DataFrame:
    """Highest first. The group with the highest mean is "a"."""
    weight = table["rows"].where(table["mean"].notna())
    total, held = (own.groupby(table["group"]).sum() for own in (weight * table["mean"], weight))
    means = (total / held).sort_values(ascending=False)
    letters = {group: ascii_lowercase[i % 26] + str(i // 26 or "") for i, group in enumerate(means.index)}
    table = table.assign(group_mean=table["group"].map(means), letter=table["group"].map(letters))
    return table.sort_values("mean", ascending=False, kind="stable")
