"""Launching the batch scorer for oblique and surrogate trees."""

from collections.abc import Sequence

import numpy as np

from jitree._progress import progress
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.scoring import partitioned
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree

FEWEST_ROWS = 256  # fewer share too few nodes
_CELLS_PER_CHUNK = 1 << 20
_WALKS_PER_LAUNCH = 1 << 22  # rows times trees, for each thread


def can_sift(tree: FlatTree) -> bool:
    rule = tree.splits.rule
    return not (tree.shares_rows or (rule & nodes.KIND == nodes.MULTIWAY).any())


def sift(trees: Sequence[FlatTree], X: np.ndarray, n_threads: int, verbose: int | None, **answers: np.ndarray) -> None:
    """Add the trees' values to `totals`, or fill `ends`."""
    n_rows, n_columns = X.shape
    n_threads = max(1, min(n_threads, n_rows // FEWEST_ROWS))
    most = max(min(_CELLS_PER_CHUNK // n_columns, _WALKS_PER_LAUNCH // len(trees)), FEWEST_ROWS)
    n_launches = -(-n_rows // (most * n_threads))
    size, most_nodes = -(-n_rows // (n_launches * n_threads)), max(tree.node_count for tree in trees)
    job = partitioned.PartitionedWalk(
        trees=[tree.nodes for tree in trees], table=as_matrix(X), rows_per_chunk=size, **answers
    )
    job.width = trees[0].n_outputs * trees[0].max_n_classes
    lists = {"rows": size, "held": size, "queue": 3 * most_nodes}
    job.partitions = [
        partitioned.Partition(
            columns=np.empty(size * n_columns), **{name: scratch(n, np.int32) for name, n in lists.items()}
        )
        for _ in range(n_threads)
    ]
    with progress(n_rows, "scoring", "row", verbose) as advance:
        for start in range(0, n_rows, size * n_threads):
            job.next_row, job.end_row = np.array([start], np.int64), min(start + size * n_threads, n_rows)
            launch(partitioned.walk_chunks, job, range(n_threads), n_threads)
            advance(job.end_row - start)
