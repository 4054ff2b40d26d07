"""What every kind of forest shares: drawing rows, warm starts, out-of-bag answers and its trees as estimators."""

import warnings
from abc import abstractmethod
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from jitree._hints import ArrayLike, TableLike
from jitree._progress import notices
from jitree.data.suspicions import ALWAYS_DRAWN, FALLING_QUANTILES, check_order
from jitree.data.targets import group_codes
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
    fit_forest,
    grow_trees,
)
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.growing.tree_parameters import TreeParameters
from jitree.model import leafmates
from jitree.model.fitted import FittedModel
from jitree.model.out_of_bag import OutOfBagRows

_HARDLY_EVER = 0.05  # a class that is out of bag less often than this, beside another, makes oob_score_ meaningless


class Forest(ManyTrees, Predictor, BaggingOptions):
    oob_score_: float
    tuning_: pd.DataFrame
    n_rows_per_tree_: int

    __metadata_request__fit = OWN_GROUPS
    _balances_weights = True
    _algorithm: Algorithm = "cart"
    _tree_class: Any  # the kind of estimator that `estimators_` holds

    @abstractmethod
    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]: ...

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

    def _read_again(self, earlier: FittedModel, X: Any, y: Any, sample_weight: Any, groups: Any) -> Training:
        """Encode a table as the first one was, so that old and new trees agree on codes."""
        self._validate_params()
        if self.n_estimators < len(earlier.trees):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={len(earlier.trees)} "
                "when warm_start==True"
            )
        if self.n_estimators == len(earlier.trees):
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        check_order(X, y=y, sample_weight=sample_weight, groups=groups)
        X = earlier.encode(X)
        y = earlier.target.encode(y, X.shape[0])
        if self._classifies and (y < 0).any():
            raise ValueError("y has classes that the first fit did not; warm_start cannot add classes.")
        weights = self._weigh(earlier.target, y, sample_weight)
        training = Training(earlier.features, earlier.target, X, y, weights, groups=group_codes(groups, len(y)))
        before = earlier.sampling.bootstrap
        now = bootstrap_for(training, self._settings())
        if self.oob_score and now is not None and not (before is not None and before.draws_as(now)):
            warnings.warn(
                "The rows, weights or sampling have changed since the earlier trees grew, so their out-of-bag rows are "
                "no longer known and oob_score_ is not reliable. Fit without warm_start.",
                stacklevel=3,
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
            given = X, y, sample_weight, groups
            training = self._read_again(earlier, *given) if earlier else self._read(*given)
            self._fit_encoded(training, earlier, grow)
        return self

    def _fit_encoded(self, training: Training, earlier: FittedModel | None, grow: Grow, **attributes: Any) -> None:
        seeds = draw_seeds(self.random_state, self.n_estimators)
        model = fit_forest(training, self._settings(), seeds, earlier, grow)
        if self.oob_score:
            attributes |= self._score_out_of_bag(training, model)
        self._adopt(model, **attributes)

    def _score_out_of_bag(self, training: Training, model: FittedModel) -> dict[str, Any]:
        values, counts = OutOfBagRows(model).mean(training.X)
        bootstrap = model.sampling.bootstrap
        assert bootstrap is not None
        scored = counts > 0
        hidden = bootstrap.always_drawn(model.target, training.y, _HARDLY_EVER)
        if not ALWAYS_DRAWN.check("oob_score_", hidden) and not scored.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: every tree drew {np.sum(~scored)} of the rows. Their "
                "out-of-bag answers are NaN, and oob_score_ leaves them out. Grow more trees.",
                stacklevel=5,
            )
        return self._out_of_bag_attributes(training, values, scored)

    @property
    def estimator_(self) -> SingleTree:
        """An unfitted tree with the forest's parameters."""
        check_is_fitted(self)
        template = self._tree_class(pruning=None)
        shared = template.get_params().keys() & self.get_params().keys() - {"random_state", "class_weight"}
        return template.set_params(**{name: getattr(self, name) for name in shared})

    @property
    def estimators_(self) -> list[SingleTree]:
        """The trees as fitted estimators, made on demand. They share the forest's arrays."""
        model = self._fitted()
        template = self.estimator_
        given = template.get_params()
        return [
            adopt(type(template)(**given | {"random_state": seed}), model.member(index))
            for index, seed in enumerate(model.sampling.seeds.tolist())
        ]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the rows that it drew, ascending and with repeats."""
        seeds, bootstrap, n_rows = self._fitted().sampling
        if hasattr(self, "n_rows_per_tree_"):
            raise AttributeError("estimators_samples_ is not kept when the trees drew from a Dask table's partitions.")
        if bootstrap is None:
            return [np.arange(n_rows, dtype=np.int32) for _ in seeds]
        rows = np.arange(bootstrap.n_rows, dtype=np.int32)
        return [np.repeat(rows, bootstrap.counts(seed)) for seed in seeds]


AnyForest = TypeVar("AnyForest", bound=Forest)


def forest_settings(forest: Any) -> ForestSettings:
    """A forest estimator's parameters as `growing.forest` takes them, after checking them."""
    forest._validate_params()
    return forest._settings()


def fit_with(forest: AnyForest, X: Any, y: Any, sample_weight: Any, grow: Grow) -> AnyForest:
    """`forest.fit`, with the trees grown by another function."""
    return forest._fit(X, y, sample_weight, None, grow)


def fit_encoded(forest: Forest, training: Training, **attributes: Any) -> None:
    """`forest.fit` on a table that has been read already. It also sets these fitted attributes."""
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
        answers = values[scored].argmax(axis=2)
        if truth.shape[1] == 1:
            truth = truth[:, 0]
            answers = answers[:, 0]
        elif training.target.n_classes.max() > 2:
            raise ValueError("The type of target cannot be used to compute OOB estimates: multiclass-multioutput.")
        score = self.oob_score if callable(self.oob_score) else accuracy_score
        return {
            "oob_decision_function_": values[:, 0] if truth.ndim == 1 else values.transpose(0, 2, 1),
            "oob_score_": score(truth, answers) if len(truth) else np.nan,
        }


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
        levels = np.asarray(q)
        if levels.dtype.kind not in "fiu" or levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must be a number or a list of numbers between 0 and 1, such as 0.95; got {q!r}.")
        constrained = np.flatnonzero(directions_by_position(getattr(self, "monotonic_cst", None), model.schema))
        FALLING_QUANTILES.check("The quantiles", [model.schema.labels[column] for column in constrained.tolist()])
        answers = leafmates.quantiles(model, model.leaf_rows, model.encode(X), levels.astype(np.float64).ravel())
        answers = answers if levels.ndim else answers[..., 0]
        return answers[:, 0] if model.target.n_outputs == 1 else answers

    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]:
        from sklearn.metrics import r2_score

        answers = training.target.predictions(values)
        truth = training.target.predictions(training.y[:, :, None])
        score = self.oob_score if callable(self.oob_score) else r2_score
        return {
            "oob_prediction_": answers,
            "oob_score_": score(truth[scored], answers[scored]) if scored.any() else np.nan,
        }
