"""`tune`: choosing a forest's parameters by out-of-bag error, or boosted trees' by the loss on held-out rows.

The search is coordinate descent on a grid: it moves one parameter at a time, and keeps the others at their best values
so far. `trials.py` measures each point of the grid, and remembers those that it has measured.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from sklearn.base import clone

from jitree._hints import ArrayLike, Splitter, TableLike
from jitree._progress import notices, progress
from jitree.estimators.base import read_training
from jitree.estimators.boosting_base import BoostedTrees
from jitree.estimators.forest_base import Forest
from jitree.metrics import MetricName
from jitree.model.fitted import ModelLike
from jitree.model.wrappers import opened, with_estimator, with_transformers_refitted
from jitree.tuning.trials import BoostingTrials, ForestTrials, Trials

Tuned = TypeVar("Tuned", bound=ModelLike)

_N_PASSES = 2  # how many times the search goes through all the parameters


def _line_search(trials: Trials, best: dict[str, Any], name: str, values: Sequence[Any]) -> dict[str, Any]:
    """Return the best parameters that are found by moving one of them along its list of values.

    The search steps through the later values until the error is clearly worse than the lowest. If none of those was
    better, it steps through the earlier values in the same way.
    """
    start = values.index(best[name])
    later = values[start + 1 :]
    earlier = values[:start][::-1]
    for direction in (later, earlier):
        for value in direction:
            candidate = best | {name: value}
            error = trials.error(candidate)
            lowest = trials.error(best)
            if error >= max(lowest * trials.clearly_worse, lowest):  # A loss of the user's own may be negative.
                break
            if error < lowest:
                best = candidate
        if best[name] != values[start]:
            break
    return best


def _starting_point(model: Forest | BoostedTrees, trials: Trials, grid: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """Check the grid, and return the point of it at which the search starts.

    Each parameter takes the first of these that its list has: the model's own value; what that value stands for on this
    table, such as a count for "sqrt"; or the list's first value.
    """
    given = model.get_params()
    resolved = trials.resolved_values
    start = {}
    for name, values in grid.items():
        if name not in given or name in trials.fixed:
            raise ValueError(f"tune cannot search {name!r} for {type(model).__name__}.")
        if not values:
            raise ValueError(f"The grid has no values for {name!r}.")
        if _contains(values, given[name]):
            start[name] = given[name]
        elif name in resolved and _contains(values, resolved[name]):
            start[name] = resolved[name]
        else:
            start[name] = values[0]
    return start


def _contains(values: Sequence[Any], wanted: Any) -> bool:
    """Say whether `wanted` is among the values. Unlike `in`, this tells the count 1 from the share 1.0."""
    return any(value == wanted and isinstance(value, float) == isinstance(wanted, float) for value in values)


def tune(
    forest: Tuned,
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | float | None = None,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    metric: MetricName | None = None,
    groups: ArrayLike | None = None,
    cv: Splitter | None = None,
) -> Tuned:
    """A fitted copy of the model, with the parameters that gave the lowest out-of-bag or validation error.

    The table is encoded and ranked once. The search moves one parameter at a time between neighbouring values.

    Parameters
    ----------
    forest : a jitree forest or boosted trees
        Fitted or not; it is left as it is. The search starts from its own values.
    X, y, sample_weight : as in its ``fit``
        The training rows. The last fit has them all.
    grid : dict, optional
        Each parameter's values, in order. By default it covers ``max_features``, ``min_samples_leaf``, ``max_samples``,
        ``categorical_split`` and a classifier's ``criterion``; for boosted trees, ``max_leaf_nodes``,
        ``max_features``, ``min_samples_leaf`` and ``l2_regularization``.
    metric : str, optional
        As in `oob_importance`. By default a forest is judged by the squared error of its predictions or probabilities,
        and boosted trees by their own loss. Sample and class weights weigh the rows.
    groups : array-like of shape (rows,), optional
        Rows with the same label, such as one customer's, are left out together.
    cv : int, splitter or list of (train, test) rows, optional
        Judge on these folds, by the mean of their errors. Use ``TimeSeriesSplit`` if the rows are in order of time.

    Returns
    -------
    estimator
        Of the same class. Its ``tuning_`` is a DataFrame of every trial, with its ``error``.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> forest = jitree.RandomForestRegressor(random_state=0)
    >>> jitree.tune(forest, X, y, grid={"min_samples_leaf": [4, 2, 1]}).min_samples_leaf
    1
    """
    model = opened(forest).estimator
    if not isinstance(model, Forest | BoostedTrees):
        raise TypeError(f"tune needs a jitree forest or boosted trees, not {type(model).__name__}.")
    wrapper, X = with_transformers_refitted(forest, X, y)
    tuned = clone(model)
    with notices(model.verbose), progress(None, "tuning", "trial", model.verbose) as advance:
        training = read_training(tuned, X, y, sample_weight, groups)
        trials_class: Any = ForestTrials if isinstance(model, Forest) else BoostingTrials
        trials = trials_class(tuned, training, metric, cv, advance)
        value_lists = trials.grid if grid is None else {name: list(grid[name]) for name in grid}
        best = _starting_point(model, trials, value_lists)
        trials.error(best)  # This makes the starting point the first row of `tuning_`.
        for _ in range(_N_PASSES):
            for name, values in value_lists.items():
                best = _line_search(trials, best, name, values)
        trials.finish(best)
    return with_estimator(wrapper, tuned)
