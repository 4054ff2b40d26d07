"""Node statistics for a tree of very many classes, without a dense (nodes, classes) array.

The leaves hold their class shares as sparse rows, in which an *entry* is one class's share of one leaf. Here the leaves
are put in left-to-right order, so that the entries under any node form one range. A node's shares are added up from its
range on demand.
"""

import numpy as np
from scipy import sparse

from jitree.criteria import ENTROPY, GINI, Criterion
from jitree.kernels.tree.class_totals import ClassTotals, climb_from_leaves
from jitree.model.splits import Splits, concatenated_ranges
from jitree.model.statistics import Leaves, nodes_of_leaves, subtree_sums

# A tree within either limit uses the dense shares. The two ways round differently in the last bits.
FEW_CLASSES = 256
_FEW_SHARES = 1 << 20  # Nodes times outputs times classes.


def has_many_classes(n_nodes: int, shape: tuple[int, int], criterion: Criterion) -> bool:
    """Return whether to use `SparseStatistics`, which knows only Gini and entropy. A node's value has this `shape`."""
    n_outputs, n_classes = shape
    return n_classes > FEW_CLASSES and n_nodes * n_outputs * n_classes > _FEW_SHARES and criterion in (GINI, ENTROPY)


def _range_starts(parents: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return where each node's range starts, when its children's ranges lie side by side within it."""
    starts = [0] * len(parents)
    filled = [0] * len(parents)  # How much of each node's range its children have taken so far.
    for node, (parent, size) in enumerate(zip(parents[1:].tolist(), sizes[1:].tolist(), strict=True), 1):
        starts[node] = starts[parent] + filled[parent]
        filled[parent] += size
    return np.array(starts, np.int64)


def _heirs(parents: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each node's parent if the node is the largest of its siblings, and otherwise -1."""
    order = np.lexsort((sizes, parents))  # By parent, and then by size.
    is_last_sibling = np.diff(parents[order], append=len(parents)) > 0
    largest = order[is_last_sibling]
    heirs = np.full(len(parents), -1, np.int32)
    heirs[largest] = parents[largest]
    return heirs


class SparseStatistics:
    """The fields of `Statistics`, but with `predicted_classes` and `value_at` in place of its `value`."""

    def __init__(
        self, splits: Splits, leaves: Leaves, parents: np.ndarray, shape: tuple[int, int], criterion: Criterion
    ) -> None:
        self.n_rows = subtree_sums(splits, leaves.n_rows).astype(np.int64)
        self.weight = subtree_sums(splits, leaves.weight)
        self._shape = shape

        # Each node's range of entries.
        self._sizes = subtree_sums(splits, np.diff(leaves.value_start)).astype(np.int64)
        self._starts = _range_starts(parents, self._sizes)

        # Each entry's column (output * most classes + class), its share of its leaf, and that leaf's weight.
        leaf_nodes = nodes_of_leaves(splits)
        ordered = leaves.take(np.argsort(self._starts[leaf_nodes]))
        self._columns = ordered.value_column
        self._shares = ordered.value_amount
        self._leaf_weights = np.repeat(ordered.weight, np.diff(ordered.value_start))

        self.impurity, self.predicted_classes = self._impurities_and_classes(parents, leaf_nodes, criterion is GINI)

    def _impurities_and_classes(
        self, parents: np.ndarray, leaf_nodes: np.ndarray, is_gini: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        n_outputs, most_classes = self._shape
        n_nodes = len(parents)
        # Dividing by a power of two near the root's weight keeps squares finite, and whole weights exact.
        unit = np.ldexp(1.0, np.frexp(self.weight[0])[1] - 1)
        job = ClassTotals(heir=_heirs(parents, self._sizes), start=self._starts, end=self._starts + self._sizes)
        job.column = self._columns
        job.weight = self._leaf_weights / unit * self._shares
        job.leaves = leaf_nodes
        job.most_classes = most_classes
        job.squares = is_gini
        job.totals = np.zeros(n_outputs * most_classes)
        job.best = np.zeros(n_outputs, np.int32)
        job.sums = np.zeros(n_nodes)
        job.predicted_classes = np.zeros((n_nodes, n_outputs), np.int32)
        climb_from_leaves(job)

        # For class weights w with the total W, Gini is 1 - Σ w² / W², and entropy is (log W - Σ w log w / W) / log 2.
        total = self.weight / unit
        sums = job.sums / n_outputs
        impurity = 1 - sums / total**2 if is_gini else (np.log(total) - sums / total) / np.log(2)
        may_be_mixed = self._sizes > n_outputs
        return np.where(may_be_mixed, np.maximum(impurity, 0.0), 0.0), job.predicted_classes

    def value_at(self, node: int) -> np.ndarray:
        """Return one node's class shares, shaped (outputs, most classes)."""
        entries = slice(self._starts[node], self._starts[node] + self._sizes[node])
        shares = self._leaf_weights[entries] / self.weight[node] * self._shares[entries]
        return np.bincount(self._columns[entries], shares, self._shape[0] * self._shape[1]).reshape(self._shape)

    def as_leaves(self, nodes: np.ndarray) -> Leaves:
        """Return the leaves that pruning would make of these nodes. None of them may lie under another."""
        sizes = self._sizes[nodes]
        entries = concatenated_ranges(self._starts[nodes], sizes)
        shares = self._leaf_weights[entries] / np.repeat(self.weight[nodes], sizes) * self._shares[entries]
        values = sparse.csr_array((shares, self._columns[entries], np.append(0, np.cumsum(sizes))))
        values.sum_duplicates()
        return Leaves(
            n_rows=self.n_rows[nodes].astype(np.int32),
            weight=self.weight[nodes],
            impurity=np.empty(0),
            value_start=values.indptr.astype(np.int32),
            value_column=values.indices.astype(np.int32),
            value_amount=values.data,
        )
