"""Reading an encoded table of inputs, dense or sparse: finding a column, and choosing the rows and values to show."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data.schema import Encoded
from jitree.model.fitted import FittedModel

MOST_CATEGORIES = 20  # A chart shows no more than this many of one column's categories.
MOST_CELLS = 1 << 22  # A dense table that is made in order to be scored holds about this many numbers at most.


def position_of(model: FittedModel, column: Any) -> int:
    """Return the position of an input that the user gave by its label, its name as text, or else its position."""
    labels = [known.name for known in model.schema.columns]
    spellings: list[Any] = [column, *model.schema.spelt_as_trained([column])]
    for spelling in spellings:
        for names in (labels, model.schema.names):
            if spelling in names:
                return names.index(spelling)
    if isinstance(column, Integral) and 0 <= int(column) < len(labels):
        return int(column)
    raise ValueError(f"The model has no column {column!r}; it has {', '.join(model.schema.names[:20])}.")


def input_groups(model: FittedModel, column_groups: Mapping[Any, Any] | None) -> tuple[np.ndarray, pd.Index]:
    """Return each input's group, and the groups' labels.

    An input that `column_groups` does not list is a group by itself. Groups are in the order of their first inputs.
    """
    labels = model.schema.index.tolist()
    first_in_group = np.arange(model.schema.n_columns)
    already_grouped = set[int]()
    for name, columns in (column_groups or {}).items():
        if isinstance(columns, str):
            columns = [columns]
        positions = {position_of(model, column) for column in columns}
        if not positions or positions & already_grouped:
            raise ValueError(f"column_groups[{name!r}] must list some columns, and none that another group has.")
        first = min(positions)
        first_in_group[list(positions)] = first
        labels[first] = name
        already_grouped |= positions
    firsts, groups = np.unique(first_in_group, return_inverse=True)
    group_labels = pd.Index([labels[first] for first in firsts], name="column", tupleize_cols=False)
    return groups.astype(np.int32), group_labels


def column_values(inputs: Encoded, position: int) -> np.ndarray:
    """Return one column as a dense vector of float64."""
    table: Any = inputs
    values = table.tocsc()[:, [position]].toarray() if sparse.issparse(table) else table[:, position]
    return np.asarray(values, np.float64).ravel()


def sample_rows(inputs: Encoded, most_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a dense copy of some random rows, the same ones at every call, and their positions in ascending order."""
    table: Any = inputs
    n_rows, n_columns = table.shape
    n_sampled = min(most_rows, max(MOST_CELLS // n_columns, 1), n_rows)
    rows = np.sort(np.random.default_rng(0).choice(n_rows, n_sampled, replace=False))
    sample = table.tocsr()[rows].toarray() if sparse.issparse(table) else table[rows]
    return np.array(sample, np.float64), rows


def commonest_codes(values: np.ndarray, most_categories: int = MOST_CATEGORIES) -> np.ndarray:
    """Return the codes of a column's commonest categories, in ascending order of code."""
    codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    commonest_first = np.argsort(-counts, kind="stable")
    return np.sort(codes[commonest_first[:most_categories]])
