"""Names for groups. They are for reading only: nothing is ever parsed back from them."""

import re
from collections.abc import Sequence
from numbers import Number

import pandas as pd

from .column import Level, find

WIDTH = 40


def level_text(level: Level) -> str:
    if isinstance(level, tuple):  # a cell
        return ":".join(map(level_text, level))
    text = "missing" if level is None else str(level)
    return text if text.isprintable() else repr(text)[1:-1]


def listed_text(level: Level, separator: str) -> str:
    """A level among others: in quotes if it could be taken for several."""
    text = level_text(level)
    is_unclear = separator in text or text[:1] in ("'", '"', "") or (level == "missing" and separator == "+")
    return repr(text) if is_unclear and not (is_interval(text) or isinstance(level, Number)) else text


def is_interval(text: str) -> bool:
    return re.fullmatch(r"[(\[][^,()\[\]]+, [^,()\[\]]+[)\]]", text) is not None


def joined_intervals(levels: Sequence[Level]) -> list[Level]:
    """The levels, with each run of adjacent intervals as one.

    >>> joined_intervals([pd.Interval(0, 1), pd.Interval(1, 2), pd.Interval(5, 6)])
    [Interval(0, 2, closed='right'), Interval(5, 6, closed='right')]
    """
    joined: list[Level] = []
    for level in levels:
        last = joined[-1] if joined else None
        if isinstance(level, pd.Interval) and isinstance(last, pd.Interval) and last.right == level.left:
            joined[-1] = pd.Interval(last.left, level.right, level.closed)
        else:
            joined.append(level)
    return joined


def group_label(levels: Sequence[Level], width: int = WIDTH) -> str:
    """The levels joined by `+`, with a count in place of those that do not fit.

    >>> group_label(["east", "north", "south", "west"], 18), group_label(["TPL", "TPL+"])
    ('east+north+2 more', "TPL+'TPL+'")
    """
    levels = joined_intervals(levels) if isinstance(levels[0], pd.Interval) else levels
    parts = [listed_text(level, "+") for level in levels[:width]]
    if len(levels) <= width and len(whole := "+".join(parts)) <= width:
        return whole
    for shown in range(min(len(levels) - 1, width // 2), 0, -1):
        if len(label := "+".join([*parts[:shown], f"{len(levels) - shown} more"])) <= width:
            return label
    rest = f"+{len(levels) - 1} more" if len(levels) > 1 else ""
    return f"{parts[0][: max(1, width - len(rest) - 2)]}..{rest}"


def as_range(levels: list[Level], special: dict[Level, int]) -> list[Level]:
    """A long run of ordered levels as its two ends, followed by any special ones.

    >>> as_range([-9, 1, 2, 3, 4, 5], {-9: 0})
    ['1..5', -9]
    """
    run = [level for level in levels if find(special, level) < 0]
    if len(run) < 5 or isinstance(run[0], pd.Interval):
        return levels
    return [
        f"{level_text(run[0])}..{level_text(run[-1])}",
        *(own for own in levels if find(special, own) >= 0),
    ]


def distinct(labels: Sequence[str]) -> list[str]:
    """The labels, with a number added to any that repeats."""
    taken, seen, result = set(labels), set(), []
    for label in labels:
        unique, count = label, 1
        while unique in seen or (count > 1 and unique in taken):
            count += 1
            unique = f"{label}#{count}"
        seen.add(unique)
        result.append(unique)
    return result
