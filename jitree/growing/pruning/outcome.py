"""A pruned tree, with the record of its pruning that becomes an estimator's `pruning_log_` and `pruning_curve_`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.data.limits import examples
from jitree.data.schema import Schema
from jitree.kernels.tree import nodes
from jitree.model.conditions import Condition
from jitree.model.digits import with_enough_digits
from jitree.model.flat_tree import FlatTree
from jitree.model.notes import Notes
from jitree.model.phrases import Phrased, phrase_for, subject_of

_THRESHOLD_DIGITS = 15  # the significant digits with which a numeric column formats a threshold
_MAX_LISTED = 8  # the most categories or columns that the log lists for one test


class PruningLog(NamedTuple):
    """The decisions, in the order in which they were taken. Each array has an element for each decision."""

    grown: FlatTree  # the tree before pruning
    node: np.ndarray  # the split's number in that tree
    before: np.ndarray  # the score without the change that was considered
    after: np.ndarray  # the score with it
    pruned: np.ndarray  # whether the split's test was removed
    raised: np.ndarray | None = None  # whether its heaviest branch took its place


class PruningCurve(NamedTuple):
    """The trees that pruning passed through or considered. Each array has an element for each tree."""

    measure: str  # the name of the score
    leaves: np.ndarray
    score: np.ndarray
    chosen: int = -1  # the index of the tree that was kept
    alpha: np.ndarray | None = None  # only from cost-complexity pruning
    std_error: np.ndarray | None = None  # only from cross-validation


def _describe_test(tree: FlatTree, node: int, schema: Schema, notes: Notes) -> str:
    """Return a few words that identify a split's test. For a multiway test, they are the column's name."""
    kind = tree.splits.rule[node] & nodes.KIND
    feature = tree.feature[node]
    name = schema.names[feature]
    column = schema.columns[feature]
    if kind == nodes.CUT:
        threshold = float(tree.threshold[node])
        if isinstance(column, Phrased):
            return f"{column.subject} {phrase_for(column, Condition(high=threshold)) or 'is not missing'}"
        text = column.format(threshold)
        if column.kind == "number" and feature in notes.neighbours:
            # The printed number must not round past a training value that is next to the threshold.
            text = with_enough_digits(text, threshold, notes.gap(feature, threshold), _THRESHOLD_DIGITS)
        return f"{name} <= {text}"
    if kind == nodes.SUBSET:
        codes = tree.splits.test(node).categories
        if phrase := phrase_for(column, Condition(codes=frozenset(codes), negated=False)):
            return f"{subject_of(column, name)} {phrase}"
        return f"{name} in {{{examples(map(column.format, codes), _MAX_LISTED)}}}"
    if kind == nodes.OBLIQUE:
        distinct_names = dict.fromkeys(schema.names[term.column] for term in tree.splits.test(node).terms)
        return f"linear in {examples(distinct_names, _MAX_LISTED)}"
    return name


def _log_frame(
    node: np.ndarray, tests: list[str], before: np.ndarray, after: np.ndarray, pruned: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "node": node.astype(np.int64),
            "test": pd.array(tests, dtype=object),
            "before": before,
            "after": after,
            "pruned": pruned,
        }
    )


def empty_log() -> pd.DataFrame:
    """Return the `pruning_log_` of a tree that nothing has pruned."""
    return _log_frame(np.empty(0), [], np.empty(0), np.empty(0), np.empty(0, bool))


def _described_log(log: PruningLog, schema: Schema, notes: Notes) -> pd.DataFrame:
    tests = [_describe_test(log.grown, node, schema, notes) for node in log.node.tolist()]
    if log.raised is not None:
        for position in np.flatnonzero(log.raised):
            tests[position] += " (heaviest branch raised)"
    return _log_frame(log.node, tests, log.before, log.after, log.pruned)


def _curve_frame(curve: PruningCurve) -> pd.DataFrame:
    is_chosen = np.zeros(len(curve.score), bool)
    is_chosen[curve.chosen] = True
    columns = {
        "leaves": curve.leaves.astype(np.int64),
        "alpha": curve.alpha,
        "score": curve.score,
        "std_error": curve.std_error,
        "chosen": is_chosen,
    }
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})


class Pruned(NamedTuple):
    """The result of pruning. A tree that was not pruned has no log and no curve."""

    tree: FlatTree
    log: PruningLog | None = None
    curve: PruningCurve | None = None

    @property
    def grown(self) -> FlatTree:
        """The tree before pruning, which has every test that the log or the pruned tree names."""
        return self.log.grown if self.log else self.tree

    def attributes(self, schema: Schema, notes: Notes) -> dict[str, Any]:
        """Return the estimator's fitted attributes that describe the pruning, given the `phrased_schema`."""
        attributes: dict[str, Any] = {}
        if self.log:
            attributes["pruning_log_"] = _described_log(self.log, schema, notes)
        curve = self.curve
        if curve is not None:
            attributes["pruning_curve_"] = _curve_frame(curve)
            attributes["pruning_measure_"] = curve.measure
            if curve.alpha is not None:
                attributes["ccp_alpha_"] = float(curve.alpha[curve.chosen])
        return attributes
