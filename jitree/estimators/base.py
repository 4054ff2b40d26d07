"""The base classes of the estimators, which check the parameters, encode the table and hold the fitted model.

All that a fit learns is in one immutable `FittedModel`. An estimator "adopts" it as the last step of `fit`.
"""

import warnings
from copy import copy, deepcopy
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import metadata_routing
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from jitree._hints import ArrayLike, TableLike
from jitree.data.features import FeatureMap
from jitree.data.learning import learn_schema
from jitree.data.limits import examples
from jitree.data.rows import without_empty_rows
from jitree.data.schema import Schema
from jitree.data.suspicions import check_order
from jitree.data.table import Table, open_table
from jitree.data.targets import Target, read_outputs
from jitree.data.unseen import with_unseen_codes
from jitree.data.values import is_number, native
from jitree.data.weights import group_codes, row_weights, training_weights
from jitree.estimators.parameters import CommonOptions
from jitree.estimators.sklearn_bases import MultiOutputMixin
from jitree.estimators.storable import Storable, contents
from jitree.estimators.unseen import cut_in_order, learns_from_gaps
from jitree.growing.binary.settings import directions_by_position
from jitree.growing.feature_choice import choose_features
from jitree.growing.folds import without_copies_of
from jitree.growing.text.learning import cross_fitted
from jitree.growing.training import Training
from jitree.kernels.runtime.launch import thread_count
from jitree.losses import QuantileLoss
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import Estimator, FittedModel
from jitree.model.forgetting import with_columns_of
from jitree.model.stages import Argmax, Decision, OutputStages, Threshold
from jitree.model.units import r_squared

# scikit-learn's trees take `check_input`, and its ensembles pass it. This keeps metadata routing from treating that
# argument as metadata. Its value is ignored: input is always checked, because kernels check no bounds.
NOT_METADATA: dict[str, Any] = {"check_input": metadata_routing.UNUSED}

Fitted = TypeVar("Fitted", bound="Model")


def _check_parameter(kind: Any, name: str, value: Any) -> None:
    """Raise scikit-learn's usual error if the estimator class `kind` does not allow this value."""
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


_check_parameter_once = lru_cache(256, typed=True)(_check_parameter)


def _threshold_attribute(decision: Decision | None, classes: np.ndarray) -> float | dict[Any, float] | None:
    """Return a calibrated classifier's `threshold_`: the positive class's threshold, each class's cost, or None."""
    if isinstance(decision, Threshold):
        return decision.threshold
    if isinstance(decision, Argmax) and decision.costs:
        return dict(zip(classes.tolist(), decision.costs, strict=False))
    return None


def _positive_class_attribute(model: FittedModel, classes: np.ndarray) -> Any:
    """Return a calibrated classifier's `positive_class_`: a label, or None if there are more than two."""
    decision = model.output.decision
    positive = decision.positive if isinstance(decision, Threshold) else model.target.positive_class()
    return native(classes[positive]) if len(classes) == 2 else None


def _check_label_type(y: Any, classes: np.ndarray) -> None:
    """Raise if the labels in `y` are numbers and the model's classes are not, or the reverse."""
    classes_are_numbers = is_number(native(classes[0]))
    labels_are_numbers = is_number(native(np.ravel(y)[0]))
    if classes_are_numbers != labels_are_numbers:
        raise ValueError(f"y's labels are of another type than the model's classes ({examples(classes)}).")


def _mean_pinball_d2(model: FittedModel, y: np.ndarray, values: np.ndarray, sample_weight: Any) -> float:
    """Return the share of the best constants' pinball loss that a model's quantiles take off, on average."""
    from sklearn.metrics import d2_pinball_score

    assert isinstance(model.loss, QuantileLoss)
    by_level = zip(model.loss.levels, values[:, :, 0].T, strict=True)
    return float(
        np.mean([d2_pinball_score(y, own, sample_weight=sample_weight, alpha=level) for level, own in by_level])
    )


class Model(MultiOutputMixin, Storable, Estimator, CommonOptions):
    """An estimator that holds a `FittedModel`: a tree, a forest, boosted trees or an isolation forest."""

    n_features_in_: int
    feature_names_in_: np.ndarray
    n_outputs_: int

    _model: FittedModel
    _classifies: ClassVar[bool]
    _is_survival: ClassVar[bool] = False  # whether y is an event and a time
    _is_binary: Any = True  # False for the multiway trees of ID3 and C4.5
    _takes_outputs: ClassVar[bool] = True  # whether y may have several columns, provided that the trees are binary
    _is_oblique: ClassVar[bool] = False
    # Whether class_weight="balanced" evens out the classes' total sample weights, rather than their numbers of rows.
    # As in scikit-learn, it does so in a forest but not in a single tree.
    _balances_weights: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = self._is_binary and self._takes_outputs
        has_surrogates = getattr(self, "missing", None) == "surrogate"
        is_binned = getattr(self, "max_bins", None) is not None
        tags.input_tags.sparse = not (self._is_oblique or has_surrogates or is_binned)
        return tags

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Cache scikit-learn's list, which it would otherwise read from the signature at every `get_params`."""
        return list(super()._get_param_names())

    def _validate_params(self) -> None:
        """Check the parameters that are not at their defaults, and each number, string or boolean only once.

        These two shortcuts save a third of the time that it takes to fit a small tree.
        """
        kind = type(self)
        for name, value in vars(self).items():
            is_default = value is getattr(kind, name, kind)  # `kind` stands for "no default", as None is a common one
            if is_default or name not in self._parameter_constraints:
                continue
            if type(value) in (int, float, str, bool):
                _check_parameter_once(kind, name, value)
            else:
                _check_parameter(kind, name, value)

    def _repr_html_inner(self) -> str:
        """Return what a notebook shows: a fitted tree's picture, an ensemble's summary, or scikit-learn's diagram."""
        from jitree.export.summary import as_html  # Importing this late shortens start-up.

        return as_html(self) if self.__sklearn_is_fitted__() else super()._repr_html_inner()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if hasattr(self, "_repr_html_"):  # scikit-learn hides it under set_config(display="text")
            bundle["text/html"] = self._repr_html_()
        return bundle

    def _derived_attributes(self, model: FittedModel) -> dict[str, Any]:
        target = model.target
        attributes = super()._derived_attributes(model) | {"n_outputs_": target.n_outputs}
        if target.classes is not None:
            has_one_output = target.n_outputs == 1
            attributes["classes_"] = target.classes[0] if has_one_output else list(target.classes)
            attributes["n_classes_"] = len(target.classes[0]) if has_one_output else target.n_classes
            if model.calibration:
                attributes["threshold_"] = _threshold_attribute(model.output.decision, target.classes[0])
                attributes["positive_class_"] = _positive_class_attribute(model, target.classes[0])
        return attributes

    def _adopt(self, model: FittedModel, **attributes: Any) -> None:
        model = model.noted(self._class_weight())
        super()._adopt(self._with_live_parameters(model), **attributes)

    def _fitted(self) -> FittedModel:
        if "_model" not in vars(self):
            check_is_fitted(self)
        # A refit on another thread replaces the whole dictionary, so this never writes an old model over a new one.
        state = vars(self)
        model = self._with_live_parameters(state["_model"])
        state["_model"] = model
        return model

    def _with_live_parameters(self, model: FittedModel) -> FittedModel:
        """Return the model with this estimator's name, `voting`, `n_jobs` and `verbose`, which need no refit."""
        name = type(self).__name__
        ensemble = model.ensemble
        votes = self._votes()
        if ensemble.votes != votes:
            if model.calibration and model.calibration.votes != votes:
                raise ValueError("voting has changed since the model was calibrated. Set it back, or fit again.")
            ensemble = Ensemble(ensemble.trees, votes)
        elif model.name == name and model.n_jobs == self.n_jobs and model.verbose == self.verbose:
            return model
        return replace(model, ensemble=ensemble, name=name, n_jobs=native(self.n_jobs), verbose=self.verbose)

    def _votes(self) -> bool:
        """Say whether the trees' votes are counted (hard voting), rather than their values averaged."""
        return False

    def _class_weight(self) -> Any:
        """Return the `class_weight` to apply to the whole training table."""
        return getattr(self, "class_weight", None)

    @property
    def _n_threads(self) -> int:
        return thread_count(native(self.n_jobs))

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are split by groups of values; None if none is, as in scikit-learn."""
        schema = self._fitted().schema
        mask = np.zeros(schema.n_columns, bool)
        mask[[position for position, column in schema.special.items() if column.kind == "category"]] = True
        return mask if mask.any() else None


class Predictor(Model):
    """A supervised model: a classifier or a regressor."""

    def _row_weights(self, target: Target, y: np.ndarray, sample_weight: Any) -> np.ndarray | None:
        """Return each row's sample weight times its class weight, or None if neither is given."""
        return training_weights(sample_weight, self._class_weight(), target, y, self._balances_weights)

    def _column_types(self, table: Table) -> Any:
        """Return the declared types of this table's columns, in the form of `column_types`."""
        return self.column_types

    def _holds_rows_out(self, schema: Schema) -> bool:
        """Say whether a fit may draw bags or folds from a table with these columns, and so must know its copies."""
        if hasattr(self, "bootstrap"):
            return bool(self.bootstrap)
        if hasattr(self, "pruning"):
            return self.pruning not in (None, "error_based")
        # Boosted trees use folds to find their number, and to encode categories.
        return getattr(self, "n_estimators", None) is None or bool(schema.special)

    def _with_weights_and_groups(self, inputs: Training, sample_weight: Any, groups: Any, is_judged: bool) -> Training:
        """Add the rows' weights and groups to a table of encoded inputs. The copies of a row are in one group."""
        sample_weight = inputs.kept.of(sample_weight)
        weights = self._row_weights(inputs.target, inputs.y, sample_weight)
        groups = group_codes(inputs.kept.of(groups), inputs.n_rows)
        if weights is not None or groups is not None:
            own = weights if self._class_weight() is None else row_weights(sample_weight, inputs.n_rows)
            inputs = replace(inputs, weights=weights, sample_weights=own, groups=groups, given_groups=groups)
        if is_judged or inputs.features.text_columns or self._holds_rows_out(inputs.features.inputs):
            return inputs.with_copies_grouped(self._n_threads)
        return inputs

    def _read(self, X: Any, y: Any, sample_weight: Any, groups: Any = None, is_judged: bool = False) -> Training:
        """Check the parameters and encode the table, leaving the estimator untouched.

        `is_judged` says that the caller will hold rows out, whether or not a fit would.
        """
        self._validate_params()
        table = open_table(X)
        outputs = read_outputs(y, table.shape[0], is_regression=not self._classifies, is_survival=self._is_survival)
        evidence = outputs.evidence(self._classifies)
        schema, inputs = learn_schema(table, self.categorical_features, self._column_types(table), evidence)
        inputs, outputs, kept = without_empty_rows(inputs, outputs)
        if schema.special and self._is_binary and learns_from_gaps(self):
            schema = with_unseen_codes(schema, inputs, cut_in_order(self, schema))
        target, encoded_y = Target.learn(outputs, inputs.shape[0], self._classifies)
        check_order(X, y=y, sample_weight=sample_weight, groups=groups)
        is_multi_output = self._is_binary and self._takes_outputs
        if not is_multi_output and target.n_outputs == 1 and np.asarray(y).ndim == 2:
            message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        training = Training(FeatureMap(schema), target, inputs, encoded_y, None, kept=kept)
        training = self._with_weights_and_groups(training, sample_weight, groups, is_judged)
        return self._with_further_features(with_chosen_features(self, training) if schema.special else training)

    def _with_further_features(self, training: Training) -> Training:
        """Return the table with any features that only this kind of model takes."""
        return training

    def _read_as(self, earlier: FittedModel, X: Any, y: Any, sample_weight: Any, groups: Any) -> Training:
        """Encode a table with an earlier fit's features and classes, so that old and new trees agree on them."""
        check_order(X, y=y, sample_weight=sample_weight, groups=groups)
        earlier = with_columns_of(earlier, X)  # The new trees may use a column that the old ones did not.
        if earlier.has_levels:  # They are all of one target.
            earlier = replace(earlier, target=Target(None, 1), output=OutputStages(earlier.output.linear))
        inputs, y, kept = earlier.encode_labelled(X, y)
        if earlier.classifies and (y < 0).any():
            raise ValueError("y has classes that the first fit did not; warm_start cannot add classes.")
        training = Training(FeatureMap(earlier.schema), earlier.target, inputs, y, None, kept=kept)
        training = self._with_weights_and_groups(training, sample_weight, groups, is_judged=False)
        X = earlier.features.apply(inputs)
        fingerprint = earlier.notes.fingerprint
        # To rows that are all new, the earlier fit's word scores are honest as they are.
        are_new = earlier.features.text_columns and fingerprint and not fingerprint.seen_rows(X, y).any()
        crossed = X if are_new else cross_fitted(earlier.features, training, X)
        return replace(training, features=earlier.features.without_texts(), X=crossed, uncrossed=X)

    def _read_validation(self, training: Training, X: Any, y: Any, sample_weight: Any) -> Training | None:
        """Encode any validation rows with the training table's categories and classes, leaving out its copies."""
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            raise ValueError("Validation rows need both X_val and y_val.")
        check_order(X, y_val=y, sample_weight_val=sample_weight)
        try:
            features, X = training.features.with_texts_of(X, self._n_threads)
            inputs = features.inputs.encode(X, type(self).__name__)
            inputs, outputs, kept = without_empty_rows(inputs, read_outputs(y, inputs.shape[0]))
            X = features.apply(inputs)
            y = training.target.encode(outputs, X.shape[0])
            weights = self._row_weights(training.target, y, kept.of(sample_weight))
        except ValueError as error:
            raise ValueError(f"In the validation rows: {error}") from None
        if self._classifies and (y < 0).all():  # An unknown class has the code -1.
            raise ValueError("y_val has none of the classes of y.")
        validation = replace(
            training, X=X, y=y, weights=weights, groups=None, kept=kept, given_groups=None, uncrossed=None
        )
        return without_copies_of(training, validation)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor, as in scikit-learn; for any ``y`` that `fit` takes.

        Parameters
        ----------
        X, y, sample_weight : as in `fit`
            The rows to judge the model on.

        Returns
        -------
        float
            With several outputs, the share of rows that are right in all of them, or the mean R². For a list of
            quantiles, the mean of the levels' ``d2_pinball_score``.
        """
        model = self._fitted()
        target = model.target
        dense_y: Any = cast(Any, y).toarray() if sparse.issparse(y) else y
        table, truth, kept = model.labelled_features(X, dense_y)
        check_order(X, y=y, sample_weight=sample_weight)
        sample_weight = kept.of(sample_weight)
        if model.has_levels:
            return _mean_pinball_d2(model, truth[:, 0], model.values(table), sample_weight)
        if target.classes is None:
            return r_squared(truth, model.values(table)[:, :, 0], sample_weight)
        if (truth < 0).all():  # No label is one of the model's classes.
            _check_label_type(y, target.classes[0])
        is_right = (model.predicted_classes(table) == truth).all(axis=1)
        return float(np.average(is_right, weights=row_weights(sample_weight, len(truth))))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gains of all the splits. An oblique test's is shared among its columns.

        A split's gain is its decrease in impurity or, in boosted trees, its part in the variance of the tree's steps,
        over that tree's learning rate.
        """
        return self._fitted().importances()


def with_chosen_features(estimator: Predictor, inputs: Training) -> Training:
    """Return a table of encoded inputs as the features that this estimator is fitted on."""
    constraints = getattr(estimator, "monotonic_cst", None)
    constrained = np.flatnonzero(directions_by_position(constraints, inputs.features.inputs)).tolist()
    is_single_tree = not hasattr(estimator, "n_estimators")
    return choose_features(inputs, constrained, is_single_tree, native(estimator.n_jobs))


def read_training(estimator: Predictor, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Training:
    """Return the table, encoded as the estimator's `fit` would encode it, for a tool that holds rows out."""
    return estimator._read(X, y, sample_weight, groups, is_judged=True)


def with_weights_and_copies(estimator: Predictor, inputs: Training) -> Training:
    """Return a table of encoded inputs with the estimator's class weights, and each row's copies in one group."""
    return estimator._with_weights_and_groups(inputs, None, None, is_judged=True)


def adopt(estimator: Fitted, model: FittedModel, **attributes: Any) -> Fitted:
    """Put a model that was fitted or imported elsewhere into the estimator, and return the estimator."""
    estimator._adopt(model, **attributes)
    return estimator


def with_model(estimator: Any, model: FittedModel) -> Any:
    """Return a copy of a fitted estimator that holds this model instead, and keeps all its other attributes."""
    return adopt(copy(estimator), model, **deepcopy(contents(estimator).attributes))
