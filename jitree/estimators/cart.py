"""The CART estimators: binary decision trees, and their extremely randomised variants."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from jitree.estimators.parameters import CartOptions, ClassLoss, MaxFeatures, RegressionLoss, parameters
from jitree.estimators.prediction import Regressor
from jitree.estimators.tree_base import ClassifierTree, SingleTree
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.lookahead import LookaheadLearner
from jitree.growing.training import Learner, Training
from jitree.growing.tree_parameters import TreeParameters


@parameters
class _TreeOptions(CartOptions):
    categorical_split: Literal["auto", "subset", "one_vs_rest", "discounted"] = "auto"  # type: ignore[assignment]
    splitter: Literal["best", "random"] = "best"
    lookahead: bool | int | Sequence[int] = False


class _Cart(SingleTree, _TreeOptions):
    def _learner(self, training: Training) -> Learner:
        settings = TreeParameters.among(vars(self)).binary_settings(training, splitter=self.splitter)
        if self.lookahead is False or self.lookahead is np.False_:
            return BinaryLearner(training, settings, None, self._n_threads, self.verbose)
        return LookaheadLearner(training, settings, self.lookahead, self._n_threads, self.verbose)


@parameters
class DecisionTreeClassifier(ClassifierTree, _Cart, ClassLoss):
    """A CART classification tree with exact splits.

    It takes scikit-learn's parameters, with their meanings and defaults, and splits text, categories, dates and missing
    values as they are. In a notebook, a fitted tree draws itself.

    Parameters
    ----------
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
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns a node searches, drawn at random. A float is a share of them, and None is all.
    max_leaf_nodes : int or None, default=None
        Split the leaf that gains most, until there are this many; None sets no limit.
    min_impurity_decrease : float, default=0.0
        Split only where that lowers the tree's weighted impurity by at least this much.
    categorical_split : {"auto", "subset", "one_vs_rest", "discounted"}, default="auto"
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
    splitter : {"best", "random"}, default="best"
        Whether each column offers its best cut, or one drawn at random.
    lookahead : bool, int or list of int, default=False
        Try several splits in the top nodes, and keep those that lead to the best whole tree; it needs ``max_depth`` or
        ``max_leaf_nodes``. True tries 12, 8 and 4 in the first three levels, and ignores gains that chance would give.
        A list gives each level's number, and an int that of all three.
    pruning : {"pre", "reduced_error", "cost_complexity", "error_based"} or None, default=None
        Stop growing, or prune afterwards, where a split does not help on validation rows; choose a cost-complexity
        subtree by ``cv``; or prune by C4.5's estimate of the errors.
    pruning_metric : str or None, default=None
        What validation rows judge the tree by: a ``metric`` of `oob_importance`. None is "brier"; the textbooks use
        "error".
    ccp_alpha : float, default=0.0
        Prune each subtree that lowers the weighted impurity by less than this for each leaf that it adds.
    validation_fraction : float, default=0.25
        The share of the rows that ``pruning`` sets aside, if `fit` is given no validation rows.
    cv : int, splitter or list of (train, test) rows, default=10
        The folds of cost-complexity pruning, if `fit` is given no validation rows.
    confidence : float, default=0.25
        For error-based pruning; lower prunes more.
    class_weight : dict, list, {"balanced"} or None, default=None
        A weight for each class, or a list of such dicts for several outputs. "balanced" weighs each class in inverse
        proportion to its size.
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
    tree_ : Tree
        The fitted tree as flat arrays.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the decrease in impurity. This flatters columns with many values.
    pruning_log_ : DataFrame
        One row for each decision of pruning; empty if there was none.
    pruning_curve_ : DataFrame
        The size and score of each tree that pruning considered, if it ran.
    pruning_measure_ : str
        What that score is.
    ccp_alpha_ : float
        The alpha of the chosen subtree, after cost-complexity pruning.
    max_features_ : int
        The number of columns that ``max_features`` stands for.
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
    RandomForestClassifier : Many such trees, which are more accurate together.
    export_text : The tree in words.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("loan_default")
    >>> tree = jitree.DecisionTreeClassifier(max_depth=3).fit(X, y)
    >>> tree.score(X, y)
    1.0
    """


@parameters
class DecisionTreeRegressor(Regressor, _Cart, RegressionLoss):
    """A CART regression tree with exact splits.

    It takes scikit-learn's parameters, with their meanings and defaults, and splits text, categories, dates and missing
    values as they are. In a notebook, a fitted tree draws itself.

    Parameters
    ----------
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
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns a node searches, drawn at random. A float is a share of them, and None is all.
    max_leaf_nodes : int or None, default=None
        Split the leaf that gains most, until there are this many; None sets no limit.
    min_impurity_decrease : float, default=0.0
        Split only where that lowers the tree's weighted impurity by at least this much.
    categorical_split : {"auto", "subset", "one_vs_rest", "discounted"}, default="auto"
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
    splitter : {"best", "random"}, default="best"
        Whether each column offers its best cut, or one drawn at random.
    lookahead : bool, int or list of int, default=False
        Try several splits in the top nodes, and keep those that lead to the best whole tree; it needs ``max_depth`` or
        ``max_leaf_nodes``. True tries 12, 8 and 4 in the first three levels, and ignores gains that chance would give.
        A list gives each level's number, and an int that of all three.
    pruning : {"pre", "reduced_error", "cost_complexity", "error_based"} or None, default=None
        Stop growing, or prune afterwards, where a split does not help on validation rows; or choose a cost-complexity
        subtree by ``cv``. "error_based" is for classifiers.
    pruning_metric : str or None, default=None
        What validation rows judge the tree by: "squared_error" or "absolute_error". None follows the criterion.
    ccp_alpha : float, default=0.0
        Prune each subtree that lowers the weighted impurity by less than this for each leaf that it adds.
    validation_fraction : float, default=0.25
        The share of the rows that ``pruning`` sets aside, if `fit` is given no validation rows.
    cv : int, splitter or list of (train, test) rows, default=10
        The folds of cost-complexity pruning, if `fit` is given no validation rows.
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
    tree_ : Tree
        The fitted tree as flat arrays.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the decrease in impurity. This flatters columns with many values.
    pruning_log_ : DataFrame
        One row for each decision of pruning; empty if there was none.
    pruning_curve_ : DataFrame
        The size and score of each tree that pruning considered, if it ran.
    pruning_measure_ : str
        What that score is.
    ccp_alpha_ : float
        The alpha of the chosen subtree, after cost-complexity pruning.
    max_features_ : int
        The number of columns that ``max_features`` stands for.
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
    RandomForestRegressor : Many such trees, which are more accurate together.
    export_text : The tree in words.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> tree = jitree.DecisionTreeRegressor(max_depth=1).fit(X, y)
    >>> tree.predict(X.iloc[[0, 9]]).round(2).tolist()
    [6.24, 8.91]
    """


@parameters
class ExtraTreeClassifier(DecisionTreeClassifier):
    """An extremely randomised classification tree: the best of one random cut in each of a sample of the columns.

    Parameters
    ----------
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
    categorical_split : {"auto", "subset", "one_vs_rest", "discounted"}, default="auto"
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
    splitter : {"best", "random"}, default="random"
        Whether each column offers its best cut, or one drawn at random.
    lookahead : bool, int or list of int, default=False
        Try several splits in the top nodes, and keep those that lead to the best whole tree; it needs ``max_depth`` or
        ``max_leaf_nodes``. True tries 12, 8 and 4 in the first three levels, and ignores gains that chance would give.
        A list gives each level's number, and an int that of all three.
    pruning : {"pre", "reduced_error", "cost_complexity", "error_based"} or None, default=None
        Stop growing, or prune afterwards, where a split does not help on validation rows; choose a cost-complexity
        subtree by ``cv``; or prune by C4.5's estimate of the errors.
    pruning_metric : str or None, default=None
        What validation rows judge the tree by: a ``metric`` of `oob_importance`. None is "brier"; the textbooks use
        "error".
    ccp_alpha : float, default=0.0
        Prune each subtree that lowers the weighted impurity by less than this for each leaf that it adds.
    validation_fraction : float, default=0.25
        The share of the rows that ``pruning`` sets aside, if `fit` is given no validation rows.
    cv : int, splitter or list of (train, test) rows, default=10
        The folds of cost-complexity pruning, if `fit` is given no validation rows.
    confidence : float, default=0.25
        For error-based pruning; lower prunes more.
    class_weight : dict, list, {"balanced"} or None, default=None
        A weight for each class, or a list of such dicts for several outputs. "balanced" weighs each class in inverse
        proportion to its size.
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
    tree_ : Tree
        The fitted tree as flat arrays.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the decrease in impurity. This flatters columns with many values.
    pruning_log_ : DataFrame
        One row for each decision of pruning; empty if there was none.
    pruning_curve_ : DataFrame
        The size and score of each tree that pruning considered, if it ran.
    pruning_measure_ : str
        What that score is.
    ccp_alpha_ : float
        The alpha of the chosen subtree, after cost-complexity pruning.
    max_features_ : int
        The number of columns that ``max_features`` stands for.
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
    ExtraTreesClassifier : The forest of these trees, which is their usual use.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("watermelon_3.0")
    >>> jitree.ExtraTreeClassifier(random_state=0).fit(X, y).score(X, y)
    1.0
    """

    splitter: Literal["best", "random"] = "random"
    max_features: MaxFeatures = "sqrt"


@parameters
class ExtraTreeRegressor(DecisionTreeRegressor):
    """An extremely randomised regression tree: the best of one random cut in each column.

    Parameters
    ----------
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
    categorical_split : {"auto", "subset", "one_vs_rest", "discounted"}, default="auto"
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
    splitter : {"best", "random"}, default="random"
        Whether each column offers its best cut, or one drawn at random.
    lookahead : bool, int or list of int, default=False
        Try several splits in the top nodes, and keep those that lead to the best whole tree; it needs ``max_depth`` or
        ``max_leaf_nodes``. True tries 12, 8 and 4 in the first three levels, and ignores gains that chance would give.
        A list gives each level's number, and an int that of all three.
    pruning : {"pre", "reduced_error", "cost_complexity", "error_based"} or None, default=None
        Stop growing, or prune afterwards, where a split does not help on validation rows; or choose a cost-complexity
        subtree by ``cv``. "error_based" is for classifiers.
    pruning_metric : str or None, default=None
        What validation rows judge the tree by: "squared_error" or "absolute_error". None follows the criterion.
    ccp_alpha : float, default=0.0
        Prune each subtree that lowers the weighted impurity by less than this for each leaf that it adds.
    validation_fraction : float, default=0.25
        The share of the rows that ``pruning`` sets aside, if `fit` is given no validation rows.
    cv : int, splitter or list of (train, test) rows, default=10
        The folds of cost-complexity pruning, if `fit` is given no validation rows.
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
    tree_ : Tree
        The fitted tree as flat arrays.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the decrease in impurity. This flatters columns with many values.
    pruning_log_ : DataFrame
        One row for each decision of pruning; empty if there was none.
    pruning_curve_ : DataFrame
        The size and score of each tree that pruning considered, if it ran.
    pruning_measure_ : str
        What that score is.
    ccp_alpha_ : float
        The alpha of the chosen subtree, after cost-complexity pruning.
    max_features_ : int
        The number of columns that ``max_features`` stands for.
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
    ExtraTreesRegressor : The forest of these trees, which is their usual use.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> jitree.ExtraTreeRegressor(random_state=0).fit(X, y).score(X, y)
    1.0
    """

    splitter: Literal["best", "random"] = "random"
    max_features: MaxFeatures = 1.0
