"""Writes a model's trees as a table of decision rules, with one rule for each leaf."""

from typing import Any

import numpy as np
import pandas as pd

from jitree._arguments import check_count
from jitree._hints import ArrayLike, TableLike
from jitree.data.column import Column
from jitree.data.suspicions import check_order
from jitree.export.branches import Branch, Path
from jitree.export.conditions import Wording
from jitree.export.describe import Description
from jitree.export.names import Names
from jitree.model.conditions import Missing
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel, ModelLike, fitted
from jitree.model.flat_tree import FlatTree
from jitree.model.pipelines import unwrap

_OR_MISSING = {
    Missing.YES: "or missing",
    Missing.SHARED: "or missing, in part",
    Missing.SURROGATE: "or missing, by surrogates",
}


def _wording(decimals: int | None) -> Wording:
    if decimals is not None:
        return Wording(lambda value: f"{value:.{decimals}f}", min_digits=None)
    # A rule may be run on data, so it keeps the digits that a picture can spare.
    return Wording(Column("number").format, min_digits=15, weight_digits=8)


def _condition_text(branch: Branch, wording: Wording) -> str:
    """Write all that a path requires of one feature, given the last branch that tested it."""
    condition = branch.condition
    text = wording.sentence(branch.subject, branch.column, condition)
    if not branch.missing_note or condition.missing == Missing.NO or branch.is_oblique:
        return text
    return f"({text} {_OR_MISSING[condition.missing]})"


def _rule_text(path: Path, wording: Wording) -> str:
    return " and ".join(_condition_text(branch, wording) for branch in path.values()) or "always"


def _representative_leaves(tree: FlatTree, predictions: np.ndarray) -> np.ndarray:
    """Return, for each node, one of the leaves under it if they all predict the same, and otherwise -1."""
    predicted = predictions.tolist()
    representatives = list(range(tree.node_count))  # A leaf represents itself.
    for node, (first_child, n_children) in reversed(list(enumerate(tree.children.tolist()))):
        if n_children == 0:
            continue
        leaves = representatives[first_child : first_child + n_children]
        all_agree = min(leaves) >= 0 and all(predicted[leaf] == predicted[leaves[0]] for leaf in leaves)
        representatives[node] = leaves[0] if all_agree else -1
    return np.array(representatives)


def _training_columns(
    model: FittedModel, described: Description, rule_nodes: np.ndarray, predictions: np.ndarray
) -> dict[str, Any]:
    """Return the table's columns for the rules' predictions, and for what training saw at their nodes."""
    tree = described.tree
    classes = model.target.classes
    suffixes = [""] if tree.n_outputs == 1 else [f"_{name}" for name in described.outputs]
    columns: dict[str, Any] = {}
    for output, suffix in enumerate(suffixes):
        predicted = predictions[:, output]
        columns["prediction" + suffix] = classes[output][predicted] if classes else predicted
    columns["n_rows"] = tree.n_node_samples[rule_nodes]
    columns["support"] = tree.weighted_n_node_samples[rule_nodes] / tree.weighted_n_node_samples[0]
    if classes:
        outputs = range(tree.n_outputs)
        rules = zip(rule_nodes, predictions, strict=True)
        confidences = np.array([tree.value_at(node)[outputs, codes] for node, codes in rules])
        for output, suffix in enumerate(suffixes):
            columns["confidence" + suffix] = confidences[:, output]
    elif described.spread_name:
        columns["spread"] = described.spreads[rule_nodes]
    return columns


def _test_columns(
    model: FittedModel, tree: FlatTree, rule_nodes: np.ndarray, predictions: np.ndarray, X: Any, y: Any
) -> dict[str, Any]:
    """Return the table's columns for how many rows of X each rule covers, and how well it predicts them."""
    n_rules = len(rule_nodes)
    leaves = Ensemble([tree]).rowwise.ends(X, model.n_threads, 0)[:, 0]
    # Each row's path passes exactly one of the rules' nodes, so this matrix has one entry in each row.
    rule_of_row = tree.paths_to(leaves)[:, rule_nodes].tocsr().indices
    counts = np.bincount(rule_of_row, minlength=n_rules)
    columns: dict[str, Any] = {"test_rows": counts, "test_support": counts / max(len(rule_of_row), 1)}
    if y is None:
        return columns
    if model.classifies:
        name = "test_accuracy"
        row_scores = (predictions[rule_of_row] == y).all(axis=1)
    else:
        name = "test_error"
        row_scores = np.abs(predictions[rule_of_row] - y).mean(axis=1)
    with np.errstate(invalid="ignore"):  # A rule that covers no row gets NaN.
        columns[name] = np.bincount(rule_of_row, row_scores, n_rules) / counts
    return columns


def _rules_of_tree(model: FittedModel, described: Description, merge: bool, X: Any, y: Any) -> pd.DataFrame:
    tree = described.tree
    node_predictions = described.predicted_codes if described.classes else tree.value[:, :, 0]
    representatives = _representative_leaves(tree, node_predictions) if merge else None

    visits = described.walk(lambda node, depth: representatives is None or representatives[node] < 0)
    texts = {visit.node: _rule_text(visit.path, described.wording) for visit in visits if not visit.branches}
    rule_nodes = np.array(list(texts))
    predictions = node_predictions[rule_nodes if representatives is None else representatives[rule_nodes]]

    columns: dict[str, Any] = {"node": rule_nodes, "conditions": list(texts.values())}
    columns |= _training_columns(model, described, rule_nodes, predictions)
    if X is not None:
        columns |= _test_columns(model, tree, rule_nodes, predictions, X, y)
    return pd.DataFrame(columns)


def export_rules(
    model: ModelLike,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
    *,
    merge: bool = False,
    feature_names: Names | None = None,
    decimals: int | None = None,
    show_missing: bool | None = None,
) -> pd.DataFrame:
    """A table with one rule for each leaf.

    The tests on a leaf's path are merged to one condition for each column, or for each part of a date.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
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
        With several outputs, each has a prediction and a confidence that end with its name. So does each class's
        prediction, in boosted trees that add to all the classes' margins.
        If the training rows differed in weight, the table's corner, ``columns.name``, says "weighted".

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> jitree.export_rules(tree)["conditions"].tolist()
    ['outlook = overcast', 'outlook != overcast']
    """
    model, X = unwrap(model, X)
    fitted_model = fitted(model, "export_rules")
    check_count("decimals", decimals)
    if y is not None and (X is None or fitted_model.has_margins):
        raise ValueError("y needs X, and a model whose trees each predict it; boosted trees only add to a margin.")
    if X is not None:
        check_order(X, y=y)
        if y is None:
            X = fitted_model.encode(X)
        else:
            X, y, _ = fitted_model.labelled_features(X, y)

    wording = _wording(decimals)
    tables = []
    for index in range(len(fitted_model.trees)):
        # A boosted tree is described as a model of its own: a regression tree of what it adds to its margin.
        owner = fitted_model.member(index) if fitted_model.has_margins else fitted_model
        index_in_owner = 0 if fitted_model.has_margins else index
        described = Description(owner, wording, feature_names, show_missing=show_missing, tree_index=index_in_owner)
        tables.append(_rules_of_tree(owner, described, merge, X, y))

    if fitted_model.is_single:
        table = tables[0]
    else:
        table = pd.concat(dict(enumerate(tables)), names=["tree"]).reset_index("tree").reset_index(drop=True)
    return table.rename_axis(columns="weighted") if fitted_model.notes.weighted else table
