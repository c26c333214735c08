"""From a finished search to a statsmodels result that carries its Selection."""

from __future__ import annotations

import time
import warnings
from typing import Any

import numpy as np

from .._core.candidate import Fit
from .._formula.grouping import Grouping
from .._model.converge import Target, target_of
from .._model.factors import Categorical, event_of
from .._model.problem import Prepared
from .._model.refit import refit
from .._model.writing import Writer, short_side
from .._result import trace
from .._result.effects import merged_effects
from .._result.selection import Selection
from .._search.run import Run, Trial
from ..errors import CatmergeWarning
from .concerns import concerns
from .settings import Settings
from .solve import Outcome

_MOST_SIZES = 100


def report(
    prepared: Prepared,
    settings: Settings,
    outcome: Outcome,
    held_out: np.ndarray | None,
    stopped: str | None,
    timings: dict[str, float],
) -> Any:
    started, run = time.perf_counter(), outcome.run
    catalogue, best = prepared.catalogue, run.best
    own_part = np.ones(len(prepared.rows), np.bool_) if held_out is None else held_out
    writer = Writer(prepared, best.candidate, np.flatnonzero(own_part))
    final, target = _final_fit(prepared, run, held_out)
    part = np.zeros(len(prepared.source.frame), own_part.dtype)
    part[prepared.rows] = own_part
    writer, result = refit(writer, part, target)
    inner = result._results

    before = {
        frozenset(catalogue.terms[t]): catalogue.terms[t]
        for t in sorted(catalogue.start)
        if catalogue.terms[t]
    }
    after = {frozenset(term): term for term in writer.terms if term}
    frequency = prepared.problem.response.frequency
    n_holdout = 0 if held_out is None else round(frequency @ held_out)
    is_bounded = outcome.is_bounded and np.isfinite(run.bound)
    sizes = sorted(run.by_size.values(), key=lambda trial: trial.value)[:_MOST_SIZES]
    inner.selection = Selection(
        formula=writer.formulas.readable,
        method=settings.method,
        criterion=settings.criterion,
        value=run.criterion.display(best.value),
        optimal=bool(is_bounded and run.proved),
        lower_bound=run.criterion.display(best.value if run.proved else run.bound) if is_bounded else None,
        dispersion=float(run.criterion.dispersion),
        timings=timings,
        n_rows=round(frequency.sum()) - n_holdout,
        n_holdout=n_holdout,
        n_dropped=len(part) - len(prepared.rows),
        added=[catalogue.name(term) for key, term in after.items() if key not in before],
        dropped=[catalogue.name(term) for key, term in before.items() if key not in after],
        wrapped=catalogue.wrapped,
        n_columns=outcome.n_columns,
        stopped=stopped,
        event=event_of(prepared.left),
        _factors=dict(
            _factor_record(prepared, code, grouping, result) for code, grouping in writer.groupings.items()
        ),
        _path=[
            {
                "move": trace.describe(prepared, move),
                "action": move.kind,
                "term": trace.subject(prepared, move),
            }
            | _figures(run, trial)
            for move, trial in run.path
        ],
        _by_size=[_size_record(prepared, run, trial) for trial in sizes],
        _inference={
            "unmerged": writer.unmerged(),
            "part": part,
            "df": float(getattr(inner, "df_resid_inference", inner.df_resid)) if inner.use_t else np.inf,
            "scale": float(inner.scale),
        },
        _settings=vars(settings),
        _source=prepared.source,
    )
    for message in concerns(writer, run, final, result, held_out):
        warnings.warn(message, CatmergeWarning, stacklevel=4)
    timings["refit"] = time.perf_counter() - started
    return result


def _final_fit(prepared: Prepared, run: Run, held_out: np.ndarray | None) -> tuple[Fit, Target]:
    """The chosen model on the rows of the result, and what statsmodels has to reach."""
    problem, score, fit = prepared.problem, run.score, run.best.fit
    if held_out is not None:
        problem = problem.take(held_out)
        score = problem.score()
        fit = score.fit(fit.candidate)
    elif not score.is_quadratic and np.abs(fit.coef).max(initial=0) > 10:
        # Infinite estimates drift further with every warm start, so they are found afresh.
        fresh = score.fit(fit.candidate)
        fit = fresh if fresh.deviance <= fit.deviance + 1e-4 else fit
    return fit, target_of(score, fit, problem.response.n_obs, run.criterion.slope(fit.deviance))


def _figures(run: Run, trial: Trial) -> dict[str, Any]:
    return {
        "n_params": trial.fit.rank,
        "deviance": trial.fit.deviance,
        "value": run.criterion.display(trial.value),
    }


def _size_record(prepared: Prepared, run: Run, trial: Trial) -> dict[str, Any]:
    counts = dict(zip(prepared.catalogue.variables, run.space.n_groups(trial.candidate), strict=True))
    return (
        _figures(run, trial)
        | {"terms": short_side(prepared, trial.candidate)}
        | ({"n_groups": counts} if counts else {})
    )


def _factor_record(
    prepared: Prepared, code: str, grouping: Grouping, result: Any
) -> tuple[str, dict[str, Any]]:
    factor = prepared.catalogue.factors[code]
    assert isinstance(factor, Categorical) and factor.options is not None
    effect, error = merged_effects(result, factor.name, grouping.labels, grouping.base)
    return factor.variable, {
        "code": factor.code,
        "groups": grouping.groups,
        "labels": grouping.labels,
        "base": grouping.base,
        "unseen": grouping.unseen,
        "ordered": factor.is_ordered,
        "effect": effect,
        "error": error,
    }
