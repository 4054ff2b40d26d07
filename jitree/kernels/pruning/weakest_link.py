"""Breiman's weakest-link pruning, which finds the nested subtrees of cost-complexity pruning.

Each step closes the split with the least

    alpha = (its risk as a leaf - the risk of its subtree) / (the leaves of its subtree - 1).

The splits wait in a min-heap. Closing one can only raise its ancestors' alphas, so their keys are updated lazily, when
they come to the top.
"""

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct

NEVER = 2**31 - 1  # the `closed_at` of a leaf, and of a split that is still open


class WeakestLinks(Struct):
    # The tree.
    parent: I32
    first_child: I32
    n_children: I32
    risk: F64  # of each node as a leaf: its impurity times its share of the training weight
    # The result. Step 0 is the whole tree.
    n_steps: int
    step_node: I32 = scratch_field("nodes")  # the split that the step closes; -1 for step 0
    step_alpha: F64 = scratch_field("nodes")
    step_risk: F64 = scratch_field("nodes")  # of the tree after the step
    step_leaves: I32 = scratch_field("nodes")
    closed_at: I32  # for each split, the step at which it or an ancestor became a leaf. Python fills it with NEVER.
    # Scratch.
    subtree_risk: F64 = scratch_field("nodes")  # the total risk of each subtree's current leaves
    n_leaves: I32 = scratch_field("nodes")
    heap: I32 = scratch_field("nodes")
    stack: I32 = scratch_field("nodes")
    key: F64 = scratch_field("nodes")  # each split's alpha when it was last computed


@inline
def _alpha(links: WeakestLinks, node: int) -> float:
    return (links.risk[node] - links.subtree_risk[node]) / (links.n_leaves[node] - 1)


@inline
def _precedes(key: F64, node: int, other: int) -> bool:
    """Order the heap by key, and break ties by the nodes' numbers."""
    return key[node] < key[other] or (key[node] == key[other] and node < other)


@kernel
def _sift_down(links: WeakestLinks, position: int, heap_size: int) -> None:
    heap = links.heap
    node = heap[position]
    while 2 * position + 1 < heap_size:
        child = 2 * position + 1
        # Move on to the second child if it comes first. The condition is added, to save a branch.
        child += child + 1 < heap_size and _precedes(links.key, heap[child + 1], heap[child])
        if not _precedes(links.key, heap[child], node):
            break
        heap[position] = heap[child]
        position = child
    heap[position] = node


@inline
def _build_heap(links: WeakestLinks) -> int:
    """Total each subtree's risk and leaves, put every split in the heap, and return the heap's size."""
    heap_size = 0
    for node in range(len(links.parent) - 1, -1, -1):  # Children come after their parents.
        if links.n_children[node]:
            links.key[node] = _alpha(links, node)
            links.heap[heap_size] = node
            heap_size += 1
        else:
            links.subtree_risk[node] = links.risk[node]
            links.n_leaves[node] = 1
        if node:
            links.subtree_risk[links.parent[node]] += links.subtree_risk[node]
            links.n_leaves[links.parent[node]] += links.n_leaves[node]
    for position in range(heap_size // 2 - 1, -1, -1):
        _sift_down(links, position, heap_size)
    return heap_size


@kernel
def _add_to_ancestors(links: WeakestLinks, node: int, risk: float, n_leaves: int) -> None:
    while node:
        node = links.parent[node]
        links.subtree_risk[node] += risk
        links.n_leaves[node] += n_leaves


@kernel
def _close(links: WeakestLinks, node: int) -> None:
    """Make the split a leaf, and mark it and the open splits under it as closed at the current step."""
    _add_to_ancestors(links, node, links.risk[node] - links.subtree_risk[node], 1 - links.n_leaves[node])
    links.subtree_risk[node] = links.risk[node]
    links.n_leaves[node] = 1

    stack = links.stack
    stack[0] = node
    n_stacked = 1
    while n_stacked:
        n_stacked -= 1
        split = stack[n_stacked]
        links.closed_at[split] = links.n_steps
        for child in range(links.first_child[split], links.first_child[split] + links.n_children[split]):
            if links.n_children[child] and links.closed_at[child] == NEVER:
                stack[n_stacked] = child
                n_stacked += 1


@inline
def _record_step(links: WeakestLinks, node: int, alpha: float) -> None:
    step = links.n_steps
    links.step_node[step] = node
    links.step_alpha[step] = alpha
    links.step_risk[step] = links.subtree_risk[0]
    links.step_leaves[step] = links.n_leaves[0]
    links.n_steps += 1


@routine
def find_weakest_links(links: WeakestLinks, task: int) -> None:
    """Close the splits one by one, until only the root is left, and record each step."""
    heap_size = _build_heap(links)
    alpha = 0.0
    _record_step(links, -1, alpha)
    while heap_size:
        node = links.heap[0]
        if links.closed_at[node] != NEVER:  # It has been closed, so it leaves the heap.
            heap_size -= 1
            links.heap[0] = links.heap[heap_size]
        elif _alpha(links, node) > links.key[node]:  # Its key is out of date.
            links.key[node] = _alpha(links, node)
        else:
            alpha = max(alpha, _alpha(links, node))  # Rounding must not make the sequence fall.
            _close(links, node)
            _record_step(links, node, alpha)
        _sift_down(links, 0, heap_size)
