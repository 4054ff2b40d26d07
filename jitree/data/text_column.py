"""`TextColumn`, the description of a column of free text.

A float cannot hold a text, and a model must not keep its training texts. So a row is encoded as its text's position
among those of its own table, and the column that reads a table carries that table's `texts` for the time being.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from pandas.api.types import is_list_like

from jitree._cached import cached_property
from jitree.data.cells import EXACT_IN_FLOAT32, Cells, Coded, Strings, as_coded
from jitree.data.column import Column, Kind
from jitree.data.findings import Findings
from jitree.data.lexicon import Lexicon, Summaries
from jitree.data.texts import TextValues, as_text, refuse_too_long, utf8_of
from jitree.data.values import native


def as_texts_coded(cells: Cells) -> Coded:
    """Do as `as_coded`, but leave a long Arrow column's values in an Arrow array, since Python need not see them."""
    if not isinstance(cells, Strings):
        return as_coded(cells)
    encoded = cells.array.dictionary_encode()
    encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
    return Coded(encoded.dictionary, encoded.indices.fill_null(-1).to_numpy())


@dataclass(frozen=True)
class TextColumn(Column):
    kind: Kind = "text"
    lexicon: Lexicon | None = None  # None until the words have been learnt, and once they are forgotten
    texts: TextValues | None = field(default=None, compare=False, repr=False)
    n_threads: int = field(default=1, compare=False, repr=False)  # for reading those

    @property
    def holds_values(self) -> bool:
        return self.lexicon is not None

    @property
    def is_coded(self) -> bool:
        """Partial dependence lists a few texts as `categories`. They are then the first of the `texts`."""
        return bool(self.categories)

    def forgotten(self) -> Self:
        return replace(self, lexicon=None, texts=None, is_forgotten=True)

    def with_texts_of(self, cells: Cells, n_threads: int = 1) -> Self:
        return replace(self, texts=TextValues(self.name, as_texts_coded(cells).values), n_threads=n_threads)

    def encode(self, cells: Cells, findings: Findings) -> np.ndarray:
        assert self.texts, "the column must first be given the texts of this table"
        coded = as_texts_coded(cells)
        codes = self.texts.codes_of(coded.values)
        dtype = np.float32 if len(self.texts.values) <= EXACT_IN_FLOAT32 else np.float64
        return coded.to_rows(np.where(self.texts.is_empty[codes], np.nan, codes), dtype)

    def encode_value(self, value: Any, findings: Findings, n_cells: int = 1) -> Any:
        """Return a value's code or, if this column has no table's texts, the value as text."""
        if not self.is_read:
            return math.nan
        if type(value) is str and not self.texts:
            return value
        if is_list_like(value):
            raise TypeError(value)
        if self.texts:
            return self.encode(Coded([native(value)], np.zeros(1, np.intp)), findings)[0]
        return as_text(native(value))

    def summary(self, value: Any) -> Summaries:
        """Return the summary of one row's text."""
        assert self.lexicon
        text = as_text(value)
        refuse_too_long(self.name, len(text))
        return self.lexicon.summary(utf8_of(text))

    @cached_property
    def summaries(self) -> Summaries:
        """Those of the `texts`, and then that of a missing text."""
        assert self.lexicon
        assert self.texts
        return self.lexicon.summaries(self.texts.utf8, self.n_threads)

    def decode(self, value: float) -> Any:
        return None if math.isnan(value) or self.texts is None else self.texts.listed[int(value)]
