"""The batch scorer for cuts and subsets on a dense table.

At its first call it packs the trees into one 64-bit word for each node: see kernels/scoring/packing.py. A large table
is then scored in chunks of rows that fit in cache, one tree at a time. A few rows are scored one at a time instead,
each through all the trees at once. A *walk* is one row's descent of one tree.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jitree._progress import in_slices
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring import chunks, packing
from jitree.kernels.scoring.calibrators import calibrate_rows
from jitree.kernels.scoring.out_of_bag import OutOfBagScorer, score_out_of_bag
from jitree.kernels.scoring.packed_walk import WALK_LANES, WalkPool, descend
from jitree.kernels.scoring.window import Window, new_window
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree import nodes
from jitree.model.calibrators import Calibrators
from jitree.model.flat_tree import FlatTree
from jitree.model.scorers.rowwise import RowwiseScorer
from jitree.model.stages import OutputStages

FEW_ROWS = 32  # Up to here, walking all the trees for one row keeps more walks under way than one tree for all rows.

# The size of a chunk. Every chunk reloads every tree, so large trees get larger chunks.
_MIN_CHUNK_BYTES = 1 << 19
_MAX_CHUNK_BYTES = 1 << 22
_CHUNK_BYTES_PER_NODE = 32  # Between those limits, a chunk is four times the size of the largest packed tree.
_MIN_CHUNK_ROWS = 512  # A chunk may have this many rows whatever its bytes, if they stay within the next limit.
_MAX_CHUNK_CELLS = 1 << 22

_WALKS_PER_THREAD = 1 << 14  # Fewer are not worth waking a thread for.
_WALKS_PER_LAUNCH = 1 << 23  # For each thread.
_NODES_PER_THREAD = 1 << 16  # Fewer are not worth waking a thread to pack.
_MAX_POSITIONS = 1 << 31  # The walks hold their positions among the words, and in the table, as int32.
_TEST_BITS = 32  # The half of a word that holds a node's first child, its column and its flags.
_UNPACKABLE_RULE_BITS = (nodes.KIND | nodes.SHARED | nodes.SURROGATES) & ~nodes.SUBSET


def _child_shift(n_columns: int) -> int:
    """Return the bit of a packed test at which its first child starts, above the flags and the column."""
    return packing.FLAG_BITS + (n_columns - 1).bit_length()


def can_pack(trees: Sequence[FlatTree]) -> bool:
    """Return whether all the tests are cuts or subsets, and the trees are small enough for the packed format."""
    first = trees[0]
    max_nodes = max(tree.node_count for tree in trees)
    test_bits = max_nodes.bit_length() + _child_shift(first.n_features)
    n_words = len(trees) * (max_nodes + 1)
    largest_payload = max_nodes // 2 + first.n_outputs * first.max_n_classes
    if test_bits > _TEST_BITS or n_words >= _MAX_POSITIONS or largest_payload >= packing.MAX_PAYLOAD:
        return False
    return not any(np.bitwise_or.reduce(tree.splits.rule) & _UNPACKABLE_RULE_BITS for tree in trees)


def _pack(trees: Sequence[FlatTree], width: int, votes: bool, n_threads: int) -> packing.PackedForest:
    first = trees[0]
    forest = packing.PackedForest(trees=[tree.nodes for tree in trees], width=width, votes=votes)
    forest.trees_per_round = width // (first.n_outputs * first.max_n_classes)
    forest.n_labels = width if first.criterion.classifies else 0
    forest.tree_step = max(tree.node_count for tree in trees) + 1
    forest.child_shift = _child_shift(first.n_features)

    set_lengths = [2 * len(tree.splits.details) for tree in trees]
    if set_lengths[0] and all(tree.splits.details is first.splits.details for tree in trees):
        # Boosted trees share one pool of records, and so their bitsets too. Only one thread may write those.
        forest.set_starts = np.append(np.zeros(len(trees), np.int64), set_lengths[0])
        n_threads = 1
    else:
        forest.set_starts = np.cumsum([0, *set_lengths], dtype=np.int64)
    forest.sets = np.zeros(forest.set_starts[-1], np.int32)
    forest.has_subsets = len(forest.sets) > 0

    n_words = len(trees) * forest.tree_step
    forest.words = np.empty(n_words, np.int64)
    forest.parents = np.empty(n_words // 2, np.int32)
    launch(packing.pack, forest, range(len(trees)), min(n_threads, n_words // _NODES_PER_THREAD))
    return forest


class _FewRowsJob(NamedTuple):
    """A job for up to `FEW_ROWS` rows, which is kept for reuse with its input and output arrays."""

    scorer: chunks.ChunkScorer
    rows: np.ndarray
    values: np.ndarray
    # Views of the first row of each. Making a view takes as long as walking ten trees.
    first_row: np.ndarray
    first_value: np.ndarray


class PackedScorer(RowwiseScorer):
    def __init__(self, trees: tuple[FlatTree, ...], votes: bool, shape: tuple[int, int]) -> None:
        super().__init__(trees, votes, shape)
        self._n_columns = trees[0].n_features
        self._forest: packing.PackedForest | None = None
        # The jobs that no thread is using, by their divisor and calibrators.
        self._idle_jobs: dict[tuple[int, Calibrators | None], list[_FewRowsJob]] = defaultdict(list)

    def _packed(self, n_threads: int) -> packing.PackedForest:
        if self._forest is None:
            self._forest = _pack(self.trees, self.width, self.votes, n_threads)
        return self._forest

    def sums(self, X: np.ndarray, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        if len(X) <= FEW_ROWS:
            self._packed(n_threads)  # Otherwise making the job would pack the trees on one thread.
            return self._score_few(X, divisor, None)
        values = np.zeros((len(X), *self.shape))
        self._score_chunks(X, divisor, n_threads, verbose, values=values)
        return values

    def argmax(self, X: np.ndarray, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        """Predict the classes with an early exit: a row stops once the remaining trees cannot change its class."""
        if self.shape[0] > 1 or len(X) <= FEW_ROWS or not self.trees[0].criterion.classifies:
            return super().argmax(X, divisor, n_threads, verbose)
        classes = np.empty((len(X), 1), np.int64)
        self._score_chunks(X, divisor, n_threads, verbose, predicted_classes=classes)
        return classes

    def values_of_row(self, X: np.ndarray, output: OutputStages) -> np.ndarray:
        """Score one row. The kernel applies calibrators too: a second call would add a sixth to a small tree's time."""
        stages = output.after_division
        if not stages:
            return self._score_few(X, output.divisor, None)
        if len(stages) == 1 and isinstance(stages[0], Calibrators):
            return self._score_few(X, output.divisor, stages[0])
        return output.finish_row(self._score_few(X, output.divisor, None))

    def add_out_of_bag(self, X: np.ndarray, bits: np.ndarray, n_threads: int, **arrays: np.ndarray) -> None:
        """Score each row by only the trees that did not train on it. `OutOfBagScorer` describes the arguments."""
        values = arrays.pop("values")
        for rows, scorers, tasks in self._launches(X, n_threads, verbose=0, divisor=1, values=values):
            fields = {name: array[rows] for name, array in arrays.items()}
            jobs = [
                OutOfBagScorer(scorer=scorer, bits=bits, bytes_per_tree=bits.shape[1], first_row=rows.start, **fields)
                for scorer in scorers
            ]
            launch(score_out_of_bag, jobs, tasks, len(jobs))

    def _new_scorer(
        self, window: Window, n_walks: int, divisor: int, *, across_trees: bool, **results: np.ndarray
    ) -> chunks.ChunkScorer:
        """Make one thread's job. Its walks are one row's in every tree if `across_trees`, or else a chunk's in one."""
        wants_nodes = "ends" in results
        n_totals = 0 if across_trees else n_walks * self.width + chunks.SPARE_TOTALS
        sizes = {"walks": n_walks + WALK_LANES, "cells": n_totals}
        pool = WalkPool.with_scratch(sizes, forest=self._packed(1), window=window, wants_nodes=wants_nodes)
        pool.across_trees = across_trees
        pool.n_starters = n_walks
        pool.starters = np.arange(n_walks + 2 * WALK_LANES, dtype=np.int32)
        scorer = chunks.ChunkScorer.with_scratch(sizes, pool=pool, descend=descend, rows_per_chunk=n_walks, **results)
        scorer.divisor = divisor
        if across_trees:  # `score_rows` adds the leaves by itself.
            return scorer
        if wants_nodes:
            scorer.add_leaves = chunks.record_end_nodes
        elif pool.forest.n_labels:
            scorer.add_leaves = chunks.add_classes
        else:
            scorer.add_leaves = chunks.add_numbers
        return scorer

    # A few rows.

    def _score_few(self, X: np.ndarray, divisor: int, calibrators: Calibrators | None) -> np.ndarray:
        """Score up to `FEW_ROWS` rows. Jobs are slow to make, so one is kept for each thread that scores at once."""
        idle = self._idle_jobs[divisor, calibrators]
        n_rows = len(X)
        try:
            job = idle.pop()
        except IndexError:
            job = self._new_few_rows_job(divisor, calibrators)
        scorer, all_rows, all_values, rows, values = job
        if n_rows != 1:
            rows = all_rows[:n_rows]
            values = all_values[:n_rows]
        rows[...] = X
        chunks.score_rows(scorer, n_rows)
        answer = values.copy()
        idle.append(job)
        return answer

    def _new_few_rows_job(self, divisor: int, calibrators: Calibrators | None) -> _FewRowsJob:
        rows = np.zeros((FEW_ROWS, self._n_columns))
        values = np.zeros((FEW_ROWS, *self.shape))
        window = new_window(as_matrix(rows), 1)
        scorer = self._new_scorer(window, len(self.trees), divisor, across_trees=True, values=values)
        if calibrators:  # These come only from `values_of_row`, so only the first row is calibrated, in place.
            scorer.calibrate = calibrate_rows
            scorer.calibration_job = calibrators.job(values[:1], values[:1])
        return _FewRowsJob(scorer, rows, values, rows[:1], values[:1])

    # Many rows, in chunks.

    def _rows_per_chunk(self, X: np.ndarray, n_threads: int, tree_step: int) -> int:
        """Divide the rows evenly into chunks that fit in cache, with the same number of chunks for each thread."""
        chunk_bytes = min(max(_MIN_CHUNK_BYTES, _CHUNK_BYTES_PER_NODE * tree_step), _MAX_CHUNK_BYTES)
        # A row has its float32 values, its float64 totals, and an item in each of four int32 lists of walks.
        row_bytes = 4 * self._n_columns + 8 * self.width + 16
        always_allowed = min(_MIN_CHUNK_ROWS, _MAX_CHUNK_CELLS // self._n_columns + 1)
        max_rows = max(chunk_bytes // row_bytes, always_allowed)
        chunks_per_thread = math.ceil(len(X) / (max_rows * n_threads))
        return math.ceil(len(X) / (chunks_per_thread * n_threads))

    def _launches(
        self, X: np.ndarray, n_threads: int, verbose: int | None, divisor: int, **results: np.ndarray
    ) -> Iterator[tuple[slice, list[chunks.ChunkScorer], range]]:
        """Yield for each launch its rows, a job for each thread, and its chunks."""
        n_trees = len(self.trees)
        tree_step = self._packed(n_threads).tree_step
        n_threads = max(1, min(n_threads, len(X) * n_trees // _WALKS_PER_THREAD))
        chunk_rows = self._rows_per_chunk(X, n_threads, tree_step)
        chunks_per_thread = max(1, _WALKS_PER_LAUNCH // (chunk_rows * n_trees))
        rows_per_launch = n_threads * chunks_per_thread * chunk_rows
        chunk_span_bytes = abs(X.strides[0]) * chunk_rows + abs(X.strides[1]) * self._n_columns
        must_copy = chunk_span_bytes >= _MAX_POSITIONS * X.itemsize
        for rows in in_slices(len(X), rows_per_launch, "scoring", "row", verbose):
            table = as_matrix(np.ascontiguousarray(X[rows]) if must_copy else X[rows])
            own_results = {name: array[rows] for name, array in results.items()}
            scorers = [
                self._new_scorer(new_window(table, chunk_rows), chunk_rows, divisor, across_trees=False, **own_results)
                for _ in range(n_threads)
            ]
            yield rows, scorers, range(math.ceil(table.n_rows / chunk_rows))

    def _score_chunks(
        self, X: np.ndarray, divisor: int, n_threads: int, verbose: int | None, **results: np.ndarray
    ) -> None:
        """Fill the one array in `results`, which is `values`, `predicted_classes` or `ends`."""
        for _, scorers, tasks in self._launches(X, n_threads, verbose, divisor, **results):
            launch(chunks.score_chunk, scorers, tasks, len(scorers))

    def _fill(self, X: np.ndarray, n_threads: int, verbose: int | None, **results: np.ndarray) -> None:
        self._score_chunks(X, 1, n_threads, verbose, **results)
