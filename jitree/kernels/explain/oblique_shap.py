"""Dividing an oblique test's SHAP value among its columns.

TreeSHAP treats an oblique test as one player. Its value then goes to the terms that push the row towards the side that
it takes, in proportion to how far they push. kernels/tree/nodes.py describes a test's record and its terms.
"""

from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import F64
from jitree.kernels.table.matrix import Matrix, cell
from jitree.kernels.tree.nodes import HEADER, TERM

LARGEST_PUSH = 1e300  # An infinite push is cut to this, so that it takes the whole value and does not give a NaN.


@inline
def _push(record: F64, term: int, side: float, table: Matrix, row: int) -> float:
    """Return how far the term at `record[term]` moves the row towards a side (-1 or 1), or 0 if it does not."""
    x = cell(table, row, int(record[term]))
    category = record[term + 1]
    weight = record[term + 2]
    centre = record[term + 3]
    value = x
    if category >= 0:
        value = 1.0 if x == category else 0.0
    push = side * weight * (value - centre)
    is_present = x == x
    return min(push, LARGEST_PUSH) if is_present and push > 0 else 0.0


@kernel
def share_among_terms(
    record: F64, table: Matrix, row: int, branch: int, amount: float, shap_values: F64, column_step: int
) -> None:
    """Divide `amount` among a test's columns, adding each one's share to `shap_values[column * column_step]`.

    If no term pushes the row towards the branch that it takes, the shares are equal.
    """
    n_terms = record[1]
    terms = range(HEADER, HEADER + int(n_terms) * TERM, TERM)
    side = 2.0 * branch - 1.0
    total_push = 0.0
    for term in terms:
        total_push += _push(record, term, side, table, row)
    for term in terms:
        share = _push(record, term, side, table, row) / total_push if total_push > 0 else 1.0 / n_terms
        column = int(record[term])
        shap_values[column * column_step] += share * amount
