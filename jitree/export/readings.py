"""`columns_` in words, for a notebook and for the report: how each input column is read, and why."""

from typing import NamedTuple

from jitree.data.overview import columns_table
from jitree.model.fitted import FittedModel

# The order in which columns are listed.
DECIDED = 0  # The fit took it for something that its dtype does not say.
UNTESTED = 1
PLAIN = 2

_MOST_FEATURES = 5  # that are named for one column


class Reading(NamedTuple):
    rank: int
    read_as: str
    why: str


def type_name(column_type: str) -> str:
    return "ignored" if column_type == "ignore" else column_type


def _gives(features: list[str]) -> str:
    n_more = len(features) - _MOST_FEATURES
    ending = f", and {n_more} more" if n_more > 0 else ""
    return f"it gives {', '.join(features[:_MOST_FEATURES])}{ending}" if features else ""


def readings(model: FittedModel) -> list[Reading]:
    """Return the reading of each input column."""
    schema = model.schema
    overview = columns_table(model.features, model.offset.feature if model.offset else None)
    found = []
    for name, column, row in zip(schema.names, schema.columns, overview.itertuples(), strict=True):
        read_as = type_name(row.type) + (f", as {row.spelling}" if row.spelling else "")
        derived = [feature for feature in row.features if feature != name]
        why = "; ".join(filter(None, [row.reason, _gives(derived)]))
        rank = DECIDED if column.reason or derived else UNTESTED if column.is_forgotten else PLAIN
        found.append(Reading(rank, read_as, why))
    return found
