"""What validate() returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._storage import stored
from .._storage.migrations import Record
from ..errors import check_choice
from .validation_plot import plot_validation

ALL = "(all)"


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """A model's record on new rows. A weight is the product of a row's weights, trials and exposure.

    Attributes
    ----------
    summary : DataFrame
        For all rows, then for each value of `by`: actual and expected totals and their ratio, deviance
        and Gini beside the unmerged model's, and the population stability index of the predictions.
    groups : DataFrame
        For each group: actual against expected, its share of the weight now and in the fit, and its
        part of its factor's index.
    stability : DataFrame
        Each factor's population stability index, with the rows of `summary`.
    lorenz : DataFrame
        The share of the response in each share of the weight, from the lowest prediction up.
    n_dropped : int
        Rows without a response, a weight or a prediction.
    notes : list of str
        What else the printout says.
    """

    summary: pd.DataFrame
    groups: pd.DataFrame
    stability: pd.DataFrame
    lorenz: pd.DataFrame
    n_dropped: int
    notes: list[str]

    def plot(self, factor: str | None = None, ax: Any = None) -> Any:
        """The Lorenz curves, then actual against expected for each factor, on all rows.

        Returns an array of matplotlib axes, or one if `factor` names the one to draw.
        """
        check_choice("factor", factor, [*self.stability.columns, None])
        overall = self.groups[: len(self.groups) // len(self.summary)]
        if factor is not None:
            return plot_validation(overall[overall["factor"] == factor], None, self.summary.iloc[0], ax)[0]
        return plot_validation(overall, self.lorenz, self.summary.iloc[0], ax)

    def __repr__(self) -> str:
        lines = [self.summary.round(3).to_string()]
        if len(self.stability.columns):
            lines += ["Population stability index of each factor:", self.stability.round(3).to_string()]
        return "\n".join(lines + self.notes)

    def __reduce__(self) -> tuple:
        return stored("validation", dict(vars(self)))

    @classmethod
    def from_record(cls, record: Record) -> Validation:
        return cls(**record)
