"""Oblique trees and forests: a test may cut a weighted sum of several columns."""

import numpy as np

from jitree.estimators.forest_base import ClassifierForest, Forest, RegressorForest
from jitree.estimators.parameters import BinaryOptions, ClassLoss, MaxFeatures, RegressionLoss, parameters
from jitree.estimators.prediction import Regressor
from jitree.estimators.tree_base import ClassifierTree, SingleTree
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import LinearTests
from jitree.growing.training import Learner, Training
from jitree.growing.tree_parameters import TreeParameters


@parameters
class _LinearOptions:
    max_terms: int = 20
    regularization: float = 0.05


class _ObliqueTree(SingleTree, BinaryOptions, _LinearOptions):
    _is_oblique = True

    def _learner(self, training: Training) -> Learner:
        # A numeric column can give one term, and a categorical column one for each category.
        n_possible_terms = int(np.maximum(training.features.n_categories, 1).sum())
        tests = LinearTests(min(int(self.max_terms), n_possible_terms), float(self.regularization))
        settings = TreeParameters.among(vars(self)).binary_settings(training, oblique=tests)
        return BinaryLearner(training, settings, None, self._n_threads, self.verbose)


@parameters
class ObliqueTreeClassifier(ClassifierTree, _ObliqueTree, ClassLoss):
    """A classification tree whose tests may cut a weighted sum of columns.

    Each node fits a linear model and cuts its score exactly, unless one column does as well.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. "log_loss" is another name for "entropy".
    max_terms : int, default=20
        The most terms in a test. A term is a numeric column or one category; those most correlated with the target in
        the node are taken.
    regularization : float, default=0.05
        The ridge penalty on the weights of the standardised terms, beside the node's mean loss.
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
    ObliqueForestClassifier : A forest with random weighted sums.

    Examples
    --------
    >>> import jitree, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> tree = jitree.ObliqueTreeClassifier(max_depth=1).fit(X, X[:, 0] > X[:, 1])
    >>> tree.tree_.test(0).kind
    'oblique'
    """


@parameters
class ObliqueTreeRegressor(Regressor, _ObliqueTree, RegressionLoss):
    """A regression tree whose tests may cut a weighted sum of columns.

    Each node fits a linear model and cuts its score exactly, unless one column does as well. The leaves are constants.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}, default="squared_error"
        The loss that splits reduce. "friedman_mse" is another name for "squared_error". Under "absolute_error", leaves
        hold medians.
    max_terms : int, default=20
        The most terms in a test. A term is a numeric column or one category; those most correlated with the target in
        the node are taken.
    regularization : float, default=0.05
        The ridge penalty on the weights of the standardised terms, beside the node's mean loss.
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
    ObliqueForestRegressor : A forest with random weighted sums.

    Examples
    --------
    >>> import jitree, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> tree = jitree.ObliqueTreeRegressor(max_depth=3).fit(X, X.sum(axis=1))
    >>> [term.column for term in sorted(tree.tree_.test(0).terms)]
    [0, 1]
    """


@parameters
class _ProjectionOptions:
    max_terms: int = 3
    n_projections: int | None = None


class _ObliqueForest(Forest, BinaryOptions, _ProjectionOptions):
    _is_oblique = True
    _algorithm = "oblique"


@parameters
class ObliqueForestClassifier(ClassifierForest, _ObliqueForest, ClassLoss):
    """A random forest of classification trees whose nodes also try random weighted sums of a few columns.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. "log_loss" is another name for "entropy".
    max_terms : int, default=3
        A weighted sum has between 2 and this many terms, each a column or category standardised in the node.
    n_projections : int or None, default=None
        How many weighted sums each node tries; None is three times the square root of the number of columns.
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
    RandomForestClassifier : A forest that tests one column at a time, and is quicker.

    Examples
    --------
    >>> import jitree, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> forest = jitree.ObliqueForestClassifier(50, random_state=0).fit(X, X[:, 0] > X[:, 1])
    >>> forest.predict([[1, 0], [0, 1]]).tolist()
    [True, False]
    """

    max_features: MaxFeatures = "sqrt"
    _tree_class = ObliqueTreeClassifier


@parameters
class ObliqueForestRegressor(RegressorForest, _ObliqueForest, RegressionLoss):
    """A random forest of regression trees whose nodes also try random weighted sums of a few columns.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}, default="squared_error"
        The loss that splits reduce. "friedman_mse" is another name for "squared_error". Under "absolute_error", leaves
        hold medians.
    max_terms : int, default=3
        A weighted sum has between 2 and this many terms, each a column or category standardised in the node.
    n_projections : int or None, default=None
        How many weighted sums each node tries; None is three times the square root of the number of columns.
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
    RandomForestRegressor : A forest that tests one column at a time, and is quicker.

    Examples
    --------
    >>> import jitree, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> forest = jitree.ObliqueForestRegressor(50, random_state=0).fit(X, X.sum(axis=1))
    >>> round(forest.predict_one([0.5, 0.5]))
    1
    """

    max_features: MaxFeatures = 1.0
    _tree_class = ObliqueTreeRegressor
