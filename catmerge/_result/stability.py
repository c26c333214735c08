"""What stability() returns."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from .._storage import migrated, stored
from .._storage.migrations import Record
from ..errors import check_choice
from .plots import plot_terms, plot_together


@dataclass(frozen=True, eq=False)
class Stability:
    """Frequencies over subsamples.

    Attributes
    ----------
    together : dict of DataFrame
        By variable, how often each pair of levels shared a group. Levels that the selection itself
        grouped are adjacent, in the order of its plot.
    terms : Series
        How often each term was in the model.
    n_groups : DataFrame
        The number of groups of each factor in each subsample.
    groups : dict of list
        By variable, the selection's own group of each row of `together`.
    """

    together: dict[str, pd.DataFrame]
    terms: pd.Series
    n_groups: pd.DataFrame
    groups: dict[str, list[int]]

    def plot(self, factor: str | None = None, ax: Any = None, *, terms: bool = False) -> Any:
        """A heat map of `together` with the chosen groups outlined, or with `terms` a bar for each term.

        Returns the axes: one, or an array with one for each factor.
        """
        if terms or not self.together:
            return plot_terms(self.terms, ax)
        check_choice("factor", factor, [*self.together, None])
        return plot_together(
            self.together if factor is None else {factor: self.together[factor]}, self.groups, ax
        )

    def __repr__(self) -> str:
        lines = [f"Share of {len(self.n_groups)} subsamples with each term:", self.terms.round(2).to_string()]
        lines += [
            f"Groups of {name}: least {own.min()}, median {own.median():g}, most {own.max()}"
            for name, own in self.n_groups.items()
        ]
        return "\n".join(lines)

    def __reduce__(self) -> tuple:
        return stored("stability", {own.name: getattr(self, own.name) for own in fields(self)})

    def __setstate__(self, state: Record) -> None:
        """Only version 1 was pickled as a bare state."""
        vars(self).update(migrated("stability", 1, state))

    @classmethod
    def from_record(cls, record: Record) -> Stability:
        return cls(**record)
