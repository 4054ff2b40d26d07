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
# Likewise `column` is a feature's position, and `feature` is empty, until `Tree.test` fills them in.


class Term(NamedTuple):
    """One term of an oblique test: ``weight * (x - centre)``, or 0 if x is missing.

    Attributes
    ----------
    column : int
        The column's position.
    category : object or None
        If not None, x is 1 for this category and 0 for any other. Otherwise x is the feature's value.
    weight : float
        The term's coefficient.
    centre : float
        The mean of x among the node's training rows.
    feature : str
        As in `NodeTest`.
    """

    column: int
    category: Any
    weight: float
    centre: float
    feature: str = ""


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
    feature : str
        As in `NodeTest`.
    """

    column: int
    threshold: float
    flipped: bool
    agreement: float
    left: tuple[Any, ...]
    right: tuple[Any, ...]
    feature: str = ""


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
    feature : str
        What is tested, by the name that ``columns_["features"]`` lists. It is the column's name, or else names a part
        of a date, such as "opened (time of day)". `threshold` and `categories` are of this feature: a time of day
        counts whole minutes, a season is 100 * month + day, and a weekday is its English name.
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
    feature: str = ""


def _read_terms(body: list[float]) -> tuple[Term, ...]:
    """Parse the body of an oblique test's record."""
    terms = []
    for start in range(0, len(body), nodes.TERM):
        column, code, weight, centre = body[start : start + nodes.TERM]
        category = None if code < 0 else int(code)
        terms.append(Term(int(column), category, weight, centre))
    return tuple(terms)


def _read_surrogates(tail: list[float]) -> tuple[Surrogate, ...]:
    """Parse the part of a record that follows its body."""
    surrogates = []
    while tail:
        column, threshold, flipped, agreement, n_left, n_right = tail[: nodes.SURROGATE_HEADER]
        end = nodes.SURROGATE_HEADER + int(n_left + n_right)
        codes = tuple(map(int, tail[nodes.SURROGATE_HEADER : end]))
        left, right = codes[: int(n_left)], codes[int(n_left) :]
        surrogates.append(Surrogate(int(column), threshold, bool(flipped), agreement, left, right))
        tail = tail[end:]
    return tuple(surrogates)


def concatenated_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the ranges [start, start + length), concatenated."""
    starts_in_result = lengths.cumsum() - lengths
    return (starts - starts_in_result).repeat(lengths) + np.arange(lengths.sum())


def has_record(rule: np.ndarray) -> np.ndarray:
    """Return which nodes have a record in `details`. All splits do, except for cuts without surrogates."""
    return rule & (nodes.KIND | nodes.SURROGATES) != 0


class Splits(NamedTuple):
    """A tree's nodes, in the format that kernels/tree/nodes.py describes."""

    feature: np.ndarray  # int32
    threshold: np.ndarray  # float64
    link: np.ndarray  # int32: a split's first child, or ~index for a leaf
    rule: np.ndarray  # uint8: the kind of test, and its flags
    detail: np.ndarray = np.empty(0, np.int32)  # Where each node's record starts. It may be empty if no node has one.
    details: np.ndarray = np.empty(0, np.float64)  # The records, end to end.

    def child_counts(self) -> np.ndarray:
        counts = (self.link >= 0) * np.int32(2)  # 2 at a split, and 0 at a leaf.
        if len(self.details):
            multiway = np.flatnonzero(self.rule & nodes.KIND == nodes.MULTIWAY)
            counts[multiway] = self.details[self.detail[multiway] + 1]
        return counts

    def sends_missing_left(self) -> np.ndarray:
        return (self.link >= 0) & (self.rule & nodes.MISSING_RIGHT == 0)

    def _surrogates(self) -> Iterator[np.ndarray]:
        """Yield where the surrogates start in `details`: all nodes' first, then their second, and so on."""
        details = self.details
        with_surrogates = np.flatnonzero(self.rule & nodes.SURROGATES)
        records = self.detail[with_surrogates]
        item_length = np.where(self.rule[with_surrogates] & nodes.KIND == nodes.OBLIQUE, nodes.TERM, 1)
        start = records + nodes.HEADER + item_length * details[records + 1]  # Of each record's next surrogate.
        end = records + details[records]
        while (has_more := start < end).any():
            start = start[has_more].astype(np.int64)
            end = end[has_more]
            yield start
            start = start + nodes.SURROGATE_HEADER + self._n_surrogate_codes(start)

    def _n_surrogate_codes(self, start: np.ndarray) -> np.ndarray:
        return self.details[start + 4] + self.details[start + 5]  # n_left + n_right

    def surrogate_cuts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the features and thresholds of the surrogates that are cuts, in the order of `_surrogates`."""
        for start in self._surrogates():
            cuts = start[self._n_surrogate_codes(start) == 0]
            yield self.details[cuts].astype(np.int32), self.details[cuts + 1]

    def oblique_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the node of every oblique term, and the terms as rows of (feature, category, weight, centre)."""
        oblique = np.flatnonzero(self.rule & nodes.KIND == nodes.OBLIQUE)
        records = self.detail[oblique]
        n_terms = self.details[records + 1].astype(np.int64)
        terms = self.details[concatenated_ranges(records + nodes.HEADER, nodes.TERM * n_terms)]
        return oblique.repeat(n_terms), terms.reshape(-1, nodes.TERM)

    def tested_features(self) -> set[int]:
        """The features that any test reads, with those of oblique terms and surrogates."""
        tested = [self.feature[self.link >= 0]]
        if np.bitwise_or.reduce(self.rule) & (nodes.SURROGATES | nodes.MULTIWAY):  # An oblique test has that bit too.
            _, terms = self.oblique_terms()
            tested.append(terms[:, 0])
            tested += [self.details[start] for start in self._surrogates()]
        return set(np.bincount(np.concatenate(tested).astype(np.intp)).nonzero()[0].tolist())

    def test(self, node: int) -> NodeTest:
        """Read a split's test out of the arrays."""
        rule = int(self.rule[node])
        kind = rule & nodes.KIND
        n_items = 0  # The record's number of categories, children or terms.
        record = []  # Without its header.
        if rule & (nodes.KIND | nodes.SURROGATES):
            start = self.detail[node]
            n_items = int(self.details[start + 1])
            record = self.details[start + nodes.HEADER : start + int(self.details[start])].tolist()

        body = []
        categories: tuple[int, ...] = ()
        if kind == nodes.SUBSET:
            body = record[:n_items]
            categories = tuple(map(int, body))
        elif kind == nodes.MULTIWAY:
            categories = tuple(range(n_items))
        elif kind == nodes.OBLIQUE:
            body = record[: n_items * nodes.TERM]

        first_child = int(self.link[node])
        n_children = n_items if kind == nodes.MULTIWAY else 2
        missing_side = 1 if rule & nodes.MISSING_RIGHT else 0
        return NodeTest(
            kind=_KINDS[kind],
            column=int(self.feature[node]),
            threshold=float(self.threshold[node]),
            children=range(first_child, first_child + n_children),
            categories=categories,
            terms=_read_terms(body) if kind == nodes.OBLIQUE else (),
            surrogates=_read_surrogates(record[len(body) :]),
            missing_branch=None if rule & nodes.SHARED else missing_side,
            missing_seen=bool(rule & nodes.MISSING_SEEN),
        )

    def renumbered(self, collapse: np.ndarray | None = None) -> tuple["Splits", np.ndarray]:
        """Return these splits in depth-first order, and each new node's old number.

        The nodes in the mask `collapse` become leaves, and lose their subtrees. Leaves are indexed in node order.
        """
        n_children = self.child_counts()
        if collapse is not None:
            n_children[collapse] = 0
        order, stack, links = np.empty((3, len(n_children)), np.int32)
        topology = Topology(first_child=self.link, n_children=n_children, result=order, stack=stack, links=links)
        list_depth_first(topology)
        old_nodes = order[: topology.count]
        link = links[: topology.count].copy()

        splits = Splits(self.feature.take(old_nodes), self.threshold.take(old_nodes), link, self.rule.take(old_nodes))
        is_leaf = link < 0
        splits.feature[is_leaf] = nodes.UNDEFINED
        splits.threshold[is_leaf] = nodes.UNDEFINED
        splits.rule[is_leaf] = 0
        if len(self.details) and has_record(splits.rule).any():
            splits = splits._replace(detail=self.detail[old_nodes], details=self.details).with_own_records()
        return splits, old_nodes

    def with_own_records(self) -> "Splits":
        """Return these splits with new `details`, which hold one record for each test that needs one, and no others."""
        needs_record = has_record(self.rule)
        old_starts = self.detail[needs_record]
        lengths = self.details[old_starts].astype(np.int64)
        detail = np.zeros(len(self.link), np.int32)
        detail[needs_record] = np.cumsum(lengths) - lengths
        return self._replace(detail=detail, details=self.details[concatenated_ranges(old_starts, lengths)])
