"""Settling, for all the partitions of a frame that is scored, the spellings that training left open.

If training had no date such as 25/03/2024, a table in memory shows by itself whether its days come first. Partitions
could each show something else, or nothing. So each gives a few texts, and all the texts together settle the column.
"""

from typing import Any

import dask
import numpy as np
import pandas as pd

from jitree.dask._cluster import new_key, tree_reduction
from jitree.dask._row_sample import witness_row
from jitree.data.cells import Cells, Coded, Plain, sample_of
from jitree.data.column import Column
from jitree.data.schema import Schema
from jitree.data.spelt_dates import DateSpelling
from jitree.data.spelt_numbers import NumberSpelling, split_number
from jitree.data.table import open_table

_CELLS_SEARCHED_FOR_UNITS = 256

Texts = list[dict[Any, str]]  # for each open column, one text for each thing that its texts show


def _is_open(column: Column) -> bool:
    spelling = column.spelling
    if isinstance(spelling, DateSpelling):
        return spelling.day_first is None and not spelling.is_given
    return isinstance(spelling, NumberSpelling) and not column.is_text  # Its cells may have any one unit.


def settled_schema(schema: Schema, X: Any) -> Any:
    """Return the delayed schema that X settles, or None if X has no text in a column whose spelling is open.

    X is a Dask frame with the columns of `schema.read_positions`.
    """
    labels = {
        position: label
        for position, label, dtype in zip(schema.read_positions, X.columns, X.dtypes, strict=True)
        if dtype.kind in "OU" and _is_open(schema.columns[position])
    }
    if not labels:
        return None
    texts = [dask.delayed(_telling_texts)(part) for part in X[list(labels.values())].to_delayed()]
    schema_task = dask.delayed(schema, name=new_key("schema"), traverse=False)
    return dask.delayed(_settled)(schema_task, list(labels), tree_reduction(_merged, texts))


def _telling_texts(frame: pd.DataFrame) -> Texts:
    if not len(frame):
        return [{} for _ in frame.columns]
    found = []
    for place, cells in enumerate(open_table(frame).columns()):
        row = witness_row(cells, "order")
        found.append(_texts_by_unit(cells) if row is None else {"order": str(frame.iloc[row, place])})
    return found


def _texts_by_unit(cells: Cells) -> dict[Any, str]:
    values = () if isinstance(cells, Plain) else sample_of(cells, _CELLS_SEARCHED_FOR_UNITS)
    numbers = {value: number for value in values if isinstance(value, str) and (number := split_number(value))}
    return {(number.affixes.currency, number.affixes.unit): text for text, number in numbers.items()}


def _merged(parts: list[Texts]) -> Texts:
    return [{shown: text for texts in own for shown, text in texts.items()} for own in zip(*parts, strict=True)]


def _settled(schema: Schema, positions: list[int], texts: Texts) -> Schema:
    columns = list(schema.columns)
    for position, own in zip(positions, texts, strict=True):
        columns[position] = columns[position].for_batch(Coded(list(own.values()), np.arange(len(own))))
    return schema.with_columns(columns)
