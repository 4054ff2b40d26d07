"""A tree's structure and tests as flat arrays (see kernels/tree/nodes.py), and one test as a Python value."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from jitree.kernels.tree import nodes
from jitree.kernels.tree.structure import Topology, list_depth_first

TestKind = Literal["cut", "subset", "multiway", "oblique"]
_KINDS: dict[int, TestKind] = {
    nodes.CUT: "cut",
    nodes.SUBSET: "subset",
    nodes.MULTIWAY: "multiway",
    nodes.OBLIQUE: "oblique",
}

# Inside jitree, a category in any of the next three classes is its code. `Tree.test` puts the user's values in.


class Term(NamedTuple):
    """One term of an oblique test: ``weight * (x - centre)``, or 0 if x is missing.

    Attributes
    ----------
    column : int
        The column's position.
    category : object or None
        If not None, x is 1 for this category and 0 for any other. Otherwise x is the column's value.
    weight : float
        The term's coefficient.
    centre : float
        The mean of x among the node's training rows.
    """

    column: int
    category: Any
    weight: float
    centre: float


class Surrogate(NamedTuple):
    """A test on another column, which places a row that lacks the value that a split tests.

    Attributes
    ----------
    column : int
        The column's position.
    threshold : float
        ``x <= threshold`` goes left; NaN for a test on categories.
    flipped : bool
        Whether ``x <= threshold`` goes right instead.
    agreement : float
        The share of the training weight that it sends the same way as the split.
    left, right : tuple
        The categories that go each way; any other is left to the next surrogate. Both are empty for a cut.
    """

    column: int
    threshold: float
    flipped: bool
    agreement: float
    left: tuple[Any, ...]
    right: tuple[Any, ...]


@dataclass(frozen=True)
class NodeTest:
    """A node's test, as `Tree.test` gives it.

    Attributes
    ----------
    kind : {"cut", "subset", "multiway", "oblique"}
        A threshold on one column; a set of categories; a branch for each category; or a threshold on a sum of terms.
    column : int
        The column's position; for an oblique test, its leading column's.
    threshold : float
        A value, or a sum of terms, goes left if it is at most this; NaN for a test on categories. An ordered category
        counts as its position, and a date or duration as nanoseconds from a point amid the training values.
    children : range
        The child nodes, left first.
    categories : tuple
        Those that a subset sends left, or the one for each child of a multiway test; otherwise empty.
    terms : tuple of Term
        An oblique test's terms; otherwise empty.
    surrogates : tuple of Surrogate
        Tried in order for a row whose value is missing.
    missing_branch : int or None
        The position among `children` of the one that takes a missing value, if no surrogate does. None if such a row is
        shared among them all.
    missing_seen : bool
        Whether any training row came here with the value missing.
    """

    kind: TestKind
    column: int
    threshold: float
    children: range
    categories: tuple[Any, ...]
    terms: tuple[Term, ...]
    surrogates: tuple[Surrogate, ...]
    missing_branch: int | None
    missing_seen: bool


def _surrogates(record: list[float]) -> tuple[Surrogate, ...]:
    found = []
    while record:
        column, threshold, flipped, agreement, n_left, n_right = record[: nodes.SURROGATE_HEADER]
        end = nodes.SURROGATE_HEADER + int(n_left + n_right)
        codes = tuple(map(int, record[nodes.SURROGATE_HEADER : end]))
        sides = codes[: int(n_left)], codes[int(n_left) :]
        found.append(Surrogate(int(column), threshold, bool(flipped), agreement, *sides))
        record = record[end:]
    return tuple(found)


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges [start, start + length), one after another."""
    return (starts - (lengths.cumsum() - lengths)).repeat(lengths) + np.arange(lengths.sum())


def has_record(rule: np.ndarray) -> np.ndarray:
    return rule & (nodes.KIND | nodes.SURROGATES) != 0


class Splits(NamedTuple):
    feature: np.ndarray  # int32
    threshold: np.ndarray  # float64
    link: np.ndarray  # int32
    rule: np.ndarray  # uint8
    detail: np.ndarray = np.empty(0, np.int32)
    details: np.ndarray = np.empty(0, np.float64)

    def child_counts(self) -> np.ndarray:
        counts = (self.link >= 0) * np.int32(2)
        if len(self.details):
            multiway = np.flatnonzero(self.rule & nodes.KIND == nodes.MULTIWAY)
            counts[multiway] = self.details[self.detail[multiway] + 1]
        return counts

    def sends_missing_left(self) -> np.ndarray:
        return (self.link >= 0) & (self.rule & nodes.MISSING_RIGHT == 0)

    def surrogate_cuts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The columns and thresholds of the surrogates that are cuts: every node's first, then its second, ..."""
        backed = np.flatnonzero(self.rule & nodes.SURROGATES)
        details = self.details
        first = self.detail[backed]
        width = np.where(self.rule[backed] & nodes.KIND == nodes.OBLIQUE, nodes.TERM, 1)
        start = first + nodes.HEADER + width * details[first + 1]
        end = first + details[first]
        while len(at := start[start < end].astype(np.int64)):
            n_codes = details[at + 4] + details[at + 5]
            end = end[start < end]
            yield details[at[n_codes == 0]].astype(np.int32), details[at[n_codes == 0] + 1]
            start = at + nodes.SURROGATE_HEADER + n_codes

    def test(self, node: int) -> NodeTest:
        rule = int(self.rule[node])
        first = int(self.link[node])
        kind = rule & nodes.KIND
        size = 0
        rest = []
        if rule & (nodes.KIND | nodes.SURROGATES):
            start = self.detail[node]
            size = int(self.details[start + 1])
            rest = self.details[start + nodes.HEADER : start + int(self.details[start])].tolist()
        body = rest[: size * {nodes.SUBSET: 1, nodes.OBLIQUE: nodes.TERM}.get(kind, 0)]
        terms = np.reshape(body, (-1, nodes.TERM)).tolist() if kind == nodes.OBLIQUE else []
        return NodeTest(
            kind=_KINDS[kind],
            column=int(self.feature[node]),
            threshold=float(self.threshold[node]),
            children=range(first, first + (size if kind == nodes.MULTIWAY else 2)),
            categories=tuple(map(int, {nodes.SUBSET: body, nodes.MULTIWAY: range(size)}.get(kind, ()))),
            terms=tuple(Term(int(column), None if code < 0 else int(code), *rest) for column, code, *rest in terms),
            surrogates=_surrogates(rest[len(body) :]),
            missing_branch=None if rule & nodes.SHARED else int(bool(rule & nodes.MISSING_RIGHT)),
            missing_seen=bool(rule & nodes.MISSING_SEEN),
        )

    def renumbered(self, collapse: np.ndarray | None = None) -> tuple["Splits", np.ndarray]:
        """These splits in depth-first order, with the `collapse` mask's nodes made leaves; and each node's old number.

        Leaves are numbered in the order of their nodes.
        """
        n_children = self.child_counts()
        if collapse is not None:
            n_children[collapse] = 0
        order, stack, links = np.empty((3, len(n_children)), np.int32)
        topology = Topology(first_child=self.link, n_children=n_children, result=order, stack=stack, links=links)
        list_depth_first(topology)
        old = order[: topology.count]
        link = links[: topology.count].copy()
        splits = Splits(self.feature.take(old), self.threshold.take(old), link, self.rule.take(old))
        leaves = link < 0
        splits.feature[leaves] = nodes.UNDEFINED
        splits.threshold[leaves] = nodes.UNDEFINED
        splits.rule[leaves] = 0
        if len(self.details) and has_record(splits.rule).any():
            splits = splits._replace(detail=self.detail[old], details=self.details).with_own_records()
        return splits, old

    def with_own_records(self) -> "Splits":
        """With a record for each test that needs one, and no others."""
        recorded = has_record(self.rule)
        starts = self.detail[recorded]
        lengths = self.details[starts].astype(np.int64)
        detail = np.zeros(len(self.link), np.int32)
        detail[recorded] = np.cumsum(lengths) - lengths
        return self._replace(detail=detail, details=self.details[runs(starts, lengths)])
