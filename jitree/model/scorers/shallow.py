"""The batch scorer for many small trees that each add a number to a margin. It lays them out when it is made."""

from collections.abc import Sequence

import numpy as np

from jitree._progress import in_slices
from jitree.kernels.boosting.state import BINS
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring import shallow
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree, joined
from jitree.model.scorers.rowwise import ScorerBase
from jitree.model.splits import Splits, runs

_CUTS_PER_LANE = BINS - 2
_SUBSETS_PER_LANE = 7
_MOST_TABLE_BYTES = 1 << 27
_VISITS_PER_THREAD = 1 << 20  # rows times nodes: fewer are not worth waking one for
_VISITS_PER_LAUNCH = 1 << 32  # for each thread


def _lanes(columns: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Deal out distinct tests, ordered by column: each one's lane, its place in it, and each lane's column."""
    place = (np.arange(len(columns)) - np.searchsorted(columns, columns)) % most
    return np.cumsum(place == 0) - 1, place, columns[place == 0]


def _distinct(columns: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One test's position for each distinct pair, ascending; and every test's pair."""
    keys, ranks = np.unique(keys, return_inverse=True)
    return np.unique(columns.astype(np.int64) * len(keys) + ranks, return_index=True, return_inverse=True)[1:]


def _lay_out_cuts(splits: Splits, trees: shallow.ShallowTrees) -> None:
    """A missing value's bin is 0. Taking 1 from every bin makes it 255, and 128 is added to compare signed bytes."""
    tests = np.flatnonzero((splits.link >= 0) & (splits.rule & nodes.KIND == nodes.CUT))
    firsts, pairs = _distinct(splits.feature[tests], splits.threshold[tests])
    lane, place, trees.columns = _lanes(splits.feature[tests[firsts]], _CUTS_PER_LANE)
    trees.cuts = np.full((len(trees.columns), BINS), np.inf)
    trees.cuts[lane, place] = splits.threshold[tests[firsts]]
    lowered = splits.rule[tests] & nodes.MISSING_RIGHT != 0
    written = trees.node_tests
    written["lane"][tests] = lane[pairs]
    written["mask"][tests] = 255
    written["shift"][tests], written["limit"][tests] = 128 - lowered, place[pairs] + 1 - lowered - 128


def _lay_out_subsets(splits: Splits, trees: shallow.ShallowTrees) -> bool:
    """Say whether the tables are small enough."""
    tests = np.flatnonzero(splits.rule & nodes.KIND == nodes.SUBSET)
    missing_left = splits.rule[tests] & nodes.MISSING_RIGHT == 0
    firsts, pairs = _distinct(splits.feature[tests], 2 * splits.detail[tests].astype(np.int64) + missing_left)
    starts = splits.detail[tests[firsts]]
    columns = splits.feature[tests[firsts]]
    lane, place, lane_columns = _lanes(columns, _SUBSETS_PER_LANE)
    counts = splits.details[starts + 1].astype(np.int64)
    highest = np.zeros(columns.max(initial=0) + 1, np.int64)
    np.maximum.at(highest, columns, splits.details[starts + 1 + counts].astype(np.int64))
    trees.table_starts = np.append(0, np.cumsum(highest[lane_columns] + 3))
    if trees.table_starts[-1] > _MOST_TABLE_BYTES:
        return False
    own = trees.table_starts[lane]
    bit = (1 << place).astype(np.uint8)
    trees.tables = np.full(trees.table_starts[-1], 127, np.uint8)
    listed = np.repeat(own + 1, counts) + splits.details[runs(starts + nodes.HEADER, counts)].astype(np.int64)
    np.subtract.at(trees.tables, listed, np.repeat(bit, counts))
    np.subtract.at(trees.tables, own, bit * missing_left[firsts])
    trees.node_tests["lane"][tests], trees.node_tests["mask"][tests] = len(trees.columns) + lane[pairs], bit[pairs]
    trees.columns = np.append(trees.columns, lane_columns)
    return True


def shallow_scorer(trees: Sequence[FlatTree], n_margins: int) -> "ShallowTreeScorer | None":
    """Lay out the trees of a `PooledEnsemble` as the kernel reads them. None if they are too large for it."""
    if max(tree.n_leaves for tree in trees) > shallow.MOST_LEAVES:
        return None
    whole, starts = joined(trees)
    splits = whole.splits
    result = shallow.ShallowTrees.with_room({"nodes": whole.n_leaves}, starts=starts)
    result.links = np.concatenate([tree.splits.link for tree in trees])
    result.node_tests = np.zeros(whole.node_count, shallow.TEST)
    result.node_values = whole.leaves.value_amount[np.maximum(~splits.link, 0)]
    _lay_out_cuts(splits, result)
    if not _lay_out_subsets(splits, result):
        return None
    launch(shallow.arrange, result, range(len(trees)), 1)
    return ShallowTreeScorer(result, len(trees), n_margins)


class ShallowTreeScorer(ScorerBase):
    def __init__(self, trees: shallow.ShallowTrees, n_trees: int, n_margins: int) -> None:
        self._trees = trees
        self._n_trees = n_trees
        self._n_margins = n_margins

    def sums(self, X: np.ndarray, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        sums = np.empty((len(X), 1, self._n_margins))
        self._fill(X, n_threads, verbose, sums=sums)
        return np.divide(sums, divisor, out=sums)

    def ends(self, X: np.ndarray, n_threads: int, verbose: int | None) -> np.ndarray:
        ends = np.empty((len(X), self._n_trees), np.int64)
        self._fill(X, n_threads, verbose, ends=ends)
        return ends

    def _fill(self, X: np.ndarray, n_threads: int, verbose: int | None, **answers: np.ndarray) -> None:
        """Fill `sums` or `ends`."""
        trees = self._trees
        n_nodes = len(trees.links)
        size = shallow.BLOCK
        n_threads = max(1, min(n_threads, -(-len(X) // size), len(X) * n_nodes // _VISITS_PER_THREAD))
        sizes = {"lanes": len(trees.columns), "margins": self._n_margins}
        given = {"trees": trees, "table": as_matrix(X), "n_margins": self._n_margins, **answers}
        jobs = [shallow.ShallowScorer.with_room(sizes, **given) for _ in range(n_threads)]
        step = n_threads * size * (1 + _VISITS_PER_LAUNCH // (size * (n_nodes + 200 * len(trees.columns))))
        for rows in in_slices(len(X), step, "scoring", "row", verbose):
            launch(shallow.score_block, jobs, range(rows.start // size, -(-rows.stop // size)), n_threads)
