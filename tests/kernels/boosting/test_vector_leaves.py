"""A tree for all the classes: its sketch and its leaves, beside the formulas in NumPy."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics import log_loss

from jitree import BoostedTreesClassifier
from tests.kernels.boosting.test_growth import check_splits, mixed
from tests.support.random_tables import uneven
from tests.support.shipped import base_scores


def classes_of(signal, n_classes):
    return signal.argsort().argsort() * n_classes // len(signal)


def rounds_of(model, X):
    """Yield each tree, with the probabilities before it and the nodes that each row reaches."""
    margins = np.tile(base_scores(model), (len(X), 1))
    for member in model:
        yield member.tree_, softmax(margins, axis=1), member.decision_path(X).toarray().astype(bool)
        margins += member.predict(X)
    assert_allclose(model.decision_function(X), margins, atol=1e-12)


@pytest.mark.parametrize("n_classes", [3, 8, 19])
def test_each_leaf_takes_a_newton_step_for_every_class(n_classes, rng):
    X, signal = mixed(rng, 400)
    y = classes_of(signal, n_classes)
    weights = uneven(rng, 400)
    model = BoostedTreesClassifier(style="deep", n_estimators=4, learning_rate=0.6, l2_regularization=0.5)
    model.set_params(random_state=0).fit(X, y, weights)
    assert len(model) == 4
    for tree, probabilities, reaches in rounds_of(model, X):
        gradients = probabilities - np.eye(n_classes)[y]
        hessians = probabilities * (1 - probabilities)
        for leaf in np.flatnonzero(tree.feature < 0):
            own_weights = weights * reaches[:, leaf]
            steps = -0.6 * (own_weights @ gradients) / (own_weights @ hessians + 0.5)
            assert_allclose(tree.value[leaf, :, 0], steps.clip(-3, 3), 1e-4, 1e-5)
    wanted = log_loss(y, model.predict_proba(X), sample_weight=weights)
    assert model.history_.training_loss.iloc[-1] == pytest.approx(wanted, 1e-5)


def fits_direction(direction, tree, probabilities, reaches, X, y, settings):
    mean = probabilities @ direction
    try:
        check_splits(tree, reaches, X, mean - direction[y], probabilities @ direction**2 - mean**2, settings)
    except AssertionError:
        return False
    return True


def test_the_splits_are_the_best_along_a_direction_that_the_classes_lead_in_turn(rng):
    X, signal = mixed(rng, 150)
    X = X[["c3", "n0", "n1", "n2"]]  # They have so few cuts that the preset tries them all.
    y = classes_of(signal, 3)
    sizes = {"n_estimators": 4, "max_leaf_nodes": 5, "max_features": 1.0, "max_samples": 1.0}
    model = BoostedTreesClassifier(style="sparing", learning_rate=0.3, random_state=0, **sizes).fit(X, y)
    for number, state in enumerate(rounds_of(model, X)):
        directions = [np.insert(sides, number % 3, 1.0) for sides in product([-0.35, 0.35], repeat=2)]
        assert 1 <= sum(fits_direction(direction, *state, X, y, model.settings_) for direction in directions) < 4


def test_threads_and_sparse_storage_change_no_bit(rng):
    X = rng.normal(size=(13_000, 6)) * (rng.random((13_000, 6)) < 0.4)
    y = classes_of(X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)), 9)
    fits = [
        BoostedTreesClassifier(style="smooth", n_estimators=12, n_jobs=n_jobs, random_state=0).fit(table, y)
        for table, n_jobs in [(X, 1), (X, -1), (sparse.csr_matrix(X), -1)]
    ]
    for other in fits[1:]:
        assert_array_equal(other.decision_function(X), fits[0].decision_function(X))


@pytest.mark.parametrize(("first", "then", "trees_per_round"), [("deep", None, 1), (None, "deep", 4)])
def test_a_warm_start_adds_rounds_of_the_kind_that_the_model_has(first, then, trees_per_round, rng):
    X, signal = mixed(rng, 400)
    y = classes_of(signal, 4)
    model = BoostedTreesClassifier(style=first, n_estimators=5, warm_start=True, random_state=0).fit(X, y)
    earlier = model.predict_proba(X)
    model.set_params(style=then, n_estimators=9).fit(X, y)
    assert len(model) == 9 * trees_per_round
    assert_array_equal(list(model.staged_predict_proba(X))[4], earlier)
    assert model.history_.training_loss.iloc[-1] == pytest.approx(log_loss(y, model.predict_proba(X)), 1e-5)
    assert model.history_.training_loss.iloc[-1] < log_loss(y, earlier)
