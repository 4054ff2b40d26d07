"""A pruned tree, with the account of its pruning that an estimator keeps."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.data.limits import examples
from jitree.data.schema import Schema
from jitree.kernels.tree import nodes
from jitree.model.digits import mended
from jitree.model.flat_tree import FlatTree
from jitree.model.notes import Notes


class Log(NamedTuple):
    """One entry for each decision."""

    grown: FlatTree  # whose nodes these are
    node: np.ndarray
    before: np.ndarray
    after: np.ndarray
    pruned: np.ndarray
    raised: np.ndarray | None = None


class PruningCurve(NamedTuple):
    """One entry for each tree that pruning passed through or considered."""

    measure: str
    leaves: np.ndarray
    score: np.ndarray
    chosen: int = -1
    alpha: np.ndarray | None = None
    std_error: np.ndarray | None = None


def _label(tree: FlatTree, node: int, schema: Schema, notes: Notes) -> str:
    """A few words that tell which test a node holds."""
    kind = tree.splits.rule[node] & nodes.KIND
    column = tree.feature[node]
    name = schema.names[column]
    described = schema.columns[column]
    if kind == nodes.CUT:
        text = described.format(threshold := float(tree.threshold[node]))
        if described.kind == "number" and column in notes.neighbours:
            text = mended(text, threshold, notes.gap(column, threshold), 15)
        return f"{name} <= {text}"
    if kind == nodes.SUBSET:
        return f"{name} in {{{examples(map(described.format, tree.splits.test(node).categories), 8)}}}"
    if kind == nodes.OBLIQUE:
        names = dict.fromkeys(schema.names[term.column] for term in tree.splits.test(node).terms)
        return f"linear in {examples(names, 8)}"
    return name


def _log_frame(node: np.ndarray, tests: list[str], *figures: np.ndarray) -> pd.DataFrame:
    columns = {"node": node.astype(np.int64), "test": pd.array(tests, dtype=object)}
    return pd.DataFrame(columns | dict(zip(("before", "after", "pruned"), figures, strict=True)))


def empty_log() -> pd.DataFrame:
    return _log_frame(np.empty(0), [], np.empty(0), np.empty(0), np.empty(0, bool))


def _described(log: Log, schema: Schema, notes: Notes) -> pd.DataFrame:
    tests = [_label(log.grown, node, schema, notes) for node in log.node.tolist()]
    for position in np.flatnonzero(log.raised) if log.raised is not None else ():
        tests[position] += " (heaviest branch raised)"
    return _log_frame(log.node, tests, log.before, log.after, log.pruned)


class Pruned(NamedTuple):
    tree: FlatTree
    log: Log | None = None
    curve: PruningCurve | None = None

    @property
    def grown(self) -> FlatTree:
        """The tree before pruning, which has every test that the log or the pruned tree names."""
        return self.log.grown if self.log else self.tree

    def attributes(self, schema: Schema, notes: Notes) -> dict[str, Any]:
        kept: dict[str, Any] = {"pruning_log_": _described(self.log, schema, notes)} if self.log else {}
        if (curve := self.curve) is not None:
            chosen = np.zeros(len(curve.score), bool)
            chosen[curve.chosen] = True
            points = {"leaves": curve.leaves.astype(np.int64), "alpha": curve.alpha, "score": curve.score}
            points |= {"std_error": curve.std_error, "chosen": chosen}
            kept["pruning_curve_"] = pd.DataFrame({name: part for name, part in points.items() if part is not None})
            kept["pruning_measure_"] = curve.measure
            if curve.alpha is not None:
                kept["ccp_alpha_"] = float(curve.alpha[curve.chosen])
        return kept
