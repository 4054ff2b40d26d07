"""Reads what the user says of the columns' types, in `column_types` and `categorical_features`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from jitree.data.folding import LooseIndex
from jitree.data.labels import spelling_hint
from jitree.data.limits import examples
from jitree.data.values import native

TYPES = ("number", "category", "date", "instant", "text", "ignore")  # of `column_types`, beside date formats
CATEGORICAL = "categorical"  # the declaration of a column that `categorical_features` names
_HINT_SIMILARITY = 0.5  # An error suggests a column's name if it is at least this like the unknown one.


def declared_types(
    column_types: Any, categorical_features: Any, labels: Sequence[Hashable] | None, n_columns: int
) -> dict[int, str]:
    """Return the declarations by the columns' positions. `column_types` has the last word."""
    declared = dict.fromkeys(_categorical_positions(categorical_features, labels, n_columns), CATEGORICAL)
    if column_types is None:
        return declared
    if not isinstance(column_types, Mapping):
        raise ValueError(f"column_types must be a dict from columns to their types; got {column_types!r:.60}.")
    find = column_finder(labels, n_columns)
    for key, entry in column_types.items():
        position = find("column_types", key)
        if not isinstance(entry, str) or not (entry in TYPES or "%" in entry):
            raise ValueError(
                f"column_types gives {key!r} the type {entry!r}. It must be one of {examples(TYPES, len(TYPES))}, or a "
                "date format such as '%d/%m/%Y'."
            )
        declared[position] = entry
    return declared


def column_finder(labels: Sequence[Hashable] | None, n_columns: int) -> Callable[[str, Any], int]:
    """Return a function from a parameter's name and a column that it names to the position of that column."""
    position_of = {label: position for position, label in enumerate(labels or ())}
    loose_positions = LooseIndex(position_of.items())

    def find(parameter: str, key: Any) -> int:
        position = _position(key, position_of, n_columns)
        if position is None:
            position = loose_positions.find(key)
        if position is None:
            hint = spelling_hint(key, tuple(labels or ()), _HINT_SIMILARITY)
            raise ValueError(f"{parameter} has {key!r}, which is not one of the {n_columns} columns of X{hint}.")
        return position

    return find


def column_position(parameter: str, key: Any, labels: Sequence[Hashable] | None, n_columns: int) -> int:
    """Return the position of the column that a parameter names, by its label or its position."""
    return column_finder(labels, n_columns)(parameter, key)


def _position(key: Any, position_of: dict[Hashable, int], n_columns: int) -> int | None:
    """Return the position of the column that a key names, or None.

    An integer is taken for a label if a column has that label, and otherwise for a position.
    """
    if isinstance(key, Hashable) and key in position_of:
        return position_of[key]
    if isinstance(key, int | np.integer) and -n_columns <= key < n_columns:
        return int(key) % n_columns
    return None


def _categorical_positions(choice: Any, labels: Sequence[Hashable] | None, n_columns: int) -> list[int]:
    if choice is None or (isinstance(choice, str) and choice in ("from_dtype", "all")):
        return list(range(n_columns)) if choice == "all" else []
    if hasattr(choice, "__array__") and not np.isscalar(choice):  # Like scikit-learn, accept any library's array.
        choice = list(map(native, np.ravel(np.asarray(choice))))
    if isinstance(choice, str | bytes) or not np.iterable(choice):
        raise ValueError(
            f"categorical_features must be 'from_dtype', 'all', or a list of names, indices or flags; got {choice!r}."
        )

    items = list(choice)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(f"categorical_features is a mask of {len(items)} columns, but X has {n_columns}.")
        return np.flatnonzero(items).tolist()

    position_of = {label: position for position, label in enumerate(labels or ())}
    positions = []
    for item in items:
        position = _position(item, position_of, n_columns)
        if position is None:
            raise ValueError(f"categorical_features has {item!r}, which is not one of the {n_columns} columns of X.")
        positions.append(position)
    return positions
