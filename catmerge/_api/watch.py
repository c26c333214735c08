"""Keeping the user informed and in control during a long search."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from tqdm import tqdm

from .._core.kernel import compilation
from .._search.outcome import Outcome
from .._search.run import OutOfTime, Run

_QUIET_FOR, _EVERY = 2.0, 0.5  # seconds
_GRACE = 0.4  # seconds in which to find some sensible model, once time is up


class Watch:
    """Shows a status line once a search runs long, and stops it at the time limit or at Ctrl-C."""

    def __init__(self, show: bool, time_limit: float | None) -> None:
        self.stopped: str | None = None
        self._deadline = time.perf_counter() + (np.inf if time_limit is None else time_limit)
        self._due = time.perf_counter() + _QUIET_FOR if show else np.inf
        self._bar: Any = None
        self._is_interrupted = False
        self._grace, self._spared_until = min(_GRACE, np.inf if time_limit is None else time_limit), -np.inf

    def is_over(self) -> bool:
        """Whether to stop. Whoever asks must then cut its work short, since the result will say so."""
        now = time.perf_counter()
        if now < self._spared_until or not (self._is_interrupted or now > self._deadline):
            return False
        self.stopped = "interruption" if self._is_interrupted else "time limit"
        return True

    def spare(self) -> None:
        """Let the next moment pass, even if time is up. It is longer where single passes have overrun."""
        now = time.perf_counter()
        overrun = now - self._deadline if self._grace else 0.0
        self._spared_until = now + max(self._grace, overrun / 3)

    def __call__(self, run: Run, outcome: Outcome) -> None:
        if self.is_over():
            raise OutOfTime
        now = time.perf_counter()
        if now < self._due:
            return
        self._due = now + _EVERY
        if now < (compilation.ended_at or -np.inf) + _QUIET_FOR:
            return  # the wait so far was for the compiler
        best, bound = run.criterion.display(outcome.value), run.criterion.display(outcome.bound)
        gap = f", gap {abs(best - bound):.3g}" if np.isfinite(outcome.bound) else ""
        stage = "proving" if run.clock.is_proving else "searching"
        status = f"{stage}: best {best:.8g}{gap}. Ctrl-C returns the best so far."
        if self._bar is None:
            self._bar = tqdm(desc=status, bar_format="catmerge [{elapsed}] {desc}", leave=False)
        self._bar.set_description_str(status)

    @contextmanager
    def guarding(self) -> Iterator[None]:
        # A flag is safer than an exception, which could land inside a compiled call.
        ours = threading.current_thread() is threading.main_thread()
        ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours:
            signal.signal(signal.SIGINT, self._interrupt)
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            if self._bar is not None:
                self._bar.close()
                self._bar = None

    def _interrupt(self, number: int, frame: Any) -> None:
        if self._is_interrupted:
            raise KeyboardInterrupt
        self._is_interrupted, self._deadline = True, min(self._deadline, time.perf_counter())


@contextmanager
def interruptible() -> Iterator[None]:
    """numba turns a KeyboardInterrupt that lands as a kernel returns into a SystemError. This undoes that."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        raise cause if isinstance(cause, KeyboardInterrupt) else error from None
