"""A search problem whose rows are in partitions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Floats
from .._core.criterion import Criterion
from .._core.space import Space
from .._families import information
from .._families.response import Response
from .._families.sampling import sampling_of
from .._prepare.prepare import Prepared
from .._prepare.problem import Problem
from .._prepare.read_rules import size_shares
from .._prepare.search_space import check_levels
from .._reference.reference import Reference
from .._reference.residuals import Residuals, Summed
from .._score.contract import RowScore
from .part import Part, Pass, encode
from .plan import Plan
from .reduce import Partitions
from .scores import PartitionedDesign, PartitionedGLM, PartitionedLinear
from .sketch import coders_of, sketch_of
from .survey import Survey, survey_of


@dataclass(frozen=True, eq=False)
class PartitionedProblem(Problem):
    """Its `response` is one typical row: the mean response and offset, with the weights of all."""

    parts: Partitions
    survey: Survey
    is_binary: bool

    @property
    def removed(self) -> float:
        """What a linear model's coefficients leave out, so that it costs them no digits."""
        response = self.response
        offset = 0.0 if response.offset is None else response.offset[0]
        return float(response.y[0] - offset) if response.is_linear else 0.0

    def _sizes(self, factor: int) -> dict[str, Floats]:
        rules, term = self.bare_space.rules[factor], self.bare_space.main_effect[factor]
        assert term is not None
        totals: Any = self._level_totals(self.design.blocks[term].code_row, rules.n_levels)
        return size_shares(
            self.minimums[factor], np.arange(rules.n_levels), totals, rules.n_levels, rules.alone
        )

    def _level_totals(self, code_row: int, n_levels: int) -> _Measures:
        def sums(part: Part) -> dict[str, Floats]:
            found = {name: part.response.measure(name) for name in ("rows", "events", "exposure")}
            return {
                name: np.asarray(np.bincount(part.codes[code_row], own, n_levels), float)
                for name, own in (found | {"weight": part.response.prior}).items()
                if own is not None
            }

        totals = self.parts.total(sums)
        size = totals.get("exposure", totals["weight"])
        if self.survey.low[2] == self.survey.high[2] == 1:
            del totals["weight"]
        return _Measures(totals | {"share": size / size.sum()})

    def score(self) -> RowScore:
        if self.response.is_linear:
            return PartitionedLinear(self.design, self.parts, self.removed)
        return PartitionedGLM(self.design, self.parts, self.response)

    def reference(self, score: RowScore, space: Space, alpha: float) -> Reference:
        (_, fewest, least), (_, most, largest) = self.survey.low, self.survey.high
        has_copies, has_size = not fewest == most == 1, least < largest
        sampling = replace(
            sampling_of(self.response, score),
            copies=np.empty(0) if has_copies else None,
            size=np.empty(0) if has_size else None,
            is_weighted=not least == largest == 1,
        )
        if self.is_binary:
            size = self.parts.total(lambda part: part.response.precision.sum()) / self.survey.n_rows
            sampling = replace(sampling, expected=float(size), is_certain=True, is_binary=True)
        parts, removed = self.parts, self.removed

        def around(coef: Floats) -> Summed:
            return lambda function: parts.total(
                partial(_apply, function, coef, removed, has_copies, has_size)
            )

        return Reference(score, space, sampling, alpha, around)

    def displayed(self, criterion: Criterion) -> Criterion:
        """AIC or BIC, with the part of the likelihood that no model changes taken from the real rows."""
        constant = _gamma_constant if criterion.exact_misfit else partial(information.saturated, scale=1.0)
        shift = self.parts.total(lambda part: constant(part.response)) - constant(self.response)
        return replace(criterion, display=lambda value: float(value + shift))


def _gamma_constant(response: Response) -> float:
    return 2 * float(response.frequency @ np.log(response.y))


@dataclass(frozen=True)
class _Measures:
    """What minimum sizes ask of a Response, with a level for each row."""

    totals: dict[str, Floats]

    def measure(self, name: str) -> Floats | None:
        return self.totals.get(name)


def _apply(
    function: Callable[[Residuals], Any],
    coef: Floats,
    removed: float,
    has_copies: bool,
    has_size: bool,
    part: Part,
) -> Any:
    rows, response = Pass(part, removed), part.response
    copies, size = response.frequency if has_copies else None, response.precision if has_size else None
    return function(Residuals(rows, *rows.residuals(coef), copies, size, None))


def prepare_partitions(
    data: Any, plan: Plan, namespace: Mapping[str, Any], hierarchy: str
) -> tuple[Prepared, PartitionedProblem]:
    """The sketch and the problem. The frame is read twice, and only its codes are kept."""
    frames = Partitions(data[plan.columns].to_delayed())
    survey = survey_of(frames, plan)
    sketch = sketch_of(plan, survey, namespace, hierarchy)
    small = sketch.problem
    like, coders = small.response.take(np.arange(len(sketch.rows)) == 0), coders_of(sketch, plan, survey)
    parts = frames.map(partial(encode, plan, coders, small.design.blocks, like)).persist()

    n_obs, weight, total, offset, n_mixed = parts.total(_sums)
    offset = np.log(offset / weight) if like.has_log_link else offset / weight
    typical = replace(
        like,
        y=np.array([total / weight]),
        frequency=np.array([n_obs]),
        precision=np.array([weight / n_obs]),
        offset=None if like.offset is None else np.array([offset]),
    )
    design = PartitionedDesign(small.design, parts, survey.n_rows)
    fields: dict[str, Any] = vars(small) | {"design": design, "response": typical}
    is_binary = like.is_binomial and not n_mixed
    _check_identifiers(sketch, survey, replace(typical, y=np.ones(1)) if is_binary else typical)
    return sketch, PartitionedProblem(**fields, parts=parts, survey=survey, is_binary=is_binary)


def _check_identifiers(sketch: Prepared, survey: Survey, typical: Response) -> None:
    """The sketch has every level twice, so the check that frames get is made again on the real counts."""
    for number, name in enumerate(sketch.catalogue.variables):
        counts, codes = survey.counts[name]["count"].to_numpy(), sketch.problem.level_codes[number]
        if counts.sum() < 2 * len(counts):
            rows = np.repeat(codes[: len(counts)], counts.astype(np.int64))
            check_levels(name, rows, replace(typical, frequency=np.ones(len(rows))))


def _sums(part: Part) -> tuple[float, ...]:
    response, y, offset = part.response, part.response.y, part.likelihood.offset
    offsets = np.sum(response.prior * (np.exp(offset) if response.has_log_link else offset))
    return (
        response.n_obs,
        response.prior.sum(),
        float(response.prior @ y),
        offsets,
        int(np.count_nonzero(y * (1 - y))),
    )
