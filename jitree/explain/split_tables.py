"""`split_table` and `explain_node`: what each feature offers at a node, in the figures that textbooks work out."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from jitree._hints import ArrayLike, TableLike
from jitree.criteria import ENTROPY, ClassCriterionName, RegressionCriterion, RegressionCriterionName, criterion_named
from jitree.data.features import FeatureMap
from jitree.data.learning import learn_schema
from jitree.data.schema import Encoded
from jitree.data.targets import Target
from jitree.data.weights import row_weights, training_weights
from jitree.estimators.base import Model
from jitree.estimators.multiway import MultiwayTree
from jitree.explain.split_search import FeatureSplits, SplitMethod
from jitree.growing.feature_choice import choose_features
from jitree.growing.training import Training
from jitree.model.fitted import FittedModel, ModelLike, fitted_tree
from jitree.model.forgetting import with_columns_of
from jitree.model.phrases import phrased_schema
from jitree.model.pipelines import unwrap
from jitree.model.units import exact_unit, unscaled


def _feature_values(X: Encoded, position: int) -> np.ndarray:
    values = X[:, position] if isinstance(X, np.ndarray) else X[:, [position]].toarray()[:, 0]
    return values.astype(np.float64)


def _table_of_splits(rows: Training, method: SplitMethod, every_candidate: bool) -> pd.DataFrame:
    """Return a line for each feature's best split, or for each of its candidates. Rows without weight take no part."""
    if rows.y.shape[1] > 1:
        raise ValueError(f"A split table is for one output, but y has {rows.y.shape[1]} columns.")
    X = rows.X if isinstance(rows.X, np.ndarray) else rows.X.tocsc()
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    has_weight = weights > 0
    weights = weights[has_weight]
    unit = exact_unit(rows.y)
    y = rows.y[has_weight, 0] / unit

    names = []
    lines = []
    for position, feature in enumerate(phrased_schema(rows.features).columns):
        splits = FeatureSplits(feature, _feature_values(X, position)[has_weight], y, weights, method)
        for line in splits.table_lines(every_candidate):
            names.append(feature.name)
            lines.append(line)

    index = pd.Index(names, name="column", tupleize_cols=False)
    table = pd.DataFrame(lines, index, ["split", *method.score_names, "missing"], dtype=object)
    table = table.astype(dict.fromkeys(method.score_names, float))
    if isinstance(method.criterion, RegressionCriterion):
        table["loss"] = unscaled(table["loss"].to_numpy(), unit, method.criterion.scale_power)
    if all(type(split) is float for split in table["split"]):
        table["split"] = table["split"].astype(float)
    return table if table["missing"].notna().any() else table.drop(columns="missing")


def split_table(
    X: TableLike,
    y: ArrayLike,
    criterion: ClassCriterionName | RegressionCriterionName = "entropy",
    *,
    sample_weight: ArrayLike | None = None,
    categorical_split: Literal["subset", "one_vs_rest"] = "subset",
    categorical_features: Literal["from_dtype", "all"] | ArrayLike | None = "from_dtype",
    column_types: Mapping[Any, str] | None = None,
    candidates: bool = False,
) -> pd.DataFrame:
    """Each column's best split and its scores, as the textbooks work them out.

    Parameters
    ----------
    X, y : as in ``fit``
        A table with one target.
    criterion : str, default="entropy"
        Any that a tree takes. "entropy" gives each category a branch, and reports ``gain``, ``split_information`` and
        ``gain_ratio``. The others split in two: "gini" reports ``gini_index``, and the rest ``loss``, a sum over the
        rows.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.
    categorical_split : {"subset", "one_vs_rest"}, default="subset"
        Whether a two-way split sets apart any set of categories, or just one.
    categorical_features : {"from_dtype", "all"}, array-like or None, default="from_dtype"
        The columns to treat as categories, as for an estimator.
    column_types : dict or None, default=None
        How to read some columns, as for an estimator.
    candidates : bool, default=False
        List every split of each column, and not only its best.

    Returns
    -------
    DataFrame
        Indexed by column. A ``split`` is a threshold, a category (one against the rest) or a tuple of categories.
        A date has a line for each feature that a tree would give it, such as "opened (time of day)", and a cut on a
        calendar part is in words, such as "before 17:30".

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> jitree.split_table(X, y)["gain"].round(3).to_dict()
    {'outlook': 0.247, 'temperature': 0.029, 'humidity': 0.152, 'wind': 0.048}
    """
    chosen_criterion = criterion_named(criterion)
    if categorical_split not in ("subset", "one_vs_rest"):
        raise ValueError(f"categorical_split must be 'subset' or 'one_vs_rest'; got {categorical_split!r}.")
    schema, inputs = learn_schema(X, categorical_features, column_types, may_ignore=False)  # Books score ids too.
    target, targets = Target.learn(y, inputs.shape[0], chosen_criterion.classifies)
    chosen_criterion.check_targets(targets)
    if chosen_criterion is ENTROPY:  # As in ID3 and C4.5.
        method = SplitMethod(ENTROPY, "multiway", known_only=True)
    else:
        method = SplitMethod(chosen_criterion, categorical_split, known_only=False)
    rows = Training(FeatureMap(schema), target, inputs, targets, row_weights(sample_weight, len(targets)))
    rows = choose_features(rows, constrained=(), is_single_tree=True, n_jobs=None)
    return _table_of_splits(rows, method, candidates)


def _fractions_reaching(model: FittedModel, X: Encoded, node: int) -> np.ndarray:
    """Return the fraction of each row of the features X that reaches a node of the model's one tree."""
    tree = model.trees[0]
    parents = tree.parents()
    if not tree.shares_rows:
        # A row reaches the node if it ends in the node's subtree. Every node is numbered after its parent.
        is_in_subtree = np.arange(tree.node_count) == node
        for later_node in range(node + 1, tree.node_count):
            is_in_subtree[later_node] = is_in_subtree[parents[later_node]]
        return is_in_subtree[model.ends(X)[:, 0]].astype(np.float64)

    # Climb to the root. A row whose value is missing at a test is shared out by the branches' training weights.
    fractions = np.ones(X.shape[0])
    node_weights = tree.weighted_n_node_samples
    while node != 0:
        parent = parents[node]
        test = tree.splits.test(parent)
        x = _feature_values(X, test.column)
        branches = x if test.kind == "multiway" else x > test.threshold
        takes_branch = branches == node - test.children.start
        fractions *= np.where(np.isnan(x), node_weights[node] / node_weights[parent], takes_branch)
        node = parent
    return fractions


def explain_node(
    model: ModelLike,
    X: TableLike,
    y: ArrayLike,
    node: int = 0,
    *,
    sample_weight: ArrayLike | None = None,
    candidates: bool = False,
) -> pd.DataFrame:
    """`split_table` for the rows that reach one node of a tree, by the tree's own criterion and class weights.

    A row that a missing value shares out counts by the fraction that arrives. The table shows the plain scores: it
    applies no size limit, nor the penalty that C4.5 lays on cuts.

    Parameters
    ----------
    model : a fitted jitree tree
        For one of a forest's, pass ``forest.estimators_[0]``.
    X, y : as in ``fit``
        Usually the training rows.
    node : int, default=0
        A position in the arrays of ``tree_``; 0 is the root.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.
    candidates : bool, default=False
        List every split of each column, and not only its best.

    Returns
    -------
    DataFrame
        As from `split_table`.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.ID3Classifier().fit(X, y)
    >>> jitree.explain_node(tree, X, y, node=3)["gain"].idxmax()
    'humidity'
    """
    model, X = unwrap(model, X, y)
    fitted_model = with_columns_of(fitted_tree(model, "explain_node"), X)
    tree = fitted_model.trees[0]
    target = fitted_model.target
    if not (isinstance(node, Integral) and 0 <= node < tree.node_count):
        raise ValueError(f"node must be a whole number from 0 to {tree.node_count - 1}; got {node!r}.")
    features, targets, kept = fitted_model.labelled_features(X, y)
    parameters = cast(Model, model).get_params()
    if fitted_model.classifies and (targets < 0).any():
        row = targets.min(axis=1).argmin()
        raise ValueError(f"y has a class that the model was not fitted on, first at row {row}.")

    given_weights = training_weights(kept.of(sample_weight), parameters.get("class_weight"), target, targets)
    weights = _fractions_reaching(fitted_model, features, int(node))
    if given_weights is not None:
        weights = weights * given_weights
    if not weights.any():
        raise ValueError(f"No row of X reaches node {node}.")

    if isinstance(model, MultiwayTree):
        method = SplitMethod(tree.criterion, "multiway", known_only=True)
    else:
        categorical_split = "one_vs_rest" if parameters.get("categorical_split") == "one_vs_rest" else "subset"
        method = SplitMethod(tree.criterion, categorical_split, known_only=parameters.get("missing") == "surrogate")
    return _table_of_splits(Training(fitted_model.features, target, features, targets, weights), method, candidates)
