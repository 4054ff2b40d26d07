"""Path-dependent Shapley values, in one pass over a tree for a block of rows.

For one leaf and one column, let b be the share of the training weight that passes the column's tests on the way to the
leaf, and a be 1 if the row passes them all, else 0. With g(t) = t a + (1 - t) b, and P(t) the product of g over the
columns, the leaf gives a column

    value * (the integral over [0, 1] of P(t) h(t)),    h(t) = (a - b) / g(t),

because a coalition's Shapley weight is a Beta integral. The integrand is a polynomial, so Gauss-Legendre quadrature is
exact; P is a product of numbers in [0, 1], so depth costs no digits. Each edge multiplies P by a factor and changes its
column's h by a step. P goes down the tree, the sum of value * P comes back up, and each edge credits its column with
that sum times its step. A pass handles an octet: eight quadrature points in one vector.

A row meets an edge in one of three ways, whose factors and steps are worked out once for the block:

    FOLLOWS  a stays 1
    DEPARTS  a falls from 1 to 0
    ABSENT   a was 0 already, or the missing value is shared out (a = b): P scales with b, and h does not change

A tree shares out missing values at all its splits or at none, so a is never a fraction that a later test must correct.

Two columns' interaction is the same integral with both their h's. So an edge also credits its column's pairing with
each other column above it, with the same product times that column's h.
"""

from typing import NamedTuple

import numpy as np

from jitree.kernels.explain.covers import Cover, entry_column, leaf_entries
from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import Vector, load, repeated, store, total
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, cell
from jitree.kernels.tree.nodes import CUT, EVERY_BRANCH, HEADER, KIND, OBLIQUE, TERM, Nodes, branch_of, child_count

ABSENT = 0
DEPARTS = 1
FOLLOWS = 2
WAYS = 3
LANES = 8  # quadrature points in an octet


class ShapPath(Struct):
    """One thread's path from the root, by level. Level 0 is the root, with an edge that every row follows."""

    node: I32 = room("levels")
    earlier: I32 = room("levels")  # the level of the last edge above on the same column, or 0
    latest: I32 = room("columns")  # for each column, the level of its last edge, or 0
    passing: F64 = room("levels")  # b, after the edge into this level
    factors: F64 = room(WAYS, LANES)  # of the edge being taken
    steps: F64 = room("levels", WAYS, LANES)
    branches: I32 = room("levels", "rows")  # the child that each row takes
    ways: U8 = room("levels", "rows")
    products: F64 = room("levels", "rows", LANES)  # P
    # Few classes occur below most nodes, so each level lists the slots that it holds.
    sums: F64 = room("levels", "slots", "rows", LANES)  # value * P, over the leaves visited below
    holds: U8 = room("levels", "slots")
    held: I32 = room("levels", "slots")
    n_held: I32 = room("levels")
    # For interactions.
    slopes: F64 = room("pairs", "levels", "rows", LANES)  # h, of the column of the edge into this level
    partners: I32 = room("pairs", "levels", 2)  # the last level of each other column above, and that column


class Shapley(Struct):
    """A task is one tree and one block of rows. Each tree of a launch adds to its own copy of the credits."""

    trees: list[Cover]
    table: Matrix
    first_row: int
    n_rows: int
    rows_per_block: int
    first_tree: int
    n_tasks: int
    next_task: I64
    paths: list[ShapPath]  # one for each thread
    points: F64  # t
    complements: F64  # 1 - t
    point_weights: F64
    slot_of: I32  # where each column of a value is credited; -1 if it is not
    n_slots: int
    offset: F64  # taken from every leaf's value, so that a large common level costs no digits
    credits: F64  # (trees in a launch, rows, columns, slots); for interactions, columns by columns


class RowBlock(NamedTuple):
    """A task's rows. It travels by value, so that the compiler sees which of its fields are constants."""

    first_row: int
    n_rows: int
    n_slots: int
    is_oblique: bool
    pairs: bool  # a column's own credit is then on the diagonal
    credits: F64  # (rows, columns, slots)


@inline
def _octet(span: F64, index: int) -> Vector:
    return load(span, index * LANES, LANES)


@inline
def _put(span: F64, index: int, octet: Vector) -> None:
    store(span, index * LANES, octet)


@inline
def _is_oblique(block: RowBlock, nodes: Nodes, node: int) -> bool:
    return block.is_oblique and nodes.rule[node] & KIND == OBLIQUE


@inline
def _route(job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, node: int) -> None:
    """Start on a split: find each row's branch, and become the latest test of the column."""
    table = job.table
    column = nodes.feature[node]
    threshold = nodes.threshold[node]
    earlier = 0  # an oblique test is a player of its own
    if not _is_oblique(block, nodes, node):
        earlier = path.latest[column]
        path.latest[column] = level + 1
    path.node[level] = node
    path.earlier[level + 1] = earlier
    branches = path.branches[level * block.n_rows :]
    ways = path.ways[earlier * block.n_rows :]
    is_cut = nodes.rule[node] & KIND == CUT
    for row in range(block.n_rows):
        x = cell(table, block.first_row + row, column)
        if is_cut and x == x:
            branches[row] = int(x > threshold)
        elif ways[row] == FOLLOWS:
            branches[row] = branch_of(nodes, node, table, block.first_row + row)


@inline
def _descend(job: Shapley, path: ShapPath, n_rows: int, level: int, branch: int, share: float, octet: int) -> None:
    """Take the edge from the level above into this one. `share` is its part of the parent's weight."""
    earlier = path.earlier[level]
    before = path.passing[earlier]
    after = path.passing[level] = before * share
    t = _octet(job.points, octet)
    rest = _octet(job.complements, octet)
    old = t + rest * before
    new = t + rest * after
    inverse = 1.0 / (old * new * rest)  # one division serves all four quotients
    over_old = inverse * new * rest
    factors = path.factors
    steps = path.steps[level * WAYS * LANES :]
    _put(factors, ABSENT, repeated(share, np.float64, LANES))
    _put(factors, DEPARTS, over_old * rest * after)
    _put(factors, FOLLOWS, over_old * new)
    _put(steps, DEPARTS, inverse * new * -1.0)
    _put(steps, FOLLOWS, inverse * rest * (before - after))

    branches = path.branches[(level - 1) * n_rows :]
    products = path.products[(level - 1) * n_rows * LANES :]
    old_ways = path.ways[earlier * n_rows :]
    ways = path.ways[level * n_rows :]
    for row in range(n_rows):
        present = (old_ways[row] == FOLLOWS) & (branches[row] != EVERY_BRANCH)
        way = ways[row] = int(present) << int(branches[row] == branch)
        _put(products, n_rows + row, _octet(products, row) * _octet(factors, way))


@inline
def _note_slopes(path: ShapPath, n_rows: int, level: int) -> None:
    steps = path.steps[level * WAYS * LANES :]
    ways = path.ways[level * n_rows :]
    earlier = path.earlier[level]
    for row in range(n_rows):
        _put(
            path.slopes,
            level * n_rows + row,
            _octet(path.slopes, earlier * n_rows + row) * (1.0 * (earlier > 0)) + _octet(steps, ways[row]),
        )


@inline
def _credit_pairs(
    job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, credits: F64, below: F64, scale: float
) -> None:
    """`credits` start at the first row's pairings of this edge's column."""
    n_rows = block.n_rows
    partners = path.partners
    slopes = path.slopes
    n_partners = 0
    for above in range(1, level):
        column = nodes.feature[path.node[above - 1]]
        partners[2 * n_partners] = above * n_rows
        partners[2 * n_partners + 1] = column * block.n_slots
        n_partners += path.latest[column] == above
    steps = path.steps[level * WAYS * LANES :]
    ways = path.ways[level * n_rows :]
    stride = job.table.n_columns**2 * block.n_slots
    for row in range(n_rows):
        if ways[row] != ABSENT:
            amount = _octet(below, row) * _octet(steps, ways[row]) * scale
            own = credits[row * stride :]
            for entry in range(n_partners):
                own[partners[2 * entry + 1]] += total(amount * _octet(slopes, partners[2 * entry] + row))


@inline
def _push(record: F64, start: int, side: float, table: Matrix, row: int) -> float:
    """How far one term of an oblique test moves the row towards a side (-1 or 1); 0 if it does not."""
    x = cell(table, row, int(record[start]))
    category = record[start + 1]
    value = x if category < 0 else 1.0 if x == category else 0.0
    push = side * record[start + 2] * (value - record[start + 3])
    return min(push, 1e300) if x == x and push > 0 else 0.0  # an infinite value takes all the credit


@kernel
def _share_among_terms(job: Shapley, record: F64, row: int, branch: int, credit: float, credits: F64) -> None:
    """Divide an oblique test's credit among the columns that push the row to its side; equally, if none does."""
    starts = range(HEADER, HEADER + int(record[1]) * TERM, TERM)
    side = 2.0 * branch - 1.0
    pushed = 0.0
    for start in starts:
        pushed += _push(record, start, side, job.table, row)
    for start in starts:
        share = _push(record, start, side, job.table, row) / pushed if pushed > 0 else 1.0 / record[1]
        credits[int(record[start]) * job.n_slots] += share * credit


@inline
def _ascend(
    job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, slot: int, below: F64, scale: float
) -> None:
    """Credit the edge into this level with `scale * below`, and add that to the sum of the level above."""
    n_rows = block.n_rows
    n_slots = block.n_slots
    parent = path.node[level - 1]
    place = (level - 1) * n_slots + slot
    if n_slots > 1 and not path.holds[place]:
        path.holds[place] = 1
        path.held[place - slot + path.n_held[level - 1]] = slot
        path.n_held[level - 1] += 1
    sums = path.sums[place * n_rows * LANES :]
    steps = path.steps[level * WAYS * LANES :]
    ways = path.ways[level * n_rows :]
    credits = block.credits[slot:]
    stride = job.table.n_columns * n_slots
    is_oblique = _is_oblique(block, nodes, parent)
    column = nodes.feature[parent] * n_slots
    if block.pairs:
        n_columns = job.table.n_columns
        _credit_pairs(job, path, block, nodes, level, credits[column * n_columns :], below, scale)
        stride = stride * n_columns
        column = column * (n_columns + 1)
    for row in range(n_rows):
        amount = _octet(below, row) * scale
        credit = total(amount * _octet(steps, ways[row]))
        _put(sums, row, _octet(sums, row) + amount)
        if is_oblique:
            record = nodes.details[nodes.detail[parent] :]
            branch = path.branches[(level - 1) * n_rows + row]
            _share_among_terms(job, record, block.first_row + row, branch, credit, credits[row * stride :])
        else:
            credits[row * stride + column] += credit


@inline
def _leave_leaf(job: Shapley, path: ShapPath, block: RowBlock, tree: Cover, level: int, leaf: int) -> None:
    products = path.products[level * block.n_rows * LANES :]
    start, end = leaf_entries(tree, leaf)
    for entry in range(start, end):
        column = entry_column(tree, start, entry)
        if job.slot_of[column] >= 0:
            amount = tree.amounts[entry] - job.offset[column]
            _ascend(job, path, block, tree.nodes, level, job.slot_of[column], products, amount)


@inline
def _leave_split(job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, node: int) -> None:
    """Pass the level's sums up, and leave it empty for the next split."""
    if not _is_oblique(block, nodes, node):
        path.latest[nodes.feature[node]] = path.earlier[level + 1]
    for entry in range(path.n_held[level] if block.n_slots > 1 else 1):
        slot = path.held[level * block.n_slots + entry] if block.n_slots > 1 else 0
        place = level * block.n_slots + slot
        sums = path.sums[place * block.n_rows * LANES :]
        path.holds[place] = 0
        if level:
            _ascend(job, path, block, nodes, level, slot, sums, 1.0)
        for row in range(block.n_rows):
            _put(sums, row, repeated(0.0, np.float64, LANES))
    path.n_held[level] = 0


@inline
def _visit_tree(job: Shapley, path: ShapPath, block: RowBlock, tree: Cover, octet: int) -> None:
    nodes = tree.nodes
    for row in range(block.n_rows):
        path.ways[row] = FOLLOWS
        _put(path.products, row, _octet(job.point_weights, octet))
    path.passing[0] = 1.0
    level = node = branch = 0
    while True:
        if branch == 0:
            _route(job, path, block, nodes, level, node)
        child = nodes.link[node] + branch
        _descend(job, path, block.n_rows, level + 1, branch, tree.share[child], octet)
        if block.pairs:
            _note_slopes(path, block.n_rows, level + 1)
        if nodes.link[child] >= 0:
            level = level + 1
            node = child
            branch = 0
            continue
        _leave_leaf(job, path, block, tree, level + 1, ~nodes.link[child])
        branch += 1
        while branch == child_count(nodes, node):
            _leave_split(job, path, block, nodes, level, node)
            if level == 0:
                return
            level, child, node = level - 1, node, path.node[level - 1]
            branch = child - nodes.link[node] + 1


@inline
def _take_tasks(job: Shapley, thread: int, pairs: bool) -> None:
    path = job.paths[thread]
    n_blocks = -(-job.n_rows // job.rows_per_block)
    task = fetch_add(job.next_task, 0, 1)
    while task < job.n_tasks:
        copy = task // n_blocks
        start = task % n_blocks * job.rows_per_block
        tree = job.trees[job.first_tree + copy]
        first_row = job.first_row + start
        n_rows = min(job.rows_per_block, job.n_rows - start)
        credits = job.credits[(copy * job.n_rows + start) * job.table.n_columns ** (1 + pairs) * job.n_slots :]
        for octet in range(len(job.points) // LANES if tree.depth else 0):
            if n_rows == 1 and job.n_slots == 1 and not tree.is_oblique:  # compiles to a copy without inner loops
                _visit_tree(job, path, RowBlock(first_row, 1, 1, False, pairs, credits), tree, octet)
            else:
                _visit_tree(
                    job, path, RowBlock(first_row, n_rows, job.n_slots, tree.is_oblique, pairs, credits), tree, octet
                )
        task = fetch_add(job.next_task, 0, 1)


@routine
def add_credits(job: Shapley, thread: int) -> None:
    _take_tasks(job, thread, False)


@routine
def add_pair_credits(job: Shapley, thread: int) -> None:
    _take_tasks(job, thread, True)
