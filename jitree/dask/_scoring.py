"""Lazy scoring of Dask frames and arrays. The model is sent to the cluster once, and each task scores one partition.

The private functions take an `output`, which says what to compute: None for the predictions of all the outputs, or the
index of one output for its class probabilities.
"""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

import dask
import distributed
import numpy as np
import pandas as pd

from jitree._hints import TableLike
from jitree.dask._census import outline
from jitree.dask._cluster import new_key, shared
from jitree.dask._encoding import encode_partition
from jitree.dask._spellings import settled_schema
from jitree.data.findings import Findings
from jitree.data.limits import DataWarning
from jitree.data.schema import Schema
from jitree.model.fitted import FittedModel, ModelLike, fitted

_WARNING_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class _Scoring:
    """What the tasks of one call share. Each worker has one copy."""

    model: FittedModel
    warned: set[tuple[str, Any]] = field(default_factory=set)  # the kinds of finding and columns that were reported

    def report(self, findings: Findings) -> None:
        """Warn the client of a partition's findings, except those of a kind that it has heard of in that column."""
        with _WARNING_LOCK:
            for kind, by_column in ("unseen", findings.unseen), ("unread", findings.unread):
                for name in list(by_column):
                    if (kind, name) in self.warned:
                        del by_column[name]
                    self.warned.add((kind, name))
        findings.report(_warn_client)


def _warn_client(message: str) -> None:
    distributed.warn(f"{message} That is in one partition; the others may have more.", DataWarning)


def predict(model: ModelLike, X: TableLike) -> Any:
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
    fitted_model = fitted(model, "jitree.dask.predict")
    if not dask.is_dask_collection(X):
        return fitted_model.predictions(fitted_model.values(fitted_model.encode(X)))
    return _score_lazily(fitted_model, X, [None])[0]


def predict_proba(model: ModelLike, X: TableLike) -> Any:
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
    fitted_model = fitted(model, "jitree.dask.predict_proba")
    if not fitted_model.classifies:
        raise TypeError(f"jitree.dask.predict_proba needs a classifier, not {fitted_model.name}.")
    if not dask.is_dask_collection(X):
        return fitted_model.target.probabilities(fitted_model.values(fitted_model.encode(X)))
    outputs = _score_lazily(fitted_model, X, list(range(fitted_model.target.n_outputs)))
    return outputs[0] if len(outputs) == 1 else outputs


def _score_lazily(model: FittedModel, X: Any, outputs: list[int | None]) -> list[Any]:
    """Return a Dask collection for each of `outputs`: a frame or series if X is a frame, and otherwise an array."""
    schema = model.schema
    labels = schema.aligned(outline(X), model.name).labels
    # A task uses one thread, since the worker's other threads have partitions of their own. Only quantiles need
    # `leaf_rows`, so those are not sent.
    model_task = shared(_Scoring(replace(model, leaf_rows=None, n_jobs=1, verbose=0)), "model")
    if labels is not None:
        if len(labels) == schema.n_columns:
            labels = [labels[position] for position in schema.read_positions]
        X = X[labels]  # This puts the columns in training order, and Dask never reads any others.
        schema_task = settled_schema(schema, X)
        return [_map_frame(model, model_task, schema_task, X, output) for output in outputs]
    X = X.rechunk({1: -1})  # one chunk across all the columns
    return [_map_array(model, model_task, X, output) for output in outputs]


def _map_frame(model: FittedModel, model_task: Any, schema_task: Any, X: Any, output: int | None) -> Any:
    meta = _as_pandas(model, _example_result(model, output), output).iloc[:0]
    return X.map_partitions(_score_frame, model_task, schema_task, output, meta=meta, enforce_metadata=False)


def _map_array(model: FittedModel, model_task: Any, X: Any, output: int | None) -> Any:
    example = _example_result(model, output)
    return X.map_blocks(
        _score_block,
        model_task,
        output,
        name=new_key("score"),
        meta=example[:0],
        chunks=(X.chunks[0], *example.shape[1:]),
        drop_axis=[1] if example.ndim == 1 else [],
    )


def _example_result(model: FittedModel, output: int | None) -> np.ndarray:
    """Return the result for one dummy row, which tells Dask the dtype and shape to expect."""
    return _result(model, np.zeros((1, *model.value_shape)), output)


def _result(model: FittedModel, values: np.ndarray, output: int | None) -> np.ndarray:
    """Convert a model's values, shaped (rows, outputs, most classes), to predictions or one output's probabilities."""
    if output is None:
        return model.predictions(values)
    return values[:, output, : model.target.n_classes[output]]


def _as_pandas(model: FittedModel, result: np.ndarray, output: int | None) -> Any:
    """Return a result as a frame with a column for each class or output, or as a series for a single output."""
    target = model.target
    classes = target.classes or ()
    if output is not None:
        return pd.DataFrame(result, columns=classes[output])
    dtypes = [_label_dtype(labels) for labels in classes]  # empty for a regressor
    if result.ndim == 1:
        return pd.Series(result, name="prediction", dtype=dtypes[0] if dtypes else None)
    frame = pd.DataFrame(result).astype(dict(enumerate(dtypes)))
    return frame.set_axis(target.names or range(target.n_outputs), axis=1)


def _label_dtype(labels: np.ndarray) -> Any:
    """Return one dtype for these labels in every partition. Text is "string": Dask cannot write objects to Parquet."""
    return "string" if all(isinstance(label, str) for label in labels) else labels.dtype


def _score_block(block: Any, scoring: _Scoring, output: int | None, schema: Schema | None = None) -> np.ndarray:
    """Score one partition. This runs on a worker. `schema` replaces the model's, if the table has settled it."""
    model = scoring.model
    if not block.shape[0]:
        return _result(model, np.zeros((0, *model.value_shape)), output)
    findings = Findings()
    features = model.features if schema is None else model.features.with_inputs(schema)
    features, inputs = encode_partition(features, block, model.name, findings)
    scoring.report(findings)
    return _result(model, model.values(features.apply(inputs)), output)


def _score_frame(frame: pd.DataFrame, scoring: _Scoring, schema: Schema | None, output: int | None) -> Any:
    result = _score_block(frame, scoring, output, schema)
    return _as_pandas(scoring.model, result, output).set_axis(frame.index)
