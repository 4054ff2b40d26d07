"""A printed cut sends the training rows where the tree sends them, and is no longer than that takes."""

import html
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, tree

import jitree
from jitree.export.conditions import readable
from jitree.model import notes
from jitree.model.digits import rounding_error
from tests.support.everyone import make

LONGITUDES = (151.20929 + 1e-5 * np.arange(16)).round(5)
COLUMNS = {
    "longitudes": lambda rng: LONGITUDES.repeat(4),
    "float32": lambda rng: LONGITUDES.repeat(4).astype(np.float32),
    "crowded": lambda rng: -33.8 + 1e-4 * rng.normal(size=64),
    "seconds": lambda rng: 1.7e9 + rng.integers(0, 50, 64) / 1000,
    "tiny": lambda rng: 1e-30 * (1 + 1e-8 * rng.normal(size=64)),
    "huge": lambda rng: 1.7e18 + 256.0 * rng.integers(0, 30, 64),
    "plain": lambda rng: rng.normal(size=64),
}
VIEWS = {
    "text": lambda model: re.findall(r"x <= (\S+)", jitree.export_text(model, max_depth=None)),
    "dot": lambda model: re.findall(r"x <= ([^\\]+)", jitree.export_graphviz(model)),
    "svg": lambda model: re.findall(r">≤ (.*?)<", html.unescape(jitree.export_svg(model, max_depth=99))),
}


def cuts_and_rows(model, x):
    """Each cut's threshold and the values that reach it, depth first."""
    nodes = model.tree_
    pending = [(0, np.asarray(x, np.float64))]
    while pending:
        node, values = pending.pop()
        if nodes.feature[node] >= 0:
            yield nodes.threshold[node], values
            left = values <= nodes.threshold[node]
            pending += [(nodes.children_right[node], values[~left]), (nodes.children_left[node], values[left])]


def assert_views_part_the_rows(model, x):
    for name, view in VIEWS.items():
        for text, (threshold, values) in zip(view(model), cuts_and_rows(model, x), strict=True):
            assert np.array_equal(values <= float(text), values <= threshold), (name, text, threshold)
    ends = model.apply(pd.DataFrame({"x": x}))
    x = np.asarray(x, np.float64)
    for rule in jitree.export_rules(model).itertuples() if model.get_depth() else ():
        assert [eval(rule.conditions, {"x": value}) for value in x] == list(ends == rule.node), rule.conditions


def without_notes(model):
    """As an earlier release stored it."""
    state = model.__getstate__()
    old = type(model)()
    del state["attributes"]["_notes_"]
    old.__setstate__(state)
    return old


def test_longitudes_get_the_fewest_digits_that_part_them():
    model = jitree.DecisionTreeClassifier().fit(pd.DataFrame({"x": LONGITUDES}), LONGITUDES > 151.209365)
    assert [view(model) for view in VIEWS.values()] == [["151.20936"]] * 3
    assert "x <= 151.21\n" in jitree.export_text(model, decimals=2)
    assert "x <= 151.2\\n" in jitree.export_graphviz(model, precision=1)


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("kind", ["DecisionTreeRegressor", "ExtraTreeClassifier", "C45Classifier"])
def test_every_cut_parts_its_rows(kind, column, rng, tmp_path):
    x = COLUMNS[column](rng)
    model = make(kind, pruning=None).fit(pd.DataFrame({"x": x}), x.argsort().argsort() // 8 % 3)
    jitree.save(model, tmp_path / "model")
    for own in (model, without_notes(model)):
        assert_views_part_the_rows(own, x)
    for restored in (jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert jitree.export_text(restored) == jitree.export_text(model)


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("kind", ["RandomForestRegressor", "ExtraTreesRegressor"])
def test_a_forests_trees_part_their_rows_whether_or_not_they_were_checked(kind, column, rng, monkeypatch):
    monkeypatch.setattr("jitree.model.notes._MOST_NODES", 0)
    x = COLUMNS[column](rng)
    for member in make(kind, n_estimators=2, bootstrap=False).fit(pd.DataFrame({"x": x}), rng.normal(size=len(x))):
        assert_views_part_the_rows(member, x)


@pytest.mark.parametrize("column", ["longitudes", "float32", "plain"])
def test_an_imported_tree_parts_its_rows(column, rng):
    x = COLUMNS[column](rng)
    original = tree.DecisionTreeRegressor(random_state=0).fit(pd.DataFrame({"x": x}), rng.normal(size=len(x)))
    assert_views_part_the_rows(jitree.from_sklearn(original), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_diabetes])
@pytest.mark.parametrize("kind", ["DecisionTreeRegressor", "RandomForestRegressor", "ExtraTreesRegressor"])
def test_ordinary_trees_keep_six_digits(kind, load, dtype):
    X, y = load(return_X_y=True)
    model = make(kind, max_depth=6).fit(X.astype(dtype), y)
    model = getattr(model, "estimators_", [model])[-1]
    printed = re.findall(r"<= (\S+)", jitree.export_text(model))
    cuts = model.tree_.threshold[model.tree_.feature >= 0]
    assert sorted(map(float, printed)) == pytest.approx(np.sort(cuts), rel=1e-5)
    assert all(text == readable(float(text), 2) for text in printed)
    assert load is datasets.load_diabetes or set(printed) == {readable(cut, 2) for cut in cuts}  # it has rows at cuts


def test_surrogates_sparse_tables_and_the_pruning_log():
    X = pd.DataFrame({"z": np.arange(16.0), "x": LONGITUDES})
    y = np.arange(16) > 7
    assert "(if missing: x <= 151.20936" in jitree.export_text(make("surrogate tree").fit(X, y))
    assert "<= 151.20936\n" in jitree.export_text(make("DecisionTreeClassifier").fit(sparse.csr_array(X[["x"]]), y))
    x = np.arange(16) / 3  # C4.5 cuts at 7/3 itself, which 15 digits round down
    (test,) = jitree.C45Classifier().fit(pd.DataFrame({"x": x}), y).pruning_log_["test"]
    assert np.array_equal(eval(test, {"x": x}), ~y)


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array, sparse.csc_array])
def test_many_rows_on_many_scales_are_parted(form, rng):
    X = (1 + 0.01 * rng.normal(size=(1500, 5))) * [1, -1e-7, 3e9, 2.0**-3, -1e200]
    model = make("ExtraTreeRegressor").fit(form(X), rng.normal(size=len(X)))
    printed = re.findall(r"feature_(\d) <= (\S+)", jitree.export_text(model, max_depth=None))
    exact = re.findall(r"feature_\d <= (\S+)", jitree.export_text(model, max_depth=None, decimals=30))
    assert len(printed) == len(X) - 1 and np.mean([len(text) for _, text in printed]) < 12
    for (column, text), threshold in zip(printed, exact, strict=True):
        assert np.array_equal(X[:, int(column)] <= float(text), X[:, int(column)] <= float(threshold))


@pytest.mark.parametrize("n_threads", [1, 2, 4])
def test_the_values_beside_each_cut_are_found_however_the_columns_are_shared(n_threads, rng):
    X = (1 + 0.03 * rng.random((60_000, 5))) * [1, -1, 1e-300, -7e5, 0.98]
    cuts = np.sort(X[:40] * (1 + 1e-9), axis=0).T
    found = notes._neighbours(X, np.repeat(np.arange(5), 40), cuts.ravel(), n_threads)
    for column, (values, thresholds) in enumerate(zip(np.sort(X, axis=0).T, cuts, strict=True)):
        expected = set()
        for cut in thresholds:
            distances = {near: abs(near - cut) for near in (*values[values <= cut][-1:], *values[values > cut][:1])}
            if min(distances.values()) <= rounding_error(cut):
                expected |= {near for near, distance in distances.items() if distance <= notes.REACH * abs(cut)}
        assert set(found[column]) == expected
