"""Turns a column of categories into their codes.

A `LabelEncoder` finds the values that are exactly as in training. In a loose column, regular expressions then find the
other spellings. ONNX has no operator that trims text, and `StringNormalizer` depends on the machine's locales.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from typing import TYPE_CHECKING

import numpy as np

from jitree.data.column import Column
from jitree.export.spellings import OUTER_SPACES, Fold, has_loose_text, known_spellings

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph

# In characters. RE2, which runs the expressions, refuses to compile a very long one.
_LONGEST_PATTERN = 100_000
_MOST_PATTERN_TEXT = 50_000_000  # For all of a column's categories. The runtime needs many times that in memory.
_LETTERS = re.compile("ss|.", re.DOTALL)  # "ss" counts as one, so that it matches "ß".


def category_codes(graph: "Graph", cells: str, column: Column, categories: np.ndarray) -> str:
    """Replace each category by its code. A missing value or an unseen category becomes NaN."""
    if not has_loose_text(column):
        return _look_up(graph, cells, categories, np.arange(len(categories), dtype=float))
    codes = _look_up(graph, cells, np.array(list(column.codes), object), np.array(list(column.codes.values())))
    patterns = _patterns_by_code(column)
    if not patterns:
        return codes

    # The expressions are slow, so they see only the cells that are still unknown, and each of those once.
    is_unknown = graph.add("IsNaN", codes)
    texts, text_of_row = graph.distinct(graph.add("Where", is_unknown, cells, np.array("", object)))
    respelt_codes = graph.add("Gather", _match(graph, texts, patterns), text_of_row)
    return graph.add("Where", is_unknown, graph.add("Unsqueeze", respelt_codes, np.array([1])), codes)


def _look_up(graph: "Graph", cells: str, keys: np.ndarray, codes: np.ndarray) -> str:
    return graph.add("LabelEncoder", cells, keys_tensor=keys, values_tensor=codes, default_tensor=np.array([np.nan]))


def _match(graph: "Graph", texts: str, patterns: list[tuple[int, str]]) -> str:
    """Give each text the code of the pattern that it matches, or NaN.

    An expression says only yes or no. So `code + 1` is split into two digits, with an expression for each value of
    each digit. That takes about 2√k expressions for k categories, and not k.
    """
    base = math.isqrt(len(patterns)) + 1
    patterns_by_amount = defaultdict(list)
    for code, pattern in patterns:
        low_digit = (code + 1) % base
        for amount in {low_digit, code + 1 - low_digit} - {0}:
            patterns_by_amount[amount].append(pattern)

    spaces = _any_of(OUTER_SPACES) + "*"
    terms = []
    for amount, own in patterns_by_amount.items():
        expressions = (f"{spaces}(?:{choices}){spaces}" for choices in _alternations(own))
        matches = [graph.add("RegexFullMatch", texts, pattern=expression) for expression in expressions]
        is_match = reduce(lambda left, right: graph.add("Or", left, right), matches)
        terms.append(graph.add("Mul", graph.as_doubles(is_match), np.array(float(amount))))
    codes = graph.add("Sum", np.array(-1.0), *terms)
    return graph.add("Where", graph.add("Less", codes, np.array(0.0)), np.array(np.nan), codes)


def _alternations(patterns: list[str]) -> Iterator[str]:
    """Join the patterns by "|", into as few expressions as their length allows."""
    group: list[str] = []
    length = 0
    for pattern in patterns:
        if length + len(pattern) > _LONGEST_PATTERN:
            yield "|".join(group)
            group = []
            length = 0
        group.append(pattern)
        length += len(pattern)
    yield "|".join(group)


def _patterns_by_code(column: Column) -> list[tuple[int, str]]:
    """Return each code with the patterns of its spellings, which lack the outer spaces."""
    patterns = set()
    total_length = 0
    for text, code, fold in known_spellings(column):
        if fold is None:
            continue
        # The folded text has "fi" where training's may have the ligature, so each gives a pattern.
        for form in {fold(text), unicodedata.normalize("NFC", text.strip(OUTER_SPACES))}:
            pattern = "".join(_letter_pattern(letter, fold) for letter in _LETTERS.findall(form))
            total_length += len(pattern)
            if len(pattern) > _LONGEST_PATTERN or total_length > _MOST_PATTERN_TEXT:
                raise ValueError(
                    f"Column {column.name!r} has too much text for ONNX to match in other spellings. To take its "
                    f"categories just as they are, fit with column_types={{{column.name!r}: 'category'}}."
                )
            patterns.add((code, pattern))
    return sorted(patterns)


@cache
def _letter_pattern(letter: str, fold: Fold) -> str:
    """Match whatever folds as this letter does: one character, or the parts that it decomposes into."""
    key = _inner_fold(letter, fold)
    characters = _characters_by_key(fold).get(key, [])
    if len(letter) == 1 and letter not in characters:
        characters = [letter, *characters]
    whole = _any_of(characters) if characters else ""
    parts = unicodedata.normalize("NFD", key)
    if not parts:  # It has zero width.
        return f"{whole}*"
    if len(parts) == 1:
        return whole
    in_parts = "".join(_any_of(_characters_by_key(fold).get(part, part)) for part in parts)
    return f"(?:{whole}|{in_parts})" if whole else in_parts


def _inner_fold(letter: str, fold: Fold) -> str:
    """Fold a letter as it is inside a text, where spaces are kept. No accent combines with a digit."""
    return fold(f"0{letter}0")[1:-1]


@cache
def _characters_by_key(fold: Fold) -> dict[str, list[str]]:
    """Group the characters of Unicode's first two planes by how they fold."""
    groups = defaultdict(list)
    for character in map(chr, range(0x1F000)):
        if _is_worth_matching(character):
            groups[_inner_fold(character, fold)].append(character)
    return dict(groups)


def _is_worth_matching(character: str) -> bool:
    """Leave out the mathematical alphabets, which are many, and other styled letters that are newer than Unicode 3.2.

    Each version of Unicode adds some of those, so with them a model's bytes would depend on the version of Python.
    """
    if unicodedata.category(character) in ("Cn", "Co", "Cs") or "\U0001d400" <= character <= "\U0001d7ff":
        return False
    is_styled = unicodedata.decomposition(character).startswith("<")
    return not is_styled or unicodedata.ucd_3_2_0.category(character) != "Cn"


def _any_of(characters: Iterable[str]) -> str:
    escaped = (f"\\x{ord(each):02x}" if each.isascii() and not each.isalnum() else each for each in characters)
    return f"[{''.join(escaped)}]"
