"""The chart of a survival forest's curves."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jitree._hints import TableLike
from jitree.export.colours import class_colour
from jitree.model.fitted import Estimator, fitted
from jitree.model.survival_curves import axis_unit, curves, horizon
from jitree.plot.canvas import add_legend, given_or_new_axes
from jitree.plot.fonts import with_fallback_fonts

_MOST_NAMED = 8  # More rows are drawn alike, and without a legend.
_MOST_ROWS = 200
_N_TIMES = 500


def survival(model: Estimator, X: TableLike, *, ax: Axes | None = None) -> Axes:
    """Each row's predicted survival against time, for as long as 5% of the training rows were still waiting.

    Parameters
    ----------
    model : a fitted `RandomSurvivalForest`
        Times that were durations are shown in days.
    X : as in ``predict``
        Up to 200 rows. Up to 8 are named in a legend, by a pandas frame's index or else by position.
    ax : matplotlib Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        With a line for each row.

    Examples
    --------
    >>> import numpy as np, pandas as pd, jitree
    >>> X = pd.DataFrame({"load": np.arange(1, 101)})
    >>> y = pd.DataFrame({"failed": X["load"] > 10, "hours": np.minimum(1000 / X["load"], 100)})
    >>> forest = jitree.RandomSurvivalForest(random_state=0).fit(X, y)
    >>> len(jitree.plot.survival(forest, X.iloc[[0, 50, 99]]).lines)
    3
    """
    forest = fitted(model, "plot.survival")
    if not forest.target.is_survival or forest.leaf_rows is None:
        raise TypeError(f"plot.survival needs a RandomSurvivalForest, not a {forest.name}.")
    features = forest.encode(X)
    n_rows = features.shape[0]
    if n_rows > _MOST_ROWS:
        raise ValueError(f"plot.survival draws up to {_MOST_ROWS} rows, but X has {n_rows:,}. Pass some of them.")
    times = np.linspace(0.0, horizon(forest.leaf_rows["targets"]), _N_TIMES + 1)
    unit, axis_name = axis_unit(forest)

    ax = given_or_new_axes(ax)
    are_named = n_rows <= _MOST_NAMED
    lines = []
    for row, curve in enumerate(curves(forest, features, times)):
        style = {"color": class_colour(row)} if are_named else {"color": class_colour(0), "alpha": 0.3, "linewidth": 1}
        lines += ax.step(times / unit, curve, where="post", **style)
    if are_named:
        labels = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(n_rows)
        add_legend(ax, lines, map(str, labels), "row" if labels.name is None else str(labels.name))
    ax.set(xlabel=axis_name.capitalize(), ylabel="Probability of no event yet", ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    return with_fallback_fonts(ax)
