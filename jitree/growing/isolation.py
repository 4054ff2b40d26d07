"""Fitting an isolation forest (Liu, Ting and Zhou): random trees on small samples, where an odd row is soon alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jitree.criteria import SQUARED_ERROR
from jitree.data.features import FeatureMap
from jitree.data.schema import Encoded
from jitree.data.targets import Target
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import Settings
from jitree.growing.constant_columns import constant_column_guards, guarded, guards_of_tree
from jitree.growing.limits import feature_count
from jitree.growing.training import Training
from jitree.kernels.runtime.launch import thread_count
from jitree.model.bootstrap import Bootstrap, UnitBootstrap
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree, joined
from jitree.model.pooled import PooledEnsemble
from jitree.model.pooled_trees import pooled_trees
from jitree.model.splits import Splits
from jitree.model.stages import Below, OutputStages, average_path_length

_TARGET = Target(None, 1, ("path length",))
_DEFAULT_OFFSET = -0.5  # the score of a row whose paths are of average length


@dataclass(frozen=True)
class IsolationSettings:
    n_samples: int  # the rows that each tree draws
    replace: bool
    max_features: Any  # the features open to a tree, as a count or a share
    contamination: float | None  # the share of the training rows to call outliers; None keeps the default offset
    n_jobs: int | None
    verbose: int | None


def unlabelled(features: FeatureMap, X: Encoded, weights: np.ndarray | None) -> Training:
    """A table for the learner. Its targets all differ, so that no node is pure before it has one row."""
    return Training(features, _TARGET, X, np.arange(float(X.shape[0]))[:, None], weights)


def _grow(training: Training, settings: IsolationSettings, seeds: np.ndarray) -> list[FlatTree]:
    size = min(settings.n_samples, training.n_weighted)
    weights = training.weights
    bootstrap: Bootstrap
    if weights is None or np.ptp(weights[weights > 0]) == 0:
        units = UnitBootstrap.numbered(None, weights)
        bootstrap = UnitBootstrap(training.n_rows, size, units=units, replace=settings.replace)
    else:
        bootstrap = Bootstrap(training.n_rows, size, weights)
    random_cuts = Settings(
        SQUARED_ERROR,
        max_features=1,
        max_depth=math.ceil(math.log2(max(size, 2))),
        splitter="random",
        favours_light=True,
        tree_features=feature_count(settings.max_features, training.features.n_features),
    )
    return BinaryLearner(training, random_cuts, bootstrap, thread_count(settings.n_jobs), settings.verbose).grow(seeds)


def _depths(link: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Each node's depth, for binary trees that lie end to end."""
    depths = np.zeros(len(link))
    level = roots
    depth = 0
    while len(level):
        depths[level] = depth
        left = link[level]
        left = left[left >= 0]
        level = np.append(left, left + 1)
        depth += 1
    return depths


def _with_every_detail(tree: FlatTree) -> FlatTree:
    """A tree that has no records may lack the array of their positions."""
    if len(tree.splits.detail):
        return tree
    return replace(tree, splits=tree.splits._replace(detail=np.zeros(tree.node_count, np.int32)))


def _pooled(trees: Sequence[FlatTree], measures_paths: bool) -> list[FlatTree]:
    """Return the same trees, with one pool of records.

    With `measures_paths`, a leaf's value becomes its depth, plus the depth that its rows would still need.
    """
    whole, starts = joined([_with_every_detail(tree) for tree in trees])
    sizes = np.diff(starts)
    link = whole.splits.link
    records = [tree.splits.details for tree in trees]
    record_starts = np.repeat(np.cumsum([0, *map(len, records[:-1])]), sizes)
    detail = whole.splits.detail + record_starts
    own_links = np.where(link < 0, link, link - np.repeat(starts[:-1], sizes))
    splits = Splits(whole.feature, whole.threshold, own_links, whole.splits.rule, detail, np.concatenate(records))

    leaves = ~np.minimum(link, -1)  # a split reads leaf 0, which `pooled_trees` ignores
    weight = whole.leaves.weight[leaves]
    if measures_paths:
        lengths = _depths(link, starts[:-1]) + average_path_length(weight)
    else:
        lengths = whole.leaves.value_amount[leaves]
    return pooled_trees(splits, sizes, whole.leaves.n_rows[leaves], weight, lengths, whole.n_features)


def _new_trees(training: Training, settings: IsolationSettings, seeds: np.ndarray) -> list[FlatTree]:
    """Return pooled trees of path lengths, with guards on any constant columns."""
    trees = _pooled(_grow(training, settings, seeds), measures_paths=True)
    guards = constant_column_guards(training)
    if not guards:
        return trees
    trees = [guarded(tree, guards_of_tree(guards, seed)) for tree, seed in zip(trees, seeds.tolist(), strict=True)]
    return _pooled(trees, measures_paths=False)


def fit_isolation_forest(
    training: Training, settings: IsolationSettings, seeds: np.ndarray, earlier: FittedModel | None = None
) -> FittedModel:
    """A forest with a tree for each seed. The trees of an `earlier` forest stand for the first seeds."""
    new_seeds = seeds[len(earlier.trees) :] if earlier else seeds
    trees = _new_trees(training, settings, new_seeds) if len(new_seeds) else []
    if earlier:
        apart = [replace(tree, splits=tree.splits.with_own_records()) for tree in (*earlier.trees, *trees)]
        trees = _pooled(apart, measures_paths=False)
    ensemble = PooledEnsemble(trees)
    output = OutputStages.isolating(len(trees), settings.n_samples, _DEFAULT_OFFSET)
    model = FittedModel(
        training.features, training.target, ensemble, output, n_jobs=settings.n_jobs, verbose=settings.verbose
    )
    if settings.contamination is None:
        return model
    offset = float(np.quantile(model.values(training.X), settings.contamination))
    return replace(model, output=output.with_decision(Below(offset)))
