"""Type inference at fit: decides whether each column holds numbers, categories, dates or durations."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.cells import Cells, Coded, Plain, as_coded, natural_kind, value_counts
from jitree.data.column import Column
from jitree.data.limits import MAX_CATEGORIES, refuse_above
from jitree.data.suspicions import check_categories, check_integers
from jitree.data.times import split_seconds
from jitree.data.values import is_missing, native, sorted_values, zone_name


def chosen_categorical(choice: Any, labels: Sequence[Hashable] | None, n_columns: int) -> set[int]:
    """Return the positions of the columns that `choice`, the `categorical_features` parameter, makes categorical.

    Columns that are categorical by their dtype are so whether or not they are listed here.
    """
    if choice is None or (isinstance(choice, str) and choice in ("from_dtype", "all")):
        return set(range(n_columns)) if choice == "all" else set()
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
        return set(np.flatnonzero(items).tolist())

    # An integer is taken for a label if a column has that label, and otherwise for a position.
    position_of = {label: position for position, label in enumerate(labels or ())}
    positions = set()
    for item in items:
        if isinstance(item, Hashable) and item in position_of:
            positions.add(position_of[item])
        elif isinstance(item, int | np.integer) and -n_columns <= item < n_columns:
            positions.add(int(item) % n_columns)
        else:
            raise ValueError(f"categorical_features has {item!r}, which is not one of the {n_columns} columns of X.")
    return positions


def learn_column(name: Hashable, cells: Cells, is_chosen: bool) -> tuple[Column, Cells]:
    """Return a training column's description, and its cells in the form that is fastest to encode.

    `is_chosen` says that `categorical_features` names the column.
    """
    # An array's dtype decides its kind, unless the user wants categories.
    if isinstance(cells, Plain):
        dtype_kind = cells.values.dtype.kind
        if dtype_kind == "b":
            return Column(name, "category", (False, True)), cells
        if dtype_kind in "iuf" and not is_chosen:
            check_integers(name, cells.values)
            return Column(name), cells
        if dtype_kind in "mM" and not is_chosen:
            origin = _median_second(cells.values)
            return Column(name, "datetime" if dtype_kind == "M" else "duration", zone=cells.zone, origin=origin), cells

    # Otherwise the distinct values decide.
    _refuse_too_many_categories(name, cells, is_chosen)
    coded = as_coded(cells)
    counts = value_counts(coded)
    is_declared = is_chosen or coded.declared
    kind = "category" if is_declared or not counts else natural_kind(list(counts))
    if kind == "number":
        check_integers(name, [value for value in counts if isinstance(value, int)])
        return Column(name), coded
    if kind != "category":
        return _time_column(name, kind, counts), coded
    column = _category_column(name, coded, counts, ordered=coded.ordered and not is_chosen)
    check_categories(name, counts, is_declared, is_chosen)
    return column, coded


def _refuse_too_many_categories(name: Hashable, cells: Cells, is_chosen: bool) -> None:
    """Check the limit on categories early, on the arrays, since counting millions of values in Python is slow."""
    if len(cells.values) <= MAX_CATEGORIES:
        return
    if isinstance(cells, Plain):
        known = cells.values if cells.missing is None else cells.values[~cells.missing]
        n_categories = pd.Series(known).nunique()
    elif is_chosen or cells.declared or natural_kind(cells.values[:1]) == "category":
        n_categories = np.count_nonzero(cells.counts())
    else:
        return
    refuse_above(int(n_categories), MAX_CATEGORIES, "categories", f"Column {name!r}")


def _category_column(name: Hashable, cells: Coded, counts: dict[Any, int], ordered: bool) -> Column:
    refuse_above(len(cells.values if ordered else counts), MAX_CATEGORIES, "categories", f"Column {name!r}")
    if ordered:
        # A level that no training row has keeps its place, so that later rows fall on the right side of each cut.
        levels = tuple(value for value in dict.fromkeys(cells.values) if not is_missing(value))
        return Column(name, "ordered", levels)
    if any(isinstance(value, complex) for value in counts):
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if counts and all(isinstance(value, bool) for value in counts):
        return Column(name, "category", (False, True))
    return Column(name, "category", tuple(sorted_values(counts)))


def _time_column(name: Hashable, kind: str, counts: dict[Any, int]) -> Column:
    """Describe a column of Python objects whose `natural_kind` is "datetime", "duration" or "clock"."""
    column = Column(name, "datetime" if kind == "datetime" else "duration", clock=kind == "clock")
    times = [column.as_time(value) for value in counts]
    zones = [getattr(time, "tz", None) for time in times]
    if len({zone is None for zone in zones}) > 1:
        raise ValueError(f"Column {name!r} mixes dates with and without a time zone; give them all one.")
    # Each time is repeated for its rows, so that the origin is the one that an array of the same times would get.
    row_times = np.repeat([time.as_unit("s").asm8 for time in times], list(counts.values()))
    return replace(column, zone=zone_name(zones[0]), origin=_median_second(row_times))


def _median_second(times: np.ndarray) -> int:
    """Return the median time in whole seconds. Unlike the mean, it ignores a placeholder such as 9999-12-31."""
    known = times[~np.isnat(times)]
    if not len(known):
        return 0
    middle = len(known) // 2
    ticks = np.partition(known.view(np.int64), middle)
    median = ticks[middle : middle + 1].view(known.dtype)
    seconds, _ = split_seconds(median)
    return int(seconds[0])
