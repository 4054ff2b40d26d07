"""Dates and times as people write them give the clean column's model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jitree
from jitree.data.spelt_dates import DateSpelling
from tests.tables.support import NO_WARNINGS, assert_every_reader_predicts, assert_read_alike, column, fit, type_of

pytestmark = NO_WARNINGS
N_ROWS = 300


def random_times(rng, unit):
    minutes = pd.to_timedelta(rng.integers(0, 3 * 365 * 24 * 60, N_ROWS), "min")
    return pd.Series(pd.Timestamp("2021-01-01") + minutes).dt.floor(unit)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d %B %Y", "%d-%b-%y", "%b %d, %Y", "%A, %B %d, %Y"),
        *("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", " %Y-%m-%d ", "%d %b %Y %I:%M %p"),
        *("%Y년 %m월 %d일", "%a %b %d %H:%M:%S %Y", "%d/%b/%Y:%H:%M:%S", "%Y%m%dT%H%M%S", "%d %b %Y %Hh%M"),
    ],
)
def test_a_date_with_one_reading(form, rng):
    clean = random_times(rng, "min" if "%M" in form else "D")
    assert_read_alike(clean, clean.dt.strftime(form), rng.normal(size=N_ROWS))


@pytest.mark.parametrize(
    "form", ["%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"]
)
def test_training_settles_the_order_of_day_and_month(form, rng):
    clean = random_times(rng, "min" if "%M" in form else "D")
    spelt = column(clean.dt.strftime(form))
    y = rng.normal(size=N_ROWS)
    expected = fit(column(clean), y).predict(column(clean))
    model = fit(spelt, y)
    assert_every_reader_predicts(model, spelt, expected)
    assert_array_equal(model.predict(column(clean)), expected)
    is_ambiguous = (clean.dt.day <= 12).to_numpy()
    assert_array_equal(model.predict(spelt[is_ambiguous]), expected[is_ambiguous])
    assert model.columns_.loc["x", "spelling"] == form


def test_text_after_datetimes_is_read_only_if_it_has_one_meaning(rng):
    clean = random_times(rng, "D")
    y = rng.normal(size=N_ROWS)
    model = fit(column(clean), y)
    assert_array_equal(model.predict(column(clean.dt.strftime("%m/%d/%Y"))), model.predict(column(clean)))
    with pytest.raises(ValueError, match=r"'x' has '03/04/2022', which is ambiguous"):
        model.predict_one({"x": "03/04/2022"})
    assert_array_equal(model.predict(column(clean.dt.strftime("%d.%m.%Y"))), model.predict(column(clean)))
    with pytest.raises(ValueError, match=r"'x' has '03/04/2022', which is ambiguous"):
        model.predict(column(["25/04/2022", "03/04/2022"]))  # Beside 04/25/2022, it would be 4 March.


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kolkata"])
def test_dates_with_a_zone(zone, rng):
    clean = random_times(rng, "min").dt.tz_localize("UTC").dt.tz_convert(zone)
    y = rng.normal(size=N_ROWS)
    model = fit(column(clean.astype(str)), y, column_types={"x": "instant"})
    expected = fit(column(clean), y, column_types={"x": "instant"}).predict(column(clean))
    assert_every_reader_predicts(model, column(clean.astype(str)), expected)
    assert_array_equal(model.predict(column(clean)), expected)


@pytest.mark.parametrize("form", ["%H:%M", "%H:%M:%S", "%I:%M %p"])
def test_times_of_day(form, rng):
    times = random_times(rng, "min")
    assert_read_alike(times.dt.time, times.dt.strftime(form), rng.normal(size=N_ROWS))


@pytest.mark.parametrize(("form", "unit"), [("%Y-%m", "M"), ("%m/%Y", "M"), ("%b %Y", "M"), ("%d. %m. %Y", "D")])
def test_months_and_spaced_dots(form, unit, rng):
    clean = random_times(rng, "D").dt.to_period(unit).dt.start_time
    y = rng.normal(size=N_ROWS)
    expected = fit(column(clean), y).predict(column(clean))
    assert_array_equal(fit(column(clean.dt.strftime(form)), y).predict(column(clean)), expected)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%d/%m/%Y %I:%M:%S %p", "%Y-%m-%d %H:%M:%S"])
def test_reading_in_bulk_agrees_with_reading_one_by_one(form, rng):
    faulty = ["31/02/2022 10:00", "25/03/2022 24:00", "25/03/2022", "10:00", "", "25/03/2022 10:00 x", "25/03/2022 "]
    texts = [*random_times(rng, "min").dt.strftime(form), *faulty]
    spelling = DateSpelling(form, day_first=True)
    for dtype in object, "string[pyarrow]":
        dates = spelling.read_many(pd.Series(texts, dtype=dtype), is_zoned=False)
        assert not np.isnat(dates[:N_ROWS]).any()
        assert all(np.isnat(date) or date == spelling.read(text) for date, text in zip(dates, texts, strict=True))


def test_months_in_other_languages():
    texts = ["5. März 2024", "5 mars 2024", "5 de marzo de 2024", "March 5th, 2024"]
    days = pd.date_range("2024-03-01", periods=9)
    assert fit(column(days), days.day).predict(column(texts)).tolist() == [5] * 4


def test_placeholders_among_dates_are_missing(rng):
    clean = random_times(rng, "D").mask(rng.random(N_ROWS) < 0.2)
    assert_read_alike(clean, clean.dt.strftime("%Y-%m-%d").fillna("?"), rng.normal(size=N_ROWS))


def test_dates_whose_days_are_all_twelve_or_under_are_refused_with_the_remedy(rng):
    clean = random_times(rng, "D")
    clean = clean[clean.dt.day <= 12]
    spelt = column(clean.dt.strftime("%d/%m/%Y"))
    y = rng.normal(size=len(clean))
    with pytest.raises(ValueError, match=r"'x'.*day and month are ambiguous.*column_types=\{'x': '%d/%m/%Y'\}"):
        fit(spelt, y)
    model = fit(spelt, y, column_types={"x": "%d/%m/%Y"})
    assert "x" in jitree.split_table(spelt, y, "squared_error", column_types={"x": "%d/%m/%Y"}).index
    assert_array_equal(model.predict(column(clean)), fit(column(clean), y).predict(column(clean)))


def test_one_late_row_settles_the_order():
    texts = [f"{day:02}/{month:02}/2024" for day in range(1, 13) for month in range(1, 13)] * 20
    model = fit(column([*texts, "25/03/2024"]), np.arange(len(texts) + 1))
    assert model.columns_.loc["x", "spelling"] == "%d/%m/%Y"


def test_sql_refuses_a_column_in_which_one_date_is_not_iso():
    texts = pd.date_range("2020-01-01", periods=2000).strftime("%Y-%m-%d").tolist()
    assert "2022-" in jitree.export_sql(fit(column(texts), np.arange(2000), max_depth=1), "t")
    texts[1001] = "25/03/2020"
    with pytest.raises(ValueError, match="'x'"):
        jitree.export_sql(fit(column(texts), np.arange(2000), max_depth=1), "t")


def test_a_date_in_the_other_order_is_refused(rng):
    model = fit(column(random_times(rng, "D").dt.strftime("%d/%m/%Y")), rng.normal(size=N_ROWS))
    with pytest.raises(ValueError, match=r"'x' has '03/25/2022', which does not have its day first"):
        model.predict(column(["03/25/2022"]))


def test_a_format_makes_dates_of_numbers(rng):
    clean = random_times(rng, "D")
    y = rng.normal(size=N_ROWS)
    numbers = column(clean.dt.strftime("%Y%m%d").astype(int))
    model = fit(numbers, y, column_types={"x": "%Y%m%d"})
    assert_every_reader_predicts(model, numbers, fit(column(clean), y).predict(column(clean)))


@pytest.mark.parametrize("values", [["1.2.10", "1.2.11", "2.0.1"], ["May", "June"], ["2019-20", "2020-21"]])
def test_other_text_is_not_taken_for_dates(values):
    assert type_of(values * 10) == "category"
