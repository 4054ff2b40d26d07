"""The packed scorer's out-of-bag sums, against each tree's own answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitree
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.scorers import packed
from tests.support.random_tables import categories, target


@pytest.mark.parametrize(
    ("task", "n_outputs", "options"),
    [
        ("five classes", 1, {"min_samples_leaf": 3}),
        ("five classes", 1, {"voting": "hard", "min_samples_leaf": 3}),
        ("two classes", 2, {}),
        ("squared error", 2, {}),
        ("squared error", 1, {"missing": "surrogate"}),
    ],
)
@pytest.mark.parametrize("has_folds", [False, True])
def test_rows_are_scored_by_the_trees_that_left_them_out(rng, task, n_outputs, options, has_folds, monkeypatch):
    monkeypatch.setattr(packed, "_WALKS_PER_LAUNCH", 1)
    monkeypatch.setattr(packed.PackedScorer, "_rows_per_chunk", lambda *_: 77)
    X = categories(rng, 500, missing=0.1).assign(z=rng.normal(size=500))
    y = np.column_stack([target(rng, X, task) for _ in range(n_outputs)]).squeeze()
    kind = jitree.RandomForestClassifier if "classes" in task else jitree.RandomForestRegressor
    model = kind(12, random_state=0, **options).fit(X, y)._fitted()
    table = model.encode(X)
    codes = model.target.encode(y, 500)[:, :, None]
    truth = codes == np.arange(model.ensemble.shape[1]) if model.classifies else codes
    bags = OutOfBagRows(model, np.array_split(rng.permutation(500), 3) if has_folds else ())
    each = np.full((12, *truth.shape), np.nan)
    for tree, (rows, values) in enumerate(bags.answers(table)):
        each[tree, rows] = values
    values, counts = bags.mean(table)
    assert_array_equal(counts, np.isfinite(each[:, :, 0, 0]).sum(axis=0))
    errors, excesses, is_known = bags.squared_errors(table, truth, 100)
    each = each[:, is_known]
    counts = counts[is_known]
    assert_allclose(values[is_known], np.nanmean(each, axis=0), atol=1e-12)
    assert_allclose(errors[is_known], np.square(values - truth)[is_known].sum(axis=(1, 2)), atol=1e-12)
    variances = np.nanvar(each, axis=0, ddof=1).sum(axis=(1, 2))
    assert_allclose(excesses[is_known], variances * (1 / counts - 1 / 100), atol=1e-10)
