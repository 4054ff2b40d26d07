"""Permutation importance on out-of-bag rows: how much a metric rises when a group of inputs is shuffled.

There are two ways to measure the rise.

- *By tree*, as Breiman did. Each tree is scored on its own out-of-bag rows, and the trees' rises are averaged.
- *For the whole forest*. The trees' values are averaged first, and then scored. This is for metrics of probabilities,
  since those of one deep tree are only 0 or 1, and for the concordance.

The kernels, in `kernels/explain/out_of_bag.py`, read the table of features. So the groups of inputs are first turned
into groups of features, and what the kernels call a column is a feature.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jitree._hints import Seed
from jitree._progress import in_slices, notices
from jitree.explain.inputs import input_groups
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.growing.seeds import draw_seeds
from jitree.kernels.explain import out_of_bag as kernels
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.table.matrix import as_matrix
from jitree.metrics import Metric
from jitree.model.units import exact_unit, unscaled

# In one launch, each thread gets about this many rows times trees, but no more than this many trees.
_WALKS_PER_LAUNCH = 1 << 18
_MOST_TREES_PER_THREAD = 8
_MOST_SHIFTS = 1 << 24  # The groups are taken a few at a time if their `_prediction_shifts` have more numbers.


def _probes(evaluation: OutOfBagEvaluation, feature_groups: np.ndarray, allow_votes: bool) -> list[kernels.Probe]:
    """Make each thread's scratch. With `allow_votes`, a tree of a hard-voting forest answers with its vote."""
    forest = evaluation.forest
    scorer = forest.ensemble.rowwise
    n_features = evaluation.X.shape[1]
    n_groups = feature_groups.max() + 1
    features_by_group = np.argsort(feature_groups, kind="stable").astype(np.int32)
    group_starts = feature_groups[features_by_group].searchsorted(np.arange(n_groups + 1))
    probes = []
    for _ in range(forest.n_threads):
        row_copy = scratch(n_features, np.float64)[None, :n_features]
        walk = scorer.new_walk(row_copy, totals=scratch(scorer.width, np.float64))
        if not allow_votes:
            walk.voting_classes = 0
        probe = kernels.Probe.with_scratch(
            {"columns": n_features, "width": scorer.width},
            table=as_matrix(evaluation.X),
            walk=walk,
            group_of_column=feature_groups,
            group_columns=features_by_group,
            group_starts=group_starts,
        )
        probes.append(probe)
    return probes


def _tree_batches(evaluation: OutOfBagEvaluation) -> Iterator[range]:
    """Yield the indices of the trees for each launch, and advance a progress bar."""
    forest = evaluation.forest
    n_trees = len(forest.trees)
    trees_per_thread = min(max(_WALKS_PER_LAUNCH // len(evaluation.y), 1), _MOST_TREES_PER_THREAD)
    for batch in in_slices(n_trees, forest.n_threads * trees_per_thread, "shuffling columns", "tree", forest.verbose):
        yield range(batch.start, batch.stop)


def _tree_shuffle(evaluation: OutOfBagEvaluation, tree_index: int, seed: int) -> kernels.Shuffle:
    """Make one tree's task: its out-of-bag rows in random order, and room for its result."""
    forest = evaluation.forest
    rows = np.random.default_rng(seed).permutation(evaluation.oob_rows.left_out(tree_index)).astype(np.int64)
    most_groups = evaluation.X.shape[1]
    increase = scratch(most_groups, np.float64)[:most_groups]
    return kernels.Shuffle(nodes=forest.trees[tree_index].nodes, seed=seed, rows=rows, increase=increase)


def _rises_by_tree(
    evaluation: OutOfBagEvaluation, metric: Metric, random_state: Seed, feature_groups: np.ndarray
) -> np.ndarray:
    """Return the mean and the standard deviation of the trees' rises, shaped (groups, 2)."""
    forest = evaluation.forest
    n_groups = feature_groups.max() + 1
    seeds = draw_seeds(random_state, len(forest.trees))
    truth = metric.truth(evaluation.y, forest.ensemble.shape[1])
    weights = metric.weights(evaluation.y, evaluation.weights)
    probes = _probes(evaluation, feature_groups, allow_votes=False)
    rises = []
    for batch in _tree_batches(evaluation):
        shuffles = [_tree_shuffle(evaluation, index, int(seeds[index])) for index in batch]
        # A tree needs two rows to shuffle, and some weight to average over.
        shuffles = [shuffle for shuffle in shuffles if len(shuffle.rows) > 1 and weights[shuffle.rows].any()]
        jobs = [kernels.TreeShuffles(probe=probe, truth=truth, weights=weights, trees=shuffles) for probe in probes]
        launch(kernels.shuffle_for_trees, jobs, range(len(shuffles)), len(jobs))
        rises += [shuffle.increase[:n_groups] / weights[shuffle.rows].sum() for shuffle in shuffles]
    if not rises:
        raise ValueError("oob_importance needs out-of-bag rows, but no tree left out two rows or more.")
    return np.column_stack([np.mean(rises, axis=0), np.std(rises, axis=0)])


def _prediction_shifts(evaluation: OutOfBagEvaluation, feature_groups: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return how far shuffling each group moves the sum of the values of each row's out-of-bag trees.

    The shape is (rows, groups, outputs, most classes). A feature whose group is -1 is not shuffled.
    """
    forest = evaluation.forest
    n_rows = len(evaluation.y)
    n_groups = int(feature_groups.max()) + 1
    n_tasks = math.ceil(n_rows / kernels.ROWS_PER_TASK)
    shifts = np.zeros((n_rows, n_groups, *forest.ensemble.shape))
    probes = _probes(evaluation, feature_groups, allow_votes=True)
    for batch in _tree_batches(evaluation):
        left_out = np.zeros((len(batch), n_rows), np.uint8)
        for is_left_out, index in zip(left_out, batch, strict=True):
            is_left_out[evaluation.oob_rows.left_out(index)] = 1
        shared = {
            "trees": [forest.trees[index].nodes for index in batch],
            "seeds": seeds[batch],
            "left_out": left_out,
            "n_groups": n_groups,
            "shifts": shifts,
        }
        jobs = [kernels.ForestShuffles(probe=probe, **shared) for probe in probes]
        launch(kernels.shuffle_for_forest, jobs, range(n_tasks), len(jobs))
    return shifts


def _rises_of_forest(
    evaluation: OutOfBagEvaluation, metric: Metric, random_state: Seed, feature_groups: np.ndarray
) -> np.ndarray:
    """Return the rise in the metric of the forest's predictions, and its standard error, shaped (groups, 2)."""
    rows, values, n_trees = evaluation.predictions
    seeds = draw_seeds(random_state, len(evaluation.forest.trees))
    y, weights = evaluation.targets_and_weights(rows)
    if len(rows) < 2:
        raise ValueError("oob_importance needs out-of-bag rows, but the trees left out fewer than two.")
    metric.check_rows(y, weights, "the set of out-of-bag rows")
    losses_before = metric.losses(values, y, weights)

    n_groups = feature_groups.max() + 1
    rises = np.zeros((n_groups, 2))
    shifts_per_group = len(evaluation.y) * values[0].size
    groups_per_pass = max(_MOST_SHIFTS // shifts_per_group, 1)
    for first in range(0, n_groups, groups_per_pass):
        is_in_pass = (feature_groups >= first) & (feature_groups < first + groups_per_pass)
        renumbered = np.where(is_in_pass, feature_groups - first, -1).astype(np.int32)
        for group, shifts in enumerate(_prediction_shifts(evaluation, renumbered, seeds).swapaxes(0, 1), first):
            if shifts.any():
                shuffled_values = values + shifts[rows] / n_trees[:, None, None]
                losses_after = metric.losses(shuffled_values, y, weights)
                rises[group] = metric.rise(losses_after - losses_before, y, weights)
    return rises


def metric_rises(
    evaluation: OutOfBagEvaluation, metric: Metric, random_state: Seed, group_of_input: np.ndarray, by_tree: bool
) -> np.ndarray:
    """Return how much the metric rises when each group of inputs is shuffled, and its spread, shaped (groups, 2).

    With `by_tree`, these are the mean and the standard deviation over the trees. Otherwise the whole forest is scored,
    and the spread is a standard error.
    """
    measure_rises = _rises_by_tree if by_tree else _rises_of_forest
    rises = np.zeros((group_of_input.max() + 1, 2))
    for feature_groups, complete_groups in evaluation.forest.features.groupings(group_of_input):
        # A group of ignored inputs has no feature. The kernels number only the groups that have some.
        groups, numbers = np.unique(feature_groups, return_inverse=True)
        measured = measure_rises(evaluation, metric, random_state, numbers.astype(np.int32))
        is_complete = np.isin(groups, complete_groups)
        rises[groups[is_complete]] = measured[is_complete]
    return rises


def importance_table(
    evaluation: OutOfBagEvaluation, metric: Metric, random_state: Seed, column_groups: Any = None
) -> pd.DataFrame:
    """Return the table that `oob_importance` describes."""
    forest = evaluation.forest
    groups, labels = input_groups(forest, column_groups)
    unit = exact_unit(evaluation.y)
    by_tree = not metric.judges_whole_forest
    with notices(forest.verbose):
        rises = metric_rises(evaluation.in_unit(unit), metric, random_state, groups, by_tree)
    return pd.DataFrame(unscaled(rises, unit, metric.unit_power), labels, ["mean", "std"])
