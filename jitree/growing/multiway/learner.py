"""Growing ID3 and C4.5 trees, one or many."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from jitree._progress import progress
from jitree.growing.limits import UNLIMITED, feature_count, row_count
from jitree.growing.multiway.workspace import (
    case_weight,
    finished_tree,
    most_nodes,
    start_flow,
    widen_arena,
    widen_nodes,
    widened,
)
from jitree.growing.training import Training
from jitree.kernels.multiway.gain import ROUNDING, Rules, Test
from jitree.kernels.multiway.grow import Grower, Growers, grow
from jitree.kernels.multiway.rows import TOLERANCE
from jitree.kernels.multiway.runs import CELLS_PER_ITEM, RADIX_BITS, Ranks, Runs
from jitree.kernels.runtime.launch import launch
from jitree.model.bootstrap import Bootstrap
from jitree.model.flat_tree import FlatTree

_FIRST_NODES = 1024
_MOST_WHOLE_LOGS = 1 << 16
_TREES_PER_THREAD = 2
_SMALLEST_PART = 1e-4  # of the table; ID3 splits fractions of rows only down to here


def _dense_ranks(X: np.ndarray, live: np.ndarray, n_categories: np.ndarray) -> Ranks:
    rank, values = np.full(X.shape[::-1], -1, np.int32), []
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
    columns, cells = np.append(column, with_zeros), np.append(X.data[kept], np.zeros(len(with_zeros)))
    distinct, codes = np.unique(cells, return_inverse=True)
    pairs, places = np.unique(columns * len(distinct) + codes, return_inverse=True)
    starts = np.searchsorted(pairs, np.arange(n_columns + 1) * len(distinct))
    rank, zero_rank = (places - starts[columns]).astype(np.int32), np.zeros(n_columns, np.int32)
    zero_rank[with_zeros] = rank[len(column) :]
    ranks = Ranks(rank=rank[: len(column)], column=column, zero_rank=zero_rank, value_start=starts)
    ranks.row_start = np.append(0, np.cumsum(kept))[X.indptr].astype(np.int32)
    ranks.values = distinct[pairs % len(distinct)]
    return ranks


def _ranks(training: Training, live: np.ndarray) -> Ranks:
    X, n_categories = training.X, training.schema.n_categories
    ranks = _sparse_ranks(X, live) if sparse.issparse(X) else _dense_ranks(X, live, n_categories)
    ranks.n_rows, ranks.n_categories = training.n_rows, n_categories
    return ranks


def _rules(algorithm: str, parameters: Mapping[str, Any], training: Training, cases: np.ndarray) -> Rules:
    n_rows, n_categories = int(np.count_nonzero(cases)), training.schema.n_categories
    wholes, min_leaf = np.arange(min(n_rows + 1.0, _MOST_WHOLE_LOGS)), row_count(parameters["min_samples_leaf"], n_rows)
    rules = Rules(
        max_depth=min(parameters["max_depth"] or UNLIMITED, UNLIMITED),
        max_features=feature_count(parameters["max_features"], len(n_categories)),
        min_split_rows=max(2, row_count(parameters["min_samples_split"], n_rows)),
        min_weight_fraction=parameters["min_weight_fraction_leaf"],
        n_classes=len(np.unique(training.y[cases > 0])),
        many_values=np.inf,
        whole_logs=xlogy(wholes, wholes) / np.log(2),
    )
    rules.shuffle = "feature_sampling" in parameters or rules.max_features < len(n_categories)
    if algorithm == "id3":
        rules.tolerance, rules.min_gain, rules.min_branch_rows = ROUNDING, parameters.get("min_gain", 0.0), min_leaf
        rules.least_presence = min(1.0, _SMALLEST_PART * n_rows)
        return rules
    rules.by_ratio, rules.tolerance, rules.min_branch_weight = True, TOLERANCE, min_leaf
    rules.release8 = parameters.get("variant", "release8") == "release8"
    rules.average_gain = parameters.get("average_gain", True)
    if rules.average_gain and n_categories.min() < (many := 0.3 * cases.sum() - TOLERANCE):
        rules.many_values = many
    return rules


def _runs(ranks: Ranks, n_rows: int, n_classes: int) -> Runs:
    size, is_sparse = n_rows + n_classes + 1, "row_start" in vars(ranks)
    return Runs(
        ranks=ranks,
        **{name: np.empty(size, np.int32) for name in ("item_label", "item_rows", "rank", "label", "rows")},
        **{name: np.empty(size) for name in ("item_weight", "weight")},
        **{name: np.empty(size, np.int64) for name in ("keys", "spare_keys")},
        **{name: np.empty(n_classes, np.int32) for name in ("label_of_class", "label_rows")},
        label_weight=np.empty(n_classes),
        digit_start=np.empty(1 << RADIX_BITS, np.int32),
        cell_weight=np.zeros(CELLS_PER_ITEM * size),
        cell_rows=np.zeros(CELLS_PER_ITEM * size, np.int32),
        column_end=np.empty(len(ranks.n_categories) * is_sparse, np.int32),
        stored_keys=np.empty(len(ranks.rank) * is_sparse, np.int64),
    )


def _grower(
    training: Training, ranks: Ranks, rules: Rules, cases: np.ndarray, columns: np.ndarray, seed: int
) -> Grower:
    flow = start_flow(training, cases, _FIRST_NODES)
    by_class = {name: np.empty(flow.n_classes) for name in ("total", "left", "term")}
    return Grower(
        flow=flow,
        test=Test(rules=rules, runs=_runs(ranks, len(flow.row), flow.n_classes), **by_class),
        row_weight=cases,
        columns=columns.astype(np.int32),
        state=~seed,  # the bootstrap counts on from the seed itself
        n_nodes=1,
        most_children=int(ranks.n_categories[columns].max(initial=2)),
        depth=np.zeros(_FIRST_NODES, np.int32),
        column=np.empty(len(columns), np.int32),
        **{name: np.empty(len(columns)) for name in ("gain", "ratio", "threshold")},
    )


def _make_room(grower: Grower, training: Training) -> None:
    flow, wanted = grower.flow, grower.n_nodes + grower.most_children
    widen_arena(flow)
    if wanted <= len(flow.link):
        return
    if wanted > most_nodes(flow):
        n_categories = training.schema.n_categories
        widest = int(n_categories.argmax())
        cause = f"each test of {training.schema.names[widest]!r} has {n_categories[widest]:,} branches, and "
        raise ValueError(
            f"The tree needs more than {most_nodes(flow):,} nodes: {cause if n_categories.any() else ''}each node "
            f"holds {flow.n_classes:,} classes. Set max_depth, merge rare categories, or use a CART tree."
        )
    size = min(4 * wanted, most_nodes(flow))
    widen_nodes(flow, size)
    grower.depth = widened(grower.depth, size)


def _share_settled(grower: Grower) -> float:
    return grower.settled / grower.flow.weight[0] if grower.settled else 0.0


def grow_multiway(
    algorithm: str,
    parameters: Mapping[str, Any],
    training: Training,
    seeds: np.ndarray,
    bootstrap: Bootstrap | None = None,
    n_threads: int = 1,
) -> list[FlatTree]:
    """An unpruned "id3" or "c45" tree for each seed, given a tree's or a forest's parameters."""
    if training.y.shape[1] > 1:
        raise ValueError(f"ID3 and C4.5 do not support multiple outputs, but y has {training.y.shape[1]} columns.")
    unit = 1.0 if bootstrap else case_weight(training.weights)
    cases = np.ones(training.n_rows) if training.weights is None else training.weights / unit
    ranks = _ranks(training, cases > 0)
    rules = _rules(algorithm, parameters, training, (cases > 0) * 1.0 if bootstrap else cases)
    varying = np.flatnonzero(np.maximum(np.diff(ranks.value_start), ranks.n_categories) > 1)

    def start(seed: int) -> Grower:
        columns = varying
        if parameters.get("feature_sampling") == "tree":
            columns = np.random.RandomState(seed).permutation(varying)[: rules.max_features]
        drawn = bootstrap.tree_weights(seed, training.y) if bootstrap else cases
        return _grower(training, ranks, rules, drawn, columns, seed)

    waiting = ((index, start(int(seed))) for index, seed in enumerate(seeds))
    growing: dict[int, Grower] = {}
    trees: dict[int, FlatTree] = {}
    (steps, counted), shown = (training.n_rows, "row") if len(seeds) == 1 else (1, "tree"), 0
    with progress(len(seeds) * steps, "growing", counted, parameters["verbose"]) as advance:
        while len(trees) < len(seeds):
            growing.update(islice(waiting, (_TREES_PER_THREAD * n_threads if n_threads > 1 else 1) - len(growing)))
            for grower in growing.values():
                _make_room(grower, training)
            launch(grow, Growers(each=list(growing.values())), range(len(growing)), n_threads)
            done = [index for index, grower in growing.items() if grower.flow.height == 0]
            for index in done:
                grower = growing.pop(index)
                trees[index] = finished_tree(grower.flow, grower.n_nodes, training, unit)
            reached = int(steps * (len(trees) + sum(map(_share_settled, growing.values()))))
            advance(reached - shown)
            shown = reached
    return [trees[index] for index in range(len(seeds))]
