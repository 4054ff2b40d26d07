"""What training saw at each node of a tree of very many classes, in memory like that of its sparse leaves."""

import numpy as np
from scipy import sparse

from jitree.criteria import ENTROPY, GINI, Criterion
from jitree.kernels.tree.class_totals import ClassTotals, climb_from_leaves
from jitree.model.splits import Splits, runs
from jitree.model.statistics import Leaves, nodes_of_leaves, summed

# Within either of these the dense shares are used, whose sums round otherwise in the last bits.
_FEW_CLASSES = 256
_FEW_SHARES = 1 << 20


def has_many_classes(n_nodes: int, shape: tuple[int, int], criterion: Criterion) -> bool:
    """`shape` is that of one node's value. The kernel knows two criteria; any other needs the dense shares."""
    return shape[1] > _FEW_CLASSES and n_nodes * shape[0] * shape[1] > _FEW_SHARES and criterion in (GINI, ENTROPY)


def _starts(parents: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Where each node's stretch begins, when its children's lie side by side within it."""
    starts = [0] * len(parents)
    taken = [0] * len(parents)
    for node, (parent, size) in enumerate(zip(parents[1:].tolist(), sizes[1:].tolist(), strict=True), 1):
        starts[node] = starts[parent] + taken[parent]
        taken[parent] += size
    return np.array(starts, np.int64)


def _heirs(parents: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The parent of each node that is the largest of its siblings; -1 for the rest."""
    order = np.lexsort((sizes, parents))
    largest = order[np.diff(parents[order], append=len(parents)) > 0]
    heirs = np.full(len(parents), -1, np.int32)
    heirs[largest] = parents[largest]
    return heirs


class SparseStatistics:
    """`Statistics` without its `value`. The leaves' shares are put in an order in which each node's are adjacent."""

    def __init__(
        self, splits: Splits, leaves: Leaves, parents: np.ndarray, shape: tuple[int, int], criterion: Criterion
    ) -> None:
        self.n_rows, self.weight = summed(splits, leaves.n_rows).astype(np.int64), summed(splits, leaves.weight)
        self._shape, self._sizes = shape, summed(splits, np.diff(leaves.value_start)).astype(np.int64)
        self._starts, leaf_nodes = _starts(parents, self._sizes), nodes_of_leaves(splits)
        ordered = leaves.take(np.argsort(self._starts[leaf_nodes]))
        self._columns = ordered.value_column
        self._amounts = ordered.value_amount
        self._weights = np.repeat(ordered.weight, np.diff(ordered.value_start))  # of each share's leaf
        self.impurity, self.winners = self._climb(parents, leaf_nodes, criterion is GINI)

    def _climb(self, parents: np.ndarray, leaf_nodes: np.ndarray, squares: bool) -> tuple[np.ndarray, np.ndarray]:
        n_outputs, most = self._shape
        size = len(parents)
        unit = np.ldexp(1.0, np.frexp(self.weight[0])[1] - 1)  # keeps squares finite, and whole weights exact
        job = ClassTotals(heir=_heirs(parents, self._sizes), start=self._starts, end=self._starts + self._sizes)
        job.column = self._columns
        job.weight = self._weights / unit * self._amounts
        job.leaves = leaf_nodes
        job.most_classes = most
        job.squares = squares
        job.totals = np.zeros(n_outputs * most)
        job.best = np.zeros(n_outputs, np.int32)
        job.sums = np.zeros(size)
        job.winners = np.zeros((size, n_outputs), np.int32)
        climb_from_leaves(job)
        total = self.weight / unit
        mean = job.sums / n_outputs
        impurity = 1 - mean / total**2 if squares else (np.log(total) - mean / total) / np.log(2)
        return np.where(self._sizes > n_outputs, np.maximum(impurity, 0.0), 0.0), job.winners

    def value_at(self, node: int) -> np.ndarray:
        own = slice(self._starts[node], self._starts[node] + self._sizes[node])
        shares = self._weights[own] / self.weight[node] * self._amounts[own]
        return np.bincount(self._columns[own], shares, self._shape[0] * self._shape[1]).reshape(self._shape)

    def as_leaves(self, nodes: np.ndarray) -> Leaves:
        """The leaves that these nodes, of which none lies under another, would become."""
        sizes = self._sizes[nodes]
        own = runs(self._starts[nodes], sizes)
        shares = self._weights[own] / np.repeat(self.weight[nodes], sizes) * self._amounts[own]
        rows = sparse.csr_array((shares, self._columns[own], np.append(0, np.cumsum(sizes))))
        rows.sum_duplicates()
        counts, start, column = (part.astype(np.int32) for part in (self.n_rows[nodes], rows.indptr, rows.indices))
        return Leaves(counts, self.weight[nodes], np.empty(0), start, column, rows.data)
