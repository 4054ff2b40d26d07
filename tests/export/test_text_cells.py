"""A cell of another type than training's gives `predict`'s answer in SQL, or an error that names its column."""

import numpy as np
import pandas as pd
import pytest

import jitree
from jitree.data.folding import BLANKS, PLACEHOLDERS
from tests.export.test_onnx import assert_agrees
from tests.support import engines
from tests.support.engines import TABLE

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
NO_VALUES = [*sorted(BLANKS | PLACEHOLDERS), " N/A\t", "Unknown", "-", "—", "...", "####", "\xa0", None]
DAYS = pd.date_range("2024-02-20", periods=20)


@pytest.fixture(params=[*((name, name) for name in engines.NAMES), ("sqlite", None), ("duckdb", None)], ids=str)
def engine(request):
    with engines.connected(request.param[0]) as connected:
        connected.dialect = request.param[1]
        yield connected


def fitted(values, **options):
    """Return a model in which each value, and a missing one, has its own answer."""
    X = pd.DataFrame({"the cell": values}).reindex(range(len(values) + 1))
    return jitree.DecisionTreeRegressor(**options).fit(X, np.arange(len(X)))


def assert_read(engine, model, cells):
    engine.agrees(model, pd.DataFrame({"the cell": cells}), leaf=False)


def assert_stopped(engine, model, cells, wanted):
    query = jitree.export_sql(model, TABLE, dialect=engine.dialect)
    for cell in cells:
        engine.store(TABLE, pd.DataFrame({"the cell": [None, cell]}))
        with pytest.raises(Exception, match=f"Column .?the cell.? needs {wanted}, or score_parquet"):
            engine.run(query)


def test_text_among_numbers(engine):
    model = fitted([-3.0, 0, 0.5, 7, 1200])
    assert_read(engine, model, ["7", " -3.0 ", "+.5", "0", "1.2e3", "7.", "7\r", *NO_VALUES])
    assert_stopped(engine, model, ["$1,200", "3,14", "12%", "７", "(3)", "7 kg", "seven", "0x7"], "a plain number")


@pytest.mark.parametrize("training", [DAYS, DAYS.strftime("%F")], ids=["dates", "text"])
def test_text_among_dates(training, engine):
    model = fitted(training)
    valid = ["2024-02-29", " 2024-03-01T23:59", "2024-03-02 00:00:59.25\n", "2000-02-29", "1900-12-31 12:00:00"]
    assert_read(engine, model, [*valid, *NO_VALUES, *["to follow"] * (training is not DAYS)])
    spelt = [
        "25/02/2024",
        "2024/02/25",
        "Feb 25, 2024",
        "2024-02",
        "2024-02-25 2:30 PM",
        "２０２４-０２-２５",
        "2024-2-5",
    ]
    invalid = ["2023-02-29", "1900-02-29", "2024-04-31", "2024-13-01", "2024-02-25 24:00", "2024-02-25 12:00:00.5Z"]
    assert_stopped(engine, model, spelt + invalid, "a date as YYYY-MM-DD")


@pytest.mark.parametrize("name", ["duckdb", "postgres"])
def test_text_among_dates_with_a_zone(name):
    model = fitted(DAYS.tz_localize("Asia/Tokyo"))
    with engines.connected(name) as engine:
        assert_read(engine, model, ["2024-02-25 23:00:00+09:00", "2024-02-25T23:00:00Z", "?", None])
        assert_stopped(engine, model, ["2024-02-25 23:00", "03/04/2024 10:00+01"], "an ISO 8601 date with a zone")


@pytest.mark.parametrize("training", [pd.array([False, True], "boolean"), ["False", "TRUE"]], ids=["flags", "text"])
def test_text_among_booleans(training, engine):
    model = fitted(training)
    words = ["true", " FALSE\t", "1", "0", "1.0", "+0", "2", "yes", "e", "-", "?", "", "###", None]
    assert_read(engine, model, words + ["ＴＲＵＥ", "fal\u200bſe", "是"] * isinstance(training, list))
    assert_read(engine, model, [1.0, 0.0, 2.0, None, None])
    assert_stopped(engine, model, ["１", "0_1"], "true or false")


def test_text_among_categories_that_are_numbers(engine):
    model = fitted([1, 7, 12], categorical_features=["the cell"])
    assert_read(engine, model, ["7", "7.0", "07", " 1.2e1", "8", "true", "A7", "?", "", None])
    assert_stopped(engine, model, ["1_2", "７"], "a plain number")


def test_text_among_many_such_categories(engine):
    model = fitted(range(70), categorical_features=["the cell"])
    assert_read(engine, model, ["7", "69.0", "70", "A7", "?", None])
    assert_read(engine, model, [0, 7, 69, 70])


def test_numbers_among_categories_that_are_text(engine):
    model = fitted(["01234", "7", "1.50", "A7"], categorical_features=["the cell"])
    assert len(set(model.predict(pd.DataFrame({"the cell": [1234, 7, 1.5, 8]})))) == 4
    assert_read(engine, model, [1234, 7, 8])
    assert_read(engine, model, [1234.0, 7.0, 1.5, 8.0])
    assert_read(engine, model, ["1234", "1.5", "7.0"])


def test_categories_that_have_been_through_float32(engine):
    model = fitted([0.1, 0.2, 2.5], categorical_features=["the cell"])
    X = pd.DataFrame({"the cell": np.float32([0.1, 0.2, 2.5, 0.3]).astype(float)})
    assert model.predict(X[:3]).tolist() == [0, 1, 2]
    engine.agrees(model, X)
    assert_agrees(model, X)
