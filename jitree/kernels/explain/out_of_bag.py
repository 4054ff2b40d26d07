"""Permutation importance on out-of-bag rows: what shuffling a column does to each tree's loss, or to a forest's answer.

The columns of a *column group* are shuffled together, and most groups have only one. No shuffled table is ever made.
Each row is copied into a *probe*, and one group's values at a time are replaced with those of another row, the *donor*.
Only the groups that the row's path reads can affect its answer. So only those are tried, each from the first node that
reads it.
"""

import numpy as np

from jitree.kernels.metrics import Truth, loss_of
from jitree.kernels.random import STEP, random_below
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.scoring.rowwise import Walk, add_leaf, add_tree
from jitree.kernels.table.matrix import Matrix, cell, stored
from jitree.kernels.tree.nodes import EVERY_BRANCH, HEADER, KIND, OBLIQUE, SHARED, SURROGATES, TERM, Nodes, branch_of

ROWS_PER_TASK = 2048


class Probe(Struct):
    """One thread's copy of the current row, in which one column group at a time is replaced."""

    table: Matrix  # The training table, dense or CSR.
    walk: Walk  # Its table is the copy, as one float64 row, and its totals receive a tree's answer for that row.
    group_of_column: I32  # Each column's group, or -1 if the column is not to be shuffled.
    group_columns: I32  # The columns, group by group.
    group_starts: I64  # Where each group starts in `group_columns`, and then where the last ends.
    # Scratch.
    # For each group, 1 + the first node on the path that reads it, or else 0.
    first_readers: I32 = scratch_field("columns")
    groups_read: I32 = scratch_field("columns")  # The groups that some node on the path reads.
    own_values: F64 = scratch_field("columns")  # The row's own values in the group that is being replaced.
    own_answer: F64 = scratch_field("width")  # The tree's answer for the row as it is.


class Shuffle(Struct):
    """One tree's part of Breiman's permutation importance."""

    nodes: Nodes
    rows: I64  # The tree's out-of-bag rows, in random order.
    seed: int
    increase: F64  # The result: for each column group, the weighted sum over the rows of the added loss.


class TreeShuffles(Struct):
    """One thread's job for `shuffle_for_trees`, in which a task is a tree."""

    probe: Probe
    truth: Truth
    weights: F64  # One for each row of the table.
    trees: list[Shuffle]


class ForestShuffles(Struct):
    """One thread's job for `shuffle_for_forest`, in which a task is a range of rows."""

    probe: Probe
    trees: list[Nodes]
    seeds: I64  # One for each tree.
    left_out: U8  # Whether each row is out of bag, shaped (trees, rows).
    n_groups: int  # The number of column groups.
    shifts: F64  # The result: how far shuffling moves the sum of the trees' answers, shaped (rows, groups, width).


@kernel
def _answer(nodes: Nodes, walk: Walk, node: int) -> None:
    """Put the tree's answer for the probe into `walk.totals`, given that the probe reaches `node`."""
    totals = walk.totals
    totals[: walk.width] = 0.0
    while nodes.link[node] >= 0:
        branch = branch_of(nodes, node, walk.table, 0)
        if branch == EVERY_BRANCH:  # The general scorer handles a fractional row, starting again from the root.
            add_tree(walk, nodes, 0, totals)
            return
        node = nodes.link[node] + branch
    add_leaf(nodes, ~nodes.link[node], 1.0, totals, walk.width)


@kernel
def _answer_or_vote(nodes: Nodes, walk: Walk, node: int) -> None:
    """Do as `_answer`. With hard voting, then replace each output's probabilities with a 1 for its likeliest class."""
    _answer(nodes, walk, node)
    totals = walk.totals
    n_classes = walk.voting_classes
    if n_classes <= 0:
        return
    for start in range(0, walk.width, n_classes):
        best = start
        for column in range(start, start + n_classes):
            best = column if totals[column] > totals[best] else best
        totals[start : start + n_classes] = 0.0
        totals[best] = 1.0


@inline
def _note_read(probe: Probe, column: int, node: int, n_groups: int) -> int:
    """List a column's group as read at this node, unless it is listed or not shuffled. Return the list's new length."""
    group = probe.group_of_column[column]
    if group < 0 or probe.first_readers[group]:
        return n_groups
    probe.first_readers[group] = node + 1
    probe.groups_read[n_groups] = group
    return n_groups + 1


@kernel
def _list_groups_read(probe: Probe, nodes: Nodes) -> int:
    """Fill `groups_read` and `first_readers` from the probe's path through a tree. Return the number of groups."""
    row_copy = probe.walk.table
    node = 0
    n_groups = 0
    while nodes.link[node] >= 0:
        rule = nodes.rule[node]
        column = nodes.feature[node]
        if rule & (SHARED | SURROGATES) and np.isnan(row_copy.doubles[column]):
            # From here the row takes every branch or follows surrogates, so assume that it may read any column.
            for other_column in range(row_copy.n_columns):
                n_groups = _note_read(probe, other_column, node, n_groups)
            return n_groups
        n_groups = _note_read(probe, column, node, n_groups)
        if rule & KIND == OBLIQUE:
            record = nodes.details[nodes.detail[node] :]
            n_terms = int(record[1])
            for term in range(n_terms):
                term_column = int(record[HEADER + term * TERM])
                n_groups = _note_read(probe, term_column, node, n_groups)
        node = nodes.link[node] + branch_of(nodes, node, row_copy, 0)
    return n_groups


@inline
def _load_row(probe: Probe, row: int) -> None:
    """Copy a row into the probe. Only a sparse row's stored cells are written, so the others must be zero."""
    table = probe.table
    values = probe.walk.table.doubles
    if table.is_sparse:
        for position in range(table.line_start[row], table.line_start[row + 1]):
            values[table.line_index[position]] = stored(table, position)
    else:
        for column in range(table.n_columns):
            values[column] = cell(table, row, column)


@inline
def _unload_row(probe: Probe, row: int) -> None:
    """Zero the cells that a sparse row wrote into the probe, so that another row can be loaded."""
    table = probe.table
    values = probe.walk.table.doubles
    if table.is_sparse:
        for position in range(table.line_start[row], table.line_start[row + 1]):
            values[table.line_index[position]] = 0.0


@kernel
def _try_donor(probe: Probe, nodes: Nodes, group: int, donor: int) -> bool:
    """Find the tree's answer with the donor's values in one column group. Return False if they are the row's own.

    In that case no answer is found. Either way, this restores the probe's values and clears the group's first reader.
    """
    values = probe.walk.table.doubles
    own_values = probe.own_values
    columns = probe.group_columns[probe.group_starts[group] : probe.group_starts[group + 1]]
    differs = False
    for entry in range(len(columns)):
        column = columns[entry]
        donated = cell(probe.table, donor, column)
        own_values[entry] = values[column]
        values[column] = donated
        differs |= donated != own_values[entry]
    if differs:
        _answer_or_vote(nodes, probe.walk, probe.first_readers[group] - 1)
    for entry in range(len(columns)):
        values[columns[entry]] = own_values[entry]
    probe.first_readers[group] = 0
    return differs


@routine
def shuffle_for_trees(job: TreeShuffles, index: int) -> None:
    """Fill one tree's `increase`.

    The rows are in random order already. So each group is permuted by rotating them through a random offset of its own,
    which needs no memory.
    """
    tree = job.trees[index]
    probe = job.probe
    rows = tree.rows
    answer = probe.walk.totals
    for position in range(len(rows)):
        row = rows[position]
        _load_row(probe, row)
        _answer_or_vote(tree.nodes, probe.walk, 0)
        own_loss = loss_of(job.truth, row, answer)
        for entry in range(_list_groups_read(probe, tree.nodes)):
            group = probe.groups_read[entry]
            offset = 1 + random_below(tree.seed + (group + 1) * STEP, len(rows) - 1)
            donor = rows[(position + offset) % len(rows)]
            if _try_donor(probe, tree.nodes, group, donor):
                tree.increase[group] += job.weights[row] * (loss_of(job.truth, row, answer) - own_loss)
        _unload_row(probe, row)


@kernel
def _add_shifts(job: ForestShuffles, nodes: Nodes, row: int, donor: int) -> None:
    """Add to `shifts` how far one tree's answer for a row moves when each column group in turn is the donor's."""
    probe = job.probe
    answer = probe.walk.totals
    width = probe.walk.width
    _load_row(probe, row)
    _answer_or_vote(nodes, probe.walk, 0)
    probe.own_answer[:width] = answer
    for entry in range(_list_groups_read(probe, nodes)):
        group = probe.groups_read[entry]
        if _try_donor(probe, nodes, group, donor):
            shifts = job.shifts[(row * job.n_groups + group) * width :]
            for place in range(width):
                shifts[place] += answer[place] - probe.own_answer[place]
    _unload_row(probe, row)


@routine
def shuffle_for_forest(job: ForestShuffles, task: int) -> None:
    """Add every tree's shifts for one task's rows. Each tree draws a row's donor at random from the whole table."""
    n_rows = job.probe.table.n_rows
    for tree in range(len(job.trees)):
        for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, n_rows)):
            if job.left_out[tree * n_rows + row]:
                donor = random_below(job.seeds[tree] + (row + 1) * STEP, n_rows)
                _add_shifts(job, job.trees[tree], row, donor)
