"""The features that free text gives. Each is one number of the text's summary, which the column's `Lexicon` makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jitree.data.column import Column
from jitree.data.text_column import TextColumn
from jitree.data.transforms import RowFunction, Transform


@dataclass(frozen=True)
class TextPart(Transform):
    index: int  # its place in the summary

    source_kinds = ("text",)
    fits_float32 = True

    def suits(self, *sources: Column) -> bool:
        (source,) = sources
        if not isinstance(source, TextColumn) or type(self.index) is not int:
            return False
        return source.lexicon is None or 0 <= self.index < source.lexicon.width

    def column(self, *sources: Column) -> Column:
        return Column("")

    def apply(self, sources: Sequence[Any], *values: np.ndarray) -> np.ndarray:
        (source,) = sources
        if source.lexicon is None:
            return np.full(len(values[0]), np.nan)
        return source.summaries[self.index].take(source.texts.positions(values[0]))

    def row_function(self, sources: Sequence[Any], *positions: int) -> RowFunction:
        (position,) = positions
        index = self.index
        if sources[0].lexicon is None:
            return lambda row: math.nan
        return lambda row: row[position][index]


@dataclass(frozen=True)
class WordCount(TextPart):
    """The number of words, which is 0 for a missing text."""

    index: int = 0

    name = "word_count"

    def label(self, *names: str) -> str:
        return f"{names[0]} (number of words)"


@dataclass(frozen=True)
class HasWord(TextPart):
    """Whether the text has a word, or a pair of words."""

    word: str  # It is empty once the column is forgotten.

    name = "has_word"

    def label(self, *names: str) -> str:
        return f'{names[0]} has "{self.word}"' if self.word else f"{names[0]} (flag {self.index})"

    def column(self, *sources: Column) -> Column:
        return Column("", "ordered", (False, True))

    def forgotten(self) -> Self:
        return replace(self, word="")


@dataclass(frozen=True)
class WordScore(TextPart):
    """A linear score of all the words, which rises with one output, or with the chance of one of its classes."""

    output: int
    code: int | None  # the class's; None for regression
    towards: str  # what people call that output or class; empty for a regressor's only output

    name = "word_score"

    def label(self, *names: str) -> str:
        return f"{names[0]} (word score for {self.towards})" if self.towards else f"{names[0]} (word score)"
