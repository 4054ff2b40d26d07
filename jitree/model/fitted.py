"""`FittedModel`: all that a fit produces, as one value that never changes.

A call takes it from the estimator once, and reads nothing else, so a refit on another thread cannot tear an answer.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import jitree
from jitree._cached import cached_property
from jitree._progress import notices
from jitree.data.schema import Encoded, Schema
from jitree.data.suspicions import NARROWED
from jitree.data.targets import Target
from jitree.kernels.runtime.launch import thread_count
from jitree.model.bootstrap import Bootstrap
from jitree.model.calibration import Calibration, Intervals
from jitree.model.calibrators import Calibrators
from jitree.model.combination import Combination
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree
from jitree.model.margins import BoostedEnsemble
from jitree.model.narrowing import narrowed_columns
from jitree.model.notes import NO_NOTES, Notes, guessed_notes
from jitree.model.outliers import Outliers
from jitree.model.tree import Tree, public_tree


class Sampling(NamedTuple):
    """What a forest needs in order to draw its trees' samples again."""

    seeds: np.ndarray
    bootstrap: Bootstrap | None
    n_rows: int


NO_SAMPLING = Sampling(np.empty(0, np.int64), None, 0)  # a single tree's


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """Its methods take encoded tables. A row's *value* is shaped (outputs, most classes), or (outputs, 1)."""

    schema: Schema
    target: Target
    ensemble: Ensemble
    sampling: Sampling = NO_SAMPLING
    leaf_rows: dict[str, np.ndarray] | None = None  # a quantile forest's: see leafmates.py
    notes: Notes = NO_NOTES
    calibration: Calibration | None = None
    outliers: Outliers | None = None  # an isolation forest's, whose trees are held as boosted ones
    # From the estimator, as it stood when the model was taken.
    name: str = "the model"
    n_jobs: int | None = None
    verbose: int | None = None

    @property
    def trees(self) -> tuple[FlatTree, ...]:
        return self.ensemble.trees

    @property
    def combination(self) -> Combination:
        return self.ensemble.combination

    @property
    def classifies(self) -> bool:
        return self.target.classes is not None

    @property
    def is_forest(self) -> bool:
        return len(self.sampling.seeds) > 0

    @property
    def boosted(self) -> BoostedEnsemble | None:
        return self.ensemble if isinstance(self.ensemble, BoostedEnsemble) else None

    @property
    def is_single(self) -> bool:
        return not (self.is_forest or self.boosted)

    @cached_property
    def curves(self) -> Calibrators | None:
        return self.calibration.curves if self.calibration else None

    @property
    def intervals(self) -> Intervals:
        if not (self.calibration and self.calibration.intervals):
            raise ValueError(
                f"{self.name} has no intervals. A regressor gets them from jitree.calibrate, and loses them at a refit."
            )
        return self.calibration.intervals

    @property
    def n_threads(self) -> int:
        return thread_count(self.n_jobs)

    @cached_property
    def public_tree(self) -> Tree:
        return public_tree(self.trees[0], self.schema)

    def noted(self, class_weight: Any) -> "FittedModel":
        """With a guess at the notes, if the fit left none."""
        if self.notes is not NO_NOTES:
            return self
        return replace(self, notes=guessed_notes(self.trees[0], self.is_forest, self.sampling.bootstrap, class_weight))

    def member(self, index: int) -> "FittedModel":
        """One of the trees, as a single tree. A boosted one is a regression tree, of its step."""
        tree = self.trees[index].view()
        target = self.target
        if self.boosted:
            tree = replace(tree, splits=tree.splits.with_own_records())
            target = Target(None, 1, (self.margin_names[index % self.boosted.n_margins],))
        return FittedModel(self.schema, target, Ensemble([tree]), notes=self.notes.of_tree(index))

    @property
    def margin_names(self) -> list[str]:
        """What each of the boosted trees' margins is, in words."""
        (name,) = self.target.names or ("y",)
        classes = self.target.classes
        if classes is None:
            return [f"log of {name}" if self.combination.link == "exp" else str(name)]
        labels = [f"{name} = " * bool(self.target.names) + str(label) for label in classes[0]]
        return (
            [f"log-odds of {labels[1]}"]
            if len(labels) == 2 > len(self.combination.starts)
            else [f"margin of {label}" for label in labels]
        )

    def sums(self) -> list["FittedModel"]:
        """Models whose answers add up over their trees: this one, or one for the sum in each of its margins."""
        if not self.boosted:
            return [self.raw()]
        return [replace(self.raw(), target=Target(None, 1), ensemble=part) for part in self.boosted.parts]

    def raw(self) -> "FittedModel":
        return replace(self, calibration=None)

    def quiet(self) -> "FittedModel":
        """For work that has a progress bar of its own."""
        return replace(self, verbose=0)

    def part(self, trees: slice) -> "FittedModel":
        """Some of the trees, as a quiet model of their own."""
        chosen = self.trees[trees]
        ensemble = Ensemble(chosen, Combination(len(chosen), self.combination.votes))
        return FittedModel(self.schema, self.target, ensemble, n_jobs=self.n_jobs, verbose=0)

    def in_unit(self, unit: float) -> "FittedModel":
        """This model as if its regression targets were divided by `unit`."""
        return self if unit == 1 else replace(self, ensemble=self.ensemble.in_unit(unit))

    def encode(self, X: Any) -> Encoded:
        with notices(self.verbose):
            encoded = self.schema.encode(X, self.name)
        columns = narrowed_columns(self.ensemble.risky_values, encoded)
        NARROWED.check(self.name, [self.schema.labels[column] for column in columns])
        return encoded

    def sums_of(self, X: Encoded) -> np.ndarray:
        """What the trees alone give: their values or, if they are boosted, their margins."""
        with notices(self.verbose):
            method = self.boosted.margins if self.boosted else self.ensemble.scorer(X).values
            return method(X, self.n_threads, self.verbose)

    def calibrated(self, sums: np.ndarray) -> np.ndarray:
        """The model's values, from those."""
        with notices(self.verbose):
            if self.curves:
                return self.curves.of(self.boosted.scores(sums) if self.boosted else sums, self.n_threads)
            return self.combination.linked(sums, self.n_threads) if self.boosted else sums

    def values(self, X: Encoded) -> np.ndarray:
        return self.calibrated(self.sums_of(X))

    def values_of_row(self, row: Any) -> np.ndarray:
        """For one row as the user gave it, with the least overhead."""
        X = self.schema.encode_row(row)[None]
        if self.verbose != 0:
            return self.ensemble.row_scorer.values_of_few(X, self.curves)
        with notices(0):
            return self.ensemble.row_scorer.values_of_few(X, self.curves)

    def winners(self, X: Encoded) -> np.ndarray:
        """The codes of the classes that the model names, shaped (rows, outputs)."""
        if self.calibration:
            return self.calibration.winners(self.values(X))
        with notices(self.verbose):
            return self.ensemble.scorer(X).winners(X, self.n_threads, self.verbose)

    def winners_of(self, values: np.ndarray) -> np.ndarray:
        return (self.calibration or Calibration()).winners(values)

    def predictions(self, values: np.ndarray) -> np.ndarray:
        """What `predict` gives."""
        if self.outliers:
            return self.outliers.verdicts(values)
        return self.target.labels(self.winners_of(values)) if self.classifies else self.target.predictions(values)

    def ends(self, X: Encoded) -> np.ndarray:
        """The node at which each row ends, shaped (rows, trees)."""
        with notices(self.verbose):
            return self.ensemble.scorer(X, adds=False).ends(X, self.n_threads, self.verbose)

    def importances(self) -> np.ndarray:
        gains = self.ensemble.gains()
        return gains / (gains.sum() or 1.0)


class Estimator(ABC):
    """Any of jitree's models."""

    @abstractmethod
    def _fitted(self) -> FittedModel:
        """The model as it is now; NotFittedError if there is none."""


BOOSTERS = [f"{binned}GradientBoosting{task}" for binned in ("", "Hist") for task in ("Classifier", "Regressor")]


def sklearn_namesake(model: object) -> type | None:
    """The scikit-learn class of trees that `model` belongs to, if any. `from_sklearn` takes just those."""
    kinds = (kind for kind in type(model).__mro__ if kind.__module__.startswith(("sklearn.tree", "sklearn.ensemble")))
    return next((kind for kind in kinds if kind.__name__ in (*jitree.__all__, *BOOSTERS)), None)


def advice_for(model: object) -> str:
    """What to do with something that is not a jitree model, as the end of a message."""
    if sklearn_namesake(model):
        return " Convert it with jitree.from_sklearn."
    if (library := type(model).__module__.partition(".")[0]) in ("lightgbm", "xgboost"):
        return f" Convert it with jitree.from_{library}."
    if library == "sklearn":
        return " If it wraps a tree or forest, pass that: a pipeline's last step, say, or a search's best_estimator_."
    return ""


def fitted(model: Estimator, caller: str) -> FittedModel:
    if not isinstance(model, Estimator):
        name = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"{caller} needs a jitree model, not {name}.{advice_for(model)}")
    return model._fitted()


def fitted_predictor(model: Estimator, caller: str) -> FittedModel:
    if (taken := fitted(model, caller)).outliers:
        raise TypeError(f"{caller} needs a classifier or a regressor, not an IsolationForest.")
    return taken


def fitted_tree(model: Estimator, caller: str) -> FittedModel:
    if not (taken := fitted(model, caller)).is_single:
        whose = "forest" if taken.is_forest else "model"
        raise TypeError(f"{caller} takes one tree. Pass one of the {whose}'s, such as {whose}.estimators_[0].")
    return taken


def fitted_forest(model: Estimator, caller: str) -> FittedModel:
    if not (taken := fitted_predictor(model, caller)).is_forest:
        what = "has boosted trees, which draw no bags and are not alike" if taken.boosted else "is a single tree"
        raise TypeError(f"{caller} needs a forest, and {taken.name} {what}.")
    return taken
