"""What a branch asks of one column, how two such demands merge, and how they read."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice

from jitree.data.column import Column
from jitree.model.digits import DIGITS

Digits = Callable[[float], str]
_FEW = 5  # so few categories are named outright, even when the others are fewer still


def readable(value: float, decimals: int = 0) -> str:
    """Six significant digits, or all of a longer whole part and a cut's half; padded to `decimals` places."""
    if not math.isfinite(value) or (value and not 1e-4 <= abs(value) < 1e16):
        return f"{value:.6g}"
    places = max(5 - math.floor(math.log10(abs(value) or 1.0)), 2, decimals)
    whole, _, fraction = f"{value + 0.0:.{places}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(decimals, '0')}".rstrip(".")


def brief(value: float, digits: int = 4) -> str:
    """A statistic in about that many digits."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def printable(label: object) -> str:
    """A user's label on one line, with control characters spelt out."""
    text = str(label)
    if text.isprintable():
        return text
    return "".join(repr(char)[1:-1] if _is_control(ord(char)) else char for char in text)


def _is_control(code: int) -> bool:
    return code < 0x20 or 0x7F <= code < 0xA0 or 0xD800 <= code < 0xE000 or code in (0x2028, 0x2029, 0xFFFE, 0xFFFF)


def category_name(column: Column, code: float) -> str:
    """Quoted only where it could be taken for part of the sentence around it."""
    text = printable(column.format(code))
    unclear = text != text.strip() or text in ("", "missing") or ", " in text or text.endswith(" or missing")
    return f'"{text}"' if unclear else text


def listing(column: Column, codes: Iterable[int], count: int, limit: int | None) -> str:
    names = [category_name(column, code) for code in islice(codes, limit)]
    rest = [f"… {count - len(names):,} more"] if count > len(names) else []
    return "{" + ", ".join(names + rest) + "}"


class Missing(IntEnum):
    """Whether a row with no value meets a condition. Merging takes the least."""

    NO = 0
    SHARED = 1  # a fraction of the row does
    SURROGATE = 2  # other columns decide
    YES = 3


@dataclass(frozen=True)
class Condition:
    """`low < x <= high` and, for a column of categories, x among `codes`; or, if `negated`, not among them."""

    low: float | None = None
    high: float = math.inf
    codes: frozenset[int] = frozenset()
    negated: bool = True
    missing: Missing = Missing.YES

    def __and__(self, other: "Condition") -> "Condition":
        if self.negated:
            codes = self.codes | other.codes if other.negated else other.codes - self.codes
        else:
            codes = self.codes - other.codes if other.negated else self.codes & other.codes
        low = max((bound for bound in (self.low, other.low) if bound is not None), default=None)
        negated = self.negated and other.negated
        missing = min(self.missing, other.missing)
        return Condition(low, min(self.high, other.high), codes, negated, missing)

    def opposite(self) -> "Condition":
        """The categories that this leaves out."""
        return replace(self, negated=not self.negated)

    def count(self, column: Column) -> int:
        return len(column.categories) - len(self.codes) if self.negated else len(self.codes)

    def members(self, column: Column) -> Iterable[int]:
        if not self.negated:
            return sorted(self.codes)
        return (code for code in range(len(column.categories)) if code not in self.codes)

    def admits_no_value(self, column: Column) -> bool:
        if column.kind == "category":
            return not self.count(column)
        return self.low is not None and self.low >= self.high


@dataclass(frozen=True)
class Wording:
    """How an export spells values."""

    digits: Digits = readable
    least_digits: int | None = DIGITS  # that `digits` gives, which `mend` may add to; None if the user chose them
    mend: Callable[[Column, float, str], str] = lambda column, threshold, text: text
    weight_digits: int = 4  # significant digits of an oblique test's weights
    max_categories: int | None = None
    at_most: str = "<="
    above: str = ">"
    unequal: str = "!="
    times: str = "*"

    def value(self, column: Column, value: float) -> str:
        if column.kind == "number":
            return self.mend(column, value, self.digits(value))
        return category_name(column, value) if column.is_coded else column.format(value)

    def relation(self, column: Column, condition: Condition, others: Condition | None = None) -> str:
        """The words after a column's name. `others` are the categories to tell it from; by default all the rest."""
        if condition.admits_no_value(column):
            return "is missing"
        if column.kind == "category":
            return self._membership(column, condition, others or condition.opposite())
        if condition.high < math.inf:
            return f"{self.at_most} {self.value(column, condition.high)}"
        return "is not missing" if condition.low is None else f"{self.above} {self.value(column, condition.low)}"

    def _membership(self, column: Column, own: Condition, others: Condition) -> str:
        n_own = own.count(column)
        n_others = others.count(column)
        if not n_others:
            return "is not missing"
        if n_own == 1:
            return f"= {category_name(column, *own.members(column))}"
        if n_others == 1:
            return f"{self.unequal} {category_name(column, *others.members(column))}"
        if n_own <= max(n_others, _FEW):
            return f"in {listing(column, own.members(column), n_own, self.max_categories)}"
        return f"not in {listing(column, others.members(column), n_others, self.max_categories)}"

    def sentence(self, name: str, column: Column, condition: Condition) -> str:
        """A merged condition, which may have two bounds."""
        text = f"{name} {self.relation(column, condition)}"
        if condition.low is not None and condition.low < condition.high < math.inf:
            return f"{self.value(column, condition.low)} < {text}"
        return text
