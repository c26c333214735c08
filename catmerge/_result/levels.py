"""Each level's size, and its effect before and after merging."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Bools, Floats
from .._core.candidate import Fit
from .._families import compat
from .._formula.column import find_all, level_index
from .._prepare.prepare import Prepared
from .._reference.beliefs import level_beliefs
from .._reference.reference import ALPHA
from .._refit.converge import Target, reach, target_of
from .._refit.refit import build_model
from .._refit.writing import Writer
from .._score.contract import RowScore
from .effects import against, coded_effects, reference
from .record import FactorRecord, Rows
from .unmerged import has_errors, prepare_unmerged, scale_of

_LARGEST_REFIT = 5e9  # rows x columns^2 that statsmodels fits in a few seconds


def estimate_levels(rows: Rows, factors: dict[str, FactorRecord], is_adjusted: bool) -> pd.DataFrame:
    """One row per level, with estimates and their standard errors, on the rows of the result."""
    prepared = prepare_unmerged(rows)
    score, response = prepared.problem.score(), prepared.problem.response
    fit = score.fit(prepared.problem.bare_space.largest) if has_errors(prepared.problem) else None
    reference, parts = prepared.problem.reference(score, prepared.problem.space(), ALPHA), []
    each = (
        (variable, chosen, outcome, merged)
        for variable, chosen in factors.items()
        for outcome, merged in enumerate([(chosen.effect, chosen.error), *chosen.further])
    )
    for variable, chosen, outcome, (effect, error) in each:
        number = prepared.catalogue.variables.index(variable)
        seen = level_index([group[0] for group in prepared.levels(number)])
        levels = [level for group in chosen.levels for level in group]
        group = np.repeat(np.arange(len(chosen.levels)), list(map(len, chosen.levels)))
        place = np.array(find_all(seen, levels))
        codes, n_seen = prepared.problem.level_codes[number], len(prepared.present[number])

        part: dict[str, Any] = {
            "factor": variable,
            "level": pd.Series(levels, dtype=object),
            "group": np.array(chosen.grouping.labels, object)[group],
        }
        if chosen.further:
            part["outcome"] = np.unique(response.y)[1 + outcome]
        factor = prepared.catalogue.searched_factor(number)
        if factor.grouping.bands is not None:
            ends = factor.grouping.bands.ends(factor.values)
            part["lower"], part["upper"] = (
                pd.Series([ends.get(level, (None, None))[side] for level in levels]) for side in (0, 1)
            )
        for name in ("rows", "trials", "exposure", "weight", "events"):
            if (measure := response.measure(name)) is not None:
                part[name] = np.append(np.bincount(codes, measure, n_seen), 0)[place]
        in_base = np.isin(np.arange(n_seen), place[group == chosen.grouping.base])
        in_base = in_base if in_base.any() else ~in_base
        own = _unmerged(prepared, score, fit, number, outcome, in_base, rows.scale)
        part["unmerged"], part["unmerged_error"] = (np.append(values, np.nan)[place] for values in own)
        part["effect"], part["effect_error"] = effect[group], error[group]
        group_of = np.zeros(n_seen + 1, np.int64)
        group_of[place] = group
        believed = level_beliefs(reference, number, group_of[:-1], in_base, outcome)
        names = ("reference", "reference_error", "certainty", "within_error")
        part |= {name: np.append(values, np.nan)[place] for name, values in zip(names, believed, strict=True)}
        # The base group is the yardstick, so its effect is 0 by definition, yet no better known than others.
        within = part.pop("within_error")
        if is_adjusted:
            part["effect_error"] = np.where(group == chosen.grouping.base, within, part["effect_error"])
        parts.append(pd.DataFrame(part).iloc[np.argsort(np.where(place < 0, n_seen, place), kind="stable")])

    table = pd.concat(parts, ignore_index=True).assign(ratio=response.ratio_name or "")
    return table.astype({"rows": int}) if (table["rows"] % 1 == 0).all() else table


def _unmerged(
    prepared: Prepared,
    score: RowScore,
    fit: Fit | None,
    factor: int,
    outcome: int,
    in_base: Bools,
    scale: float,
) -> tuple[Floats, Floats]:
    """Each level's effect against the weighted mean of the base group's, and its standard error."""
    space, response = prepared.problem.bare_space, prepared.problem.response
    main, *others = space.terms_of[factor]
    is_interacting = others or prepared.catalogue.terms[main] != (prepared.catalogue.searched[factor],)
    if fit is None or (is_interacting and score.design.n_rows * fit.rank**2 > _LARGEST_REFIT):
        return np.full(len(in_base), np.nan), np.full(len(in_base), np.nan)
    if is_interacting:
        target = target_of(score, fit, 1 / max(scale, 1e-300))
        return _unmerged_in_interaction(prepared, target, factor, outcome, in_base)
    first = score.design.span[main].start + outcome * len(in_base)
    quadratic, span = score.quadratic(fit), slice(first, first + len(in_base))
    weight, spread = quadratic.squares[span], quadratic.spread()
    own, root = spread.own[span], spread.root[span]
    base, lost = reference(in_base * (weight + 1e-300), spread.null[span])
    scale = scale_of(response, score, fit, scale)
    effect, error = against(
        fit.coef[span], own + (root**2).sum(axis=1), own * base + root @ (base @ root), base
    )
    diverged = (weight < 1e-6 * weight.mean()) & (not score.is_quadratic)
    return np.where(lost & ~diverged, np.nan, effect), np.where(
        diverged, np.inf, np.where(lost, np.nan, error * np.sqrt(scale))
    )


def _unmerged_in_interaction(
    prepared: Prepared, target: Target, factor: int, outcome: int, in_base: Bools
) -> tuple[Floats, Floats]:
    """Here a main effect means what the formula's coding makes it mean, so statsmodels has to say."""
    writer = Writer(prepared, prepared.problem.bare_space.largest, np.arange(len(prepared.rows)))
    model = build_model(writer, np.isin(np.arange(len(prepared.source.frame)), prepared.rows))
    response = replace(prepared.problem.response, fitting=prepared.problem.response.fitting.model_based)
    result = reach(model, response, target) if response.kind.rank(model) >= target.rank else None
    name, inner = prepared.catalogue.searched_factor(factor).name, compat.inner_of(result)
    coded = None if inner is None else coded_effects(inner, name, response.kind.coefficients(inner)[outcome])
    if coded is None:
        return np.full(len(in_base), np.nan), np.full(len(in_base), np.nan)
    weight = np.bincount(prepared.problem.level_codes[factor], prepared.problem.response.prior)
    return coded.against(np.where(in_base, weight, 0.0))
