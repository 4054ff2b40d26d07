"""Writing the test of the best split, when that is a subset of categories.

A test lists the categories that go left, so a category that the node never saw goes right. If such a category ought to
take the other side, which is usually the heavier, the two sides are swapped. They are never swapped under one-vs-rest,
where the one category stays on the left, or under a monotonic constraint.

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
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.tree.nodes import HEADER, MISSING_RIGHT, MISSING_SEEN, SUBSET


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
    sides_are_fixed = node.limits.one_vs_rest or direction_of(node.limits, split_keys.column) != 0
    is_swapped = unseen_go_left(node, best) and not sides_are_fixed
    of_row = read_categories(node, worker.categories, split_keys.column)
    keys = split_keys.keys
    cut_key = best.cut_key
    for i in range(node.n):
        goes_right = (keys[i] > cut_key) != is_swapped
        keys[i] = goes_right
        sides[of_row[i]] = goes_right
    _describe_sides(node, best, is_swapped)

    # Branch-free: every row's category is written to the list, but it is counted only if it goes left.
    n_left = 0
    any_missing = False
    for i in range(node.n):
        category = of_row[i]
        left[n_left] = category
        n_left += 1 - sides[category]
        any_missing |= category == MISSING_CATEGORY
        sides[category] = 1  # so that it is not counted again
    _write_record(worker, n_left, any_missing)


@routine
def write_listed(worker: Worker, unused: int) -> None:
    """Write the test of a split that the kept split keys list. Their keys are still categories: see `lines`."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[KEPT]
    left = worker.categories.listed
    sides = worker.categories.sides
    is_swapped = unseen_go_left(node, best) and not node.limits.one_vs_rest  # a constrained column is never listed
    keys = split_keys.keys
    _describe_sides(node, best, is_swapped)

    # Branch-free: every category is written to the list, but it is counted only if it goes left.
    n_left = 0
    any_missing = False
    for line in range(split_keys.n_listed):
        entry = split_keys.listed[line]
        category = entry >> 1
        side = (entry & 1) ^ int(is_swapped)
        sides[category] = side
        left[n_left] = category
        n_left += 1 - side
        any_missing |= category == MISSING_CATEGORY
    for i in range(node.n):
        keys[i] = sides[keys[i]]
    _write_record(worker, n_left, any_missing)
