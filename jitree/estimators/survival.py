"""The random survival forest, for times to an event that some rows are still waiting for."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from jitree._hints import ArrayLike, TableLike
from jitree._progress import notices
from jitree.data.censoring import events_of
from jitree.data.survival_targets import read_times
from jitree.data.suspicions import check_order
from jitree.data.weights import row_weights
from jitree.estimators.cart import DecisionTreeRegressor
from jitree.estimators.forest_base import Forest
from jitree.estimators.parameters import BinaryOptions, MaxFeatures, parameters
from jitree.growing.training import Training
from jitree.metrics import CONCORDANCE
from jitree.model.fitted import FittedModel
from jitree.model.survival_curves import curves


def curve_table(model: FittedModel, X: Any, times: Any, is_hazard: bool = False) -> pd.DataFrame:
    """Return what `predict_survival` or `predict_cumulative_hazard` does."""
    assert model.target.times
    encoded_times, labels = read_times(times, model.target.times)
    with notices(model.verbose):
        answers = curves(model, model.encode(X), encoded_times, is_hazard)
    return pd.DataFrame(answers, X.index if isinstance(X, pd.DataFrame) else None, labels, copy=False)


@parameters
class _SurvivalTreeOptions(BinaryOptions):
    """A CART tree's options, but for `monotonic_cst`: neither the risks nor the curves would follow it."""

    min_samples_leaf: int | float = 10
    max_features: MaxFeatures = 0.4
    categorical_split: Literal["subset", "one_vs_rest", "discounted"] = "subset"
    missing: Literal["learned", "surrogate"] = "learned"
    max_bins: int | None = None


class _SurvivalForest(Forest):
    oob_prediction_: np.ndarray

    _classifies = False
    _is_survival = True
    _tree_class = DecisionTreeRegressor


@parameters
class RandomSurvivalForest(_SurvivalForest, _SurvivalTreeOptions):
    """A random forest for the time to an event, such as churn or relapse, that some rows are still waiting for.

    Its trees split on log-rank scores. A row's curve is that of the training rows that share its leaves.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_depth : int or None, default=None
        The most tests on any path from the root; None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs in order to be split. A float is a share of the table.
    min_samples_leaf : int or float, default=10
        The fewest rows in any leaf. A float is a share of the table.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in any leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=0.4
        How many columns a node searches, drawn at random. A float is a share of them, and None is all.
    max_leaf_nodes : int or None, default=None
        Split the leaf that gains most, until there are this many; None sets no limit.
    min_impurity_decrease : float, default=0.0
        Split only where that lowers the tree's weighted impurity by at least this much.
    categorical_split : {"subset", "one_vs_rest", "discounted"}, default="subset"
        Whether a test sends any set of a column's categories left, or just one. "discounted" sends any set, but charges
        a column for its number of values, as forests always do. A single tree's "auto" is that if some column has 20 or
        more categories of under 30 rows each, and otherwise "subset".
    missing : {"learned", "surrogate"}, default="learned"
        Whether each split learns a side for missing values, or falls back on other columns as rpart does.
    max_bins : int or None, default=None
        Cut only between this many quantile bins of each column; None tries every cut.
    bootstrap : bool, default=True
        Grow each tree on a random sample of the rows. If False, every tree has all the rows.
    max_samples : int, float or None, default=None
        How many rows each tree draws, with ``bootstrap=True``. A float is a share of the table, and None is 1.0.
    replace : bool, default=True
        If False, a bootstrap draws no row twice: it takes ``max_samples`` rows, or 63.2% if that is None.
    oob_score : bool or callable, default=False
        Judge each training row by the trees that left it out, and set ``oob_score_``: the concordance, or
        ``oob_score(y, risks)``.
    feature_sampling : {"node", "tree"}, default="node"
        Draw ``max_features`` columns at each node, or once for each tree.
    ccp_alpha : float, default=0.0
        Prune each subtree that lowers the weighted impurity by less than this for each leaf that it adds.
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
        The trees as fitted estimators, made on each access.
    estimator_ : tree
        An unfitted tree with the forest's parameters.
    estimators_samples_ : list of ndarray
        For each tree, the rows that it drew, ascending and with repeats.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the decrease in impurity. This flatters columns with many values.
    oob_score_ : float
        The out-of-bag score, with ``oob_score`` set.
    oob_prediction_ : ndarray of shape (rows,)
        Each training row's out-of-bag prediction, with ``oob_score`` set; NaN if every tree drew it.
    tuning_ : DataFrame
        Every trial, if `tune` made this model.
    n_rows_per_tree_ : int
        Never set, since `jitree.dask.fit` does not take this forest.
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
    plot.survival : Draw some rows' curves.
    report : Its predicted curves against the observed ones.

    Examples
    --------
    >>> import numpy as np, pandas as pd, jitree
    >>> X = pd.DataFrame({"plan": ["monthly", "yearly"] * 50})
    >>> months = np.arange(1, 101) * np.where(X["plan"] == "yearly", 1.0, 0.2)
    >>> y = pd.DataFrame({"churned": months <= 36, "months": np.minimum(months, 36)})
    >>> forest = jitree.RandomSurvivalForest(random_state=0).fit(X, y)
    >>> forest.predict_survival(X[:2], [6, 12]).round(2).to_numpy().tolist()
    [[0.7, 0.4], [0.94, 0.88]]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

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
        y : structured array or DataFrame, of two columns
            The event: True or 1 if it happened, and False or 0 if the row is still waiting. And the time until the
            event, or waited so far, as numbers or durations. Their types or names must tell which is which.
        sample_weight, groups : array-like of shape (rows,), optional
            As in `RandomForestRegressor.fit`. The weights also weigh the rows in the curves.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator stays as it was.
        """
        return super().fit(X, y, sample_weight, groups=groups)

    def predict(self, X: TableLike) -> np.ndarray:
        """Each row's relative risk: the events of rows like it, over those that average rows would have had.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            With the training table's columns. If both have names, they are matched by name.

        Returns
        -------
        ndarray of shape (rows,)
            It is 1 for the training table as a whole, and a higher risk means a sooner event.
        """
        model = self._fitted()
        return model.predictions(model.values(model.encode(X)))

    def predict_one(self, row: TableLike) -> float:
        """The risk of one row, with the least overhead.

        Parameters
        ----------
        row : dict, Series or 1-D array
            By column name, where an absent key is a missing value; or by position.

        Returns
        -------
        float
            As in `predict`.
        """
        return self._fitted().values_of_row(row)[0, 0, 0]

    def predict_survival(self, X: TableLike, times: ArrayLike | Any) -> pd.DataFrame:
        """Each row's probability of having had no event by each time, by Kaplan and Meier's estimate.

        Parameters
        ----------
        X : as in `predict`
            The rows.
        times : array-like
            Numbers or durations, as in training. A curve stays level after the last event of the rows like it.

        Returns
        -------
        DataFrame of shape (rows, times)
            It has X's index, if X is a pandas frame, and the times as its columns.
        """
        return curve_table(self._fitted(), X, times)

    def predict_cumulative_hazard(self, X: TableLike, times: ArrayLike | Any) -> pd.DataFrame:
        """Each row's cumulative hazard at each time, by Nelson and Aalen's estimate.

        Parameters
        ----------
        X, times : as in `predict_survival`
            The rows and the times.

        Returns
        -------
        DataFrame of shape (rows, times)
            As in `predict_survival`.
        """
        return curve_table(self._fitted(), X, times, is_hazard=True)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Harrell's concordance: how often a row's risk is above those of the rows that are known to have outlasted it.

        Parameters
        ----------
        X, y, sample_weight : as in `fit`
            The rows to judge the model on. A pair of rows weighs the product of their weights.

        Returns
        -------
        float
            0.5 is chance, and 1 a perfect order. A tie in the risks counts half.
        """
        model = self._fitted()
        table, truth, kept = model.labelled_features(X, y)
        check_order(X, y=y, sample_weight=sample_weight)
        weights = row_weights(kept.of(sample_weight), len(truth))
        CONCORDANCE.check_rows(truth, weights, "y")
        return 1 - CONCORDANCE.of(model.values(table), truth, weights)

    def _out_of_bag_attributes(self, training: Training, values: np.ndarray, scored: np.ndarray) -> dict[str, Any]:
        risks = training.target.predictions(values)
        y = training.y[scored]
        if callable(self.oob_score):
            truth = np.rec.fromarrays([events_of(y[:, 0]), np.abs(y[:, 0])], [("event", bool), ("time", float)])
            score = self.oob_score(truth, risks[scored]) if len(y) else np.nan
        else:
            score = 1 - CONCORDANCE.of(values[scored], y)
        return {"oob_prediction_": training.kept.spread(risks), "oob_score_": score}
