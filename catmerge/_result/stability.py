"""What stability() returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._storage import stored
from .._storage.migrations import Record
from ..errors import CatmergeError, check_choice
from .plots import plot_together


@dataclass(frozen=True, eq=False)
class Stability:
    """Frequencies over subsamples.

    Attributes
    ----------
    together : dict of DataFrame
        By variable, how often each pair of levels shared a group. Levels that the selection itself
        grouped are adjacent.
    terms : Series
        How often each term was in the model.
    n_groups : DataFrame
        The number of groups of each factor in each subsample.
    """

    together: dict[str, pd.DataFrame]
    terms: pd.Series
    n_groups: pd.DataFrame

    def plot(self, factor: str | None = None, ax: Any = None) -> Any:
        """A heat map of `together`. Returns the axes: one, or an array with one for each factor."""
        if not self.together:
            raise CatmergeError("No factor was searched, so there is no heat map. See .terms.")
        check_choice("factor", factor, [*self.together, None])
        return plot_together(self.together if factor is None else {factor: self.together[factor]}, ax)

    def __repr__(self) -> str:
        lines = [f"Share of {len(self.n_groups)} subsamples with each term:", self.terms.round(2).to_string()]
        lines += [
            f"Groups of {name}: least {own.min()}, median {own.median():g}, most {own.max()}"
            for name, own in self.n_groups.items()
        ]
        return "\n".join(lines)

    def __reduce__(self) -> tuple:
        return stored(
            "stability", {"together": self.together, "terms": self.terms, "n_groups": self.n_groups}
        )

    @classmethod
    def from_record(cls, record: Record) -> Stability:
        return cls(**record)
