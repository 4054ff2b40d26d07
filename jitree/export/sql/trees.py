"""Writes trees as CASE expressions, and the sums of their leaves' values.

Engines limit how deeply expressions nest. So only the shallower children of a split open a CASE of their own, while the
deepest child continues its parent's list of WHENs. The nesting is then the tree's Strahler number: it takes 2**k leaves
to nest k deep, however deep the tree itself is. Where even that is too deep, a subtree's WHENs join its parent's list,
each with the conditions for reaching it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from jitree.export.sql.conditions import Conditions, Reachable
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.layers import Layers
from jitree.export.sql.words import GROUP_SIZE, double, sum_of
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree

# DuckDB takes quadratic time to plan a flat sum, so more boosted trees than this are added in groups.
_MAX_FLAT_BOOSTED_TREES = 100


def _nesting_and_values(tree: FlatTree, node_values: np.ndarray) -> tuple[list[int], list[Any]]:
    """Return how many CASEs deep each node's subtree nests, and the value of each subtree whose nesting is 0.

    A subtree needs no CASE if all its leaves have the same value.
    """
    first_children = tree.splits.link.tolist()
    child_counts = tree.splits.child_counts().tolist()
    values = node_values.tolist()
    nesting = [0] * tree.node_count
    for node in reversed(range(tree.node_count)):
        first_child = first_children[node]
        if first_child < 0:
            continue
        children = slice(first_child, first_child + child_counts[node])
        *_, second_deepest, deepest = sorted([0, *nesting[children]])
        if deepest == 0 and len(set(values[children])) == 1:
            values[node] = values[first_child]
        else:
            nesting[node] = max(deepest, second_deepest + 1)
    return nesting, values


def _weight_if_missing(takes: str, is_missing: str, weight: str) -> str:
    """Write a factor that is `weight` if the tested value is missing, and otherwise 1.

    It applies only to rows that either take the branch or lack the value, so the shorter of those conditions will do.
    """
    by_missing = f"CASE WHEN {is_missing} THEN {weight} ELSE 1e0 END"
    by_branch = f"CASE WHEN {takes} THEN 1e0 ELSE {weight} END"
    return min(by_missing, by_branch, key=len)


class TreeExpressions:
    """Writes the expressions for one model's trees."""

    def __init__(self, model: FittedModel, names: Sequence[str], dialect: Dialect, layers: Layers) -> None:
        self._model = model
        self._dialect = dialect
        self._conditions = Conditions(model, names, dialect, layers)
        self._is_missing = cache(self._conditions.is_missing)
        self._double = cache(partial(double, dialect=dialect))

    def leaf_value(self, tree: FlatTree, node_values: np.ndarray, literal: Callable[[Any], str]) -> str:
        """Write an expression for the entry of `node_values` at the row's leaf, as `literal` spells it.

        A row that ID3 or C4.5 would share among branches follows the heaviest.
        """
        nesting, values = _nesting_and_values(tree, node_values)

        def subtree(node: int, reachable: Reachable, depth: int) -> str:
            lines, otherwise = whens(node, reachable, depth, "")
            return f"CASE\n{''.join(lines)}{'  ' * depth}  ELSE {otherwise} END" if lines else otherwise

        def whens(node: int, reachable: Reachable, depth: int, prefix: str) -> tuple[list[str], str]:
            """Return the WHENs of a CASE at this depth, with a prefix to each condition, and its ELSE's value."""
            lines: list[str] = []
            while nesting[node]:
                test = tree.splits.test(node)
                children = test.children
                default = test.missing_branch
                if default is None:
                    default = int(tree.weighted_n_node_samples[children].argmax())
                routes = self._conditions.routes(test, default, reachable)
                # The child that continues this list needs no condition. In a tie that is the default, whose is longest.
                sides = sorted(range(len(children)), key=lambda side: (nesting[children[side]], side == default))
                *nested_sides, continuing_side = sides
                for side in nested_sides:
                    condition = prefix + routes[side].condition
                    if depth < self._dialect.max_cases:
                        inner = subtree(children[side], routes[side].reachable, depth + 1)
                    else:
                        inner_lines, inner = whens(children[side], routes[side].reachable, depth, f"{condition} AND ")
                        lines += inner_lines
                    lines.append(f"{'  ' * depth}  WHEN {condition} THEN {inner}\n")
                node = children[continuing_side]
                reachable = routes[continuing_side].reachable
            return lines, literal(values[node])

        return subtree(0, {}, 1)

    def sums(self, output: int) -> list[str]:
        """Write one output's sums over the trees: one for each class or margin, or a regressor's only one."""
        sums = [total for part in self._model.ensemble.parts for total in self._sums_of_part(part, output)]
        if self._model.offset is None:
            return sums
        offset = self._conditions.finite(self._model.offset.feature)
        return [f"({total}) + {offset}" for total in sums]

    def _sums_of_part(self, part: Ensemble, output: int) -> list[str]:
        n_classes = part.trees[0].n_classes[output]
        # The sums are those of this output's classes, or else of the margins, which are all a boosted tree's outputs.
        summed = np.s_[:, :, 0] if self._model.has_margins else np.s_[:, output, :n_classes]
        n_sums = part.shape[0] if self._model.has_margins else n_classes
        terms_by_sum: list[list[str]] = [[] for _ in range(n_sums)]
        term_nesting = 0
        for tree in part.trees:
            term_nesting = max(term_nesting, self._product_nesting(tree))
            values_by_sum = part.answers_of(tree)[summed].T
            for terms, node_values in zip(terms_by_sum, values_by_sum, strict=True):
                if tree.shares_rows:
                    terms += self._shared_row_terms(tree, node_values)
                else:
                    terms.append(self.leaf_value(tree, node_values, self._double))

        max_length = self._dialect.max_nesting - max(term_nesting, self._conditions.longest_sum)
        if self._model.has_margins and len(part.trees) > _MAX_FLAT_BOOSTED_TREES:
            max_length = min(max_length, GROUP_SIZE)
        return [sum_of(terms or [self._double(0.0)], max_length, "\n  + ") for terms in terms_by_sum]

    def _product_nesting(self, tree: FlatTree) -> int:
        """Return how deep `_shared_row_terms` nests, with a multiplication and a division for each level."""
        if not tree.shares_rows:
            return 0
        limit = (self._dialect.max_nesting - GROUP_SIZE) // 2
        if tree.max_depth > limit:
            raise ValueError(
                f"An ID3 or C4.5 tree {tree.max_depth:,} deep is too deep for {self._dialect.title}; "
                f"set max_depth to at most {limit:,}."
            )
        return 2 * tree.max_depth

    def _shared_row_terms(self, tree: FlatTree, node_values: np.ndarray) -> Iterator[str]:
        """Write a tree that shares a row with a missing value among branches, as ID3 and C4.5 do.

        Each leaf whose value is not 0 gives a term: the row's share of that leaf times the value. The products and
        their order are the scorer's, so that classes tie in SQL exactly when they tie there.
        """
        if self._model.ensemble.votes:
            raise ValueError("SQL export does not support voting='hard' over trees that share out missing values.")
        weights = tree.weighted_n_node_samples
        # Each entry is a node, the conditions for any of a row to reach it, and the share of the row that then does.
        stack: list[tuple[int, list[str], str]] = [(0, [], "1e0")]
        while stack:
            node, conditions, share = stack.pop()
            if tree.feature[node] < 0:
                if node_values[node]:
                    value = self._double(node_values[node])
                    yield f"CASE WHEN {' AND '.join(conditions)} THEN {share} * {value} ELSE 0e0 END"
                continue
            test = tree.splits.test(node)
            if test.missing_branch is not None:
                raise ValueError("SQL export does not support a tree that shares out rows at only some tests.")
            is_missing = self._is_missing(test.column)
            total_weight = np.cumsum(weights[test.children])[-1]  # Unlike `sum`, this adds in order.
            for side, child in enumerate(test.children):
                takes = self._conditions.takes(test, side)
                numerator = _weight_if_missing(takes, is_missing, self._double(weights[child]))
                denominator = _weight_if_missing(takes, is_missing, self._double(total_weight))
                child_conditions = [*conditions, f"({takes} OR {is_missing})"]
                stack.append((child, child_conditions, f"{share} * {numerator} / {denominator}"))
