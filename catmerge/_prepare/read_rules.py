"""From a Merge term's arguments to rules on level numbers."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from .._core.arrays import Ints
from .._core.rules import ANYWHERE, AT_AN_END, NEVER, Rules
from .._families.likelihood import is_increasing
from .._families.response import Response
from .._formula.column import Level, find, group_index, level_index, literal
from .._formula.options import MINIMUMS, Options
from ..errors import CatmergeError, RuleError, listing, suggest
from .factors import Categorical

_SHAPES = {
    None: (0, NEVER),
    "increasing": (1, NEVER),
    "decreasing": (-1, NEVER),
    "auto": (1, AT_AN_END),
    "peak": (1, ANYWHERE),
    "valley": (-1, ANYWHERE),
}


def read_rules(factor: Categorical, present: Ints, response: Response) -> Rules:
    """The rules other than minimum sizes, on the groups of `factor` that are `present` in the rows."""
    options, column, name = factor.options or Options(), factor.column, factor.variable
    groups = [factor.grouping.groups[number] for number in present.tolist()]
    index = group_index(groups)

    def number(rule: str, level: Level) -> int:
        level = factor.grouping.level_of(level)
        if (
            find(index, level) < 0
            and literal(level) is not None
            and find(level_index(column.levels), level) < 0
        ):
            raise CatmergeError(
                f"{rule} lists {level!r}, which is no level of {name}. {suggest(level, column.levels)}"
            )
        return find(index, level)

    for level in options.special:
        # A sample may lack a special code, but a code of the wrong type would be lost in every sample.
        if isinstance(level, str) and str(level) in {str(own) for own in column.levels if own != level}:
            number("special", level)
    outside = level_index([*options.special, None])
    ordinary = (
        [[level for level in group if find(outside, level) < 0] for group in groups]
        if options.special
        else groups
    )
    special = np.array([i for i, group in enumerate(ordinary) if group in ([], [None])], np.int64)

    apart = set()
    for levels in options.apart:
        for (one, a), (other, b) in combinations([(level, number("apart", level)) for level in levels], 2):
            if a == b >= 0:
                raise RuleError(
                    f"groups joins {one!r} and {other!r} of {name}, which apart separates. Change one of "
                    "them."
                )
            if min(a, b) >= 0:
                apart.add((min(a, b), max(a, b)))

    alone = np.array([index[None]] if options.missing == "alone" and None in index else [], np.int64)
    if len(alone) and len(groups[alone[0]]) > 1:
        raise RuleError(f"groups joins the missing values of {name} with a level, against missing='alone'.")
    apart |= {(min(a, b), max(a, b)) for a in alone.tolist() for b in range(len(groups)) if a != b}

    order = edges = None
    if options.neighbors is not None:
        edges = _edges(options.neighbors, index, outside, groups, special, name)
    elif factor.is_ordered:
        order = _order(factor, index, outside)
    direction, turn = _SHAPES[options.monotone]
    monotone = direction if is_increasing(response) else -direction
    max_groups = None if options.max_groups is None else int(options.max_groups)
    if order is not None and not len(order):
        order, monotone = None, 0
    parents = None if options.within is None else _parents(options.within, groups, name)
    tie = response.tie if monotone else 0.0
    return Rules(
        len(groups), order, edges, special, _pairs(apart), {}, max_groups, monotone, turn, tie, alone, parents
    )


def _parents(parent_of: dict[Level, Level], groups: list[list[Level]], name: str) -> Ints:
    """Levels without a parent count as having the same one."""
    parents = [{parent_of.get(level) for level in group} for group in groups]
    if mixed := [group for group, own in zip(groups, parents, strict=True) if len(own) > 1]:
        raise RuleError(
            f"groups joins {listing(mixed[0])} of {name}, which within keeps apart. Change one of them."
        )
    numbers: dict[Level, int] = {}
    return np.array([numbers.setdefault(own.pop(), len(numbers)) for own in parents], np.int64)


def _pairs(pairs: set[tuple[int, int]]) -> Ints:
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)


def _order(factor: Categorical, index: dict[Level, int], outside: dict[Level, int]) -> Ints:
    column = factor.column
    levels = [level for level in column.levels if find(outside, level) < 0]
    if not column.declared and any(isinstance(level, str | bytes) for level in levels):
        raise RuleError(
            f"{factor.variable} is ordered, but its levels are text, which would be sorted as "
            f"{listing(levels, 4)}. Give their order with C(x, levels=[...]) or a pandas Categorical."
        )
    numbers = np.array([find(index, level) for level in levels], np.int64)
    numbers = numbers[numbers >= 0]
    order = numbers[np.diff(numbers, prepend=-1) != 0]
    if len(set(order.tolist())) < len(order):
        raise RuleError(
            f"groups joins levels of {factor.variable} that ordered keeps from being neighbours. Change one "
            "of them."
        )
    return order


def _edges(
    pairs: list[list[Level]],
    index: dict[Level, int],
    outside: dict[Level, int],
    groups: list[list[Level]],
    special: Ints,
    name: str,
) -> Ints:
    """A map may have places that the data lack, but not the reverse: that would hide a misspelling."""
    named = [level for pair in pairs for level in pair]
    numbers = {
        level: find(index, level) if find(outside, level) < 0 else -1 for level in dict.fromkeys(named)
    }
    ends = np.sort(np.array([numbers[level] for level in named], np.int64).reshape(-1, 2), axis=1)
    unmapped = set(range(len(groups))) - set(numbers.values()) - set(special.tolist())
    if unmapped:
        levels = [groups[number][0] for number in sorted(unmapped)]
        spare = [level for pair in pairs for level in pair if find(index, level) < 0]
        hint = f"{suggest(levels[0], spare)} " if spare else ""
        raise RuleError(
            f"neighbors does not mention {listing(levels)} of {name}. {hint}"
            "Give each level its neighbours ([] for an island), or list it in special=."
        )
    ends = ends[(ends[:, 0] >= 0) & (ends[:, 0] != ends[:, 1])]
    return np.column_stack(np.divmod(np.unique(ends @ [len(groups), 1]), len(groups)))


def minimums(options: Options | None) -> dict[str, float]:
    return {rule: value for rule in MINIMUMS if (value := getattr(options, rule, None))}


def size_shares(
    wanted: dict[str, float], codes: np.ndarray, response: Response, n_levels: int, exempt: Ints
) -> dict[str, np.ndarray]:
    """For each minimum, the share of it that each level has."""
    shares = {}
    for rule, least in wanted.items():
        measure = response.measure(rule.removeprefix("min_"))
        if measure is None and rule == "min_exposure":  # a rate is often modelled with its exposure as weight
            measure = response.measure("weight")
        if measure is None:
            needed = (
                "a Poisson or binomial model"
                if rule == "min_events"
                else "exposure=, weights, or an offset with a log link"
            )
            raise RuleError(f"{rule} needs {needed}. Use min_rows or min_share here.")
        shares[rule] = np.bincount(codes, measure, n_levels) / least
        shares[rule][exempt] = 1
    return shares
