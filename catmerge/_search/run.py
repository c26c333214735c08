"""What every search works with: a score, a criterion, a space of models and a clock."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from .._core.candidate import Candidate, Fit
from .._core.criterion import Criterion
from .._core.space import Space
from .._score.contract import RowScore, Score
from .._score.linear import LinearScore
from .outcome import Trial


class OutOfTime(Exception):
    """The user's time limit has passed."""


class Clock:
    """Counts work, and lets a watcher stop the search by raising OutOfTime."""

    def __init__(self, watcher: Callable[[], None] | None = None) -> None:
        self.work, self.watcher = 0.0, watcher
        self.is_proving, self.proof_seconds = False, 0.0

    def tick(self, work: float = 0.0) -> None:
        self.work += work
        if self.watcher is not None:
            self.watcher()

    @contextmanager
    def proving(self) -> Iterator[None]:
        self.is_proving, started = True, time.perf_counter()
        try:
            yield
        finally:
            self.is_proving = False
            self.proof_seconds += time.perf_counter() - started


@dataclass(frozen=True, eq=False)
class Run:
    """`rows` scores the real response. `score` is the same, unless the criterion aims at a reference."""

    score: Score
    rows: RowScore
    criterion: Criterion
    space: Space
    fit_largest: Callable[[], Fit]  # fits once, on first use
    final: Score | None = None  # another score, by whose fit monotone effects must be in order too
    clock: Clock = field(default_factory=Clock)
    seed: int = 0
    effort: float = 1.0  # scales the number of restarts
    by_size: dict[int, Trial] = field(default_factory=dict)  # the best admissible trial of each rank

    @property
    def largest(self) -> Fit:
        return self.fit_largest()

    @property
    def work(self) -> float:
        return self.clock.work

    def tick(self, work: float = 0.0) -> None:
        self.clock.tick(work)

    def fit(self, candidate: Candidate, near: Fit | None = None) -> Fit:
        self.tick()
        fit = self.score.fit(candidate, near)
        self.clock.work += self.score.cost(fit)
        return fit

    def visit(self, candidate: Candidate, near: Fit | None = None) -> Trial:
        return self.judge(self.fit(candidate, near))

    def judge(self, fit: Fit) -> Trial:
        deviance = fit.deviance
        if self.criterion.leave_one_out and isinstance(self.score, LinearScore):
            deviance = self.score.press(fit)
            self.clock.work += self.score.design.n_rows * fit.rank * 10
        value = self.criterion.value(deviance, fit.rank, self.space.n_groups(fit.candidate))
        trial = Trial(fit, value, self._admits(fit) and self._refit_admits(fit))
        if trial.admissible and value < self.best_of_size(fit.rank):
            self.by_size[fit.rank] = trial
        return trial

    def best_of_size(self, rank: int) -> float:
        return self.by_size[rank].value if rank in self.by_size else np.inf

    def _admits(self, fit: Fit) -> bool:
        for factor in self.space.in_use(fit.candidate.terms):
            rules, labels = self.space.rules[factor], fit.candidate.labels[factor]
            if not rules.admits(labels):
                return False
            if rules.monotone and not rules.in_order(labels, fit.coef[self.effect_span(factor)]):
                return False
        return all(own.holds(fit.candidate) for own in self.space.nested(fit.candidate.terms))

    def _refit_admits(self, fit: Fit) -> bool:
        if self.final is None:
            return True
        refit = self.final.fit(fit.candidate, fit)
        self.clock.work += self.final.cost(refit)
        return self._admits(refit)

    def effect_span(self, factor: int) -> slice:
        """The design columns of a factor's main effect."""
        term = self.space.main_effect[factor]
        assert term is not None
        return self.score.design.span[term]
