"""Turns a cell of a column of categories into its code, which is never NULL.

The cell is first looked up as it is. Only text that is not found is folded, as export/folds.py describes.
"""

import string
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any

from jitree.data.column import Column
from jitree.data.folding import BLANKS, OVERFLOW
from jitree.export import spellings
from jitree.export.folds import BETWEEN_PASSES, OTHER, Folding, foldings
from jitree.export.spellings import MISSING, OUTER_SPACES
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.layers import Layers
from jitree.export.sql.lookups import lookup
from jitree.export.sql.words import failure, is_made_of, is_one_of, literals

_FILLERS = "~^`²"  # The first that no image has fills the images up to one width. No image can have the last.
_EXACT_INTEGERS = 2**53  # A double holds every integer that is smaller.
_ASCII = OUTER_SPACES + string.ascii_letters + string.digits + string.punctuation
_AROUND_DIGITS = f"{OUTER_SPACES}+-._eE"  # Python reads a number with these among its digits.


@cache
def _digits() -> str:
    """Return the digits of every script, which Python reads in a number."""
    return "".join(filter(str.isdecimal, map(chr, range(0x20000))))


class CategoryReader:
    """Writes the codes of the categorical columns, and the tables of characters that they share."""

    def __init__(self, dialect: Dialect, layers: Layers) -> None:
        self._dialect = dialect
        self._layers = layers
        self._tables: dict[Hashable, tuple[str, dict[str, str]]] = {}  # For each kind of pass, a name and the images.

    def code(self, column: Column, cell: str, name: str) -> str:
        """Return a reference to a cell's code: a category's, MISSING for a null or a blank, or else the unseen code."""
        literals(column.categories, f"the categories of column {name!r}", self._dialect)  # This may refuse them.
        has_text = all(isinstance(category, str) for category in column.categories)
        attempts = self._among_texts(column, cell) if has_text else self._among_numbers(column, cell, name)
        attempts.append(str(spellings.unseen_code(column)))
        code = ",\n    ".join(attempts)
        return self._layers.once(f"CASE WHEN {cell} IS NULL THEN {MISSING} ELSE COALESCE(\n    {code}) END", name)

    def _lookup(self, value: str, codes: Mapping[Any, int], when: str = "") -> str:
        return lookup(value, codes, self._dialect, self._layers, when)

    def _among_texts(self, column: Column, cell: str) -> list[str]:
        """Return the expressions to try in turn. Each is NULL if it does not find the cell."""
        syntax = self._dialect.text
        codes = ({"": MISSING} if column.is_loose else {}) | spellings.exact_codes(column)
        is_padded = any(text.endswith(" ") for text in codes)
        attempts = [self._lookup((syntax.exact_padded if is_padded else syntax.exact).format(cell), codes)]
        if numbers := spellings.number_codes(column):
            attempts.append(f"CASE WHEN {syntax.is_number.format(cell)} THEN {self._by_digits(cell, numbers)} END")
        if column.is_loose:
            attempts += [self._folded(cell, folding) for folding in foldings(column)]
        return attempts

    def _by_digits(self, cell: str, codes: Mapping[float, int]) -> str:
        """Write the code of the number that a cell's text plainly spells, or NULL."""
        dialect = self._dialect
        is_plain = dialect.text.is_plain_number.format(cell)
        number = dialect.as_number.format(dialect.as_text.format(cell))
        return f"CASE WHEN {is_plain} THEN {self._lookup(number, codes, is_plain)} END"

    def _among_numbers(self, column: Column, cell: str, name: str) -> list[str]:
        """Do the same for categories that are numbers or booleans, which a table may also hold as text."""
        dialect = self._dialect
        codes = spellings.exact_codes(column)
        cases = [(dialect.text.is_number.format(cell), self._by_value(cell, codes))]
        if all(abs(value) < _EXACT_INTEGERS for value in codes):
            doubles = {float(value): code for value, code in codes.items()}
            cases.append((dialect.text.is_plain_number.format(cell), self._by_digits(cell, doubles)))
        cases += self._word_cases(column, cell)
        whens = "".join(f"\n    WHEN {condition} THEN {code}" for condition, code in cases)
        wanted = "true or false" if column.categories == (False, True) else "a plain number"
        return [f"CASE{whens}\n    ELSE {failure(name, wanted, cell, dialect)} END"]

    def _by_value(self, cell: str, codes: Mapping[Any, int]) -> str:
        """Write the code of a cell that is a number or a boolean, or NULL."""
        dialect = self._dialect
        as_key: type = int
        if all(isinstance(value, bool) for value in codes):
            template = dialect.as_boolean
        elif all(isinstance(value, int) for value in codes):
            template = dialect.as_integer
        else:
            template = dialect.as_number
            as_key = float
        by_key = {as_key(value): code for value, code in codes.items()}
        code = self._lookup(template.format(cell), by_key, dialect.text.is_number.format(cell))
        return f"COALESCE({code}, CASE WHEN {dialect.text.exact.format(cell)} IN ('NaN', 'nan') THEN {MISSING} END)"

    def _word_cases(self, column: Column, cell: str) -> list[tuple[str, str]]:
        """Return the conditions and codes for text that cannot be a number, among numbers or booleans."""
        dialect = self._dialect
        words = spellings.known_codes(column, ["false", "true"])
        cases = [(is_one_of(cell, [word], dialect), str(code)) for word, code in words.items()]
        if column.is_loose:
            is_overflow = f"{is_made_of(cell, OUTER_SPACES + OVERFLOW[0], dialect)} AND {_has_overflow(cell, dialect)}"
            cases.append((f"{is_one_of(cell, sorted(BLANKS), dialect)} OR {is_overflow}", str(MISSING)))
        digits = _digits() if column.is_text else string.digits
        may_be_number = is_made_of(cell, _AROUND_DIGITS + digits, dialect)
        is_word = f"({is_made_of(cell, _AROUND_DIGITS, dialect)} OR NOT ({may_be_number}))"
        if column.is_text:
            return [*cases, (is_word, self._folded(cell, foldings(column)[-1]))]
        return [*cases, (f"{is_word} AND {is_made_of(cell, _ASCII, dialect)}", "NULL")]

    def _folded(self, cell: str, folding: Folding) -> str:
        """Write the code that a folding finds for a cell, or NULL."""
        syntax = self._dialect.text
        passes = [self._spelt(cell, folding, dropped) for dropped in folding.passes]
        separator = self._dialect.text_literal(BETWEEN_PASSES)
        key = self._dialect.joined([part for result in passes for part in (separator, result)][1:])
        code = self._lookup(syntax.exact.format(syntax.bound), folding.codes)
        if folding.finds_blanks:
            is_overflow = is_made_of(syntax.bound, OVERFLOW[0] + BETWEEN_PASSES, self._dialect)
            blank = f"CASE WHEN {is_overflow} AND {_has_overflow(syntax.bound, self._dialect)} THEN {MISSING} END"
            code = f"COALESCE({code}, {blank})"
        return syntax.let.format(key, code)

    def _spelt(self, cell: str, folding: Folding, dropped: dict[int, None]) -> str:
        """Write the result of one pass over a cell."""
        syntax = self._dialect.text
        table = self._table(folding, dropped)
        names = ("characters", "images", "width", "filler")
        parts = {name: self._layers.from_table(name, table) for name in names}
        return syntax.spell.format(
            cell=self._dialect.as_text.format(cell), text=syntax.trim(cell, OUTER_SPACES), **parts
        )

    def _table(self, folding: Folding, dropped: dict[int, None]) -> str:
        """Return the name of the table for a pass, which gains the characters that this folding needs."""
        kind = (folding.fold, *dropped)
        name, images = self._tables.get(kind) or (self._layers.table_name(), {})
        images |= {character: image.translate(dropped) for character, image in folding.images.items()}
        self._tables[kind] = name, images

        characters = sorted(images)
        pieces = [OTHER, *map(images.__getitem__, characters)]
        width = max(map(len, pieces))
        filler = next(each for each in _FILLERS if each not in "".join(pieces))
        texts = ["".join(characters), "".join(piece.ljust(width, filler) for piece in pieces), filler]
        row = ",\n  ".join(self._dialect.as_text.format(self._dialect.text_literal(text)) for text in texts)
        return self._layers.table("characters, images, filler, width", f"(SELECT\n  {row}, {width})", name)


def _has_overflow(cell: str, dialect: Dialect) -> str:
    return f"SUBSTR({dialect.text.trim(cell, ' ')}, 1, {len(OVERFLOW)}) = '{OVERFLOW}'"
