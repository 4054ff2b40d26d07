"""`ForestImputer`: filling gaps by missForest."""

from dataclasses import field, fields
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

import jitree
from jitree._hints import TableLike
from jitree._progress import notices, progress
from jitree.data.filling import with_gaps_filled
from jitree.data.schema import Schema
from jitree.data.suspicions import WHOLLY_MISSING
from jitree.estimators.base import draw_seeds, is_public
from jitree.estimators.miss_forest import Round, fill, rounds
from jitree.estimators.parameters import CommonOptions, MaxFeatures, parameters
from jitree.estimators.sklearn_bases import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from jitree.storage.state import Contents, contents_of, state_of

_LEAST_PROGRESS = 0.02  # of the error, that a round must take off for another to be tried


@parameters
class _ImputerOptions:
    n_estimators: int = field(default=100, kw_only=False)
    max_iter: int = 5
    max_features: MaxFeatures = 0.5
    min_samples_leaf: int | float = 1
    max_samples: int | float | None = None


class _Imputed(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    oob_error_: pd.DataFrame
    n_iter_: int
    n_features_in_: int
    feature_names_in_: np.ndarray


@parameters
class ForestImputer(_Imputed, CommonOptions, _ImputerOptions):
    """Fills the gaps in a table of numbers, categories and dates, with a forest for each column.

    This is missForest. The result is of the input's kind, with its types and index, and known cells never change. New
    rows are filled by the same forests. jitree's own models need no imputing.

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
        How many rows each tree draws. A float is a share of those that are known, and None is 1.0.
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
    oob_error_ : DataFrame
        For each column, the out-of-bag ``error`` and the best constant's ``baseline``: the share of wrong categories,
        or the root mean squared error, in seconds for times.
    n_iter_ : int
        The number of rounds that were kept.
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
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (
            (jitree._blank, (type(self).__name__,), self.__getstate__())
            if is_public(type(self))
            else super().__reduce_ex__(protocol)
        )

    def __getstate__(self) -> dict[str, Any]:
        rest = vars(self).copy()
        return state_of(Contents({each.name: rest.pop(each.name) for each in fields(self)}, rest, None))

    def __setstate__(self, state: dict[str, Any]) -> None:
        defaults = {each.name: each.default for each in fields(self)}
        contents = contents_of(state, defaults.keys())
        vars(self).update(defaults | contents.parameters | contents.attributes)

    def _best_rounds(self, schema: Schema, table: np.ndarray) -> tuple[list[Round], np.ndarray]:
        """Those up to the last that helped; and the columns' errors after them."""
        n_gaps = np.isnan(table).sum(axis=0)
        seeds = draw_seeds(self.random_state, schema.n_columns).tolist()
        WHOLLY_MISSING.check(
            "ForestImputer", [schema.labels[own] for own in np.flatnonzero(n_gaps == len(table)).tolist()]
        )
        names = "n_estimators", "max_features", "min_samples_leaf", "max_samples", "n_jobs"
        given = {name: getattr(self, name) for name in names}
        kept = list[Round]()
        errors = np.empty(0)
        lowest = np.inf
        with progress(None, "imputing", "forest", self.verbose) as advance:
            for forests, found in islice(rounds(schema, table, given, seeds, advance), self.max_iter):
                relative = np.nansum(n_gaps * found[:, 0] / np.where(found[:, 1] > 0, found[:, 1], np.nan))
                if relative < lowest:
                    kept = [*kept, forests]
                    errors = found
                if not relative < (1 - _LEAST_PROGRESS) * lowest:
                    break
                lowest = relative
        return kept, errors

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
        self._validate_params()
        with notices(self.verbose):
            schema, encoded = Schema.learn(X, self.categorical_features)
            kept = list[Round]()
            errors = np.full((schema.n_columns, 2), np.nan)
            if not sparse.issparse(encoded):
                kept, errors = self._best_rounds(schema, np.array(encoded, np.float64))
        state = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        state |= {
            "_schema": schema,
            "_forests": kept,
            "n_iter_": max(len(kept), 1),
            "n_features_in_": schema.n_columns,
        }
        state["oob_error_"] = pd.DataFrame(errors, schema.index, ["error", "baseline"])
        self.__dict__ = state | ({} if schema.feature_names is None else {"feature_names_in_": schema.feature_names})
        return self

    def transform(self, X: TableLike) -> Any:
        """A copy of the table, with its gaps filled.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            With the training table's columns. Any others are kept as they are.

        Returns
        -------
        DataFrame, array or sparse matrix
            Of the same kind. A column that was wholly missing at `fit` keeps its gaps.
        """
        check_is_fitted(self)
        state: Any = vars(self)
        with notices(self.verbose):
            encoded = state["_schema"].encode(X, type(self).__name__)
            if sparse.issparse(encoded):
                return X.copy()  # type: ignore[union-attr]
            table = np.array(encoded, np.float64)
            gaps = np.isnan(table)
            for position, forest in (item for forests in state["_forests"] for item in forests.items()):
                fill(table, np.flatnonzero(gaps[:, position]), position, forest)
        return with_gaps_filled(X, state["_schema"], encoded, table)
