"""The frontier of best-first (leaf-wise) growth: the leaves that could be split, in a binary max-heap by gain."""

from jitree.kernels.binary.node import Tasks
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct


class Frontier(Struct):
    size: int  # the number of nodes in the heap
    heap: I32 = scratch_field("nodes")  # node numbers

    # The rest are indexed by node number. They hold its task, and what `commit_split` needs from its `BestSplit`.
    tasks: Tasks = scratch_field("nodes")
    gains: F64 = scratch_field("nodes")  # in units that are the same for every node
    tolerances: F64 = scratch_field("nodes")  # the rounding errors of those gains
    middle_values: F64 = scratch_field("nodes")
    boundaries: I32 = scratch_field("nodes")  # where the right child's rows start in the sample
    rows_below: I32 = scratch_field("nodes")
    rows_above: I32 = scratch_field("nodes")


@inline
def _goes_before(frontier: Frontier, node: int, other: int) -> bool:
    """Return whether `node` is to be split before `other`: it gains more or, in a tie, it is older."""
    lead = frontier.gains[node] - frontier.gains[other]
    if abs(lead) > frontier.tolerances[node] + frontier.tolerances[other]:
        return lead > 0
    return node < other


@kernel
def push(frontier: Frontier, node: int) -> None:
    """Add a node, whose gain and tolerance have been set."""
    heap = frontier.heap
    place = frontier.size
    while place:
        parent = (place - 1) >> 1
        if not _goes_before(frontier, node, heap[parent]):
            break
        heap[place] = heap[parent]
        place = parent
    heap[place] = node
    frontier.size += 1


@kernel
def pop(frontier: Frontier) -> int:
    """Remove and return the node that gains most."""
    frontier.size -= 1
    heap = frontier.heap
    size = frontier.size
    best = heap[0]
    last = heap[size]
    place = 0
    child = 1
    while child < size:
        right_is_better = child + 1 < size and _goes_before(frontier, heap[child + 1], heap[child])
        child += right_is_better
        if not _goes_before(frontier, heap[child], last):
            break
        heap[place] = heap[child]
        place = child
        child = 2 * child + 1
    heap[place] = last
    return best
