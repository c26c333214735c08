"""The heuristic search: main effects by the fast path, interactions and terms by single moves."""

from collections.abc import Iterator

import numpy as np

from ..._core.candidate import Candidate
from .. import budgets
from ..additive.regroup import regroup
from ..outcome import Outcome, Step, Trial, best_of
from ..run import Run
from .joining import all_pairs, cheapest_joins, joins, mend
from .neighbours import rearrangements, term_moves

_RESIZES = 3


def search(run: Run) -> Iterator[Outcome]:
    yield (found := Outcome.starting(run.visit(run.space.smallest)))
    try:
        found = found.offer(_from_each_start(run, found.best), "regroup")
    finally:  # after an interruption, the best model that was tried stands
        yield found.offer(best_of(found.best, run.by_size.values()), "regroup")


def _from_each_start(run: Run, best: Trial) -> Trial:
    space = run.space
    if space.is_additive and not run.criterion.leave_one_out:
        return regroup(run, best, space.additive(space.terms))
    starts = [space.closure(space.start), space.smallest.terms]
    if np.isfinite(run.criterion.by_rank[run.score.rank(space.largest)]):
        starts.insert(1, space.terms)
    for terms in dict.fromkeys(starts):
        if run.work < budgets.NEW_STARTS:
            start = _regroup_any(run, run.visit(Candidate(terms, space.coarse)), space.in_use(terms), 0.2)
            best = best_of(best, [_polish(run, start)])
    return _polish(run, regroup(run, best, space.additive(best.candidate.terms), 0.5))


def _polish(run: Run, trial: Trial) -> Trial:
    """Take the best single move while one helps, then try moves that also regroup."""
    limit = run.work + budgets.SINGLE_MOVES
    while run.work < limit:
        fit_all = bool(run.space.rules) and run.work < budgets.NEW_STARTS
        by_term = term_moves(run, trial, ["drop", "add"], fit_all)
        best = _best(trial, by_term)
        if best is trial and (factors := run.space.in_use(trial.candidate.terms)):
            steps = joins(run, trial, all_pairs(run, trial, factors)) + rearrangements(
                run, trial, factors, True
            )
            best = _best(trial, steps)
            # One group more or fewer may pay only after levels have found their new places.
            resized = sorted(
                (own for own in steps if own.move.kind != "shift"), key=lambda own: own.trial.value
            )
            for move, other in resized[:_RESIZES] if best is trial else ():
                if run.work < budgets.NEW_STARTS:
                    best = best_of(best, [_shift(run, other, move.factor)])
        # A term can pay off only under another grouping: slopes may differ where intercepts do not.
        for move, other in by_term if best is trial else ():
            assert move.term is not None
            if run.work < budgets.NEW_STARTS and (own := run.space.factors_of[move.term]):
                factors = [j for j in run.space.in_use(other.candidate.terms) if j in own]
                best = best_of(best, [_regroup_any(run, other, factors, 0.0)])
        if best is trial:
            break
        trial = best
    return trial


def _shift(run: Run, trial: Trial, factor: int | None) -> Trial:
    """Move single levels of a factor while that helps."""
    assert factor is not None
    while True:
        steps = [step for step in rearrangements(run, trial, [factor], True) if step.move.kind == "shift"]
        if (best := _best(trial, steps)) is trial:
            return trial
        trial = best


def _best(trial: Trial, steps: list[Step]) -> Trial:
    return best_of(trial, (step.trial for step in steps))


def _regroup_any(run: Run, trial: Trial, factors: list[int], effort: float) -> Trial:
    simple = [j for j in run.space.additive(trial.candidate.terms) if j in factors]
    if interacting := [j for j in factors if j not in simple]:
        trial = _agglomerate(run, trial, interacting)
    return regroup(run, trial, simple, effort)


def _agglomerate(run: Run, best: Trial, factors: list[int]) -> Trial:
    """Join from the finest groupings all the way down, and keep the best model on the way."""

    def descent(start: Trial) -> Iterator[Step]:
        return cheapest_joins(run, start, lambda trial: all_pairs(run, trial, factors), hasty=True)

    current = run.visit(best.candidate.regroup({j: run.space.largest.labels[j] for j in factors}), best.fit)
    for _, following in descent(current):
        best = best_of(best, [current])
        if not current.admissible and following.value > current.value:
            # Joins no longer pay, so only those that the rules ask for come next.
            *_, (_, current) = mend(run, current)
            return _best(best_of(best, [current]), list(descent(current)))
        current = following
    return best_of(best, [current])
