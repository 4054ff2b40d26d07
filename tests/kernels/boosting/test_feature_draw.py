"""The draw of a node's features, which SIMD does in blocks on a wide table, against plain selection sampling."""

import numpy as np
import pytest
from scipy import sparse

import jitree
from jitree.growing.seeds import draw_seeds
from jitree.kernels.random import STEP


def scramble(state):
    bits = state % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return (bits ^ bits >> 31) >> 1


def drawn_at_root(tree_seed, n_features, n_wanted):
    drawn = []
    for feature in range(n_features):
        uniform = (scramble(tree_seed + STEP * (feature + 1)) >> 10) * 2.0**-53
        if uniform * (n_features - feature) < n_wanted - len(drawn):
            drawn.append(feature)
    return np.array(drawn)


@pytest.mark.parametrize("n_wanted", [400, 1500])
def test_a_root_tests_the_best_of_the_features_that_plain_sampling_draws(n_wanted):
    n_features = 6003
    y = np.zeros(n_features + 1)
    y[:n_features] = 0.99 ** np.random.default_rng(n_wanted).permutation(n_features)  # Each column has one row.
    X = sparse.eye_array(n_features + 1, n_features)
    model = jitree.BoostedTreesRegressor(n_estimators=12, max_leaf_nodes=2, max_features=n_wanted, learning_rate=1e-9)
    model.set_params(random_state=0).fit(X, y)
    seed = int(draw_seeds(0, 1)[0])
    for number, tree in enumerate(model):
        drawn = drawn_at_root(scramble(seed + STEP * number), n_features, n_wanted)
        assert tree.tree_.feature[0] == drawn[np.abs(y[drawn] - y.mean()).argmax()]
