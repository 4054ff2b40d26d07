"""The limits on a table's size, and the means of warning about what it holds."""

import os
import sys
import warnings
from collections.abc import Iterable
from itertools import islice

MAX_ROWS = 2**30 - 1  # A tree has up to twice as many nodes as rows, and nodes are numbered in 32 bits.
MAX_COLUMNS = 2**24
MAX_STORED_VALUES = 2**31 - 1  # The most entries that a sparse matrix may store.
MAX_CATEGORIES = 2**24  # The most in one column. Up to here, float32 holds every code exactly.
MAX_CLASSES = 2**16 - 1

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LONGEST_EXAMPLE = 60  # A value that a message quotes is shortened to this many characters.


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
    """Raise ValueError if `holder` has more than `limit` of `what`, which is a plural noun such as "rows"."""
    if count > limit:
        raise ValueError(f"{holder} has {count:,} {what}; the limit is {limit:,}.")


def warn(message: str) -> None:
    """Issue a `DataWarning` that points at the first caller outside this package."""
    level = 1
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        level += 1
        frame = frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)


def examples(values: Iterable[object], most: int = 3) -> str:
    """Quote the first `most` values for a message, and add an ellipsis if there are more."""
    quoted = list(map(repr, islice(values, most + 1)))
    shown = [text if len(text) <= _LONGEST_EXAMPLE else text[: _LONGEST_EXAMPLE - 3] + "..." for text in quoted[:most]]
    ending = ", ..." if len(quoted) > most else ""
    return ", ".join(shown) + ending
