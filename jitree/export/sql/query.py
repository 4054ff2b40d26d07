"""`export_sql`: the columns that the query adds, their names, and the SELECT around them."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from jitree.data.limits import examples, warn
from jitree.export.sql.dialects import DIALECTS, Dialect
from jitree.export.sql.layers import LAYERS
from jitree.export.sql.stages import write_decision, write_stages
from jitree.export.sql.steps import Item, QuerySteps
from jitree.export.sql.trees import TreeExpressions
from jitree.export.sql.words import Namespace, literals
from jitree.model.fitted import FittedModel, ModelLike, fitted_predictor
from jitree.model.stages import Argmax

# SQLite and DuckDB have no function in common for the largest of several numbers. Comparing k classes in pairs writes
# each one's sum k - 1 times, which is bearable for up to this many classes.
_MAX_CLASSES_IN_PAIRS = 4


def export_sql(
    model: ModelLike,
    table: str | Sequence[str],
    *,
    dialect: Literal["sqlite", "duckdb", "postgres", "mysql"] | None = None,
    name: str = "prediction",
    probabilities: bool = False,
    leaf: bool = False,
    columns: Iterable[str] | None = None,
) -> str:
    """A model as one SELECT, for SQLite, DuckDB, PostgreSQL, MySQL or MariaDB.

    NULL, NaN and unseen categories go the way that they do in ``predict``, and a category may differ in case,
    outer spaces and Unicode form. What SQL cannot express raises ValueError, such as a test on text that spells
    numbers. A cell that the query cannot read as ``predict`` does stops it with an error that names the column.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
    table : str or tuple of str
        One name, which is quoted, or the parts of a qualified one, such as ``("sales", "orders")``.
    dialect : {"sqlite", "duckdb", "postgres", "mysql"} or None, default=None
        "mysql" is also for MariaDB. None gives one text for SQLite and DuckDB, unless the model adds up the trees of
        more than four classes.
    name : str, default="prediction"
        Of the last column; choose one that the table lacks. Several outputs get ``<name>_0``, ``<name>_1`` and so on.
    probabilities : bool, default=False
        Also give ``probability_<class>`` for each class.
    leaf : bool, default=False
        Also give the node at which the row ends, as ``apply`` does: ``leaf``, or ``leaf_<i>`` for tree i of several.
    columns : list of str, optional
        The names of the table's columns, if they differ from training's as ``predict`` allows: in case, say, or in
        having spaces where LightGBM wrote underscores. A model fitted on an array takes them by position.

    Returns
    -------
    str
        A query that gives every column of the table, then any leaves and probabilities and, last, the prediction.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> import sqlite3
    >>> database = sqlite3.connect(":memory:")
    >>> X.to_sql("days", database, index=False)
    14
    >>> database.execute(jitree.export_sql(tree, "days", probabilities=True)).fetchone()
    ('sunny', 'hot', 'high', 'weak', 0.5, 0.5, 'no')
    >>> database.close()
    """
    fitted_model = fitted_predictor(model, "export_sql")
    parts = [table] if isinstance(table, str) else table
    if not isinstance(parts, list | tuple) or not parts or not all(isinstance(part, str) for part in parts):
        raise TypeError(f"table must be a name, or a tuple of the parts of a qualified name; got {table!r}.")
    if dialect not in list(DIALECTS):  # A list, unlike the dict, can be searched for an unhashable value.
        raise ValueError(f"dialect must be 'sqlite', 'duckdb', 'postgres', 'mysql' or None; got {dialect!r}.")
    if not isinstance(name, str) or not name:
        raise ValueError(f"name must be the text of a column's name; got {name!r}.")
    if probabilities and not fitted_model.classifies:
        raise ValueError(f"probabilities=True needs a classifier, not a {fitted_model.name}.")
    wanted = _wanted_columns(fitted_model, name, probabilities, leaf)
    names = _training_names(fitted_model) if columns is None else _names_among(fitted_model, columns)
    return _Query(fitted_model, parts, names, DIALECTS[dialect], wanted).text()


def _training_names(model: FittedModel) -> list[str]:
    """Return the inputs' names as the model has them, and warn if it cannot know that they are the user's."""
    schema = model.schema
    if schema.underscored:
        tested = sorted({feature for tree in model.trees for feature in tree.splits.tested_features()})
        sources = (source for feature in tested for source in model.features[feature].sources)
        if doubtful := [schema.names[source] for source in sources if "_" in schema.names[source]]:
            warn(
                f"LightGBM writes a space in a name as an underscore, so the query reads {examples(doubtful)}. Pass "
                "the table's own names to export_sql, as in columns=X.columns."
            )
    return schema.names


def _names_among(model: FittedModel, columns: Iterable[str]) -> list[str]:
    """Return the table's name for each input, matched as `predict` matches a frame's."""
    given = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else []
    if not given or not all(isinstance(name, str) for name in given):
        raise TypeError(f"columns must list the names of the table's columns; got {columns!r}.")
    schema = model.schema
    if not schema.named:
        if len(given) != schema.n_columns:
            raise ValueError(f"columns has {len(given)} names, but {model.name} was fitted on {schema.n_columns}.")
        return given
    names = list(schema.names)
    for position, place in zip(schema.read_positions, schema.positions(list(given), model.name), strict=True):
        names[position] = given[place]
    return names


class _AddedColumns(NamedTuple):
    """The names of the columns that the query adds to the table's."""

    predictions: list[str]
    probabilities: list[str]
    leaves: list[str]

    @property
    def names(self) -> list[str]:
        return self.predictions + self.probabilities + self.leaves


def _output_suffixes(model: FittedModel) -> list[str]:
    n_outputs = model.target.n_outputs
    return [""] if n_outputs == 1 else [f"_{output}" for output in range(n_outputs)]


def _wanted_columns(model: FittedModel, name: str, probabilities: bool, leaf: bool) -> _AddedColumns:
    suffixes = _output_suffixes(model)
    probability_names = []
    if probabilities:
        for suffix, labels in zip(suffixes, model.target.classes or (), strict=True):
            probability_names += [f"probability{suffix}_{label}" for label in labels]
    leaf_names = []
    if leaf:
        leaf_names = ["leaf"] if model.is_single else [f"leaf_{index}" for index in range(len(model.trees))]
    return _AddedColumns([name + suffix for suffix in suffixes], probability_names, leaf_names)


def _claim_columns(wanted: _AddedColumns, namespace: Namespace) -> _AddedColumns:
    """Return the names that the columns can have, and warn of any that differ from those wanted."""
    granted = namespace.claim(wanted.names)
    changes = [(old, new) for old, new in zip(wanted.names, granted, strict=True) if old != new]
    if changes:
        old_names, new_names = zip(*changes, strict=True)
        warn(
            f"The query gives {examples(old_names)} as {examples(new_names)}: the name is another column's, or one "
            "that the engine cannot hold. To choose, pass `name`, or rename the column or the class."
        )
    remaining = iter(granted)
    return _AddedColumns(*(list(islice(remaining, len(group))) for group in wanted))


class _Query:
    """Writes the query for one model in one dialect."""

    def __init__(
        self, model: FittedModel, table: Sequence[str], names: list[str], dialect: Dialect, wanted: _AddedColumns
    ) -> None:
        self._model = model
        self._dialect = dialect
        namespace = Namespace(names, dialect)
        self._added = _claim_columns(wanted, namespace)
        layers = LAYERS[dialect.layers](dialect, table, namespace)
        self._steps = QuerySteps(dialect, namespace, layers)
        self._trees = TreeExpressions(model, names, dialect, layers)
        # Where one leaf decides a row's class, the query can name the class at that leaf.
        self._one_leaf_decides = len(model.trees) == 1 and not model.trees[0].shares_rows and not model.has_margins
        # Calibrators and costs mention each class's sum many times, so those sums must be worked out once.
        decision = model.output.decision
        has_costs = isinstance(decision, Argmax) and decision.costs is not None
        self._names_sums = bool(model.calibrators) or has_costs

    def text(self) -> str:
        self._check_size()
        predictions = []
        probabilities = []
        for output in range(self._model.ensemble.shape[0]):
            own_predictions, class_probabilities = self._output_expressions(output)
            predictions += own_predictions
            probabilities += class_probabilities

        added = self._added
        answers = [*map(Item, probabilities, added.probabilities), *map(Item, predictions, added.predictions)]
        leaves = []
        if added.leaves:
            leaves = [self._trees.leaf_value(tree, np.arange(tree.node_count), str) for tree in self._model.trees]
        return self._steps.query(list(map(Item, leaves, added.leaves)), answers)

    def _check_size(self) -> None:
        """Refuse a query that the engine could not run. This comes first, as writing many classes takes long."""
        model = self._model
        dialect = self._dialect
        tested_features = np.unique(np.concatenate([tree.feature[tree.feature >= 0] for tree in model.trees]))
        n_columns = len(tested_features) + len(self._added.names)
        n_classes = 0 if self._one_leaf_decides else int(model.target.n_classes.max())  # Those that have a sum each.
        if self._names_sums and n_classes:
            n_columns += 3 * n_classes  # A calibrated class has three helper columns: its score, height and share.
            if n_classes > dialect.max_nesting:
                raise ValueError(
                    f"This {model.name} has {n_classes:,} classes; in {dialect.title} the limit is "
                    f"{dialect.max_nesting:,}. Use a single CART tree, or score_parquet."
                )
        elif dialect.greatest is None and n_classes > _MAX_CLASSES_IN_PAIRS:
            raise ValueError(
                f"This {model.name} has {n_classes:,} classes, and SQLite and DuckDB choose among so many in different "
                "words. Pass dialect='sqlite' or dialect='duckdb'."
            )
        if n_columns > dialect.max_columns:
            raise ValueError(
                f"The query would have at least {n_columns:,} columns; in {dialect.title} the limit is "
                f"{dialect.max_columns:,}. Do without `probabilities` or `leaf`, or use score_parquet."
            )

    def _output_expressions(self, output: int) -> tuple[list[str], list[str]]:
        """Write the prediction or the quantiles of one output of the trees, and any probabilities that are wanted."""
        model = self._model
        stages = model.output
        steps = self._steps
        if model.target.classes is None:
            return write_stages((*stages.linear, *stages.links), self._trees.sums(output), steps), []
        labels = literals(model.target.classes[output], "the class labels", self._dialect)
        if self._one_leaf_decides:
            return self._single_tree_expressions(output, labels)

        assert stages.decision
        margins = write_stages(stages.linear, self._trees.sums(output), steps)
        # A sum that would be written several times gets a name. Calibrators make their own helper columns.
        is_repeated = self._names_sums or self._added.probabilities or model.offset
        if not model.calibrators and (is_repeated or self._dialect.hides_helpers):
            margins = steps.once(margins, "margin")
        probabilities = write_stages(stages.links, margins, steps)
        compared = margins if stages.names_largest_margin else probabilities
        prediction = write_decision(stages.decision, compared, labels, steps)
        if model.offset:  # A row without an offset has no margin, and so no class.
            prediction = f"CASE WHEN {compared[-1]} IS NOT NULL THEN {prediction} END"
        return [prediction], probabilities if self._added.probabilities else []

    def _single_tree_expressions(self, output: int, labels: list[str]) -> tuple[list[str], list[str]]:
        """Do the same where one leaf decides. The output stages are applied to each leaf here, and not in SQL."""
        model = self._model
        tree = model.trees[0]
        values = model.values_from(model.ensemble.answers_of(tree))
        probabilities = []
        if self._added.probabilities:
            by_class = values[:, output, : len(labels)].T
            probabilities = [self._trees.leaf_value(tree, node_values, self._steps.number) for node_values in by_class]
        predicted_codes = model.classes_from(values)[:, output]
        return [self._trees.leaf_value(tree, predicted_codes, labels.__getitem__)], probabilities
