"""Narrowing a scope with more interactions than can be built.

Two factors of 100 bands have 10,000 cells, and ten such factors have 45 pairs. So main effects are
searched first, and their groups become the levels of a second search. Each pair is then tested on one
table of residuals, and only the strongest are offered to that search.
"""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from itertools import takewhile

import numpy as np
from scipy.special import chdtri

from .._core.arrays import Floats, Ints
from .._core.candidate import renumber
from .._core.rules import Rules
from .._formula.syntax import TermCodes
from .._prepare.factors import Categorical
from .._prepare.prepare import Prepared, assemble
from .._prepare.terms import MOST_OPTIONAL_CELLS, Catalogue
from .._search.methods import DEFAULT
from .settings import Settings
from .solve import solve
from .watch import Watch

_MOST_GROUPS = 20  # that a factor brings to the second search
_MOST_PAIRS, _MOST_KEPT_CELLS = 10, 2000


def unbuilt_terms(catalogue: Catalogue) -> list[TermCodes]:
    """The optional interactions of searched factors, if they are too wide to be built."""
    optional = (term for number, term in enumerate(catalogue.terms) if number not in catalogue.start)
    built = {code for term in catalogue.terms if len(term) == 1 for code in term}
    terms = [
        term
        for term in optional
        if len(term) > 1 and set(term) <= built and set(term) & {*catalogue.searched}
    ]
    return terms if sum(catalogue.width(term) for term in terms) > MOST_OPTIONAL_CELLS else []


def screened(
    prepared: Prepared,
    unbuilt: list[TermCodes],
    settings: Settings,
    choosing: np.ndarray | None,
    watch: Watch | None,
) -> Prepared:
    """From the problem without those terms to one with the best of them, and with fewer levels."""
    problem = prepared.problem if choosing is None else prepared.problem.take(choosing)
    space = problem.bare_space
    capped = tuple(replace(own, max_groups=_cap(own)) for own in space.rules)
    first = replace(settings, method=DEFAULT, direction=None, alpha_enter=None, alpha_remove=None)
    problem = replace(problem, bare_space=replace(space, rules=capped))
    with watch.guarding() if watch else nullcontext():
        run, outcome, reference = solve(problem, first, watch, quick=True)

    factors = dict(prepared.catalogue.factors)
    for number, code in enumerate(prepared.catalogue.searched):
        labels = _first_groups(space.rules[number], outcome.best.candidate.labels[number])
        factors[code] = prepared.catalogue.searched_factor(number).joined(prepared.present[number], labels)
    catalogue = replace(prepared.catalogue, factors=factors)

    rows = prepared.rows if choosing is None else prepared.rows[np.flatnonzero(choosing)]
    weight, residual = run.rows.residuals(reference().smooth_coef)
    strength = {}
    for term in takewhile(lambda _: not (watch and watch.is_over()), unbuilt):
        gain, df = _gain(catalogue, term, rows, weight, residual / np.sqrt(reference().noise.dispersion))
        if df > 0 and gain > chdtri(df, settings.alpha / len(unbuilt)):
            strength[term] = (gain - df) / np.sqrt(df)
    ranked = sorted(strength, key=strength.__getitem__, reverse=True)[:_MOST_PAIRS]
    is_room = np.cumsum([catalogue.width(term) for term in ranked]) <= _MOST_KEPT_CELLS
    kept = [term for place, term in enumerate(ranked) if is_room[place] or place == 0]
    catalogue = replace(catalogue, terms=[*catalogue.terms, *kept])
    return assemble(prepared.source, prepared.left, prepared.endog, catalogue, settings.hierarchy)


def _cap(rules: Rules) -> int | None:
    is_free = rules.parents is None and rules.edges is None and "apart" not in rules.names
    return min(rules.max_groups or _MOST_GROUPS, _MOST_GROUPS) if is_free else rules.max_groups


def _first_groups(rules: Rules, labels: Ints) -> Ints:
    """A factor without a main effect may still interact, so it keeps its levels, or four runs of them."""
    if rules.n_levels <= _MOST_GROUPS:
        return np.arange(rules.n_levels)
    if labels.max() > len(rules.alone) or rules.order is None:
        return labels
    return renumber(
        np.where(rules.table.special, 4 + labels, np.argsort(rules.table.sequence) * 4 // len(rules.order))
    )


def _gain(
    catalogue: Catalogue, term: TermCodes, rows: Ints, weight: Floats, residual: Floats
) -> tuple[float, int]:
    """Pearson's statistic for a term's cells or slopes, and its degrees of freedom."""
    cell, columns, sizes = np.zeros(len(rows), np.int64), np.ones((1, len(rows))), []
    for factor in (catalogue.factors[code] for code in term):
        if isinstance(factor, Categorical):
            sizes.append(len(factor.grouping.groups))
            cell = cell * sizes[-1] + factor.codes[rows]
        else:
            columns = (columns[:, None] * factor.values[rows].T).reshape(-1, len(rows))
    held = np.bincount(cell, weight)
    is_seen, gain, df = held > 0, 0.0, 0
    for column in columns:
        if len(sizes) < len(term):  # a slope within each cell
            column = column - (np.bincount(cell, weight * column) / np.where(is_seen, held, 1))[cell]
        pull, information = np.bincount(cell, residual * column), np.bincount(cell, weight * column**2)
        # The last term calms cells that expect next to nothing.
        gain += float(np.sum(pull**2 / (information + 1e-4 * information.mean() + 1e-300)))
        df += int(is_seen.sum()) - (sum(sizes) - len(sizes) + 1 if len(sizes) > 1 else 1)
    return gain, df
