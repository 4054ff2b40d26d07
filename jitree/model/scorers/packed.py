"""Binary trees packed for the batch scorer, and the launching of that scorer."""

from collections.abc import Sequence

import numpy as np

from jitree._progress import progress
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring import chunks, packed_walk, packing
from jitree.kernels.scoring.window import Window, new_window
from jitree.kernels.table.matrix import Matrix, as_matrix
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree

FEW_ROWS = 32  # up to here, walking all the trees for one row keeps the pool fuller than one tree for all the rows

_CHUNK_BYTES = 1 << 20  # of values and totals, or more where trees are so large that reloading them would cost more
_LARGEST_CHUNK_BYTES = 1 << 22
_FEWEST_CHUNK_ROWS = 512
_MOST_CHUNK_CELLS = 1 << 22
_WALKS_PER_THREAD = 1 << 14  # rows times trees: fewer are not worth waking a thread for
_WALKS_PER_LAUNCH = 1 << 23  # for each thread
_NODES_PER_THREAD = 1 << 16
_POSITIONS = 1 << 31  # that the pool can address
_POOL_ROOM = packed_walk.POOL + 2 * packed_walk.WIDE


def _child_shift(n_columns: int) -> int:
    return packing.FLAG_BITS + (n_columns - 1).bit_length()


def can_pack(trees: Sequence[FlatTree]) -> bool:
    """Whether all the tests are cuts or subsets, and a word has room for a child and a column."""
    most_nodes = max(tree.node_count for tree in trees)
    if most_nodes.bit_length() + _child_shift(trees[0].n_features) > 32 or len(trees) * (most_nodes + 1) >= _POSITIONS:
        return False
    others = (nodes.KIND | nodes.SHARED | nodes.SURROGATES) & ~nodes.SUBSET
    return not any(np.bitwise_or.reduce(tree.splits.rule) & others for tree in trees)


class PackedTrees:
    def __init__(self, trees: Sequence[FlatTree], votes: bool, n_threads: int) -> None:
        first, self._n_trees = trees[0], len(trees)
        self._n_columns, self._width = first.n_features, first.n_outputs * first.max_n_classes
        forest = self._forest = packing.PackedForest(
            trees=[tree.nodes for tree in trees], width=self._width, votes=votes
        )
        forest.n_labels = self._width if first.criterion.classifies else 0
        forest.tree_step = max(tree.node_count for tree in trees) + 1
        forest.child_shift = _child_shift(self._n_columns)
        forest.set_starts = np.cumsum([0, *(2 * len(tree.splits.details) for tree in trees)], dtype=np.int64)
        forest.sets, forest.has_subsets = np.zeros(forest.set_starts[-1], np.int32), bool(forest.set_starts[-1])
        n_words = len(trees) * forest.tree_step
        forest.words, forest.parents = np.empty(n_words, np.int64), np.empty(n_words // 2, np.int32)
        launch(packing.pack, forest, range(len(trees)), min(n_threads, n_words // _NODES_PER_THREAD))
        self._idle: list[tuple[chunks.ChunkScorer, np.ndarray, np.ndarray]] = []

    def _new_scorer(self, rows: Window, n_walks: int, **answers: np.ndarray) -> chunks.ChunkScorer:
        job = packed_walk.WalkPool(
            forest=self._forest, window=rows, wants_nodes="leaves" in answers, n_starters=n_walks
        )
        job.owners, job.tests, job.bounds, job.positions, job.doubtful = np.zeros((5, _POOL_ROOM), np.int32)
        job.values = np.zeros(_POOL_ROOM, np.float32)
        job.words, job.starters = (
            np.zeros(_POOL_ROOM, np.int64),
            np.arange(n_walks + 2 * packed_walk.WIDE, dtype=np.int32),
        )
        scorer = chunks.ChunkScorer(pool=job, descend=packed_walk.descend, **answers)
        job.arrivals, job.holdings, scorer.spare = np.empty((3, n_walks + packed_walk.WIDE), np.int32)
        return scorer

    def _chunk_scorer(self, table: Matrix, n_rows: int, answers: dict[str, np.ndarray]) -> chunks.ChunkScorer:
        scorer = self._new_scorer(new_window(table, n_rows), n_rows, **answers)
        adding = chunks.add_classes if self._forest.n_labels else chunks.add_numbers
        scorer.add_leaves = chunks.note_leaves if "leaves" in answers else adding
        scorer.totals = np.zeros(n_rows * self._width + chunks.SPARE_TOTALS)
        return scorer

    def _rows_per_chunk(self, X: np.ndarray, n_threads: int) -> int:
        wanted = min(max(_CHUNK_BYTES, 32 * self._forest.tree_step), _LARGEST_CHUNK_BYTES)
        fewest = min(_FEWEST_CHUNK_ROWS, _MOST_CHUNK_CELLS // self._n_columns + 1)
        most = max(wanted // (4 * self._n_columns + 8 * self._width + 16), fewest)
        n_chunks = n_threads * -(-len(X) // (most * n_threads))
        return -(-len(X) // n_chunks)

    def score(self, X: np.ndarray, n_threads: int, verbose: int | None, **answers: np.ndarray) -> None:
        """Fill one of `means`, `winners` or `leaves`."""
        n_threads = max(1, min(n_threads, len(X) * self._n_trees // _WALKS_PER_THREAD))
        size = self._rows_per_chunk(X, n_threads)
        step = n_threads * size * max(1, _WALKS_PER_LAUNCH // (size * self._n_trees))
        far_apart = np.abs(X.strides) @ (size, self._n_columns) >= _POSITIONS * X.itemsize
        with progress(len(X), "scoring", "row", verbose) as advance:
            for start in range(0, len(X), step):
                rows = slice(start, start + step)
                table = as_matrix(np.ascontiguousarray(X[rows]) if far_apart else X[rows])
                job = chunks.Chunks(rows_per_chunk=size, next_row=np.zeros(1, np.int64), end_row=table.n_rows)
                parts = {name: array[rows] for name, array in answers.items()}
                job.scorers = [self._chunk_scorer(table, size, parts) for _ in range(n_threads)]
                launch(chunks.score_chunks, job, range(n_threads), n_threads)
                advance(table.n_rows)

    def mean_of_few(self, X: np.ndarray) -> np.ndarray:
        """For up to FEW_ROWS rows. Jobs are kept for reuse, one for each Python thread that is scoring at once."""
        try:
            scorer, rows, means = self._idle.pop()
        except IndexError:
            rows, means = np.zeros((FEW_ROWS, self._n_columns)), np.zeros((FEW_ROWS, self._width))
            scorer = self._new_scorer(new_window(as_matrix(rows), 1), self._n_trees, means=means)
            scorer.pool.across_trees = True
        rows[: len(X)] = X
        chunks.score_rows(scorer, len(X))
        answer = means[: len(X)].copy()
        self._idle.append((scorer, rows, means))
        return answer
