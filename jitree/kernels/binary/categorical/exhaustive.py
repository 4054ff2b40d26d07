"""The exhaustive search of every subset of a few categories.

It serves more than two classes and several outputs, where no order of the categories is sure to hold the best subset.

The node's categories are numbered from 0, and a subset is a word with a set bit for each that goes left. The last
category stays on the right, since swapping the sides gives the same split. The first three categories are the *head*,
and the eight lanes of a SIMD vector hold the eight subsets of those. The subsets of the others are counted through in
binary. Each side's sums are kept for every *tail*, which is all the categories from some number on. So a step
recomputes only the tails whose bits have changed, which is two on average, and nothing is ever subtracted.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.categorical.one_vs_rest import sort_by_category
from jitree.kernels.binary.categorical.totals import MISSING_CATEGORY, CategoryScratch
from jitree.kernels.binary.criteria.formulas import side_score, sum_floor, term
from jitree.kernels.binary.node import Node, contribution
from jitree.kernels.binary.search.split_keys import SplitKeys, mark_searched
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import Vector, bits, broadcast, lane_indices, largest, load, store, total, where
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.sorting import Sorter, run_end

MOST_CATEGORIES = 16  # not counting missing values, which are one more
HEAD_CATEGORIES = 3

# `CategoryScratch.subset_sums` is made of *lines*, each of which totals some rows. A line holds their number, their
# weight, and then the node's `n_sums` sums.
ROWS, WEIGHT, SUMS = range(3)

# Where each table starts, in lines. The first table, at 0, has a line for each category.
LEFT_TAILS = MOST_CATEGORIES + 1  # line c totals the categories from c on that go left
RIGHT_TAILS = LEFT_TAILS + MOST_CATEGORIES + 1
LEFT_HEADS = RIGHT_TAILS + MOST_CATEGORIES + 1  # one line of vectors, with the head's left side in each lane's subset
RIGHT_HEADS = LEFT_HEADS + 8
LINES = RIGHT_HEADS + 8  # the length of all the tables together


@kernel
def _sum_categories(node: Node, categories: CategoryScratch, sorter: Sorter) -> int:
    """Number and total the categories of the sorted rows. Return how many there are, or 0 if there are too many."""
    keys = sorter.keys
    items = sorter.items
    lines = categories.subset_sums
    line_length = SUMS + node.n_sums
    lines[: LEFT_HEADS * line_length] = 0.0
    start = 0
    count = 0
    while start < node.n:
        has_missing = keys[0] == MISSING_CATEGORY
        if count == MOST_CATEGORIES + has_missing:
            return 0
        end = run_end(keys, start, node.n, 1)
        line = lines[count * line_length :]
        categories.places[keys[start]] = count
        line[ROWS] = end - start
        for place in range(start, end):
            line[WEIGHT] += node.pairs[2 * items[place]]
            for output in range(node.targets.n_outputs):
                j, amount = contribution(node, items[place], output)
                line[SUMS + j] += amount
        start = end
        count += 1
    return count


@kernel
def _sum_heads(lines: F64, line_length: int) -> None:
    """Total both sides of the head's eight subsets. A lane's number is its subset."""
    for j in range(line_length):
        left = right = broadcast(0.0, np.float64, 8)
        for category in range(HEAD_CATEGORIES):
            amount = lines[category * line_length + j]
            goes_left = (lane_indices(np.int64, 8) & (1 << category)) != 0
            left = where(goes_left, left + amount, left)
            right = where(goes_left, right, right + amount)
        store(lines, LEFT_HEADS * line_length + 8 * j, left)
        store(lines, RIGHT_HEADS * line_length + 8 * j, right)


@inline
def _sum_tails(lines: F64, line_length: int, subset: int, highest_changed: int) -> None:
    """Recompute both sides of the tails that start at or before the category `highest_changed`."""
    for category in range(highest_changed, HEAD_CATEGORIES - 1, -1):
        line = lines[category * line_length :]
        left, right = line[LEFT_TAILS * line_length :], line[RIGHT_TAILS * line_length :]
        # A tail is the next tail plus this category. Branch-free: the other side adds zero times its line.
        goes_left = float((subset >> category) & 1)
        for j in range(line_length):
            new_left = left[line_length + j] + line[j] * goes_left
            new_right = right[line_length + j] + line[j] * (1.0 - goes_left)
            left[j], right[j] = new_left, new_right


@inline
def _score_sides(node: Node, heads: F64, tail: F64) -> tuple[Vector, Vector]:
    """Return the scores and the weights of one side of eight splits. A side that is forbidden scores -inf."""
    weight = load(heads, 8 * WEIGHT, 8) + tail[WEIGHT]
    n_rows = load(heads, 8 * ROWS, 8) + tail[ROWS]
    allowed = (n_rows >= node.limits.min_leaf) & (weight >= node.limits.min_weight_leaf)
    floor = sum_floor(node.targets)
    terms = summed = broadcast(0.0, np.float64, 8)
    for j in range(SUMS, SUMS + node.n_sums):
        sums = load(heads, 8 * j, 8) + tail[j]
        terms += term(node.targets.formula, sums)
        summed += sums
    if floor > -np.inf:
        for j in range(SUMS, SUMS + node.n_sums):
            allowed &= load(heads, 8 * j, 8) + tail[j] > floor
    return where(allowed, side_score(node.targets, terms, summed, weight), -np.inf), weight


@kernel
def _offer_subsets(node: Node, best: BestSplit, split_keys: SplitKeys, lines: F64, count: int) -> None:
    """Offer every subset of the `count` categories, eight at a time. A subset serves as its own position."""
    line_length = SUMS + node.n_sums
    last = max(count - 1, HEAD_CATEGORIES)  # it stays on the right; if the head has every category, its line is empty
    last_right_tail = lines[(RIGHT_TAILS + last) * line_length :]
    last_right_tail[:line_length] = lines[last * line_length :]
    _sum_heads(lines, line_length)

    left_heads = lines[LEFT_HEADS * line_length :]
    right_heads = lines[RIGHT_HEADS * line_length :]
    left_tail = lines[(LEFT_TAILS + HEAD_CATEGORIES) * line_length :]
    right_tail = lines[(RIGHT_TAILS + HEAD_CATEGORIES) * line_length :]
    for first_subset in range(0, 1 << last, 8):
        # Counting up changes the bits up to the lowest that is now set. At zero, that makes it every tail.
        _sum_tails(lines, line_length, first_subset, min(lowest_bit(first_subset), last - 1))
        left_scores, left_weights = _score_sides(node, left_heads, left_tail)
        right_scores, _ = _score_sides(node, right_heads, right_tail)
        gains = left_scores + right_scores - node.score
        gain = largest(gains)
        lane = lowest_bit(bits(gains >= gain - best.tolerance))  # the first that ties with the best of the eight
        subset = first_subset + lane
        if beats(best, gain, split_keys.tie_order, subset):
            left_weight = total(where(lane_indices(np.int64, 8) == lane, left_weights, 0.0))
            take(best, gain, split_keys, subset, -1, left_weight)


@inline
def _order_may_miss_best(node: Node) -> bool:
    """Return whether the best subset may not be a cut of the categories' order.

    With only two classes left in the node it is one, unless a limit on leaves forbids that cut.
    """
    if node.n_sums > 2 or node.targets.n_outputs > 1:
        return True
    return node.limits.min_leaf > 1 or node.limits.min_weight_fraction != 0


@routine
def search_subsets(worker: Worker, number: int) -> None:
    """Offer every subset of the categories in the numbered split keys.

    If there are too many categories, or an order is sure to hold the best subset, order them for the caller to scan.
    """
    node = worker.node
    best = worker.best
    categories = worker.categories
    split_keys = worker.split_keys[number]
    count = 0
    if _order_may_miss_best(node):
        sort_by_category(node, categories, worker.sorter, split_keys.column)
        count = _sum_categories(node, categories, worker.sorter)
    if not count:
        call(worker.routines.order_categories, worker, number)
        return
    _offer_subsets(node, best, split_keys, categories.subset_sums, count)
    mark_searched(split_keys)
    if best.keys_number == number:  # this column leads, so write each row's side as its key
        right_subset = ~best.position
        for i in range(node.n):
            split_keys.keys[i] = (right_subset >> categories.places[categories.of_row[i]]) & 1
