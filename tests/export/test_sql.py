import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import jitree
from jitree.export.sql_conditions import double
from tests.support.shipped import EXTREMES, KINDS, fitted, hard_rows
from tests.support.tables import table

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
NAME = 'my "rows"; --'


def in_duckdb(query, X):
    """Through Arrow, where NaN is a number and not NULL."""
    columns = {name: pa.array(cells, from_pandas=cells.dtype != float) for name, cells in X.items()}
    with duckdb.connect() as database:
        database.register(NAME, pa.table(columns))
        return database.execute(query).fetchall()


def in_sqlite(query, X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql(NAME, database, index=False)
        return database.execute(query).fetchall()


@pytest.fixture(params=[in_duckdb, in_sqlite])
def agrees(request):
    def check(model, X):
        rows = request.param(jitree.export_sql(model, NAME), X)
        expected = model.predict(X).reshape(len(X), -1)
        assert [list(row[-expected.shape[1] :]) for row in rows] == expected.tolist()

    return check


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_agrees_with_predict(kind, agrees):
    model = fitted(
        kind, 40 if kind in ("id3", "c45 forest", "oblique forest") else 150, dates=not kind.startswith("oblique")
    )
    agrees(model, hard_rows(model))


def test_a_full_depth_tree_on_adult(agrees):
    X, y = table("adult")
    model = jitree.DecisionTreeClassifier().fit(X[:36_000], y[:36_000])
    assert model.get_depth() > 30
    agrees(model, X[36_000:40_000])


def test_a_c45_tree_on_adult_keeps_the_rows_in_order(agrees):
    X, y = table("adult")
    agrees(jitree.C45Classifier().fit(X[:300], y[:300]), X[600:1000])


def test_a_long_list_at_the_root_keeps_the_rows_in_order(agrees):
    X = pd.DataFrame({"c": np.random.default_rng(0).choice(list("abcdefghijklmnop"), 300)})
    agrees(jitree.DecisionTreeClassifier().fit(X, X["c"] < "i"), X)


def test_depth_does_not_nest(agrees):
    X = pd.DataFrame({"x": np.arange(1200.0)})
    model = jitree.DecisionTreeClassifier().fit(X, np.arange(1200) % 2)
    assert model.get_depth() > 1000
    agrees(model, X[::7])


def test_more_trees_than_an_expression_may_be_deep(agrees):
    X = pd.DataFrame({"x": [1.0, 2, 3, 4]})
    agrees(jitree.RandomForestRegressor(1100, random_state=0).fit(X, [1, 1, 5, 5]), X)


@pytest.mark.parametrize("values", EXTREMES)
def test_extreme_values(values, agrees):
    X = pd.DataFrame({"x": values})
    agrees(jitree.DecisionTreeRegressor().fit(X, np.arange(len(X))), X)


@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_neighbouring_instants_far_from_the_middle(unit, agrees):
    X = pd.DataFrame({"x": (np.array(["1990", "2020"], f"M8[{unit}]")[:, None] + np.arange(4)).ravel()})
    agrees(jitree.DecisionTreeRegressor().fit(X, np.arange(8)), X)


@pytest.mark.parametrize("y", [[1, 1, 1], [True, False, True], [-3, 10, 2]])
@pytest.mark.parametrize("kind", [jitree.DecisionTreeClassifier, jitree.RandomForestClassifier, jitree.ID3Classifier])
def test_labels_and_trees_of_one_leaf(kind, y, agrees):
    X = pd.DataFrame({"x": [1.0, 2, 3], "probability_0": 0.5, "missing_0": 1})
    agrees(kind(random_state=0).fit(X, y), X)


def test_both_engines_read_literals_exactly():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=20_000) * 10.0 ** rng.integers(-30, 30, 20_000)
    query = "VALUES " + ", ".join(f"({double(number)})" for number in numbers.tolist())
    for engine in (in_duckdb, in_sqlite):
        assert_array_equal(np.ravel(engine(query, pd.DataFrame({"x": [1]}))), numbers)


def test_enums_qualified_names_and_arrays():
    X = pd.DataFrame({"c": pd.Categorical(["a", "b", "c"])})
    rows = pd.DataFrame({"c": pd.Categorical(["b", "new"])})
    model = jitree.DecisionTreeRegressor().fit(X, [1, 2, 3])
    with duckdb.connect() as database:
        database.register("rows", rows)
        database.execute("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT *, 1.0 AS feature_0 FROM rows")
        assert_array_equal(database.sql(jitree.export_sql(model, ("s", "t"))).df()["prediction"], model.predict(rows))
        model.fit([[0], [1]], [5, 7])
        assert database.sql(jitree.export_sql(model, ("s", "t"))).df()["prediction"].tolist() == [7, 7]


def test_an_absent_column_is_an_error_in_sqlite():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(jitree.export_sql(fitted("tree"), NAME), pd.DataFrame({"x": [1]}))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"x": pd.to_timedelta([1, 2, 3, 4], "s")}, "'x', which holds durations"),
        ({"x": pd.date_range("2020", periods=4, tz="UTC")}, "'x', which holds dates with a time zone"),
        ({"x": [4, "four", 2.5, "many"]}, "categories of column 'x'"),
        ({"x": ["a\0", "b", "c", "d"]}, "NUL"),
        ({"x": [0, 0, 1, 1], "X": [0, 1, 0, 1]}, "apart"),
    ],
)
def test_refusals_name_the_cause(columns, cause):
    with pytest.raises(ValueError, match=cause):
        jitree.export_sql(jitree.DecisionTreeRegressor().fit(pd.DataFrame(columns), [1, 2, 3, 4]), "t")


def test_refusals_of_whole_models():
    with pytest.raises(ValueError, match="oblique test on the datetime column 'when'"):
        jitree.export_sql(fitted("oblique forest"), "t")
    with pytest.raises(ValueError, match="voting='hard'"):
        jitree.export_sql(
            jitree.RandomForestClassifier(2, algorithm="id3", voting="hard").fit(np.eye(9), range(9)), "t"
        )
