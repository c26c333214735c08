"""The one door through which saved results come back.

Pickles name only `catmerge.restore` and hold plain data under a format version, so that private
modules and classes can change without stranding a saved model.
"""

from importlib import import_module
from typing import Any

from .errors import CatmergeError

FORMAT_VERSION = 1
_KINDS = {"formula": ("._formula.formula", "Formula"), "selection": ("._result.selection", "Selection")}


def stored(kind: str, state: dict[str, Any]) -> tuple:
    """What an object's `__reduce__` returns."""
    return restore, (kind, FORMAT_VERSION, state)


def check_version(version: object) -> None:
    if version != FORMAT_VERSION:
        raise CatmergeError(
            f"This was saved in format version {version!r}, and this catmerge reads version "
            f"{FORMAT_VERSION}. Upgrade catmerge to open it."
        )


def restore(kind: str, version: int, state: dict[str, Any]) -> Any:
    """Rebuild part of a saved result. `statsmodels.api.load` calls this; you need not."""
    check_version(version)
    module, name = _KINDS[kind]
    return getattr(import_module(module, "catmerge"), name).from_state(state)


restore.__module__ = "catmerge"
