"""All that differs between the SQL engines, as one record for each dialect."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from jitree.export.sql import date_dialects, text_dialects
from jitree.export.sql.date_dialects import DateSyntax, ZoneSyntax
from jitree.export.sql.text_dialects import TextSyntax, mysql_literal, postgres_literal, standard_literal


class Dialect(NamedTuple):
    """How one engine spells things. Most fields are templates for `str.format`, where `{0}` is the operand."""

    title: str  # The engine's name in error messages.

    # Names.
    name_quote: str  # The character that encloses a name.
    kept_name: Callable[[str], str]  # A name as the engine can keep it: shortened, and without what it forbids.
    fold_case: Callable[[str], str]  # It gives equal results for two names that the engine cannot tell apart.

    # Literals.
    text_literal: Callable[[str], str]
    double_literal: str
    booleans: tuple[str, str]  # False and true.
    message: Callable[[str, str], str]  # It writes the literal of an error, from a column's name and what follows that.

    # Reading a cell as a value that compares as it does in Python, whatever the column's type and collation.
    as_number: str
    nan_to_null: str  # DuckDB and PostgreSQL rank NaN above every number, but it must count as missing.
    as_integer: str  # It must not round a large integer, and need work only for a type of numbers.
    as_boolean: str  # The same, giving 0 or 1 for a boolean.
    as_text: str
    text: TextSyntax
    date_test: str  # It compares the cell with the date `{2}`, by the operator `{1}`.
    second_digits: int  # How many decimals of a second the engine keeps.
    dates: DateSyntax
    zones: ZoneSyntax | None  # None if the engine has no dates with a time zone.

    # Expressions and queries.
    is_not_true: str  # It is true where the condition `{0}` is false or NULL.
    long_list: str  # It wraps `{1}`, which tests the cell `{0}` against a long IN list.
    joined: Callable[[list[str]], str]  # It writes several texts as one.
    layers: str  # The key in `layers.LAYERS` of its way to work out a value once for each row.
    keep_order: str  # It follows the table, if the layers would otherwise reorder the rows.
    indexes_tables: bool  # Whether a long dictionary is a table of its own, which the engine searches by an index.
    greatest: str | None  # The function that gives the largest of its arguments, if there is one.
    hides_helpers: bool  # Whether `* EXCLUDE` can leave helper columns out of the result.
    step: str  # It makes the engine evaluate the query `{0}` once, and not again at each mention of its columns.
    closing: str  # It wraps the query `{0}`, so that its added columns `{1}` cannot silently repeat a table's name.

    # Limits, under the engines' default settings.
    max_nesting: int  # How deep operators may nest, leaving room for a tree's CASEs. A sum is as deep as it is long.
    max_columns: int
    max_cases: float = math.inf  # How deep a tree's CASEs may nest.


def _mysql_message(name: str, rest: str) -> str:
    """Write only plain ASCII, since the engine would quote other text as bytes. It quotes the cell's name in full."""
    shown = re.sub(r"[^ -&(-\[\]-~]", "?", name)
    return standard_literal(f"Column {shown[:40]} {rest}")


_SQLITE_AND_DUCKDB = Dialect(
    title="SQLite and DuckDB",
    name_quote='"',
    kept_name=str,
    fold_case=lambda name: name.encode().lower().decode(),  # These engines fold only ASCII letters.
    text_literal=standard_literal,
    message=lambda name, rest: standard_literal(f'Column "{name}" {rest}'),
    double_literal="{0}",
    booleans=("CAST(0 AS BOOLEAN)", "CAST(1 AS BOOLEAN)"),  # SQLite may read TRUE as a column's name.
    as_number="CAST({0} AS DOUBLE)",
    nan_to_null="NULLIF({0}, 'NaN')",
    as_integer="{0}",
    as_boolean="CAST({0} AS DOUBLE)",
    as_text="CAST({0} AS TEXT)",
    text=text_dialects.SQLITE_AND_DUCKDB_TEXT,
    # Dates are compared as text. SQLite has no date type, and DuckDB would round the literal to the column's unit.
    date_test="{0} {1} '{2}'",
    second_digits=9,
    dates=date_dialects.SQLITE_AND_DUCKDB_DATES,
    zones=None,
    is_not_true="NOT COALESCE({0}, 1 = 0)",
    # DuckDB would turn a bare long list into a join, which reorders the rows.
    long_list="CASE WHEN {0} IS NOT NULL THEN {1} END",
    joined=" || ".join,
    layers="subqueries",
    # DuckDB makes a join of each subquery, and must then restore the order. SQLite would sort for nothing, so the
    # clause is in a comment for it. DuckDB lets comments nest, so there the comment ends before the clause.
    keep_order="\n/* Only for DuckDB: /* */ -- */ ORDER BY ROW_NUMBER() OVER ()\n",
    indexes_tables=True,
    greatest=None,
    hides_helpers=False,
    step="MATERIALIZED ({0})",
    closing="SELECT * FROM (\n{0}\n) AS t",  # Both engines add a number to a name that a subquery repeats.
    max_nesting=950,
    max_columns=2000,
    max_cases=9,  # Before 3.46, SQLite's parser has a stack of 100 tokens.
)
_POSTGRES = Dialect(
    title="PostgreSQL",
    name_quote='"',
    kept_name=lambda name: name.encode()[:63].decode(errors="ignore"),
    fold_case=str,
    text_literal=postgres_literal,
    message=lambda name, rest: postgres_literal(f'Column "{name}" {rest}'),
    double_literal="{0}::float8",
    booleans=("FALSE", "TRUE"),
    as_number="{0}::float8",
    nan_to_null="NULLIF({0}, 'NaN')",
    as_integer="{0}::numeric",
    as_boolean="CASE {0}::text WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {0}::text::float8 END",
    as_text='{0}::text COLLATE "C"',
    text=text_dialects.POSTGRES_TEXT,
    date_test="{0} {1} '{2}'",
    second_digits=6,
    dates=date_dialects.POSTGRES_DATES,
    zones=date_dialects.POSTGRES_ZONES,
    joined=" || ".join,
    layers="lateral joins",
    keep_order="",
    indexes_tables=False,
    is_not_true="({0}) IS NOT TRUE",
    long_list="{1}",
    greatest="GREATEST",
    hides_helpers=False,
    step="MATERIALIZED ({0})",
    # Mentioning a repeated name is an error, so the LATERAL mentions every added column.
    closing="SELECT t.* FROM (\n{0}\n) AS t, LATERAL (SELECT {1}) AS named_once",
    max_nesting=3000,
    max_columns=1664,
)
_MYSQL = Dialect(
    title="MySQL and MariaDB",
    name_quote="`",
    kept_name=lambda name: re.sub("[\U00010000-\U0010ffff]", "_", name)[:64].strip(),
    fold_case=lambda name: "".join(letter.lower()[0] for letter in name),
    text_literal=mysql_literal,
    message=_mysql_message,
    double_literal="{0}",
    booleans=("FALSE", "TRUE"),
    as_number="({0} + 0e0)",
    nan_to_null="{0}",
    as_integer="{0}",
    as_boolean="{0}",
    as_text="CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin",
    text=text_dialects.MYSQL_TEXT,
    date_test="{0} {1} TIMESTAMP '{2}'",
    second_digits=6,
    dates=date_dialects.MYSQL_DATES,
    zones=None,
    joined=lambda texts: f"CONCAT({', '.join(texts)})",
    layers="json tables",
    keep_order="",
    indexes_tables=False,
    is_not_true="({0}) IS NOT TRUE",
    long_list="{1}",
    greatest="GREATEST",
    hides_helpers=False,
    step="({0} LIMIT 18446744073709551615)",  # A LIMIT keeps a subquery from being merged into the outer query.
    closing="SELECT * FROM (\n{0}\n) AS t",  # A name that a subquery repeats is an error.
    max_nesting=500,
    max_columns=4096,
)
DIALECTS = {
    None: _SQLITE_AND_DUCKDB,
    "sqlite": _SQLITE_AND_DUCKDB._replace(
        title="SQLite",
        greatest="MAX",
        text=text_dialects.SQLITE_TEXT,
        keep_order="",
        dates=date_dialects.SQLITE_DATES,
    ),
    "duckdb": _SQLITE_AND_DUCKDB._replace(
        title="DuckDB",
        greatest="GREATEST",
        hides_helpers=True,
        text=text_dialects.DUCKDB_TEXT,
        layers="nested selects",
        indexes_tables=False,
        dates=date_dialects.DUCKDB_DATES,
        zones=date_dialects.DUCKDB_ZONES,
        max_cases=math.inf,
    ),
    "postgres": _POSTGRES,
    "mysql": _MYSQL,
}
