"""Grouping a frame's columns without a formula or a statsmodels fit, for LevelMerger."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.arrays import Floats
from .._families.kind import Kind
from .._formula.column import is_categorical, read_column
from .._formula.formula import Formula, as_numbers
from .._formula.grouping import Grouping
from .._formula.options import Options
from .._prepare.factors import Categorical, Evaluated, Numeric
from .._prepare.prepare import assemble
from .._prepare.source import Source
from .._prepare.terms import Scope, catalogue
from .._refit.typical import typical_levels
from .._refit.writing import Writer
from ..errors import CatmergeError, suggest
from .settings import Settings
from .solve import final_score, solve

_DEFAULT_RULES = {"missing": "level", "unseen": "typical", "base": "largest"}


class Encoded(NamedTuple):
    grouping: Grouping
    effects: Floats  # (groups, predictors): the reference model's, on the link scale and with mean 0


def encode_columns(
    frame: pd.DataFrame,
    rules: dict[Any, dict[str, Any]],
    y: Floats,
    kind: Kind,
    family: Any,
    arrays: dict[str, np.ndarray],
    settings: Settings,
) -> dict[Any, Encoded]:
    """For each column that has `rules`. The others are covariates."""
    factors = {str(i): _factor(str(i), name, frame, rules.get(name)) for i, name in enumerate(frame)}
    source = Source(Formula("", "", {}, {}), frame, kind, family, arrays, ~np.isnan(y), {})
    terms = [(), *((code,) for code in factors)]
    offered = catalogue(Scope(terms, terms, []), factors, "all")
    prepared = assemble(source, {"y": Numeric("y", "y", y[:, None])}, y[:, None], offered, "none")
    run, outcome, reference = solve(prepared.problem, replace(settings, shrink=False), quick=settings.shrink)
    candidate, design = outcome.best.candidate, run.score.design
    score = final_score(replace(settings, shrink=True), run.score, run.rows, reference)
    fit = score.fit(candidate)
    writer = Writer(
        prepared, candidate, np.arange(len(prepared.rows)), partial(typical_levels, prepared, reference)
    )
    found = {}
    for code, chosen in writer.chosen.items():
        term = prepared.catalogue.terms.index((code,))
        span, block = design.span[term], design.blocks[term]
        own, weight = (
            values[span].reshape(-1, block.n_cells) for values in (fit.coef, score.quadratic(fit).squares)
        )
        effects = np.zeros((len(chosen.levels), len(own)))
        centred = own - np.sum(weight * own, axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True)
        effects[writer.row_groups(code)] = centred.T[design.codes[block.code_row]]
        found[frame.columns[int(code)]] = Encoded(chosen.grouping, effects)
    return found


def _factor(code: str, name: Any, frame: pd.DataFrame, rules: dict[str, Any] | None) -> Evaluated:
    """`rules` is None for a covariate. Its gaps are filled with a typical value, so that every row counts."""
    values = frame[name].infer_objects()
    if rules is None and not is_categorical(values):
        numbers = np.asarray(as_numbers(values), float)
        known = np.isfinite(numbers)
        return Numeric(
            code, str(name), np.where(known, numbers, numbers[known].sum() / max(known.sum(), 1))[:, None]
        )
    column = replace(read_column(values), name=str(name))
    if rules is None:
        commonest = np.bincount(column.codes[column.codes >= 0], minlength=1).argmax()
        column = replace(
            column, codes=np.where(column.codes < 0, commonest, column.codes), levels=column.levels or [""]
        )
        return Categorical.of(code, str(name), column, None)
    factor = Categorical.of(code, str(name), column, Options.of(**_DEFAULT_RULES | rules))
    if (parent := rules.get("within")) is None:
        return factor
    if not isinstance(parent, Mapping) and parent not in frame:
        raise CatmergeError(f"within={parent!r} is no column of X. {suggest(parent, frame)}")
    return (
        factor.within(parent, None)
        if isinstance(parent, Mapping)
        else factor.within(frame[parent], repr(parent))
    )
