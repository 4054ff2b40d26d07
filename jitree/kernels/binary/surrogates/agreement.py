"""For one column, the test that best mimics a split: the one that sends most weight the same way, as in rpart."""

import numpy as np

from jitree.kernels.binary.categorical.totals import CategoryScratch, read_categories, sort_listed, zeroed_totals
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.thresholds import midpoint
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import BINNED, COARSE, MISSING
from jitree.kernels.table.sorting import MISSING_KEY, Sorter, sort_between, sort_key
from jitree.kernels.tree.nodes import SURROGATE_HEADER

LEFT, RIGHT, UNKNOWN = range(3)
FEWEST_ROWS = 2  # on each side of a cut, or one stray row would make a surrogate of any column


class PrimarySplit(Struct):
    sides: U8 = room("rows")
    leans: F64 = room("rows")  # a row's weight if it goes left, minus its weight if it goes right, else 0
    tolerance: float  # agreements closer than this are tied


@inline
def _sort_known(node: Node, sorter: Sorter, column: int) -> int:
    """Sort the rows that have a value, by their codes where those are exact. Return their number."""
    table = node.table
    keys = sorter.keys
    items = sorter.items
    rows = node.rows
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


@kernel
def surrogate_cut(node: Node, primary: PrimarySplit, sorter: Sorter, column: int, record: F64) -> float:
    """Write the surrogate, in the format of kernels/tree/nodes.py. Return the weight that it sends the right way."""
    count = _sort_known(node, sorter, column)
    keys = sorter.keys
    items = sorter.items
    sides = primary.sides
    leans = primary.leans
    tolerance = primary.tolerance
    weight, straight, n_placed = 0.0, 0.0, 0  # `straight` agrees when values below the cut go left
    for j in range(count):
        lean = leans[items[j]]
        weight = weight + abs(lean)
        straight = straight + max(-lean, 0.0)
        n_placed += sides[items[j]] != UNKNOWN
    best = 0.0
    best_place = -1
    flipped = False
    n_below = 0
    for j in range(count - 1):
        straight += leans[items[j]]
        n_below += sides[items[j]] != UNKNOWN
        agreement = max(straight, weight - straight)
        if agreement > best + tolerance and keys[j] != keys[j + 1] and min(n_below, n_placed - n_below) >= FEWEST_ROWS:
            best = agreement
            best_place = j
            flipped = agreement > straight
    if best_place >= 0:
        low = cell(node.table.values, node.rows[items[best_place]], column)
        high = cell(node.table.values, node.rows[items[best_place + 1]], column)
        record[0], record[1], record[2], record[4], record[5] = column, midpoint(low, high), flipped, 0, 0
    return best


@inline
def _weigh_categories(node: Node, primary: PrimarySplit, categories: CategoryScratch, column: int) -> int:
    """Total each category's weight on either side. List those present, and return their number."""
    of_row = read_categories(node, categories, column)
    listed = categories.listed
    count = 0
    sums = zeroed_totals(categories.totals, of_row, node.n)
    for i in range(node.n):
        category = of_row[i]
        if category > 0 and primary.sides[i] != UNKNOWN:
            listed[count], count = category, count + (sums[2 * category] + sums[2 * category + 1] == 0)
            sums[2 * category + primary.sides[i]] += abs(primary.leans[i])
    return count


@kernel
def surrogate_subset(
    node: Node, primary: PrimarySplit, categories: CategoryScratch, sorter: Sorter, column: int, record: F64
) -> float:
    """The same for categories. Each goes the way of most of its weight; an even one, that of most of the column's."""
    count = _weigh_categories(node, primary, categories, column)
    sums = categories.totals
    listed = categories.listed
    sort_listed(listed, count, sorter)
    overall = 0.0
    agreement = 0.0
    end = SURROGATE_HEADER
    for place in range(count):
        overall += sums[2 * listed[place]] - sums[2 * listed[place] + 1]
    for place in range(count):
        left, right = sums[2 * listed[place]], sums[2 * listed[place] + 1]
        lean = left - right if abs(left - right) > primary.tolerance else overall - primary.tolerance
        categories.sides[listed[place]] = LEFT if lean > 0 else RIGHT
        agreement += max(left, right)
    for side in range(2):
        start = end
        for place in range(count):
            record[end] = listed[place] - 1
            end += categories.sides[listed[place]] == side
        record[4 + side] = end - start
    record[0] = column
    record[1] = np.nan
    record[2] = 0
    return agreement
