"""The nodes that wait to be split under `max_leaf_nodes`, in a heap with the largest gain on top."""

from jitree.kernels.binary.node import Tasks
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct


class Frontier(Struct):
    size: int
    heap: I32 = room("nodes")
    # For each node: its task, and what `branch` will need of its best split.
    tasks: Tasks = room("nodes")
    gains: F64 = room("nodes")
    tolerances: F64 = room("nodes")
    middles: F64 = room("nodes")
    boundaries: I32 = room("nodes")
    rows_below: I32 = room("nodes")
    rows_above: I32 = room("nodes")


@inline
def _goes_before(frontier: Frontier, node: int, other: int) -> bool:
    """The older node wins a tie."""
    lead = frontier.gains[node] - frontier.gains[other]
    return lead > 0 if abs(lead) > frontier.tolerances[node] + frontier.tolerances[other] else node < other


@kernel
def push(frontier: Frontier, node: int) -> None:
    heap = frontier.heap
    place = frontier.size
    while place and _goes_before(frontier, node, heap[(place - 1) >> 1]):
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = node
    frontier.size += 1


@kernel
def pop(frontier: Frontier) -> int:
    frontier.size -= 1
    heap = frontier.heap
    size = frontier.size
    best = heap[0]
    last = heap[size]
    place = 0
    child = 1
    while child < size:
        child += child + 1 < size and _goes_before(frontier, heap[child + 1], heap[child])
        if not _goes_before(frontier, heap[child], last):
            break
        heap[place] = heap[child]
        place = child
        child = 2 * child + 1
    heap[place] = last
    return best
