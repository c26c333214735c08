"""Finding some grouping that meets a factor's rules, or naming the rules that conflict."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..errors import RuleError
from .arrays import Ints
from .candidate import renumber
from .rules import GRAPH, NOMINAL, Rules

_MOST_TRIES = 200_000


def coarse_grouping(rules: Rules, name: str) -> Ints:
    """An admissible grouping with few groups; `monotone` is left to the search."""
    labels, certain = _find(rules)
    if labels is not None:
        return labels
    if not certain:
        raise RuleError(
            f"No grouping of {name} that meets {' and '.join(rules.names)} was found in {_MOST_TRIES:,} "
            "tries. Relax a rule, or join some levels yourself with groups=."
        )
    for rule in rules.names:
        labels, certain = _find(fewer := _without(rules, rule))
        if labels is None and certain:
            rules = fewer
    together = " together" if len(rules.names) > 1 else ""
    raise RuleError(f"No grouping of {name} can meet {' and '.join(rules.names)}{together}. Relax a rule.")


def _without(rules: Rules, rule: str) -> Rules:
    changes: dict[str, dict] = {
        "ordered": {"order": None, "monotone": 0},
        "neighbors": {"edges": None},
        "monotone": {"monotone": 0},
        "apart": {"apart": rules.apart[np.isin(rules.apart, rules.alone).any(axis=1)]},
        "missing='alone'": {
            "apart": rules.apart[~np.isin(rules.apart, rules.alone).any(axis=1)],
            "alone": rules.alone[:0],
        },
        "within": {"parents": None},
        "max_groups": {"max_groups": None},
    }
    other_sizes = {name: shares for name, shares in rules.sizes.items() if name != rule}
    return replace(rules, **changes.get(rule, {"sizes": other_sizes}))


def components(n_levels: int, links: Ints) -> Ints:
    """Labels of the connected parts of a graph."""
    graph = sparse.coo_array((np.ones(len(links)), (links[:, 0], links[:, 1])), shape=(n_levels, n_levels))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def _find(rules: Rules) -> tuple[Ints | None, bool]:
    """An admissible grouping if one is found, and whether the answer is certain."""
    labels = np.zeros(rules.n_levels, np.int64)
    if rules.shape == GRAPH:
        labels = components(rules.n_levels, rules.links)
        labels[rules.special] = labels[rules.table.sequence[0]]
    if rules.parents is not None:
        labels = rules.parents.copy()
    labels[rules.alone] = labels.max() + 1
    if rules.admits(labels):
        return renumber(labels), True
    if not len(rules.apart) and not len(rules.special):
        return None, True  # every other grouping is finer, so it breaks the same rule
    return _backtrack(rules)


def _backtrack(rules: Rules) -> tuple[Ints | None, bool]:
    """Depth-first assignment. Contested levels go first, since every conflict starts with them."""
    sequence = _spreading_order(rules)
    labels = np.full(rules.n_levels, -1)
    choices = [[0]]
    for _ in range(_MOST_TRIES + 4 * rules.n_levels):
        while choices and not choices[-1]:
            labels[sequence[len(choices) - 1]] = -1
            choices.pop()
        if not choices:
            return None, True
        labels[sequence[len(choices) - 1]] = choices[-1].pop()
        if rules.admits(labels):
            if len(choices) == rules.n_levels:
                return renumber(labels), True
            held = np.zeros(labels.max() + 1)
            for shares in rules.sizes.values():
                held += np.minimum(1, np.bincount(labels + 1, shares)[1:])
            choices.append([len(held), *np.argsort(-held, kind="stable")])  # the neediest group pops first
    return None, False


def _spreading_order(rules: Rules) -> list[int]:
    """Contested levels, then their neighbours outwards, then the rest by falling size."""
    sequence = list(dict.fromkeys(rules.apart.ravel().tolist()))
    seen, table = set(sequence), rules.table
    if rules.shape != NOMINAL:
        for level in sequence:
            fresh = set(table.link[table.link_start[level] : table.link_start[level + 1]].tolist()) - seen
            sequence += sorted(fresh)
            seen |= fresh
    by_size = np.argsort(-table.sizes.sum(axis=1), kind="stable").tolist()
    return sequence + [level for level in by_size if level not in seen]
