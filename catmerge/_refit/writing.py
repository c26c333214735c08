"""A candidate in the user's terms: groups of levels, and a formula."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from patsy import ContrastMatrix, EvalFactor, Treatment

from .._core.arrays import Ints
from .._core.candidate import Candidate
from .._formula import syntax
from .._formula.column import literal
from .._formula.formula import Formula
from .._formula.options import Options
from .._formula.syntax import TermCodes
from .._prepare.factors import Categorical
from .._prepare.prepare import Prepared
from .._prepare.terms import MOST_OPTIONAL_CELLS
from .groups import Chosen, Typical, choose_groups


def final_terms(prepared: Prepared, candidate: Candidate) -> list[TermCodes]:
    """The candidate's terms, where a factor fused to one group has become the constant 1."""
    catalogue = prepared.catalogue
    fused = {code for code, count in zip(catalogue.searched, candidate.n_groups, strict=True) if count == 1}
    terms: dict[frozenset[str], TermCodes] = {}
    for number in sorted(candidate.terms, key=lambda number: (number not in catalogue.start, number)):
        term = tuple(code for code in catalogue.terms[number] if code not in fused)
        offered = number in catalogue.start or term
        if offered and (catalogue.terms[number] or catalogue.intercept):
            terms.setdefault(frozenset(term), term)
    return list(terms.values())


def right_side(terms: list[TermCodes], spelling: dict[str, str]) -> str:
    written = [":".join(spelling[code] for code in term) for term in terms if term]
    return " + ".join(written if () in terms else ["0", *written]) or "1"


def short_side(prepared: Prepared, candidate: Candidate) -> str:
    names = {code: factor.name for code, factor in prepared.catalogue.factors.items()}
    return right_side(final_terms(prepared, candidate), names)


class Formulas(NamedTuple):
    readable: Formula
    portable: Formula  # needs no name in scope when other tools evaluate its text


@dataclass(eq=False)
class Writer:
    """Writes one chosen candidate."""

    prepared: Prepared
    candidate: Candidate
    rows: Ints  # of the problem, that the final fit will use
    typical: Typical = lambda code, chosen: None
    units: dict[str, str] = field(default_factory=dict)  # code to write in place of a numeric factor's

    def __post_init__(self) -> None:
        self.terms = final_terms(self.prepared, self.candidate)
        self.in_use = {code for term in self.terms for code in term}

    @cached_property
    def chosen(self) -> dict[str, Chosen]:
        return choose_groups(self.prepared, self.candidate, self.terms, self.typical)

    def row_groups(self, code: str) -> Ints:
        """The group of each of the final fit's rows."""
        chosen = self.chosen[code]
        return chosen.group_of[chosen.factor.codes[self.prepared.rows[self.rows]]]

    def _arguments(self, code: str) -> dict[str, Any]:
        """Merge's arguments in the result. Groups that the final rows lack cannot be estimated."""
        factor, grouping, *_ = self.chosen[code]
        assert factor.options is not None
        kept: Sequence[int] = range(len(grouping.groups))
        if len(self.rows) < len(self.prepared.rows):
            kept = np.unique(self.row_groups(code)).tolist()
        arguments = factor.options.given() | {
            "groups": {grouping.labels[g]: grouping.groups[g] for g in kept}
        }
        if grouping.parent is not None:  # it is written as code, to be evaluated on new rows
            del arguments["within"]
        base = arguments.pop("base", None)
        if base is not None and grouping.base in kept and grouping.groups[grouping.base][0] is not None:
            arguments["base"] = grouping.groups[grouping.base][0]
        if grouping.bands is not None:
            arguments["bins"] = grouping.bands.written
        if grouping.typical is not None:
            arguments["typical"] = grouping.typical
        return arguments

    def _call(self, code: str, arguments: dict[str, Any]) -> str:
        """The arguments that the fit and its predictions depend on, as text."""
        factor, grouping, *_ = self.chosen[code]
        groups, keys = list(arguments["groups"].values()), ["unseen", "typical", "base", "name"]
        if None not in grouping.index:
            keys.append("missing")
        if grouping.bands is not None:
            keys[:0] = ["bins", "special"]
        elif grouping.order is not None:
            arguments, keys = arguments | {"ordered": True}, ["ordered", "special", *keys]
        is_plain = grouping.bands is not None and groups == [[label] for label in grouping.bands.labels]
        shown = [f"{key}={_text(arguments[key])}" for key in keys if key in arguments]
        shown += [f"within={grouping.parent}"] if grouping.parent else []
        return f"({', '.join([factor.code, *([] if is_plain else [_text(groups)]), *shown])})"

    @cached_property
    def contrasts(self) -> dict[str, ContrastMatrix]:
        """For treatments, as in `C(g) + treated:Merge(g)`: a coding without the column that C(g) spans.

        Patsy does not know that C(g) spans every grouping of g, and would code the treatment in full.
        """
        catalogue, found = self.prepared.catalogue, {}
        for code in catalogue.treatments(self.terms):
            factor = catalogue.factors[code]
            assert isinstance(factor, Categorical)
            present = np.unique(factor.codes[self.prepared.rows[self.rows]])
            names = list(map(str, factor.grouping.categories[present]))
            found[code] = Treatment(int(np.argmax(present == factor.grouping.base))).code_without_intercept(
                names
            )
        return found

    @cached_property
    def formulas(self) -> Formulas:
        prepared = self.prepared
        given, factors = prepared.source.formula, prepared.catalogue.factors
        spelling = {code: code for code in self.in_use} | self.units
        names = {code: factor.name for code, factor in prepared.left.items()}
        env: dict[str, Any] = {}
        calls = {}
        for number, code in enumerate(code for code in self.chosen if code in self.in_use):
            arguments = env[f"_merge{number}"] = self._arguments(code)
            within = f"within={parent}, " if (parent := self.chosen[code].grouping.parent) else ""
            spelling[code] = EvalFactor(f"Merge({factors[code].code}, {within}**_merge{number})").code
            names[spelling[code]] = factors[code].name
            calls[code] = self._call(code, arguments)
        coded, terms = {}, [*self.terms, *((code,) for code in self.contrasts if (code,) not in self.terms)]
        for number, (code, contrast) in enumerate(self.contrasts.items()):
            env[f"_contrast{number}"] = contrast.matrix, contrast.column_suffixes  # these can be pickled
            spelling[code] = EvalFactor(f"C({code}, ContrastMatrix(*_contrast{number}))").code
            names[spelling[code]] = factors[code].name
            coded[code] = f"C({code}, {contrast.matrix.astype(int).tolist()})"
        left = " + ".join(prepared.left)
        used = set().union(
            *map(
                syntax.names_in, [*prepared.left, *spelling.values(), *(factors[c].code for c in self.chosen)]
            )
        )
        env = {name: value for name, value in given.env.items() if name in used} | env
        template = f"{left} ~ {right_side(terms, spelling)}"

        def written(merge: str) -> Formula:
            right = right_side(terms, spelling | coded | {code: merge + call for code, call in calls.items()})
            return Formula(f"{left} ~ {right}", template, env, names)

        return Formulas(written("Merge"), written(syntax.PORTABLE_MERGE))

    def unmerged(self) -> Formula:
        """The chosen terms with every level alone, and with every Merge factor in."""
        prepared, catalogue = self.prepared, self.prepared.catalogue
        terms = [catalogue.terms[number] for number in sorted(self.candidate.terms)]
        added = [
            term for term in terms if len(term) > 1 and catalogue.terms.index(term) not in catalogue.start
        ]
        if sum(catalogue.width(term, unmerged=True) for term in added) > MOST_OPTIONAL_CELLS:
            terms = [term for term in terms if term not in added]  # they were only ever built on groups
        for code in self.chosen:
            if not any(code in term for term in terms):
                terms.append(
                    min((term for term in catalogue.terms if code in term), key=len, default=(code,))
                )
        spelling, env = {code: code for term in terms for code in term} | self.units, {}
        for number, (code, (factor, *_)) in enumerate(self.chosen.items()):
            options, bands = factor.options or Options(), factor.grouping.bands
            env[f"_shape{number}"] = {
                "ordered": factor.is_ordered if options.neighbors is None else None,
                "neighbors": options.neighbors,
                "within": options.within,
                "name": options.name,
                "special": list(options.special),
                "bins": bands and list(bands.cuts),
                "missing": "level" if None in factor.grouping.index else "drop",
            }
            spelling[code] = f"Merge({factor.code}, **_shape{number})"
        text = f"{' + '.join(prepared.left)} ~ {right_side(terms, spelling)}"
        return Formula(text, text, prepared.source.formula.env | env, prepared.source.formula.names)


def _text(value: Any) -> str:
    """A Python literal. Tildes are escaped, since some tools split formulas on them."""
    return repr(_literal(value)).replace("~", r"\x7e")


def _literal(value: Any) -> Any:
    if isinstance(value, dict):
        return {literal(key): _literal(own) for key, own in value.items()}
    if isinstance(value, tuple) and not any(isinstance(own, dict) for own in value):  # a cell
        return value if tuple(map(literal, value)) == value else literal(value)
    if isinstance(value, list | tuple):
        return value if set(map(type, value)) <= {str, int} else list(map(_literal, value))
    return literal(value)
