"""The search of a categorical column in a classification node that has one output and no residuals.

As in `ordered`, the categories are put in order along the first principal component of their class shares, and the cuts
of that order are scored. But here the rows are read only to fill a contingency table of categories by classes, and the
search works on that table: see `lines`.

The table's cells are in `SplitKeys.sums`. A line has a category's weight in each class, and is padded with zeros to
`stride` cells, which is a whole number of vectors.
"""

import numpy as np

from jitree.kernels.binary.categorical.lines import (
    MOST_KEYS_PER_ROW,
    allowed_line_gains,
    count_rows,
    offer_best_line,
    total_by_category,
)
from jitree.kernels.binary.categorical.ordered import POWER_STEPS, discount, rounded_key, start_direction
from jitree.kernels.binary.categorical.totals import CategoryScratch
from jitree.kernels.binary.criteria.formulas import side_score, term
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.histogram import VECTOR_WIDTH
from jitree.kernels.binary.search.split_keys import MOST_CELLS, SplitKeys, has_no_cut
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.simd import broadcast, convert, largest, load, store, total
from jitree.kernels.runtime.spans import F64, U16
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.ranking import MISSING
from jitree.kernels.table.sorting import Sorter, sort_between

CLASS_WIDTH = 4  # the number of classes in a SIMD vector
CELLS_PER_ROW = 24  # with more cells than this for each row, `ordered` is quicker, since it goes through the rows

# The table starts with three lines of scratch, and the categories' lines follow.
_NODE_LINE = 0  # the whole node's weight in each class
_DIRECTION_LINE = 1  # the principal component
_RIGHT_LINE = _DIRECTION_LINE  # once the order is known, this holds the right side of a cut
_LEFT_LINE = 2  # the left side of a cut
_FIRST_CATEGORY = 3


@inline
def _line_start(line: int, stride: int) -> int:
    """Return the first cell of a category's line."""
    return (_FIRST_CATEGORY + line) * stride


@inline
def _clear_table(cells: F64, n_lines: int, stride: int) -> None:
    """Zero the scratch lines, and the lines of this many categories."""
    for block in range(0, _line_start(n_lines, stride), VECTOR_WIDTH):
        store(cells, block, broadcast(0.0, np.float64, 8))


@inline
def _tabulate_range(node: Node, split_keys: SplitKeys, categories: CategoryScratch, indices: U16, stride: int) -> int:
    """Fill the table in one pass over the rows. List the categories that are present, and return their number.

    Every key from the lowest to the highest gets a line at first, and the empty lines are then squeezed out.
    """
    cells = split_keys.sums
    pairs = node.pairs
    _clear_table(cells, split_keys.highest - split_keys.lowest + 1, stride)
    for block in range(0, node.n, 16):
        line_starts = (load(split_keys.keys, block, 16) - split_keys.lowest + _FIRST_CATEGORY) * stride
        store(indices, block, line_starts + convert(load(node.labels, block, 16), np.uint16))
    for i in range(node.n):
        cells[indices[i]] += pairs[2 * i]

    # Branch-free: every line is moved up, and the next overwrites one that has no weight.
    count = 0
    for category in range(split_keys.lowest, split_keys.highest + 1):
        class_weights = cells[_line_start(category - split_keys.lowest, stride) :]
        weights = broadcast(0.0, np.float64, 4)
        for block in range(0, stride, CLASS_WIDTH):
            weights += load(class_weights, block, 4)
            store(cells, _line_start(count, stride) + block, load(class_weights, block, 4))
        weight = total(weights)
        categories.listed[count] = category
        categories.weights[count] = weight
        count += weight > 0
    return count


@inline
def _tabulate_listed(node: Node, split_keys: SplitKeys, categories: CategoryScratch, count: int, stride: int) -> None:
    """Fill the table for the `count` categories that `total_by_category` has listed."""
    cells = split_keys.sums
    line_starts = categories.places
    keys = split_keys.keys
    labels = node.labels
    pairs = node.pairs
    _clear_table(cells, count, stride)
    for line in range(count):
        category = categories.listed[line]
        weight = categories.totals[2 * category]
        line_starts[category] = _line_start(line, stride)
        categories.weights[line] = weight
    for i in range(node.n):
        cells[line_starts[keys[i]] + labels[i]] += pairs[2 * i]


@inline
def _score(node: Node, class_weights: F64, stride: int, weight: float) -> float:
    """Return the score of a side that has these weights in the classes, and this weight in all."""
    terms = broadcast(0.0, np.float64, 4)
    for block in range(0, stride, CLASS_WIDTH):
        terms += term(node.targets.formula, load(class_weights, block, 4))
    return side_score(node.targets, total(terms), weight, weight)


@inline
def _dot(a: F64, b: F64, stride: int) -> float:
    products = broadcast(0.0, np.float64, 4)
    for block in range(0, stride, CLASS_WIDTH):
        products += load(a, block, 4) * load(b, block, 4)
    return total(products)


@inline
def _project(node: Node, cells: F64, categories: CategoryScratch, count: int, stride: int) -> None:
    """Set each line's mean to the projection of its class shares on the first principal component of those shares.

    The component is found by power iteration: each step multiplies the direction by the shares' weighted covariance.
    """
    direction = cells[_DIRECTION_LINE * stride :]
    means = categories.means
    weights = categories.weights
    steps_left = POWER_STEPS
    start_direction(node, direction)
    while True:
        for line in range(count):
            means[line] = _dot(cells[_line_start(line, stride) :], direction, stride) / weights[line]
        if not steps_left:
            return
        steps_left -= 1
        node_mean = _dot(cells[_NODE_LINE * stride :], direction, stride) / node.weight
        for block in range(0, stride, CLASS_WIDTH):
            new_direction = broadcast(0.0, np.float64, 4)
            for line in range(count):
                new_direction += load(cells, _line_start(line, stride) + block, 4) * (means[line] - node_mean)
            store(direction, block, new_direction / node.weight)


@inline
def _order_lines(node: Node, cells: F64, categories: CategoryScratch, sorter: Sorter, count: int, stride: int) -> None:
    """Put the lines in `sorter.items`, in the order that is to be cut. Two lines have only one split in any order."""
    sorter.items[0] = 0
    sorter.items[1] = 1
    if count > 2:
        _project(node, cells, categories, count, stride)
        for line in range(count):
            sorter.keys[line] = rounded_key(categories.means[line])
            sorter.items[line] = line
        sort_between(sorter, 0, count)


@inline
def _sweep(node: Node, cells: F64, categories: CategoryScratch, sorter: Sorter, count: int, stride: int) -> None:
    """Move the lines to the left side one by one, in the sorter's order, and store the gain of the cut after each."""
    node_classes = cells[_NODE_LINE * stride :]
    left_classes = cells[_LEFT_LINE * stride :]
    right_classes = cells[_RIGHT_LINE * stride :]
    left_weight = left_rows = 0.0
    for place in range(count):
        line = sorter.items[place]
        left_weight += categories.weights[line]
        left_rows += categories.rows[line]
        right_weights = broadcast(0.0, np.float64, 4)
        for block in range(0, stride, CLASS_WIDTH):
            left = load(left_classes, block, 4) + load(cells, _line_start(line, stride) + block, 4)
            right = max(0.0, load(node_classes, block, 4) - left)
            store(left_classes, block, left)
            store(right_classes, block, right)
            right_weights += right
        left_score = _score(node, left_classes, stride, left_weight)
        right_score = _score(node, right_classes, stride, total(right_weights))
        categories.gains[line] = left_score + right_score - node.score
        categories.left_weights[line] = left_weight
        categories.left_rows[line] = left_rows


@inline
def _apply_limits(node: Node, categories: CategoryScratch, count: int) -> float:
    """Set the gains of the cuts that the limits on leaves forbid to -inf, and return the highest gain that is left."""
    highest = broadcast(-np.inf, np.float64, 8)
    for block in range(0, count, VECTOR_WIDTH):
        left_weights = load(categories.left_weights, block, 8)
        left_rows = load(categories.left_rows, block, 8)
        gains = allowed_line_gains(node, load(categories.gains, block, 8), count, block, left_weights, left_rows)
        store(categories.gains, block, gains)
        highest = max(highest, gains)
    return largest(highest)


@inline
def _search_table(worker: Worker, split_keys: SplitKeys, count: int, stride: int) -> None:
    """Order the lines of the filled table, and offer the best cut of that order."""
    node = worker.node
    best = worker.best
    categories = worker.categories
    sorter = worker.sorter
    cells = split_keys.sums
    multiway_gain = -node.score  # the gain of a branch for every category, which no subset can exceed
    split_keys.discount = discount(node, count)
    node_classes = cells[_NODE_LINE * stride :]
    node_classes[: node.n_sums] = node.totals
    for line in range(count):
        multiway_gain += _score(node, cells[_line_start(line, stride) :], stride, categories.weights[line])
    if multiway_gain - split_keys.discount < best.gain - 2 * best.tolerance:
        return
    count_rows(node, split_keys, categories, count)
    _order_lines(node, cells, categories, sorter, count, stride)
    _sweep(node, cells, categories, sorter, count, stride)
    gain = _apply_limits(node, categories, count)
    offer_best_line(best, split_keys, categories, count, gain)


@inline
def _table_suits(node: Node, n_lines: int, stride: int) -> bool:
    """Return whether a table of this many categories has room, and is quicker than going through the rows."""
    return _line_start(n_lines, stride) <= MOST_CELLS and n_lines * stride <= CELLS_PER_ROW * node.n


@routine
def scan_category_shares(worker: Worker, number: int) -> None:
    """Offer a subset of the categories in the numbered split keys. Fall back on `ordered` if the table is too large."""
    node = worker.node
    split_keys = worker.split_keys[number]
    stride = (node.n_sums + CLASS_WIDTH - 1) & -CLASS_WIDTH  # rounded up to whole vectors
    spread = split_keys.highest - split_keys.lowest
    has_missing = split_keys.highest == MISSING
    if not has_missing and spread <= MOST_KEYS_PER_ROW * node.n and _table_suits(node, spread + 1, stride):
        count = _tabulate_range(node, split_keys, worker.categories, worker.scratch.indices, stride)
    else:
        count = total_by_category(worker, split_keys, node.pairs)
        if not _table_suits(node, count, stride):
            call(worker.routines.search_categories, worker, number)
            if not has_no_cut(split_keys):
                call(node.scans.scan, worker, number)
            return
        _tabulate_listed(node, split_keys, worker.categories, count, stride)
    if stride == CLASS_WIDTH:  # the constant lets the compiler remove the loops over classes
        _search_table(worker, split_keys, count, CLASS_WIDTH)
    else:
        _search_table(worker, split_keys, count, stride)
