"""Choosing a forest's parameters by out-of-bag error, or boosted trees' by the loss on held-out rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from jitree._hints import ArrayLike, TableLike
from jitree._progress import Advance, notices, progress
from jitree.data.suspicions import ALWAYS_DRAWN
from jitree.data.values import native
from jitree.estimators.base import draw_seeds
from jitree.estimators.boosting_base import BoostedTrees
from jitree.estimators.forest_base import Forest
from jitree.growing.boosting.learner import Outcome
from jitree.growing.limits import feature_count
from jitree.growing.training import Training
from jitree.model.fitted import Sampling

Tuned = TypeVar("Tuned", bound=Forest | BoostedTrees)

_ROUNDS = 2
_ROWS_PER_TRIAL = 1 << 20  # rows times trees: a small table's error is noisy, and its trees are cheap
_FEWEST_TREES, _MOST_TREES = 32, 300
_STEP = 1.6  # between neighbouring sizes


def _ladder(start: int, most: int) -> list[int]:
    """Whole numbers from 1 to `most`, in steps of about equal ratio, that include `start`."""
    return sorted({*np.clip(np.rint(start * _STEP ** np.arange(-40.0, 40.0)), 1, most).astype(int).tolist(), start})


def _default_grid(forest: Forest, training: Training) -> dict[str, Sequence[Any]]:
    given, n_columns = forest.get_params(), training.schema.n_columns
    grid: dict[str, Sequence[Any]] = {
        "max_features": _ladder(feature_count(given["max_features"], n_columns), n_columns),
        "min_samples_leaf": _ladder(1, max(training.n_rows // 10, 1)),
    }
    if forest.bootstrap:
        grid["max_samples"] = [0.25, 0.5, 1.0, 2.0]
    if given.get("algorithm", "cart") == "cart" and "categorical_split" in given:
        if (training.schema.n_categories > 3).any():
            grid["categorical_split"] = ["subset", "one_vs_rest"]
        if forest._classifies:
            grid["criterion"] = ["gini", "entropy"]
    return grid


def _truth(training: Training) -> np.ndarray:
    """The right answer for each row, shaped as a tree's value."""
    if training.target.classes is None:
        return training.y[:, :, None]
    return training.y[:, :, None] == np.arange(training.n_classes.max())


class _Trials(ABC):
    """Models on one encoded table. They share their seeds, so that their errors differ by little but merit."""

    grid: dict[str, Sequence[Any]]  # the default
    meant: dict[str, Any]  # the values that the model's own stand for
    fixed: tuple[str, ...] = ("n_estimators", "categorical_features", "class_weight")
    clearly_worse: float  # an error within this ratio of the lowest may be noise, with better values beyond it

    def __init__(self, advance: Advance) -> None:
        self.advance = advance
        self.log: list[dict[str, Any]] = []

    @abstractmethod
    def _measure(self, parameters: dict[str, Any]) -> float: ...

    @abstractmethod
    def finish(self, best: dict[str, Any]) -> None:
        """Fit the model with these parameters."""

    def error(self, parameters: dict[str, Any]) -> float:
        for entry in self.log:
            if all(entry[name] == value for name, value in parameters.items()):
                return entry["error"]
        self.log.append({**parameters, "error": self._measure(parameters)})
        self.advance(1)
        return self.log[-1]["error"]


class _ForestTrials(_Trials):
    fixed, clearly_worse = (*_Trials.fixed, "bootstrap"), 1.02

    def __init__(self, forest: Forest, training: Training, advance: Advance) -> None:
        super().__init__(advance)
        self.forest, self.training, self.grid = forest, replace(training, codes={}), _default_grid(forest, training)
        self.meant = {"max_features": feature_count(forest.max_features, training.schema.n_columns), "max_samples": 1.0}
        if not forest.oob_score and (bootstrap := forest._bootstrap_for(training)):  # else the last fit will say it
            ALWAYS_DRAWN.check("tune", bootstrap.always_drawn(training.target, training.y))
        n_trees = min(max(_ROWS_PER_TRIAL // training.n_rows, _FEWEST_TREES), _MOST_TREES)
        self.seeds = (
            draw_seeds(deepcopy(forest.random_state), n_trees) + 1
        )  # not the final forest's, whose score stays honest
        self.rows = np.ascontiguousarray(training.X) if isinstance(training.X, np.ndarray) else training.X.tocsr()

    def finish(self, best: dict[str, Any]) -> None:
        forest = self.forest.set_params(**best)
        forest._grow_and_adopt(self.training, forest._grow_pruned, None, tuning_=pd.DataFrame(self.log))

    def _measure(self, parameters: dict[str, Any]) -> float:
        """The mean squared error, or Brier score, that the forest would have with all its trees.

        A row is answered by only those that left it out. The variance among them says how much of the error that adds.
        """
        trial = clone(self.forest).set_params(**parameters, bootstrap=True, verbose=0)
        trial._validate_params()
        bootstrap, truth = trial._bootstrap_for(self.training), _truth(self.training)
        trees = trial._grow_pruned(self.training, bootstrap, self.seeds)
        model = trial._model_of(self.training, trees, Sampling(self.seeds, bootstrap, len(truth)))
        sums, (counts, squares) = np.zeros(truth.shape), np.zeros((2, len(truth)))
        for rows, values in model.left_out(self.rows):
            values -= truth[rows]
            sums[rows] += values
            squares[rows] += np.einsum("rok,rok->r", values, values)
            counts[rows] += 1
        weights = (counts > 1) * (1.0 if self.training.weights is None else self.training.weights)
        if not weights.any():
            return np.inf
        counts = np.maximum(counts, 2)
        errors = np.einsum("rok,rok->r", sums, sums) / counts**2
        variances = (squares - counts * errors) / (counts - 1)
        return float(np.average(errors + variances * (1 / self.forest.n_estimators - 1 / counts), weights=weights))


class _BoostingTrials(_Trials):
    """The search starts from the recipe that the model would choose by itself."""

    fixed, clearly_worse = (*_Trials.fixed, "loss", "quantile", "power", "max_bins", "monotonic_cst"), 1.005

    def __init__(self, model: BoostedTrees, training: Training, advance: Advance) -> None:
        super().__init__(advance)
        self.model, self.training, self.learner = model, training, model._learner(training, None, None)
        self.chosen, unit = self._search(model, {}).recipe, self.learner.l2_unit
        penalty, n_columns = self.chosen.l2_regularization or 1.0, training.schema.n_columns
        self.meant = self.chosen._asdict() | {"l2_regularization": self.chosen.l2_regularization * unit}
        self.meant["max_features"] = n_features = math.ceil(self.chosen.max_features * n_columns - 1e-9)
        self.grid = {
            "max_leaf_nodes": _ladder(self.chosen.max_leaf_nodes, max(self.chosen.max_leaf_nodes, 256))[1:],
            "max_features": _ladder(n_features, n_columns),
            "min_samples_leaf": sorted({1, 5, 20, 80, 320, self.chosen.min_samples_leaf}),
            "l2_regularization": sorted(
                {self.meant["l2_regularization"], *(penalty * 4.0**k * unit for k in range(-2, 4))}
            ),
        }

    def _search(self, model: BoostedTrees, others: dict[str, Any]) -> Outcome:
        given = others | model._given(self.training, self.learner.l2_unit)
        return self.learner.search(given, native(model.n_estimators), lambda amount, note="": None)[0]

    def _measure(self, parameters: dict[str, Any]) -> float:
        trial = clone(self.model).set_params(**parameters)
        trial._validate_params()
        found = self._search(trial, self.chosen._asdict())
        return float(
            self.learner.loss.reported(found.losses[found.best_round - 1 if trial.n_estimators is None else -1, 1])
        )

    def finish(self, best: dict[str, Any]) -> None:
        self.model.set_params(**best)._boost_and_adopt(self.training, self.learner, tuning_=pd.DataFrame(self.log))


def _climb(trials: _Trials, best: dict[str, Any], name: str, values: Sequence[Any]) -> dict[str, Any]:
    """Move one parameter along its values, in whichever direction lowers the error, until it is clearly worse."""
    start = values.index(best[name])
    for onwards in (values[start + 1 :], values[:start][::-1]):
        for value in onwards:
            error, lowest = trials.error(best | {name: value}), trials.error(best)
            if error >= lowest * trials.clearly_worse:
                break
            if error < lowest:
                best = best | {name: value}
        if best[name] != values[start]:
            break
    return best


def _starting_point(model: Forest | BoostedTrees, trials: _Trials, grid: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """The model's own values where the grid has them, else each list's first."""
    given, meant = model.get_params(), trials.meant
    for name, values in grid.items():
        if name not in given or name in trials.fixed:
            raise ValueError(f"tune cannot search {name!r} for {type(model).__name__}.")
        if not values:
            raise ValueError(f"The grid has no values for {name!r}.")
    return {
        name: next((value for value in (given[name], meant.get(name, values[0])) if _holds(values, value)), values[0])
        for name, values in grid.items()
    }


def _holds(values: Sequence[Any], wanted: Any) -> bool:
    """1 and 1.0 are different sizes."""
    return any(value == wanted and isinstance(value, float) == isinstance(wanted, float) for value in values)


def tune(
    forest: Tuned,
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | float | None = None,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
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

    Returns
    -------
    estimator
        Of the same class. Its ``tuning_`` is a DataFrame of every trial, with a forest's Brier score or mean squared
        error, or boosted trees' loss on held-out rows.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> forest = jitree.RandomForestRegressor(random_state=0)
    >>> jitree.tune(forest, X, y, grid={"min_samples_leaf": [4, 2, 1]}).min_samples_leaf
    1
    """
    if not isinstance(forest, Forest | BoostedTrees):
        raise TypeError(f"tune needs a jitree forest or boosted trees, not {type(forest).__name__}.")
    tuned = clone(forest)
    with notices(forest.verbose), progress(None, "tuning", "trial", forest.verbose) as advance:
        kind: Any = _ForestTrials if isinstance(forest, Forest) else _BoostingTrials
        trials = kind(tuned, tuned._read(X, y, sample_weight), advance)
        lists = trials.grid if grid is None else {name: list(grid[name]) for name in grid}
        best = _starting_point(forest, trials, lists)
        for name, values in [*lists.items()] * _ROUNDS:
            best = _climb(trials, best, name, values)
        trials.finish(best)
    return tuned
