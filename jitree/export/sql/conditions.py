"""Writes a node's test as SQL conditions, which route each row as the scorers do.

A plain condition is never true for a missing value, so the branch that takes those is written as "no other branch's
condition is true". A `side` is a branch's position: 0 is left, 1 is right.
"""

import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from jitree.data.calendar import DayOfMonth, DayOfYear, DaysBetween, TimeOfDay, Weekday, YearsBefore
from jitree.data.category_pairs import CategoryPair
from jitree.data.features import transform_code
from jitree.data.transforms import Identity
from jitree.export.instants import last_instant
from jitree.export.rankings import Cut, Rankings
from jitree.export.spellings import MISSING
from jitree.export.sql import dates
from jitree.export.sql.category_pairs import pair_code
from jitree.export.sql.cells import CellReader
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.layers import Layers
from jitree.export.sql.lookups import lookup
from jitree.export.sql.words import GROUP_SIZE, double, sum_of
from jitree.model.fitted import FittedModel
from jitree.model.splits import NodeTest, Surrogate, Term

# For each categorical feature that a path has tested, the codes that can still come down that path.
Reachable = Mapping[int, frozenset[int]]

# For each type of transform, the function that writes a feature's expression. It takes the transform, the dialect, the
# source columns and then the expression of each. A category is given as its code.
TRANSFORM_WRITERS: dict[type, Callable[..., str]] = {
    Identity: lambda transform, dialect, sources, cell: cell,
    TimeOfDay: dates.time_of_day,
    Weekday: dates.weekday,
    DayOfMonth: dates.day_of_month,
    DayOfYear: dates.day_of_year,
    YearsBefore: dates.years_before,
    DaysBetween: dates.days_between,
}

_MAX_SHORT_LIST = 4  # A longer IN list is wrapped in the dialect's `long_list`.
_NEVER = "1 = 0"


class Route(NamedTuple):
    """One branch of a split."""

    condition: str  # It is true for just the rows that take the branch. For the others it is false or NULL.
    reachable: Reachable  # The categories that can come down the branch.


class Conditions:
    """Writes conditions on the features of the rows of a table called `t`. A feature is given by its position."""

    def __init__(self, model: FittedModel, names: Sequence[str], dialect: Dialect, layers: Layers) -> None:
        features = model.features
        self._features = features
        self._columns = features.schema.columns  # The description of each feature.
        self._dialect = dialect
        self._layers = layers
        self._read = cache(CellReader(features.inputs, names, dialect, layers).read)
        self._writers = TRANSFORM_WRITERS | {CategoryPair: partial(pair_code, layers)}  # A lookup needs the layers.
        self._expression = cache(self._write_feature)
        self._all_codes = cache(self._list_codes)
        self._rankings = Rankings(model)
        self._rank = cache(self._write_rank)
        self.longest_sum = 0  # The most terms in a flat sum, among the oblique tests written so far.

    def routes(self, test: NodeTest, default: int, reachable: Reachable) -> list[Route]:
        """Return a split's branches. The `default` side takes what the others do not, missing values included."""
        sides = range(len(test.children))
        other_side = int(not default)  # Of a binary split.
        reachable_below = [reachable] * len(sides)
        if test.kind == "multiway":
            goes_elsewhere = self._is_among(test.column, set(sides) - {default})
        elif test.surrogates:
            goes_elsewhere = self._takes_with_surrogates(test, other_side)
        elif cut := self._rankings.cuts.get((test.column, test.categories)):
            goes_elsewhere = self._rank_test(cut, other_side)
        elif test.kind == "subset":  # Categories that the path has ruled out need not be listed.
            codes = reachable[test.column] if test.column in reachable else self._all_codes(test.column)
            codes_by_side = codes.intersection(test.categories), codes.difference(test.categories)
            goes_elsewhere = self._is_among(test.column, codes_by_side[other_side], codes)
            reachable_below = [{**reachable, test.column: side_codes} for side_codes in codes_by_side]
        else:
            goes_elsewhere = self.takes(test, other_side)
        conditions = [self.takes(test, side) if test.kind == "multiway" else goes_elsewhere for side in sides]
        conditions[default] = self._dialect.is_not_true.format(goes_elsewhere)
        return list(map(Route, conditions, reachable_below))

    def takes(self, test: NodeTest, side: int) -> str:
        """Write a condition that is true for the rows that have the tested value and go to this side."""
        if test.kind == "multiway":
            return self._is_among(test.column, [side])
        if test.kind == "subset":
            codes = self._all_codes(test.column).difference(test.categories) if side else test.categories
            return self._is_among(test.column, codes)
        if test.kind == "oblique":
            total = self._projection(test.terms)
            return self._number_test(total, self._dialect.nan_to_null.format(total), test.threshold, side)
        return self._cut_test(test.column, test.threshold, side)

    def is_missing(self, feature: int) -> str:
        if self._columns[feature].is_coded:
            return self._dialect.is_not_true.format(f"{self._expression(feature)} > {MISSING}")
        return f"{self._expression(feature)} IS NULL"

    # Reading a feature.

    def finite(self, feature: int) -> str:
        """Write a feature's number, or NULL if it is missing or infinite."""
        number = self._expression(feature)
        largest = double(sys.float_info.max, self._dialect)
        return f"CASE WHEN ABS({number}) <= {largest} THEN {number} END"

    def _write_feature(self, feature: int) -> str:
        """Write a feature's value in terms of its input columns. A number is never NaN."""
        sources, transform = self._features[feature]
        writer = transform_code(self._features, feature, self._writers, "SQL")
        values = map(self._read, sources)
        expression = writer(transform, self._dialect, self._features.source_columns(sources), *values)
        if isinstance(transform, Identity):
            return expression
        return self._layers.once_if_cheap(expression, transform.name)

    def _list_codes(self, feature: int) -> frozenset[int]:
        return frozenset(range(self._columns[feature].n_codes))

    # Sets and cuts.

    def _is_among(self, feature: int, codes: Collection[int], possible: frozenset[int] | None = None) -> str:
        """Write whether a category is one of these. It is known to be missing or one of the `possible` ones."""
        if not codes:
            return _NEVER
        code = self._expression(feature)
        possible = self._all_codes(feature) if possible is None else possible
        lists_others = len(codes) > len(possible) - len(codes) + 1
        listed = sorted([MISSING, *possible.difference(codes)] if lists_others else codes)
        test = f"{code} {'NOT IN' if lists_others else 'IN'} ({', '.join(map(str, listed))})"
        return self._dialect.long_list.format(code, test) if len(listed) > _MAX_SHORT_LIST else test

    def _write_rank(self, ranking: int) -> str:
        """Write a category's rank in one of the model's orders. It is NULL for a missing value."""
        feature, ranks = self._rankings.orders[ranking]
        rank = lookup(self._expression(feature), dict(enumerate(ranks.tolist())), self._dialect, self._layers)
        return self._layers.once(rank, "rank")

    def _rank_test(self, cut: Cut, side: int) -> str:
        return f"{self._rank(cut.ranking)} {'<=' if side == cut.low_side else '>'} {cut.last}"

    def _cut_test(self, feature: int, threshold: float, side: int) -> str:
        """Write `feature <= threshold` for side 0, or `feature > threshold` for side 1."""
        column = self._columns[feature]
        expression = self._expression(feature)
        if column.is_coded:
            last = math.floor(min(max(threshold, MISSING), len(column.categories)))
            return f"{expression} > {last}" if side else f"{expression} BETWEEN 0 AND {last}"
        if column.kind == "number":
            return self._number_test(expression, expression, threshold, side)
        if math.isinf(threshold):  # All dates are on one side.
            side_of_all = int(threshold < 0)
            return f"{expression} IS NOT NULL" if side == side_of_all else _NEVER
        operator = ">" if side else "<="
        return dates.date_test(column, expression, operator, last_instant(column, threshold), self._dialect)

    def _number_test(self, number: str, number_or_null: str, threshold: float, side: int) -> str:
        """Compare a number with a threshold. Engines rank NaN above every number, so only side 1 must rule it out."""
        if threshold == math.inf:
            return _NEVER if side else f"{number_or_null} IS NOT NULL"
        # There is no portable literal for -inf, but `x <= -inf` is the same as `x < the lowest finite float`.
        at_most, above = ("<", ">=") if threshold == -math.inf else ("<=", ">")
        bound = double(max(threshold, -sys.float_info.max), self._dialect)
        return f"{number_or_null} {above} {bound}" if side else f"{number} {at_most} {bound}"

    # Oblique tests.

    def _projection(self, terms: tuple[Term, ...]) -> str:
        """Write the sum that an oblique test compares with its threshold."""
        length = min(len(terms), self._dialect.max_nesting - GROUP_SIZE)
        self.longest_sum = max(self.longest_sum, length)
        return sum_of(list(map(self._term, terms)), length)

    def _term(self, term: Term) -> str:
        """Write `weight * (x - centre)`, which is 0 if x is missing."""
        column = self._columns[term.column]
        dialect = self._dialect
        if column.is_coded:
            return self._categorical_term(term)
        if column.kind == "datetime":
            x = dates.encoded_instant(column, self._expression(term.column), dialect)
        else:
            x = self._expression(term.column)
        return f"COALESCE({double(term.weight, dialect)} * ({x} - {double(term.centre, dialect)}), 0e0)"

    def _categorical_term(self, term: Term) -> str:
        """Write a case for each value of x, which is an ordered category's rank or one category's indicator."""
        codes = self._all_codes(term.column)
        if term.category is None:
            codes_by_x: dict[int, Collection[int]] = {code: {code} for code in codes}
        else:
            codes_by_x = {1: {term.category}, 0: codes - {term.category}}
        cases = [
            f"WHEN {self._is_among(term.column, group)} THEN {double(term.weight * (x - term.centre), self._dialect)}"
            for x, group in codes_by_x.items()
        ]
        return f"CASE {' '.join(cases)} ELSE 0e0 END"

    # Surrogate splits.

    def _takes_with_surrogates(self, test: NodeTest, side: int) -> str:
        """Let the test decide, or else the first surrogate that can. The result is NULL if none can."""
        deciders = [(self.takes(test, side), self.takes(test, 1 - side))]
        for surrogate in test.surrogates:
            deciders.append((self._surrogate_takes(surrogate, side), self._surrogate_takes(surrogate, 1 - side)))
        false, true = self._dialect.booleans
        cases = [f"WHEN {this_side} THEN {true} WHEN {other_side} THEN {false}" for this_side, other_side in deciders]
        return f"CASE {' '.join(cases)} END"

    def _surrogate_takes(self, surrogate: Surrogate, side: int) -> str:
        if surrogate.left or surrogate.right:
            return self._is_among(surrogate.column, surrogate.right if side else surrogate.left)
        return self._cut_test(surrogate.column, surrogate.threshold, side ^ surrogate.flipped)
