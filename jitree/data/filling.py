"""Writing encoded values into the gaps of a user's table, which keeps its kind, its types and every known cell."""

import sys
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from jitree.data.column import Column
from jitree.data.schema import Schema
from jitree.data.table import as_array, open_frame
from jitree.data.values import objects


def _decoded(column: Column, values: np.ndarray) -> Any:
    return values if column.kind == "number" else objects([column.decode(value) for value in values.tolist()])


def _filled_series(cells: pd.Series, column: Column, encoded: np.ndarray, filled: np.ndarray) -> pd.Series:
    """A cell that only the model cannot read, such as an unseen category, is no gap."""
    rows = np.flatnonzero(np.isnan(encoded) & ~np.isnan(filled) & cells.isna().to_numpy())
    if not len(rows):
        return cells
    values = _decoded(column, filled[rows])
    if column.kind == "number":
        values = np.rint(values) if pd.api.types.is_integer_dtype(cells) else values
    elif not column.is_coded:
        values = _like_times(values, cells)
    elif isinstance(cells.dtype, pd.CategoricalDtype):  # other rows may list fewer categories than training had
        cells = cells.cat.add_categories([own for own in dict.fromkeys(values) if own not in cells.cat.categories])
    if len(rows) == len(cells) and column.kind != "number" and cells.dtype.kind == "f":  # nothing gave it a type
        return pd.Series(values, cells.index).infer_objects()
    cells = cells.copy()
    cells.iloc[rows] = pd.array(list(values), cells.dtype)
    return cells


def _like_times(values: np.ndarray, cells: pd.Series) -> list[Any]:
    """No finer than the known ones, and of their class."""
    known = cells.dropna()
    example = known.iloc[0] if len(known) else values[0]
    times = pd.Index(list(values))
    if type(example).__name__ == "time":
        return list((pd.Timestamp(0) + times).time)
    if type(example).__name__ == "date":
        return list(times.round("D").date)
    zone = getattr(times, "tz", None)
    own = pd.Index(list(known))
    times = times.tz_convert(None) if zone else times
    unit = getattr(own, "unit", "s")
    if not zone and hasattr(own, "round"):
        unit = next(each for each in ("D", "min", "s", "ms", "us", "ns") if (own.round(each) == own).all())
    return list(times.round(unit).tz_localize("UTC").tz_convert(zone) if zone else times.round(unit))


def _filled_frame(
    frame: pd.DataFrame, positions: Any, schema: Schema, encoded: np.ndarray, filled: np.ndarray
) -> pd.DataFrame:
    frame = frame.copy()
    for own in np.flatnonzero(np.isnan(encoded).any(axis=0)).tolist():
        cells = frame.iloc[:, positions[own]]
        frame.isetitem(positions[own], _filled_series(cells, schema.columns[own], encoded[:, own], filled[:, own]))
    return frame


def with_gaps_filled(X: Any, schema: Schema, encoded: np.ndarray, filled: np.ndarray) -> Any:
    """A copy of X. `encoded` is X as the schema reads it, and `filled` is that with values in its gaps."""
    if (table := open_frame(X)) is None:
        array = as_array(X)
        if array.dtype.kind == "f":
            return _filled_frame(pd.DataFrame(array), range(schema.n_columns), schema, encoded, filled).to_numpy()
        frame = _filled_frame(pd.DataFrame(array, dtype=object), range(schema.n_columns), schema, encoded, filled)
        return frame.to_numpy(array.dtype)
    labels = table.labels or []
    by_name = schema.named and set(schema.labels) <= set(labels)
    positions = [labels.index(label) for label in schema.labels] if by_name else range(schema.n_columns)
    if isinstance(table.data, pd.DataFrame):
        return _filled_frame(table.data, positions, schema, encoded, filled)
    is_arrow = type(X).__module__.startswith("pyarrow")
    frame = sys.modules["pyarrow"].table(X) if is_arrow else X.clone()
    for own in np.flatnonzero(np.isnan(encoded).any(axis=0)).tolist():
        series = nw.from_native(frame, eager_only=True)[labels[position := positions[own]]]
        before = pd.Series(series.to_list(), dtype="Int64" if series.dtype.is_integer() else object)
        after = _filled_series(before, schema.columns[own], encoded[:, own], filled[:, own])
        rows = np.flatnonzero(before.isna() & after.notna())
        order = np.arange(len(before))
        order[rows] = len(before) + np.arange(len(rows))  # the new values go after the column's, and are then taken
        frame = (_into_arrow if is_arrow else _into_polars)(frame, position, after.iloc[rows].tolist(), order)
    return frame


def _into_arrow(table: Any, position: int, values: list[Any], order: np.ndarray) -> Any:
    arrow = sys.modules["pyarrow"]
    column = table.column(position)
    if arrow.types.is_null(column.type):
        column = column.cast(arrow.array(values).type)
    is_coded = arrow.types.is_dictionary(column.type)
    added = arrow.array(values, column.type.value_type if is_coded else column.type)
    added = added.dictionary_encode().cast(column.type) if is_coded else added
    whole = arrow.chunked_array([*column.chunks, added]).combine_chunks()
    return table.set_column(position, table.field(position).with_type(column.type), whole.take(order))


def _into_polars(frame: Any, position: int, values: list[Any], order: np.ndarray) -> Any:
    polars = sys.modules["polars"]
    column = frame.to_series(position)
    added = polars.Series(column.name, values, None if column.dtype == polars.Null else column.dtype)
    return frame.replace_column(position, column.cast(added.dtype).append(added).gather(order))
