"""Charts of a model's quality against its size: a tree's pruning curve, and a forest's out-of-bag curve."""

from copy import copy

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from sklearn.base import clone

from jitree._hints import ArrayLike, TableLike
from jitree.estimators.tree_base import SingleTree
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.export.colours import HIGHLIGHT, class_colour
from jitree.export.describe import counted
from jitree.growing.pruning.complexity import weakest_links
from jitree.metrics import MetricName
from jitree.model.fitted import Estimator, ModelLike, fitted_tree
from jitree.model.wrappers import opened, with_transformers_refitted
from jitree.plot.canvas import given_or_new_axes
from jitree.plot.fonts import with_fallback_fonts

_MOST_MARKERS = 60  # A pruning curve with more points is drawn as a plain line.
_LOG_SCALE_RATIO = 30  # The axis is logarithmic if the largest subtree has over this many times the smallest's leaves.


def _subtree_scores(model: Estimator) -> tuple[pd.DataFrame, str]:
    """Return a table of subtrees, laid out as `pruning_curve_` is, and the name of their score.

    They are the subtrees that pruning compared or, if there is no record of that, the cost-complexity path.
    """
    fitted_model = fitted_tree(model, "pruning_curve")
    curve = getattr(model, "pruning_curve_", None)
    if curve is None:
        path = weakest_links(fitted_model.trees[0])
        steps = path.candidates()
        curve = pd.DataFrame({"leaves": path.leaves[steps], "score": path.risk[steps], "chosen": False})
    measure = getattr(model, "pruning_measure_", "impurity")
    if "std_error" in curve:
        return curve, f"Cross-validated {measure}"
    on_training_rows = {"impurity": "Training impurity", "estimated errors": "Estimated errors"}
    return curve, on_training_rows.get(measure, f"Validation {measure}")


def _set_whole_number_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _set_log_scale(ax: Axes) -> None:
    """Make the x-axis logarithmic, with plain numbers at 1, 3, 10, 30 and so on."""
    ax.set_xscale("log")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda leaves, _: f"{leaves:,.0f}"))


def pruning_curve(
    model: ModelLike, X: TableLike | None = None, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """A tree's score against its number of leaves, with the size that pruning chose.

    Given the model alone, this is the course of its own pruning; for an unpruned tree, the training impurity of its
    cost-complexity subtrees.

    Parameters
    ----------
    model : a jitree tree
        It need not be fitted if X and y are given.
    X, y : as in ``fit``, optional
        Fit a copy with ``pruning="cost_complexity"``, which cross-validates those subtrees. The band is one standard
        error.
    ax : matplotlib Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib Axes
        Those drawn on.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("watermelon_3.0")
    >>> tree = jitree.DecisionTreeClassifier().fit(X, y)
    >>> jitree.plot.pruning_curve(tree, X, y).get_ylabel()
    'Cross-validated Brier score'
    """
    if (X is None) != (y is None):
        raise ValueError("pruning_curve needs both X and y, or neither.")
    tree = opened(model).estimator
    if X is not None and isinstance(tree, SingleTree):
        _, X = with_transformers_refitted(model, X, y)
        tree = clone(tree).set_params(pruning="cost_complexity", ccp_alpha=0.0).fit(X, y)
    curve, score_name = _subtree_scores(copy(tree))  # A refit on another thread cannot change the copy.
    leaves = curve["leaves"]
    scores = curve["score"]

    ax = given_or_new_axes(ax)
    colour = class_colour(0)
    ax.plot(leaves, scores, marker="." if len(curve) <= _MOST_MARKERS else "", color=colour)
    if "std_error" in curve:
        errors = curve["std_error"]
        ax.fill_between(leaves, scores - errors, scores + errors, color=colour, alpha=0.2, linewidth=0)
    for n_leaves, score in curve.loc[curve["chosen"], ["leaves", "score"]].itertuples(index=False):
        ax.plot(n_leaves, score, "o", color=HIGHLIGHT)
        ax.set_title(f"Pruning chose {counted(n_leaves, 'leaf', 'leaves')}", fontsize="medium")
    if leaves.max() > _LOG_SCALE_RATIO * leaves.min():
        _set_log_scale(ax)
    else:
        _set_whole_number_ticks(ax)
    ax.set(xlabel="Leaves", ylabel=score_name)
    return with_fallback_fonts(ax)


def oob_curve(
    model: ModelLike,
    X: TableLike,
    y: ArrayLike,
    *,
    metric: MetricName | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A forest's out-of-bag error against its number of trees.

    Parameters
    ----------
    model : a fitted jitree forest
        One with ``bootstrap=True``.
    X, y : as in ``fit``
        The table that the forest was fitted on, with its rows in the same order.
    metric : str, optional
        As in `jitree.oob_curve`.
    label : str, optional
        A name for the legend. To compare forests, draw each on the same ``ax`` with its own.
    ax : matplotlib Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib Axes
        Those drawn on.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.plot.oob_curve(forest, X, y).get_ylabel()
    'Out-of-bag error rate'
    """
    evaluation = OutOfBagEvaluation.from_arguments(model, X, y, "oob_curve")
    chosen_metric = evaluation.curve_metric(metric)
    errors = evaluation.error_curve(chosen_metric)

    ax = given_or_new_axes(ax)
    marker = "." if len(errors) == 1 else ""  # A line through one point is invisible.
    colour = class_colour(len(ax.lines))  # Each curve on the same axes gets the next colour.
    ax.plot(errors.index, errors, marker=marker, color=colour, label=label)
    _set_whole_number_ticks(ax)
    ax.set(xlabel="Trees", ylabel=f"Out-of-bag {chosen_metric.title}")
    if label is not None:
        ax.legend(frameon=False)
    return with_fallback_fonts(ax)
