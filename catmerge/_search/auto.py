"""The heuristic search: main effects by the fast path, interactions and terms by single moves."""

from itertools import islice

import numpy as np

from .._core.candidate import Candidate
from . import additive, moves
from .run import Move, Run, Trial, beats
from .stepwise import mend

_BUDGET = 2e9  # of work, after which no new start or compound move begins
_RESIZES = 3
_ONE_BY_ONE_UNDER = 24  # groups


def search(run: Run) -> None:
    space = run.space
    run.offer(run.visit(space.smallest), "start")
    if space.is_additive and not run.criterion.leave_one_out:
        additive.regroup(run, run.best, space.additive(space.terms))
    else:
        starts = [space.closure(space.start), space.smallest.terms]
        if np.isfinite(run.criterion.by_rank[run.score.rank(space.largest)]):
            starts.insert(1, space.terms)
        for terms in dict.fromkeys(starts):
            if run.work < _BUDGET:
                _polish(
                    run, _regroup(run, run.visit(Candidate(terms, space.coarse)), space.in_use(terms), 0.2)
                )
        _polish(run, additive.regroup(run, run.best, space.additive(run.best.candidate.terms), 0.5))


def _polish(run: Run, trial: Trial) -> None:
    """Take the best single move while one helps, then try moves that also regroup."""
    limit = run.work + 5 * _BUDGET
    while run.work < limit:
        run.offer(trial, "regroup")
        term_moves = moves.term_moves(
            run, trial, ["drop", "add"], fit_all=bool(run.space.rules) and run.work < _BUDGET
        )
        best = _best(trial, term_moves)
        if best is trial and (factors := run.space.in_use(trial.candidate.terms)):
            options = moves.joins(run, trial, factors) + moves.rearrangements(run, trial, factors, True)
            best = _best(trial, options)
            # One group more or fewer may pay only after levels have found their new places.
            resized = sorted((own for own in options if own[0].kind != "shift"), key=lambda own: own[1].value)
            for move, other in resized[:_RESIZES] if best is trial else ():
                if run.work < _BUDGET:
                    best = _best(best, [(move, _shift(run, other, move.factor))])
        # A term can pay off only under another grouping: slopes may differ where intercepts do not.
        for move, other in term_moves if best is trial else ():
            assert move.term is not None
            if run.work < _BUDGET and (own := run.space.factors_of[move.term]):
                factors = [j for j in run.space.in_use(other.candidate.terms) if j in own]
                best = _best(best, [(move, _regroup(run, other, factors, 0.0))])
        if best is trial:
            return
        trial = best


def _shift(run: Run, trial: Trial, factor: int | None) -> Trial:
    """Move single levels of a factor while that helps."""
    assert factor is not None
    while True:
        options = [own for own in moves.rearrangements(run, trial, [factor], True) if own[0].kind == "shift"]
        if (best := _best(trial, options)) is trial:
            return trial
        trial = best


def _best(trial: Trial, options: list[moves.Option]) -> Trial:
    for _, other in options:
        if beats(other, trial):
            trial = other
    return trial


def _regroup(run: Run, trial: Trial, factors: list[int], effort: float) -> Trial:
    simple = [j for j in run.space.additive(trial.candidate.terms) if j in factors]
    if interacting := [j for j in factors if j not in simple]:
        trial = _agglomerate(run, trial, interacting)
    return additive.regroup(run, trial, simple, effort)


def _agglomerate(run: Run, trial: Trial, factors: list[int]) -> Trial:
    """Join from the finest groupings all the way down, and keep the best model on the way."""
    current = run.visit(trial.candidate.regroup({j: run.space.largest.labels[j] for j in factors}), trial.fit)
    mended = False
    while True:
        model = current.candidate
        if beats(current, trial):
            trial = current
        pairs = {j: moves.joinable(run.space.rules[j], model.labels[j]) for j in factors}
        size = 1 + max(0, sum(model.n_groups[j] for j in factors) - _ONE_BY_ONE_UNDER) // 4
        ranked = [
            (rise / max(df, 1), move)
            for df, estimates in moves.priced_joins(run, current, pairs)
            for rise, move in islice(estimates, 8 * size)
        ]
        if not ranked:
            return trial
        batch = _disjoint([move for _, move in sorted(ranked, key=lambda entry: entry[0])], size)
        following = run.visit(moves.outcome(model, *batch), current.fit)
        if not (current.admissible or mended) and following.value > current.value:
            mend(run, path := [(Move("start"), current)])
            following, mended = path[-1][1], True
        current = following


def _disjoint(joins: list[Move], size: int) -> list[Move]:
    """The first joins that share no group."""
    used: set[tuple[int | None, int]] = set()
    batch: list[Move] = []
    for move in joins:
        assert move.levels is not None and move.partner is not None
        groups = {(move.factor, move.levels[0]), (move.factor, move.partner[0])}
        if len(batch) < size and used.isdisjoint(groups):
            used |= groups
            batch.append(move)
    return batch


def tidy(run: Run) -> None:
    """Make the joins that cost nothing, so that the result has no needless column."""
    design, space = run.score.design, run.space
    while True:
        current, model = run.best, run.best.candidate
        if design.nominal_rank(model.terms, space.n_groups(model)) == current.fit.rank:
            return
        pairs = {j: moves.joinable(space.rules[j], model.labels[j]) for j in space.in_use(model.terms)}
        free = (
            move for df, ranked in moves.priced_joins(run, current, pairs) if df == 0 for _, move in ranked
        )
        for move in islice(free, 20):
            trial = run.visit(moves.outcome(model, move), current.fit)
            if trial.admissible and trial.fit.rank == current.fit.rank:
                run.path.append((move, trial))
                break
        else:
            return
