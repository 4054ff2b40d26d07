"""Deciding which leaves of a sparse table keep their histograms.

A new leaf takes the slot of the leaf with the fewest rows. If that one is split later, both its children are built from
their rows, which is quick because they are few.
"""

from jitree.kernels.boosting.state import BoostingJob
from jitree.kernels.runtime.compile import inline, kernel

ENTRIES_PER_SEARCH_PART = 2048  # The least work that is worth handing to another thread.


@inline
def _slot_of(job: BoostingJob, node: int) -> int:
    """The slot that holds a node's histogram, or -1."""
    for slot in range(job.n_sparse_histograms):
        if job.tree.sparse_histograms.nodes[slot] == node:
            return slot
    return -1


@inline
def _least_useful_slot(job: BoostingJob, reserved: int) -> int:
    """A free slot or else that of the leaf with the fewest rows, but not the `reserved` one."""
    tree = job.tree
    chosen = -1
    fewest_rows = 0.0
    for slot in range(job.n_sparse_histograms):
        node = tree.sparse_histograms.nodes[slot]
        n_rows = tree.nodes[node].n_rows if node >= 0 and tree.nodes[node].left_child < 0 else 0.0
        if slot != reserved and (chosen < 0 or n_rows < fewest_rows):
            chosen = slot
            fewest_rows = n_rows
    return chosen


@kernel
def prepare_sparse_search(job: BoostingJob) -> int:
    """Give slots to the built node and the derived node. Return how many threads the search can keep busy."""
    tree = job.tree
    histograms = tree.sparse_histograms
    # Most features of a sparse table are too rare for a leaf, so any counts are kept at every node.
    tree.counts_rows = len(histograms.row_counts) > 0
    if tree.built_node == 0:
        histograms.nodes[:] = -1
    derived_slot = -1
    histograms.has_parent = False
    if tree.derived_node >= 0:
        derived_slot = _slot_of(job, tree.nodes[tree.derived_node].parent)
        histograms.has_parent = derived_slot >= 0
        if derived_slot < 0:
            derived_slot = _least_useful_slot(job, -1)
        histograms.nodes[derived_slot] = tree.derived_node
    built_slot = _least_useful_slot(job, derived_slot)
    histograms.nodes[built_slot] = tree.built_node
    histograms.current_slots[0] = built_slot
    histograms.current_slots[1] = derived_slot
    work = int(tree.nodes[tree.built_node].n_rows * job.sparse.entries_per_row) + job.n_groups
    return min(job.sparse.n_stripes, work // ENTRIES_PER_SEARCH_PART)
