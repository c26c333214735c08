"""A candidate in the user's terms: groups of levels, and a formula."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from patsy import EvalFactor

from .._core.arrays import Ints
from .._core.candidate import Candidate, members
from .._formula import syntax
from .._formula.column import Level, find, level_index, literal, literals
from .._formula.formula import Formula
from .._formula.grouping import Grouping
from .._formula.labels import WIDTH, as_range, distinct, group_label
from .._formula.syntax import TermCodes
from .factors import Categorical
from .problem import Prepared

_NAME_WIDTH = 70  # of a coefficient's name, which keeps summary() within 140 columns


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
    units: dict[str, str] = field(default_factory=dict)  # code to write in place of a numeric factor's

    def __post_init__(self) -> None:
        self.terms = final_terms(self.prepared, self.candidate)
        self.in_use = {code for term in self.terms for code in term}

    @cached_property
    def groupings(self) -> dict[str, Grouping]:
        """By code, for every Merge factor, searched or fixed. One that is in no term has one group."""
        catalogue = self.prepared.catalogue
        codes = dict.fromkeys(code for term in catalogue.terms for code in term)
        factors = ((code, catalogue.factors[code]) for code in codes)
        return {
            code: self._grouping(code, f) for code, f in factors if isinstance(f, Categorical) and f.options
        }

    def _grouping(self, code: str, factor: Categorical) -> Grouping:
        prepared, given = self.prepared, factor.grouping
        row_groups = factor.codes[prepared.rows]
        if code in prepared.catalogue.searched:
            number = prepared.catalogue.searched.index(code)
            present, labels = prepared.present[number], self.candidate.labels[number]
        else:
            present = np.unique(row_groups)
            labels = np.arange(len(present))
        labels = labels if code in self.in_use else np.zeros_like(labels)
        parts = [present[own].tolist() for own in members(labels)]
        groups = [[level for part in own for level in given.groups[part]] for own in parts]
        if factor.options and factor.options.groups is not None:
            position = level_index([*factor.column.levels, None])
            groups = [
                sorted(group, key=lambda level: find(position, level) % (len(position) + 1))
                for group in groups
            ]
        pieces = [[name] if name else group for name, group in zip(given.names, given.groups, strict=True)]
        texts = ([piece for part in own for piece in pieces[part]] for own in parts)
        if factor.is_ordered and not any(given.names):
            outside = level_index([*(factor.options.special if factor.options else ()), None])
            texts = (as_range(group, outside) for group in groups)
        width = self._label_width(code)
        names = distinct([group_label(own, width) for own in texts])

        group_of = np.zeros(len(given.groups), np.int64)
        group_of[present] = labels
        base = group_of[given.base]
        if factor.options and factor.options.base == "largest":
            share = prepared.problem.response.measure("share")
            base = np.bincount(group_of[row_groups], share).argmax()
        return replace(given, groups=groups, names=list(names), base=int(base), as_given=False)

    def _label_width(self, code: str) -> int:
        """An equal part of the room that the factor's longest term leaves for labels."""
        factors, width = self.prepared.catalogue.factors, WIDTH
        for term in (term for term in self.terms if code in term):
            room, shares = _NAME_WIDTH - len(self.prepared.catalogue.name(term)), 0
            for factor in (factors[other] for other in term):
                if isinstance(factor, Categorical):
                    shares += factor.options is not None
                    room -= 4 if factor.options else 4 + max(map(len, factor.grouping.labels))
            width = min(width, room // shares - 2)
        return max(width, 10)

    def _arguments(self, code: str) -> dict[str, Any]:
        """Merge's arguments in the result. Groups that the final rows lack cannot be estimated."""
        factor, grouping = self.prepared.catalogue.factors[code], self.groupings[code]
        assert isinstance(factor, Categorical) and factor.options is not None
        kept = range(len(grouping.groups))
        if len(self.rows) < len(self.prepared.rows):
            kept = np.unique(
                grouping.numbers(factor.column)[factor.column.codes[self.prepared.rows[self.rows]]]
            ).tolist()
        arguments = factor.options.given() | {
            "groups": {grouping.labels[g]: grouping.groups[g] for g in kept}
        }
        arguments.pop("base", None)
        if (
            factor.options.base is not None
            and grouping.base in kept
            and grouping.groups[grouping.base][0] is not None
        ):
            arguments["base"] = grouping.groups[grouping.base][0]
        return arguments

    @cached_property
    def formulas(self) -> Formulas:
        prepared = self.prepared
        given, factors = prepared.source.formula, prepared.catalogue.factors
        spelling = {code: code for code in self.in_use} | self.units
        names = {code: factor.name for code, factor in prepared.left.items()}
        env, calls = {}, {}
        for number, code in enumerate(code for code in self.groupings if code in self.in_use):
            arguments = env[f"_merge{number}"] = self._arguments(code)
            spelling[code] = EvalFactor(f"Merge({factors[code].code}, **_merge{number})").code
            names[spelling[code]] = factors[code].name
            shown = [
                factors[code].code,
                _text(list(map(literals, arguments["groups"].values()))),
            ]
            shown += [
                f"{key}={_text(literal(arguments[key]))}" for key in ("unseen", "base") if key in arguments
            ]
            calls[code] = f"({', '.join(shown)})"
        left = " + ".join(prepared.left)
        used = set().union(*map(syntax.names_in, [*prepared.left, *spelling.values()]))
        env = {name: value for name, value in given.env.items() if name in used} | env
        template = f"{left} ~ {right_side(self.terms, spelling)}"

        def written(merge: str) -> Formula:
            right = right_side(self.terms, spelling | {code: merge + call for code, call in calls.items()})
            return Formula(f"{left} ~ {right}", template, env, names)

        return Formulas(written("Merge"), written(syntax.PORTABLE_MERGE))

    def unmerged(self) -> Formula:
        """The chosen terms with every level alone, and with every Merge factor in."""
        prepared, catalogue = self.prepared, self.prepared.catalogue
        terms = [catalogue.terms[number] for number in sorted(self.candidate.terms)]
        terms += [(code,) for code in self.groupings if not any(code in term for term in terms)]
        spelling = {code: code for term in terms for code in term} | self.units
        for code, grouping in self.groupings.items():
            missing = "level" if None in grouping.index else "drop"
            spelling[code] = f"Merge({catalogue.factors[code].code}, ordered=False, missing={missing!r})"
        text = f"{' + '.join(prepared.left)} ~ {right_side(terms, spelling)}"
        return Formula(text, text, prepared.source.formula.env, prepared.source.formula.names)


def _text(value: list[list[Level]] | Level) -> str:
    """A Python literal. Tildes are escaped, since some tools split formulas on them."""
    return repr(value).replace("~", r"\x7e")
