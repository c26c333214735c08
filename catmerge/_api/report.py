"""From a finished search to a statsmodels result that carries its Selection."""

from __future__ import annotations

import time
import warnings
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.candidate import Fit
from .._families import compat
from .._families.kind import Kind
from .._formula import syntax
from .._prepare.factors import event_of
from .._prepare.prepare import Prepared
from .._refit.groups import Chosen
from .._refit.writing import Writer, short_side
from .._result.effects import merged_effects
from .._result.record import FactorRecord, ModelRecord, Rows
from .._result.selection import Selection
from .._search.methods import METHODS
from .._search.outcome import Trial
from .._search.run import Run
from ..errors import CatmergeWarning
from . import trace
from .concerns import aliased_factors, concerns
from .finish import finish
from .settings import Settings
from .solve import Solved

_MOST_SIZES = 100


def report(
    prepared: Prepared,
    settings: Settings,
    solved: Solved,
    held_out: np.ndarray | None,
    stopped: str | None,
    timings: dict[str, float],
) -> Any:
    started, (run, outcome, _) = time.perf_counter(), solved
    catalogue, best = prepared.catalogue, outcome.best
    writer, result, final, part, notes = finish(prepared, settings, solved, held_out)
    inner, kind = compat.inner_of(result), prepared.source.kind

    before = {
        frozenset(catalogue.terms[t]): catalogue.terms[t]
        for t in sorted(catalogue.start)
        if catalogue.terms[t]
    }
    after = {frozenset(term): term for term in writer.terms if term}
    frequency = prepared.problem.response.frequency
    n_holdout = 0 if held_out is None else round(frequency @ held_out)
    is_bounded = np.isfinite(outcome.bound) and kind.has_likelihood
    sizes = sorted(run.by_size.values(), key=lambda trial: trial.value)[:_MOST_SIZES]
    # A walk's moves tell what is left. Where subsets are compared, that is the answer itself.
    is_subset = bool(run.space.optional) and not METHODS[settings.method].is_walk
    kept = [f"Kept: {', '.join(map(catalogue.name, after.values())) or 'no term'}."] * is_subset
    # Among cells the levels only stand for groups, so they may look aliased.
    aliased = [] if prepared.holds_cells else aliased_factors(prepared)
    inner.selection = Selection(
        formula=writer.formulas.readable,
        kind=kind.name,
        method=settings.method,
        direction=settings.direction,
        criterion=settings.criterion,
        cross_validated=METHODS[settings.method].cross_validates,
        inference=settings.inference,
        value=run.criterion.display(best.value),
        optimal=bool(is_bounded and outcome.proved),
        lower_bound=run.criterion.display(best.value if outcome.proved else outcome.bound)
        if is_bounded
        else None,
        dispersion=float(run.criterion.dispersion),
        timings=timings,
        n_rows=round(frequency.sum()) - n_holdout,
        n_holdout=n_holdout,
        n_dropped=prepared.n_dropped,
        added=[catalogue.name(term) for key, term in after.items() if key not in before],
        dropped=[catalogue.name(term) for key, term in before.items() if key not in after],
        wrapped=catalogue.wrapped,
        n_columns=outcome.n_columns,
        stopped=stopped,
        event=event_of(prepared.left) if kind.has_mean else None,
        notes=[*aliased, *notes, *kept],
        _factors={
            own.factor.variable: _factor_record(own, inner, kind, final) for own in writer.chosen.values()
        },
        _path=[
            {
                "move": trace.describe(prepared, move, before.candidate),
                "action": move.kind,
                "term": trace.subject(prepared, move),
            }
            | _figures(run, trial)
            for (_, before), (move, trial) in pairwise([outcome.path[0], *outcome.path])
        ],
        _by_size=[_size_record(prepared, run, trial) for trial in sizes],
        _df=float(getattr(inner, "df_resid_inference", inner.df_resid)) if inner.use_t else np.inf,
        _settings=vars(settings) | ({"partitioned": True} if prepared.holds_cells else {}),
        _model=_model_record(prepared, inner),
        _rows=None if prepared.holds_cells else _rows(writer, part, inner),
    )
    compat.remove_rows_too(inner, ["selection._data"])
    for message in concerns(writer, solved, final, result, held_out):
        warnings.warn(message, CatmergeWarning, stacklevel=5)
    timings["refit"] = time.perf_counter() - started
    return result


def _rows(writer: Writer, part: np.ndarray, inner: Any) -> Rows:
    source = writer.prepared.source
    scale = float(inner.scale) if source.kind.is_glm else 1.0
    return Rows(source, writer.unmerged(), part, scale, compat.caches_of(inner))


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


def _model_record(prepared: Prepared, inner: Any) -> ModelRecord:
    source, formula = prepared.source, inner.model.data.formula
    names = set().union(*map(syntax.names_in, [*prepared.left, *formula.learnt]))
    params, *further = (np.ravel(inner.params, "F")[places] for places in source.kind.coefficients(inner))
    return ModelRecord(
        formula,
        params,
        prepared.problem.response.family,
        {code: getattr(factor, "grouping", None) for code, factor in prepared.left.items()},
        {name: source.frame[name].dtype.kind for name in sorted(names) if name in source.frame},
        {name: source.array_columns.get(name) for name in source.arrays},
        further,
    )


def _factor_record(chosen: Chosen, inner: Any, kind: Kind, fit: Fit) -> FactorRecord:
    factor, grouping, levels, _ = chosen
    first, *further = (
        merged_effects(inner, places, factor.name, grouping.labels, grouping.base, fit.diverging)
        for places in kind.coefficients(inner)
    )
    return FactorRecord(factor.code, grouping, levels, factor.is_ordered, *first, further)
