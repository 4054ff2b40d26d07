"""Giving the tools a pipeline's answers: its last step's, for rows that its transformers have read.

SHAP values, trees and out-of-bag errors are about the columns that the last step sees, so they use `unwrap`. A tool
that changes a column and predicts again can go by the user's own columns, so it uses `as_one_model`.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data.features import FeatureMap
from jitree.data.foreign import ForeignSchema
from jitree.data.learning import learn_schema
from jitree.data.schema import Encoded, Schema
from jitree.data.table import Table, as_array
from jitree.model.fitted import Estimator, FittedModel, fitted
from jitree.model.wrappers import Opened, opened, with_transformers_refitted


def _transformed(inside: Opened, X: Any) -> Any:
    for transformer in inside.transformers:
        X = transformer.transform(X)
    return X


def output_names(inside: Opened) -> list[str] | None:
    """Return the transformers' names for the columns that they give, or None if they have none."""
    names = None
    for transformer in inside.transformers:
        try:
            names = list(transformer.get_feature_names_out(names))
        except (AttributeError, ValueError):  # Not every transformer names its columns, but a later one may.
            names = None
    return names if names and len(set(names)) == len(names) else None


def _with_names(estimator: Estimator, names: list[str]) -> Estimator:
    """Return a copy of an estimator that was fitted on an array, whose columns have these names."""
    renamed = copy(estimator)
    model = fitted(renamed, "jitree")
    described = {position: replace(own, name=names[position]) for position, own in model.schema.described.items()}
    features = model.features.with_inputs(Schema(len(names), names, described))
    vars(renamed)["_model"] = replace(model, features=features)
    return renamed


def _named(inside: Opened, table: Any, row_labels: Any) -> tuple[Any, Any]:
    """Give the estimator and its transformed table the transformers' column names, and the user's row labels."""
    estimator = inside.estimator
    schema = fitted(estimator, "jitree").schema
    is_imported = isinstance(schema, ForeignSchema)  # It would read a frame differently from an array.
    names = None if schema.named or is_imported else output_names(inside)
    if names is None or len(names) != schema.n_columns:
        return estimator, table
    if sparse.issparse(table):
        table = Table(table, table.shape, names)
    elif table is not None:
        table = pd.DataFrame(table, row_labels if len(row_labels) == len(table) else None, names)
    return _with_names(estimator, names), table


def table_inside(model: Any, X: Any, y: Any = None) -> Any:
    """Return X as it reaches the estimator inside any wrappers. Pass y if X may be the training table."""
    inside = opened(model)
    if X is None or not (inside.transformers and isinstance(inside.estimator, Estimator)):
        return X
    table = _transformed(inside, X)
    return table if y is None else _as_at_fit(model, X, y, table)


def unwrap(model: Any, X: Any = None, y: Any = None) -> tuple[Any, Any]:
    """Return the estimator inside any wrappers and `table_inside`, both with the transformers' column names."""
    inside = opened(model)
    if not (inside.transformers and isinstance(inside.estimator, Estimator)):
        return inside.estimator, X
    row_labels = X.index if isinstance(X, pd.DataFrame | pd.Series) else ()
    return _named(inside, table_inside(model, X, y), row_labels)


def unwrap_with_row(model: Any, row: Any) -> tuple[Any, Any]:
    """Do as `unwrap` for one row, or None. Transformers take only tables."""
    if row is not None and opened(model).transformers:
        if isinstance(row, Mapping | pd.Series):
            row = pd.DataFrame([dict(row)])
        elif np.ndim(row) == 1 and not (len(row) == 1 and isinstance(row[0], str)):  # A vectorizer takes a list.
            row = as_array(row)[None]
    return unwrap(model, row)


def _as_at_fit(model: Any, X: Any, y: Any, table: Any) -> Any:
    """Return the transformed `table` or, if X is the training table, what the transformers gave for it at fit.

    Those differ under a transformer that cross-fits, such as `TargetEncoder`. The model would not know its own rows.
    """
    last = fitted(opened(model).estimator, "jitree").quiet()
    fingerprint = last.notes.fingerprint
    if fingerprint is None or fingerprint.n_rows != len(y):
        return table

    def is_training_table(candidate: Any) -> bool:
        return fingerprint.is_table(*last.labelled_features(candidate, y)[:2])

    def is_alike(other: Any) -> bool:
        if sparse.issparse(table) or np.shape(other) != np.shape(table):
            return False
        return np.allclose(last.encode(other), last.encode(table), equal_nan=True)

    if is_training_table(table):
        return table
    refitted, at_fit = with_transformers_refitted(model, X, y)
    if not is_alike(_transformed(opened(refitted), X)) or is_alike(at_fit):
        return table  # The transformers learnt from other rows, or they do not cross-fit.
    if is_training_table(at_fit):
        return at_fit
    raise ValueError(
        f"These are the pipeline's training rows, and its {opened(model).transformer_names} cannot give them again as "
        "at fit. Pass rows that it has not seen, or give the transformers a random_state."
    )


def _fields_of(model: FittedModel, features: FeatureMap) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(FittedModel)} | {"features": features}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PipelineModel(FittedModel):
    """A pipeline as a model whose inputs are the user's own columns. It can only predict: its trees test others."""

    transform: Callable[[Encoded], Any]  # From its encoded inputs to the table that the last step takes.
    last_features: FeatureMap

    def margins(self, X: Encoded) -> np.ndarray:
        last = FittedModel(**_fields_of(self, self.last_features))
        return last.margins(last.encode(self.transform(X)))

    def predicted_classes(self, X: Encoded) -> np.ndarray:
        return self.classes_from(self.values(X))

    def used_inputs(self) -> set[int]:
        return set(range(self.schema.n_columns))


def as_one_model(model: Any, X: Any, caller: str) -> FittedModel:
    """Return the fitted model inside any wrappers, with the columns of X as its inputs."""
    inside = opened(model)
    last = fitted(inside.estimator, caller)
    if not inside.transformers:
        return last
    schema, decode = _codec(X)
    return PipelineModel(
        **_fields_of(last, FeatureMap(schema)),
        transform=lambda inputs: _transformed(inside, decode(inputs)),
        last_features=last.features,
    )


def _codec(X: Any) -> tuple[Schema, Callable[[Any], Any]]:
    """Return a schema that takes X's cells just as they are, and the function from its encoded tables back to cells."""
    if sparse.issparse(X):
        return Schema(X.shape[1]), type(X)
    is_frame = hasattr(X, "columns")
    cells = X if isinstance(X, pd.DataFrame) else X.to_pandas() if is_frame else pd.DataFrame(as_array(X))
    kinds = {"f": "number", "i": "number", "u": "number", "M": "instant"}
    types = {label: kinds.get(dtype.kind, "category") for label, dtype in cells.infer_objects().dtypes.items()}
    schema, encoded = learn_schema(X, column_types=types, may_ignore=False)
    examples = [np.unique(column, return_index=True) for column in encoded.T]

    def decode(inputs: np.ndarray) -> Any:
        columns = []
        for position, (values, (distinct, rows)) in enumerate(zip(inputs.T, examples, strict=True)):
            # A value becomes the cell of a row that has it, so that its type and spelling are the user's.
            places = np.searchsorted(distinct, values).clip(max=len(distinct) - 1)
            is_known = np.array_equal(distinct[places], values, equal_nan=True)
            if is_known or schema.columns[position].kind != "number":
                columns.append(cells.iloc[rows[places], position].reset_index(drop=True))
            else:
                columns.append(pd.Series(values))
        table = pd.concat(columns, axis=1).set_axis(cells.columns, axis=1)
        return table if is_frame else table.to_numpy()

    return schema, decode
