"""Trees, and the sums of their answers, as SQL expressions."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from jitree.export.sql.conditions import Conditions, Reachable
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.words import GROUP, double, total
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree


def _outcomes(tree: FlatTree, answers: np.ndarray) -> tuple[list[int], list[Any]]:
    """How many CASEs deep each node's subtree nests, and its answer if all its leaves agree (the depth is then 0).

    Only the shallower children open a new CASE, while the deepest continues its parent's list of WHENs. A tree then
    needs 2**k leaves to nest k deep, however deep it is itself.
    """
    link = tree.splits.link.tolist()
    counts = tree.splits.child_counts().tolist()
    agreed = answers.tolist()
    nesting = [0] * tree.node_count
    for node in reversed(range(tree.node_count)):
        if (first := link[node]) < 0:
            continue
        children = slice(first, first + counts[node])
        *_, less, more = sorted([0, *nesting[children]])
        if more == 0 and len(set(agreed[children])) == 1:
            agreed[node] = agreed[first]
        else:
            nesting[node] = max(more, less + 1)
    return nesting, agreed


def _factor(takes: str, missing: str, weight: str) -> str:
    """The weight if the value is missing, else 1. A row either takes the branch or lacks the value: ask the shorter."""
    ways = f"CASE WHEN {missing} THEN {weight} ELSE 1e0 END", f"CASE WHEN {takes} THEN 1e0 ELSE {weight} END"
    return min(ways, key=len)


class Expressions:
    def __init__(self, model: FittedModel, dialect: Dialect) -> None:
        self._model = model
        self._dialect = dialect
        self._conditions = Conditions(model.features, dialect)
        self._is_missing = cache(self._conditions.is_missing)
        self._double = cache(partial(double, dialect=dialect))

    def cases(self, tree: FlatTree, answers: np.ndarray, literal: Callable[[Any], str]) -> str:
        """The answer of the leaf at which a row ends. One that would be shared out follows the heaviest branch."""
        nesting, agreed = _outcomes(tree, answers)

        def written(node: int, reachable: Reachable, indent: str) -> str:
            lines = []
            while nesting[node]:
                test = tree.splits.test(node)
                children = test.children
                default = test.missing_branch
                if default is None:
                    default = int(tree.weighted_n_node_samples[children].argmax())
                branches = self._conditions.branches(test, default, reachable)
                *opened, last = sorted(range(len(children)), key=lambda s: (nesting[children[s]], s == default))
                for side in opened:
                    inner = written(children[side], branches[side].reachable, indent + "  ")
                    lines.append(f"{indent}  WHEN {branches[side].condition} THEN {inner}\n")
                node = children[last]
                reachable = branches[last].reachable
            answer = literal(agreed[node])
            return f"CASE\n{''.join(lines)}{indent}  ELSE {answer} END" if lines else answer

        return written(0, {}, "  ")

    def sums(self, output: int) -> list[str]:
        """The sum of the leaves for each class, or for the one prediction, or for each margin."""
        return [each for part in self._model.ensemble.parts for each in self._sums(part, output)]

    def _sums(self, part: Ensemble, output: int) -> list[str]:
        terms: list[list[str]] = [[] for _ in range(part.trees[0].n_classes[output])]
        inner_depth = 0
        for tree in part.trees:
            inner_depth = max(inner_depth, self._product_depth(tree))
            for own, values in zip(terms, part.answers_of(tree)[:, output].T, strict=False):
                own += self._mixture(tree, values) if tree.shares_rows else [self.cases(tree, values, self._double)]
        longest = self._dialect.deepest - max(inner_depth, self._conditions.longest_sum)
        if self._model.has_margins and len(part.trees) > 100:  # DuckDB plans a chain in the square of its length
            longest = min(longest, GROUP)
        return [total(own or [self._double(0.0)], longest, "\n  + ") for own in terms]

    def _product_depth(self, tree: FlatTree) -> int:
        """A row's share of a leaf is multiplied and divided at each level."""
        if not tree.shares_rows:
            return 0
        if tree.max_depth > (limit := (self._dialect.deepest - GROUP) // 2):
            raise ValueError(
                f"An ID3 or C4.5 tree {tree.max_depth:,} deep is too deep for {self._dialect.title}; "
                f"set max_depth to at most {limit:,}."
            )
        return 2 * tree.max_depth

    def _mixture(self, tree: FlatTree, values: np.ndarray) -> Iterator[str]:
        """A term for each leaf of a tree that shares out rows with missing values: the row's share times its value.

        The products and their order are the scorer's, so that classes tie in SQL just when they tie there.
        """
        if self._model.ensemble.votes:
            raise ValueError("SQL export does not support voting='hard' over trees that share out missing values.")
        weight = tree.weighted_n_node_samples
        pending: list[tuple[int, list[str], str]] = [(0, [], "1e0")]
        while pending:
            node, path, share = pending.pop()
            if tree.feature[node] < 0:
                if values[node]:
                    yield f"CASE WHEN {' AND '.join(path)} THEN {share} * {self._double(values[node])} ELSE 0e0 END"
                continue
            test = tree.splits.test(node)
            if test.missing_branch is not None:
                raise ValueError("SQL export does not support a tree that shares out rows at only some tests.")
            missing = self._is_missing(test.column)
            whole = np.cumsum(weight[test.children])[-1]
            for branch, child in enumerate(test.children):
                takes = self._conditions.takes(test, branch)
                times, over = (_factor(takes, missing, self._double(each)) for each in (weight[child], whole))
                pending.append((child, [*path, f"({takes} OR {missing})"], f"{share} * {times} / {over}"))
