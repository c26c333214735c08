"""Fuse the levels of categorical predictors, and select terms, in statsmodels formulas."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._formula.merge import Merge
from ._storage import restore
from ._storage.document import read_groups
from .errors import CatmergeError, CatmergeWarning, RuleError, UnsupportedModelError

if TYPE_CHECKING:
    from ._api.single_terms import add1, drop1
    from ._api.stability import stability
    from ._api.step import step, step_merge
    from ._result.selection import Selection
    from ._result.stability import Stability
    from ._result.validation import Validation

__version__ = "0.2.0"
__all__ = [
    "CatmergeError",
    "CatmergeWarning",
    "Merge",
    "RuleError",
    "Selection",
    "Stability",
    "UnsupportedModelError",
    "Validation",
    "add1",
    "drop1",
    "read_groups",
    "restore",
    "stability",
    "step",
    "step_merge",
]

# Fitting with Merge, or loading a saved result, should not have to import numba.
_ON_FIRST_USE = {
    "._api.single_terms": ("add1", "drop1"),
    "._api.stability": ("stability",),
    "._api.step": ("step", "step_merge"),
    "._result.stability": ("Stability",),
    "._result.validation": ("Validation",),
    "._result.selection": ("Selection",),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module 'catmerge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
