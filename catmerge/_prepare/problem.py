"""A search problem, as arrays alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from .._core.arrays import Floats, Ints
from .._core.candidate import Candidate
from .._core.feasible import coarse_grouping
from .._core.space import Space
from .._families.cells import absorbs_offset, without_offset
from .._families.coupled import Coupled
from .._families.estimated import Estimated
from .._families.likelihood import FamilyLikelihood, likelihood_of
from .._families.response import Response
from .._families.sampling import sampling_of
from .._formula.crossing import cells_of
from .._reference.reference import Reference
from .._score.contract import RowScore
from .._score.coupled import CoupledScore
from .._score.design import Design
from .._score.estimates import EstimateScore
from .._score.glm import GLMScore
from .._score.linear import LinearScore
from .._score.rows import predict
from .read_rules import size_shares

_MANY_ROWS = 2000  # below this a pass over the rows costs less than the Python around it


@dataclass(frozen=True, eq=False)
class Problem:
    """All that a search needs, with no frame or formula, so that it is cheap to send to a worker."""

    design: Design
    response: Response
    bare_space: Space  # without the parts that depend on the rows
    level_codes: list[np.ndarray]  # per searched factor, each row's level
    minimums: list[dict[str, float]]
    has_fixed: bool  # some Merge factor is not searched

    def take(self, part: np.ndarray, shrink: bool = False) -> Problem:
        """The problem on each row's share in a part. `shrink` scales the minimums with it."""
        rows, response = np.flatnonzero(part), self.response.take(part)
        share = response.n_obs / self.response.n_obs if shrink else 1.0
        wanted = [
            {rule: least * (1 if rule == "min_share" else share) for rule, least in own.items()}
            for own in self.minimums
        ]
        return Problem(
            self.design.take(rows),
            response,
            self.bare_space,
            [own[rows] for own in self.level_codes],
            wanted,
            self.has_fixed,
        )

    def space(self) -> Space:
        space = self.bare_space
        rules = tuple(
            replace(own, sizes=self._sizes(j) if self.minimums[j] else {})
            for j, own in enumerate(space.rules)
        )
        return replace(space, rules=rules, coarse=tuple(map(coarse_grouping, rules, space.names)))

    def _sizes(self, factor: int) -> dict[str, Floats]:
        rules, codes = self.bare_space.rules[factor], self.level_codes[factor]
        return size_shares(self.minimums[factor], codes, self.response, rules.n_levels, rules.alone)

    def score(self) -> RowScore:
        response, design = self.response, self.design
        if isinstance(kind := response.kind, Coupled):
            return CoupledScore(
                design,
                lambda part: kind.likelihood(response if part is None else response.take(part)),
                kind.has_constant,
            )
        if isinstance(kind, Estimated):
            return EstimateScore(design, partial(kind.estimates, response))
        if not response.is_linear:
            return GLMScore(design, likelihood_of(response), _collapsed(design, response))
        y, _ = without_offset(response)
        # What every model fits can come out of the response first, so that it costs no digits later.
        common = frozenset(term for term in self.bare_space.locked if not design.blocks[term].levels)
        has_constant = any(not design.blocks[term].numerics for term in common)
        mean = float(np.average(y, weights=response.prior)) if has_constant else 0.0
        score = LinearScore(design, y - mean, response.prior, mean)
        base = score.fit(Candidate(common, ()))
        if base.deviance < 1e-4 * score.products.total:
            fitted = predict(design, base.coef)
            return LinearScore(design, score.response - fitted, response.prior, mean + fitted)
        return score

    def reference(self, score: RowScore, space: Space, alpha: float) -> Reference:
        return Reference(score, space, sampling_of(self.response, score), alpha)


def _collapsed(design: Design, response: Response) -> tuple[Design, FamilyLikelihood] | None:
    """The same problem with a row for each distinct one, if that is much smaller."""
    if design.n_rows < _MANY_ROWS or not (response.offset is None or absorbs_offset(response.family)):
        return None

    def cells(rows: Design) -> tuple[Ints, Ints]:
        return cells_of([*rows.codes[1:], *(pd.factorize(own)[0] for own in rows.values[1:])], rows.n_rows)

    # Were all cells to hold two rows, this sample would have 100 repeats.
    size = round(np.sqrt(200 * design.n_rows))
    if len(cells(design.take(np.random.default_rng(0).choice(design.n_rows, size, False)))[1]) > size - 70:
        return None
    cell, example = cells(design)
    if 2 * len(example) > design.n_rows:
        return None
    y, weight = without_offset(response)
    total, ones = np.asarray(np.bincount(cell, weight), float), np.ones(len(example))
    mean = np.minimum(np.bincount(cell, weight * y) / total, y.max())
    pooled = replace(response, y=mean, frequency=ones, precision=total, trials=ones, offset=None)
    return design.take(example), likelihood_of(pooled)
