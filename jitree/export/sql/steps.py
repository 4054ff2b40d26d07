"""The steps of a query: common table expressions that work out a value once, as a helper column, for later steps."""

from collections.abc import Sequence

from jitree.export.sql.dialects import Dialect
from jitree.export.sql.words import Namespace, double, identifier


def _select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"


class QuerySteps:
    """Helper columns come before the table's, so that they keep their names whatever else the table holds.

    Only DuckDB can leave them out of the result. So the other dialects have them only where a calibration needs them.
    """

    def __init__(self, dialect: Dialect, names: Namespace) -> None:
        self.dialect = dialect
        self._names = names
        self._steps: list[list[str]] = []
        self._helper_names: list[str] = []

    def number(self, value: float) -> str:
        return double(value, self.dialect)

    def named(self, expressions: list[str], names: list[str]) -> list[str]:
        """The expressions as items of a SELECT."""
        pairs = zip(expressions, names, strict=True)
        return [f"{expression} AS {identifier(name, self.dialect)}" for expression, name in pairs]

    def helpers(self, expressions: list[str], prefix: str, step: int = 0) -> list[str]:
        """Make the expressions helper columns, and give what later steps write for them.

        Step 0 is the one that can read the table's columns. The expressions of any other read only earlier helpers.
        """
        if self.dialect.hides_helpers:  # an engine would rename a column of the table that had a helper's name
            prefix = f"jitree_{prefix}"
        names = self._names.claim([f"{prefix}_{index}" for index in range(len(expressions))])
        self._helper_names += names
        if step == len(self._steps):
            self._steps.append([])
        self._steps[step] += self.named(expressions, names)
        return [f"t.{name}" for name in names]

    def later_helpers(self, expressions: list[str], prefix: str) -> list[str]:
        """The same, in a step after all the others."""
        return self.helpers(expressions, prefix, len(self._steps))

    def query(
        self, table: Sequence[str], side_table: str, leaves: list[str], answers: list[str], added_names: list[str]
    ) -> str:
        """The whole text. `leaves` and `answers` are the items that it adds to the table's columns.

        `side_table` follows the table in the FROM clause of the first step.
        """
        if self._steps:
            # The leaves are found in the first step, since after it the table's columns may have other names.
            first, *later = self._steps
            kept = f"t.* EXCLUDE ({', '.join(self._helper_names)})" if self.dialect.hides_helpers else "t.*"
            selects = [[*first, "t.*", *leaves], *([*step, "t.*"] for step in later), [kept, *answers]]
        else:
            selects = [["t.*", *leaves, *answers]]

        dialect = self.dialect
        source = ".".join(identifier(part, dialect) for part in table) + f" AS t{side_table}"
        step_names = Namespace(table, dialect).claim([f"jitree_{step}" for step in range(1, len(selects))])
        clauses = []
        for name, columns in zip(step_names, selects, strict=False):
            clauses.append(f"{name} AS {dialect.step.format(_select(columns, source))}")
            source = f"{name} AS t"
        opening = "WITH " + ",\n".join(clauses) + "\n" if clauses else ""
        mentions = ", ".join(f"t.{identifier(name, dialect)}" for name in added_names)
        return opening + dialect.closing.format(_select(selects[-1], source), mentions)
