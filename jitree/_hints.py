"""Type aliases for the arguments that users pass.

They use structural typing (protocols), so that a type checker needs no stubs for pandas, Polars or Arrow.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np


class HasShape(Protocol):
    """An array, sparse matrix, frame or series of any library."""

    @property
    def shape(self) -> Any: ...


class HasArray(Protocol):
    """Anything that NumPy can convert to an array through `__array__`."""

    def __array__(self) -> Any: ...


class HasSplit(Protocol):
    """A cross-validation splitter, such as scikit-learn's `KFold`."""

    @property
    def split(self) -> Any: ...


class HasParams(Protocol):
    """A scikit-learn estimator, such as a `Pipeline` or a `GridSearchCV`."""

    @property
    def get_params(self) -> Any: ...


Splitter: TypeAlias = int | HasSplit | Iterable[Any]  # A number of folds, a splitter, or (train, test) pairs.
# This lists the sequence types one by one, because `Sequence` would admit a str.
ArrayLike: TypeAlias = HasShape | HasArray | list[Any] | tuple[Any, ...] | range
TableLike: TypeAlias = HasShape | HasArray | Sequence[Any] | Mapping[Any, Any]  # A whole table, or one row.
FilePath: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = int | np.random.RandomState | None
