"""A date's calendar features: their values, which of them a fit takes, and what they teach."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitree
from jitree.data.calendar import DayOfMonth, DayOfYear, DaysBetween, TimeOfDay, Weekday, YearsBefore
from jitree.data.features import Feature, FeatureMap
from jitree.data.learning import learn_schema
from tests.support.everyone import NAMES, answers, classifies, each, has, make
from tests.tables.support import NO_WARNINGS, assert_every_reader_predicts, column, fit

pytestmark = NO_WARNINGS
YEAR = pd.Timedelta(days=365.2425).round("s")


def random_dates(rng, n_rows, n_days, unit="s", start="2021-01-01"):
    seconds = np.sort(rng.integers(0, n_days * 86_400, n_rows))
    return pd.Series(pd.Timestamp(start) + pd.to_timedelta(seconds, "s")).dt.floor(unit)


def parts_of(model, name="x"):
    return [feature.removeprefix(name).strip(" ()") or "instant" for feature in model.columns_.loc[name, "features"]]


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin", "America/St_Johns", "Australia/Lord_Howe", "+05:30"])
def test_the_features_are_those_that_pandas_gives(zone, rng):
    start = pd.concat([random_dates(rng, 300, 40_000, unit, "1950-01-01") for unit in ("s", "min", "D")])
    start = start + pd.to_timedelta(rng.choice([0, 0, 999, -1], len(start)), "ms")
    start = start.mask(rng.random(len(start)) < 0.05).reset_index(drop=True)
    start = start if zone is None else start.dt.tz_localize("UTC").dt.tz_convert(zone)
    end = start + pd.to_timedelta(rng.integers(-9999, 10**6, len(start)), "s")
    X = pd.DataFrame({"start": start, "end": end})
    schema, inputs = learn_schema(X)
    last = pd.Timestamp(schema.columns[0].origin + 5, unit="s", tz=zone and "UTC")
    parts = [Feature((0,), part) for part in (TimeOfDay(), Weekday(), DayOfMonth(), DayOfYear(), YearsBefore(5))]
    features = FeatureMap(schema, [*parts, Feature((0, 1), DaysBetween())])

    whole_seconds = (start if zone is None else start.dt.tz_convert("UTC")).dt.floor("s")
    expected = [
        60 * start.dt.hour + start.dt.minute,
        start.dt.day_of_week,
        start.dt.day,
        100 * start.dt.month + start.dt.day,
        ((last - whole_seconds) // YEAR).clip(lower=0),
        (end - start) / pd.Timedelta(days=1),
    ]
    found = features.apply(inputs)
    assert_allclose(found, np.column_stack(expected), rtol=1e-12)
    assert_array_equal([features.encode_row(row) for row in X.to_dict("records")], found)


def test_dates_far_from_the_training_dates(rng):
    schema, _ = learn_schema(column(random_dates(rng, 50, 100)))
    far = np.array(["0001-01-01T00:00", "1600-02-29T12:00", "9999-12-31T23:59"], "M8[s]")
    features = FeatureMap(schema, [Feature((0,), TimeOfDay()), Feature((0,), DayOfYear())])
    assert features.apply(schema.encode(column(far))).tolist() == [[0, 101], [720, 229], [1439, 1231]]
    minutes = np.datetime64("9000-01-01T00:00") + rng.integers(0, 10**8, 2000)
    inputs = schema.encode(column(minutes.astype("M8[s]")))
    assert_array_equal(features.apply(inputs)[:, 0], minutes.astype(np.int64) % 1440)
    assert_array_equal([features.encode_row([date]) for date in minutes], features.apply(inputs))


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (pd.date_range("2024-01-01", periods=600, freq="min"), []),
        (pd.date_range("2024-01-01", periods=100, freq="h"), ["time of day"]),
        (pd.date_range("2024-01-01", periods=500, freq="h"), ["time of day", "weekday"]),
        (pd.date_range("2024-01-01", periods=20, freq="D"), []),
        (pd.date_range("2024-01-01 09:00", periods=200, freq="D"), ["weekday", "day of the month"]),
        (pd.date_range("2024-01-01", periods=700, freq="D"), ["weekday", "day of the month", "season"]),
        (pd.date_range("2024-01-01", periods=200, freq="W"), ["season"]),
        (pd.date_range("2014-01-01", periods=100, freq="ME"), ["season"]),
        (pd.date_range("1950-01-01", periods=60, freq="YS"), []),
    ],
)
def test_only_parts_that_vary_and_come_round_again(dates, expected):
    assert parts_of(fit(column(dates), np.arange(len(dates)))) == ["instant", *expected]


@each()
def test_every_estimator_learns_the_weekend_on_later_rows(kind, rng):
    dates = random_dates(rng, 800, 80, "D")
    X = column(dates.dt.strftime("%Y-%m-%d"))
    y = (dates.dt.day_of_week >= 5).to_numpy(int)
    model = make(kind, n_estimators=20).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > (0.95 if classifies(kind) else 0.7)


@pytest.mark.parametrize("kind", ["DecisionTreeRegressor", "RandomForestRegressor", "BoostedTreesRegressor"])
def test_every_scorer_agrees(kind, rng, tmp_path):
    ordered = random_dates(rng, 600, 900).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    shipped = ordered + pd.to_timedelta(rng.integers(0, 200, 600), "h")
    X = pd.DataFrame({"ordered": ordered.mask(rng.random(600) < 0.05), "shipped": shipped})
    model = make(kind).fit(X, rng.normal(size=600))
    assert "days from ordered to shipped" in model.columns_.loc["shipped", "features"]
    expected = model.predict(X)
    assert_every_reader_predicts(model, X, expected)

    jitree.save(model, tmp_path / "model")
    for copy in jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(X), expected)
    X.to_parquet(tmp_path / "in.parquet")
    jitree.score_parquet(model, tmp_path / "in.parquet", tmp_path / "out.parquet")
    assert_array_equal(pd.read_parquet(tmp_path / "out.parquet")["prediction"], expected)
    assert_array_equal(jitree.dask.predict(model, dd.from_pandas(X, 3)).compute(scheduler="sync"), expected)


def test_the_time_between_two_dates_is_taken_only_if_they_move_together(rng):
    ordered = random_dates(rng, 400, 900, "D")
    n_days = rng.integers(0, 10, 400)
    X = pd.DataFrame({"shipped": ordered + pd.to_timedelta(n_days, "D"), "ordered": ordered})
    X["born"] = rng.permutation(random_dates(rng, 400, 900, "D"))
    model = fit(X, n_days > 3)
    assert model.get_n_leaves() == 2
    assert not any("days from" in feature for feature in model.columns_.loc["born", "features"])
    assert model.feature_importances_.tolist() == [0.5, 0.5, 0]


def test_an_ensemble_drops_the_instant_for_a_season_and_keeps_it_for_a_drift(rng):
    dates = random_dates(rng, 3000, 1000, "D")
    days = (dates - dates[0]).dt.days.to_numpy()
    noise = rng.normal(0, 0.1, 3000)
    season = np.cos(days / 365 * 2 * np.pi) + (dates.dt.day_of_week >= 5) / 2 + noise
    assert "instant" not in parts_of(make("RandomForestRegressor").fit(column(dates), season))
    assert "instant" in parts_of(make("RandomForestRegressor").fit(column(dates), days / 100 + noise))
    assert "instant" in parts_of(fit(column(dates), season))


def test_an_instant_that_adds_nothing_goes_unless_something_changed_lately(rng):
    dates = random_dates(rng, 3000, 1000, "h")
    daily = np.cos(dates.dt.hour / 4) + rng.normal(0, 0.5, 3000)
    is_recent = dates > dates.quantile(0.9)
    forest = make("RandomForestRegressor", n_estimators=20)
    assert "instant" not in parts_of(forest.fit(column(dates), daily))
    assert "instant" in parts_of(forest.fit(column(dates), daily + is_recent))
    assert "instant" in parts_of(forest.fit(column(dates[:900]), daily[:900]))  # Under a year has no years to count.


def test_later_rows_do_not_follow_the_last_row_alone():
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=5100, freq="h")})
    y = np.append(np.zeros(4999), 20.0)
    model = jitree.BoostedTreesRegressor(n_estimators=100, column_types={"at": "instant"}).fit(X[:5000], y)
    assert_allclose(model.predict(X[5000:]), 1.0, atol=0.1)  # That is the mean of the last bin's 20 rows.


@pytest.mark.parametrize("has_gaps", [False, True])
def test_boosted_trees_learn_any_weekdays_by_cuts_in_their_order(has_gaps, rng):
    dates = pd.Series(pd.date_range("2024-01-01", periods=1000, freq="4h")).mask(has_gaps & (rng.random(1000) < 0.1))
    y = dates.dt.day_of_week.isin([1, 4]) + 2.0 * dates.isna()
    model = jitree.BoostedTreesRegressor(n_estimators=80, max_leaf_nodes=8).fit(dates.to_frame("at"), y)
    assert_allclose(model.predict(dates.to_frame("at")), y, atol=0.01)


def test_an_instant_has_no_parts(rng):
    model = fit(column(random_dates(rng, 100, 800)), np.arange(100), column_types={"x": "instant"})
    assert parts_of(model) == [model.columns_.loc["x", "type"]] == ["instant"]


@each(lambda kind: kind in NAMES and has("monotonic_cst")(kind))
def test_a_constraint_on_a_date_holds(kind, rng):
    dates = random_dates(rng, 300, 800)
    y = (dates.dt.day_of_week >= 5) | (dates > dates.median())
    model = make(kind, monotonic_cst={"x": 1}).fit(column(dates), y.to_numpy(int))
    assert (np.diff(answers(model, column(dates)).reshape(300, -1)[:, -1]) >= 0).all()


def test_an_unused_date_leaves_no_date_in_the_model(rng):
    X = column(random_dates(rng, 300, 800)).assign(flag=rng.integers(0, 2, 300))
    model = fit(X, X.flag)
    assert "no tree tests it" in model.columns_.loc["x", "reason"]
    assert_array_equal(model.predict(X[["flag"]]), X.flag)
    assert model.predict_one({"flag": 1}) == 1
