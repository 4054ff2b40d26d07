import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.datasets import load_iris

import jitree
from tests.support.calendars import FEATURES, ZONES, fitted_on, hard_dates, orders
from tests.support.everyone import inside
from tests.support.shipped import EXTREMES, KINDS, answers, fitted, hard_rows
from tests.support.tables import table

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
REFUSED = {"surrogate": "surrogate", "oblique": "oblique", "id3": "ID3", "c45": "C4.5", "two": "several outputs"}
needs_quick_sets = pytest.mark.skipif(
    tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 23),
    reason="older runtimes copy a subtree for each category that leads to it",
)


def as_input(cells, kind):
    if kind == "tensor(string)":
        return cells.to_numpy(object, na_value="")[:, None]
    if cells.dtype.kind == "M":
        cells = cells - pd.Timestamp(0, tz=cells.dt.tz)
    return (cells / pd.Timedelta(1, "s") if cells.dtype.kind == "m" else cells.astype(float)).to_numpy()[:, None]


def assert_agrees(model, X):
    exported = jitree.export_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    if isinstance(X, pd.DataFrame):
        inputs = {each.name: as_input(X[each.name], each.type) for each in session.get_inputs()}
    else:
        inputs = {"X": X}
    if is_classifier(model):
        assert_array_equal(session.run(["prediction"], inputs)[0], model.predict(X))
    found = session.run(["probabilities" if is_classifier(model) else "prediction"], inputs)[0]
    is_near = bool((curves := inside(model).calibrators) or inside(model).is_boosted)
    assert_allclose(found, answers(model, X), 1e-13 * is_near, 1e-14 * bool(curves), strict=True)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_agrees_or_is_refused_by_name(kind):
    model = fitted(kind)
    if cause := REFUSED.get(kind.split()[0]):
        with pytest.raises(ValueError, match=cause):
            jitree.export_onnx(model)
    else:
        assert_agrees(model, hard_rows(model))


def test_roots_with_a_leaf_on_one_side():
    X, y = load_iris(return_X_y=True)
    assert_agrees(jitree.RandomForestClassifier(100, random_state=0).fit(X, y), X)


@pytest.mark.parametrize("y", [[0, 5, 6], [5, 6, 0], [0, 0, 1]])
def test_such_roots_among_trees_of_one_leaf(y):
    X = np.arange(3.0)[:, None]
    assert_agrees(jitree.DecisionTreeRegressor().fit(X, y), X)
    assert_agrees(jitree.RandomForestRegressor(60, random_state=0).fit(X, y), X)


@pytest.mark.parametrize("n_classes", [2, 200])
def test_a_model_too_large_for_a_file_is_refused(n_classes, rng, monkeypatch):
    X = rng.random((3000, 3))
    y = rng.integers(n_classes, size=3000)
    model = jitree.RandomForestClassifier(5, min_samples_leaf=2, random_state=0).fit(X, y)
    size = jitree.export_onnx(model).ByteSize()
    monkeypatch.setattr("jitree.export.onnx.model._MAX_BYTES", size * 3 // 2)
    assert jitree.export_onnx(model).ByteSize() == size
    monkeypatch.setattr("jitree.export.onnx.model._MAX_BYTES", size - 1)
    with pytest.raises(ValueError, match=f"leaves of {n_classes} values each, which exceed ONNX's limit of 2 GB"):
        jitree.export_onnx(model)


@needs_quick_sets
@pytest.mark.parametrize("name", ["adult", "flights"])
def test_full_depth_forests_on_real_tables(name):
    X, y = table(name)
    kind = jitree.RandomForestRegressor if y.dtype.kind in "if" else jitree.RandomForestClassifier
    assert_agrees(kind(6, random_state=0).fit(X[:8000], y[:8000]), X[8000:16_000])


@needs_quick_sets
def test_sets_on_either_side_of_the_runtimes_bit_masks():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {f"of {n}": np.char.add("c", rng.integers(n, size=3000).astype(str)) for n in (2, 31, 32, 33, 63, 64, 65, 300)}
    )
    X = X.mask(rng.random(X.shape) < 0.05)
    model = jitree.RandomForestRegressor(4, max_features=2, random_state=0).fit(X[:1500], rng.random(1500))
    assert_agrees(model, X)


@pytest.mark.parametrize(
    "values",
    [
        *EXTREMES,
        pd.to_timedelta([1, 2, 3, None], "ms"),
        pd.date_range("2020", periods=4, freq="us", tz="Asia/Tokyo"),
    ],
)
def test_extreme_values_and_times(values):
    X = pd.DataFrame({"v4": values, "v5": pd.Series([None] * len(values), dtype="category")})
    assert_agrees(jitree.DecisionTreeRegressor().fit(X, np.arange(len(X))), X)


@pytest.mark.parametrize("categorical", [None, [1]])
@pytest.mark.parametrize(
    "y", [[1, 1, 1, 1], [True, False, True, True], [-3, 10, 2, 2], [[1, 2], [3, 4], [5, 6], [7, 8]]]
)
def test_arrays_labels_and_trees_of_one_leaf(y, categorical):
    X = np.array([[0.5, 7], [np.nan, 9], [1, 7], [2, 8]])
    kind = jitree.RandomForestRegressor if np.ndim(y) == 2 else jitree.RandomForestClassifier
    assert_agrees(kind(12, categorical_features=categorical, random_state=0).fit(X, y), np.vstack([X, X + 1]))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"x": [4, "four"]}, "categories of column 'x'"),
        ({"x": pd.Categorical([" ", "a"], ordered=True)}, "'x' has the category ''"),
        ({"x": pd.Categorical([2**60, 2**60 + 1])}, "double cannot hold"),
        ({"prediction": [1, 2]}, "cannot be named 'prediction'"),
    ],
)
def test_refusals_name_the_cause(columns, cause):
    with pytest.raises(ValueError, match=cause):
        jitree.export_onnx(jitree.DecisionTreeRegressor().fit(pd.DataFrame(columns), [1, 2]))


@pytest.mark.parametrize("zone", [None, *ZONES])
def test_each_calendar_feature(zone):
    X = hard_dates(zone)
    for name in FEATURES:
        assert_agrees(fitted_on([name], X), X)


def test_every_day_of_four_centuries():
    X = pd.DataFrame({"start": np.arange("1800-01-01", "2200-01-01", dtype="M8[D]").astype("M8[s]")})
    leap_year = X[X["start"].dt.year == 2000]
    for name in "weekday", "day of month", "day of year":
        assert_agrees(fitted_on([name], leap_year), X)


def test_a_zone_far_from_the_training_years():
    noons = pd.DatetimeIndex(np.arange("1600-01", "2400-01", dtype="M8[M]").astype("M8[s]") + 43_200, tz="UTC")
    minutes = pd.date_range("2024-01-01 06:00", periods=200, freq="min", tz="America/New_York")
    model = fitted_on(["time of day"], pd.DataFrame({"start": minutes}))
    X = pd.DataFrame({"start": noons.tz_convert("America/New_York")})
    assert len(set(model.predict(X))) == 3  # local mean time, winter and summer
    exported = onnxruntime.InferenceSession(jitree.export_onnx(model).SerializeToString())
    assert_array_equal(exported.run(None, {"start": noons.asi8[:, None].astype(float)})[0], model.predict(X))


@pytest.mark.parametrize("kind", [jitree.RandomForestRegressor, jitree.BoostedTreesRegressor])
def test_the_date_features_that_a_model_chooses(kind):
    X, y = orders("Europe/Paris", 3000)
    model = kind(n_estimators=4, random_state=0).fit(X, y)
    assert not inside(model).features.only_selects
    assert [each.name for each in jitree.export_onnx(model).graph.input] == ["placed", "sent"]
    assert_agrees(model, X)
