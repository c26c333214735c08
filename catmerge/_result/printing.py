"""A selection as text and as HTML."""

from __future__ import annotations

import textwrap
from html import escape

from .._formula.labels import joined_intervals, listed_text
from .record import FactorRecord, Summary

_MOST_MEMBERS, _MOST_GROUPS = 300, 200
_TITLES = {
    "credible": "credible score",
    "predictive": "predictive score",
    "aicc": "AICc",
    "cp": "Cp",
    "adjr2": "adjusted R-squared",
}
_INFERENCE = {
    "adjusted": "Standard errors allow for the search.",
    "conditional": "P-values are conditional on the search; see inference=.",
    "shrunken": "Coefficients are shrunken toward one another.",
}


def title_of(criterion: str) -> str:
    return _TITLES.get(criterion, criterion.upper())


def _headline(selection: Summary) -> str:
    if selection.optimal:
        verdict = "proved optimal by this criterion"
    else:
        verdict = "best found" + (f" before the {selection.stopped}" if selection.stopped else "")
        if selection.lower_bound is not None:
            verdict += f", at most {abs(selection.value - selection.lower_bound):.3g} from the optimum"
    by = "p-values, ending at AIC" if selection.criterion == "pvalue" else title_of(selection.criterion)
    by = f"cross-validation, with {by}" if selection.cross_validated else by
    value = f"{selection.value:.2f}" if abs(selection.value) >= 10 else f"{selection.value:.4g}"
    return f"Selection by {by} = {value} ({selection.method} search, {verdict})"


def _notes(selection: Summary) -> list[str]:
    notes = list(selection.notes)
    if selection.wrapped:
        notes.append(f"No Merge term was given, so these were searched: {', '.join(selection.wrapped)}.")
    notes += [
        f"{verb}: {', '.join(terms)}."
        for verb, terms in (("Added", selection.added), ("Dropped", selection.dropped))
        if terms
    ]
    if selection.event:
        notes.append(
            f"As in statsmodels, the event modelled is the response's first level: {selection.event}."
        )
    if selection.n_columns is not None:
        notes.append(f"The lasso selected {selection.n_columns} columns, the unpenalised ones included.")
    if selection.dispersion != 1 and selection.criterion not in ("credible", "predictive"):
        notes.append(f"The criterion allows for a dispersion of {selection.dispersion:.4g}.")
    lost = f"; {selection.n_dropped:,} left out as missing or weightless" if selection.n_dropped else ""
    if selection.n_holdout:
        notes.append(
            f"Chosen on {selection.n_rows:,} rows and fitted on {selection.n_holdout:,} others{lost}."
        )
    else:
        notes.append(f"{selection.n_rows:,} rows{lost}. {_INFERENCE[selection.inference]}")
    return notes


def _factor_rows(variable: str, factor: FactorRecord) -> tuple[str, list[tuple[str, str]]]:
    groups = factor.grouping.groups
    n_levels, noun = sum(map(len, factor.levels)), "candidate band" if factor.grouping.bands else "level"
    fate = "fused away" if len(groups) == 1 else f"in {len(groups):,} groups"
    rows = []
    for number, group in enumerate(groups[:_MOST_GROUPS] if len(groups) > 1 else ()):
        rest = f" and {len(group) - _MOST_MEMBERS:,} more in .groups" if len(group) > _MOST_MEMBERS else ""
        rows.append(
            (
                f"{number + 1}{'*' if number == factor.grouping.base else ''}",
                ", ".join(listed_text(level, ", ") for level in joined_intervals(group[:_MOST_MEMBERS]))
                + rest,
            )
        )
    if len(groups) > _MOST_GROUPS:
        rows.append(("", f"and {len(groups) - _MOST_GROUPS:,} more groups in .groups"))
    return f"{variable}: {n_levels:,} {noun}{'s' * (n_levels > 1)} {fate}" + " (* is the base)" * bool(
        rows
    ), rows


def as_text(selection: Summary, factors: dict[str, FactorRecord]) -> str:
    lines = [_headline(selection)]
    for heading, rows in map(_factor_rows, factors, factors.values()):
        lines.append(heading)
        lines += [
            textwrap.fill(
                members, 100, initial_indent=f"  {mark:<4}", subsequent_indent=" " * 6, break_on_hyphens=False
            )
            or f"  {mark}"
            for mark, members in rows
        ]
    return "\n".join(lines + [textwrap.fill(note, 100) for note in _notes(selection)])


def as_html(selection: Summary, factors: dict[str, FactorRecord]) -> str:
    cell = '<{0} style="text-align:left"{2}>{1}</{0}>'.format
    body = ""
    for heading, rows in map(_factor_rows, factors, factors.values()):
        body += "<tr>" + cell("th", escape(heading), ' colspan="2"') + "</tr>"
        body += "".join(
            f"<tr>{cell('td', mark, '')}{cell('td', escape(members), '')}</tr>" for mark, members in rows
        )
    notes = "<br>".join(map(escape, _notes(selection)))
    return f"<div><p><b>{escape(_headline(selection))}</b></p><table>{body}</table><p>{notes}</p></div>"
