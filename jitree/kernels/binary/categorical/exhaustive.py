"""Trying every subset of a few categories, where no ordering is sure to hold the best: more classes, several outputs.

A vector holds the eight subsets of the first three categories. The subsets of the others are counted through in binary,
with each side's sums kept for every tail of the categories, so that a step adds two categories on average and nothing
is ever subtracted. The last category stays on the right.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.categorical.one_vs_rest import sort_by_category
from jitree.kernels.binary.categorical.totals import CategoryScratch
from jitree.kernels.binary.criteria.formulas import subset_score, sum_floor, term
from jitree.kernels.binary.node import Node, contribution
from jitree.kernels.binary.search.split_keys import SplitKeys, mark_searched
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import Vector, bits, counting, largest, load, repeated, store, total, where
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.sorting import Sorter, run_end

MOST_VALUES = 16
IN_LANES = 3
ROWS, WEIGHT, SUMS = range(3)  # a line holds the number of rows, their weight, and then the node's `n_sums` sums

# Where each table starts in `subset_sums`, in lines. The categories' own come first; missing values are one more.
LEFT_TAILS = MOST_VALUES + 1
RIGHT_TAILS = LEFT_TAILS + MOST_VALUES + 1
LEFT_HEADS = RIGHT_TAILS + MOST_VALUES + 1
RIGHT_HEADS = LEFT_HEADS + 8
LINES = RIGHT_HEADS + 8


@kernel
def _sum_categories(node: Node, categories: CategoryScratch, sorter: Sorter) -> int:
    """Number and total the categories of the sorted rows. Return how many there are, or 0 if there are too many."""
    keys = sorter.keys
    items = sorter.items
    lines = categories.subset_sums
    length = SUMS + node.n_sums
    lines[: LEFT_HEADS * length] = 0.0
    start = 0
    count = 0
    while start < node.n:
        if count == MOST_VALUES + (keys[0] == 0):
            return 0
        end = run_end(keys, start, node.n, 1)
        line = lines[count * length :]
        categories.places[keys[start]] = count
        line[ROWS] = end - start
        for place in range(start, end):
            line[WEIGHT] += node.pairs[2 * items[place]]
            for output in range(node.targets.n_outputs):
                j, amount = contribution(node, items[place], output)
                line[SUMS + j] += amount
        start = end
        count = count + 1
    return count


@kernel
def _sum_heads(lines: F64, length: int) -> None:
    for j in range(length):
        left = right = repeated(0.0, np.float64, 8)
        for category in range(IN_LANES):
            amount = lines[category * length + j]
            goes_left = (counting(np.int64, 8) & (1 << category)) != 0
            left = where(goes_left, left + amount, left)
            right = where(goes_left, right, right + amount)
        store(lines, LEFT_HEADS * length + 8 * j, left)
        store(lines, RIGHT_HEADS * length + 8 * j, right)


@inline
def _sum_tails(lines: F64, length: int, subset: int, highest_changed: int) -> None:
    for category in range(highest_changed, IN_LANES - 1, -1):
        own = lines[category * length :]
        share = float(subset >> category & 1)
        left, right = own[LEFT_TAILS * length :], own[RIGHT_TAILS * length :]
        for j in range(length):
            left[j], right[j] = left[length + j] + own[j] * share, right[length + j] + own[j] * (1.0 - share)


@inline
def _score_sides(node: Node, heads: F64, tail: F64) -> tuple[Vector, Vector]:
    """The scores and weights of one side of eight splits. A side that is forbidden scores -inf."""
    weight = load(heads, 8 * WEIGHT, 8) + tail[WEIGHT]
    n_rows = load(heads, 8 * ROWS, 8) + tail[ROWS]
    allowed = (n_rows >= node.limits.min_leaf) & (weight >= node.limits.min_weight_leaf)
    floor = sum_floor(node.targets)
    terms = summed = repeated(0.0, np.float64, 8)
    for j in range(SUMS, SUMS + node.n_sums):
        sums = load(heads, 8 * j, 8) + tail[j]
        terms = terms + term(node.targets.formula, sums)
        summed = summed + sums
    for j in range(SUMS, SUMS + node.n_sums if floor > -np.inf else 0):
        allowed &= load(heads, 8 * j, 8) + tail[j] > floor
    return where(allowed, subset_score(node.targets, terms, summed, weight), -np.inf), weight


@kernel
def _offer_subsets(node: Node, best: BestSplit, split_keys: SplitKeys, lines: F64, count: int) -> None:
    last = max(count - 1, IN_LANES)
    length = SUMS + node.n_sums
    lines[(RIGHT_TAILS + last) * length :][:length] = lines[last * length :]
    _sum_heads(lines, length)
    for first in range(0, 1 << last, 8):
        _sum_tails(lines, length, first, min(lowest_bit(first), last - 1))
        left, weights = _score_sides(node, lines[LEFT_HEADS * length :], lines[(LEFT_TAILS + IN_LANES) * length :])
        right, _ = _score_sides(node, lines[RIGHT_HEADS * length :], lines[(RIGHT_TAILS + IN_LANES) * length :])
        gains = left + right - node.score
        gain = largest(gains)
        lane = lowest_bit(bits(gains >= gain - best.tolerance))
        if beats(best, gain, split_keys.tie_order, first + lane):
            take(best, gain, split_keys, first + lane, -1, total(where(counting(np.int64, 8) == lane, weights, 0.0)))


@routine
def search_subsets(worker: Worker, number: int) -> None:
    node = worker.node
    best = worker.best
    categories = worker.categories
    split_keys = worker.split_keys[number]
    count = 0
    # With two classes left in the node, an ordering finds the best subset, unless a limit on leaves forbids that one.
    if node.n_sums > 2 or node.targets.n_outputs > 1 or node.limits.min_leaf > 1 or node.limits.min_weight_fraction:
        sort_by_category(node, categories, worker.sorter, split_keys.column)
        count = _sum_categories(node, categories, worker.sorter)
    if not count:
        call(worker.routines.order_categories, worker, number)
        return
    _offer_subsets(node, best, split_keys, categories.subset_sums, count)
    mark_searched(split_keys)
    if best.keys_number == number:
        for i in range(node.n):
            split_keys.keys[i] = ~best.position >> categories.places[categories.of_row[i]] & 1
