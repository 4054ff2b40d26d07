"""Numbers as people write them give the clean column's model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import jitree
from jitree.data.spelt_numbers import NumberSpelling
from tests.support.tables import table
from tests.tables.support import NO_WARNINGS, assert_read_alike, column, fit, through_csv, type_of

pytestmark = NO_WARNINGS
N_ROWS = 300


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


def indian(number):
    digits = f"{number:.0f}"
    head = digits[:-3]
    groups = [head[max(end - 2, 0) : end] for end in range(len(head), 0, -2)]
    return ",".join([*reversed(groups), digits[-3:]])


# Each spelling, with the range of its numbers and their decimal places.
SPELLINGS = {
    "thousands": ("{:,.2f}".format, (0, 9e4), 2),
    "dollars": ("${:,.0f}".format, (0, 9e4), 0),
    "dollars and a space": ("${:,.2f} ".format, (0, 9e4), 2),
    "negative dollars": (lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}", (-9e3, 9e3), 2),
    "euros": (lambda x: german(f"{x:,.2f} €"), (0, 9e4), 2),
    "currency code": ("USD {:,.2f}".format, (0, 9e4), 2),
    "rupees": (lambda x: "₹" + indian(x), (0, 9e7), 0),
    "percent": ("{:.0f}%".format, (0, 100), 0),
    "french percent": (lambda x: german(f"{x:.1f}\u00a0%"), (0, 100), 1),
    "unit": ("{:.0f} cc".format, (600, 4000), 0),
    "unit without a space": ("{:.1f}km/h".format, (0, 200), 1),
    "decimal comma": (lambda x: german(f"{x:.2f}"), (-9, 9), 2),
    "spaced thousands": (lambda x: f"{x:,.2f}".replace(",", "\u202f").replace(".", ","), (0, 9e6), 2),
    "swiss": (lambda x: f"{x:,.2f}".replace(",", "'"), (0, 9e6), 2),
    "brackets": (lambda x: f"({-x:,.0f})" if x < 0 else f"{x:,.0f}", (-5e3, 5e3), 0),
    "trailing minus": (lambda x: f"{abs(x):.2f}{'-' * (x < 0)}", (-50, 50), 2),
    "true minus": (lambda x: f"{x:.1f}".replace("-", "−"), (-50, 50), 1),
    "kronor": ("SEK {:,.0f}".format, (0, 9e4), 0),
    "round price": ("{:.0f},- €".format, (0, 900), 0),
    "spreadsheet text": ("'{:.1f}".format, (0, 900), 1),
    "spreadsheet formula": ('="{:.1f}"'.format, (0, 900), 1),
    "padded": (" {:.0f} ".format, (0, 500), 0),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_gives_the_clean_columns_model(name, rng):
    spell, limits, decimals = SPELLINGS[name]
    clean = rng.uniform(*limits, N_ROWS).round(decimals)
    assert_read_alike(clean, [spell(x) for x in clean.tolist()], clean + rng.normal(size=N_ROWS))


@pytest.mark.parametrize("mark", ["?", "-", "N/A ", "#N/A", "#DIV/0!", "missing", " ", "--", "n.a.", "#VALUE!", "."])
@pytest.mark.parametrize("share", [0.01, 0.6])
def test_a_placeholder_among_numbers_is_a_missing_value(mark, share, rng):
    clean = rng.normal(size=N_ROWS).round(3)
    y = clean.copy()
    clean[: int(share * N_ROWS)] = np.nan
    order = rng.permutation(N_ROWS)
    spelt = [mark if np.isnan(x) else str(x) for x in clean[order]]
    assert_read_alike(clean[order], spelt, y[order])


def test_a_placeholder_among_few_different_numbers(rng):
    assert type_of(rng.choice(["1", "2", "3", "?"], N_ROWS)) == "number"
    assert type_of(np.array([1.5, 2, "?", 4] * 10, object)) == "number"


def test_a_tables_own_word_for_a_gap_leaves_a_column_of_numbers(rng):
    ages = np.where(rng.random(N_ROWS) < 0.2, "refused", rng.integers(18, 80, N_ROWS).astype(str))
    with pytest.warns(jitree.DataWarning, match="'refused'"):
        assert type_of(ages) == "number"


def test_other_text_is_missing_and_counted(rng):
    clean = rng.uniform(0, 900, 1000).round(1)
    spelt = clean.astype(str).astype(object)
    spelt[::50] = "about 300"
    with pytest.warns(jitree.DataWarning, match=r"'x' has 20 cells .*'about 300'") as caught:
        model = fit(column(spelt), clean)
    assert len(caught) == 1
    gaps = column(np.where(spelt == "about 300", np.nan, clean))
    assert_array_equal(model.predict(gaps), fit(gaps, clean).predict(gaps))


@pytest.mark.parametrize(("spell", "meant"), [("{:,.2f}".format, 1250), (lambda x: german(f"{x:.2f}"), 1.25)])
def test_training_settles_what_a_lone_comma_means(spell, meant):
    clean = np.array([0.5, 1.25, 3.14, 900, 1250, 1234.5, 5000] * 3)
    model = fit(column([spell(x) for x in clean]), clean)
    assert model.predict_one({"x": "1,250"}) == meant
    assert model.predict(column(["1,250", "0,5" if meant < 2 else "0.5"]))[0] == meant


def test_a_multiplier_adds_to_an_exponent():
    assert [NumberSpelling(is_share=True).read(text) for text in ("1.5k", "1e3k", "1E1%")] == [1500, 1e6, 0.1]


def test_a_percentage_is_a_share_where_training_had_shares():
    shares = np.arange(101) / 100
    assert fit(column(shares), shares).predict_one({"x": "12%"}) == 0.12
    assert fit(column(shares * 100), shares).predict_one({"x": "12%"}) == 0.12


@pytest.mark.parametrize("pair", [("{} kg", "{} g"), ("${}", "€{}")])
def test_two_units_or_currencies_are_refused_by_name(pair, rng):
    spelt = [pair[n % 2].format(n) for n in rng.integers(1, 500, N_ROWS)]
    with pytest.raises(ValueError, match=r"'x' has numbers in more than one.*column_types=\{'x'"):
        fit(column(spelt), np.arange(N_ROWS))
    assert type_of(spelt, column_types={"x": "category"}) == "category"


def test_another_unit_at_prediction_is_never_taken_for_the_same():
    kilos = np.arange(1, 400)
    model = fit(column([f"{n} kg" for n in kilos]), kilos)
    with pytest.warns(jitree.DataWarning, match="'x'.*'300 g'"):
        assert model.predict_one({"x": "300 g"}) == model.predict_one({"x": None})


@pytest.mark.parametrize(
    "values",
    [
        [f"{n:05d}" for n in range(1000, 21000, 500)],
        ["1.1", "1.10", "1.2", "1.20", "2.0"],
        ["12A", "12B", "14A", "15C", "3B"],
        ["1st", "2nd", "3rd", "4th"],
        ["10-19", "20-29", "30-39"],
        ["1 month", "6 months", "2 years"],
        ["1 Mill Lane", "2 High Street", "7 Elm Road", "9 Oak Way", "3 The Green"],
    ],
    ids=lambda values: values[0],
)
def test_codes_stay_categories(values):
    X = column(values * 6)
    y = np.tile(np.arange(len(values)) * 7 % 41, 6)
    model = fit(X, y)
    assert model.columns_.loc["x", "type"] == "category"
    assert_array_equal(model.predict(X), y)


def test_declared_categories_stay_categories(rng):
    values = [f"${n}" for n in rng.integers(0, 40, N_ROWS)]
    assert type_of(values) == "number"
    assert type_of(pd.Categorical(values)) == type_of(values, categorical_features=["x"]) == "category"


def test_a_regression_target_may_be_spelt_too(rng):
    X = column(rng.normal(size=50))
    y = rng.integers(0, 9000, 50)
    spelt = [f"${n:,}" for n in y]
    assert_array_equal(fit(X, spelt).predict(X), y)
    assert fit(X, y).score(X, spelt) == 1


@given(
    st.lists(st.text("0123456789.,$()-% e'k", max_size=9), min_size=1, max_size=30),
    st.builds(NumberSpelling, st.sampled_from([",", ".", ""]), is_share=st.booleans()),
    st.sampled_from([object, "string[pyarrow]"]),
)
def test_reading_in_bulk_agrees_with_reading_one_by_one(texts, spelling, dtype):
    for text, number in zip(texts, spelling.read_many(pd.Series(texts, dtype=dtype)), strict=True):
        assert np.isnan(number) or number == spelling.read(text), text


def test_question_marks_cost_a_forest_on_california_nothing(rng):
    X, y = table("california_housing")
    rows = rng.permutation(len(X))[:5000]
    X = X.iloc[rows]
    y = y.iloc[rows]
    y = y.to_numpy()
    is_gap = rng.random(X.shape) < 0.01

    def score(table):
        return jitree.RandomForestRegressor(random_state=0).fit(table[:4000], y[:4000]).score(table[4000:], y[4000:])

    assert score(through_csv(X.astype(object).mask(is_gap, "?"))) == score(through_csv(X.mask(is_gap))) > 0.72
