"""What the two boosted estimators share: their parameters, `fit`, and their trees and margins."""

import math
import warnings
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from jitree._hints import ArrayLike, Seed, TableLike
from jitree._progress import notices
from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.data.table import Table
from jitree.data.values import native
from jitree.estimators.base import Predictor
from jitree.estimators.cart import DecisionTreeRegressor
from jitree.estimators.category_pairs import given_pairs, pairs_setting
from jitree.estimators.interactions import interaction_constraint
from jitree.estimators.many_trees import OWN_GROUPS, ManyTrees, MarginTrees
from jitree.estimators.offsets import check_offset_name, offset_feature, with_offset_declared
from jitree.estimators.parameters import MaxFeatures, parameters
from jitree.estimators.warm_start import check_same_offset, loss_to_continue, rounds_to_add
from jitree.growing.binary.settings import monotonic_directions
from jitree.growing.boosting.category_pairs import Sources, candidate_pairs, pairs_that_gain, with_pairs
from jitree.growing.boosting.huber import huber_loss_for
from jitree.growing.boosting.hyperparameters import PresetName
from jitree.growing.boosting.interactions import may_interact
from jitree.growing.boosting.learner import BoostedFit, BoostingLearner
from jitree.growing.boosting.options import LearnerOptions
from jitree.growing.boosting.quantiles import QuantileLearner
from jitree.growing.boosting.scaling import check_training_targets
from jitree.growing.boosting.warm_start import (
    continued,
    head_start_of,
    reads_gaps_in,
    with_gaps_as_zeros,
    without_seen_rows,
)
from jitree.growing.folds import RowPair
from jitree.growing.limits import UNLIMITED, feature_count, row_count
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.kernels.boosting.state import BINS
from jitree.losses import AbsoluteError, CustomLoss, HuberLoss, Loss, QuantileLoss, loss_named, losses_for
from jitree.model.fitted import FittedModel
from jitree.model.forgetting import without_unused_values
from jitree.model.stages import applied

_RUNNING_PARAMETERS = ("warm_start", "random_state", "n_jobs", "verbose")  # They are no part of `settings_`.

Learner = BoostingLearner | QuantileLearner


@parameters
class BoostingOptions:
    n_estimators: int | None = None
    learning_rate: float | None = None
    max_leaf_nodes: int | None = None
    max_depth: int | None = None
    min_samples_leaf: int | float | None = None
    l2_regularization: float | None = None
    max_features: MaxFeatures = None
    max_samples: int | float | None = None
    max_bins: int | None = None
    monotonic_cst: ArrayLike | Mapping[Any, int] | None = None
    interaction_cst: Literal["pairwise", "no_interactions"] | Collection[Collection[Hashable]] | None = None
    style: PresetName | None = None
    offset: Hashable | None = None
    category_pairs: Sequence[tuple[Hashable, Hashable]] | None = None
    warm_start: bool = False

    def _given_hyperparameters(self, training: Training, l2_unit: float) -> dict[str, Any]:
        """The fields of `Hyperparameters` that the user set, converted to the learner's units."""
        n_rows = training.n_weighted
        n_columns = training.features.n_features
        converters: dict[str, Callable[[Any], float]] = {
            "learning_rate": float,
            "max_leaf_nodes": int,
            "max_depth": lambda depth: min(int(depth), UNLIMITED),
            "min_samples_leaf": lambda limit: row_count(limit, n_rows),
            "l2_regularization": lambda penalty: float(penalty) / l2_unit,
            "max_features": lambda limit: feature_count(limit, n_columns) / n_columns,
            "max_samples": lambda size: min(size if isinstance(size, float) else size / n_rows, 1.0),
        }
        given: dict[str, Any] = {} if self.style is None else {"preset": str(self.style)}
        for name, convert in converters.items():
            value = native(getattr(self, name))
            if value is not None:
                given[name] = convert(value)
        return given


def _learner_for(
    training: Training, validation: Training | None, pairs: Sequence[RowPair], loss: Loss, options: LearnerOptions
) -> Learner:
    if isinstance(loss, QuantileLoss):
        return QuantileLearner(training, validation, pairs, loss, options)
    if isinstance(loss, HuberLoss) and loss.delta is None:
        check_training_targets(loss, training)
        loss = huber_loss_for(training, options)
    return BoostingLearner(training, validation, pairs, loss, options)


def _has_link(estimator: "BoostedTrees") -> bool:
    """Whether margins differ from predictions, so that the estimator has a `decision_function`.

    Otherwise that method would add nothing, and scikit-learn's checks forbid it of a regressor.
    """
    named = losses_for(is_classifier(estimator)).get(str(estimator.loss))
    loss = estimator._fitted().loss if estimator.__sklearn_is_fitted__() else named
    return loss is not None and loss.link != "identity"


class BoostedTrees(ManyTrees, Predictor, BoostingOptions):
    """The base class of `BoostedTreesClassifier` and `BoostedTreesRegressor`."""

    history_: pd.DataFrame
    tuning_: pd.DataFrame
    settings_: dict[str, Any]

    __metadata_request__fit = OWN_GROUPS
    _balances_weights = True
    _takes_outputs = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # Whatever `max_bins` is.
        return tags

    def _validate_params(self) -> None:
        check_offset_name(self.offset)
        super()._validate_params()
        if self.max_bins is not None and self.max_bins >= BINS:
            raise ValueError(f"max_bins must be at most {BINS - 1} for boosted trees, which keep a bin in a byte.")
        max_samples = native(self.max_samples)
        is_share = not isinstance(max_samples, int | None)
        if is_share and not max_samples <= 1:  # This refuses NaN too.
            raise ValueError(f"max_samples={self.max_samples} is a share of the rows, and must be at most 1.0.")

    def _column_types(self, table: Table) -> Any:
        return with_offset_declared(self.offset, self.column_types, table)

    def _loss(self) -> Loss:
        if self.loss != QuantileLoss.name and not np.isscalar(vars(self).get("quantile", 0.5)):
            raise ValueError(f"A list of quantiles needs loss='quantile', but loss={self.loss!r}.")
        if callable(self.loss) and not self._classifies:
            return CustomLoss()
        if self.loss == CustomLoss.name and not self._classifies:
            raise ValueError(
                "This model was fitted under a loss function that was not stored with it. To fit it again, call "
                "set_params(loss=function)."
            )
        return loss_named(self.loss, vars(self), self._classifies)

    def _options(self, training: Training, loss: Loss, random_state: Seed) -> LearnerOptions:
        directions = monotonic_directions(self.monotonic_cst, training)
        if directions is None:
            directions = np.zeros(training.features.n_features)
        return LearnerOptions(
            max_bins=int(self.max_bins or BINS - 1),
            directions=directions,
            seed=int(draw_seeds(random_state, 1)[0]),
            n_threads=self._n_threads,
            offset=offset_feature(self.offset, training, loss, directions),
            loss_function=self.loss if callable(self.loss) else None,
            interactions=interaction_constraint(self.interaction_cst, training.features.inputs),
        )

    def _learner(self, training: Training, validation: Training | None, pairs: Sequence[RowPair] = ()) -> Learner:
        loss = self._loss()
        return _learner_for(training, validation, pairs, loss, self._options(training, loss, self.random_state))

    def _with_further_features(self, training: Training) -> Training:
        return with_pairs(training, self._pairs_for(training))

    def _pairs_for(self, training: Training) -> list[Sources]:
        """Return the pairs of inputs that the user gave, or else those that gain on held-out rows."""
        inputs = training.features.inputs
        constraint = interaction_constraint(self.interaction_cst, inputs)
        if self.category_pairs is not None:
            return given_pairs(self.category_pairs, inputs, constraint)
        is_additive = self.max_depth == 1 or self.max_leaf_nodes == 2
        if is_additive or self.n_estimators is not None:
            return []
        candidates = [sources for sources in candidate_pairs(training) if may_interact(constraint, *sources)]
        return pairs_that_gain(training, candidates, self._trial_learner) if candidates else []

    def _trial_learner(self, training: Training, held_out: Training) -> BoostingLearner:
        """Return a learner whose losses compare with another's, as they would not if each chose Huber's delta."""
        loss = AbsoluteError() if self._loss().is_robust else self._loss()
        # Drawing from the user's generator would change the fit, even if no pair is kept.
        return BoostingLearner(training, held_out, (), loss, self._options(training, loss, random_state=0))

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | float | None = None,
        *,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | float | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Find the size on held-out rows, unless ``n_estimators`` gives it, and then boost on all of ``X``.

        With ``warm_start``, a fitted model keeps its trees, and gains more.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Numbers, text, categories and dates, with or without missing values.
        y : array-like of shape (rows,)
            The classes or numbers to predict.
        sample_weight : array-like of shape (rows,), optional
            It multiplies a row's loss. A row with no weight takes no part.
        X_val, y_val, sample_weight_val : as the first three, optional
            Rows to stop by, such as later ones, in place of some of ``X``. They are never trained on. The trees are
            kept up to their best round, so ``n_estimators`` is then only the most.
        groups : array-like of shape (rows,), optional
            Rows with the same label, such as one customer's, are held out together.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator stays as it was.
        """
        with notices(self.verbose):
            if self.warm_start and self.__sklearn_is_fitted__():
                self._continue(self._fitted(), (X, y, sample_weight, groups), (X_val, y_val, sample_weight_val))
                return self
            training = self._read(X, y, sample_weight, groups)
            if training.target.classes:  # The learner makes its own copy in floats, so this one can be small.
                training = replace(training, y=training.y.astype(np.uint16))
            validation = self._read_validation(training, X_val, y_val, sample_weight_val)
            self._boost_and_adopt(training, self._learner(training, validation))
        return self

    def _continue(self, earlier: FittedModel, rows: tuple[Any, ...], validation_rows: tuple[Any, ...]) -> None:
        """Add rounds to the earlier model. The two tuples are the arguments of `_read` and of `_read_validation`."""
        self._validate_params()
        loss = loss_to_continue(self._loss(), earlier)
        has_gaps = reads_gaps_in(earlier, rows[0])
        reader = replace(earlier, features=FeatureMap(Schema(earlier.schema.n_columns))) if has_gaps else earlier
        training = self._read_as(reader, *rows)
        validation = self._read_validation(training, *validation_rows)
        validation = validation and without_seen_rows(earlier, validation)
        options = self._options(training, loss, self.random_state)
        check_same_offset(options.offset, earlier)
        n_rounds = rounds_to_add(self.n_estimators, earlier, has_validation=validation is not None)
        if n_rounds == 0:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
            return

        options = options._replace(head_start=head_start_of(earlier, training, validation, has_gaps))
        if has_gaps:
            training = with_gaps_as_zeros(training, earlier)
            validation = validation and with_gaps_as_zeros(validation, earlier)
        learner = _learner_for(training, validation, (), loss, options)
        fit = learner.fit(self._given_hyperparameters(training, learner.l2_unit), n_rounds, self.verbose)
        if fit.n_rounds:
            self._adopt_fit(fit._replace(model=continued(earlier, fit.model, training, has_gaps)), training, learner)
        else:
            self.history_ = fit.history

    def _boost_and_adopt(self, training: Training, learner: Learner, **attributes: Any) -> None:
        n_rounds = None if self.n_estimators is None else int(self.n_estimators)
        fit = learner.fit(self._given_hyperparameters(training, learner.l2_unit), n_rounds, self.verbose)
        is_repeatable = training.sample_weights is None and training.given_groups is None
        model = replace(fit.model, notes=fit.model.notes._replace(is_repeatable=is_repeatable))
        self._adopt_fit(fit._replace(model=model), training, learner, **attributes)

    def _adopt_fit(self, fit: BoostedFit, training: Training, learner: Learner, **attributes: Any) -> None:
        """Take on the model and all the fitted attributes in one step."""
        self._adopt(
            without_unused_values(fit.model, training.as_scored),
            history_=fit.history,
            settings_=self._settings_of(fit, learner.l2_unit),
            **attributes,
        )

    def _settings_of(self, fit: BoostedFit, l2_unit: float) -> dict[str, Any]:
        """Return parameters that give a like model with no search: those that were chosen, and those that were set."""
        best = fit.plan.hyperparameters
        n_columns = fit.model.features.n_features
        chosen = {
            "style": best.preset,
            "learning_rate": fit.plan.mean_rate(fit.n_rounds),
            "max_leaf_nodes": best.max_leaf_nodes,
            "max_depth": None,
            "min_samples_leaf": best.min_samples_leaf,
            "l2_regularization": best.l2_regularization * l2_unit,
            "max_features": math.ceil(best.max_features * n_columns - 1e-9),  # A rounding error must not add a column.
            "max_samples": float(best.max_samples),
        }
        if isinstance(fit.model.loss, HuberLoss):
            chosen["delta"] = fit.model.loss.delta
        chosen |= pairs_setting(fit.model.features)
        return chosen | self._changed_parameters() | {"n_estimators": fit.model.n_rounds}

    def _changed_parameters(self) -> dict[str, Any]:
        """Return the parameters that shape the model and differ from their defaults."""
        changed = {}
        for field in fields(self):
            value = getattr(self, field.name)
            is_default = isinstance(value, type(field.default)) and value == field.default
            if not is_default and field.name not in _RUNNING_PARAMETERS:
                changed[field.name] = value
        return changed

    @property
    def n_estimators_(self) -> int:
        """The number of rounds."""
        return self._fitted().n_rounds

    @property
    def estimators_(self) -> Sequence[DecisionTreeRegressor]:
        """The trees in order, as regression trees that predict what they add to the margins."""
        return MarginTrees(self._fitted())

    @available_if(_has_link)
    def decision_function(self, X: TableLike) -> np.ndarray:
        """Each row's margin: the sum of its trees' steps and any offset, before the link.

        Parameters
        ----------
        X : as in `predict`
            The rows.

        Returns
        -------
        ndarray of shape (rows,) or (rows, classes)
            The log-odds of the second of two classes, or a margin for each of more. A regressor has this method
            only under a loss with a link, where it is the logarithm or the log-odds of the prediction.
        """
        model = self._fitted()
        margins = applied(model.links_before_calibrators, model.margins(model.encode(X)))[:, 0]
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def _staged_values(self, X: TableLike) -> tuple[FittedModel, Iterator[np.ndarray]]:
        """The fitted model, and its values for these rows after each round."""
        model = self._fitted()
        return model, model.staged_values(model.encode(X))

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """What `predict` would give after each round.

        Parameters
        ----------
        X : as in `predict`
            The rows.

        Returns
        -------
        iterator of ndarray
            ``n_estimators_`` of them.
        """
        model, stages = self._staged_values(X)
        return map(model.predictions, stages)


def boosting_learner(booster: BoostedTrees, training: Training, pairs: Sequence[RowPair]) -> Learner:
    """The learner that `booster.fit` would use, but with these folds if there are any."""
    return booster._learner(training, None, pairs)


def given_hyperparameters(booster: BoostedTrees, training: Training, l2_unit: float) -> dict[str, Any]:
    """Check the booster's parameters, and return the hyperparameters that the user set, in the learner's units."""
    booster._validate_params()
    return booster._given_hyperparameters(training, l2_unit)


def boost_with(booster: BoostedTrees, training: Training, learner: Learner, **attributes: Any) -> None:
    """`booster.fit` with a learner that has binned the table already. It also sets these fitted attributes."""
    booster._boost_and_adopt(training, learner, **attributes)
