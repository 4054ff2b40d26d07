"""The feature that joins two columns of categories, so that boosted trees can learn a mean target for each pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from jitree._cached import cached_property
from jitree.data.column import Column
from jitree.data.limits import MAX_CATEGORIES
from jitree.data.transforms import RowFunction, Transform

# A pair's key is STRIDE * (first code + 1) + (second code + 1), where a missing value's code is -1. It is below 2^53,
# so a float64 holds it exactly.
STRIDE = 2 * MAX_CATEGORIES

RARE = "a rare pair"
OTHER = "a new or unique pair"


class Pair(NamedTuple):
    """A category of each of two columns; None is a missing value."""

    first: Any
    second: Any

    def __str__(self) -> str:
        return " & ".join("missing" if value is None else str(value) for value in self)


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each row's key, given its codes in the two columns."""
    return STRIDE * _from_one(first) + _from_one(second)


def _from_one(codes: np.ndarray) -> np.ndarray:
    return np.nan_to_num(codes, nan=-1).astype(np.int64) + 1


def _decode(key: int, *sources: Column) -> Pair:
    places = zip(sources, divmod(key, STRIDE), strict=True)
    return Pair(*(source.categories[place - 1] if place else None for source, place in places))


@dataclass(frozen=True)
class CategoryPair(Transform):
    """The categories of two columns together.

    Each `common` pair is a category. All the `rare` ones share the next category, and all others share the last.
    """

    common: Sequence[int]  # keys
    rare: Sequence[int]

    name = "category_pair"
    source_kinds = ("category", "category")
    fits_float32 = True

    def suits(self, *sources: Column) -> bool:
        if not (super().suits(*sources) and isinstance(self.common, list) and isinstance(self.rare, list)):
            return False
        keys = [*self.common, *self.rare]
        n_first, n_second = (len(source.categories) for source in sources)
        are_in_range = all(
            type(key) is int and 0 <= key // STRIDE <= n_first and key % STRIDE <= n_second for key in keys
        )
        return are_in_range and len(set(keys)) == len(keys) < MAX_CATEGORIES

    def forgotten(self) -> Self:
        return type(self)([], [])

    def label(self, *names: str) -> str:
        return f"{names[0]} & {names[1]}"

    def column(self, *sources: Column) -> Column:
        pairs = (_decode(key, *sources) for key in self.common)
        return Column("", "category", (*pairs, RARE, OTHER))

    @cached_property
    def codes(self) -> dict[int, int]:
        """The code of each listed pair, by its key."""
        return {key: code for code, key in enumerate(self.common)} | dict.fromkeys(self.rare, len(self.common))

    @property
    def other_code(self) -> int:
        return len(self.common) + 1

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The listed keys in order, and their codes. One more key above all others lets every search find one."""
        entries = np.array([*sorted(self.codes.items()), (STRIDE * STRIDE, self.other_code)], np.int64)
        return entries[:, 0].copy(), entries[:, 1].copy()

    def apply(self, sources: Sequence[Column], *values: np.ndarray) -> np.ndarray:
        listed, codes = self._sorted
        keys = pair_keys(*values)
        places = np.searchsorted(listed, keys)
        return np.where(listed[places] == keys, codes[places], self.other_code)

    def row_function(self, sources: Sequence[Column], *positions: int) -> RowFunction:
        first, second = positions
        find = self.codes.get
        other_code = self.other_code

        def code(row: list[Any]) -> float:
            first_code, second_code = row[first], row[second]
            first_place = first_code + 1 if first_code == first_code else 0
            second_place = second_code + 1 if second_code == second_code else 0
            return find(STRIDE * first_place + second_place, other_code)

        return code
