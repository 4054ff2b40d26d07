"""A fitted tree in its user's terms. The text, rules, DOT and picture exports all walk this one description."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jitree._cached import cached_property
from jitree.criteria import RegressionCriterion
from jitree.data.column import Column
from jitree.export.branches import FORMULA, Branch, BranchWriter, Path
from jitree.export.conditions import Wording
from jitree.export.names import class_labels, column_labels, output_labels
from jitree.model.digits import with_enough_digits
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.phrases import phrased_schema, subject_of

MAX_CLASSES_SHOWN = 12  # A bar, a tooltip or a legend shows at most this many classes.


@dataclass(frozen=True)
class Visit:
    """One node, as `Description.walk` reaches it."""

    node: int
    depth: int
    parent: int  # -1 at the root.
    incoming: Branch | None  # The branch from its parent; None at the root.
    path: Path
    branches: Sequence[Branch] = ()  # The branches to its children. There are none at a leaf, or where the walk stops.


def encode_one(model: FittedModel, row: Any, what: str) -> np.ndarray:
    """Encode a dict, Series, 1-D array or one-row table as a dense table of inputs with one row.

    `what` names the argument in the error for a table of several rows.
    """
    shape: Sequence[int] = getattr(row, "shape", ())
    if len(shape) != 2:
        return model.schema.encode_row(row)[None, :]
    if shape[0] != 1:
        raise ValueError(f"{what} takes one row; got {shape[0]:,}.")
    table: Any = model.encode_inputs(row)
    return table.toarray() if sparse.issparse(table) else table


def commonest_classes(shares: np.ndarray) -> list[int]:
    """Return the codes of up to `MAX_CLASSES_SHOWN` classes that have a share, the largest first."""
    present = np.flatnonzero(shares > 0)
    largest_first = present[np.argsort(-shares[present], kind="stable")]
    return largest_first[:MAX_CLASSES_SHOWN].tolist()


def counted(count: int, singular: str, plural: str) -> str:
    """Write a count with its noun, as in "1 leaf" or "2,000 leaves"."""
    return f"{count:,} {singular if count == 1 else plural}"


class Description:
    """One tree of a model, with the names and the wording that an export shows it in.

    `feature_names`, `class_names` and `show_missing` are the user's arguments, as `export_text` documents them.
    """

    def __init__(
        self,
        model: FittedModel,
        wording: Wording,
        feature_names: Any = None,
        class_names: Any = None,
        show_missing: bool | None = None,
        tree_index: int = 0,
    ) -> None:
        self._model = model
        self._notes = model.notes.of_tree(tree_index)
        self.tree: FlatTree = model.trees[tree_index].view()
        self.is_weighted = model.notes.weighted
        self.wording = replace(wording, refine_threshold=self._refine_threshold)

        input_names = column_labels(model, feature_names)
        features = phrased_schema(model.features, input_names).columns
        names = list(map(subject_of, features, model.features.names(input_names)))
        self._feature_positions = {feature.name: position for position, feature in enumerate(features)}
        self._branch_writer = BranchWriter(self.tree, features, names, self.wording, show_missing)

        self.classes = class_labels(model, class_names)  # The classes' names for each output; empty for regression.
        self.outputs = output_labels(model, class_names)
        self.shows_output_names = bool(model.target.names) or len(self.outputs) > 1

    def _refine_threshold(self, feature: Column, threshold: float, text: str) -> str:
        """Add digits to a threshold's text, if it needs them to send the training rows where the tree does."""
        if self.wording.min_digits is None or feature is FORMULA:
            return text
        gap = self._notes.gap(self._feature_positions[feature.name], threshold)
        return with_enough_digits(text, threshold, gap, self.wording.min_digits)

    @property
    def weight_note(self) -> str:
        """The caption for a tree whose training rows differed in weight."""
        if self.classes:
            return "Shares are weighted by class or sample weights"
        return "Values are weighted by sample weights"

    @property
    def calibration_note(self) -> str:
        """The caption for a calibrated classifier. It is empty for any other model."""
        is_calibrated = self._model.calibration and self.classes
        return "Shares are of the training rows; the class follows the calibration" if is_calibrated else ""

    def walk(self, expands: Callable[[int, int], bool]) -> Iterator[Visit]:
        """Visit the nodes depth first, going below only the splits for which `expands(node, depth)` is true."""
        stack = [Visit(node=0, depth=0, parent=-1, incoming=None, path={})]
        while stack:
            visit = stack.pop()
            if self.is_leaf(visit.node) or not expands(visit.node, visit.depth):
                yield visit
                continue
            test = self.tree.splits.test(visit.node)
            branches = self._branch_writer.branches(test, visit.path)
            yield replace(visit, branches=branches)
            tested = branches[0].subject if branches[0].is_oblique else test.column
            for child, branch in zip(reversed(test.children), reversed(branches), strict=True):
                stack.append(Visit(child, visit.depth + 1, visit.node, branch, visit.path | {tested: branch}))

    def is_leaf(self, node: int) -> bool:
        return bool(self.tree.splits.link[node] < 0)

    def class_shares(self, node: int) -> list[np.ndarray]:
        """Return, for each output, each class's share of the node's training weight."""
        value = self.tree.value_at(node)
        return [value[output, : len(names)] for output, names in enumerate(self.classes)]

    def class_shares_text(self, node: int, scale: float, format_all: Callable[[np.ndarray], list[str]]) -> str:
        """Write the classes' shares times `scale` as a list for each output.

        A tree with very many classes gets a dict of the commonest in place of each list.
        """
        texts = []
        for names, shares in zip(self.classes, self.class_shares(node), strict=True):
            if not self.tree.sparse_statistics:
                texts.append(f"[{', '.join(format_all(shares * scale))}]")
                continue
            codes = commonest_classes(shares)
            amounts = format_all(shares[codes] * scale)
            entries = [f"{names[code]}: {amount}" for code, amount in zip(codes, amounts, strict=True)]
            n_more = np.count_nonzero(shares) - len(codes)
            if n_more:
                entries.append(f"… {n_more:,} more")
            texts.append("{" + ", ".join(entries) + "}")
        return " ".join(texts)

    def largest_steps(self, node: int, most: int = MAX_CLASSES_SHOWN) -> list[tuple[str, float]]:
        """Return the classes whose margins a node with vector leaves moves most, and their steps, the highest first."""
        steps = self.tree.value[node, :, 0]
        codes = np.argsort(-np.abs(steps), kind="stable")[:most].tolist()
        return [(self.outputs[code], float(steps[code])) for code in sorted(codes, key=lambda code: -steps[code])]

    def steps_text(self, node: int, format_number: Callable[[float], str]) -> str:
        """Write `largest_steps` as a dict."""
        entries = [f"{name}: {format_number(step)}" for name, step in self.largest_steps(node)]
        n_more = len(self.outputs) - len(entries)
        if n_more:
            entries.append(f"… {n_more:,} more")
        return "{" + ", ".join(entries) + "}"

    @cached_property
    def rises(self) -> np.ndarray:
        """With vector leaves, each node's positive steps, shaped (nodes, classes). The largest node's add up to 1."""
        rises = np.maximum(self.tree.value[:, :, 0], 0.0)
        return rises / (rises.sum(axis=1).max() or 1.0)

    @cached_property
    def predicted_codes(self) -> np.ndarray:
        """The code of the class that each node predicts, after any calibration, shaped (nodes, outputs)."""
        model = self._model
        if model.calibration and model.is_single:
            return model.classes_from(model.values_from(self.tree.value))
        return self.tree.predicted_classes

    def predicted_classes(self, node: int) -> list[str]:
        """Return the name of the class that the node predicts for each output."""
        return [names[self.predicted_codes[node, output]] for output, names in enumerate(self.classes)]

    def gain(self, node: int) -> float:
        """Return a split's impurity minus the weighted mean of its children's."""
        first_child, n_children = self.tree.children[node]
        children = slice(first_child, first_child + n_children)
        weights = self.tree.weighted_n_node_samples[children]
        impurity = self.tree.impurity
        with np.errstate(invalid="ignore"):
            mean_of_children = np.sum(weights / weights.sum() * impurity[children])
            return max(float(impurity[node] - mean_of_children), 0.0)

    @property
    def regression_criterion(self) -> RegressionCriterion:
        assert isinstance(self.tree.criterion, RegressionCriterion)
        return self.tree.criterion

    @property
    def spread_name(self) -> str:
        """What `spreads` measures: "sd", "mean error" or "deviance". It is empty for a boosted tree, which has none."""
        return self.regression_criterion.spread_name

    @cached_property
    def spreads(self) -> np.ndarray:
        """For each node of a regression tree, how far its training targets lie from its value."""
        return self.regression_criterion.spread(np.maximum(self.tree.impurity, 0.0))

    def n_levels_below(self, node: int) -> int:
        return self._subtree_sizes[0][node]

    def n_leaves_below(self, node: int) -> int:
        return self._subtree_sizes[1][node]

    @cached_property
    def _subtree_sizes(self) -> tuple[list[int], list[int]]:
        """The height of each node's subtree, and its number of leaves."""
        heights = [0] * self.tree.node_count
        n_leaves = (self.tree.splits.link < 0).astype(int).tolist()
        parents = self.tree.parents().tolist()
        for node in reversed(range(1, self.tree.node_count)):  # Children are numbered after their parents.
            parent = parents[node]
            heights[parent] = max(heights[parent], heights[node] + 1)
            n_leaves[parent] += n_leaves[node]
        return heights, n_leaves
