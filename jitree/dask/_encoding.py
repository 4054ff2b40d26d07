"""Encoding one partition without a warning, so that the caller can give one for all the partitions."""

from typing import Any

from jitree.data.findings import Findings
from jitree.data.schema import Encoded, Schema
from jitree.data.table import open_frame, open_table


def encode_partition(schema: Schema, X: Any, owner: str, findings: Findings) -> Encoded:
    """Return the encoded partition. X has all the training columns in their order, or only those that are read."""
    table = open_frame(X) or open_table(X)  # A frame may have no columns, if the model reads none.
    return schema.encode_table(table, owner, findings)
