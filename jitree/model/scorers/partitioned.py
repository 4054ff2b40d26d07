"""The batch scorer for oblique and surrogate trees, which partitions a chunk of rows node by node."""

import math

import numpy as np

from jitree._progress import in_slices
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring.partitioned import Partition, walk_chunk
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.scorers.rowwise import RowwiseScorer

FEWEST_ROWS = 256  # With fewer rows than this, too few meet at each node for partitioning to pay.
_CELLS_PER_CHUNK = 1 << 20  # Rows times columns.
_WALKS_PER_LAUNCH = 1 << 22  # Rows times trees, for each thread.


def can_partition(tree: FlatTree) -> bool:
    """Return whether every test sends each row to one of two children."""
    return not (tree.shares_rows or (tree.splits.rule & nodes.KIND == nodes.MULTIWAY).any())


class PartitionedScorer(RowwiseScorer):
    def _rows_per_chunk(self, X: np.ndarray, n_threads: int) -> int:
        """Divide the rows evenly, so that each launch has one chunk for each thread."""
        n_rows, n_columns = X.shape
        max_rows = min(_CELLS_PER_CHUNK // n_columns, _WALKS_PER_LAUNCH // len(self.trees))
        max_rows = max(max_rows, FEWEST_ROWS)
        n_launches = math.ceil(n_rows / (max_rows * n_threads))
        return math.ceil(n_rows / (n_launches * n_threads))

    def _fill(self, X: np.ndarray, n_threads: int, verbose: int | None, **results: np.ndarray) -> None:
        n_rows, n_columns = X.shape
        n_threads = max(1, min(n_threads, n_rows // FEWEST_ROWS))
        rows_per_chunk = self._rows_per_chunk(X, n_threads)
        trees = [tree.nodes for tree in self.trees]
        fields = {"trees": trees, "table": as_matrix(X), "rows_per_chunk": rows_per_chunk, "width": self.width}
        sizes = {"rows": rows_per_chunk, "columns": n_columns, "nodes": max(tree.node_count for tree in self.trees)}
        jobs = [Partition.with_scratch(sizes, **fields, **results) for _ in range(n_threads)]
        for rows in in_slices(n_rows, rows_per_chunk * n_threads, "scoring", "row", verbose):
            chunks = range(rows.start // rows_per_chunk, math.ceil(rows.stop / rows_per_chunk))
            launch(walk_chunk, jobs, chunks, n_threads)
