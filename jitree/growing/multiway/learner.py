"""The learner of ID3 and C4.5 trees. Each tree has one thread."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from jitree._progress import progress
from jitree.data.suspicions import CROWDED
from jitree.growing.multiway import workspace
from jitree.growing.multiway.release8 import as_written, crowded_columns
from jitree.growing.training import Training
from jitree.kernels.multiway.gain import ROUNDING, Rules, Test
from jitree.kernels.multiway.grow import Grower, Growers, grow
from jitree.kernels.multiway.rows import TOLERANCE
from jitree.kernels.multiway.runs import Ranks, Runs
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.sorting import new_sorter
from jitree.model.bootstrap import Bootstrap
from jitree.model.flat_tree import FlatTree

_FIRST_NODES = 1024
_MOST_WHOLE_LOGS = 1 << 16
_TREES_PER_THREAD = 2
_SMALLEST_PART = 1e-4  # of the table; ID3 splits fractions of rows only down to here


@dataclass(frozen=True)
class MultiwaySettings:
    algorithm: Literal["id3", "c45"]
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_features: int
    feature_sampling: str = "node"
    shuffle_columns: bool = False  # even when all are searched
    min_gain: float = 0.0
    variant: str = "release8"
    average_gain: bool = True


def _dense_ranks(X: np.ndarray, live: np.ndarray, n_categories: np.ndarray) -> Ranks:
    rank = np.full(X.shape[::-1], -1, np.int32)
    values = []
    for position, column in enumerate(X.T):
        known = live & ~np.isnan(column)
        distinct, rank[position, known] = (
            (column[:0], column[known]) if n_categories[position] else np.unique(column[known], return_inverse=True)
        )
        values.append(distinct)
    starts = np.cumsum([0, *map(len, values)], dtype=np.int64)
    return Ranks(rank=rank, values=np.concatenate(values, dtype=np.float64), value_start=starts)


def _sparse_ranks(X: Any, live: np.ndarray) -> Ranks:
    X, n_columns = X.tocsr(), X.shape[1]
    kept = np.repeat(live, np.diff(X.indptr))
    column = X.indices[kept]
    with_zeros = np.flatnonzero(np.bincount(column, minlength=n_columns) < live.sum())
    columns = np.append(column, with_zeros)
    cells = np.append(X.data[kept], np.zeros(len(with_zeros)))
    distinct, codes = np.unique(cells, return_inverse=True)
    pairs, places = np.unique(columns * len(distinct) + codes, return_inverse=True)
    starts = np.searchsorted(pairs, np.arange(n_columns + 1) * len(distinct))
    rank = (places - starts[columns]).astype(np.int32)
    zero_rank = np.zeros(n_columns, np.int32)
    zero_rank[with_zeros] = rank[len(column) :]
    ranks = Ranks(rank=rank[: len(column)], column=column, zero_rank=zero_rank, value_start=starts)
    ranks.row_start = np.append(0, np.cumsum(kept))[X.indptr].astype(np.int32)
    ranks.values = distinct[pairs % len(distinct)]
    return ranks


def _ranks(training: Training, live: np.ndarray) -> Ranks:
    X = training.X
    n_categories = training.schema.n_categories
    ranks = _sparse_ranks(X, live) if sparse.issparse(X) else _dense_ranks(X, live, n_categories)
    ranks.n_rows = training.n_rows
    ranks.n_categories = n_categories
    return ranks


def _rules(settings: MultiwaySettings, training: Training, cases: np.ndarray) -> Rules:
    n_rows = training.n_weighted
    n_categories = training.schema.n_categories
    wholes = np.arange(min(n_rows + 1.0, _MOST_WHOLE_LOGS))
    min_leaf = settings.min_samples_leaf
    rules = Rules(
        max_depth=settings.max_depth,
        max_features=settings.max_features,
        min_split_rows=settings.min_samples_split,
        min_weight_fraction=settings.min_weight_fraction_leaf,
        n_classes=len(np.unique(training.y[cases > 0])),
        many_values=np.inf,
        whole_logs=xlogy(wholes, wholes) / np.log(2),
    )
    rules.shuffle = settings.shuffle_columns or rules.max_features < len(n_categories)
    if settings.algorithm == "id3":
        rules.tolerance = ROUNDING
        rules.min_gain = settings.min_gain
        rules.min_branch_rows = min_leaf
        rules.least_presence = min(1.0, _SMALLEST_PART * n_rows)
        return rules
    rules.by_ratio = True
    rules.tolerance = TOLERANCE
    rules.min_branch_weight = min_leaf
    rules.release8 = settings.variant == "release8"
    rules.average_gain = settings.average_gain
    if rules.average_gain and n_categories.min() < (many := 0.3 * cases.sum() - TOLERANCE):
        rules.many_values = many
    return rules


def _grower(
    training: Training, ranks: Ranks, rules: Rules, cases: np.ndarray, columns: np.ndarray, seed: int
) -> Grower:
    flow = workspace.start_flow(training, cases, _FIRST_NODES)
    is_sparse = sparse.issparse(training.X)
    sizes = {"items": len(flow.row) + flow.n_classes + 1, "classes": flow.n_classes, "columns": len(columns)}
    runs = Runs.with_room(
        sizes | {"stored": len(ranks.rank) * is_sparse}, ranks=ranks, sorter=new_sorter(sizes["items"])
    )
    runs.column_end = np.empty(len(ranks.n_categories) * is_sparse, np.int32)
    return Grower.with_room(
        sizes,
        flow=flow,
        test=Test.with_room(sizes, rules=rules, runs=runs),
        row_weight=cases,
        columns=columns.astype(np.int32),
        state=~seed,  # the bootstrap counts on from the seed itself
        n_nodes=1,
        most_children=int(ranks.n_categories[columns].max(initial=2)),
        depth=np.zeros(_FIRST_NODES, np.int32),
    )


def _make_room(grower: Grower, training: Training) -> None:
    flow = grower.flow
    wanted = grower.n_nodes + grower.most_children
    workspace.widen_arena(flow)
    if wanted <= len(flow.link):
        return
    most = workspace.most_nodes(flow)
    if wanted > most:
        n_categories = training.schema.n_categories
        widest = int(n_categories.argmax())
        cause = f"each test of {training.schema.names[widest]!r} has {n_categories[widest]:,} branches, and "
        raise ValueError(
            f"The tree needs more than {most:,} nodes: {cause if n_categories.any() else ''}each node "
            f"holds {flow.n_classes:,} classes. Set max_depth, merge rare categories, or use a CART tree."
        )
    size = min(4 * wanted, most)
    workspace.widen_nodes(flow, size)
    grower.depth = workspace.widened(grower.depth, size)


def _share_settled(grower: Grower) -> float:
    return grower.settled / grower.flow.weight[0] if grower.settled else 0.0


class MultiwayLearner:
    def __init__(
        self, training: Training, settings: MultiwaySettings, bootstrap: Bootstrap | None, n_threads: int, verbose: Any
    ) -> None:
        if training.y.shape[1] > 1:
            raise ValueError(f"ID3 and C4.5 do not support multiple outputs, but y has {training.y.shape[1]} columns.")
        self._training = training
        self._settings = settings
        self._bootstrap = bootstrap
        self._n_threads = n_threads
        self._verbose = verbose
        self._unit = 1.0 if bootstrap else workspace.case_weight(training.weights)
        self._cases = cases = np.ones(training.n_rows) if training.weights is None else training.weights / self._unit
        self._ranks = ranks = _ranks(training, cases > 0)
        self._rules = _rules(settings, training, (cases > 0) * 1.0 if bootstrap else cases)
        self._varying = np.flatnonzero(np.maximum(np.diff(ranks.value_start), ranks.n_categories) > 1)

    def _start(self, seed: int) -> Grower:
        columns = self._varying
        if self._settings.feature_sampling == "tree":
            columns = np.random.RandomState(seed).permutation(columns)[: self._settings.max_features]
        drawn = self._bootstrap.tree_weights(seed, self._training.y) if self._bootstrap else self._cases
        return _grower(self._training, self._ranks, self._rules, drawn, columns, seed)

    def _finished(self, grower: Grower) -> FlatTree:
        flow = grower.flow
        starts = self._ranks.value_start
        cuts = (flow.n_children > 0) & ~np.isnan(flow.threshold) & self._rules.release8
        for column in np.unique(flow.feature[cuts]):
            own = cuts & (flow.feature == column)
            flow.threshold[own] = as_written(
                flow.threshold[own], self._ranks.values[starts[column] : starts[column + 1]]
            )
        return workspace.finished_tree(flow, grower.n_nodes, self._training, self._unit)

    def grow_one(self, seed: int) -> FlatTree:
        return self.grow(np.array([seed]))[0]

    def grow(self, seeds: np.ndarray) -> list[FlatTree]:
        training = self._training
        n_threads = self._n_threads
        waiting = ((index, self._start(int(seed))) for index, seed in enumerate(seeds))
        growing: dict[int, Grower] = {}
        trees: dict[int, FlatTree] = {}
        steps, counted = (training.n_rows, "row") if len(seeds) == 1 else (1, "tree")
        shown = 0
        with progress(len(seeds) * steps, "growing", counted, self._verbose) as advance:
            while len(trees) < len(seeds):
                growing.update(islice(waiting, (_TREES_PER_THREAD * n_threads if n_threads > 1 else 1) - len(growing)))
                for grower in growing.values():
                    _make_room(grower, training)
                launch(grow, Growers(each=list(growing.values())), range(len(growing)), n_threads)
                for index in [index for index, grower in growing.items() if grower.flow.height == 0]:
                    grower = growing.pop(index)
                    trees[index] = self._finished(grower)
                reached = int(steps * (len(trees) + sum(map(_share_settled, growing.values()))))
                advance(reached - shown)
                shown = reached
        if self._rules.release8:
            CROWDED.check("C4.5", crowded_columns(trees[0], training))
        return [trees[index] for index in range(len(seeds))]
