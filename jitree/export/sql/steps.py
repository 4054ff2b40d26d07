"""The steps of a query: common table expressions that work out a value once, as a helper column, for later steps."""

from typing import NamedTuple

from jitree.export.sql.dialects import Dialect
from jitree.export.sql.layers import Layers
from jitree.export.sql.words import Namespace, double, identifier


class Item(NamedTuple):
    """A column that a SELECT adds."""

    expression: str
    name: str


class QuerySteps:
    """Helper columns come before the table's, so that they keep their names whatever else the table holds.

    Only DuckDB can leave them out of the result. So only a calibration has them, which in layers SQLite would repeat
    for each class.
    """

    def __init__(self, dialect: Dialect, names: Namespace, layers: Layers) -> None:
        self.dialect = dialect
        self.layers = layers
        self._names = names
        self._steps: list[list[Item]] = []
        self._helper_names: list[str] = []

    def number(self, value: float) -> str:
        return double(value, self.dialect)

    def once(self, expressions: list[str], hint: str) -> list[str]:
        """Return short references to expressions on the table's columns. They add no column to the result."""
        return [self.layers.once(expression, hint) for expression in expressions]

    def later_helpers(self, expressions: list[str], prefix: str) -> list[str]:
        """Make the expressions helper columns of a new step, and give what later steps write for them.

        Only the first step can read the table's columns. The expressions of any other read only earlier helpers.
        """
        if self.dialect.hides_helpers:  # an engine would rename a column of the table that had a helper's name
            prefix = f"jitree_{prefix}"
        names = self._names.claim([f"{prefix}_{index}" for index in range(len(expressions))])
        self._helper_names += names
        self._steps.append(list(map(Item, expressions, names)))
        return [f"t.{name}" for name in names]

    def query(self, leaves: list[Item], answers: list[Item]) -> str:
        """Return the whole text, which adds the leaves and the answers to the table's columns."""
        # Each SELECT has some items before the columns of its source, and some after them.
        if self._steps:
            # The leaves are found in the first step, since after it the table's columns may have other names.
            first, *later = self._steps
            selects = [(first, leaves), *((step, []) for step in later), ([], answers)]
        else:
            selects = [([], leaves + answers)]

        dialect = self.dialect
        source, hidden = self.layers.source([item.expression for items in selects[0] for item in items])
        clauses = list(self.layers.tables.values())
        for before, after in selects[:-1]:
            name = self.layers.table_name()
            clauses.append(f"{name} AS {dialect.step.format(self._select(before, 't.*', after, source))}")
            source = f"{name} AS t"
        hidden += self._helper_names
        kept = f"t.* EXCLUDE ({', '.join(hidden)})" if hidden and dialect.hides_helpers else "t.*"
        opening = "WITH " + ",\n".join(clauses) + "\n" if clauses else ""
        mentions = ", ".join(f"t.{identifier(item.name, dialect)}" for item in leaves + answers)
        return opening + dialect.closing.format(self._select([], kept, selects[-1][1], source), mentions)

    def _select(self, before: list[Item], kept: str, after: list[Item], source: str) -> str:
        columns = [*map(self._column, before), kept, *map(self._column, after)]
        return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"

    def _column(self, item: Item) -> str:
        return f"{self.layers.output(item.expression)} AS {identifier(item.name, self.dialect)}"
