"""The heuristic search: main effects by the fast path, interactions and terms by single moves."""

from collections.abc import Iterator

import numpy as np

from ..._core.candidate import Candidate
from ..._core.rules import GRAPH
from .. import budgets
from ..additive.regroup import regroup
from ..moves import after, disjoint
from ..outcome import Outcome, Step, Trial, beats, best_of
from ..run import Run
from .joining import all_pairs, cheapest_joins, joins, mend
from .levels import Levels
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
        if best is trial:
            best = _reassign(run, trial, run.space.in_use(trial.candidate.terms))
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
        trial = _reassign(run, trial, [factor])
        steps = [step for step in rearrangements(run, trial, [factor], True) if step.move.kind == "shift"]
        if (best := _best(trial, steps)) is trial:
            return trial
        trial = best


def _reassign(run: Run, trial: Trial, factors: list[int]) -> Trial:
    """In factors of many levels, move all that would gain at once, while that helps."""
    for factor in (j for j in factors if run.space.rules[j].n_levels > budgets.FEW_LEVELS):
        for _ in range(budgets.SWEEPS):
            model = trial.candidate.regroup({factor: Levels(run, trial, factor).nearest()})
            if model.key == trial.candidate.key or not beats(other := run.visit(model, trial.fit), trial):
                break
            trial = other
    return trial


def _divide(run: Run, trial: Trial, factors: list[int]) -> Trial:
    """From the coarsest groupings, split every group that it pays to, round after round.

    The last round, which did not pay, is kept: joins may find what splits could not.
    """
    space = run.space
    trial = run.visit(trial.candidate.regroup({j: space.coarse[j] for j in factors}), trial.fit)
    while True:
        splits = {j: Levels(run, trial, j).splits() for j in factors}
        # The factor with most to gain goes first, or one that it is nested in would take its effects.
        gaining = sorted((j for j in factors if splits[j]), key=lambda j: splits[j][0].change)
        start = trial
        for factor in gaining:
            own = splits[factor] if trial is start else Levels(run, trial, factor).splits()
            moves = disjoint(move for change, move in own if change <= own[0].change / 4)
            finer = _reassign(run, run.visit(after(trial.candidate, *moves), trial.fit), [factor])
            trial = best_of(trial, [finer])
        if trial is start:
            finest = disjoint(move for j in gaining[:1] for _, move in splits[j])
            return _reassign(run, run.visit(after(trial.candidate, *finest), trial.fit), gaining[:1])


def _best(trial: Trial, steps: list[Step]) -> Trial:
    return best_of(trial, (step.trial for step in steps))


def _regroup_any(run: Run, trial: Trial, factors: list[int], effort: float) -> Trial:
    simple = [j for j in run.space.additive(trial.candidate.terms) if j in factors]
    if interacting := [j for j in factors if j not in simple]:
        trial = _agglomerate(run, trial, interacting)
    return regroup(run, trial, simple, effort)


def _agglomerate(run: Run, best: Trial, factors: list[int]) -> Trial:
    """Join from fine groupings all the way down, and keep the best model on the way."""

    def descent(start: Trial) -> Iterator[Step]:
        return cheapest_joins(run, start, lambda trial: all_pairs(run, trial, factors), hasty=True)

    rules = [run.space.rules[j] for j in factors]
    if sum(own.n_levels for own in rules) > budgets.FEW_LEVELS and all(own.shape != GRAPH for own in rules):
        current = _divide(run, best, factors)
    else:
        finest = best.candidate.regroup({j: run.space.largest.labels[j] for j in factors})
        current = run.visit(finest, best.fit)
    for _, following in descent(current):
        best = best_of(best, [current])
        if not current.admissible and following.value > current.value:
            # Joins no longer pay, so only those that the rules ask for come next.
            *_, (_, current) = mend(run, current)
            return _best(best_of(best, [current]), list(descent(current)))
        current = following
    return best_of(best, [current])
