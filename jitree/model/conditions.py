"""Conditions on one feature, and how those along a path are merged."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from jitree.data.column import Column


class Missing(IntEnum):
    """Whether a row whose value is missing meets a condition. Merging two conditions takes the lower of these."""

    NO = 0
    SHARED = 1  # A fraction of the row does, as in C4.5.
    SURROGATE = 2  # It depends on the row's other features, through surrogate splits.
    YES = 3


@dataclass(frozen=True)
class Condition:
    """What a branch, or a whole path, requires of one feature. The default condition admits every row.

    A feature that is cut in order must satisfy `low < x <= high`. An unordered category must be among `codes` or, if
    `negated`, not among them.
    """

    low: float | None = None  # None means no lower bound. That differs from -inf, which excludes -inf itself.
    high: float = math.inf
    codes: frozenset[int] = frozenset()
    negated: bool = True
    missing: Missing = Missing.YES

    def __and__(self, other: "Condition") -> "Condition":
        """Merge two conditions into the one that admits what both admit."""
        if self.negated:
            codes = self.codes | other.codes if other.negated else other.codes - self.codes
        else:
            codes = self.codes - other.codes if other.negated else self.codes & other.codes
        lower_bounds = [bound for bound in (self.low, other.low) if bound is not None]
        return Condition(
            low=max(lower_bounds, default=None),
            high=min(self.high, other.high),
            codes=codes,
            negated=self.negated and other.negated,
            missing=min(self.missing, other.missing),
        )

    def complement(self) -> "Condition":
        """Return the condition that admits the categories that this one leaves out."""
        return replace(self, negated=not self.negated)

    def n_admitted(self, column: Column) -> int:
        n_listed = len(self.codes) - (len(column.categories) in self.codes)  # A boosted tree may list the unseen code.
        return len(column.categories) - n_listed if self.negated else n_listed

    def admitted_codes(self, column: Column) -> Iterable[int]:
        """Return the codes of the admitted categories, in ascending order."""
        if not self.negated:
            return sorted(self.codes - {len(column.categories)})
        return (code for code in range(len(column.categories)) if code not in self.codes)

    def admits_no_value(self, column: Column) -> bool:
        if column.kind == "category":
            return self.n_admitted(column) == 0
        return self.low is not None and self.low >= self.high

    def admits_every_value(self, column: Column) -> bool:
        if column.kind == "category":
            return self.n_admitted(column) == len(column.categories)
        return self.low is None and self.high == math.inf
