"""Groupings and coefficients as JSON, for other systems and for editing by hand."""

from __future__ import annotations

import json
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import CatmergeError
from . import check_version

JSON_VERSION = 2


def write_document(content: dict[str, Any]) -> str:
    document = {"format": "catmerge", "version": JSON_VERSION} | content
    return json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False)


def read_groups(source: str | PathLike) -> dict[str, dict[str, list]]:
    """The groups in what `Selection.to_json` wrote, by variable, each ready for ``Merge(x, groups)``.

    A banded variable also needs ``bins=`` and any ``special=``, which the JSON has under "cuts" and
    "special".

    Parameters
    ----------
    source : str or path
        The JSON text, or a file that holds it.
    """
    is_text = isinstance(source, str) and source.lstrip().startswith("{")
    try:
        document = json.loads(str(source) if is_text else Path(source).read_bytes())
    except ValueError as error:
        raise CatmergeError(f"This is not valid JSON ({error}). Correct it, or export it again.") from error
    if not isinstance(document, dict) or document.get("format") != "catmerge" or "groups" not in document:
        raise CatmergeError(
            "This JSON was not written by selection.to_json(): it lacks 'format' or 'groups'."
        )
    check_version(document.get("version"), JSON_VERSION)
    return document["groups"]
