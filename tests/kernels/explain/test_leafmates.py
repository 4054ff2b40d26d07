"""Proximity and quantiles against their definitions, from the leaves that `apply` reports."""

import numpy as np
import pytest
from scipy import sparse

import jitree
from tests.support.everyone import inside


def table(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).round(1)
    y = (X[:, 0] + rng.normal(size=n_rows) * np.abs(X[:, 1])).round(1)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y, rng


@pytest.mark.parametrize(("seed", "n_neighbors"), [(0, 1), (1, 7), (2, 1000), (3, None)])
def test_proximity_keeps_the_rows_that_share_most_leaves(seed, n_neighbors):
    X, y, _ = table(seed)
    forest = jitree.RandomForestRegressor(9, min_samples_leaf=1 + seed, random_state=seed).fit(X, y)
    ends = forest.apply(X)
    shares = (ends[:, None] == ends[None]).mean(axis=2)
    found = jitree.proximity(forest, X, n_neighbors)
    assert sparse.issparse(found) and found.has_canonical_format and found.data.all()
    found = found.toarray()
    np.testing.assert_array_equal(found[found > 0], shares[found > 0])
    if n_neighbors is not None:
        np.fill_diagonal(shares, 0)
        assert not found.diagonal().any()
        shares = np.sort(shares)
        shares[:, :-n_neighbors] = 0
    np.testing.assert_array_equal(np.sort(found), np.sort(shares))


@pytest.mark.parametrize("kind", ["RandomForestRegressor", "ExtraTreesRegressor"])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_invert_meinshausens_distribution(kind, weighted):
    X, y, rng = table(4)
    weights = rng.integers(0, 4, len(y)) * rng.random(len(y)) if weighted else np.ones(len(y))
    forest = getattr(jitree, kind)(6, min_samples_leaf=4, quantiles=True, random_state=0).fit(X, y, weights)
    new = table(5, 270)[0]
    levels = [0.9123, 0, 0.0517, 0.5031, 1]
    together = (forest.apply(new)[:, None] == forest.apply(X)[None]) * weights[:, None]
    shares = (together / together.sum(axis=1, keepdims=True)).mean(axis=2)
    expected = [np.quantile(y[row > 0], levels, weights=row[row > 0], method="inverted_cdf") for row in shares]
    np.testing.assert_array_equal(forest.predict_quantiles(new, levels), expected)


def pools_of(tree, X):
    """Return each row's highest node that has at most four rows, or else its leaf."""
    paths = tree.decision_path(X).toarray() > 0
    is_pool = (tree.tree_.n_node_samples <= 4) | (tree.tree_.children_left < 0)
    return np.where(paths & is_pool, paths.cumsum(axis=1), np.inf).argmin(axis=1)


def test_tiny_leaves_are_pooled_and_their_levels_widened():
    X, y, _ = table(4)
    forest = jitree.RandomForestRegressor(3, quantiles=True, warm_start=True, random_state=0).fit(X, y)
    forest.set_params(n_estimators=6).fit(X, y)
    new = table(5, 100)[0]
    levels = np.array([0.9123, 0, 0.0517, 0.5031, 1])
    (widening,) = inside(forest).leaf_rows["widening"]
    assert widening > 0
    together = np.array([pools_of(tree, new)[:, None] == pools_of(tree, X) for tree in forest])
    shares = (together / together.sum(axis=2, keepdims=True)).mean(axis=0)
    for row, found in zip(shares, forest.predict_quantiles(new, levels), strict=True):
        widened = np.clip(levels + (levels - 0.5) * widening * np.sum(row**2), 0, 1)
        expected = np.quantile(y[row > 0], widened, weights=row[row > 0], method="inverted_cdf")
        np.testing.assert_array_equal(found, expected)
