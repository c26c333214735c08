"""What a link is called, and its inverse as a tree."""

from __future__ import annotations

import math
from typing import Any

from statsmodels.genmod.families import links

from .expression import Tree


def link_name(link: Any) -> str:
    """In lower case, which covers statsmodels' old aliases. A user's own class keeps its full name."""
    kind = type(link)
    if kind.__module__ != links.__name__:
        return f"{kind.__module__}.{kind.__name__}"
    return kind.__name__.lower().replace("_", "").replace("nbinom", "negativebinomial")


def inverse_of(link: Any, eta: Tree) -> Tree | None:
    """The mean. None where that needs more than elementary functions, as the probit's does."""
    minus = ["*", -1, eta]
    match link_name(link):
        case "identity" | "power" | "sqrt" | "inversepower" | "inversesquared":
            return {1: eta, -1: ["/", 1, eta]}.get(link.power, ["**", eta, 1 / link.power])
        case "log":
            return ["exp", eta]
        case "logit":
            return ["/", 1, ["+", 1, ["exp", minus]]]
        case "logc":
            return ["-", 1, ["exp", eta]]
        case "cloglog":
            return ["-", 1, ["exp", ["*", -1, ["exp", eta]]]]
        case "loglog":
            return ["exp", ["*", -1, ["exp", minus]]]
        case "cauchy":
            return ["+", 0.5, ["/", ["atan", eta], math.pi]]
        case "negativebinomial":
            return ["/", 1 / link.alpha, ["-", ["exp", minus], 1]]
    return None
