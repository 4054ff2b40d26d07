"""TreeSHAP's way back up a tree: each edge credits its column with the sum over the leaves below it.

`shapley` defines the terms.
"""

import numpy as np

from jitree.kernels.explain.covers import Cover, entry_column, leaf_entries
from jitree.kernels.explain.oblique_shap import share_among_terms
from jitree.kernels.explain.shap_path import (
    ABSENT,
    LANES,
    N_CASES,
    RowBlock,
    Shapley,
    ShapPath,
    is_oblique_test,
    list_players,
    put_vector,
    vector_at,
)
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.simd import broadcast, total
from jitree.kernels.runtime.spans import F64
from jitree.kernels.tree.nodes import Nodes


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
    n_partners = list_players(path, block, nodes, level - 1)
    steps = path.steps[level * N_CASES * LANES :]
    cases = path.cases[level * n_rows :]
    row_step = job.table.n_columns**2 * block.n_outputs
    for row in range(n_rows):
        if cases[row] != ABSENT:
            amount = vector_at(below, row) * vector_at(steps, cases[row]) * scale
            row_pairings = pairings[row * row_step :]
            for entry in range(n_partners):
                partner_h = vector_at(h_values, partners[2 * entry] + row)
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
    is_oblique = is_oblique_test(block, nodes, parent)
    column_start = nodes.feature[parent] * n_outputs
    if block.pairs:
        n_columns = job.table.n_columns
        _add_interactions(job, path, block, nodes, level, shap_values[column_start * n_columns :], below, scale)
        row_step *= n_columns
        column_start *= n_columns + 1  # The column's place on the diagonal.
    for row in range(n_rows):
        amount = vector_at(below, row) * scale
        integral = total(amount * vector_at(steps, cases[row]))
        put_vector(parent_sums, row, vector_at(parent_sums, row) + amount)
        if is_oblique:
            record = nodes.details[nodes.detail[parent] :]
            branch = path.branches[(level - 1) * n_rows + row]
            row_values = shap_values[row * row_step :]
            share_among_terms(record, job.table, block.first_row + row, branch, integral, row_values, n_outputs)
        else:
            shap_values[row * row_step + column_start] += integral


@inline
def leave_leaf(job: Shapley, path: ShapPath, block: RowBlock, tree: Cover, level: int, leaf: int) -> None:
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
def leave_split(job: Shapley, path: ShapPath, block: RowBlock, nodes: Nodes, level: int, node: int) -> None:
    """Take a finished split off the path: pass its sums up, and clear its level for the next split."""
    if not is_oblique_test(block, nodes, node):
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
            put_vector(sums, row, broadcast(0.0, np.float64, LANES))
    path.n_listed[level] = 0
