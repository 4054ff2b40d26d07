"""`Transform`, the interface by which a feature follows from input columns, and the transform that changes nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import ClassVar

import numpy as np

from jitree.data.column import Column

RowFunction = Callable[[list[float]], float]  # It takes a row's encoded inputs, and returns one of its features.


@dataclass(frozen=True)
class Transform(ABC):
    """How a feature follows from its sources. Its dataclass fields are its parameters, as data that JSON can hold."""

    name: ClassVar[str]  # as model files store it
    source_kinds: ClassVar[tuple[str | None, ...]] = (None,)  # the kind of each source; None allows any
    keeps_order: ClassVar[bool] = False  # the feature never falls as a source rises, so it can be constrained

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

    def label(self, *names: str) -> str:
        return names[0]

    def column(self, *sources: Column) -> Column:
        return sources[0]

    def apply(self, sources: Sequence[Column], *values: np.ndarray) -> np.ndarray:
        return values[0]

    def row_function(self, sources: Sequence[Column], *positions: int) -> RowFunction:
        return itemgetter(positions[0])
