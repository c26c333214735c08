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

from .._core.arrays import compilation
from .._search.run import OutOfTime, Run

_QUIET_FOR, _EVERY = 2.0, 0.5  # seconds


class Watch:
    """Shows a status line once a search runs long, and turns Ctrl-C into an orderly stop."""

    def __init__(self, show: bool) -> None:
        self.stopped: str | None = None
        self._due = time.perf_counter() + _QUIET_FOR if show else np.inf
        self._bar: Any = None

    def __call__(self, run: Run) -> None:
        if self.stopped:
            run.deadline = -np.inf
        if time.perf_counter() < self._due or not run.path:
            return
        self._due = time.perf_counter() + _EVERY
        if time.perf_counter() < (compilation.ended_at or -np.inf) + _QUIET_FOR:
            return  # the wait so far was for the compiler
        best, bound = run.criterion.display(run.value), run.criterion.display(run.bound)
        gap = f", gap {abs(best - bound):.3g}" if np.isfinite(run.bound) else ""
        status = f"{run.stage}: best {best:.8g}{gap}. Ctrl-C returns the best so far."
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
        except OutOfTime:
            self.stopped = self.stopped or "time limit"
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            if self._bar is not None:
                self._bar.close()

    def _interrupt(self, number: int, frame: Any) -> None:
        if self.stopped:
            raise KeyboardInterrupt
        self.stopped = "interruption"
