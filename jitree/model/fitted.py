"""`FittedModel`: all that a fit produces, as one value that never changes.

A call takes it from the estimator once, and reads nothing else, so a refit on another thread cannot tear an answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import jitree
from jitree._cached import cached_property
from jitree._hints import HasParams
from jitree._progress import notices
from jitree.data.features import FeatureMap
from jitree.data.rows import KeptRows, without_empty_rows
from jitree.data.schema import Encoded, Schema
from jitree.data.targets import Target, read_outputs
from jitree.data.values import native
from jitree.kernels.runtime.launch import thread_count
from jitree.losses import Loss
from jitree.model.bootstrap import Bootstrap
from jitree.model.calibration import Calibration, Intervals
from jitree.model.calibrators import Calibrators
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree
from jitree.model.notes import NO_NOTES, Notes, guessed_notes
from jitree.model.offsets import OffsetColumn
from jitree.model.pooled import PooledEnsemble
from jitree.model.stages import (
    ARGMAX,
    AnomalyScore,
    Below,
    Exp,
    LogOdds,
    Offset,
    OutputStages,
    ValueStage,
    applied,
)
from jitree.model.tree import Tree, public_tree
from jitree.model.wrappers import without_wrappers

OUTLIER_LABELS = np.array([-1, 1])  # for the codes that `Below` gives, as in scikit-learn


class Sampling(NamedTuple):
    """What a forest needs in order to draw its trees' samples again."""

    seeds: np.ndarray
    bootstrap: Bootstrap | None
    n_rows: int


NO_SAMPLING = Sampling(np.empty(0, np.int64), None, 0)  # for any model but a forest


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """Trees, what their rows and answers mean, and the output stages that turn their sums into those answers.

    Its scoring methods take the features that `encode` gives. A row's *values* are its probabilities or predicted
    numbers, shaped (outputs, most classes) or (outputs, 1).
    """

    features: FeatureMap
    target: Target
    ensemble: Ensemble
    output: OutputStages
    sampling: Sampling = NO_SAMPLING
    leaf_rows: dict[str, np.ndarray] | None = None  # a quantile or survival forest's training rows: see leafmates.py
    notes: Notes = NO_NOTES
    calibration: Calibration | None = None
    loss: Loss | None = None  # the one that boosted trees were fitted to
    offset: OffsetColumn | None = None  # the feature that boosted trees add to the sum of their leaves
    # From the estimator, as it stood when the model was taken.
    name: str = "the model"
    n_jobs: int | None = None
    verbose: int | None = None

    @classmethod
    def averaging(cls, features: FeatureMap, target: Target, ensemble: Ensemble, **fields: Any) -> "FittedModel":
        """A single tree or a forest, whose values are the mean of its trees' answers."""
        output = OutputStages.mean_of(len(ensemble.trees), target.classes is not None)
        return cls(features, target, ensemble, output, **fields)

    # What it is. The kind of a model is for wording and refusals; answers follow from `output` alone.

    @property
    def schema(self) -> Schema:
        """The input columns. `features.schema` describes what the trees test."""
        return self.features.inputs

    @property
    def trees(self) -> tuple[FlatTree, ...]:
        return self.ensemble.trees

    @property
    def classifies(self) -> bool:
        return self.target.classes is not None

    @property
    def is_forest(self) -> bool:
        return len(self.sampling.seeds) > 0

    @property
    def is_boosted(self) -> bool:
        return self.loss is not None

    @property
    def finds_outliers(self) -> bool:
        return isinstance(self.output.decision, Below)

    @property
    def has_margins(self) -> bool:
        """Whether each tree only adds to margins, and so does not predict the target by itself."""
        return isinstance(self.ensemble, PooledEnsemble)

    @property
    def has_vector_leaves(self) -> bool:
        """Whether each tree adds to the margins of all the classes."""
        return self.trees[0].has_vector_leaves

    @property
    def has_levels(self) -> bool:
        """Whether the outputs are the quantiles in a list, which are all of one target."""
        return self.output.has_levels

    @property
    def n_rounds(self) -> int:
        """The rounds of boosted trees."""
        assert isinstance(self.ensemble, PooledEnsemble)
        return self.ensemble.n_rounds

    @property
    def is_single(self) -> bool:
        return not (self.is_forest or self.has_margins)

    @property
    def calibrators(self) -> Calibrators | None:
        return self.output.find(Calibrators)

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

    @property
    def value_shape(self) -> tuple[int, int]:
        """The shape of one row's values."""
        return self.target.n_outputs, int(self.target.n_classes.max())

    @property
    def labels(self) -> tuple[np.ndarray, ...] | None:
        """For each output, what the codes of `predicted_classes` stand for. None for a regressor."""
        return (OUTLIER_LABELS,) if self.finds_outliers else self.target.classes

    @property
    def margin_scale(self) -> str:
        """What the margins measure, and so the SHAP values too."""
        links = self.output.links
        if links and links[0].input_scale:
            return links[0].input_scale
        if not self.classifies:
            return "prediction"
        return "log-odds" if self.has_margins else "probability"

    @property
    def margin_names(self) -> list[str]:
        """What each margin of a model that `has_margins` is, in words."""
        if self.has_levels:
            return list(map(str, self.target.names or ()))
        (name,) = self.target.names or ("y",)
        if self.target.classes is None:
            return [str(name) if self.margin_scale == "prediction" else f"{self.margin_scale} of {name}"]
        prefix = f"{name} = " if self.target.names else ""
        labels = [f"{prefix}{label!s}" for label in self.target.classes[0]]
        if self.ensemble.shape[1] == 1:
            return [f"log-odds of {labels[1]}"]
        return [f"margin of {label}" for label in labels]

    @property
    def typical_values(self) -> np.ndarray:
        """Some numbers of the size of the model's values, to choose a unit by."""
        first_leaves = self.trees[0].leaves.value_amount
        offset = self.output.find(Offset)
        if offset is None:
            return first_leaves
        if self.margin_scale == "prediction":
            return np.append(offset.base_scores, first_leaves)
        return self.values_from(np.array([[offset.base_scores]])).ravel()

    @cached_property
    def public_tree(self) -> Tree:
        return public_tree(self.trees[0], self.features)

    # Models made from it.

    def noted(self, class_weight: Any) -> "FittedModel":
        """This model with a guess at the notes, if the fit left none."""
        if self.notes is not NO_NOTES:
            return self
        return replace(self, notes=guessed_notes(self.trees[0], self.is_forest, self.sampling.bootstrap, class_weight))

    def member(self, index: int) -> "FittedModel":
        """One of the trees, as a single tree. One that adds to margins becomes a regression tree of what it adds."""
        tree = self.trees[index].view()
        target = self.target.as_regression
        if self.has_margins:
            tree = replace(tree, splits=tree.splits.with_own_records())
            target = Target(None, tree.n_outputs, self._step_names(index))
        return FittedModel.averaging(self.features, target, Ensemble([tree]), notes=self.notes.of_tree(index))

    def _step_names(self, index: int) -> tuple[Hashable, ...]:
        """The names of one tree's outputs. A tree with an output for each class calls them by the bare labels."""
        if self.has_vector_leaves and self.target.classes:
            return tuple(map(native, self.target.classes[0]))
        return (self.margin_names[index % self.ensemble.shape[1]],)

    def part(self, trees: slice) -> "FittedModel":
        """Some of a forest's trees, as a quiet model of their own."""
        ensemble = Ensemble(self.trees[trees], self.ensemble.votes)
        return FittedModel.averaging(self.features, self.target, ensemble, n_jobs=self.n_jobs, verbose=0)

    def additive_parts(self) -> tuple[list["FittedModel"], tuple[ValueStage, ...]]:
        """Models whose margins are proportional to the sum of all their trees; and the linear stages still to apply.

        The parts' margins, side by side and taken through those stages, are this model's.
        """
        if not self.has_margins:
            return [self], ()
        plain_sum = OutputStages.mean_of(1, classifies=False)
        whole = replace(self, target=Target(None, self.trees[0].n_outputs), output=plain_sum, offset=None)
        return [replace(whole, ensemble=part) for part in self.ensemble.parts], self.output.linear

    def on_target_scale(self) -> "FittedModel":
        """This model, but giving the path lengths that an isolation forest's trees predict in place of its scores."""
        return replace(self, output=OutputStages(self.output.linear)) if self.output.find(AnomalyScore) else self

    def quiet(self) -> "FittedModel":
        """This model without a progress bar, for work that has one of its own."""
        return replace(self, verbose=0)

    def in_unit(self, unit: float) -> "FittedModel":
        """This model as if its regression targets were divided by `unit`."""
        if unit == 1 or self.classifies:
            return self
        is_logged = bool(self.output.find(Exp))

        def rescaled(offset: Offset) -> Offset:
            scores = np.array(offset.base_scores)
            return Offset(tuple((scores - np.log(unit) if is_logged else scores / unit).tolist()))

        stages = [rescaled(stage) if isinstance(stage, Offset) else stage for stage in self.output.stages]
        ensemble = self.ensemble if is_logged else self.ensemble.in_unit(unit)
        offset = self.offset._replace(unit=self.offset.unit * unit) if self.offset and not is_logged else self.offset
        return replace(self, ensemble=ensemble, output=OutputStages(stages), offset=offset)

    @property
    def links_before_calibrators(self) -> tuple[ValueStage, ...]:
        """Calibrators replace a model's links. These stages make its margins into the scores that they take."""
        has_two_margins = self.has_margins and self.ensemble.shape[1] == 2
        return (LogOdds(),) if has_two_margins else ()

    # Scoring.

    def with_texts_of(self, X: Any) -> tuple["FittedModel", Any]:
        """This model with the free text of X, which it needs in order to encode X's inputs; and X, to pass on."""
        if not self.features.text_columns:
            return self, X
        features, X = self.features.with_texts_of(X, self.n_threads)
        return replace(self, features=features), X

    def encode_inputs(self, X: Any) -> Encoded:
        """A user's table as numbers, with a column for each input. The model must have the table's texts."""
        with notices(self.verbose):
            return self.schema.encode(X, self.name)

    def encode(self, X: Any) -> Encoded:
        """A user's table as the features that the trees test."""
        model, X = self.with_texts_of(X)
        return model.features.apply(model.encode_inputs(X))

    def encode_labelled(self, X: Any, y: Any) -> tuple[Encoded, np.ndarray, KeptRows]:
        """The inputs and encoded targets of the rows that are not wholly empty, and which rows those are."""
        inputs = self.encode_inputs(X)
        outputs = read_outputs(y, inputs.shape[0], is_survival=self.target.is_survival)
        inputs, outputs, kept = without_empty_rows(inputs, outputs)
        if self.has_levels:  # Every level is judged against the one target.
            return inputs, Target(None, 1).encode(outputs, inputs.shape[0]).repeat(self.target.n_outputs, axis=1), kept
        return inputs, self.target.encode(outputs, inputs.shape[0]), kept

    def labelled_features(self, X: Any, y: Any) -> tuple[Encoded, np.ndarray, KeptRows]:
        """What `encode_labelled` gives, but with features in place of inputs."""
        model, X = self.with_texts_of(X)
        inputs, targets, kept = model.encode_labelled(X, y)
        return model.features.apply(inputs), targets, kept

    def _with_offsets(self, sums: np.ndarray, X: Encoded) -> np.ndarray:
        return sums if self.offset is None else sums + self.offset.of(X, self.features)[:, None, None]

    def margins(self, X: Encoded) -> np.ndarray:
        """The sums of the leaves and any offset, after the linear stages. A forest's are its uncalibrated values."""
        with notices(self.verbose):
            quotients = self.ensemble.scorer(X).sums(X, self.output.divisor, self.n_threads, self.verbose)
        return applied(self.output.linear[1:], self._with_offsets(quotients, X))

    def values_from(self, margins: np.ndarray) -> np.ndarray:
        with notices(self.verbose):
            return applied(self.output.links, margins, self.n_threads)

    def values(self, X: Encoded) -> np.ndarray:
        return self.values_from(self.margins(X))

    def staged_values(self, X: Encoded) -> Iterator[np.ndarray]:
        """The values after each round of boosting."""
        assert isinstance(self.ensemble, PooledEnsemble)
        for sums in self.ensemble.staged_sums(X, self.n_threads):
            yield self.values_from(applied(self.output.linear, self._with_offsets(sums, X)))

    def values_of_row(self, row: Any) -> np.ndarray:
        """The values of one row as the user gave it, with the least overhead."""
        features = self.features
        X = (features.inputs if features.is_identity else features).encode_row(row)[None]
        if self.offset:
            return self.values(X)
        if self.verbose != 0:
            return self.ensemble.row_scorer.values_of_row(X, self.output)
        with notices(0):
            return self.ensemble.row_scorer.values_of_row(X, self.output)

    def predicted_classes(self, X: Encoded) -> np.ndarray:
        """The codes of the classes that the model names, shaped (rows, outputs)."""
        if self.output.after_division or self.output.decision != ARGMAX:
            return self.classes_from(self.values(X))
        with notices(self.verbose):
            return self.ensemble.scorer(X).argmax(X, self.output.divisor, self.n_threads, self.verbose)

    def classes_from(self, values: np.ndarray) -> np.ndarray:
        return (self.output.decision or ARGMAX).apply(values)

    def predictions(self, values: np.ndarray) -> np.ndarray:
        """What `predict` gives for rows with these values."""
        if self.output.decision is None:
            return values[:, :, 0] if self.has_levels else self.target.predictions(values)
        codes = self.classes_from(values)
        return OUTLIER_LABELS[codes[:, 0]] if self.finds_outliers else self.target.labels(codes)

    def ends(self, X: Encoded) -> np.ndarray:
        """The node at which each row ends, shaped (rows, trees)."""
        with notices(self.verbose):
            return self.ensemble.scorer(X, adds=False).ends(X, self.n_threads, self.verbose)

    def used_inputs(self) -> set[int]:
        """The inputs on which the answers can depend."""
        features = set[int]().union(*(tree.splits.tested_features() for tree in self.trees))
        if self.offset:
            features.add(self.offset.feature)
        return {source for position in features for source in self.features[position].sources}

    def importances(self) -> np.ndarray:
        """Each input's share of the gains of all the splits."""
        gains = self.features.credit(self.ensemble.gains())
        return gains / (gains.sum() or 1.0)


class Estimator(ABC):
    """Any of jitree's models."""

    @abstractmethod
    def _fitted(self) -> FittedModel:
        """The model as it is now; NotFittedError if there is none."""


ModelLike: TypeAlias = Estimator | HasParams  # What a tool takes: a model, or a wrapper that ends in one.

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
        return " If it wraps a model, pass that. Only a Pipeline, a search or a FrozenEstimator is opened."
    return ""


def fitted(model: ModelLike, caller: str) -> FittedModel:
    """Return the model inside any wrappers. Transformers are refused: `pipelines.py` is for tools that can run them."""
    if not isinstance(model, Estimator):
        model = without_wrappers(model, caller)
    if not isinstance(model, Estimator):
        name = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"{caller} needs a jitree model, not {name}.{advice_for(model)}")
    return model._fitted()


def fitted_predictor(model: ModelLike, caller: str) -> FittedModel:
    if (taken := fitted(model, caller)).finds_outliers:
        raise TypeError(f"{caller} needs a classifier or a regressor, not an IsolationForest.")
    return taken


def fitted_tree(model: ModelLike, caller: str) -> FittedModel:
    if not (taken := fitted(model, caller)).is_single:
        whose = "forest" if taken.is_forest else "model"
        raise TypeError(f"{caller} takes one tree. Pass one of the {whose}'s, such as {whose}.estimators_[0].")
    return taken


def fitted_forest(model: ModelLike, caller: str) -> FittedModel:
    if not (taken := fitted_predictor(model, caller)).is_forest:
        what = "has boosted trees, which draw no bags and are not alike" if taken.is_boosted else "is a single tree"
        raise TypeError(f"{caller} needs a forest, and {taken.name} {what}.")
    return taken
