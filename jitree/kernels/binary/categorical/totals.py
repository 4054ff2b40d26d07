"""What every search of categories starts from: each row's category, and totals for each category."""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import broadcast, store
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import COARSE, MISSING
from jitree.kernels.table.sorting import Sorter, sort_between

MISSING_CATEGORY = 0  # stands for missing values; any other category is its code plus 1


class CategoryScratch(Struct):
    """Scratch for one routine at a time. Nothing is cleared afterwards, so a routine first sets what it reads."""

    of_row: I32 = scratch_field("rows")  # each row's category, from `read_categories`
    listed: I32 = scratch_field("categories")  # a list of categories, usually those that are present in the node

    # Indexed by category.
    totals: F64 = scratch_field(2, "categories")  # a pair of sums, usually the weight and the weighted response
    places: I32 = scratch_field("categories")  # where the category is in `listed`, or in some other order or table
    sides: I32 = scratch_field("categories")  # 0 if it goes left, and 1 if it goes right
    row_counts: I32 = scratch_field("categories")

    # Indexed by line, which is a place in `listed`: see `lines`. The first four describe the line's category.
    weights: F64 = scratch_field("categories")
    residuals: F64 = scratch_field("categories")
    rows: F64 = scratch_field("categories")  # the number of rows, as `count_rows` gives it
    means: F64 = scratch_field("categories")  # the mean response, by which the categories are put in order
    # The next four describe the cut just after the category in that order: its left side's totals, and its gain.
    left_weights: F64 = scratch_field("categories")
    left_residuals: F64 = scratch_field("categories")
    left_rows: F64 = scratch_field("categories")
    gains: F64 = scratch_field("categories")

    direction: F64 = scratch_field("sums")  # the principal component that `ordered` projects on
    subset_sums: F64 = scratch_field("subset_sums")  # the tables of `exhaustive`


@kernel
def read_categories(node: Node, categories: CategoryScratch, column: int) -> I32:
    """Fill in and return `categories.of_row`: each row's category code plus 1, or 0 if it is missing."""
    table = node.table
    of_row = categories.of_row
    rows = node.rows
    if len(table.codes) and not table.traits[column] & COARSE:
        codes = table.codes[column * table.column_step :]
        step = table.row_step
        for i in range(node.n):
            code = codes[rows[i] * step]  # the coded table has the 1 added already
            of_row[i] = code * (code != MISSING)  # branch-free: a missing value gives 0
    else:
        for i in range(node.n):
            value = cell(table.values, rows[i], column)
            of_row[i] = MISSING_CATEGORY if np.isnan(value) else int(value) + 1
    return of_row


@inline
def zeroed_totals(totals: F64, to_clear: I32, count: int) -> F64:
    """Clear the totals of the first `count` categories in `to_clear`, which may repeat, and return all the totals."""
    for i in range(count):
        store(totals, 2 * to_clear[i], broadcast(0.0, np.float64, 2))
    return totals


@inline
def add_to_totals(totals: F64, listed: I32, count: int, category: int, weight: float, response: float) -> int:
    """Add a row to its category's totals. List the category, after the `count` others, if this is its first row.

    Return how many are then listed. This is branch-free: the category is always written, but counted only if it is new.
    """
    pair = totals[2 * category :]
    is_new = pair[0] == 0
    listed[count] = category
    pair[0], pair[1] = pair[0] + weight, pair[1] + response
    return count + is_new


@inline
def sort_listed(listed: I32, count: int, sorter: Sorter) -> None:
    """Put the first `count` listed categories in ascending order."""
    sorter.keys[:count] = listed
    sort_between(sorter, 0, count)
    listed[:count] = sorter.keys
