"""Random forests and extra trees."""

from dataclasses import fields
from typing import Literal

from jitree.estimators import cart, multiway
from jitree.estimators.forest_base import ClassifierForest, Forest, RegressorForest
from jitree.estimators.parameters import CartOptions, ClassLoss, MaxFeatures, RegressionLoss, SizeOptions, parameters
from jitree.estimators.tree_base import SingleTree
from jitree.growing.forest import Algorithm

# The kind of tree for each `algorithm` of a `RandomForestClassifier`.
_TREE_CLASSES: dict[str, type[SingleTree]] = {
    "cart": cart.DecisionTreeClassifier,
    "id3": multiway.ID3Classifier,
    "c45": multiway.C45Classifier,
}


class _CartForest(Forest, CartOptions):
    """A forest of CART trees."""


@parameters
class _AlgorithmOption:
    algorithm: Literal["cart", "id3", "c45"] = "cart"


@parameters
class RandomForestClassifier(ClassifierForest, _CartForest, _AlgorithmOption, ClassLoss):
    """A random forest of classification trees with exact splits.

    It takes scikit-learn's parameters, with their meanings and defaults, and splits text, categories, dates and missing
    values as they are.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. "log_loss" is another name for "entropy".
    algorithm : {"cart", "id3", "c45"}, default="cart"
        The kind of tree. ID3 and C4.5 trees bring their own criterion, and grow unpruned.
    max_depth : int or None, default=None
        The most tests on any path from the root; None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs in order to be split. A float is a share of the table.
    min_samples_leaf : int or float, default=1
        The fewest rows in any leaf. A float is a share of the table.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in any leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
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
    monotonic_cst : array-like, dict or Series of -1, 0 and 1, or None, default=None
        For each column, whether the probability of the second class may only fall with it, is free, or may only rise. A
        dict or Series goes by column name, and an absent column is free. It needs one output of two classes.
    max_bins : int or None, default=None
        Cut only between this many quantile bins of each column; None tries every cut.
    class_weight : dict, list, {"balanced", "balanced_subsample"} or None, default=None
        A weight for each class, or a list of such dicts for several outputs. "balanced" gives every class the same
        total weight, and "balanced_subsample" does so within each tree's sample.
    voting : {"soft", "hard"}, default="soft"
        Average the trees' probabilities, or count their votes. A change takes effect without a refit.
    bootstrap : bool, default=True
        Grow each tree on a random sample of the rows. If False, every tree has all the rows.
    max_samples : int, float or None, default=None
        How many rows each tree draws, with ``bootstrap=True``. A float is a share of the table, and None is 1.0.
    replace : bool, default=True
        If False, a bootstrap draws no row twice: it takes ``max_samples`` rows, or 63.2% if that is None.
    oob_score : bool or callable, default=False
        Judge each training row by the trees that left it out, and set ``oob_score_``: the accuracy, or ``oob_score(y,
        predicted)``.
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
        The trees as fitted estimators, made on each access.
    estimator_ : tree
        An unfitted tree with the forest's parameters.
    estimators_samples_ : list of ndarray
        For each tree, the rows that it drew, ascending and with repeats.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the decrease in impurity. This flatters columns with many values.
    oob_score_ : float
        The out-of-bag score, with ``oob_score`` set.
    oob_decision_function_ : ndarray of shape (rows, classes)
        Each training row's out-of-bag probabilities, with ``oob_score`` set; NaN if every tree drew it.
    tuning_ : DataFrame
        Every trial, if `tune` made this model.
    n_rows_per_tree_ : int
        How many rows each tree drew, if `jitree.dask.fit` sampled a Dask table.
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
    tune : Choose its parameters by out-of-bag error.
    oob_importance : Which columns it relies on.
    shap_values : Why it gave one row its answer.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> forest.predict_one({"outlook": "overcast", "humidity": "normal"})
    'yes'
    """

    max_features: MaxFeatures = "sqrt"

    @property
    def _tree_class(self) -> type[SingleTree]:
        return _TREE_CLASSES[self.algorithm]

    @property
    def _algorithm(self) -> Algorithm:  # type: ignore[override]
        return self.algorithm

    @property
    def _is_binary(self) -> bool:
        return self.algorithm == "cart"

    def _validate_params(self) -> None:
        """Also refuse CART's own options with ID3 or C4.5 trees, which would have to ignore them."""
        super()._validate_params()
        if self._is_binary:
            return
        cart_only = fields(CartOptions)[len(fields(SizeOptions)) :]  # A dataclass lists its inherited fields first.
        for option in cart_only:
            value = getattr(self, option.name)
            # `monotonic_cst` may be an array, which != would compare element by element.
            is_set = (value is not None) if option.default is None else (value != option.default)
            if is_set:
                raise ValueError(f"{option.name}={value!r} is not supported with algorithm={self.algorithm!r}.")


@parameters
class RandomForestRegressor(RegressorForest, _CartForest, RegressionLoss):
    """A random forest of regression trees with exact splits.

    It takes scikit-learn's parameters, with their meanings and defaults, and splits text, categories, dates and missing
    values as they are.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}, default="squared_error"
        The loss that splits reduce. "friedman_mse" is another name for "squared_error". Under "absolute_error", leaves
        hold medians.
    max_depth : int or None, default=None
        The most tests on any path from the root; None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs in order to be split. A float is a share of the table.
    min_samples_leaf : int or float, default=1
        The fewest rows in any leaf. A float is a share of the table.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in any leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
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
    monotonic_cst : array-like, dict or Series of -1, 0 and 1, or None, default=None
        For each column, whether the prediction may only fall with it, is free, or may only rise. A dict or Series goes
        by column name, and an absent column is free. It needs one output.
    max_bins : int or None, default=None
        Cut only between this many quantile bins of each column; None tries every cut.
    quantiles : bool, default=False
        Keep the training targets that `predict_quantiles` needs.
    bootstrap : bool, default=True
        Grow each tree on a random sample of the rows. If False, every tree has all the rows.
    max_samples : int, float or None, default=None
        How many rows each tree draws, with ``bootstrap=True``. A float is a share of the table, and None is 1.0.
    replace : bool, default=True
        If False, a bootstrap draws no row twice: it takes ``max_samples`` rows, or 63.2% if that is None.
    oob_score : bool or callable, default=False
        Judge each training row by the trees that left it out, and set ``oob_score_``: R², or ``oob_score(y,
        predicted)``.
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
        How many rows each tree drew, if `jitree.dask.fit` sampled a Dask table.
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
    tune : Choose its parameters by out-of-bag error.
    oob_importance : Which columns it relies on.
    shap_values : Why it gave one row its answer.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> forest = jitree.RandomForestRegressor(100, quantiles=True, random_state=0).fit(X, y)
    >>> forest.predict(X).shape, forest.predict_quantiles(X, [0.1, 0.9]).shape
    ((10,), (10, 2))
    """

    max_features: MaxFeatures = 1.0
    _tree_class = cart.DecisionTreeRegressor


@parameters
class ExtraTreesClassifier(ClassifierForest, _CartForest, ClassLoss):
    """A forest of extremely randomised classification trees.

    Each node takes the best of one random cut in each of its columns, and by default every tree has all the rows.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. "log_loss" is another name for "entropy".
    max_depth : int or None, default=None
        The most tests on any path from the root; None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs in order to be split. A float is a share of the table.
    min_samples_leaf : int or float, default=1
        The fewest rows in any leaf. A float is a share of the table.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in any leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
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
    monotonic_cst : array-like, dict or Series of -1, 0 and 1, or None, default=None
        For each column, whether the probability of the second class may only fall with it, is free, or may only rise. A
        dict or Series goes by column name, and an absent column is free. It needs one output of two classes.
    max_bins : int or None, default=None
        Cut only between this many quantile bins of each column; None tries every cut.
    class_weight : dict, list, {"balanced", "balanced_subsample"} or None, default=None
        A weight for each class, or a list of such dicts for several outputs. "balanced" gives every class the same
        total weight, and "balanced_subsample" does so within each tree's sample.
    voting : {"soft", "hard"}, default="soft"
        Average the trees' probabilities, or count their votes. A change takes effect without a refit.
    bootstrap : bool, default=False
        Grow each tree on a random sample of the rows. If False, every tree has all the rows.
    max_samples : int, float or None, default=None
        How many rows each tree draws, with ``bootstrap=True``. A float is a share of the table, and None is 1.0.
    replace : bool, default=True
        If False, a bootstrap draws no row twice: it takes ``max_samples`` rows, or 63.2% if that is None.
    oob_score : bool or callable, default=False
        Judge each training row by the trees that left it out, and set ``oob_score_``: the accuracy, or ``oob_score(y,
        predicted)``.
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
        The trees as fitted estimators, made on each access.
    estimator_ : tree
        An unfitted tree with the forest's parameters.
    estimators_samples_ : list of ndarray
        For each tree, the rows that it drew, ascending and with repeats.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the decrease in impurity. This flatters columns with many values.
    oob_score_ : float
        The out-of-bag score, with ``oob_score`` set.
    oob_decision_function_ : ndarray of shape (rows, classes)
        Each training row's out-of-bag probabilities, with ``oob_score`` set; NaN if every tree drew it.
    tuning_ : DataFrame
        Every trial, if `tune` made this model.
    n_rows_per_tree_ : int
        How many rows each tree drew, if `jitree.dask.fit` sampled a Dask table.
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
    RandomForestClassifier : A forest whose nodes search for the best cut.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("watermelon_3.0")
    >>> jitree.ExtraTreesClassifier(50, random_state=0).fit(X, y).score(X, y)
    1.0
    """

    max_features: MaxFeatures = "sqrt"
    bootstrap: bool = False
    _algorithm = "extra"
    _tree_class = cart.ExtraTreeClassifier


@parameters
class ExtraTreesRegressor(RegressorForest, _CartForest, RegressionLoss):
    """A forest of extremely randomised regression trees.

    Each node takes the best of one random cut in each of its columns, and by default every tree has all the rows.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}, default="squared_error"
        The loss that splits reduce. "friedman_mse" is another name for "squared_error". Under "absolute_error", leaves
        hold medians.
    max_depth : int or None, default=None
        The most tests on any path from the root; None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs in order to be split. A float is a share of the table.
    min_samples_leaf : int or float, default=1
        The fewest rows in any leaf. A float is a share of the table.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in any leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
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
    monotonic_cst : array-like, dict or Series of -1, 0 and 1, or None, default=None
        For each column, whether the prediction may only fall with it, is free, or may only rise. A dict or Series goes
        by column name, and an absent column is free. It needs one output.
    max_bins : int or None, default=None
        Cut only between this many quantile bins of each column; None tries every cut.
    quantiles : bool, default=False
        Keep the training targets that `predict_quantiles` needs.
    bootstrap : bool, default=False
        Grow each tree on a random sample of the rows. If False, every tree has all the rows.
    max_samples : int, float or None, default=None
        How many rows each tree draws, with ``bootstrap=True``. A float is a share of the table, and None is 1.0.
    replace : bool, default=True
        If False, a bootstrap draws no row twice: it takes ``max_samples`` rows, or 63.2% if that is None.
    oob_score : bool or callable, default=False
        Judge each training row by the trees that left it out, and set ``oob_score_``: R², or ``oob_score(y,
        predicted)``.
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
        How many rows each tree drew, if `jitree.dask.fit` sampled a Dask table.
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
    RandomForestRegressor : A forest whose nodes search for the best cut.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> round(jitree.ExtraTreesRegressor(50, random_state=0).fit(X, y).score(X, y), 6)
    1.0
    """

    max_features: MaxFeatures = 1.0
    bootstrap: bool = False
    _algorithm = "extra"
    _tree_class = cart.ExtraTreeRegressor
