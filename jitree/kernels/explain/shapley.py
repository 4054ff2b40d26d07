"""Path-dependent TreeSHAP by Gauss-Legendre quadrature, in one depth-first pass over a tree for a block of rows.

Take one leaf and one column. Let b be the share of the training weight that passes the column's tests on the way to the
leaf (TreeSHAP's zero fraction). Let a be 1 if the row passes them all, and otherwise 0 (its one fraction). With
g(t) = t a + (1 - t) b, and P(t) the product of g over the columns, the leaf adds to the column's SHAP value

    the leaf's value * (the integral over [0, 1] of P(t) h(t)),    where h(t) = (a - b) / g(t),

because a coalition's Shapley weight is a Beta integral. The integrand is a polynomial, so the quadrature is exact. P is
a product of numbers in [0, 1], so a deep tree loses no precision. A pass handles eight quadrature points, as the lanes
of one SIMD vector, and a tree that needs more points gets more passes.

Each edge multiplies P by a *factor*, and adds a *step* to its column's h. P is carried down the tree, and the sum of
value * P over the leaves is carried back up. Each edge then adds that sum times its step to its column's SHAP value.
A row meets an edge in one of three *cases*, whose factors and steps are worked out once for the whole block:

    FOLLOWS  a stays 1
    DEPARTS  a falls from 1 to 0
    ABSENT   a was 0 already, or a missing value takes every branch (a = b). P scales with b, and the step is 0

A tree sends missing values down every branch at all its splits or at none, so a is never a fraction that a later test
must correct.

The interaction of two columns is the same integral with both their h's. So an edge also adds to its column's pairing
with each other column above it: the same product, times that other column's h.

An *output* here is one of the numbers in a prediction that is explained: a class's probability, a regression target or
a margin. Carrying sums up takes a vector for each output at every edge. A boosted tree with vector leaves may have
many outputs, and has short paths. It then gets the first formula *by leaf*: one integral for each column on the leaf's
path serves all the outputs.
"""

from typing import NamedTuple

import numpy as np

from jitree.kernels.explain.covers import Cover, entry_column, leaf_entries
from jitree.kernels.explain.oblique_shap import share_among_terms
from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import Vector, broadcast, load, store, total
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, cell
from jitree.kernels.tree.nodes import CUT, EVERY_BRANCH, KIND, OBLIQUE, Nodes, branch_of, child_count

ABSENT = 0
DEPARTS = 1
FOLLOWS = 2
N_CASES = 3
LANES = 8  # The quadrature points in one SIMD vector.
OUTPUT_LANES = 4  # By leaf, this many outputs are added at once, and their number is padded to a multiple of it.


class ShapPath(Struct):
    """One thread's path from the root to the current node.

    An edge has the level of the node that it leads to. Level 0 is the root, with a dummy edge that every row follows.
    """

    nodes: I32 = scratch_field("levels")  # The split at each level.
    # The level of the nearest edge above that tests the same column, or 0.
    previous_edge: I32 = scratch_field("levels")
    last_edge: I32 = scratch_field("columns")  # The level of the deepest edge that tests each column, or 0.
    zero_fractions: F64 = scratch_field("levels")  # The b of each edge's column, after that edge.
    factors: F64 = scratch_field(N_CASES, LANES)  # Those of the edge that is being taken.
    steps: F64 = scratch_field("levels", N_CASES, LANES)
    branches: I32 = scratch_field("levels", "rows")  # The branch that each row takes at each level's split.
    cases: U8 = scratch_field("levels", "rows")  # How each row meets each edge.
    products: F64 = scratch_field("levels", "rows", LANES)  # P, times the quadrature weights.
    # For each output, value * P over the leaves visited below.
    sums: F64 = scratch_field("levels", "outputs", "rows", LANES)
    # Few classes occur below most nodes, so each level lists the outputs for which it has sums.
    is_listed: U8 = scratch_field("levels", "outputs")
    listed_outputs: I32 = scratch_field("levels", "outputs")
    n_listed: I32 = scratch_field("levels")
    # These are allocated only for interactions, and by leaf.
    h_values: F64 = scratch_field("has_h", "levels", "rows", LANES)  # The h of each edge's column, after that edge.
    players: I32 = scratch_field("has_h", "levels", 2)  # Each column's offsets in `h_values` and in the result.
    leaf_values: F64 = scratch_field("has_h", "outputs")  # The current leaf's, less `offset`. The padding stays 0.
    integrals: F64 = scratch_field("has_h", "rows")  # For the current leaf and column, or pair of columns.


class Shapley(Struct):
    """One launch, which all the threads share. A task is one tree and one block of rows."""

    trees: list[Cover]
    table: Matrix
    first_row: int  # The launch covers `n_rows` rows from here, and the trees from `first_tree` on.
    n_rows: int
    rows_per_block: int
    first_tree: int
    n_tasks: int
    next_task: I64  # One shared counter.
    paths: list[ShapPath]  # One for each thread.
    points: F64  # The quadrature points t. Their number is a multiple of LANES.
    complements: F64  # 1 - t.
    point_weights: F64
    output_index_of: I32  # The output index of each number in a leaf's value, or -1 if that number is not explained.
    n_explained: int  # The number of outputs, with any padding.
    by_leaf: bool  # It needs leaves that hold just the outputs, in order, and no oblique test.
    offset: F64  # This is subtracted from every leaf's value, so that a large common level costs no precision.
    # The SHAP values, shaped (trees in the launch, rows, columns, outputs), with a second axis of columns for
    # interactions. Each tree adds to its own copy, so that the threads never affect the order of a sum.
    contributions: F64


class RowBlock(NamedTuple):
    """A task's rows. It is passed by value, so that the compiler sees which of its fields are constants."""

    first_row: int
    n_rows: int
    n_outputs: int
    is_oblique: bool  # Whether the tree has any oblique test.
    pairs: bool  # Whether interactions are wanted. A column's whole SHAP value then goes on the diagonal.
    by_leaf: bool
    shap_values: F64  # This tree's and these rows' part of the result.


@inline
def _get(span: F64, index: int) -> Vector:
    """Return item `index` of a span whose items are whole vectors."""
    return load(span, index * LANES, LANES)


@inline
def _put(span: F64, index: int, vector: Vector) -> None:
    store(span, index * LANES, vector)


@inline
def _is_oblique(block: RowBlock, nodes: Nodes, node: int) -> bool:
    return block.is_oblique and nodes.rule[node] & KIND == OBLIQUE


@inline
def _enter_split(job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, node: int) -> None:
    """Put a split on the path, as the deepest test of its column, and find the branch that each row takes."""
    table = job.table
    column = nodes.feature[node]
    threshold = nodes.threshold[node]
    previous = 0  # An oblique test is a player of its own, so no edge above counts as testing the same column.
    if not _is_oblique(block, nodes, node):
        previous = path.last_edge[column]
        path.last_edge[column] = level + 1
    path.nodes[level] = node
    path.previous_edge[level + 1] = previous
    branches = path.branches[level * block.n_rows :]
    previous_cases = path.cases[previous * block.n_rows :]
    is_cut = nodes.rule[node] & KIND == CUT
    for row in range(block.n_rows):
        x = cell(table, block.first_row + row, column)
        if is_cut and x == x:
            branches[row] = int(x > threshold)
        elif previous_cases[row] == FOLLOWS:  # Any other row is ABSENT, whichever branch it takes.
            branches[row] = branch_of(nodes, node, table, block.first_row + row)


@inline
def _set_factors_and_steps(job: Shapley, path: ShapPath, level: int, previous: int, share: float, batch: int) -> None:
    """Work out an edge's factor and step in each case, at one batch of LANES quadrature points.

    `share` is the child's share of its parent's cover. `old_g` and `new_g` are g before and after the edge, for a = 1.
    """
    old_b = path.zero_fractions[previous]
    new_b = old_b * share
    path.zero_fractions[level] = new_b
    t = _get(job.points, batch)
    one_minus_t = _get(job.complements, batch)
    old_g = t + one_minus_t * old_b
    new_g = t + one_minus_t * new_b
    inverse = 1.0 / (old_g * new_g * one_minus_t)  # One division serves all four quotients.
    over_old_g = inverse * new_g * one_minus_t
    factors = path.factors
    steps = path.steps[level * N_CASES * LANES :]
    _put(factors, ABSENT, broadcast(share, np.float64, LANES))
    _put(factors, DEPARTS, over_old_g * one_minus_t * new_b)  # (1 - t) new_b / old_g
    _put(factors, FOLLOWS, over_old_g * new_g)  # new_g / old_g
    _put(steps, DEPARTS, inverse * new_g * -1.0)  # -1 / ((1 - t) old_g)
    _put(steps, FOLLOWS, inverse * one_minus_t * (old_b - new_b))  # (old_b - new_b) / (old_g new_g)


@inline
def _descend(job: Shapley, path: ShapPath, n_rows: int, level: int, branch: int, share: float, batch: int) -> None:
    """Go down the edge into this level, and find each row's case and its P there."""
    previous = path.previous_edge[level]
    factors = path.factors
    _set_factors_and_steps(job, path, level, previous, share, batch)
    branches = path.branches[(level - 1) * n_rows :]
    products = path.products[(level - 1) * n_rows * LANES :]  # The parent's rows, and then this level's.
    previous_cases = path.cases[previous * n_rows :]
    cases = path.cases[level * n_rows :]
    for row in range(n_rows):
        # Branch-free: ABSENT (0) unless the row is present; then FOLLOWS (2) if it takes this branch, or DEPARTS (1).
        is_present = (previous_cases[row] == FOLLOWS) & (branches[row] != EVERY_BRANCH)
        case = int(is_present) << int(branches[row] == branch)
        cases[row] = case
        _put(products, n_rows + row, _get(products, row) * _get(factors, case))


@inline
def _update_h_values(path: ShapPath, n_rows: int, level: int) -> None:
    """Find each row's h for the column of the edge into this level. Sums that are carried up need only its steps."""
    steps = path.steps[level * N_CASES * LANES :]
    cases = path.cases[level * n_rows :]
    previous = path.previous_edge[level]
    keep_old = 1.0 if previous > 0 else 0.0  # Before a column's first test, its h is 0.
    for row in range(n_rows):
        old_h = _get(path.h_values, previous * n_rows + row) * keep_old
        _put(path.h_values, level * n_rows + row, old_h + _get(steps, cases[row]))


@inline
def _list_players(path: ShapPath, block: RowBlock, nodes: Nodes, n_edges: int) -> int:
    """List the columns whose deepest edge is among the first `n_edges` of the path. Return how many there are."""
    players = path.players
    n_players = 0
    for level in range(1, n_edges + 1):
        column = nodes.feature[path.nodes[level - 1]]
        # Branch-free: the list keeps an edge only if it is its column's deepest.
        players[2 * n_players] = level * block.n_rows
        players[2 * n_players + 1] = column * block.n_outputs
        n_players += path.last_edge[column] == level
    return n_players


@inline
def _add_interactions(
    job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, pairings: F64, below: F64, scale: float
) -> None:
    """Add an edge's part of the interactions between its column and each other column that is tested above it.

    `pairings` is the result from the first row's pairings of the edge's column on. See `_ascend` for the others.
    """
    n_rows = block.n_rows
    partners = path.players
    h_values = path.h_values
    n_partners = _list_players(path, block, nodes, level - 1)
    steps = path.steps[level * N_CASES * LANES :]
    cases = path.cases[level * n_rows :]
    row_step = job.table.n_columns**2 * block.n_outputs
    for row in range(n_rows):
        if cases[row] != ABSENT:
            amount = _get(below, row) * _get(steps, cases[row]) * scale
            row_pairings = pairings[row * row_step :]
            for entry in range(n_partners):
                partner_h = _get(h_values, partners[2 * entry] + row)
                row_pairings[partners[2 * entry + 1]] += total(amount * partner_h)


@inline
def _list_output(path: ShapPath, n_outputs: int, level: int, output: int) -> None:
    """Note that a level has sums for this output. With only one output, no list is kept."""
    start = level * n_outputs
    if n_outputs > 1 and not path.is_listed[start + output]:
        path.is_listed[start + output] = 1
        path.listed_outputs[start + path.n_listed[level]] = output
        path.n_listed[level] += 1


@inline
def _ascend(
    job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, output: int, below: F64, scale: float
) -> None:
    """Go back up the edge into this level, for one output. `scale * below` is each row's sum of value * P under it.

    This adds the edge's part to the SHAP values, and adds the sum to the parent's.
    """
    n_rows = block.n_rows
    n_outputs = block.n_outputs
    parent = path.nodes[level - 1]
    _list_output(path, n_outputs, level - 1, output)
    parent_sums = path.sums[((level - 1) * n_outputs + output) * n_rows * LANES :]
    steps = path.steps[level * N_CASES * LANES :]
    cases = path.cases[level * n_rows :]
    shap_values = block.shap_values[output:]
    row_step = job.table.n_columns * n_outputs
    is_oblique = _is_oblique(block, nodes, parent)
    column_start = nodes.feature[parent] * n_outputs
    if block.pairs:
        n_columns = job.table.n_columns
        _add_interactions(job, path, block, nodes, level, shap_values[column_start * n_columns :], below, scale)
        row_step *= n_columns
        column_start *= n_columns + 1  # The column's place on the diagonal.
    for row in range(n_rows):
        amount = _get(below, row) * scale
        integral = total(amount * _get(steps, cases[row]))
        _put(parent_sums, row, _get(parent_sums, row) + amount)
        if is_oblique:
            record = nodes.details[nodes.detail[parent] :]
            branch = path.branches[(level - 1) * n_rows + row]
            row_values = shap_values[row * row_step :]
            share_among_terms(record, job.table, block.first_row + row, branch, integral, row_values, n_outputs)
        else:
            shap_values[row * row_step + column_start] += integral


@inline
def _leave_leaf(job: Shapley, path: ShapPath, block: RowBlock, tree: Cover, level: int, leaf: int) -> None:
    """Pass value * P up from a leaf, for each explained output that the leaf has."""
    products = path.products[level * block.n_rows * LANES :]
    start, end = leaf_entries(tree, leaf)
    for entry in range(start, end):
        position = entry_column(tree, start, entry)
        output = job.output_index_of[position]
        if output >= 0:
            value = tree.amounts[entry] - job.offset[position]
            _ascend(job, path, block, tree.nodes, level, output, products, value)


@inline
def _add_integrals(path: ShapPath, block: RowBlock, results: F64, row_step: int) -> None:
    """Add each row's integral, times the leaf's values, to that row's results."""
    integrals = path.integrals
    for start in range(0, block.n_outputs, OUTPUT_LANES):
        values = load(path.leaf_values, start, OUTPUT_LANES)
        for row in range(block.n_rows):
            place = row * row_step + start
            store(results, place, load(results, place, OUTPUT_LANES) + values * integrals[row])


@inline
def _credit_leaf(job: Shapley, path: ShapPath, block: RowBlock, tree: Cover, level: int, leaf: int) -> None:
    """Add a leaf's values, times the integral of P h, to each column on its path; and likewise to each pair of them."""
    start, end = leaf_entries(tree, leaf)
    for output in range(end - start):
        path.leaf_values[output] = tree.amounts[start + output] - job.offset[output]
    players = path.players
    integrals = path.integrals
    n_columns = job.table.n_columns
    products = path.products[level * block.n_rows * LANES :]
    row_step = (n_columns * n_columns if block.pairs else n_columns) * block.n_outputs
    for player in range(_list_players(path, block, tree.nodes, level)):
        own_h = path.h_values[players[2 * player] * LANES :]
        column_start = players[2 * player + 1]
        results = block.shap_values[column_start * n_columns :] if block.pairs else block.shap_values
        for row in range(block.n_rows):
            integrals[row] = total(_get(products, row) * _get(own_h, row))
        _add_integrals(path, block, results[column_start:], row_step)
        for partner in range(player if block.pairs else 0):
            partner_h = path.h_values[players[2 * partner] * LANES :]
            for row in range(block.n_rows):
                integrals[row] = total(_get(products, row) * _get(own_h, row) * _get(partner_h, row))
            _add_integrals(path, block, results[players[2 * partner + 1] :], row_step)


@inline
def _leave_split(job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, node: int) -> None:
    """Take a finished split off the path: pass its sums up, and clear its level for the next split."""
    if not _is_oblique(block, nodes, node):
        path.last_edge[nodes.feature[node]] = path.previous_edge[level + 1]
    has_list = block.n_outputs > 1
    n_listed = path.n_listed[level] if has_list else 1
    for entry in range(n_listed):
        output = path.listed_outputs[level * block.n_outputs + entry] if has_list else 0
        place = level * block.n_outputs + output
        sums = path.sums[place * block.n_rows * LANES :]
        path.is_listed[place] = 0
        if level:
            _ascend(job, path, block, nodes, level, output, sums, 1.0)
        for row in range(block.n_rows):
            _put(sums, row, broadcast(0.0, np.float64, LANES))
    path.n_listed[level] = 0


@inline
def _visit_tree(job: Shapley, path: ShapPath, block: RowBlock, tree: Cover, batch: int) -> None:
    """Make one depth-first pass over a tree, at one batch of quadrature points. The root must be a split."""
    nodes = tree.nodes
    for row in range(block.n_rows):
        path.cases[row] = FOLLOWS
        _put(path.products, row, _get(job.point_weights, batch))
    path.zero_fractions[0] = 1.0
    level = 0
    node = 0
    branch = 0  # The next branch of `node` to go down.
    while True:
        if branch == 0:
            _enter_split(job, path, block, nodes, level, node)
        child = nodes.link[node] + branch
        _descend(job, path, block.n_rows, level + 1, branch, tree.share[child], batch)
        if block.pairs or block.by_leaf:
            _update_h_values(path, block.n_rows, level + 1)
        if nodes.link[child] >= 0:
            level += 1
            node = child
            branch = 0
            continue
        if block.by_leaf:
            _credit_leaf(job, path, block, tree, level + 1, ~nodes.link[child])
        else:
            _leave_leaf(job, path, block, tree, level + 1, ~nodes.link[child])
        branch += 1
        while branch == child_count(nodes, node):  # Climb to the nearest split that has a branch left.
            _leave_split(job, path, block, nodes, level, node)
            if level == 0:
                return
            child = node
            level -= 1
            node = path.nodes[level]
            branch = child - nodes.link[node] + 1


@inline
def _take_tasks(job: Shapley, thread: int, pairs: bool) -> None:
    """Run tasks from the shared counter until none is left."""
    path = job.paths[thread]
    n_blocks = (job.n_rows + job.rows_per_block - 1) // job.rows_per_block
    n_columns = job.table.n_columns
    values_per_row = (n_columns * n_columns if pairs else n_columns) * job.n_explained
    task = fetch_add(job.next_task, 0, 1)
    while task < job.n_tasks:
        tree_in_launch = task // n_blocks
        start = (task % n_blocks) * job.rows_per_block
        tree = job.trees[job.first_tree + tree_in_launch]
        first_row = job.first_row + start
        n_rows = min(job.rows_per_block, job.n_rows - start)
        shap_values = job.contributions[(tree_in_launch * job.n_rows + start) * values_per_row :]
        n_batches = len(job.points) // LANES if tree.depth else 0  # A tree that is only a leaf adds nothing.
        for batch in range(n_batches):
            if n_rows == 1 and job.n_explained == 1 and not tree.is_oblique:
                # Passing constants compiles a copy of the pass without its inner loops.
                _visit_tree(job, path, RowBlock(first_row, 1, 1, False, pairs, False, shap_values), tree, batch)
            else:
                block = RowBlock(first_row, n_rows, job.n_explained, tree.is_oblique, pairs, job.by_leaf, shap_values)
                _visit_tree(job, path, block, tree, batch)
        task = fetch_add(job.next_task, 0, 1)


@routine
def add_shap_values(job: Shapley, thread: int) -> None:
    """Do one thread's part of a launch that adds up SHAP values."""
    _take_tasks(job, thread, False)


@routine
def add_shap_interactions(job: Shapley, thread: int) -> None:
    """Do one thread's part of a launch that adds up SHAP interaction values."""
    _take_tasks(job, thread, True)
