"""Binary trees packed for the batch scorer, and the launching of that scorer."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jitree._progress import progress
from jitree.kernels import nodes
from jitree.kernels.matrix import Matrix, as_matrix
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.scoring import batch, chunks, descent, packing
from jitree.model.tree import CLASS_CRITERIA, Tree

_DESCENTS = {
    (False, False): descent.descend_singles,
    (False, True): descent.descend_doubles,
    (True, False): descent.descend_subsets_singles,
    (True, True): descent.descend_subsets_doubles,
}
_CHUNK_BYTES = 1 << 19  # of keys and totals, or more where trees are so large that reloading them would cost more
_LARGEST_CHUNK_BYTES = 1 << 22
_WALKS_PER_THREAD = 1 << 14  # rows times trees: fewer are not worth waking a thread for
_WALKS_PER_LAUNCH = 1 << 23  # for each thread
_NODES_PER_THREAD = 1 << 16


def can_pack(trees: Sequence[Tree]) -> bool:
    """Whether all the tests are cuts or subsets, and a word has room for a child and a column."""
    others = (nodes.KIND | nodes.SHARED | nodes.SURROGATES) & ~nodes.SUBSET
    if max(tree.node_count for tree in trees).bit_length() + trees[0].n_features.bit_length() > 31:
        return False
    return not any(np.bitwise_or.reduce(tree._splits.rule) & others for tree in trees)


class PackedTrees:
    def __init__(self, trees: Sequence[Tree], votes: bool, n_threads: int) -> None:
        first = trees[0]
        self.n_columns, self.width = first.n_features, first.n_outputs * first.max_n_classes
        self.votes, self.n_labels = votes, self.width if first._criterion in CLASS_CRITERIA else 0
        self.place_bits = self.n_columns.bit_length()

        ends = np.cumsum([tree.node_count + 1 for tree in trees]).tolist()  # even, so that halves are whole
        words, parents = np.empty(ends[-1], np.int64), np.empty(ends[-1] // 2, np.int32)
        self.trees = [
            packing.Packed(nodes=tree._nodes, words=words[start:end], parents=parents[start // 2 : end // 2])
            for tree, start, end in zip(trees, [0, *ends], ends, strict=False)
        ]
        job = packing.Packing(trees=self.trees, place_bits=self.place_bits, n_labels=self.n_labels, votes=votes)
        launch(packing.pack, job, range(len(trees)), min(n_threads, ends[-1] // _NODES_PER_THREAD))
        self.tree_bytes = words.nbytes // len(trees)

        self.slot_masks = scratch(2 << self.place_bits, np.int32)
        for splits in (tree._splits for tree in trees if len(tree._splits.details)):
            places = splits.feature[splits.rule & nodes.KIND == nodes.SUBSET] + 1
            self.slot_masks[places] = self.slot_masks[places + (1 << self.place_bits)] = 31
        self.has_categories = bool(self.slot_masks.any())
        self._idle: list[_OneRow] = []

    @cached_property
    def _template(self) -> batch.Scorer:
        shared = ("trees", "place_bits", "n_labels", "width", "slot_masks", "has_categories")
        return batch.Scorer(**{name: getattr(self, name) for name in shared})

    def _new_scorer(self, table: Matrix, n_rows: int, answers: dict[str, np.ndarray]) -> batch.Scorer:
        scorer = batch.Scorer.from_buffer_copy(self._template)
        scorer.table = table
        scorer.read_keys = batch.read_doubles if table.is_double else batch.read_singles
        scorer.descend = _DESCENTS[self.has_categories, table.is_double]
        adding = chunks.add_classes if self.n_labels else chunks.add_numbers
        scorer.add_leaves = chunks.note_leaves if "leaves" in answers else adding
        scorer.keys = np.empty(n_rows * ((1 << self.place_bits) + self.n_columns + 1) + batch.WIDE, np.uint32)
        scorer.open_rows, scorer.waiting = np.empty((2, n_rows), np.int32)
        scorer.pool, scorer.ends = np.empty(descent.POOL + descent.TOGETHER, np.int32), np.empty(n_rows, np.int64)
        scorer.totals = np.zeros(n_rows * self.width + 8)
        for name, array in answers.items():
            setattr(scorer, name, array)
        return scorer

    def _rows_per_chunk(self, n_rows: int, n_threads: int) -> int:
        wanted = min(max(_CHUNK_BYTES, 4 * self.tree_bytes), _LARGEST_CHUNK_BYTES)
        most = max(wanted // (4 * self.n_columns + 8 * self.width + 16), 64)
        n_chunks = n_threads * -(-n_rows // (most * n_threads))
        return -(-n_rows // n_chunks)

    def score(self, X: np.ndarray, n_threads: int, verbose: int | None, **answers: np.ndarray) -> None:
        """Fill one of `means`, `winners` or `leaves`."""
        n_rows, table = len(X), as_matrix(X)
        n_threads = max(1, min(n_threads, n_rows * len(self.trees) // _WALKS_PER_THREAD))
        job = chunks.Chunks(rows_per_chunk=self._rows_per_chunk(n_rows, n_threads))
        step = n_threads * job.rows_per_chunk * max(1, _WALKS_PER_LAUNCH // (job.rows_per_chunk * len(self.trees)))
        with progress(n_rows, "scoring", "row", verbose) as advance:
            job.scorers = [self._new_scorer(table, job.rows_per_chunk, answers) for _ in range(n_threads)]
            for start in range(0, n_rows, step):
                job.next_row, job.end_row = np.array([start], np.int64), min(start + step, n_rows)
                launch(chunks.score_chunks, job, range(n_threads), n_threads)
                advance(job.end_row - start)

    def mean_of_row(self, row: np.ndarray) -> np.ndarray:
        """Jobs are kept for reuse, one for each Python thread that is scoring at once."""
        try:
            one = self._idle.pop()
        except IndexError:
            one = _OneRow(self)
        answer = one.score(row)
        self._idle.append(one)
        return answer


class _OneRow:
    def __init__(self, packed: PackedTrees) -> None:
        self._row, self._mean = np.empty(packed.n_columns), np.empty(packed.width)
        scorer = packed._new_scorer(as_matrix(self._row[None]), 1, {"means": self._mean})
        self._next_row = np.zeros(1, np.int64)
        self._job: Any = chunks.Chunks(scorers=[scorer], rows_per_chunk=1, next_row=self._next_row, end_row=1)

    def score(self, row: np.ndarray) -> np.ndarray:
        self._row[:], self._next_row[0] = row, 0
        chunks.score_chunks(self._job)
        return self._mean.copy()
