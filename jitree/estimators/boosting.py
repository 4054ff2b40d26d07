"""The gradient-boosting estimators, for classification and regression. `boosting_base.py` has their `fit`."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Literal

import numpy as np

from jitree._hints import ArrayLike, TableLike
from jitree.estimators.boosting_base import BoostedTrees
from jitree.estimators.boosting_options import BoostingOptions
from jitree.estimators.custom_loss import has_function, pickled, set_loss, unpickled, without_function
from jitree.estimators.parameters import parameters
from jitree.estimators.prediction import Classifier, Regressor
from jitree.losses import LossFunction, RegressionLossName


@parameters
class _LogLossOption:
    loss: Literal["log_loss"] = "log_loss"


@parameters
class _WeightOption:
    class_weight: dict[Any, Any] | Literal["balanced"] | None = None


@parameters
class _RegressionLossOption:
    loss: RegressionLossName | LossFunction = "squared_error"


@parameters
class _LossShapeOptions:
    quantile: float | ArrayLike = 0.5
    power: float = 1.5
    delta: float | None = None


@parameters
class BoostedTreesClassifier(Classifier, BoostedTrees, _WeightOption, BoostingOptions, _LogLossOption):
    """Gradient-boosted trees for classes, which find their own size. They are usually jitree's most accurate model.

    The trees grow leaf-wise, and early stopping chooses the number of rounds. Unlike jitree's other trees, these cut
    numbers only between bins, of which a column has at most 255. A column of many categories is also split by its
    cross-fitted target encoding. Each round adds one tree or, for more than two classes, one for each.

    Parameters
    ----------
    loss : str or callable, default="log_loss"
        The loss that boosting lowers. A classifier has only "log_loss".
    n_estimators : int or None, default=None
        The number of rounds. None finds it by early stopping on held-out rows, along with the other sizes that are
        None. With ``X_val``, a number is the most.
    learning_rate : float or None, default=None
        What each tree's Newton steps are multiplied by. None is 0.1 if ``n_estimators`` is given, and otherwise rises
        through the fit, about a mean of 0.02 to 0.14.
    max_leaf_nodes : int or None, default=None
        Each tree grows leaf-wise: it splits the leaf that gains most, until it has this many. None follows from the
        number of rows.
    max_depth : int or None, default=None
        The most tests on any path from the root; None sets no limit.
    min_samples_leaf : int, float or None, default=None
        The fewest rows in any leaf. A float is a share of the table. None is 1, which leaves the rest to
        ``l2_regularization``.
    l2_regularization : float or None, default=None
        Added to a leaf's sum of hessians, which draws small leaves towards 0. None is about one row's weight.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns a node searches, drawn at random. A float is a share of them. None is all if ``n_estimators``
        is given, and otherwise from 0.2 to 0.8, by the preset.
    max_samples : int, float or None, default=None
        About how many rows shape each tree; those with larger gradients are likelier. All rows set its leaves. A float
        is a share of the table, and None is half, or at least 25,000 rows if ``n_estimators`` is given.
    max_bins : int or None, default=None
        Numbers are cut only between this many quantile bins of each column, which are finer in the tails. None is the
        most, 255.
    monotonic_cst : array-like, dict or Series of -1, 0 and 1, or None, default=None
        For each column, whether the probability of the second class may only fall with it, is free, or may only rise. A
        dict or Series goes by column name, and an absent column is free. It needs one output of two classes.
    interaction_cst : list of sets of columns, {"pairwise", "no_interactions"} or None, default=None
        All the columns on a path from a root to a leaf must be in one of these sets, by name or position. Those that
        none lists are one more set. "pairwise" allows any two, and "no_interactions" only one.
    style : {"plain", "deep", "smooth", "sparing", "varied"} or None, default=None
        The preset, which sets the sizes that are None and how many of a column's cuts a node tries. None tries several,
        or is "plain" if ``n_estimators`` is given. With three or more classes, only "plain" grows a tree for each.
    offset : str, int or None, default=None
        The name or position of a column of ``X`` that is added to the log-odds of the second of two classes, and never
        split. Every later table needs it too.
    category_pairs : list of pairs of columns, or None, default=None
        Columns of categories to take together as one more feature, such as ``[("user", "item")]``. None tries the pairs
        of id columns on held-out rows, unless ``n_estimators`` is given; ``[]`` takes none.
    kept_columns : "all", list of columns, or None, default=None
        The only columns that trees may test, by name or position. None drops the useless columns of a table of 40 or
        more, unless ``n_estimators`` is given; ``settings_`` then lists the rest.
    warm_start : bool, default=False
        Let `fit` keep the trees that it has, even loaded or imported ones, and add the rest of ``n_estimators``. Early
        stopping then judges only on rows that those trees have not learnt from.
    class_weight : dict, {"balanced"} or None, default=None
        A weight for each class. "balanced" gives every class the same total weight.
    categorical_features : {"from_dtype", "all"}, array-like or None, default="from_dtype"
        Words, booleans and categorical dtypes are categories in any case. Names, positions or a mask make other columns
        categories too. A column of 13 or more categories is also split by its target encoding.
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
    classes_ : ndarray of shape (classes,)
        The labels, sorted; a list of such arrays for several outputs.
    n_classes_ : int
        The number of classes; an array for several outputs.
    positive_class_ : label or None
        After `calibrate`: the one of two classes that ``threshold_`` and `report` are about.
    threshold_ : float, dict or None
        After `calibrate`: the positive class's probability from which `predict` names it or, for more classes, each
        one's cost.
    estimators_ : list of trees
        The trees in order, as regression trees of the steps that they add to the margins. With more than two classes, a
        tree has an output for each class; under the "plain" style and in an imported model, it has one, and the classes
        take turns.
    n_estimators_ : int
        The number of rounds.
    history_ : DataFrame
        The ``training_loss`` after each round and, if rows were held out, the ``validation_loss``. Where early stopping
        found the size on rows of ``X``, this is that search, which takes larger steps than the last fit.
    settings_ : dict
        Parameters that give a like model without a search: the best preset, its sizes, the rounds, their mean learning
        rate, the columns that screening kept, and any others that were set.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the splits' gains. A split gains its part in the weighted variance of its tree's steps,
        over that tree's learning rate. This flatters columns with many values.
    tuning_ : DataFrame
        Every trial, if `tune` made this model.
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
    RandomForestClassifier : Quicker to fit, with exact splits and out-of-bag diagnostics.
    from_lightgbm, from_xgboost, from_sklearn : Another library's booster as one of these.

    Examples
    --------
    >>> import jitree
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = jitree.BoostedTreesClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """What `predict_proba` would give after each round.

        Parameters
        ----------
        X : as in `predict`
            The rows.

        Returns
        -------
        iterator of ndarray
            ``n_estimators_`` of them.
        """
        model, stages = self._staged_values(X)
        return map(model.target.probabilities, stages)


@parameters
class BoostedTreesRegressor(Regressor, BoostedTrees, _LossShapeOptions, BoostingOptions, _RegressionLossOption):
    """Gradient-boosted trees for numbers, which find their own size. They are usually jitree's most accurate model.

    The trees grow leaf-wise, and early stopping chooses the number of rounds. Unlike jitree's other trees, these cut
    numbers only between bins, of which a column has at most 255. A column of many categories is also split by its
    cross-fitted target encoding.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        The loss that boosting lowers. "squared_error" predicts the mean, "quantile" the levels in ``quantile``,
        "absolute_error" the median, and "huber" a mean that resists outliers. "poisson", "tweedie" and "gamma" predict
        a mean above 0, and keep the total of the targets. "log_loss" is for shares, from 0 to 1. A function ``(y,
        margin) -> (gradient, hessian)`` is a loss of your own, and `predict` then gives the margin.
    n_estimators : int or None, default=None
        The number of rounds. None finds it by early stopping on held-out rows, along with the other sizes that are
        None. With ``X_val``, a number is the most.
    learning_rate : float or None, default=None
        What each tree's Newton steps are multiplied by. None is 0.1 if ``n_estimators`` is given, and otherwise rises
        through the fit, about a mean of 0.02 to 0.14.
    max_leaf_nodes : int or None, default=None
        Each tree grows leaf-wise: it splits the leaf that gains most, until it has this many. None follows from the
        number of rows.
    max_depth : int or None, default=None
        The most tests on any path from the root; None sets no limit.
    min_samples_leaf : int, float or None, default=None
        The fewest rows in any leaf. A float is a share of the table. None is 1, which leaves the rest to
        ``l2_regularization``.
    l2_regularization : float or None, default=None
        Added to a leaf's sum of hessians, which draws small leaves towards 0. None is about one row's weight.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns a node searches, drawn at random. A float is a share of them. None is all if ``n_estimators``
        is given, and otherwise from 0.2 to 0.8, by the preset.
    max_samples : int, float or None, default=None
        About how many rows shape each tree; those with larger gradients are likelier. All rows set its leaves. A float
        is a share of the table, and None is half, or at least 25,000 rows if ``n_estimators`` is given.
    max_bins : int or None, default=None
        Numbers are cut only between this many quantile bins of each column, which are finer in the tails. None is the
        most, 255.
    monotonic_cst : array-like, dict or Series of -1, 0 and 1, or None, default=None
        For each column, whether the prediction may only fall with it, is free, or may only rise. A dict or Series goes
        by column name, and an absent column is free. It needs one output.
    interaction_cst : list of sets of columns, {"pairwise", "no_interactions"} or None, default=None
        All the columns on a path from a root to a leaf must be in one of these sets, by name or position. Those that
        none lists are one more set. "pairwise" allows any two, and "no_interactions" only one.
    style : {"plain", "deep", "smooth", "sparing", "varied"} or None, default=None
        The preset, which sets the sizes that are None and how many of a column's cuts a node tries. None tries several,
        or is "plain" if ``n_estimators`` is given.
    offset : str, int or None, default=None
        The name or position of a column of ``X`` that is added to the margin and never split, such as the logarithm of
        an exposure. Every later table needs it too.
    category_pairs : list of pairs of columns, or None, default=None
        Columns of categories to take together as one more feature, such as ``[("user", "item")]``. None tries the pairs
        of id columns on held-out rows, unless ``n_estimators`` is given; ``[]`` takes none.
    kept_columns : "all", list of columns, or None, default=None
        The only columns that trees may test, by name or position. None drops the useless columns of a table of 40 or
        more, unless ``n_estimators`` is given; ``settings_`` then lists the rest.
    warm_start : bool, default=False
        Let `fit` keep the trees that it has, even loaded or imported ones, and add the rest of ``n_estimators``. Early
        stopping then judges only on rows that those trees have not learnt from.
    quantile : float or list of float, default=0.5
        The level that ``loss="quantile"`` predicts. With a rising list of levels, `predict` gives a column for each,
        and they never cross.
    power : float, default=1.5
        Of ``loss="tweedie"``: 1 is Poisson, 2 is gamma, and those between suit amounts that are often 0.
    delta : float or None, default=None
        Of ``loss="huber"``: the error beyond which the loss is a straight line. None is twice the median absolute error
        on held-out rows.
    categorical_features : {"from_dtype", "all"}, array-like or None, default="from_dtype"
        Words, booleans and categorical dtypes are categories in any case. Names, positions or a mask make other columns
        categories too. A column of 13 or more categories is also split by its target encoding.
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
        The trees in order, as regression trees of the steps that they add to the margin. Several quantiles take turns.
    n_estimators_ : int
        The number of rounds.
    history_ : DataFrame
        The ``training_loss`` after each round and, if rows were held out, the ``validation_loss``. Where early stopping
        found the size on rows of ``X``, this is that search, which takes larger steps than the last fit.
    settings_ : dict
        Parameters that give a like model without a search: the best preset, its sizes, the rounds, their mean learning
        rate, the columns that screening kept, and any others that were set.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the splits' gains. A split gains its part in the weighted variance of its tree's steps,
        over that tree's learning rate. This flatters columns with many values.
    tuning_ : DataFrame
        Every trial, if `tune` made this model.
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
    RandomForestRegressor : Quicker to fit, with exact splits and out-of-bag diagnostics.
    from_lightgbm, from_xgboost, from_sklearn : Another library's booster as one of these.

    Examples
    --------
    >>> import jitree
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = jitree.BoostedTreesRegressor(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __getstate__(self) -> dict[str, Any]:
        if not has_function(self):
            return super().__getstate__()
        return without_function(self).__getstate__() | {"loss_function": pickled(self.loss)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("loss_function"):
            set_loss(self, unpickled(state["loss_function"]))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """Keep even a loss function that has no pickle."""
        copied = object.__new__(type(self))
        copied.__setstate__(deepcopy(self.__getstate__(), memo))
        if has_function(self):
            set_loss(copied, self.loss)
        return copied
