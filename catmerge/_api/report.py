"""From a finished search to a statsmodels result that carries its Selection."""

from __future__ import annotations

import time
import warnings
from typing import Any

import numpy as np

from .._core.arrays import Ints
from .._formula.grouping import Grouping
from .._model.factors import Categorical
from .._model.problem import Prepared
from .._model.refit import refit
from .._model.writing import Writer, short_side
from .._result import trace
from .._result.effects import merged_effects
from .._result.selection import Selection
from .._score.rows import predict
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
    held_out: Ints | None,
    stopped: str | None,
    timings: dict[str, float],
) -> Any:
    started, run = time.perf_counter(), outcome.run
    problem, catalogue, best = prepared.problem, prepared.catalogue, run.best
    rows = np.arange(len(prepared.rows)) if held_out is None else held_out
    writer = Writer(prepared, best.candidate, rows)
    readable, portable = writer.formulas()
    eta = None
    if not run.score.is_quadratic and held_out is None:
        eta = predict(problem.design, best.fit.coef)
    result = refit(prepared, portable, writer.in_use, prepared.rows[rows], eta)
    inner = result._results

    before = {
        frozenset(catalogue.terms[t]): catalogue.terms[t]
        for t in sorted(catalogue.start)
        if catalogue.terms[t]
    }
    after = {frozenset(term): term for term in writer.terms if term}
    used = np.zeros(len(prepared.source.frame), np.bool_)
    used[prepared.rows[rows]] = True
    is_bounded = outcome.is_bounded and np.isfinite(run.bound)
    sizes = sorted(run.by_size.values(), key=lambda trial: trial.value)[:_MOST_SIZES]
    inner.selection = Selection(
        formula=readable,
        method=settings.method,
        criterion=settings.criterion,
        value=run.criterion.display(best.value),
        optimal=bool(is_bounded and run.proved),
        lower_bound=run.criterion.display(best.value if run.proved else run.bound) if is_bounded else None,
        dispersion=float(run.criterion.dispersion),
        timings=timings,
        n_rows=run.score.design.n_rows,
        n_holdout=0 if held_out is None else len(held_out),
        n_dropped=len(used) - len(prepared.rows),
        added=[catalogue.name(term) for key, term in after.items() if key not in before],
        dropped=[catalogue.name(term) for key, term in before.items() if key not in after],
        wrapped=catalogue.wrapped,
        n_columns=outcome.n_columns,
        stopped=stopped,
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
            "rows": used,
            "df": float(getattr(inner, "df_resid_inference", inner.df_resid)) if inner.use_t else np.inf,
            "scale": float(inner.scale),
        },
        _settings=vars(settings),
        _source=prepared.source,
    )
    for message in concerns(writer, run, result, held_out is not None):
        warnings.warn(message, CatmergeWarning, stacklevel=4)
    timings["refit"] = time.perf_counter() - started
    return result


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
