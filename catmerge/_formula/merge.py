"""The Merge term."""

from typing import Any

import pandas as pd
from formulaic.utils.stateful_transforms import stateful_transform
from patsy.categorical import C

from ..errors import CatmergeError
from .column import is_cells, read_column
from .grouping import Grouping
from .in_formulaic import recoded
from .learning import learn
from .options import Options


@stateful_transform
def Merge(
    x: Any, groups: Any = None, *, _state: Any = None, _spec: Any = None, _context: Any = None, **rules: Any
) -> Any:
    """A categorical term whose levels `step_merge` may fuse. By itself it fits as ``C(x)`` does.

    Parameters
    ----------
    x
        A column, or ``C(column, contrast, levels=...)``. For a tuple of columns, the levels are the
        cells that occur.
    groups : list of lists, or dict from label to list
        Levels to fuse. Unlisted levels stay alone, and `None` stands for missing values. A search
        may join these groups and never splits them.
    fixed : bool
        The search leaves this grouping as it is.
    ordered : bool
        Only neighbouring levels join. By default true for an ordered Categorical.
    neighbors : list of pairs, or dict from level to levels
        Each group is connected in this graph.
    within : column, its name, or dict from level to parent
        Only levels of one parent join, and each is pooled toward its parent.
    special : list
        Levels outside the order or graph, which may join any group.
    bins : True, int or list
        Cut a number or a date into bands: about 100 candidates, this many, or at these cuts.
    monotone : {"increasing", "decreasing", "auto", "peak", "valley"}
        The fitted mean moves one way along the order, either way, or turns at most once.
    apart : list of lists
        No two levels of a list share a group.
    max_groups, min_rows, min_events, min_exposure, min_share : number
        Limits on the number and size of groups. A share is of exposure, else weight, else rows.
    missing : {"drop", "level", "alone"}
        Drop rows with a missing value, make such values a special level, or a group of their own.
    unseen : {"error", "nan", "base", "typical"}
        What to predict for a new level. "typical" is the group nearest what such a level is expected
        to do. A search writes that down as `typical`, and until then it is the base group.
    base : level or "largest"
        The reference group: the one with this level, or with the most exposure.
    name : str
        Terms on one variable share a grouping unless their names differ. It is the key in
        ``selection.groups``.
    _state, _spec, _context
        Passed by formulaic, in whose formulas given groups and cuts work too.

    Examples
    --------
    >>> from patsy import dmatrix
    >>> design = dmatrix("Merge(g, [['b', 'c']])", {"g": ["a", "b", "c"]})
    >>> design.design_info.column_names
    ['Intercept', "Merge(g, [['b', 'c']])[T.b+c]"]
    """
    if _context is not None:  # only formulaic passes one
        return recoded(x, groups, rules, _state, _spec)
    # Patsy lets a term learn its levels only when it is called by a bare name; see _Learner.
    options = Options.of(groups, **rules)
    is_plain = groups is None and options.missing == "drop" and options.base is None and options.bins is None
    if is_plain and not is_cells(x):
        return C(x)
    if not isinstance(options.bins, list | None):
        raise CatmergeError("To learn its cuts, Merge must be called in a formula by that bare name.")
    column = read_column(x)
    return learn(column, options, keep_absent=True).recode(column)


class _Learner:
    """Patsy's stateful-transform protocol: learn the grouping at the fit, and reuse it to predict."""

    grouping: Grouping

    def memorize_chunk(self, x: Any, *groups: Any, **rules: Any) -> None:
        self.grouping = learn(read_column(x), Options.of(*groups, **rules))

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, *groups: Any, **rules: Any) -> pd.Categorical:
        parents = rules.get("within")
        return self.grouping.recode(read_column(x), None if isinstance(parents, str) else parents)


Merge.__patsy_stateful_transform__ = _Learner
Merge.__module__ = "catmerge"
