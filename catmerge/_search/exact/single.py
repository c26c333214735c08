"""One factor and no other predictor: dynamic programming is exact."""

import numpy as np

from ..additive.segments import Points, is_exact, segment
from ..outcome import Outcome
from ..run import Run

_MOST_SIZES = 40


def solve(run: Run) -> Outcome | None:
    """The proved optimum, if the problem is of this kind."""
    space, score, criterion = run.space, run.score, run.criterion
    if len(space.rules) != 1 or not space.is_additive or criterion.leave_one_out:
        return None
    rules, term = space.rules[0], space.main_effect[0]
    if term is None or score.design.width > rules.n_levels + 1 or not is_exact(rules):
        return None
    if any(block.numerics for block in score.design.blocks):
        return None
    found = Outcome.starting(run.visit(space.smallest))
    weight, mean, variance, pools = score.level_means(found.best.fit, term)
    if not pools or not np.isfinite(mean).all():
        return None
    if rules.monotone and not score.is_increasing:
        return None

    sizes = np.arange(1, rules.n_levels + 1)
    penalty = np.minimum(criterion.by_rank[sizes] + criterion.by_groups[0][sizes], 1e100)
    # The misfit is steepest at the unmerged fit, so prices scaled by that slope never stop too early.
    unmerged = run.largest.deviance
    slope = criterion.slope(unmerged) * (2 if criterion.exact_misfit else 1)
    runs = segment(rules, Points(weight, mean, variance), penalty / slope, run.tick)
    values = [criterion.misfit(unmerged + cost) if cost < np.inf else cost for cost in runs.costs]
    totals = values + penalty[: len(values)]
    near = found.best.fit
    for size in np.argsort(totals, kind="stable")[
        : _MOST_SIZES if score.is_quadratic and not run.final else 3
    ]:
        if totals[size] < 1e99:
            candidate = space.largest.regroup({0: runs.labels(size + 1, rules.n_levels)})
            found = found.offer(run.visit(candidate, near), "regroup")
    is_lowest = found.value <= totals.min() + 1e-4 + 1e-9 * abs(totals.min())
    return found.bounded(found.value) if runs.complete and run.largest.converged and is_lowest else None
