"""The base of the forests: `fit`, warm starts, out-of-bag scores, and the trees as estimators.

The trees themselves are grown by `growing/forest.py`, which needs no estimator.
"""

import warnings
from abc import abstractmethod
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from jitree._hints import ArrayLike, TableLike
from jitree._progress import notices
from jitree.data.limits import examples
from jitree.data.values import native
from jitree.estimators.base import Predictor, adopt
from jitree.estimators.many_trees import OWN_GROUPS, ManyTrees
from jitree.estimators.parameters import BaggingOptions, ClassWeights, parameters
from jitree.estimators.prediction import Classifier, Regressor
from jitree.estimators.tree_base import SingleTree
from jitree.growing.binary.settings import directions_by_position
from jitree.growing.forest import (
    Algorithm,
    ForestSettings,
    Grow,
    bootstrap_for,
    class_weight_of_table,
    continues,
    fit_forest,
    grow_trees,
    rows_to_judge_by,
)
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.growing.tree_parameters import TreeParameters
from jitree.model import leafmates
from jitree.model.bootstrap import WeightsByTarget
from jitree.model.fitted import FittedModel
from jitree.model.forgetting import without_unused_values
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.units import r_squared


class Forest(ManyTrees, Predictor, BaggingOptions):
    """Trees that are grown independently, usually on bootstrap samples, and then averaged."""

    oob_score_: float
    tuning_: pd.DataFrame
    n_rows_per_tree_: int

    __metadata_request__fit = OWN_GROUPS
    _balances_weights = True
    _algorithm: Algorithm = "cart"
    _tree_class: Any  # the kind of estimator that `estimators_` holds

    @abstractmethod
    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]:
        """Return `oob_score_` and the out-of-bag predictions, by their attributes' names.

        `values` is each row's mean over the trees that left it out, and `scored` marks the rows that any tree left out.
        """

    def _validate_params(self) -> None:
        super()._validate_params()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
        if not self.bootstrap and not self.replace:
            raise ValueError("replace=False needs bootstrap=True: without it, every tree has all the rows.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")

    def _class_weight(self) -> Any:
        return class_weight_of_table(super()._class_weight(), self.bootstrap)

    def _settings(self) -> ForestSettings:
        given = vars(self)
        optional = ("max_terms", "n_projections", "class_weight", "quantiles")  # only some forests have these
        return ForestSettings(
            TreeParameters.among(given),
            self._algorithm,
            feature_sampling=self.feature_sampling,
            bootstrap=bool(self.bootstrap),
            max_samples=self.max_samples,
            replace=bool(self.replace),
            ccp_alpha=self.ccp_alpha,
            votes=self._votes(),
            n_jobs=native(self.n_jobs),
            verbose=self.verbose,
            **{name: given[name] for name in optional if name in given},
        )

    def _read_for_warm_start(self, earlier: FittedModel, X: Any, y: Any, sample_weight: Any, groups: Any) -> Training:
        """Encode a table with the earlier fit's categories and classes, so that old and new trees agree on them."""
        self._validate_params()
        if self.n_estimators < len(earlier.trees):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={len(earlier.trees)} "
                "when warm_start==True"
            )
        if self.n_estimators == len(earlier.trees):
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        training = self._read_as(earlier, X, y, sample_weight, groups)
        if self.oob_score and not continues(earlier, training, bootstrap_for(training, self._settings())):
            raise ValueError(
                "The rows, weights or sampling have changed since the earlier trees grew, so their out-of-bag rows are "
                "not known. Fit with oob_score=False, or without warm_start."
            )
        return training

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | float | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the forest or, with ``warm_start``, the trees that it still lacks.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Numbers, text, categories and dates, with or without missing values.
        y : array-like of shape (rows,) or (rows, outputs)
            The classes or numbers to predict.
        sample_weight : array-like of shape (rows,), optional
            A bootstrap draws rows in proportion to it. With ``groups`` or ``replace=False`` they are drawn evenly, and
            keep their weights. A row with no weight takes no part.
        groups : array-like of shape (rows,), optional
            A tree draws all the rows with one label, such as a customer's, or none. Out-of-bag figures then hold for
            new customers.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator stays as it was.
        """
        if groups is not None and not self.bootstrap:
            raise ValueError("groups needs bootstrap=True: without it, every tree has all the rows.")
        return self._fit(X, y, sample_weight, groups, grow_trees)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, grow: Grow) -> Self:
        earlier = self._fitted() if self.warm_start and self.__sklearn_is_fitted__() else None
        with notices(self.verbose):
            if earlier:
                training = self._read_for_warm_start(earlier, X, y, sample_weight, groups)
            else:
                training = self._read(X, y, sample_weight, groups)
            self._fit_encoded(training, earlier, grow)
        return self

    def _fit_encoded(self, training: Training, earlier: FittedModel | None, grow: Grow, **attributes: Any) -> None:
        seeds = draw_seeds(self.random_state, self.n_estimators)
        model = fit_forest(training, self._settings(), seeds, earlier, grow)
        if self.oob_score:
            attributes |= self._score_out_of_bag(training, model)
        self._adopt(without_unused_values(model, training.as_scored), **attributes)

    def _score_out_of_bag(self, training: Training, model: FittedModel) -> dict[str, Any]:
        """Return the out-of-bag attributes, and warn if they miss some rows."""
        values, n_trees = OutOfBagRows(model).mean(training.X)
        if not n_trees.all():  # If weights put a class in nearly every tree, others like them can answer for its rows.
            unseen = rows_to_judge_by(model, self._settings(), training.X, training.y)
            if unseen.folds:
                values, n_trees = unseen.mean(training.X)
        scored = n_trees > 0
        if not scored.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: every tree drew {np.sum(~scored)} of the rows. Their "
                "out-of-bag answers are NaN, and oob_score_ leaves them out. Grow more trees.",
                stacklevel=5,
            )
        return self._out_of_bag_attributes(training, values, scored & ~training.weightless_copies())

    @property
    def estimator_(self) -> SingleTree:
        """An unfitted tree with the forest's parameters."""
        check_is_fitted(self)
        template = self._tree_class(pruning=None)
        shared = template.get_params().keys() & self.get_params().keys()
        shared -= {"random_state", "class_weight"}  # The forest seeds each tree, and weights the rows, itself.
        return template.set_params(**{name: getattr(self, name) for name in shared})

    @property
    def estimators_(self) -> list[SingleTree]:
        """The trees as fitted estimators, made on demand. They share the forest's arrays."""
        model = self._fitted()
        template = self.estimator_
        tree_parameters = template.get_params()
        trees = []
        for index, seed in enumerate(model.sampling.seeds.tolist()):
            tree = type(template)(**tree_parameters | {"random_state": seed})
            trees.append(adopt(tree, model.member(index)))
        return trees

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the rows that it drew, ascending and with repeats."""
        seeds, bootstrap, n_rows = self._fitted().sampling
        if hasattr(self, "n_rows_per_tree_"):
            raise AttributeError("estimators_samples_ is not kept when the trees drew from a Dask table's partitions.")
        if isinstance(bootstrap, WeightsByTarget) and bootstrap.needs_targets:
            raise AttributeError("estimators_samples_ is not stored when the rows' weights would reveal their targets.")
        if bootstrap is None and self.bootstrap:
            raise AttributeError("estimators_samples_ is not known: the trees did not all draw from one known table.")
        if bootstrap is None:
            return [np.arange(n_rows, dtype=np.int32) for _ in seeds]
        rows = np.arange(bootstrap.n_rows, dtype=np.int32)
        return [np.repeat(rows, bootstrap.counts(seed)) for seed in seeds]


AnyForest = TypeVar("AnyForest", bound=Forest)


def forest_settings(forest: Any) -> ForestSettings:
    """Check a forest estimator's parameters, and return them as `growing.forest` takes them."""
    forest._validate_params()
    return forest._settings()


def fit_with(forest: AnyForest, X: Any, y: Any, sample_weight: Any, grow: Grow) -> AnyForest:
    """Do as `forest.fit` does, but have `grow` grow the trees, perhaps on a cluster."""
    return forest._fit(X, y, sample_weight, None, grow)


def fit_encoded(forest: Forest, training: Training, **attributes: Any) -> None:
    """Do as `forest.fit` does, on a table that is encoded already, and also set these fitted attributes."""
    forest._fit_encoded(training, None, grow_trees, **attributes)


@parameters
class _VotingOptions:
    class_weight: ClassWeights | Literal["balanced", "balanced_subsample"] = None
    voting: Literal["soft", "hard"] = "soft"


class ClassifierForest(Classifier, Forest, _VotingOptions):
    oob_decision_function_: np.ndarray

    def _votes(self) -> bool:
        return self.voting == "hard"

    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]:
        from sklearn.metrics import accuracy_score

        truth = training.y[scored]
        predicted = values[scored].argmax(axis=2)
        if truth.shape[1] == 1:
            truth = truth[:, 0]
            predicted = predicted[:, 0]
            probabilities = values[:, 0]
        elif training.target.n_classes.max() > 2:
            raise ValueError("The type of target cannot be used to compute OOB estimates: multiclass-multioutput.")
        else:
            probabilities = values.transpose(0, 2, 1)  # (rows, classes, outputs), as in scikit-learn
        score = self.oob_score if callable(self.oob_score) else accuracy_score
        return {
            "oob_decision_function_": training.kept.spread(probabilities),
            "oob_score_": score(truth, predicted) if len(truth) else np.nan,
        }


def _checked_levels(q: Any) -> np.ndarray:
    """Return quantile levels as floats, with no axis for a single number and one for a list."""
    levels = np.asarray(q)
    is_numeric = levels.dtype.kind in "fiu"
    if not is_numeric or levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"q must be a number or a list of numbers between 0 and 1, such as 0.95; got {q!r}.")
    return levels.astype(np.float64)


@parameters
class _QuantileOption:
    quantiles: bool = False


class RegressorForest(Regressor, Forest, _QuantileOption):
    oob_prediction_: np.ndarray

    def predict_quantiles(self, X: TableLike, q: float | ArrayLike) -> np.ndarray:
        """Quantiles of each row's target, by Meinshausen's method, for a forest fitted with ``quantiles=True``.

        Parameters
        ----------
        X : as in `predict`
            The rows.
        q : float or array-like of floats
            Levels between 0 and 1.

        Returns
        -------
        ndarray of shape (rows, levels) or (rows, outputs, levels)
            A single number for ``q`` drops the last axis.
        """
        model = self._fitted()
        if model.leaf_rows is None:
            raise ValueError("predict_quantiles needs the training targets: fit the forest with quantiles=True.")
        levels = _checked_levels(q)
        directions = directions_by_position(getattr(self, "monotonic_cst", None), model.schema)
        constrained = [model.schema.labels[column] for column in np.flatnonzero(directions).tolist()]
        if constrained:
            raise ValueError(
                f"predict_quantiles reads the training targets, which do not follow monotonic_cst in column "
                f"{examples(constrained)}. Fit without it, or use BoostedTreesRegressor(loss='quantile'), which does."
            )
        quantiles = leafmates.quantiles(model, model.leaf_rows, model.encode(X), levels.ravel())
        if levels.ndim == 0:
            quantiles = quantiles[..., 0]
        return quantiles[:, 0] if model.target.n_outputs == 1 else quantiles

    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]:
        predicted = training.target.predictions(values)
        truth = training.target.predictions(training.y[:, :, None])
        score = self.oob_score if callable(self.oob_score) else r_squared
        return {
            "oob_prediction_": training.kept.spread(predicted),
            "oob_score_": score(truth[scored], predicted[scored]) if scored.any() else np.nan,
        }
