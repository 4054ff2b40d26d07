"""Names, values and a node's test in the SQL that DuckDB and SQLite share."""

import math
import sys
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from jitree.data.column import NANOSECONDS, Column
from jitree.data.limits import examples
from jitree.data.schema import Schema
from jitree.data.values import native
from jitree.export.instants import last_instant
from jitree.model.splits import NodeTest, Surrogate, Term

# For each column of categories that a path has tested: the codes that can still come down it.
Reachable = Mapping[int, frozenset[int]]

_SHORT_LIST = 4  # DuckDB turns a longer IN into a join, which reorders the rows, unless a CASE guards it
_LONGEST_SUM = 400  # both engines refuse an expression 1,000 deep, and a sum is as deep as it is long


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot express {text!r}, which holds a NUL character.")
    return mark + text.replace(mark, mark * 2) + mark


def identifier(name: str) -> str:
    if not name:
        raise ValueError("SQL cannot express an empty name.")
    return _quoted(name, '"')


def double(value: float) -> str:
    """A literal that is read back as exactly this float64. Without an exponent, DuckDB would read a decimal."""
    if not math.isfinite(value):
        raise ValueError(f"SQL cannot express the number {value}.")
    text = repr(float(value))
    if abs(Decimal(text) - Decimal(value)) > Decimal(0.45 * math.ulp(value)):
        return f"{value:.17e}"  # SQLite rounds twice, so it can misread digits that lie near halfway to a neighbour
    return text if "e" in text else f"{text}e0"


def literals(values: Collection[Any], what: str) -> list[str]:
    """Categories or class labels, which must fit one SQL type."""
    values = list(map(native, values))
    if all(isinstance(value, str) for value in values):
        return [_quoted(value, "'") for value in values]
    if all(isinstance(value, bool) for value in values):
        return [str(value).upper() for value in values]
    if all(type(value) in (int, float) for value in values):
        return [str(value) if type(value) is int else double(value) for value in values]
    raise ValueError(f"SQL cannot express {what} ({examples(values)}): they must be all text, numbers or booleans.")


def total(terms: list[str], plus: str = " + ") -> str:
    """The terms added in order, as the scorer adds them, unless there are so many that they must be grouped."""
    while len(terms) > _LONGEST_SUM:
        terms = [f"({plus.join(terms[start : start + 100])})" for start in range(0, len(terms), 100)]
    return plus.join(terms) or "0e0"


def _instant(column: Column, threshold: float) -> str:
    seconds, rest = divmod(last_instant(column, threshold), NANOSECONDS)
    text = str(np.datetime64(seconds, "s")).replace("T", " ")
    if text[0] == "-" or text[4] != "-":
        raise ValueError(f"SQL cannot express the date {text} in column {column.name!r}.")
    return f"'{text}.{rest:09}'"


class Fork(NamedTuple):
    """A binary test. `condition` is true for just the rows that go to `side`; for the rest it is false or NULL."""

    condition: str
    side: int
    reachable: tuple[Reachable, Reachable]

    def towards(self, side: int) -> str:
        return self.condition if side == self.side else f"({self.condition}) IS NOT TRUE"


class Conditions:
    """Writes tests on the columns of the table `t`. Unqualified, an absent column's name would be text to SQLite."""

    def __init__(self, schema: Schema) -> None:
        self._columns, self._names = schema.columns, schema.names
        self._literals: dict[int, list[str]] = {}
        self._used: dict[str, int] = {}

    def _cell(self, position: int) -> str:
        column, name = self._columns[position], self._names[position]
        if column.kind == "duration" or column.zone is not None:
            held = "dates with a time zone" if column.zone else "durations"
            raise ValueError(f"SQL has no portable test for column {name!r}, which holds {held}; fit on numbers.")
        if (other := self._used.setdefault(name.lower(), position)) != position:
            raise ValueError(f"SQL cannot tell the columns {self._names[other]!r} and {name!r} apart.")
        return f"t.{identifier(name)}"

    def codes(self, position: int) -> frozenset[int]:
        return frozenset(range(len(self._columns[position].categories)))

    def among(self, position: int, codes: Collection[int]) -> str:
        if position not in self._literals:
            what = f"the categories of column {self._names[position]!r}"
            self._literals[position] = literals(self._columns[position].categories, what)
        listed = ", ".join(self._literals[position][code] for code in sorted(codes))
        cell = self._cell(position)
        if len(codes) > _SHORT_LIST:
            return f"CASE WHEN {cell} IS NOT NULL THEN {cell} IN ({listed}) END"
        return f"{cell} IN ({listed})" if codes else "FALSE"

    def _number(self, position: int) -> str:
        """NULL where missing. DuckDB also has NaN, which it ranks above every number."""
        return f"NULLIF({self._cell(position)} + 0e0, 'NaN')"

    def is_missing(self, position: int) -> str:
        column = self._columns[position]
        if column.is_coded:
            return f"({self.among(position, self.codes(position))}) IS NOT TRUE"
        return f"{self._number(position) if column.kind == 'number' else self._cell(position)} IS NULL"

    def _cut(self, position: int, threshold: float, side: int) -> str:
        """True for the values on this side of a cut."""
        column, cell = self._columns[position], self._cell(position)
        if column.is_coded:
            return self.among(position, [code for code in self.codes(position) if (code > threshold) == side])
        if column.kind == "number":
            return _compared(self._number(position) if side or math.isinf(threshold) else cell, threshold, side)
        if math.isinf(threshold):
            return f"{cell} IS NOT NULL" if (threshold < 0) == side else "FALSE"
        # As text, because SQLite has nothing else, and DuckDB would round the literal to the column's unit.
        return f"REPLACE(CAST({cell} AS TEXT), 'T', ' ') {'>' if side else '<='} {_instant(column, threshold)}"

    def _term(self, term: Term) -> str:
        column = self._columns[term.column]
        if column.is_coded:
            codes = self.codes(term.column)
            category = term.category
            groups = {c: {c} for c in codes} if category is None else {1: {category}, 0: codes - {category}}
            cases = (
                f"WHEN {self.among(term.column, group)} THEN {double(term.weight * (x - term.centre))}"
                for x, group in groups.items()
            )
            return f"CASE {' '.join(cases)} ELSE 0e0 END"
        if column.kind != "number":
            raise ValueError(f"SQL cannot express an oblique test on the {column.kind} column {column.name!r}.")
        return f"COALESCE({double(term.weight)} * ({self._number(term.column)} - {double(term.centre)}), 0e0)"

    def takes(self, test: NodeTest, side: int) -> str:
        """True for the rows that have the tested value, and that it sends down this branch."""
        if test.kind == "multiway":
            return self.among(test.column, [side])
        if test.kind == "subset":
            return self.among(test.column, self.codes(test.column) - set(test.categories) if side else test.categories)
        if test.kind == "oblique":
            return _compared(f"NULLIF({total(list(map(self._term, test.terms)))}, 'NaN')", test.threshold, side)
        return self._cut(test.column, test.threshold, side)

    def _surrogate(self, surrogate: Surrogate, side: int) -> str:
        if surrogate.left or surrogate.right:
            return self.among(surrogate.column, surrogate.right if side else surrogate.left)
        return self._cut(surrogate.column, surrogate.threshold, side ^ surrogate.flipped)

    def fork(self, test: NodeTest, reachable: Reachable) -> Fork:
        """The condition names the side that missing values do not take, so NULLs and unseen categories fail it."""
        side = int(not test.missing_branch)
        if test.surrogates:
            judges = [(self.takes(test, side), self.takes(test, 1 - side))]
            judges += [(self._surrogate(each, side), self._surrogate(each, 1 - side)) for each in test.surrogates]
            cases = " ".join(f"WHEN {this} THEN TRUE WHEN {other} THEN FALSE" for this, other in judges)
            return Fork(f"CASE {cases} END", side, (reachable, reachable))
        if test.kind != "subset":
            return Fork(self.takes(test, side), side, (reachable, reachable))
        codes = reachable[test.column] if test.column in reachable else self.codes(test.column)
        sides = codes.intersection(test.categories), codes.difference(test.categories)
        narrowed = {**reachable, test.column: sides[0]}, {**reachable, test.column: sides[1]}
        return Fork(self.among(test.column, sides[side]), side, narrowed)


def _compared(number: str, threshold: float, side: int) -> str:
    if threshold == math.inf:
        return "FALSE" if side else f"{number} IS NOT NULL"
    if threshold == -math.inf:
        return f"{number} {'>=' if side else '<'} {double(-sys.float_info.max)}"
    return f"{number} {'>' if side else '<='} {double(threshold)}"
