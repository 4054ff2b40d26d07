"""Encoding one partition without a warning, so that the caller can give one for all the partitions."""

from typing import Any

from scipy import sparse

from jitree.data.findings import Findings
from jitree.data.schema import Encoded, Schema
from jitree.data.table import float_array, open_frame, open_table


def encode_partition(schema: Schema, X: Any, owner: str, findings: Findings) -> Encoded:
    """Return the encoded partition. X has all the training columns in their order, or only those that are read."""
    table = open_frame(X) or open_table(X)  # A frame may have no columns, if the model reads none.
    if sparse.issparse(X):
        return schema.encode_aligned(table, owner)
    if not schema.special and (numbers := table.numbers()) is not None:
        return float_array(numbers)
    positions = schema.read_positions if table.shape[1] == schema.n_columns else None
    return schema.encode_cells(table.columns(positions), table.shape[0], findings)
