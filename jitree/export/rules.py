"""A tree or forest as a table with one rule for each leaf."""

from typing import Any

import numpy as np
import pandas as pd

from jitree._arguments import check_count
from jitree._hints import ArrayLike, TableLike
from jitree.data.column import Column
from jitree.data.suspicions import check_order
from jitree.export.conditions import Missing, Wording
from jitree.export.describe import Branch, Description
from jitree.export.names import Names
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import Estimator, FittedModel, fitted
from jitree.model.flat_tree import FlatTree

_OR_MISSING = {
    Missing.YES: "or missing",
    Missing.SHARED: "or missing, in part",
    Missing.SURROGATE: "or missing, by surrogates",
}


def _exact(value: float) -> str:
    """A rule may be run, so it keeps the digits that a picture can spare."""
    return Column("number").format(value)


def _merged(branch: Branch, wording: Wording) -> str:
    """All that a path asks of one subject."""
    condition = branch.condition
    text = wording.sentence(branch.subject, branch.column, condition)
    if not branch.missing or condition.missing == Missing.NO or branch.is_oblique:
        return text
    return f"({text} {_OR_MISSING[condition.missing]})"


def _agreeing(described: Description) -> np.ndarray:
    """For each node, a leaf under it, if all of them give one answer; else -1."""
    tree = described.tree
    answers = (described.codes if described.classes else tree.value[:, :, 0]).tolist()
    leaves = list(range(tree.node_count))
    for node, (first, count) in reversed(list(enumerate(tree.children.tolist()))):
        if below := leaves[first : first + count]:
            leaves[node] = (
                below[0] if min(below) >= 0 and all(answers[own] == answers[below[0]] for own in below) else -1
            )
    return np.array(leaves)


def _on_rows(
    model: FittedModel, tree: FlatTree, nodes: np.ndarray, answers: np.ndarray, X: Any, y: Any
) -> dict[str, Any]:
    """How many of these rows each rule has, and how well it answers them."""
    rule = tree.paths_to(Ensemble([tree]).rowwise.ends(X, model.n_threads, 0)[:, 0])[:, nodes].tocsr().indices
    counts = np.bincount(rule, minlength=len(nodes))
    table: dict[str, Any] = {"test_rows": counts, "test_support": counts / max(len(rule), 1)}
    if y is not None:
        marks = (answers[rule] == y).all(axis=1) if model.classifies else np.abs(answers[rule] - y).mean(axis=1)
        with np.errstate(invalid="ignore"):
            table["test_accuracy" if model.classifies else "test_error"] = np.bincount(rule, marks, len(nodes)) / counts
    return table


def _rules(model: FittedModel, described: Description, merge: bool, X: Any, y: Any) -> pd.DataFrame:
    agreeing = _agreeing(described) if merge else None
    visits = (
        visit for visit in described.walk(lambda node, _: agreeing is None or agreeing[node] < 0) if not visit.branches
    )
    rules = {
        visit.node: " and ".join(_merged(branch, described.wording) for branch in visit.path.values()) or "always"
        for visit in visits
    }
    tree = described.tree
    leaves = np.array(list(rules))
    table: dict[str, Any] = {"node": leaves, "conditions": list(rules.values())}
    suffixes = [""] if tree.n_outputs == 1 else [f"_{name}" for name in described.outputs]
    classes = model.target.classes
    answers = (described.codes if classes else tree.value[:, :, 0])[leaves if agreeing is None else agreeing[leaves]]
    for output, suffix in enumerate(suffixes):
        table["prediction" + suffix] = classes[output][answers[:, output]] if classes else answers[:, output]
    table["n_rows"] = tree.n_node_samples[leaves]
    table["support"] = tree.weighted_n_node_samples[leaves] / tree.weighted_n_node_samples[0]
    if classes:
        shares = [
            tree.value_at(leaf)[range(tree.n_outputs), codes] for leaf, codes in zip(leaves, answers, strict=True)
        ]
        table |= {"confidence" + suffix: own for suffix, own in zip(suffixes, np.transpose(shares), strict=True)}
    elif described.spread[0]:
        table["spread"] = described.spread[1][leaves]
    return pd.DataFrame(table if X is None else table | _on_rows(model, tree, leaves, answers, X, y))


def export_rules(
    model: Estimator,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
    *,
    merge: bool = False,
    feature_names: Names | None = None,
    decimals: int | None = None,
    show_missing: bool | None = None,
) -> pd.DataFrame:
    """A table with one rule for each leaf.

    The tests on a leaf's path are merged to one condition for each column.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    X, y : as in ``fit``, optional
        Another table to count on. It adds ``test_rows`` and ``test_support`` and, given y, ``test_accuracy`` or the
        mean absolute ``test_error``.
    merge : bool, default=False
        Give one rule for a subtree whose leaves all have the same answer.
    feature_names : list of str, dict or Series, optional
        In place of the model's own column names: a list in the columns' order, or a dict or Series by column.
    decimals : int, optional
        By default thresholds have 15 digits, or up to 17 if they need them, so that a rule can be run.
    show_missing : bool, optional
        Say where missing values go at every split, or at none. By default, at the splits where training met some.

    Returns
    -------
    DataFrame
        With ``node``, ``conditions``, ``prediction``, ``n_rows``, ``support`` (the leaf's share of the training weight)
        and ``confidence`` (the predicted class's share of the leaf). Regression has ``spread`` instead of
        ``confidence``: the targets' standard deviation, mean absolute error or deviance, by the criterion. A table of
        several trees starts with ``tree``; a boosted tree's prediction is what it adds to its margin, with no spread.
        With several outputs, each has a prediction and a confidence that end with its name.
        If the training rows differed in weight, the table's corner, ``columns.name``, says "weighted".

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> jitree.export_rules(tree)["conditions"].tolist()
    ['outlook = overcast', 'outlook != overcast']
    """
    taken = fitted(model, "export_rules")
    check_count("decimals", decimals)
    if y is not None and (X is None or taken.has_margins):
        raise ValueError("y needs X, and a model whose trees each predict it; boosted trees only add to a margin.")
    if X is not None:
        check_order(X, y=y)
        X = taken.encode(X)
        y = None if y is None else taken.target.encode(y, X.shape[0])
    exact = Wording(_exact, least_digits=15, weight_digits=8)
    wording = exact if decimals is None else Wording(lambda value: f"{value:.{decimals}f}", least_digits=None)
    members = ((taken.member(index), 0) if taken.has_margins else (taken, index) for index in range(len(taken.trees)))
    tables = [
        _rules(model, Description(model, wording, feature_names, None, show_missing, i), merge, X, y)
        for model, i in members
    ]
    table = tables[0]
    if not taken.is_single:
        table = pd.concat(dict(enumerate(tables)), names=["tree"]).reset_index("tree").reset_index(drop=True)
    return table.rename_axis(columns="weighted") if taken.notes.weighted else table
