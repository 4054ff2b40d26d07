"""CART against rpart's stored trees and against scikit-learn, and the default forest on Adult."""

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from scipy import sparse

from jitree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from tests.support.random_tables import TASKS, target, tree
from tests.support.tables import reference, table
from tests.support.versions import recent_sklearn


def loss(y, classifies):
    if classifies:
        return len(y) - np.sum(np.bincount(y) ** 2) / len(y)
    return np.sum((y - y.mean()) ** 2)


@pytest.mark.parametrize("name", ["credit_g", "spambase", "letter", "ames", "diamonds"])
def test_each_leaf_lies_inside_one_of_rparts(name):
    """rpart also prunes, so our tree goes on below its leaves. The two may part ways only where splits tie."""
    stored = reference("rpart", name)
    X, y = table(name)
    classifies = stored["method"] == "class"
    ends = np.array(stored["fitted_node"])
    kind = DecisionTreeClassifier if classifies else DecisionTreeRegressor
    model = kind(min_samples_split=20, min_samples_leaf=7).fit(X, y)
    y = pd.factorize(y)[0] if classifies else y.to_numpy(float)
    paths = model.decision_path(X).tocsc()
    depths = np.log2(ends).astype(int)
    after_tie = np.zeros(len(y), bool)
    waiting = [(0, 0)]
    while waiting:
        node, depth = waiting.pop()
        rows = paths[:, node].indices
        first = model.tree_.children_left[node]
        if len(set(ends[rows])) == 1:
            continue
        assert first >= 0, f"rpart splits our leaf {node}"
        ours = np.isin(rows, paths[:, first].indices)
        theirs = ends[rows] >> (depths[rows] - depth - 1) & 1 == 0
        if (ours == theirs).all() or (ours != theirs).all():
            waiting += [(first, depth + 1), (first + 1, depth + 1)]
            continue
        own, other = (loss(y[rows[left]], classifies) + loss(y[rows[~left]], classifies) for left in (ours, theirs))
        assert own == pytest.approx(other, rel=1e-10)
        after_tie[rows] = True
    assert after_tie.mean() < 0.02
    assert (pd.Series(ends)[~after_tie].groupby(model.apply(X)[~after_tie]).nunique() == 1).all()


def rows_before_ties(ours, theirs, X):
    """Walk both trees together, and count the rows that reach a leaf without meeting two different, tied splits."""
    trees = (ours.tree_, theirs.tree_)
    paths = [model.decision_path(X).tocsc() for model in (ours, theirs)]
    waiting = [(0, 0)]
    count = 0
    while waiting:
        nodes = waiting.pop()
        for field in ("n_node_samples", "weighted_n_node_samples", "impurity", "value"):
            own, other = (getattr(one, field)[node] for one, node in zip(trees, nodes, strict=True))
            np.testing.assert_allclose(own, other, rtol=1e-9, atol=1e-9)
        own, other = ([one.children_left[n], one.children_right[n]] for one, n in zip(trees, nodes, strict=True))
        assert (own[0] < 0) == (other[0] < 0)
        if own[0] < 0:
            count += trees[0].n_node_samples[nodes[0]]
            continue
        same_column = trees[0].feature[nodes[0]] == trees[1].feature[nodes[1]]
        left = set(paths[0][:, own[0]].indices) if same_column or ours.monotonic_cst is None else None
        if left == set(paths[1][:, other[0]].indices):
            waiting += zip(own, other, strict=True)
        elif left == set(paths[1][:, other[1]].indices):
            waiting += zip(own, other[::-1], strict=True)
        else:
            losses = [one.weighted_n_node_samples * one.impurity for one in trees]
            assert losses[0][own].sum() == pytest.approx(losses[1][other].sum(), rel=1e-9, abs=1e-9)
    return count


CASES = {
    "depth": {"max_depth": 4},
    "leaf sizes": {"min_samples_leaf": 0.03, "min_samples_split": 40, "min_weight_fraction_leaf": 0.04},
    "least decrease": {"min_impurity_decrease": 0.01},
    "best first": {"max_leaf_nodes": 12},
    "pruned": {"ccp_alpha": 0.01, "min_samples_leaf": 5},
    "missing": {"max_depth": 4},
    "sparse": {"max_depth": 5},
    "monotonic": {"max_depth": 5, "monotonic_cst": [1, -1, 0, 1, 0]},
}


@pytest.mark.parametrize(
    ("task", "case"),
    [(task, case) for task in TASKS for case in CASES if case != "monotonic" or TASKS[task][1:] in ((0, 1), (2, 1))],
)
@recent_sklearn
def test_trees_equal_scikit_learns_up_to_ties(task, case):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(400, 5)) * [1000, 1000, 100, 10, 2]).round().astype(np.float32)  # which it does not round
    y = target(rng, X, task)
    weights = rng.integers(1, 200, 400) / 64  # exact sums, or it splits some pure nodes
    if case in ("missing", "sparse"):
        X[rng.random(X.shape) < [0, 0.1, 0.3, 0.5, 0.7]] = np.nan if case == "missing" else 0
    X = sparse.csr_matrix(X) if case == "sparse" else X
    ours = tree(task, **CASES[case]).fit(X, y, weights)
    theirs = getattr(sklearn.tree, type(ours).__name__)(criterion=ours.criterion, random_state=0, **CASES[case])
    assert rows_before_ties(ours, theirs.fit(X, y, weights), X) > 200


def test_a_default_forest_on_adult():
    X, y = table("adult")
    forest = RandomForestClassifier(random_state=0).fit(X[:32561], y[:32561])
    assert forest.score(X[32561:], y[32561:]) >= 0.855
