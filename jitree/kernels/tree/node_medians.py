"""Every node's weighted median, and its mean absolute error about that median.

Unlike a mean, a split's median does not follow from its leaves', so it has to be found from the rows. They are taken in
the order of their targets, and each adds its weight to its leaf and to all of that leaf's ancestors. A node's median is
the target at which it has seen half of its weight.
"""

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F64, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix
from jitree.kernels.tree.nodes import Nodes, leaf_of

EVEN = 1e-10  # A share of the weight that is this near to a half counts as exactly a half, at any scale of weights.


class NodeMedians(Struct):
    nodes: Nodes
    table: Matrix
    parents: I64  # -1 for the root
    node_weights: F64
    weights: F64  # of the rows
    rows: I64  # the rows that have weight, in the order of their targets; overwritten with `row << 32 | leaf`
    y: F64
    # These have an element for each node, and start at zero.
    shares: F64  # the share of the node's weight seen so far
    medians: F64
    errors: F64


@inline
def _add_to_medians(job: NodeMedians, row: int, node: int) -> None:
    """Count the row in this node and its ancestors. Where two targets halve the weight, the median lies midway."""
    y = job.y[row]
    while node >= 0:
        before = job.shares[node]
        after = before + job.weights[row] / job.node_weights[node]
        job.shares[node] = after
        if before < 0.5 - EVEN <= after:
            job.medians[node] = y
        elif before <= 0.5 + EVEN < after and y != job.medians[node]:
            job.medians[node] = job.medians[node] / 2 + y / 2
        node = job.parents[node]


@inline
def _add_to_errors(job: NodeMedians, row: int, node: int) -> None:
    while node >= 0:
        job.errors[node] += job.weights[row] / job.node_weights[node] * abs(job.y[row] - job.medians[node])
        node = job.parents[node]


@routine
def find_medians(job: NodeMedians, task: int) -> None:
    """Fill `medians` in one pass over the rows, and `errors` in a second."""
    for position in range(len(job.rows)):
        row = job.rows[position]
        leaf = leaf_of(job.nodes, job.table, row)
        job.rows[position] = row << 32 | leaf  # so that the second pass need not take the row down the tree again
        _add_to_medians(job, row, leaf)
    for position in range(len(job.rows)):
        packed = job.rows[position]
        _add_to_errors(job, packed >> 32, packed & 0xFFFFFFFF)
