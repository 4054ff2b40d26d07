"""Deciding at fit what a column is."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.cells import Cells, Coded, Plain, as_coded, natural_kind, present
from jitree.data.column import Column
from jitree.data.limits import MAX_CATEGORIES, refuse_above
from jitree.data.suspicions import check_categories, check_integers
from jitree.data.times import split_seconds
from jitree.data.values import in_order, is_missing, native, zone_name


def chosen_categorical(choice: Any, labels: Sequence[Hashable] | None, n_columns: int) -> set[int]:
    """The positions that `categorical_features` asks to treat as categories, beside those that are by dtype."""
    if choice is None or (isinstance(choice, str) and choice in ("from_dtype", "all")):
        return set(range(n_columns)) if choice == "all" else set()
    if hasattr(choice, "__array__") and not np.isscalar(choice):  # as scikit-learn reads an array of any library
        choice = list(map(native, np.ravel(np.asarray(choice))))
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
    _refuse_too_many(name, cells, categorical)
    coded = as_coded(cells)
    counts = present(coded)
    declared = categorical or coded.declared
    natural = "category" if declared or not counts else natural_kind(list(counts))
    if natural == "number":
        check_integers(name, [value for value in counts if isinstance(value, int)])
        return Column(name), coded
    if natural != "category":
        return _time_column(name, natural, counts), coded
    column = _category_column(name, coded, counts, ordered=coded.ordered and not categorical)
    check_categories(name, counts, declared, categorical)
    return column, coded


def _refuse_too_many(name: Hashable, cells: Cells, categorical: bool) -> None:
    """The limit on categories, from the arrays: counting the values one by one takes far longer than reading them."""
    if len(cells.values) <= MAX_CATEGORIES:
        return
    if isinstance(cells, Plain):
        n_found = pd.Series(cells.values if cells.missing is None else cells.values[~cells.missing]).nunique()
    elif categorical or cells.declared or natural_kind(cells.values[:1]) == "category":
        n_found = np.count_nonzero(cells.counts())
    else:
        return
    refuse_above(int(n_found), MAX_CATEGORIES, "categories", f"Column {name!r}")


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


def _time_column(name: Hashable, natural: str, counts: dict[Any, int]) -> Column:
    column = Column(name, "datetime" if natural == "datetime" else "duration", clock=natural == "clock")
    times = [column.as_time(value) for value in counts]
    zones = [getattr(time, "tz", None) for time in times]
    if len({zone is None for zone in zones}) > 1:
        raise ValueError(f"Column {name!r} mixes dates with and without a time zone; give them all one.")
    rows = np.repeat([time.as_unit("s").asm8 for time in times], list(counts.values()))  # as if it were an array
    return replace(column, zone=zone_name(zones[0]), origin=_middle_second(rows))
