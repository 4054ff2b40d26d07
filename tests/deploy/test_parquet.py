import copy
import datetime as dt
import os
import subprocess
import sys

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import fs, parquet
from sklearn.base import is_classifier

import jitree
from jitree.deploy import parquet as scoring
from jitree.model.fitted import FittedModel
from tests.support.processes import ROOT
from tests.support.shipped import answers, awkward, fitted, table_for


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(scoring, "_BATCH_ROWS", 64)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "kind", ["forest", "voting forest", "c45", "regression tree", "two outputs", "imported", "boosted vector leaves"]
)
def test_a_file_gets_the_models_answers(kind):
    model = fitted(kind)
    X = table_for(kind, 300, seed=1)[0]
    X.assign(id=range(300), nested=[[1]] * 300).iloc[:, ::-1].to_parquet("in", row_group_size=110)
    assert jitree.score_parquet(model, "in", "out", ["id", "nested"], probabilities=is_classifier(model)) == 300
    out = pd.read_parquet("out")
    n = model.n_outputs_
    assert out["id"].tolist() == list(range(300))
    assert_array_equal(out.iloc[:, 2 : 2 + n].squeeze(), model.predict(X))
    if is_classifier(model):
        assert_array_equal(out.iloc[:, 2 + n :], answers(model, X))


def test_kept_columns_keep_their_types():
    X = awkward(200)[0]
    X.to_parquet("in")
    jitree.score_parquet(fitted("forest"), "in", "out", X.columns, probabilities=True)
    before = parquet.read_table("in")
    after = parquet.read_table("out")
    assert after.column_names[8:] == ["prediction", "probability_it's", "probability_low", "probability_高"]
    assert after.select(range(8)).to_pylist() == before.to_pylist()
    assert [after[name].type for name in ("select", "count")] == [before[name].type for name in ("select", "count")]


def test_a_partitioned_folder(tmp_path):
    model = fitted("forest")
    X = awkward(300, seed=1)[0]
    X.assign(id=range(300)).to_parquet("in", partition_cols=["select"])
    (tmp_path / "in" / "_SUCCESS").touch()
    jitree.score_parquet(model, "in", "out", ["id", "select"])
    out = pd.read_parquet("out").sort_values("id")
    assert_array_equal(out["prediction"], model.predict(X))
    assert out["select"].fillna("").tolist() == X["select"].fillna("").tolist()


def test_files_that_differ_in_types_and_one_warning_for_the_whole_job(tmp_path):
    model = jitree.DecisionTreeRegressor().fit(pd.DataFrame({"c": ["a", "b", None]}), [1, 2, 3])
    (tmp_path / "in").mkdir()
    parts = [([None], [1]), (["a", "new"], [2.5, 3]), (["other", "b"], [None, None])]
    for number, (c, kept) in enumerate(parts):
        parquet.write_table(pa.table({"c": c, "kept": kept}), f"in/{number}.parquet")
    with pytest.warns(jitree.DataWarning, match="'new', 'other' in column 'c'") as caught:
        jitree.score_parquet(model, "in", "out", "kept")
    assert len(caught) == 1
    assert parquet.read_table("out").to_pydict() == {"kept": [1, 2.5, 3, None, None], "prediction": [3, 1, 2, 2, 2]}
    parquet.write_table(pa.table({"kept": [1]}), "in/3.parquet")
    with pytest.raises(ValueError, match=r"3\.parquet lacks.*'c'"):
        jitree.score_parquet(model, "in", "out")


def test_arrays_match_by_position_and_numbered_columns_by_name():
    X = pd.DataFrame([[1.0, 5], [2, 5]], index=["p", "q"])
    X.assign(id=[7, 8]).rename(columns=str).to_parquet("in")
    for rows in (X, X.to_numpy()):
        model = jitree.DecisionTreeClassifier().fit(rows, [True, False])
        jitree.score_parquet(model, "in", "out", "id")
        assert parquet.read_table("out").to_pydict() == {"id": [7, 8], "prediction": [True, False]}
    with pytest.raises(ValueError, match="by position"):
        jitree.score_parquet(model, "in", "out")


def write_files(files):
    for path, columns in files.items():
        fs.LocalFileSystem().create_dir(path.rpartition("/")[0])
        parquet.write_table(pa.table(columns), path)


def identity(values):
    """A model that answers with the position of the value in column x."""
    return jitree.DecisionTreeRegressor().fit(pd.DataFrame({"x": values}), range(len(values)))


def test_polars_keeps_the_key_in_each_file_too():
    pl.DataFrame({"x": [1, 2, 10], "day": [dt.date(2020, 1, 1)] * 3}).write_parquet("in", partition_by=["x", "day"])
    jitree.score_parquet(identity([1, 2, 10]), "in", "out", ["x", "day"])
    assert parquet.read_table("out").to_pylist()[2] == {"x": 10, "day": dt.date(2020, 1, 1), "prediction": 2}


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        (["00501", "10001"], ["00501", "10001"]),
        (["01", "1"], ["01", "1"]),
        (["__HIVE_DEFAULT_PARTITION__"], [None]),
        (["", "a%2Fb=c"], ["", "a/b=c"]),
        (["2", "10", "__HIVE_DEFAULT_PARTITION__"], [2, 10, None]),
        (["2", "2147483648"], ["2", "2147483648"]),
    ],
)
def test_partition_keys_stay_as_written(written, kept):
    write_files({f"a=1/x={key}/0.parquet": {"other": [0]} for key in written})
    X = pd.DataFrame({"x": pd.Categorical([*kept, "z"])})
    model = jitree.DecisionTreeRegressor().fit(X, range(len(X)))
    jitree.score_parquet(model, "a=1", "out", "x")
    assert parquet.read_table("out").to_pydict() == {"x": kept, "prediction": list(range(len(kept)))}
    with pytest.raises(ValueError, match="keep names 'a'"):
        jitree.score_parquet(model, "a=1", "out", "a")


@pytest.mark.parametrize("index", [None, "customer"])
def test_dasks_files_come_in_natural_order_and_their_index_is_no_feature(index):
    X = pd.DataFrame({"x": range(24)}).rename_axis(index)
    dd.from_pandas(X, 12).to_parquet("in", compute_kwargs={"scheduler": "synchronous"})
    model = jitree.DecisionTreeRegressor().fit(X.to_numpy(), range(24))
    for keep in ([], [index or "__null_dask_index__"]):
        jitree.score_parquet(model, "in", "out", keep)
        assert parquet.read_table("out").to_pydict() == {name: list(range(24)) for name in [*keep, "prediction"]}


@pytest.mark.parametrize(
    "dates",
    [
        np.array(["0001-01-01", "2020-01-01T00:00:00.000001", "9999-12-31"], "M8[us]"),
        np.array(["1960-01-01T01:01:01", "2020-01-01", "2020-01-01T00:00:00.000000001"], "M8[ns]"),
    ],
)
def test_sparks_timestamps_keep_their_range_and_precision(dates, tmp_path):
    (tmp_path / "in").mkdir()
    for number, date in enumerate([*dates, None]):
        table = pa.table({"x": pa.array([date], pa.from_numpy_dtype(dates.dtype))})
        parquet.write_table(table, f"in/{number}.parquet", use_deprecated_int96_timestamps=True)
    jitree.score_parquet(identity(dates), "in", "out", "x")
    out = parquet.read_table("out")[:3]
    assert out["prediction"].to_pylist() == [0, 1, 2]
    assert_array_equal(out["x"].to_numpy(), dates, strict=True)


def test_an_interval_of_months_is_no_duration():
    duckdb.sql("COPY (SELECT INTERVAL 1 MONTH AS x) TO 'in' (FORMAT parquet)")
    with pytest.raises(ValueError, match=r"'x' held durations.*months=1"):
        jitree.score_parquet(identity(pd.to_timedelta([1, 40], "D")), "in", "out")


FRESH_PROCESS = """
import jitree, polars, pyarrow.parquet
model, tables = jitree.load("model"), [pyarrow.parquet.read_table("in"), polars.read_parquet("in")]
jitree.score_parquet(model, "in", "out")
print(pyarrow.parquet.read_table("out")["prediction"].to_pylist(), *(model.predict(X).tolist() for X in tables))
"""


@pytest.mark.processes
def test_periods_in_a_process_where_pandas_has_not_yet_told_arrow_of_them():
    months = pd.period_range("2020-01", periods=2, freq="M")
    pd.DataFrame({"x": months}).to_parquet("in")
    jitree.save(identity(months), "model")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run = subprocess.run([sys.executable, "-c", FRESH_PROCESS], env=environment, capture_output=True, text=True)
    assert run.stdout.count("[0.0, 1.0]") == 3, run.stderr


def test_periods_and_intervals_are_kept():
    X = pd.DataFrame({"x": pd.period_range("2020", periods=2, freq="Q"), "band": pd.interval_range(0, 2)})
    X.to_parquet("in")
    jitree.score_parquet(identity(X["x"]), "in", "out", X.columns)
    pd.testing.assert_frame_equal(pd.read_parquet("out"), X.assign(prediction=[0.0, 1.0]))


CODED = pa.array(["a"]).dictionary_encode()


@pytest.mark.parametrize(
    "kept",
    [
        [CODED, pa.array(["b"])],
        [pa.array(["b"], pa.large_string()), CODED, pa.array([None])],
        [CODED, pa.DictionaryArray.from_arrays(pa.array([0], pa.int8()), ["b"], ordered=True)],
        [pa.array([1], pa.int8()), pa.array([2**40])],
        [pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("us"))],
    ],
)
def test_a_kept_column_may_change_its_type_between_files(kept):
    write_files({f"in/{number}.parquet": {"x": [0], "kept": values} for number, values in enumerate(kept)})
    jitree.score_parquet(identity([0, 1]), "in", "out", "kept")
    assert parquet.read_table("out")["kept"].to_pylist() == [values[0].as_py() for values in kept]


@pytest.mark.parametrize("kept", [["a", 1], [0.5, 2**60 + 1]])
def test_a_kept_column_that_no_type_holds_is_named(kept):
    write_files({f"in/{number}.parquet": {"x": [0], "kept": [value]} for number, value in enumerate(kept)})
    with pytest.raises(ValueError, match="'kept' differs in type"):
        jitree.score_parquet(identity([0, 1]), "in", "out", "kept")


def test_uris_and_file_systems(tmp_path):
    write_files({f"a b/in/x={x}/0.parquet": {"other": [0]} for x in (0, 1)})
    model = identity([0, 1])
    subtree = fs.SubTreeFileSystem(str(tmp_path / "a b"), fs.LocalFileSystem())
    memory, _ = fs.FileSystem.from_uri("mock:///")
    for x in (0, 1):
        memory.create_dir(f"bucket/x={x}")
        parquet.write_table(pa.table({"other": [0]}), f"bucket/x={x}/0.parquet", filesystem=memory)
    sources = [((tmp_path / "a b/in").as_uri(), None), ("in", subtree), ("a b/in", fs.LocalFileSystem())]
    for number, (source, filesystem) in enumerate([*sources, ("bucket/", memory)]):
        jitree.score_parquet(model, source, (tmp_path / f"out {number}").as_uri(), filesystem=filesystem)
        assert parquet.read_table(f"out {number}").to_pydict() == {"prediction": [0, 1]}
    for source, filesystem in sources:
        with pytest.raises(ValueError, match="nor inside it"):
            jitree.score_parquet(model, source, "a b/in/out", filesystem=filesystem)
    with pytest.raises(ValueError, match="must be a local file"):
        jitree.score_parquet(model, "a b/in", "mock:///out")
    with pytest.raises(TypeError, match=r"pyarrow\.fs\.FileSystem, not str"):
        jitree.score_parquet(model, "a b/in", "out", filesystem="local")


def test_a_file_that_is_not_parquet_is_named(tmp_path):
    write_files({"in/0.parquet": {"x": [0]}})
    (tmp_path / "in/notes.txt").write_text("exported on Monday")
    with pytest.raises(ValueError, match=r"notes\.txt cannot be read as Parquet"):
        jitree.score_parquet(identity([0, 1]), "in", "out")
    with pytest.raises(FileNotFoundError, match="absent"):
        jitree.score_parquet(identity([0, 1]), "absent", "out")


def test_no_rows():
    awkward()[0][:0].to_parquet("in")
    assert jitree.score_parquet(fitted("tree"), "in", "out", "count") == 0
    assert parquet.read_table("out").to_pydict() == {"count": [], "prediction": []}


def test_a_failure_part_way_leaves_the_destination_alone(tmp_path):
    X = awkward(300)[0].assign(count=["1"] * 299 + ["many"])
    X.to_parquet("in")
    (tmp_path / "out").write_text("old")
    with pytest.raises(ValueError, match="'count' held numbers"):
        jitree.score_parquet(fitted("tree"), "in", "out")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in", "out"]
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize("failing", [0, 2])
def test_a_full_disk_is_reported_for_any_batch(failing, tmp_path, monkeypatch):
    awkward(300)[0].to_parquet("in")
    monkeypatch.setattr("jitree.deploy.parquet._BATCH_ROWS", 100)
    calls = iter(range(3))

    def write_batch(writer, batch):
        if next(calls) == failing:
            raise OSError("No space left on device")

    monkeypatch.setattr(parquet.ParquetWriter, "write_batch", write_batch)
    with pytest.raises(OSError, match="No space"):
        jitree.score_parquet(fitted("tree"), "in", "out")
    assert [file.name for file in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"keep": "nothing"}, "keep names 'nothing'"),
        ({"keep": "prediction"}, "more than one column named 'prediction'"),
        ({"destination": "in"}, "neither the source"),
        ({"source": "."}, "nor inside it"),
        ({"source": "misspelt"}, "nearest match is 'counts'"),
        ({"probabilities": True}, "needs a classifier"),
    ],
)
def test_bad_requests(change, cause):
    awkward()[0].assign(prediction=1).to_parquet("in")
    awkward()[0].rename(columns={"count": "counts"}).to_parquet("misspelt")
    with pytest.raises(ValueError, match=cause):
        jitree.score_parquet(fitted("regression tree"), **{"source": "in", "destination": "out"} | change)


def test_progress_and_the_missing_extra(capsys, monkeypatch):
    awkward()[0].to_parquet("in")
    jitree.score_parquet(copy.copy(fitted("tree")).set_params(verbose=1), "in", "out")
    assert "150/150" in capsys.readouterr().err
    monkeypatch.delitem(sys.modules, "jitree.deploy.parquet_files")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"jitree\[parquet\]"):
        jitree.score_parquet(fitted("tree"), "in", "out")


def test_memory_does_not_grow_with_the_file_even_in_one_row_group(monkeypatch):
    monkeypatch.setattr(scoring, "_BATCH_ROWS", 20_000)
    model = jitree.DecisionTreeRegressor().fit(pd.DataFrame({"x": [0, 1]}), [0, 1])
    held = []
    parquet.write_table(pa.table({"x": np.random.default_rng(0).random(2_000_000)}), "in", row_group_size=10**7)
    values = FittedModel.values
    before = pa.total_allocated_bytes()
    monkeypatch.setattr(FittedModel, "values", lambda *a: held.append(pa.total_allocated_bytes()) or values(*a))
    jitree.score_parquet(model, "in", "out", "x")
    assert len(held) == 100
    assert max(held) - before < 6e6  # the column is 16 MB
