"""Thresholds, reports, charts, files and exports agree on which of two classes is the positive one."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier

import jitree
from tests.explain.test_reasons import MODELS, applicants


def table(labels=("default", "repaid"), cut=1.5, seed=0):
    """Rows whose risk is above the cut have the first of these labels."""
    X, risk = applicants(seed)
    return X, np.where(risk > cut, *labels)


def drawn_class(model, X):
    return jitree.plot.partial_dependence(model, X[:50], "a").get_ylabel()


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("labels", [("default", "repaid"), ("late", "early"), (True, False), ("yes", "no")])
def test_a_threshold_is_on_the_class_that_f1_and_the_report_seek(kind, labels):
    fitted = MODELS[kind]().fit(*table(labels))
    X, y = table(labels, seed=1)
    for threshold in "f1", {labels[0]: 4}, 0.2:
        model = jitree.calibrate(fitted, X, y, threshold=threshold)
        probabilities = model.predict_proba(X)[:, model.classes_.tolist().index(labels[0])]
        assert model.positive_class_ == labels[0] and 0.1 < model.threshold_ < 0.6
        assert_array_equal(model.predict(X) == labels[0], probabilities >= model.threshold_)


def test_the_report_and_charts_keep_it_whatever_rows_they_are_given():
    model = jitree.calibrate(MODELS["forest"]().fit(*table()), *table(seed=1), threshold=0.2)
    X, y = table(cut=-1, seed=2)  # Most of these default.
    page = jitree.report(model, X, y)
    assert "flagged from this probability of default" in page and "0.2 in use" in page
    assert "default is named from a probability of 0.2" in page
    assert "default" in drawn_class(model, X)


def test_a_row_at_the_threshold_is_positive_in_every_form(tmp_path):
    X, y = table(seed=1)
    forest = jitree.RandomForestClassifier(4, max_depth=4, voting="hard", random_state=0).fit(*table())
    model = jitree.calibrate(forest, X, y, method=None, threshold=0.25)
    probabilities = model.predict_proba(X)[:, 0]
    expected = np.where(probabilities >= 0.25, "default", "repaid")
    assert (probabilities == 0.25).any()
    assert_array_equal(model.predict(X), expected)
    assert_array_equal([model.predict_one(row) for row in X.to_dict("records")], expected)
    jitree.save(model, tmp_path / "model")
    assert_array_equal(jitree.load(tmp_path / "model").predict(X), expected)
    database = sqlite3.connect(":memory:")
    X.to_sql("loans", database, index=False)
    assert_array_equal(pd.read_sql(jitree.export_sql(model, "loans"), database)["prediction"], expected)
    database.close()
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(jitree.export_onnx(model).SerializeToString())
    feed = {each.name: X[[each.name]].to_numpy() if each.name in X else X.to_numpy() for each in session.get_inputs()}
    assert_array_equal(session.run(None, feed)[0], expected)


@pytest.mark.parametrize(("labels", "cut"), [((0, 1), 2), (("no", "yes"), 2), (("cat", "dog"), 0.25)])
def test_a_number_that_could_be_for_either_class_is_refused(labels, cut):
    fitted = MODELS["tree"]().fit(*table(labels, cut))
    X, y = table(labels, cut, seed=1)
    with pytest.raises(ValueError, match="Say which with positive_class"):
        jitree.calibrate(fitted, X, y, threshold=0.3)
    for code, label in enumerate(labels):
        model = jitree.calibrate(fitted, X, y, threshold=0.3, positive_class=label)
        assert_array_equal(model.predict(X) == label, model.predict_proba(X)[:, code] >= 0.3)
        assert drawn_class(model, X).endswith(str(label))
    with pytest.raises(ValueError, match="positive_class must be one of two classes"):
        jitree.calibrate(fitted, X, y, positive_class="other")


@pytest.mark.parametrize("labels", [("default", "repaid"), ("late", "early")])
def test_weighted_and_imported_models_have_the_same(labels):
    X, y = table(labels)
    forest = jitree.RandomForestClassifier(5, class_weight="balanced", random_state=0)
    for model in forest.fit(X, y), jitree.from_sklearn(RandomForestClassifier(5, random_state=0).fit(X, y)):
        assert jitree.calibrate(model, *table(labels, seed=1), threshold=0.2).positive_class_ == labels[0]
