"""Tables of every kind become the same arrays."""

import datetime as dt
import json
import pickle
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import compute
from scipy import sparse

from jitree.data.learning import learn_schema
from jitree.data.limits import DataWarning
from jitree.data.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


def one(values, dtype=None):
    """Make a frame of one column, named "x"."""
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def stored(schema):
    """Return the schema after a round trip through JSON."""
    return Schema.from_state(json.loads(json.dumps(schema.to_state(), allow_nan=False)))


def mixed():
    return pd.DataFrame(
        {
            "number": [0.1, NAN, -np.inf, 3.0],
            "count": pd.array([1, 2, None, 2**40], dtype="Int64"),
            "text": ["elm", None, "ash", "elm"],
            "flag": pd.array([True, None, False, True], dtype="boolean"),
            "kind": pd.Categorical(["b", "a", None, "b"], categories=["z", "b", "a"]),
            "size": pd.Categorical(["S", "L", "S", None], categories=["S", "M", "L"], ordered=True),
            "when": pd.to_datetime(["2020-01-02", None, "2020-01-01", "2020-01-03"]).tz_localize("Asia/Tokyo"),
            "wait": pd.to_timedelta([1, 2, None, 3], unit="s"),
        }
    )


# The encoding of `mixed()`.
MIXED = np.array(
    [
        [0.1, 1, 1, 1, 1, 0, 0, -1e9],
        [NAN, 2, NAN, NAN, 0, 2, NAN, 0],
        [-np.inf, NAN, 0, 0, NAN, 0, -86400e9, NAN],
        [3, 2**40, 1, 1, 1, NAN, 86400e9, 1e9],
    ]
)


def as_polars(frame):
    return pl.from_pandas(frame).with_columns(pl.col("size").cast(pl.String).cast(pl.Enum(["S", "M", "L"])))


FORMS = {
    "pandas": lambda frame: frame,
    "arrow dtypes": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": pa.table,
    "batch": lambda frame: pa.table(frame).to_batches()[0],
    "chunks": lambda frame: pa.concat_tables([pa.table(frame).slice(0, 1), pa.table(frame).slice(1)]),
    "polars": as_polars,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_library_gives_the_same_schema_and_matrix(form):
    schema, encoded = learn_schema(form(mixed()))
    assert_array_equal(encoded, MIXED)
    assert encoded.flags.f_contiguous
    assert schema == learn_schema(mixed())[0] == stored(schema) == pickle.loads(pickle.dumps(schema))
    assert schema.n_categories.tolist() == [0, 0, 2, 2, 2, 0, 0, 0]
    assert_array_equal(schema.encode(form(mixed().iloc[::-1, ::-1].reset_index(drop=True))), MIXED[::-1])


def test_objects_records_and_rows_encode_as_the_frame_does():
    frame = mixed()
    schema = learn_schema(frame)[0]
    assert_array_equal(schema.encode(frame.astype(object)), MIXED)
    assert_array_equal(schema.encode(frame.to_dict("records")), MIXED)
    for i, expected in enumerate(MIXED):
        row = frame.iloc[i]
        assert_array_equal(schema.encode(frame.iloc[[i]])[0], expected)
        for form in (row, row[::-1], row.to_dict(), row.dropna().to_dict(), row.tolist(), row.to_numpy()):
            assert_array_equal(schema.encode_row(form), expected)


def test_arrow_chunks_with_their_own_dictionaries():
    chunks = [pa.array(words).dictionary_encode() for words in (["b", None], ["c", "a", "b"])]
    assert_array_equal(learn_schema(pa.table({"x": pa.chunked_array(chunks)}))[1][:, 0], [1, NAN, 2, 0, 1])


def test_arrow_chunks_whose_categories_outnumber_their_codes():
    codes = pa.array(range(100), pa.int8())
    chunks = [pa.DictionaryArray.from_arrays(codes, pa.array(range(start, start + 100))) for start in (0, 100)]
    assert_array_equal(learn_schema(pa.table({"x": pa.chunked_array(chunks)}))[1][:, 0], range(200))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_pass_through(dtype, tmp_path):
    X = np.arange(24, dtype=dtype).reshape(6, 4)
    np.save(tmp_path / "X.npy", X)
    for form in (X, X.T, X[::-2, ::2], np.load(tmp_path / "X.npy", mmap_mode="r")):
        schema, encoded = learn_schema(form)
        assert type(encoded) is np.ndarray
        assert np.shares_memory(encoded, form) and np.shares_memory(schema.encode(form), form)
    assert (schema.names[1], schema.named, schema.feature_names) == ("feature_1", False, None)


def test_other_arrays_are_converted_without_rounding():
    X = np.array([[1, 2**24 + 1], [3, 4]])
    unaligned = np.frombuffer(b"\0" + X.astype(float).tobytes(), offset=1).reshape(2, 2)
    for form in (X, X.astype(">f8"), X.astype(">i4"), X.astype(object), X.tolist(), unaligned, pd.DataFrame(X)):
        encoded = learn_schema(form)[1]
        assert encoded.dtype == np.float64 and encoded.flags.aligned
        assert_array_equal(encoded, X)
    assert learn_schema(X % 100)[1].dtype == np.float32
    assert_array_equal(learn_schema(np.ma.masked_equal(X, 3))[1], [[1, 2**24 + 1], [NAN, 4]])
    assert_array_equal(learn_schema([[1.5, "b"], [None, "a"]])[1], [[1.5, 1], [NAN, 0]])
    assert_array_equal(learn_schema([[1.5, "b"], [NAN, "a"]])[1], [[1.5, 1], [NAN, 0]])


@pytest.mark.parametrize(
    ("column", "kind", "expected"),
    [
        (one(["NA", "nan", "None", None]), "category", [0, 2, 1, NAN]),
        (one([4, "four", 2.5, "many"]), "category", [1, 2, 0, 3]),
        (one([NAN, NAN]), "number", [NAN, NAN]),
        (one([None, None], "str"), "category", [NAN, NAN]),
        (one([NAN, NAN], object), "category", [NAN, NAN]),
        (one([True, True]), "category", [1, 1]),
        (one([Decimal("1.5"), None, 2]), "number", [1.5, NAN, 2]),
        (one([1.5, pd.NA], "Float64"), "number", [1.5, NAN]),
        (one([0, 2.5], "Sparse[float]"), "number", [0, 2.5]),
        (one([dt.date(2020, 1, 2), None, dt.date(2020, 1, 1)]), "datetime", [0, NAN, -86400e9]),
        (one(pd.period_range("2020-01-01", periods=2, freq="D")), "datetime", [-86400e9, 0]),
        (one([dt.timedelta(seconds=1), None], object), "duration", [0, NAN]),
        (one(pd.cut([1, 9], [0, 2, 5, 10])), "ordered", [0, 2]),
        (one(["a\0b", "a\0c", "a"], object), "category", [1, 2, 0]),
        (np.array([["2020-02"], ["NaT"]], "M8[M]"), "datetime", [0, NAN]),
        (pl.DataFrame({"x": [dt.date(2020, 1, 1), None]}), "datetime", [0, NAN]),
        (pl.DataFrame({"x": [Decimal("1.5"), None]}), "number", [1.5, NAN]),
        (pl.DataFrame({"x": pl.Series([None, None], dtype=pl.String)}), "category", [NAN, NAN]),
        (pa.table({"x": [dt.date(2020, 1, 1), None]}), "datetime", [0, NAN]),
        (pa.table({"x": [Decimal("1.5"), None]}), "number", [1.5, NAN]),
        (pa.table({"x": [dt.time(2), dt.time(1)]}), "duration", [0, -3600e9]),
        (pa.table({"x": pa.array(["b", None, "a"], pa.string_view())}), "category", [1, NAN, 0]),
        (pa.table({"x": compute.run_end_encode([5, 5, None])}), "number", [5, 5, NAN]),
        (pa.table({"x": [pa.MonthDayNano([0, 1, 5]), None]}), "duration", [5, NAN]),
        (pa.table(one(pd.cut([9, NAN, 1], [0, 2, 5, 10]))), "ordered", [2, NAN, 0]),
        (one([dt.time(2, tzinfo=dt.UTC), dt.time(1, tzinfo=dt.UTC)]), "category", [1, 0]),
        (pa.table({"x": [None, None]}), "category", [NAN, NAN]),
    ],
)
def test_kinds_of_column(column, kind, expected):
    schema, encoded = learn_schema(column)
    assert schema.columns[0].kind == kind
    assert_array_equal(encoded[:, 0], expected)
    assert_array_equal(stored(schema).encode(column)[:, 0], expected)


def test_a_column_that_was_all_missing_accepts_anything_later():
    schema = learn_schema(pd.DataFrame({"x": [None, None], "y": pd.Series([None, None], dtype="str")}))[0]
    with pytest.warns(DataWarning, match="'ash'"):
        assert np.isnan(schema.encode(pd.DataFrame({"x": ["ash"], "y": ["elm"]}))).all()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(-4 * 10**9, 4 * 10**9), min_size=1, max_size=6, unique=True))
def test_dates_do_not_depend_on_unit_or_zone(seconds):
    dates = pd.Series(np.array(seconds, "M8[s]")).dt.tz_localize("UTC")
    schema, encoded = learn_schema(one(dates))
    assert_array_equal(np.argsort(encoded[:, 0]), np.argsort(seconds))
    for unit in ("ms", "us", "ns"):
        later = one(dates.dt.as_unit(unit).dt.tz_convert("Etc/GMT+5"))
        assert_array_equal(schema.encode(later), encoded)
        assert_array_equal(schema.encode_row(later.iloc[0]), encoded[0])


def test_neighbouring_nanoseconds_stay_apart_and_far_dates_fit():
    dates = np.datetime64("2024-05-01", "ns") + np.arange(4)
    schema, encoded = learn_schema(one(dates))
    assert np.diff(encoded[:, 0]).tolist() == [1, 1, 1]
    assert schema.columns[0].decode(encoded[1, 0] + 0.5) == dates[1]
    schema, encoded = learn_schema(one(np.array(["2020-01-01", "2020-01-02", "9999-12-31"], "M8[s]")))
    assert schema.columns[0].decode(encoded[2, 0]).year == 9999


def test_values_print_as_users_know_them():
    schema = learn_schema(mixed().assign(day=pd.to_datetime(["2020-01-02"] * 4)))[0]
    values = [0.1 + 0.2, 1_700_000_001.5, 1, 0, NAN, 1.5, 3600e9, 0.5e9, 86400e9]
    assert [column.format(value) for column, value in zip(schema.columns, values, strict=True)] == [
        "0.3",
        "1700000001.5",
        "elm",
        "False",
        "missing",
        "M",
        "2020-01-02 01:00:00+09:00",
        "0 days 00:00:02.500000",
        "2020-01-03",
    ]


class OnlyAnArray:
    def __array__(self, dtype=None, copy=None):
        return np.array([1])


CHOICES = [
    make(items)
    for items in (["b"], [1], [-1], [False, True])
    for make in (list, tuple, np.array, pd.Index, pd.Series, pd.array, pl.Series, pa.array)
]


@pytest.mark.parametrize("choice", [*CHOICES, range(1, 2), np.array(1), np.array([[1]]), OnlyAnArray()])
def test_categorical_features(choice):
    schema, encoded = learn_schema(pd.DataFrame({"a": [5, 7], "b": [30, 10]}), choice)
    assert schema.columns[1].categories == (10, 30)
    assert encoded.tolist() == [[5, 1], [7, 0]]


@pytest.mark.parametrize("choice", [None, "from_dtype", [], np.array([]), [False, False]])
def test_no_further_categorical_features(choice):
    assert learn_schema(pd.DataFrame({"a": [5, 7], "b": ["x", "y"]}), choice)[0].n_categories.tolist() == [0, 2]


@pytest.mark.parametrize(
    "values", [range(5), list("abcde"), pd.date_range("2020", periods=5), pd.array([0, 1, 2, 3, 4, None], "Int8")]
)
def test_too_many_categories_are_refused_before_they_are_counted_one_by_one(values, monkeypatch):
    monkeypatch.setattr("jitree.data.infer_categories.MAX_CATEGORIES", 4)
    assert learn_schema(one(values)[1:], "all")[0].n_categories.tolist() == [4]
    monkeypatch.delattr("jitree.data.infer_categories.value_counts")
    with pytest.raises(ValueError, match="'x' has 5 categories; the limit is 4"):
        learn_schema(one(values), "all")


def test_all_columns_as_categories():
    schema, encoded = learn_schema(mixed(), "all")
    assert schema.n_categories.tolist() == [3, 3, 2, 2, 2, 2, 3, 3]
    assert_array_equal(stored(schema).encode(mixed()), encoded)


LABELS = [
    *(7, 2**70, 0.1, np.inf, "é\ud800", b"\xff", ("a", 1), frozenset("ab"), Decimal("1.10"), UUID(int=5)),
    *(dt.date(2020, 1, 1), dt.time(1, 2), dt.datetime(2021, 1, 1, 5), dt.timedelta(1, 2, 3), pd.Timedelta(5, "ns")),
    pd.Timestamp("2020-10-25 02:30:00.000000001+01:00").tz_convert("Europe/Paris"),
    *(pd.Timestamp("2020-01-01 00:00+05:30"), pd.Interval(0, 1.5, "left"), pd.Period("2020Q1")),
]


def test_labels_and_categories_of_every_type_are_stored_exactly():
    cells = np.fromiter(LABELS, object)
    frame = pd.DataFrame(np.tile(cells, (len(cells), 1)).T, columns=pd.Index(cells, dtype=object), dtype=object)
    schema = learn_schema(frame)[0]
    assert schema.feature_names is None
    assert repr(stored(schema).columns) == repr(schema.columns)
    assert stored(schema) == schema


def test_damaged_states_are_refused():
    text = json.dumps(learn_schema(mixed())[0].to_state())
    for old, new in [
        ('"n_columns": 8', '"n_columns": 9'),
        ('"n_columns": 8', '"n_columns": 8.0'),
        ('"position": 2', '"position": 8'),
        ('"position": 2', '"position": 3'),
        ('"ash"', '"elm"'),
        ('"ash"', "null"),
        ('"ash"', '["code", "x"]'),
        ('"ash"', "{}"),
        ('"ordered"', '"sorted"'),
        ('"ordered"', '"number"'),
        ('"origin": 2', '"origin": "2"'),
        ("Asia/Tokyo", "Asia/Nowhere"),
        ('"zone"', '"area"'),
        ('"origin": 0', '"clock": true, "origin": 0'),
        (text, "[]"),
    ]:
        with pytest.raises(ValueError, match="damaged"):
            Schema.from_state(json.loads(text.replace(old, new)))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_sparse_formats(form):
    dense = np.array([[0, 2, 0], [2**24 + 1, 0, -1]])
    schema, encoded = learn_schema(sparse.csr_matrix(dense).asformat(form))
    assert encoded.format == ("csc" if form == "csc" else "csr")
    assert encoded.indices.dtype == encoded.indptr.dtype == np.int32
    assert_array_equal(encoded.toarray(), dense)
    assert_array_equal(schema.encode(dense), dense)


def test_an_untidy_sparse_matrix_is_tidied_in_a_copy():
    X = sparse.csr_array((np.array([1.0, 2, 3]), np.array([2, 0, 2]), np.array([0, 3])), shape=(1, 3))
    encoded = learn_schema(X)[1]
    assert (encoded.indices.tolist(), encoded.data.tolist()) == ([0, 2], [2, 4])
    assert (X.indices.tolist(), X.data.tolist()) == ([2, 0, 2], [1, 2, 3])


def test_many_columns_and_categories():
    schema, encoded = learn_schema(sparse.eye_array(20_000, 50_000, format="csr"))
    assert (encoded.nnz, len(schema.n_categories), stored(schema).n_columns) == (20_000, 50_000, 50_000)
    words = [f"w{i:06}" for i in range(100_000)]
    assert_array_equal(learn_schema(one(words * 2))[1][:, 0], np.arange(200_000) % 100_000)
