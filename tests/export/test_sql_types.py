"""A column's type and collation, and the session's settings, do not change an answer."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import jitree
from tests.support.engines import TABLE, connected

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
TWINS = ["a", "A", "a ", " a", "á", "a\\", "a\\\\", "\\'", "a\\n", "a\n", "ss", "ß", "", "0"]
LISTED = "ENUM('b', 'a', 'new', '1')"


def check(name, training, kind, rows=None, before=(), after=()):
    """Each training value has its own leaf and label. `rows` are scored, in a column of type `kind`."""
    X = pd.DataFrame({"x": training})
    rows = X if rows is None else pd.DataFrame({"x": rows})
    with connected(name) as engine:
        for statement in before:
            engine.run(statement)
        engine.store(TABLE, rows.map(str) if isinstance(rows["x"][0], Decimal) else rows, {"x": kind})
        for statement in after:
            engine.run(statement)
        models = [jitree.DecisionTreeClassifier(), jitree.ID3Classifier(), jitree.ObliqueTreeClassifier()]
        if isinstance(X["x"][0], str):  # Such a column takes its text just as it is.
            models.append(jitree.DecisionTreeClassifier(column_types={"x": "category"}))
        for model in models:
            engine.check(model.fit(X, np.arange(len(X))), rows, leaf=True, probabilities=True)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("sqlite", "TEXT COLLATE NOCASE"),
        ("sqlite", "TEXT COLLATE RTRIM"),
        ("duckdb", "VARCHAR COLLATE NOCASE.NOACCENT"),
        ("postgres", "VARCHAR(9)"),
        ("mysql", "VARCHAR(9)"),
        ("mysql", "VARCHAR(9) COLLATE utf8mb4_bin"),
        ("mysql", "TEXT COLLATE utf8mb4_unicode_ci"),
        ("mysql", "VARCHAR(9) CHARACTER SET latin1"),
        ("mysql", "VARCHAR(9) CHARACTER SET utf16"),
    ],
)
def test_the_collation_of_text_has_no_effect(name, kind):
    check(name, TWINS, kind, [*TWINS, "Á", "a  ", "SS", None])


def test_case_insensitive_types_in_postgres():
    blind = "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
    check("postgres", TWINS, "TEXT COLLATE blind", [*TWINS, "Á", None], [blind])
    check("postgres", TWINS, "CITEXT", [*TWINS, "Á", None], ["CREATE EXTENSION citext"])


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("postgres", "SET standard_conforming_strings = off"),
        ("mysql", "SET sql_mode = 'NO_BACKSLASH_ESCAPES'"),
        ("mysql", "SET sql_mode = 'ANSI,TRADITIONAL,HIGH_NOT_PRECEDENCE'"),
        ("mysql", "SET character_set_connection = latin1"),
        ("duckdb", "SET default_collation = 'nocase'"),
    ],
)
def test_settings(name, setting):
    X = pd.DataFrame({'"x\\': [*TWINS, "😀", "😁"]})
    with connected(name) as engine:
        engine.store(TABLE, X)
        engine.run(setting)
        labels = "<" + X.iloc[:, 0] + ">" + X.index.astype(str)
        for types in (None, {X.columns[0]: "category"}):
            engine.check(jitree.DecisionTreeClassifier(column_types=types).fit(X, labels), X)


@pytest.mark.parametrize(
    ("name", "kind", "before"),
    [("duckdb", LISTED, []), ("mysql", LISTED, []), ("postgres", "listed", [f"CREATE TYPE listed AS {LISTED}"])],
)
def test_enums_that_lack_some_categories(name, kind, before):
    check(name, ["a", "A", "b", "gone", "1"], kind, ["a", "b", "new", "1", None], before)


@pytest.mark.parametrize(
    ("name", "training"), [("postgres", ["a", "bb"]), ("postgres", ["a  ", "bb "]), ("mysql", ["a", "bb"])]
)
def test_fixed_width_text_whether_or_not_training_saw_the_padding(name, training):
    check(name, training, "CHAR(3)", [*training, "A", None])


@pytest.mark.parametrize("start", [2**53, 2**62, -(2**60)])
def test_integers_that_a_double_cannot_hold(start, engine):
    step = int(np.spacing(float(abs(start))))
    rows = start + np.arange(24) * max(step // 4, 1) + 1
    check(engine.name, start + step * np.arange(6), "BIGINT", rows)
    check(engine.name, pd.Categorical(rows[::2]), "BIGINT", rows)


def test_narrow_numbers(engine):
    tenths = np.arange(1, 12) / 10
    single = "FLOAT" if engine.name == "mysql" else "REAL"
    check(engine.name, tenths[::2], single, tenths.astype(np.float32))
    check(engine.name, [0, 1, 4, 7], "SMALLINT", range(8))
    check(engine.name, [2.0**24, 2.0**24 + 6], single, np.float32([2**24 + 2, 2**24 + 4]))


@pytest.mark.parametrize("kind", ["DECIMAL(5, 2)", "DECIMAL(38, 18)"])
def test_decimals_at_the_cuts(kind, engine):
    check(engine.name, np.arange(1, 12, 2) / 10, kind, [Decimal(tenths) / 10 for tenths in range(12)])


def test_booleans_as_booleans_and_as_integers(engine):
    check(engine.name, [False, True], "BOOLEAN", pd.array([True, None, False], "boolean"))
    check(engine.name, [False, True], "SMALLINT", pd.array([1, None, 0], "Int64"))


@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_neighbouring_instants_far_from_the_middle(unit, engine):
    X = pd.DataFrame({"x": (np.array(["1990", "2020"], f"M8[{unit}]")[:, None] + np.arange(4)).ravel()})
    engine.agrees(jitree.DecisionTreeRegressor().fit(X, np.arange(8)), X)


def test_days(engine):
    days = pd.date_range("2024-02-25", periods=9)
    check(engine.name, days[[0, 1, 3, 7]], "DATE", [*days.strftime("%F"), None])


def test_time_zones_in_postgres():
    hours = pd.date_range("2024-03-31", periods=9, freq="h", tz="Europe/Paris")
    check("postgres", hours[::2], "TIMESTAMPTZ", hours, after=["SET timezone = 'Asia/Tokyo'"])
