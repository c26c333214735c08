"""Telling iterative fits, however deep, that the user's time is up and that a rough answer will do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_signal: ContextVar[Callable[[], bool]] = ContextVar("hurry", default=lambda: False)


def is_late() -> bool:
    return _signal.get()()


@contextmanager
def hurried_by(signal: Callable[[], bool]) -> Iterator[None]:
    token = _signal.set(signal)
    try:
        yield
    finally:
        _signal.reset(token)
