"""`ForestImputer`, which fills missing values by missForest. The algorithm is in `growing/imputing.py`."""

from dataclasses import field
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from jitree._hints import TableLike
from jitree._progress import notices, progress
from jitree.data.features import FeatureMap, without_ignored
from jitree.data.filling import training_columns_of, with_gaps_filled
from jitree.data.learning import learn_schema
from jitree.data.schema import Encoded
from jitree.data.unseen import ordered_positions, with_unseen_codes
from jitree.data.values import native
from jitree.estimators.parameters import CommonOptions, MaxFeatures, parameters
from jitree.estimators.sklearn_bases import OneToOneFeatureMixin, TransformerMixin
from jitree.estimators.storable import Storable
from jitree.growing.forest import ForestSettings
from jitree.growing.imputing import fit_imputation
from jitree.growing.seeds import draw_seeds
from jitree.growing.tree_parameters import TreeParameters
from jitree.model.imputation import Imputation


@parameters
class _ImputerOptions:
    n_estimators: int = field(default=100, kw_only=False)
    max_iter: int = 5
    max_features: MaxFeatures = 0.5
    min_samples_leaf: int | float = 1
    max_samples: int | float | None = None
    max_leaf_nodes: int | None = None


class _ImputerBase(OneToOneFeatureMixin, TransformerMixin, Storable):
    """The fitted attributes. They are declared here because `@parameters` would make them parameters."""

    oob_error_: pd.DataFrame
    n_iter_: int
    n_features_in_: int
    feature_names_in_: np.ndarray

    _model: Imputation


@parameters
class ForestImputer(_ImputerBase, CommonOptions, _ImputerOptions):
    """Fills the gaps in a table of numbers, categories and dates, with a forest for each column.

    This is missForest. The result is of the input's kind, with its types and index, and known cells never change; but
    text that spells numbers or dates comes back as those. New rows are filled by the same forests. jitree's own models
    need no imputing.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees for each column.
    max_iter : int, default=5
        The most rounds over the columns.
    max_features : int, float, {"sqrt", "log2"} or None, default=0.5
        How many columns a node searches, drawn at random. A float is a share of them, and None is all.
    min_samples_leaf : int or float, default=1
        The fewest rows in any leaf. A float is a share of the table.
    max_samples : int, float or None, default=None
        How many rows each tree draws. A float is a share of those that are known. None is all, or 16 for each leaf if
        that is fewer.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree. None shares 4 million among all the trees, which bounds the memory.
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
    oob_error_ : DataFrame
        For each column, the out-of-bag ``error`` and the best constant's ``baseline``: the share of wrong categories,
        or the root mean squared error, in seconds for times.
    n_iter_ : int
        The number of rounds that were kept.
    columns_ : DataFrame
        How each column of the training table is read: its ``type``, the ``spelling`` of its text, the ``features`` that
        trees test, and the ``reason`` where the dtype does not say.
    n_features_in_ : int
        The number of columns in the training table.
    feature_names_in_ : ndarray of shape (columns,)
        Their names, if all are text.

    See Also
    --------
    RandomForestClassifier : It takes missing values as they are.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("watermelon_2.0_alpha")
    >>> filled = jitree.ForestImputer(random_state=0).fit_transform(X)
    >>> int(X.isna().sum().sum()), int(filled.isna().sum().sum())
    (13, 0)
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit_encoded(self, features: FeatureMap, table: np.ndarray) -> tuple[Imputation, np.ndarray]:
        """Return the fitted imputation, and each feature's out-of-bag error and baseline."""
        tree_parameters = TreeParameters.among(vars(self))
        settings = ForestSettings(tree_parameters, max_samples=self.max_samples, n_jobs=native(self.n_jobs), verbose=0)
        seeds = draw_seeds(self.random_state, features.n_features).tolist()
        with progress(None, "imputing", "forest", self.verbose) as advance:
            return fit_imputation(features, table, settings, self.n_estimators, self.max_iter, seeds, advance)

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Grow a forest for each column, and then again for those with gaps, for as long as their errors fall.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Numbers, text, categories and dates. A sparse matrix has no gaps, and passes through.
        y : ignored, optional
            Accepted as in scikit-learn.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator stays as it was.
        """
        self._fit(X)
        return self

    def _fit(self, X: Any) -> Encoded:
        """Fit, and return the encoded table."""
        self._validate_params()
        with notices(self.verbose):
            schema, encoded = learn_schema(X, self.categorical_features, self.column_types)
            features = without_ignored(with_unseen_codes(schema, encoded, ordered_positions(schema)))
            errors = np.full((schema.n_columns, 2), np.nan)
            if sparse.issparse(encoded):  # Its absent cells are zeros, so it has no gaps.
                model = Imputation(features, [], 1, {})
            else:
                table = np.array(features.apply(encoded), np.float64)
                model, errors[features.first_sources] = self._fit_encoded(features, table)
        oob_error = pd.DataFrame(errors, schema.index, ["error", "baseline"])
        self._adopt(model, oob_error_=oob_error, n_iter_=model.n_passes)
        return encoded

    def fit_transform(self, X: TableLike, y: object = None) -> Any:
        """`fit`, and then `transform`, but the table is read only once.

        Parameters
        ----------
        X, y : as in `fit`
            The table to learn from and to fill.

        Returns
        -------
        DataFrame, array or sparse matrix
            As from `transform`.
        """
        return self._filled(X, self._fit(X))

    def transform(self, X: TableLike) -> Any:
        """A copy of the table, with its gaps filled.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            With the training table's columns. Any others are kept as they are. Under ``set_output``, the result has
            only the training table's, in its order.

        Returns
        -------
        DataFrame, array or sparse matrix
            Of the same kind. An ignored column, such as an id or one that was empty at `fit`, is left as it is.
        """
        check_is_fitted(self)
        with notices(self.verbose):
            return self._filled(X, self._model.schema.encode(X, type(self).__name__))

    def _filled(self, X: Any, encoded: Encoded) -> Any:
        if not isinstance(encoded, np.ndarray):  # A sparse matrix has no gaps.
            return X.copy()
        model = self._model
        with notices(self.verbose):
            filled = model.filled(encoded, native(self.n_jobs))
        result = with_gaps_filled(X, model.schema, encoded, filled)
        # Under `set_output`, scikit-learn writes `get_feature_names_out` over the result's columns, by position.
        return result if self._output_container() == "default" else training_columns_of(result, model.schema)

    def _output_container(self) -> str:
        """Return what `set_output`, or else scikit-learn's configuration, asks `transform` for."""
        own = getattr(self, "_sklearn_output_config", {})
        return own.get("transform", get_config()["transform_output"])
