"""Regrouping the factors that are main effects only: search a quadratic, accept on the true deviance."""

from collections.abc import Iterator

import numpy as np

from ..._core.candidate import Candidate, Fit
from ..._score.products import CrossProducts
from .. import budgets
from ..moves import moved
from ..outcome import Trial, beats, best_of
from ..run import Run
from ..trust import leeway
from .local import LocalSearch, pricing_cost
from .profile import Profile
from .proposals import propose
from .segments import Points, is_exact
from .zones import is_large_map

_NEAR_MISS = 2.0  # criterion units by which a quadratic may misjudge a move worth fitting
_MOST_SIZES = 40


def regroup(run: Run, trial: Trial, factors: list[int], effort: float = 1.0) -> Trial:
    """The best grouping found for these factors, with the rest of the model as it is."""
    if not factors:
        return trial
    if run.score.is_quadratic:
        local = LocalSearch(run, Profile(run, run.score.quadratic(trial.fit), trial.candidate, factors))
        try:
            _explore(local, trial.candidate, True, effort)
        finally:
            trial = _harvest(local, trial, _MOST_SIZES if effort == 1 else 1)
        return trial

    finest = trial.candidate.regroup({j: run.space.largest.labels[j] for j in factors})
    unmerged = run.largest if finest.key == run.space.largest.key else run.fit(finest, trial.fit)
    local = _search_at(run, unmerged, factors)
    try:
        _explore(local, trial.candidate, True, effort)
    finally:
        trial = _harvest(local, trial, 1, unmerged)
    while True:
        local = _search_at(run, trial.fit, factors)
        _explore(local, trial.candidate, False, effort / 2)
        limit = run.work + effort * max(budgets.RESTARTS / 8, 3 * run.score.cost(trial.fit))
        seen = {trial.candidate.key}
        for candidate in _contenders(local, trial):
            if candidate.key not in seen and run.work < limit:
                seen.add(candidate.key)
                if beats(other := run.visit(candidate, trial.fit), trial):
                    trial = other
                    break
        else:
            return trial


def flanks(run: Run, trial: Trial) -> Iterator[Trial]:
    """The best joins and splits from an additive model, where nothing of their size has been tried."""
    reach = 2 if run.score.is_quadratic else 1
    lacking = [step for step in range(-reach, reach + 1) if trial.fit.rank + step not in run.by_size]
    if not lacking or run.score.cost(trial.fit) * len(lacking) > budgets.FLANKS:
        return
    local = _search_at(run, trial.fit, run.space.additive(trial.candidate.terms))
    start = local.load(local.profile.columns_of(trial.candidate)).state
    for kind, sign in (("join", -1), ("split", 1)):
        state = start
        for step in range(sign, sign * (max(sign * own for own in lacking) + 1), sign):
            priced = local.transfers(state, np.inf) if pricing_cost(state) < budgets.FLANKS / 4 else []
            if not (moves := [own.move for own in priced if own.move.kind == kind]):
                break
            state = local.load(moved(state.columns, moves[:1])).state
            if step in lacking:
                yield run.visit(local.profile.candidate_of(state.columns), trial.fit)


def _explore(local: LocalSearch, start: Candidate, afresh: bool, effort: float) -> None:
    """Descend from a start and, if asked, from the unmerged estimates too. Then restart from the better."""
    profile, effort = local.profile, effort * local.run.effort
    first, unmerged = local.load(profile.columns_of(start)), profile.unmerged()
    optima = [local.settle(first)]
    if afresh:
        optima.append(local.settle(local.backfit(unmerged, first.state.columns)))
    point = min(optima, key=lambda point: point.value)
    # Proposals are exact for one factor alone. Local optima come from confounding and from rules.
    coupling = profile.coupling(point.state, unmerged) * local.slope(point.state)
    ruggedness = np.clip(np.sqrt(coupling), 0.08 if all(map(is_exact, profile.rules)) else 0.25, 1)
    if any(is_large_map(rules) and rules.sizes for rules in profile.rules):
        ruggedness = 1.0  # zones at their minimum size block one another's borders
    patience = int(
        effort * ruggedness * min(profile.n_levels, profile.n_levels**2 / 60, budgets.MOST_IDLE_RESTARTS)
    )
    local.wander(
        point, patience, effort * ruggedness * budgets.RESTARTS, np.random.default_rng(local.run.seed)
    )


def _harvest(local: LocalSearch, trial: Trial, most: int, near: Fit | None = None) -> Trial:
    """Fit the best groupings of the best few sizes. This runs after an interruption too."""
    run = local.run
    for number, (_, columns) in enumerate(sorted(local.by_size.values(), key=lambda entry: entry[0])):
        other = run.judge(run.score.fit(local.profile.candidate_of(columns), near))
        trial = best_of(trial, [other])
        # Where each costs a fit to the rows, the first that stands is enough.
        if other.admissible if run.final else number + 1 == most:
            break
    return trial


def _search_at(run: Run, fit: Fit, factors: list[int]) -> LocalSearch:
    return LocalSearch(run, Profile(run, _tempered(run, fit, factors), fit.candidate, factors), fit.deviance)


def _tempered(run: Run, fit: Fit, factors: list[int]) -> CrossProducts:
    """The quadratic at a fit, but with diverged effects pulled in: out there it is flat, and blind."""
    quadratic, coef = run.score.quadratic(fit), fit.coef.copy()
    for factor in factors:
        span, labels = run.effect_span(factor), fit.candidate.labels[factor]
        weight = np.bincount(labels, quadratic.squares[span])
        sound = weight > 1e-6 * weight.mean()
        if not sound.all():
            effects = coef[span][sound[labels]]
            coef[span] = np.clip(coef[span], effects.min() - 1.5, effects.max() + 1.5)
    return quadratic if np.array_equal(coef, fit.coef) else run.score.expansion(coef)


def _contenders(local: LocalSearch, trial: Trial) -> Iterator[Candidate]:
    """Groupings that may beat a GLM fit, likeliest first."""
    run, profile = local.run, local.profile
    here = local.load(profile.columns_of(trial.candidate))
    optima = [(point.value, point.state.columns) for point in local.optima]
    yield from (profile.candidate_of(columns) for value, columns in optima[:2] if value < here.value)

    # The likelihood's own shape prices levels with few events far better than a quadratic.
    for place, factor in enumerate(profile.factors):
        term = run.space.main_effect[factor]
        assert term is not None
        points = Points(*run.score.level_means(trial.fit, term)[:3])
        labels = propose(profile.rules[place], points, local.price(here.state, place), run.tick)
        if labels is not None:
            yield trial.candidate.regroup({factor: labels})

    slope = local.slope(here.state)
    close = [(value - here.value, columns) for value, columns in optima if value < here.value + _NEAR_MISS]
    for transfer in local.transfers(here.state, _NEAR_MISS)[:50]:
        close.append((-slope * transfer.gain, moved(here.state.columns, [transfer.move])))
    for loss, columns in sorted(close, key=lambda entry: entry[0]):
        candidate = profile.candidate_of(columns)
        if loss < _doubt(run, trial, candidate, profile):
            yield candidate


def _doubt(run: Run, trial: Trial, candidate: Candidate, profile: Profile) -> float:
    """How far the quadratic may be off about a candidate, in units of the criterion."""
    now, then = (profile.load(profile.columns_of(model)) for model in (trial.candidate, candidate))
    change = profile.centred(then.coef[then.columns] - now.coef[now.columns])
    return float(profile.weight @ (change**2 * (leeway(change) - 1))) * run.criterion.slope(
        trial.fit.deviance
    )
