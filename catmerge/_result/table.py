"""The table of levels: how big each is, and its effect before and after merging."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.genmod import families

from .._core.arrays import Bools, Floats
from .._core.candidate import Fit
from .._formula.column import find_all, level_index
from .._model import dispersion
from .._model.converge import Target, target_of
from .._model.problem import Prepared, prepare
from .._model.refit import attempt_fit
from .._model.source import Source
from .._model.writing import Writer
from .._score.contract import Score
from .effects import against, coded_effects, reference


def level_table(
    unmerged: Source, factors: dict[str, dict[str, Any]], df: float, scale: float, alpha: float
) -> pd.DataFrame:
    """`unmerged` is the model with every level alone, on the rows of the result."""
    prepared = prepare(unmerged, None, {}, None, "none", "marked")
    score, response = prepared.problem.score(), prepared.problem.response
    fit = score.fit(prepared.problem.outline.largest)
    critical = stats.t.isf(alpha / 2, df)
    parts = []
    for variable, chosen in factors.items():
        number = prepared.catalogue.variables.index(variable)
        seen = level_index([group[0] for group in prepared.levels(number)])
        levels = [level for group in chosen["groups"] for level in group]
        group = np.repeat(np.arange(len(chosen["groups"])), list(map(len, chosen["groups"])))
        place = np.array(find_all(seen, levels))
        codes, n_seen = prepared.problem.level_codes[number], len(prepared.present[number])

        part = {
            "factor": variable,
            "level": pd.Series(levels, dtype=object),
            "group": np.array(chosen["labels"], object)[group],
        }
        for name in ("rows", "exposure", "events"):
            if (measure := response.measure(name)) is not None:
                part[name] = np.append(np.bincount(codes, measure, n_seen), 0)[place]
        in_base = np.isin(np.arange(n_seen), place[group == chosen["base"]])
        own = _unmerged(prepared, score, fit, number, in_base if in_base.any() else ~in_base, scale)
        estimates = {
            "unmerged": [np.append(values, np.nan)[place] for values in own],
            "effect": [chosen["effect"][group], chosen["error"][group]],
        }
        for name, (effect, error) in estimates.items():
            part |= {
                name: effect,
                f"{name}_low": effect - critical * error,
                f"{name}_high": effect + critical * error,
            }
        parts.append(pd.DataFrame(part).iloc[np.argsort(np.where(place < 0, n_seen, place), kind="stable")])

    table = pd.concat(parts, ignore_index=True)
    if (table["rows"] % 1 == 0).all():
        table["rows"] = table["rows"].astype(int)
    is_logit = type(response.family.link) is families.links.Logit
    if ratio := "relativity" if response.has_log_link else "odds_ratio" if is_logit else None:
        with np.errstate(over="ignore"):
            table = table.assign(
                **{ratio + end: np.exp(table["effect" + end]) for end in ("", "_low", "_high")}
            )
    return table


def _unmerged(
    prepared: Prepared, score: Score, fit: Fit, factor: int, in_base: Bools, scale: float
) -> tuple[Floats, Floats]:
    """Each level's effect against the weighted mean of the base group's, and its standard error."""
    space, response = prepared.problem.outline, prepared.problem.response
    if factor not in space.additive(space.terms):
        target = target_of(score, fit, response.n_obs, 1 / max(scale, 1e-300))
        return _unmerged_in_interaction(prepared, target, factor, in_base)
    main = space.main_effect[factor]
    assert main is not None
    quadratic, span = score.quadratic(fit), score.design.span[main]
    weight, spread = quadratic.squares[span], quadratic.spread()
    own, root = spread.own[span], spread.root[span]
    base, lost = reference(in_base * (weight + 1e-300), spread.null[span])
    if scale != 1 and response.scale is None and fit.rank < response.n_obs:
        scale = dispersion.pearson(score, fit) / (response.n_obs - fit.rank)
    effect, error = against(
        fit.coef[span], own + (root**2).sum(axis=1), own * base + root @ (base @ root), base
    )
    diverged = (weight < 1e-6 * weight.mean()) & (not score.is_quadratic)
    return np.where(lost & ~diverged, np.nan, effect), np.where(
        diverged, np.inf, np.where(lost, np.nan, error * np.sqrt(scale))
    )


def _unmerged_in_interaction(
    prepared: Prepared, target: Target, factor: int, in_base: Bools
) -> tuple[Floats, Floats]:
    """Here a main effect means what the formula's coding makes it mean, so statsmodels has to say."""
    writer = Writer(prepared, prepared.problem.outline.largest, np.arange(len(prepared.rows)))
    attempt = attempt_fit(writer, np.isin(np.arange(len(prepared.source.frame)), prepared.rows), target)
    name = prepared.catalogue.searched_factor(factor).name
    coded = coded_effects(attempt.result, name) if attempt and attempt.has_rank_of(target) else None
    if coded is None:
        return np.full(len(in_base), np.nan), np.full(len(in_base), np.nan)
    weight = np.bincount(prepared.problem.level_codes[factor], prepared.problem.response.prior)
    return coded.against(np.where(in_base, weight, 0.0))
