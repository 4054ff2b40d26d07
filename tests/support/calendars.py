"""Dates that are hard to take apart, and trees that tell every value of one calendar feature from its neighbours."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

import jitree
from jitree.data.calendar import (
    SECONDS_IN_YEAR,
    DayOfMonth,
    DayOfYear,
    DaysBetween,
    TimeOfDay,
    Weekday,
    YearsBefore,
)
from jitree.data.features import Feature, FeatureMap
from jitree.estimators import base

LAST = pd.Timestamp("2024-03-05 14:30:10")  # the date from which years are counted back
FEATURES = ["time of day", "weekday", "day of month", "day of year", "years before", "days between"]
ZONES = ["Europe/Paris", "America/St_Johns", "Australia/Lord_Howe", "CET", "UTC", "UTC+05:30", "UTC-03:00", "Etc/GMT+5"]
_MIDNIGHTS = "1899-12-31 1900-03-01 1968-02-29 1969-12-31 1970-01-01 2000-02-29 2000-03-01 2024-01-01 2100-03-01"
_CLOCK_CHANGES = [  # in UTC
    "1976-03-28 00:00",  # Paris
    "2024-03-31 01:00",
    "2024-10-27 01:00",
    "2040-10-28 01:00",
    "2006-10-29 02:31",  # St John's, where the clocks went back to the day before
    "2024-04-06 15:00",  # Lord Howe, by half an hour
]


def hard_dates(zone=None):
    """Two columns of dates, with gaps. The first has instants at, and just beside, those where a feature changes."""
    rng = np.random.default_rng(0)
    anniversaries = LAST - pd.to_timedelta(SECONDS_IN_YEAR * np.array([-1, 0, 1, 2, 60]), "s")
    edges = np.array([*([] if zone else _MIDNIGHTS.split()), *_CLOCK_CHANGES, *anniversaries.astype(str)], "M8[us]")
    beside = edges[:, None] + np.array([-1_000_000, -1, 0, 999_999, 1_000_000], "m8[us]")
    drawn = np.datetime64("1969", "us") + rng.integers(60 * SECONDS_IN_YEAR * 10**6, size=40).astype("m8[us]")
    start = pd.Series(np.concatenate([beside.ravel(), drawn]))
    gaps = rng.choice([-86_400, 0, 59 * 86_400, 400 * 86_400], len(start)) * 10**6 + rng.integers(
        2 * 10**6, size=len(start)
    )
    X = pd.DataFrame({"start": start, "end": start + gaps.astype("m8[us]")})
    X.iloc[-3:-1, 0] = X.iloc[-2:, 1] = pd.NaT
    return X.apply(lambda dates: dates.dt.tz_localize("UTC").dt.tz_convert(zone)) if zone else X


def _feature(name, inputs):
    if name == "days between":
        return Feature((0, 1), DaysBetween())
    if name == "years before":
        return Feature((0,), YearsBefore(int(LAST.timestamp()) - inputs.columns[0].origin))
    parts = {"time of day": TimeOfDay, "weekday": Weekday, "day of month": DayOfMonth, "day of year": DayOfYear}
    return Feature((0,), parts[name]())


def fitted_on(names, X, model=None, y=None):
    """A model that has just these features. The default gives each of their values a leaf and an answer of its own."""

    def choose(table, *_):
        inputs = table.features.inputs
        features = FeatureMap(inputs, [_feature(name, inputs) for name in names])
        return replace(table, features=features, X=features.apply(table.X))

    with patch.object(base, "choose_features", choose):
        y = np.random.default_rng(0).random(len(X)) if y is None else y
        return (jitree.DecisionTreeRegressor() if model is None else model).fit(X, y)


def orders(zone=None, n_rows=400):
    """A table whose dates give calendar features by themselves, and a target that needs them."""
    rng = np.random.default_rng(0)
    placed = pd.Series(pd.Timestamp("2021-01-01", tz=zone) + pd.to_timedelta(rng.integers(10**8, size=n_rows), "s"))
    wait = rng.integers(10**6, size=n_rows)
    y = 3 * (placed.dt.day_of_week >= 5) + 2 * (placed.dt.hour >= 17) + (placed.dt.month > 9) + wait / 5e5
    X = pd.DataFrame({"placed": placed, "sent": placed + pd.to_timedelta(wait, "s")})
    return X.mask(rng.random(X.shape) < 0.03), y
