"""The searches that a plain fit never runs, against brute force."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jitree import DecisionTreeRegressor, ExtraTreesRegressor
from tests.support.brute_force import audit, weighted_median
from tests.support.everyone import flat_trees
from tests.support.random_tables import ORDERABLE, TASKS, categories, forest, numbers, target, tree, uneven

every_task = pytest.mark.parametrize("task", TASKS)


def assert_same_trees(one, other):
    for own, twin in zip(flat_trees(one), flat_trees(other), strict=True):
        own, twin = own.pruned()[0], twin.pruned()[0]
        for field in ("feature", "threshold", "children", "n_node_samples"):
            np.testing.assert_array_equal(getattr(own, field), getattr(twin, field))
        np.testing.assert_array_equal(own.splits.sends_missing_left(), twin.splits.sends_missing_left())
        np.testing.assert_allclose(own.value, twin.value, atol=1e-12)


@every_task
def test_one_against_the_rest(rng, task):
    X = categories(rng, 70, (2, 3, 20), missing=0.15)
    options = {"categorical_split": "one_vs_rest"}
    y = target(rng, X, task)
    audit(tree(task, **options), X, y)
    audit(forest(task, min_samples_leaf=5, **options), X, y, uneven(rng, 70))
    audit(tree(task, splitter="random", max_depth=4, **options), X, y, search="any")


def test_a_category_that_the_node_never_saw_joins_the_rest():
    X = pd.DataFrame({"x": [0] * 6 + [1] * 4, "c": list("aaaaab" + "abcc")})
    y = [0, 0, 0, 0, 0, 1, 9, 9, 9, 9]
    asked = pd.DataFrame({"x": [0], "c": ["c"]})
    assert DecisionTreeRegressor(categorical_split="one_vs_rest").fit(X, y).predict(asked) == [1]
    assert DecisionTreeRegressor().fit(X, y).predict(asked) == [0]


@pytest.mark.parametrize("task", ["five classes", "entropy of six", "two labels", "three outputs", "two counts"])
def test_single_trees_try_every_subset(rng, task):
    X = categories(rng, 100, (2, 3, 4, 7), missing=0.1)
    y = target(rng, X, task)
    audit(tree(task), X, y)
    audit(tree(task, min_samples_leaf=4, min_weight_fraction_leaf=0.03), X, y, uneven(rng, 100))
    X = categories(rng, 400, (16,), missing=0.05)
    audit(tree(task, max_depth=1), X[["c0"]], target(rng, X, task, 5.0))


def test_past_sixteen_values_an_ordering_still_parts_the_classes(rng):
    X = categories(rng, 600, (60,))[["c0"]]
    y = rng.integers(0, 4, 60)[X.c0.cat.codes]
    for model in (tree("five classes"), forest("five classes", bootstrap=False)):
        assert model.fit(X, y).score(X, y) == 1
        assert flat_trees(model)[0].n_leaves == 4


def test_weighted_absolute_error_stumps(rng):
    for _ in range(30):
        X, y = rng.integers(0, 5, (6, 2)), rng.integers(0, 9, 6).astype(float)
        audit(tree("absolute error", max_depth=1), X, y, rng.integers(1, 5, 6) * 0.1)


def test_absolute_error_finds_subsets_that_ordering_by_median_misses(rng):
    for _ in range(25):
        X = categories(rng, 60, (10,))[["c0"]]
        audit(tree("absolute error", max_depth=1), X, rng.standard_cauchy(60).round(1))


def test_absolute_error_with_more_categories_than_the_table_of_losses_holds(rng):
    X = categories(rng, 6000, (1500,))[["c0"]]
    high = rng.random(1500)[X.c0.cat.codes] < 0.3
    y = 20 * high + rng.normal(size=6000)
    model = tree("absolute error", max_depth=1).fit(X, y)
    expected = [weighted_median(y[side], np.ones(side.sum())) for side in (~high, high)]
    np.testing.assert_allclose(model.predict(X), np.where(high, expected[1], expected[0]))


@pytest.mark.parametrize("task", ORDERABLE)
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("categorical_split", ["subset", "one_vs_rest"])
@pytest.mark.parametrize("direction", [1, -1])
def test_two_categories_with_missing_values_keep_their_order(rng, task, splitter, categorical_split, direction):
    X = categories(rng, 120, (2, 5), missing=0.3)
    model = tree(task, splitter=splitter, categorical_split=categorical_split, monotonic_cst=[0, direction, 0])
    model.fit(X, target(rng, X, task, 2.0))
    answer = getattr(model, "predict_proba", model.predict)
    low, high = (answer(X.assign(c0=label)).reshape(120, -1)[:, -1] for label in X.c0.cat.categories)
    assert ((high - low) * direction >= 0).all()


def best_first_leaves(full, count):
    """The leaves that remain when the splits of a full tree are taken best first."""
    loss = full.weighted_n_node_samples * full.impurity
    left = full.children_left
    leaves = [0]
    while len(leaves) < count and (left[leaves] >= 0).any():
        gains = np.where(left[leaves] >= 0, loss[leaves] - loss[left[leaves]] - loss[left[leaves] + 1], -np.inf)
        best = leaves.pop(np.argmax(gains >= gains.max() - 1e-10))
        leaves += [left[best], left[best] + 1]
    return leaves


@every_task
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_best_first_growth(rng, task, splitter):
    X = categories(rng, 200, (2, 5), 0.1).assign(z=rng.normal(size=200))
    y = target(rng, X, task)
    options = {"splitter": splitter, "max_features": 3, "max_depth": 7}
    full = tree(task, **options).fit(X, y)
    paths = full.decision_path(X).toarray()
    for count in (2, 7, 30):
        model = audit(tree(task, max_leaf_nodes=count, **options), X, y, search="any")
        expected = paths[:, best_first_leaves(full.tree_, count)].argmax(axis=1)
        np.testing.assert_array_equal(pd.factorize(model.apply(X))[0], pd.factorize(expected)[0])
    assert_same_trees(tree(task, max_leaf_nodes=10**12, **options).fit(X, y), full)


@pytest.mark.parametrize("limit", [{"max_leaf_nodes": 9}, {"min_impurity_decrease": 0.02}])
def test_abandoned_splits_leave_nothing_in_a_forest(rng, limit):
    X = categories(rng, 3000, (3, 40), 0.1).assign(z=rng.normal(size=3000))
    y = target(rng, X, "squared error")
    one, two = (forest("squared error", n_estimators=24, n_jobs=n_jobs, **limit).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(one)).predict(X), two.predict(X))
    audit(forest("squared error", **limit), X, y)
    if "max_leaf_nodes" in limit:
        assert {own.get_n_leaves() for own in two} == {9}


def test_best_first_growth_passes_down_bounds(rng):
    X = numbers(rng, 200)
    model = tree("squared error", max_leaf_nodes=25, monotonic_cst=[1, -1, 0, 1, 0, 0, 0])
    audit(model, X, target(rng, X, "squared error"))


def mostly_zeros(rng, n_rows, dtype=np.float64):
    """Columns from empty to full, of both signs or one, with many values or few."""
    X = np.hstack([numbers(rng, n_rows), -abs(numbers(rng, n_rows))])
    X[:, 1::2] *= rng.random((n_rows, 7)) < [0.0, 0.03, 0.1, 0.3, 0.5, 0.9, 0.2]
    X[:, 2::4] *= rng.random((n_rows, 3)) < 0.2
    return X.astype(dtype)


@every_task
def test_sparse_tables(rng, task):
    X = mostly_zeros(rng, 150)
    y = target(rng, X, task)
    weights = uneven(rng, 150)
    audit(tree(task, min_samples_leaf=6, min_weight_fraction_leaf=0.03), sparse.csc_array(X), y, weights)
    for model in (
        tree(task),
        tree(task, splitter="random"),
        forest(task, max_features=3),
        tree(task, max_leaf_nodes=9),
    ):
        dense = pickle.loads(pickle.dumps(model)).fit(X.astype(np.float32), y, weights)
        assert_same_trees(model.fit(sparse.csr_matrix(X, dtype=np.float32), y, weights), dense)


@pytest.mark.parametrize("task", ORDERABLE)
def test_sparse_tables_under_monotonic_constraints(rng, task):
    X = mostly_zeros(rng, 100)
    model = tree(task, monotonic_cst=rng.integers(-1, 2, 14), min_samples_leaf=2)
    audit(model, sparse.csr_array(X), target(rng, X, task), uneven(rng, 100))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_sparse_tables_with_many_classes_and_very_light_rows(rng, criterion):
    X = mostly_zeros(rng, 300)
    task = (criterion, 30, 1)
    audit(tree(task, max_depth=5), sparse.csr_array(X), target(rng, X, task), 10 ** rng.uniform(-5, 0, 300), "best")


def test_stored_zeros_infinities_and_empty_tables(rng):
    X = sparse.random_array((80, 6), density=0.5, random_state=rng, format="csr")
    X.data = rng.choice([-np.inf, -1.0, -0.0, 0.0, 5e-324, 2.0, np.inf], X.nnz)
    y = rng.normal(size=80)
    stored = X.nnz
    for splitter in ("best", "random"):
        model = tree("squared error", splitter=splitter)
        assert_same_trees(tree("squared error", splitter=splitter).fit(X, y), model.fit(X.toarray(), y))
        assert model.fit(sparse.csr_array((80, 6)), y).get_n_leaves() == 1
    assert X.nnz == stored


@pytest.mark.parametrize(
    ("model", "X", "words"),
    [
        (DecisionTreeRegressor(max_bins=8, splitter="random"), np.eye(4), "max_bins.*splitter='random'"),
        (ExtraTreesRegressor(max_bins=8), np.eye(4), "max_bins.*extra trees"),
        (DecisionTreeRegressor(max_bins=8), sparse.eye_array(4), "max_bins.*sparse"),
    ],
)
def test_unsupported_combinations_are_refused_by_name(model, X, words):
    with pytest.raises(ValueError, match=words):
        model.fit(X, np.arange(4))
