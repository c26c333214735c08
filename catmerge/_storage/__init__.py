"""The one door through which saved objects come back.

A pickle names only `catmerge.restore`, and holds a record: a dict of plain data under a format version.
Private modules and classes can then change without stranding a saved model. Each stored class has a
`from_record`, and records of earlier versions pass through migrations.py first.
"""

from importlib import import_module
from typing import Any

from ..errors import CatmergeError
from .migrations import MIGRATIONS, Record

PICKLE_VERSION = 2
_KINDS = {
    "formula": ("._formula.formula", "Formula"),
    "grouping": ("._formula.grouping", "Grouping"),
    "selection": ("._result.selection", "Selection"),
    "stability": ("._result.stability", "Stability"),
    "validation": ("._result.validation", "Validation"),
    "merger": (".sklearn", "LevelMerger"),
}


def stored(kind: str, record: Record) -> tuple:
    """What an object's `__reduce__` returns."""
    return restore, (kind, PICKLE_VERSION, record)


def check_version(version: object, latest: int) -> None:
    if version not in range(1, latest + 1):
        raise CatmergeError(
            f"This was saved in format version {version!r}, and this catmerge reads up to version {latest}. "
            "Upgrade catmerge to open it."
        )


def migrated(kind: str, version: int, record: Record) -> Record:
    check_version(version, PICKLE_VERSION)
    for step in range(version, PICKLE_VERSION):
        if (kind, step) in MIGRATIONS:
            record = MIGRATIONS[kind, step](record)
    return record


def restore(kind: str, version: int, record: Record) -> Any:
    """Rebuild part of a saved result. `statsmodels.api.load` calls this; you need not."""
    record = migrated(kind, version, record)
    module, name = _KINDS[kind]
    return getattr(import_module(module, "catmerge"), name).from_record(record)


restore.__module__ = "catmerge"
