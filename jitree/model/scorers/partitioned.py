"""The batch scorer for oblique and surrogate trees, which partitions a chunk of rows node by node."""

import numpy as np

from jitree._progress import in_slices
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring.partitioned import Partition, walk_chunk
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.scorers.rowwise import RowwiseScorer

FEWEST_ROWS = 256  # fewer share too few nodes
_CELLS_PER_CHUNK = 1 << 20
_WALKS_PER_LAUNCH = 1 << 22  # rows times trees, for each thread


def can_partition(tree: FlatTree) -> bool:
    return not (tree.shares_rows or (tree.splits.rule & nodes.KIND == nodes.MULTIWAY).any())


class PartitionedScorer(RowwiseScorer):
    def _fill(self, X: np.ndarray, n_threads: int, verbose: int | None, **answers: np.ndarray) -> None:
        n_rows, n_columns = X.shape
        trees = [tree.nodes for tree in self.trees]
        n_threads = max(1, min(n_threads, n_rows // FEWEST_ROWS))
        most = max(min(_CELLS_PER_CHUNK // n_columns, _WALKS_PER_LAUNCH // len(trees)), FEWEST_ROWS)
        n_launches = -(-n_rows // (most * n_threads))
        size = -(-n_rows // (n_launches * n_threads))
        most_nodes = max(tree.node_count for tree in self.trees)
        given = {"trees": trees, "table": as_matrix(X), "rows_per_chunk": size, "width": self.width, **answers}
        sizes = {"rows": size, "columns": n_columns, "nodes": most_nodes}
        jobs = [Partition.with_room(sizes, **given) for _ in range(n_threads)]
        for rows in in_slices(n_rows, size * n_threads, "scoring", "row", verbose):
            launch(walk_chunk, jobs, range(rows.start // size, -(-rows.stop // size)), n_threads)
