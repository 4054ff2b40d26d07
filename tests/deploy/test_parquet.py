import copy
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet
from sklearn.base import is_classifier

import jitree
from jitree.deploy import parquet as scoring
from jitree.model.fitted import FittedModel
from tests.support.shipped import answers, awkward, fitted, table_for


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(scoring, "_BATCH_ROWS", 64)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", ["forest", "voting forest", "c45", "regression tree", "two outputs", "imported"])
def test_a_file_gets_the_models_answers(kind):
    model, X = fitted(kind), table_for(kind, 300, seed=1)[0]
    X.assign(id=range(300), nested=[[1]] * 300).iloc[:, ::-1].to_parquet("in", row_group_size=110)
    assert jitree.score_parquet(model, "in", "out", ["id", "nested"], probabilities=is_classifier(model)) == 300
    out, n = pd.read_parquet("out"), model.n_outputs_
    assert out["id"].tolist() == list(range(300))
    assert_array_equal(out.iloc[:, 2 : 2 + n].squeeze(), model.predict(X))
    if is_classifier(model):
        assert_array_equal(out.iloc[:, 2 + n :], answers(model, X))


def test_kept_columns_keep_their_types():
    X = awkward(200)[0]
    X.to_parquet("in")
    jitree.score_parquet(fitted("forest"), "in", "out", X.columns, probabilities=True)
    before, after = parquet.read_table("in"), parquet.read_table("out")
    assert after.column_names[8:] == ["prediction", "probability_it's", "probability_low", "probability_高"]
    assert after.select(range(8)).to_pylist() == before.to_pylist()
    assert [after[name].type for name in ("select", "count")] == [before[name].type for name in ("select", "count")]


def test_a_partitioned_folder(tmp_path):
    model, X = fitted("forest"), awkward(300, seed=1)[0]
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
    assert parquet.read_table("out").to_pydict() == {"kept": [1, 2.5, 3, None, None], "prediction": [3, 1, 3, 3, 2]}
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
        ({"source": "misspelt"}, "nearest match is 'Count'"),
        ({"probabilities": True}, "needs a classifier"),
    ],
)
def test_bad_requests(change, cause):
    awkward()[0].assign(prediction=1).to_parquet("in")
    awkward()[0].rename(columns={"count": "Count"}).to_parquet("misspelt")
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
    model, held = jitree.DecisionTreeRegressor().fit(pd.DataFrame({"x": [0, 1]}), [0, 1]), []
    parquet.write_table(pa.table({"x": np.random.default_rng(0).random(2_000_000)}), "in", row_group_size=10**7)
    values, before = FittedModel.values, pa.total_allocated_bytes()
    monkeypatch.setattr(FittedModel, "values", lambda *a: held.append(pa.total_allocated_bytes()) or values(*a))
    jitree.score_parquet(model, "in", "out", "x")
    assert len(held) == 100
    assert max(held) - before < 6e6  # the column is 16 MB
