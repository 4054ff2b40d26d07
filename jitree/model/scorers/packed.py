"""The batch scorer for cuts and subsets on a dense table. It packs the trees, a word to a node, at its first call."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jitree._progress import in_slices
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring import chunks, packing
from jitree.kernels.scoring.calibrators import calibrate_rows
from jitree.kernels.scoring.left_out import LeftOutScorer, score_left_out
from jitree.kernels.scoring.packed_walk import WIDE, WalkPool, descend
from jitree.kernels.scoring.window import Window, new_window
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree import nodes
from jitree.model.calibrators import Calibrators
from jitree.model.flat_tree import FlatTree
from jitree.model.scorers.rowwise import RowwiseScorer
from jitree.model.stages import OutputStages

FEW_ROWS = 32  # up to here, walking all the trees for one row keeps the pool fuller than one tree for all the rows

_CHUNK_BYTES = 1 << 19  # of values and totals, or more where trees are so large that reloading them would cost more
_LARGEST_CHUNK_BYTES = 1 << 22
_FEWEST_CHUNK_ROWS = 512
_MOST_CHUNK_CELLS = 1 << 22
_WALKS_PER_THREAD = 1 << 14  # rows times trees: fewer are not worth waking a thread for
_WALKS_PER_LAUNCH = 1 << 23  # for each thread
_NODES_PER_THREAD = 1 << 16
_POSITIONS = 1 << 31  # that the pool can address


def _child_shift(n_columns: int) -> int:
    return packing.FLAG_BITS + (n_columns - 1).bit_length()


def can_pack(trees: Sequence[FlatTree]) -> bool:
    """Whether all the tests are cuts or subsets, and a word has room for a child and a column, or for a leaf."""
    most_nodes = max(tree.node_count for tree in trees)
    if most_nodes.bit_length() + _child_shift(trees[0].n_features) > 32 or len(trees) * (most_nodes + 1) >= _POSITIONS:
        return False
    if most_nodes // 2 + trees[0].n_outputs * trees[0].max_n_classes >= packing.MOST_HELD:
        return False
    others = (nodes.KIND | nodes.SHARED | nodes.SURROGATES) & ~nodes.SUBSET
    return not any(np.bitwise_or.reduce(tree.splits.rule) & others for tree in trees)


class _FewRows(NamedTuple):
    """A job that is kept for reuse, with its arrays."""

    scorer: chunks.ChunkScorer
    rows: np.ndarray
    values: np.ndarray
    first_row: np.ndarray  # views of those, which are as slow to make as ten trees are to walk
    first_value: np.ndarray


class PackedScorer(RowwiseScorer):
    def __init__(self, trees: tuple[FlatTree, ...], votes: bool) -> None:
        super().__init__(trees, votes)
        self._n_columns = trees[0].n_features
        self._forest: packing.PackedForest | None = None
        self._idle_jobs: dict[tuple[int, Calibrators | None], list[_FewRows]] = defaultdict(list)

    def _packed(self, n_threads: int) -> packing.PackedForest:
        if self._forest is not None:
            return self._forest
        trees = self.trees
        votes = self.votes
        forest = packing.PackedForest(trees=[tree.nodes for tree in trees], width=self.width, votes=votes)
        forest.n_labels = self.width if trees[0].criterion.classifies else 0
        forest.tree_step = max(tree.node_count for tree in trees) + 1
        forest.child_shift = _child_shift(self._n_columns)
        is_shared = all(tree.splits.details is trees[0].splits.details for tree in trees)
        forest.set_starts = np.cumsum([0, *(2 * len(tree.splits.details) for tree in trees)], dtype=np.int64)
        if is_shared and forest.set_starts[1]:  # boosted trees have one pool of records, which one thread packs
            forest.set_starts[-1] = forest.set_starts[1]
            forest.set_starts[:-1] = 0
            n_threads = 1
        forest.sets, forest.has_subsets = np.zeros(forest.set_starts[-1], np.int32), bool(forest.set_starts[-1])
        n_words = len(trees) * forest.tree_step
        forest.words = np.empty(n_words, np.int64)
        forest.parents = np.empty(n_words // 2, np.int32)
        launch(packing.pack, forest, range(len(trees)), min(n_threads, n_words // _NODES_PER_THREAD))
        self._forest = forest
        return forest

    def sums(self, X: np.ndarray, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        if len(X) <= FEW_ROWS:
            self._packed(n_threads)
            return self._score_few(X, divisor, None)
        values = np.zeros((len(X), *self.shape))
        self._fill_divided(X, divisor, n_threads, verbose, values=values)
        return values

    def values_of_row(self, X: np.ndarray, output: OutputStages) -> np.ndarray:
        """The kernel applies calibrators too, since a second call would add a sixth to a small tree's time."""
        stages = output.after_division
        if not stages:
            return self._score_few(X, output.divisor, None)
        if len(stages) == 1 and isinstance(stages[0], Calibrators):
            return self._score_few(X, output.divisor, stages[0])
        return output.finish_row(self._score_few(X, output.divisor, None))

    def _score_few(self, X: np.ndarray, divisor: int, calibrators: Calibrators | None) -> np.ndarray:
        """Jobs are slow to make, so they are reused: there is one for each Python thread that is scoring at once."""
        idle = self._idle_jobs[divisor, calibrators]
        count = len(X)
        try:
            job = idle.pop()
        except IndexError:
            job = self._new_few_rows(divisor, calibrators)
        scorer, rows, values, first_row, first_value = job
        (first_row if count == 1 else rows[:count])[...] = X
        chunks.score_rows(scorer, count)
        answer = (first_value if count == 1 else values[:count]).copy()
        idle.append(job)
        return answer

    def _new_few_rows(self, divisor: int, calibrators: Calibrators | None) -> _FewRows:
        rows = np.zeros((FEW_ROWS, self._n_columns))
        values = np.zeros((FEW_ROWS, *self.shape))
        scorer = self._new_scorer(new_window(as_matrix(rows), 1), len(self.trees), False, divisor, values=values)
        if calibrators:
            scorer.calibrate = calibrate_rows
            scorer.calibrating = calibrators.job(values[:1], values[:1])
        return _FewRows(scorer, rows, values, rows[:1], values[:1])

    def argmax(self, X: np.ndarray, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        """With an early exit: a row stops once the remaining trees cannot change its class."""
        if self.shape[0] > 1 or len(X) <= FEW_ROWS:
            return super().argmax(X, divisor, n_threads, verbose)
        classes = np.empty((len(X), 1), np.int64)
        self._fill_divided(X, divisor, n_threads, verbose, winners=classes)
        return classes

    def _new_scorer(
        self, rows: Window, n_walks: int, in_chunks: bool, divisor: int, **answers: np.ndarray
    ) -> chunks.ChunkScorer:
        sizes = {"walks": n_walks + WIDE, "cells": n_walks * self.width + chunks.SPARE_TOTALS if in_chunks else 0}
        pool = WalkPool.with_room(sizes, forest=self._packed(1), window=rows, wants_nodes="ends" in answers)
        pool.across_trees = not in_chunks
        pool.n_starters = n_walks
        pool.starters = np.arange(n_walks + 2 * WIDE, dtype=np.int32)
        scorer = chunks.ChunkScorer.with_room(sizes, pool=pool, descend=descend, rows_per_chunk=n_walks, **answers)
        scorer.divisor = divisor
        if in_chunks:
            adding = chunks.add_classes if pool.forest.n_labels else chunks.add_numbers
            scorer.add_leaves = chunks.note_leaves if "ends" in answers else adding
        return scorer

    def _rows_per_chunk(self, X: np.ndarray, n_threads: int, tree_step: int) -> int:
        wanted = min(max(_CHUNK_BYTES, 32 * tree_step), _LARGEST_CHUNK_BYTES)
        fewest = min(_FEWEST_CHUNK_ROWS, _MOST_CHUNK_CELLS // self._n_columns + 1)
        most = max(wanted // (4 * self._n_columns + 8 * self.width + 16), fewest)
        n_chunks = n_threads * -(-len(X) // (most * n_threads))
        return -(-len(X) // n_chunks)

    def _launches(
        self, X: np.ndarray, n_threads: int, verbose: int | None, divisor: int, **answers: np.ndarray
    ) -> Iterator[tuple[slice, list[chunks.ChunkScorer], range]]:
        """For each launch: its rows, a job for each thread, and its chunks."""
        tree_step = self._packed(n_threads).tree_step
        n_threads = max(1, min(n_threads, len(X) * len(self.trees) // _WALKS_PER_THREAD))
        size = self._rows_per_chunk(X, n_threads, tree_step)
        step = n_threads * size * max(1, _WALKS_PER_LAUNCH // (size * len(self.trees)))
        far_apart = abs(X.strides[0]) * size + abs(X.strides[1]) * self._n_columns >= _POSITIONS * X.itemsize
        for rows in in_slices(len(X), step, "scoring", "row", verbose):
            table = as_matrix(np.ascontiguousarray(X[rows]) if far_apart else X[rows])
            parts = {name: array[rows] for name, array in answers.items()}
            scorers = [
                self._new_scorer(new_window(table, size), size, True, divisor, **parts) for _ in range(n_threads)
            ]
            yield rows, scorers, range(-(-table.n_rows // size))

    def _fill(self, X: np.ndarray, n_threads: int, verbose: int | None, **answers: np.ndarray) -> None:
        self._fill_divided(X, 1, n_threads, verbose, **answers)

    def _fill_divided(
        self, X: np.ndarray, divisor: int, n_threads: int, verbose: int | None, **answers: np.ndarray
    ) -> None:
        """Fill one of `values`, `winners` or `ends`."""
        for _, scorers, tasks in self._launches(X, n_threads, verbose, divisor, **answers):
            launch(chunks.score_chunk, scorers, tasks, len(scorers))

    def add_left_out(self, X: np.ndarray, bits: np.ndarray, n_threads: int, **arrays: np.ndarray) -> None:
        """The arguments are described in `LeftOutScorer`."""
        for rows, scorers, tasks in self._launches(X, n_threads, 0, 1, values=arrays.pop("values")):
            fields = {name: array[rows] for name, array in arrays.items()} | {"bits": bits}
            jobs = [
                LeftOutScorer(scorer=each, bytes_per_tree=bits.shape[1], first_row=rows.start, **fields)
                for each in scorers
            ]
            launch(score_left_out, jobs, tasks, len(jobs))
