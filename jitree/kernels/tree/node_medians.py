"""Every node's weighted median, and the absolute error about it. Unlike means, they do not follow from the leaves'."""

from jitree.kernels.runtime.compile import routine
from jitree.kernels.runtime.spans import F64, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix
from jitree.kernels.tree.nodes import Nodes, leaf_of

EVEN = 1e-10  # a share of weight this near to a half is a half, at any scale of weights


class NodeMedians(Struct):
    nodes: Nodes
    table: Matrix
    parents: I64
    node_weights: F64
    weights: F64
    rows: I64  # those with weight, in order of their targets
    y: F64
    # One for each node, starting at zero.
    shares: F64
    medians: F64
    errors: F64


@routine
def find_medians(job: NodeMedians, task: int) -> None:
    """Where two targets part a node's weight evenly, its median is halfway between them. This uses up `rows`."""
    for place in range(len(job.rows)):
        row = job.rows[place]
        node = leaf_of(job.nodes, job.table, row)
        y = job.y[row]
        job.rows[place] = row << 32 | node
        while node >= 0:
            before = job.shares[node]
            after = job.shares[node] = before + job.weights[row] / job.node_weights[node]
            if before < 0.5 - EVEN <= after:
                job.medians[node] = y
            elif before <= 0.5 + EVEN < after and y != job.medians[node]:
                job.medians[node] = job.medians[node] / 2 + y / 2
            node = job.parents[node]
    for place in range(len(job.rows)):
        row = job.rows[place] >> 32
        node = job.rows[place] & 0xFFFFFFFF
        while node >= 0:
            job.errors[node] += job.weights[row] / job.node_weights[node] * abs(job.y[row] - job.medians[node])
            node = job.parents[node]
