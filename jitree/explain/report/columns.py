"""The report's section on the input columns: how the model read each one, and a summary of its values."""

from typing import Any

import numpy as np

from jitree.data.column import Column
from jitree.explain.inputs import column_values
from jitree.explain.report.layout import omitted_columns_note
from jitree.export.conditions import category_name, readable
from jitree.export.describe import counted
from jitree.export.markup import Markup, joined
from jitree.export.readings import DECIDED, readings
from jitree.export.summary import note, section, table
from jitree.model.fitted import FittedModel

_MOST_COLUMNS = 200
_MOST_LEVELS = 8  # An ordered column with more levels shows only its first four and last two.
_MOST_CATEGORIES = 4


def _range_summary(column: Column, known: np.ndarray) -> str:
    """Give the range and the median of numbers, dates or durations."""
    landmarks = np.sort(known)[[0, (len(known) - 1) // 2, -1]].tolist()
    # Numbers are rounded for reading, unless that makes two different ones look the same.
    can_round = column.kind == "number" and len(set(map(readable, landmarks))) == len(set(landmarks))
    low, median, high = map(readable if can_round else column.format, landmarks)
    if known.min() == known.max():
        return f"always {low}"
    return f"{low} to {high}; median {median}"


def _order_summary(column: Column) -> str:
    levels = [category_name(column, code) for code in range(len(column.categories))]
    if len(levels) > _MOST_LEVELS:
        levels = [*levels[:4], "…", *levels[-2:]]
    return " < ".join(levels)


def _category_summary(column: Column, known: np.ndarray) -> str:
    """Give the number of categories, and the shares of the commonest."""
    counts = np.bincount(known.astype(np.intp))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES].tolist()
    shares = [f"{category_name(column, code)} {counts[code] / len(known):.0%}" for code in commonest if counts[code]]
    n_categories = len(column.categories)
    if n_categories > len(shares):
        shares.append("…")
    return f"{counted(n_categories, 'value', 'values')}: {', '.join(shares)}"


def _summary(column: Column, known: np.ndarray) -> str:
    """Summarise a column in a few words, given its encoded values that are not missing."""
    if not len(known):
        return "none"
    if column.kind == "text":
        return counted(len(np.unique(known)), "text", "different texts")
    if not column.is_coded:
        return _range_summary(column, known)
    if column.kind == "ordered":
        return _order_summary(column)
    return _category_summary(column, known)


def _missing_and_values(column: Column, values: np.ndarray) -> tuple[str, str]:
    """Count the missing cells and summarise the rest. Of a column that the model does not read, nothing is shown."""
    if not column.is_read:
        return "", ""
    known = values[~np.isnan(values)]
    n_missing = len(values) - len(known)
    return f"{n_missing:,}" if n_missing else "", _summary(column, known)


def columns_section(model: FittedModel, inputs: Any, by_importance: np.ndarray) -> Markup:
    """List the inputs about which the fit decided something, and then the most important others, in the table's order.

    `by_importance` has every position, the best first.
    """
    by_position = readings(model)
    shown = sorted(by_importance.tolist(), key=lambda position: by_position[position].rank != DECIDED)[:_MOST_COLUMNS]
    rows = []
    for position in sorted(shown, key=lambda position: (by_position[position].rank, position)):
        _, read_as, why = by_position[position]
        missing, values = _missing_and_values(model.schema.columns[position], column_values(inputs, position))
        rows.append([model.schema.names[position], read_as, missing, joined([values, note(why)]) if why else values])
    listing = table(rows, ["Column", "Read as", "Missing", "Values"])
    return section("Columns as understood", listing, *omitted_columns_note(len(by_importance), _MOST_COLUMNS))
