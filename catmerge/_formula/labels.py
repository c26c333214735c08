"""Names for groups. They are for reading only: nothing is ever parsed back from them."""

from collections.abc import Sequence

from .column import Level

WIDTH = 40


def level_text(level: Level) -> str:
    text = "missing" if level is None else str(level)
    return text if text.isprintable() else repr(text)[1:-1]


def group_label(parts: Sequence[str], width: int = WIDTH) -> str:
    """The parts joined by `+`, with a count in place of those that do not fit.

    >>> group_label(["east", "north", "south", "west"], 18)
    'east+north+2 more'
    """
    if len(parts) <= width and len(whole := "+".join(parts)) <= width:
        return whole
    for shown in range(min(len(parts) - 1, width // 2), 0, -1):
        if len(label := "+".join([*parts[:shown], f"{len(parts) - shown} more"])) <= width:
            return label
    rest = f"+{len(parts) - 1} more" if len(parts) > 1 else ""
    return f"{parts[0][: max(1, width - len(rest) - 2)]}..{rest}"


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
