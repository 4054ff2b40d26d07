"""How large a table may be, and the warning given about what it holds."""

import os
import sys
import warnings
from collections.abc import Iterable
from itertools import islice

MAX_ROWS = 2**30 - 1  # a tree has up to twice as many nodes, numbered in 32 bits
MAX_COLUMNS = 2**24
MAX_STORED_VALUES = 2**31 - 1  # of a sparse matrix
MAX_CATEGORIES = 2**24  # in one column; float32 holds every code exactly
MAX_CLASSES = 2**16 - 1

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class DataWarning(UserWarning):
    """The table can be used, but is probably not what its author meant.

    The message names the column and the remedy.

    Examples
    --------
    >>> import warnings, jitree
    >>> with warnings.catch_warnings(action="error", category=jitree.DataWarning):
    ...     tree = jitree.DecisionTreeClassifier().fit(*jitree.datasets.load("golf"))
    """


def refuse_above(count: int, limit: int, what: str, holder: str = "X") -> None:
    if count > limit:
        raise ValueError(f"{holder} has {count:,} {what}; the limit is {limit:,}.")


def warn(message: str) -> None:
    """Give a `DataWarning` that points at the first caller outside this package."""
    level = 1
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level = level + 1
        frame = frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)


def examples(values: Iterable[object], most: int = 3) -> str:
    """The first few values, quoted for a message."""
    shown = [text if len(text) <= 60 else text[:57] + "..." for text in map(repr, islice(values, most + 1))]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
