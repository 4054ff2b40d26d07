"""Lazy scoring of Dask frames and arrays."""

from dataclasses import replace
from functools import partial
from typing import Any

import dask
import distributed
import numpy as np
import pandas as pd

from jitree._hints import TableLike
from jitree.dask._census import outline
from jitree.dask._cluster import new_key, shared
from jitree.data.limits import DataWarning
from jitree.data.table import open_table
from jitree.model.fitted import Estimator, FittedModel, fitted


def predict(model: Estimator, X: TableLike) -> Any:
    """``model.predict(X)``, lazily. Fitting the model again later does not change the answers.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    X : Dask frame or array
        With the model's columns. A table in memory is scored at once.

    Returns
    -------
    Dask Series, frame or array
        A frame gives a Series, or a frame for several outputs; an array gives an array.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import jitree.dask
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.dask.predict(forest, dd.from_pandas(X, 2)).compute().tolist()[:3]
    ['no', 'no', 'yes']
    """
    taken = fitted(model, "jitree.dask.predict")
    if not dask.is_dask_collection(X):
        return taken.predictions(taken.values(taken.encode(X)))
    return _lazily(taken, X, [None])[0]


def predict_proba(model: Estimator, X: TableLike) -> Any:
    """``model.predict_proba(X)``, lazily. Fitting the model again later does not change the answers.

    Parameters
    ----------
    model : a fitted jitree classifier
        A tree or forest.
    X : Dask frame or array
        With the model's columns. A table in memory is scored at once.

    Returns
    -------
    Dask frame or array
        With a column for each class; a list of them for several outputs.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import jitree.dask
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.dask.predict_proba(forest, dd.from_pandas(X, 2)).columns.tolist()
    ['no', 'yes']
    """
    taken = fitted(model, "jitree.dask.predict_proba")
    if not taken.classifies:
        raise TypeError(f"jitree.dask.predict_proba needs a classifier, not {taken.name}.")
    if not dask.is_dask_collection(X):
        return taken.target.probabilities(taken.values(taken.encode(X)))
    outputs = _lazily(taken, X, list(range(taken.target.n_outputs)))
    return outputs[0] if len(outputs) == 1 else outputs


def _lazily(model: FittedModel, X: Any, outputs: list[int | None]) -> list[Any]:
    """A collection for each of `outputs`: that output's probabilities or, for None, all the predictions."""
    labels = model.schema.aligned(outline(X), model.name).labels
    # One thread for each task: the worker's other threads have partitions of their own.
    sent = shared(replace(model, leaf_rows=None, n_jobs=1, verbose=0), "model")
    blank = np.zeros((1, *model.value_shape))
    examples = [_answers(model, blank, output) for output in outputs]
    if labels is not None:
        X = X[labels]  # in training order; and columns that the model does not need are never read
        metas = [_labelled(model, example, output).iloc[:0] for example, output in zip(examples, outputs, strict=True)]
        return [
            X.map_partitions(_score_frame, sent, output, meta=meta, enforce_metadata=False)
            for output, meta in zip(outputs, metas, strict=True)
        ]
    X = X.rechunk({1: -1})
    return [
        X.map_blocks(
            _score,
            sent,
            output,
            name=new_key("score"),
            meta=example[:0],
            chunks=(X.chunks[0], *example.shape[1:]),
            drop_axis=[1] if example.ndim == 1 else [],
        )
        for example, output in zip(examples, outputs, strict=True)
    ]


def _answers(model: FittedModel, values: np.ndarray, output: int | None) -> np.ndarray:
    return model.predictions(values) if output is None else values[:, output, : model.target.n_classes[output]]


def _labelled(model: FittedModel, answers: np.ndarray, output: int | None) -> Any:
    if output is not None:
        return pd.DataFrame(answers, columns=(model.target.classes or ())[output])
    dtypes = [_dtype(labels) for labels in model.target.classes or ()]
    if answers.ndim == 1:
        return pd.Series(answers, name="prediction", dtype=dtypes[0] if dtypes else None)
    return (
        pd.DataFrame(answers)
        .astype(dict(enumerate(dtypes)))
        .set_axis(model.target.names or range(model.target.n_outputs), axis=1)
    )


def _dtype(labels: np.ndarray) -> Any:
    """The same for every partition. Text is not left as objects, which Dask cannot write to Parquet."""
    return "string" if all(isinstance(label, str) for label in labels) else labels.dtype


def _score(block: Any, model: FittedModel, output: int | None) -> np.ndarray:
    if not block.shape[0]:
        return _answers(model, np.zeros((0, *model.value_shape)), output)
    tell_client = partial(distributed.warn, category=DataWarning)
    inputs = model.schema.encode_aligned(open_table(block), model.name, tell_client)
    return _answers(model, model.values(model.features.apply(inputs)), output)


def _score_frame(frame: pd.DataFrame, model: FittedModel, output: int | None) -> Any:
    return _labelled(model, _score(frame, model, output), output).set_axis(frame.index)
