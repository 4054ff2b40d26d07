"""What every search of categories starts from: each row's category, and totals for each category."""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import repeated, store
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import COARSE, MISSING
from jitree.kernels.table.sorting import Sorter, sort_between


class CategoryScratch(Struct):
    """Nothing in it outlasts a routine, and nothing needs cleaning: whoever uses an array first sets what it reads."""

    of_row: I32 = room("rows")  # from `read_categories`
    listed: I32 = room("categories")  # some categories, such as those in the node
    # Indexed by category:
    totals: F64 = room(2, "categories")
    places: I32 = room("categories")  # in `listed`, or in some order
    sides: I32 = room("categories")
    row_counts: I32 = room("categories")
    # For `lines`, in the order of `listed`: the categories, and the cut after each.
    weights: F64 = room("categories")
    residuals: F64 = room("categories")
    rows: F64 = room("categories")
    means: F64 = room("categories")
    left_weights: F64 = room("categories")
    left_residuals: F64 = room("categories")
    left_rows: F64 = room("categories")
    gains: F64 = room("categories")
    direction: F64 = room("sums")  # for `ordered`
    subset_sums: F64 = room("subset_sums")  # for `exhaustive`


@kernel
def read_categories(node: Node, categories: CategoryScratch, column: int) -> I32:
    """Each row's category code plus 1, or 0 if it is missing."""
    table = node.table
    found = categories.of_row
    rows = node.rows
    if len(table.codes) and not table.traits[column] & COARSE:
        codes = table.codes[column * table.column_step :]
        step = table.row_step
        for i in range(node.n):
            code = codes[rows[i] * step]
            found[i] = code * (code != MISSING)
    else:
        for i in range(node.n):
            value = cell(table.values, rows[i], column)
            found[i] = 0 if np.isnan(value) else int(value) + 1
    return found


@inline
def zeroed_totals(totals: F64, categories: I32, count: int) -> F64:
    """The totals, with zeros for these categories, which may repeat."""
    for i in range(count):
        store(totals, 2 * categories[i], repeated(0.0, np.float64, 2))
    return totals


@inline
def add_to_totals(totals: F64, listed: I32, count: int, category: int, weight: float, response: float) -> int:
    """Add a row. If it is its category's first, list that after the `count` others. Return how many are listed."""
    pair = totals[2 * category :]
    is_first = totals[2 * category] == 0
    listed[count] = category
    pair[0], pair[1] = pair[0] + weight, pair[1] + response
    return count + is_first


@inline
def sort_listed(listed: I32, count: int, sorter: Sorter) -> None:
    sorter.keys[:count] = listed
    sort_between(sorter, 0, count)
    listed[:count] = sorter.keys
