"""The arguments of a search, checked before any work is done."""

from __future__ import annotations

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._families import information
from .._prepare.source import MODEL_ARGUMENTS
from .._reference import closeness
from .._reference.reference import ALPHA
from .._search.methods import DEFAULT, DEFAULT_WALK, METHODS
from ..errors import CatmergeError, check_choice, suggest

HIERARCHIES = ("strong", "interactions", "none")


@dataclass(frozen=True)
class Settings:
    merging: str  # "all" for step_merge and "marked" for step
    method: str
    criterion: str
    direction: str | None = None
    alpha: float = ALPHA
    shrink: bool = False
    k: float | None = None
    gamma: float = 0.75
    alpha_enter: float | None = None
    alpha_remove: float | None = None
    scope: Any = None
    hierarchy: str = "strong"
    inference: str = "conditional"
    holdout: float | None = None
    time_limit: float | None = None
    random_state: int = 0
    trace: bool = False
    progress: bool = True


def read_settings(merging: str, default_criterion: str, **given: Any) -> tuple[Settings, dict[str, Any]]:
    """The settings, and the arguments that are for the model. None stands for an argument's default."""
    known = [field.name for field in fields(Settings)][1:]
    for name in given.keys() - {*known, *MODEL_ARGUMENTS}:
        hint = "Pass only the rows wanted." if name == "subset" else suggest(name, [*known, *MODEL_ARGUMENTS])
        raise CatmergeError(f"There is no argument {name!r}. {hint}")
    arguments = {name: given.pop(name) for name in MODEL_ARGUMENTS if name in given}
    given = {name: value for name, value in given.items() if value is not None}
    _check_values(given)

    method = given.get("method", DEFAULT)
    method = DEFAULT_WALK if "direction" in given and method == DEFAULT else method
    if "direction" in given and not METHODS[method].is_walk:
        raise CatmergeError(f"direction= belongs to method='stepwise', not method={method!r}. Leave one out.")
    if METHODS[method].is_walk:
        given.setdefault("direction", "both" if "scope" in given else "backward")

    if "k" in given and "criterion" in given:
        raise CatmergeError("k= is a penalty in place of criterion=. Give one of them.")
    has_alpha = bool(given.keys() & {"alpha_enter", "alpha_remove"})
    implied = (
        "pvalue" if has_alpha else "ebic" if "gamma" in given else "credible" if "alpha" in given else None
    )
    criterion = "aic" if "k" in given else given.get("criterion", implied or default_criterion)
    # A lasso only reports its criterion, and keeps to the default's gate.
    is_reported = given.get("criterion") in ("credible", "ebic")
    if METHODS[method].cross_validates and not is_reported and (named := given.keys() & {"criterion", "k"}):
        name = named.pop()
        raise CatmergeError(
            f"method={method!r} chooses by cross-validation, so {name}={given[name]!r} has no meaning. "
            "Leave it out."
        )
    if criterion == "pvalue":
        if not METHODS[method].is_walk:
            raise CatmergeError(
                "criterion='pvalue' compares neighbouring models, so it has no meaning for "
                f"method={method!r}. Use method='stepwise'."
            )
        _fill_thresholds(given)
    elif has_alpha:
        raise CatmergeError(f"alpha_enter and alpha_remove belong to criterion='pvalue', not {criterion!r}.")
    if "gamma" in given and criterion != "ebic":
        raise CatmergeError(f"gamma= belongs to criterion='ebic', not {criterion!r}.")
    if "alpha" in given and criterion != "credible":
        raise CatmergeError(f"alpha= belongs to criterion='credible', not {criterion!r}.")
    given.setdefault("shrink", criterion == "predictive")
    if given["shrink"] and "inference" in given:
        raise CatmergeError(
            "Shrunken coefficients have the reference model's covariance, so leave inference= out."
        )
    given.setdefault(
        "inference", "shrunken" if given["shrink"] else "adjusted" if merging == "all" else "conditional"
    )
    given.update(method=method, criterion=criterion)
    return Settings(merging, **given), arguments


def _check_values(given: dict[str, Any]) -> None:
    choices = {
        "method": METHODS,
        "criterion": (*closeness.NAMES, *information.NAMES),
        "inference": ("adjusted", "conditional"),
        "hierarchy": HIERARCHIES,
        "direction": ("backward", "forward", "both"),
    }
    for name in choices.keys() & given.keys():
        check_choice(name, given[name], choices[name])
    for name in given.keys() & {"k", "gamma", "time_limit"}:
        if not (isinstance(given[name], Real) and 0 <= given[name] < np.inf):
            raise CatmergeError(f"{name}={given[name]!r} must be a number, zero or more.")
    for name in given.keys() & {"holdout", "alpha", "alpha_enter", "alpha_remove"}:
        if not (isinstance(given[name], Real) and 0 < given[name] < 1):
            raise CatmergeError(f"{name}={given[name]!r} must lie between 0 and 1.")
    if not isinstance(given.get("shrink", False), bool):
        raise CatmergeError(f"shrink={given['shrink']!r} must be True or False.")
    if not (isinstance(seed := given.get("random_state", 0), Integral) and int(seed) >= 0):
        raise CatmergeError(f"random_state={seed!r} must be a whole number, zero or more.")


def _fill_thresholds(given: dict[str, Any]) -> None:
    enter = given.setdefault("alpha_enter", min(0.05, given.get("alpha_remove", 1)))
    remove = given.setdefault("alpha_remove", max(0.10, enter))
    if given["direction"] == "both" and enter > remove:
        raise CatmergeError(
            f"With alpha_enter={enter} above alpha_remove={remove}, a term could enter and leave for ever. "
            "Make alpha_remove at least alpha_enter."
        )
