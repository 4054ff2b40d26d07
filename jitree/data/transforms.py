"""`Transform`, the interface by which a feature follows from input columns, and the transform that changes nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np

from jitree.data.column import Column

RowFunction = Callable[[list[Any]], float]  # It gives a feature from a row's inputs: floats, and texts' summaries.


@dataclass(frozen=True)
class Transform(ABC):
    """How a feature follows from its sources. Its dataclass fields are its parameters, as data that JSON can hold."""

    name: ClassVar[str]  # as model files store it
    source_kinds: ClassVar[tuple[str | None, ...]] = (None,)  # the kind of each source; None allows any
    keeps_order: ClassVar[bool] = False  # the feature never falls as a source rises, so it can be constrained
    fits_float32: ClassVar[bool] = False  # float32 holds the feature exactly, if it so holds the sources

    def suits(self, *sources: Column) -> bool:
        """Return whether it can be applied to these columns. One from a file is checked so."""
        return all(kind in (None, source.kind) for kind, source in zip(self.source_kinds, sources, strict=True))

    def forgotten(self) -> Self:
        """Return this transform without anything that it quotes from its source, which no tree tests."""
        return self

    @abstractmethod
    def label(self, *names: str) -> str:
        """Return the feature's name for people, given its sources' names."""

    @abstractmethod
    def column(self, *sources: Column) -> Column:
        """Return the feature's kind and any categories. Its name is ignored."""

    @abstractmethod
    def apply(self, sources: Sequence[Column], *values: np.ndarray) -> np.ndarray:
        """Return the feature's encoded values, from its sources'. A row's must not depend on the other rows."""

    def row_function(self, sources: Sequence[Column], *positions: int) -> RowFunction:
        """Return what `apply` does for one row, whose sources are at these positions. Override it for speed."""
        return lambda row: self.apply(sources, *(np.array([row[position]]) for position in positions))[0]


@dataclass(frozen=True)
class Identity(Transform):
    """The input as it is."""

    name = "identity"
    keeps_order = True
    fits_float32 = True

    def suits(self, *sources: Column) -> bool:
        return sources[0].kind != "text"  # Its codes mean nothing outside one table.

    def label(self, *names: str) -> str:
        return names[0]

    def column(self, *sources: Column) -> Column:
        return sources[0]

    def apply(self, sources: Sequence[Column], *values: np.ndarray) -> np.ndarray:
        return values[0]

    def row_function(self, sources: Sequence[Column], *positions: int) -> RowFunction:
        return itemgetter(positions[0])
