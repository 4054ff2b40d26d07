"""No name of the user's changes an answer, or gives two of the result's columns one name."""

import warnings

import numpy as np
import pandas as pd
import pytest

import jitree
from tests.support.engines import TABLE
from tests.support.everyone import make

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
HELPERS = ["missing_0", "missing_1", "missing_0_1", "missing_0:1", "probability_0", "Probability_1", "probability_0_1"]
HELPERS += [
    "share_0",
    "SHARE_1",
    "score_0",
    "jitree_score_1",
    "t",
    "jitree_1",
    "JITREE_2",
    "jitree_scored",
    "named_once",
]
KEYWORDS = ["True", "False", "column1", "column3", "null", "select", "binary", "rowid", "c", "spaces"]
ADDED = ["prediction", "prediction_1", "leaf", "leaf_0", "probability_aa"]
PIECES = [*"aAéÉe '\"`\\%_{}?:;$ß", "--", "/*", "{0}", "纹", "\\n", "\n", "e\u0301"]
MODELS = ["DecisionTreeClassifier", "RandomForestClassifier", "ID3Classifier", "id3 forest", "surrogate tree"]
MODELS += ["RandomForestRegressor", "ObliqueTreeClassifier"]


def words(rng, count, pieces=PIECES):
    return list(dict.fromkeys("".join(rng.choice(pieces, rng.integers(1, 4))) for _ in range(count)))


def problem(rng, names, labels):
    """Numbers, text and booleans with gaps; and rows to score, among which are categories that training lacks."""
    categories = ["a", "A", "a ", "", *words(rng, 6, [*PIECES, "😀", "😁"])]
    draws = [
        lambda: rng.integers(5, size=90) * 0.1,
        lambda: rng.choice(categories, 90),
        lambda: pd.array(rng.random(90) < 0.5, "boolean"),
    ]
    X = pd.DataFrame({name: draws[place % 3]() for place, name in enumerate(names)})
    X = X.mask(rng.random(X.shape) < 0.15)
    return X[:25], rng.choice(labels, 25), X


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("options", [False, True])
def test_random_names_categories_and_labels(kind, options, engine, rng):
    pool = list({name.lower(): name for name in HELPERS + KEYWORDS + [f"c{w}c" for w in words(rng, 6)]}.values())
    features = rng.choice(pool + ADDED, 4, replace=False).tolist()
    labels = (
        [0.1, 0.7, 2.0]
        if kind.endswith("Regressor")
        else ["aa", "AA", "0", "1", *(f"w{w}w" for w in words(rng, 2, [*PIECES, "😀"]))]
    )
    X, y, rows = problem(rng, features, rng.choice(labels, 3, replace=False))
    model = make(kind, max_depth=3, n_estimators=2).fit(X, y)
    name = str(rng.choice([*features, "prediction", "probability_b", "leaf_1", "share_2", "missing_2", "x" * 70]))
    # Where a repeated name is an error, the table's other columns leave the query's names alone.
    others = [n for n in pool if n not in features and not (engine.is_server and n.lower().startswith("prob"))]
    others = [n for n in others if not (engine.is_server and n.lower().startswith(name.lower()))]
    stored = rows.assign(**dict.fromkeys(others, 1))
    table = str(rng.choice(HELPERS[-5:] + KEYWORDS))
    engine.store(table, stored[rng.permutation(stored.columns)])
    engine.check(model, rows, table, name=name, leaf=options, probabilities=options and y.dtype != float)


@pytest.mark.parametrize("kind", ["id3 forest", "surrogate tree"])
@pytest.mark.parametrize(
    "features", [["missing_1", "missing_0", "probability_0"], ["True", "False", "x"], ["missing_0_1", "column2", "x"]]
)
def test_features_named_like_helpers_and_keywords(features, kind, engine, rng):
    X, y, rows = problem(rng, features, [True, False])
    others = {name: 1 for name in ("true", "missing_0") if name not in map(str.lower, features)}
    engine.store("jitree_1", pd.DataFrame(others, rows.index).join(rows))
    engine.check(make(kind, max_depth=3, n_estimators=2).fit(X, y), rows, "jitree_1", leaf=True, probabilities=True)


def test_a_feature_named_prediction_keeps_its_name(engine):
    X = pd.DataFrame({"prediction": [1, 2, 3]})
    model = jitree.DecisionTreeRegressor().fit(X, [7, 8, 9])
    with pytest.warns(jitree.DataWarning, match="gives 'prediction' as 'prediction_1'.*pass `name`"):
        assert engine.agrees(model, X, leaf=False) == ["prediction", "prediction_1"]


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "RandomForestClassifier"])
@pytest.mark.parametrize("other", ["prediction", "probability_1"])
def test_an_unknown_column_with_an_added_name_is_numbered_or_an_error(other, kind, engine):
    X = pd.DataFrame({"x": [1, 2, 3, 4]})
    model = make(kind).fit(X, [1, 1, 2, 2])
    engine.store(TABLE, X.assign(**{other: 99}))
    assert engine.check(model, X, name="score")[-1] == "score"
    if engine.is_server:
        with pytest.raises(Exception, match=f"{other}. is ambiguous|Duplicate column name '{other}'"):
            engine.check(model, X, probabilities=True)
    else:
        engine.check(model, X, probabilities=True)


def test_labels_that_the_engine_would_take_for_one_name(engine):
    labels = ["aa", "AA", "aa_1", "😀", "😁", "é" * 70 + "x", "é" * 70 + "y"]
    X = pd.DataFrame({"x": range(7)})
    names = engine.agrees(jitree.DecisionTreeClassifier().fit(X, labels), X)
    assert {"probability_AA", "probability_aa_1"} <= set(names)
    engine.run(
        "CREATE TABLE kept AS "
        + jitree.export_sql(make("ID3Classifier").fit(X, labels), TABLE, dialect=engine.dialect, probabilities=True)
    )
    assert [row[-1] for row in engine.run("SELECT * FROM kept")[1]] == labels


def test_several_outputs_are_named_as_in_score_parquet(engine, tmp_path):
    X = pd.DataFrame({"x": [1, 2, 3, 4]})
    model = make("RandomForestClassifier").fit(X, [["a", "c"], ["a", "d"], ["b", "e"], ["b", "c"]])
    X.to_parquet(tmp_path / "in.parquet")
    jitree.score_parquet(model, tmp_path / "in.parquet", tmp_path / "out.parquet", probabilities=True)
    assert set(engine.agrees(model, X)[-7:]) == set(pd.read_parquet(tmp_path / "out.parquet"))


def test_a_qualified_table_and_a_model_fitted_on_an_array(engine):
    asked = {"postgres": "SELECT current_schema()", "mysql": "SELECT DATABASE()"}.get(engine.name, "SELECT 'main'")
    X = np.array([[0.0], [1.0]])
    engine.store("jitree_1", pd.DataFrame(X, columns=["feature_0"]))
    names = engine.check(make("ID3Classifier").fit(X, [5, 7]), X, (engine.run(asked)[1][0][0], "jitree_1"))
    assert names[-2:] == ["feature_0", "prediction"]


def test_lightgbm_forgets_the_spaces_in_names(engine):
    lightgbm = pytest.importorskip("lightgbm")
    X = pd.DataFrame({"floor area": np.arange(60) % 6, "n_rooms": np.arange(60) % 4})
    model = jitree.from_lightgbm(lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(X, X.sum(axis=1)))
    with pytest.warns(jitree.DataWarning, match=r"reads 'floor_area'.*columns=X.columns"):
        jitree.export_sql(model, TABLE)
    with warnings.catch_warnings(action="error"):
        assert engine.agrees(model, X, columns=X.columns, leaf=False) == [*X, "prediction"]


def test_the_names_of_the_table_are_matched_as_in_predict(engine):
    X = pd.DataFrame({"Age": [1, 2, 3], "City": ["a", "b", "a"]})
    rows = pd.DataFrame({"other": 0, "ｃity": X["City"], "AGE": X["Age"]})
    model = jitree.DecisionTreeRegressor().fit(X, [1, 9, 2])
    engine.agrees(model, rows, columns=rows.columns)
    with pytest.raises(ValueError, match="lacks 1 of the columns"):
        jitree.export_sql(model, TABLE, columns=["age"])
    with pytest.raises(TypeError, match="columns must list"):
        jitree.export_sql(model, TABLE, columns="age")


def test_a_model_fitted_on_an_array_takes_names_by_position(engine):
    X = np.array([[0.0, 5], [1, 5], [1, 6]])
    model = jitree.DecisionTreeRegressor().fit(X, [1, 2, 3])
    engine.store(TABLE, pd.DataFrame(X, columns=["a", "b"]))
    engine.check(model, X, columns=["a", "b"])
    with pytest.raises(ValueError, match="columns has 1 names"):
        jitree.export_sql(model, TABLE, columns=["a"])
