"""What every kind of forest shares: drawing rows, warm starts, out-of-bag answers and its trees as estimators."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted

from jitree._progress import notices
from jitree.estimators.base import Classifier, Model, Regressor, draw_seeds, node_indicator
from jitree.estimators.parameters import CLASS_CONSTRAINTS, NOT_NEGATIVE, REGRESSION_CONSTRAINTS, at_least
from jitree.estimators.tree_base import SingleTree
from jitree.growing.pruning.complexity import by_alpha
from jitree.growing.training import Training
from jitree.model import leafmates
from jitree.model.bootstrap import Bootstrap
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree


@dataclass(kw_only=True, eq=False, repr=False)
class Forest(Model, metaclass=ABCMeta):
    n_estimators: int = field(default=100, kw_only=False)
    bootstrap: bool = True
    oob_score: Any = False
    warm_start: bool = False
    ccp_alpha: float = 0.0
    max_samples: int | float | None = None
    feature_sampling: str = "node"

    _balances_weights: ClassVar[bool] = True
    _parameter_constraints: ClassVar[dict[str, Any]] = Model._parameter_constraints | {
        "n_estimators": [at_least(1)],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "warm_start": ["boolean"],
        "ccp_alpha": [NOT_NEGATIVE],
        "max_samples": [at_least(1), Interval(RealNotInt, 0.0, None, closed="neither"), None],
        "feature_sampling": [StrOptions({"node", "tree"})],
    }

    def __post_init__(self) -> None:
        """Declare the fitted state for type checkers; `_finish` sets it."""
        self._seeds: np.ndarray
        self._n_rows: int
        self._bootstrap: Bootstrap | None

    @abstractmethod
    def _tree_class(self) -> type[SingleTree]:
        """The kind of estimator that `estimators_` holds."""

    @abstractmethod
    def _grow(self, training: Training, bootstrap: Bootstrap | None, seeds: np.ndarray) -> list[FlatTree]:
        """One tree for each seed. A tree depends on nothing but its seed, the table and the parameters."""

    @abstractmethod
    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]: ...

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
        wanted = 1.0 if self.max_samples is None else self.max_samples
        n_draws = int(wanted) if isinstance(wanted, Integral) else max(int(wanted * training.n_rows), 1)
        if n_draws >= 2**31:
            raise ValueError(f"max_samples asks for {n_draws:,} draws; the limit is {2**31 - 1:,}.")
        balanced = getattr(self, "class_weight", None) == "balanced_subsample"
        weights = training.weights
        uniform = weights is None or (weights == weights[0]).all()
        return Bootstrap(training.n_rows, n_draws, None if uniform else np.array(weights), balanced)

    def _read_again(self, X: Any, y: Any, sample_weight: Any) -> Training:
        """Encode a table as the first one was, so that old and new trees agree on codes."""
        self._validate_params()
        if self.n_estimators < len(self._seeds):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={len(self._seeds)} "
                "when warm_start==True"
            )
        if self.n_estimators == len(self._seeds):
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        X = self._encode(X)
        y = self._target.encode(y, X.shape[0])
        if self._classifies and (y < 0).any():
            raise ValueError("y has classes that the first fit did not; warm_start cannot add classes.")
        training = Training(self._schema, self._target, X, y, self._weigh(self._target, y, sample_weight))
        before, now = self._bootstrap, self._bootstrap_for(training)
        if self.oob_score and now is not None and not (before is not None and before.draws_as(now)):
            warnings.warn(
                "The rows, weights or sampling have changed since the earlier trees grew, so their out-of-bag rows are "
                "no longer known and oob_score_ is not reliable. Fit without warm_start.",
                stacklevel=3,
            )
        return training

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest or, with `warm_start`, the trees that it still lacks."""
        return self._fit(X, y, sample_weight, self._grow_pruned)

    def _fit(self, X: Any, y: Any, sample_weight: Any, grow: Callable[..., list[FlatTree]]) -> Self:
        """`grow` is `_grow_pruned`, or does its work elsewhere."""
        with notices(self.verbose):
            if self.warm_start and self.__sklearn_is_fitted__():
                training, trees, seeds = self._read_again(X, y, sample_weight), list(self._ensemble.trees), self._seeds
            else:
                training, trees, seeds = self._read(X, y, sample_weight), [], np.empty(0, np.int64)
            new_seeds = draw_seeds(self.random_state, self.n_estimators)[len(trees) :]
            if len(new_seeds):
                trees += grow(training, self._bootstrap_for(training), new_seeds)
            self._finish(training, trees, np.append(seeds, new_seeds))
        return self

    def _grow_pruned(self, training: Training, bootstrap: Bootstrap | None, seeds: np.ndarray) -> list[FlatTree]:
        trees = self._grow(training, bootstrap, seeds)
        return [by_alpha(tree.view(), self.ccp_alpha).tree for tree in trees] if self.ccp_alpha else trees

    def _finish(self, training: Training, trees: list[FlatTree], seeds: np.ndarray) -> None:
        bootstrap, attributes = self._bootstrap_for(training), {}
        if self.oob_score and bootstrap is not None:
            attributes = self._score_out_of_bag(training, out_of_bag(self, trees, bootstrap, seeds, training.X))
        attributes |= {"_seeds": seeds, "_bootstrap": bootstrap, "_n_rows": training.n_rows}
        self._adopt(training.schema, training.target, trees, **attributes, **self._kept(training, trees))

    def _kept(self, training: Training, trees: list[FlatTree]) -> dict[str, Any]:
        """Whatever else of the table this kind of forest holds on to."""
        return {}

    def _score_out_of_bag(self, training: Training, answers: Iterator[tuple[np.ndarray, np.ndarray]]) -> dict[str, Any]:
        totals = np.zeros((training.n_rows, training.y.shape[1], training.n_classes.max()))
        counts = np.zeros(training.n_rows)
        for rows, values in answers:
            totals[rows] += values
            counts[rows] += 1
        if not counts.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: every tree drew {np.sum(counts == 0)} of the rows. Their "
                "out-of-bag answers are NaN, and oob_score_ leaves them out. Grow more trees.",
                stacklevel=4,
            )
        with np.errstate(invalid="ignore"):
            return self._out_of_bag_attributes(training, totals / counts[:, None, None], counts > 0)

    @property
    def estimator_(self) -> SingleTree:
        """An unfitted tree with the forest's parameters."""
        check_is_fitted(self)
        template = self._tree_class()(pruning=None)
        shared = template.get_params().keys() & self.get_params().keys() - {"random_state", "class_weight"}
        return template.set_params(**{name: getattr(self, name) for name in shared})

    @property
    def estimators_(self) -> list[SingleTree]:
        """The trees as fitted estimators, made on demand. They share the forest's arrays."""
        template = self.estimator_
        kind, parameters = type(template), template.get_params()
        estimators = [kind(**parameters | {"random_state": int(seed)}) for seed in self._seeds]
        for estimator, tree in zip(estimators, self._ensemble.trees, strict=True):
            estimator._adopt(self._schema, self._target, [tree.view()])
        return estimators

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the rows that it drew, ascending and with repeats."""
        check_is_fitted(self)
        if hasattr(self, "n_rows_per_tree_"):
            raise AttributeError("estimators_samples_ is not kept when the trees drew from a Dask table's partitions.")
        if self._bootstrap is None:
            return [np.arange(self._n_rows, dtype=np.int32) for _ in self._seeds]
        rows = np.arange(self._bootstrap.n_rows, dtype=np.int32)
        return [np.repeat(rows, self._bootstrap.counts(seed)) for seed in self._seeds]

    def __len__(self) -> int:
        return len(self._ensemble.trees)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[SingleTree]:
        return iter(self.estimators_)

    def apply(self, X: Any) -> np.ndarray:
        """The node at which each row ends, shaped (rows, trees)."""
        return self._ends(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """A sparse matrix that marks each row's nodes in every tree, and the column at which each tree starts."""
        ends = self.apply(X)
        paths = [node_indicator(tree.view(), ends[:, index]) for index, tree in enumerate(self._ensemble.trees)]
        return sparse.hstack(paths, format="csr"), np.cumsum([0] + [path.shape[1] for path in paths])


def out_of_bag(
    forest: Forest, trees: Any, bootstrap: Bootstrap, seeds: np.ndarray, X: Any
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each tree, the training rows that it did not draw, and its values for them."""
    X = X.tocsr() if sparse.issparse(X) else X
    for tree, seed in zip(trees, seeds, strict=True):
        rows = np.flatnonzero(bootstrap.counts(seed) == 0)
        yield rows, Ensemble([tree]).mean(X[rows], forest._n_threads, 0, forest._votes)


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierForest(Classifier, Forest):
    criterion: str = "gini"
    class_weight: Any = None
    voting: str = "soft"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Forest._parameter_constraints,
        **CLASS_CONSTRAINTS,
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
        "voting": [StrOptions({"soft", "hard"})],
    }

    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]:
        from sklearn.metrics import accuracy_score

        truth, answers = training.y[scored], values[scored].argmax(axis=2)
        if truth.shape[1] == 1:
            truth, answers = truth[:, 0], answers[:, 0]
        elif training.n_classes.max() > 2:
            raise ValueError("The type of target cannot be used to compute OOB estimates: multiclass-multioutput.")
        score = self.oob_score if callable(self.oob_score) else accuracy_score
        return {
            "oob_decision_function_": values[:, 0] if truth.ndim == 1 else values.transpose(0, 2, 1),
            "oob_score_": score(truth, answers) if len(truth) else np.nan,
        }


@dataclass(kw_only=True, eq=False, repr=False)
class RegressorForest(Regressor, Forest):
    criterion: str = "squared_error"
    quantiles: bool = False

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Forest._parameter_constraints,
        **REGRESSION_CONSTRAINTS,
        "quantiles": ["boolean"],
    }

    def _kept(self, training: Training, trees: list[FlatTree]) -> dict[str, Any]:
        if not self.quantiles:
            return {"_leaf_rows": None}
        kept = getattr(self, "_leaf_rows", None)
        if kept is None or trees[0] is not self._ensemble.trees[0]:
            kept = None
        else:  # a warm start: the old trees keep the rows that they were grown on
            trees = trees[len(self) :]
        if trees:
            kept = leafmates.record_rows(kept, trees, training.X, training.y, training.weights, self._n_threads)
        return {"_leaf_rows": kept}

    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Quantiles of each row's target, by Meinshausen's method, for a forest fitted with `quantiles=True`.

        `q` holds levels in [0, 1]. The result is shaped (rows, levels), or (rows, outputs, levels) for several
        outputs; a single number for `q` drops the last axis.
        """
        check_is_fitted(self)
        kept = getattr(self, "_leaf_rows", None)
        if kept is None:
            raise ValueError("predict_quantiles needs the training targets: fit the forest with quantiles=True.")
        levels = np.asarray(q)
        if levels.dtype.kind not in "fiu" or levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must be a number or a list of numbers between 0 and 1, such as 0.95; got {q!r}.")
        X, flat = self._encode(X), levels.astype(np.float64).ravel()
        answers = leafmates.quantiles(kept, self._ensemble, X, flat, self._n_threads, self.verbose)
        answers = answers if levels.ndim else answers[..., 0]
        return answers[:, 0] if self._target.n_outputs == 1 else answers

    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]:
        from sklearn.metrics import r2_score

        answers, truth = self._predictions(values), self._predictions(training.y[:, :, None])
        score = self.oob_score if callable(self.oob_score) else r2_score
        return {
            "oob_prediction_": answers,
            "oob_score_": score(truth[scored], answers[scored]) if scored.any() else np.nan,
        }
