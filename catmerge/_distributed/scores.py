"""The linear and GLM scores, with their passes over the rows made on partitions.

Their `design` has the columns of the real one and only a sketch's rows, so whatever gives a value for each
row must be asked of the partitions.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Floats, Ints
from .._families.likelihood import likelihood_of
from .._families.response import Response
from .._score.design import Design, Layout
from .._score.glm import GLMScore
from .._score.gram import Gram
from .._score.linear import LinearScore
from .._score.products import CrossProducts
from .._score.quadratic import QuadraticScore
from .._score.rows import cross_products, predict
from .._score.sparse import SparseGram
from .part import Part, Pass
from .reduce import Partitions


class PartitionedDesign(Design):
    def __init__(self, sketch: Design, parts: Partitions, n_rows: int) -> None:
        super().__init__(sketch.blocks, sketch.codes, sketch.values)
        self.parts, self.n_rows = parts, n_rows  # the search counts its work by the real rows

    def sizes(self, term: int) -> Ints:
        row, n_cells = self.blocks[term].code_row, self.blocks[term].n_cells
        return self.parts.total(lambda part: np.bincount(part.codes[row], minlength=n_cells))


class _Elsewhere:
    def residuals(self, coef: Floats) -> tuple[Floats, Floats]:
        raise NotImplementedError("The rows are in partitions, so only sums over them can be had.")

    def take(self, part: np.ndarray) -> Any:
        raise NotImplementedError("The rows are in partitions, so they cannot be split.")


class PartitionedLinear(_Elsewhere, LinearScore):
    def __init__(self, design: Design, parts: Partitions, mean: float) -> None:
        def products(part: Part) -> CrossProducts:
            rows = Pass(part, mean)
            return LinearScore(rows.design, rows.centred, part.response.prior).products

        self.removed = mean
        QuadraticScore.__init__(self, design, parts.total(products))


class PartitionedGLM(_Elsewhere, GLMScore):
    """Where GLMScore hands each row's weight and score from step to step, this hands their products."""

    def __init__(self, design: Design, parts: Partitions, typical: Response) -> None:
        """`typical` has the rows' mean response and offset."""
        self.design, self.parts, self.likelihood = design, parts, likelihood_of(typical)
        self._cells = design
        self.is_convex, self.is_increasing = self.likelihood.is_convex, self.likelihood.is_increasing
        self._flat = flat = self.likelihood.starts()[1][0]
        self._last: tuple[Floats, Any] = np.empty(0), None

        def unit(part: Part) -> CrossProducts:
            rows = Pass(part).design
            return cross_products(rows, rows.whole, rows.values[0], flat * rows.values[0], 0.0)

        self._unit = parts.total(unit)
        self._flat_deviance, self._cold = self.deviance(self.start()), self.expansion(self.start())
        self._set_tolerance(float(self.start() @ self._cold.times(self.start())))
        self._cached = (None, self._unit)

    def _evaluate(self, coef: Floats) -> tuple[float, Any, Any]:
        # A step is first tried and then expanded around, which one pass can serve.
        if not np.array_equal(coef, self._last[0]):
            self._last = coef.copy(), (*self.parts.total(partial(_newton_products, coef)), None)
        return self._last[1]

    def _newton(self, layout: Layout, weight: Any, score: Any) -> CrossProducts:
        return weight.reduce(layout)

    def expansion(self, coef: Floats) -> CrossProducts:
        deviance, products, _ = self._evaluate(coef)
        working = products.response + products.times(coef)
        return _bordered(products, working, deviance + float((products.response + working) @ coef))


def _newton_products(coef: Floats, part: Part) -> tuple[float, CrossProducts]:
    design = Pass(part).design
    deviance, weight, score = part.likelihood.evaluate(predict(design, coef))
    return deviance, cross_products(design, design.whole, weight, score, 0.0)


def _bordered(products: Gram | SparseGram, response: Floats, total: float) -> CrossProducts:
    if isinstance(products, SparseGram):
        return replace(products, border=response, corner=total)
    body = products.body.copy()
    body[:, -1] = np.append(response, total)
    body[-1] = body[len(products.diagonal) :, -1]
    return Gram(products.diagonal, body)
