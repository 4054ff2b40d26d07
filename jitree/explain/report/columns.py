"""The columns, as the model understood them."""

from typing import Any

import numpy as np

from jitree.data.column import Column
from jitree.explain import dependence
from jitree.explain.report.effects import left_out
from jitree.export.conditions import category_name, readable
from jitree.export.describe import counted
from jitree.export.markup import Markup
from jitree.export.summary import KINDS, section, table
from jitree.model.fitted import FittedModel

_MOST_COLUMNS = 200


def _values(column: Column, known: np.ndarray) -> str:
    if not len(known):
        return "none"
    if not column.is_coded:
        landmarks = np.sort(known)[[0, (len(known) - 1) // 2, -1]].tolist()
        is_short = column.kind == "number" and len(set(map(readable, landmarks))) == len(set(landmarks))
        low, middle, high = map(readable if is_short else column.format, landmarks)
        return f"{low} to {high}; median {middle}" if known.min() < known.max() else f"always {low}"
    if column.kind == "ordered":
        levels = [category_name(column, code) for code in range(len(column.categories))]
        return " < ".join(levels if len(levels) <= 8 else [*levels[:4], "…", *levels[-2:]])
    counts = np.bincount(known.astype(np.intp))
    commonest = [code for code in np.argsort(-counts, kind="stable")[:4].tolist() if counts[code]]
    shares = [f"{category_name(column, code)} {counts[code] / len(known):.0%}" for code in commonest]
    n_categories = len(column.categories)
    return f"{counted(n_categories, 'value', 'values')}: {', '.join(shares)}{', …' * (n_categories > len(shares))}"


def columns_section(model: FittedModel, X: Any, ranked: np.ndarray) -> Markup:
    rows = []
    for position in np.sort(ranked[:_MOST_COLUMNS]):
        column = model.schema.columns[position]
        values = dependence.values_of(X, position)
        known = values[~np.isnan(values)]
        missing = f"{len(values) - len(known):,}" if len(known) < len(values) else ""
        rows.append([model.schema.names[position], KINDS[column.kind], missing, _values(column, known)])
    listing = table(rows, ["Column", "Read as", "Missing", "Values"])
    return section("Columns as understood", listing, *left_out(len(ranked), _MOST_COLUMNS))
