"""The terms on offer: the formula, its scope, and the hierarchy among them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._formula import syntax
from .._formula.options import Options
from .._formula.syntax import TermCodes
from ..errors import CatmergeError, suggest
from .factors import Categorical, Evaluated

MOST_OPTIONAL_CELLS = 1500  # of a scope's interactions, that are built unscreened


@dataclass(frozen=True)
class Scope:
    """Lists of terms, by their factors' code."""

    start: list[TermCodes]
    lower: list[TermCodes]
    upper: list[TermCodes]

    @property
    def codes(self) -> list[str]:
        return list(dict.fromkeys(code for term in self.start + self.lower + self.upper for code in term))


def read_scope(start: list[TermCodes], scope: Any, all_may_go: bool) -> Scope:
    if scope is None:
        return Scope(start, [] if all_may_go else start, [])
    if not isinstance(scope, Mapping):
        scope = {"upper": scope}
    for key in scope.keys() - {"lower", "upper"}:
        raise CatmergeError(f"scope has the key {key!r}. {suggest(key, ['lower', 'upper'])}")
    return Scope(start, *(scope_terms(scope.get(key), start) for key in ("lower", "upper")))


def scope_terms(text: Any, current: list[TermCodes]) -> list[TermCodes]:
    if isinstance(text, list | tuple) and all(isinstance(term, str) for term in text):
        text = " + ".join(text) or None
    if text is None:
        return []
    if not isinstance(text, str):
        raise CatmergeError(f"A scope is a formula, or {{'lower': formula, 'upper': formula}}, not {text!r}.")
    syntax.refuse_caret(text)
    return syntax.parse_scope(text, current)


def unify(scope: Scope, factors: dict[str, Evaluated]) -> dict[str, str]:
    """For each factor's code, the one spelling that stands for it, so that a name has one grouping."""
    categorical = {code: f for code in scope.codes if isinstance(f := factors[code], Categorical)}
    merges = {code: factor for code, factor in categorical.items() if factor.options is not None}
    chosen: dict[str, str] = {}
    for code, factor in sorted(merges.items(), key=lambda item: not item[1].has_arguments):
        first = merges[chosen.setdefault(factor.variable, code)]
        if factor.column.name != first.column.name:
            raise CatmergeError(
                f"{factor.variable!r} names a grouping of {first.column.name} and one of "
                f"{factor.column.name}. Give each its own name=."
            )
        if factor.has_arguments and factor.options != first.options:
            raise CatmergeError(
                f"{factor.variable} is in two Merge terms with different arguments, but they share one "
                "grouping. Give the arguments once, or the same in both, or tell them apart with name=."
            )
    spelling = {code: code for code in scope.codes} | {code: chosen[f.variable] for code, f in merges.items()}
    # A scope may refer to one of the model's main effects by its bare variable.
    in_model = {code for term in scope.start for code in term}
    mains = [term[0] for term in scope.start if len(term) == 1 and term[0] in categorical]
    for code in categorical.keys() - merges.keys() - in_model:
        if (variable := categorical[code].variable) in chosen:
            own = sorted((m for m in mains if categorical[m].variable == variable), key=merges.__contains__)
            spelling[code] = spelling[own[0]] if own else code
    return spelling


def _spanned(scope: Scope, factors: dict[str, Evaluated], spelling: dict[str, str]) -> set[str]:
    """Merge factors whose main effect adds nothing to a plain one, as in `C(g) + dose * Merge(g)`."""
    categorical = {code: own for code, own in factors.items() if isinstance(own, Categorical)}
    plain = {own.variable for code, own in categorical.items() if not own.options and (code,) in scope.start}
    interacting = {spelling[code] for term in scope.start if len(term) > 1 for code in term}
    return {
        code
        for code, own in categorical.items()
        if own.options and own.column.name in plain and spelling[code] in interacting
    }


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The numbered terms and searched factors of a problem."""

    terms: list[TermCodes]
    factors: dict[str, Evaluated]
    searched: list[str]
    start: frozenset[int]
    lower: frozenset[int]
    intercept: bool  # in the formula; term 0 may also be a constant that other terms span
    wrapped: list[str]  # variables treated as Merge terms unasked

    def searched_factor(self, number: int) -> Categorical:
        factor = self.factors[self.searched[number]]
        assert isinstance(factor, Categorical)
        return factor

    @cached_property
    def variables(self) -> list[str]:
        return [self.searched_factor(j).variable for j in range(len(self.searched))]

    @property
    def has_bands(self) -> bool:
        return any(isinstance(own, Categorical) and own.grouping.bands for own in self.factors.values())

    def cut_on(self, weight: np.ndarray) -> Catalogue:
        """With any cuts placed by rows that count this many times each."""
        cut = {code: own.cut_on(weight) for code, own in self.factors.items() if isinstance(own, Categorical)}
        return replace(self, factors=self.factors | cut)

    def without(self, optional: list[TermCodes]) -> Catalogue:
        """Less some terms of the scope. Those come last, so the others keep their numbers."""
        return replace(self, terms=[term for term in self.terms if term not in set(optional)])

    def width(self, term: TermCodes, unmerged: bool = False) -> int:
        """Its columns, with the groups that the search starts from or else with every level alone."""
        return math.prod(
            len(own.column.levels if unmerged else own.grouping.groups)
            if isinstance(own, Categorical)
            else own.values.shape[1]
            for own in (self.factors[code] for code in term)
        )

    def name(self, term: TermCodes) -> str:
        return ":".join(self.factors[code].name for code in term) or "1"

    def repeating(self, terms: list[TermCodes]) -> Iterator[tuple[TermCodes, str]]:
        """Interactions for which patsy adds a grouping's main effect in vain, each with its other factor."""
        columns = {
            code: own.column.name for code, own in self.factors.items() if isinstance(own, Categorical)
        }
        mains = {columns.get(term[0]) for term in terms if len(term) == 1}
        for term in (term for term in terms if len(term) == 2 and set(term) <= columns.keys()):
            for code, other in (term, term[::-1]):
                if code in self.searched and (code,) not in terms and columns[code] in mains:
                    yield term, other

    def treatments(self, terms: list[TermCodes]) -> list[str]:
        """Plain factors that interact only as in `C(g) + treated:Merge(g)`. They act as their contrasts."""
        repeating = dict(self.repeating(terms))
        elsewhere = {code for term in terms if len(term) > 1 and term not in repeating for code in term}
        plain = (code for code in repeating.values() if getattr(self.factors[code], "options", None) is None)
        return [code for code in dict.fromkeys(plain) if code not in elsewhere]

    def needs(self, hierarchy: str) -> tuple[frozenset[int], ...]:
        """Per term, the others that divide it: as sets of factors, or if "strong" as products of powers."""
        if hierarchy == "none":
            return (frozenset(),) * len(self.terms)
        sets = [frozenset(term) for term in self.terms]
        products = [self._product(term) for term in self.terms] if hierarchy == "strong" else sets
        return tuple(
            frozenset(
                u
                for u, (part, divisor) in enumerate(zip(sets, products, strict=True))
                if part and (part < own or divisor < product)
            )
            for own, product in zip(sets, products, strict=True)
        )

    def _product(self, term: TermCodes) -> frozenset:
        """A product of powers as a set with k members for x**k, so that subsets are divisors."""
        total: Counter[Any] = Counter()
        for code in term:
            factor = self.factors[code]  # any grouping of a variable stands for that variable
            total += (
                Counter([("C", factor.column.name)])
                if isinstance(factor, Categorical)
                else syntax.powers(code)
            )
        return frozenset((base, k) for base, power in total.items() for k in range(min(power, 100)))


def catalogue(scope: Scope, factors: dict[str, Evaluated], merging: str) -> Catalogue:
    """Number the terms. `merging` is "all" (every factor, if none is a Merge), "marked" or "none"."""
    factors = {code: factors[code] for code in scope.codes}
    categorical = {code: factor for code, factor in factors.items() if isinstance(factor, Categorical)}
    wrapped = []
    if merging == "all" and all(factor.options is None for factor in categorical.values()):
        factors |= {code: factor.wrapped() for code, factor in categorical.items()}
        wrapped = list(dict.fromkeys(factor.variable for factor in categorical.values()))
    spelling = unify(scope, factors)
    if merging == "all" and (spanned := {(code,) for code in _spanned(scope, factors, spelling)}):
        scope = Scope(*([term for term in own if term not in spanned] for own in astuple(scope)))
    numbers: dict[frozenset[str], int] = {}
    terms: list[TermCodes] = []

    def number(term: TermCodes) -> int:
        term = tuple(dict.fromkeys(spelling[code] for code in term))
        if frozenset(term) not in numbers:
            numbers[frozenset(term)] = len(terms)
            terms.append(term)
        return numbers[frozenset(term)]

    searched = [
        code
        for code in dict.fromkeys(spelling.values())
        if merging != "none" and (options := getattr(factors[code], "options", None)) and not options.fixed
    ]
    intercept = () in scope.start
    spans_constant = intercept or any(
        len(term) == 1 and spelling[term[0]] in searched for term in scope.start
    )
    constant = {number(())} if spans_constant else set()
    start = frozenset(constant | {number(term) for term in sorted(scope.start, key=len)})
    monotone = {code for code in searched if getattr(factors[code], "options", Options()).monotone}
    for term in sorted(scope.upper, key=len):
        # An effect that differs by another variable has no one direction, so it is not offered.
        if len(term) == 1 or monotone.isdisjoint(spelling[code] for code in term):
            number(term)
    lower = frozenset(constant | {number(term) for term in scope.lower})
    result = Catalogue(terms, factors, searched, start, lower, intercept, wrapped)
    if lacking := sorted(lower - start):
        name = result.name(terms[lacking[0]])
        raise CatmergeError(f"The lower scope has {name}, which the model lacks. Add it to the formula.")
    return result
