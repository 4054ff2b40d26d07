"""Names, literals and sums, as a dialect spells them."""

import math
import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from itertools import count
from typing import Any

from jitree.data.limits import examples
from jitree.data.values import native
from jitree.export.sql.dialects import Dialect

GROUP = 10  # terms, in a sum that is too long to be written flat


def writable(text: str, what: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"SQL cannot express {text!r} in {what}: it holds a NUL character or is not valid Unicode.")
    return text


def identifier(name: str, dialect: Dialect) -> str:
    if not name:
        raise ValueError("SQL cannot express an empty name.")
    return dialect.mark + writable(name, "a name").replace(dialect.mark, dialect.mark * 2) + dialect.mark


def double(value: float, dialect: Dialect) -> str:
    """A literal that is read back as exactly this float64. Without an exponent, it would be read as a decimal."""
    if not math.isfinite(value):
        raise ValueError(f"SQL cannot express the number {value}.")
    text = repr(float(value))
    if abs(Decimal(text) - Decimal(value)) > Decimal(0.45 * math.ulp(value)):
        text = f"{value:.17e}"  # SQLite rounds twice, so it can misread digits that lie near halfway to a neighbour
    return dialect.double.format(text if "e" in text else f"{text}e0")


def literals(values: Collection[Any], what: str, dialect: Dialect) -> list[str]:
    """Categories or class labels, which must fit one SQL type."""
    values = list(map(native, values))
    if all(isinstance(value, str) for value in values):
        return [dialect.quote(writable(value, what)) for value in values]
    if all(isinstance(value, bool) for value in values):
        return [dialect.booleans[value] for value in values]
    if all(type(value) in (int, float) for value in values):
        return [str(value) if type(value) is int else double(value, dialect) for value in values]
    raise ValueError(f"SQL cannot express {what} ({examples(values)}): they must be all text, numbers or booleans.")


def total(terms: list[str], longest: int, plus: str = " + ") -> str:
    """The terms added in order, as the scorer adds them, unless there are so many that they must be grouped."""
    while len(terms) > longest:
        terms = [f"({plus.join(terms[start : start + GROUP])})" for start in range(0, len(terms), GROUP)]
    return plus.join(terms)


class Namespace:
    """Hands out names that the engine can tell from one another, and from those that were there first."""

    def __init__(self, present: Iterable[str], dialect: Dialect) -> None:
        self._dialect = dialect
        self._taken = set(map(self.key, present))

    def key(self, name: str) -> str:
        """Equal for two names that are one to the engine."""
        return self._dialect.fold(self._dialect.spell(name.encode(errors="replace").decode()))

    def claim(self, wishes: list[str]) -> list[str]:
        """Each wish, or the nearest name that is free. Those that can be met exactly are served first."""
        exact = [self._take(writable(wish, "a name")) for wish in wishes]
        return [wish if is_met else self._nearest(wish) for wish, is_met in zip(wishes, exact, strict=True)]

    def _take(self, name: str) -> bool:
        is_free = bool(name) and self._dialect.spell(name) == name and self.key(name) not in self._taken
        if is_free:
            self._taken.add(self.key(name))
        return is_free

    def _nearest(self, wish: str) -> str:
        spell = self._dialect.spell
        numbers = count(1)
        name = stem = spell(wish)
        while not self._take(name):
            suffix = f"_{next(numbers)}"
            while spell(stem + suffix) != stem + suffix:
                stem = stem[:-1]
            name = stem + suffix
        return name
