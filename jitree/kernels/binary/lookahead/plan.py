"""A `find_split` that follows a plan. It takes only the way that each test parts the rows, and writes that as usual."""

import numpy as np

from jitree.kernels.binary.best_split import strangers_go_left
from jitree.kernels.binary.search.slots import KEPT, open_slot
from jitree.kernels.binary.thresholds import midpoint
from jitree.kernels.binary.tree_buffer import NODES, write_test
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import Struct, call, view_as
from jitree.kernels.table.matrix import cell
from jitree.kernels.tree.nodes import CUT, KIND, MISSING_RIGHT, MISSING_SEEN, SUBSET, Nodes, branch_of


class SplitPlan(Struct):
    tests: Nodes
    children: I32  # (tests, 2): the test that follows on each side, or -1
    of_node: I32  # the same for each node of the tree, once its parent is split


_as_plan = view_as(SplitPlan)


@inline
def _write_cut(worker: Worker) -> None:
    """Midway between the sides, which the kept slot's keys give. Missing values on their own go right."""
    node = worker.node
    best = worker.best
    slot = worker.slots[KEPT]
    below = np.nan
    above = np.nan
    missing_side = -1
    for i in range(node.n):
        value = cell(node.table.values, node.rows[i], slot.column)
        if np.isnan(value):
            missing_side = slot.keys[i]
        elif slot.keys[i]:
            above = above if above < value else value
        else:
            below = below if below > value else value
    if np.isnan(below):
        above = np.nan
        missing_side = 1
        for i in range(node.n):
            slot.keys[i] ^= 1
    goes_right = not strangers_go_left(node, best) if missing_side < 0 else missing_side == 1
    rule = CUT | MISSING_SEEN * (missing_side >= 0) | MISSING_RIGHT * goes_right
    write_test(worker.tree, node, best, slot.column, rule, midpoint(below, above))


@routine
def follow_plan(worker: Worker, unused: int) -> None:
    plan = _as_plan(worker.extension)
    node = worker.node
    best = worker.best
    slot = worker.slots[KEPT]
    test = plan.of_node[node.number]
    if test < 0:
        return
    open_slot(node, slot, plan.tests.feature[test], 0)
    best.gain = np.inf
    best.cut_key = 0
    best.left_weight = 0.0
    for i in range(node.n):
        slot.keys[i] = branch_of(plan.tests, test, node.table.values, node.rows[i])
        best.left_weight += node.pairs[2 * i] * (1 - slot.keys[i])
    first_side = slot.keys[0]
    if plan.tests.rule[test] & KIND == SUBSET:
        call(worker.routines.write_subset, worker, 0)
    else:
        _write_cut(worker)
    swapped, first = slot.keys[0] ^ first_side, worker.tree.counters[NODES]  # one thread grows it, so these come next
    plan.of_node[first + swapped], plan.of_node[first + 1 - swapped] = (
        plan.children[2 * test],
        plan.children[2 * test + 1],
    )
