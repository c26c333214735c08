"""Moves in words, and the tables of R's step, add1 and drop1."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._core.arrays import Ints
from .._core.candidate import Candidate
from .._formula.labels import group_label
from .._prepare.prepare import Prepared
from .._refit.testing import Tester
from .._refit.writing import short_side
from .._result.printing import title_of
from .._score.linear import LinearScore
from .._search.moves import Move
from .._search.outcome import Outcome, Step, Trial
from .._search.run import Run


def subject(prepared: Prepared, move: Move) -> str | None:
    """The term or factor that a move is about."""
    catalogue = prepared.catalogue
    if move.term is not None:
        return catalogue.name(catalogue.terms[move.term])
    return None if move.factor is None else catalogue.variables[move.factor]


def describe(prepared: Prepared, move: Move, before: Candidate) -> str:
    if move.term is not None:
        return f"{'+' if move.kind == 'add' else '-'} {subject(prepared, move)}"
    if move.factor is None or move.levels is None:
        return move.kind
    groups, present = (
        prepared.catalogue.searched_factor(move.factor).grouping.groups,
        prepared.present[move.factor],
    )

    def label(levels: Ints) -> str:
        return group_label([level for own in present[levels] for level in groups[own]], 24)

    link = {"join": "with", "split": "from", "shift": "to"}[move.kind]
    partners = move.partners(before.labels[move.factor])
    return f"{move.kind} {subject(prepared, move)}: {label(move.levels)} {link} {label(partners)}"


def move_table(run: Run, current: Trial, rows: dict[str, Trial], tester: Tester | None) -> pd.DataFrame:
    """R's table: `<none>` first, then a row for each move."""
    trials = [current, *rows.values()]
    deviance = np.array([trial.fit.deviance for trial in trials])
    table = {"Df": [np.nan, *(abs(trial.fit.rank - current.fit.rank) for trial in rows.values())]}
    if isinstance(run.score, LinearScore):
        table |= {"Sum of Sq": [np.nan, *np.abs(deviance[1:] - deviance[0])], "RSS": list(deviance)}
    else:
        table["Deviance"] = list(deviance)
    table[_heading(run)] = [run.criterion.display(trial.value) for trial in trials]
    if tester is not None:
        statistic, p = zip(*(tester(current, trial) for trial in trials), strict=True)
        table |= dict(zip(tester.headings, (list(statistic), list(p)), strict=True))
    return pd.DataFrame(table, index=["<none>", *rows])


def _heading(run: Run) -> str:
    return title_of("aic" if run.criterion.name == "pvalue" else run.criterion.name)


def print_step(
    prepared: Prepared, run: Run, tester: Tester | None, found: Outcome, options: list[Step]
) -> None:
    current = found.best
    rows = {describe(prepared, move, current.candidate): trial for move, trial in options}
    table = move_table(run, current, rows, tester)
    table = table.iloc[np.argsort([trial.value for trial in (current, *rows.values())], kind="stable")]
    word = "Start" if len(found.path) == 1 else "Step"
    print(f"{word}:  {_heading(run)}={run.criterion.display(current.value):.6g}")
    left = " + ".join(own.name for own in prepared.left.values())
    print(f"{left} ~ {short_side(prepared, current.candidate)}\n")
    print(table.to_string(na_rep="", float_format="{:.6g}".format), end="\n\n")
