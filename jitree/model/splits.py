"""A tree's structure and tests as flat arrays (the format is in kernels/nodes.py), and one test as a Python value."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jitree.kernels import nodes
from jitree.kernels.structure import Family, list_depth_first


class Term(NamedTuple):
    column: int
    category: int  # -1 for a column's own value
    weight: float
    centre: float


class Surrogate(NamedTuple):
    column: int
    threshold: float
    flipped: bool
    agreement: float
    left: tuple[int, ...]
    right: tuple[int, ...]


@dataclass(frozen=True)
class NodeTest:
    kind: int  # nodes.CUT, SUBSET, MULTIWAY or OBLIQUE
    column: int
    threshold: float
    children: range
    categories: tuple[int, ...]  # those that a SUBSET sends left
    terms: tuple[Term, ...]
    surrogates: tuple[Surrogate, ...]
    missing_branch: int | None  # after any surrogates; None when a missing value is shared among all branches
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
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


class Splits(NamedTuple):
    feature: np.ndarray  # int32
    threshold: np.ndarray  # float64
    link: np.ndarray  # int32
    rule: np.ndarray  # uint8
    detail: np.ndarray = np.empty(0, np.int32)
    details: np.ndarray = np.empty(0, np.float64)

    def child_counts(self) -> np.ndarray:
        counts = np.where(self.link >= 0, 2, 0).astype(np.int32)
        multiway = np.flatnonzero(self.rule & nodes.KIND == nodes.MULTIWAY)
        counts[multiway] = self.details[self.detail[multiway] + 1]
        return counts

    def has_record(self) -> np.ndarray:
        return self.rule & (nodes.KIND | nodes.SURROGATES) != 0

    def test(self, node: int) -> NodeTest:
        rule, first = int(self.rule[node]), int(self.link[node])
        kind, size, rest = rule & nodes.KIND, 0, []
        if rule & (nodes.KIND | nodes.SURROGATES):
            start = self.detail[node]
            size = int(self.details[start + 1])
            rest = self.details[start + nodes.HEADER : start + int(self.details[start])].tolist()
        body = rest[: size * {nodes.SUBSET: 1, nodes.OBLIQUE: nodes.TERM}.get(kind, 0)]
        terms = np.reshape(body, (-1, nodes.TERM)).tolist() if kind == nodes.OBLIQUE else []
        return NodeTest(
            kind=kind,
            column=int(self.feature[node]),
            threshold=float(self.threshold[node]),
            children=range(first, first + (size if kind == nodes.MULTIWAY else 2)),
            categories=tuple(map(int, body)) if kind == nodes.SUBSET else (),
            terms=tuple(Term(int(column), int(category), *numbers) for column, category, *numbers in terms),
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
        family = Family(first_child=self.link, n_children=n_children)
        family.result, family.stack = np.empty_like(n_children), np.empty_like(n_children)
        list_depth_first(family)
        old = family.result[: family.count]
        new = np.empty_like(self.link)
        new[old] = np.arange(len(old))

        leaf = n_children[old] == 0
        splits = Splits(self.feature[old], self.threshold[old], ~(np.cumsum(leaf, dtype=np.int32) - 1), self.rule[old])
        splits.link[~leaf] = new[self.link[old[~leaf]]]
        splits.feature[leaf], splits.threshold[leaf], splits.rule[leaf] = nodes.UNDEFINED, nodes.UNDEFINED, 0
        recorded = splits.has_record()
        if recorded.any():
            starts = self.detail[old[recorded]]
            lengths = self.details[starts].astype(np.int64)
            detail = np.zeros(len(old), np.int32)
            detail[recorded] = np.cumsum(lengths) - lengths
            splits = splits._replace(detail=detail, details=self.details[runs(starts, lengths)])
        return splits, old
