"""Adds what an imported model does to a number before its trees see it: see data/foreign.py."""

from typing import TYPE_CHECKING

import numpy as np

from jitree.data.foreign import OTHER_CODE, ForeignSchema
from jitree.data.schema import Schema

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph


def without_sentinel(graph: "Graph", numbers: str, schema: Schema) -> str:
    """Return the numbers with NaN for those that round to the schema's sentinel, if it has one."""
    if not isinstance(schema, ForeignSchema) or schema.conventions.sentinel is None:
        return numbers
    is_sentinel = graph.add("Equal", _as_float32(graph, numbers), np.array(schema.conventions.sentinel, np.float32))
    return graph.add("Where", is_sentinel, np.array(np.nan), numbers)


def as_library_reads(graph: "Graph", cells: str, schema: Schema, position: int) -> str:
    """Return one input as its library reads it. A column of codes then holds whole numbers or NaN."""
    if not isinstance(schema, ForeignSchema):
        return cells
    if position not in schema.highest_codes:
        return cells if position in schema.special else without_sentinel(graph, cells, schema)
    numbers = without_sentinel(graph, cells, schema)
    is_low = graph.add("Less", numbers, np.array(schema.library.lowest_code))
    is_high = graph.add("Less", np.array(schema.highest_codes[position]), numbers)
    if schema.library.rounds_codes:
        numbers = graph.as_doubles(_as_float32(graph, numbers))
    codes = graph.add("Floor", graph.add("Abs", numbers))  # Numbers just below 0 are the code 0 too.
    return graph.add("Where", graph.add("Or", is_low, is_high), np.array(float(OTHER_CODE)), codes)


def _as_float32(graph: "Graph", numbers: str) -> str:
    return graph.add("CastLike", numbers, np.zeros(1, np.float32))
