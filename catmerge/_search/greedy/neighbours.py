"""The single moves from a model: terms in and out, and groups split or traded. Joins are in joining.py."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, islice

import numpy as np

from ..._core.arrays import Ints
from ..._core.candidate import Candidate, members
from ..._core.feasible import components
from ..._core.rules import GRAPH, Rules
from ..._score.glm import GLMScore
from ..._score.products import expand
from ..._score.quadratic import solving_cost
from .. import budgets
from ..additive.profile import Profile
from ..additive.transfers import best_transfers
from ..moves import NEW, Estimate, Move, after
from ..outcome import Step, Trial
from ..run import Run
from ..trust import at_best
from .levels import Levels, sort_keys
from .shortlist import shortlist

_ALL_SPLITS_UP_TO = 5  # levels in a group
_GRAPH_CUTS = 12


def term_moves(run: Run, current: Trial, kinds: Iterable[str], fit_all: bool = False) -> list[Step]:
    """Drops and additions, in order. Where GLM fits are dear, those that cannot be the best are left out."""
    moves = [
        (Move(kind, term), model)
        for kind in kinds
        for term in sorted(run.space.terms)
        if (model := _after_term(run, current.candidate, kind, term))
    ]
    if fit_all or run.score.is_quadratic or len(moves) * run.score.cost(current.fit) < budgets.ALL_TERM_MOVES:
        return [Step(move, run.visit(model, current.fit)) for move, model in moves]

    design, quadratic, expected = run.score.design, run.score.quadratic(current.fit), []
    for _, model in moves:
        run.tick()
        solution = quadratic.reduce(layout := design.layout(model)).solve()
        # Working weights vanish under separation, so a column that adds nothing here may yet add rank.
        rank = layout.width if solution.kept.all() else run.score.rank(model)
        expected.append((model, rank, solution.rss - current.fit.deviance, expand(solution.coef, layout)))

    def hope(place: int, reach: float = np.inf) -> float:
        model, rank, change, _ = expected[place]
        if rank == current.fit.rank and model.terms < current.candidate.terms:
            return -np.inf
        return run.criterion.value(
            current.fit.deviance + at_best(change, reach), rank, run.space.n_groups(model)
        )

    hopes, fitted, best = list(map(hope, range(len(moves)))), {}, current.value
    for place in np.argsort(hopes, kind="stable").tolist():
        if hopes[place] > best:
            break
        # Twice the longest move of a row, since the true fit may go further than the quadratic's.
        if isinstance(run.score, GLMScore):
            reach = 2 * np.abs(run.score.predictor(expected[place][3] - current.fit.coef)).max()
            if hope(place, reach) > best:
                continue
        fitted[place] = trial = run.visit(moves[place][1], current.fit)
        best = min(best, trial.value) if trial.admissible and trial.fit.rank != current.fit.rank else best
    return [Step(moves[place][0], fitted[place]) for place in sorted(fitted)]


def _after_term(run: Run, model: Candidate, kind: str, term: int) -> Candidate | None:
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


def rearrangements(run: Run, current: Trial, factors: list[int], shifts: bool, least: int = 1) -> list[Step]:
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
            classes[move.factor, move.kind].append(Estimate(change, move))
    for factor in sorted(set(factors) - set(simple)):
        rules = run.space.rules[factor]
        for move in _level_moves(run, current, factor, shifts):
            other = after(model, move)
            if rules.admits(other.labels[factor]):
                run.tick(solving_cost(design, current.fit.rank))
                solution = quadratic.reduce(design.layout(other)).solve()
                classes[factor, move.kind, solution.kept.sum()].append(
                    Estimate(solution.rss - current.fit.deviance, move)
                )
    count = sum(map(len, classes.values()))
    ranked = (sorted(estimates, key=lambda estimate: estimate.change) for estimates in classes.values())
    return [option for own in ranked for option in shortlist(run, current, own, count, least)]


def _level_moves(run: Run, current: Trial, factor: int, shifts: bool) -> list[Move]:
    """All splits and shifts or, where there are too many to solve for, the likeliest."""
    model, rules = current.candidate, run.space.rules[factor]
    work = rules.n_levels * solving_cost(run.score.design, current.fit.rank)
    if rules.n_levels <= budgets.FEW_LEVELS and work < budgets.ALL_LEVEL_MOVES:
        return [*_splits(run, current, factor), *(_shifts(model, factor) if shifts else ())]
    levels = Levels(run, current, factor)

    def likeliest(moves: Iterable[Move]) -> list[Move]:
        allowed = (move for move in moves if rules.admits(after(model, move).labels[factor]))
        return list(islice(allowed, budgets.SCREENED_MOVES))

    splits = (
        _splits(run, current, factor)
        if rules.shape == GRAPH
        else likeliest(move for _, move in levels.splits())
    )
    return [*splits, *(likeliest(levels.shifts()) if shifts else ())]


def _transfers(run: Run, current: Trial, factors: list[int]) -> Iterator[Estimate]:
    profile = Profile(run, run.score.quadratic(current.fit), current.candidate, factors)
    objective = run.criterion.objective(profile.factors, profile.other_rank, current.fit.deviance)
    state = profile.load(profile.columns_of(current.candidate))
    transfers = best_transfers(profile, objective, state, np.inf, blocks=False)
    splits = [transfer for transfer in transfers if transfer.move.target == NEW]
    for _, change, move in splits + [transfer for transfer in transfers if transfer.move.target != NEW][:50]:
        yield Estimate(change, profile.in_factor(move, state))


def _shifts(model: Candidate, factor: int) -> Iterator[Move]:
    groups = members(model.labels[factor])
    for source, group in enumerate(groups):
        for level in group if len(group) > 1 else ():
            for target in range(len(groups)):
                if target != source:
                    yield Move("shift", None, factor, np.array([level]), source, target)


def _splits(run: Run, current: Trial, factor: int) -> Iterator[Move]:
    """Every split of a small group; of a large one, cuts along its order or its levels' residuals."""
    rules, model = run.space.rules[factor], current.candidate
    quadratic, columns = run.score.quadratic(current.fit), run.score.design.level_columns(factor, model)
    pulls = np.append(quadratic.gradient(current.fit.coef) / np.maximum(quadratic.squares, 1e-300), 0)[
        columns
    ]
    keys = sort_keys(rules, pulls)
    for source, group in enumerate(members(model.labels[factor])):
        parts: set[frozenset[int]]
        if len(group) <= _ALL_SPLITS_UP_TO:
            parts = {
                frozenset(part) for size in range(1, len(group)) for part in combinations(group[1:], size)
            }
        else:
            parts = {frozenset([level]) for level in group if len(group) <= budgets.LARGE_MAP}
            for key in keys:
                ranked = group[np.argsort(key[group], kind="stable")]
                parts |= set(map(frozenset, _cuts(rules, ranked)))
        for part in sorted(map(sorted, parts)):
            if len(part) < len(group):
                yield Move("split", None, factor, np.array(part), source)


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
