"""What shuffling a column does on the rows that a tree did not draw: to that tree's loss, or to the forest's answer."""

import numpy as np

from jitree.kernels.metrics import Truth, loss_of
from jitree.kernels.random import STEP, below
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.scoring.rowwise import Walk, add_leaf, add_tree
from jitree.kernels.table.matrix import Matrix, cell, stored
from jitree.kernels.tree.nodes import EVERY_BRANCH, HEADER, KIND, OBLIQUE, SHARED, SURROGATES, TERM, Nodes, branch_of

ROWS_PER_TASK = 2048


class Probe(Struct):
    """One thread's copy of the row at hand, in which some values at a time are replaced."""

    table: Matrix  # dense, or sparse by row
    walk: Walk  # its table is that one float64 row, and its totals are a tree's answer for it
    slots: I32  # for each column, where its results go; -1 if it is not to be shuffled. A slot's are shuffled together
    members: I32  # the columns, slot by slot
    member_starts: I64
    start: I32 = room("columns")  # for each slot, 1 + the node from which it can change the row's path; or 0
    read: I32 = room("columns")  # the slots that have a start
    own_values: F64 = room("columns")
    own_answer: F64 = room("width")


class Shuffle(Struct):
    """One tree's share of permutation importance."""

    nodes: Nodes
    rows: I64  # out of bag, in random order
    seed: int
    increase: F64  # the result: for each slot, the weighted sum over the rows of the added loss


class TreeShuffles(Struct):
    probe: Probe
    truth: Truth
    weights: F64
    trees: list[Shuffle]


class ForestShuffles(Struct):
    probe: Probe
    trees: list[Nodes]
    seeds: I64
    left_out: U8  # (trees, rows)
    n_slots: int
    shifts: F64  # (rows, slots, width): the sum over the trees of how much their answers move


@kernel
def _answer(nodes: Nodes, walk: Walk, node: int) -> None:
    """Find the tree's answer for the probe, which is known to reach `node`."""
    totals = walk.totals
    totals[: walk.width] = 0.0
    while nodes.link[node] >= 0:
        branch = branch_of(nodes, node, walk.table, 0)
        if branch == EVERY_BRANCH:
            add_tree(walk, nodes, 0, totals)
            return
        node = nodes.link[node] + branch
    add_leaf(nodes, ~nodes.link[node], 1.0, totals, walk.width)


@kernel
def _answer_or_vote(nodes: Nodes, walk: Walk, node: int) -> None:
    _answer(nodes, walk, node)
    totals = walk.totals
    n_classes = walk.voting_classes
    for start in range(0, walk.width * (n_classes > 0), max(n_classes, 1)):
        winner = start
        for column in range(start, start + n_classes):
            winner = column if totals[column] > totals[winner] else winner
        totals[start : start + n_classes] = 0.0
        totals[winner] = 1.0


@inline
def _note(probe: Probe, column: int, node: int, count: int) -> int:
    slot = probe.slots[column]
    if slot < 0 or probe.start[slot]:
        return count
    probe.start[slot] = node + 1
    probe.read[count] = slot
    return count + 1


@kernel
def _list_read_slots(probe: Probe, nodes: Nodes) -> int:
    """Find the slots that the probe's path depends on. Shuffling any other changes nothing."""
    table = probe.walk.table
    node = 0
    count = 0
    while nodes.link[node] >= 0:
        rule = nodes.rule[node]
        column = nodes.feature[node]
        if rule & (SHARED | SURROGATES) and np.isnan(table.doubles[column]):
            for column in range(table.n_columns):
                count = _note(probe, column, node, count)
            return count
        count = _note(probe, column, node, count)
        if rule & KIND == OBLIQUE:
            record = nodes.details[nodes.detail[node] :]
            for term in range(int(record[1])):
                count = _note(probe, int(record[HEADER + term * TERM]), node, count)
        node = nodes.link[node] + branch_of(nodes, node, table, 0)
    return count


@inline
def _copy_row(probe: Probe, row: int, load: bool) -> None:
    """Load a row's stored cells, or clear them so that another row can be loaded."""
    table = probe.table
    values = probe.walk.table.doubles
    if table.is_sparse:
        for position in range(table.line_start[row], table.line_start[row + 1]):
            values[table.line_index[position]] = stored(table, position) if load else 0.0
    elif load:
        for column in range(table.n_columns):
            values[column] = cell(table, row, column)


@kernel
def _try_donor(probe: Probe, nodes: Nodes, slot: int, donor: int) -> bool:
    """Find the answer with the donor's values in the slot's columns, unless they are the row's own. This unlists it."""
    values = probe.walk.table.doubles
    own = probe.own_values
    differs = False
    columns = probe.members[probe.member_starts[slot] : probe.member_starts[slot + 1]]
    for entry in range(len(columns)):
        own[entry], values[columns[entry]] = values[columns[entry]], cell(probe.table, donor, columns[entry])
        differs |= values[columns[entry]] != own[entry]
    if differs:
        _answer_or_vote(nodes, probe.walk, probe.start[slot] - 1)
    for entry in range(len(columns)):
        values[columns[entry]] = own[entry]
    probe.start[slot] = 0
    return differs


@routine
def shuffle_for_trees(job: TreeShuffles, index: int) -> None:
    """Each column is permuted by turning the shuffled rows through an offset of its own, which needs no memory."""
    tree = job.trees[index]
    probe = job.probe
    rows = tree.rows
    answer = probe.walk.totals
    for position in range(len(rows)):
        row = rows[position]
        _copy_row(probe, row, True)
        _answer_or_vote(tree.nodes, probe.walk, 0)
        loss = loss_of(job.truth, row, answer)
        for entry in range(_list_read_slots(probe, tree.nodes)):
            slot = probe.read[entry]
            donor = position + 1 + below(tree.seed + (slot + 1) * STEP, len(rows) - 1)
            if _try_donor(probe, tree.nodes, slot, rows[donor % len(rows)]):
                tree.increase[slot] += job.weights[row] * (loss_of(job.truth, row, answer) - loss)
        _copy_row(probe, row, False)


@kernel
def _shift_row(job: ForestShuffles, nodes: Nodes, row: int, donor: int) -> None:
    probe = job.probe
    answer = job.probe.walk.totals
    width = job.probe.walk.width
    _copy_row(probe, row, True)
    _answer_or_vote(nodes, probe.walk, 0)
    probe.own_answer[:width] = answer
    for entry in range(_list_read_slots(probe, nodes)):
        slot = probe.read[entry]
        if _try_donor(probe, nodes, slot, donor):
            shifts = job.shifts[(row * job.n_slots + slot) * width :]
            for place in range(width):
                shifts[place] += answer[place] - probe.own_answer[place]
    _copy_row(probe, row, False)


@routine
def shuffle_for_forest(job: ForestShuffles, task: int) -> None:
    """In each tree, a row takes its values from another random row. A task has its rows in every tree."""
    n_rows = job.probe.table.n_rows
    for tree in range(len(job.trees)):
        for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, n_rows)):
            if job.left_out[tree * n_rows + row]:
                _shift_row(job, job.trees[tree], row, below(job.seeds[tree] + (row + 1) * STEP, n_rows))
