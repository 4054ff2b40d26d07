"""The learner of ID3 and C4.5 trees. Each tree is grown by one thread, so only a forest runs in parallel."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from jitree._progress import progress
from jitree.growing.multiway import workspace
from jitree.growing.multiway.ranks import rank_training_rows
from jitree.growing.multiway.release8 import for_either_precision
from jitree.growing.training import Training
from jitree.kernels.multiway.gain import ROUNDING, ColumnTest, Rules
from jitree.kernels.multiway.grow import Grower, Growers, grow
from jitree.kernels.multiway.rows import TOLERANCE, RowFlow
from jitree.kernels.multiway.runs import Ranks, Runs
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.sorting import new_sorter
from jitree.model.bootstrap import Bootstrap
from jitree.model.flat_tree import FlatTree
from jitree.model.phrases import Phrased

_INITIAL_NODES = 1024  # A tree's node arrays start at this length...
_NODE_GROWTH = 4  # ...and, when they are full, grow to this many times the length that is needed.
_MAX_XLOG2X_TABLE = 1 << 16  # the most whole numbers w for which w log2(w) is computed in advance
_TREES_PER_THREAD = 2  # how many trees are under construction at once, if there are several threads
_MIN_TABLE_FRACTION = 1e-4  # ID3 does not split a node that holds less than one row and less than this of the table.
_MANY_CATEGORIES_PER_CASE = 0.3  # C4.5 leaves a column with this many categories per case out of the average gain.


@dataclass(frozen=True)
class MultiwaySettings:
    """The estimators' parameters that govern growth. The limits are numbers, never None or fractions of the table."""

    algorithm: Literal["id3", "c45"]
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_features: int
    feature_sampling: str = "node"  # "tree" draws `max_features` columns once for the whole tree.
    shuffle_columns: bool = False  # whether to visit the columns in a random order even if all are searched
    min_gain: float = 0.0  # only for ID3
    variant: str = "release8"  # only for C4.5
    average_gain: bool = True  # only for C4.5


def _rules(settings: MultiwaySettings, training: Training, cases: np.ndarray) -> Rules:
    """Translate the settings for the kernels. `cases` holds each row's weight, counted in cases."""
    n_rows = training.n_weighted
    n_categories = training.features.n_categories
    whole_numbers = np.arange(min(n_rows + 1.0, _MAX_XLOG2X_TABLE))
    rules = Rules(
        max_depth=settings.max_depth,
        max_features=settings.max_features,
        shuffle=settings.shuffle_columns or settings.max_features < len(n_categories),
        min_split_rows=settings.min_samples_split,
        min_weight_fraction=settings.min_weight_fraction_leaf,
        n_classes=len(np.unique(training.y[cases > 0])),
        many_categories=np.inf,
        xlog2x_table=xlogy(whole_numbers, whole_numbers) / np.log(2),
    )
    if settings.algorithm == "id3":
        rules.tolerance = ROUNDING
        rules.min_gain = settings.min_gain
        rules.min_branch_rows = settings.min_samples_leaf
        rules.min_fractional_rows = min(1.0, _MIN_TABLE_FRACTION * n_rows)
        return rules

    rules.is_c45 = True
    rules.tolerance = TOLERANCE
    rules.min_branch_weight = settings.min_samples_leaf
    rules.release8 = settings.variant == "release8"
    rules.average_gain = settings.average_gain
    if rules.average_gain:
        many_categories = _MANY_CATEGORIES_PER_CASE * cases.sum() - TOLERANCE
        if n_categories.min() < many_categories:  # If every column has that many, they all count in the average.
            rules.many_categories = many_categories
    return rules


def _new_grower(
    training: Training, ranks: Ranks, rules: Rules, cases: np.ndarray, columns: np.ndarray, seed: int
) -> Grower:
    """Allocate a tree that is only a root, with the scratch for growing it."""
    flow = workspace.start_flow(training, cases, _INITIAL_NODES)
    is_sparse = sparse.issparse(training.X)
    # A sparse column has an item for each class's zeros, and the histogram writes one run past its last.
    n_items = len(flow.entry_row) + flow.n_classes + 1
    sizes = {
        "items": n_items,
        "classes": flow.n_classes,
        "columns": len(columns),
        "stored": len(ranks.rank) if is_sparse else 0,
    }
    runs = Runs.with_scratch(sizes, ranks=ranks, sorter=new_sorter(n_items))
    runs.column_end = np.empty(len(ranks.n_categories) if is_sparse else 0, np.int32)
    return Grower.with_scratch(
        sizes,
        flow=flow,
        test=ColumnTest.with_scratch(sizes, rules=rules, runs=runs),
        row_weight=cases,
        columns=columns.astype(np.int32),
        random_state=~seed,  # The bootstrap starts from the seed itself, and must not share its draws with the tree.
        n_nodes=1,
        max_children=int(ranks.n_categories[columns].max(initial=2)),
        depth=np.zeros(_INITIAL_NODES, np.int32),
    )


def _too_many_nodes(training: Training, max_nodes: int, n_classes: int) -> ValueError:
    n_categories = training.features.n_categories
    cause = ""
    if n_categories.any():
        widest = int(n_categories.argmax())
        cause = f"each test of {training.features.schema.names[widest]!r} has {n_categories[widest]:,} branches, and "
    return ValueError(
        f"The tree needs more than {max_nodes:,} nodes: {cause}each node "
        f"holds {n_classes:,} classes. Set max_depth, merge rare categories, or use a CART tree."
    )


def _make_room(grower: Grower, training: Training) -> None:
    """Enlarge whichever of the tree's arrays are too small for it to grow its next node."""
    flow = grower.flow
    workspace.enlarge_entries(flow)
    nodes_wanted = grower.n_nodes + grower.max_children
    if nodes_wanted <= len(flow.link):
        return
    max_nodes = workspace.max_nodes(flow)
    if nodes_wanted > max_nodes:
        raise _too_many_nodes(training, max_nodes, flow.n_classes)
    size = min(_NODE_GROWTH * nodes_wanted, max_nodes)
    workspace.enlarge_nodes(flow, size)
    grower.depth = workspace.enlarged(grower.depth, size)


def _fraction_done(grower: Grower) -> float:
    """Return the share of the tree's weight that has reached a leaf."""
    return grower.weight_in_leaves / grower.flow.weight[0] if grower.weight_in_leaves else 0.0


class MultiwayLearner:
    """A `Learner` of ID3 or C4.5 trees. It ranks the table once, for all the trees that it grows."""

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

        self._case_weight = 1.0 if bootstrap else workspace.weight_of_one_case(training.weights)
        self._cases = workspace.weights_in_cases(training, self._case_weight)
        has_weight = self._cases > 0
        self._ranks = rank_training_rows(training, has_weight)
        # The rules serve every tree, whatever its bootstrap sample, so in that case they count each row once.
        self._rules = _rules(settings, training, has_weight.astype(np.float64) if bootstrap else self._cases)
        n_values = np.maximum(np.diff(self._ranks.value_start), self._ranks.n_categories)
        self._varying_columns = np.flatnonzero(n_values > 1)

    def _start_tree(self, seed: int) -> Grower:
        columns = self._varying_columns
        if self._settings.feature_sampling == "tree":
            columns = np.random.RandomState(seed).permutation(columns)[: self._settings.max_features]
        cases = self._bootstrap.tree_weights(seed, self._training.y) if self._bootstrap else self._cases
        return _new_grower(self._training, self._ranks, self._rules, cases, columns, seed)

    def _raise_thresholds(self, flow: RowFlow) -> None:
        """Apply `for_either_precision` to the cuts of numbers. Dates and their parts never come as float32."""
        value_start = self._ranks.value_start
        is_cut = (flow.n_children > 0) & ~np.isnan(flow.threshold)
        for feature in np.unique(flow.feature[is_cut]).tolist():
            column = self._training.features.schema.columns[feature]
            if column.kind == "number" and not isinstance(column, Phrased):
                cuts = is_cut & (flow.feature == feature)
                values = self._ranks.values[value_start[feature] : value_start[feature + 1]]
                flow.threshold[cuts] = for_either_precision(flow.threshold[cuts], values)

    def _finish_tree(self, grower: Grower) -> FlatTree:
        flow = grower.flow
        if self._rules.release8:
            self._raise_thresholds(flow)
        return workspace.finished_tree(flow, grower.n_nodes, self._training, self._case_weight)

    def grow_one(self, seed: int) -> FlatTree:
        return self.grow(np.array([seed]))[0]

    def grow(self, seeds: np.ndarray) -> list[FlatTree]:
        """Grow a tree for each seed. Each launch takes a few trees some way further, and finished ones are replaced."""
        training = self._training
        n_threads = self._n_threads
        max_growing = _TREES_PER_THREAD * n_threads if n_threads > 1 else 1
        waiting = ((index, self._start_tree(int(seed))) for index, seed in enumerate(seeds))
        growing: dict[int, Grower] = {}
        trees: dict[int, FlatTree] = {}

        # The progress bar counts the rows of a single tree, and the trees of a forest.
        steps_per_tree = training.n_rows if len(seeds) == 1 else 1
        step_name = "row" if len(seeds) == 1 else "tree"
        steps_shown = 0
        with progress(len(seeds) * steps_per_tree, "growing", step_name, self._verbose) as advance:
            while len(trees) < len(seeds):
                growing.update(islice(waiting, max_growing - len(growing)))
                for grower in growing.values():
                    _make_room(grower, training)
                launch(grow, Growers(each=list(growing.values())), range(len(growing)), n_threads)
                finished = [index for index, grower in growing.items() if grower.flow.n_stacked == 0]
                for index in finished:
                    trees[index] = self._finish_tree(growing.pop(index))

                trees_done = len(trees) + sum(map(_fraction_done, growing.values()))
                steps_done = int(steps_per_tree * trees_done)
                advance(steps_done - steps_shown)
                steps_shown = steps_done
        return [trees[index] for index in range(len(seeds))]
