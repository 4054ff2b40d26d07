"""Subsets of categories in a node of several classes: `ordered`'s order, from a table of categories by classes.

A line of the table has a category's weight in each class, padded with zeros to whole vectors.
"""

import numpy as np

from jitree.kernels.binary.categorical.lines import admitted_lines, count_rows, offer_lines, total_by_category
from jitree.kernels.binary.categorical.ordered import POWER_STEPS, discount, rounded_key, start_direction
from jitree.kernels.binary.categorical.totals import CategoryScratch
from jitree.kernels.binary.criteria.formulas import side_score, term
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.histogram import VECTOR_WIDTH
from jitree.kernels.binary.search.split_keys import MOST_CELLS, SplitKeys, has_no_cut
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.simd import convert, largest, load, repeated, store, total
from jitree.kernels.runtime.spans import F64, U16
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.ranking import MISSING
from jitree.kernels.table.sorting import Sorter, sort_between

NARROW = 4  # classes at a time
WHOLE, DIRECTION, LEFT, FIRST = range(4)  # the table's lines: three for working, and then the categories'
CELLS_PER_ROW = 24  # with a larger table than this, going through the rows is quicker


@inline
def _tabulate_range(node: Node, split_keys: SplitKeys, lines: CategoryScratch, indices: U16, stride: int) -> int:
    """In one pass, with a line for every key from the lowest to the highest. List those present, and count them."""
    cells = split_keys.sums
    pairs = node.pairs
    count = 0
    for block in range(0, (FIRST + split_keys.highest - split_keys.lowest + 1) * stride, VECTOR_WIDTH):
        store(cells, block, repeated(0.0, np.float64, 8))
    for block in range(0, node.n, 16):
        starts = (load(split_keys.keys, block, 16) - split_keys.lowest + FIRST) * stride
        store(indices, block, starts + convert(load(node.labels, block, 16), np.uint16))
    for i in range(node.n):
        cells[indices[i]] += pairs[2 * i]
    for category in range(split_keys.lowest, split_keys.highest + 1):
        line = cells[(FIRST + category - split_keys.lowest) * stride :]
        weights = repeated(0.0, np.float64, 4)
        for block in range(0, stride, NARROW):
            weights += load(line, block, 4)
            store(cells, (FIRST + count) * stride + block, load(line, block, 4))
        lines.listed[count], lines.weights[count] = category, total(weights)
        count += total(weights) > 0
    return count


@inline
def _tabulate(node: Node, split_keys: SplitKeys, lines: CategoryScratch, count: int, stride: int) -> None:
    """The categories that `total_by_category` has listed."""
    cells = split_keys.sums
    places = lines.places
    keys = split_keys.keys
    labels = node.labels
    pairs = node.pairs
    for block in range(0, (FIRST + count) * stride, VECTOR_WIDTH):
        store(cells, block, repeated(0.0, np.float64, 8))
    for j in range(count):
        category = lines.listed[j]
        places[category], lines.weights[j] = (FIRST + j) * stride, lines.totals[2 * category]
    for i in range(node.n):
        cells[places[keys[i]] + labels[i]] += pairs[2 * i]


@inline
def _score(node: Node, line: F64, stride: int, weight: float) -> float:
    terms = repeated(0.0, np.float64, 4)
    for block in range(0, stride, NARROW):
        terms += term(node.targets.formula, load(line, block, 4))
    return side_score(node.targets, total(terms), weight, weight)


@inline
def _dot(line: F64, other: F64, stride: int) -> float:
    products = repeated(0.0, np.float64, 4)
    for block in range(0, stride, NARROW):
        products += load(line, block, 4) * load(other, block, 4)
    return total(products)


@inline
def _project(node: Node, cells: F64, lines: CategoryScratch, count: int, stride: int) -> None:
    """Give each category its mean along their first principal component."""
    direction = cells[DIRECTION * stride :]
    means = lines.means
    weights = lines.weights
    steps = POWER_STEPS
    start_direction(node, direction)
    while True:
        for j in range(count):
            means[j] = _dot(cells[(FIRST + j) * stride :], direction, stride) / weights[j]
        if not steps:
            return
        mean = _dot(cells[WHOLE * stride :], direction, stride) / node.weight
        steps = steps - 1
        for block in range(0, stride, NARROW):
            turned = repeated(0.0, np.float64, 4)
            for j in range(count):
                turned += load(cells, (FIRST + j) * stride + block, 4) * (means[j] - mean)
            store(direction, block, turned / node.weight)


@inline
def _sweep(node: Node, cells: F64, lines: CategoryScratch, sorter: Sorter, count: int, stride: int) -> None:
    """Score the cut after each category, in the sorter's order."""
    whole = cells[WHOLE * stride :]
    below = cells[LEFT * stride :]
    above = cells[DIRECTION * stride :]
    left = n_left = 0.0
    for place in range(count):
        j = sorter.items[place]
        rest = repeated(0.0, np.float64, 4)
        left = left + lines.weights[j]
        n_left = n_left + lines.rows[j]
        for block in range(0, stride, NARROW):
            own = load(below, block, 4) + load(cells, (FIRST + j) * stride + block, 4)
            others = max(0.0, load(whole, block, 4) - own)
            store(below, block, own)
            store(above, block, others)
            rest += others
        lines.gains[j] = _score(node, below, stride, left) + _score(node, above, stride, total(rest)) - node.score
        lines.left_weights[j] = left
        lines.left_rows[j] = n_left


@inline
def _search_table(worker: Worker, split_keys: SplitKeys, count: int, stride: int) -> None:
    node = worker.node
    best = worker.best
    lines = worker.categories
    sorter = worker.sorter
    cells = split_keys.sums
    split_keys.discount, between, highest = discount(node, count), -node.score, repeated(-np.inf, np.float64, 8)
    cells[WHOLE * stride :][: node.n_sums] = node.totals
    for j in range(count):
        between += _score(node, cells[(FIRST + j) * stride :], stride, lines.weights[j])
    if between - split_keys.discount < best.gain - 2 * best.tolerance:  # not even a branch for each category would win
        return
    count_rows(node, split_keys, lines, count)
    sorter.items[0] = 0
    sorter.items[1] = 1
    if count > 2:
        _project(node, cells, lines, count, stride)
        for j in range(count):
            sorter.keys[j] = rounded_key(lines.means[j])
            sorter.items[j] = j
        sort_between(sorter, 0, count)
    _sweep(node, cells, lines, sorter, count, stride)
    for block in range(0, count, VECTOR_WIDTH):
        left = load(lines.left_weights, block, 8)
        n_left = load(lines.left_rows, block, 8)
        gains = admitted_lines(node, load(lines.gains, block, 8), count, block, left, n_left)
        store(lines.gains, block, gains)
        highest = max(highest, gains)
    offer_lines(best, split_keys, lines, count, largest(highest))


@inline
def _suits(node: Node, n_lines: int, stride: int) -> bool:
    return (FIRST + n_lines) * stride <= MOST_CELLS and n_lines * stride <= CELLS_PER_ROW * node.n


@routine
def scan_category_shares(worker: Worker, number: int) -> None:
    node = worker.node
    split_keys = worker.split_keys[number]
    stride = (node.n_sums + NARROW - 1) & -NARROW
    spread = split_keys.highest - split_keys.lowest
    if split_keys.highest != MISSING and spread <= 2 * node.n and _suits(node, spread + 1, stride):
        count = _tabulate_range(node, split_keys, worker.categories, worker.scratch.indices, stride)
    else:
        count = total_by_category(worker, split_keys, node.pairs)
        if not _suits(node, count, stride):
            call(worker.routines.search_categories, worker, number)
            if not has_no_cut(split_keys):
                call(node.scans.scan, worker, number)
            return
        _tabulate(node, split_keys, worker.categories, count, stride)
    if stride == NARROW:  # the constant takes the loops over classes away
        _search_table(worker, split_keys, count, NARROW)
    else:
        _search_table(worker, split_keys, count, stride)
