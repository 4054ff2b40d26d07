"""`export_sql`: the columns that the query adds, their names, and the SELECT around them."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from jitree.data.limits import examples, warn
from jitree.export.sql.curves import as_shares, curve_expressions
from jitree.export.sql.dialects import DIALECTS, Dialect
from jitree.export.sql.trees import Expressions
from jitree.export.sql.words import Namespace, double, identifier, literals
from jitree.model.calibration import Calibration
from jitree.model.fitted import Estimator, FittedModel, fitted_predictor

# Names that an engine may change, or give to another column, on the way through the step that adds the flags.
_FRAGILE = re.compile(r"true$|false$|column\d|missing_\d", re.IGNORECASE)


def export_sql(
    model: Estimator,
    table: str | Sequence[str],
    *,
    dialect: Literal["postgres", "mysql"] | None = None,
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
    dialect : {"postgres", "mysql"} or None, default=None
        None is for SQLite and DuckDB, and "mysql" also for MariaDB.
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
        raise ValueError(f"dialect must be 'postgres', 'mysql', or None for SQLite and DuckDB; got {dialect!r}.")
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
    """Steps add helper columns: flags of missing values, the classes' shares, and then the stages of any calibration.

    Helpers come before the table's columns, so that they keep their names whatever else the table holds.
    """

    def __init__(self, model: FittedModel, dialect: Dialect, wished: _Added) -> None:
        self._model = model
        self._dialect = dialect
        self._names = Namespace(model.schema.names, dialect)
        self._added = wished.granted(self._names)
        self._flags: list[str] = []
        self._shares: list[str] = []
        self._stages: list[list[str]] = []
        self._has_flags = dialect.has_steps and not any(map(_FRAGILE.match, model.schema.names))
        # Whether one leaf decides a row's class.
        self._is_one_leaf = len(model.trees) == 1 and not model.trees[0].shares_rows and not model.boosted
        self._expressions = Expressions(model, dialect, self._flag)

    def text(self, table: Sequence[str]) -> str:
        dialect = self._dialect
        added = self._added
        source = ".".join(identifier(part, dialect) for part in table)
        self._check_size()
        outputs = [self._output(output) for output in range(self._model.target.n_outputs)]
        answers = self._named([share for _, shares in outputs for share in shares], added.probabilities)
        answers += self._named([prediction for prediction, _ in outputs], added.predictions)
        trees = self._model.trees if added.leaves else ()
        leaves = self._named([self._expressions.cases(t, np.arange(t.node_count), str) for t in trees], added.leaves)

        # Leaves are found beside the shares, since after those the table's columns may have other names.
        selects = [[*self._flags, "t.*"]] if self._flags else []
        if self._shares:
            selects += [
                [*self._shares, "t.*", *leaves],
                *([*stage, "t.*"] for stage in self._stages),
                ["t.*", *answers],
            ]
        else:
            selects.append(["t.*", *leaves, *answers])
        steps = []
        names = Namespace(table, dialect).claim([f"jitree_{step}" for step in range(1, len(selects))])
        for step, columns in zip(names, selects, strict=False):
            steps.append(f"{step} AS {dialect.step.format(_select(columns, source))}")
            source = step
        mentions = ", ".join(f"t.{identifier(name, dialect)}" for group in added for name in group)
        opening = "WITH " + ",\n".join(steps) + "\n" if steps else ""
        return opening + dialect.closing.format(_select(selects[-1], source), mentions)

    def _check_size(self) -> None:
        """Before any text is written, which for many classes takes long."""
        model = self._model
        dialect = self._dialect
        tested = np.unique(np.concatenate([tree.feature[tree.feature >= 0] for tree in model.trees]))
        n_columns = len(tested) + sum(map(len, self._added))
        if (dialect.has_steps or model.calibration) and model.classifies and not self._is_one_leaf:
            n_columns += int(model.target.n_classes.sum()) * (3 if model.calibration else 1)
            if (n_classes := model.target.n_classes.max()) > dialect.deepest:
                raise ValueError(
                    f"This {model.name} has {n_classes:,} classes; in {dialect.title} the limit is "
                    f"{dialect.deepest:,}. Use a single CART tree, or score_parquet."
                )
        if n_columns > dialect.most_columns:
            raise ValueError(
                f"The query would have at least {n_columns:,} columns; in {dialect.title} the limit is "
                f"{dialect.most_columns:,}. Do without `probabilities` or `leaf`, or use score_parquet."
            )

    def _named(self, expressions: list[str], names: list[str]) -> list[str]:
        return [f"{each} AS {identifier(n, self._dialect)}" for each, n in zip(expressions, names, strict=True)]

    def _helpers(self, step: list[str], expressions: list[str], wishes: list[str]) -> list[str]:
        """Add columns to a step, and give what a later one writes for them."""
        names = self._names.claim(wishes)
        step += self._named(expressions, names)
        return [f"t.{name}" for name in names]

    def _flag(self, column: int, is_missing: str) -> str:
        return self._helpers(self._flags, [is_missing], [f"missing_{column}"])[0] if self._has_flags else is_missing

    def _output(self, output: int) -> tuple[str, list[str]]:
        """The prediction, and the probabilities if they are wanted."""
        classes = self._model.target.classes
        wanted = bool(self._added.probabilities)
        link = self._model.combination.link
        if classes is None:
            return ("EXP{0}" if link == "exp" else "{0}").format(self._expressions.values(output)[0]), []
        labels = literals(classes[output], "the class labels", self._dialect)
        if self._model.calibration:
            return self._calibrated(self._model.calibration, labels)
        shares = self._expressions.values(output) if wanted or not self._is_one_leaf else []
        if self._is_one_leaf:
            tree = self._model.trees[0]
            return self._expressions.cases(tree, tree.value[:, output].argmax(axis=1), labels.__getitem__), shares
        if self._dialect.has_steps:
            # Beside probability_<class>, a probability_<position> would be misread.
            prefix = "margin" if link == "softmax" else "share" if wanted else "probability"
            wishes = [f"{prefix}{_suffixes(self._model)[output]}_{code}" for code in range(len(labels))]
            shares = self._helpers(self._shares, shares, wishes[-len(shares) :])
        likeliest = _unbeaten if self._dialect.has_steps or len(labels) <= 2 else _greatest
        prediction = likeliest(["0e0"] * (len(labels) - len(shares)) + shares, labels)
        return prediction, [] if not wanted else _chances(shares, len(labels)) if link == "softmax" else shares

    def _stage(self, expressions: list[str], prefix: str) -> list[str]:
        self._stages.append([])
        return self._helpers(self._stages[-1], expressions, [f"{prefix}_{code}" for code in range(len(expressions))])

    def _calibrated(self, calibration: Calibration, labels: list[str]) -> tuple[str, list[str]]:
        model = self._model
        wanted = bool(self._added.probabilities)
        number = partial(double, dialect=self._dialect)
        if self._is_one_leaf:
            cases = partial(self._expressions.cases, model.trees[0])
            values = model.calibrated(model.trees[0].value)
            shares = [cases(own, number) for own in values[:, 0].T] if wanted else []
            return cases(calibration.winners(values)[:, 0], labels.__getitem__), shares
        scores = self._expressions.values(0)
        curves = calibration.curves
        if curves and len(scores) == 2:
            scores = [f"{scores[1]} - {scores[0]}" if model.boosted else scores[1]]
        shares = self._helpers(self._shares, scores, [f"score_{code}" for code in range(len(scores))])
        if curves:
            heights = self._stage(curve_expressions(curves, shares, number), "height")
            shares = (
                [f"1e0 - {heights[0]}", *heights] if len(heights) == 1 else self._stage(as_shares(heights), "share")
            )
        elif model.boosted:
            shares = self._stage(_chances(shares, len(labels)), "share")
        if calibration.threshold is not None:
            prediction = (
                f"CASE WHEN {shares[1]} >= {number(calibration.threshold)} THEN {labels[1]} ELSE {labels[0]} END"
            )
        elif calibration.costs is not None:
            costs = map(number, calibration.costs.tolist())
            prediction = _unbeaten([f"{share} * {cost}" for share, cost in zip(shares, costs, strict=True)], labels)
        else:
            prediction = _unbeaten(shares, labels)
        return prediction, shares if wanted else []


def _chances(margins: list[str], n_classes: int) -> list[str]:
    if len(margins) < n_classes:
        return [f"1e0 / (1e0 + EXP({sign}{margins[0]}))" for sign in ("", "-")]
    whole = " + ".join(f"EXP({margin})" for margin in margins)
    return [f"EXP({margin}) / ({whole})" for margin in margins]


def _select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source} AS t"


def _unbeaten(shares: list[str], labels: list[str]) -> str:
    """The first label whose share no later one beats. SQLite and DuckDB have no word in common for the greatest."""
    cases = [
        f"    WHEN {' AND '.join(f'{share} >= {later}' for later in shares[code + 1 :])} THEN {labels[code]}\n"
        for code, share in enumerate(shares[:-1])
    ]
    return f"CASE\n{''.join(cases)}    ELSE {labels[-1]} END" if cases else labels[0]


def _greatest(shares: list[str], labels: list[str]) -> str:
    """The same, with no share written more than twice."""
    cases = "".join(f"    WHEN {share} THEN {label}\n" for share, label in zip(shares[:-1], labels, strict=False))
    return f"CASE GREATEST({', '.join(shares)})\n{cases}    ELSE {labels[-1]} END"
