"""Tells free text from labels and ids, in a training column."""

import re
from statistics import median
from typing import Any

import numpy as np

from jitree.data.cells import Cells, Coded, Strings
from jitree.data.learnt import Learnt, Question, described, ignored, unless_empty
from jitree.data.text_column import TextColumn, as_texts_coded
from jitree.data.texts import UNSPACED_CHARACTER

_FEWEST_TEXTS = 20  # With fewer different values, a column is a list of labels.
_PHRASE_SHARE = 0.4  # At least this share of the different values must be phrases.
_ALONE_SHARE = 0.2  # At least this share of the rows must have a value that no other row has,
_SENTENCE_WORDS = 8  # unless the values are usually so long,
_FEWEST_SENTENCES = 100  # and there are so many of them.

_GLANCED_AT = 200  # characters of a cell
_SEPARATORS = re.compile(r"[\s,;|]+")
_LETTER = re.compile(r"[^\W\d_]")
_CODE_CHARACTER = re.compile(r"[\d@/]")
_CHARACTERS_IN_WORD = 2  # in a script without spaces


def _n_words(value: Any) -> int:
    """Return about how many words a cell starts with. Codes such as "A4" count only among three or more."""
    if not isinstance(value, str):
        return 0
    start = value[:_GLANCED_AT]
    words = [part for part in _SEPARATORS.split(start) if _LETTER.search(part)]
    if len(words) == 2:
        words = [word for word in words if not _CODE_CHARACTER.search(word)]
    return max(len(words), len(UNSPACED_CHARACTER.findall(start)) // _CHARACTERS_IN_WORD)


def try_text(question: Question, cells: Coded | Strings, sample: dict[Any, int]) -> Learnt | None:
    """Return the column as text, if it is mostly different phrases and there is a target to learn its words from."""
    if question.evidence is None or len(sample) < 2 or (isinstance(cells, Coded) and len(cells.values) < _FEWEST_TEXTS):
        return None
    if isinstance(cells, Coded) and len(cells.values) < _FEWEST_SENTENCES and not _mostly_differ(cells):
        return None  # This spares a clean table's labels the look at their words.
    lengths = list(map(_n_words, sample))
    if np.mean(np.array(lengths) > 1) < _PHRASE_SHARE:
        return None
    coded = as_texts_coded(cells)
    if not (median(lengths) >= _SENTENCE_WORDS or _mostly_differ(coded)):
        return None
    return _as_text(question, coded, "mostly different phrases")


def _mostly_differ(cells: Coded) -> bool:
    """Return whether many rows have a value of their own. The commonest value, often a placeholder, is left out."""
    counts = cells.counts()
    return bool(np.count_nonzero(counts == 1) >= max(_ALONE_SHARE * (counts.sum() - counts.max()), _FEWEST_TEXTS / 2))


def declared_text(question: Question) -> Learnt:
    """Return a column that `column_types` says is text."""
    if question.evidence is None:
        return ignored(question.name, "it is text, and there is no target to learn its words from")
    return unless_empty(question, _as_text(question, question.cells, "column_types"))


def _as_text(question: Question, cells: Cells, reason: str) -> Learnt:
    coded = as_texts_coded(cells)
    return described(TextColumn(question.name, reason=reason).with_texts_of(coded), coded)
