"""`export_sql`: a model as one SELECT."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jitree.export.sql_conditions import Conditions, Reachable, double, identifier, literals, total
from jitree.kernels.tree import nodes
from jitree.model.fitted import Estimator, FittedModel, fitted
from jitree.model.flat_tree import FlatTree


def export_sql(model: Estimator, table: str | Sequence[str]) -> str:
    """A model as one SELECT, which runs in DuckDB and SQLite.

    NULL, NaN and unseen categories are missing values, as they are to ``predict``. What SQL cannot express raises
    ValueError.

    Parameters
    ----------
    model : a fitted jitree tree or forest
        Convert a scikit-learn one with `jitree.from_sklearn`.
    table : str or tuple of str
        One name, which is quoted, or the parts of a qualified one, such as ``("sales", "orders")``.

    Returns
    -------
    str
        A query that gives every column of the table and, last, ``prediction``.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> import sqlite3
    >>> database = sqlite3.connect(":memory:")
    >>> X.to_sql("days", database, index=False)
    14
    >>> database.execute(jitree.export_sql(tree, "days")).fetchone()
    ('sunny', 'hot', 'high', 'weak', 'no')
    >>> database.close()
    """
    taken = fitted(model, "export_sql")
    parts = [table] if isinstance(table, str) else table
    if not isinstance(parts, list | tuple) or not parts or not all(isinstance(part, str) for part in parts):
        raise TypeError(f"table must be a name, or a tuple of the parts of a qualified name; got {table!r}.")
    return _Query(taken, ".".join(map(identifier, parts))).text()


def _outcomes(tree: FlatTree, answers: np.ndarray) -> tuple[list[int], list[Any]]:
    """How many CASEs deep each node's subtree nests, and its answer if all its leaves agree (the depth is then 0).

    Only the shallower child opens a new CASE, while the deeper one continues its parent's list of WHENs. A tree then
    needs 2**k leaves to nest k deep, however deep it is itself.
    """
    link, agreed, nesting = tree.splits.link.tolist(), answers.tolist(), [0] * tree.node_count
    for node in reversed(range(tree.node_count)):
        if (first := link[node]) < 0:
            continue
        less, more = sorted(nesting[first : first + 2])
        if more == 0 and agreed[first] == agreed[first + 1]:
            agreed[node] = agreed[first]
        else:
            nesting[node] = max(more, less + 1)
    return nesting, agreed


class _Query:
    def __init__(self, model: FittedModel, source: str) -> None:
        self._model, self._source = model, source
        self._trees = model.trees
        self._conditions = Conditions(model.schema)
        self._flags: dict[str, str] = {}  # the columns that a first step adds to the table
        self._scores: dict[str, str] = {}  # and those that a second adds

    def text(self) -> str:
        n_outputs = self._model.target.n_outputs
        names = ["prediction"] if n_outputs == 1 else [f"prediction_{output}" for output in range(n_outputs)]
        selected = [f"{self._prediction(output)} AS {name}" for output, name in enumerate(names)]
        steps, source = [], self._source
        for step, columns in (("jitree_flagged", self._flags), ("jitree_scored", self._scores)):
            if columns:
                # Added columns come first, so that they win if the table has their names. Unless the step is
                # materialised, SQLite works a column out again at each mention.
                added = "".join(f"  {expression} AS {name},\n" for name, expression in columns.items())
                steps.append(f"{step} AS MATERIALIZED (SELECT\n{added}  t.*\nFROM {source} AS t)")
                source = step
        opening = "WITH " + ",\n".join(steps) + "\n" if steps else ""
        return f"{opening}SELECT t.*,\n  " + ",\n  ".join(selected) + f"\nFROM {source} AS t"

    def _prediction(self, output: int) -> str:
        classes = self._model.target.classes
        if classes is None:
            return self._value(output, 0)
        labels, first = literals(classes[output], "the class labels"), self._trees[0]
        if len(self._trees) == 1 and not first.shares_rows:
            return self._cases(first, np.array(labels, object)[first.value[:, output].argmax(axis=1)])
        prefix = "probability" if len(classes) == 1 else f"probability_{output}"
        shares = {f"{prefix}_{code}": self._value(output, code) for code in range(len(labels))}
        self._scores |= shares
        return _likeliest([f"t.{name}" for name in shares], labels)

    def _value(self, output: int, code: int) -> str:
        terms: list[str] = []
        for tree in self._trees:
            values = self._model.combination.answers_of(tree)[:, output, code]
            if tree.shares_rows:
                terms += self._mixture(tree, values)
            else:
                written = np.full(len(values), None)
                written[tree.feature < 0] = list(map(double, values[tree.feature < 0].tolist()))
                terms.append(self._cases(tree, written))
        summed, divisor = total(terms, "\n  + "), self._model.combination.divisor
        return summed if divisor == 1 else f"({summed}) / {divisor}e0"

    def _cases(self, tree: FlatTree, answers: np.ndarray) -> str:
        """A binary tree as a CASE. `answers` has each leaf's literal."""
        if (tree.splits.rule & nodes.KIND == nodes.MULTIWAY).any():
            raise ValueError("SQL export does not support a multiway test that sends missing values down one branch.")
        nesting, agreed = _outcomes(tree, answers)

        def written(node: int, reachable: Reachable, indent: str) -> str:
            lines = []
            while nesting[node]:
                test = tree.splits.test(node)
                fork, (left, right) = self._conditions.fork(test, reachable), test.children
                side = fork.side if nesting[left] == nesting[right] else int(nesting[right] < nesting[left])
                inner = written(test.children[side], fork.reachable[side], indent + "  ")
                lines.append(f"{indent}  WHEN {fork.towards(side)} THEN {inner}\n")
                node, reachable = test.children[1 - side], fork.reachable[1 - side]
            return f"CASE\n{''.join(lines)}{indent}  ELSE {agreed[node]} END" if lines else agreed[node]

        return written(0, {}, "  ")

    def _mixture(self, tree: FlatTree, values: np.ndarray) -> Iterator[str]:
        """A term for each leaf of a tree that shares out rows with missing values: the row's share times its value.

        The products and their order are the scorer's, so that classes tie in SQL just when they tie there.
        """
        if self._model.combination.votes:
            raise ValueError("SQL export does not support voting='hard' over trees that share out missing values.")
        weight = tree.weighted_n_node_samples
        pending: list[tuple[int, list[str], str]] = [(0, [], "1e0")]
        while pending:
            node, path, share = pending.pop()
            if tree.feature[node] < 0:
                if values[node]:
                    yield f"CASE WHEN {' AND '.join(path)} THEN {share} * {double(values[node])} ELSE 0e0 END"
                continue
            test = tree.splits.test(node)
            if test.missing_branch is not None:
                raise ValueError("SQL export does not support a tree that shares out rows at only some tests.")
            flag = f"missing_{test.column}"
            self._flags[flag] = self._conditions.is_missing(test.column)
            whole = f"CASE WHEN t.{flag} THEN {double(np.cumsum(weight[test.children])[-1])} ELSE 1e0 END"
            for branch, child in enumerate(test.children):
                part = f"CASE WHEN t.{flag} THEN {double(weight[child])} ELSE 1e0 END"
                reaches = f"(t.{flag} OR {self._conditions.takes(test, branch)})"
                pending.append((child, [*path, reaches], f"{share} * {part} / {whole}"))


def _likeliest(shares: list[str], labels: list[str]) -> str:
    """The first label whose share no later one beats."""
    cases = [
        f"    WHEN {' AND '.join(f'{share} >= {later}' for later in shares[code + 1 :])} THEN {labels[code]}\n"
        for code, share in enumerate(shares[:-1])
    ]
    return f"CASE\n{''.join(cases)}    ELSE {labels[-1]} END" if cases else labels[0]
