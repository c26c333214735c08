"""One run for several models that share their groupings.

The joint criterion is the sum of the models' misfits, plus one charge for each parameter of any model.
For the textbook criteria that charge is the mean of the models' own, and a constant makes the total
equal the sum of their criteria wherever merging saves each model as many parameters.

For "credible", a group is charged once, however many models have it. Charging in each would let a
model in which two levels are alike outvote one in which they differ, and a confounder would be lost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from .._core.counting import log_choices
from .._core.criterion import Criterion
from .._core.space import Space
from .._score.joint import JointFit, JointScore, Member
from .moves import Move
from .outcome import Outcome, Step, Trial
from .run import Run

CRITERIA = ("credible", "predictive", "ebic", "bic", "aic")  # those whose charge is linear in the rank


def joint_run(first: Run, members: list[Member], space: Space, gamma: float) -> Run:
    score = JointScore(members)
    criterion = _criterion(members, space, score.design.width, gamma)
    return Run(score, first.rows, criterion, space, cache(lambda: score.fit(space.largest)), seed=first.seed)


def _criterion(members: list[Member], space: Space, width: int, gamma: float) -> Criterion:
    name, resolution = members[0].criterion.name, members[0].criterion.resolution
    charges = [float(np.diff(own.criterion.by_rank[:2])[0]) for own in members]
    charge = min(charges) / len(members) if name == "credible" else float(np.mean(charges))
    by_groups = []
    for j, rules in enumerate(space.rules):
        extras = [
            (own_charge, float(own.criterion.by_groups[place][:3][-1]))
            for own, own_charge in zip(members, charges, strict=True)
            for place, (number, _) in enumerate(own.factors)
            if number == j
        ]
        if name == "credible":
            extra = max(max(map(sum, extras)) - charge * len(extras), 0)
        else:
            extra = sum(own for _, own in extras)
        steps = np.maximum(np.arange(rules.n_levels + 1.0) - 1, 0)
        by_groups.append(2 * gamma * log_choices(rules) if name == "ebic" else extra * steps)
    constant = sum(own.criterion.misfit(own.largest.deviance) for own in members)
    if name != "credible":
        constant += sum(own.criterion.by_rank[0] for own in members)
        constant += (np.array(charges) - charge) @ [own.largest.rank for own in members]
    by_rank = charge * np.arange(width + 3.0)
    return Criterion(
        name, False, 1.0, float(constant), by_rank, tuple(by_groups), floor=-np.inf, resolution=resolution
    )


def own_part(number: int, run: Run, outcome: Outcome, tried: Sequence[Trial]) -> tuple[Run, Outcome]:
    """The joint search as one model saw it: its own fits, with the joint criterion's values."""

    def part(trial: Trial) -> Trial:
        assert isinstance(trial.fit, JointFit)
        return trial._replace(fit=trial.fit.parts[number])

    by_size = {own.fit.rank: own for own in map(part, sorted(tried, key=lambda trial: -trial.value))}
    path = tuple(Step(Move(move.kind), part(trial)) for move, trial in outcome.path)
    return replace(run, by_size=by_size), replace(outcome, path=path)
