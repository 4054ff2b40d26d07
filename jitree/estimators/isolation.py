"""`IsolationForest`: random trees, in which an odd row is soon alone."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Literal, Self

import numpy as np

from jitree._hints import ArrayLike, TableLike
from jitree._progress import notices
from jitree.criteria import SQUARED_ERROR
from jitree.data.schema import Schema
from jitree.data.suspicions import check_order
from jitree.data.targets import Target, row_weights
from jitree.data.values import native
from jitree.estimators.base import draw_seeds
from jitree.estimators.boosting_base import Members
from jitree.estimators.cart import DecisionTreeRegressor
from jitree.estimators.many_trees import ManyTrees
from jitree.estimators.parameters import parameters
from jitree.estimators.sklearn_bases import OutlierMixin
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import Settings
from jitree.growing.limits import draw_count, feature_count
from jitree.growing.training import Training
from jitree.model.boosted_trees import boosted_trees
from jitree.model.bootstrap import Bootstrap, UnitBootstrap
from jitree.model.combination import Combination
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree, joined
from jitree.model.margins import BoostedEnsemble
from jitree.model.outliers import Outliers, usual_length
from jitree.model.splits import Splits

_USUAL_SAMPLE = 256
_TARGET = Target(None, 1, ("path length",))


def _path_lengths(trees: Sequence[FlatTree]) -> BoostedEnsemble:
    """The same trees, whose leaves answer with their depth and what their rows would still need.

    They are many and small, as boosted trees are, so they take that form and its scorer.
    """
    whole, starts = joined(trees)
    pools = [tree.splits.details for tree in trees]
    sizes = np.diff(starts)
    link = whole.splits.link
    depths = np.zeros(len(link))
    level = starts[:-1]
    while len(level := level[link[level] >= 0]):
        level, depth = np.append(link[level], link[level] + 1), depths[level[0]] + 1
        depths[level] = depth
    leaves = ~np.minimum(link, -1)
    offsets = np.repeat(np.cumsum([0, *map(len, pools[:-1])]), sizes)
    detail = whole.splits.detail + offsets if len(whole.splits.detail) else offsets
    own_links = np.where(link < 0, link, link - np.repeat(starts[:-1], sizes))
    splits = Splits(whole.feature, whole.threshold, own_links, whole.splits.rule, detail, np.concatenate(pools))
    n_rows = whole.leaves.n_rows[leaves]
    weight = whole.leaves.weight[leaves]
    grown = boosted_trees(splits, sizes, n_rows, weight, depths + usual_length(weight), whole.n_features)
    return BoostedEnsemble(grown, Combination(len(trees), False, (0.0,)))


@parameters
class _IsolationOptions:
    n_estimators: int = field(default=100, kw_only=False)
    max_samples: int | float | Literal["auto"] = "auto"
    contamination: float | Literal["auto"] = "auto"
    max_features: int | float = 1.0
    bootstrap: bool = False
    warm_start: bool = False


class _Isolating(OutlierMixin, ManyTrees):
    offset_: float
    max_samples_: int


@parameters
class IsolationForest(_Isolating, _IsolationOptions):
    """Finds odd rows, by how few random splits it takes to isolate them.

    It has scikit-learn's parameters and methods, and also takes text, categories, dates and missing values. A category
    or a gap that a split never met goes to its smaller side. `shap_values` says why a row is odd.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : int, float or {"auto"}, default="auto"
        How many rows each tree draws. A float is a share of the table, and "auto" is at most 256.
    contamination : float or {"auto"}, default="auto"
        The share of the training rows to call outliers, which sets ``offset_``. "auto" sets it to -0.5.
    max_features : int or float, default=1.0
        How many columns each tree may use, drawn at random. A float is a share of them.
    bootstrap : bool, default=False
        Draw a tree's rows with replacement.
    warm_start : bool, default=False
        Let `fit` keep the trees that it has, and add the rest of ``n_estimators``.
    categorical_features : {"from_dtype", "all"}, array-like or None, default="from_dtype"
        Text, boolean and categorical columns are categories in any case. Names, positions or a mask make other columns
        categories too.
    random_state : int, RandomState or None, default=None
        Seeds every random draw. An int gives the same model on every fit.
    n_jobs : int or None, default=None
        The number of threads: None or -1 is all of Numba's, and -2 all but one. It never changes the result.
    verbose : int or None, default=None
        None shows a bar on long work in a terminal or notebook, 0 is silent, and more always shows it.

    Attributes
    ----------
    estimators_ : list of trees
        The trees, as regression trees of the path length.
    offset_ : float
        The score below which a row is an outlier.
    max_samples_ : int
        The number of rows that each tree drew.
    estimators_features_ : list of ndarray
        The columns that each tree reads, which are all of them.
    is_categorical_ : ndarray of shape (columns,) or None
        Which columns are split by groups of values; None if none is.
    n_features_in_ : int
        The number of columns in the training table.
    feature_names_in_ : ndarray of shape (columns,)
        Their names, if all are text.
    n_outputs_ : int
        The number of targets.

    See Also
    --------
    shap_values : Each column's part in a row's path length; a negative one makes it odder.

    Examples
    --------
    >>> import jitree
    >>> X = [[value] for value in (10, 11, 11, 12, 12, 12, 13, 13, 14, 90)]
    >>> jitree.IsolationForest(contamination=0.1, random_state=0).fit_predict(X).tolist()
    [1, 1, 1, 1, 1, 1, 1, 1, 1, -1]
    """

    _classifies = False
    _takes_outputs = False

    def _as_set(self, model: FittedModel) -> FittedModel:
        outliers = Outliers(self.max_samples_, float(self.offset_)) if "offset_" in vars(self) else None
        return super()._as_set(model if model.outliers == outliers else replace(model, outliers=outliers))

    def _sample_size(self, n_rows: int) -> int:
        if self.max_samples == "auto":
            return min(_USUAL_SAMPLE, n_rows)
        if isinstance(native(self.max_samples), float) and self.max_samples > 1:
            raise ValueError(f"max_samples={self.max_samples} is a share of the rows, and must be at most 1.0.")
        if (size := draw_count(self.max_samples, n_rows)) > n_rows:
            warnings.warn(
                f"max_samples ({size}) is greater than the number of rows ({n_rows}); all are used.", stacklevel=3
            )
        return min(size, n_rows)

    def _grow(self, training: Training, size: int, seeds: np.ndarray) -> list[FlatTree]:
        weights = training.weights
        n_rows = training.n_rows
        is_even = weights is None or np.ptp(weights[weights > 0]) == 0
        units = UnitBootstrap.numbered(None, weights)
        bootstrap = (
            UnitBootstrap(n_rows, size, units=units, replace=bool(self.bootstrap))
            if is_even
            else Bootstrap(n_rows, size, weights)
        )
        settings = Settings(SQUARED_ERROR, 1, math.ceil(math.log2(max(size, 2))), splitter="random", favours_light=True)
        settings = replace(settings, tree_features=feature_count(self.max_features, training.schema.n_columns))
        return BinaryLearner(training, settings, bootstrap, self._n_threads, self.verbose).grow(seeds)

    def fit(self, X: TableLike, y: object = None, sample_weight: ArrayLike | float | None = None) -> Self:
        """Grow the trees or, with ``warm_start``, those that it still lacks.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Numbers, text, categories and dates, with or without missing values.
        y : ignored, optional
            Accepted as in scikit-learn.
        sample_weight : array-like of shape (rows,), optional
            If these differ, rows are drawn in proportion to them, with replacement.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator stays as it was.
        """
        self._validate_params()
        check_order(X, sample_weight=sample_weight)
        earlier = self._fitted() if self.warm_start and self.__sklearn_is_fitted__() else None
        if earlier and self.n_estimators < len(earlier.trees):
            raise ValueError(f"n_estimators={self.n_estimators} must be at least {len(earlier.trees)} with warm_start.")
        with notices(self.verbose):
            schema, table = (
                (earlier.schema, earlier.encode(X)) if earlier else Schema.learn(X, self.categorical_features)
            )
            rows = np.arange(float(table.shape[0]))[:, None]  # as targets that all differ, so that no node is pure
            training = Training(schema, _TARGET, table, rows, row_weights(sample_weight, len(rows)))
            size = self.max_samples_ if earlier else self._sample_size(training.n_weighted)
            trees = [replace(tree, splits=tree.splits.with_own_records()) for tree in earlier.trees] if earlier else []
            if len(seeds := draw_seeds(self.random_state, self.n_estimators)[len(trees) :]):
                trees += self._grow(training, min(size, training.n_weighted), seeds)
            model = super()._as_set(FittedModel(schema, _TARGET, _path_lengths(trees)))
            offset = -0.5
            if self.contamination != "auto":
                offset = float(np.quantile(Outliers(size, 0.0).scores(model.values(table)), self.contamination))
        self._adopt(model, offset_=offset, max_samples_=size)
        self._fitted()  # gives the model those two
        return self

    def _scored(self, X: TableLike) -> tuple[Outliers, np.ndarray]:
        model = self._fitted()
        assert model.outliers
        return model.outliers, model.values(model.encode(X))

    def score_samples(self, X: TableLike) -> np.ndarray:
        """Each row's score, from -1 for the oddest to 0.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            With the training table's columns. If both have names, they are matched by name.

        Returns
        -------
        ndarray of shape (rows,)
            Minus 2 to the power of minus the row's mean path length, over the usual one.
        """
        outliers, values = self._scored(X)
        return outliers.scores(values)

    def decision_function(self, X: TableLike) -> np.ndarray:
        """Each row's score less ``offset_``.

        Parameters
        ----------
        X : as in `score_samples`
            The rows.

        Returns
        -------
        ndarray of shape (rows,)
            Negative for an outlier.
        """
        outliers, values = self._scored(X)
        return outliers.scores(values) - outliers.offset

    def predict(self, X: TableLike) -> np.ndarray:
        """Whether each row is an outlier.

        Parameters
        ----------
        X : as in `score_samples`
            The rows.

        Returns
        -------
        ndarray of shape (rows,)
            -1 if it is, and 1 if not.
        """
        outliers, values = self._scored(X)
        return outliers.verdicts(values)

    @property
    def estimators_(self) -> Sequence[DecisionTreeRegressor]:
        """The trees, as regression trees that predict a row's path length."""
        return Members(self._fitted())

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The columns that each tree reads, which are all of them: it may test fewer."""
        return [np.arange(self.n_features_in_)] * len(self)
