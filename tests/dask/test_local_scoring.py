"""Dask scoring with no cluster, against the model's own answers."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jitree

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc"))
Y = pd.DataFrame({"sign": np.where(X["a"] > 0, "plus", "minus"), "band": np.digitize(X["b"], [-0.5, 0.5]).astype(str)})


def forest(X, y):
    return jitree.RandomForestClassifier(4, random_state=0).fit(X, y)


def test_a_table_in_memory_is_scored_at_once():
    model = forest(X, Y["sign"])
    assert_array_equal(jitree.dask.predict(model, X), model.predict(X), strict=True)
    assert_array_equal(jitree.dask.predict_proba(model, X), model.predict_proba(X), strict=True)


def test_an_array_with_split_columns_and_an_empty_chunk():
    array = X.to_numpy()
    model = forest(array, Y["band"])
    lazy = da.from_array(array, chunks=((25, 0, 15), (2, 1)))
    assert_array_equal(jitree.dask.predict(model, lazy).compute(scheduler="sync"), model.predict(array))
    assert_array_equal(jitree.dask.predict_proba(model, lazy).compute(scheduler="sync"), model.predict_proba(array))


def test_several_outputs_give_a_frame_with_their_names():
    model = forest(X, Y)
    lazy = dd.from_pandas(X, 3)
    predicted = jitree.dask.predict(model, lazy).compute(scheduler="sync")
    assert predicted.columns.tolist() == ["sign", "band"]
    assert predicted.to_numpy().tolist() == model.predict(X).tolist()
    outputs = zip(jitree.dask.predict_proba(model, lazy), model.predict_proba(X), model.classes_, strict=True)
    for found, expected, classes in outputs:
        assert found.columns.tolist() == classes.tolist()
        assert_array_equal(found.compute(scheduler="sync"), expected)


def test_what_cannot_be_scored_is_refused():
    model = jitree.DecisionTreeRegressor().fit(X.to_numpy(), X["a"])
    lazy = da.from_array(X.to_numpy(), chunks=20)
    with pytest.raises(TypeError, match="needs a classifier, not DecisionTreeRegressor"):
        jitree.dask.predict_proba(model, lazy)
    with pytest.raises(ValueError, match="2D Dask array; got 1D"):
        jitree.dask.predict(model, lazy[:, 0])
    with pytest.raises(ValueError, match="unknown number of columns"):
        jitree.dask.predict(model, lazy[:, lazy[0] > 0])
