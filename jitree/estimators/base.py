"""What every estimator shares: reading the table, holding the trees, and answering with them.

Estimators are dataclasses, so each parameter and its default is declared once and inherited.
"""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import metadata_routing
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, check_random_state

import jitree
from jitree._progress import notices
from jitree.data.schema import Encoded, Schema
from jitree.data.targets import Target, class_weights, row_weights
from jitree.growing.training import Training
from jitree.kernels.runtime.launch import thread_count
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree
from jitree.storage.state import restore, state_of

# scikit-learn's trees take `check_input`, and its ensembles pass it. Input is always checked: kernels check no bounds.
NOT_METADATA = {"check_input": metadata_routing.UNUSED}


def draw_seeds(random_state: Any, count: int) -> np.ndarray:
    """One seed for each tree. Asking for more leaves the first ones as they were."""
    return check_random_state(random_state).randint(np.iinfo(np.int32).max, size=count).astype(np.int64)


def node_indicator(tree: FlatTree, ends: np.ndarray) -> sparse.csr_matrix:
    """A row for each of `ends`, marking the nodes from the root down to it."""
    parents, starts = tree.parents(), np.append(0, np.cumsum(tree.depths()[ends] + 1))
    nodes = np.empty(starts[-1], np.intp)
    position = starts[1:] - 1
    while len(ends):
        nodes[position] = ends
        position, ends = position[ends > 0] - 1, parents[ends[ends > 0]]
    return sparse.csr_matrix((np.ones_like(nodes), nodes, starts), shape=(len(starts) - 1, tree.node_count))


@dataclass(kw_only=True, eq=False, repr=False)
class Model(MultiOutputMixin, BaseEstimator):
    random_state: Any = None
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    verbose: int | None = None

    _classifies: ClassVar[bool]
    _balances_weights: ClassVar[bool] = False  # as in scikit-learn, a tree's "balanced" counts rows; a forest's, weight
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "random_state": ["random_state"],
        "categorical_features": [StrOptions({"from_dtype", "all"}), "array-like", None],
        "n_jobs": [Interval(Integral, None, -1, closed="right"), Interval(Integral, 1, None, closed="left"), None],
        "verbose": ["verbose", None],
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, getattr(self, "missing", None) != "surrogate"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_ensemble" in vars(self)

    def _html_repr(self) -> str:
        """What a notebook shows: a fitted tree's picture, a fitted forest's summary, else scikit-learn's diagram."""
        from jitree.export.summary import as_html

        return as_html(self) if self.__sklearn_is_fitted__() else super()._html_repr()

    @classmethod
    def _is_public(cls) -> bool:
        return cls.__name__ in jitree.__all__ and getattr(jitree, cls.__name__) is cls

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle names the class as users do, so that it outlives any move of the class's module."""
        if self._is_public():
            return jitree._blank, (type(self).__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore(self, state)

    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    @property
    def _n_threads(self) -> int:
        return thread_count(self.n_jobs)

    def _class_weight(self) -> Any:
        return getattr(self, "class_weight", None)

    def _weigh(self, target: Target, y: np.ndarray, sample_weight: Any) -> np.ndarray | None:
        weights = row_weights(sample_weight, len(y))
        if self._class_weight() is None:
            return weights
        by_class = class_weights(self._class_weight(), target, y, weights if self._balances_weights else None)
        return row_weights(by_class if weights is None else by_class * weights, len(y))

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Training:
        """Check the parameters and encode the table, leaving the estimator untouched."""
        self._validate_params()
        schema, X = Schema.learn(X, self.categorical_features)
        target, codes = Target.learn(y, X.shape[0], self._classifies)
        if not self.__sklearn_tags__().target_tags.multi_output and target.n_outputs == 1 and np.asarray(y).ndim == 2:
            message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return Training(schema, target, X, codes, self._weigh(target, codes, sample_weight))

    def _adopt(self, schema: Schema, target: Target, trees: list[FlatTree], **attributes: Any) -> None:
        """Become the fitted model, in one step, so that a fit that fails earlier changes nothing."""
        fitted = {"n_features_in_": schema.n_columns, "n_outputs_": target.n_outputs, **attributes}
        if schema.feature_names is not None:
            fitted["feature_names_in_"] = schema.feature_names
        if target.classes is not None:
            single, counts = target.n_outputs == 1, [len(labels) for labels in target.classes]
            fitted["classes_"] = target.classes[0] if single else list(target.classes)
            fitted["n_classes_"] = counts[0] if single else np.array(counts)
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | fitted | {"_schema": schema, "_target": target, "_ensemble": Ensemble(trees)}

    def __post_init__(self) -> None:
        """Declare the fitted state for type checkers; `_adopt` sets it."""
        self._schema: Schema
        self._target: Target
        self._ensemble: Ensemble

    def _encode(self, X: Any) -> Encoded:
        if "_ensemble" not in vars(self):
            check_is_fitted(self)
        with notices(self.verbose):
            return self._schema.encode(X, type(self).__name__)

    @property
    def _votes(self) -> bool:
        return getattr(self, "voting", "soft") == "hard"

    def _values(self, X: Any) -> np.ndarray:
        X = self._encode(X)
        return self._ensemble.mean(X, self._n_threads, self.verbose, self._votes)

    def _values_of_row(self, row: Any) -> np.ndarray:
        if "_ensemble" not in vars(self):
            check_is_fitted(self)
        encoded = self._schema.encode_row(row)
        if self.verbose != 0:
            return self._ensemble.mean_of_row(encoded, self._votes)
        with notices(self.verbose):
            return self._ensemble.mean_of_row(encoded, self._votes)

    def _ends(self, X: Any) -> np.ndarray:
        X = self._encode(X)
        return self._ensemble.apply(X, self._n_threads, self.verbose)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease in impurity. An oblique test counts for its leading column."""
        check_is_fitted(self)
        totals = sum(tree.view().importances() for tree in self._ensemble.trees)
        return np.asarray(totals / (np.sum(totals) or 1.0))


class Classifier(ClassifierMixin, Model):
    _classifies = True
    __metadata_request__predict = __metadata_request__predict_proba = NOT_METADATA

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags

    def _probabilities(self, values: np.ndarray) -> Any:
        classes = self._target.classes or ()
        outputs = [values[:, output, : len(labels)] for output, labels in enumerate(classes)]
        return outputs[0] if len(outputs) == 1 else outputs

    def _labels(self, winners: np.ndarray) -> np.ndarray:
        """Labels from class codes shaped (rows, outputs)."""
        outputs = [labels[codes] for labels, codes in zip(self._target.classes or (), winners.T, strict=True)]
        return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)

    def _predictions(self, values: np.ndarray) -> np.ndarray:
        return self._labels(values.argmax(axis=2))

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The most probable class of each row; the first in `classes_` on a tie."""
        X = self._encode(X)
        return self._labels(self._ensemble.winners(X, self._n_threads, self.verbose, self._votes))

    def predict_one(self, row: Any) -> Any:
        """The class of one row: a dict by column name, in which an absent key is a missing value, or a 1-D array."""
        values, classes = self._values_of_row(row), self._target.classes or ()
        return classes[0][values.argmax()] if len(classes) == 1 else self._predictions(values)[0]

    def predict_proba_one(self, row: Any) -> Any:
        """One row's class probabilities in the order of `classes_`; a list of them for several outputs."""
        probabilities = self._probabilities(self._values_of_row(row))
        return [output[0] for output in probabilities] if isinstance(probabilities, list) else probabilities[0]

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Class probabilities in the order of `classes_`; a list of them for several outputs."""
        return self._probabilities(self._values(X))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return self._probabilities(np.log(self._values(X)))


class Regressor(RegressorMixin, Model):
    _classifies = False
    __metadata_request__predict = NOT_METADATA

    def _predictions(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0, 0] if values.shape[1] == 1 else values[:, :, 0]

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The predicted value of each row."""
        return self._predictions(self._values(X))

    def predict_one(self, row: Any) -> Any:
        """The value of one row: a dict by column name, in which an absent key is a missing value, or a 1-D array."""
        return self._predictions(self._values_of_row(row))[0]


def fitted(model: Any, caller: str) -> Model:
    if not isinstance(model, Model):
        raise TypeError(
            f"{caller} needs a jitree model, not {type(model).__module__}.{type(model).__name__}. Pass the last step "
            "of a pipeline, or convert a scikit-learn model with jitree.from_sklearn."
        )
    check_is_fitted(model)
    return model
