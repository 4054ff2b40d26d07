"""How conditions on one feature, and their numbers, are put into words. Some features have their own: see `Phrased`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from jitree.data.column import Column
from jitree.model.conditions import Condition
from jitree.model.digits import DIGITS
from jitree.model.phrases import Phrased, phrase_for

_ALWAYS_LISTED = 5  # A set of up to this many categories is listed, even if its complement would be shorter.


def readable(value: float, decimals: int = 0) -> str:
    """Format a number with six significant digits, padded with zeros to at least `decimals` places.

    A large number keeps its whole part and up to two decimals, so that a threshold such as 1234567.5 keeps its half.
    Very large and very small numbers get an exponent.
    """
    needs_exponent = value != 0 and not 1e-4 <= abs(value) < 1e16
    if not math.isfinite(value) or needs_exponent:
        return f"{value:.6g}"
    magnitude = math.floor(math.log10(abs(value) or 1.0))
    n_places = max(5 - magnitude, 2, decimals)
    whole, _, fraction = f"{value + 0.0:.{n_places}f}".partition(".")  # Adding 0.0 turns -0.0 into 0.0.
    fraction = fraction.rstrip("0").ljust(decimals, "0")
    return f"{whole}.{fraction}" if fraction else whole


def brief(value: float, digits: int = 4) -> str:
    """Format a statistic with that many significant digits, or with all of its whole part if that is longer."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def printable(label: object) -> str:
    """Return a user's label as one line of text, with control characters written as Python escapes."""
    text = str(label)
    if text.isprintable():
        return text
    return "".join(repr(char)[1:-1] if _needs_escape(ord(char)) else char for char in text)


def _needs_escape(code_point: int) -> bool:
    is_control = code_point < 0x20 or 0x7F <= code_point < 0xA0
    breaks_line = code_point in (0x2028, 0x2029)
    is_invalid_in_xml = 0xD800 <= code_point < 0xE000 or code_point in (0xFFFE, 0xFFFF)
    return is_control or breaks_line or is_invalid_in_xml


def category_name(column: Column, code: float) -> str:
    """Return a category's name, in quotes if it could be mistaken for part of the sentence around it."""
    text = printable(column.format(code))
    is_ambiguous = text != text.strip() or text in ("", "missing") or ", " in text or text.endswith(" or missing")
    return f'"{text}"' if is_ambiguous else text


@dataclass(frozen=True)
class Wording:
    """How one export writes numbers, operators and conditions."""

    format_number: Callable[[float], str] = readable
    # The significant digits that `format_number` gives. It is None if the user chose them, and then none are added.
    min_digits: int | None = DIGITS
    # Given a feature, a threshold and its text, this adds digits if rounding would move a training row to the other
    # side. `Description` supplies it.
    refine_threshold: Callable[[Column, float, str], str] = lambda column, threshold, text: text
    weight_digits: int = 4  # The significant digits of an oblique test's weights.
    max_categories: int | None = None  # A longer set of categories ends with a count of the rest.
    at_most: str = "<="
    above: str = ">"
    unequal: str = "!="
    times: str = "*"

    def relation(self, column: Column, condition: Condition, others: Condition | None = None) -> str:
        """Return the words that follow a feature's name, such as "<= 3" or "in {a, b}".

        `others` admits the categories that the condition must be told apart from. By default those are all the rest.
        """
        if condition.admits_no_value(column):
            return "is missing"
        others = others or condition.complement()
        if column.kind == "category" and others.admits_no_value(column):
            return "is not missing"
        if phrase := phrase_for(column, condition):
            return phrase
        if column.kind == "category":
            return self._membership(column, condition, others)
        if condition.high < math.inf:
            return f"{self.at_most} {self._threshold(column, condition.high)}"
        if condition.low is None:
            return "is not missing"
        return f"{self.above} {self._threshold(column, condition.low)}"

    def sentence(self, name: str, column: Column, condition: Condition) -> str:
        """Write a merged condition in full. It may have two bounds, as in "2 < age <= 5"."""
        text = f"{name} {self.relation(column, condition)}"
        if isinstance(column, Phrased):  # Its relation has both bounds.
            return text
        if condition.low is not None and condition.low < condition.high < math.inf:
            return f"{self._threshold(column, condition.low)} < {text}"
        return text

    def _threshold(self, column: Column, threshold: float) -> str:
        if column.kind == "number":
            return self.refine_threshold(column, threshold, self.format_number(threshold))
        return category_name(column, threshold) if column.is_coded else column.format(threshold)

    def _membership(self, column: Column, own: Condition, others: Condition) -> str:
        """Name the condition's own categories, or the others if that is shorter."""
        n_own = own.n_admitted(column)
        n_others = others.n_admitted(column)
        if n_own == 1:
            return f"= {category_name(column, *own.admitted_codes(column))}"
        if n_others == 1:
            return f"{self.unequal} {category_name(column, *others.admitted_codes(column))}"
        if n_own <= max(n_others, _ALWAYS_LISTED):
            return f"in {self._category_set(column, own)}"
        return f"not in {self._category_set(column, others)}"

    def _category_set(self, column: Column, condition: Condition) -> str:
        shown_codes = islice(condition.admitted_codes(column), self.max_categories)
        names = [category_name(column, code) for code in shown_codes]
        n_more = condition.n_admitted(column) - len(names)
        if n_more > 0:
            names.append(f"… {n_more:,} more")
        return "{" + ", ".join(names) + "}"
