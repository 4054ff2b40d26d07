"""A value means the same whichever library read it. One table holds every type of column, with gaps."""

import datetime as dt
import warnings
from decimal import Decimal
from unittest import mock
from uuid import UUID

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import jitree
import jitree.dask
from jitree.dask._census import take_census
from jitree.dask._learning import learn_inputs, sampled_outputs
from jitree.data.learning import learn_schema
from jitree.data.schema import Schema

pytestmark = pytest.mark.filterwarnings("error::jitree.DataWarning")

N_ROWS = 48
N_LEVELS = 5
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
CLOCKS_GO_BACK = 1_603_585_800  # 02:30 in Paris, which comes again an hour later
WORDS = ["ash", "élm", "a b", "50%", "高"]


def levels_by_type(rng):
    """Return, for each type, the kind of column that it makes and a few distinct values in ascending order."""

    def ints(low, high):
        return low + np.sort(rng.choice(high - low, N_LEVELS, replace=False))

    found = {}
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"):
        limits = np.iinfo(name)
        found[name] = "number", pa.array(ints(max(limits.min, -(2**52)), min(limits.max, 2**52)).astype(name))
    for name in ("float16", "float32", "float64"):
        found[name] = "number", pa.array((ints(-500, 500) / 10).astype(name))
    for name in ("decimal32", "decimal64", "decimal128"):
        if hasattr(pa, name):
            found[name] = "number", pa.array([Decimal(int(n)) / 100 for n in ints(-999, 9999)], getattr(pa, name)(7, 2))
    for unit, ticks in TICKS.items():
        counts = ints(-(10**9) * ticks, 2 * 10**9 * ticks)
        found[f"timestamp_{unit}"] = "datetime", pa.array(counts, pa.timestamp(unit))
        found[f"tokyo_{unit}"] = "datetime", pa.array(counts, pa.timestamp(unit, "Asia/Tokyo"))
        shortest = -(10**6) * ticks if unit == "ns" else 0
        found[f"duration_{unit}"] = "duration", pa.array(ints(shortest, 10**6 * ticks), pa.duration(unit))
        clock = ints(0, 86_400 * min(ticks, 10**6)) * max(ticks // 10**6, 1)  # pandas cannot read a finer time
        kind = pa.time32(unit) if ticks < 10**6 else pa.time64(unit)
        found[f"time_{unit}"] = "duration", pa.array(clock.astype(f"i{kind.bit_width // 8}"), kind)
    paris = (CLOCKS_GO_BACK + 3600 * np.arange(-1, N_LEVELS - 1)) * 10**6
    days = [dt.date(1950, 1, 1) + dt.timedelta(int(n)) for n in ints(0, 30_000)]
    uuids = sorted(rng.bytes(16) for _ in range(N_LEVELS))
    return found | {
        "paris": ("datetime", pa.array(paris, pa.timestamp("us", "Europe/Paris"))),
        "date32": ("datetime", pa.array([*days[:-1], dt.date(9999, 12, 31)], pa.date32())),
        "date64": ("datetime", pa.array(days, pa.date64())),
        "period": ("datetime", pa.array(pd.PeriodIndex.from_ordinals(ints(0, 700), freq="M").array)),
        "interval": ("category", pa.array(pd.arrays.IntervalArray.from_breaks([*ints(0, 99) / 4, 25.0]))),
        "bool": ("category", pa.array([False, True])),
        "text": ("category", pa.array(sorted(WORDS))),
        "large_text": ("category", pa.array(sorted(WORDS), pa.large_string())),
        "dictionary": ("category", pa.array(sorted(WORDS)).dictionary_encode()),
        "bytes": ("category", pa.array([b"\x00", b"a", b"b\xff"])),
        "uuid": ("category", pa.array(uuids, pa.uuid() if hasattr(pa, "uuid") else pa.binary(16))),
    }


def every_type(rng):
    """Return a table with every type of column, each column's kind, and each cell's rank within its column."""
    columns = {}
    kinds = {}
    ranks = {}
    for name, (kind, levels) in levels_by_type(rng).items():
        picks = rng.permutation(np.arange(N_ROWS) % (len(levels) + 1))
        gaps = picks == len(levels)
        columns[name] = levels.take(pa.array(picks, mask=gaps))
        kinds[name] = kind
        ranks[name] = np.where(gaps, np.nan, picks)
    return pa.table(columns), kinds, pd.DataFrame(ranks)


def records(path):
    return pd.read_parquet(path).astype(object).to_dict("records")


READERS = {
    "arrow": parquet.read_table,
    "arrow chunks": lambda path: pa.Table.from_batches(parquet.ParquetFile(path).iter_batches(7)),
    "pandas": pd.read_parquet,
    "pandas nullable": lambda path: pd.read_parquet(path, dtype_backend="numpy_nullable"),
    "pandas arrow": lambda path: pd.read_parquet(path, dtype_backend="pyarrow"),
    "pandas objects": lambda path: pd.read_parquet(path).astype(object),
    "polars": pl.read_parquet,
    "records": records,
    "dict": lambda path: pd.read_parquet(path).to_dict("list"),
}


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    monkeypatch.setattr("distributed.warn", warnings.warn)
    with dask.config.set(scheduler="synchronous"):
        yield


def learnt_by_dask(path, choice):
    frame = dd.read_parquet(path, split_row_groups=True)
    parts = [(part, np.zeros(len(part.compute())), None) for part in frame.to_delayed()]
    with mock.patch("jitree.dask._row_sample._MOST_SAMPLED_ROWS", N_ROWS // 2):
        census = take_census(parts, len(frame.columns), classifies=False).compute()
    evidence = sampled_outputs(census.sample, False).evidence(False)
    return learn_inputs(jitree.RandomForestRegressor(categorical_features=choice), census.sample, evidence, parts, None)


def assert_same(found, expected, names, readers):
    differing = [name for name, a, b in zip(names, found.T, expected.T, strict=True) if not np.array_equal(a, b, True)]
    assert not differing, f"{readers} disagree on {differing}"


@pytest.mark.parametrize("choice", ["from_dtype", "all"])
def test_any_reader_may_fit_and_any_other_score(choice, rng, tmp_path):
    table, kinds, ranks = every_type(rng)
    path = tmp_path / "table.parquet"
    parquet.write_table(table, path, row_group_size=20)
    tables = {name: read(path) for name, read in READERS.items()} | {"memory": table}
    schemas = {name: learn_schema(X, choice)[0] for name, X in tables.items()} | {"dask": learnt_by_dask(path, choice)}
    tables["dask"] = dd.read_parquet(path).compute()
    rows = records(path)
    for fitter, schema in schemas.items():
        expected_kinds = kinds if choice == "from_dtype" else dict.fromkeys(kinds, "category")
        assert {column.name: column.kind for column in schema.columns} == expected_kinds, fitter
        expected = schema.encode(table)
        assert_same(pd.DataFrame(expected).rank(method="dense").to_numpy() - 1, ranks.to_numpy(), kinds, fitter)
        if fitter != "dask":  # which takes the middle of a column of dates from a sample
            assert_same(expected, schemas["memory"].encode(table), kinds, (fitter, "memory"))
        schema = Schema.from_state(schema.to_state())
        for scorer, X in tables.items():
            assert_same(schema.encode(X), expected, kinds, (fitter, scorer))
        assert_same(np.vstack([schema.encode(row) for row in rows]), expected, kinds, (fitter, "one dict"))


def duckdb_folder(table, path, keys):
    connection = duckdb.connect(config={"threads": 1})
    connection.register("source", table)
    listed = ", ".join(f'"{key}"' for key in keys)
    connection.sql(f"COPY source TO '{path}' (FORMAT parquet, PARTITION_BY ({listed}))")


def dask_folder(table, path, keys):
    frame = table.to_pandas()
    typed = {name: pd.arrays.ArrowExtensionArray(table[name]) for name in frame if frame[name].dtype == object}
    dd.from_pandas(frame.assign(**typed), 2).to_parquet(path, partition_on=keys)


# Each writer, and the columns that it cannot write or would change.
WRITERS = {
    "pandas": (lambda table, path, keys: table.to_pandas().to_parquet(path, partition_cols=keys), []),
    "polars": (lambda table, path, keys: pl.from_arrow(table).write_parquet(path, partition_by=keys), []),
    "duckdb": (duckdb_folder, ["period", "interval", "float16", "tokyo_ns", "duration_us", "duration_ns"]),
    "dask": (dask_folder, ["interval", "uuid"]),
}


def sensitive_forest(X, choice, rng):
    """Fit a forest whose predictions depend on every column."""
    forest = jitree.ExtraTreesRegressor(20, max_features=1, categorical_features=choice, random_state=0, n_jobs=1)
    assert forest.fit(X, rng.random(N_ROWS)).feature_importances_.all()
    return forest


def assert_scored_as_in_memory(folder, table, rng):
    X = table.drop_columns("id")
    for choice in ("from_dtype", "all"):
        for training in (X, X.to_pandas()):
            forest = sensitive_forest(training, choice, rng)
            jitree.score_parquet(forest, folder, folder.with_name("scores"), "id")
            scores = pd.read_parquet(folder.with_name("scores")).sort_values("id")
            assert_array_equal(scores["prediction"], forest.predict(X))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_folder_from_any_writer_is_scored_as_the_table_is(writer, rng, tmp_path):
    write, left_out = WRITERS[writer]
    table = every_type(rng)[0].drop_columns(left_out).append_column("id", pa.array(range(N_ROWS)))
    write(table, tmp_path / "folder", ["text"])
    assert_scored_as_in_memory(tmp_path / "folder", table, rng)


KEYS = ["int64", "float32", "float64", "decimal128", "bool", "date32", "timestamp_us", "paris", "time_ms"]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_partition_key_of_any_type_is_the_value_that_it_was(writer, rng, tmp_path):
    table = every_type(rng)[0].select(KEYS).append_column("id", pa.array(range(N_ROWS)))
    WRITERS[writer][0](table, tmp_path / "folder", KEYS)
    assert_scored_as_in_memory(tmp_path / "folder", table, rng)


@pytest.mark.parametrize("choice", ["from_dtype", "all"])
def test_dask_scores_a_file_and_a_frame_whose_objects_it_made_text(choice, rng, tmp_path):
    binary_columns = ["bytes"] if hasattr(pa, "uuid") else ["bytes", "uuid"]  # Dask cannot turn these into text.
    table = every_type(rng)[0].drop_columns(binary_columns)
    parquet.write_table(table, tmp_path / "table.parquet", row_group_size=20)
    X = pd.read_parquet(tmp_path / "table.parquet")
    forest = sensitive_forest(X, choice, rng)
    for frame in dd.read_parquet(tmp_path / "table.parquet", split_row_groups=True), dd.from_pandas(X, 3):
        assert_array_equal(jitree.dask.predict(forest, frame).compute(), forest.predict(X))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (dt.date(2020, 1, 2), "2020-01-02"),
        (dt.date(2020, 1, 2), np.datetime64("2020-01-02")),
        (pd.Period("2020-03"), "2020-03"),
        (pd.Period("2020Q2"), dt.date(2020, 4, 1)),
        (dt.time(3, 30), "03:30"),
        (dt.time(3, 30), "03:30:00.000000"),
        (dt.timedelta(2), "2 days"),
        (dt.timedelta(1, 5), pa.MonthDayNano([0, 1, 5 * 10**9])),
        (Decimal("1.10"), 1.1),
        (0.1, np.float32(0.1)),
        (UUID(int=5), str(UUID(int=5))),
        (b"ash", "ash"),
        (pd.Interval(0, 1.5), "(0, 1.5]"),
    ],
    ids=repr,
)
def test_a_category_is_found_in_another_type(one, other):
    for trained, asked in (one, other), (other, one):
        schema = learn_schema(pd.DataFrame({"x": pd.Series([trained], dtype=object)}), "all")[0]
        assert schema.encode_row({"x": asked}).tolist() == [0]


@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        ("2020-01-02", "2020-01-02 00:00"),
        ("01", "1"),
        (dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 0, 0, 1)),
        (dt.date(2020, 1, 2), pd.Timestamp("2020-01-02", tz="UTC")),
        (2**53 + 1, float(2**53)),
        (1073741800, float(2**30)),  # the shortest digits of that float32
        (0.1, 0.1 + 1e-12),
    ],
    ids=repr,
)
def test_a_different_value_stays_unseen(trained, asked):
    schema = learn_schema(pd.DataFrame({"x": pd.Series([trained], dtype=object)}), "all")[0]
    with pytest.warns(jitree.DataWarning, match="unseen"):
        assert np.isnan(schema.encode_row({"x": asked})).all()
