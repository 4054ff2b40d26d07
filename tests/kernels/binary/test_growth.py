"""Every node of a grown tree equals brute force."""

import numpy as np
import pandas as pd
import pytest

from tests.support.brute_force import Audit, audit
from tests.support.everyone import flat_trees
from tests.support.random_tables import ORDERABLE, TASKS, categories, forest, numbers, target, tree, uneven

every_task = pytest.mark.parametrize("task", TASKS)
orderable = pytest.mark.parametrize("task", ORDERABLE)
with_histograms = pytest.mark.parametrize("task", ["two classes", "five classes", "entropy of six", "squared error"])


@every_task
@pytest.mark.parametrize("missing", [0.0, 0.2])
def test_full_trees(rng, task, missing):
    X = numbers(rng, 90, missing, np.float32)
    audit(tree(task), X, target(rng, X, task))


@every_task
def test_weights_and_leaf_sizes(rng, task):
    X = numbers(rng, 300, 0.1)
    y = target(rng, X, task)
    weights = uneven(rng, 300)
    audit(tree(task, min_samples_leaf=int(rng.integers(5, 9))), X, y, weights)
    audit(tree(task, min_weight_fraction_leaf=0.04, min_samples_split=25), X, y, weights)


@with_histograms
def test_leaf_sizes_in_tiny_nodes(rng, task):
    X = numbers(rng, 80)
    y = target(rng, X, task)
    audit(tree(task, min_samples_leaf=2), X, y)
    audit(tree(task, min_weight_fraction_leaf=0.02), X, y, uneven(rng, 80))


@with_histograms
@pytest.mark.parametrize(("missing", "noise", "min_leaf"), [(0.0, 0.5, 1), (0.1, 20.0, 1), (0.1, 3.0, 70)])
def test_bins_that_hide_cuts(rng, task, missing, noise, min_leaf):
    X = numbers(rng, 5000, missing)
    weights = uneven(rng, 5000) if missing else None
    audit(tree(task, max_depth=4, min_samples_leaf=min_leaf), X, target(rng, X, task, noise), weights)


@pytest.mark.parametrize("task", ["two classes", "squared error"])
@pytest.mark.parametrize("limits", [{}, {"min_samples_leaf": 30}, {"min_weight_fraction_leaf": 0.3}])
def test_columns_of_mostly_zeros(rng, task, limits):
    X = rng.exponential(size=(1500, 4)) * (rng.random((1500, 4)) < [0.05, 0.2, 0.45, 0.3])
    X[:, 2] = np.ceil(10 * X[:, 2])
    X[rng.random(1500) < 0.1, 3] = np.nan
    audit(tree(task, max_depth=6, **limits), X, target(rng, X, task, 2.0), uneven(rng, 1500))


@pytest.mark.parametrize("task", ["two classes", "five classes", "squared error", "poisson"])
@pytest.mark.parametrize("missing", [0.0, 0.03])
def test_more_values_than_codes(rng, task, missing):
    """Most rows weigh nothing, so the tree is small, and many of its rows share a code."""
    X = rng.normal(size=(70_000, 3))
    X[:, 2] = X[:, 0] + 1e-4 * X[:, 2]
    weights = (X[:, 0] > 2.9) | (abs(X[:, 0]) < 0.001)
    X[rng.random(X.shape) < missing] = np.nan
    audit(tree(task), X, target(rng, X, task), weights.astype(float))


@pytest.mark.parametrize("task", ["two classes", "five classes", "squared error"])
def test_large_nodes_with_more_values_than_codes(rng, task):
    X = rng.normal(size=(70_000, 2))
    X[:2000, 1] = np.nan
    audit(tree(task, max_depth=2), X, target(rng, X, task, 3.0))


@with_histograms
@pytest.mark.parametrize("n_columns", [9, 70])
def test_wide_tables(rng, task, n_columns):
    X = np.hstack([numbers(rng, 40, 0.05 * (part % 2)) for part in range(10)])[:, :n_columns]
    audit(tree(task), X, target(rng, X, task))


@pytest.mark.parametrize(("criterion", "n_classes", "n_rows"), [("gini", 40, 900), ("entropy", 300, 1500)])
def test_many_classes(rng, criterion, n_classes, n_rows):
    X = numbers(rng, n_rows, 0.05)
    task = (criterion, n_classes, 1)
    audit(tree(task, max_depth=4), X, target(rng, X, task))


@every_task
def test_bootstraps(rng, task):
    X = numbers(rng, 150, 0.05)
    audit(forest(task, min_samples_leaf=3), X, target(rng, X, task), uneven(rng, 150))


@with_histograms
@pytest.mark.parametrize("feature_sampling", ["node", "tree"])
def test_sampled_columns(rng, task, feature_sampling):
    X = numbers(rng, 100, 0.05)
    audit(forest(task, max_features=2, feature_sampling=feature_sampling), X, target(rng, X, task), search="column")


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("n_rows", [12, 60, 70_000])
def test_drawing_goes_on_past_constant_columns(rng, splitter, n_rows):
    X = np.column_stack([np.zeros((n_rows, 4)), np.full((n_rows, 4), np.nan), rng.permutation(n_rows)])
    y = X[:, -1] % 2
    weights = (X[:, -1] < 60).astype(float)
    model = tree("two classes", max_features=1, splitter=splitter).fit(X, y, weights)
    assert model.score(X, y, weights) == 1


@pytest.mark.parametrize("n_columns", [3, 33, 64, 65])
def test_drawing_finds_the_one_column_that_varies(rng, n_columns):
    """Groups of rows differ in one column each, and the rows of a group only in their class."""
    groups = rng.integers(0, n_columns + 1, 2000)
    X = (groups[:, None] == np.arange(n_columns)).astype(float)
    model = tree("two classes", max_features=1).fit(X, rng.integers(0, 2, 2000))
    assert len(set(model.apply(X))) == model.get_n_leaves() == n_columns + 1


@orderable
@pytest.mark.parametrize("missing", [0.0, 0.15])
def test_category_subsets(rng, task, missing):
    X = categories(rng, 120, missing=missing)
    y = target(rng, X, task) + (task == "poisson")  # a side of zeros is forbidden, and then the order may not do
    audit(tree(task), X, y, uneven(rng, 120) if missing else None)


@every_task
def test_category_subsets_keep_to_the_limits(rng, task):
    X = categories(rng, 200, (2, 4, 30), 0.1)
    audit(forest(task, min_samples_leaf=4), X, target(rng, X, task), search="cuts")


@pytest.mark.parametrize(("n_categories", "n_rows"), [(700, 2000), (66_000, 70_000)])
@pytest.mark.parametrize("task", ["two classes", "squared error"])
@pytest.mark.filterwarnings("ignore::jitree.DataWarning")
def test_many_categories(rng, task, n_categories, n_rows):
    codes = rng.permutation(n_rows) % (n_categories + 1) - 1
    X = pd.DataFrame({"c": pd.Categorical.from_codes(codes, range(n_categories))})
    y = target(rng, X, task)
    audit(tree(task, max_depth=2), X, y)
    audit(tree(task), X, y, (codes >= n_categories - 40).astype(float))


@orderable
def test_monotonic_constraints(rng, task):
    X = numbers(rng, 200)
    y = target(rng, X, task)
    directions = [1, -1, 0, 1, 0, 0, 0]
    model = audit(tree(task, monotonic_cst=directions), X, y, uneven(rng, 200))
    answer = getattr(model, "predict_proba", model.predict)
    for column in np.flatnonzero(directions):
        moved = X.copy()
        moved[:, column] += rng.exponential(size=200) * directions[column]
        assert ((answer(moved) - answer(X)).reshape(200, -1)[:, -1] >= 0).all()


@with_histograms
@pytest.mark.parametrize("max_bins", [2, 11, 256])
def test_max_bins(rng, task, max_bins):
    X = numbers(rng, 400, 0.05)
    audit(tree(task, max_bins=max_bins, max_depth=5), X, target(rng, X, task))


@every_task
def test_least_decrease(rng, task):
    X = categories(rng, 300, (2, 2)).assign(z=rng.normal(size=300))
    audit(tree(task, min_impurity_decrease=0.004), X, target(rng, X, task), uneven(rng, 300))
    audit(forest(task, min_impurity_decrease=0.008), X, target(rng, X, task))


@every_task
def test_random_splits(rng, task):
    X = categories(rng, 100, missing=0.1).assign(z=numbers(rng, 100, 0.1)[:, 0])
    y = target(rng, X, task) + (TASKS[task][0] == "poisson")
    assert (audit(tree(task, splitter="random"), X, y, search="any").predict(X) == y).mean() > 0.95
    audit(tree(task, splitter="random", min_samples_leaf=4), X, y, uneven(rng, 100), search="any")


@with_histograms
def test_awkward_floats(rng, task):
    near = 1000 + np.arange(4) * np.spacing(1000.0)
    values = np.array([-np.inf, -1.7e308, -5e-324, -0.0, 0.0, 5e-324, 1e-9, *near, 1.7e308, np.inf, np.nan])
    X = rng.choice(values, (150, 2))
    audit(tree(task), X, target(rng, X, task))


@pytest.mark.parametrize("task", ["squared error", "three outputs"])
@pytest.mark.parametrize(("level", "scale"), [(1e6, 1.0), (0.0, 1e-60), (0.0, 1e60)])
def test_the_level_and_scale_of_targets(rng, task, level, scale):
    X = numbers(rng, 150)
    audit(tree(task, min_samples_leaf=4), X, level + scale * target(rng, X, task))


@every_task
@pytest.mark.parametrize("scale", [1e-12, 0.3, 1e12, 1e200])
def test_the_scale_of_weights_changes_nothing(rng, task, scale):
    X = numbers(rng, 300, 0.05)
    y = target(rng, X, task)
    weights = rng.integers(1, 4, 300)
    one, other = (tree(task).fit(X, y, weights * factor).tree_ for factor in (1.0, scale))
    np.testing.assert_array_equal(one.feature, other.feature)
    np.testing.assert_array_equal(one.threshold, other.threshold)


@every_task
@pytest.mark.parametrize("min_leaf", [1, 6])
def test_the_scale_of_weights_does_not_reorder_categories(rng, task, min_leaf):
    X = categories(rng, 200, (3, 60), 0.05)
    y = target(rng, X, task)
    weights = rng.integers(1, 3, 200)
    one, other = (tree(task, min_samples_leaf=min_leaf).fit(X, y, weights * factor) for factor in (1.0, 0.3))
    np.testing.assert_array_equal(one.apply(X), other.apply(X))


@with_histograms
def test_threads_share_one_tree(rng, task):
    X = categories(rng, 20_000, missing=0.05).assign(z=rng.normal(size=20_000))
    y = target(rng, X, task)
    one, two = (flat_trees(tree(task, n_jobs=n_jobs).fit(X, y))[0] for n_jobs in (1, 2))
    for own, other in zip((*one.splits, *one.leaves), (*two.splits, *two.leaves), strict=True):
        np.testing.assert_array_equal(own, other)


def test_the_audit_catches_a_worse_split(rng):
    X = numbers(rng, 100)
    y = target(rng, X, "squared error")
    with pytest.raises(AssertionError, match="gains"):
        Audit(tree("squared error", max_features=1).fit(X, y), X, y).run()
