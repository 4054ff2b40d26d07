"""The out-of-bag kernels against loops over the forest's own trees."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier

import jitree
from jitree.explain import oob_permutation
from jitree.growing.seeds import draw_seeds
from tests.support.reference_metrics import REFERENCES

CASES = {
    "regression": ("RandomForestRegressor", {}),
    "two targets": ("ExtraTreesRegressor", {"bootstrap": True}),
    "classes": ("RandomForestClassifier", {"min_samples_leaf": 3}),
    "votes": ("RandomForestClassifier", {"min_samples_leaf": 3, "voting": "hard"}),
    "shared rows": ("RandomForestClassifier", {"algorithm": "c45"}),
    "surrogates": ("RandomForestRegressor", {"missing": "surrogate"}),
    "oblique": ("ObliqueForestClassifier", {}),
    "sparse": ("RandomForestClassifier", {}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 4)).round(1) * (rng.random((1100, 4)) < 0.7)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X))
    kind, parameters = CASES[request.param]
    y = np.digitize(y, [-1, 1]) if "Classifier" in kind else y
    y = np.column_stack([y, X[:, 3]]) if request.param == "two targets" else y
    if request.param != "sparse":
        X[rng.random(X.shape) < 0.1] = np.nan
    given = sparse.csc_array(X) if request.param == "sparse" else X
    forest = getattr(jitree, kind)(5, random_state=0, **parameters).fit(given, y)
    return forest, given, X, y, [np.setdiff1d(np.arange(len(y)), rows) for rows in forest.estimators_samples_]


def error(forest, answers, y):
    return np.mean(answers != y) if hasattr(forest, "classes_") else np.mean((answers - y) ** 2)


def below(seed, count, limit):
    """SplitMix64, as in kernels/random.py."""
    bits = (seed + (count + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return int(((bits ^ bits >> 31) >> 11) * 2.0**-53 * limit)


def test_importance_is_the_error_that_a_shuffled_column_adds(case):
    forest, given, X, y, left_out = case
    increases = np.empty((len(forest), X.shape[1]))
    for index, (tree, seed) in enumerate(zip(forest, draw_seeds(3, len(forest)).tolist(), strict=True)):
        rows = np.random.default_rng(seed).permutation(left_out[index])
        for column in range(X.shape[1]):
            shuffled = X[rows]
            shuffled[:, column] = np.roll(shuffled[:, column], -1 - below(seed, column, len(rows) - 1))
            before, after = (error(forest, tree.predict(table), y[rows]) for table in (X[rows], shuffled))
            increases[index, column] = after - before
    found = jitree.oob_importance(forest, given, y, metric="error" if is_classifier(forest) else None, random_state=3)
    np.testing.assert_allclose(found, np.column_stack([increases.mean(axis=0), increases.std(axis=0)]), atol=1e-12)


@pytest.mark.parametrize("metric", ["brier", "auc"])
def test_a_probability_metric_judges_all_the_trees_together(case, metric, monkeypatch):
    forest, given, X, y, left_out = case
    if not hasattr(forest, "classes_"):
        with pytest.raises(ValueError, match="metric of a regressor"):
            jitree.oob_importance(forest, given, y, metric=metric)
        return
    totals = np.zeros((5, len(y), 3))  # with each column shuffled, and then none
    counts = np.zeros(len(y))
    for tree, rows, seed in zip(forest, left_out, draw_seeds(3, len(forest)).tolist(), strict=True):
        donors = [below(seed, row, len(y)) for row in rows.tolist()]
        counts[rows] = counts[rows] + 1
        for column in range(5):
            answers = tree.predict_proba(np.where(np.arange(4) == column, X[donors], X[rows]))
            totals[column, rows] += np.eye(3)[answers.argmax(axis=1)] if forest.voting == "hard" else answers
    *after, before = (REFERENCES[metric](y[counts > 0], own[counts > 0] / counts[counts > 0, None]) for own in totals)
    monkeypatch.setattr(oob_permutation, "_MOST_SHIFTS", 10_000)  # three columns at a time
    found = jitree.oob_importance(forest, given, y, metric=metric, random_state=3)
    np.testing.assert_allclose(found["mean"], np.array(after) - before, atol=1e-12 if metric == "brier" else 1e-3)


def test_curve_is_the_error_of_the_first_trees(case):
    forest, given, X, y, left_out = case
    classifies = hasattr(forest, "classes_")
    totals = np.zeros((len(y), 3) if classifies else y.shape)
    counts = np.zeros(len(y))
    expected = []
    for tree, rows in zip(forest, left_out, strict=True):
        answers = tree.predict_proba(X[rows]) if classifies else tree.predict(X[rows])
        totals[rows] += np.eye(3)[answers.argmax(axis=1)] if getattr(forest, "voting", "") == "hard" else answers
        counts[rows] += 1
        means = (totals[counts > 0].T / counts[counts > 0]).T
        expected.append(error(forest, totals[counts > 0].argmax(axis=1) if classifies else means, y[counts > 0]))
    curve = jitree.oob_curve(forest, given, y)
    assert curve.index.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(curve, expected, atol=1e-12)
