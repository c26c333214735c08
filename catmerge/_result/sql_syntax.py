"""Constants, columns and trees as sqlglot expressions. No SQL is ever put together from text."""

from __future__ import annotations

import math
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pandas as pd

from .._formula.column import Level, literal
from ..errors import CatmergeError, check_choice, import_extra
from .expression import Tree, is_column

Sql = Any  # a sqlglot expression
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_TESTS = {"<": "LT", "<=": "LTE", ">": "GT", ">=": "GTE", "==": "EQ"}
_HAVE_LOG10 = (None, "sqlite", "duckdb", "postgres", "mysql")  # exact at powers of ten, which may be cuts


class Syntax:
    """`columns` has the kind of each column's dtype in the fit."""

    def __init__(self, dialect: str | None, columns: dict[str, str]) -> None:
        sqlglot = import_extra("sqlglot", "sql")
        check_choice("dialect", dialect, [*(own.value for own in sqlglot.Dialects if own.value), None])
        self.sqlglot, self.exp, self.dialect, self.columns = sqlglot, sqlglot.exp, dialect, columns

    def write(self, sql: Sql) -> str:
        return sql.sql(self.dialect, unsupported_level=self.sqlglot.ErrorLevel.RAISE)

    def case(self, branches: list[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
        ifs = [self.exp.If(this=test, true=value) for test, value in branches]
        return self.exp.Case(ifs=ifs, default=otherwise)

    def test(self, sign: str, left: Sql, right: Sql) -> Sql:
        return getattr(self.exp, _TESTS[sign])(this=left.copy(), expression=right.copy())

    def real(self, value: float) -> Sql:
        """With an exponent, or it would be an integer or a decimal, which divide and round differently."""
        if not math.isfinite(value):
            raise CatmergeError(f"SQL has no way to write the number {value}. Recode it, and search again.")
        text = repr(float(value) + 0.0).removesuffix(".0")
        return self.exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)

    def constant(self, value: Level) -> Sql:
        if isinstance(value, bool):
            return self.exp.Boolean(this=value)
        if isinstance(value, float):
            return self.constant(int(value)) if value.is_integer() and abs(value) < 1e15 else self.real(value)
        if isinstance(value, int | Decimal):
            return self.exp.Literal(this=str(value), is_string=False)
        if isinstance(value, date):
            return self._date(value)
        text = str(literal(value))
        if self.dialect in ("tsql", "fabric") and not text.isascii():
            return self.exp.National(this=text)
        return self._checked(self.exp.Literal.string(text), text)

    def _date(self, value: date) -> Sql:
        text = self.exp.Literal.string(str(pd.Timestamp(value)))
        if self.dialect in (None, "sqlite"):  # SQLite has no dates, and a cast would leave only the year
            return self.comparable(text, value)
        if not isinstance(value, datetime):
            return self.exp.cast(self.exp.Literal.string(str(value)), "date")
        return self.exp.cast(text, "timestamp" if value.tzinfo is None else "timestamptz")

    def comparable(self, sql: Sql, level: Level) -> Sql:
        """SQLite holds dates as text of several forms."""
        is_text_date = self.dialect == "sqlite" and isinstance(level, date)
        return self._function("JULIANDAY", sql) if is_text_date else sql

    def column(self, name: str) -> Sql:
        return self.exp.Column(this=self._checked(self.exp.Identifier(this=name, quoted=True), name))

    def _checked(self, sql: Sql, text: str) -> Sql:
        """Some dialects cannot quote some text. What they write must read back as that text."""
        if text.isprintable() and not set(text) & set("\\'\"`[]."):
            return sql
        try:
            read = [own.name for own in self.sqlglot.parse(self.write(sql), self.dialect) if own]
        except self.sqlglot.errors.SqlglotError:
            read = []
        if read != [text] or "\0" in text:
            raise CatmergeError(
                f"{text!r} cannot be quoted in {self.dialect or 'standard'} SQL. Rename it, and search again."
            )
        return sql

    def number(self, tree: Tree) -> Sql:
        """In double precision. NULL where NumPy gives NaN or divides by zero, since databases may stop."""
        exp = self.exp
        if isinstance(tree, exp.Expression):
            return tree.copy()
        if not isinstance(tree, list):
            return self.real(tree)
        if is_column(tree):
            return self._column_as_number(tree[1])
        name, zero, one = tree[0], self.real(0), self.real(1)
        if isinstance(tree[-1], str):
            parts = [self.column(tree[1][1]), self.constant(tree[2])]
        else:
            parts = list(map(self.number, tree[1:]))
        x, other = parts[0], parts[-1]
        match name:
            case "+" | "-" | "*" | "/":
                if name == "/" and isinstance(tree[2], list | exp.Expression):
                    other = exp.Nullif(this=other, expression=zero)
                return getattr(exp, _OPERATORS[name])(this=self.apart(x), expression=self.apart(other))
            case "**":
                return self._power(x, other, tree[2])
            case "!=":  # as in NumPy, only this comparison is true of a missing value
                return self.case([(self.test("==", x, other), zero)], one)
            case "<" | "<=" | ">" | ">=" | "==":
                return self.case([(self.test(name, x, other), one)], zero)
            case "where":
                return self.case([(self.test("==", x, zero), other)], parts[1])
            case "minimum" | "maximum":  # LEAST and GREATEST skip nulls in some databases
                signs = ("<=", ">") if name == "minimum" else (">=", "<")
                return self.case([(self.test(signs[0], x, other), x), (self.test(signs[1], x, other), other)])
            case "log":
                return self.case([(self.test(">", x, zero), exp.Ln(this=x))])
            case "log10":
                general = exp.Log(this=self.constant(10), expression=x.copy())
                log = self._function("LOG10", x) if self.dialect in _HAVE_LOG10 else general
                return self.case([(self.test(">", x, zero), log)])
            case "sqrt":
                return self.case([(self.test(">=", x, zero), exp.Sqrt(this=x))])
        return self._function(name.upper(), x)

    def apart(self, sql: Sql) -> Sql:
        """In brackets where it needs them. sqlglot adds none, and two minus signs would start a comment."""
        is_negative = isinstance(sql, self.exp.Literal) and sql.name.startswith("-")
        return self.exp.Paren(this=sql) if is_negative or isinstance(sql, self.exp.Binary) else sql

    def _function(self, name: str, argument: Sql) -> Sql:
        return self.exp.Anonymous(this=name, expressions=[argument])

    def _column_as_number(self, name: str) -> Sql:
        column = self.column(name)
        if self.columns[name] == "b":
            return self.case(
                [(self.test("==", column, self.constant(v)), self.real(v)) for v in (True, False)]
            )
        standard = self.exp.DataType(this=self.exp.DataType.Type.USERDEFINED, kind="DOUBLE PRECISION")
        return self.exp.Cast(this=column, to=self.exp.DataType.build("double") if self.dialect else standard)

    def _power(self, x: Sql, exponent: Sql, given: Tree) -> Sql:
        power, zero = self.exp.Pow(this=self.apart(x.copy()), expression=self.apart(exponent)), self.real(0)
        if isinstance(given, list):
            is_whole = self.test("==", exponent, self._function("FLOOR", exponent.copy()))
            return self.case([(self.exp.Or(this=self.test(">=", x, zero), expression=is_whole), power)])
        if given % 1:
            return self.case([(self.test(">=" if given > 0 else ">", x, zero), power)])
        return power if given >= 0 else self.case([(self.test("==", x, zero), self.exp.Null())], power)
