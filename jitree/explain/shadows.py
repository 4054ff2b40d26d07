"""Shadow features, as in Boruta: copies of the features, with the rows shuffled so that they say nothing of y.

One permutation serves for all the shadows, so they keep the features' correlations with each other.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jitree._hints import Seed
from jitree._progress import in_slices, notices, progress
from jitree.data.features import Feature, FeatureMap
from jitree.data.schema import Schema
from jitree.data.values import native
from jitree.estimators.boosting_base import BoostedTrees, boosting_learner, given_hyperparameters
from jitree.estimators.offsets import position_of_offset
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.growing.folds import fold_numbers
from jitree.growing.forest import ForestSettings, grow_forest
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.model.fitted import FittedModel

_FEWEST_TREES = 16
_ROWS_TIMES_TREES = 1 << 18  # A small table gets more trees, since its importances are noisy and its trees are cheap.
_N_PARTS = 3  # Boosted trees are judged on one of so many parts of the rows.
_FEWEST_BOOSTED_ROWS = 10


def _map_with_shadows(features: FeatureMap) -> FeatureMap:
    """Return the feature map of a table that has every input twice: first as it is, and then as its shadow."""
    inputs = features.inputs
    n_inputs = inputs.n_columns
    special_shadows = {position + n_inputs: column for position, column in inputs.special.items()}
    doubled_inputs = Schema(2 * n_inputs, None, inputs.special | special_shadows)
    if features.is_identity:
        return FeatureMap(doubled_inputs)
    shadows = []
    for sources, transform in features:
        shadow_sources = tuple(source + n_inputs for source in sources)
        shadows.append(Feature(shadow_sources, transform))
    return FeatureMap(doubled_inputs, [*features, *shadows])


def _settings_with_shadows(settings: ForestSettings) -> ForestSettings:
    """Adapt the user's settings to twice the features. The forests are silent, bootstrapped and unconstrained."""
    tree = settings.tree._replace(monotonic_cst=None)
    if isinstance(native(tree.max_features), int):
        tree = tree._replace(max_features=2 * tree.max_features)
    return replace(settings, tree=tree, bootstrap=True, verbose=0)


def _trees_per_forest(n_rows: int, n_estimators: int) -> int:
    """Aim at `_ROWS_TIMES_TREES`, with between a quarter of the user's number of trees and twice that number."""
    n_trees = int(np.clip(_ROWS_TIMES_TREES // n_rows, n_estimators // 4, 2 * n_estimators))
    return max(n_trees, _FEWEST_TREES)


def _shuffled_rows(training: Training, seed: int) -> np.ndarray:
    """Return the row from which each row takes its shadows. Copies share theirs, as they share their real features."""
    originals, original_of_row = np.unique(training.first_in_group, return_inverse=True)
    return np.random.default_rng(seed).permutation(originals)[original_of_row]


def _with_shadows(training: Training, seed: int) -> Training:
    """Return the table with its features followed by a fresh set of their shadows."""
    X = training.X
    shadows = X[_shuffled_rows(training, seed)]
    table = np.hstack([X, shadows]) if isinstance(X, np.ndarray) else sparse.hstack([X, shadows], "csr")
    return replace(training, features=_map_with_shadows(training.features), X=table, uncrossed=None)


def forests_with_shadows(
    training: Training, settings: ForestSettings, n_estimators: int, n_forests: int, random_state: Seed
) -> Iterator[OutOfBagEvaluation]:
    """Yield forests like the user's, each grown with fresh shadows."""
    shadow_settings = _settings_with_shadows(settings)
    n_trees = _trees_per_forest(training.n_rows, n_estimators)
    seeds = draw_seeds(random_state, n_forests).tolist()
    for repeat in in_slices(n_forests, 1, "testing columns", "forest", settings.verbose):
        seed = seeds[repeat.start]
        table = _with_shadows(training, seed)
        with notices(settings.verbose):
            forest = grow_forest(table, shadow_settings, draw_seeds(seed, n_trees))
        yield OutOfBagEvaluation(forest, shadow_settings, table.X, training.y)


def _booster_with_shadows(booster: BoostedTrees, training: Training, seed: int) -> BoostedTrees:
    """Adapt the user's parameters to a table whose columns have no names. It is unconstrained, as the forests are.

    It does not screen, since each column must meet its shadow.
    """
    offset = None if booster.offset is None else position_of_offset(booster.offset, training)
    unconstrained = {"monotonic_cst": None, "interaction_cst": None, "kept_columns": "all"}
    return copy(booster).set_params(offset=offset, random_state=seed, **unconstrained)


def _chosen_size(booster: BoostedTrees, training: Training, seed: int) -> tuple[dict[str, Any], int]:
    """Return the hyperparameters and the rounds of every repeat. Any search for them is made once, with shadows."""
    learner = boosting_learner(_booster_with_shadows(booster, training, seed), _with_shadows(training, seed), ())
    given = given_hyperparameters(booster, training, learner)
    if booster.n_estimators is not None:
        return given, int(booster.n_estimators)
    with progress(None, "sizing", "round", booster.verbose) as advance:
        best = learner.search(given, None, advance)[0]
    return best.hyperparameters._asdict(), best.best_round


def boosters_with_shadows(
    training: Training, booster: BoostedTrees, n_models: int, random_state: Seed
) -> Iterator[tuple[FittedModel, Training]]:
    """Yield boosted trees like the user's, each fitted with fresh shadows on most rows; and the rows held out."""
    if training.first_in_group.max() < _FEWEST_BOOSTED_ROWS - 1:
        raise ValueError(f"Too few rows: select_features needs {_FEWEST_BOOSTED_ROWS} to hold some out.")
    seeds = draw_seeds(random_state, n_models).tolist()
    given, n_rounds = _chosen_size(booster, training, seeds[0])
    for repeat in in_slices(n_models, 1, "testing columns", "model", booster.verbose):
        seed = seeds[repeat.start]
        table = _with_shadows(training, seed)
        is_held_out = fold_numbers(training, seed) % _N_PARTS == 0
        kept = table.take(np.flatnonzero(~is_held_out))
        learner = boosting_learner(_booster_with_shadows(booster, training, seed), kept, ())
        yield learner.fit(given, n_rounds, 0).model.quiet(), table.take(np.flatnonzero(is_held_out))
