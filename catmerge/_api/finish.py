"""From a finished search to its statsmodels result."""

from __future__ import annotations

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._core.candidate import Fit
from .._core.space import Space
from .._families import compat
from .._prepare.prepare import Prepared
from .._reference import closeness
from .._refit import inference
from .._refit.converge import Target, target_of
from .._refit.refit import refit
from .._refit.typical import typical_levels
from .._refit.writing import Writer
from .._score.contract import Score
from .settings import Settings
from .solve import Solved, final_score


class Finished(NamedTuple):
    writer: Writer
    result: Any
    fit: Fit  # the same model, on our columns
    part: np.ndarray  # each frame row's share in the result
    notes: list[str]


def finish(prepared: Prepared, settings: Settings, solved: Solved, held_out: np.ndarray | None) -> Finished:
    (run, outcome, reference), problem = solved, prepared.problem
    own_part = np.ones(len(prepared.rows), np.bool_) if held_out is None else held_out
    part = np.zeros(len(prepared.source.frame), own_part.dtype)
    part[prepared.rows] = own_part
    candidate, rows, score = outcome.best.candidate, run.rows, run.score
    writer = Writer(
        prepared, candidate, np.flatnonzero(own_part), partial(typical_levels, prepared, reference)
    )
    if held_out is not None:
        problem = problem.take(held_out)
        rows = problem.score()
        reference = cache(partial(problem.reference, rows, run.space, settings.alpha))
        score = reference().aimed_at(reference().smooth_coef) if settings.shrink else rows

    final = final_score(settings, score, rows, reference)
    fit = _fit(final, outcome.best.fit, final is run.score, held_out is None)
    if settings.shrink:
        target = Target(fit.rank, rows.predictor(fit.coef))
    else:
        target = target_of(rows, fit, run.criterion.slope(fit.deviance))
    writer, result = refit(writer, part, problem.response, target, settings.shrink)

    notes = []
    if settings.shrink:
        inference.shrink(compat.inner_of(result), reference(), final, fit, problem.response.kind)
        notes = [_share_kept(final, fit, run.space)] if run.space.rules else []
    elif settings.inference == "adjusted":
        notes = inference.adjust(
            compat.inner_of(result), reference(), fit, problem.response, held_out is None
        )
    if settings.criterion in closeness.NAMES and problem.response.is_counts and run.criterion.dispersion != 1:
        notes.append(f"The criterion allows for a dispersion of {run.criterion.dispersion:.4g}.")
    return Finished(writer, result, fit, part, notes)


def _fit(score: Score, chosen: Fit, is_same_score: bool, is_same_rows: bool) -> Fit:
    fit = chosen if is_same_score else score.fit(chosen.candidate, chosen if is_same_rows else None)
    if not score.is_quadratic and np.abs(fit.coef).max(initial=0) > 10:
        # Infinite estimates drift further with every warm start, so they are found afresh.
        fresh = score.fit(fit.candidate)
        return fresh if fresh.deviance <= fit.deviance + 1e-4 else fit
    return fit


def _share_kept(score: Score, fit: Fit, space: Space) -> str:
    share = 1 - fit.deviance / max(score.fit(space.fused).deviance, 1e-300)
    return f"The groups keep {max(share, 0):.1%} of what the reference model gains over one without them."
