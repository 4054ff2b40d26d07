"""Puts a split's branches into words: what each one tests, and where missing values go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from jitree.data.calendar import SECONDS_IN_DAY
from jitree.data.column import NANOSECONDS, Column
from jitree.export.conditions import Wording, category_name, readable
from jitree.model.conditions import Condition, Missing
from jitree.model.flat_tree import FlatTree
from jitree.model.phrases import Phrased
from jitree.model.splits import NodeTest, Surrogate, Term

FORMULA = Column("formula")  # It stands in for the feature of an oblique test, which tests a weighted sum.

_DAY = SECONDS_IN_DAY * NANOSECONDS
_NO_CONDITION = Condition()


class Branch(NamedTuple):
    """The edge from a split to one of its children."""

    subject: str  # A feature's name, the column's for a part of a date, or an oblique test's formula.
    relation: str  # Such as "<= 3", "in {a, b}" or "is missing".
    missing_note: str  # Such as "or missing" or "(if missing: …)". It is empty if there is nothing worth saying.
    column: Column  # The description of the tested feature, or `FORMULA`.
    condition: Condition  # This branch's, merged with the path's earlier conditions on the same feature.
    terms: Sequence[str] = ()  # The formula of an oblique test, term by term.

    @property
    def test(self) -> str:
        return f"{self.subject} {self.relation}"

    @property
    def is_oblique(self) -> bool:
        return self.column is FORMULA

    @property
    def label(self) -> str:
        """The words after the subject."""
        return f"{self.relation} {self.missing_note}".rstrip()


# The way from the root to a node: for each feature's position or oblique formula, the latest branch that tested it.
Path = dict[int | str, Branch]


@dataclass
class BranchWriter:
    """Makes the `Branch`es of one tree's splits."""

    tree: FlatTree
    columns: Sequence[Column]  # The description of each feature.
    names: list[str]  # The subject of a test on each feature.
    wording: Wording
    show_missing: bool | None  # Say where missing values go at every split, at none, or (None) where training met some.

    def branches(self, test: NodeTest, path: Path) -> list[Branch]:
        """Return a split's branches, left first. They do not mention categories that the path has ruled out."""
        if test.kind == "oblique":
            return self._oblique_branches(test)
        column = self.columns[test.column]
        earlier = path[test.column].condition if test.column in path else _NO_CONDITION
        own = _branch_conditions(test)
        merged = [earlier & condition for condition in own]
        branches = []
        for side, condition in enumerate(merged):
            if test.kind == "multiway":
                relation = _is_category(column, side)
            elif test.kind == "subset":
                relation = self.wording.relation(column, condition, others=merged[1 - side])
            elif isinstance(column, Phrased) and math.isfinite(test.threshold):
                # A season's words name both its ends, so they must not take in dates that the path has ruled out.
                relation = self.wording.relation(column, condition)
            else:
                relation = self.wording.relation(column, own[side])
            needs_note = relation != "is missing" and earlier.missing != Missing.NO
            note = self._missing_note(test, side) if needs_note else ""
            branches.append(Branch(self.names[test.column], relation, note, column, condition))
        return branches

    def _mentions_missing(self, test: NodeTest) -> bool:
        if self.show_missing is None:
            return test.missing_seen or bool(test.surrogates)
        return self.show_missing

    def _missing_note(self, test: NodeTest, side: int) -> str:
        """Say which of the rows that lack the tested value take this branch."""
        if not self._mentions_missing(test):
            return ""
        if test.missing_branch is None:  # Such a row is shared among the branches by their training weights.
            weights = self.tree.weighted_n_node_samples
            share = weights[test.children[side]] / weights[test.children.start : test.children.stop].sum()
            return f"(and {share:.0%} of missing)" if share else ""
        if test.surrogates:
            steps = [self._surrogate_test(surrogate, side) for surrogate in test.surrogates]
            if side == test.missing_branch:
                steps.append("here")
            return f"(if missing: {'; else '.join(steps)})"
        return "or missing" if side == test.missing_branch else ""

    def _surrogate_test(self, surrogate: Surrogate, side: int) -> str:
        """Write the test by which a surrogate split sends a row to this side."""
        column = self.columns[surrogate.column]
        if surrogate.left or surrogate.right:
            # A surrogate passes on the categories that it does not list, so neither side is the other's complement.
            codes = frozenset(surrogate.right if side else surrogate.left)
            relation = self.wording.relation(column, Condition(codes=codes, negated=False)) if codes else "in {}"
        else:
            relation = self.wording.relation(column, _cut_conditions(surrogate.threshold)[side ^ surrogate.flipped])
        return f"{self.names[surrogate.column]} {relation}"

    def _oblique_branches(self, test: NodeTest) -> list[Branch]:
        terms, bound = self._formula(test)
        formula = " ".join(terms)
        wording = replace(self.wording, format_number=lambda value: readable(value, 4))
        note = "(missing values count as average)" if self._mentions_missing(test) else ""
        left, right = _cut_conditions(bound)
        return [
            Branch(formula, wording.relation(FORMULA, left), note, FORMULA, left, terms),
            Branch(formula, wording.relation(FORMULA, right), "", FORMULA, right, terms),
        ]

    def _formula(self, test: NodeTest) -> tuple[list[str], float]:
        """Rewrite `Σ weight * (x - centre) <= threshold` as `Σ weight * x <= bound`. Return its terms and bound.

        The bound is computed from the weights as they are printed, so that rounding them hardly moves the boundary.
        """
        digits = self.wording.weight_digits
        terms: list[str] = []
        bound = test.threshold
        for term in test.terms:
            variable, unit, centre = self._variable(term)
            weight = float(f"{term.weight * unit:.{digits}g}")
            bound += weight * centre
            product = variable if abs(weight) == 1 else f"{abs(weight):.{digits}g} {self.wording.times} {variable}"
            if terms:
                terms.append(f"- {product}" if weight < 0 else f"+ {product}")
            else:
                terms.append(f"-{product}" if weight < 0 else product)
        return terms, bound

    def _variable(self, term: Term) -> tuple[str, float, float]:
        """Return the text of a term's variable, the encoded size of its unit, and the term's centre in that unit."""
        column = self.columns[term.column]
        name = self.names[term.column]
        if term.category is not None:
            return f"[{name} {_is_category(column, term.category)}]", 1.0, term.centre
        if isinstance(column, Phrased):
            return column.variable, column.unit, term.centre / column.unit
        if column.kind == "datetime":
            midnight = -(column.origin * NANOSECONDS % _DAY)  # The start of the origin's day, as it is encoded.
            return f"days({name} - {column.format(midnight)})", _DAY, (term.centre - midnight) / _DAY
        if column.kind == "duration":
            return f"days({name})", _DAY, (term.centre + column.origin * NANOSECONDS) / _DAY
        if column.kind == "ordered":
            return f"rank({name})", 1.0, term.centre
        return name, 1.0, term.centre


def _is_category(column: Column, code: int) -> str:
    """Return the relation that admits just this category."""
    if isinstance(column, Phrased):
        return column.relation(Condition(codes=frozenset([code]), negated=False))
    return f"= {category_name(column, code)}"


def _cut_conditions(threshold: float) -> list[Condition]:
    return [Condition(high=threshold), Condition(low=threshold)]


def _branch_conditions(test: NodeTest) -> list[Condition]:
    """Return what each branch of a test on one feature requires of it."""
    if test.kind == "multiway":
        conditions = [Condition(codes=frozenset([code]), negated=False) for code in range(len(test.children))]
    elif test.kind == "subset":
        left = Condition(codes=frozenset(test.categories), negated=False)
        conditions = [left, left.complement()]
    else:
        conditions = _cut_conditions(test.threshold)
    return [replace(condition, missing=_takes_missing(test, side)) for side, condition in enumerate(conditions)]


def _takes_missing(test: NodeTest, side: int) -> Missing:
    if test.missing_branch is None:
        return Missing.SHARED
    if test.surrogates:
        return Missing.SURROGATE
    return Missing.YES if side == test.missing_branch else Missing.NO
