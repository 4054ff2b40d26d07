"""Turns a column of categories into their codes.

A `LabelEncoder` finds the values that are exactly as in training. In a loose column, the other cells are then folded
as export/folds.py describes. ONNX cannot take a string apart, but a regular expression can ask about the character at
one place. So a loop asks about that place, and then shifts the cells along by putting a character in front of them.
"""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from jitree.data.column import Column
from jitree.data.folding import OVERFLOW
from jitree.export import spellings
from jitree.export.folds import BETWEEN_PASSES, OTHER, Folding, foldings
from jitree.export.spellings import INVISIBLES, MISSING, OUTER_SPACES

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph

_NOT_FOUND = -2.0
_MOST_REPEATS = 1000  # RE2, which runs the regular expressions, refuses a higher count.
_LONGEST_FORM = 2000  # In characters. RE2 refuses to compile an expression for a place much further on.


def category_codes(graph: "Graph", cells: str, column: Column, dtype: np.dtype) -> str:
    """Return the code of each cell, or NaN for a missing value. `dtype` is that of the cells."""
    is_text = dtype.kind == "O"
    exact = spellings.exact_codes(column) | ({"": MISSING} if is_text else {})
    codes = _look_up(graph, cells, exact, dtype)
    if not is_text:
        codes = graph.add("Where", graph.add("IsNaN", cells), np.array(float(MISSING)), codes)
    elif column.is_loose:
        for folding in foldings(column):
            _check_length(folding, column)
            codes = _or_else(graph, codes, _folded_codes(graph, cells, _is_not_found(graph, codes), folding))
    codes = _or_else(graph, codes, np.array(float(spellings.unseen_code(column))))
    return graph.add("Where", graph.add("Less", codes, np.array(0.0)), np.array(np.nan), codes)


def _look_up(graph: "Graph", cells: str, codes: Mapping[Any, int], dtype: np.dtype) -> str:
    return graph.add(
        "LabelEncoder",
        cells,
        keys_tensor=np.array(list(codes), dtype),
        values_tensor=np.array(list(codes.values()), float),
        default_tensor=np.array([_NOT_FOUND]),
    )


def _is_not_found(graph: "Graph", codes: str) -> str:
    return graph.add("Less", codes, np.array(float(MISSING)))


def _or_else(graph: "Graph", codes: str, others: str | np.ndarray) -> str:
    return graph.add("Where", _is_not_found(graph, codes), others, codes)


def _check_length(folding: Folding, column: Column) -> None:
    if _length(folding) > _LONGEST_FORM:
        raise ValueError(
            f"Column {column.name!r} has too much text for ONNX to match in other spellings. To take its "
            f"categories just as they are, fit with column_types={{{column.name!r}: 'category'}}."
        )


def _length(folding: Folding) -> int:
    """Return the most characters that a cell with one of the forms can have, apart from spaces."""
    return max(len("".join(form.split())) for form in folding.forms)


def _folded_codes(graph: "Graph", cells: str, is_wanted: str, folding: Folding) -> str:
    """Return the codes that a folding finds. That is slow, so it sees only the wanted cells, and each of those once."""
    texts, text_of_row = graph.distinct(graph.add("Where", is_wanted, cells, np.array("", object)))
    any_is_wanted = graph.add("Sign", graph.add("ReduceSum", graph.as_doubles(is_wanted), keepdims=0))
    codes = _look_up(graph, _keys(graph, texts, folding, any_is_wanted), folding.codes, np.dtype(object))
    if folding.finds_blanks:
        signs = f"(?:{_pattern(OVERFLOW[0], folding)}){{{len(OVERFLOW)},}}"
        is_overflow = graph.add("RegexFullMatch", texts, pattern=f"{_SPACE}*{signs}{_SPACE}*")
        blanks = graph.add("Where", is_overflow, np.array(float(MISSING)), np.array(_NOT_FOUND))
        codes = _or_else(graph, codes, blanks)
    return graph.add("Unsqueeze", graph.add("Gather", codes, text_of_row), np.array([1]))


def _keys(graph: "Graph", texts: str, folding: Folding, n_runs: str) -> str:
    """Return each text's key, if `n_runs` is 1. If it is 0, the loop is skipped.

    The loop goes from the last place to the first, and spaces take no place. It starts one past the end of the longest
    form, so a longer text gets a key that is too long to be found.
    """
    length = _length(folding)

    def read_one_place(shifted: str, *tails: str) -> list[str]:
        images = _images_at(graph, shifted, length, folding)
        longer_tails = [graph.add("StringConcat", *pair) for pair in zip(images, tails, strict=True)]
        return [graph.add("StringConcat", np.array("x", object), shifted), *longer_tails]

    empty = graph.add("Expand", np.array("", object), graph.add("Shape", texts))
    n_steps = graph.add("Mul", n_runs, np.array(length + 1.0))
    _, *results = graph.loop(n_steps, [texts, *[empty] * len(folding.passes)], read_one_place)
    separator = np.array(BETWEEN_PASSES, object)
    return reduce(lambda key, more: graph.add("StringConcat", graph.add("StringConcat", key, separator), more), results)


def _images_at(graph: "Graph", texts: str, place: int, folding: Folding) -> list[str]:
    """Return, for each pass, the image of the character at this place and of any spaces between it and the next."""
    solid = {character: image for character, image in folding.images.items() if character not in OUTER_SPACES}
    images = sorted(set(solid.values()))
    before = _skip(place) + f"{_SPACE}*"
    # An expression says only yes or no, so there is one for each bit of an image's number, which counts from 1.
    numbers = {image: number for number, image in enumerate(images, 1)}
    amounts = [(1, f"{before}{_SOLID}.*")]
    for bit in (1 << shift for shift in range(len(images).bit_length())):
        characters = (character for character, image in solid.items() if numbers[image] & bit)
        amounts.append((bit, f"{before}{_any_of(characters)}.*"))
    image_places = _sum_of_matches(graph, texts, amounts)

    after = _skip(place + 1) + f"{_INVISIBLE}*"
    amounts = [(1, f"{after}{_VISIBLE_SPACE}{_SPACE}*{_SOLID}.*")]
    amounts += [(number, f"{after}{_pattern(gap, folding)}{_SOLID}.*") for number, gap in enumerate(folding.gaps, 1)]
    gaps = graph.add("Gather", np.array(["", OTHER, *folding.gaps], object), _sum_of_matches(graph, texts, amounts))

    tables = (["", OTHER, *(image.translate(dropped) for image in images)] for dropped in folding.passes)
    return [graph.add("StringConcat", graph.add("Gather", np.array(own, object), image_places), gaps) for own in tables]


def _sum_of_matches(graph: "Graph", texts: str, amounts: list[tuple[int, str]]) -> str:
    """Return, for each text, the sum of the amounts whose patterns it matches."""
    terms = []
    for amount, pattern in amounts:
        is_match = graph.add("RegexFullMatch", texts, pattern=f"(?s){pattern}")
        terms.append(graph.add("Mul", graph.as_doubles(is_match), np.array(float(amount))))
    return graph.as_indices(graph.add("Sum", *terms))


def _skip(n_places: int) -> str:
    """Return a pattern for this many characters, with the spaces before each."""
    counts = (min(_MOST_REPEATS, n_places - start) for start in range(0, n_places, _MOST_REPEATS))
    return "".join(f"(?:{_SPACE}*{_SOLID}){{{count}}}" for count in counts)


def _pattern(form: str, folding: Folding) -> str:
    """Return a pattern for a form that has no accents, and whose characters cannot be written as one."""
    classes = (_any_of(each for each, image in folding.images.items() if image == wanted) for wanted in form)
    return "".join(f"{own}{_INVISIBLE}*" for own in classes)


def _any_of(characters: Iterable[str]) -> str:
    escaped = (f"\\x{ord(each):02x}" if each.isascii() and not each.isalnum() else each for each in characters)
    return f"[{''.join(escaped)}]"


_SPACE = _any_of(OUTER_SPACES)
_SOLID = f"[^{_SPACE[1:]}"
_INVISIBLE = _any_of(INVISIBLES)
_VISIBLE_SPACE = _any_of(each for each in OUTER_SPACES if each not in INVISIBLES)
