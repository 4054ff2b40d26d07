"""One column of any library's table, read into NumPy. Text is hashed once, in native code."""

import sys
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.data.arrow_types import is_pandas_type, register_pandas_types
from jitree.data.times import has_zone, is_duration, is_instant, is_time_of_day
from jitree.data.values import is_missing, is_number, native, objects, zone_name
from jitree.kernels.table.texts import distinct_texts

_LONG_COLUMN = 20_000  # rows; from here on, the quicker ways to hash text repay their setting up
_SAMPLE = 1000  # rows
_PANDAS_2 = pd.__version__.startswith("2.")
EXACT_IN_FLOAT32 = 2**24
EXACT_IN_FLOAT64 = 2**53


class Plain(NamedTuple):
    """Numbers, booleans, instants (UTC if `zone` is set) or durations, one for each row."""

    values: np.ndarray
    missing: np.ndarray | None = None  # for the dtypes that have no NaN or NaT
    zone: str | None = None


class Coded(NamedTuple):
    """Python values and each row's position among them, -1 if missing. Some may be unused, or missing themselves."""

    values: list[Any]
    codes: np.ndarray
    declared: bool = False  # the dtype says that these are categories
    ordered: bool = False

    def counts(self) -> np.ndarray:
        """Rows for each value."""
        return np.bincount(self.codes.astype(np.intp) + 1, minlength=len(self.values) + 1)[1:]

    def spread(self, table: Any, dtype: Any = np.float64) -> np.ndarray:
        """Each row's entry in `table`, which has one for each value; NaN where missing."""
        padded = np.full(len(self.values) + 1, np.nan, dtype)
        padded[:-1] = table
        return padded.take(self.codes, mode="wrap")


Cells = Plain | Coded


def fits_float32(values: np.ndarray) -> bool:
    """Whether float32 is known to hold these numbers exactly. Floats are judged by dtype alone."""
    if values.dtype.kind in "iu" and values.itemsize > 2:
        return values.size == 0 or (int(values.min()) >= -EXACT_IN_FLOAT32 and int(values.max()) <= EXACT_IN_FLOAT32)
    return values.itemsize <= 4


def as_coded(cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    codes, distinct = pd.factorize(cells.values)
    if cells.missing is not None:
        codes[cells.missing] = -1
    values = list(map(native, distinct)) if distinct.dtype.kind in "mM" else distinct.tolist()
    if cells.zone is not None:
        values = [value.tz_localize("UTC").tz_convert(cells.zone) for value in values]
    return Coded(values, codes)


def natural_kind(values: list[Any]) -> str:
    """What a column of Python objects holds: "number", "datetime", "duration", "clock" or "category"."""
    tests = {"number": is_number, "datetime": is_instant, "duration": is_duration, "clock": is_time_of_day}
    return next((kind for kind, test in tests.items() if all(map(test, values))), "category")


def present(cells: Coded) -> dict[Any, int]:
    """The values that occur, with their numbers of rows."""
    found: dict[Any, int] = {}
    for value, count in zip(cells.values, cells.counts().tolist(), strict=True):
        if count and not is_missing(value):
            found[value] = found.get(value, 0) + count
    return found


def _unusable(name: object, what: object) -> TypeError:
    return TypeError(f"Column {name!r} holds {what}; each argument must be a string, a number, a boolean or a date.")


def _factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if _PANDAS_2 and pd.api.types.infer_dtype(values, skipna=False) == "string" and "\0" in "".join(values):
        codes, distinct = pd.factorize(np.append(values, [None]))  # given only texts, it would end each at a NUL
        return codes[:-1], distinct
    return pd.factorize(values)


def _factorize_objects(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`pd.factorize`. Readers of files reuse one object for equal texts; then comparing addresses does most of it."""
    if len(values) < _LONG_COLUMN or len(set(map(id, values[:_SAMPLE]))) > 0.9 * _SAMPLE:
        return _factorize(values)
    by_address, addresses = pd.factorize(np.frombuffer(values.tobytes(), np.intp))
    example = np.empty(len(addresses), np.intp)
    example[by_address] = np.arange(len(values))
    codes, distinct = _factorize(values[example])
    return codes.take(by_address), distinct


def from_numpy(values: np.ndarray, name: object) -> Cells:
    kind = values.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    if kind in "mM" and np.datetime_data(values.dtype) not in {("s", 1), ("ms", 1), ("us", 1), ("ns", 1)}:
        finer = np.datetime_data(values.dtype)[0] in ("ms", "us", "ns", "ps", "fs", "as")
        return Plain(values.astype(f"{kind}8[{'ns' if finer else 's'}]"))
    if kind in "biufmM":
        return Plain(values)
    if kind == "O" and pd.api.types.infer_dtype(values, skipna=False) == "floating":
        numbers = values.astype(np.float64)
        if not np.isnan(numbers).all():  # which is how pandas 2 holds a column of text that is all missing
            return Plain(numbers)
    try:
        codes, distinct = _factorize_objects(values.astype(object, copy=False))
    except TypeError as error:
        raise _unusable(name, f"values that cannot be compared ({error})") from None
    if len(distinct) and has_zone(distinct[0]) and not isinstance(distinct[0], pd.Timestamp):
        return from_numpy(objects(pd.Timestamp(value) if has_zone(value) else value for value in values), name)
    return Coded(list(map(native, distinct)), codes)


def from_pandas(column: pd.Series, name: object) -> Cells:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(column.to_numpy(), name)
    array: Any = column.array
    if isinstance(dtype, pd.CategoricalDtype):
        values = dtype.categories.tolist()
        values = list(map(native, values)) if dtype.categories.dtype == object else values
        return Coded(values, array.codes, declared=True, ordered=bool(dtype.ordered))
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return from_arrow(array.__arrow_array__(), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Plain(array.tz_convert(None).to_numpy(), zone=zone_name(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return from_numpy(array.to_timestamp().to_numpy(), name)
    if isinstance(array, pd.arrays.FloatingArray):
        return Plain(array.to_numpy(array.dtype.numpy_dtype, na_value=np.nan))
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        return Plain(array.to_numpy(array.dtype.numpy_dtype, na_value=False), array.isna())
    return from_numpy(np.asarray(array), name)


def _from_arrow_text(column: Any) -> Coded | None:
    """A long string column, hashed by our kernel; None if it has too many different texts for that."""
    import pyarrow as pa

    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.cast(pa.large_string()).combine_chunks()
    _, offsets, data = column.buffers()
    width = np.dtype(np.int64 if pa.types.is_large_string(column.type) else np.int32)
    offsets = np.frombuffer(offsets, width, len(column) + 1, column.offset * width.itemsize)
    stored = np.frombuffer(data or b"", np.uint8)
    found = distinct_texts(stored, offsets)
    if found is None:
        return None
    codes, rows = found
    if column.null_count:
        codes[column.is_null().to_numpy(zero_copy_only=False)] = -1
    # From the bytes, because the first row with a text may be a null that hides it. A null may hide any bytes.
    spans = zip(offsets[rows].tolist(), offsets[rows + 1].tolist(), strict=True)
    view = stored.data
    return Coded([str(view[start:end], "utf-8", "surrogateescape") for start, end in spans], codes)


def from_arrow(column: Any, name: object) -> Cells:
    import pyarrow as pa
    import pyarrow.compute

    kind = column.type
    types = pa.types
    if is_pandas_type(kind):
        return from_pandas(column.to_pandas(), name)
    if types.is_run_end_encoded(kind):
        return from_arrow(pa.compute.run_end_decode(column), name)
    if types.is_nested(kind.value_type if types.is_dictionary(kind) else kind):
        raise _unusable(name, kind)
    if types.is_floating(kind) or types.is_duration(kind) or types.is_date(kind):
        return from_numpy(column.to_numpy(zero_copy_only=False), name)
    if types.is_timestamp(kind):
        return Plain(column.to_numpy(zero_copy_only=False), zone=kind.tz)
    if types.is_integer(kind) or types.is_boolean(kind):
        if not column.null_count:
            return Plain(column.to_numpy(zero_copy_only=False))
        filled = column.fill_null(pa.scalar(False).cast(kind))
        return Plain(filled.to_numpy(zero_copy_only=False), column.is_null().to_numpy(zero_copy_only=False))
    if types.is_null(kind) or isinstance(kind, pa.BaseExtensionType):
        return from_numpy(objects(column.to_pylist()), name)
    is_long_text = len(column) >= _LONG_COLUMN and (types.is_string(kind) or types.is_large_string(kind))
    if is_long_text and (text := _from_arrow_text(column)) is not None:
        return text
    if types.is_dictionary(kind):
        return Coded(*_dictionary(column), declared=True, ordered=kind.ordered)
    if types.is_decimal(kind) and kind.bit_width < 128:  # Arrow cannot hash these
        column = column.cast(pa.decimal128(kind.precision, kind.scale))
    return Coded(*_dictionary(column.dictionary_encode()))


def _dictionary(column: Any) -> tuple[list[Any], np.ndarray]:
    """An Arrow dictionary column's values and codes."""
    import pyarrow as pa

    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks > 1:  # the chunks' own codes may be too narrow for all their values together
            column = column.cast(pa.dictionary(pa.int32(), column.type.value_type, column.type.ordered))
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    codes = column.indices.cast(pa.int32())
    values = column.dictionary
    for_pandas = is_pandas_type(values.type) or pa.types.is_timestamp(values.type)  # see has_zone
    listed = values.to_pandas().tolist() if for_pandas else values.to_pylist()
    return listed, (codes.fill_null(-1) if codes.null_count else codes).to_numpy()


def from_polars(column: Any, name: object) -> Cells:
    import narwhals as nw

    dtype = column.dtype
    if dtype.is_nested():
        raise _unusable(name, dtype)
    if dtype == nw.Unknown and hasattr(column.to_native().dtype, "ext_name"):
        register_pandas_types()
        return from_arrow(column.to_arrow(), name)
    if dtype == nw.Datetime and dtype.time_zone:
        naive = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Plain(naive.to_numpy(), zone=dtype.time_zone)
    if dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return from_numpy(column.to_numpy(), name)
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        missing = column.is_null().to_numpy() if column.null_count() else None
        return Plain(column.fill_null(False if dtype == nw.Boolean else 0).to_numpy(), missing)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return from_numpy(objects(column.to_list()), name)
    if dtype == nw.String and len(column) >= _LONG_COLUMN and "pyarrow" in sys.modules:
        return from_arrow(column.to_arrow(), name)
    ordered = dtype == nw.Enum
    values = list(dtype.categories) if ordered else column.unique().drop_nulls().to_list()
    if not values:  # older Narwhals has no empty Enum
        return Coded([], np.full(len(column), -1), dtype != nw.String, ordered)
    codes = nw.from_native(column.cast(nw.Enum(values)).to_native().to_physical(), series_only=True)
    return Coded(values, codes.cast(nw.Int32).fill_null(-1).to_numpy(), dtype != nw.String, ordered)
