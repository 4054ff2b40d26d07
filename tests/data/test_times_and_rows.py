"""Times of day, dates as categories, and a dict as a table of one row, through the estimators."""

import datetime as dt

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import jitree
from jitree.data.learning import learn_schema
from jitree.data.schema import Schema

pytestmark = pytest.mark.filterwarnings("error::jitree.DataWarning")
HOURS = pd.DataFrame({"at": [dt.time(hour) for hour in range(8)]})


def night_tree():
    return jitree.DecisionTreeClassifier().fit(HOURS, ["night"] * 5 + ["day"] * 3)


def test_times_of_day_are_cut_in_order_and_printed_as_times(tmp_path):
    jitree.save(night_tree(), tmp_path / "model")
    tree = jitree.load(tmp_path / "model")
    assert "at <= 04:30:00" in jitree.export_text(tree)
    for asked in (dt.time(3, 30), "03:30", "03:30:00.5", dt.timedelta(hours=3)):
        assert tree.predict_one({"at": asked}) == "night"
    assert tree.predict(pl.DataFrame({"at": [dt.time(4, 30), dt.time(4, 30, 0, 1)]})).tolist() == ["night", "day"]


@pytest.mark.parametrize("asked", [3, "0330", "3pm", dt.time(3, tzinfo=dt.UTC), dt.datetime(2020, 1, 1, 3)])
def test_what_is_no_time_of_day_is_refused(asked):
    with pytest.raises(ValueError, match="'at' held times of day"):
        night_tree().predict_one({"at": asked})


def test_onnx_takes_seconds_since_midnight():
    session = onnxruntime.InferenceSession(jitree.export_onnx(night_tree()).SerializeToString())
    assert session.run(["prediction"], {"at": np.array([[16_200.0], [16_201.0]])})[0].tolist() == ["night", "day"]


def test_times_and_dates_that_an_earlier_release_stored_as_categories():
    columns = [
        {"position": position, "kind": "category", "categories": categories, "zone": None, "origin": 0}
        for position, categories in enumerate([[["time", "01:00:00"], ["time", "02:00:00"]], [["date", "2020-01-02"]]])
    ]
    schema = Schema.from_state({"n_columns": 2, "labels": ["at", "on"], "columns": columns})
    for make in (pd.DataFrame, pl.DataFrame, pa.table):
        assert schema.encode(make({"at": [dt.time(2)], "on": [dt.date(2020, 1, 2)]})).tolist() == [[1, 0]]
    with pytest.warns(jitree.DataWarning, match="unseen"):
        assert np.isnan(schema.encode_row({"at": dt.time(1, 30)})).all()


def test_date_categories_print_alike_from_any_reader():
    days = {"on": [dt.date(2020, 1, 1), dt.date(2020, 1, 2)]}
    for make in (pd.DataFrame, pl.DataFrame, pa.table):
        tree = jitree.ID3Classifier(categorical_features="all").fit(make(days), [0, 1])
        text = jitree.export_text(tree)
        assert "on = 2020-01-02" in text and "00:00" not in text


def test_pythons_datetimes_in_the_hour_that_comes_twice():
    hours = pa.table({"at": pa.array([1_603_585_800, 1_603_589_400], pa.timestamp("s", "Europe/Paris"))})
    schema = learn_schema(hours, "all")[0]
    assert [schema.encode_row(row)[0] for row in hours.to_pylist()] == [0, 1]
    objects = pd.DataFrame({"at": hours["at"].to_pylist()}, dtype=object)
    assert learn_schema(objects, "all")[1].tolist() == schema.encode(objects).tolist() == [[0], [1]]
    assert learn_schema(objects)[1].tolist() == [[-3600e9], [0]]


@pytest.mark.parametrize("row", [{"size": 3, "town": "Oslo", "tags": ["a", "b"]}, {"town": "Rome"}, {"size": None}])
def test_a_dict_of_single_values_is_one_row(row, rng):
    X = pd.DataFrame({"size": rng.integers(9, size=40), "town": rng.choice(["Oslo", "Rome"], 40)})
    forest = jitree.RandomForestRegressor(3, quantiles=True, random_state=0).fit(X, rng.random(40))
    frame = pd.DataFrame({name: [row.get(name)] for name in X})
    assert forest.predict(row).tolist() == [forest.predict_one(row)]
    for call in (
        forest.apply,
        lambda X: forest.predict_quantiles(X, [0.1, 0.9]),
        lambda X: jitree.shap_values(forest, X).values,
    ):
        assert_array_equal(call(row), call(frame), strict=True)
    assert forest.predict({"size": [1, 2], "town": "Rome"}).shape == (2,)
    with pytest.raises(ValueError, match="none of the model's columns"):
        forest.predict({"colour": "red"})
