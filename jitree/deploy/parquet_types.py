"""Parquet columns whose types Arrow's reading leaves unsettled."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from pyarrow import compute

from jitree.data.limits import examples

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,9}")


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def key_type(values: Iterable[str | None]) -> pa.DataType:
    """A partition key is an integer only if that gives every value back as it was written."""
    texts = {value for value in values if value is not None}
    is_integer = texts and all(_PLAIN_INTEGER.fullmatch(text) and abs(int(text)) < 2**31 for text in texts)
    return pa.int32() if is_integer else pa.string()


def _widened(kind: pa.DataType) -> pa.DataType:
    """A dictionary column's codes may be too narrow for the categories of several files together."""
    return pa.dictionary(pa.int32(), kind.value_type, kind.ordered) if pa.types.is_dictionary(kind) else kind


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type of the values, however they are laid out."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    layouts = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return next((plain for view, plain in layouts.items() if kind == view), kind)


def common_field(fields: list[pa.Field]) -> pa.Field:
    """One column's field for all its files. It stays categorical only if it is in every one."""
    widened = [field.with_type(_widened(field.type)) for field in fields]
    plain = [field.with_type(_plain(field.type)).remove_metadata() for field in fields]
    for candidates in (widened, plain):
        try:
            return pa.unify_schemas([pa.schema([each]) for each in candidates], promote_options="permissive").field(0)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            continue
    kinds = examples(dict.fromkeys(str(field.type) for field in fields))
    raise ValueError(f"The kept column {fields[0].name!r} differs in type between files, and no type holds {kinds}.")


def overflows(fine: pa.Array, coarse: pa.Array) -> bool:
    """Whether INT96 timestamps wrapped round when read in nanoseconds, given their reading in microseconds.

    That reading is itself wrong for times before 1970 from older pyarrow. But a wrap leaves stray nanoseconds.
    """
    nanoseconds, microseconds = (compute.drop_null(times).cast(pa.int64()).to_numpy() for times in (fine, coarse))
    return bool(np.any((nanoseconds // 1000 != microseconds) & (nanoseconds % 1000 != 0)))


def decoded_intervals(column: pa.Array) -> pa.Array:
    """Parquet's INTERVAL, which DuckDB writes: months, days and milliseconds, in four bytes each."""
    stored = np.frombuffer(column.buffers()[1], "<i4", 3 * (column.offset + len(column))).reshape(-1, 3)
    parts = np.rec.fromarrays([*stored.T[:2], stored[:, 2].astype(np.int64) * 10**6])
    buffers = [column.buffers()[0], pa.py_buffer(parts.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(column), buffers, offset=column.offset)
