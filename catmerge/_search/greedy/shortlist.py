"""Fitting only those moves that their estimates do not rule out."""

from collections.abc import Iterable

import numpy as np

from .. import budgets
from ..moves import Estimate, after
from ..outcome import Step, Trial
from ..run import Run
from ..trust import at_best


def shortlist(run: Run, current: Trial, ranked: Iterable[Estimate], count: float, least: int) -> list[Step]:
    """Fit moves of one size, most promising first, until the rest cannot win.

    A GLM's quadratic is not trusted at all where fitting all `count` moves is cheap.
    """
    exact = run.score.is_quadratic
    fit_all = run.criterion.leave_one_out or (
        not exact and count * run.score.cost(current.fit) < budgets.ALL_LEVEL_MOVES
    )
    options: list[Step] = []
    best = np.inf
    for change, move in ranked:
        hope = change if exact else at_best(change)
        if not fit_all and len(options) >= least and hope > best - 1e-9 * current.fit.deviance:
            break
        trial = run.visit(after(current.candidate, move), current.fit)
        options.append(Step(move, trial))
        if trial.admissible or not current.admissible:
            best = min(best, trial.fit.deviance - current.fit.deviance)
    return options
