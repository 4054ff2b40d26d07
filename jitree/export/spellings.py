"""The spellings by which `predict` knows a column's categories, and the columns whose text no export can read."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

from jitree.data.column import Column

Fold = Callable[[str], str]

# All that `folding.trimmed` takes from the ends of a text: white space, and then the characters of zero width.
OUTER_SPACES = (
    " \t\n\r\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\u200b\u2060\ufeff"
)

# What a column's text spells, and the function that converts it.
_SPELT = {
    "number": ("numbers", "pandas.to_numeric"),
    "datetime": ("dates", "pandas.to_datetime"),
    "duration": ("times", "pandas.to_timedelta and .dt.total_seconds()"),
    "category": ("true and false", "Series.map"),
}


class Spelling(NamedTuple):
    """A cell has the category `code` if it folds as `text` does. With no fold, it must equal `text`."""

    text: str
    code: int
    fold: Fold | None


def has_loose_text(column: Column) -> bool:
    return column.is_loose and bool(column.categories) and all(isinstance(each, str) for each in column.categories)


def known_spellings(column: Column) -> list[Spelling]:
    """Return training's spellings of a column of loose text. No cell can match two that have different codes."""
    return [Spelling(text, int(code), column.loose_codes.coarsest_fold(text)) for text, code in column.codes.items()]


def refuse_spelt(column: Column, language: str) -> NoReturn:
    """Refuse a column whose numbers, times or booleans were text in training."""
    what, converter = _SPELT[column.kind]
    raise ValueError(
        f"Column {column.name!r} is text that spells {what}, which {language} cannot read as predict does. Convert "
        f"the column (with {converter}, say), fit on that, and export. Or use score_parquet, which reads the text."
    )
