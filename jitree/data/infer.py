"""Deciding at fit what a column is."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jitree.data.cells import Cells, Coded, Plain, as_coded, natural_kind, present
from jitree.data.column import Column, split_seconds
from jitree.data.limits import MAX_CATEGORIES, refuse_above
from jitree.data.suspicions import check_categories, check_integers
from jitree.data.values import in_order, is_missing, zone_name


def chosen_categorical(choice: Any, labels: Sequence[Hashable] | None, n_columns: int) -> set[int]:
    """The positions that `categorical_features` asks to treat as categories, beside those that are by dtype."""
    if choice is None or (isinstance(choice, str) and choice in ("from_dtype", "all")):
        return set(range(n_columns)) if choice == "all" else set()
    if isinstance(choice, str | bytes) or not np.iterable(choice):
        raise ValueError(
            f"categorical_features must be 'from_dtype', 'all', or a list of names, indices or flags; got {choice!r}."
        )
    items = list(choice)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(f"categorical_features is a mask of {len(items)} columns, but X has {n_columns}.")
        return set(np.flatnonzero(items).tolist())
    by_label = {label: position for position, label in enumerate(labels or ())}
    positions = set()
    for item in items:
        if isinstance(item, Hashable) and item in by_label:
            positions.add(by_label[item])
        elif isinstance(item, int | np.integer) and -n_columns <= item < n_columns:
            positions.add(int(item) % n_columns)
        else:
            raise ValueError(f"categorical_features has {item!r}, which is not one of the {n_columns} columns of X.")
    return positions


def learn_column(name: Hashable, cells: Cells, categorical: bool) -> tuple[Column, Cells]:
    """The column's description, and its cells in the form that is quickest to encode."""
    if isinstance(cells, Plain) and cells.values.dtype.kind == "b":
        return Column(name, "category", (False, True)), cells
    if isinstance(cells, Plain) and not categorical:
        kind = cells.values.dtype.kind
        if kind in "iuf":
            check_integers(name, cells.values)
            return Column(name), cells
        if kind in "mM":
            origin = _middle_second(cells.values)
            return Column(name, "datetime" if kind == "M" else "duration", zone=cells.zone, origin=origin), cells
    coded = as_coded(cells)
    counts = present(coded)
    declared = categorical or coded.declared
    natural = "category" if declared or not counts else natural_kind(list(counts))
    if natural == "number":
        check_integers(name, [value for value in counts if isinstance(value, int)])
        return Column(name), coded
    if natural != "category":
        return _time_column(Column(name, "datetime" if natural == "datetime" else "duration"), list(counts)), coded
    column = _category_column(name, coded, counts, ordered=coded.ordered and not categorical)
    check_categories(name, counts, declared, categorical)
    return column, coded


def _category_column(name: Hashable, cells: Coded, counts: dict[Any, int], ordered: bool) -> Column:
    refuse_above(len(cells.values if ordered else counts), MAX_CATEGORIES, "categories", f"Column {name!r}")
    if ordered:  # a level that no training row has keeps its place, so that it is cut correctly later
        return Column(name, "ordered", tuple(value for value in dict.fromkeys(cells.values) if not is_missing(value)))
    if any(isinstance(value, complex) for value in counts):
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if counts and all(isinstance(value, bool) for value in counts):
        return Column(name, "category", (False, True))
    return Column(name, "category", tuple(in_order(counts)))


def _middle_second(times: np.ndarray) -> int:
    """The median, which a placeholder date such as 9999-12-31 does not move."""
    known = times[~np.isnat(times)]
    if not len(known):
        return 0
    middle = len(known) // 2
    return int(split_seconds(np.partition(known.view(np.int64), middle)[middle : middle + 1].view(known.dtype))[0][0])


def _time_column(column: Column, values: list[Any]) -> Column:
    times = [column.as_time(value) for value in values]
    zones = [getattr(time, "tz", None) for time in times]
    if len({zone is None for zone in zones}) > 1:
        raise ValueError(f"Column {column.name!r} mixes dates with and without a time zone; give them all one.")
    origin = _middle_second(np.array([time.as_unit("s").asm8 for time in times]))
    return Column(column.name, column.kind, zone=zone_name(zones[0]), origin=origin)
