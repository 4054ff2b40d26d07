"""Listing and scoring the candidate splits of one feature at one node, for a split table."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.criteria import ENTROPY, GINI, Criterion
from jitree.data.column import Column
from jitree.explain.split_losses import LossFromRows, LossFromSums, safe_ratio, weighted_entropy
from jitree.model.conditions import Condition
from jitree.model.phrases import phrase_for

_TIE_TOLERANCE = 1e-12  # Losses are tied if they differ by no more than this share of the node's loss.


class SplitMethod(NamedTuple):
    criterion: Criterion
    categorical_split: str  # "subset", "one_vs_rest" or "multiway".
    # Whether a split is scored only on the rows that have a value. If not, the other rows join the better side.
    known_only: bool

    @property
    def score_names(self) -> list[str]:
        """The names of the scores that the textbooks give for this criterion."""
        if self.criterion is ENTROPY:
            return ["gain", "split_information", "gain_ratio"]
        return ["gini_index"] if self.criterion is GINI else ["loss"]


class _CandidateSplits(NamedTuple):
    """Some splits of one feature. The arrays have an entry for each."""

    left_groups: Callable[[int], np.ndarray]  # A split's groups on the left. There may be thousands, so it is lazy.
    loss: np.ndarray  # The total over the branches.
    branch_weights: np.ndarray  # The weight of the rows that have a value, shaped (splits, branches).
    missing_left: np.ndarray  # Whether the rows with a missing value go left.


class FeatureSplits:
    """The splits of one feature, which has the values `x` in a node's rows.

    The rows with each distinct value form a *group*, and groups are numbered in the order of their values. The rows
    with a missing value form one more group, which is the last, and may be empty.
    """

    def __init__(self, column: Column, x: np.ndarray, y: np.ndarray, weight: np.ndarray, method: SplitMethod) -> None:
        self._column = column
        self._method = method
        is_known = ~np.isnan(x)
        self._values = np.unique(x[is_known])
        self._n_values = len(self._values)
        self._missing_group = self._n_values
        self._all_groups = np.arange(self._n_values + 1)
        group = np.searchsorted(self._values, x)  # NaN sorts last.
        self._group_weights = np.bincount(group, weight, len(self._all_groups))
        self._known_weight = self._group_weights[:-1].sum()
        # Whether there are rows with a missing value that a split must send to one side.
        self._routes_missing = not (method.known_only or is_known.all())
        self._node_loss = self._new_losses(group, y, weight).of(self._all_groups)
        scored_weight = weight if self._routes_missing else np.where(is_known, weight, 0.0)
        self._losses = self._new_losses(group, y, scored_weight)

    def _new_losses(self, group: np.ndarray, y: np.ndarray, weight: np.ndarray) -> LossFromSums | LossFromRows:
        n_groups = len(self._all_groups)
        if self._method.criterion.centre == "median":
            return LossFromRows(group, n_groups, y, weight)
        return LossFromSums(self._method.criterion, group, n_groups, y, weight)

    # Listing the candidates.

    def _binary_splits(
        self, left_groups: Callable[[int], np.ndarray], left_weights: np.ndarray, losses: Callable[[bool], np.ndarray]
    ) -> _CandidateSplits:
        """Send the missing values to each split's better side, or right in a tie.

        `losses(missing_left)` gives the splits' losses with the missing values on the left or on the right.
        """
        right_weights = np.maximum(self._known_weight - left_weights, 0.0)
        branch_weights = np.column_stack([left_weights, right_weights])
        loss_if_right = losses(False)
        if not self._routes_missing:
            return _CandidateSplits(left_groups, loss_if_right, branch_weights, np.zeros(len(branch_weights), bool))
        loss_if_left = losses(True)
        missing_left = loss_if_left < loss_if_right - _TIE_TOLERANCE * self._node_loss
        loss = np.where(missing_left, loss_if_left, loss_if_right)
        return _CandidateSplits(left_groups, loss, branch_weights, missing_left)

    def _cuts(self, order: np.ndarray) -> _CandidateSplits:
        """List a cut after each group in `order`. One after the last only serves to set the missing values apart."""
        n_cuts = self._n_values if self._routes_missing else self._n_values - 1

        def left_groups(cut: int) -> np.ndarray:
            return np.sort(order[: cut + 1])

        def losses(missing_left: bool) -> np.ndarray:
            groups = np.append(self._missing_group, order) if missing_left else np.append(order, self._missing_group)
            prefix_losses = self._losses.of_prefixes(groups)
            suffix_losses = self._losses.of_prefixes(groups[::-1])[::-1]
            cut_losses = prefix_losses[:-1] + suffix_losses[1:]
            if missing_left:
                # Skip the cut after the missing group itself. The last cut leaves the right empty, so it is ruled out.
                cut_losses = np.append(cut_losses[1:], np.inf)
            return cut_losses[:n_cuts]

        left_weights = np.cumsum(self._group_weights[order])[:n_cuts]
        return self._binary_splits(left_groups, left_weights, losses)

    def _subsets(self, most_categories: int) -> _CandidateSplits:
        """List each way to set apart at most this many categories, without mirror images."""
        n_values = self._n_values
        subsets: list[tuple[int, ...]] = []
        for size in range(1, min(most_categories, n_values // 2) + 1):
            for subset in combinations(range(n_values), size):
                if 2 * size < n_values or subset[0] == 0:  # Of two equal halves, the one with group 0 goes left.
                    subsets.append(subset)
        if self._routes_missing and n_values <= most_categories:
            subsets.append(tuple(range(n_values)))  # This sets every category against the missing values.

        def left_groups(split: int) -> np.ndarray:
            return np.array(subsets[split])

        def is_left(missing_left: bool) -> sparse.csr_array:
            """Return a 0/1 matrix, shaped (splits, groups), that marks the groups on the left."""
            rows = [(*subset, self._missing_group) for subset in subsets] if missing_left else subsets
            starts = np.cumsum([0, *map(len, rows)])
            return sparse.csr_array((np.ones(starts[-1]), np.concatenate(rows), starts), (len(rows), n_values + 1))

        def losses(missing_left: bool) -> np.ndarray:
            return self._losses.of_partitions(is_left(missing_left))

        return self._binary_splits(left_groups, is_left(False) @ self._group_weights, losses)

    def _one_split(self, loss: np.ndarray, branch_weights: np.ndarray) -> _CandidateSplits:
        """List a lone split that has no left and right. All the categories count as being on its left."""
        return _CandidateSplits(lambda _: np.arange(self._n_values), loss, branch_weights[None], np.zeros(1, bool))

    def _candidates(self) -> _CandidateSplits | None:
        """List the splits that the method tries, or return None if the feature cannot split these rows."""
        fewest_values = 1 if self._routes_missing else 2
        if self._n_values < fewest_values:
            return None
        if self._column.kind != "category":
            return self._cuts(np.arange(self._n_values))
        style = self._method.categorical_split
        if style == "multiway":
            assert isinstance(self._losses, LossFromSums)
            loss = weighted_entropy(self._losses.sums).sum(keepdims=True)
            return self._one_split(loss, self._group_weights[:-1])
        if style == "one_vs_rest":
            return self._subsets(1)
        if self._n_values <= self._losses.most_exhaustive_categories:
            return self._subsets(self._n_values)
        return self._cuts(np.argsort(self._losses.sort_keys()[:-1], kind="stable"))

    # Describing them.

    def _in_user_values(self, splits: _CandidateSplits, index: int) -> Any:
        """Describe a split by its threshold, its category, its tuple of categories, or the words for its left side."""
        if self._column.kind == "category":
            names = tuple(map(self._column.decode, self._values[splits.left_groups(index)]))
            is_one_vs_rest = len(names) == 1 and self._method.categorical_split == "one_vs_rest"
            return names[0] if is_one_vs_rest else names
        if index == self._n_values - 1:  # This cut sets the missing values apart from all the others.
            return np.inf
        low, high = self._values[index : index + 2].tolist()
        middle = low / 2 + high / 2
        # The middle of adjacent or infinite values may fail to separate them.
        threshold = middle if low <= middle < high else low
        return phrase_for(self._column, Condition(high=threshold)) or self._column.decode(threshold)

    def _scores(self, splits: _CandidateSplits) -> np.ndarray:
        """Return the splits' scores, shaped (splits, `score_names`)."""
        criterion = self._method.criterion
        total_weight = self._group_weights.sum()
        missing_weight = self._group_weights[-1]
        loss_drop = np.maximum(self._losses.of(self._all_groups) - splits.loss, 0.0)
        if criterion is not ENTROPY:
            # If only the rows with a value were scored, their drop in loss comes off the loss of the whole node.
            skips_missing = missing_weight and not self._routes_missing
            loss = self._node_loss - loss_drop if skips_missing else splits.loss
            return loss[:, None] / total_weight if criterion is GINI else loss[:, None]

        # In the split information, missing values that go to neither side count as one more branch, as in C4.5.
        n_splits = len(loss_drop)
        branch_weights = np.column_stack([splits.branch_weights, np.zeros(n_splits)])
        missing_branch = np.where(splits.missing_left, 0, 1) if self._routes_missing else -1
        branch_weights[np.arange(n_splits), missing_branch] += missing_weight
        information = weighted_entropy(branch_weights)
        gain_ratio = safe_ratio(loss_drop, information)
        return np.column_stack([loss_drop / total_weight, information / total_weight, gain_ratio])

    def _missing_side(self, splits: _CandidateSplits, index: int) -> str | None:
        if not self._routes_missing:
            return None
        return "left" if splits.missing_left[index] else "right"

    def table_lines(self, every_candidate: bool) -> Iterator[list[Any]]:
        """Yield [split, *scores, the side of the missing values] for every candidate, or for the first of the best.

        If there is no candidate, the line for the best has no split, and has the scores of the unsplit node.
        """
        splits = self._candidates()
        if splits is None:
            if not every_candidate:
                loss = np.array([self._losses.of(self._all_groups)])
                unsplit = self._one_split(loss, np.array([self._known_weight, 0.0]))
                yield [None, *self._scores(unsplit)[0], None]
            return
        scores = self._scores(splits)
        is_best = splits.loss <= splits.loss.min() + _TIE_TOLERANCE * self._node_loss
        listed = range(len(scores)) if every_candidate else [int(is_best.argmax())]
        for index in listed:
            yield [self._in_user_values(splits, index), *scores[index], self._missing_side(splits, index)]
