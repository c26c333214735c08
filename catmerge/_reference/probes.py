"""Estimating each prior's effective degrees of freedom without inverting anything (Hutchinson's method).

Draw effects from one prior, take them as noiseless data, and fit. The share of the draw that the fit
recovers is the prior's edf over its rank. The draws are kept, so that the estimates change smoothly.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from .._core.arrays import Floats
from .priors import Pooling
from .solver import Iterative, Matrix, factorise, springs

_LEAST_DRAWS = 4
_MOST_DRAWS = 24  # in all; past this, priors share a draw and disturb one another a little


class Probes:
    def __init__(self, pooling: Pooling) -> None:
        self.pooling = pooling
        self.solver: Iterative | None = None  # the latest
        self._recovered: Floats | None = None

    @cached_property
    def _draws(self) -> Floats:
        """(columns, draws): effects whose differences are random signs, as far as cycles allow."""
        pooling, n_edges, n_priors = self.pooling, len(self.pooling.edges), len(self.pooling.ranks)
        count = min(n_priors, _MOST_DRAWS)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (n_edges, count * -(-_LEAST_DRAWS // count)))
        signs *= pooling.prior[:, None] % count == np.arange(signs.shape[1]) % count
        places = np.repeat(np.arange(n_edges), 2), pooling.edges.ravel() % (pooling.width + 1)
        incidence = sparse.csr_array((np.tile([1.0, -1.0], n_edges), places), (n_edges, pooling.width + 1))
        laplacian = springs(pooling.edges, np.ones(n_edges), np.full(pooling.width, 1e-12))
        return factorise(laplacian).solve((incidence.T @ signs)[:-1])

    def edf(self, solver: Iterative, matrix: Matrix) -> Floats:
        pooling, draws, self.solver = self.pooling, self._draws, solver
        self._recovered = solver.solve(matrix @ draws, self._recovered, 1e-3)
        drawn, recovered = pooling.differences(draws), pooling.differences(self._recovered)
        kept, whole = (np.bincount(pooling.prior, np.sum(drawn * own, axis=1)) for own in (recovered, drawn))
        return pooling.ranks * np.clip(kept / whole, 1e-9, 1)
