"""Reads each cell of the table `t` once, as `predict` does: as a number, a date or a category's code.

A column of numbers or dates may be stored as text. A placeholder in it is a missing value, and plain digits or ISO 8601
are read. SQL lacks the rules for all other spellings, so those stop the query with an error that names the column.
"""

import string
from collections.abc import Sequence

from jitree.data.column import Column
from jitree.data.folding import BLANKS, PLACEHOLDERS
from jitree.data.foreign import ForeignSchema
from jitree.data.schema import Schema
from jitree.data.spelt_dates import DateSpelling
from jitree.export.spellings import OUTER_SPACES, refuse_spelt
from jitree.export.sql.categories import CategoryReader
from jitree.export.sql.conventions import as_library_reads
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.layers import Layers
from jitree.export.sql.words import Namespace, failure, identifier, is_made_of, is_one_of

# Text with no letter or digit is a placeholder. These are the other characters that such text is likely to have.
_MARKS = OUTER_SPACES + string.punctuation + "‐‑‒–—―−…•·×∅§†‡°¿‘’“”«»€£¥？－／＊＃．＿。、・（）"
_MULTIPLES_OF_FOUR = ", ".join(f"'{number:02}'" for number in range(0, 100, 4))


class CellReader:
    """Writes the expressions that read the input columns. `names` has the table's name for each."""

    def __init__(self, inputs: Schema, names: Sequence[str], dialect: Dialect, layers: Layers) -> None:
        self._inputs = inputs
        self._names = names
        self._dialect = dialect
        self._layers = layers
        self._categories = CategoryReader(dialect, layers)
        self._name_key = Namespace((), dialect).key
        self._input_of_key: dict[str, int] = {}  # The inputs mentioned so far, by their names as the engine sees them.

    def read(self, position: int) -> str:
        """Return an input's value. A missing number or date is NULL, and a missing category has the code MISSING."""
        column = self._inputs.columns[position]
        name = self._names[position]
        cell = self._cell(position)
        _check_type(column, name, self._dialect)
        if isinstance(self._inputs, ForeignSchema) and (position in self._inputs.highest_codes or not column.is_coded):
            number = self._number(column, cell, name)
            return as_library_reads(number, self._inputs, position, self._dialect, self._layers)
        if column.is_coded:
            return self._categories.code(column, cell, name)
        return self._number(column, cell, name) if column.kind == "number" else self._date(column, cell, name)

    def _cell(self, position: int) -> str:
        """Refer to an input column. Without the `t.`, SQLite would read the name of an absent column as text."""
        names = self._names
        namesake = self._input_of_key.setdefault(self._name_key(names[position]), position)
        if namesake != position:
            raise ValueError(f"SQL cannot tell the columns {names[namesake]!r} and {names[position]!r} apart.")
        return f"t.{identifier(names[position], self._dialect)}"

    def _number(self, column: Column, cell: str, name: str) -> str:
        dialect = self._dialect
        number = dialect.as_number.format(cell)
        from_text = (
            f"CASE WHEN {dialect.text.is_plain_number.format(cell)} THEN {number}\n"
            f"    WHEN {self._is_placeholder(column, cell)} THEN NULL\n"
            f"    ELSE {failure(name, 'a plain number', cell, dialect)} END"
        )
        is_number = dialect.text.is_number.format(cell)
        return self._layers.either(is_number, dialect.nan_to_null.format(number), from_text, name)

    def _date(self, column: Column, cell: str, name: str) -> str:
        dialect = self._dialect
        is_date = dialect.text.is_date.format(cell)
        trimmed = dialect.text.trim(cell, OUTER_SPACES)
        text = self._layers.once_if_cheap(f"CASE WHEN NOT ({is_date}) THEN {trimmed} END", name, "text")
        if column.zone:
            assert dialect.zones
            is_iso = dialect.zones.is_iso.format(text)
            usual = from_iso = dialect.zones.from_cell.format(cell)
        else:
            is_iso = _is_iso_date(text, dialect)
            usual = dialect.dates.from_cell.format(cell)
            from_iso = dialect.dates.from_text.format(text)
        wanted = "an ISO 8601 date with a zone" if column.zone else "a date as YYYY-MM-DD"
        from_text = (
            f"CASE WHEN {is_iso} THEN {from_iso}\n"
            f"    WHEN {self._is_placeholder(column, cell)} THEN NULL\n"
            f"    WHEN {failure(name, wanted, cell, dialect)} > 0 THEN NULL END"
        )
        return self._layers.either(is_date, usual, from_text, name, "date")

    def _is_placeholder(self, column: Column, cell: str) -> str:
        """Write whether a cell of a column of numbers or dates is a missing value."""
        dialect = self._dialect
        if not column.is_loose:
            return f"{cell} IS NULL OR {is_one_of(cell, ['', 'nan'], dialect)}"
        # Where training's dates were text, so is any remark that has no digit.
        marks = _MARKS + string.ascii_letters * column.is_text
        words = sorted(word for word in BLANKS | PLACEHOLDERS if word.strip(marks))
        return f"{cell} IS NULL OR {is_made_of(cell, marks, dialect)} OR {is_one_of(cell, words, dialect)}"


def _is_iso_date(text: str, dialect: Dialect) -> str:
    """Write whether text is a date in ISO 8601 without a zone. An engine might read 2023-02-30 as some day."""

    def digits(start: int) -> str:
        return f"SUBSTR({text}, {start}, 2)"

    month = digits(6)
    leap_digits = f"CASE {digits(3)} WHEN '00' THEN {digits(1)} ELSE {digits(3)} END"
    last_day = (
        f"CASE WHEN {month} IN ('04', '06', '09', '11') THEN '30' WHEN {month} <> '02' THEN '31' "
        f"WHEN {leap_digits} IN ({_MULTIPLES_OF_FOUR}) THEN '29' ELSE '28' END"
    )
    return (
        f"CASE WHEN {dialect.text.has_iso_shape.format(text)}\n    THEN {text} > '0001' "
        f"AND {month} BETWEEN '01' AND '12' AND {digits(12)} < '24' AND {digits(9)} BETWEEN '01' AND {last_day} END"
    )


def _check_type(column: Column, name: str, dialect: Dialect) -> None:
    """Refuse an input column of a type that the engine lacks, or whose text spells numbers or times."""
    if column.is_text and not column.is_coded and not _is_iso(column):
        refuse_spelt(column, "SQL")
    if column.kind == "duration":
        raise ValueError(f"SQL has no portable test for column {name!r}, which holds durations; fit on numbers.")
    if column.zone and not dialect.zones:
        raise ValueError(
            f"SQL for {dialect.title} has no test for column {name!r}, which holds dates with a time zone. Pass "
            "dialect='duckdb' or dialect='postgres', or fit on and store its local times: Series.dt.tz_localize(None)."
        )


def _is_iso(column: Column) -> bool:
    """Whether training's dates were all ISO 8601. A given format may put the day first in text of the same shape."""
    spelling = column.spelling
    return isinstance(spelling, DateSpelling) and spelling.is_plain and spelling.format.startswith("%Y-%m-%d")
