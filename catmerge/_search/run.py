"""One search in progress: what it has found, what it has proved, and whether to go on."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._core.arrays import Ints
from .._core.candidate import Candidate, Fit
from .._core.criterion import TIE, Criterion
from .._core.space import Space
from .._score.contract import Score
from .._score.linear import LinearScore


class OutOfTime(Exception):
    """The user's time limit has passed."""


class Trial(NamedTuple):
    fit: Fit
    value: float
    admissible: bool

    @property
    def candidate(self) -> Candidate:
        return self.fit.candidate


class Move(NamedTuple):
    """How one model came from another: `levels` of a factor joined, or left, the levels `partner`."""

    kind: str
    term: int | None = None
    factor: int | None = None
    levels: Ints | None = None
    partner: Ints | None = None


@dataclass(eq=False)
class Run:
    score: Score
    criterion: Criterion
    space: Space
    fit_largest: Callable[[], Fit]  # fits once, on first use
    seed: int = 0
    effort: float = 1.0  # scales the number of restarts
    deadline: float = np.inf
    report: Callable[[Run], None] | None = None
    path: list[tuple[Move, Trial]] = field(default_factory=list)
    by_size: dict[int, Trial] = field(default_factory=dict)
    bound: float = -np.inf
    doubtful: bool = False  # a model that a proof needed did not converge
    work: float = 0.0  # counted from sizes, in units of about a nanosecond
    stage: str = "searching"

    @property
    def best(self) -> Trial:
        return self.path[-1][1]

    @property
    def value(self) -> float:
        return self.best.value if self.path and self.best.admissible else np.inf

    @property
    def proved(self) -> bool:
        return self.bound >= self.value - 10 * TIE

    @property
    def largest(self) -> Fit:
        return self.fit_largest()

    def tick(self, work: float = 0.0) -> None:
        self.work += work
        if self.report is not None:
            self.report(self)
        if self.path and time.perf_counter() > self.deadline:
            raise OutOfTime

    def fit(self, candidate: Candidate, near: Fit | None = None) -> Fit:
        self.tick()
        fit = self.score.fit(candidate, near)
        self.work += self.score.cost(fit)
        return fit

    def visit(self, candidate: Candidate, near: Fit | None = None) -> Trial:
        return self.judge(self.fit(candidate, near))

    def judge(self, fit: Fit) -> Trial:
        deviance = fit.deviance
        if self.criterion.leave_one_out and isinstance(self.score, LinearScore):
            deviance = self.score.press(fit)
            self.work += self.score.design.n_rows * fit.rank * 10
        value = self.criterion.misfit(deviance) + self.criterion.penalty(
            fit.rank, self.space.n_groups(fit.candidate)
        )
        trial = Trial(fit, value, self._admits(fit))
        if trial.admissible and value < (
            self.by_size[fit.rank].value if fit.rank in self.by_size else np.inf
        ):
            self.by_size[fit.rank] = trial
        return trial

    def _admits(self, fit: Fit) -> bool:
        for factor in self.space.in_use(fit.candidate.terms):
            rules, labels = self.space.rules[factor], fit.candidate.labels[factor]
            if not rules.admits(labels):
                return False
            if rules.monotone and not rules.in_order(labels, fit.coef[self.effect_span(factor)]):
                return False
        return True

    def effect_span(self, factor: int) -> slice:
        """The design columns of a factor's main effect."""
        term = self.space.main_effect[factor]
        assert term is not None
        return self.score.design.span[term]

    def offer(self, trial: Trial, kind: str) -> bool:
        """Take a trial as the best so far, if it is."""
        better = not self.path or beats(trial, self.best)
        if better:
            self.path.append((Move(kind), trial))
        return better


def beats(trial: Trial, other: Trial) -> bool:
    """Admissible wins, then the lower value, then in a tie the fewer groups and terms."""
    if trial.admissible != other.admissible:
        return trial.admissible
    if abs(trial.value - other.value) > TIE:
        return trial.value < other.value
    return trial.value <= other.value + TIE / 100 and _bulk(trial.candidate) < _bulk(other.candidate)


def _bulk(candidate: Candidate) -> int:
    return len(candidate.terms) + sum(candidate.n_groups)
