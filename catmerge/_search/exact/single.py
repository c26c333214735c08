"""One factor and no other predictor: dynamic programming is exact."""

import numpy as np

from ..run import Run
from ..segments import Points, climb_ladder, is_exact

_MOST_SIZES = 40


def solve(run: Run) -> bool:
    """Find and prove the optimum if the problem is of this kind, and say whether it was."""
    space, score, criterion = run.space, run.score, run.criterion
    if len(space.rules) != 1 or not space.is_additive or criterion.leave_one_out:
        return False
    rules, term = space.rules[0], space.main_effect[0]
    if term is None or score.design.width > rules.n_levels + 1 or not is_exact(rules):
        return False
    if any(block.numerics for block in score.design.blocks):
        return False
    run.offer(run.visit(space.smallest), "start")
    weight, mean, variance, pools = score.level_means(run.best.fit, term)
    if not pools or not np.isfinite(mean).all():
        return False
    if rules.monotone and not score.is_increasing:
        return False

    sizes = np.arange(1, rules.n_levels + 1)
    penalty = np.minimum(criterion.by_rank[sizes] + criterion.by_groups[0][sizes], 1e100)
    # The misfit is steepest at the unmerged fit, so prices scaled by that slope stop no rung too early.
    unmerged = run.largest.deviance
    slope = criterion.slope(unmerged) * (2 if criterion.exact_misfit else 1)
    ladder = climb_ladder(rules, Points(weight, mean, variance), penalty / slope, run.tick)
    values = [criterion.misfit(unmerged + cost) if cost < np.inf else cost for cost in ladder.costs]
    totals = values + penalty[: len(values)]
    near = run.best.fit
    for rung in np.argsort(totals, kind="stable")[: _MOST_SIZES if score.is_quadratic else 3]:
        if totals[rung] < 1e99:
            candidate = space.largest.regroup({0: ladder.labels(rung + 1, rules.n_levels)})
            run.offer(run.visit(candidate, near), "regroup")
    if ladder.complete and run.largest.converged and run.value <= totals.min() + 1e-4 + 1e-9 * abs(run.value):
        run.bound = run.value
    return run.proved
