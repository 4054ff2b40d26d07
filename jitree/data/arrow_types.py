"""Periods and intervals, which pandas puts in Arrow and Parquet as extension types."""

from functools import cache
from typing import Any

import pandas as pd

_NAME = b"ARROW:extension:name"


@cache
def register_pandas_types() -> None:
    """Until pandas first converts such a column, Arrow reads a period as a bare integer."""
    import pyarrow as pa

    pa.array(pd.array([], "period[D]"))


def is_pandas_type(kind: Any) -> bool:
    return getattr(kind, "extension_name", "").startswith("pandas.")


def typed_columns(table: Any) -> list[Any]:
    """An Arrow table's columns, with pandas' types even if it was read before they were registered."""
    import pyarrow as pa

    if not any(field.metadata and _NAME in field.metadata for field in table.schema):
        return list(table.columns)
    register_pandas_types()
    kinds = pa.ipc.read_schema(table.schema.serialize()).types
    return [kind.wrap_array(c) if kind != c.type else c for c, kind in zip(table.columns, kinds, strict=True)]
