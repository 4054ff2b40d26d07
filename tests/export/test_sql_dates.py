"""Every calendar feature gives `predict`'s answer in every engine."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import jitree
from jitree.export.sql.dialects import DIALECTS
from tests.support.calendars import FEATURES, ZONES, fitted_on, hard_dates, orders
from tests.support.engines import TABLE, connected
from tests.support.everyone import inside

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
ZONED_TYPES = {"start": "TIMESTAMPTZ", "end": "TIMESTAMPTZ", "placed": "TIMESTAMPTZ", "sent": "TIMESTAMPTZ"}
SETTINGS = {
    "sqlite": ["PRAGMA case_sensitive_like = ON"],
    "duckdb": ["SET TimeZone = 'America/Los_Angeles'", "SET integer_division = true"],
    "postgres": [
        "SET timezone = 'America/Los_Angeles'",
        "SET DateStyle = 'SQL, DMY'",
        "SET IntervalStyle = 'sql_standard'",
    ],
    "mysql": [
        "SET time_zone = '-08:00', lc_time_names = 'de_DE', default_week_format = 3, div_precision_increment = 0",
        "SET sql_mode = 'ANSI,TRADITIONAL,HIGH_NOT_PRECEDENCE'",
    ],
}


def check(engine, model, X):
    """Check the stored table's answers, in each dialect that serves the engine, under unusual settings.

    Only the answers are fetched, since a driver may not read dates under those settings.
    """
    for setting in SETTINGS[engine.name]:
        engine.run(setting)
    has_zone = any(column.zone for column in inside(model).schema.columns)
    for dialect in [engine.name] if engine.is_server or has_zone else [engine.name, None]:
        _, rows = engine.run(f"SELECT prediction FROM ({jitree.export_sql(model, TABLE, dialect=dialect)}) AS q")
        assert [answer for (answer,) in rows] == model.predict(X).tolist()


def check_each_feature(engine, training, rows):
    for name in FEATURES:
        check(engine, fitted_on([name], training), rows)


def as_text(X, form):
    return X.apply(lambda dates: dates.dt.strftime(form))


def test_timestamps(engine):
    X = hard_dates()
    engine.store(TABLE, X)
    check_each_feature(engine, X, X)


def test_days(engine):
    X = hard_dates().apply(lambda dates: dates.dt.floor("D"))
    engine.store(TABLE, as_text(X, "%Y-%m-%d"), dict.fromkeys(X, "DATE"))
    check_each_feature(engine, pd.concat([X, hard_dates()]), X)


def test_iso_text(engine):
    X = hard_dates()
    forms = ["%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M:%S.%f7", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d"]
    training = pd.concat([as_text(X, forms[0]), *(as_text(X[::4], form) for form in forms[2:])])
    placeholders = pd.DataFrame({"start": ["?", "", "0000-00-00", "2024-01-01"], "end": ["2024-01-01", "", "-", "N/A"]})
    rows = pd.concat([training, as_text(X[::2], forms[1]), as_text(X[::9], " %Y-%m-%d %H:%M\t"), placeholders])
    engine.store(TABLE, rows)
    check_each_feature(engine, training, rows)


def test_timestamps_in_place_of_iso_text(engine):
    X = hard_dates()
    engine.store(TABLE, X)
    check_each_feature(engine, as_text(X, "%Y-%m-%d %H:%M:%S.%f"), X)


def test_nanoseconds_before_1970_in_duckdb():
    X = pd.DataFrame({"start": np.datetime64("1969-12-31", "ns") + np.array([-400, 0, 10**9 - 400, 10**9])})
    X["end"] = X["start"].iloc[1]
    with connected("duckdb") as engine:
        engine.store(TABLE, X, dict.fromkeys(X, "TIMESTAMP_NS"))
        check_each_feature(engine, X, X)


def test_the_seconds_of_far_years(engine):
    """SQLite and DuckDB share a formula of ours, so it is tried around the leap day of every century."""
    years = [*range(400, 10_000, 100), *range(401, 10_000, 97), 9999]
    dates = [f"{year:04}-{day} 23:59:58" for year in years for day in ("01-01", "03-01")]
    engine.store(TABLE, pd.DataFrame({"x": dates}))
    for dialect in [engine.name] if engine.is_server else [engine.name, None]:
        syntax = DIALECTS[dialect].dates
        _, rows = engine.run(
            f"SELECT {syntax.seconds.format(syntax.from_text.format('x'))} FROM {engine.quoted(TABLE)}"
        )
        assert [seconds for (seconds,) in rows] == np.array(dates, "M8[s]").astype(np.int64).tolist()


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("name", ["duckdb", "postgres"])
def test_zoned_dates_have_the_parts_of_their_own_zone(name, zone):
    X = hard_dates(zone)
    X = X[X["start"].dt.year > 1980] if zone == "CET" else X  # Before that, zone databases differ on what CET was.
    with connected(name) as engine:
        engine.store(TABLE, X, ZONED_TYPES)
        check_each_feature(engine, X, X)


def test_another_calendar_in_duckdb_gives_the_answer_or_an_error():
    X = hard_dates("Asia/Tokyo")
    with connected("duckdb") as engine:
        engine.store(TABLE, X, ZONED_TYPES)
        engine.run("SET Calendar = 'japanese'")
        check(engine, fitted_on(["years before", "days between"], X), X)
        with pytest.raises(duckdb.Error, match="SET Calendar = gregorian"):
            check(engine, fitted_on(["weekday"], X), X)


@pytest.mark.parametrize("dialect", [None, "sqlite", "mysql"])
def test_zoned_dates_are_refused_where_the_engine_has_none(dialect):
    with pytest.raises(ValueError, match=r"'start', which holds dates with a time zone.*'postgres'.*tz_localize"):
        jitree.export_sql(fitted_on(["weekday"], hard_dates("Europe/Paris")), TABLE, dialect=dialect)


@pytest.mark.parametrize(
    "model",
    [
        jitree.DecisionTreeRegressor(max_depth=4, missing="surrogate"),
        jitree.ObliqueTreeRegressor(max_depth=3, random_state=0),
        jitree.BoostedTreesRegressor(n_estimators=3, max_leaf_nodes=8, random_state=0),
        jitree.ID3Classifier(max_depth=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_features_that_a_model_chooses(model, engine):
    X, y = orders("Asia/Tokyo" if engine.name == "postgres" else None)
    model.fit(X, y > 3 if isinstance(model, jitree.ID3Classifier) else y)
    assert not inside(model).features.only_selects
    engine.store(TABLE, X, ZONED_TYPES if engine.name == "postgres" else ())
    check(engine, model, X)


@pytest.mark.parametrize("form", [None, "%Y-%m-%d %H:%M:%S.%f"])
def test_oblique_tests_on_instants_to_the_microsecond(form, engine):
    ticks = np.random.default_rng(0).integers(2000, size=(200, 2))
    X = pd.DataFrame(np.datetime64("1969-12-31T23:59:59.999", "us") + ticks, columns=["start", "end"])
    X = as_text(X, form) if form else X
    model = jitree.ObliqueTreeRegressor(max_depth=3, random_state=0).fit(X, ticks[:, 1] - ticks[:, 0])
    assert len(model.tree_.test(0).terms) == 2
    engine.store(TABLE, X)
    check(engine, model, X)


def test_a_bushy_tree_does_not_overflow_the_parser_of_sqlite():
    dates = pd.DataFrame({"start": pd.Timestamp("2020"), "end": pd.date_range("2020", periods=2048, freq="h")})
    X = as_text(dates, "%Y-%m-%d %H:%M")
    X.loc[0, "start"] = "2020-01-01 00:01"
    model = fitted_on(["days between"], X, y=np.arange(2048))
    assert "\n" + "  " * 12 + "WHEN" in jitree.export_sql(model, TABLE, dialect="duckdb")  # eleven CASEs deep
    with connected("sqlite") as engine:
        engine.store(TABLE, X[::7])
        check(engine, model, X[::7])


def test_a_small_tree_reads_well():
    X, _ = orders()
    X = X[["placed"]].dropna()
    model = jitree.DecisionTreeClassifier().fit(X, X["placed"].dt.day_of_week >= 5)
    query = jitree.export_sql(model, "orders", dialect="postgres")
    assert "(/* Monday is 0 */ EXTRACT(ISODOW FROM c1.placed_1) - 1) AS weekday_2" in query
    assert "WHEN c2.weekday_2 IN (5, 6) THEN TRUE" in query
