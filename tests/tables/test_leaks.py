"""A stored model holds no value of a column that it does not use, and no record of a training row's label."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

import jitree
from tests.support.everyone import answers, as_target, each_estimator, imputes, inside, make
from tests.tables.support import NO_WARNINGS

pytestmark = NO_WARNINGS
N_ROWS = 500


def stored_bytes(model, path):
    """Return the model's file and pickle, with the file's members unpacked if it is an archive."""
    jitree.save(model, path)
    found = path.read_bytes() + pickle.dumps(model)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            found += b"".join(map(archive.read, archive.namelist()))
    return found


@each_estimator()
def test_addresses_are_not_stored(kind, rng, tmp_path):
    X = pd.DataFrame({"x": rng.normal(size=N_ROWS), "email": [f"user{n}@example.org" for n in range(N_ROWS)]})
    X["plan"] = np.where(X.x > 0, "premium", "basic")
    model = make(kind, n_estimators=2).fit(X, as_target(kind, (X.x > 0).astype(int)))
    assert b"example.org" not in stored_bytes(model, tmp_path / "model")
    if not imputes(kind):
        assert (answers(jitree.load(tmp_path / "model"), X.drop(columns="email")) == answers(model, X)).all()


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "C45Classifier", "BoostedTreesClassifier"])
def test_only_the_categories_that_a_tree_tests_are_stored(kind, rng, tmp_path):
    X = pd.DataFrame({"plan": rng.choice(["premium", "basic"], N_ROWS), "doctor": rng.choice(["Ann", "Bob"], N_ROWS)})
    X["doctor"] += " Secret"
    model = make(kind, max_depth=1, max_features=None).fit(X, X.plan == "basic")
    stored = stored_bytes(model, tmp_path / "model")
    assert b"premium" in stored and b"Secret" not in stored
    assert "no tree tests it" in model.columns_.loc["doctor", "reason"]
    assert (model.predict(X.assign(doctor="someone new")) == model.predict(X[["plan"]])).all()


def test_the_record_of_the_training_rows_is_the_same_whatever_their_labels(rng):
    X = rng.normal(size=(N_ROWS, 3))
    forests = [jitree.RandomForestClassifier(3, random_state=0).fit(X, rng.integers(0, 2, N_ROWS)) for _ in range(2)]
    first, second = (inside(forest).notes.fingerprint.hashes for forest in forests)
    assert len(first) > 0 and (first == second).all()


def arrays_in(value):
    """Yield every array in a pickle's state."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part)


def assert_no_array_follows(targets, model):
    for array in arrays_in(model.__getstate__()):
        if array.size == len(targets) and array.dtype.kind in "fiu" and np.ptp(array):
            assert abs(np.corrcoef(array.ravel(), targets)[0, 1]) < 0.2


@pytest.mark.parametrize("drawing", ["plain", "groups", "without replacement", "copies"])
@pytest.mark.parametrize("weighing", ["balanced", "dict", "both", "by hand", "a class of no weight"])
def test_a_forest_stores_no_weights_that_tell_the_classes(weighing, drawing, rng, tmp_path):
    rows = rng.integers(0, 300, N_ROWS) if drawing == "copies" else np.arange(N_ROWS)
    X = rng.normal(size=(N_ROWS, 3))[rows]
    y = np.digitize(X[:, 0], [0.5, 1.2])
    class_weight = {"dict": {1: 2, 2: 3}, "by hand": None, "a class of no weight": {0: 0}}.get(weighing, "balanced")
    is_plain = weighing in ("balanced", "dict")
    weights = None if is_plain else 1.0 + y if weighing == "by hand" else rng.integers(0, 4, N_ROWS)
    forest = jitree.RandomForestClassifier(6, class_weight=class_weight, random_state=0)
    forest.set_params(replace=drawing != "without replacement")
    forest.fit(X, y, weights, groups=rng.integers(0, 99, N_ROWS) if drawing == "groups" else None)
    assert_no_array_follows(y, forest)

    jitree.save(forest, tmp_path / "model")
    for restored in jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(forest)))):
        is_drawn_evenly = drawing in ("groups", "without replacement") and weighing != "a class of no weight"
        assert hasattr(restored, "estimators_samples_") == is_drawn_evenly
        pd.testing.assert_series_equal(jitree.oob_curve(restored, X, y), jitree.oob_curve(forest, X, y))


def test_a_stored_balanced_forest_can_be_continued(rng):
    X = rng.normal(size=(N_ROWS, 3))
    whole = jitree.RandomForestClassifier(40, class_weight="balanced", oob_score=True, random_state=0)
    part = clone(whole).set_params(n_estimators=30, warm_start=True).fit(X, X[:, 0] > 0.2)
    continued = pickle.loads(pickle.dumps(part)).set_params(n_estimators=40).fit(X, X[:, 0] > 0.2)
    assert continued.oob_score_ == whole.fit(X, X[:, 0] > 0.2).oob_score_


def test_an_imported_forest_stores_no_class_weights(rng):
    X = rng.normal(size=(N_ROWS, 3))
    y = X[:, 0] > 1
    assert_no_array_follows(y, jitree.from_sklearn(RandomForestClassifier(3, class_weight="balanced").fit(X, y)))


@pytest.mark.parametrize("quantiles", [False, True])
def test_a_regression_forest_stores_nothing_in_the_order_of_its_targets(quantiles, rng):
    X = rng.normal(size=(N_ROWS, 3))
    y = rng.lognormal(X[:, 0])
    weights = rng.random(N_ROWS) if quantiles else y
    forest = jitree.RandomForestRegressor(6, quantiles=quantiles, random_state=0).fit(X, y, weights)
    assert_no_array_follows(y, forest)
    assert_no_array_follows(weights, forest)  # A row's weight would lead to the target that is kept beside it.
    restored = pickle.loads(pickle.dumps(forest))
    pd.testing.assert_series_equal(jitree.oob_curve(restored, X, y), jitree.oob_curve(forest, X, y))
