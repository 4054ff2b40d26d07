"""Growing a batch: a sample chooses the trees' shapes, and sums over all the rows set their values.

The blocks sum every tree's leaves at the margins from which the batch starts, so that one visit serves the whole batch.
A later tree's sums therefore lack the effect of the earlier ones. That effect is small beside the rows' noise, and the
sample measures it well, as a control variate. With G and H a leaf's sums over all the rows, g and h those over the
sample, and g' and h' the sample's after the earlier trees:

    step = -learning_rate * (G + c (g' - g)) / (c h' + l2),  where c = H / h

If the sample is the whole table, this is the step of a fit in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jitree.dask._boosting.batch import TreeBatch
from jitree.dask._boosting.blocks import BinnedBlock, BlockDraw, BlockRows, Objective
from jitree.dask._cluster import worker_threads
from jitree.growing.boosting.bins import BinnedFeature
from jitree.growing.boosting.categories import FeatureBins
from jitree.growing.boosting.hyperparameters import Hyperparameters
from jitree.growing.boosting.options import HeadStart, LearnerOptions
from jitree.growing.boosting.runs import Run, Runner
from jitree.growing.boosting.scaling import RowTargets
from jitree.growing.boosting.table import BoostingTable, in_whole_groups
from jitree.growing.training import Training
from jitree.kernels.boosting.given_trees import clip_to_constraints
from jitree.kernels.boosting.state import NODE, SPLIT, BoostingJob, TreeUnderConstruction
from jitree.kernels.runtime.launch import thread_count


@dataclass(frozen=True, eq=False)
class SampleGrower:
    """All that a worker needs to grow trees on a sample, and does not change from batch to batch."""

    outline: Training  # The table's features and target, with no rows.
    options: LearnerOptions
    objective: Objective
    features: Sequence[BinnedFeature]  # For each line: the fixed ones, and then each margin's target encodings.
    n_fixed: int
    n_rows: int  # The training rows of the whole table.

    def trees_per_round(self, hyperparameters: Hyperparameters) -> int:
        return 1 if hyperparameters.has_vector_leaves else self.objective.scaling.n_margins

    def encoded_lines(self, margin: int) -> range:
        n_encoded = (len(self.features) - self.n_fixed) // self.objective.scaling.n_margins
        return range(self.n_fixed + margin * n_encoded, self.n_fixed + (margin + 1) * n_encoded)

    def lines_of_lanes(self, margin: int) -> np.ndarray:
        """Return the line of each of the features that the kernels give one margin, with -1 for their padding."""
        fixed = in_whole_groups(np.arange(self.n_fixed))
        return in_whole_groups(np.append(fixed, self.encoded_lines(margin)).astype(np.intp))


@dataclass(frozen=True, eq=False)
class JoinedSample:
    """The blocks' draws together."""

    rows: BinnedBlock
    losses: np.ndarray  # The sums of the blocks'.
    gradient_sizes: np.ndarray  # For each block.

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__()

    @classmethod
    def of(cls, *draws: BlockDraw) -> "JoinedSample":
        rows = BinnedBlock.joined(*(draw.rows for draw in draws))
        with np.errstate(over="ignore", invalid="ignore"):
            losses = np.sum([draw.losses for draw in draws], axis=0)
        return cls(rows, losses, np.array([draw.gradient_size for draw in draws]))


class _SampleTable(BoostingTable):
    """A table of rows that have been binned and scaled already, and that goes on from their margins.

    The classes take turns to lead a tree, and a run starts with class 0. So here the one that is due is class 0.
    """

    def __init__(self, grower: SampleGrower, sample: BinnedBlock, n_rounds_done: int, trees_per_round: int) -> None:
        assert sample.weights is not None
        rows = slice(sample.n_rows)
        scaling = grower.objective.scaling
        self._grower = grower
        self._bins = sample.bins[:, rows]
        self.classes = np.roll(np.arange(scaling.n_margins), -n_rounds_done * trees_per_round)
        steps = grower.objective.first_margins(sample)[self.classes, rows].T - scaling.first_margins
        margins = scaling.base_scores + steps * scaling.step_unit
        head_start = HeadStart(margins, np.empty(0, bool), n_rounds_done, trees_per_round)
        options = grower.options._replace(n_threads=thread_count(worker_threads()), head_start=head_start)
        placeholders = np.zeros(sample.n_rows)
        part = replace(grower.outline, y=placeholders[:, None])
        weights = sample.weights[rows].astype(np.float64)
        super().__init__([part], RowTargets(placeholders, None, sample.n_rows), weights, scaling, options)
        self.y[rows] = self.classes.argsort()[sample.y[rows]] if scaling.n_margins > 1 else sample.y[rows]

    def _binned(self, lines: Sequence[int]) -> list[FeatureBins]:
        return [(self._grower.features[line], self._bins[line]) for line in lines]

    def _bin_dense(self, parts: list[Training]) -> np.ndarray:
        grower = self._grower
        self._fixed = self._lay_out(self._binned(range(grower.n_fixed)), [], histogram_offset=0)
        self._target_encoded = list(grower.encoded_lines(0))  # type: ignore[arg-type]
        return np.array([grower.features[line].column if line >= 0 else -1 for line in grower.lines_of_lanes(0)])

    def _target_encodings(self, margin: int, *unused: np.ndarray) -> list[FeatureBins]:  # type: ignore[override]
        return self._binned(self._grower.encoded_lines(self.classes[margin]))


def grown_shapes(
    sample: JoinedSample, grower: SampleGrower, hyperparameters: Hyperparameters, rates: np.ndarray, n_rounds_done: int
) -> TreeBatch:
    """Boost on the sample for a round at each of these learning rates, and return the trees without their values.

    The rest of the cluster may be waiting for them, so this takes all the worker's threads.
    """
    trees_per_round = grower.trees_per_round(hyperparameters)
    table = _SampleTable(grower, sample.rows, n_rounds_done, trees_per_round)
    (fold,) = table.folds(lambda: np.empty(0), [(slice(None), slice(0))])
    share_of_sample = min(hyperparameters.max_samples * grower.n_rows / table.n_rows, 1.0)
    hyperparameters = hyperparameters._replace(learning_rate=float(rates[0]), max_samples=share_of_sample)
    run = Run(table, fold, hyperparameters, grower.options.seed, keeps_trees=True)
    Runner([run], table.n_threads).advance([run], len(rates))

    nodes = np.concatenate(run.finished_nodes)
    tree_sizes = np.concatenate(run.tree_sizes)
    lines = np.array([grower.lines_of_lanes(margin) for margin in table.classes.tolist()])
    margins = np.repeat(np.arange(len(tree_sizes)) % len(lines), tree_sizes)
    is_split = nodes["left_child"] >= 0
    for name in "feature", "rule", "test":  # A leaf has whatever the kernels' scratch held.
        nodes[name] *= is_split
    nodes["feature"] = lines[margins, nodes["feature"]]
    return TreeBatch(nodes, np.append(0, np.cumsum(tree_sizes)), trees_per_round)


def _newton_steps(whole: np.ndarray, before: np.ndarray, after: np.ndarray, l2: float) -> np.ndarray:
    """Return the steps of this file's formula, shaped (margins, leaves), from three arrays of `leaf_sums`."""
    gradients = slice(0, -2, 2)
    hessians = slice(1, -2, 2)
    ratios = np.zeros_like(before[:, hessians])
    np.divide(whole[:, hessians], before[:, hessians], out=ratios, where=before[:, hessians] > 0)
    change = after - before
    gradient = whole[:, gradients] + ratios * change[:, gradients]
    hessian = whole[:, hessians] + ratios * change[:, hessians]
    return -(gradient / np.maximum(hessian + l2, 1e-300)).T


def _within_constraints(tree: np.ndarray, values: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the values of one tree's nodes, clipped to the monotonic constraints of the lines."""
    nodes = np.zeros(len(tree), NODE)
    nodes["left_child"] = tree["left_child"]
    nodes["weight"] = tree["weight"]
    nodes["value"] = values
    nodes["lower"] = -np.inf
    nodes["upper"] = np.inf
    splits = np.zeros(len(tree), SPLIT)
    splits["feature"] = tree["feature"]
    built = TreeUnderConstruction(n_nodes=len(tree), nodes=nodes, splits=splits)
    clip_to_constraints(BoostingJob(tree=built, directions=directions), 0)
    return nodes["value"]


def added_up(*sums: np.ndarray) -> np.ndarray:
    total = np.zeros(sums[0].shape)
    with np.errstate(over="ignore", invalid="ignore"):
        for own in sums:
            total += own
    return total


def with_values(
    shapes: TreeBatch, sample: JoinedSample, grower: SampleGrower, l2: float, rates: np.ndarray, whole: np.ndarray
) -> TreeBatch:
    """Return the batch with its leaves' values, weights and counts, given the `leaf_sums` of the whole table."""
    nodes = shapes.nodes.copy()
    is_leaf = nodes["left_child"] < 0
    nodes["weight"][is_leaf] = np.maximum(whole[:, -2], np.finfo(np.float32).tiny)
    nodes["n_rows"][is_leaf] = whole[:, -1]
    leaves_before = np.append(0, np.cumsum(is_leaf))

    objective = grower.objective
    max_step = objective.scaling.max_step
    directions = grower.options.directions[[feature.column for feature in grower.features]].astype(np.float32)
    rows = BlockRows(objective, sample.rows, objective.first_margins(sample.rows))
    before = rows.leaf_sums(shapes)
    values = np.zeros((objective.scaling.n_margins // shapes.trees_per_round, len(nodes)))
    for rate, (own, trees) in zip(rates.tolist(), shapes.rounds(), strict=True):
        leaves = slice(leaves_before[own.start], leaves_before[own.stop])
        with np.errstate(over="ignore", invalid="ignore"):  # The client notices a run that diverges.
            steps = rate * _newton_steps(whole[leaves], before[leaves], rows.leaf_sums(trees), l2)
        values[:, own][:, is_leaf[own]] = np.clip(steps, -max_step, max_step)
        if directions.any():  # A round is then one tree, for one margin.
            values[0, own] = _within_constraints(nodes[own], values[0, own], directions)
        rows.add(replace(trees, values=values[:, own].copy()))
    return replace(shapes, nodes=nodes, values=values)
