"""Writing the test of a split on categories.

It lists the side that a category which the node never saw is not to take: usually the lighter one.
"""

import numpy as np

from jitree.kernels.binary.best_split import unseen_go_left
from jitree.kernels.binary.categorical.totals import read_categories, sort_listed
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.search.split_keys import KEPT
from jitree.kernels.binary.tree_buffer import claim_record, write_test
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.tree.nodes import HEADER, MISSING_RIGHT, MISSING_SEEN, SUBSET


@inline
def _write_record(worker: Worker, count: int, any_missing: bool) -> None:
    """Write the test that sends left the `count` categories listed."""
    node = worker.node
    best = worker.best
    left = worker.categories.listed
    ascending = True
    for place in range(1, count):
        ascending &= left[place - 1] < left[place]
    if not ascending:
        sort_listed(left, count, worker.sorter)
    first = int(left[0] == 0)  # missing values are a flag, not a listed category
    goes_right = first == 0 if any_missing else not unseen_go_left(node, best)
    record = claim_record(worker.tree, node, HEADER + count - first)
    record[0] = len(record)
    record[1] = count - first
    for place in range(first, count):
        record[HEADER + place - first] = left[place] - 1
    rule = SUBSET | MISSING_SEEN * any_missing | MISSING_RIGHT * goes_right
    write_test(worker.tree, node, best, worker.split_keys[KEPT].column, rule, np.nan)


@routine
def write_subset(worker: Worker, unused: int) -> None:
    """From the kept split keys. One category against the rest stays on the left, as does one under a constraint."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[KEPT]
    left = worker.categories.listed
    sides = worker.categories.sides
    swapped = unseen_go_left(node, best) and not (
        node.limits.one_vs_rest or direction_of(node.limits, split_keys.column)
    )
    of_row = read_categories(node, worker.categories, split_keys.column)
    keys = split_keys.keys
    cut_key = best.cut_key
    for i in range(node.n):
        keys[i] = sides[of_row[i]] = (keys[i] > cut_key) != swapped
    best.cut_key = 0
    best.left_weight = node.weight - best.left_weight if swapped else best.left_weight
    count = 0
    any_missing = False
    for i in range(node.n):
        category = left[count] = of_row[i]
        count = count + 1 - sides[category]
        any_missing = any_missing | (category == 0)
        sides[category] = 1  # so that it is listed once
    _write_record(worker, count, any_missing)


@routine
def write_listed(worker: Worker, unused: int) -> None:
    """From the list in the kept split keys (see `lines`). The keys are still codes, and become each row's side."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[KEPT]
    left = worker.categories.listed
    sides = worker.categories.sides
    swapped = int(unseen_go_left(node, best) and not node.limits.one_vs_rest)
    keys = split_keys.keys
    count = 0
    any_missing = False
    best.cut_key = 0
    best.left_weight = node.weight - best.left_weight if swapped else best.left_weight
    for j in range(split_keys.n_listed):
        category = split_keys.listed[j] >> 1
        side = split_keys.listed[j] & 1 ^ swapped
        sides[category] = side
        left[count] = category
        count = count + 1 - side
        any_missing = any_missing | (category == 0)
    for i in range(node.n):
        keys[i] = sides[keys[i]]
    _write_record(worker, count, any_missing)
