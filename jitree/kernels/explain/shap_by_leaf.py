"""TreeSHAP for vector leaves: each leaf credits the columns on its path, for all the outputs at once.

`shapley` defines the terms.
"""

from jitree.kernels.explain.covers import Cover, leaf_entries
from jitree.kernels.explain.shap_path import LANES, OUTPUT_LANES, RowBlock, Shapley, ShapPath, list_players, vector_at
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.simd import load, store, total
from jitree.kernels.runtime.spans import F64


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
def credit_leaf(job: Shapley, path: ShapPath, block: RowBlock, tree: Cover, level: int, leaf: int) -> None:
    """Add a leaf's values, times the integral of P h, to each column on its path; and likewise to each pair of them."""
    start, end = leaf_entries(tree, leaf)
    for output in range(end - start):
        path.leaf_values[output] = tree.amounts[start + output] - job.offset[output]
    players = path.players
    integrals = path.integrals
    n_columns = job.table.n_columns
    products = path.products[level * block.n_rows * LANES :]
    row_step = (n_columns * n_columns if block.pairs else n_columns) * block.n_outputs
    for player in range(list_players(path, block, tree.nodes, level)):
        own_h = path.h_values[players[2 * player] * LANES :]
        column_start = players[2 * player + 1]
        results = block.shap_values[column_start * n_columns :] if block.pairs else block.shap_values
        for row in range(block.n_rows):
            integrals[row] = total(vector_at(products, row) * vector_at(own_h, row))
        _add_integrals(path, block, results[column_start:], row_step)
        for partner in range(player if block.pairs else 0):
            partner_h = path.h_values[players[2 * partner] * LANES :]
            for row in range(block.n_rows):
                integrals[row] = total(vector_at(products, row) * vector_at(own_h, row) * vector_at(partner_h, row))
            _add_integrals(path, block, results[players[2 * partner + 1] :], row_step)
