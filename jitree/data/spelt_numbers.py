"""Reads numbers as people write them: "1,234.50", "3,14", "$1,200", "12%", "800 cc" and "(120)".

The text alone decides nearly every reading. A column's `NumberSpelling` settles the rest: whether "1,250" is a thousand
or a fraction, and which currency and unit the cells may have. `read` defines the result, and `read_many` is a quicker
way to it for a long column.

A *spelling* is a column's way of writing numbers. A *template* is one exact layout, such as "$" and then digits grouped
by commas, whose texts can be parsed in bulk. A *scale* sums up a column that held plain numbers: see `SCALES`.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitree.data.folding import trimmed
from jitree.data.limits import examples

_LONGEST = 60  # characters; longer text is no number
_MOST_TEMPLATES = 8  # `read_many` makes a pass over the column for each
_TEMPLATE_SAMPLE = 20  # `read_many` looks for the next template among at most this many texts

# This splits "$1,200.50 net" into "$", "1,200.50" and " net".
_SPLIT = re.compile(
    r"([^\d.,]*(?:Rs\. ?)?)"  # the text before the digits, which has no dot or comma but that of "Rs."
    r"([.,]?\d(?:[\d.,'’ ]*\d)?\.?(?:[eE][-+]?\d+)?)"  # the digits, with their marks and any exponent
    r"(.*)",  # the text after them
    re.ASCII,
)
# This matches "1,250" and "12.500", in which the mark may part the thousands or start a fraction of three digits.
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
# This matches "1250", "3,14", ".5" and "1.5e-3", and captures the decimal mark.
_UNGROUPED = re.compile(r"\d*(?:([.,])\d*)?(?:[eE][-+]?\d+)?")
# This matches "1,234.50", "1.234.567", "1 234,5" and "12,34,567".
_GROUPED = re.compile(
    r"[1-9]\d{0,2}(?P<group>[.,'’ ])"  # the first group of digits, and the mark between groups
    r"(?:\d{2,3}(?P=group))*\d{3}"  # The other groups have three digits. In India, all but the last have two.
    r"(?:(?!(?P=group))(?P<point>[.,])\d+)?"  # any fraction, after a different mark
)
# This matches "%", "kg", "°C", "km/h", "sq. ft." and "m2", but not the ending of an ordinal such as "2nd".
_UNIT = re.compile(r"[%‰°]|(?!(?:st|nd|rd|th)$)[°/]?[^\W\d_]{1,12}(?:[ ./]{1,2}[^\W\d_]{1,8})?[23]?\.?")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)

# This maps each way to write a currency to its usual symbol.
_CURRENCY_CODES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "RMB": "¥", "INR": "₹"}
_CURRENCY_CODES |= {"Rs": "₹", "Rs.": "₹"}
_OTHER_CURRENCIES = (
    "AED ARS AUD BRL CAD CHF CLP COP CZK DKK EGP HKD HUF IDR ILS KES KRW MXN MYR NGN NOK NZD PHP PKR PLN RON RUB SAR "
    "SEK SGD THB TRY TWD UAH VND ZAR A$ AU$ C$ CA$ HK$ MX$ NT$ NZ$ R$ S$ Kč kr RM Rp zł"
)
_CURRENCY_CODES |= {code: code for code in _OTHER_CURRENCIES.split()}
# Amounts in these are written with a decimal point, so "$1,250" is over a thousand.
_DECIMAL_POINT_CURRENCIES = ("$", "£", "¥", "₹")
# Endings that multiply a number, with their powers of ten.
MULTIPLIERS = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9, "万": 4, "亿": 8, " million": 6, " billion": 9}


class Affixes(NamedTuple):
    """The meaning of the text around a number's digits."""

    sign: int
    currency: str
    unit: str  # in lower case, and singular
    multiplier: str  # a key of MULTIPLIERS, or empty


class Digits(NamedTuple):
    """The digits, and the marks among them. A mark that could be either is `group` and `point` at once."""

    text: str
    group: str  # the thousands separator, or empty
    point: str  # the decimal mark, or empty

    @property
    def reads_either_way(self) -> bool:
        return self.group == self.point != ""


class SpeltNumber(NamedTuple):
    """A number's text in three parts, and the meaning of the parts before and after the digits."""

    before: str
    digits: Digits
    after: str
    affixes: Affixes


def _currency(text: str) -> str | None:
    """Return the currency's usual symbol, an empty string for no text, or None if the text is no currency."""
    if not text or (len(text) == 1 and unicodedata.category(text) == "Sc"):  # "Sc" is Unicode's class of currency signs
        return text
    return _CURRENCY_CODES.get(text)


def _sign(before: str, after: str) -> tuple[int, str, str]:
    """Return the sign, and the text around the digits without it."""
    if before.count("(") == after.count(")") == 1:  # as accountants write a negative amount
        return -1, before.replace("(", ""), after.replace(")", "")
    if before.count("-") == 1:
        return -1, before.replace("-", ""), after
    if after.strip() == "-":
        return -1, before, ""
    return 1, before.replace("+", "", 1), after


@lru_cache(maxsize=1024)
def _affixes(before: str, after: str) -> Affixes | None:
    """Return the meaning of the text around the digits, or None if a number cannot have such text."""
    if before.startswith(("'", '="')):  # A spreadsheet keeps '12 and ="12" as text.
        before = before.lstrip("'=\"")
        after = after.removesuffix('"')
    after = after.removeprefix(",-")  # a round price, as in "12,- €"
    sign, before, after = _sign(before, after)
    currency = _currency(before.strip())
    if currency is None:
        return None
    if after.rstrip() in MULTIPLIERS:
        return Affixes(sign, currency, "", after.rstrip())
    after = after.strip()
    if not after or (not currency and _currency(after)):
        return Affixes(sign, currency or _currency(after) or "", "", "")
    if not _UNIT.fullmatch(after):
        return None
    unit = after.lower().removesuffix(".")
    return Affixes(sign, currency, unit.removesuffix("s") if len(unit) > 2 else unit, "")


def _digits(text: str) -> Digits | None:
    """Return the digits with the role of each mark, or None if the marks are misplaced."""
    if match := _EITHER_WAY.fullmatch(text):
        return Digits(text, match[1], match[1])
    if match := _UNGROUPED.fullmatch(text):
        return Digits(text, "", match[1] or "")
    if match := _GROUPED.fullmatch(text):
        return Digits(text, match["group"], match["point"] or "")
    return None


def split_number(text: str) -> SpeltNumber | None:
    """Return the parts of a number, or None if the text is not one."""
    if len(text) > _LONGEST:
        return None
    match = _SPLIT.fullmatch(trimmed(text).replace("−", "-").replace("–", "-"))
    if not match:
        return None
    before, middle, after = match.groups()
    digits = _digits(middle)
    affixes = _affixes(before, after)
    return SpeltNumber(before, digits, after, affixes) if digits and affixes else None


def is_infinity(text: str) -> bool:
    return bool(_INFINITY.fullmatch(text.strip()))


class AmbiguousTextError(ValueError):
    """The text can be read in two ways, or only in one that training ruled out. Its message is a phrase."""


@dataclass(frozen=True)
class NumberSpelling:
    """A column's way of writing numbers: its thousands separator, currency and unit."""

    thousands: str | None = ","  # the mark that makes "1,250" or "1.250" a thousand: "", if neither; None, if unknown
    currency: str | None = None  # the one that cells may have; None allows any
    unit: str | None = None  # likewise
    is_share: bool = False  # the training values were fractions of 1, so "12%" is 0.12 and not 12

    @property
    def is_sound(self) -> bool:
        """Whether the fields are valid, which those read from a damaged file may not be."""
        symbols_are_text = all(isinstance(symbol, str | None) for symbol in (self.currency, self.unit))
        return self.thousands in (None, "", ".", ",") and symbols_are_text and isinstance(self.is_share, bool)

    def __str__(self) -> str:
        """Return an example of this spelling."""
        digits = {",": "1,234.5", ".": "1.234,5"}.get(self.thousands or "", "1234,5")
        space = "" if self.unit in (None, "%") else " "
        return f"{self.currency or ''}{digits}{space}{self.unit or ''}"

    def pinned_by(self, texts: Iterable[str]) -> "NumberSpelling":
        """Return this spelling, with these texts' unit if it had none.

        The texts may not have two units, or two currencies, unless the spelling already says which is the column's.
        """
        numbers = {text: number.affixes for text in texts if (number := split_number(text))}
        for what in "currency", "unit":
            by_symbol = {symbol: text for text, affixes in numbers.items() if (symbol := getattr(affixes, what))}
            if getattr(self, what) is None and len(by_symbol) > 1:
                raise AmbiguousTextError(f"numbers in more than one {what} ({examples(by_symbol.values())})")
        return self if self.unit else replace(self, unit=next(iter(by_symbol), None))

    def read(self, text: str) -> float | None:
        """Return the number, or None if the text is no number in this column's currency and unit."""
        number = split_number(text)
        if number is None:
            return float(text) if is_infinity(text) else None
        _, currency, unit, _ = number.affixes
        if currency and self.currency not in (None, currency):
            return None
        if unit and self.unit not in (None, unit):
            return None
        group, point = self._marks(number)
        plain = number.digits.text.replace(group, "") if group else number.digits.text
        mantissa, _, own_power = plain.replace(point or ".", ".").lower().partition("e")
        power = int(own_power or 0) + self._power_of_ten(number)
        return float(f"{mantissa}e{power}") * number.affixes.sign

    def _marks(self, number: SpeltNumber) -> tuple[str, str]:
        """Return the thousands separator and the decimal mark of this number. Either may be empty."""
        _, group, point = number.digits
        if not number.digits.reads_either_way:
            return group, point
        thousands = self.thousands
        if number.affixes.currency in _DECIMAL_POINT_CURRENCIES and self.currency is None:
            thousands = ","
        if thousands is None and group == ",":
            raise AmbiguousTextError("could have a thousands separator or a decimal comma")
        return (group, "") if group == thousands else ("", point)

    def _power_of_ten(self, number: SpeltNumber) -> int:
        """Return the power of ten that the text after the digits stands for, such as 3 for "12k".

        Scaling is left to the parser, which rounds only once: "12.3%" is then exactly the float 0.123.
        """
        if number.affixes.multiplier:
            return MULTIPLIERS[number.affixes.multiplier]
        return -2 if self.is_share and number.affixes.unit == "%" else 0

    def read_many(self, texts: pd.Series) -> np.ndarray:
        """Return what `read` gives, for the texts in the column's usual templates; NaN for the others."""
        numbers = np.full(len(texts), np.nan)
        rows = np.arange(len(texts))
        for _ in range(_MOST_TEMPLATES):
            sample = texts.iloc[:: len(texts) // _TEMPLATE_SAMPLE + 1].tolist()
            template = next(filter(None, map(self._template, sample)), None)
            if template is None:
                break
            matches = texts.str.fullmatch(template.pattern).to_numpy(bool)
            numbers[rows[matches]] = template.read(texts if matches.all() else texts[matches])
            rows = rows[~matches]
            texts = texts[~matches]
        return numbers

    def _template(self, example: str) -> "_Template | None":
        """Return the template of one text, provided that `read` treats all the texts of that template alike."""
        number = split_number(example)
        if number is None or number.digits.text not in example:
            return None
        before, _, after = example.partition(number.digits.text)
        try:
            group, point = self._template_marks(number)
            template = _Template(before, group, point, after, number.affixes.sign, self._power_of_ten(number))
            # The template must agree with `read` on the texts that could be read in two ways.
            probes = [f"{before}1{mark}234{after}" for mark in (group, point)]
            expected = [self.read(probe) for probe in probes]
        except AmbiguousTextError:
            return None
        is_alike = template.read(pd.Series(probes, dtype=object)).tolist() == expected
        return template if is_alike and re.fullmatch(template.pattern, example) else None

    def _template_marks(self, number: SpeltNumber) -> tuple[str, str]:
        """Return the number's marks, and take any that it lacks from the column's spelling."""
        group, point = self._marks(number)
        if not point:
            point = "," if "." in (group, self.thousands) else "."
        if not group and self.thousands and self.thousands != point:
            group = self.thousands
        return group, point


class _Template(NamedTuple):
    """One layout of numbers, such as that of "$1,200.50": the same text around the digits, and the same marks."""

    before: str
    group: str
    point: str
    after: str
    sign: int
    power_of_ten: int

    @property
    def pattern(self) -> str:
        """A regular expression that Python and Arrow read alike."""
        # Put a backslash before each character that is special in a regular expression.
        before, after = (re.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", text) for text in (self.before, self.after))
        # The whole part is plain digits ("1200") or groups of three ("1,200"), and a fraction may follow.
        grouped = f"|[1-9][0-9]{{0,2}}(?:[{self.group}][0-9]{{3}}){{1,6}}" if self.group else ""
        return f"{before}(?:[0-9]{{1,18}}{grouped})(?:[{self.point}][0-9]{{1,20}})?{after}"

    def read(self, texts: pd.Series) -> np.ndarray:
        if self.before or self.after:
            texts = texts.str.slice(len(self.before), -len(self.after) or None)
        if self.group:
            texts = texts.str.replace(self.group, "", regex=False)
        if self.point != ".":
            texts = texts.str.replace(self.point, ".", regex=False)
        if self.power_of_ten:
            texts = texts + f"e{self.power_of_ten}"
        floats = texts.astype("float64[pyarrow]" if isinstance(texts.dtype, pd.ArrowDtype) else np.float64)
        return floats.to_numpy(np.float64) * self.sign


# A column that held plain numbers in training may hold text later. Its *scale* is one letter that says what those
# numbers were like, and so how to read the text.
SCALES = {
    "w": NumberSpelling(","),  # whole numbers: "1,250" is over a thousand
    "s": NumberSpelling("", is_share=True),  # shares, of size at most 1: "12%" is 0.12
    "f": NumberSpelling(""),  # fractions, of size under 1000: "1,250" is 1.25
    "l": NumberSpelling(None),  # large numbers with fractions: "1,250" is ambiguous
}
_SCALE_KEYS = np.frombuffer(b"wsfl", np.uint8)
_SCALE_ROWS = 64  # A scale is judged by at most this many rows.


def scales_of(table: np.ndarray) -> str:
    """Return each column's key in `SCALES`, judged by a few rows of an encoded table."""
    sample = np.abs(table[:: len(table) // _SCALE_ROWS + 1])
    largest = np.fmax.reduce(sample, axis=0)
    has_fractions = (sample > np.floor(sample)).any(axis=0)
    # These are positions in `_SCALE_KEYS`: 0 for whole numbers, 1 for shares, 2 for fractions and 3 for large numbers.
    by_size = 1 + (largest > 1) + (largest >= 1000)
    positions = np.where(has_fractions, by_size, 0)
    return _SCALE_KEYS[positions].tobytes().decode()
