"""The criteria's records. Each is fitted on every path and checked by a slow twin, so adding one tests it."""

import pickle
from dataclasses import replace
from itertools import combinations
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jitree
from jitree import criteria
from tests.kernels.binary.plain_losses import RECORDS, centre, gain, loss, name_of

N_ROWS = 40
every_record = pytest.mark.parametrize("criterion", RECORDS, ids=name_of)


def test_the_literals_are_the_records_names_and_aliases():
    for literal, classifies in (criteria.ClassCriterionName, True), (criteria.RegressionCriterionName, False):
        names = [
            name for record in RECORDS if record.classifies == classifies for name in (record.name, *record.aliases)
        ]
        assert sorted(get_args(literal)) == sorted(names)
        assert all(name in (criteria.criterion_named(name).name, *criteria.CRITERIA[name].aliases) for name in names)


@pytest.mark.parametrize("name", ["Gini", "", None, 0, ["gini"]])
def test_an_unknown_name_raises(name):
    with pytest.raises(ValueError, match="criterion must be one of 'gini'"):
        criteria.criterion_named(name)


@pytest.mark.parametrize(
    "change", [{"formula": 99}, {"centre": "median"}, {"formula": criteria.ABSOLUTE_ERROR.formula}]
)
def test_a_record_that_the_kernels_cannot_score_raises(change):
    with pytest.raises(ValueError, match="no formula"):
        replace(criteria.POISSON, **change)


@every_record
def test_a_record_is_pickled_by_name(criterion):
    assert pickle.loads(pickle.dumps(criterion)) is criterion


def problem(rng, criterion, n_classes=3, n_outputs=1):
    """Three columns, half of whose values are zero; targets above zero; and weights."""
    X = rng.normal(size=(N_ROWS, 3)) * (rng.random((N_ROWS, 3)) < [1, 0.5, 0.5])
    y = np.exp(X @ rng.uniform(0.3, 1, (3, n_outputs)) + rng.normal(size=(N_ROWS, n_outputs)) / 2)
    y = y.argsort(axis=0).argsort(axis=0) * n_classes // N_ROWS if criterion.classifies else y
    return X, y.squeeze(), rng.uniform(0.2, 2, N_ROWS)


def tree(criterion, family="DecisionTree", **parameters):
    kind = getattr(jitree, family + ("Classifier" if criterion.classifies else "Regressor"))
    return kind(criterion=criterion.name, **{"max_depth": 3, "random_state": 0} | parameters)


def cuts(x):
    return [x <= value for value in np.unique(x)[:-1]]


def subsets(x, most=9):
    values = np.unique(x)
    return [np.isin(x, left) for size in range(1, min(most + 1, len(values))) for left in combinations(values, size)]


def check(model, criterion, X, y, weights, splits):
    """Every node has the record's impurity, and gains no less than the best of `splits(rows)`."""
    reached = model.fit(X, y, weights).decision_path(X).toarray().T > 0
    fitted = model.tree_
    assert fitted.node_count > 1
    for node, rows in enumerate(reached):
        own = criterion, y[rows], weights[rows]
        assert fitted.impurity[node] * weights[rows].sum() == pytest.approx(loss(*own), abs=1e-9)
        if fitted.feature[node] >= 0:
            best = max(gain(*own, left) for left in splits(rows))
            assert gain(*own, reached[fitted.children_left[node], rows]) >= best - 1e-9


@every_record
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("path", ["dense", "sparse", "oblique"])
def test_cuts(rng, criterion, n_outputs, path):
    X, y, weights = problem(rng, criterion, n_outputs=n_outputs)
    model = tree(criterion, "ObliqueTree" if path == "oblique" else "DecisionTree")
    table = sparse.csr_array(X) if path == "sparse" else X
    check(model, criterion, table, y, weights, lambda rows: [left for x in X[rows].T for left in cuts(x)])


@every_record
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("split", ["subset", "one_vs_rest"])
def test_categories(rng, criterion, n_outputs, split):
    X, y, weights = problem(rng, criterion, n_outputs=n_outputs)
    codes = rng.permutation(6)[X[:, 0].argsort().argsort() * 6 // N_ROWS]
    # No search is sure to find the best subset for several medians.
    is_exact = split == "one_vs_rest" or criterion.centre != "median" or n_outputs == 1

    def splits(rows):
        found = subsets(codes[rows], 1 if split == "one_vs_rest" else 5)
        return found if is_exact else [min(found, key=lambda left: gain(criterion, y[rows], weights[rows], left))]

    check(
        tree(criterion, categorical_split=split),
        criterion,
        pd.DataFrame({"c": pd.Categorical(codes)}),
        y,
        weights,
        splits,
    )


@every_record
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_monotonic_constraints(rng, criterion, layout):
    X, y, weights = problem(rng, criterion, n_classes=2)
    directions = [1, -1, -1]

    def rise(left):
        return centre(criterion, y[~left], weights[~left]) - centre(criterion, y[left], weights[left])

    allowed = [left for x, sign in zip(X.T, directions, strict=True) for left in cuts(x) if sign * rise(left) >= 0]
    check(tree(criterion, max_depth=1, monotonic_cst=directions), criterion, layout(X), y, weights, lambda _: allowed)
    model = tree(criterion, max_depth=None, monotonic_cst=directions).fit(layout(X), y, weights)
    answer = getattr(model, "predict_proba", model.predict)
    moved = X + rng.exponential(size=X.shape) * directions
    assert ((answer(moved) - answer(X)).reshape(N_ROWS, -1)[:, -1] >= 0).all()


@every_record
def test_surrogates(rng, criterion):
    """The split is the best among the rows that have its value."""
    X, y, weights = problem(rng, criterion)
    X[rng.random(X.shape) < 0.2] = np.nan
    fitted = tree(criterion, max_depth=1, missing="surrogate").fit(X, y, weights).tree_
    known = ~np.isnan(X.T)
    gains = [
        gain(criterion, y[rows], weights[rows], left)
        for x, rows in zip(X.T, known, strict=True)
        for left in cuts(x[rows])
    ]
    x = X[:, fitted.feature[0]]
    rows = known[fitted.feature[0]]
    assert gain(criterion, y[rows], weights[rows], x[rows] <= fitted.threshold[0]) == pytest.approx(max(gains))


@pytest.mark.parametrize("criterion", [record for record in RECORDS if not record.classifies], ids=name_of)
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_the_scale_of_targets(rng, criterion, scale):
    X, y, weights = problem(rng, criterion)
    plain, scaled = (
        tree(criterion, min_impurity_decrease=0.01 * c**criterion.scale_power).fit(X, y * c, weights).tree_
        for c in (1.0, scale)
    )
    np.testing.assert_array_equal(scaled.threshold, plain.threshold)
    np.testing.assert_allclose(scaled.impurity / scale**criterion.scale_power, plain.impurity, atol=1e-12)
