"""TreeSHAP's state, and the way down a tree. `shapley` defines the terms."""

from typing import NamedTuple

import numpy as np

from jitree.kernels.explain.covers import Cover
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import Vector, broadcast, load, store
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, cell
from jitree.kernels.tree.nodes import CUT, EVERY_BRANCH, KIND, OBLIQUE, Nodes, branch_of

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
def vector_at(span: F64, index: int) -> Vector:
    """Return item `index` of a span whose items are whole vectors."""
    return load(span, index * LANES, LANES)


@inline
def put_vector(span: F64, index: int, vector: Vector) -> None:
    store(span, index * LANES, vector)


@inline
def is_oblique_test(block: RowBlock, nodes: Nodes, node: int) -> bool:
    return block.is_oblique and nodes.rule[node] & KIND == OBLIQUE


@inline
def enter_split(job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, node: int) -> None:
    """Put a split on the path, as the deepest test of its column, and find the branch that each row takes."""
    table = job.table
    column = nodes.feature[node]
    threshold = nodes.threshold[node]
    previous = 0  # An oblique test is a player of its own, so no edge above counts as testing the same column.
    if not is_oblique_test(block, nodes, node):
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
    t = vector_at(job.points, batch)
    one_minus_t = vector_at(job.complements, batch)
    old_g = t + one_minus_t * old_b
    new_g = t + one_minus_t * new_b
    inverse = 1.0 / (old_g * new_g * one_minus_t)  # One division serves all four quotients.
    over_old_g = inverse * new_g * one_minus_t
    factors = path.factors
    steps = path.steps[level * N_CASES * LANES :]
    put_vector(factors, ABSENT, broadcast(share, np.float64, LANES))
    put_vector(factors, DEPARTS, over_old_g * one_minus_t * new_b)  # (1 - t) new_b / old_g
    put_vector(factors, FOLLOWS, over_old_g * new_g)  # new_g / old_g
    put_vector(steps, DEPARTS, inverse * new_g * -1.0)  # -1 / ((1 - t) old_g)
    put_vector(steps, FOLLOWS, inverse * one_minus_t * (old_b - new_b))  # (old_b - new_b) / (old_g new_g)


@inline
def descend(job: Shapley, path: ShapPath, n_rows: int, level: int, branch: int, share: float, batch: int) -> None:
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
        put_vector(products, n_rows + row, vector_at(products, row) * vector_at(factors, case))


@inline
def update_h_values(path: ShapPath, n_rows: int, level: int) -> None:
    """Find each row's h for the column of the edge into this level. Sums that are carried up need only its steps."""
    steps = path.steps[level * N_CASES * LANES :]
    cases = path.cases[level * n_rows :]
    previous = path.previous_edge[level]
    keep_old = 1.0 if previous > 0 else 0.0  # Before a column's first test, its h is 0.
    for row in range(n_rows):
        old_h = vector_at(path.h_values, previous * n_rows + row) * keep_old
        put_vector(path.h_values, level * n_rows + row, old_h + vector_at(steps, cases[row]))


@inline
def list_players(path: ShapPath, block: RowBlock, nodes: Nodes, n_edges: int) -> int:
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
