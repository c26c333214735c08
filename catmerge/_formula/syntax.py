"""Reading formula text: its terms, and what the Python code of each factor says."""

from __future__ import annotations

import ast
import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from patsy import ModelDesc, PatsyError
from patsy.infix_parser import ParseNode
from patsy.parse_formula import parse_formula

from ..errors import CatmergeError
from .merge import Merge

TermCodes = tuple[str, ...]  # a term's factors; () is the intercept
MOST_TERMS = 3000
# Other tools evaluate a fit's formula again, so it must need no name in scope. They also ask formulaic for
# its variables, which finds none inside a stateful transform; hence the plain function behind ours.
_IMPORTED_MERGE = "getattr(__import__('catmerge'), 'Merge')"
PORTABLE_MERGE = f"getattr({_IMPORTED_MERGE}, '__wrapped__')"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


@lru_cache(maxsize=64)
def parse(text: str) -> tuple[tuple[TermCodes, ...], tuple[TermCodes, ...]]:
    """The terms on the left and on the right of a formula."""
    try:
        tree = _balanced(parse_formula(text))
        if _most_terms(tree) > MOST_TERMS:
            raise CatmergeError(
                f"The formula expands to more than {MOST_TERMS:,} terms, the limit. Narrow it."
            )
        description = ModelDesc.from_formula(tree)
    except PatsyError as error:
        raise CatmergeError(f"The formula cannot be read: {error}") from error
    left, right = (
        tuple(tuple(factor.code for factor in term.factors) for term in terms)
        for terms in (description.lhs_termlist, description.rhs_termlist)
    )
    return left, right


def _balanced(node: Any) -> Any:
    """The tree with each long sum in halves, since patsy recurses once for every `+` in a chain."""
    operands = []
    while node.type == "+" and len(node.args) == 2 and node.args[1].type not in ("ZERO", "-"):
        operands.append(_balanced(node.args[1]))
        plus, node = node, node.args[0]
    node = ParseNode(node.type, node.token, list(map(_balanced, node.args)), node.origin)

    def total(parts: list[Any]) -> Any:
        halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        return (
            parts[0] if len(parts) == 1 else ParseNode("+", plus.token, list(map(total, halves)), plus.origin)
        )

    # The first operand stays on the left, where its 0 or -1 means what it did.
    return total([node, total(operands[::-1])]) if operands else node


def _most_terms(node: Any) -> int:
    """An upper bound, cheap to find where expanding the formula is not."""
    sizes = [_most_terms(child) for child in node.args]
    if node.type == "**" and node.args[1].type == "NUMBER" and node.args[1].token.extra.isdigit():
        return sum(math.comb(sizes[0], k) for k in range(1, min(sizes[0], int(node.args[1].token.extra)) + 1))
    if node.type in (":", "*"):
        return math.prod(sizes) + (sum(sizes) if node.type == "*" else 0)
    return sizes[-1] if node.type == "~" else sum(sizes) or int(node.type == "PYTHON_EXPR")


def refuse_caret(text: str) -> None:
    if "^" in re.sub(_QUOTED, "", text):
        raise CatmergeError(
            f"R's ^ is written ** in Python, as in (a + b)**2 and I(x**2). Change it in {text!r}."
        )


def parse_scope(text: str, terms: list[TermCodes]) -> list[TermCodes]:
    """The terms of a scope, in which a lone `.` stands for the given ones."""
    nothing = "__no_term__"  # holds the dot's place, and takes with it every term that it is in
    current = "(" + (" + ".join(":".join(term) for term in terms if term) or nothing) + ")"
    text = re.sub(rf"{_QUOTED}|(?<![\w.)\]'\"])\.(?![\w.])", lambda m: current if m[0] == "." else m[0], text)
    return [term for term in parse(text)[1] if term and nothing not in term]


@lru_cache(maxsize=1024)
def _tree(code: str) -> ast.expr:
    if code == ".":
        raise CatmergeError("A lone . works only in a scope. List the columns, as with ' + '.join(names).")
    try:
        return ast.parse(code.strip(), mode="eval").body
    except SyntaxError:
        raise CatmergeError(
            f"{code!r} is not valid Python. Write an awkward column name as Q('name')."
        ) from None


@lru_cache(maxsize=1024)
def names_in(code: str) -> frozenset[str]:
    """The variables that some code may look up."""
    nodes = list(ast.walk(_tree(code)))
    return frozenset(
        {node.id for node in nodes if isinstance(node, ast.Name)} | set(filter(None, map(_quoted, nodes)))
    )


def called_in(code: str) -> set[str]:
    """The plain names that some code calls."""
    calls = (node.func for node in ast.walk(_tree(code)) if isinstance(node, ast.Call))
    return {function.id for function in calls if isinstance(function, ast.Name)}


def _called(node: ast.AST, *names: str) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return (node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")) in names


def _quoted(node: Any) -> str | None:
    if _called(node, "Q") and node.args and isinstance(node.args[0], ast.Constant):
        return str(node.args[0].value)
    return None


def split_merge(code: str, env: Mapping[str, Any]) -> tuple[str, str] | None:
    """For a call of Merge, the code of its column and of its other arguments."""

    def is_merge(node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        if isinstance(node.func, ast.Call):
            return ast.unparse(node.func) in (PORTABLE_MERGE, _IMPORTED_MERGE)
        return _called(node, "Merge") or env.get(getattr(node.func, "id", "")) is Merge

    top, *inside = ast.walk(_tree(code))
    if any(map(is_merge, inside)):
        raise CatmergeError(
            f"In {code}, Merge must be outermost. Write Merge(C(x, contrast)), not C(Merge(x))."
        )
    if not (isinstance(top, ast.Call) and is_merge(top)):
        return None
    if not top.args:
        raise CatmergeError(f"In {code}, give the column first and by position, as in Merge(C(x)).")
    return ast.unparse(top.args[0]), ", ".join(map(ast.unparse, [*top.args[1:], *top.keywords]))


def keyword_code(call: str, name: str) -> str | None:
    """The code of one of a call's keyword arguments."""
    return next(
        (ast.unparse(own.value) for own in getattr(_tree(call), "keywords", ()) if own.arg == name), None
    )


def data_code(code: str) -> str:
    """A categorical factor's code, without any C() around it."""
    node: Any = _tree(code)
    while _called(node, "C") and node.args:
        node = node.args[0]
    return ast.unparse(node)


def variable_name(code: str) -> str:
    """What users call a factor: its column, or else its expression. Cells are called `a:b`."""
    return ":".join(_quoted(node) or ast.unparse(node) for node in _parts(code))


def plain_columns(code: str) -> list[str]:
    """The columns that a categorical factor takes as they are; none if it computes anything."""
    names = [_quoted(node) or getattr(node, "id", "") for node in _parts(code)]
    return names if all(names) else []


def _parts(code: str) -> list[ast.expr]:
    node = _tree(data_code(code))
    return (
        [_tree(data_code(ast.unparse(own))) for own in node.elts] if isinstance(node, ast.Tuple) else [node]
    )


def in_units(code: str, shift: float, exponent: int) -> str:
    """Code for a numeric factor less a shift, over a power of ten.

    >>> in_units("x", 1.7e18, 16), in_units("I(x + z)", 0, -3), in_units("x", -2015.0, 0)
    ('I((x - 1.7e+18) / 1e+16)', 'I((x + z) / 0.001)', 'I(x + 2015.0)')
    """
    if not shift and not exponent:
        return code
    node: Any = _tree(code)
    node = node.args[0] if _called(node, "I") and node.args else node
    if shift:
        # A float, since unsigned integers would wrap around.
        digits = min(repr(abs(shift)), np.format_float_scientific(abs(shift), trim="-"), key=len)
        node = ast.BinOp(node, ast.Sub() if shift > 0 else ast.Add(), ast.Name(digits))
    if exponent:
        node = ast.BinOp(node, ast.Div(), ast.Name(f"{10.0**exponent:g}"))
    return f"I({ast.unparse(node)})"


@lru_cache(maxsize=1024)
def powers(code: str) -> Counter[str]:
    """A numeric factor as a product of powers, constants aside.

    >>> powers("I(x * x)") == powers("np.power(x, 2)") == Counter(x=2)
    True
    """
    return _powers(_tree(code)) or Counter([code])


def _powers(node: Any) -> Counter[str]:
    operator = type(node.op) if isinstance(node, ast.BinOp) else None
    operands = [node.left, node.right] if operator else getattr(node, "args", [])
    if isinstance(node, ast.Constant):
        return Counter()
    if len(operands) == 1 and _called(node, "I"):
        return _powers(operands[0])
    if len(operands) == 1 and _called(node, "square"):
        return _powers(operands[0]) + _powers(operands[0])
    if len(operands) == 2 and (operator is ast.Mult or _called(node, "multiply")):
        return _powers(operands[0]) + _powers(operands[1])
    if len(operands) == 2 and isinstance(number := getattr(operands[1], "value", None), int | float):
        if operator is ast.Div:
            return _powers(operands[0])
        if (
            (operator is ast.Pow or _called(node, "power", "pow", "float_power"))
            and number >= 1
            and number % 1 == 0
        ):
            return Counter({base: power * int(number) for base, power in _powers(operands[0]).items()})
    return Counter([_quoted(node) or ast.unparse(node)])
