"""Writing the test of the best split, when that is a subset of categories.

A test lists the categories that go left, so a category that the node never saw goes right. If such a category ought to
take the other side, the two sides are swapped: see `_is_swapped`. They are never swapped under a monotonic constraint.

Both routines also rewrite the kept keys as each row's side, 0 or 1, for the partition.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, unseen_go_left
from jitree.kernels.binary.categorical.totals import MISSING_CATEGORY, read_categories, sort_listed
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.split_keys import KEPT
from jitree.kernels.binary.tree_buffer import claim_record, write_test
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.tree.nodes import HEADER, MISSING_RIGHT, MISSING_SEEN, SUBSET

_SLACK = 1e-10  # Shares of the weight that differ by less than this are equal, as in `best_split`.


@kernel
def _is_swapped(worker: Worker, any_missing: bool) -> bool:
    """Return whether a category that the node never saw belongs on the left. `sides` has the other categories' sides.

    It must not inherit what a missing value means. So where the node has any, it goes with most of the categories,
    however few rows they have, since a new one is seldom like the commonest. The heavier of them break a tie.
    Under one-vs-rest it is among the rest, unless those are all missing.
    """
    node = worker.node
    if not any_missing or node.limits.favours_light:
        return unseen_go_left(node, worker.best) and not node.limits.one_vs_rest
    of_row = read_categories(node, worker.categories, worker.split_keys[KEPT].column)
    sides = worker.categories.sides
    is_uncounted = worker.categories.places
    for i in range(node.n):
        is_uncounted[of_row[i]] = 1
    n_left = n_right = 0
    lead = 0.0  # The left's weight less the right's.
    for i in range(node.n):
        category = of_row[i]
        if category != MISSING_CATEGORY:
            n_left += is_uncounted[category] * (1 - sides[category])
            n_right += is_uncounted[category] * sides[category]
            is_uncounted[category] = 0
            lead += node.pairs[2 * i] * (1 - 2 * sides[category])
    if node.limits.one_vs_rest:
        return n_right == 0
    return n_left > n_right if n_left != n_right else lead > _SLACK * node.weight


@inline
def _write_record(worker: Worker, n_left: int, any_missing: bool) -> None:
    """Write the test that sends left the first `n_left` listed categories, in the format of kernels/tree/nodes.py."""
    node = worker.node
    best = worker.best
    left = worker.categories.listed
    ascending = True
    for place in range(1, n_left):
        ascending &= left[place - 1] < left[place]
    if not ascending:
        sort_listed(left, n_left, worker.sorter)

    # The side of missing values is a flag in the rule, and not a code in the record.
    first_known = int(left[0] == MISSING_CATEGORY)
    missing_right = first_known == 0 if any_missing else not unseen_go_left(node, best)
    n_codes = n_left - first_known
    record = claim_record(worker.tree, node, HEADER + n_codes)
    record[0] = len(record)
    record[1] = n_codes
    for place in range(first_known, n_left):
        record[HEADER + place - first_known] = left[place] - 1
    rule = SUBSET
    if any_missing:
        rule |= MISSING_SEEN
    if missing_right:
        rule |= MISSING_RIGHT
    write_test(worker.tree, node, best, worker.split_keys[KEPT].column, rule, np.nan)


@inline
def _describe_sides(node: Node, best: BestSplit, is_swapped: bool) -> None:
    """Bring the best split into line with keys that are the rows' final sides."""
    best.cut_key = 0
    if is_swapped:
        best.left_weight = node.weight - best.left_weight


@routine
def write_subset(worker: Worker, unused: int) -> None:
    """Write the test of a split that is a cut of the kept keys."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[KEPT]
    left = worker.categories.listed
    sides = worker.categories.sides
    of_row = read_categories(node, worker.categories, split_keys.column)
    keys = split_keys.keys
    cut_key = best.cut_key
    any_missing = False
    for i in range(node.n):
        goes_right = keys[i] > cut_key
        keys[i] = goes_right
        sides[of_row[i]] = goes_right
        any_missing |= of_row[i] == MISSING_CATEGORY
    is_constrained = direction_of(node.limits, split_keys.column) != 0
    is_swapped = not is_constrained and _is_swapped(worker, any_missing)
    _describe_sides(node, best, is_swapped)

    # Branch-free: every row's category is written to the list, but it is counted only if it goes left.
    n_left = 0
    swap = int(is_swapped)
    for i in range(node.n):
        keys[i] = keys[i] != swap
        category = of_row[i]
        left[n_left] = category
        n_left += sides[category] == swap
        sides[category] = 1 - swap  # so that it is not counted again
    _write_record(worker, n_left, any_missing)


@routine
def write_listed(worker: Worker, unused: int) -> None:
    """Write the test of a split that the kept split keys list. Their keys are still categories: see `lines`."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[KEPT]
    left = worker.categories.listed
    sides = worker.categories.sides
    keys = split_keys.keys
    any_missing = False
    for line in range(split_keys.n_listed):
        entry = split_keys.listed[line]
        sides[entry >> 1] = entry & 1
        any_missing |= entry >> 1 == MISSING_CATEGORY
    is_swapped = _is_swapped(worker, any_missing)  # a constrained column is never listed
    _describe_sides(node, best, is_swapped)

    # Branch-free: every category is written to the list, but it is counted only if it goes left.
    n_left = 0
    for line in range(split_keys.n_listed):
        category = split_keys.listed[line] >> 1
        sides[category] ^= int(is_swapped)
        left[n_left] = category
        n_left += 1 - sides[category]
    for i in range(node.n):
        keys[i] = sides[keys[i]]
    _write_record(worker, n_left, any_missing)
