"""`IsolationForest`, which finds outliers by their short paths in random trees. `growing/isolation.py` grows them."""

import warnings
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Literal, Self

import numpy as np

from jitree._hints import ArrayLike, TableLike
from jitree._progress import notices
from jitree.data.features import without_ignored
from jitree.data.learning import learn_schema
from jitree.data.suspicions import check_order
from jitree.data.unseen import with_unseen_codes
from jitree.data.values import native
from jitree.data.weights import row_weights
from jitree.estimators.cart import DecisionTreeRegressor
from jitree.estimators.many_trees import ManyTrees, MarginTrees
from jitree.estimators.parameters import parameters
from jitree.estimators.sklearn_bases import OutlierMixin
from jitree.growing.isolation import IsolationSettings, fit_isolation_forest, unlabelled
from jitree.growing.limits import draw_count
from jitree.growing.seeds import draw_seeds
from jitree.model.forgetting import with_columns_of, without_unused_values
from jitree.model.stages import AnomalyScore, Below

_AUTO_SAMPLE_SIZE = 256  # the most rows that a tree draws under max_samples="auto"


@parameters
class _IsolationOptions:
    n_estimators: int = field(default=100, kw_only=False)
    max_samples: int | float | Literal["auto"] = "auto"
    contamination: float | Literal["auto"] = "auto"
    max_features: int | float = 1.0
    bootstrap: bool = False
    warm_start: bool = False


class _IsolationBase(OutlierMixin, ManyTrees):
    """The fitted attributes that are read from the model's output stages."""

    @property
    def offset_(self) -> float:
        """The score below which a row is an outlier."""
        return self._fitted().output.find(Below).offset

    @offset_.setter
    def offset_(self, offset: float) -> None:
        model = self._fitted()
        self._model = replace(model, output=model.output.with_decision(Below(float(offset))))

    @property
    def max_samples_(self) -> int:
        """The number of rows that each tree drew."""
        return self._fitted().output.find(AnomalyScore).n_samples


@parameters
class IsolationForest(_IsolationBase, _IsolationOptions):
    """Finds odd rows, by how few random splits it takes to isolate them.

    It has scikit-learn's parameters and methods, and also takes text, categories, dates and missing values. A category
    or a gap that a split never met goes to its smaller side, and a new value in a constant column makes an outlier.
    `shap_values` says why a row is odd.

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
        Words, booleans and categorical dtypes are categories in any case. Names, positions or a mask make other columns
        categories too.
    column_types : dict or None, default=None
        By column, its type, for when the guess in ``columns_`` is wrong: "number", "category" (each value just as it
        is), "date", "instant" (a date without calendar parts), "text", "ignore", or a date format such as "%d/%m/%Y".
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
    columns_ : DataFrame
        How each column of the training table is read: its ``type``, the ``spelling`` of its text, the ``features`` that
        trees test, and the ``reason`` where the dtype does not say.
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

    def _sample_size(self, n_rows: int) -> int:
        """Return the number of rows that each tree draws, which is at most `n_rows`."""
        if self.max_samples == "auto":
            return min(_AUTO_SAMPLE_SIZE, n_rows)
        if isinstance(native(self.max_samples), float) and self.max_samples > 1:
            raise ValueError(f"max_samples={self.max_samples} is a share of the rows, and must be at most 1.0.")
        size = draw_count(self.max_samples, n_rows)
        if size > n_rows:
            warnings.warn(
                f"max_samples ({size}) is greater than the number of rows ({n_rows}); all are used.", stacklevel=3
            )
        return min(size, n_rows)

    def _settings(self, n_samples: int) -> IsolationSettings:
        contamination = None if self.contamination == "auto" else float(self.contamination)
        return IsolationSettings(
            n_samples, bool(self.bootstrap), self.max_features, contamination, native(self.n_jobs), self.verbose
        )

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
            if earlier:
                earlier = with_columns_of(earlier, X)
                features = earlier.features
                inputs = earlier.encode_inputs(X)
            else:
                schema, inputs = learn_schema(X, self.categorical_features, self.column_types)
                features = without_ignored(with_unseen_codes(schema, inputs))
            table = features.apply(inputs)
            training = unlabelled(features, table, row_weights(sample_weight, inputs.shape[0]))
            n_samples = self.max_samples_ if earlier else self._sample_size(training.n_weighted)
            seeds = draw_seeds(self.random_state, self.n_estimators)
            model = fit_isolation_forest(training, self._settings(n_samples), seeds, earlier)
            self._adopt(without_unused_values(model))
        return self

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
        model = self._fitted()
        return model.values(model.encode(X))[:, 0, 0]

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
        model = self._fitted()
        scores = model.values(model.encode(X))[:, 0, 0]
        return scores - model.output.find(Below).offset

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
        model = self._fitted()
        return model.predictions(model.values(model.encode(X)))

    @property
    def estimators_(self) -> Sequence[DecisionTreeRegressor]:
        """The trees, as regression trees that predict a row's path length."""
        return MarginTrees(self._fitted())

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The columns that each tree reads, which are all of them: it may test fewer."""
        return [np.arange(self.n_features_in_)] * len(self)
