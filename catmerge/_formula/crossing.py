"""The combinations of several columns' codes that occur."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._core.arrays import Ints


def cells_of(codes: Iterable[np.ndarray], n_rows: int) -> tuple[Ints, Ints]:
    """Each row's cell among the combinations of codes that occur, in order; and one row of each cell."""
    key, span = np.zeros(n_rows, np.int64), 1
    for own in codes:
        size = int(own.max(initial=0)) + 1
        if span * size > 2**62:  # the keys would overflow
            key, span = pd.factorize(key, sort=True)[0], n_rows
        key, span = key * size + own, span * size
    cell, found = pd.factorize(key, sort=True)
    example = np.empty(len(found), np.int64)
    example[cell] = np.arange(n_rows)
    return cell, example
