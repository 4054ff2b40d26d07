"""Declares an ONNX graph's inputs, and reads them into the matrix of features that the trees test.

A model with named columns has an input for each: text as strings, and anything else as doubles. A model fitted on an
array has one matrix of doubles, X. Dates and durations stay in seconds; trees.py converts their thresholds instead.
"""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from jitree.data.column import Column
from jitree.data.features import FeatureMap, Identity, transform_code
from jitree.data.limits import examples
from jitree.data.schema import Schema
from jitree.data.values import native

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph

# For each type of transform, the function that adds a feature to the graph and returns its tensor. It takes the
# transform, the graph and the tensors of the feature's input columns.
TRANSFORM_WRITERS: dict[type, Callable[..., str]] = {Identity: lambda transform, graph, source: source}

_DOUBLE = np.dtype(float)


def read_features(graph: "Graph", features: FeatureMap) -> str:
    """Add the inputs to the graph, and return the matrix of doubles that has a column for each feature."""
    inputs = features.inputs
    categories = {position: _categories(column) for position, column in inputs.special.items() if column.is_coded}
    if inputs.named:
        columns = _declare_columns(graph, inputs, categories)
    else:
        matrix = _declare_matrix(graph, inputs, categories)
        if not categories and features.is_identity:
            return matrix
        columns = graph.columns(matrix, inputs.n_columns)

    for position, values in categories.items():
        if len(values):  # A column that was always missing has no categories, and is never tested.
            columns[position] = _category_codes(graph, columns[position], values)

    feature_tensors = []
    for position, (sources, transform) in enumerate(features):
        write = transform_code(features, position, TRANSFORM_WRITERS, "ONNX")
        feature_tensors.append(write(transform, graph, *(columns[source] for source in sources)))
    return graph.add("Concat", *feature_tensors, axis=1)


def uniform_array(values: Collection[Any], what: str) -> np.ndarray:
    """Return categories or class labels as an array of one of ONNX's types. Text has the dtype `object`."""
    values = list(map(native, values))
    if values and all(isinstance(value, str) for value in values):
        return np.array(values, object)
    if all(type(value) in (bool, int, float) for value in values):
        array = np.array(values)
        if array.dtype != object:  # NumPy keeps integers beyond 64 bits as objects.
            return array
    raise ValueError(f"ONNX cannot express {what} ({examples(values)}): they must be all text, numbers or booleans.")


def _categories(column: Column) -> np.ndarray:
    """Return a column's categories as its input holds them: as text, or as doubles."""
    categories = uniform_array(column.categories, f"the categories of column {column.name!r}")
    if "" in column.codes:
        raise ValueError(f"Column {column.name!r} has the category '', which in ONNX stands for a missing value.")
    if categories.dtype == object:
        return categories
    doubles = categories.astype(float)
    if doubles.tolist() != list(column.categories):
        raise ValueError(f"Column {column.name!r} has categories that a double cannot hold; make them text.")
    return doubles


def _declare_columns(graph: "Graph", inputs: Schema, categories: dict[int, np.ndarray]) -> list[str]:
    columns = []
    for position, name in enumerate(inputs.names):
        dtype = categories[position].dtype if position in categories else _DOUBLE
        columns.append(graph.input(name, dtype, 1))
    return columns


def _declare_matrix(graph: "Graph", inputs: Schema, categories: dict[int, np.ndarray]) -> str:
    for position, values in categories.items():
        if values.dtype == object:
            raise ValueError(f"ONNX's one input X cannot hold the text of column {position}; fit on a DataFrame.")
    return graph.input("X", _DOUBLE, inputs.n_columns)


def _category_codes(graph: "Graph", column: str, categories: np.ndarray) -> str:
    """Replace each category by its code. A missing value or an unseen category becomes NaN."""
    return graph.add(
        "LabelEncoder",
        column,
        keys_tensor=categories,
        values_tensor=np.arange(len(categories), dtype=float),
        default_tensor=np.array([np.nan]),
    )
