"""A tree or forest as a table with one rule for each leaf."""

from typing import Any

import numpy as np
import pandas as pd

from jitree._arguments import check_count
from jitree.data.column import Column
from jitree.export.conditions import Missing, Wording
from jitree.export.describe import Branch, Description
from jitree.export.names import Names
from jitree.model.fitted import Estimator, FittedModel, fitted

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


def _rules(model: FittedModel, described: Description) -> pd.DataFrame:
    visits = (visit for visit in described.walk() if not visit.branches)
    rules = {
        visit.node: " and ".join(_merged(branch, described.wording) for branch in visit.path.values()) or "always"
        for visit in visits
    }
    tree, leaves = described.tree, np.array(list(rules))
    table: dict[str, Any] = {"node": leaves, "conditions": list(rules.values())}
    suffixes = [""] if tree.n_outputs == 1 else [f"_{name}" for name in described.outputs]
    classes = model.target.classes
    for output, suffix in enumerate(suffixes):
        answers = classes[output][described.codes[leaves, output]] if classes else tree.value[leaves, output, 0]
        table["prediction" + suffix] = answers
    table["n_rows"] = tree.n_node_samples[leaves]
    table["support"] = tree.weighted_n_node_samples[leaves] / tree.weighted_n_node_samples[0]
    if not described.classes:
        name, spread = described.spread
        return pd.DataFrame(table | ({"spread": spread[leaves]} if name else {}))
    confidence = np.array([tree.value_at(leaf)[range(tree.n_outputs), described.codes[leaf]] for leaf in leaves]).T
    return pd.DataFrame(table | {"confidence" + suffix: own for suffix, own in zip(suffixes, confidence, strict=True)})


def export_rules(
    model: Estimator,
    *,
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
    exact = Wording(_exact, least_digits=15, weight_digits=8)
    wording = exact if decimals is None else Wording(lambda value: f"{value:.{decimals}f}", least_digits=None)
    members = ((taken.member(index), 0) if taken.boosted else (taken, index) for index in range(len(taken.trees)))
    tables = [_rules(model, Description(model, wording, feature_names, None, show_missing, i)) for model, i in members]
    table = tables[0]
    if not taken.is_single:
        table = pd.concat(dict(enumerate(tables)), names=["tree"]).reset_index("tree").reset_index(drop=True)
    return table.rename_axis(columns="weighted") if taken.notes.weighted else table
