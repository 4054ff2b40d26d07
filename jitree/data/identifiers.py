"""Finds the columns that only tell the rows apart. A tree would memorise them, or learn how the file was sorted."""

import re
from collections.abc import Hashable
from functools import lru_cache

import numpy as np
import pandas as pd

from jitree.data.evidence import Evidence
from jitree.data.folding import trimmed

_ID_NAME = re.compile(
    r"(?i:"  # In this group, letter case is ignored.
    r"unnamed: ?\d+(_level_\d)?|__index_level_\d+__|\.\.\.1|level_0"  # a saved index: "Unnamed: 0", or R's "...1"
    r"|(.*[-_ .])?(id|uid|uuid|guid|key|pk)|id[-_ ].*"  # "id", "customer_id", "order key" and "id_client"
    r"|index|idx|rowid|rownames?"
    r"|(row|record|rec|line|serial|seq|sequence|obs|observation|entry|item|sample|case|s|sl|sr|lfd)"  # one of these,
    r"\.?[-_ ]?(no|nr|num|number|index|idx|#)\.?"  # and then one of these: "row_number", "S.No." and "Lfd. Nr."
    r"|row|record|obs|serial|no\.?|nr\.?|n[°º]|#|№"
    r")"
    r"|.*[a-z](Id|ID)"  # "PassengerId" and "userID", but not "paid"
    r"|.*(编号|序号|行号|番号|[^\x00-\x7f](ID|id))"  # Chinese and Japanese names, such as "客户编号" and "用户ID"
    r"|"  # the empty name
)
# A column that counts the rows may be a true axis: a time, or a variable of a formula.
# This finds a word of time anywhere in a name ("fiscal_year"), or a whole name such as "x", "x1" or "feature_0".
_AXIS_NAME = re.compile(
    r"(?i)(year|quarter|month|week|day|date|hour|minute|second|time|period|step|epoch|cycle|round|age|trend|rank"
    r"|jahr|monat|tag|jour|année|año|día|年|月|日|天|周)|^([a-z]|col|column|feature|var)_?\d*$"
)
FEWEST_ROWS = 20  # With fewer, it is no surprise if all the values differ.
_FEWEST_NAMED_ROWS = 5  # The same, for a column that is named as an id.
_NEARLY_ALL = 0.9  # A few rows may repeat, as after a join.

# These are the reasons that `columns_` gives for ignoring a column.
IDENTIFIER = "an identifier: nearly every row has a value of its own"
COUNTER = "it counts the rows, which are sorted by class"


@lru_cache(maxsize=1 << 16)
def is_id_name(label: Hashable) -> bool:
    return isinstance(label, str) and bool(_ID_NAME.fullmatch(trimmed(label)))


def are_ids(label: Hashable, n_distinct: int, n_cells: int) -> bool:
    """Return whether a column of text is an id, by its numbers of different values and of cells not missing."""
    fewest = _FEWEST_NAMED_ROWS if is_id_name(label) else FEWEST_ROWS
    return n_cells >= fewest and n_distinct >= _NEARLY_ALL * n_cells


def are_id_numbers(label: Hashable, values: np.ndarray) -> bool:
    """Return whether a column of numbers is an id. Measurements may all differ too, so its name must say so."""
    if not is_id_name(label):
        return False
    known = values[values == values]  # without NaN
    is_whole = known.dtype.kind != "f" or bool((known == np.floor(known)).all())
    return is_whole and are_ids(label, len(pd.unique(known)), len(known))


def counts_sorted_rows(label: Hashable, values: np.ndarray, evidence: Evidence | None) -> bool:
    """Return whether a column of another name runs 0, 1, 2... or 1, 2, 3... down rows that are sorted by class."""
    if len(values) < FEWEST_ROWS or values[0] not in (0, 1) or values[1] != values[0] + 1:
        return False
    if not isinstance(label, str) or _AXIS_NAME.search(trimmed(label)):
        return False
    known = values[values == values]  # without NaN
    return bool((np.diff(known) == 1).all()) and evidence is not None and evidence.is_sorted_by_class
