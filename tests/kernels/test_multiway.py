"""The ID3 and C4.5 grower against a plain recursive twin built on `jitree.impurity`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jitree import C45Classifier, ID3Classifier, impurity
from jitree.growing.multiway import learner as multiway
from tests.support.random_tables import categories, numbers, target


def offers(x, y, weights, least):
    """(gain, ratio, threshold, each row's branch) for the column's tests in which two branches weigh `least`."""
    if x.dtype == "category":
        tests = [(np.nan, x.cat.codes.where(x.notna()).to_numpy())]
    else:
        values = np.unique(x[weights > 0].dropna())
        tests = [(cut, np.where(x.isna(), np.nan, x > cut)) for cut in (values[:-1] + values[1:]) / 2]
    for threshold, branch in tests:
        known = ~np.isnan(branch)
        if np.sum(np.bincount(branch[known].astype(int), weights[known]) >= least) >= 2:
            gain = impurity.information_gain(branch, y, weights)
            yield gain, gain / impurity.split_information(branch, y, weights), threshold, branch


def choice(model, X, y, weights):
    """The column and the test that the books would take, or None."""
    by_ratio = isinstance(model, C45Classifier)
    least, best = model.min_samples_leaf - 1e-6 if by_ratio else 1e-300, {}
    for column, (_, x) in enumerate(X.items()):
        if by_ratio or len(set(y[x.notna() & (weights > 0)])) > 1:
            for test in offers(x, y, weights, least):
                if column not in best or test[0] > best[column][0] + 1e-9:
                    best[column] = test
    if by_ratio and best:
        floor = np.mean([test[0] for test in best.values()]) - 1e-3 if model.average_gain else 0
        best = {column: test for column, test in best.items() if test[0] >= floor and test[1] > 1e-6}
    elif not by_ratio:
        best = {column: test for column, test in best.items() if test[0] >= model.min_gain}
    return max(best.items(), key=lambda item: round(item[1][by_ratio], 9), default=None)


def check(model, X, y, weights, node=0, depth=0):
    tree = model.tree_
    assert tree.weighted_n_node_samples[node] == pytest.approx(weights.sum())
    assert tree.value[node, 0] == pytest.approx(np.bincount(y, weights, model.n_classes_) / weights.sum())
    assert tree.impurity[node] == pytest.approx(impurity.entropy(y, weights))
    chosen = choice(model, X, y, weights) if depth < model.max_depth and tree.impurity[node] else None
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
    y, weights = target(rng, X, ("entropy", 3, 1)), rng.uniform(1, 3, len(X)) * (rng.random(len(X)) > 0.1)
    X["z"] = X["z"].mask(rng.random(len(X)) < missing)
    check(model.set_params(max_depth=3).fit(X, y, weights), X, y, weights)


def test_a_cut_among_many_values_is_the_best(rng):
    x, y = rng.normal(size=700), rng.integers(0, 5, 700)
    X = pd.DataFrame({"x": x})
    check(ID3Classifier(max_depth=1).fit(X, y), X, y, np.ones(700))


@pytest.mark.parametrize("family", [ID3Classifier, C45Classifier])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
def test_a_sparse_table_grows_the_dense_tree(rng, family, layout):
    X = numbers(rng, 300) * (rng.random((300, 7)) < 0.5)
    y, weights = target(rng, X, "five classes"), rng.integers(0, 3, 300)
    dense, packed = family().fit(X, y, weights).tree_, family().fit(layout(X), y, weights).tree_
    for field in ("feature", "threshold", "value"):
        np.testing.assert_allclose(getattr(packed, field), getattr(dense, field))


@pytest.mark.parametrize("family", [ID3Classifier, C45Classifier])
def test_stopping_for_room_changes_nothing(rng, family, monkeypatch):
    X = categories(rng, 300, missing=0.3)
    y = target(rng, X, "five classes")
    roomy = family().fit(X, y).tree_
    monkeypatch.setattr(multiway, "_FIRST_NODES", 1)
    assert np.array_equal(family().fit(X, y).tree_.value, roomy.value)


def test_a_shared_row_is_answered_by_the_mixture_of_its_branches(rng):
    X = categories(rng, 200, missing=0.2)
    model = C45Classifier(pruning=None).fit(X, target(rng, X, "five classes"))
    tree, values = model.tree_, np.column_stack([X["x"], *(X[c].cat.codes.where(X[c].notna()) for c in X.columns[1:])])

    def answer(row, node):
        first, count = tree.children[node]
        if not count:
            return tree.value[node, 0]
        x, weight = row[tree.feature[node]], tree.weighted_n_node_samples
        if np.isnan(x):
            return sum(weight[child] / weight[node] * answer(row, child) for child in range(first, first + count))
        return answer(row, first + int(x if np.isnan(tree.threshold[node]) else x > tree.threshold[node]))

    np.testing.assert_allclose(model.predict_proba(X), [answer(row, 0) for row in values], atol=1e-12)
