"""What the two boosted estimators share: `fit`, and their trees and margins."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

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
from jitree.estimators.boosting_options import BoostingOptions
from jitree.estimators.cart import DecisionTreeRegressor
from jitree.estimators.category_pairs import given_pairs, tried_pairs
from jitree.estimators.interactions import interaction_constraint
from jitree.estimators.kept_columns import given_columns, given_features
from jitree.estimators.many_trees import OWN_GROUPS, ManyTrees, MarginTrees
from jitree.estimators.offsets import check_offset_name, offset_feature, with_offset_declared
from jitree.estimators.warm_start import check_same_offset, loss_to_continue, rounds_to_add
from jitree.growing.binary.settings import monotonic_directions
from jitree.growing.boosting.category_pairs import Sources, with_pairs
from jitree.growing.boosting.learner import BoostedFit
from jitree.growing.boosting.learners import Learner, learner_for
from jitree.growing.boosting.options import BoostingProblem, LearnerOptions
from jitree.growing.boosting.screening import screened_features
from jitree.growing.boosting.warm_start import (
    continued,
    head_start_of,
    reads_gaps_in,
    with_gaps_as_zeros,
    without_seen_rows,
)
from jitree.growing.folds import RowPair
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.kernels.boosting.state import BINS
from jitree.losses import CustomLoss, Loss, QuantileLoss, loss_named, losses_for
from jitree.model.fitted import FittedModel
from jitree.model.forgetting import without_unused_values
from jitree.model.stages import applied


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
        offset = offset_feature(self.offset, training, loss, directions)
        return LearnerOptions(
            max_bins=int(self.max_bins or BINS - 1),
            directions=directions,
            seed=int(draw_seeds(random_state, 1)[0]),
            n_threads=self._n_threads,
            offset=offset,
            loss_function=self.loss if callable(self.loss) else None,
            interactions=interaction_constraint(self.interaction_cst, training.features.inputs),
            kept_features=given_features(self.kept_columns, training.features, offset),
        )

    def _screens(self) -> bool:
        """Say whether the fit drops the useless columns of a wide table."""
        return self.kept_columns is None and self.n_estimators is None

    def _learner_of(self, problem: BoostingProblem) -> Learner:
        if self._screens():
            problem = problem.with_options(kept_features=screened_features(problem, self.verbose))
        return learner_for(problem)

    def _learner(self, training: Training, validation: Training | None, pairs: Sequence[RowPair] = ()) -> Learner:
        loss = self._loss()
        options = self._options(training, loss, self.random_state)
        return self._learner_of(BoostingProblem(training, loss, options, validation, pairs))

    def _with_further_features(self, training: Training) -> Training:
        return with_pairs(training, self._pairs_for(training))

    def _pairs_for(self, training: Training) -> list[Sources]:
        """Return the pairs of inputs that the user gave, or else those that gain on held-out rows."""
        inputs = training.features.inputs
        constraint = interaction_constraint(self.interaction_cst, inputs)
        is_kept = given_columns(self.kept_columns, inputs)
        if self.category_pairs is not None:
            return given_pairs(self.category_pairs, inputs, constraint, is_kept)
        is_additive = self.max_depth == 1 or self.max_leaf_nodes == 2
        if is_additive or self.n_estimators is not None:
            return []
        # Drawing from the user's generator would change the fit, even if no pair is kept.
        options_for = partial(self._options, random_state=0)
        return tried_pairs(training, constraint, is_kept, self._screens(), self._loss(), options_for)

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
        learner = self._learner_of(BoostingProblem(training, loss, options, validation))
        fit = learner.fit(self._given_hyperparameters(training, learner), n_rounds, self.verbose)
        if fit.n_rounds:
            self._adopt_fit(fit._replace(model=continued(earlier, fit.model, training, has_gaps)), training, learner)
        else:
            self.history_ = fit.history

    def _boost_and_adopt(self, training: Training, learner: Learner, **attributes: Any) -> None:
        n_rounds = None if self.n_estimators is None else int(self.n_estimators)
        fit = learner.fit(self._given_hyperparameters(training, learner), n_rounds, self.verbose)
        is_repeatable = training.sample_weights is None and training.given_groups is None
        model = replace(fit.model, notes=fit.model.notes._replace(is_repeatable=is_repeatable))
        self._adopt_fit(fit._replace(model=model), training, learner, **attributes)

    def _adopt_fit(self, fit: BoostedFit, training: Training, learner: Learner, **attributes: Any) -> None:
        """Take on the model and all the fitted attributes in one step."""
        self._adopt(
            without_unused_values(fit.model, training.as_scored),
            history_=fit.history,
            settings_=self._settings_of(fit, learner),
            **attributes,
        )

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


def checked_loss(booster: BoostedTrees) -> Loss:
    """Check the booster's parameters, and return its loss."""
    booster._validate_params()
    return booster._loss()


def with_category_pairs(booster: BoostedTrees, training: Training) -> Training:
    """Return the table with the pairs of columns that `booster.fit` would add to it."""
    return booster._with_further_features(training)


def boosting_learner(booster: BoostedTrees, training: Training, pairs: Sequence[RowPair]) -> Learner:
    """The learner that `booster.fit` would use, but with these folds if there are any.

    Its `options.kept_features` has the features that screening or `kept_columns` has left.
    """
    return booster._learner(training, None, pairs)


def given_hyperparameters(booster: BoostedTrees, training: Training, learner: Learner) -> dict[str, Any]:
    """Check the booster's parameters, and return the hyperparameters that the user set, in the learner's units."""
    checked_loss(booster)
    return booster._given_hyperparameters(training, learner)


def boost_with(booster: BoostedTrees, training: Training, learner: Learner, **attributes: Any) -> None:
    """`booster.fit` with a learner that has binned the table already. It also sets these fitted attributes."""
    booster._boost_and_adopt(training, learner, **attributes)
