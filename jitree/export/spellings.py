"""The cells to which `predict` gives a category's code, and the columns whose text no export can read.

An export first looks a cell up in `exact_codes`. In a loose column it then tries the `Folding`s of folds.py, which also
find the blanks. What is left has the `unseen_code`.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from jitree.data.column import Column
from jitree.data.findings import Findings

MISSING = -1  # The code of a null or a blank.

INVISIBLES = "\u200b\u2060\ufeff"  # They have no width, and `folding.trimmed` takes them from anywhere in a text.
# All that it takes from the ends of a text.
OUTER_SPACES = (
    " \t\n\r\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    f"\u2028\u2029\u202f\u205f\u3000{INVISIBLES}"
)

# What a column's text spells, and the function that converts it.
_SPELT = {
    "number": ("numbers", "pandas.to_numeric"),
    "datetime": ("dates", "pandas.to_datetime"),
    "duration": ("times", "pandas.to_timedelta and .dt.total_seconds()"),
    "category": ("true and false", "Series.map"),
}


def unseen_code(column: Column) -> int:
    """Return the code of a cell that is neither null, nor blank, nor one of training's categories."""
    return MISSING if column.unseen_code is None else column.unseen_code


def known_codes(column: Column, cells: Iterable[Any]) -> dict[Any, int]:
    """Return those of the cells that `predict` takes for one of training's categories, with their codes."""
    codes = {}
    column = column if column.unseen_code is None else replace(column, unseen_code=None)
    for cell in cells:
        with suppress(ValueError):  # It could be any of several.
            code = column.encode_value(cell, Findings())
            if code < len(column.categories):
                codes[cell] = int(code)
    return codes


def exact_codes(column: Column) -> dict[Any, int]:
    """Return the codes of training's values, and of the others of their type that match them without folding."""
    return known_codes(column, (cell for value in column.codes for cell in (value, *_near_forms(value))))


def number_codes(column: Column) -> dict[float, int]:
    """Return the codes of numbers in a column of text, as when a table has the postcode "01234" as 1234."""
    numbers = []
    for text in column.codes:
        with suppress(ValueError):
            number = float(text)
            numbers += [number, *_near_forms(number)]
    return known_codes(column, filter(np.isfinite, numbers))


def _near_forms(value: Any) -> list[Any]:
    """Return what a trip through floats may make of a value: "7.0" of "7", or float32's 0.1 of 0.1, and the reverse."""
    if isinstance(value, str):
        return [value.removesuffix(".0") if value.endswith(".0") else f"{value}.0"]
    if isinstance(value, float) and not value.is_integer():
        return [float(np.float32(value)), float(str(np.float32(value)))]
    return []


def refuse_spelt(column: Column, language: str) -> NoReturn:
    """Refuse a column whose numbers, times or booleans were text in training."""
    what, converter = _SPELT[column.kind]
    raise ValueError(
        f"Column {column.name!r} is text that spells {what}, which {language} cannot read as predict does. Convert "
        f"the column (with {converter}, say), fit on that, and export. Or use score_parquet, which reads the text."
    )
