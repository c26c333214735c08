"""A factor's code as a tree of plain data, for SQL and JSON. The code is read, and never run.

A tree is a constant, ["column", name], or [operation, *trees]. Comparisons give 1 or 0. Captured
variables, and what center() and standardize() learnt, have become constants.
"""

from __future__ import annotations

import ast
import builtins
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from patsy import builtins as patsy
from patsy.state import Center, Standardize

from .model import Variable

Tree = Any
COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_ARITHMETIC = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.Pow: ("**", operator.pow),
}
_FUNCTIONS: dict[Any, Callable[..., Tree]] = {
    np.log: lambda x: ["log", x],
    np.log1p: lambda x: ["log", ["+", 1, x]],
    np.log2: lambda x: ["/", ["log", x], math.log(2)],
    np.log10: lambda x: ["log10", x],
    np.exp: lambda x: ["exp", x],
    np.sqrt: lambda x: ["sqrt", x],
    np.square: lambda x: ["**", x, 2],
    np.power: lambda x, power: ["**", x, power],
    np.abs: lambda x: ["abs", x],
    abs: lambda x: ["abs", x],
    np.floor: lambda x: ["floor", x],
    np.sin: lambda x: ["sin", x],
    np.cos: lambda x: ["cos", x],
    np.minimum: lambda x, other: ["minimum", x, other],
    np.maximum: lambda x, other: ["maximum", x, other],
    np.clip: lambda x, low, high: ["minimum", ["maximum", x, low], high],
    np.where: lambda test, yes, no: ["where", test, yes, no],
}


class _Inexpressible(Exception):
    pass


def tree_of(variable: Variable, columns: dict[str, str]) -> Tree | None:
    """None if the code does anything that a tree cannot say. `columns` has their dtypes' kinds."""
    try:
        node = ast.parse(variable.state["eval_code"].strip(), mode="eval").body
        return _Reader(variable.state, columns).tree(node)
    except _Inexpressible:
        return None


def is_column(tree: Tree) -> bool:
    return isinstance(tree, list) and tree[0] == "column"


@dataclass(frozen=True)
class _Reader:
    state: dict[str, Any]
    columns: dict[str, str]

    def tree(self, node: ast.expr) -> Tree:
        match node:
            case ast.Constant(value):
                return _constant(value)
            case ast.Name(name) if name in self.columns:
                return ["column", name]
            case ast.Name() | ast.Attribute():
                return _constant(self._object(node))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._number(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return self._arithmetic(ast.Mult(), -1, self._number(operand))
            case ast.UnaryOp(ast.Invert(), operand) if self._is_boolean(operand):
                return ["-", 1, self.tree(operand)]
            case ast.BinOp(left, sign, right) if self._is_boolean(left) and self._is_boolean(right):
                if isinstance(sign, ast.BitAnd | ast.Mult | ast.BitOr | ast.Add):  # NumPy's + is "or" here
                    is_both = isinstance(sign, ast.BitAnd | ast.Mult)
                    return ["*" if is_both else "maximum", self.tree(left), self.tree(right)]
            case ast.BinOp(left, sign, right):
                return self._arithmetic(sign, self._number(left), self._number(right))
            case ast.Compare(left, [sign], [right]) if type(sign) in COMPARISONS:
                if isinstance(sign, ast.Eq | ast.NotEq) and isinstance(text := self.tree(right), str):
                    if is_column(column := self.tree(left)) and self.columns[column[1]] in "OU":
                        return [COMPARISONS[type(sign)], column, text]
                    raise _Inexpressible
                return [COMPARISONS[type(sign)], self._number(left), self._number(right)]
            case ast.Call(_, [_, *_]):
                return self._call(node)
        raise _Inexpressible

    def _number(self, node: ast.expr) -> Tree:
        tree = self.tree(node)
        if isinstance(tree, str) or (is_column(tree) and self.columns[tree[1]] not in "iufb"):
            raise _Inexpressible
        return tree

    def _is_boolean(self, node: ast.expr) -> bool:
        match node:
            case ast.UnaryOp(ast.Invert(), operand):
                return self._is_boolean(operand)
            case ast.BinOp(left, _, right):
                return self._is_boolean(left) and self._is_boolean(right)
        tree = self.tree(node)
        if is_column(tree):
            return self.columns[tree[1]] == "b"
        return isinstance(tree, list) and tree[0] in COMPARISONS.values()

    def _arithmetic(self, sign: ast.operator, left: Tree, right: Tree) -> Tree:
        if isinstance(sign, ast.FloorDiv) and isinstance(right, int):
            return ["floor", ["/", left, right]]
        if type(sign) not in _ARITHMETIC:
            raise _Inexpressible
        name, apply = _ARITHMETIC[type(sign)]
        if isinstance(left, list) or isinstance(right, list):
            return [name, left, right]
        return _constant(apply(left, right))

    def _call(self, node: ast.Call) -> Tree:
        match node.func:
            case ast.Attribute(ast.Name(name), "transform") if name in self.state["transforms"]:
                return self._learnt(self.state["transforms"][name], node)
        function = self._object(node.func)
        if function is patsy.C or function is patsy.I:
            return self.tree(node.args[0])
        if function is patsy.Q and isinstance(name := self.tree(node.args[0]), str):
            return self.tree(ast.Name(name))
        # By identity, since a name such as `log` may stand for anything.
        build = next((own for known, own in _FUNCTIONS.items() if known is function), None)
        if build is None or node.keywords or len(node.args) != build.__code__.co_argcount:
            raise _Inexpressible
        return build(*map(self._number, node.args))

    def _learnt(self, transform: Any, node: ast.Call) -> Tree:
        if type(transform) not in (Center, Standardize):
            raise _Inexpressible
        tree = self._number(node.args[0])
        if type(transform) is Center:
            return ["-", tree, float(transform._sum[0] / transform._count)]
        options: dict[Any, Any] = {"center": True, "rescale": True, "ddof": 0}
        options |= dict(zip(options, map(self.tree, node.args[1:]), strict=False))
        options |= {keyword.arg: self.tree(keyword.value) for keyword in node.keywords}
        if options["center"]:
            tree = ["-", tree, float(transform.current_mean[0])]
        if options["rescale"]:
            tree = ["/", tree, math.sqrt(transform.current_M2[0] / (transform.current_n - options["ddof"]))]
        return tree

    def _object(self, node: ast.expr) -> Any:
        """What a name, or a name in a module, stands for."""
        match node:
            case ast.Name(name) if name not in self.columns:
                return self.state["eval_env"].namespace.get(name, getattr(builtins, name, None))
            case ast.Attribute(owner, name) if isinstance(module := self._object(owner), ModuleType):
                return getattr(module, name, None)
        raise _Inexpressible


def _constant(value: Any) -> Tree:
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, str) or (isinstance(value, int | float) and math.isfinite(value)):
        return value
    raise _Inexpressible
