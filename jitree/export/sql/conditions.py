"""A node's test as SQL."""

import math
import sys
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from jitree.data.column import NANOSECONDS, Column
from jitree.data.features import FeatureMap, Identity, transform_code
from jitree.export.instants import last_instant
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.words import GROUP, Namespace, double, identifier, literals, total
from jitree.model.splits import NodeTest, Surrogate, Term

# For each column of categories that a path has tested: the codes that can still come down it.
Reachable = Mapping[int, frozenset[int]]

# For each transform: a function from it, the dialect and its sources' cells to an expression for the feature.
TRANSFORM_WRITERS: dict[type, Callable[..., str]] = {Identity: lambda transform, dialect, cell: cell}

_SHORT_LIST = 4
_NEVER = "1 = 0"


class Route(NamedTuple):
    """`condition` is true for just the rows that take the branch; for the rest it is false or NULL."""

    condition: str
    reachable: Reachable


def _instant(column: Column, threshold: float, digits: int) -> str:
    """The last instant that goes left, cut to the engine's precision."""
    seconds, rest = divmod(last_instant(column, threshold), NANOSECONDS)
    text = str(np.datetime64(seconds, "s")).replace("T", " ")
    if text[0] == "-" or text[4] != "-":
        raise ValueError(f"SQL cannot express the date {text} in column {column.name!r}.")
    return f"{text}.{f'{rest:09}'[:digits]}"


def _comparable(categories: tuple, dialect: Dialect) -> tuple[str, Collection]:
    """The template that reads a cell for comparison with these categories, and the values that it then gives."""
    if all(isinstance(category, bool) for category in categories):
        return dialect.flag, list(map(int, categories))
    if all(isinstance(category, str) for category in categories):
        return dialect.padded if any(text.endswith(" ") for text in categories) else dialect.text, categories
    return "{0}", categories


class Conditions:
    """Writes tests on the columns of the table `t`. Unqualified, an absent column's name would be text to SQLite."""

    def __init__(self, features: FeatureMap, dialect: Dialect) -> None:
        self._features = features
        self._columns = features.schema.columns
        self._names = features.schema.names
        self._dialect = dialect
        self._key = Namespace((), dialect).key
        self._cells: dict[int, str] = {}
        self._owners: dict[str, int] = {}
        self._comparisons: dict[int, tuple[str, list[str]]] = {}
        self.longest_sum = 0  # of the oblique tests written so far

    def _input_cell(self, position: int) -> str:
        names = self._features.inputs.names
        other = self._owners.setdefault(self._key(names[position]), position)
        if other != position:
            raise ValueError(f"SQL cannot tell the columns {names[other]!r} and {names[position]!r} apart.")
        return f"t.{identifier(names[position], self._dialect)}"

    def _cell(self, position: int) -> str:
        """An expression for the value of a feature."""
        if position not in self._cells:
            column = self._columns[position]
            if column.kind == "duration" or (column.zone and not self._dialect.zoned):
                held = "dates with a time zone" if column.zone else "durations"
                name = self._names[position]
                raise ValueError(f"SQL has no portable test for column {name!r}, which holds {held}; fit on numbers.")
            sources, transform = self._features[position]
            write = transform_code(self._features, position, TRANSFORM_WRITERS, "SQL")
            self._cells[position] = write(transform, self._dialect, *map(self._input_cell, sources))
        return self._cells[position]

    def _codes(self, position: int) -> frozenset[int]:
        return frozenset(range(len(self._columns[position].categories)))

    def _among(self, position: int, codes: Collection[int]) -> str:
        if not codes:
            return _NEVER
        cell = self._cell(position)
        if position not in self._comparisons:
            template, values = _comparable(self._columns[position].categories, self._dialect)
            what = f"the categories of column {self._names[position]!r}"
            self._comparisons[position] = template.format(cell), literals(values, what, self._dialect)
        value, written = self._comparisons[position]
        test = f"{value} IN ({', '.join(written[code] for code in sorted(codes))})"
        return self._dialect.long_list.format(cell, test) if len(codes) > _SHORT_LIST else test

    def _number(self, position: int) -> str:
        return self._dialect.number.format(self._cell(position))

    def is_missing(self, position: int) -> str:
        column = self._columns[position]
        if column.is_coded:
            return self._dialect.fails.format(self._among(position, self._codes(position)))
        if column.kind == "number":
            return f"{self._dialect.known.format(self._number(position))} IS NULL"
        return f"{self._cell(position)} IS NULL"

    def _compared(self, number: str, threshold: float, side: int) -> str:
        """NaN is above every number, so only a test that large numbers pass has to look for it."""
        known = self._dialect.known.format(number)
        if threshold == math.inf:
            return _NEVER if side else f"{known} IS NOT NULL"
        operators = ("<", ">=") if threshold == -math.inf else ("<=", ">")
        cut = double(max(threshold, -sys.float_info.max), self._dialect)
        return f"{known if side else number} {operators[side]} {cut}"

    def _cut(self, position: int, threshold: float, side: int) -> str:
        """True for the values on this side of a cut."""
        column = self._columns[position]
        cell = self._cell(position)
        dialect = self._dialect
        if column.is_coded:
            return self._among(position, [code for code in self._codes(position) if (code > threshold) == side])
        if column.kind == "number":
            return self._compared(self._number(position), threshold, side)
        if math.isinf(threshold):
            return f"{cell} IS NOT NULL" if (threshold < 0) == side else _NEVER
        template = (column.zone and dialect.zoned) or dialect.instant
        return template.format(cell, ">" if side else "<=", _instant(column, threshold, dialect.digits))

    def _term(self, term: Term) -> str:
        column = self._columns[term.column]
        dialect = self._dialect
        if column.is_coded:
            codes = self._codes(term.column)
            category = term.category
            groups = {c: {c} for c in codes} if category is None else {1: {category}, 0: codes - {category}}
            cases = (
                f"WHEN {self._among(term.column, group)} THEN {double(term.weight * (x - term.centre), dialect)}"
                for x, group in groups.items()
            )
            return f"CASE {' '.join(cases)} ELSE 0e0 END"
        if column.kind != "number":
            raise ValueError(f"SQL cannot express an oblique test on the {column.kind} column {column.name!r}.")
        x = dialect.known.format(self._number(term.column))
        return f"COALESCE({double(term.weight, dialect)} * ({x} - {double(term.centre, dialect)}), 0e0)"

    def _projection(self, terms: tuple[Term, ...]) -> str:
        longest = min(len(terms), self._dialect.deepest - GROUP)
        self.longest_sum = max(self.longest_sum, longest)
        return total(list(map(self._term, terms)), longest)

    def takes(self, test: NodeTest, side: int) -> str:
        """True for the rows that have the tested value, and that it sends down this branch."""
        if test.kind == "multiway":
            return self._among(test.column, [side])
        if test.kind == "subset":
            left = test.categories
            return self._among(test.column, self._codes(test.column).difference(left) if side else left)
        if test.kind == "oblique":
            return self._compared(self._projection(test.terms), test.threshold, side)
        return self._cut(test.column, test.threshold, side)

    def _surrogate(self, surrogate: Surrogate, side: int) -> str:
        if surrogate.left or surrogate.right:
            return self._among(surrogate.column, surrogate.right if side else surrogate.left)
        return self._cut(surrogate.column, surrogate.threshold, side ^ surrogate.flipped)

    def _with_surrogates(self, test: NodeTest, side: int) -> str:
        judges = [(self.takes(test, side), self.takes(test, 1 - side))]
        judges += [(self._surrogate(each, side), self._surrogate(each, 1 - side)) for each in test.surrogates]
        no, yes = self._dialect.booleans
        return f"CASE {' '.join(f'WHEN {this} THEN {yes} WHEN {other} THEN {no}' for this, other in judges)} END"

    def branches(self, test: NodeTest, default: int, reachable: Reachable) -> list[Route]:
        """The `default` branch takes whatever the others do not, and so NULLs and unseen categories."""
        sides = range(len(test.children))
        side = int(not default)
        below = [reachable] * len(sides)
        if test.kind == "multiway":
            elsewhere = self._among(test.column, set(sides) - {default})
        elif test.surrogates:
            elsewhere = self._with_surrogates(test, side)
        elif test.kind == "subset":
            codes = reachable[test.column] if test.column in reachable else self._codes(test.column)
            parts = codes.intersection(test.categories), codes.difference(test.categories)
            elsewhere = self._among(test.column, parts[side])
            below = [{**reachable, test.column: p} for p in parts]
        else:
            elsewhere = self.takes(test, side)
        conditions = [self.takes(test, each) if test.kind == "multiway" else elsewhere for each in sides]
        conditions[default] = self._dialect.fails.format(elsewhere)
        return list(map(Route, conditions, below))
