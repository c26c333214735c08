"""From each released version's records to the next one's. They touch plain data only, and never change."""

from collections.abc import Callable
from typing import Any

Record = dict[str, Any]


def _formula_1(record: Record) -> Record:
    # Version 1 kept nothing that its factors had learnt, but always kept the rows to learn it from.
    call = "getattr(__import__('catmerge'), 'Merge')"
    return record | {
        "learnt": {},
        "text": record["text"].replace(f"{call}(", f"getattr({call}, '__wrapped__')("),
    }


def _grouping_1(groups: list, labels: list, base: int, unseen: str, missing: str = "level") -> Record:
    return {"groups": groups, "names": labels, "base": base, "unseen": unseen, "missing": missing}


def _with_variables(formula: Any, original: Any) -> Any:
    """`transform` needs the variables of factors that were fused away, too."""
    formula.env = original.env | formula.env
    return formula


def _selection_1(record: Record) -> Record:
    inference, settings = record["_inference"], record["_settings"]
    factors = {
        name: {
            "code": own["code"],
            "grouping": _grouping_1(own["groups"], own["labels"], own["base"], own["unseen"], "drop"),
            "levels": own["groups"],
            "ordered": own["ordered"],
            "effect": own["effect"],
            "error": own["error"],
        }
        for name, own in record["_factors"].items()
    }
    return {name: value for name, value in record.items() if not name.startswith("_")} | {
        "formula": _with_variables(record["formula"], record["_source"]["formula"]),
        "inference": "conditional",
        "kind": record["_source"]["kind"],
        "direction": settings["direction"],
        "cross_validated": "lasso" in record["method"],
        "notes": [],
        "factors": factors,
        "path": record["_path"],
        "by_size": record["_by_size"],
        "df": inference["df"],
        "settings": settings | {"inference": "conditional"},
        "levels": None,
        "model": None,  # its coefficients were in the statsmodels result alone
        "population": None,
        "curves": None,
        "rows": {
            "source": record["_source"] | {"building": {}, "array_columns": {}},
            "unmerged": inference["unmerged"],
            "part": inference["part"],
            "scale": inference["scale"],
            "caches": [],
        },
    }


def _merger_1(record: Record) -> Record:
    """Version 1 pickled the transformer's attributes as they were."""
    parameters = ("columns", "family", "criterion", "method", "rules", "random_state")
    groupings = {name: _grouping_1(*parts) for name, parts in record.get("_groupings", {}).items()}
    public = ("n_features_in_", "feature_names_in_", "_sklearn_output_config")
    return {
        # A refit keeps to the criterion that was then the default.
        "parameters": {name: record[name] for name in parameters}
        | {"criterion": record["criterion"] or "ebic"},
        "attributes": {name: record[name] for name in public if name in record},
        "names": list(record.get("feature_names_in_", range(record.get("n_features_in_", 0)))),
        "effects": {name: [[float("nan")]] * len(own["groups"]) for name, own in groupings.items()},
        "groupings": groupings if "_groupings" in record else None,
    }


MIGRATIONS: dict[tuple[str, int], Callable[[Record], Record]] = {
    ("formula", 1): _formula_1,
    ("selection", 1): _selection_1,
    ("stability", 1): lambda record: record | {"groups": {}},
    ("merger", 1): _merger_1,
}
