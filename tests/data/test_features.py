"""The feature map, tested with a made-up transform: a model that has it must equal one fitted on hand-made columns."""

import pickle
import sqlite3
from dataclasses import dataclass, replace

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitree
from jitree.data import features
from jitree.data.column import Column
from jitree.data.features import Feature, FeatureMap
from jitree.data.schema import Schema
from jitree.data.transforms import Transform
from jitree.estimators import base, isolation
from jitree.export.onnx import inputs as onnx_inputs
from jitree.export.sql import conditions
from tests.support.everyone import answers, each, inside, is_forest, make, regresses


@dataclass(frozen=True)
class Distance(Transform):
    """How far the first source is from the second, or from `centre`."""

    name = "distance"
    centre: float = 0.0

    def label(self, *names):
        return f"distance of {names[0]} from {names[1] if names[1:] else self.centre}"

    def column(self, *sources):
        return Column("")

    def apply(self, sources, *values):
        return np.abs(values[0] - (values[1] if values[1:] else self.centre))


@dataclass(frozen=True)
class Gap(Distance):
    name = "gap"
    source_kinds = (None, None)


# Of the inputs a, unused, b and kind: a gives two features, and shares a third with b.
CHOSEN = [Feature((0,)), Feature((0,), Distance(0.5)), Feature((3,)), Feature((0, 2), Gap())]
NAMES = ["a", "distance of a from 0.5", "kind", "distance of a from b"]
SHARES = np.array([[1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0.5, 0, 0.5, 0]])  # of each feature, for each input


def by_hand(X):
    columns = X["a"], (X["a"] - 0.5).abs(), X["kind"], (X["a"] - X["b"]).abs()
    return pd.DataFrame(dict(zip(NAMES, columns, strict=True)))


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "unused", "b"])
    return numbers.assign(kind=rng.choice(["x", "y", "z"], 300))


@pytest.fixture
def y(X):
    return by_hand(X).iloc[:, [1, 3]].sum(axis=1) + (X["kind"] == "y")


@pytest.fixture(autouse=True)
def made_up_transforms(monkeypatch):
    def choose(inputs):
        return FeatureMap(inputs, CHOSEN if "unused" in inputs.labels else None)

    def choose_for(table, *_):
        chosen = choose(table.features.inputs)
        return replace(table, features=chosen, X=chosen.apply(table.X))

    monkeypatch.setattr(base, "choose_features", choose_for)
    monkeypatch.setattr(isolation, "without_ignored", choose)
    for transform in Distance, Gap:
        monkeypatch.setitem(features.TRANSFORMS, transform.name, transform)


def twins(kind, X, y, **wishes):
    y = y if regresses(kind) else y > 2
    return make(kind, **wishes).fit(X, y), make(kind, **wishes).fit(by_hand(X), y)


def test_the_identity_map_copies_nothing():
    schema, table, identity = Schema(3), np.zeros((2, 3)), FeatureMap(Schema(3))
    assert FeatureMap(schema).schema is schema
    assert identity.apply(table) is identity.credit(table, axis=1) is table
    assert inside(jitree.DecisionTreeRegressor().fit(table, [0, 1])).encode(table) is table


@each()
def test_every_way_of_scoring_goes_through_the_map(kind, X, y, tmp_path):
    model, twin = twins(kind, X, y)
    expected = twin.predict(by_hand(X))
    assert_array_equal(answers(model, X), answers(twin, by_hand(X)))
    assert_array_equal([model.predict_one(row) for row in X[:5].to_dict("records")], expected[:5])
    jitree.save(model, tmp_path / "model")
    for restored in jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(restored.predict(X), expected)
    X.to_parquet(tmp_path / "rows")
    jitree.score_parquet(model, tmp_path / "rows", tmp_path / "scored")
    assert_array_equal(pd.read_parquet(tmp_path / "scored")["prediction"], expected)
    assert_array_equal(jitree.dask.predict(model, dd.from_pandas(X, 2)).compute(scheduler="sync"), expected)
    assert model.feature_names_in_.tolist() == list(X)


def test_isolation_validation_rows_and_intervals_go_through_the_map(X, y):
    forests = [jitree.IsolationForest(5, random_state=0).fit(table) for table in (X, by_hand(X))]
    assert_array_equal(forests[0].score_samples(X), forests[1].score_samples(by_hand(X)))
    intervals = []
    for table in X, by_hand(X):
        tree = jitree.DecisionTreeRegressor(pruning="reduced_error")
        tree.fit(table[:150], y[:150], X_val=table[150:], y_val=y[150:])
        intervals.append(jitree.calibrate(tree, table[150:], y[150:]).predict_interval(table))
    assert_array_equal(*intervals)


@each(among=["RandomForestClassifier", "BoostedTreesRegressor", "C45Classifier"])
def test_importances_and_shap_values_are_credited_to_the_inputs(kind, X, y):
    model, twin = twins(kind, X, y)
    assert_allclose(model.feature_importances_, twin.feature_importances_ @ SHARES)
    ours, theirs = jitree.shap_values(model, X), jitree.shap_values(twin, by_hand(X))
    assert_allclose(ours.values, np.einsum("rf...,fi->ri...", theirs.values, SHARES), atol=1e-12)
    assert (ours.feature_names, ours.data[:, 1].tolist()) == (list(X), X["unused"].tolist())
    pairs = jitree.shap_interactions(model, X[:5]).values
    assert_allclose(pairs.sum(axis=2), ours.values[:5], atol=1e-12)


@each(lambda kind: is_forest(kind) and kind.startswith("RandomForest"))
@pytest.mark.parametrize("by_tree", [True, False])
def test_shuffling_an_input_shuffles_all_its_features(kind, by_tree, X, y):
    model, twin = twins(kind, X, y, n_estimators=100)
    y, metric = (y, "squared_error") if regresses(kind) else (y > 2, "error" if by_tree else "brier")
    found = jitree.oob_importance(model, X, y, metric=metric)["mean"]
    assert found["unused"] == 0
    for name, own in {"a": [0, 1, 3], "b": [3], "kind": [2]}.items():
        group = {"group": [NAMES[position] for position in own]}
        expected = jitree.oob_importance(twin, by_hand(X), y, metric=metric, column_groups=group)["mean"]["group"]
        assert found[name] == pytest.approx(expected, rel=0.15)  # the two draw other shuffles


def test_setting_an_input_sets_all_its_features(X, y):
    model = twins("RandomForestRegressor", X, y)[0]
    curve = jitree.partial_dependence(model, X, "a", n_points=4)["prediction"]
    assert_allclose(curve, [model.predict(X.assign(a=value)).mean() for value in curve.index])


def test_tools_and_views_speak_of_inputs_and_name_the_features(X, y):
    forest, tree = twins("RandomForestRegressor", X, y)[0], twins("DecisionTreeRegressor", X, y)[0]
    selected = jitree.select_features(forest, X, y, n_repeats=19)["selected"]
    assert selected.to_dict() == {"a": True, "unused": False, "b": True, "kind": True}
    assert "distance of a from b <=" in jitree.export_text(tree)
    assert "distance of A from b <=" in jitree.export_text(tree, feature_names={"a": "A"})
    assert "distance of a from b" in jitree.export_svg(tree, highlight=X.iloc[0])
    assert list(jitree.explain_node(tree, X, y, node=0).index) == NAMES
    for model in forest, tree:
        assert "unused" in jitree.report(model, X, y)


def test_a_constraint_is_passed_down_or_refused(X, y):
    inputs = Schema(2)
    assert FeatureMap(inputs, [Feature((1,)), Feature((0,))]).directions(np.array([1, -1])).tolist() == [-1, 1]
    with pytest.raises(ValueError, match=r"constrains 'a', but its feature 'distance of a from 0\.5' does not keep"):
        jitree.DecisionTreeRegressor(monotonic_cst={"a": 1}).fit(X, y)


def test_exports_write_a_transform_or_refuse_it_by_name(X, y, monkeypatch):
    model = twins("DecisionTreeRegressor", X, y)[0]
    for export in lambda: jitree.export_sql(model, "rows"), lambda: jitree.export_onnx(model):
        with pytest.raises(ValueError, match=r"cannot express the feature 'distance of a from .*' of column 'a'"):
            export()
    with pytest.raises(ValueError, match=r"tests on 'distance of a from .*', which .* the column 'a'; fit on"):
        jitree.to_sklearn(model)

    def in_sql(transform, dialect, sources, cell, other=None):
        return f"ABS({cell} - {other or transform.centre})"

    def in_onnx(transform, graph, sources, tensor, other=None):
        return graph.add("Abs", graph.add("Sub", tensor, other or np.array(transform.centre)))

    for transform in Distance, Gap:
        monkeypatch.setitem(conditions.TRANSFORM_WRITERS, transform, in_sql)
        monkeypatch.setitem(onnx_inputs.TRANSFORM_WRITERS, transform, in_onnx)
    database = sqlite3.connect(":memory:")
    X.to_sql("rows", database, index=False)
    assert [row[-1] for row in database.execute(jitree.export_sql(model, "rows"))] == model.predict(X).tolist()
    database.close()
    session = onnxruntime.InferenceSession(jitree.export_onnx(model).SerializeToString())
    inputs = {name: X[[name]].to_numpy(object if name == "kind" else float) for name in X}
    assert_array_equal(session.run(None, inputs)[0], model.predict(X))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"sources": [4]}, "sources"), ({"sources": [0, 1]}, "sources"), ({"transform": "novelty"}, "is unknown")],
)
def test_a_damaged_map_is_refused(change, cause):
    state = FeatureMap(Schema(4), CHOSEN).to_state()
    with pytest.raises(ValueError, match=cause):
        FeatureMap.from_state(Schema(4), [state[0] | change])
