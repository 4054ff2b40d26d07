"""What every estimator shares: reading the table, holding the fitted model, and answering with it."""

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
from jitree.data.features import choose_features
from jitree.data.limits import examples
from jitree.data.schema import Schema
from jitree.data.suspicions import ROW_NUMBERS, check_order
from jitree.data.targets import Target, group_codes, row_weights, training_weights
from jitree.data.values import is_number, native
from jitree.estimators.parameters import CommonOptions
from jitree.estimators.sklearn_bases import MultiOutputMixin
from jitree.estimators.storable import Storable, contents
from jitree.growing.training import Training
from jitree.kernels.runtime.launch import thread_count
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import Estimator, FittedModel
from jitree.model.stages import Argmax, Decision, Threshold

# scikit-learn's trees take `check_input`, and its ensembles pass it. Input is always checked: kernels check no bounds.
NOT_METADATA: dict[str, Any] = {"check_input": metadata_routing.UNUSED}


Fitted = TypeVar("Fitted", bound="Model")


def _check(kind: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


_check_once = lru_cache(256, typed=True)(_check)


def _threshold(decision: Decision | None, classes: np.ndarray) -> float | dict[Any, float] | None:
    """A calibrated classifier's `threshold_`: the probability that names the second class, or each class's cost."""
    if isinstance(decision, Threshold):
        return decision.threshold
    if isinstance(decision, Argmax) and decision.costs:
        return dict(zip(classes.tolist(), decision.costs, strict=False))
    return None


class Model(MultiOutputMixin, Storable, Estimator, CommonOptions):
    n_features_in_: int
    feature_names_in_: np.ndarray
    n_outputs_: int

    _model: FittedModel
    _classifies: ClassVar[bool]
    _is_binary: Any = True  # or else multiway
    _takes_outputs: ClassVar[bool] = True  # if its trees are binary
    _is_oblique: ClassVar[bool] = False
    _balances_weights: ClassVar[bool] = False  # as in scikit-learn, a tree's "balanced" counts rows; a forest's, weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = self._is_binary and self._takes_outputs
        tags.input_tags.sparse = not self._is_oblique and getattr(self, "missing", None) != "surrogate"
        tags.input_tags.sparse &= getattr(self, "max_bins", None) is None
        return tags

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return list(super()._get_param_names())

    def _validate_params(self) -> None:
        """Only those that have been set, and a plain value only once, which saves a third of a small tree's time."""
        kind = type(self)
        for name, value in vars(self).items():
            if value is not getattr(kind, name, kind) and name in self._parameter_constraints:
                (_check_once if type(value) in (int, float, str, bool) else _check)(kind, name, value)

    def _repr_html_inner(self) -> str:
        """What a notebook shows: a fitted tree's picture, a fitted forest's summary, else scikit-learn's diagram."""
        from jitree.export.summary import as_html  # here, to spare start-up

        return as_html(self) if self.__sklearn_is_fitted__() else super()._repr_html_inner()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self)} | ({"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {})

    def _described(self, model: FittedModel) -> dict[str, Any]:
        target = model.target
        described = super()._described(model) | {"n_outputs_": target.n_outputs}
        if target.classes is not None:
            has_one_output = target.n_outputs == 1
            described["classes_"] = target.classes[0] if has_one_output else list(target.classes)
            described["n_classes_"] = len(target.classes[0]) if has_one_output else target.n_classes
            if model.calibration:
                described["threshold_"] = _threshold(model.output.decision, target.classes[0])
        return described

    def _adopt(self, model: FittedModel, **attributes: Any) -> None:
        super()._adopt(self._as_set(model.noted(self._class_weight())), **attributes)

    def _fitted(self) -> FittedModel:
        if "_model" not in vars(self):
            check_is_fitted(self)
        state = vars(self)  # a refit replaces the whole dictionary, so this never writes an old model over a new one
        model = state["_model"] = self._as_set(state["_model"])
        return model

    def _as_set(self, model: FittedModel) -> FittedModel:
        """The model under the parameters that take effect without a refit."""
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
        return False

    def _class_weight(self) -> Any:
        return getattr(self, "class_weight", None)

    @property
    def _n_threads(self) -> int:
        return thread_count(native(self.n_jobs))

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are split by groups of values; None if none is, as in scikit-learn."""
        mask = self._fitted().schema.n_categories > 0
        return mask if mask.any() else None


class Predictor(Model):
    """A model of a target."""

    def _weigh(self, target: Target, y: np.ndarray, sample_weight: Any) -> np.ndarray | None:
        return training_weights(sample_weight, self._class_weight(), target, y, self._balances_weights)

    def _read(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Training:
        """Check the parameters and encode the table, leaving the estimator untouched."""
        self._validate_params()
        schema, table = Schema.learn(X, self.categorical_features)
        target, codes = Target.learn(y, table.shape[0], self._classifies)
        check_order(X, y=y, sample_weight=sample_weight, groups=groups)
        ROW_NUMBERS.check("X", schema.labels, table, codes[:, 0] if self._classifies else None)
        if not (self._is_binary and self._takes_outputs) and target.n_outputs == 1 and np.asarray(y).ndim == 2:
            message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        weights = self._weigh(target, codes, sample_weight)
        features = choose_features(schema)
        return Training(features, target, features.apply(table), codes, weights, groups=group_codes(groups, len(codes)))

    def _read_validation(self, training: Training, X: Any, y: Any, sample_weight: Any) -> Training | None:
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            raise ValueError("Validation rows need both X_val and y_val.")
        check_order(X, y_val=y, sample_weight_val=sample_weight)
        try:
            X = training.features.apply(training.features.inputs.encode(X, type(self).__name__))
            y = training.target.encode(y, X.shape[0])
            weights = self._weigh(training.target, y, sample_weight)
        except ValueError as error:
            raise ValueError(f"In the validation rows: {error}") from None
        if self._classifies and (y < 0).all():
            raise ValueError("y_val has none of the classes of y.")
        return replace(training, X=X, y=y, weights=weights, groups=None)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor, as in scikit-learn; for any ``y`` that `fit` takes.

        Parameters
        ----------
        X, y, sample_weight : as in `fit`
            The rows to judge the model on.

        Returns
        -------
        float
            With several outputs, the share of rows that are right in all of them, or the mean R².
        """
        from sklearn.metrics import r2_score

        model = self._fitted()
        table = model.encode(X)
        target = model.target
        truth = target.encode(cast(Any, y).toarray() if sparse.issparse(y) else y, table.shape[0])
        check_order(X, y=y, sample_weight=sample_weight)
        if target.classes is None:
            return float(r2_score(truth, model.values(table)[:, :, 0], sample_weight=sample_weight))
        if (truth < 0).all() and is_number(native(target.classes[0][0])) != is_number(
            native(np.ravel(cast(Any, y))[0])
        ):
            raise ValueError(
                f"y's labels are of another type than the model's classes ({examples(target.classes[0])})."
            )
        return float(
            np.average(
                (model.predicted_classes(table) == truth).all(axis=1), weights=row_weights(sample_weight, len(truth))
            )
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease in impurity. An oblique test counts for its leading column."""
        return self._fitted().importances()


def read_training(estimator: Predictor, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Training:
    """The table as the estimator's `fit` would read it."""
    return estimator._read(X, y, sample_weight, groups)


def adopt(estimator: Fitted, model: FittedModel, **attributes: Any) -> Fitted:
    """Make the estimator the face of a model that was fitted or imported elsewhere, and return it."""
    estimator._adopt(model, **attributes)
    return estimator


def with_model(estimator: Any, model: FittedModel) -> Any:
    """A copy of a fitted estimator that holds this model, with all its other attributes."""
    return adopt(copy(estimator), model, **deepcopy(contents(estimator).attributes))
