"""The memory that a state needs beyond its arrays and its JSON, once it has been made into a model.

A few stored bytes can stand for many Python objects. The container counts those against a file's allowance before any
of them is made, which bounds the time to make them too.
"""

from typing import Any

import numpy as np

_BYTES_PER_SHARE = 240  # One tree's share of a joined array. A tree has 17, and takes about 4 KB in all.
_BYTES_PER_COLUMN = 400
_BYTES_PER_CHARACTER = 4


def object_bytes(state: dict[str, Any]) -> int:
    """Return about how many bytes the state's trees, columns and arrays of text will take."""
    total = 0
    if state.get("features") or "rounds" in state:  # Only these models describe even their plain columns on loading.
        _, schema = state["schema"]
        total += _BYTES_PER_COLUMN * max(int(schema["n_columns"]), 0)
    parts: list[Any] = [state]
    for part in parts:  # The list grows as it is read.
        total += _own_bytes(part)
        children = part.values() if isinstance(part, dict) else part
        parts += [child for child in children if isinstance(child, dict | list)]
    return total


def _own_bytes(part: dict[str, Any] | list[Any]) -> int:
    if isinstance(part, list):
        is_text_array = len(part) > 2 and isinstance(part[0], str) and part[0] == "array" and part[1] in ("U", "S")
        return _text_bytes(part[3:]) if is_text_array else 0
    if "labels" in part and part.get("dtype") in ("U", "S"):  # These are one output's classes.
        return _text_bytes(part["labels"])
    return _BYTES_PER_SHARE * np.size(part["lengths"]) if "lengths" in part and "values" in part else 0


def _text_bytes(items: list[Any]) -> int:
    """Return the size of a NumPy array of text, in which each item takes the room of the longest."""
    return _BYTES_PER_CHARACTER * len(items) * max((len(str(item)) for item in items), default=0)
