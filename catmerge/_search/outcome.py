"""What a search has found, and what it has proved."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core.candidate import Candidate, Fit
from .._core.criterion import TIE
from .moves import Move


class Trial(NamedTuple):
    """A fitted candidate, with its criterion and whether it meets the rules."""

    fit: Fit
    value: float
    admissible: bool

    @property
    def candidate(self) -> Candidate:
        return self.fit.candidate


class Step(NamedTuple):
    move: Move
    trial: Trial


@dataclass(frozen=True, eq=False)
class Outcome:
    """Searches yield these as they go, so that the last one stands if time runs out."""

    path: tuple[Step, ...]
    bound: float = -np.inf  # no admissible model is better
    doubtful: bool = False  # a model that a proof needed did not converge
    n_columns: int | None = None  # that a lasso selected

    @classmethod
    def starting(cls, trial: Trial) -> Outcome:
        return cls((Step(Move("start"), trial),))

    @property
    def best(self) -> Trial:
        return self.path[-1].trial

    @property
    def value(self) -> float:
        return self.best.value if self.best.admissible else np.inf

    @property
    def proved(self) -> bool:
        return self.bound >= self.value - 10 * TIE

    def then(self, step: Step) -> Outcome:
        return replace(self, path=(*self.path, step))

    def offer(self, trial: Trial, kind: str) -> Outcome:
        """With a jump to the trial, if that is better."""
        return self.then(Step(Move(kind), trial)) if beats(trial, self.best) else self

    def bounded(self, bound: float) -> Outcome:
        return replace(self, bound=max(self.bound, min(bound, self.value)))


Proof = Generator[Outcome, None, Outcome]  # returns the last outcome, for the next part to go on from


def beats(trial: Trial, other: Trial) -> bool:
    """Admissible wins, then the lower value, then in a tie the fewer groups and terms."""
    if trial.admissible != other.admissible:
        return trial.admissible
    if abs(trial.value - other.value) > TIE:
        return trial.value < other.value
    return trial.value <= other.value + TIE / 100 and _bulk(trial.candidate) < _bulk(other.candidate)


def _bulk(candidate: Candidate) -> int:
    return len(candidate.terms) + sum(candidate.n_groups)


def best_of(first: Trial, others: Iterable[Trial]) -> Trial:
    for other in others:
        if beats(other, first):
            first = other
    return first
