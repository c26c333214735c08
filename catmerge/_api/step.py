"""step_merge and step."""

from __future__ import annotations

import sys
import time
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._score.design import rest_of
from .._search.methods import METHODS
from ..errors import CatmergeError, noting
from .partitioned import is_dask, select_on_partitions
from .report import report
from .screening import unbuilt_terms
from .settings import Settings, read_settings
from .solve import solve, timings_of
from .staging import read_offer, stage
from .together import select_together
from .trace import print_step
from .watch import Watch, interruptible


def step_merge(
    model: Any, data: Any = None, *, method: str = "auto", criterion: str | None = None, **options: Any
) -> Any:
    """Fuse the levels that the data cannot tell apart, and return an ordinary statsmodels result.

    Parameters
    ----------
    model
        A statsmodels formula model, fitted or not, or a formula. With no `Merge` term, all categorical
        factors are searched. Given one of its own results, the search starts again from the original
        formula. The models in a list share the grouping of each factor that they have in common, and a
        list of results comes back.
    data : DataFrame, of pandas or Dask
        With a formula. Then `family`, `weights`, `freq_weights`, `var_weights`, `offset`,
        `exposure`, `scale`, `cov_type`, `cov_kwds` and `use_t` are accepted too.
    method : {"auto", "exhaustive", "ordered", "stepwise", "lasso", "ordered-lasso"}
    criterion : {"credible", "predictive", "ebic", "bic", "aic", "aicc", "cp", "adjr2", "press", "pvalue"}
        By default the simplest grouping that stays close to the reference model, in which every
        level has its own, partly pooled effect. "predictive" keeps more groups, and implies `shrink`.
    alpha : float, default 0.05
        For "credible": the most often that a factor of pure noise may be split.
    shrink : bool
        The coefficients and their covariance are the reference model's, projected onto the groups.
    inference : {"adjusted", "conditional"}
        Standard errors that allow for the search, or the textbook ones of the chosen model.
    direction : {"backward", "forward", "both"}
        Implies ``method="stepwise"``.
    k : float
        A penalty per parameter, in place of `criterion`.
    gamma : float, default 0.75
        The weight of the charge for the number of groupings in "ebic", which it implies.
    alpha_enter, alpha_remove : float, default 0.05 and 0.10
        The thresholds of ``criterion="pvalue"``.
    scope : str or dict
        An upper formula, or ``{"lower": ..., "upper": ...}``. Without it no term is dropped, except
        by fusing a factor away.
    hierarchy : {"strong", "interactions", "none"}
        Keep the margins of interactions and the lower powers of powers; only the margins; neither.
    holdout : float
        Choose without this share of the rows, and return the fit on it.
    time_limit : float
        Seconds after which the best model so far is returned, as it is after Ctrl-C.
    trace, progress : bool, default False and True
        Print the moves; show a status line on long searches.
    random_state : int, default 0
        Seeds restarts, folds and the hold-out split.

    Returns
    -------
    result
        What statsmodels returns for the chosen model, with a `Selection` as ``result.selection``.

    Examples
    --------
    >>> data = {"g": list("aaabbbccc"), "y": [1, 2, 3, 1, 3, 2, 11, 12, 13]}
    >>> step_merge("y ~ Merge(g)", data).selection.groups
    {'g': [['a', 'b'], ['c']]}
    """
    settings, arguments = read_settings("all", "credible", method=method, criterion=criterion, **options)
    select = select_together if isinstance(model, list | tuple) else _select
    return select(model, data, settings, arguments, caller_namespace())


def step(
    model: Any,
    scope: Any = None,
    direction: str | None = None,
    k: float | None = None,
    *,
    data: Any = None,
    **options: Any,
) -> Any:
    """Choose terms as R's ``step()`` does: by AIC, and backward unless a scope is given.

    Every term may go, and only explicit `Merge` terms fuse. ``method="exhaustive"`` finds the best
    subset of each size. All other arguments are those of `step_merge`; a formula needs ``data=``.

    Examples
    --------
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 0, 0, 0, 1], "y": [1.1, 1.9, 3.1, 3.9, 5.1, 5.9]}
    >>> step("y ~ x + z", data=data).selection.formula
    'y ~ x'
    """
    if isinstance(model, list | tuple):
        raise CatmergeError("step chooses one model's terms. To share groups among models, use step_merge.")
    if data is None and isinstance(model, str) and hasattr(scope, "columns"):
        data, scope = scope, None  # step(formula, frame), as one writes for step_merge
    settings, arguments = read_settings(
        "marked", "aic", **{"method": "stepwise", **options}, scope=scope, direction=direction, k=k
    )
    return _select(model, data, settings, arguments, caller_namespace())


def caller_namespace() -> Mapping[str, Any]:
    """The variables in sight of whoever called the public function."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


@interruptible()
def _select(
    model: Any, data: Any, settings: Settings, arguments: dict[str, Any], namespace: Mapping[str, Any]
) -> Any:
    started, watch = time.perf_counter(), Watch(settings.progress, settings.time_limit)
    if is_dask(data):
        return select_on_partitions(model, data, settings, arguments, namespace, watch)
    offer = read_offer(model, data, settings, arguments, namespace)
    prepared, choosing = stage(offer, settings, watch)
    problem, held_out = prepared.problem, None
    if choosing is not None:
        problem, held_out = problem.take(choosing), rest_of(choosing)

    searching = time.perf_counter()
    trace = partial(print_step, prepared) if settings.trace else None
    with noting(prepared.shortfall), watch.guarding():
        solved = solve(problem, settings, watch, trace)
    if unbuilt_terms(offer.catalogue):  # a bound would hold only for what the screen let through
        solved = solved._replace(outcome=replace(solved.outcome, bound=-np.inf))
    timings = timings_of(solved.run, started, searching)
    result = report(prepared, settings, solved, held_out, watch.stopped, timings)
    if settings.trace and not METHODS[settings.method].is_walk:
        print(result.selection.path.drop(columns=["action", "term"]).to_string())
    return result
