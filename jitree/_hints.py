"""Names for what users pass. They go by shape, so that a type checker needs no stubs for pandas, Polars or Arrow."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np


class Shaped(Protocol):
    """An array, sparse matrix, frame or series of any library."""

    @property
    def shape(self) -> Any: ...


class Arrayed(Protocol):
    def __array__(self) -> Any: ...


class HasSplit(Protocol):
    @property
    def split(self) -> Any: ...


Splitter: TypeAlias = int | HasSplit | Iterable[Any]
ArrayLike: TypeAlias = Shaped | Arrayed | list[Any] | tuple[Any, ...] | range  # not Sequence, which a str is too
TableLike: TypeAlias = Shaped | Arrayed | Sequence[Any] | Mapping[Any, Any]  # also one row
FilePath: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = int | np.random.RandomState | None
