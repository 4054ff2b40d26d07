"""How quality changes with a model's size."""

from copy import copy

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from sklearn.base import clone

from jitree._hints import ArrayLike, TableLike
from jitree.estimators.tree_base import SingleTree
from jitree.explain.out_of_bag import OutOfBag
from jitree.export.colours import MARK, class_colour
from jitree.export.describe import counted
from jitree.growing.pruning.complexity import weakest_links
from jitree.metrics import MetricName
from jitree.model.fitted import Estimator, fitted_tree
from jitree.plot.canvas import axes, finished

_MOST_MARKERS = 60


def _subtrees(model: Estimator) -> tuple[pd.DataFrame, str]:
    """The trees that pruning weighed or, if it kept no account, those that cost-complexity would; and their measure."""
    taken = fitted_tree(model, "pruning_curve")
    curve = getattr(model, "pruning_curve_", None)
    if curve is None:
        path = weakest_links(taken.trees[0])
        steps = path.candidates()
        curve = pd.DataFrame({"leaves": path.leaves[steps], "score": path.risk[steps], "chosen": False})
    measure = getattr(model, "pruning_measure_", "impurity")
    if "std_error" in curve:
        return curve, f"Cross-validated {measure}"
    on_training_rows = {"impurity": "Training impurity", "estimated errors": "Estimated errors"}
    return curve, on_training_rows.get(measure, f"Validation {measure}")


def pruning_curve(
    model: Estimator, X: TableLike | None = None, y: ArrayLike | None = None, *, ax: Axes | None = None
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
    'Cross-validated accuracy'
    """
    if (X is None) != (y is None):
        raise ValueError("pruning_curve needs both X and y, or neither.")
    if X is not None and isinstance(model, SingleTree):
        model = clone(model).set_params(pruning="cost_complexity", ccp_alpha=0.0).fit(X, y)
    curve, measure = _subtrees(copy(model))

    ax = axes(ax)
    colour = class_colour(0)
    ax.plot(curve["leaves"], curve["score"], marker="." if len(curve) <= _MOST_MARKERS else "", color=colour)
    if "std_error" in curve:
        band = curve["score"] - curve["std_error"], curve["score"] + curve["std_error"]
        ax.fill_between(curve["leaves"], *band, color=colour, alpha=0.2, linewidth=0)
    for leaves, score in curve.loc[curve["chosen"], ["leaves", "score"]].itertuples(index=False):
        ax.plot(leaves, score, "o", color=MARK)
        ax.set_title(f"Pruning chose {counted(leaves, 'leaf', 'leaves')}", fontsize="medium")
    if curve["leaves"].max() > 30 * curve["leaves"].min():
        ax.set_xscale("log")
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        ax.xaxis.set_major_formatter(FuncFormatter(lambda leaves, _: f"{leaves:,.0f}"))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Leaves", ylabel=measure)
    return finished(ax)


def oob_curve(
    model: Estimator,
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
    judged = OutOfBag.checked(model, X, y, "oob_curve")
    errors = judged.curve(measure := judged.curve_metric(metric))
    ax = axes(ax)
    ax.plot(errors.index, errors, marker="." * (len(errors) == 1), color=class_colour(len(ax.lines)), label=label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Trees", ylabel=f"Out-of-bag {measure.title}")
    if label is not None:
        ax.legend(frameon=False)
    return finished(ax)
