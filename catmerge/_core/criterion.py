"""A criterion turns deviance, rank and numbers of groups into one number to minimise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arrays import Floats
from .kernel import kernel

TIE = 1e-7  # criterion values this close are equal


@dataclass(frozen=True, eq=False)
class Criterion:
    """`misfit(deviance) + by_rank[rank] + sum(by_groups[j][groups of factor j])`.

    The misfit is `weight * log(deviance)` where the scale is estimated with each model, else
    `weight * deviance`, plus a constant. It rises with the deviance, and no penalty ever falls as a
    model grows: every bound in the exact searches rests on that.
    """

    name: str
    logarithmic: bool
    weight: float
    constant: float
    by_rank: Floats
    by_groups: tuple[Floats, ...]
    dispersion: float = 1.0
    floor: float = 0.0  # deviances below this are rounding noise
    resolution: float = TIE  # a heuristic stops where a round of dear moves gains less than this
    leave_one_out: bool = False  # PRESS stands in for the deviance, which then only bounds it
    exact_misfit: Callable[[float], float] | None = None  # for a misfit that is only nearly logarithmic
    display: Callable[[float], float] = float  # from the minimised number to the one that users know

    def misfit(self, deviance: float) -> float:
        deviance = max(deviance, self.floor)
        if self.exact_misfit is not None:
            return self.exact_misfit(deviance)
        return self.constant + self.weight * (math.log(deviance) if self.logarithmic else deviance)

    def slope(self, deviance: float) -> float:
        """Criterion units per unit of deviance."""
        return self.weight / max(deviance, self.floor) if self.logarithmic else self.weight

    def penalty(self, rank: int, n_groups: Sequence[int]) -> float:
        extra = sum(table[count] for table, count in zip(self.by_groups, n_groups, strict=True))
        return float(self.by_rank[rank] + extra)

    def value(self, deviance: float, rank: int, n_groups: Sequence[int]) -> float:
        return self.misfit(deviance) + self.penalty(rank, n_groups)

    def objective(self, factors: Sequence[int], other_rank: int, linear_at: float | None = None) -> Objective:
        """The criterion, up to a constant, as a function of some factors' groupings alone."""
        by_groups = np.concatenate([self.by_groups[j][1:] for j in factors])
        by_rank = self.by_rank[np.minimum(other_rank + np.arange(len(by_groups) + 2), len(self.by_rank) - 1)]
        if linear_at is not None:
            return Objective(False, self.slope(linear_at), -np.inf, by_rank, by_groups)
        return Objective(self.logarithmic, self.weight, self.floor, by_rank, by_groups)


class Objective(NamedTuple):
    """A criterion as a function of some factors' groupings, in a form that kernels can take."""

    logarithmic: bool
    weight: float
    floor: float
    by_rank: Floats  # indexed by the sum over factors of (groups - 1)
    by_groups: Floats  # indexed by a factor's first level + groups - 1


@kernel
def misfit(objective: Objective, deviance: float) -> float:
    deviance = max(deviance, objective.floor)
    return objective.weight * (math.log(deviance) if objective.logarithmic else deviance)


@kernel
def deviance_at(objective: Objective, value: float) -> float:
    """The deviance below which the misfit is less than `value`."""
    deviance = math.exp(value / objective.weight) if objective.logarithmic else value / objective.weight
    return deviance if deviance > objective.floor else -np.inf
