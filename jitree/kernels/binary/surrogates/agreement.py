"""Finding one column's best surrogate for a node's *primary* split, as rpart does.

The best surrogate is the test with the highest *agreement*, which is the weight that it sends the same way as the
primary split. Only the rows that have both columns' values count towards it.
"""

import numpy as np

from jitree.kernels.binary.categorical.totals import (
    MISSING_CATEGORY,
    CategoryScratch,
    read_categories,
    sort_listed,
    zeroed_totals,
)
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.thresholds import midpoint
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import BINNED, COARSE, MISSING
from jitree.kernels.table.sorting import MISSING_KEY, Sorter, sort_between, sort_key
from jitree.kernels.tree.nodes import SURROGATE_HEADER

LEFT, RIGHT, UNKNOWN = range(3)  # the values of `PrimarySplit.sides`
# The fields at the start of a surrogate's record, before its codes: see kernels/tree/nodes.py.
COLUMN, THRESHOLD, FLIPPED, AGREEMENT, N_LEFT, N_RIGHT = range(SURROGATE_HEADER)
FEWEST_ROWS = 2  # on each side of a cut, or one stray row would make a surrogate of any column


class PrimarySplit(Struct):
    sides: U8 = scratch_field("rows")  # which way each row goes; UNKNOWN if it lacks the value
    # a row's weight if it goes left, minus its weight if it goes right, else 0
    signed_weights: F64 = scratch_field("rows")
    tolerance: float  # agreements closer than this are tied


@inline
def _sort_known(node: Node, sorter: Sorter, column: int) -> int:
    """Sort the rows that have a value in the column, by their codes if those are exact. Return their number."""
    table = node.table
    keys = sorter.keys
    items = sorter.items
    rows = node.rows
    # Both loops are branch-free: every row is written, and the next row overwrites one whose value is missing.
    count = 0
    if len(table.codes) and not table.traits[column] & (COARSE | BINNED):
        codes = table.codes[column * table.column_step :]
        step = table.row_step
        for i in range(node.n):
            keys[count] = codes[rows[i] * step]
            items[count] = i
            count += keys[count] != MISSING
    else:
        for i in range(node.n):
            keys[count] = sort_key(cell(table.values, rows[i], column))
            items[count] = i
            count += keys[count] != MISSING_KEY
    sort_between(sorter, 0, count)
    return count


@inline
def _best_cut(primary: PrimarySplit, sorter: Sorter, count: int) -> tuple[float, int, bool]:
    """Sweep the `count` sorted rows for the cut with the highest agreement.

    Return that agreement, the place of the last row below the cut or -1 if there is no cut, and whether the cut is
    *flipped*, which means that the rows below it go right.
    """
    keys = sorter.keys
    items = sorter.items
    sides = primary.sides
    signed_weights = primary.signed_weights
    tolerance = primary.tolerance
    weight = 0.0  # of the rows that the primary split places
    n_placed = 0
    unflipped_agreement = 0.0  # the cut starts below every row, and so agrees on those that go right
    for place in range(count):
        signed_weight = signed_weights[items[place]]
        weight += abs(signed_weight)
        unflipped_agreement += max(-signed_weight, 0.0)
        n_placed += sides[items[place]] != UNKNOWN

    best_agreement = 0.0
    best_place = -1
    is_flipped = False
    n_below = 0
    for place in range(count - 1):
        unflipped_agreement += signed_weights[items[place]]
        n_below += sides[items[place]] != UNKNOWN
        agreement = max(unflipped_agreement, weight - unflipped_agreement)
        is_better_cut = agreement > best_agreement + tolerance and keys[place] != keys[place + 1]
        if is_better_cut and min(n_below, n_placed - n_below) >= FEWEST_ROWS:
            best_agreement = agreement
            best_place = place
            is_flipped = agreement > unflipped_agreement
    return best_agreement, best_place, is_flipped


@kernel
def surrogate_cut(node: Node, primary: PrimarySplit, sorter: Sorter, column: int, record: F64) -> float:
    """Write the record of a numeric column's best surrogate, and return its agreement. Return 0 if there is none."""
    count = _sort_known(node, sorter, column)
    agreement, place, is_flipped = _best_cut(primary, sorter, count)
    if place >= 0:
        below = cell(node.table.values, node.rows[sorter.items[place]], column)
        above = cell(node.table.values, node.rows[sorter.items[place + 1]], column)
        record[COLUMN] = column
        record[THRESHOLD] = midpoint(below, above)
        record[FLIPPED] = is_flipped
        record[N_LEFT] = 0
        record[N_RIGHT] = 0
    return agreement


@inline
def _total_sides(node: Node, primary: PrimarySplit, categories: CategoryScratch, column: int) -> int:
    """Total each category's weight on the left and on the right. List those that have any, and return their number."""
    of_row = read_categories(node, categories, column)
    listed = categories.listed
    totals = zeroed_totals(categories.totals, of_row, node.n)
    count = 0
    for i in range(node.n):
        category = of_row[i]
        if category > MISSING_CATEGORY and primary.sides[i] != UNKNOWN:
            # Branch-free: the category is always written to the list, but it is counted only if it is new.
            is_new = totals[2 * category + LEFT] + totals[2 * category + RIGHT] == 0
            listed[count] = category
            count += is_new
            totals[2 * category + primary.sides[i]] += abs(primary.signed_weights[i])
    return count


@inline
def _write_codes(categories: CategoryScratch, count: int, record: F64) -> None:
    """Write the codes of the listed categories that go left, then those that go right, and the number of each."""
    listed = categories.listed
    end = SURROGATE_HEADER
    for side in range(2):
        start = end
        for place in range(count):
            # Branch-free: every code is written, and the next overwrites one from the other side.
            record[end] = listed[place] - 1
            end += categories.sides[listed[place]] == side
        record[N_LEFT + side] = end - start


@kernel
def surrogate_subset(
    node: Node, primary: PrimarySplit, categories: CategoryScratch, sorter: Sorter, column: int, record: F64
) -> float:
    """Write the record of a categorical column's best surrogate, and return its agreement.

    Each category goes the way of most of its weight. An evenly split one goes the way of most of the whole column's
    weight, or right if that is even too.
    """
    count = _total_sides(node, primary, categories, column)
    totals = categories.totals
    listed = categories.listed
    sort_listed(listed, count, sorter)
    column_excess = 0.0  # an excess is the weight on the left less that on the right
    for place in range(count):
        column_excess += totals[2 * listed[place] + LEFT] - totals[2 * listed[place] + RIGHT]
    agreement = 0.0
    for place in range(count):
        category = listed[place]
        left, right = totals[2 * category + LEFT], totals[2 * category + RIGHT]
        excess = left - right if abs(left - right) > primary.tolerance else column_excess - primary.tolerance
        categories.sides[category] = LEFT if excess > 0 else RIGHT
        agreement += max(left, right)
    _write_codes(categories, count, record)
    record[COLUMN] = column
    record[THRESHOLD] = np.nan
    record[FLIPPED] = 0
    return agreement
