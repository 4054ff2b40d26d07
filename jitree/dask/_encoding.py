"""Encoding one partition without a warning, so that the caller can give one for all the partitions."""

from typing import Any

from jitree.data.features import FeatureMap
from jitree.data.findings import Findings
from jitree.data.schema import Encoded
from jitree.data.table import open_frame, open_table


def encode_partition(features: FeatureMap, X: Any, owner: str, findings: Findings) -> tuple[FeatureMap, Encoded]:
    """Return the feature map with the partition's texts, and the partition's inputs.

    X has all the training columns in their order, or only those that are read.
    """
    schema = features.inputs
    table = open_frame(X) or open_table(X)  # A frame may have no columns, if the model reads none.
    if features.text_columns:
        return features.read_cells(schema.cells_to_read(table), table.shape[0], findings)
    return features, schema.encode_table(table, owner, findings)
