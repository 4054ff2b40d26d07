"""A `find_split` that follows the plan which the lookahead search made, and searches nothing.

From each planned test it takes only the way in which the test divides the node's rows. It then writes that split as the
usual search would, with the threshold midway between the node's own rows.
"""

import numpy as np

from jitree.kernels.binary.best_split import unseen_go_left
from jitree.kernels.binary.search.split_keys import KEPT, reset_keys
from jitree.kernels.binary.thresholds import midpoint
from jitree.kernels.binary.tree_buffer import NODES, write_test
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import Struct, call, view_as
from jitree.kernels.table.matrix import cell
from jitree.kernels.tree.nodes import CUT, KIND, MISSING_RIGHT, MISSING_SEEN, SUBSET, Nodes, branch_of


class SplitPlan(Struct):
    tests: Nodes  # the planned tests
    children: I32  # (tests, 2): the test that follows on each side, or -1 for a leaf
    test_of_node: I32  # the test of each node of the tree, or -1 for a leaf; it is set when the node's parent is split


_as_plan = view_as(SplitPlan)


@inline
def _write_cut(worker: Worker) -> None:
    """Write a cut midway between the two sides that the kept keys give."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[KEPT]
    # These start as NaN, with which every comparison is false, so the first value on a side replaces it.
    highest_left = np.nan
    lowest_right = np.nan
    missing_side = -1
    for i in range(node.n):
        value = cell(node.table.values, node.rows[i], split_keys.column)
        if np.isnan(value):
            missing_side = split_keys.keys[i]
        elif split_keys.keys[i]:
            lowest_right = lowest_right if lowest_right < value else value
        else:
            highest_left = highest_left if highest_left > value else value
    if np.isnan(highest_left):  # missing values on their own must go right, so swap the sides
        lowest_right = np.nan
        missing_side = 1
        for i in range(node.n):
            split_keys.keys[i] ^= 1
    if missing_side < 0:
        rule = CUT if unseen_go_left(node, best) else CUT | MISSING_RIGHT
    else:
        rule = CUT | MISSING_SEEN | (MISSING_RIGHT if missing_side == 1 else 0)
    write_test(worker.tree, node, best, split_keys.column, rule, midpoint(highest_left, lowest_right))


@routine
def follow_plan(worker: Worker, unused: int) -> None:
    """Give the node its planned test, if it has one, and note which tests its children will get."""
    plan = _as_plan(worker.extension)
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[KEPT]
    test = plan.test_of_node[node.number]
    if test < 0:
        return
    reset_keys(node, split_keys, plan.tests.feature[test], 0)
    best.gain = np.inf
    best.cut_key = 0
    best.left_weight = 0.0
    for i in range(node.n):
        side = branch_of(plan.tests, test, node.table.values, node.rows[i])
        split_keys.keys[i] = side
        best.left_weight += node.pairs[2 * i] * (1 - side)

    planned_side = split_keys.keys[0]
    if plan.tests.rule[test] & KIND == SUBSET:
        call(worker.routines.write_subset, worker, 0)
    else:
        _write_cut(worker)
    swapped = split_keys.keys[0] ^ planned_side  # 1 if writing the test has swapped its sides

    first_child = worker.tree.counters[NODES]  # one thread grows this tree, so the children are the next two nodes
    plan.test_of_node[first_child + swapped] = plan.children[2 * test]
    plan.test_of_node[first_child + 1 - swapped] = plan.children[2 * test + 1]
