"""ID3 and C4.5: a branch for each category, and rows shared out among the branches where a value is missing."""

from typing import Any, Literal

from jitree.estimators.parameters import Pruning, SizeOptions, parameters
from jitree.estimators.tree_base import ClassifierTree
from jitree.growing.multiway.learner import MultiwayLearner, MultiwaySettings
from jitree.growing.training import Learner, Training
from jitree.growing.tree_parameters import TreeParameters


class MultiwayTree(ClassifierTree, SizeOptions):
    """The base of ID3 and C4.5. Each passes its own fields of `MultiwaySettings` to `_learner`, as `rules`."""

    _is_binary = False

    def _learner(self, training: Training, **rules: Any) -> Learner:
        limits = TreeParameters.among(vars(self)).limits(training.n_weighted, training.features.n_features)
        settings = MultiwaySettings(**limits, **rules)
        return MultiwayLearner(training, settings, None, 1, self.verbose)  # no bootstrap, and one thread


@parameters
class _ID3Options:
    min_gain: float = 0.0


@parameters
class ID3Classifier(MultiwayTree, _ID3Options):
    """Quinlan's ID3: the test with the highest information gain, and a branch for each category.

    Numbers are cut at midpoints, and a row with a value missing goes down every branch with part of its weight.

    Parameters
    ----------
    min_gain : float, default=0.0
        A node whose best test gains fewer bits than this is a leaf.
    max_depth : int or None, default=None
        The most tests on any path from the root; None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs in order to be split. A float is a share of the table.
    min_samples_leaf : int or float, default=1
        The fewest rows in any branch that has rows at all. A float is a share of the table.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in any leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns a node searches, drawn at random. A float is a share of them, and None is all.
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
    C45Classifier : Its successor, which does not favour columns with many values.
    split_table : The gains by which it chooses.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.ID3Classifier().fit(X, y)
    >>> X.columns[tree.tree_.feature[0]], tree.get_n_leaves()
    ('outlook', 5)
    """

    def _learner(self, training: Training, **rules: Any) -> Learner:
        return super()._learner(training, algorithm="id3", min_gain=self.min_gain)


@parameters
class _C45Options:
    variant: Literal["release8", "textbook"] = "release8"
    subtree_raising: bool = True
    average_gain: bool = True


@parameters
class C45Classifier(MultiwayTree, _C45Options):
    """Quinlan's C4.5, release 8: gain ratio, fractional missing values and error-based pruning.

    With its defaults it grows the tree of Weka's J48.

    Parameters
    ----------
    variant : {"release8", "textbook"}, default="release8"
        The textbook form cuts numbers at midpoints, with no penalty, and does not collapse subtrees as it grows.
    subtree_raising : bool, default=True
        Let error-based pruning put a node's heaviest branch in its place.
    average_gain : bool, default=True
        Choose only among the tests with at least the average gain. If False, take the highest ratio outright.
    max_depth : int or None, default=None
        The most tests on any path from the root; None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs in order to be split. A float is a share of the table.
    min_samples_leaf : int or float, default=2
        A test needs two branches that weigh at least this many cases. A weight counts cases, unless the weights average
        under 1; then they are scaled up to that. A float is a share of the table.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in any leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns a node searches, drawn at random. A float is a share of them, and None is all.
    pruning : {"pre", "reduced_error", "cost_complexity", "error_based"} or None, default="error_based"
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
    ID3Classifier : Its simpler forerunner.
    split_table : The gain ratios by which it chooses.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("golf")
    >>> tree = jitree.C45Classifier().fit(X, y)
    >>> tree.predict_one({"outlook": "sunny", "humidity": 70})
    'yes'
    """

    min_samples_leaf: int | float = 2
    pruning: Pruning = "error_based"

    def _learner(self, training: Training, **rules: Any) -> Learner:
        return super()._learner(training, algorithm="c45", variant=self.variant, average_gain=self.average_gain)

    def _uses_subtree_raising(self) -> bool:
        return self.subtree_raising
