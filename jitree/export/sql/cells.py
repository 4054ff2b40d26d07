"""Reads the cells of the table `t` as `predict` does: whatever their letter case, outer spaces and Unicode form.

A cell is trimmed and put in lower case, and then compared with a list of *keys*. No function in every engine changes
the case of letters outside ASCII, or normalises Unicode, so a category has a key for each of its likely spellings.
What that leaves out is listed in docs/sql-and-onnx.md.
"""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

from jitree.data.column import Column
from jitree.data.folding import folded, trimmed
from jitree.data.schema import Schema
from jitree.data.spelt_dates import DateSpelling
from jitree.export.spellings import OUTER_SPACES, Fold, Spelling, has_loose_text, known_spellings, refuse_spelt
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.words import Namespace, identifier, literals

_MOST_LETTERS_IN_ANY_CASE = 3  # A category with n letters outside ASCII has 2**n spellings of their cases.
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)} | {0x20: 0x3000}
_NO_BREAK_SPACE = "\xa0"
_DOTTED_I = "İ"  # Some engines' LOWER drops its dot, which would make it the plain "i".

# The digits are how some engines write a true boolean as text.
_TRUTH_VALUES = [
    Spelling(text, code, folded) for code, word in enumerate(["false", "true"]) for text in (word, f"{code}")
]


class Comparison(NamedTuple):
    """A row has a category if `value` is among that category's literals."""

    value: str
    literals_by_code: dict[int, list[str]]


class CellReader:
    """Writes the expressions that read the input columns, and the one-row table `c` that some of them refer to."""

    def __init__(self, inputs: Schema, dialect: Dialect) -> None:
        self._inputs = inputs
        self._dialect = dialect
        self._name_key = Namespace((), dialect).key
        self._input_of_key: dict[str, int] = {}  # The inputs mentioned so far, by their names as the engine sees them.
        self._side_names = Namespace((), dialect)
        self._side_columns: dict[str, str] = {}  # The quoted names of the columns of `c`, by their expressions.

    def side_table(self) -> str:
        """Write what follows `t` in the FROM clause, once all else is written."""
        return self._dialect.side_table(self._side_columns) if self._side_columns else ""

    def read(self, positions: Sequence[int], write: Callable[..., str]) -> str:
        """Return what `write` makes of these inputs' expressions. It is NULL where text that should be a date is none.

        A column whose text spells numbers or times is refused, unless it is ISO 8601.
        """
        values = []
        checks = []
        for position in positions:
            column = self._inputs.columns[position]
            name = self._inputs.names[position]
            value = self._cell(position)
            if column.is_text and not column.is_coded:
                if not _is_iso(column):
                    refuse_spelt(column, "SQL")
                text = self._trimmed(self._dialect.dates.iso_cell.format(value))
                value = self._once_a_row(text, name)
                checks.append(f"{value} LIKE '____-__-__%' AND {value} BETWEEN '0001' AND '9999-2'")
            _check_type(column, name, self._dialect)
            values.append(value)
        expression = write(*values)
        return f"CASE WHEN {' AND '.join(checks)} THEN {expression} END" if checks else expression

    def comparisons(self, column: Column, cell: str, name: str) -> list[Comparison]:
        """Return the ways in which a cell may have a category. There are several if only case parts some categories."""
        what = f"the categories of column {name!r}"
        if column.is_text:
            spellings = _TRUTH_VALUES
        elif has_loose_text(column):
            spellings = known_spellings(column)
        else:
            return [self._exact_comparison(cell, list(enumerate(column.categories)), what)]

        comparisons = []
        for fold in (folded, trimmed):
            if own := [spelling for spelling in spellings if spelling.fold is fold]:
                comparisons.append(self._loose_comparison(cell, own, fold, name, what))
        if exact := [(spelling.code, spelling.text) for spelling in spellings if spelling.fold is None]:
            comparisons.append(self._exact_comparison(cell, exact, what))
        return comparisons

    def _cell(self, position: int) -> str:
        """Refer to an input column. Without the `t.`, SQLite would read the name of an absent column as text."""
        names = self._inputs.names
        namesake = self._input_of_key.setdefault(self._name_key(names[position]), position)
        if namesake != position:
            raise ValueError(f"SQL cannot tell the columns {names[namesake]!r} and {names[position]!r} apart.")
        return f"t.{identifier(names[position], self._dialect)}"

    def _exact_comparison(self, cell: str, coded: list[tuple[int, Any]], what: str) -> Comparison:
        dialect = self._dialect
        values = [value for _, value in coded]
        template = "{0}"
        if all(isinstance(value, bool) for value in values):
            template = dialect.boolean_as_integer
            values = list(map(int, values))
        elif all(isinstance(value, str) for value in values):
            is_padded = any(value.endswith(" ") for value in values)
            template = dialect.as_padded_text if is_padded else dialect.as_text
        by_code: dict[int, list[str]] = {}
        for (code, _), literal in zip(coded, literals(values, what, dialect), strict=True):
            by_code.setdefault(code, []).append(literal)
        return Comparison(template.format(cell), by_code)

    def _loose_comparison(self, cell: str, spellings: list[Spelling], fold: Fold, name: str, what: str) -> Comparison:
        dialect = self._dialect
        keys_by_code: dict[int, set[str]] = {}
        for text, code, _ in spellings:
            literals([text], what, dialect)  # This refuses text that SQL cannot hold.
            keys_by_code.setdefault(code, set()).update(_keys(text, fold))

        value = self._trimmed(cell)
        letters = set("".join(key for keys in keys_by_code.values() for key in keys))
        for old, new in _replacements(fold).items():
            if new[0] in letters:
                value = f"REPLACE({value}, {dialect.text_literal(old)}, {dialect.text_literal(new)})"
        if fold is folded:
            value = dialect.lower.format(value)
        by_code = {code: [self._key_literal(key, fold) for key in sorted(keys)] for code, keys in keys_by_code.items()}
        return Comparison(self._once_a_row(value, name), by_code)

    def _key_literal(self, key: str, fold: Fold) -> str:
        """Write a key. Any capitals in it get the same LOWER as the cell, since each engine changes other letters."""
        literal = self._dialect.text_literal(key)
        return self._dialect.lower.format(literal) if fold is folded and key != key.lower() else literal

    def _trimmed(self, cell: str) -> str:
        dialect = self._dialect
        spaces = dialect.spaces_literal(OUTER_SPACES)
        if not dialect.side_value:  # Every test repeats this expression, so the long literal gets a name.
            spaces = self._side_column(spaces, "spaces")
        return dialect.trim.format(cell, spaces)

    def _once_a_row(self, text: str, name: str) -> str:
        """Have the engine work out some text once for each row, and not at each test, if it can."""
        template = self._dialect.side_value
        return template.format(self._side_column(text, name)) if template else text

    def _side_column(self, expression: str, name: str) -> str:
        if expression not in self._side_columns:
            (free_name,) = self._side_names.claim([name])
            self._side_columns[expression] = identifier(free_name, self._dialect)
        return f"c.{self._side_columns[expression]}"


def _check_type(column: Column, name: str, dialect: Dialect) -> None:
    """Refuse an input column of a type that the engine lacks."""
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


def _replacements(fold: Fold) -> dict[str, str]:
    """Return the characters that the query replaces in a trimmed cell."""
    return {_NO_BREAK_SPACE: " "} | ({_DOTTED_I: _DOTTED_I.lower()} if fold is folded else {})


def _keys(text: str, fold: Fold) -> set[str]:
    """Return the likely spellings of a category, as they are once the query has trimmed them and lowered ASCII."""
    text = text.strip(OUTER_SPACES)
    if text.isascii():
        return {fold(text)}
    forms = {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFKC", text), trimmed(text)}
    if any(unicodedata.east_asian_width(letter) in ("W", "F") for letter in text):
        forms.add(trimmed(text).translate(_FULL_WIDTH))
    if fold is folded:
        forms = {cased for form in forms for cased in _cases(form)}
    forms |= {unicodedata.normalize(normal, form) for form in forms for normal in ("NFC", "NFD")}

    # A change of case is not always undone by folding: the capital of the Turkish "ı" is the plain "I".
    replacements = str.maketrans(_replacements(fold))
    keys = {form.translate(replacements) for form in forms if fold(form) == fold(text)}
    return {key.encode().lower().decode() for key in keys} if fold is folded else keys


def _cases(text: str) -> Iterable[str]:
    """Return the text in each case, and in every mixture of cases if there are few."""
    usual = [text, text.lower(), text.casefold(), text.upper(), text.title(), text.capitalize()]
    choices = [{letter} if letter.isascii() else {letter, letter.lower(), letter.upper()} for letter in text]
    if sum(len(own) > 1 for own in choices) > _MOST_LETTERS_IN_ANY_CASE:
        return usual
    return usual + list(map("".join, product(*choices)))
