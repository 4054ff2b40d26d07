"""Writes what an imported model does to a number before its trees see it: see data/foreign.py."""

import math

import numpy as np

from jitree.data.foreign import OTHER_CODE, ForeignSchema
from jitree.export.spellings import MISSING
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.layers import Layers
from jitree.export.sql.lookups import lookup
from jitree.export.sql.words import double

_SPLITTER = 2.0**29 + 1  # In Veltkamp's splitting, this keeps the first 24 of a double's 53 bits.


def as_library_reads(number: str, schema: ForeignSchema, position: int, dialect: Dialect, layers: Layers) -> str:
    """Return an input's value, given its cell as a number. For a column of codes, that is its category's position."""
    name = schema.names[position]
    if schema.conventions.sentinel is not None:
        number = layers.once(_without_sentinel(number, schema.conventions.sentinel, dialect), name)
    if position not in schema.highest_codes:
        return number
    code = layers.once(_whole_code(number, schema, position, dialect), name)
    places = {category: place for place, category in enumerate(schema.described[position].categories)}
    return layers.once(f"COALESCE({lookup(code, places, dialect, layers)}, {MISSING})", name)


def _without_sentinel(number: str, sentinel: float, dialect: Dialect) -> str:
    """Write the number, or NULL if it rounds to the sentinel in float32."""
    if math.isinf(sentinel):
        raise ValueError(f"SQL has no portable test for missing={sentinel}. Import the model with missing=np.nan.")
    low, high = (double(_last_rounding_to(sentinel, towards), dialect) for towards in (-math.inf, math.inf))
    return f"CASE WHEN {number} BETWEEN {low} AND {high} THEN NULL ELSE {number} END"


def _last_rounding_to(value: float, towards: float) -> float:
    """Return the furthest double in that direction that rounds to this float32."""
    with np.errstate(over="ignore"):
        neighbour = float(np.nextafter(np.float32(value), np.float32(towards)))
    if math.isinf(neighbour):
        neighbour = math.copysign(2.0**128, neighbour)
    halfway = (value + neighbour) / 2
    is_even = int(np.float32(value).view(np.uint32)) % 2 == 0  # A tie rounds to the even one of the two.
    return halfway if is_even else math.nextafter(halfway, value)


def _whole_code(number: str, schema: ForeignSchema, position: int, dialect: Dialect) -> str:
    """Write the code that a number stands for in a column of codes. Some builds of SQLite lack FLOOR."""
    lowest = double(schema.library.lowest_code, dialect)
    highest = double(schema.highest_codes[position], dialect)
    rounded = number
    if schema.library.rounds_codes:  # SQLite has no float32.
        scaled = f"{number} * {double(_SPLITTER, dialect)}"
        rounded = f"{scaled} - ({scaled} - {number})"
    return (
        f"CASE WHEN {number} < {lowest} OR {number} > {highest} THEN {OTHER_CODE} WHEN {number} < 0.5e0 THEN 0\n"
        f"    WHEN {rounded} < ROUND({number}) THEN ROUND({number}) - 1 ELSE ROUND({number}) END"
    )
