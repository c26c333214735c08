"""Merge's arguments, checked for form. Whether they suit the data is checked where that is known."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from ..errors import CatmergeError, check_choice, suggest
from .column import Level

MOST_BANDS = 10_000
MINIMUMS = ("min_rows", "min_events", "min_exposure", "min_share")


@dataclass(frozen=True)
class Options:
    groups: Any = None
    fixed: bool = False
    ordered: bool | None = None
    neighbors: Any = None
    special: Any = ()
    monotone: str | None = None
    apart: Any = ()
    max_groups: int | None = None
    min_rows: float | None = None
    min_events: float | None = None
    min_exposure: float | None = None
    min_share: float | None = None
    missing: str = "drop"
    unseen: str = "error"
    base: Level = None
    bins: Any = None
    typical: Any = None
    within: Any = None  # a column or its name; once evaluated, a dict from each level to its parent
    name: str | None = None

    @classmethod
    def of(cls, groups: Any = None, *surplus: Any, **rules: Any) -> Options:
        if surplus:
            raise CatmergeError("Merge takes a column and its groups by position. Name the other arguments.")
        known = [field.name for field in fields(cls)]
        for name in rules.keys() - known:
            hint = (
                f"Put it inside: Merge(C(x, {name}=...))."
                if name in ("levels", "contrast")
                else suggest(name, known)
            )
            raise CatmergeError(f"Merge has no argument {name!r}. {hint}")
        for name, tidy in _TIDIERS.items():
            if name in rules:
                rules[name] = tidy(rules[name]) if rules[name] is not None else getattr(cls, name)
        if isinstance(groups, Mapping):
            groups = {str(label): _listed(levels) for label, levels in groups.items()}
        elif groups is not None:
            groups = _lists("groups", groups)
        return cls(groups, **rules)

    def __post_init__(self) -> None:
        check_choice("monotone", self.monotone, ["increasing", "decreasing", "auto", "peak", "valley", None])
        check_choice("missing", self.missing, ["drop", "level", "alone"])
        check_choice("unseen", self.unseen, ["error", "nan", "base", "typical"])
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise CatmergeError(f"name={self.name!r} must be some text, such as 'slopes'.")
        for name in ("fixed", "ordered"):
            if not isinstance(getattr(self, name), bool | None):
                raise CatmergeError(
                    f"{name}= takes True or False. To give an order, write C(x, levels=[...])."
                )
        for name in (*MINIMUMS, "max_groups"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < float("inf")):
                raise CatmergeError(f"{name}={value!r} must be a number, zero or more.")
        if self.max_groups is not None and (self.max_groups < 1 or self.max_groups % 1):
            raise CatmergeError(f"max_groups={self.max_groups!r} must be a whole number, 1 or more.")
        if self.min_share is not None and self.min_share > 1:
            raise CatmergeError(f"min_share={self.min_share!r} must be a fraction, such as 0.05 for 5%.")
        if self.within is not None and (self.implies_order or self.neighbors is not None):
            raise CatmergeError(
                "within is for nominal levels, so it cannot go with an order, bands or a map."
            )
        if self.bins is not None and self.ordered is False:
            raise CatmergeError("Bands are ordered, so bins cannot go with ordered=False.")
        if self.neighbors is not None and self.implies_order:
            rule = "ordered" if self.ordered else "monotone" if self.monotone else "bins"
            raise CatmergeError(f"neighbors and {rule} each say which levels may join. Keep one of them.")
        if self.monotone and self.ordered is False:
            raise CatmergeError("monotone needs an order, so it cannot go with ordered=False.")

    @property
    def implies_order(self) -> bool:
        return bool(self.ordered or self.monotone or self.bins is not None)

    @property
    def listed(self) -> list[tuple[str | None, list[Level]]]:
        """The user's groups, each with its label if it has one."""
        if isinstance(self.groups, dict):
            return list(self.groups.items())
        return [(None, levels) for levels in self.groups or ()]

    def given(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        return {f.name: value for f in fields(self) if _differs(value := getattr(self, f.name), f.default)}


def _differs(value: Any, default: Any) -> bool:
    return value is not None if default is None else value != default


def _is_collection(value: Any) -> bool:
    # A large map has a pair for each edge, and the test of Iterable is slow.
    return type(value) in (list, tuple) or (
        isinstance(value, Iterable) and not isinstance(value, str | bytes)
    )


def _listed(value: Any) -> list[Level]:
    return list(value) if _is_collection(value) else [value]


def _lists(name: str, value: Any) -> list[list[Level]]:
    value = _listed(value.to_numpy() if hasattr(value, "to_numpy") else value)
    if not all(map(_is_collection, value)):
        raise CatmergeError(f"{name} must be a list of lists of levels, such as [['a', 'b'], ['c', 'd']].")
    return [list(levels) for levels in value]


def _pairs(neighbors: Any) -> list[list[Level]]:
    """Edges. A level paired with itself is on the map, if only as an island."""
    if isinstance(neighbors, Mapping):
        return [[level, other] for level, others in neighbors.items() for other in [level, *_listed(others)]]
    pairs = _lists("neighbors", neighbors)
    if any(len(pair) != 2 for pair in pairs):
        raise CatmergeError("neighbors must be pairs of levels, or a dict from each level to its neighbours.")
    return pairs


def _apart(value: Any) -> list[list[Level]]:
    value = _listed(value)
    return _lists("apart", value if any(map(_is_collection, value)) else [value])


def _bins(value: Any) -> bool | int | list | None:
    if _is_collection(value):
        return list(value)
    if isinstance(value, bool):
        return value or None
    if not (isinstance(value, Integral) and 2 <= int(value) <= MOST_BANDS):
        raise CatmergeError(
            f"bins={value!r} must be True, a number of bands from 2 to {MOST_BANDS:,}, or a list of cuts."
        )
    return int(value)


_TIDIERS = {"neighbors": _pairs, "special": _listed, "apart": _apart, "bins": _bins}
