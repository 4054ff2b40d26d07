"""The batch scorer for many small trees that add to margins. kernels/scoring/shallow.py describes the method."""

import math
from collections.abc import Sequence

import numpy as np

from jitree._progress import in_slices
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.scoring import row_masks, shallow, shallow_layout
from jitree.kernels.scoring.row_masks import BLOCK
from jitree.kernels.scoring.shallow_layout import STRIP, TURNS_AT_ONCE, ShallowTrees
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree.nodes import Nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.scorers.binned_features import lay_out_tests
from jitree.model.scorers.packed import FEW_ROWS
from jitree.model.scorers.rowwise import ScorerBase
from jitree.model.splits import Splits

# A block costs much the same however few rows it has, and the packed scorer's walks cost much the same however large
# the trees are. The two take about as long when a tree has this many leaves for each row of the block.
_MOST_LEAVES_PER_ROW = 8
_LEAVES_PER_TEST = 3  # Making a test's mask takes as long as this many leaves do.
_FEW_WALKS = 1 << 13  # Rows times trees. For up to `FEW_ROWS` rows, this many take as long as setting up a job does.
TOO_FEW_ROWS = 8  # For this many, the trees are not worth laying out.

# The work on a block, in rough CPU cycles.
_CYCLES_PER_LEAF = 4
_CYCLES_PER_STRIP = BLOCK  # Of one tree.
_CYCLES_PER_FEATURE = 8 * BLOCK
_CYCLES_PER_THREAD = 1 << 17  # Fewer are not worth waking a thread for.
_CYCLES_PER_LAUNCH = 1 << 28  # For each thread.


def _padded_width(width: int) -> int:
    """Return the space that this many margins take: vectors of margins are padded to whole strips."""
    return 1 if width == 1 else STRIP * math.ceil(width / STRIP)


def _empty_layout(n_leaves: np.ndarray, width: int) -> ShallowTrees:
    layout = ShallowTrees(width=width, leaf_starts=np.append(0, np.cumsum(n_leaves)))
    layout.turn_starts = np.append(0, np.cumsum(n_leaves + -n_leaves % TURNS_AT_ONCE))
    layout.turns = np.zeros(layout.turn_starts[-1], shallow_layout.TURN)
    layout.leaf_nodes = np.empty(layout.leaf_starts[-1], np.int32)
    layout.leaf_values = scratch(len(layout.leaf_nodes) * _padded_width(width), np.float64)
    return layout


def _arrange(trees: Sequence[FlatTree], splits: Splits, layout: ShallowTrees) -> np.ndarray:
    """Fill the layout of trees that have these splits, and return a node for each of their distinct tests."""
    n_leaves = len(layout.leaf_nodes)
    hash_bits = n_leaves.bit_length() + 1  # The hash table is then under half full.
    sizes = {"splits": n_leaves, "slots": 1 << hash_bits, "depth": shallow.MOST_LEAVES}
    job = shallow_layout.Arrangement.with_scratch(sizes, trees=layout, hash_bits=hash_bits)
    job.nodes = Nodes(**splits._asdict(), value_amount=np.concatenate([tree.leaves.value_amount for tree in trees]))
    shallow_layout.arrange(job, len(trees))
    return job.test_nodes[: job.n_tests]


def shallow_scorer(trees: Sequence[FlatTree], trees_per_round: int) -> "ShallowTreeScorer | None":
    """Lay out the trees of a `PooledEnsemble` as the kernel reads them. Return None if they are too large for it."""
    trees = [tree for place in range(trees_per_round) for tree in trees[place::trees_per_round]]
    n_leaves = np.array([tree.n_leaves for tree in trees], np.int64)
    if n_leaves.max() > shallow.MOST_LEAVES or n_leaves.mean() > _MOST_LEAVES_PER_ROW * BLOCK:
        return None
    node_fields = map(np.concatenate, zip(*(tree.splits[:-1] for tree in trees), strict=True))
    splits = Splits._make([*node_fields, trees[0].splits.details])  # Pooled trees share their `details`.
    layout = _empty_layout(n_leaves, trees[0].n_outputs)
    laid_out = lay_out_tests(splits, _arrange(trees, splits, layout))
    if laid_out is None:
        return None
    tests, masks = laid_out
    mask_starts = row_masks.WORDS * np.append([row_masks.NO_ROW, row_masks.EVERY_ROW], masks)
    layout.turns["test"] = mask_starts[layout.turns["test"]]
    return ShallowTreeScorer(layout, tests, trees_per_round)


class ShallowTreeScorer(ScorerBase):
    def __init__(self, layout: ShallowTrees, tests: row_masks.Tests, trees_per_round: int) -> None:
        self._layout = layout
        self._tests = tests
        self._trees_per_round = trees_per_round
        self._n_trees = len(layout.leaf_starts) - 1
        n_subsets = row_masks.SUBSETS_PER_FEATURE * len(tests.subset_columns)
        self._scratch_sizes = {
            "masks": row_masks.FIRST_CUT + len(tests.cuts) + n_subsets,
            "depth": int(np.diff(layout.leaf_starts).max()) + 1,
            "margins": _padded_width(layout.width),
        }
        self._cycles_per_block = (
            _CYCLES_PER_LEAF * len(layout.turns)
            + _CYCLES_PER_STRIP * self._n_trees * math.ceil(layout.width / STRIP)
            + _CYCLES_PER_FEATURE * (len(tests.cut_columns) + len(tests.subset_columns))
        )

    def is_quickest_for(self, n_rows: int) -> bool:
        """Return whether this scorer is quicker than the packed one."""
        if n_rows <= FEW_ROWS and n_rows * self._n_trees <= _FEW_WALKS:
            return False
        work_in_leaves = len(self._layout.leaf_nodes) + _LEAVES_PER_TEST * self._scratch_sizes["masks"]
        return work_in_leaves <= _MOST_LEAVES_PER_ROW * min(n_rows, BLOCK) * self._n_trees

    def sums(self, X: np.ndarray, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        sums = np.empty((len(X), 1, self._trees_per_round * self._layout.width))
        self._fill(X, n_threads, verbose, divisor=divisor, sums=sums)
        return sums

    def ends(self, X: np.ndarray, n_threads: int, verbose: int | None) -> np.ndarray:
        ends = np.empty((len(X), self._n_trees), np.int64)
        self._fill(X, n_threads, verbose, ends=ends)
        return ends

    def _new_job(self, X: np.ndarray, **fields: np.ndarray | int) -> shallow.ShallowScorer:
        job = shallow.ShallowScorer.with_scratch(self._scratch_sizes, trees=self._layout, **fields)
        job.trees_per_round = self._trees_per_round
        job.evaluate_tests = row_masks.evaluate_tests
        job.block.tests = self._tests
        job.block.table = as_matrix(X)
        return job

    def _fill(self, X: np.ndarray, n_threads: int, verbose: int | None, **fields: np.ndarray | int) -> None:
        """Fill the one array in `fields`, which is `sums` or `ends`. Each thread gets the same number of blocks."""
        n_threads = max(1, min(n_threads, len(X) * self._cycles_per_block // (BLOCK * _CYCLES_PER_THREAD)))
        blocks_per_thread = math.ceil(len(X) / (BLOCK * n_threads))
        rows_per_block = math.ceil(len(X) / (blocks_per_thread * n_threads))
        rows_per_launch = n_threads * (1 + _CYCLES_PER_LAUNCH // self._cycles_per_block) * rows_per_block
        jobs = [self._new_job(X, rows_per_block=rows_per_block, **fields) for _ in range(n_threads)]
        for rows in in_slices(len(X), rows_per_launch, "scoring", "row", verbose):
            blocks = range(rows.start // rows_per_block, math.ceil(rows.stop / rows_per_block))
            launch(shallow.score_block, jobs, blocks, n_threads)
