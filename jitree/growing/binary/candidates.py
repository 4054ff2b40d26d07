"""The candidate tests of a lookahead search, and the limits on how many it tries.

The *width* of a level of the search is the number of tests that each of its nodes tries. A list of tests is held as
`Splits` that form no tree.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from jitree.growing.binary.settings import Settings
from jitree.growing.limits import UNLIMITED
from jitree.growing.training import Training
from jitree.kernels.tree import nodes
from jitree.model.splits import Splits

USUAL_WIDTHS = (12, 8, 4)  # what `lookahead=True` stands for
MOST_LEAVES = 256  # lookahead refuses a tree that could have more
_MOST_TRIALS = 10**7  # at the last level of the search
_MOST_VISITS = 2 * 10**12  # a visit reads one row in one column
_MOST_BYTES = 1.5e9  # for the results of the trials of all the levels together
# Roughly what a trial's results take, with their working copies: for itself, and for each leaf of its two trees.
_BYTES_PER_TRIAL = 80
_BYTES_PER_LEAF = 40
_BYTES_PER_CANDIDATE = 400  # for each pair of tests that those trees supply to the next level
_FIELD_TYPES = np.int32, np.float64, np.int32, np.uint8, np.int32  # of the fields of `Splits` before `details`

_Test = tuple[float, int, Sequence[float]]  # a threshold, a rule, and any categories that go left


def most_leaves(settings: Settings, depth: int) -> int:
    """Return the most leaves that the subtree of a node at this depth can have."""
    by_leaf_limit = (settings.max_leaf_nodes or UNLIMITED) - depth  # each ancestor's other side has a leaf at least
    by_depth_limit = 2 ** min(settings.max_depth - depth, 31)
    return min(by_leaf_limit, by_depth_limit)


def _check_settings(settings: Settings) -> None:
    if most_leaves(settings, 0) > MOST_LEAVES:
        raise ValueError(
            f"lookahead is for small trees: set max_depth to at most {MOST_LEAVES.bit_length() - 1}, or max_leaf_nodes "
            f"to at most {MOST_LEAVES}. For a larger tree, leave lookahead as False."
        )
    unsupported = {
        "monotonic_cst": settings.monotonic is not None,
        "missing='surrogate'": settings.missing == "surrogate",
        "splitter='random'": settings.splitter == "random",
    }
    for name, is_set in unsupported.items():
        if is_set:
            raise ValueError(f"lookahead cannot be used with {name}.")


def widths_for(lookahead: Any, settings: Settings) -> list[int]:
    """Check the `lookahead` parameter, and return the width of each level from the root down.

    Levels whose nodes have room for only one split are left out, because the greedy split is the best there.
    """
    if isinstance(lookahead, bool | np.bool_):
        widths: list[Any] = list(USUAL_WIDTHS)
    elif isinstance(lookahead, Integral):
        widths = [lookahead] * len(USUAL_WIDTHS)
    else:
        widths = list(lookahead)
    if not widths or not all(isinstance(width, Integral) and int(width) >= 1 for width in widths):
        raise ValueError(f"lookahead must be True, or whole numbers from 1 such as (12, 8, 4); got {lookahead!r}.")
    _check_settings(settings)
    return [int(width) for depth, width in enumerate(widths[:MOST_LEAVES]) if most_leaves(settings, depth) > 2]


def check_effort(widths: list[int], training: Training) -> None:
    """Refuse a search that would take too long."""
    n_passes = math.prod(widths)
    n_trials = n_passes * 2 ** len(widths) // 2  # each trial above the last level leads to two nodes
    n_cells = training.X.size if sparse.issparse(training.X) else training.n_rows * training.features.n_features
    if n_trials > _MOST_TRIALS or n_passes * n_cells > _MOST_VISITS:
        raise ValueError(
            f"This lookahead would try {n_trials:.2g} splits, in {n_passes:.2g} passes over the table, which is too "
            f"large a search. Give it smaller or fewer numbers, such as {USUAL_WIDTHS}, or fit on a sample of the rows."
        )


def level_bytes(n_trials: int, n_leaves: int, n_candidates: int) -> int:
    """Estimate the memory for a level, whose trials each have losses for `n_leaves` and keep `n_candidates` a side."""
    return n_trials * (_BYTES_PER_TRIAL + n_leaves * _BYTES_PER_LEAF + n_candidates * _BYTES_PER_CANDIDATE)


def check_memory(n_bytes: int) -> None:
    if n_bytes > _MOST_BYTES:
        raise ValueError(
            f"This lookahead would need {n_bytes / 1e9:.2g} GB or more, and the limit is {_MOST_BYTES / 1e9:g}. Give "
            f"it smaller or fewer numbers, such as {USUAL_WIDTHS}, or lower max_leaf_nodes or max_depth."
        )


def _cuts(values: np.ndarray, has_missing: bool) -> Iterator[_Test]:
    """Yield every cut of a numeric column that has these distinct known values, in ascending order."""
    # The cut after the last value has only the missing values on its right.
    for value in values if has_missing else values[:-1]:
        yield value, nodes.CUT | nodes.MISSING_RIGHT, ()
    if has_missing:
        for value in values[:-1]:
            yield value, nodes.CUT, ()


def _single_categories(codes: np.ndarray, has_missing: bool) -> Iterator[_Test]:
    """Yield every test of one category against the rest, with any missing values on either side."""
    for code in codes:
        yield np.nan, nodes.SUBSET | nodes.MISSING_RIGHT, (code,)
        if has_missing:
            yield np.nan, nodes.SUBSET, (code,)


def _subsets(codes: np.ndarray, has_missing: bool) -> Iterator[_Test]:
    """Yield every division of a column's categories in two.

    So that none comes twice, the missing values stay on the right or, if there are none, the last category does.
    """
    movable = codes if has_missing else codes[:-1]
    for size in range(1, len(movable) + 1):
        for subset in combinations(movable, size):
            yield np.nan, nodes.SUBSET | nodes.MISSING_RIGHT, subset


def _tests_of_column(values: np.ndarray, is_categorical: bool, settings: Settings) -> Iterator[_Test]:
    distinct = np.unique(values)
    known = distinct[~np.isnan(distinct)]
    has_missing = len(known) < len(distinct)
    if not is_categorical:
        return _cuts(known, has_missing)
    if settings.categorical_split == "one_vs_rest":
        return _single_categories(known, has_missing)
    return _subsets(known, has_missing)


def every_test(training: Training, settings: Settings, most: int) -> Splits | None:
    """Return every way in which one column can divide the rows; or None if they are over `most`, or with `max_bins`."""
    if settings.max_bins is not None:
        return None
    table: Any = training.X if isinstance(training.X, np.ndarray) else training.X.tocsc()
    tests: list[tuple] = []  # (feature, threshold, link, rule, detail)
    details: list[float] = []
    for column, n_categories in enumerate(training.features.n_categories):
        values = table[:, [column]].toarray()[:, 0] if sparse.issparse(table) else table[:, column]
        for threshold, rule, codes in _tests_of_column(values[training.has_weight], n_categories > 0, settings):
            if len(tests) == most:
                return None
            tests.append((column, threshold, 0, rule, len(details)))
            if n_categories:
                details += [nodes.HEADER + len(codes), len(codes), *codes]
    by_field = np.reshape(tests, (-1, len(_FIELD_TYPES))).T
    fields = [np.ascontiguousarray(field, dtype) for field, dtype in zip(by_field, _FIELD_TYPES, strict=True)]
    return Splits._make([*fields, np.array(details, np.float64)])


def blank_tests(count: int, n_details: int) -> Splits:
    """Return room for `count` tests, whose records may have `n_details` items in all."""
    fields = [np.zeros(count, dtype) for dtype in _FIELD_TYPES]
    return Splits._make([*fields, np.empty(n_details)])


def select_tests(tests: Splits, numbers: np.ndarray) -> Splits:
    """Return the tests with these numbers. They share the `details` of the whole list."""
    fields = [field[numbers] for field in tests[:-1]]
    return Splits._make([*fields, tests.details])


def concatenate_tests(first: Splits, second: Splits) -> Splits:
    second = second._replace(detail=second.detail + len(first.details))
    return Splits._make(map(np.concatenate, zip(first, second, strict=True)))
