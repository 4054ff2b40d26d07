"""A fitted tree in its user's terms: the one description that text, rules and pictures read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree._cached import cached_property
from jitree.criteria import RegressionCriterion
from jitree.data.column import NANOSECONDS, Column
from jitree.export.conditions import Condition, Missing, Wording, category_name, readable
from jitree.export.names import class_labels, column_labels, output_labels
from jitree.model.digits import mended
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import NodeTest, Surrogate, Term

MOST_CLASSES = 12  # in a bar, a tooltip or a legend
_DAY = 86_400 * NANOSECONDS
_ANYTHING = Condition()
_FORMULA = Column("formula")


class Branch(NamedTuple):
    """The way from a split to one of its children."""

    subject: str  # a column's name, or an oblique test's formula
    relation: str  # "<= 3", "in {a, b}", "is missing"
    missing: str  # where missing values go, if that is worth saying: "or missing", "(if missing: …)"
    column: Column
    condition: Condition  # merged with all that the path asked of this subject before
    terms: Sequence[str] = ()  # the formula in pieces

    @property
    def test(self) -> str:
        return f"{self.subject} {self.relation}"

    @property
    def is_oblique(self) -> bool:
        return self.column is _FORMULA

    @property
    def label(self) -> str:
        """All but the subject."""
        return f"{self.relation} {self.missing}".rstrip()


Path = dict[int | str, Branch]  # the latest branch on each column or formula


@dataclass(frozen=True)
class Visit:
    node: int
    depth: int
    parent: int
    branch: Branch | None  # None at the root
    path: Path
    branches: Sequence[Branch]  # to its children; empty at a leaf, and where the walk stops


def encode_one(model: FittedModel, row: Any, what: str) -> np.ndarray:
    """A dict, Series, 1-D array or one-row table, as a dense encoded table of inputs, with one row."""
    shape: Sequence[int] = getattr(row, "shape", ())
    if len(shape) != 2:
        return model.schema.encode_row(row)[None, :]
    if shape[0] != 1:
        raise ValueError(f"{what} takes one row; got {shape[0]:,}.")
    table: Any = model.encode_inputs(row)
    return table.toarray() if sparse.issparse(table) else table


def commonest(shares: np.ndarray) -> list[int]:
    present = np.flatnonzero(shares > 0)
    return present[np.argsort(-shares[present], kind="stable")[:MOST_CLASSES]].tolist()


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


class Description:
    """`show_missing` says where missing values go at every split, at none, or (None) where training met some."""

    def __init__(
        self,
        model: FittedModel,
        wording: Wording,
        feature_names: Any = None,
        class_names: Any = None,
        show_missing: bool | None = None,
        index: int = 0,
    ) -> None:
        self.tree: FlatTree = model.trees[index].view()
        self._model = model
        self.columns = model.features.schema.columns
        self.names = model.features.names(column_labels(model, feature_names))
        self.classes = class_labels(model, class_names)
        self.outputs = output_labels(model)
        self.names_outputs = bool(model.target.names) or len(self.outputs) > 1
        self.wording = replace(wording, mend=self._mend)
        self.show_missing = show_missing
        self.is_weighted, self._notes = model.notes.weighted, model.notes.of_tree(index)
        self._positions = {column.name: position for position, column in enumerate(self.columns)}

    def _mend(self, column: Column, threshold: float, text: str) -> str:
        if self.wording.least_digits is None or column is _FORMULA:
            return text
        gap = self._notes.gap(self._positions[column.name], threshold)
        return mended(text, threshold, gap, self.wording.least_digits)

    @property
    def weight_note(self) -> str:
        """What a reader of the nodes' figures must know if the training rows differed in weight."""
        what = "Shares are weighted by class or sample" if self.classes else "Values are weighted by sample"
        return f"{what} weights"

    @property
    def calibration_note(self) -> str:
        is_calibrated = self._model.calibration and self.classes
        return "Shares are of the training rows; the class follows the calibration" if is_calibrated else ""

    def walk(self, opens: Callable[[int, int], bool] = lambda node, depth: True) -> Iterator[Visit]:
        """Nodes depth first, going below the splits for which `opens(node, depth)` holds."""
        pending = [Visit(0, 0, -1, None, {}, ())]
        while pending:
            visit = pending.pop()
            if self.is_leaf(visit.node) or not opens(visit.node, visit.depth):
                yield visit
                continue
            test = self.tree.splits.test(visit.node)
            branches = self.branches(test, visit.path)
            yield replace(visit, branches=branches)
            key = branches[0].subject if branches[0].is_oblique else test.column
            for child, branch in zip(reversed(test.children), reversed(branches), strict=True):
                pending.append(Visit(child, visit.depth + 1, visit.node, branch, visit.path | {key: branch}, ()))

    def is_leaf(self, node: int) -> bool:
        return bool(self.tree.splits.link[node] < 0)

    def shares(self, node: int) -> list[np.ndarray]:
        """The classes' shares, for each output."""
        value = self.tree.value_at(node)
        return [value[output, : len(names)] for output, names in enumerate(self.classes)]

    def by_class(self, node: int, scale: float, row: Callable[[np.ndarray], list[str]]) -> str:
        """A list of the classes' shares times `scale`, as `row` spells them. Of very many, only the commonest."""
        lists = []
        for names, shares in zip(self.classes, self.shares(node), strict=True):
            if not self.tree.sparse_statistics:
                lists.append(f"[{', '.join(row(shares * scale))}]")
                continue
            codes = commonest(shares)
            parts = [f"{names[code]}: {text}" for code, text in zip(codes, row(shares[codes] * scale), strict=True)]
            n_more = np.count_nonzero(shares) - len(codes)
            lists.append("{" + ", ".join(parts + [f"… {n_more:,} more"] * bool(n_more)) + "}")
        return " ".join(lists)

    @cached_property
    def codes(self) -> np.ndarray:
        """Of the classes that each node names, shaped (nodes, outputs)."""
        model = self._model
        if model.calibration and model.is_single:
            return model.classes_from(model.values_from(self.tree.value))
        return self.tree.winners

    def winners(self, node: int) -> list[str]:
        return [names[self.codes[node, output]] for output, names in enumerate(self.classes)]

    def gain(self, node: int) -> float:
        """A split's impurity less the weighted mean of its children's."""
        first, count = self.tree.children[node]
        tree = self.tree
        weights, impurities = (each[first : first + count] for each in (tree.weighted_n_node_samples, tree.impurity))
        with np.errstate(invalid="ignore"):
            return max(float(tree.impurity[node] - np.sum(weights / weights.sum() * impurities)), 0.0)

    @cached_property
    def spread(self) -> tuple[str, np.ndarray]:
        """How far a regression tree's targets lie from each node's value, and what that measure is called."""
        criterion = self.tree.criterion
        assert isinstance(criterion, RegressionCriterion)
        return criterion.spread_name, criterion.spread(np.maximum(self.tree.impurity, 0.0))

    @cached_property
    def below(self) -> tuple[list[int], list[int]]:
        """For each node, the levels and the leaves under it."""
        levels = [0] * self.tree.node_count
        leaves = (self.tree.splits.link < 0).astype(int).tolist()
        parents = self.tree.parents().tolist()
        for node in range(self.tree.node_count - 1, 0, -1):
            levels[parents[node]] = max(levels[parents[node]], levels[node] + 1)
            leaves[parents[node]] += leaves[node]
        return levels, leaves

    def branches(self, test: NodeTest, path: Path) -> list[Branch]:
        """A split's branches. Categories that the path has already ruled out go unmentioned."""
        if test.kind == "oblique":
            return self._oblique_branches(test)
        column = self.columns[test.column]
        before = path[test.column].condition if test.column in path else _ANYTHING
        asked = [replace(side, missing=_missing(test, index)) for index, side in enumerate(_sides(test))]
        merged = [before & side for side in asked]
        branches = []
        for index, condition in enumerate(merged):
            if test.kind == "multiway":
                relation = f"= {category_name(column, index)}"
            elif test.kind == "subset":
                relation = self.wording.relation(column, condition, merged[1 - index])
            else:
                relation = self.wording.relation(column, asked[index])
            silent = relation == "is missing" or before.missing == Missing.NO
            note = "" if silent else self._missing_note(test, index)
            branches.append(Branch(self.names[test.column], relation, note, column, condition))
        return branches

    def _mentions_missing(self, test: NodeTest) -> bool:
        return test.missing_seen or bool(test.surrogates) if self.show_missing is None else self.show_missing

    def _missing_note(self, test: NodeTest, index: int) -> str:
        if not self._mentions_missing(test):
            return ""
        if test.missing_branch is None:
            weights = self.tree.weighted_n_node_samples
            share = weights[test.children[index]] / weights[test.children.start : test.children.stop].sum()
            return f"(and {share:.0%} of missing)" if share else ""
        if test.surrogates:
            steps = [self._surrogate(surrogate, index) for surrogate in test.surrogates]
            return f"(if missing: {'; else '.join(steps + ['here'] * (index == test.missing_branch))})"
        return "or missing" if index == test.missing_branch else ""

    def _surrogate(self, surrogate: Surrogate, index: int) -> str:
        column = self.columns[surrogate.column]
        if surrogate.left or surrogate.right:
            # It passes on the categories that it does not list, so neither side is simply the rest.
            side = Condition(codes=frozenset((surrogate.left, surrogate.right)[index]), negated=False)
            relation = self.wording.relation(column, side) if side.codes else "in {}"
        else:
            relation = self.wording.relation(column, _cut(surrogate.threshold)[index ^ surrogate.flipped])
        return f"{self.names[surrogate.column]} {relation}"

    def _oblique_branches(self, test: NodeTest) -> list[Branch]:
        """The centres move to the right-hand side, by the weights as printed, so that rounding them costs little."""
        parts = []
        bound = test.threshold
        for term in test.terms:
            name, unit, centre = self._term(term)
            weight = float(f"{term.weight * unit:.{self.wording.weight_digits}g}")
            bound += weight * centre
            size = f"{abs(weight):.{self.wording.weight_digits}g} {self.wording.times} " * (abs(weight) != 1)
            parts.append(f"{'-' if weight < 0 else '+'} {size}{name}")
        parts[0] = parts[0][2:] if parts[0][0] == "+" else "-" + parts[0][2:]
        formula = " ".join(parts)
        wording = replace(self.wording, digits=lambda value: readable(value, 4))
        note = "(missing values count as average)" if self._mentions_missing(test) else ""
        return [
            Branch(formula, wording.relation(_FORMULA, side), note * (index == 0), _FORMULA, side, parts)
            for index, side in enumerate(_cut(bound))
        ]

    def _term(self, term: Term) -> tuple[str, float, float]:
        """What a term measures, the size of its unit as encoded, and its centre in that unit."""
        column = self.columns[term.column]
        name = self.names[term.column]
        if term.category is not None:
            return f"[{name} = {category_name(column, term.category)}]", 1.0, term.centre
        if column.kind == "datetime":
            midnight = -(column.origin * NANOSECONDS % _DAY)
            return f"days({name} - {column.format(midnight)})", _DAY, (term.centre - midnight) / _DAY
        if column.kind == "duration":
            return f"days({name})", _DAY, (term.centre + column.origin * NANOSECONDS) / _DAY
        return f"rank({name})" if column.kind == "ordered" else name, 1.0, term.centre


def _cut(threshold: float) -> list[Condition]:
    return [Condition(high=threshold), Condition(low=threshold)]


def _sides(test: NodeTest) -> list[Condition]:
    if test.kind == "multiway":
        return [Condition(codes=frozenset([code]), negated=False) for code in range(len(test.children))]
    if test.kind == "subset":
        left = Condition(codes=frozenset(test.categories), negated=False)
        return [left, left.opposite()]
    return _cut(test.threshold)


def _missing(test: NodeTest, index: int) -> Missing:
    if test.missing_branch is None:
        return Missing.SHARED
    if test.surrogates:
        return Missing.SURROGATE
    return Missing.YES if index == test.missing_branch else Missing.NO
