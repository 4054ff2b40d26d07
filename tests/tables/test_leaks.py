"""A stored model holds no value of a column that it does not use, and no record of a training row's label."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

import jitree
from tests.support.everyone import answers, each_estimator, imputes, inside, make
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
    model = make(kind, n_estimators=2).fit(X, (X.x > 0).astype(int))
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
