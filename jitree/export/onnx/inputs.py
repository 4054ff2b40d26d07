"""Declares an ONNX graph's inputs, and reads them into the matrix of features that the trees test.

A model with named columns has an input for each that it reads: text as strings, and anything else as doubles. A model
fitted on an array has one matrix of doubles, X. Dates and durations stay in seconds; trees.py converts their thresholds
instead.
"""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from jitree.data.calendar import DayOfMonth, DayOfYear, DaysBetween, TimeOfDay, Weekday, YearsBefore
from jitree.data.category_pairs import CategoryPair
from jitree.data.column import Column
from jitree.data.features import FeatureMap, transform_code
from jitree.data.limits import examples
from jitree.data.schema import Schema
from jitree.data.transforms import Identity
from jitree.data.values import native
from jitree.export.onnx import dates
from jitree.export.onnx.categories import category_codes
from jitree.export.onnx.category_pairs import pair_codes
from jitree.export.onnx.conventions import as_library_reads, without_sentinel
from jitree.export.spellings import refuse_spelt
from jitree.model.fitted import FittedModel

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph

# For each type of transform, the function that adds a feature to the graph and returns its tensor. It takes the
# transform, the graph, the source columns and then the tensor of each.
TRANSFORM_WRITERS: dict[type, Callable[..., str]] = {
    Identity: lambda transform, graph, sources, tensor: tensor,
    TimeOfDay: dates.periodic_part,
    Weekday: dates.periodic_part,
    DayOfMonth: dates.day_of_month,
    DayOfYear: dates.day_of_year,
    YearsBefore: dates.years_before,
    DaysBetween: dates.days_between,
    CategoryPair: pair_codes,
}

_DOUBLE = np.dtype(float)


def input_positions(model: FittedModel) -> list[int]:
    """Return the columns that the graph reads. One whose text spells numbers or times is refused if a tree tests it."""
    inputs = model.schema
    spelt = {position for position, column in inputs.described.items() if column.is_text and column.is_read}
    if model.offset and model.features[model.offset.feature].sources[0] in spelt:
        refuse_spelt(model.features.schema.columns[model.offset.feature], "ONNX")
    for tree in model.trees if spelt else ():
        for feature in sorted(tree.splits.tested_features()):
            for source in spelt.intersection(model.features[feature].sources):
                refuse_spelt(inputs.columns[source], "ONNX")
    return [position for position in inputs.read_positions if position not in spelt]


def read_features(graph: "Graph", features: FeatureMap, positions: list[int]) -> str:
    """Add these inputs to the graph, and return the matrix of doubles that has a column for each feature."""
    inputs = features.inputs
    if inputs.named and not positions:
        return _no_features(graph, inputs)
    coded = [position for position in positions if position in inputs.special and inputs.columns[position].is_coded]
    categories = {position: _categories(inputs.columns[position]) for position in coded}
    if inputs.named:
        columns = _declare_columns(graph, inputs, positions, categories)
    else:
        matrix = _declare_matrix(graph, inputs, categories)
        if not categories and features.is_identity:
            return without_sentinel(graph, matrix, inputs)
        columns = dict(enumerate(graph.columns(matrix, inputs.n_columns)))

    columns = {position: as_library_reads(graph, cells, inputs, position) for position, cells in columns.items()}
    for position, values in categories.items():
        if len(values):  # A column that was always missing has no categories, and is never tested.
            columns[position] = category_codes(graph, columns[position], inputs.columns[position], values.dtype)

    feature_tensors = []
    for position, (sources, transform) in enumerate(features):
        if all(source in columns for source in sources):
            write = transform_code(features, position, TRANSFORM_WRITERS, "ONNX")
            tensors = (columns[source] for source in sources)
            feature_tensors.append(write(transform, graph, features.source_columns(sources), *tensors))
        else:  # No tree tests it, so any column can hold its place.
            feature_tensors.append(columns[positions[0]])
    return graph.add("Concat", *feature_tensors, axis=1)


def _no_features(graph: "Graph", inputs: Schema) -> str:
    """Stand in for the features where no tree has a test. The first column is an input only to count the rows."""
    column = inputs.columns[0]
    is_string = column.is_text or column.is_coded or column.kind == "ignored"
    cells = graph.input(inputs.names[0], np.dtype(object) if is_string else _DOUBLE, 1)
    return graph.add("Expand", np.array(np.nan), graph.add("Shape", cells))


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
    if "" in column.codes or column.loose_codes.find("") is not None:
        raise ValueError(f"Column {column.name!r} has the category '', which in ONNX stands for a missing value.")
    if categories.dtype == object:
        return categories
    doubles = categories.astype(float)
    if doubles.tolist() != list(column.categories):
        raise ValueError(f"Column {column.name!r} has categories that a double cannot hold; make them text.")
    return doubles


def _declare_columns(
    graph: "Graph", inputs: Schema, positions: list[int], categories: dict[int, np.ndarray]
) -> dict[int, str]:
    columns = {}
    for position in positions:
        dtype = categories[position].dtype if position in categories else _DOUBLE
        columns[position] = graph.input(inputs.names[position], dtype, 1)
    return columns


def _declare_matrix(graph: "Graph", inputs: Schema, categories: dict[int, np.ndarray]) -> str:
    for position, values in categories.items():
        if values.dtype == object:
            raise ValueError(f"ONNX's one input X cannot hold the text of column {position}; fit on a DataFrame.")
    return graph.input("X", _DOUBLE, inputs.n_columns)
