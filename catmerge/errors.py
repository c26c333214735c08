"""The errors and the warning that catmerge raises."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

__all__ = ["CatmergeError", "CatmergeWarning", "RuleError", "UnsupportedModelError"]


class CatmergeError(ValueError):
    """Input that catmerge cannot use. The message gives the cause and a remedy."""


class UnsupportedModelError(CatmergeError):
    """A model that catmerge cannot search."""


class RuleError(CatmergeError):
    """Grouping rules that cannot be met, or that the chosen method cannot honour."""


class CatmergeWarning(UserWarning):
    """The result stands, but something about it needs a look."""


def suggest(value: object, valid: Iterable[object]) -> str:
    """A sentence naming the valid value nearest to a wrong one, or else the first few."""
    by_text = {str(item).lower(): item for item in valid}
    if nearest := get_close_matches(str(value).lower(), by_text, n=1, cutoff=0.5):
        return f"Did you mean {by_text[nearest[0]]!r}?"
    return f"Choose from {listing(by_text.values())}."


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def check_choice(name: str, value: object, valid: Iterable[object]) -> None:
    """Refuse an option's value unless it is one of `valid`."""
    valid = list(valid)
    if not isinstance(value, str | None) or value not in valid:
        raise CatmergeError(f"{name}={value!r} is not known. {suggest(value, valid)}")


@contextmanager
def noting(note: str | None) -> Iterator[None]:
    """Add a note, if there is one, to any of our errors."""
    try:
        yield
    except CatmergeError as error:
        if note:
            error.add_note(note)
        raise


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = {"sklearn": "scikit-learn", "plot": "matplotlib", "sql": "sqlglot", "dask": "dask"}[extra]
        raise ImportError(
            f"This needs {package}, which is in catmerge's {extra!r} extra. Run: pip install {package}"
        ) from error


def check_magnitude(name: str, largest: float) -> None:
    """Refuse numbers whose squares and their sums would overflow or vanish."""
    if largest and not 1e-100 < largest < 1e100:
        raise CatmergeError(
            f"{name} has values near {largest:.0e}, too {'large' if largest > 1 else 'small'} to compute "
            "with. Change its units."
        )
