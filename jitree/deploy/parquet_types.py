"""Settling the column types that Arrow leaves open: partition keys, types that differ between files, and times."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from pyarrow import compute

from jitree.data.limits import examples

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,9}")  # Up to ten digits, with no plus sign or leading zero.
_NANOSECONDS_PER_MILLISECOND = 10**6


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def key_type(values: Iterable[str | None]) -> pa.DataType:
    """Return a partition key's type. It is an integer only if that gives every value back as it was written."""
    texts = {value for value in values if value is not None}
    is_integer = texts and all(_PLAIN_INTEGER.fullmatch(text) and abs(int(text)) < 2**31 for text in texts)
    return pa.int32() if is_integer else pa.string()


def _widened(kind: pa.DataType) -> pa.DataType:
    """Give a dictionary type int32 codes. Its own may be too narrow for several files' categories together."""
    return pa.dictionary(pa.int32(), kind.value_type, kind.ordered) if pa.types.is_dictionary(kind) else kind


def _plain(kind: pa.DataType) -> pa.DataType:
    """Return the type of the values themselves, without a dictionary or a view layout."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if kind == pa.string_view():
        return pa.large_string()
    if kind == pa.binary_view():
        return pa.large_binary()
    return kind


def common_field(fields: list[pa.Field]) -> pa.Field:
    """Unify one column's fields from all the files. It stays categorical only if it is so in every file."""
    widened = [field.with_type(_widened(field.type)) for field in fields]
    plain = [field.with_type(_plain(field.type)).remove_metadata() for field in fields]
    for candidates in (widened, plain):
        schemas = [pa.schema([field]) for field in candidates]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive").field(0)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            continue
    kinds = examples(dict.fromkeys(str(field.type) for field in fields))
    raise ValueError(f"The kept column {fields[0].name!r} differs in type between files, and no type holds {kinds}.")


def overflows(fine: pa.Array, coarse: pa.Array) -> bool:
    """Return whether INT96 timestamps wrapped round when read in nanoseconds, given their reading in microseconds.

    The two readings also differ when older pyarrow misreads a time before 1970 in microseconds. So a difference counts
    only if it comes with the stray nanoseconds that a wrap leaves.
    """
    nanoseconds = compute.drop_null(fine).cast(pa.int64()).to_numpy()
    microseconds = compute.drop_null(coarse).cast(pa.int64()).to_numpy()
    differs = nanoseconds // 1000 != microseconds
    has_stray_nanoseconds = nanoseconds % 1000 != 0
    return bool(np.any(differs & has_stray_nanoseconds))


def decoded_intervals(column: pa.Array) -> pa.Array:
    """Decode Parquet's INTERVAL, which DuckDB writes: months, days and milliseconds, in four bytes each."""
    validity, data = column.buffers()[:2]
    n_stored = column.offset + len(column)
    months, days, milliseconds = np.frombuffer(data, "<i4", 3 * n_stored).reshape(-1, 3).T
    nanoseconds = milliseconds.astype(np.int64) * _NANOSECONDS_PER_MILLISECOND
    intervals = np.rec.fromarrays([months, days, nanoseconds])
    buffers = [validity, pa.py_buffer(intervals.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(column), buffers, offset=column.offset)
