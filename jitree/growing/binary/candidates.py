"""The tests that a lookahead search tries, and how many: lists of them are `Splits` that form no tree."""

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

USUAL_WIDTHS = (12, 8, 4)
MOST_LEAVES = 256
_MOST_TRIALS, _MOST_VISITS = 10**7, 2 * 10**12  # at the last level; of one row in one column
_TYPES = np.int32, np.float64, np.int32, np.uint8, np.int32  # of the fields of `Splits`

_Test = tuple[float, int, Sequence[float]]  # a threshold, a rule, and any categories


def most_leaves(settings: Settings, depth: int) -> int:
    """Under a node at this depth."""
    return min((settings.max_leaf_nodes or UNLIMITED) - depth, 2 ** min(settings.max_depth - depth, 31))


def widths_for(lookahead: Any, settings: Settings) -> list[int]:
    """For each level that has more than one split below it."""
    given = USUAL_WIDTHS if isinstance(lookahead, bool | np.bool_) else lookahead
    given = [given] * len(USUAL_WIDTHS) if isinstance(given, Integral) else list(given)
    if not given or not all(isinstance(width, Integral) and int(width) >= 1 for width in given):
        raise ValueError(f"lookahead must be True, or whole numbers from 1 such as (12, 8, 4); got {lookahead!r}.")
    if most_leaves(settings, 0) > MOST_LEAVES:
        raise ValueError(
            f"lookahead is for small trees: set max_depth to at most {MOST_LEAVES.bit_length() - 1}, or max_leaf_nodes "
            f"to at most {MOST_LEAVES}. For a larger tree, leave lookahead as False."
        )
    others = {"monotonic_cst": settings.monotonic is not None, "missing='surrogate'": settings.missing == "surrogate"}
    for name, is_set in (others | {"splitter='random'": settings.splitter == "random"}).items():
        if is_set:
            raise ValueError(f"lookahead cannot be used with {name}.")
    return [int(width) for depth, width in enumerate(given[:MOST_LEAVES]) if most_leaves(settings, depth) > 2]


def check_effort(widths: list[int], training: Training) -> None:
    n_paths = math.prod(widths)
    n_cells = training.X.size if sparse.issparse(training.X) else training.n_rows * training.schema.n_columns
    if (n_trials := n_paths * 2 ** len(widths) // 2) > _MOST_TRIALS or n_paths * n_cells > _MOST_VISITS:
        raise ValueError(
            f"This lookahead would try {n_trials:.2g} splits, in {n_paths:.2g} passes over the table, which is too "
            f"large a search. Give it smaller or fewer numbers, such as {USUAL_WIDTHS}, or fit on a sample of the rows."
        )


def _cuts(known: np.ndarray, has_gaps: bool) -> Iterator[_Test]:
    yield from ((value, nodes.MISSING_RIGHT, ()) for value in known[: len(known) - (not has_gaps)])
    yield from ((value, nodes.CUT, ()) for value in known[: has_gaps and -1])


def _subsets(known: np.ndarray, has_gaps: bool, singly: bool) -> Iterator[_Test]:
    if singly:
        rules = [nodes.SUBSET | nodes.MISSING_RIGHT, nodes.SUBSET][: 1 + has_gaps]
        yield from ((np.nan, rule, (code,)) for code in known for rule in rules)
        return
    free = known[: len(known) - (not has_gaps)]  # one category, or the missing values, stay on the right
    for size in range(1, len(free) + 1):
        yield from ((np.nan, nodes.SUBSET | nodes.MISSING_RIGHT, codes) for codes in combinations(free, size))


def every_test(training: Training, settings: Settings, most: int) -> Splits | None:
    """Every way in which one column can part the rows, unless there are more than `most`."""
    if settings.max_bins is not None:
        return None
    table: Any = training.X if isinstance(training.X, np.ndarray) else training.X.tocsc()
    tests = list[tuple]()
    details = list[float]()
    for column, n_categories in enumerate(training.schema.n_categories):
        values = table[:, [column]].toarray()[:, 0] if sparse.issparse(table) else table[:, column]
        values = np.unique(values[training.has_weight])
        singly = settings.categorical_split == "one_vs_rest"
        known = values[values == values]
        has_gaps = bool(np.isnan(values[-1]))
        for threshold, rule, codes in _subsets(known, has_gaps, singly) if n_categories else _cuts(known, has_gaps):
            if len(tests) == most:
                return None
            tests.append((column, threshold, 0, rule, len(details)))
            details += [nodes.HEADER + len(codes), len(codes), *codes] * bool(n_categories)
    fields = map(np.ascontiguousarray, np.reshape(tests, (-1, len(_TYPES))).T, _TYPES)
    return Splits._make([*fields, np.array(details, np.float64)])


def blank_tests(count: int, n_details: int) -> Splits:
    return Splits._make([*(np.zeros(count, dtype) for dtype in _TYPES), np.empty(n_details)])


def chosen(tests: Splits, numbers: np.ndarray) -> Splits:
    return Splits._make([*(field[numbers] for field in tests[:-1]), tests.details])


def joined_tests(first: Splits, second: Splits) -> Splits:
    second = second._replace(detail=second.detail + len(first.details))
    return Splits._make(map(np.concatenate, zip(first, second, strict=True)))
