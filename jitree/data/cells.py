"""Reads one column of a NumPy, pandas, Arrow or Polars table into a form that does not depend on the library.

The result is called the column's *cells*. Numbers, booleans and times stay an array (`Plain`). Everything else is
dictionary-encoded (`Coded`): native code hashes the rows once, so later Python code visits only the distinct values.
"""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.data.arrow_types import is_pandas_type, register_pandas_types
from jitree.data.times import has_zone, is_duration, is_instant, is_time_of_day
from jitree.data.values import is_missing, is_number, native, objects, zone_name
from jitree.kernels.table.texts import distinct_texts

# Each float type holds every integer up to this magnitude exactly.
EXACT_IN_FLOAT32 = 2**24
EXACT_IN_FLOAT64 = 2**53

_LONG_COLUMN = 20_000  # From this many rows, the faster ways to hash text repay their setup cost.
_SAMPLE_ROWS = 1000  # This many rows are sampled to see whether a column reuses its Python objects.
_REPEAT_SAMPLE = 2000  # If this many rows are nearly all different, a column has few repeats.
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_HARDLY_REPEATS = 0.995
_IS_PANDAS_2 = pd.__version__.startswith("2.")

# The time units that pandas supports, as `np.datetime_data` gives them.
_PANDAS_TIME_UNITS = {("s", 1), ("ms", 1), ("us", 1), ("ns", 1)}
_SUBSECOND_UNITS = ("ms", "us", "ns", "ps", "fs", "as")

# A column of Python objects has the first of these kinds whose test all its values pass. "clock" is a time of day.
_KIND_TESTS: dict[str, Callable[[object], bool]] = {
    "number": is_number,
    "datetime": is_instant,
    "duration": is_duration,
    "clock": is_time_of_day,
}


class Plain(NamedTuple):
    """A column of numbers, booleans, dates or durations, as an array with one element for each row."""

    values: np.ndarray
    missing: np.ndarray | None = None  # A mask of the missing rows, for the dtypes that have no NaN or NaT.
    zone: str | None = None  # The dates' time zone. If it is set, `values` are in UTC.

    def take(self, rows: np.ndarray) -> "Plain":
        return self._replace(values=self.values[rows], missing=None if self.missing is None else self.missing[rows])


class Coded(NamedTuple):
    """A dictionary-encoded column: a list of Python values, and each row's position in that list."""

    values: list[Any]  # Some may be used by no row, and some may themselves be missing values.
    codes: np.ndarray  # Each row's position in `values`, or -1 if the row is missing.
    declared: bool = False  # The column's dtype says that the values are categories.
    ordered: bool = False  # The dtype also says that `values` lists them in order.

    def take(self, rows: np.ndarray) -> "Coded":
        return self._replace(codes=self.codes[rows])

    def counts(self) -> np.ndarray:
        """Return the number of rows that have each value."""
        # Adding 1 moves the missing rows to bin 0, which is then dropped.
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.values) + 1)[1:]

    def to_rows(self, per_value: Any, dtype: Any = np.float64) -> np.ndarray:
        """Expand one number for each value into one number for each row. Missing rows get NaN."""
        lookup = np.full(len(self.values) + 1, np.nan, dtype)
        lookup[:-1] = per_value
        return lookup.take(self.codes, mode="wrap")  # The code -1 wraps round to the NaN at the end.


class Strings(NamedTuple):
    """A long Arrow column of very many different strings. Python need not see those that spell numbers or dates."""

    array: Any


Cells = Plain | Coded | Strings


def fits_float32(values: np.ndarray) -> bool:
    """Say whether float32 is known to hold these numbers exactly. Floats are judged by their dtype alone."""
    if values.dtype.kind in "iu" and values.itemsize > 2:
        return values.size == 0 or (int(values.min()) >= -EXACT_IN_FLOAT32 and int(values.max()) <= EXACT_IN_FLOAT32)
    return values.itemsize <= 4


def as_coded(cells: Cells) -> Coded:
    """Dictionary-encode the cells, unless they already are."""
    if isinstance(cells, Coded):
        return cells
    if isinstance(cells, Strings):
        return Coded(*_values_and_codes(cells.array.dictionary_encode()))
    codes, distinct = pd.factorize(cells.values)
    if cells.missing is not None:
        codes[cells.missing] = -1
    values = list(map(native, distinct)) if distinct.dtype.kind in "mM" else distinct.tolist()
    if cells.zone is not None:
        values = [value.tz_localize("UTC").tz_convert(cells.zone) for value in values]
    return Coded(values, codes)


class DistinctTexts(NamedTuple):
    """A column in the form for parsing in bulk."""

    texts: pd.Series  # A value that is not text is "" here. Texts may repeat, if nearly all differ.
    codes: np.ndarray | None  # Each row's position in `texts`, or -1. None if there is a text for each row.
    value_at: Callable[[np.ndarray], list[Any]]  # It gives the true values at some of those positions.

    def to_rows(self, per_text: np.ndarray) -> np.ndarray:
        return per_text if self.codes is None else np.append(per_text, np.nan).take(self.codes, mode="wrap")

    def counts(self) -> np.ndarray:
        if self.codes is None:
            return np.ones(len(self.texts), np.intp)
        return np.bincount(self.codes.astype(np.intp) + 1, minlength=len(self.texts) + 1)[1:]


def as_texts(cells: Coded | Strings) -> DistinctTexts:
    if isinstance(cells, Coded):
        values = cells.values
        texts = pd.Series([value if type(value) is str else "" for value in values], dtype=object)
        return DistinctTexts(
            texts, cells.codes, lambda positions: [values[position] for position in positions.tolist()]
        )
    array = cells.array
    codes = None
    if len(sample_of(cells, _REPEAT_SAMPLE)) < _HARDLY_REPEATS * _REPEAT_SAMPLE:  # Otherwise hashing would not pay.
        encoded = array.dictionary_encode()
        encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
        array = encoded.dictionary
        codes = encoded.indices.fill_null(-1).to_numpy()
    texts = pd.Series(pd.arrays.ArrowExtensionArray(array.fill_null("")))
    return DistinctTexts(texts, codes, lambda positions: array.take(positions).to_pylist())


def _scattered(n_rows: int, count: int) -> np.ndarray:
    """Up to `count` rows, always the same. Steps of the golden ratio cannot fall in with a pattern in the table."""
    return np.unique((np.arange(min(count, n_rows)) * _GOLDEN_RATIO % 1 * n_rows).astype(np.intp))


def sample_of(cells: Coded | Strings, n_rows: int) -> dict[Any, int]:
    """About so many cells from all over the column, as counts by value. A column of few values is taken whole."""
    if isinstance(cells, Coded) and len(cells.values) <= n_rows:
        return value_counts(cells)
    if isinstance(cells, Coded):
        codes = cells.codes[cells.codes >= 0]
        values = [cells.values[code] for code in codes[_scattered(len(codes), n_rows)].tolist()]
    else:
        known = cells.array.drop_null()
        values = known.take(_scattered(len(known), n_rows)).to_pylist()
    return Counter(value for value in values if not is_missing(value))


def natural_kind(values: list[Any]) -> str:
    """Say what a column of Python objects holds: "number", "datetime", "duration", "clock" or "category"."""
    for kind, test in _KIND_TESTS.items():
        if all(map(test, values)):
            return kind
    return "category"


def value_counts(cells: Coded) -> dict[Any, int]:
    """Return the number of rows for each value that occurs and is not missing."""
    counts: dict[Any, int] = {}
    for value, count in zip(cells.values, cells.counts().tolist(), strict=True):
        if count and not is_missing(value):
            counts[value] = counts.get(value, 0) + count
    return counts


def _unusable_column(name: object, contents: object) -> TypeError:
    return TypeError(
        f"Column {name!r} holds {contents}; each argument must be a string, a number, a boolean or a date."
    )


def from_numpy(values: np.ndarray, name: object) -> Cells:
    """Read a 1-D array. In all four readers, `name` is the column's label for error messages."""
    dtype_kind = values.dtype.kind
    if dtype_kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    if dtype_kind in "mM" and np.datetime_data(values.dtype) not in _PANDAS_TIME_UNITS:
        unit = "ns" if np.datetime_data(values.dtype)[0] in _SUBSECOND_UNITS else "s"
        return Plain(values.astype(f"{dtype_kind}8[{unit}]"))
    if dtype_kind in "biufmM":
        return Plain(values)
    if dtype_kind == "O" and pd.api.types.infer_dtype(values, skipna=False) == "floating":
        numbers = values.astype(np.float64)
        # Objects that are all NaN are not taken for numbers: that is how pandas 2 holds text that is all missing.
        if not np.isnan(numbers).all():
            return Plain(numbers)
    try:
        codes, distinct = _factorize_objects(values.astype(object, copy=False))
    except TypeError as error:
        raise _unusable_column(name, f"values that cannot be compared ({error})") from None
    if len(distinct) and has_zone(distinct[0]) and not isinstance(distinct[0], pd.Timestamp):
        # Python's datetimes can merge two different instants (see `has_zone`), so start again with Timestamps.
        timestamps = objects(pd.Timestamp(value) if has_zone(value) else value for value in values)
        return from_numpy(timestamps, name)
    return Coded(list(map(native, distinct)), codes)


def _factorize_objects(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Do what `pd.factorize` does, but faster for a long column whose rows share objects.

    File readers reuse one Python object for equal strings. The rows are then grouped by their objects' addresses,
    which is cheap, and only one object of each group is hashed.
    """
    if len(values) < _LONG_COLUMN:
        return _factorize(values)
    n_sampled_objects = len(set(map(id, values[:_SAMPLE_ROWS])))
    if n_sampled_objects > 0.9 * _SAMPLE_ROWS:
        return _factorize(values)
    addresses = np.frombuffer(values.tobytes(), np.intp)
    object_of_row, distinct_addresses = pd.factorize(addresses)
    row_of_object = np.empty(len(distinct_addresses), np.intp)
    row_of_object[object_of_row] = np.arange(len(values))
    code_of_object, distinct = _factorize(values[row_of_object])
    return code_of_object.take(object_of_row), distinct


def _factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Call `pd.factorize`, working round a bug: given only strings, pandas 2 ends each at its first NUL character."""
    if _IS_PANDAS_2 and pd.api.types.infer_dtype(values, skipna=False) == "string" and "\0" in "".join(values):
        codes, distinct = pd.factorize(np.append(values, [None]))  # With a None, they are no longer only strings.
        return codes[:-1], distinct
    return pd.factorize(values)


def from_pandas(column: pd.Series, name: object) -> Cells:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(column.to_numpy(), name)
    array: Any = column.array
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories.tolist()
        if dtype.categories.dtype == object:
            categories = list(map(native, categories))
        return Coded(categories, array.codes, declared=True, ordered=bool(dtype.ordered))
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return from_arrow(array.__arrow_array__(), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Plain(array.tz_convert(None).to_numpy(), zone=zone_name(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return from_numpy(array.to_timestamp().to_numpy(), name)
    if isinstance(array, pd.arrays.FloatingArray):
        return Plain(array.to_numpy(array.dtype.numpy_dtype, na_value=np.nan))
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        return Plain(array.to_numpy(array.dtype.numpy_dtype, na_value=False), missing=array.isna())
    return from_numpy(np.asarray(array), name)


def from_arrow(column: Any, name: object) -> Cells:
    """Read an Arrow `Array` or `ChunkedArray`."""
    import pyarrow as pa
    import pyarrow.compute

    types = pa.types
    dtype = column.type
    if types.is_large_string(dtype) or types.is_string(dtype):
        return _from_arrow_text(column)
    if is_pandas_type(dtype):
        return from_pandas(column.to_pandas(), name)
    if types.is_run_end_encoded(dtype):
        return from_arrow(pa.compute.run_end_decode(column), name)
    if types.is_nested(dtype.value_type if types.is_dictionary(dtype) else dtype):
        raise _unusable_column(name, dtype)
    if types.is_floating(dtype) or types.is_duration(dtype) or types.is_date(dtype):
        return from_numpy(column.to_numpy(zero_copy_only=False), name)
    if types.is_timestamp(dtype):
        return Plain(column.to_numpy(zero_copy_only=False), zone=dtype.tz)
    if types.is_integer(dtype) or types.is_boolean(dtype):
        if not column.null_count:
            return Plain(column.to_numpy(zero_copy_only=False))
        filled = column.fill_null(pa.scalar(False).cast(dtype))
        missing = column.is_null().to_numpy(zero_copy_only=False)
        return Plain(filled.to_numpy(zero_copy_only=False), missing)
    if types.is_null(dtype) or isinstance(dtype, pa.BaseExtensionType):
        return from_numpy(objects(column.to_pylist()), name)
    if types.is_dictionary(dtype):
        return Coded(*_values_and_codes(column), declared=True, ordered=dtype.ordered)
    if types.is_decimal(dtype) and dtype.bit_width < 128:  # Arrow cannot hash the narrower decimals.
        column = column.cast(pa.decimal128(dtype.precision, dtype.scale))
    return Coded(*_values_and_codes(column.dictionary_encode()))


def _from_arrow_text(column: Any) -> Coded | Strings:
    if len(column) >= _LONG_COLUMN:
        return _from_arrow_strings(column) or Strings(column)
    is_one_chunk = getattr(column, "num_chunks", None) == 1  # Arrow encodes a plain array sooner than a chunked one.
    return Coded(*_values_and_codes((column.chunk(0) if is_one_chunk else column).dictionary_encode()))


def _from_arrow_strings(column: Any) -> Coded | None:
    """Dictionary-encode a string column with jitree's own kernel. Return None if it has too many distinct strings."""
    import pyarrow as pa

    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.cast(pa.large_string()).combine_chunks()

    # A row's string is utf8[offsets[row] : offsets[row + 1]].
    _, offsets_buffer, data_buffer = column.buffers()
    offset_dtype = np.dtype(np.int64 if pa.types.is_large_string(column.type) else np.int32)
    offsets = np.frombuffer(offsets_buffer, offset_dtype, len(column) + 1, column.offset * offset_dtype.itemsize)
    utf8 = np.frombuffer(data_buffer or b"", np.uint8)

    hashed = distinct_texts(utf8, offsets)
    if hashed is None:
        return None
    codes, first_rows = hashed
    if column.null_count:
        codes[column.is_null().to_numpy(zero_copy_only=False)] = -1

    # The kernel ignores nulls, so a string's first row may be a null, for which Arrow would give None. The strings
    # are therefore decoded from the bytes, leniently, because the bytes under a null need not be valid UTF-8.
    starts = offsets[first_rows].tolist()
    ends = offsets[first_rows + 1].tolist()
    view = utf8.data
    strings = [str(view[start:end], "utf-8", "surrogateescape") for start, end in zip(starts, ends, strict=True)]
    return Coded(strings, codes)


def _values_and_codes(column: Any) -> tuple[list[Any], np.ndarray]:
    """Return the values of an Arrow dictionary column, and each row's code, which is -1 for a null."""
    import pyarrow as pa

    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks > 1:  # The chunks' own index type may be too narrow for all their values together.
            column = column.cast(pa.dictionary(pa.int32(), column.type.value_type, column.type.ordered))
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    dictionary = column.dictionary
    # `to_pylist` would turn timestamps into Python's datetimes, which can merge two instants (see `has_zone`).
    needs_pandas = is_pandas_type(dictionary.type) or pa.types.is_timestamp(dictionary.type)
    values = dictionary.to_pandas().tolist() if needs_pandas else dictionary.to_pylist()

    codes = column.indices
    if codes.type != pa.int32():
        codes = codes.cast(pa.int32())
    if codes.null_count:
        codes = codes.fill_null(-1)
    return values, codes.to_numpy()


def from_polars(column: Any, name: object) -> Cells:
    """Read a Polars column that is wrapped as a Narwhals series."""
    import narwhals as nw

    dtype = column.dtype
    if dtype.is_nested():
        raise _unusable_column(name, dtype)
    if dtype == nw.Unknown and hasattr(column.to_native().dtype, "ext_name"):  # It has an Arrow extension type.
        register_pandas_types()
        return from_arrow(column.to_arrow(), name)
    if dtype == nw.Datetime and dtype.time_zone:
        in_utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Plain(in_utc.to_numpy(), zone=dtype.time_zone)
    if dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return from_numpy(column.to_numpy(), name)
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        missing = column.is_null().to_numpy() if column.null_count() else None
        filled = column.fill_null(False if dtype == nw.Boolean else 0)
        return Plain(filled.to_numpy(), missing)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return from_numpy(objects(column.to_list()), name)
    if dtype == nw.String and len(column) >= _LONG_COLUMN and "pyarrow" in sys.modules:
        return from_arrow(column.to_arrow(), name)

    declared = dtype != nw.String
    ordered = dtype == nw.Enum
    values = list(dtype.categories) if ordered else column.unique().drop_nulls().to_list()
    if not values:  # Older versions of Narwhals have no empty Enum.
        return Coded([], np.full(len(column), -1), declared, ordered)
    # Polars stores an Enum as each row's position among its categories, and `to_physical` gives those positions.
    positions = column.cast(nw.Enum(values)).to_native().to_physical()
    codes = nw.from_native(positions, series_only=True).cast(nw.Int32).fill_null(-1)
    return Coded(values, codes.to_numpy(), declared, ordered)
