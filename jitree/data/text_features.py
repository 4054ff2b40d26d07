"""The features that free text gives. Each is taken from the text's summary, which the column's `Lexicon` makes."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jitree.data.column import Column
from jitree.data.lexicon import Summaries
from jitree.data.text_column import TextColumn
from jitree.data.transforms import RowFunction, Transform


@dataclass(frozen=True)
class TextPart(Transform):
    """A feature of one text column. It is missing throughout once that column is forgotten."""

    source_kinds = ("text",)
    fits_float32 = True

    @abstractmethod
    def of_texts(self, summaries: Summaries) -> np.ndarray:
        """Return the feature of each text."""

    @abstractmethod
    def of_row(self, position: int) -> RowFunction:
        """Return the function for a row that has one text's summary at this position."""

    def column(self, *sources: Column) -> Column:
        return Column("")

    def apply(self, sources: Sequence[Any], *values: np.ndarray) -> np.ndarray:
        (source,) = sources
        if source.lexicon is None:
            return np.full(len(values[0]), np.nan)
        return self.of_texts(source.summaries).take(source.texts.positions(values[0]))

    def row_function(self, sources: Sequence[Any], *positions: int) -> RowFunction:
        return (lambda row: math.nan) if sources[0].lexicon is None else self.of_row(*positions)


def _has_index(source: Column, index: int, are_scores: bool) -> bool:
    """Return whether a column is text that has a score, or else a flag, of this number."""
    if not isinstance(source, TextColumn) or type(index) is not int:
        return False
    lexicon = source.lexicon
    return lexicon is None or 0 <= index < (lexicon.n_scores if are_scores else len(lexicon.flagged))


@dataclass(frozen=True)
class WordCount(TextPart):
    """The number of words, which is 0 for a missing text."""

    name = "word_count"

    def label(self, *names: str) -> str:
        return f"{names[0]} (number of words)"

    def of_texts(self, summaries: Summaries) -> np.ndarray:
        return summaries.n_words

    def of_row(self, position: int) -> RowFunction:
        return lambda row: row[position].n_words


@dataclass(frozen=True)
class HasWord(TextPart):
    """Whether the text has a word, or a pair of words."""

    index: int  # among the lexicon's flags
    word: str  # It is empty once the column is forgotten.

    name = "has_word"

    def suits(self, *sources: Column) -> bool:
        return _has_index(sources[0], self.index, are_scores=False)

    def label(self, *names: str) -> str:
        return f'{names[0]} has "{self.word}"' if self.word else f"{names[0]} (flag {self.index + 1})"

    def column(self, *sources: Column) -> Column:
        return Column("", "ordered", (False, True))

    def forgotten(self) -> Self:
        return replace(self, word="")

    def of_texts(self, summaries: Summaries) -> np.ndarray:
        return (summaries.flags >> self.index).astype(np.uint8) & 1

    def of_row(self, position: int) -> RowFunction:
        index = self.index
        return lambda row: row[position].flags[index]


@dataclass(frozen=True)
class WordScore(TextPart):
    """A linear score of all the words, which rises with one output, or with the chance of one of its classes."""

    index: int  # among the lexicon's scores
    output: int
    code: int | None  # the class's; None for regression
    towards: str  # what people call that output or class; empty for a regressor's only output

    name = "word_score"

    def suits(self, *sources: Column) -> bool:
        return _has_index(sources[0], self.index, are_scores=True)

    def label(self, *names: str) -> str:
        return f"{names[0]} (word score for {self.towards})" if self.towards else f"{names[0]} (word score)"

    def of_texts(self, summaries: Summaries) -> np.ndarray:
        return summaries.scores[:, self.index]

    def of_row(self, position: int) -> RowFunction:
        index = self.index
        return lambda row: row[position].scores[index]
