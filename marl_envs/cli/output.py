"""Printing a command's result, for people or for programs."""

import json
from collections.abc import Mapping
from typing import Any


def show(result: Mapping[str, Any], *, as_json: bool) -> None:
    """Print a result as aligned lines, or as one line of JSON."""
    if as_json:
        print(json.dumps(result))
        return
    width = max(map(len, result))
    for name, value in result.items():
        print(f"{name:<{width}}  {_spell(value)}")


def _spell(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {_spell(entry)}" for key, entry in value.items()) or "-"
    if isinstance(value, list):
        return ", ".join(map(_spell, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "-" if value is None else str(value)
