"""Shadow features, as in Boruta: copies of the features, with the rows shuffled so that they say nothing of y."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from jitree._hints import Seed
from jitree._progress import in_slices, notices
from jitree.data.features import Feature, FeatureMap
from jitree.data.schema import Schema
from jitree.data.values import native
from jitree.explain.out_of_bag import OutOfBag
from jitree.growing.forest import ForestSettings, grow_forest
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training

_FEWEST_TREES = 16
_ROWS_PER_FOREST = 1 << 18  # rows times trees: a small table's importances are noisy, and its trees are cheap


def _with_shadows(features: FeatureMap) -> FeatureMap:
    """The map of a table that has every input twice: first as it is, and then as its shadow."""
    inputs = features.inputs
    n_inputs = inputs.n_columns
    shadows = {position + n_inputs: column for position, column in inputs.special.items()}
    wider = Schema(2 * n_inputs, None, inputs.special | shadows)
    if features.is_identity:
        return FeatureMap(wider)
    copies = [Feature(tuple(source + n_inputs for source in sources), transform) for sources, transform in features]
    return FeatureMap(wider, [*features, *copies])


def _for_twice_the_features(settings: ForestSettings) -> ForestSettings:
    tree = settings.tree._replace(monotonic_cst=None)
    if isinstance(native(tree.max_features), int):
        tree = tree._replace(max_features=2 * tree.max_features)
    return replace(settings, tree=tree, bootstrap=True, verbose=0)


def forests_with_shadows(
    training: Training, settings: ForestSettings, n_estimators: int, count: int, seed: Seed
) -> Iterator[OutOfBag]:
    """So many small forests like the user's, each on the table followed by new shadows, and ready to be judged."""
    wider = _with_shadows(training.features)
    n_trees = int(np.clip(_ROWS_PER_FOREST // training.n_rows, n_estimators // 4, 2 * n_estimators))
    quiet_settings = _for_twice_the_features(settings)
    seeds = draw_seeds(seed, count).tolist()
    X = training.X
    for repeat in in_slices(count, 1, "testing columns", "forest", settings.verbose):
        own_seed = seeds[repeat.start]
        shuffled = X[np.random.default_rng(own_seed).permutation(training.n_rows)]
        table = np.hstack([X, shuffled]) if isinstance(X, np.ndarray) else sparse.hstack([X, shuffled], "csr")
        tree_seeds = draw_seeds(own_seed, max(n_trees, _FEWEST_TREES))
        with notices(settings.verbose):
            forest = grow_forest(replace(training, features=wider, X=table), quiet_settings, tree_seeds)
        yield OutOfBag(forest, quiet_settings, table, training.y)
