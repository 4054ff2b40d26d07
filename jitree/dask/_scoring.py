"""Lazy scoring of Dask frames and arrays."""

from copy import copy
from functools import partial
from typing import Any

import dask
import distributed
import numpy as np
import pandas as pd

from jitree.dask._census import outline
from jitree.dask._cluster import new_key, shared
from jitree.data.limits import DataWarning
from jitree.data.table import open_table
from jitree.export.describe import fitted


def predict(model: Any, X: Any) -> Any:
    """`model.predict(X)`, lazily: a Dask frame gives a Series (a frame for several outputs), an array an array."""
    fitted(model, "jitree.dask.predict")
    return _lazily(model, X, [None])[0] if dask.is_dask_collection(X) else model.predict(X)


def predict_proba(model: Any, X: Any) -> Any:
    """`model.predict_proba(X)`, lazily: a frame or array with a column for each class; a list for several outputs."""
    if not fitted(model, "jitree.dask.predict_proba")._classifies:
        raise TypeError(f"jitree.dask.predict_proba needs a classifier, not {type(model).__name__}.")
    if not dask.is_dask_collection(X):
        return model.predict_proba(X)
    outputs = _lazily(model, X, list(range(model.n_outputs_)))
    return outputs[0] if len(outputs) == 1 else outputs


def _lazily(model: Any, X: Any, outputs: list[int | None]) -> list[Any]:
    """A collection for each of `outputs`: that output's probabilities or, for None, all the predictions."""
    labels = model._schema._aligned(outline(X), type(model).__name__).labels
    sent = shared(copy(model), "model")  # a copy, so that fitting the model again does not change these answers
    blank = np.zeros((1, *model._ensemble.shape))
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


def _answers(model: Any, values: np.ndarray, output: int | None) -> np.ndarray:
    return model._predictions(values) if output is None else values[:, output, : len(model._target.classes[output])]


def _labelled(model: Any, answers: np.ndarray, output: int | None) -> Any:
    if output is not None:
        return pd.DataFrame(answers, columns=model._target.classes[output])
    dtypes = [_dtype(labels) for labels in model._target.classes or ()]
    if answers.ndim == 1:
        return pd.Series(answers, name="prediction", dtype=dtypes[0] if dtypes else None)
    return (
        pd.DataFrame(answers)
        .astype(dict(enumerate(dtypes)))
        .set_axis(model._target.names or range(model.n_outputs_), axis=1)
    )


def _dtype(labels: np.ndarray) -> Any:
    """The same for every partition. Text is not left as objects, which Dask cannot write to Parquet."""
    return "string" if all(isinstance(label, str) for label in labels) else labels.dtype


def _score(block: Any, model: Any, output: int | None) -> np.ndarray:
    """One thread for each task: the worker's other threads have partitions of their own."""
    if not block.shape[0]:
        return _answers(model, np.zeros((0, *model._ensemble.shape)), output)
    tell_client = partial(distributed.warn, category=DataWarning)
    X = model._schema.encode_aligned(open_table(block), type(model).__name__, tell_client)
    return _answers(model, model._ensemble.mean(X, 1, 0, model._votes), output)


def _score_frame(frame: pd.DataFrame, model: Any, output: int | None) -> Any:
    return _labelled(model, _score(frame, model, output), output).set_axis(frame.index)
