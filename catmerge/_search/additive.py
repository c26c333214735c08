"""Regrouping the factors that are main effects only: search a quadratic, accept on the true deviance."""

from collections.abc import Iterator

import numpy as np

from .._core.candidate import Candidate, Fit
from .._score.gram import Gram
from .climber import Climber, apply
from .profile import Profile
from .proposals import propose
from .run import Run, Trial, beats
from .segments import Points, is_exact

_BUDGET = 2e8  # of work, for the kicks on one quadratic
_NEAR_MISS = 2.0  # criterion units by which a quadratic may misjudge a move worth fitting
_MOST_PATIENCE = 140  # kicks in a row that find nothing
_MOST_SIZES = 40


def regroup(run: Run, trial: Trial, factors: list[int], effort: float = 1.0) -> Trial:
    """The best grouping found for these factors, with the rest of the model as it is."""
    if not factors:
        return trial
    if run.score.is_quadratic:
        climber = Climber(run, Profile(run, run.score.quadratic(trial.fit), trial.candidate, factors))
        try:
            _explore(climber, trial.candidate, True, effort)
        finally:
            trial = _harvest(climber, trial, _MOST_SIZES if effort == 1 else 1)
        return trial

    finest = trial.candidate.regroup({j: run.space.largest.labels[j] for j in factors})
    unmerged = run.largest if finest.key == run.space.largest.key else run.fit(finest, trial.fit)
    climber = _climber_at(run, unmerged, factors)
    _explore(climber, trial.candidate, True, effort)
    trial = _harvest(climber, trial, 1, unmerged)
    while True:
        climber = _climber_at(run, trial.fit, factors)
        _explore(climber, trial.candidate, False, effort / 2)
        limit = run.work + effort * max(_BUDGET / 8, 3 * run.score.cost(trial.fit))
        seen = {trial.candidate.key}
        for candidate in _contenders(climber, trial):
            if candidate.key not in seen and run.work < limit:
                seen.add(candidate.key)
                if beats(other := run.visit(candidate, trial.fit), trial):
                    run.offer(trial := other, "regroup")
                    break
        else:
            return trial


def _explore(climber: Climber, start: Candidate, afresh: bool, effort: float) -> None:
    """Descend from a start and, if asked, from the unmerged estimates too. Then restart from the better."""
    profile, effort = climber.profile, effort * climber.run.effort
    first, unmerged = climber.load(profile.columns_of(start)), profile.unmerged()
    peaks = [climber.settle(first)]
    if afresh:
        peaks.append(climber.settle(climber.backfit(unmerged, first.state.columns)))
    peak = min(peaks, key=lambda peak: peak.value)
    # Proposals are exact for one factor alone. Local optima come from confounding and from rules.
    coupling = profile.coupling(peak.state, unmerged) * climber.slope(peak.state)
    ruggedness = np.clip(np.sqrt(coupling), 0.08 if all(map(is_exact, profile.rules)) else 0.25, 1)
    patience = int(effort * ruggedness * min(profile.n_levels, profile.n_levels**2 / 60, _MOST_PATIENCE))
    climber.wander(peak, patience, effort * ruggedness * _BUDGET, np.random.default_rng(climber.run.seed))


def _harvest(climber: Climber, trial: Trial, most: int, near: Fit | None = None) -> Trial:
    """Fit the best groupings of the best few sizes. This runs after an interruption too."""
    run = climber.run
    for _, columns in sorted(climber.by_size.values(), key=lambda entry: entry[0])[:most]:
        other = run.judge(run.score.fit(climber.profile.candidate_of(columns), near))
        if beats(other, trial):
            run.offer(trial := other, "regroup")
    return trial


def _climber_at(run: Run, fit: Fit, factors: list[int]) -> Climber:
    return Climber(run, Profile(run, _tempered(run, fit, factors), fit.candidate, factors), fit.deviance)


def _tempered(run: Run, fit: Fit, factors: list[int]) -> Gram:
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


def _contenders(climber: Climber, trial: Trial) -> Iterator[Candidate]:
    """Groupings that may beat a GLM fit, likeliest first."""
    run, profile = climber.run, climber.profile
    here = climber.load(profile.columns_of(trial.candidate))
    peaks = [(peak.value, peak.state.columns) for peak in climber.peaks]
    yield from (profile.candidate_of(columns) for value, columns in peaks[:2] if value < here.value)

    # The likelihood's own shape prices levels with few events far better than a quadratic.
    for place, factor in enumerate(profile.factors):
        term = run.space.main_effect[factor]
        assert term is not None
        points = Points(*run.score.level_means(trial.fit, term)[:3])
        labels = propose(profile.rules[place], points, climber.price(here.state, place), run.tick)
        if labels is not None:
            yield trial.candidate.regroup({factor: labels})

    slope = climber.slope(here.state)
    close = [(value - here.value, columns) for value, columns in peaks if value < here.value + _NEAR_MISS]
    for transfer in climber.transfers(here.state, _NEAR_MISS)[:50]:
        close.append((-slope * transfer.gain, apply(here.state.columns, [transfer])))
    for loss, columns in sorted(close, key=lambda entry: entry[0]):
        candidate = profile.candidate_of(columns)
        if loss < _doubt(run, trial, candidate, profile):
            yield candidate


def _doubt(run: Run, trial: Trial, candidate: Candidate, profile: Profile) -> float:
    """How far a quadratic may be off: its error is of third order in the change of the effects."""
    now, then = (profile.load(profile.columns_of(model)) for model in (trial.candidate, candidate))
    change = profile.centred(then.coef[then.columns] - now.coef[now.columns])
    return float(profile.weight @ np.abs(change) ** 3) * run.criterion.slope(trial.fit.deviance) / 2
