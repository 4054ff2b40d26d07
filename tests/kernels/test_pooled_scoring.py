"""Every scorer of boosted trees gives the bits of a plain walk in NumPy, on random trees of every size and shape."""

import numpy as np
import pytest
from scipy import sparse

from jitree.kernels.scoring.shallow import MOST_LEAVES
from jitree.kernels.tree import nodes
from jitree.model.pooled import PooledEnsemble
from jitree.model.pooled_trees import SubsetPool, pooled_trees
from jitree.model.scorers import binned_features
from jitree.model.scorers.packed import PackedScorer
from jitree.model.scorers.shallow import ShallowTreeScorer
from jitree.model.splits import Splits

# Each numeric column's values, which are also its thresholds. The first needs several binned features.
VALUES = [
    np.linspace(-3, 3, 700),
    np.arange(254.0),
    1 + np.arange(40) * 2.0**-40,
    np.array([-np.inf, -1e300, -0.0, 0.0, 1e-320, 1e300, np.inf]),
    np.array([0.0, 1.0]),
]
N_CATEGORIES = [3, 300]
N_COLUMNS = len(VALUES) + len(N_CATEGORIES)


def random_rows(rng, n_rows):
    columns = [rng.choice(values, n_rows) for values in VALUES] + [rng.integers(0, n + 2, n_rows) for n in N_CATEGORIES]
    X = np.column_stack(columns)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


def random_links(rng, n_leaves, shape):
    """Split the leftmost leaf again and again, or the rightmost, or any."""
    links = [-1]
    leaves = [0]
    for _ in range(n_leaves - 1):
        position = {"left": 0, "right": len(leaves) - 1, "any": rng.integers(len(leaves))}[shape]
        links[leaves[position]] = len(links)
        leaves[position : position + 1] = [len(links), len(links) + 1]
        links += [-1, -1]
    return links


def random_ensemble(rng, sizes, n_margins, width, shape="any"):
    link = np.concatenate([random_links(rng, n_leaves, shape) for n_leaves in sizes])
    feature = rng.integers(0, N_COLUMNS, len(link))
    threshold = np.zeros(len(link))
    detail = np.zeros(len(link), np.int32)
    pool = SubsetPool()
    for column, values in enumerate(VALUES):
        threshold[feature == column] = rng.choice(values, np.sum(feature == column))
    for column, n in enumerate(N_CATEGORIES, len(VALUES)):
        subsets = [pool.start_of(column, np.unique(rng.integers(0, n, n))) for _ in range(50)]
        detail[feature == column] = rng.choice(subsets, np.sum(feature == column))
    rule = np.where(feature < len(VALUES), nodes.CUT, nodes.SUBSET) | rng.choice([0, nodes.MISSING_RIGHT], len(link))
    splits = Splits(feature, threshold, link, rule, detail, pool.details)
    ones = np.ones(len(link))
    value = rng.normal(size=(np.sum(link < 0), width))
    return PooledEnsemble(pooled_trees(splits, 2 * np.array(sizes) - 1, ones, ones, value, N_COLUMNS), n_margins)


def plain_ends(tree, X):
    splits = tree.splits
    ends = np.zeros(len(X), np.int64)
    for node in np.flatnonzero(splits.link >= 0):  # Children come after their parents.
        rows = np.flatnonzero(ends == node)
        if len(rows):
            test = splits.test(node)
            x = X[rows, test.column].astype(np.float64)
            goes_right = x > test.threshold if test.kind == "cut" else ~np.isin(x, test.categories)
            ends[rows] = splits.link[node] + np.where(np.isnan(x), test.missing_branch, goes_right)
    return ends


def plain_sums_and_ends(ensemble, X):
    ends = np.column_stack([plain_ends(tree, X) for tree in ensemble.trees])
    sums = np.zeros((len(X), 1, ensemble.n_margins))
    for index, tree in enumerate(ensemble.trees):
        values = tree.leaves.value_amount.reshape(tree.n_leaves, -1)
        sums[:, 0, ensemble.margins_of(index)] += values[~tree.splits.link[ends[:, index]]]
    return sums, ends


def assert_scores(scorer, X, sums, ends, n_threads=1):
    np.testing.assert_array_equal(scorer.sums(X, 3, n_threads, 0), sums / 3)
    np.testing.assert_array_equal(scorer.ends(X, n_threads, 0), ends)


@pytest.mark.parametrize(("n_margins", "width"), [(1, 1), (3, 1), (2, 2), (8, 8), (10, 10), (27, 27)])
def test_every_path_with_a_tree_for_each_margin_and_with_vector_leaves(n_margins, width):
    rng = np.random.default_rng([n_margins, width])
    ensemble = random_ensemble(rng, rng.integers(1, 40, 19 * n_margins // width), n_margins, width)
    X = random_rows(rng, 1100)
    sums, ends = plain_sums_and_ends(ensemble, X)
    assert isinstance(ensemble.scorer(X), ShallowTreeScorer)
    assert isinstance(ensemble.row_scorer, PackedScorer)
    for n_rows in 0, 1, 5, 33, 512, 513, 1100:
        for table in X[:n_rows], np.asfortranarray(X[:n_rows]), sparse.csr_matrix(X[:n_rows]):
            assert_scores(ensemble.scorer(table), table, sums[:n_rows], ends[:n_rows], n_threads=1 + n_rows % 2)
    for scorer in ensemble.rowwise, ensemble.row_scorer:
        assert_scores(scorer, X, sums, ends)
        np.testing.assert_array_equal(scorer.argmax(X, 1, 1, 0), sums.argmax(axis=2))


@pytest.mark.parametrize("shape", ["any", "left", "right"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trees_of_every_size_in_one_model(shape, dtype):
    rng = np.random.default_rng(0)
    ensemble = random_ensemble(rng, [1, 2, 7, 8, 9, 1023, 64, 65, 255, 256, 257, 2049, 1], 1, 1, shape)
    with np.errstate(over="ignore"):
        X = random_rows(rng, 1500).astype(dtype)
    assert isinstance(ensemble.scorer(X), ShallowTreeScorer)
    assert_scores(ensemble.scorer(X), X, *plain_sums_and_ends(ensemble, X), n_threads=2)


def test_large_trees_need_more_rows_for_the_shallow_scorer_and_many_trees_need_fewer():
    rng = np.random.default_rng(0)
    X = random_rows(rng, 500)
    large = random_ensemble(rng, [1000, 1000], 1, 1)
    many = PooledEnsemble(random_ensemble(rng, [20], 1, 1).trees * 1000)
    assert [type(large.scorer(X[:n_rows])) for n_rows in (50, 500)] == [PackedScorer, ShallowTreeScorer]
    assert [type(many.scorer(X[:n_rows])) for n_rows in (5, 20)] == [PackedScorer, ShallowTreeScorer]
    assert_scores(many.scorer(X[:20]), X[:20], many.rowwise.sums(X[:20], 1, 1, 0), many.rowwise.ends(X[:20], 1, 0))


@pytest.mark.parametrize("limit", ["_MAX_TESTS", "_MAX_TABLE_BYTES"])
def test_a_model_whose_tests_would_take_too_much_memory_is_packed(limit, monkeypatch):
    monkeypatch.setattr(binned_features, limit, 50)
    rng = np.random.default_rng(0)
    ensemble = random_ensemble(rng, [30] * 6, 3, 1)
    X = random_rows(rng, 600)
    assert isinstance(ensemble.scorer(X), PackedScorer)
    assert_scores(ensemble.scorer(X), X, *plain_sums_and_ends(ensemble, X))


def test_trees_that_are_only_leaves():
    rng = np.random.default_rng(0)
    ensemble = random_ensemble(rng, [1, 1, 1], 1, 1)
    X = random_rows(rng, 100)
    assert_scores(ensemble.scorer(X), X, *plain_sums_and_ends(ensemble, X))


@pytest.mark.parametrize(("n_leaves", "kind"), [(MOST_LEAVES, ShallowTreeScorer), (MOST_LEAVES + 1, PackedScorer)])
def test_the_largest_trees_and_those_past_them(n_leaves, kind):
    rng = np.random.default_rng(0)
    large, small = random_ensemble(rng, [n_leaves, 2], 1, 1).trees
    ensemble = PooledEnsemble([large] * 18 + [small] * 22, 2)
    X = random_rows(rng, 1024)
    assert isinstance(ensemble.scorer(X), kind)
    assert_scores(ensemble.scorer(X), X, ensemble.rowwise.sums(X, 1, 1, 0), ensemble.rowwise.ends(X, 1, 0))
