"""Guesses from a sample of its cells whether a column of text holds numbers, dates or times, and how it writes them."""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from datetime import datetime
from typing import Any

from jitree.data.cells import natural_kind
from jitree.data.column import Column
from jitree.data.folding import is_placeholder, trimmed
from jitree.data.limits import examples
from jitree.data.spelt_dates import DateSpelling, format_of, has_day_and_month, proves_day_first
from jitree.data.spelt_numbers import MULTIPLIERS, NumberSpelling, SpeltNumber, is_infinity, split_number
from jitree.data.times import as_instant, parse_duration, parse_time_of_day

Sample = dict[Any, int]  # some of a column's values, with the number of sampled cells that hold each

SAMPLE_ROWS = 200  # A column's spelling is chosen on so many cells, and then tried on all of them.
# The share of a column's cells that may be other text, and are then treated as missing. It is more where most values
# occur only once, since as categories they would teach nothing.
_MOST_OTHER_TEXT = 0.05
_MOST_OTHER_TEXT_AMONG_DISTINCT = 0.4
_SAMPLING_MARGIN = 0.05  # A sample may have this much more. The whole column is counted afterwards.
FEW_VALUES = 12  # So few values lose nothing as categories, since a tree can learn each by itself.
_MOST_UNITS = 4  # Numbers followed by more kinds of word are names, such as addresses.
_MOST_OWN_PLACEHOLDERS = 3  # Up to this many different words among numbers may stand for missing values.
_MOST_DIGITS = 18  # A longer run of digits is a code, such as an account number.
_MOST_DOUBTFUL_PER_CERTAIN = 50  # With more texts like "1.250" for each unambiguous one, the dot is a decimal point.
_FORMAT_SAMPLE = 50  # A column's date format is the commonest among this many texts.
_YEAR_SAMPLE = 1000  # At most this many texts are examined for whether the year comes first.
_DIGIT = re.compile(r"\d")
_PLAIN_DIGITS = re.compile(r"\d+", re.ASCII)
# This matches "1.0" and "1.10", but not "1.05", since no version has a leading zero after its dot.
_VERSION = re.compile(r"\d+\.(0|[1-9]\d*)", re.ASCII)
# This matches "1:30:00", "2 days, 1:30:00.5", "-1 days +23:00:00" and "3 days".
_DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?|-?\d+ days?")


def without_placeholders(sample: Sample) -> Sample:
    return {value: n for value, n in sample.items() if not (isinstance(value, str) and is_placeholder(value))}


def most_other_text(sample: Sample) -> float:
    """Return the share of a column's cells that may be other text, if it is still to be read as numbers or times."""
    if len(sample) <= FEW_VALUES:
        return 0.0
    n_cells = sum(sample.values())
    # Plain digits beside other text are codes, such as the tickets 347082 and PC 17599, however many of them differ.
    n_plain = sum(isinstance(value, str) and value.isdigit() for value in sample)
    if 2 * len(sample) > n_cells and 2 * n_plain < len(sample):
        return _MOST_OTHER_TEXT_AMONG_DISTINCT
    # A word or two among many numbers, such as "refused", is this table's own placeholder.
    words = [value for value in without_placeholders(sample) if isinstance(value, str) and not _DIGIT.search(value)]
    if 0 < len(words) <= _MOST_OWN_PLACEHOLDERS and len(sample) > 2 * FEW_VALUES:
        share_of_words = sum(sample[word] for word in words) / n_cells
        return min(_MOST_OTHER_TEXT + 2 * share_of_words, _MOST_OTHER_TEXT_AMONG_DISTINCT)
    return _MOST_OTHER_TEXT


def _nearly_all(sample: Sample, share: float, is_read: Callable[[Any], bool]) -> bool:
    """Return whether `is_read` holds for all but about `share` of the cells, placeholders aside.

    It stops as soon as too many have failed, as in a column of words.
    """
    allowed = (share + _SAMPLING_MARGIN) * sum(sample.values()) if share else 0
    n_read = 0
    for value, n_cells in sample.items():
        if is_read(value):
            n_read += 1
        elif not (isinstance(value, str) and is_placeholder(value)):
            allowed -= n_cells
            if allowed < 0:
                return False
    return n_read > 0


def spelt_column(name: Hashable, sample: Sample) -> Column | None:
    """Return the column that nearly all these cells spell, or None. Its origin and zone are still to be found."""
    if not any(not isinstance(value, str) or _DIGIT.search(value) for value in sample):
        return None  # Most columns are plain words, and this spares them the four trials below.
    share = most_other_text(sample)
    if _nearly_all(sample, share, _is_number):
        return _number_column(name, sample)
    if _nearly_all(sample, share, _is_date):
        return date_column(name, sample, is_declared=False)
    if _nearly_all(sample, share, _is_time_of_day):
        return Column(name, "duration", clock=True, is_loose=True, is_text=True, reason="text that spells times of day")
    if _nearly_all(sample, share, _is_duration):
        return Column(name, "duration", is_loose=True, is_text=True, reason="text that spells durations")
    return None


def _is_number(value: Any) -> bool:
    if isinstance(value, str):
        return split_number(value) is not None or is_infinity(value)
    return natural_kind([value]) == "number"


def _is_date(value: Any) -> bool:
    if not isinstance(value, str):
        return as_instant(value) is not None
    try:
        return DateSpelling(day_first=bool(proves_day_first([value]))).read(value) is not None
    except ValueError:
        return False


def _is_time_of_day(value: Any) -> bool:
    if not isinstance(value, str):
        return natural_kind([value]) == "clock"
    try:
        return parse_time_of_day(value) is not None
    except ValueError:
        return False


def _is_duration(value: Any) -> bool:
    if not isinstance(value, str) or not _DURATION.fullmatch(trimmed(value)):
        return False
    try:
        return parse_duration(value) is not None
    except (ValueError, OverflowError):
        return False


# Numbers


def _numbers_in(sample: Sample) -> dict[str, SpeltNumber]:
    return {value: number for value in sample if isinstance(value, str) and (number := split_number(value))}


def are_plain_digits(sample: Sample) -> bool:
    """Return whether every value is text of digits alone.

    No file reader leaves such a column as text by itself, so somebody may have meant its values as codes.
    """
    return all(isinstance(value, str) and _PLAIN_DIGITS.fullmatch(value) for value in sample)


def _are_codes(numbers: dict[str, SpeltNumber]) -> bool:
    """Return whether the text says more than the number would: postcodes, versions, or seats such as 12A and 12B."""
    bare = [trimmed(text) for text, number in numbers.items() if not number.before and not number.after]
    whole = [text for text in bare if _PLAIN_DIGITS.fullmatch(text)]
    if any(text[0] == "0" and len(text) > 1 for text in whole) or any(len(text) > _MOST_DIGITS for text in whole):
        return True
    if len(bare) == len(numbers) and all(map(_VERSION.fullmatch, bare)):
        return len(set(map(float, bare))) < len(set(bare))  # 1.1 and 1.10
    endings = {number.after for number in numbers.values()} - {""}
    are_letters = all(len(ending) == 1 and ending.isupper() for ending in endings)
    return len(endings) > 1 and are_letters and not endings <= MULTIPLIERS.keys()


def _number_column(name: Hashable, sample: Sample) -> Column | None:
    """Return a column of numbers, or None if the texts are better taken as categories."""
    numbers = _numbers_in(sample)
    if _are_codes(numbers) or (len(sample) <= FEW_VALUES and are_plain_digits(sample)):
        return None
    units = {number.affixes.unit for number in numbers.values()} - {""}
    currencies = {number.affixes.currency for number in numbers.values()} - {""}
    are_few = len(sample) <= FEW_VALUES and sum(sample.values()) >= 2 * len(sample)
    if are_few and (len(units) > 1 or len(currencies) > 1):  # such as the plans "1 month" and "2 years"
        return None
    cells_by_unit = _cells_by(sample, numbers, "unit")
    if len(units) > _MOST_UNITS:
        n_with_rarer_unit = sum(sorted(cells_by_unit.values())[:-1])
        if n_with_rarer_unit > _MOST_OTHER_TEXT * sum(sample.values()):
            return None
    return number_column(name, sample, "text that spells numbers")


def number_column(name: Hashable, sample: Sample, reason: str) -> Column:
    """Return a column of numbers with the spelling of these cells. Raise ValueError if they have no one spelling."""
    numbers = _numbers_in(sample)
    currency, unit = (_only_symbol(name, sample, numbers, what) for what in ("currency", "unit"))
    spelling = NumberSpelling(_thousands_mark(name, numbers), currency, unit)
    return Column(name, spelling=spelling, is_loose=True, is_text=True, reason=reason)


def _cells_by(sample: Sample, numbers: dict[str, SpeltNumber], what: str) -> Counter[str]:
    """Return the number of cells that have each symbol. `what` is "currency" or "unit"."""
    cells: Counter[str] = Counter()
    for text, number in numbers.items():
        if symbol := getattr(number.affixes, what):
            cells[symbol] += sample[text]
    return cells


def _only_symbol(name: Hashable, sample: Sample, numbers: dict[str, SpeltNumber], what: str) -> str | None:
    """Return the column's currency or unit, if it has one. A rare second one counts as other text."""
    cells = _cells_by(sample, numbers, what)
    if not cells:
        return None
    usual, n_usual = cells.most_common(1)[0]
    if cells.total() - n_usual > _MOST_OTHER_TEXT * sum(sample.values()) / 2:
        by_symbol = {getattr(number.affixes, what): text for text, number in numbers.items()}
        raise ValueError(
            f"Column {name!r} has numbers in more than one {what} ({examples(by_symbol[each] for each in cells)}), "
            f"which cannot be compared. Convert them to one, or pass column_types={{{name!r}: 'category'}} or "
            f"{{{name!r}: 'ignore'}}."
        )
    return usual


def _thousands_mark(name: Hashable, numbers: dict[str, SpeltNumber]) -> str:
    """Return the mark that makes "1,250" or "1.250" over a thousand, or an empty string if neither does.

    Such texts are *doubtful*. The evidence is in the *certain* ones, such as "3,14", which have only one reading.
    """
    doubtful = {text: number.digits.group for text, number in numbers.items() if number.digits.reads_either_way}
    certain = [number.digits for text, number in numbers.items() if text not in doubtful]
    groups = {digits.group for digits in certain}
    points = {digits.point for digits in certain}
    has_decimal_comma = "," in points or "." in groups
    has_decimal_point = "." in points or "," in groups
    if has_decimal_comma and has_decimal_point and "," in doubtful.values():
        raise ValueError(
            f"Column {name!r} has both decimal points and decimal commas, so {examples(doubtful, 1)} is ambiguous. "
            f"Spell its numbers one way, or pass column_types={{{name!r}: 'category'}} or {{{name!r}: 'ignore'}}."
        )
    if has_decimal_comma:
        has_dotted_thousands = "." in groups or "." in doubtful.values()
        return "." if has_dotted_thousands and not has_decimal_point else ""
    if has_decimal_point or set(doubtful.values()) != {"."} or len(doubtful) <= FEW_VALUES:
        return ","
    # Many texts are like "1.250", and none is like "1.25". Among true fractions some would have fewer digits, unless
    # all were written with three. Whole numbers beside them rule that out, so the dot then parts the thousands.
    has_enough_certain = len(doubtful) < _MOST_DOUBTFUL_PER_CERTAIN * len(certain)
    return "." if has_enough_certain else ","


# Dates


def date_column(name: Hashable, sample: Sample, is_declared: bool) -> Column | None:
    """Return a column of dates with the spelling of these cells. Whether the day comes first may still be open."""
    texts = [value for value in without_placeholders(sample) if isinstance(value, str)]
    if len(sample) == 1 and not is_declared and any(map(has_day_and_month, texts)):
        return None  # one value teaches nothing, so it is not worth a message that it is ambiguous
    day_first = proves_day_first(texts)
    formats = Counter(found[1] for text in texts[:_FORMAT_SAMPLE] if (found := format_of(text, bool(day_first))))
    spelling = DateSpelling(formats.most_common(1)[0][0] if formats else "", day_first)
    reason = "column_types" if is_declared else "text that spells dates"
    return Column(name, "datetime", spelling=spelling, is_loose=True, is_text=True, reason=reason)


def with_order_settled(column: Column, texts: list[str]) -> Column:
    """Return the column with the order of day and month that its texts prove. Raise ValueError if they prove none."""
    spelling = column.spelling
    assert isinstance(spelling, DateSpelling)
    example = next((text for text in texts if has_day_and_month(text) and format_of(text, True)), None)
    if example is None:
        return column
    day_first = proves_day_first(texts) if spelling.day_first is None else spelling.day_first
    day_format, month_format = (found[1] for order in (True, False) if (found := format_of(example, order)))
    name = column.name
    if day_first is None:
        raise ValueError(
            f"Column {name!r} has dates such as {example!r} in which the day and month are ambiguous: no number is "
            f"over 12. Pass column_types={{{name!r}: {day_format!r}}} if the day comes first, or "
            f"{{{name!r}: {month_format!r}}} if the month does."
        )
    form = day_format if day_first else month_format
    if "%y" in form and day_first and _year_may_come_first(texts):
        # Swap the day and the year, by way of a temporary code.
        year_format = form.replace("%d", "%_").replace("%y", "%d").replace("%_", "%y")
        raise ValueError(
            f"Column {name!r} has dates such as {example!r} in which the day and year are ambiguous. Pass "
            f"column_types={{{name!r}: {year_format!r}}} if the year comes first, or {{{name!r}: {form!r}}} if not."
        )
    return replace(column, spelling=replace(spelling, format=form, day_first=day_first))


def _year_may_come_first(texts: list[str]) -> bool:
    """Return whether dates such as 24/03/05 could all start with the year, and would then span fewer years."""
    sample = texts[:: len(texts) // _YEAR_SAMPLE + 1]
    dates = [re.findall(r"\d+", text)[:3] for text in sample if has_day_and_month(text)]  # three numbers each, as text
    firsts, _, lasts = zip(*([int(number) for number in date] for date in dates), strict=True)
    lasts_may_be_days = min(lasts) >= 1 and max(lasts) <= 31
    firsts_may_be_years = all(len(date[0]) == 2 for date in dates)
    firsts_span_less = max(firsts) - min(firsts) < max(lasts) - min(lasts)
    return lasts_may_be_days and firsts_may_be_years and firsts_span_less


def given_date_column(name: Hashable, form: str) -> Column:
    """Return a column of dates in the format that the user gave."""
    try:
        datetime.strptime(datetime(2001, 2, 3).astimezone().strftime(form), form)
    except (ValueError, re.error) as error:
        raise ValueError(f"column_types gives {name!r} the date format {form!r}, which is not valid: {error}") from None
    spelling = DateSpelling(form, is_given=True)
    return Column(name, "datetime", spelling=spelling, is_loose=True, is_text=True, reason="column_types")
