"""A table changed by a file or a mistake gives the same result, one warning, or an error that names the cause."""

import io
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jitree.data.learning import learn_schema
from jitree.data.limits import DataWarning
from tests.data.test_schema import NAN, one

pytestmark = pytest.mark.filterwarnings("error")
DAYS = pd.to_datetime(["2020-01-01", "2020-01-02"])


def only_warning(call, *args):
    """Return the call's result and the message of its single warning, which must point at the caller."""
    with pytest.warns(DataWarning) as caught:
        result = call(*args)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return result, str(caught[0].message)


def test_ordinary_and_declared_columns_get_none():
    assert learn_schema(one(["1", "2", "3"]), ["x"])[0].n_categories[0] == 3
    assert learn_schema(one(["1", "2"], "category"))[0].n_categories[0] == 2
    assert learn_schema(one(["1st", "2nd", "10-19", "A4", "may"]))[0].n_categories[0] == 5
    assert learn_schema(one([2**60, 2**60 + 1]), "all")[0].columns[0].categories == (2**60, 2**60 + 1)


def test_unseen_categories_are_missing_with_one_warning():
    schema = learn_schema(pd.DataFrame({"a": ["ash", "elm"], "b": ["x", "y"]}))[0]
    encoded, message = only_warning(schema.encode, pd.DataFrame({"a": ["birch", "elm"], "b": ["x", "z"]}))
    assert_array_equal(encoded, [[NAN, 0], [1, NAN]])
    assert "'birch' in column 'a'" in message and "'z' in column 'b'" in message
    schema.warned.clear()
    encoded, message = only_warning(schema.encode_row, {"a": "birch", "b": "y"})
    assert_array_equal(encoded, [NAN, 1])
    assert "'birch'" in message
    unused = pd.DataFrame({"a": pd.Categorical(["elm"], ["oak", "elm"]), "b": [NAN]})
    assert_array_equal(schema.encode(unused), [[1, NAN]])


@pytest.mark.parametrize(
    ("trained", "asked", "expected"),
    [
        (one([1.5, 2.0]), ["1.5", " 2 ", None, "", "1e3"], [1.5, 2, NAN, NAN, 1000]),
        (one([1.5, 2.0]), pd.Categorical([7, 3]), [7, 3]),
        (one([1, 2], "category"), [2.0, NAN, 1.0], [1, NAN, 0]),
        (one([1, 2], "category"), ["2", "1.0"], [1, 0]),
        (one(["1", "2", "x"], "category"), [2.0, NAN, 1], [1, NAN, 0]),
        (one(["1", "2", "x"], "category"), ["2.0", "x"], [1, 2]),
        (one(["007", "010"], "category"), [10, 7], [1, 0]),
        (one([False, True]), ["TRUE", "False"], [1, 0]),
        (one([False, True]), [1.0, 0.0], [1, 0]),
        (one(["False", "True"]), [True, False], [1, 0]),
        (one(DAYS), ["2020-01-03", None], [86400e9, NAN]),
        (one(DAYS), [NAN], [NAN]),
        (one(DAYS.tz_localize("UTC")), [pd.NaT], [NAN]),
    ],
)
def test_values_that_changed_type_on_the_way(trained, asked, expected):
    schema = learn_schema(trained)[0]
    assert_array_equal(schema.encode(one(asked))[:, 0], expected)
    assert_array_equal([schema.encode_row({"x": value})[0] for value in asked], expected)


def test_a_trip_through_csv_changes_nothing():
    frame = pd.DataFrame({"n": [0.5, 1], "c": pd.Categorical([3, None]), "b": [True, None], "d": DAYS})
    frame["t"] = DAYS - DAYS[0]
    schema, encoded = learn_schema(frame)
    for dtype in (None, str):
        assert_array_equal(schema.encode(pd.read_csv(io.StringIO(frame.to_csv()), dtype=dtype)), encoded)


@pytest.mark.parametrize(
    ("trained", "asked", "cause"),
    [
        (one([1.5]), "lots", "held numbers .* the text 'lots'"),
        (one([1.5]), DAYS[0], "held numbers .* Timestamp"),
        (one(["ash", "elm"]), 1.0, "held text categories .* the number 1.0"),
        (one(["1", "01"], "category"), 1, "held text categories .* the number 1"),
        (one(DAYS), 1577836800, "held dates .* the number"),
        (one(DAYS), "01/02/2020", "ambiguous.* giving its format"),
        (one(DAYS), DAYS[0].tz_localize("UTC"), "without a time zone"),
        (one(DAYS.tz_localize("Asia/Tokyo")), DAYS[0], "Asia/Tokyo"),
        (one(DAYS - DAYS[0]), 5, "held durations"),
    ],
)
def test_values_that_cannot_be_matched(trained, asked, cause):
    schema = learn_schema(trained)[0]
    with pytest.raises(ValueError, match=f"'x'.*{cause}"):
        schema.encode(one([asked]))
    with pytest.raises(ValueError, match=f"'x'.*{cause}"):
        schema.encode_row({"x": asked})


def test_columns_match_by_name():
    schema = learn_schema(pd.DataFrame({"height": [1.0], "width": [2.0]}))[0]
    asked = {"junk": [[1, 2]], "width": [4], "height": [3]}
    for form in (pd.DataFrame, pl.DataFrame, pa.table):
        assert schema.encode(form(asked)).tolist() == [[3, 4]]
    with pytest.raises(ValueError, match=r"height \(the nearest match is 'heights'\)"):
        schema.encode(pd.DataFrame({"heights": [1], "width": [2]}))
    with pytest.raises(ValueError, match="more than one column named 'width'"):
        schema.encode(pd.DataFrame([[1, 2, 3]], columns=["width", "height", "width"]))
    for unnamed in (np.array([[3, 4]]), pd.DataFrame([[3, 4]])):
        assert "by position" in only_warning(schema.encode, unnamed)[1]
    with pytest.raises(ValueError, match="X has 1 features, but Tree is expecting 2 features as input"):
        schema.encode(np.ones((1, 1)), "Tree")
    numbered = learn_schema(pd.DataFrame([[1, 2]]))[0]
    assert numbered.encode(pd.DataFrame([[4, 3]], columns=[1, 0])).tolist() == [[3, 4]]


def test_mistaken_rows():
    schema = learn_schema(pd.DataFrame({"height": [1.0], "width": [2.0]}))[0]
    assert_array_equal(schema.encode_row({"width": 2, "id": 7}), [NAN, 2])
    with pytest.raises(ValueError, match="'heigth'"):
        schema.encode_row({"width": 2, "heigth": 7})
    for row, cause in [({"a": 1}, "none of the model's"), ([1], "2 values"), (np.ones((1, 2)), "1-D"), ("ab", "str")]:
        with pytest.raises(ValueError, match=cause):
            schema.encode_row(row)
    with pytest.raises((TypeError, ValueError), match="'width'"):
        schema.encode_row({"width": np.array([1, 2])})


@pytest.mark.parametrize("number", [2, -0.0, True, np.float32(0.1), "3.5", " ", None, NAN, pd.NA, 2**63 + 1])
@pytest.mark.parametrize("grade", [7, 7.0, "7", None])
def test_a_dict_is_read_as_any_other_mapping_is(number, grade):
    schema = learn_schema(pd.DataFrame({"x": [1.0, 2.0], "grade": pd.Categorical([5, 7])}))[0]
    row = {"grade": grade, "x": number}
    assert schema.encode_row(row).tobytes() == schema.encode_row(MappingProxyType(row)).tobytes()


@pytest.mark.parametrize("value", [np.timedelta64(5, "ns"), np.datetime64(5, "ns"), np.complex128(1 + 2j), b"x"])
def test_a_dict_cannot_pass_other_things_for_numbers(value):
    with pytest.raises(ValueError, match="'x' held numbers"):
        learn_schema(pd.DataFrame({"x": [1.0, 2.0]}))[0].encode_row({"x": value})


def out_of_range():
    X = sparse.csr_array(np.eye(2))
    X.indices[1] = 9
    return X


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (None, "got NoneType"),
        ("table.csv", "got str"),
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (np.ones((2, 2, 2)), "3D"),
        (np.ones((0, 3)), "0 sample"),
        (pd.DataFrame(index=[1]), "0 feature"),
        (np.ones((2, 2)) * 1j, "Complex data"),
        (one([[1], [2]]), "Column 'x' holds"),
        (pa.table({"x": [[1]]}), "Column 'x' holds list"),
        (pl.DataFrame({"x": [[1]]}), "Column 'x' holds List"),
        (pl.LazyFrame({"x": [1]}), "collect"),
        (one([DAYS[0], DAYS[0].tz_localize("UTC")], object), "with and without a time zone"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column named 'a'"),
        (sparse.csr_array([[NAN]]), "NaN"),
        (out_of_range(), "ind"),
        (np.broadcast_to(np.int8(1), (2**30, 1)), "1,073,741,824 rows; the limit"),
        (sparse.csr_array((1, 2**24 + 1)), "columns; the limit"),
    ],
)
def test_unusable_tables(X, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        learn_schema(X)


@pytest.mark.parametrize("choice", ["x", ["y"], [1], [True, False], 0, [0.5]])
def test_bad_categorical_features(choice):
    with pytest.raises(ValueError, match="categorical_features"):
        learn_schema(one([1]), choice)


def test_sparse_input_has_no_categories():
    with pytest.raises(ValueError, match=r"categorical_features .* sparse"):
        learn_schema(sparse.eye_array(2), [0])
    with pytest.raises(ValueError, match="sparse"):
        learn_schema([["a"]])[0].encode(sparse.eye_array(1))
