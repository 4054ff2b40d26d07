"""Writes imputed values into the missing cells of a user's table.

The result is a copy that keeps the table's library, its dtypes and every known cell. The exception is a column of text
that spells numbers or times, which is replaced by those. Throughout, `encoded` is the table or column as the schema
encodes it, with NaN in its gaps, and `filled` is the same array with imputed values there.
"""

import json
import sys
from decimal import Decimal
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from jitree.data.column import Column
from jitree.data.folding import is_blank
from jitree.data.schema import Schema
from jitree.data.spelt_dates import DateSpelling
from jitree.data.table import Table, as_array, open_frame, open_table
from jitree.data.times import NANOSECONDS
from jitree.data.values import objects

_UNITS_COARSEST_FIRST = ("D", "min", "s", "ms", "us", "ns")
_MICROSECONDS = 10**6  # in a second


class _Imputed(NamedTuple):
    """One column, and where the user's table has it."""

    place: int
    column: Column
    encoded: np.ndarray
    filled: np.ndarray


def with_gaps_filled(X: Any, schema: Schema, encoded: np.ndarray, filled: np.ndarray) -> Any:
    """Return a copy of X whose missing cells hold the decoded values of `filled`."""
    table = open_frame(X)
    if table is None:
        array = as_array(X)
        return _filled_array(array, _imputed_columns(open_table(array), schema, encoded, filled))
    columns = _imputed_columns(table, schema, encoded, filled)
    if isinstance(table.data, pd.DataFrame):
        return _filled_pandas(table.data, columns)
    return _filled_arrow_or_polars(X, table.labels or [], columns)


def training_columns_of(X: Any, schema: Schema) -> Any:
    """Return a frame's columns as the training table had them. An ignored column that it lacks comes back empty."""
    table = open_frame(X)
    if table is None:
        return X
    places = schema.places_in(table)
    if places == list(range(table.shape[1])):
        return X
    if isinstance(X, pd.DataFrame):
        by_place = X.set_axis(range(table.shape[1]), axis=1)
        return by_place.reindex(columns=[-1 if place is None else place for place in places])
    frame = nw.from_native(X, eager_only=True)
    columns = [nw.lit(np.nan) if place is None else nw.nth(place) for place in places]
    return frame.select(column.alias(str(position)) for position, column in enumerate(columns)).to_native()


def _imputed_columns(table: Table, schema: Schema, encoded: np.ndarray, filled: np.ndarray) -> list[_Imputed]:
    """Return the columns that take part. The table may have them in another order, or among others."""
    places = schema.places_in(table)
    return [
        _Imputed(place, schema.columns[position], encoded[:, position], filled[:, position])
        for position in schema.read_positions
        if (place := places[position]) is not None
    ]


def _filled_array(array: np.ndarray, columns: list[_Imputed]) -> np.ndarray:
    if array.dtype.kind == "f":
        return _filled_pandas(pd.DataFrame(array), columns).to_numpy()
    # An array of text has no room for numbers, or for a longer category.
    is_text = array.dtype.kind in "US" and any(imputed.column.is_loose for imputed in columns)
    return _filled_pandas(pd.DataFrame(array, dtype=object), columns).to_numpy(object if is_text else array.dtype)


def _filled_pandas(frame: pd.DataFrame, columns: list[_Imputed]) -> pd.DataFrame:
    frame = frame.copy()
    for imputed in columns:
        before = frame.iloc[:, imputed.place]
        after = before
        kind = before.dtype.kind
        if _is_spelt(imputed.column, _holds_text(before), kind in "iuf", kind == "b"):
            after = _parsed(imputed).set_axis(frame.index)
        after = _filled_series(after, imputed)
        if after is not before:
            frame.isetitem(imputed.place, after)
    return frame


def _is_spelt(column: Column, is_text: bool, is_numeric: bool, is_boolean: bool) -> bool:
    """Return whether cells of this type only stand for the column's numbers or times, as "$5" or 20240305 do."""
    if column.is_coded or not column.is_loose:
        return False
    return is_text or (is_boolean if column.kind == "number" else is_numeric)


def _holds_text(series: pd.Series) -> bool:
    if series.dtype.kind not in "OU":
        return False
    if series.dtype != object and pd.api.types.is_string_dtype(series.dtype):
        return True
    return any(isinstance(value, str) for value in series.unique())


def _parsed(imputed: _Imputed) -> pd.Series:
    """Return the numbers or times that a column's text spells. Its other cells are missing."""
    column = imputed.column
    encoded = imputed.encoded.astype(np.float64)
    if column.kind == "number":
        return pd.Series(encoded)
    durations = pd.Series(_durations(encoded)) + np.timedelta64(column.origin, "s")
    if column.kind == "duration" and not column.clock:
        return durations
    dates = durations + np.datetime64(0, "us")
    if column.clock:
        return dates.dt.time.astype(object)
    return dates.dt.tz_localize("UTC").dt.tz_convert(column.zone) if column.zone else dates


def _durations(nanoseconds: np.ndarray) -> np.ndarray:
    """Return the nearest microseconds. Whole seconds stay whole, even for a time too far for float64 to hold them."""
    is_missing = np.isnan(nanoseconds)
    known = np.where(is_missing, 0.0, nanoseconds)
    seconds = np.rint(known / NANOSECONDS)
    rest = np.rint((known - seconds * NANOSECONDS) / 1000)
    durations = (seconds.astype(np.int64) * _MICROSECONDS + rest.astype(np.int64)).view("m8[us]")
    durations[is_missing] = np.timedelta64("NaT", "us")
    return durations


def _gaps(series: pd.Series, imputed: _Imputed) -> np.ndarray:
    """Return the rows to fill. An unseen category may be NaN in `encoded` too, but is no gap, so it is left alone."""
    rows = np.flatnonzero(np.isnan(imputed.encoded) & ~np.isnan(imputed.filled))
    if not len(rows):
        return rows
    cells = series.iloc[rows]
    is_gap = cells.isna().to_numpy(copy=True)
    if imputed.column.is_loose:
        is_gap[~is_gap] = list(map(is_blank, cells[~is_gap]))
    return rows[is_gap]


def _filled_series(series: pd.Series, imputed: _Imputed) -> pd.Series:
    rows = _gaps(series, imputed)
    if not len(rows):
        return series

    column = imputed.column
    values: Any = imputed.filled[rows]
    if column.kind == "number":
        values = _numbers_like(values, series)
    else:
        if column.is_coded:
            values = _categories_like(values, series, imputed)
        else:
            values = _times_like(objects(map(column.decode, values.tolist())), series, column)
        if isinstance(series.dtype, pd.CategoricalDtype):  # This table may list fewer categories than training had.
            unlisted = [value for value in dict.fromkeys(values) if value not in series.cat.categories]
            series = series.cat.add_categories(unlisted)
        if len(rows) == len(series) and series.dtype.kind == "f":
            # The column is float only because it was wholly missing, so the new values decide its dtype.
            return pd.Series(values, series.index).infer_objects()

    series = series.copy()
    series.iloc[rows] = pd.array(list(values), series.dtype)
    return series


def _numbers_like(values: np.ndarray, series: pd.Series) -> Any:
    """Return imputed numbers, rounded as the series' integers or decimals are."""
    if pd.api.types.is_integer_dtype(series):
        return np.rint(values)
    if series.dtype.kind != "O":
        return values
    n_digits = getattr(getattr(series.dtype, "pyarrow_dtype", None), "scale", None)
    if n_digits is None:
        exponents = [cell.as_tuple().exponent for cell in series if isinstance(cell, Decimal) and cell.is_finite()]
        if not exponents:
            return values
        n_digits = -int(min(exponents))
    return _decimals(values.tolist(), n_digits)


def _decimals(numbers: list[Any], n_digits: int) -> list[Decimal]:
    return [Decimal(f"{round(number, n_digits):.{max(n_digits, 0)}f}") for number in numbers]


def _categories_like(codes: np.ndarray, series: pd.Series, imputed: _Imputed) -> np.ndarray:
    """Return imputed categories. Among text, one that is not text, such as True, is spelt as the series has it."""
    decoded = {code: imputed.column.decode(code) for code in np.unique(codes).tolist()}
    if _holds_text(series):
        for code, value in decoded.items():
            if not isinstance(value, str):
                spellings = series[imputed.encoded == code].value_counts()
                decoded[code] = spellings.index[0] if spellings.any() else str(value)
    return objects(decoded[code] for code in codes.tolist())


def _times_like(values: np.ndarray, series: pd.Series, column: Column) -> list[Any]:
    """Give imputed Timestamps or Timedeltas the class of the series' known values, and no finer a precision."""
    known = series.dropna()
    example = known.iloc[0] if len(known) else values[0]
    times = pd.Index(list(values))
    if type(example).__name__ == "time" or (column.clock and not len(known)):
        return list((pd.Timestamp(0) + times).time)
    if type(example).__name__ == "date":
        return list(times.round("D").date)

    known_times = pd.Index(list(known))
    unit = getattr(known_times, "unit", "D" if _has_only_days(column) else "s")
    zone = getattr(times, "tz", None)
    if zone:  # Round in UTC, where no hour comes twice.
        return list(times.tz_convert(None).round(unit).tz_localize("UTC").tz_convert(zone))
    if isinstance(known_times, pd.DatetimeIndex | pd.TimedeltaIndex):
        # Use the coarsest unit of which every known value is a whole number.
        unit = next(each for each in _UNITS_COARSEST_FIRST if (known_times.round(each) == known_times).all())
    return list(times.round(unit))


def _has_only_days(column: Column) -> bool:
    """Return whether the training table spelt the column's dates without a time of day."""
    form = column.spelling.format if isinstance(column.spelling, DateSpelling) else ""
    return bool(form) and "%H" not in form and "%I" not in form


def _filled_arrow_or_polars(X: Any, labels: list[Any], columns: list[_Imputed]) -> Any:
    """Fill each column as a pandas series, and copy only the new values back, so known cells are never converted."""
    is_arrow = type(X).__module__.startswith("pyarrow")
    frame = sys.modules["pyarrow"].table(X) if is_arrow else X.clone()
    replace_column = _replace_arrow if is_arrow else _replace_polars
    append_and_take = _append_and_take_arrow if is_arrow else _append_and_take_polars
    for imputed in columns:
        series = nw.from_native(frame, eager_only=True)[labels[imputed.place]]
        is_text = series.dtype in (nw.String, nw.Categorical, nw.Enum)
        if _is_spelt(imputed.column, is_text, series.dtype.is_numeric(), series.dtype == nw.Boolean):
            frame = replace_column(frame, imputed.place, _filled_series(_parsed(imputed), imputed))
        elif np.isnan(imputed.encoded).any():
            dtype = "Int64" if series.dtype.is_integer() else "string" if series.dtype == nw.String else object
            before = pd.Series(series.to_list(), dtype=dtype)
            rows = _gaps(before, imputed)
            values = _filled_series(before, imputed).iloc[rows].tolist()

            # The new values are appended to the column. Each filled row then takes its value from that tail.
            sources = np.arange(len(before))
            sources[rows] = len(before) + np.arange(len(rows))
            frame = append_and_take(frame, imputed.place, values, sources)
    return frame


def _replace_arrow(table: Any, position: int, series: pd.Series) -> Any:
    arrow = sys.modules["pyarrow"]
    column = arrow.array(series)
    name = table.field(position).name
    table = table.set_column(position, table.field(position).with_type(column.type), column)
    metadata = table.schema.pandas_metadata
    if metadata is None:
        return table
    # With its entry for this column, `to_pandas` would make text of it again.
    metadata["columns"] = [entry for entry in metadata["columns"] if entry.get("field_name") != name]
    return table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(metadata)})


def _replace_polars(frame: Any, position: int, series: pd.Series) -> Any:
    polars = sys.modules["polars"]
    name = frame.columns[position]
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        zone = str(series.dtype.tz)
        in_utc = polars.Series(name, series.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
        column = in_utc if zone.startswith("UTC") else in_utc.dt.convert_time_zone(zone)  # Polars has no fixed offsets.
    elif series.dtype == object:
        column = polars.Series(name, [None if time is pd.NaT else time for time in series], polars.Time)
    else:
        column = polars.Series(name, series.to_numpy(), nan_to_null=True)
    return frame.replace_column(position, column)


def _append_and_take_arrow(table: Any, position: int, values: list[Any], sources: np.ndarray) -> Any:
    """Replace the column at `position` by `concatenate(column, values)[sources]`."""
    arrow = sys.modules["pyarrow"]
    column = table.column(position)
    if arrow.types.is_null(column.type):
        column = column.cast(arrow.array(values).type)
    if arrow.types.is_decimal(column.type):
        values = _decimals(values, column.type.scale)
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
