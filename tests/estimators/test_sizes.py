"""Tables that are extreme in one direction."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jitree.growing.binary import arena
from jitree.kernels.runtime import spans
from tests.support.everyone import NAMES, classifies, each, has, make, problem, splits_exactly, unrestricted


@each(lambda kind: classifies(kind) and splits_exactly(kind), NAMES)
def test_many_classes(kind):
    y = np.arange(1200) // 4
    assert_array_equal(unrestricted(kind, n_estimators=1).fit(y[:, None], y).predict(y[:, None]), y)


@each(classifies, NAMES)
def test_a_regression_target_is_refused(kind):
    with pytest.raises(ValueError, match="regressor"):
        make(kind).fit(np.zeros((100_000, 1)), np.arange(100_000))


@each(among=NAMES)
def test_more_columns_than_16_bits_can_number(kind):
    X, y = np.zeros((6, 70_000), np.float32), [0, 0, 0, 1, 1, 1]
    X[:, -1] = y
    model = unrestricted(kind, n_estimators=1).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.feature_importances_[-1] == 1


@each(lambda kind: kind in ("DecisionTreeClassifier", "RandomForestRegressor", "ID3Classifier"))
def test_more_categories_than_16_bits_can_number(kind):
    X = pd.DataFrame({"x": pd.Categorical(np.arange(70_000))})
    y = np.random.default_rng(0).integers(0, 2, 70_000)
    assert_array_equal(unrestricted(kind, n_estimators=1).fit(X, y).predict(X), y)


@each(among=["DecisionTreeClassifier", "RandomForestClassifier", "ExtraTreesRegressor"])
def test_a_sparse_matrix_too_large_to_make_dense(kind):
    y = np.arange(20_000) % 2
    X = sparse.csr_array((np.ones(20_000), (np.arange(20_000), np.arange(20_000) % 10 * 99_999)), (20_000, 10**6))
    assert_allclose(unrestricted(kind, n_estimators=1).fit(X, y).predict(X), y)


def test_a_tree_5000_deep():
    X, y = np.arange(5001)[:, None], np.arange(5001) % 2
    model = pickle.loads(pickle.dumps(make("DecisionTreeClassifier").fit(X, y)))
    assert model.get_depth() == 5000
    assert_array_equal(model.predict(X), y)
    assert model.feature_importances_.tolist() == [1]


@each(has("n_estimators"), NAMES)
@pytest.mark.parametrize("min_samples_leaf", [1, 9, 400])
def test_the_trees_are_the_same_when_grown_as_for_millions_of_rows(kind, min_samples_leaf, monkeypatch):
    X, y = problem(kind, 600)
    X = pd.DataFrame(np.where(X > 1.5, np.nan, X)).assign(group=pd.Categorical((X[:, 0] * 9).astype(int)))
    wishes = {"n_estimators": 7, "min_samples_leaf": min_samples_leaf}
    usual = make(kind, **wishes).fit(X, y)
    monkeypatch.setattr(arena, "_ARENA_NODES", 0)
    monkeypatch.setattr(spans, "_MAPPED_BYTES", 1)
    large = make(kind, **wishes).fit(X, y)
    assert_array_equal(large.apply(X), usual.apply(X))
    assert_array_equal(large.predict(X), usual.predict(X))
    fields = "feature", "threshold", "children", "value", "impurity", "n_node_samples", "weighted_n_node_samples"
    for found, wanted in zip(large, usual, strict=True):
        for field in fields:
            assert_array_equal(getattr(found.tree_, field), getattr(wanted.tree_, field), strict=True)
