"""Writes imputed values into the missing cells of a user's table.

The result is a copy that keeps the table's library, its dtypes and every known cell. Throughout, `encoded` is the table
or column as the schema encodes it, with NaN in its gaps, and `filled` is the same array with imputed values there.
"""

import sys
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from jitree.data.column import Column
from jitree.data.schema import Schema
from jitree.data.table import as_array, open_frame
from jitree.data.values import objects

_UNITS_COARSEST_FIRST = ("D", "min", "s", "ms", "us", "ns")


def with_gaps_filled(X: Any, schema: Schema, encoded: np.ndarray, filled: np.ndarray) -> Any:
    """Return a copy of X whose missing cells hold the decoded values of `filled`."""
    table = open_frame(X)
    if table is None:
        return _filled_array(as_array(X), schema, encoded, filled)

    # X may have the schema's columns in another order, or among others. `positions` says where each one is.
    labels = table.labels or []
    by_name = schema.named and set(schema.labels) <= set(labels)
    positions = [labels.index(label) for label in schema.labels] if by_name else range(schema.n_columns)
    if isinstance(table.data, pd.DataFrame):
        return _filled_pandas(table.data, positions, schema, encoded, filled)
    return _filled_arrow_or_polars(X, labels, positions, schema, encoded, filled)


def _columns_with_gaps(encoded: np.ndarray) -> list[int]:
    return np.flatnonzero(np.isnan(encoded).any(axis=0)).tolist()


def _filled_array(array: np.ndarray, schema: Schema, encoded: np.ndarray, filled: np.ndarray) -> np.ndarray:
    positions = range(schema.n_columns)
    if array.dtype.kind == "f":
        return _filled_pandas(pd.DataFrame(array), positions, schema, encoded, filled).to_numpy()
    return _filled_pandas(pd.DataFrame(array, dtype=object), positions, schema, encoded, filled).to_numpy(array.dtype)


def _filled_pandas(
    frame: pd.DataFrame, positions: Sequence[int], schema: Schema, encoded: np.ndarray, filled: np.ndarray
) -> pd.DataFrame:
    frame = frame.copy()
    for index in _columns_with_gaps(encoded):
        position = positions[index]
        before = frame.iloc[:, position]
        after = _filled_series(before, schema.columns[index], encoded[:, index], filled[:, index])
        frame.isetitem(position, after)
    return frame


def _filled_series(series: pd.Series, column: Column, encoded: np.ndarray, filled: np.ndarray) -> pd.Series:
    # An unseen category is NaN in `encoded` too, but it is not missing in the user's table, so it is left alone.
    rows = np.flatnonzero(np.isnan(encoded) & ~np.isnan(filled) & series.isna().to_numpy())
    if not len(rows):
        return series

    values: Any = filled[rows]
    if column.kind == "number":
        if pd.api.types.is_integer_dtype(series):
            values = np.rint(values)
    else:
        values = objects([column.decode(value) for value in values.tolist()])
        if not column.is_coded:
            values = _times_like(values, series)
        elif isinstance(series.dtype, pd.CategoricalDtype):  # This table may list fewer categories than training had.
            unlisted = [value for value in dict.fromkeys(values) if value not in series.cat.categories]
            series = series.cat.add_categories(unlisted)
        if len(rows) == len(series) and series.dtype.kind == "f":
            # The column is float only because it was wholly missing, so the new values decide its dtype.
            return pd.Series(values, series.index).infer_objects()

    series = series.copy()
    series.iloc[rows] = pd.array(list(values), series.dtype)
    return series


def _times_like(values: np.ndarray, series: pd.Series) -> list[Any]:
    """Give imputed Timestamps or Timedeltas the class of the series' known values, and no finer a precision."""
    known = series.dropna()
    example = known.iloc[0] if len(known) else values[0]
    times = pd.Index(list(values))
    if type(example).__name__ == "time":
        return list((pd.Timestamp(0) + times).time)
    if type(example).__name__ == "date":
        return list(times.round("D").date)

    known_times = pd.Index(list(known))
    unit = getattr(known_times, "unit", "s")
    zone = getattr(times, "tz", None)
    if zone:  # Round in UTC, where no hour comes twice.
        return list(times.tz_convert(None).round(unit).tz_localize("UTC").tz_convert(zone))
    if hasattr(known_times, "round"):
        # Use the coarsest unit of which every known value is a whole number.
        unit = next(each for each in _UNITS_COARSEST_FIRST if (known_times.round(each) == known_times).all())
    return list(times.round(unit))


def _filled_arrow_or_polars(
    X: Any, labels: list[Any], positions: Sequence[int], schema: Schema, encoded: np.ndarray, filled: np.ndarray
) -> Any:
    """Fill each column as a pandas series, and copy only the new values back, so known cells are never converted."""
    is_arrow = type(X).__module__.startswith("pyarrow")
    frame = sys.modules["pyarrow"].table(X) if is_arrow else X.clone()
    append_and_take = _append_and_take_arrow if is_arrow else _append_and_take_polars
    for index in _columns_with_gaps(encoded):
        position = positions[index]
        series = nw.from_native(frame, eager_only=True)[labels[position]]
        before = pd.Series(series.to_list(), dtype="Int64" if series.dtype.is_integer() else object)
        after = _filled_series(before, schema.columns[index], encoded[:, index], filled[:, index])
        rows = np.flatnonzero(before.isna() & after.notna())

        # The new values are appended to the column. Each filled row then takes its value from that tail.
        sources = np.arange(len(before))
        sources[rows] = len(before) + np.arange(len(rows))
        frame = append_and_take(frame, position, after.iloc[rows].tolist(), sources)
    return frame


def _append_and_take_arrow(table: Any, position: int, values: list[Any], sources: np.ndarray) -> Any:
    """Replace the column at `position` by `concatenate(column, values)[sources]`."""
    arrow = sys.modules["pyarrow"]
    column = table.column(position)
    if arrow.types.is_null(column.type):
        column = column.cast(arrow.array(values).type)
    if arrow.types.is_dictionary(column.type):
        tail = arrow.array(values, column.type.value_type).dictionary_encode().cast(column.type)
    else:
        tail = arrow.array(values, column.type)
    extended = arrow.chunked_array([*column.chunks, tail]).combine_chunks()
    return table.set_column(position, table.field(position).with_type(column.type), extended.take(sources))


def _append_and_take_polars(frame: Any, position: int, values: list[Any], sources: np.ndarray) -> Any:
    """Replace the column at `position` by `concatenate(column, values)[sources]`."""
    polars = sys.modules["polars"]
    column = frame.to_series(position)
    tail = polars.Series(column.name, values, None if column.dtype == polars.Null else column.dtype)
    extended = column.cast(tail.dtype).append(tail)
    return frame.replace_column(position, extended.gather(sources))
