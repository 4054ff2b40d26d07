"""Values that the engine works out once for each row, and that stay out of the result: a cell's code, say.

Each is a column of a *layer*. Layer 0 reads only the table `t`, and any other also reads earlier layers. The engines
have no way in common to write that, so there is a subclass for each way.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Literal, NamedTuple

from jitree.export.sql.dialects import Dialect
from jitree.export.sql.words import Namespace, identifier

Kind = Literal["number", "text", "date"]

_MOST_LATERAL_REFERENCES = 1600
_LONGEST_HINT = 20  # characters of a column's own name, in the names of its values
_MENTION = re.compile(r"\b(?:c\d*|t)\.(\w+)")
_MYSQL_TYPES = {"number": "DOUBLE", "text": "LONGTEXT CHARACTER SET utf8mb4", "date": "DATETIME(6)"}


class _Value(NamedTuple):
    name: str
    expression: str
    kind: Kind
    layer: int
    mentions: list[str]  # The names of the values that it reads.


class Layers:
    """Gives out references to values. Once all is written, it defines those that the query mentions."""

    is_cheap = True  # Whether a value costs less than repeating a short expression at each test.

    def __init__(self, dialect: Dialect, table: Sequence[str], column_names: Namespace) -> None:
        self._dialect = dialect
        self._table = ".".join(identifier(part, dialect) for part in table) + " AS t"
        self._column_names = column_names
        self._table_names = Namespace(table, dialect)
        self._values: dict[str, _Value] = {}  # by name
        self._references: dict[str, str] = {}  # By expression. A reference stands for itself.
        self._numbers = count()
        self.tables: dict[str, str] = {}  # The common table expressions of constants, by name.

    def once(self, expression: str, hint: str, kind: Kind = "number") -> str:
        """Return a reference to an expression's value. Its name starts as `hint` does."""
        if expression not in self._references:
            mentions = self._mentions(expression)
            layer = max((self._values[name].layer + 1 for name in mentions), default=0)
            value = _Value(self._name(hint), expression, kind, layer, mentions)
            self._values[value.name] = value
            reference = self._reference(value)
            self._references |= {expression: reference, reference: reference}
        return self._references[expression]

    def once_if_cheap(self, expression: str, hint: str, kind: Kind = "number") -> str:
        return self.once(expression, hint, kind) if self.is_cheap else expression

    def either(self, is_usual: str, usual: str, otherwise: str, hint: str, kind: Kind = "number") -> str:
        """Return a short expression for a value that is simple in the usual case, and long in the other."""
        return self.once(f"CASE WHEN {is_usual} THEN {usual}\n    ELSE {otherwise} END", hint, kind)

    def table(self, columns: str, rows: str, name: str | None = None) -> str:
        """Return the name of a table of constants. Given the name of an earlier one, this replaces its rows."""
        name = name or self.table_name()
        self.tables[name] = f"{name}({columns}) AS {rows}"
        return name

    def table_name(self) -> str:
        (name,) = self._table_names.claim([f"jitree_{next(self._numbers)}"])
        return name

    def from_table(self, column: str, table: str) -> str:
        """Return an expression for a column of a table of constants that has one row."""
        return f"(SELECT {column} FROM {table})"

    def output(self, expression: str) -> str:
        """Return an expression as a SELECT from `source` must write it."""
        return expression

    def source(self, expressions: list[str]) -> tuple[str, list[str]]:
        """Return the FROM clause that these expressions need, and the names that it adds to `t.*`."""
        raise NotImplementedError

    def _name(self, hint: str) -> str:
        return f"{_stem(hint)}_{len(self._values)}"

    def _reference(self, value: _Value) -> str:
        raise NotImplementedError

    def _mentions(self, expression: str) -> list[str]:
        return [name for name in dict.fromkeys(_MENTION.findall(expression)) if name in self._values]

    def _needed(self, expressions: Iterable[str]) -> list[list[_Value]]:
        """Return the values that these expressions depend on, by layer."""
        names = {name for expression in expressions for name in self._mentions(expression)}
        for value in reversed(self._values.values()):
            if value.name in names:
                names.update(value.mentions)
        layers: dict[int, list[_Value]] = {}
        for value in self._values.values():
            if value.name in names:
                layers.setdefault(value.layer, []).append(value)
        return [layers[layer] for layer in sorted(layers)]


def _stem(hint: str) -> str:
    """Return the start of a name that needs no quotes."""
    return "_".join(re.findall("[a-z]+", hint.lower()))[:_LONGEST_HINT] or "x"


def _items(values: list[_Value]) -> str:
    return "\n  " + ",\n  ".join(f"{value.expression} AS {value.name}" for value in values) + "\n"


class Subqueries(Layers):
    """For SQLite, which has no LATERAL and cannot drop a column. Each added column has its layers in a subquery."""

    def _reference(self, value: _Value) -> str:
        return f"c.{value.name}"

    def output(self, expression: str) -> str:
        layers = self._needed([expression])
        if not layers:
            return expression
        # An OFFSET keeps a layer from being merged into the next.
        selects = [f"SELECT{_items(layers[0])}"]
        selects += [f"SELECT c.*,{_items(own)}FROM c{at} AS c LIMIT 1 OFFSET 0" for at, own in enumerate(layers[1:])]
        clauses = ", ".join(f"c{at} AS ({select})" for at, select in enumerate(selects))
        # Directly in the subquery, the expression would count twice towards SQLite's limit on depth.
        return f"(WITH {clauses}\nSELECT * FROM (SELECT {expression} FROM c{len(layers) - 1} AS c))"

    def source(self, expressions: list[str]) -> tuple[str, list[str]]:
        return self._table + (self._dialect.keep_order if any(map(self._mentions, expressions)) else ""), []


class NestedSelects(Layers):
    """For DuckDB, whose LATERAL may reorder the rows. The values come first, so that they keep their names."""

    def _name(self, hint: str) -> str:
        (name,) = self._column_names.claim([f"jitree_{_stem(hint)}_{len(self._values)}"])
        return name

    def _reference(self, value: _Value) -> str:
        return f"t.{value.name}"

    def from_table(self, column: str, table: str) -> str:
        return self.once(super().from_table(column, table), column, "text")  # A list comprehension takes no subquery.

    def source(self, expressions: list[str]) -> tuple[str, list[str]]:
        source = self._table
        names = []
        for values in self._needed(expressions):
            source = f"(SELECT{_items(values)}, t.* FROM {source}) AS t"
            names += [value.name for value in values]
        return source, names


class LateralJoins(Layers):
    """For PostgreSQL. An OFFSET keeps a subquery from being merged into the outer query."""

    def _reference(self, value: _Value) -> str:
        return f"c{value.layer}.{value.name}"

    def source(self, expressions: list[str]) -> tuple[str, list[str]]:
        return self._table + "".join(map(self._join, self._needed(expressions))), []

    def _join(self, values: list[_Value]) -> str:
        items = _items(values)
        layer = values[0].layer
        # To cache a lateral join's results, PostgreSQL makes a row with a column for every reference to the tables
        # before it, and fails above 1,664. A long lookup has many, so it reads a local copy of those tables.
        earlier = ["t", *(f"c{own}" for own in range(layer))]
        if sum(items.count(f"{table}.") for table in earlier) > _MOST_LATERAL_REFERENCES:
            copies = (f"(SELECT {table}.* OFFSET 0) AS {table}" for table in earlier)
            items += f"FROM {', '.join(copies)} "
        return f", LATERAL (SELECT{items}OFFSET 0) AS c{layer}"


class JsonTables(Layers):
    """For MariaDB, which has no LATERAL, but whose JSON_TABLE can refer to the tables before it.

    Each value is printed as JSON and parsed again. So the usual cases of `either` stay out of it, and the unusual ones
    have a layer of their own, `c`, which is skipped where every case is the usual one.
    """

    is_cheap = False

    def __init__(self, dialect: Dialect, table: Sequence[str], column_names: Namespace) -> None:
        super().__init__(dialect, table, column_names)
        self._is_usual: dict[str, str] = {}  # By the name of each value in `c`, the condition that makes it needless.

    def _reference(self, value: _Value) -> str:
        return f"c{value.layer}.{value.name}"

    def either(self, is_usual: str, usual: str, otherwise: str, hint: str, kind: Kind = "number") -> str:
        value = _Value(self._name(hint), f"IF({is_usual}, NULL, {otherwise})", kind, layer=-1, mentions=[])
        self._values[value.name] = value
        self._is_usual[value.name] = is_usual
        return f"IF({is_usual}, {usual}, c.{value.name})"

    def source(self, expressions: list[str]) -> tuple[str, list[str]]:
        return self._table + "".join(map(self._join, self._needed(expressions))), []

    def _join(self, values: list[_Value]) -> str:
        array = "JSON_ARRAY(\n  " + ",\n  ".join(value.expression for value in values) + "\n)"
        columns = ", ".join(f"{own.name} {_MYSQL_TYPES[own.kind]} PATH '$[{at}]'" for at, own in enumerate(values))
        if values[0].layer >= 0:
            return f", JSON_TABLE({array}, '$' COLUMNS ({columns})) AS c{values[0].layer}"
        all_usual = " AND ".join(self._is_usual[value.name] for value in values)
        return f" LEFT JOIN JSON_TABLE(IF({all_usual}, NULL, {array}), '$' COLUMNS ({columns})) AS c ON TRUE"


LAYERS: dict[str, type[Layers]] = {
    "subqueries": Subqueries,
    "nested selects": NestedSelects,
    "lateral joins": LateralJoins,
    "json tables": JsonTables,
}
