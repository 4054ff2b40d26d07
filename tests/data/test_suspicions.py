"""A fit that is probably a mistake gets one warning, and an ordinary one gets none."""

import warnings

import numpy as np
import pandas as pd
import pytest

import jitree
from tests.support.everyone import each, make
from tests.support.tables import DATA, read_json, table

pytestmark = pytest.mark.filterwarnings("error::jitree.DataWarning")
SORTED = np.repeat([0, 1, 2], 20)  # The classes of 60 rows that are sorted by class.


def warnings_of(call, *args, **keywords):
    """Return the messages of the call's warnings, after checking that each points at the caller."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*args, **keywords)
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


def fit(X, y=SORTED, **parameters):
    return jitree.DecisionTreeClassifier(**parameters).fit(X, y)


def column(values, dtype=object):
    return pd.DataFrame({"x": pd.Series(np.resize(np.array(values, object), 60), dtype=dtype)})


@pytest.mark.parametrize(
    "values",
    [
        ["36 months", "60 months"],
        ["12A", "12B", "14A", "15C", "3B"],
        ["4th", "5th", "6th", "7th", "8th"],
        ["1 Mill Lane", "2 High Street", "7 Elm Road", "9 Oak Way", "3 The Green"],
        ["Zone 1", "Zone 2", "Zone 3", "Zone 4"],
        ["EU", "NA", "APAC"],
        ["Nan", "Phrae"],
        ["None", "unknown", "-", "+"],
        ["?"],
    ],
)
def test_ordinary_categories_get_no_warning(values):
    assert warnings_of(fit, column(values)) == []


def test_a_class_that_looks_like_a_missing_value_gets_a_warning():
    (message,) = warnings_of(fit, column(["a"]), np.array(["a", "b", "?"])[SORTED])
    assert "y has the class '?'" in message
    assert warnings_of(fit, column(["a"]), pd.Categorical(np.array(["a", "b", "?"])[SORTED])) == []


def test_a_counter_that_may_be_a_measurement_is_ignored_with_a_warning(rng):
    X = pd.DataFrame({"a": rng.normal(size=60), "b": rng.normal(size=60), "ticket": np.arange(60)})
    (message,) = warnings_of(fit, X)
    assert "'ticket' counts the rows" in message and "column_types" in message
    assert warnings_of(fit, X, column_types={"ticket": "number"}) == []
    assert warnings_of(fit, X, rng.permutation(SORTED)) == []
    assert warnings_of(jitree.DecisionTreeRegressor().fit, X, SORTED) == []


@each()
def test_targets_in_another_order_than_the_table_go_by_position(kind, rng):
    X = pd.DataFrame({"x": rng.normal(size=60)}).sort_values("x")
    y = pd.Series(SORTED)
    model = make(kind)
    for call, name in (
        (lambda: model.fit(X, y), "y"),
        (lambda: model.score(X, y), "y"),
        (lambda: model.fit(X, SORTED, y + 1), "sample_weight"),
    ):
        (message,) = warnings_of(call)
        assert f"{name}.loc[X.index]" in message
    assert (model.predict(X) == make(kind).fit(X, SORTED, SORTED + 1).predict(X)).all()
    assert warnings_of(model.fit, X, y.loc[X.index]) == warnings_of(model.fit, X, y.set_axis(range(100, 160))) == []


@pytest.mark.parametrize("name", list(read_json("datasets.json")) if DATA.is_dir() else [])
def test_no_rule_fires_on_a_real_table(name):
    X, y = table(name)
    if read_json("datasets.json")[name]["task"] == "classification":
        models = [jitree.C45Classifier(), jitree.C45Classifier(max_depth=2)]
    else:
        models = [jitree.DecisionTreeRegressor(max_depth=1)]
    for model in models:
        assert warnings_of(model.fit, X, y) == []
