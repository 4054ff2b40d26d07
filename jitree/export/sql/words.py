"""The small pieces of a query: names, literals and long sums, as a dialect spells them."""

import math
import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from itertools import count
from typing import Any

from jitree.data.limits import examples
from jitree.data.values import native
from jitree.export.spellings import OUTER_SPACES
from jitree.export.sql.dialects import Dialect

GROUP_SIZE = 10  # A sum that is too long to be written flat is bracketed in groups of this many terms.


def _checked_text(text: str, what: str) -> str:
    """Return the text, unless it holds a NUL or a lone surrogate. `what` says in the error where it came from."""
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"SQL cannot express {text!r} in {what}: it holds a NUL character or is not valid Unicode.")
    return text


def identifier(name: str, dialect: Dialect) -> str:
    """Quote the name of a column or a table."""
    if not name:
        raise ValueError("SQL cannot express an empty name.")
    quote = dialect.name_quote
    return quote + _checked_text(name, "a name").replace(quote, quote * 2) + quote


def double(value: float, dialect: Dialect) -> str:
    """Write a literal that the engine reads back as exactly this float64."""
    if not math.isfinite(value):
        raise ValueError(f"SQL cannot express the number {value}.")
    text = repr(float(value))
    # SQLite rounds twice, so it can misread the shortest digits if they lie nearly halfway to the next float.
    if abs(Decimal(text) - Decimal(value)) > Decimal(0.45 * math.ulp(value)):
        text = f"{value:.17e}"
    if "e" not in text:  # Without an exponent, it would be read as a DECIMAL.
        text += "e0"
    return dialect.double_literal.format(text)


def literals(values: Collection[Any], what: str, dialect: Dialect) -> list[str]:
    """Write categories or class labels, which must all fit one SQL type."""
    values = list(map(native, values))
    if all(isinstance(value, str) for value in values):
        return [dialect.text_literal(_checked_text(value, what)) for value in values]
    if all(isinstance(value, bool) for value in values):
        return [dialect.booleans[value] for value in values]
    if all(type(value) in (int, float) for value in values):
        return [str(value) if type(value) is int else double(value, dialect) for value in values]
    raise ValueError(f"SQL cannot express {what} ({examples(values)}): they must be all text, numbers or booleans.")


def is_made_of(cell: str, characters: str, dialect: Dialect) -> str:
    """Write whether a cell's text has no other characters than these."""
    return f"LENGTH({dialect.text.trim(cell, characters)}) = 0"


def is_one_of(cell: str, words: list[str], dialect: Dialect) -> str:
    """Write whether a cell's text is one of these words in lower case, whatever its outer spaces and ASCII's case."""
    text = dialect.text.exact.format(f"LOWER({dialect.text.trim(cell, OUTER_SPACES)})")
    return f"{text} IN ({', '.join(map(dialect.text_literal, words))})"


def failure(name: str, wanted: str, cell: str, dialect: Dialect) -> str:
    """Write an expression that stops the query, because this cell of the named column is not what is `wanted`."""
    return dialect.text.fail.format(dialect.message(name, f"needs {wanted}, or score_parquet. It has: "), cell)


def sum_of(terms: list[str], max_length: int, plus: str = " + ") -> str:
    """Write a sum of the terms in order, which rounds as the scorers' sum does.

    More than `max_length` terms are bracketed in groups. That nests less deeply, but may change the last bits.
    """
    while len(terms) > max_length:
        groups = (terms[start : start + GROUP_SIZE] for start in range(0, len(terms), GROUP_SIZE))
        terms = [f"({plus.join(group)})" for group in groups]
    return plus.join(terms)


class Namespace:
    """Hands out names that the engine can tell apart from one another, and from those that are already `present`."""

    def __init__(self, present: Iterable[str], dialect: Dialect) -> None:
        self._dialect = dialect
        self._taken = set(map(self.key, present))

    def key(self, name: str) -> str:
        """Return a key that is equal for two names just when the engine takes them for the same."""
        valid_unicode = name.encode(errors="replace").decode()
        return self._dialect.fold_case(self._dialect.kept_name(valid_unicode))

    def claim(self, wanted: list[str]) -> list[str]:
        """Take each wanted name, or a similar one that is free. Those that are free as they stand are taken first."""
        was_free = [self._try_to_take(_checked_text(name, "a name")) for name in wanted]
        return [name if free else self._take_similar(name) for name, free in zip(wanted, was_free, strict=True)]

    def _try_to_take(self, name: str) -> bool:
        is_free = bool(name) and self._dialect.kept_name(name) == name and self.key(name) not in self._taken
        if is_free:
            self._taken.add(self.key(name))
        return is_free

    def _take_similar(self, wanted: str) -> str:
        """Take as much of the name as the engine keeps, followed if need be by _1, _2 and so on."""
        kept_name = self._dialect.kept_name
        numbers = count(1)
        name = stem = kept_name(wanted)
        while not self._try_to_take(name):
            suffix = f"_{next(numbers)}"
            while kept_name(stem + suffix) != stem + suffix:  # Make room for the suffix.
                stem = stem[:-1]
            name = stem + suffix
        return name
