"""Breiman's cost-complexity sequence: again and again, close the split that saves least for each leaf that it adds."""

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct

NEVER = 2**31 - 1


class Links(Struct):
    parent: I32
    first_child: I32
    n_children: I32
    risk: F64  # of each node as a leaf
    # The result. Step 0 is the whole tree.
    n_steps: int
    step_node: I32 = room("nodes")
    step_alpha: F64 = room("nodes")
    step_risk: F64 = room("nodes")
    step_leaves: I32 = room("nodes")
    closed_at: I32  # for each split, the step at which it or an ancestor became a leaf; filled with NEVER
    # Scratch.
    branch_risk: F64 = room("nodes")
    n_leaves: I32 = room("nodes")
    heap: I32 = room("nodes")
    stack: I32 = room("nodes")
    key: F64 = room("nodes")  # by node: its alpha when last looked at, which can only have risen since


@inline
def _alpha(links: Links, node: int) -> float:
    return (links.risk[node] - links.branch_risk[node]) / (links.n_leaves[node] - 1)


@inline
def _precedes(key: F64, node: int, other: int) -> bool:
    return key[node] < key[other] or (key[node] == key[other] and node < other)


@kernel
def _sink(links: Links, position: int, size: int) -> None:
    heap = links.heap
    node = links.heap[position]
    while 2 * position + 1 < size:
        child = 2 * position + 1
        child += child + 1 < size and _precedes(links.key, heap[child + 1], heap[child])
        if not _precedes(links.key, heap[child], node):
            break
        heap[position] = heap[child]
        position = child
    heap[position] = node


@kernel
def _add_to_ancestors(links: Links, node: int, risk: float, n_leaves: int) -> None:
    while node:
        node = links.parent[node]
        links.branch_risk[node] += risk
        links.n_leaves[node] += n_leaves


@kernel
def _close(links: Links, node: int) -> None:
    _add_to_ancestors(links, node, links.risk[node] - links.branch_risk[node], 1 - links.n_leaves[node])
    links.branch_risk[node] = links.risk[node]
    links.n_leaves[node] = 1
    stack = links.stack
    links.stack[0] = node
    height = 1
    while height:
        height -= 1
        split = stack[height]
        links.closed_at[split] = links.n_steps
        for child in range(links.first_child[split], links.first_child[split] + links.n_children[split]):
            if links.n_children[child] and links.closed_at[child] == NEVER:
                stack[height] = child
                height = height + 1


@inline
def _note_step(links: Links, node: int, alpha: float) -> None:
    step = links.n_steps
    links.step_node[step] = node
    links.step_alpha[step] = alpha
    links.step_risk[step], links.step_leaves[step] = links.branch_risk[0], links.n_leaves[0]
    links.n_steps += 1


@routine
def find_weakest_links(links: Links, task: int) -> None:
    n_nodes = len(links.parent)
    size = 0
    for node in range(n_nodes - 1, -1, -1):
        if links.n_children[node]:
            links.heap[size], links.key[node], size = node, _alpha(links, node), size + 1
        else:
            links.branch_risk[node] = links.risk[node]
            links.n_leaves[node] = 1
        if node:
            links.branch_risk[links.parent[node]] += links.branch_risk[node]
            links.n_leaves[links.parent[node]] += links.n_leaves[node]
    for position in range(size // 2 - 1, -1, -1):
        _sink(links, position, size)
    _note_step(links, -1, 0.0)
    alpha = 0.0
    while size:
        node = links.heap[0]
        if links.closed_at[node] != NEVER:
            size -= 1
            links.heap[0] = links.heap[size]
        elif _alpha(links, node) > links.key[node]:
            links.key[node] = _alpha(links, node)
        else:
            alpha = max(alpha, _alpha(links, node))  # rounding must not make the sequence fall
            _close(links, node)
            _note_step(links, node, alpha)
        _sink(links, 0, size)
