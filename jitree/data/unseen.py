"""Chooses the code of a category that training never saw, so that it does not inherit what a gap means.

In a column that had no gaps, trees have learnt nothing of missing values, and a new category can be one. Otherwise it
gets the code after the last category. No training row has that code, so each test treats it as it does any category
that the node lacked. The learners see to it that those do not simply follow the missing values.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from jitree.data.column import Column
from jitree.data.schema import Encoded, Schema


def with_unseen_code(column: Column, codes: np.ndarray | None, is_cut: bool = False) -> Column:
    """Return a column with its `unseen_code`, given its encoded training values.

    Where trees cut the codes in order, a code after the last would be an extreme. The median is used instead.
    """
    if codes is None or not column.is_coded:
        return column
    is_gap = np.isnan(codes)
    if is_gap.all() or not is_gap.any():
        return column
    code = np.quantile(codes[~is_gap], 0.5, method="lower") if is_cut else len(column.categories)
    return replace(column, unseen_code=int(code))


def with_unseen_codes(schema: Schema, inputs: Encoded, cut: Collection[int] = ()) -> Schema:
    """Do the same for each column of a training table. `cut` has the positions of those that are cut in order."""
    changed = {}
    for position, column in schema.special.items():
        coded = with_unseen_code(column, inputs[:, position], position in cut)
        if coded is not column:
            changed[position] = coded
    if not changed:
        return schema
    return schema.with_columns([changed.get(position, column) for position, column in enumerate(schema.columns)])


def ordered_positions(schema: Schema) -> set[int]:
    return {position for position, column in schema.special.items() if column.kind == "ordered"}
