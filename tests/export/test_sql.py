"""Every kind of model in every engine, and the limits."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import jitree
from jitree.export.sql.dialects import DIALECTS
from jitree.export.sql.words import double
from tests.support.engines import TABLE, connected
from tests.support.everyone import inside
from tests.support.shipped import EXTREMES, KINDS, fitted, hard_rows
from tests.support.tables import table

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
PLAIN = {"leaf": False, "probabilities": False}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_its_leaves_probabilities_and_predictions(kind, engine):
    n_rows = 40 if kind in ("id3", "c45 forest", "oblique forest") else 150
    model = fitted(kind, n_rows)
    engine.agrees(model, hard_rows(model))


@pytest.mark.parametrize("kind", ["tree", "forest", "c45", "two outputs", "boosted classes", "boosted odds"])
def test_the_query_adds_only_the_prediction(kind, engine):
    model = fitted(kind, 60)
    X = hard_rows(model)
    added = ["prediction_0", "prediction_1"] if kind == "two outputs" else ["prediction"]
    assert engine.agrees(model, X, **PLAIN) == [*X, *added]


@pytest.mark.parametrize("kind", ["tree", "forest", "id3", "boosted classes", "calibrated votes", "calibrated costs"])
@pytest.mark.parametrize("name", ["sqlite", "duckdb"])
def test_without_a_dialect_one_text_serves_sqlite_and_duckdb(name, kind):
    model = fitted(kind, 40)
    X = hard_rows(model)
    with connected(name) as engine:
        names = engine.agrees(model, X, dialect=None, leaf=False)
    assert (names[0] == X.columns[0]) == (kind != "calibrated votes")


def test_duckdb_hides_the_helper_columns_of_a_calibration():
    model = fitted("calibrated votes")
    X = hard_rows(model).assign(score_0=1)
    with connected("duckdb") as engine:
        assert engine.agrees(model, X, **PLAIN) == [*X, "prediction"]


def test_a_tree_for_a_rare_event_gives_its_risks(engine):
    X = pd.DataFrame({"debt": np.arange(200)})
    y = np.where((X["debt"] >= 100) & (X["debt"] % 10 == 0), "bad", "good")
    model = jitree.DecisionTreeClassifier(min_samples_leaf=50).fit(X, y)
    assert set(model.predict(X)) == {"good"} and len(set(model.predict_proba(X)[:, 0])) > 1
    assert engine.agrees(model, X, name="risk") == ["debt", "leaf", "probability_bad", "probability_good", "risk"]


def test_a_full_depth_tree_on_adult(engine):
    X, y = table("adult")
    model = jitree.DecisionTreeClassifier().fit(X[:36_000], y[:36_000])
    assert model.get_depth() > 30
    engine.agrees(model, X[36_000:36_500], **PLAIN)


def test_a_c45_tree_on_adult_keeps_the_rows_in_order(engine):
    X, y = table("adult")
    engine.agrees(jitree.C45Classifier().fit(X[:300], y[:300]), X[600:1000])


def test_a_long_list_at_the_root_keeps_the_rows_in_order(engine):
    X = pd.DataFrame({"c": np.random.default_rng(0).choice(list("abcdefghijklmnop"), 300)})
    engine.agrees(jitree.DecisionTreeClassifier().fit(X, X["c"] < "i"), X)


@pytest.mark.parametrize("dialect", [None, "duckdb"])
def test_duckdb_keeps_the_order_of_many_rows_on_several_threads(dialect):
    X = pd.DataFrame({"c": ["a", "b", None]})
    model = jitree.DecisionTreeRegressor().fit(X, [0, 1, 2])
    with duckdb.connect(config={"threads": 4}) as database:
        database.execute("CREATE TABLE t AS SELECT i, ['a', 'B', NULL][i % 3 + 1] AS c FROM range(400000) AS r(i)")
        found = database.execute(jitree.export_sql(model, "t", dialect=dialect)).fetchnumpy()
    assert (found["i"] == np.arange(400_000)).all()
    assert (found["prediction"] == found["i"] % 3).all()


@pytest.mark.parametrize("dialect", [None, "sqlite"])
def test_sqlite_neither_sorts_the_rows_nor_scans_a_dictionary(dialect):
    X = pd.DataFrame({"c": [f"shop {number}" for number in range(100)] * 9})
    model = jitree.DecisionTreeRegressor().fit(X, X.index % 100 < 50)
    with connected("sqlite") as engine:
        engine.store(TABLE, X)
        _, plan = engine.run(f"EXPLAIN QUERY PLAN {jitree.export_sql(model, TABLE, dialect=dialect)}")
    steps = [row[-1] for row in plan]
    assert "SEARCH d USING AUTOMATIC COVERING INDEX (cell=?)" in steps
    assert not any("ORDER BY" in step for step in steps)


def test_the_deepest_nesting_fits_the_parser_of_sqlite():
    """A calibration adds a step, the parity of bits takes a bushy tree, and text takes the longest reading."""
    X = pd.DataFrame(np.arange(2048)[:, None] >> np.arange(11) & 1).add_prefix("bit ")
    y = X.sum(axis=1) % 2
    for name, texts in enumerate([["true", "false"], ["2020-01-01", "2021-01-01"], ["Việt", "Nam"]]):
        X[f"bit {name}"] = np.array(texts)[X[f"bit {name}"]]
    forest = jitree.RandomForestClassifier(2, bootstrap=False, max_features=None, random_state=0).fit(X, y)
    model = jitree.calibrate(forest, X.assign(**{"bit 9": X["bit 9"] + 0.25}), y)
    assert "\n" + "  " * 11 + "WHEN" in jitree.export_sql(model, TABLE, dialect="duckdb")
    with connected("sqlite") as engine:
        engine.agrees(model, X[::41], dialect=None)


def test_depth_does_not_nest(engine):
    X = pd.DataFrame({"x": np.arange(1200.0)})
    model = jitree.DecisionTreeClassifier().fit(X, np.arange(1200) % 2)
    assert model.get_depth() > 1000
    engine.agrees(model, X[::7], **PLAIN)


def test_the_longest_flat_sum_is_exact_and_a_longer_one_runs(engine):
    X = pd.DataFrame({"x": [1.0, 2, 3, 4]})
    longest = DIALECTS[engine.dialect].max_nesting
    forest = jitree.RandomForestRegressor(longest, min_samples_split=9, random_state=0)
    engine.agrees(forest.fit(X, [0.1, 0.2, 0.7, 1.3]), X, **PLAIN)
    engine.agrees(forest.set_params(n_estimators=longest + 100).fit(X, [12, 12, 60, 60]), X, **PLAIN)


def test_an_oblique_test_of_more_terms_than_an_expression_may_be_deep(engine, rng):
    X = pd.DataFrame(rng.normal(size=(100, 1000)) + (np.arange(100) % 2)[:, None]).add_prefix("x")
    model = jitree.ObliqueTreeClassifier(max_depth=1, max_terms=1000).fit(X, np.arange(100) % 2)
    assert len(model.tree_.test(0).terms) > DIALECTS[None].max_nesting
    if engine.name == "mysql":
        engine.run("SET default_storage_engine = MyISAM")  # a row of InnoDB's cannot hold so many doubles
    engine.agrees(model, X[:4], **PLAIN)


@pytest.mark.parametrize("values", EXTREMES)
def test_extreme_values(values, engine):
    X = pd.DataFrame({"x": values})
    model = jitree.DecisionTreeRegressor().fit(X, np.arange(len(X)))
    engine.agrees(model, X[~np.isinf(X["x"])] if engine.name == "mysql" else X)


@pytest.mark.parametrize("y", [[1, 1, 1], [True, False, True], [-3, 10, 2]])
@pytest.mark.parametrize("kind", [jitree.DecisionTreeClassifier, jitree.ExtraTreesClassifier, jitree.ID3Classifier])
def test_labels_and_trees_of_one_leaf(kind, y, engine):
    X = pd.DataFrame({"x": [1.0, 2, 3]})
    model = kind(random_state=0)
    engine.agrees(model.set_params(**{"n_estimators": 3} if hasattr(model, "n_estimators") else {}).fit(X, y), X)


@pytest.mark.parametrize("objective", ["multiclass", "binary", "poisson"])
def test_margins_beyond_the_range_of_an_exponential(objective, engine):
    lightgbm = pytest.importorskip("lightgbm")
    X = pd.DataFrame({"x": np.arange(240) % 3})
    y = X["x"] if objective == "multiclass" else X["x"] == 0
    kind = lightgbm.LGBMRegressor if objective == "poisson" else lightgbm.LGBMClassifier
    model = jitree.from_lightgbm(kind(objective=objective, n_estimators=1, learning_rate=2000, verbose=-1).fit(X, y))
    assert max(np.abs(tree.leaves.value_amount).max() for tree in inside(model).trees) > 750
    for dialect in [engine.name] if engine.is_server else [engine.name, None]:
        engine.agrees(model, X[:3], dialect=dialect)


def test_the_longest_flat_sum_of_probabilities(engine):
    X = pd.DataFrame({"x": [1.0, 2, 3, 4]})
    forest = jitree.RandomForestClassifier(min(DIALECTS[engine.dialect].max_nesting, 950), min_samples_split=9)
    engine.agrees(forest.set_params(random_state=0).fit(X, [0, 1, 1, 0]), X, leaf=False)


def test_literals_are_read_exactly(engine, rng):
    numbers = (rng.normal(size=(20, 500)) * 10.0 ** rng.integers(-30, 30, (20, 500))).tolist()
    for row in numbers:
        assert engine.run("SELECT " + ", ".join(double(x, DIALECTS[engine.dialect]) for x in row))[1] == [row]


def test_an_absent_column_is_an_error(engine):
    engine.store(TABLE, pd.DataFrame({"x": [1]}))
    with pytest.raises(Exception, match=r"no such column|does not have a column|does not exist|Unknown column"):
        engine.run(jitree.export_sql(fitted("tree"), TABLE, dialect=engine.dialect))


def many_classes(kind, n_classes, **options):
    X = pd.DataFrame({"x": np.arange(2 * n_classes) // 2})
    return kind(random_state=0, **options).fit(X, X["x"]), X[::499]


def test_many_classes_run(engine):
    engine.agrees(*many_classes(jitree.DecisionTreeClassifier, 1100), probabilities=False)
    forest, X = many_classes(jitree.ExtraTreesClassifier, 1100, n_estimators=2, max_leaf_nodes=2)
    engine.agrees(forest, X, **PLAIN)


def test_many_classes_need_a_dialect():
    assert jitree.export_sql(many_classes(jitree.ExtraTreesClassifier, 4, n_estimators=2)[0], "t")
    with pytest.raises(ValueError, match=r"has 5 classes.*Pass dialect='sqlite' or dialect='duckdb'"):
        jitree.export_sql(many_classes(jitree.ExtraTreesClassifier, 5, n_estimators=2)[0], "t")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_too_many_columns_are_refused(dialect):
    forest = jitree.RandomForestRegressor(4096).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match=f"4,098 columns; .* the limit is {DIALECTS[dialect].max_columns:,}"):
        jitree.export_sql(forest, "t", dialect=dialect, leaf=True)


def test_too_deep_a_mixture_is_refused():
    model = jitree.ID3Classifier().fit(np.arange(600.0)[:, None], np.arange(600) % 2)
    with pytest.raises(ValueError, match="599 deep is too deep for MySQL and MariaDB; set max_depth"):
        jitree.export_sql(model, "t", dialect="mysql")


@pytest.mark.parametrize(
    ("columns", "dialect", "cause"),
    [
        ({"x": pd.to_timedelta([1, 2, 3, 4], "s")}, "postgres", "'x', which holds durations"),
        ({"x": pd.date_range("2020", periods=4, tz="UTC")}, None, "'x', which holds dates with a time zone"),
        ({"x": pd.date_range("2020", periods=4, tz="UTC")}, "mysql", "'x', which holds dates with a time zone"),
        ({"x": [4, "four", 2.5, "many"]}, None, "categories of column 'x'"),
        ({"x": ["a\0", "b", "c", "d"]}, None, "column 'x': it holds a NUL"),
        ({"x": [0, 0, 1, 1], "X": [0, 1, 0, 1]}, None, "'X' and 'x' apart|'x' and 'X' apart"),
        ({"é": [0, 0, 1, 1], "É": [0, 1, 0, 1]}, "mysql", "apart"),
        ({"x" * 63 + "a": [0, 0, 1, 1], "x" * 63 + "b": [0, 1, 0, 1]}, "postgres", "apart"),
    ],
)
def test_refusals_name_the_cause(columns, dialect, cause):
    model = jitree.DecisionTreeRegressor().fit(pd.DataFrame(columns), [1, 2, 3, 4])
    with pytest.raises(ValueError, match=cause):
        jitree.export_sql(model, "t", dialect=dialect)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dialect": "oracle"}, "dialect must be"),
        ({"name": ""}, "name must be"),
        ({"name": None}, "name must be"),
        ({"probabilities": True}, "needs a classifier"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        jitree.export_sql(fitted("regression tree"), "t", **options)


def test_refusals_of_whole_models():
    with pytest.raises(ValueError, match="voting='hard'"):
        jitree.export_sql(
            jitree.RandomForestClassifier(2, algorithm="id3", voting="hard").fit(np.eye(4), range(4)), "t"
        )
