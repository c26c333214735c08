"""One partition as a worker keeps it: narrow integer codes, and its likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._core.arrays import Floats
from .._families.likelihood import FamilyLikelihood, likelihood_of
from .._families.response import Response
from .._prepare.read_response import weights_and_offset
from .._score.design import Block, Design
from .._score.rows import predict
from .plan import Plan
from .sketch import Coder


@dataclass(frozen=True, eq=False)
class Part:
    blocks: tuple[Block, ...]
    codes: np.ndarray  # as a design's, in as few bytes as they need
    likelihood: FamilyLikelihood

    @property
    def response(self) -> Response:
        return self.likelihood.response

    def __sizeof__(self) -> int:
        """Dask places and spills partitions by this."""
        held = [self.codes, *vars(self.likelihood).values()]
        return sum(own.nbytes for own in held if isinstance(own, np.ndarray))


def encode(
    plan: Plan, coders: list[Coder], blocks: tuple[Block, ...], like: Response, frame: pd.DataFrame
) -> Part | None:
    """`like` is any response of the same model."""
    factors, y, arrays = plan.usable(frame)
    if not len(y):
        return None
    codes = np.array([np.zeros(len(y), np.uint8), *(own(factors[own.column]) for own in coders)])
    ones = np.broadcast_to(1.0, len(y))
    frequency, precision, offset = weights_and_offset(arrays, ones)
    response = replace(like, y=y, frequency=frequency, precision=precision, trials=ones, offset=offset)
    return Part(blocks, codes, likelihood_of(response))


class Pass:
    """A partition for the length of one pass, in the form that the kernels take.

    `removed` is a constant that a linear model's coefficients leave out.
    """

    def __init__(self, part: Part, removed: float = 0.0) -> None:
        self.likelihood, self.response, self.removed = part.likelihood, part.response, removed
        self.design = Design(part.blocks, part.codes.astype(np.int32), np.ones((1, part.codes.shape[1])))

    @cached_property
    def centred(self) -> Floats:
        """A linear model's response, less its offset and what is removed."""
        return self.response.y - self.likelihood.offset - self.removed

    def residuals(self, coef: Floats) -> tuple[Floats, Floats]:
        eta, prior = predict(self.design, coef), self.response.prior
        if self.response.is_linear:
            return prior, prior * (self.centred - eta)
        return self.likelihood.evaluate(eta)[1:]
