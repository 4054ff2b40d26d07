"""Support for pandas' periods and intervals, which it stores in Arrow and Parquet as extension types."""

from functools import cache
from typing import Any

import pandas as pd

# Arrow reads a column of an unregistered extension type as its storage type, and keeps the name under this key.
_EXTENSION_NAME_KEY = b"ARROW:extension:name"


@cache
def register_pandas_types() -> None:
    """Make pandas register its extension types with Arrow, which would otherwise read a period as a bare integer.

    pandas registers them when it first converts such a column, so this converts an empty one.
    """
    import pyarrow as pa

    pa.array(pd.array([], "period[D]"))


def is_pandas_type(arrow_type: Any) -> bool:
    return getattr(arrow_type, "extension_name", "").startswith("pandas.")


def typed_columns(table: Any) -> list[Any]:
    """Return an Arrow table's columns, with pandas' types restored if it was read before they were registered."""
    import pyarrow as pa

    if not any(field.metadata and _EXTENSION_NAME_KEY in field.metadata for field in table.schema):
        return list(table.columns)
    register_pandas_types()
    # Writing the schema and reading it back makes Arrow look the extension names up again.
    arrow_types = pa.ipc.read_schema(table.schema.serialize()).types
    return [
        arrow_type.wrap_array(column) if arrow_type != column.type else column
        for column, arrow_type in zip(table.columns, arrow_types, strict=True)
    ]
