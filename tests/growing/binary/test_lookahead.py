"""Looking ahead, against every tree that there is."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import xlogy

import jitree
from tests.support.tables import table

EVERY = 10**6
LOSSES = {
    "gini": lambda y, w: w.sum() - (np.bincount(y, w) ** 2).sum() / w.sum(),
    "entropy": lambda y, w: -xlogy(np.bincount(y, w), np.bincount(y, w) / w.sum()).sum() / np.log(2),
    "squared_error": lambda y, w: w @ (y - np.average(y, weights=w)) ** 2,
    "absolute_error": lambda y, w: min(w @ abs(y - guess) for guess in y),
    "poisson": lambda y, w: w @ xlogy(y, y / np.average(y, weights=w)) if y.any() else np.inf,
}


def new_tree(criterion, **parameters):
    kind = jitree.DecisionTreeClassifier if criterion in ("gini", "entropy") else jitree.DecisionTreeRegressor
    return kind(criterion=criterion, random_state=0, **parameters)


def mixed_table(rng, n_rows, n_values=5):
    X = pd.DataFrame(rng.integers(n_values, size=(n_rows, 2)) / 2, columns=["a", "b"])
    X = X.assign(c=rng.choice(list("pqr"), n_rows))
    return X.mask(rng.random(X.shape) < [0.15, 0, 0.15]), rng.integers(3, size=n_rows), rng.integers(1, 4, n_rows) / 2


def training_loss(tree, X, y, weights):
    leaves = tree.apply(X)
    return sum(LOSSES[tree.criterion](y[leaves == leaf], weights[leaves == leaf]) for leaf in set(leaves))


def lowest_loss(X, y, weights, criterion, depth, n_leaves, min_rows):
    cuts = [
        (X[name] <= value) | (X[name].isna() & gaps)
        for name in "ab"
        for value in X[name].dropna().unique()
        for gaps in (False, True)
    ]
    subsets = [X["c"].isin(own) for size in (1, 2, 3) for own in combinations("pqr", size)]
    tests = [frozenset(np.flatnonzero(test)) for test in cuts + subsets]

    @cache
    def best(rows, depth, n_leaves):
        found = [LOSSES[criterion](y[list(rows)], weights[list(rows)])]
        for left in {rows & test for test in tests} if depth else ():
            if min(len(left), len(rows - left)) >= min_rows:
                shares = range(max(n_leaves - 2 ** (depth - 1), 1), min(n_leaves - 1, 2 ** (depth - 1)) + 1)
                found += [best(left, depth - 1, k) + best(rows - left, depth - 1, n_leaves - k) for k in shares]
        return min(found)

    return best(frozenset(range(len(y))), depth, n_leaves)


@pytest.mark.parametrize("criterion", LOSSES)
@pytest.mark.parametrize(
    ("depth", "n_leaves", "min_rows"), [(2, None, 1), (3, None, 1), (3, None, 4), (None, 4, 2), (3, 5, 1)]
)
def test_with_every_split_it_finds_the_best_tree(criterion, depth, n_leaves, min_rows, rng):
    X, y, weights = mixed_table(rng, 36)
    tree = new_tree(criterion, max_depth=depth, max_leaf_nodes=n_leaves, min_samples_leaf=min_rows, lookahead=EVERY)
    expected = lowest_loss(X, y, weights, criterion, depth or 3, n_leaves or 2**depth, min_rows)
    assert training_loss(tree.fit(X, y, weights), X, y, weights) == pytest.approx(expected)
    assert tree.get_depth() <= (depth or 3) and tree.get_n_leaves() <= (n_leaves or 8)
    assert tree.tree_.n_node_samples.min() >= min_rows


@pytest.mark.parametrize("lookahead", [True, 3, (5, 1, 2, 2)])
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 4},
        {"max_depth": 6, "min_weight_fraction_leaf": 0.03, "min_samples_split": 30},
        {"max_leaf_nodes": 9, "categorical_split": "one_vs_rest"},
        {"max_depth": 3, "max_features": 2, "categorical_split": "discounted"},
        {"max_depth": 4, "max_bins": 8, "min_impurity_decrease": 0.003},
        {"max_depth": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
def test_it_is_an_ordinary_tree_and_never_worse_than_the_greedy_one(criterion, parameters, lookahead, rng, tmp_path):
    X, y, weights = mixed_table(rng, 400, 40)
    y = (y + (X["b"] > 9) * X["c"].isin(["p"]).to_numpy(int)).to_numpy()
    weights[:9] = 0
    tree, greedy = (new_tree(criterion, lookahead=own, **parameters).fit(X, y, weights) for own in (lookahead, False))
    rows = (X[9:], y[9:], weights[9:])
    arrays = tree.tree_
    assert training_loss(tree, *rows) <= training_loss(greedy, *rows) + 1e-9
    np.testing.assert_allclose(weights @ tree.decision_path(X), arrays.weighted_n_node_samples)
    assert arrays.weighted_n_node_samples.min() >= parameters.get("min_weight_fraction_leaf", 0) * weights.sum()
    loss = arrays.weighted_n_node_samples * arrays.impurity / weights.sum()
    splits = arrays.feature >= 0
    gains = loss - loss[arrays.children_left] - loss[arrays.children_right]
    assert (gains[splits] >= parameters.get("min_impurity_decrease", 0) - 1e-12).all()
    jitree.save(tree, tmp_path / "tree")
    alone = new_tree(criterion, lookahead=lookahead, n_jobs=1, **parameters).fit(X, y, weights)
    assert jitree.export_text(jitree.load(tmp_path / "tree")) == jitree.export_text(alone)


def test_thresholds_lie_midway_between_the_nodes_own_rows(rng):
    X, y = rng.normal(size=(300, 3)), rng.normal(size=(300, 2))
    tree = jitree.DecisionTreeRegressor(max_depth=3, lookahead=6).fit(X, y)
    paths = tree.decision_path(X).toarray() > 0
    arrays = tree.tree_
    for node in np.flatnonzero(arrays.feature >= 0):
        left, right = (
            X[paths[:, own[node]], arrays.feature[node]] for own in (arrays.children_left, arrays.children_right)
        )
        assert arrays.threshold[node] == pytest.approx((left.max() + right.min()) / 2)
    from_sparse = jitree.DecisionTreeRegressor(max_depth=3, lookahead=6).fit(sparse.csr_array(X), y)
    np.testing.assert_allclose(from_sparse.predict(X), tree.predict(X))


@pytest.mark.parametrize(("n_rows", "lookahead"), [(300, EVERY), (2000, 200)])
def test_it_solves_xor_among_noise(n_rows, lookahead):
    X, new = np.random.default_rng(0).uniform(-1, 1, (2, n_rows, 8))
    y, truth = ((own[:, 3] > 0) ^ (own[:, 5] > 0) for own in (X, new))
    assert new_tree("gini", max_depth=2).fit(X, y).score(new, truth) < 0.65
    assert new_tree("gini", max_depth=2, lookahead=lookahead).fit(X, y).score(new, truth) > 0.96


def test_true_does_not_take_the_gains_that_chance_gives():
    taken = {True: 0, (12, 8, 4): 0}
    for X, y in ((own[:, 1:], own[:, 0] > 0) for own in np.random.default_rng(0).normal(size=(10, 150, 6))):
        for lookahead in taken:
            tree, greedy = (new_tree("gini", max_depth=3, lookahead=own).fit(X, y) for own in (lookahead, False))
            taken[lookahead] += tree.tree_.threshold[0] != greedy.tree_.threshold[0]
    assert taken[True] <= 3 and taken[12, 8, 4] >= 7


@pytest.mark.parametrize("pruning", ["reduced_error", "cost_complexity", "error_based"])
def test_it_can_be_pruned(pruning, rng):
    X = rng.integers(2, size=(600, 5))
    y = X[:, 0] ^ X[:, 1] ^ (rng.random(600) < 0.1)
    tree = new_tree("gini", max_depth=4, lookahead=True, pruning=pruning, cv=3).fit(X, y)
    assert tree.score(X, X[:, 0] ^ X[:, 1]) == 1 and tree.get_n_leaves() <= 16


@pytest.mark.parametrize(
    ("X", "y"), [([[0.0]], [1]), ([[0.0], [0.0]], [0, 1]), ([[0.0], [np.nan]], [0, 1]), ([[0], [1], [2]], [1, 1, 1])]
)
@pytest.mark.parametrize("lookahead", [True, EVERY])
def test_tables_with_next_to_nothing_to_split(X, y, lookahead):
    tree, greedy = (new_tree("gini", max_depth=4, lookahead=own).fit(X, y) for own in (lookahead, False))
    np.testing.assert_array_equal(tree.predict_proba(X), greedy.predict_proba(X))


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({}, "set max_depth to at most 8, or max_leaf_nodes"),
        ({"max_depth": 20}, "set max_depth to at most 8"),
        ({"max_depth": 4, "lookahead": EVERY}, "too large a search"),
        ({"max_depth": 4, "lookahead": [3, 0]}, "whole numbers from 1"),
        ({"max_depth": 4, "missing": "surrogate"}, "cannot be used with missing='surrogate'"),
        ({"max_depth": 4, "monotonic_cst": [1, 0]}, "cannot be used with monotonic_cst"),
    ],
)
def test_what_cannot_be_searched_is_refused(parameters, cause, rng):
    with pytest.raises(ValueError, match=cause):
        new_tree("squared_error", **{"lookahead": True} | parameters).fit(rng.random((200, 2)), rng.random(200))


@pytest.mark.filterwarnings("ignore:Column:jitree.DataWarning", "ignore:Categories unseen")
def test_discounted_subsets_are_not_taken_in_by_tickets():
    X, y = (part.sample(frac=1, random_state=0) for part in table("titanic"))
    tree = new_tree("gini", pruning="cost_complexity", pruning_metric="error", categorical_split="subset")
    before = tree.fit(X[:900], y[:900]).score(X[900:], y[900:])
    tree.set_params(categorical_split="discounted").fit(X[:900], y[:900])
    assert X.columns[tree.tree_.feature[0]] == "sex" and tree.score(X[900:], y[900:]) > max(before + 0.03, 0.77)


def test_a_search_that_needs_too_much_memory_is_refused():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    with pytest.raises(ValueError, match=r"lookahead would need .* GB"):
        jitree.DecisionTreeRegressor(max_leaf_nodes=256, lookahead=100).fit(X, X[:, 0] + rng.normal(size=300))
