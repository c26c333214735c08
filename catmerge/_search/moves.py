"""The single moves from a model: terms in and out, and groups joined, split or traded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from .._core.arrays import Floats, Ints
from .._core.candidate import Candidate, members
from .._core.feasible import components
from .._core.rules import GRAPH, NOMINAL, Rules
from .._score.joins import price_joins
from .._score.linear import solving_cost
from .profile import Profile
from .run import Move, Run, Trial
from .transfers import NEW, best_transfers

Option = tuple[Move, Trial]
Estimate = tuple[float, Move]  # the change in deviance that the quadratic expects

_ALL_SPLITS_UP_TO = 5  # levels in a group
_GRAPH_CUTS = 12
_FIT_ALL_UNDER = 2e7  # of work


def term_moves(run: Run, current: Trial, kinds: Iterable[str], fit_all: bool = False) -> list[Option]:
    """Drops and additions, in order. Where GLM fits are dear, those that cannot be the best are left out."""
    moves = [
        (Move(kind, term), after)
        for kind in kinds
        for term in sorted(run.space.terms)
        if (after := _after(run, current.candidate, kind, term))
    ]
    if fit_all or run.score.is_quadratic or len(moves) * run.score.cost(current.fit) < 10 * _FIT_ALL_UNDER:
        return [(move, run.visit(after, current.fit)) for move, after in moves]

    quadratic, criterion, hopes = run.score.quadratic(current.fit), run.criterion, []
    for _, after in moves:
        rank = run.score.rank(after)
        change = quadratic.reduce(run.score.design.layout(after)).solve().rss - current.fit.deviance
        value = criterion.misfit(current.fit.deviance + _hope(change)) + criterion.penalty(
            rank, run.space.n_groups(after)
        )
        hopes.append(-np.inf if rank == current.fit.rank and after.terms < current.candidate.terms else value)
    fitted, best = {}, current.value
    for place in np.argsort(hopes, kind="stable").tolist():
        if hopes[place] > best:
            break
        fitted[place] = trial = run.visit(moves[place][1], current.fit)
        best = min(best, trial.value) if trial.admissible and trial.fit.rank != current.fit.rank else best
    return [(moves[place][0], fitted[place]) for place in sorted(fitted)]


def _hope(change: float) -> float:
    """The best that a move may do, given that a GLM's quadratic is trusted only to a factor of two."""
    return min(change / 2, change * 2)


def _after(run: Run, model: Candidate, kind: str, term: int) -> Candidate | None:
    """The model after a term is dropped or added, if that is allowed."""
    space = run.space
    if (space.can_drop if kind == "drop" else space.can_add)(model.terms, term):
        return model.with_terms(model.terms ^ {term})
    # A searched main effect comes and goes as a change of grouping.
    factor = space.factors_of[term][0] if term in space.detachable else None
    if (
        factor is None
        or factor not in space.additive(model.terms)
        or (model.n_groups[factor] > 1) != (kind == "drop")
    ):
        return None
    return model.regroup({factor: space.largest.labels[factor] * (kind == "add")})


def outcome(model: Candidate, *moves: Move) -> Candidate:
    """The candidate after joins, splits and shifts of separate groups."""
    changes: dict[int, Ints] = {}
    for move in moves:
        assert move.factor is not None and move.partner is not None
        labels = changes.setdefault(move.factor, model.labels[move.factor].copy())
        labels[move.levels] = labels.max() + 1 if move.kind == "split" else labels[move.partner[0]]
    return model.regroup(changes)


def joinable(rules: Rules, labels: Ints) -> Ints:
    """The pairs of groups that order, graph and `apart` allow to join."""
    n_groups = labels.max() + 1
    allowed = np.full((n_groups, n_groups), rules.shape == NOMINAL)
    if rules.shape != NOMINAL:
        ends = labels[rules.links]
        allowed[ends[:, 0], ends[:, 1]] = True
        allowed[np.setdiff1d(labels[rules.special], np.delete(labels, rules.special))] = True
        allowed |= allowed.T
    ends = labels[rules.apart]
    allowed[ends[:, 0], ends[:, 1]] = allowed[ends[:, 1], ends[:, 0]] = False
    return np.argwhere(np.triu(allowed, 1))


def priced_joins(
    run: Run, current: Trial, pairs: dict[int, Ints]
) -> Iterator[tuple[int, Iterator[Estimate]]]:
    """Per factor and fall in rank: that fall, and the joins from the cheapest up."""
    pairs = {factor: own for factor, own in pairs.items() if len(own)}
    if not pairs:
        return
    design, model = run.score.design, current.candidate
    run.tick(10 * solving_cost(design, current.fit.rank) + 100 * sum(map(len, pairs.values())))
    for factor, (rise, fall) in price_joins(design, run.score.quadratic(current.fit), model, pairs).items():
        groups = members(model.labels[factor])
        for df in np.unique(fall).tolist():
            yield df, _in_order(factor, groups, pairs[factor][fall == df], rise[fall == df])


def _in_order(factor: int, groups: list[Ints], pairs: Ints, rise: Floats) -> Iterator[Estimate]:
    for k in np.argsort(rise, kind="stable"):
        yield rise[k], Move("join", None, factor, groups[pairs[k, 1]], groups[pairs[k, 0]])


def joins(run: Run, current: Trial, factors: Iterable[int], least: int = 1) -> list[Option]:
    pairs = {j: joinable(run.space.rules[j], current.candidate.labels[j]) for j in factors}
    count = sum(map(len, pairs.values()))
    classes = priced_joins(run, current, pairs)
    return [option for _, ranked in classes for option in shortlist(run, current, ranked, count, least)]


def rearrangements(
    run: Run, current: Trial, factors: list[int], shifts: bool, least: int = 1
) -> list[Option]:
    """Splits of a group in two and, if asked, moves of one level to another group."""
    model, design = current.candidate, run.score.design
    quadratic = run.score.quadratic(current.fit)
    simple = (
        [] if run.criterion.leave_one_out else [j for j in run.space.additive(model.terms) if j in factors]
    )
    simple = [j for j in simple if run.space.rules[j].shape != GRAPH and not run.space.rules[j].monotone]
    classes: dict[tuple, list[Estimate]] = defaultdict(list)
    for change, move in _transfers(run, current, simple) if simple else ():
        if shifts or move.kind == "split":
            classes[move.factor, move.kind].append((change, move))
    for factor in sorted(set(factors) - set(simple)):
        rules = run.space.rules[factor]
        for move in [*_splits(run, current, factor), *(_shifts(model, factor) if shifts else ())]:
            moved = outcome(model, move)
            if rules.admits(moved.labels[factor]):
                run.tick(solving_cost(design, current.fit.rank))
                solution = quadratic.reduce(design.layout(moved)).solve()
                classes[factor, move.kind, solution.kept.sum()].append(
                    (solution.rss - current.fit.deviance, move)
                )
    count = sum(map(len, classes.values()))
    ranked = (sorted(estimates, key=lambda estimate: estimate[0]) for estimates in classes.values())
    return [option for own in ranked for option in shortlist(run, current, own, count, least)]


def shortlist(run: Run, current: Trial, ranked: Iterable[Estimate], count: int, least: int) -> list[Option]:
    """Fit moves of one size, most promising first, until the rest cannot win.

    A GLM's quadratic is not trusted at all where fitting all `count` moves is cheap.
    """
    exact = run.score.is_quadratic
    fit_all = run.criterion.leave_one_out or (
        not exact and count * run.score.cost(current.fit) < _FIT_ALL_UNDER
    )
    options: list[Option] = []
    best = np.inf
    for change, move in ranked:
        hope = change if exact else _hope(change)
        if not fit_all and len(options) >= least and hope > best - 1e-9 * current.fit.deviance:
            break
        trial = run.visit(outcome(current.candidate, move), current.fit)
        options.append((move, trial))
        if trial.admissible or not current.admissible:
            best = min(best, trial.fit.deviance - current.fit.deviance)
    return options


def _transfers(run: Run, current: Trial, factors: list[int]) -> Iterator[Estimate]:
    profile = Profile(run, run.score.quadratic(current.fit), current.candidate, factors)
    tariff = run.criterion.tariff(profile.factors, profile.other_rank, current.fit.deviance)
    state = profile.load(profile.columns_of(current.candidate))
    groups = members(state.columns)
    transfers = best_transfers(profile, tariff, state, np.inf, blocks=False)
    splits = [transfer for transfer in transfers if transfer.target == NEW]
    for transfer in splits + [transfer for transfer in transfers if transfer.target != NEW][:50]:
        place = int(np.searchsorted(profile.table.start, transfer.levels[0], side="right")) - 1
        first, split = profile.table.start[place], transfer.target == NEW
        partner = np.setdiff1d(groups[transfer.source], transfer.levels) if split else groups[transfer.target]
        levels = np.sort(transfer.levels) - first
        yield (
            transfer.change,
            Move("split" if split else "shift", None, profile.factors[place], levels, partner - first),
        )


def _shifts(model: Candidate, factor: int) -> Iterator[Move]:
    groups = members(model.labels[factor])
    for group in groups:
        for level in group if len(group) > 1 else ():
            yield from (
                Move("shift", None, factor, np.array([level]), other)
                for other in groups
                if other is not group
            )


def _splits(run: Run, current: Trial, factor: int) -> Iterator[Move]:
    """Every split of a small group; of a large one, cuts along its order or its levels' residuals."""
    rules, model = run.space.rules[factor], current.candidate
    quadratic, columns = run.score.quadratic(current.fit), run.score.design.level_columns(factor, model)
    pulls = np.append(quadratic.gradient(current.fit.coef) / np.maximum(quadratic.squares, 1e-300), 0)[
        columns
    ]
    keys = (
        pulls.T[np.argsort(-pulls.std(axis=0))[:4]]
        if rules.order is None
        else [np.argsort(rules.table.sequence)]
    )
    for group in members(model.labels[factor]):
        parts: set[frozenset[int]]
        if len(group) <= _ALL_SPLITS_UP_TO:
            parts = {
                frozenset(part) for size in range(1, len(group)) for part in combinations(group[1:], size)
            }
        else:
            parts = {frozenset([level]) for level in group}
            for key in keys:
                ranked = group[np.argsort(key[group], kind="stable")]
                parts |= set(map(frozenset, _cuts(rules, ranked)))
        for part in sorted(map(sorted, parts)):
            if len(part) < len(group):
                yield Move("split", None, factor, np.array(part), np.setdiff1d(group, part))


def _cuts(rules: Rules, ranked: Ints) -> Iterator[Ints]:
    """Leading runs of the levels. On a graph, some of them, reshaped so that both sides are connected."""
    if rules.shape != GRAPH:
        yield from (ranked[:cut] for cut in range(1, len(ranked)))
        return

    def largest_piece(levels: Ints) -> Ints:
        piece = components(rules.n_levels, rules.links[np.isin(rules.links, levels).all(axis=1)])[levels]
        return levels[piece == np.bincount(piece).argmax()]

    for cut in np.unique(np.linspace(1, len(ranked) - 1, _GRAPH_CUTS).astype(int)):
        for side in (ranked[:cut], ranked[cut:]):
            yield largest_piece(np.setdiff1d(ranked, largest_piece(side)))
