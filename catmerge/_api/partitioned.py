"""step_merge on a Dask frame: the search over its partitions, and the result from the chosen cells."""

from __future__ import annotations

import copy
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from statsmodels.genmod import families

from .._distributed.cells import on_cells
from .._distributed.plan import Plan, read_plan, refusal
from .._distributed.problem import PartitionedProblem, prepare_partitions
from .._families.response import COUNTS
from .._prepare.prepare import Prepared
from .._reference import closeness
from .._reference.reference import Reference
from .._score.linear import LinearScore
from .._search.methods import METHODS
from .report import report
from .settings import Settings
from .solve import Solved, solve, timings_of
from .watch import Watch

_CRITERIA = (*closeness.NAMES, "aic", "bic")


def is_dask(data: Any) -> bool:
    """Without importing Dask."""
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


def select_on_partitions(
    formula: Any,
    data: Any,
    settings: Settings,
    arguments: dict[str, Any],
    namespace: Mapping[str, Any],
    watch: Watch,
) -> Any:
    started = time.perf_counter()
    _check_settings(settings)
    plan = read_plan(formula, data, arguments, namespace)
    _check_likelihood(plan, settings.criterion)
    sketch, problem = prepare_partitions(data, plan, namespace, settings.hierarchy)

    searching = time.perf_counter()
    with watch.guarding():
        solved = solve(problem, settings, watch)
    timings, searched = timings_of(solved.run, started, searching), time.perf_counter()

    best = solved.outcome.best
    cells = on_cells(sketch, problem, best.candidate, best.fit.rank)
    result = report(cells, settings, _on_cells(solved, problem, cells), None, watch.stopped, timings)
    timings["refit"] = time.perf_counter() - searched
    return result


def _check_settings(settings: Settings) -> None:
    if settings.merging != "all":
        raise refusal("step()", "Use step_merge().")
    if settings.criterion not in _CRITERIA:
        raise refusal(f"criterion={settings.criterion!r}", f"Use one of {', '.join(map(repr, _CRITERIA))}.")
    if METHODS[settings.method].cross_validates:
        raise refusal(f"method={settings.method!r}", "Use method='auto'.")
    for name in ("scope", "holdout", "trace"):
        if getattr(settings, name):
            raise refusal(f"{name}=", "Leave it out.")


def _check_likelihood(plan: Plan, criterion: str) -> None:
    """AIC and BIC must follow from the deviance and a constant."""
    family, is_weighted = plan.source.kind.family(plan.source.family), "var_weights" in plan.source.arrays
    is_gamma = isinstance(family, families.Gamma)
    is_plain = isinstance(family, (*COUNTS, families.Gaussian, families.InverseGaussian))
    if criterion not in closeness.NAMES and not (is_plain or (is_gamma and not is_weighted)):
        raise refusal(
            f"criterion={criterion!r} for the {type(family).__name__} family{' with var_weights' * is_gamma}",
            "Use 'credible' or 'predictive'.",
        )


def _on_cells(solved: Solved, problem: PartitionedProblem, cells: Prepared) -> Solved:
    """The finished search, with the cells as the rows that the final fit is made on."""
    (run, outcome, _), design, response = solved, cells.problem.design, cells.problem.response
    criterion = run.criterion if run.criterion.name in closeness.NAMES else problem.displayed(run.criterion)
    if criterion.logarithmic:  # its slope is the one at the rows' deviance, which is more than the cells'
        criterion = replace(criterion, floor=max(criterion.floor, outcome.best.fit.deviance))
    if response.is_linear:
        rows: Any = LinearScore(design, response.y - problem.removed, response.prior, problem.removed)
    else:
        rows = cells.problem.score()

    def reference() -> Reference:
        own = copy.copy(solved.reference())
        own.design = design  # whose rows tie our columns to statsmodels'
        return own

    return Solved(replace(run, rows=rows, criterion=criterion), outcome, cache(reference))
