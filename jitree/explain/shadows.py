"""Shadow features, as in Boruta: copies of the features, with the rows shuffled so that they say nothing of y.

One permutation serves for all the shadows, so they keep the features' correlations with each other.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from jitree._hints import Seed
from jitree._progress import in_slices, notices
from jitree.data.features import Feature, FeatureMap
from jitree.data.schema import Schema
from jitree.data.values import native
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.growing.forest import ForestSettings, grow_forest
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training

_FEWEST_TREES = 16
_ROWS_TIMES_TREES = 1 << 18  # A small table gets more trees, since its importances are noisy and its trees are cheap.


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


def forests_with_shadows(
    training: Training, settings: ForestSettings, n_estimators: int, n_forests: int, random_state: Seed
) -> Iterator[OutOfBagEvaluation]:
    """Yield forests like the user's, each grown on the features followed by a fresh set of their shadows."""
    feature_map = _map_with_shadows(training.features)
    shadow_settings = _settings_with_shadows(settings)
    n_trees = _trees_per_forest(training.n_rows, n_estimators)
    seeds = draw_seeds(random_state, n_forests).tolist()
    X = training.X
    for repeat in in_slices(n_forests, 1, "testing columns", "forest", settings.verbose):
        seed = seeds[repeat.start]
        shadows = X[_shuffled_rows(training, seed)]
        table = np.hstack([X, shadows]) if isinstance(X, np.ndarray) else sparse.hstack([X, shadows], "csr")
        tree_seeds = draw_seeds(seed, n_trees)
        with notices(settings.verbose):
            forest = grow_forest(replace(training, features=feature_map, X=table), shadow_settings, tree_seeds)
        yield OutOfBagEvaluation(forest, shadow_settings, table, training.y)
