"""What every kind of forest shares: drawing rows, warm starts, out-of-bag answers and its trees as estimators."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jitree._hints import ArrayLike, TableLike
from jitree._progress import notices
from jitree.data.suspicions import ALWAYS_DRAWN, FALLING_QUANTILES, check_order
from jitree.estimators.base import Classifier, Regressor, draw_seeds
from jitree.estimators.many_trees import ManyTrees
from jitree.estimators.parameters import BaggingOptions, ClassWeights, parameters
from jitree.estimators.tree_base import SingleTree
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import Settings, directions_by_position
from jitree.growing.limits import draw_count
from jitree.growing.pruning.complexity import by_alpha
from jitree.growing.training import Learner, Training
from jitree.model import leafmates
from jitree.model.bootstrap import Bootstrap
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel, Sampling
from jitree.model.flat_tree import FlatTree
from jitree.model.notes import take_notes


class Forest(ManyTrees, BaggingOptions):
    oob_score_: float
    n_rows_per_tree_: int

    _balances_weights = True
    _tree_class: Any  # the kind of estimator that `estimators_` holds

    @abstractmethod
    def _learner(self, training: Training, bootstrap: Bootstrap | None) -> Learner: ...

    @abstractmethod
    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]: ...

    def _binary_learner(self, training: Training, settings: Settings, bootstrap: Bootstrap | None) -> Learner:
        """A forest wants its trees varied, quick, and not taken in by rare categories; a lone tree wants the best."""
        settings = replace(settings, feature_sampling=self.feature_sampling, shuffle_columns=True, stable_ties=False)
        settings = replace(settings, exhaustive_subsets=False, discount_subsets=True)
        return BinaryLearner(training, settings, bootstrap, self._n_threads, self.verbose)

    def _validate_params(self) -> None:
        super()._validate_params()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")

    def _class_weight(self) -> Any:
        class_weight = super()._class_weight()
        if isinstance(class_weight, str) and class_weight == "balanced_subsample":
            return None if self.bootstrap else "balanced"
        return class_weight

    def _bootstrap_for(self, training: Training) -> Bootstrap | None:
        if not self.bootstrap:
            return None
        n_draws = draw_count(self.max_samples, training.n_rows)
        if n_draws >= 2**31:
            raise ValueError(f"max_samples asks for {n_draws:,} draws; the limit is {2**31 - 1:,}.")
        balanced = getattr(self, "class_weight", None) == "balanced_subsample"
        weights = training.weights
        uniform = weights is None or (weights == weights[0]).all()
        return Bootstrap(training.n_rows, n_draws, None if uniform else np.array(weights), balanced)

    def _read_again(self, earlier: FittedModel, X: Any, y: Any, sample_weight: Any) -> Training:
        """Encode a table as the first one was, so that old and new trees agree on codes."""
        self._validate_params()
        if self.n_estimators < len(earlier.trees):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={len(earlier.trees)} "
                "when warm_start==True"
            )
        if self.n_estimators == len(earlier.trees):
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        check_order(X, y=y, sample_weight=sample_weight)
        X = earlier.encode(X)
        y = earlier.target.encode(y, X.shape[0])
        if self._classifies and (y < 0).any():
            raise ValueError("y has classes that the first fit did not; warm_start cannot add classes.")
        training = Training(earlier.schema, earlier.target, X, y, self._weigh(earlier.target, y, sample_weight))
        before, now = earlier.sampling.bootstrap, self._bootstrap_for(training)
        if self.oob_score and now is not None and not (before is not None and before.draws_as(now)):
            warnings.warn(
                "The rows, weights or sampling have changed since the earlier trees grew, so their out-of-bag rows are "
                "no longer known and oob_score_ is not reliable. Fit without warm_start.",
                stacklevel=3,
            )
        return training

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | float | None = None) -> Self:
        """Grow the forest or, with ``warm_start``, the trees that it still lacks.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Numbers, text, categories and dates, with or without missing values.
        y : array-like of shape (rows,) or (rows, outputs)
            The classes or numbers to predict.
        sample_weight : array-like of shape (rows,), optional
            With ``bootstrap=True``, rows are drawn in proportion to it. A row with no weight takes no part.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator stays as it was.
        """
        return self._fit(X, y, sample_weight, self._grow_pruned)

    def _fit(self, X: Any, y: Any, sample_weight: Any, grow: Callable[..., list[FlatTree]]) -> Self:
        """`grow` is `_grow_pruned`, or does its work elsewhere."""
        earlier = self._fitted() if self.warm_start and self.__sklearn_is_fitted__() else None
        with notices(self.verbose):
            training = self._read_again(earlier, X, y, sample_weight) if earlier else self._read(X, y, sample_weight)
            self._grow_and_adopt(training, grow, earlier)
        return self

    def _grow_pruned(self, training: Training, bootstrap: Bootstrap | None, seeds: np.ndarray) -> list[FlatTree]:
        trees = self._learner(training, bootstrap).grow(seeds)
        return [by_alpha(tree.view(), float(self.ccp_alpha)).tree for tree in trees] if self.ccp_alpha else trees

    def _grow_and_adopt(
        self, training: Training, grow: Callable[..., list[FlatTree]], earlier: FittedModel | None, **attributes: Any
    ) -> None:
        trees, seeds = (list(earlier.trees), earlier.sampling.seeds) if earlier else ([], np.empty(0, np.int64))
        bootstrap = self._bootstrap_for(training)
        if len(new_seeds := draw_seeds(self.random_state, self.n_estimators)[len(trees) :]):
            trees += grow(training, bootstrap, new_seeds)
        model = self._model_of(training, trees, Sampling(np.append(seeds, new_seeds), bootstrap, training.n_rows))
        if self.oob_score:
            attributes |= self._score_out_of_bag(training, model)
        notes = take_notes(trees, training.schema, training.X, training.weights, bootstrap, model.n_threads)
        model = replace(model, notes=earlier.notes.with_more_trees(notes) if earlier else notes)
        self._adopt(replace(model, leaf_rows=self._rows_for_quantiles(training, model, earlier)), **attributes)

    def _model_of(self, training: Training, trees: list[FlatTree], sampling: Sampling) -> FittedModel:
        return self._as_set(FittedModel(training.schema, training.target, Ensemble(trees), sampling))

    def _rows_for_quantiles(self, training: Training, model: FittedModel, earlier: FittedModel | None) -> Any:
        return None

    def _score_out_of_bag(self, training: Training, model: FittedModel) -> dict[str, Any]:
        (values, scored), bootstrap = model.out_of_bag(training.X), model.sampling.bootstrap
        assert bootstrap is not None
        if not ALWAYS_DRAWN.check("oob_score_", bootstrap.always_drawn(model.target, training.y)) and not scored.all():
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
        model, template = self._fitted(), self.estimator_
        kind, given = type(template), template.get_params()
        estimators = [kind(**given | {"random_state": int(seed)}) for seed in model.sampling.seeds]
        for index, estimator in enumerate(estimators):
            estimator._adopt(model.member(index))
        return estimators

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

        truth, answers = training.y[scored], values[scored].argmax(axis=2)
        if truth.shape[1] == 1:
            truth, answers = truth[:, 0], answers[:, 0]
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

    def _rows_for_quantiles(self, training: Training, model: FittedModel, earlier: FittedModel | None) -> Any:
        if not self.quantiles:
            return None
        # After a warm start, the old trees keep the rows that they were grown on.
        kept, first = (earlier.leaf_rows, len(earlier.trees)) if earlier and earlier.leaf_rows else (None, 0)
        return leafmates.record_rows(kept, model, first, training.X, training.y, training.weights)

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

        answers, truth = training.target.predictions(values), training.target.predictions(training.y[:, :, None])
        score = self.oob_score if callable(self.oob_score) else r2_score
        return {
            "oob_prediction_": answers,
            "oob_score_": score(truth[scored], answers[scored]) if scored.any() else np.nan,
        }
