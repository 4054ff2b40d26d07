"""What `save` and `score_parquet` do with a path or a model that they cannot write."""

import numpy as np
import pandas as pd
import pytest

import jitree

X = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0]})


def tree():
    return jitree.DecisionTreeClassifier(random_state=0).fit(X, [0, 0, 1, 1])


def test_a_folder_is_not_replaced(tmp_path):
    (tmp_path / "kept").write_text("text")
    with pytest.raises(ValueError, match="not an ordinary file"):
        jitree.save(tree(), tmp_path)
    assert (tmp_path / "kept").read_text() == "text"


def test_a_missing_folder_is_named_and_not_made(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"there is no folder .*absent"):
        jitree.save(tree(), tmp_path / "absent" / "model")
    assert not list(tmp_path.iterdir())


def test_a_parameter_that_cannot_be_stored_takes_its_default(tmp_path):
    model = tree().set_params(random_state=np.random.RandomState(np.random.PCG64(0)))
    with pytest.warns(UserWarning, match="random_state=.* takes its default"):
        jitree.save(model, tmp_path / "model")
    loaded = jitree.load(tmp_path / "model")
    assert loaded.random_state is None
    assert loaded.predict(X).tolist() == [0, 0, 1, 1]


def test_a_source_folder_with_no_parquet_file(tmp_path):
    (tmp_path / "source").mkdir()
    with pytest.raises(ValueError, match="There is no Parquet file"):
        jitree.score_parquet(tree(), tmp_path / "source", tmp_path / "scores.parquet")
    assert not (tmp_path / "scores.parquet").exists()
