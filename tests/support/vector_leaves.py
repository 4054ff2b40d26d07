"""Boosted classifiers with vector leaves, made from ones with a tree for each class."""

from dataclasses import replace

import numpy as np

import jitree
from jitree.estimators.base import with_model
from jitree.model.flat_tree import joined
from jitree.model.pooled import PooledEnsemble
from jitree.model.pooled_trees import pooled_trees


def with_vector_leaves(booster: jitree.BoostedTreesClassifier) -> jitree.BoostedTreesClassifier:
    """Make each tree a round. It keeps its steps for its own class, and takes small random ones for the others."""
    model = booster._fitted()
    if model.has_vector_leaves:
        return booster
    n_margins = model.ensemble.n_margins
    whole, starts = joined(model.trees)
    sizes = np.diff(starts)
    steps = np.random.default_rng(0).normal(0, 0.01, (whole.node_count, n_margins))
    own_margins = np.repeat(np.arange(len(sizes)) % n_margins, sizes)
    steps[np.arange(whole.node_count), own_margins] = whole.value.ravel()
    splits = whole.splits._replace(link=np.concatenate([tree.splits.link for tree in model.trees]))
    trees = pooled_trees(splits, sizes, whole.n_node_samples, whole.weighted_n_node_samples, steps, whole.n_features)
    ensemble = PooledEnsemble(trees, n_margins, np.repeat(model.ensemble.rates, n_margins))
    return with_model(booster, replace(model, ensemble=ensemble))
