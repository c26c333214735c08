"""Names for groups. They are for reading only: nothing is ever parsed back from them."""

from collections.abc import Sequence

from .column import Level, find

WIDTH = 40


def level_text(level: Level) -> str:
    text = "missing" if level is None else str(level)
    return text if text.isprintable() else repr(text)[1:-1]


def group_label(levels: Sequence[Level], width: int = WIDTH) -> str:
    """The levels joined by `+`, with a count in place of those that do not fit.

    >>> group_label(["east", "north", "south", "west"], 18)
    'east+north+2 more'
    """
    parts = [level_text(level) for level in levels[:width]]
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
    if len(run) < 5:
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
