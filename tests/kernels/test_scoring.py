"""The batch scorer gives the bits of the general walker, which takes one row at a time through the published tree."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import jitree
from jitree.model.scorers.packed import PackedScorer
from jitree.model.scorers.shallow import ShallowTreeScorer
from tests.support.everyone import inside

EDGES = [0.0, -0.0, np.inf, -np.inf, 1e300, -1e300, 1e-320, -1e-320, 3.4028235e38, 1.7e9, 1.7e9 + 1, 0.1, 0.2, 0.3]


def random_table(rng, n_rows, n_columns, missing, n_levels):
    kinds = [
        lambda: rng.normal(size=n_rows),
        lambda: rng.choice(EDGES, n_rows),
        lambda: 1 + rng.integers(0, 40, n_rows) * 2.0**-26,
        lambda: -1 - rng.integers(0, 40, n_rows) * 2.0**-26,
        lambda: rng.integers(-3, 4, n_rows).astype(float),
    ]
    X = np.column_stack([kinds[column % len(kinds)]() for column in range(n_columns)])
    for column, levels in enumerate(n_levels[:n_columns]):
        X[:, column] = rng.permutation(n_rows) % levels
    X[rng.random(X.shape) < missing] = np.nan
    return X


def layouts(X):
    by_row = np.ascontiguousarray(X)
    by_column = np.asfortranarray(X)
    spaced = np.repeat(X, 2, axis=1)[:, ::2]
    return [by_row, by_column, by_row[::3], by_column[::3], spaced, np.broadcast_to(X[0], X.shape)]


@pytest.mark.filterwarnings("ignore:Categories unseen")
@pytest.mark.parametrize("seed", range(48))
def test_packed_scorer_equals_the_walker(seed):
    rng = np.random.default_rng(seed)
    n_columns = rng.choice([1, 5, 7, 8, 15, 16, 33])
    n_levels = [(), (2, 32, 33), (5, 90), (350,)][seed // 2 % 4]
    X = random_table(rng, 700, n_columns, rng.choice([0, 0.2]), n_levels)
    y = rng.integers(0, rng.choice([2, 3, 20]), (700, 1 + (seed % 8 > 5))).squeeze()
    options = {"min_samples_leaf": rng.choice([1, 4]), "categorical_features": list(range(len(n_levels[:n_columns])))}
    if seed % 2:
        model = jitree.RandomForestClassifier(9, voting=rng.choice(["soft", "hard"]), **options)
    else:
        model = jitree.RandomForestRegressor(5, **options)
    model.set_params(random_state=seed).fit(X, y)
    ensemble = inside(model).ensemble
    assert isinstance(ensemble.scorer(X, adds=False), PackedScorer)

    rows = np.vstack([random_table(rng, 300, n_columns, rng.choice([0, 0.1]), n_levels), X[:101]])
    tree = model.estimators_[0].tree_
    for row, node in zip(rows, np.flatnonzero((tree.feature >= 0) & ~np.isnan(tree.threshold)), strict=False):
        row[tree.feature[node]] = np.nextafter(
            tree.threshold[node], rng.choice([-np.inf, tree.threshold[node], np.inf])
        )
    encoded = inside(model).encode(rows)
    slow = ensemble.rowwise
    with np.errstate(over="ignore"):
        singles = encoded.astype(np.float32)
    for table in layouts(encoded) + layouts(singles):
        expected = slow.sums(table, 7, 1, 0)
        np.testing.assert_array_equal(ensemble.scorer(table).sums(table, 7, 2, 0), expected)
        np.testing.assert_array_equal(inside(model).ends(table), slow.ends(table, 1, 0))
        if seed % 2:
            np.testing.assert_array_equal(inside(model).predicted_classes(table), expected.argmax(axis=2))
    np.testing.assert_array_equal([model.predict_one(row) for row in rows[:40]], model.predict(rows[:40]))


@pytest.mark.filterwarnings("ignore:Categories unseen")
@pytest.mark.parametrize("seed", range(12))
def test_shallow_scorer_equals_the_walker(seed):
    rng = np.random.default_rng(seed)
    n_columns = rng.choice([1, 5, 9])
    n_levels = [(), (2, 32, 33), (5, 90), (350,)][seed % 4]
    X = random_table(rng, 1500, n_columns, rng.choice([0, 0.2]), n_levels)
    n_leaves = [2, 31, 256, 300][seed // 3]
    listed = list(range(len(n_levels[:n_columns])))
    model = jitree.BoostedTreesClassifier(n_estimators=12, max_leaf_nodes=n_leaves, categorical_features=listed)
    model.set_params(random_state=seed, max_samples=1.0).fit(X, rng.integers(0, 2 + seed % 2, 1500))
    rows = np.vstack([random_table(rng, 500, n_columns, rng.choice([0, 0.1]), n_levels), X[:101]])
    tree = model[0].tree_
    ensemble = inside(model).ensemble
    for row, node in zip(rows, np.flatnonzero((tree.feature >= 0) & ~np.isnan(tree.threshold)), strict=False):
        cut = tree.threshold[node]
        row[tree.feature[node]] = np.nextafter(cut, rng.choice([-np.inf, cut, np.inf]))
    encoded = inside(model).encode(rows)
    with np.errstate(over="ignore"):
        singles = encoded.astype(np.float32)
    assert isinstance(ensemble.scorer(encoded), ShallowTreeScorer)
    for table in layouts(encoded) + layouts(singles):
        sums = np.column_stack([part.rowwise.sums(table, 1, 1, 0)[:, 0, 0] for part in ensemble.parts])
        np.testing.assert_array_equal(ensemble.scorer(table).sums(table, 1, 2, 0)[:, 0], sums)
        np.testing.assert_array_equal(inside(model).ends(table), ensemble.rowwise.ends(table, 1, 0))
    np.testing.assert_array_equal([model.predict_proba_one(row) for row in rows[:40]], model.predict_proba(rows[:40]))


@pytest.mark.parametrize("order", "CF")
def test_chunks_with_and_without_missing_values_on_several_threads(order):
    rng = np.random.default_rng(0)
    X = np.asarray(1 + rng.integers(-40, 40, (30_000, 60)) * 2.0**-26, order=order)
    y = (X[:, :3].sum(axis=1) > 3).astype(int)
    X[[5, 20_000, 29_999], :3] = np.nan
    model = jitree.RandomForestClassifier(40, random_state=0).fit(X[:300], y[:300])
    expected = inside(model).ensemble.rowwise.sums(X, 40, 1, 0)[:, 0]
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    np.testing.assert_array_equal(model.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize("kind", ["RandomForestClassifier", "DecisionTreeClassifier", "C45Classifier"])
def test_one_row_as_a_dict_equals_the_batch(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=200), "colour": rng.choice(["red", "green", "blue", None], 200)})
    y = np.where((X["size"] > 0) ^ (X["colour"] == "red"), "yes", "no")
    model = getattr(jitree, kind)().fit(X, y)
    rows = [{name: value for name, value in row.items() if pd.notna(value)} for row in X.to_dict("records")]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(model.predict_one, rows)) == model.predict(X).tolist()
        np.testing.assert_array_equal(list(threads.map(model.predict_proba_one, rows)), model.predict_proba(X))
