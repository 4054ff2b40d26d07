"""The ID3 and C4.5 grower against a plain recursive twin built on `jitree.impurity`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jitree import C45Classifier, ID3Classifier, impurity
from jitree.growing.multiway import learner as multiway
from tests.support.random_tables import categories, numbers, target


class Candidate(NamedTuple):
    gain: float
    ratio: float
    threshold: float
    branch: np.ndarray  # each row's; NaN where the value is missing


def candidates(x, y, weights, min_weight):
    """Yield each of the column's tests in which at least two branches weigh `min_weight`."""
    if x.dtype == "category":
        tests = [(np.nan, x.cat.codes.where(x.notna()).to_numpy())]
    else:
        values = np.unique(x[weights > 0].dropna())
        tests = [(cut, np.where(x.isna(), np.nan, x > cut)) for cut in (values[:-1] + values[1:]) / 2]
    for threshold, branch in tests:
        known = ~np.isnan(branch)
        branch_weights = np.bincount(branch[known].astype(int), weights[known])
        if np.sum(branch_weights >= min_weight) >= 2:
            gain = impurity.information_gain(branch, y, weights)
            yield Candidate(gain, gain / impurity.split_information(branch, y, weights), threshold, branch)


def textbook_choice(model, X, y, weights):
    """Return the column and the test that the textbooks would take, or None."""
    is_c45 = isinstance(model, C45Classifier)
    min_weight = model.min_samples_leaf - 1e-6 if is_c45 else 1e-300
    best = {}  # each column's first test with the highest gain
    for column, (_, x) in enumerate(X.items()):
        if is_c45 or len(set(y[x.notna() & (weights > 0)])) > 1:
            for test in candidates(x, y, weights, min_weight):
                if column not in best or test.gain > best[column].gain + 1e-9:
                    best[column] = test
    if not best:
        return None
    if is_c45:
        min_gain = np.mean([test.gain for test in best.values()]) - 1e-3 if model.average_gain else 0
        scores = {column: test.ratio for column, test in best.items() if test.gain >= min_gain and test.ratio > 1e-6}
    else:
        scores = {column: test.gain for column, test in best.items() if test.gain >= model.min_gain}
    if not scores:
        return None
    column = max(scores, key=lambda column: round(scores[column], 9))
    return column, best[column]


def check(model, X, y, weights, node=0, depth=0):
    """Assert that this subtree is the one that the textbooks would grow from rows with these weights."""
    tree = model.tree_
    assert tree.weighted_n_node_samples[node] == pytest.approx(weights.sum())
    assert tree.value[node, 0] == pytest.approx(np.bincount(y, weights, model.n_classes_) / weights.sum())
    assert tree.impurity[node] == pytest.approx(impurity.entropy(y, weights))
    chosen = textbook_choice(model, X, y, weights) if depth < model.max_depth and tree.impurity[node] else None
    first, count = tree.children[node]
    assert (count == 0) == (chosen is None)
    if chosen is None:
        return
    column, (_, _, threshold, branch) = chosen
    assert (tree.feature[node], tree.threshold[node]) == pytest.approx((column, threshold), nan_ok=True)
    for child in range(count):
        share = weights[branch == child].sum() / weights[~np.isnan(branch)].sum()
        if share:
            check(model, X, y, weights * np.where(np.isnan(branch), share, branch == child), first + child, depth + 1)
        else:
            assert np.array_equal(tree.value[first + child], tree.value[node])


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(
    "model",
    [
        ID3Classifier(),
        ID3Classifier(min_gain=0.2),
        C45Classifier(variant="textbook", pruning=None),
        C45Classifier(variant="textbook", pruning=None, average_gain=False, min_samples_leaf=5),
    ],
    ids=repr,
)
def test_every_node_equals_the_twin(rng, model, missing):
    X = categories(rng, 120, (2, 3, 5), missing).assign(z=rng.normal(size=120).round(1))
    y = target(rng, X, ("entropy", 3, 1))
    weights = rng.uniform(1, 3, len(X)) * (rng.random(len(X)) > 0.1)
    X["z"] = X["z"].mask(rng.random(len(X)) < missing)
    check(model.set_params(max_depth=3).fit(X, y, weights), X, y, weights)


def test_a_cut_among_many_values_is_the_best(rng):
    x = rng.normal(size=700)
    y = rng.integers(0, 5, 700)
    X = pd.DataFrame({"x": x})
    check(ID3Classifier(max_depth=1).fit(X, y), X, y, np.ones(700))


@pytest.mark.parametrize("family", [ID3Classifier, C45Classifier])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
def test_a_sparse_table_grows_the_dense_tree(rng, family, layout):
    X = numbers(rng, 300) * (rng.random((300, 7)) < 0.5)
    y = target(rng, X, "five classes")
    weights = rng.integers(0, 3, 300)
    dense = family().fit(X, y, weights).tree_
    from_sparse = family().fit(layout(X), y, weights).tree_
    for field in ("feature", "threshold", "value"):
        np.testing.assert_allclose(getattr(from_sparse, field), getattr(dense, field))


@pytest.mark.parametrize("family", [ID3Classifier, C45Classifier])
def test_pausing_to_enlarge_the_node_arrays_changes_nothing(rng, family, monkeypatch):
    X = categories(rng, 300, missing=0.3)
    y = target(rng, X, "five classes")
    roomy = family().fit(X, y).tree_
    monkeypatch.setattr(multiway, "_INITIAL_NODES", 1)
    assert np.array_equal(family().fit(X, y).tree_.value, roomy.value)


def test_a_shared_row_is_answered_by_the_mixture_of_its_branches(rng):
    X = categories(rng, 200, missing=0.2)
    model = C45Classifier(pruning=None).fit(X, target(rng, X, "five classes"))
    tree = model.tree_
    values = np.column_stack([X["x"], *(X[c].cat.codes.where(X[c].notna()) for c in X.columns[1:])])

    def answer(row, node):
        first, count = tree.children[node]
        if not count:
            return tree.value[node, 0]
        x = row[tree.feature[node]]
        weight = tree.weighted_n_node_samples
        if np.isnan(x):
            return sum(weight[child] / weight[node] * answer(row, child) for child in range(first, first + count))
        return answer(row, first + int(x if np.isnan(tree.threshold[node]) else x > tree.threshold[node]))

    np.testing.assert_allclose(model.predict_proba(X), [answer(row, 0) for row in values], atol=1e-12)
