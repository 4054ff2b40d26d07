"""Builds `columns_`, the table of what a fit decided about each input column, and why."""

import pandas as pd

from jitree.data.column import Column
from jitree.data.features import FeatureMap

_TYPES = {"datetime": "date", "ignored": "ignore"}  # where `column_types` has another word than the kind
_FORGOTTEN = "no tree tests it, so its values were not kept"
_OFFSET = "it is the offset"


def type_of(column: Column) -> str:
    if column.kind == "datetime" and not column.has_calendar:
        return "instant"
    return _TYPES.get(column.kind, column.kind)


def _spelling(column: Column) -> str:
    """Return an example of how the column's text is written. It is empty for no text, or only categories' names."""
    if not column.is_text:
        return ""
    if column.spelling:
        return str(column.spelling)
    if column.is_coded:
        return "true, false"
    return "14:30" if column.clock else "1:30:00"


def _reason(column: Column) -> str:
    return "; ".join(filter(None, [column.reason, _FORGOTTEN if column.is_forgotten else ""]))


def columns_table(features: FeatureMap, offset: int | None = None) -> pd.DataFrame:
    """`offset` is the feature that boosted trees add to their margins, if any."""
    inputs = features.inputs
    names: list[list[str]] = [[] for _ in range(inputs.n_columns)]
    for feature, name in zip(features, features.names(inputs.names), strict=True):
        for source in feature.sources:
            names[source].append(name)
    reasons = list(map(_reason, inputs.columns))
    if offset is not None:
        reasons[features[offset].sources[0]] = _OFFSET
    table = {
        "type": list(map(type_of, inputs.columns)),
        "spelling": list(map(_spelling, inputs.columns)),
        "features": names,
        "reason": reasons,
    }
    return pd.DataFrame(table, inputs.index)
