"""`export_sql`: the columns that the query adds, their names, and the SELECT around them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from jitree.data.limits import examples, warn
from jitree.export.sql.dialects import DIALECTS, Dialect
from jitree.export.sql.stages import write_decision, write_stages
from jitree.export.sql.steps import QuerySteps
from jitree.export.sql.trees import Expressions
from jitree.export.sql.words import Namespace, literals
from jitree.model.fitted import Estimator, FittedModel, fitted_predictor
from jitree.model.stages import Argmax

# SQLite and DuckDB have no function in common for the largest of several numbers. Comparing k classes in pairs writes
# each one's sum k - 1 times, which is bearable up to here.
_MOST_CLASSES_IN_PAIRS = 4


def export_sql(
    model: Estimator,
    table: str | Sequence[str],
    *,
    dialect: Literal["sqlite", "duckdb", "postgres", "mysql"] | None = None,
    name: str = "prediction",
    probabilities: bool = False,
    leaf: bool = False,
) -> str:
    """A model as one SELECT, for SQLite, DuckDB, PostgreSQL, MySQL or MariaDB.

    NULL, NaN and unseen categories are missing values, as they are to ``predict``. What SQL cannot express raises
    ValueError.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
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
    taken = fitted_predictor(model, "export_sql")
    parts = [table] if isinstance(table, str) else table
    if not isinstance(parts, list | tuple) or not parts or not all(isinstance(part, str) for part in parts):
        raise TypeError(f"table must be a name, or a tuple of the parts of a qualified name; got {table!r}.")
    if dialect not in list(DIALECTS):
        raise ValueError(f"dialect must be 'sqlite', 'duckdb', 'postgres', 'mysql' or None; got {dialect!r}.")
    if not isinstance(name, str) or not name:
        raise ValueError(f"name must be the text of a column's name; got {name!r}.")
    if probabilities and not taken.classifies:
        raise ValueError(f"probabilities=True needs a classifier, not a {taken.name}.")
    return _Query(taken, DIALECTS[dialect], _Added.wished(taken, name, probabilities, leaf)).text(parts)


def _suffixes(model: FittedModel) -> list[str]:
    n_outputs = model.target.n_outputs
    return [""] if n_outputs == 1 else [f"_{output}" for output in range(n_outputs)]


class _Added(NamedTuple):
    """The names of the columns that the caller asked for."""

    predictions: list[str]
    probabilities: list[str]
    leaves: list[str]

    @classmethod
    def wished(cls, model: FittedModel, name: str, probabilities: bool, leaf: bool) -> "_Added":
        outputs = zip(_suffixes(model), model.target.classes or (), strict=False)
        leaves = ["leaf"] if model.is_single else [f"leaf_{index}" for index in range(len(model.trees))]
        return cls(
            [name + suffix for suffix in _suffixes(model)],
            [f"probability{suffix}_{label}" for suffix, labels in outputs for label in labels] if probabilities else [],
            leaves if leaf else [],
        )

    def granted(self, names: Namespace) -> "_Added":
        wishes = [wish for group in self for wish in group]
        given = names.claim(wishes)
        if changed := [(wish, name) for wish, name in zip(wishes, given, strict=True) if wish != name]:
            old, new = map(examples, zip(*changed, strict=True))
            warn(
                f"The query gives {old} as {new}: the name is another column's, or one that the engine cannot hold. "
                "To choose, pass `name`, or rename the column or the class."
            )
        remaining = iter(given)
        return _Added(*([next(remaining) for _ in group] for group in self))


class _Query:
    def __init__(self, model: FittedModel, dialect: Dialect, wished: _Added) -> None:
        self._model = model
        self._dialect = dialect
        names = Namespace(model.schema.names, dialect)
        self._added = wished.granted(names)
        self._steps = QuerySteps(dialect, names)
        self._expressions = Expressions(model, dialect)
        # Where one leaf decides a row's class, the query can name the class at that leaf.
        self._is_one_leaf = len(model.trees) == 1 and not model.trees[0].shares_rows and not model.has_margins
        # Calibrators and costs mention each class's sum many times, so those sums must be helper columns.
        decision = model.output.decision
        self._needs_helpers = bool(model.calibrators) or (isinstance(decision, Argmax) and decision.costs is not None)

    def text(self, table: Sequence[str]) -> str:
        self._check_size()
        added = self._added
        named = self._steps.named
        outputs = [self._output(output) for output in range(self._model.target.n_outputs)]
        answers = named([each for _, probabilities in outputs for each in probabilities], added.probabilities)
        answers += named([prediction for prediction, _ in outputs], added.predictions)
        trees = self._model.trees if added.leaves else ()
        leaves = [self._expressions.cases(tree, np.arange(tree.node_count), str) for tree in trees]
        return self._steps.query(
            table, named(leaves, added.leaves), answers, [name for group in added for name in group]
        )

    def _check_size(self) -> None:
        """Before any text is written, which for many classes takes long."""
        model = self._model
        dialect = self._dialect
        tested = np.unique(np.concatenate([tree.feature[tree.feature >= 0] for tree in model.trees]))
        n_columns = len(tested) + sum(map(len, self._added))
        n_classes = 0 if self._is_one_leaf else int(model.target.n_classes.max())
        if self._needs_helpers and n_classes:
            n_columns += 3 * n_classes  # scores, heights and shares
            if n_classes > dialect.deepest:
                raise ValueError(
                    f"This {model.name} has {n_classes:,} classes; in {dialect.title} the limit is "
                    f"{dialect.deepest:,}. Use a single CART tree, or score_parquet."
                )
        elif dialect.greatest is None and n_classes > _MOST_CLASSES_IN_PAIRS:
            raise ValueError(
                f"This {model.name} has {n_classes:,} classes, and SQLite and DuckDB choose among so many in different "
                "words. Pass dialect='sqlite' or dialect='duckdb'."
            )
        if n_columns > dialect.most_columns:
            raise ValueError(
                f"The query would have at least {n_columns:,} columns; in {dialect.title} the limit is "
                f"{dialect.most_columns:,}. Do without `probabilities` or `leaf`, or use score_parquet."
            )

    def _output(self, output: int) -> tuple[str, list[str]]:
        """One output's prediction, and its probabilities if they are wanted."""
        model = self._model
        stages = model.output
        steps = self._steps
        if model.target.classes is None:
            (prediction,) = write_stages((*stages.linear, *stages.links), self._expressions.sums(output), steps)
            return prediction, []
        labels = literals(model.target.classes[output], "the class labels", self._dialect)
        if self._is_one_leaf:
            return self._output_at_leaves(output, labels)

        assert stages.decision
        is_wanted = bool(self._added.probabilities)
        margins = write_stages(stages.linear, self._expressions.sums(output), steps)
        if not model.calibrators and (self._needs_helpers or self._dialect.hides_helpers):
            margins = steps.helpers(margins, "score" + _suffixes(model)[output])
        probabilities = write_stages(stages.links, margins, steps)
        decisive = margins if stages.names_largest_margin else probabilities
        return write_decision(stages.decision, decisive, labels, steps), probabilities if is_wanted else []

    def _output_at_leaves(self, output: int, labels: list[str]) -> tuple[str, list[str]]:
        """The same for one tree, whose output stages are applied here, to each of its leaves."""
        model = self._model
        tree = model.trees[0]
        values = model.values_from(model.ensemble.answers_of(tree))
        probabilities = []
        if self._added.probabilities:
            by_class = values[:, output, : len(labels)].T
            probabilities = [self._expressions.cases(tree, own, self._steps.number) for own in by_class]
        return self._expressions.cases(tree, model.classes_from(values)[:, output], labels.__getitem__), probabilities
