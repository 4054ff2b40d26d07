"""All that differs between the engines, as one record for each dialect."""

import re
from collections.abc import Callable
from typing import NamedTuple


class Dialect(NamedTuple):
    """In a template, `{0}` is a cell or a literal."""

    title: str
    # Names.
    mark: str  # encloses one
    spell: Callable[[str], str]  # as much of a name as the engine keeps
    fold: Callable[[str], str]  # equal for two names that the engine cannot tell apart
    # Literals.
    quote: Callable[[str], str]
    double: str
    booleans: tuple[str, str]
    # Cells, as values that compare as they do in Python whatever the column's type and collation.
    number: str
    known: str  # a number, or NULL for NaN, which DuckDB and PostgreSQL rank above every number
    flag: str  # 0 or 1
    text: str
    padded: str  # text, where a category ends in a space
    instant: str  # a test on a date, with the operator `{1}` and the cut `{2}`
    zoned: str | None  # the same with a time zone; the cut is in UTC
    digits: int  # of a second
    # Expressions.
    fails: str  # true where a condition is false or NULL
    long_list: str  # for an IN of more than four, `{1}`
    greatest: str | None  # the function that gives the largest of its arguments
    hides_helpers: bool  # helper columns can be left out of the result, with `* EXCLUDE`
    step: str  # the query `{0}` as one that is worked out once, not again at each mention of its columns
    closing: str  # the query `{0}`, made to give its added columns `{1}` no name that one of the table's has
    # Limits, with the engines' default settings.
    deepest: int  # operators within one another, less room for a tree's CASEs; a sum is as deep as it is long
    most_columns: int


def _standard_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _postgres_text(text: str) -> str:
    """Only in an E string does a backslash not depend on `standard_conforming_strings`."""
    return "E" + _standard_text(text.replace("\\", "\\\\")) if "\\" in text else _standard_text(text)


def _mysql_text(text: str) -> str:
    """Only bytes depend neither on `sql_mode` nor on the connection's character set."""
    is_plain = text and text.isascii() and text.isprintable() and "\\" not in text
    return _standard_text(text) if is_plain else f"CONVERT(X'{text.encode().hex()}' USING utf8mb4)"


_SQLITE_AND_DUCKDB = Dialect(
    title="SQLite and DuckDB",
    mark='"',
    spell=str,
    fold=lambda name: name.encode().lower().decode(),
    quote=_standard_text,
    double="{0}",
    booleans=("CAST(0 AS BOOLEAN)", "CAST(1 AS BOOLEAN)"),  # to SQLite, TRUE is a column if the table has one
    number="CAST({0} AS DOUBLE)",
    known="NULLIF({0}, 'NaN')",
    flag="{0}",
    text='CAST({0} AS TEXT) COLLATE "binary"',
    padded='CAST({0} AS TEXT) COLLATE "binary"',
    # As text, because SQLite has nothing else, and DuckDB would round the literal to the column's unit.
    instant="REPLACE(CAST({0} AS TEXT), 'T', ' ') {1} '{2}'",
    zoned=None,
    digits=9,
    fails="NOT COALESCE({0}, 1 = 0)",
    long_list="CASE WHEN {0} IS NOT NULL THEN {1} END",  # or DuckDB makes it a join, which reorders the rows
    greatest=None,
    hides_helpers=False,
    step="MATERIALIZED ({0})",
    closing="SELECT * FROM (\n{0}\n) AS t",  # both engines number a subquery's repeated names
    deepest=950,
    most_columns=2000,
)
_POSTGRES = Dialect(
    title="PostgreSQL",
    mark='"',
    spell=lambda name: name.encode()[:63].decode(errors="ignore"),
    fold=str,
    quote=_postgres_text,
    double="{0}::float8",
    booleans=("FALSE", "TRUE"),
    number="{0}::float8",
    known="NULLIF({0}, 'NaN')",
    flag="{0}::integer",
    text='{0}::text COLLATE "C"',
    # A cast would strip the spaces with which a char(n) column reaches Python.
    padded='CASE WHEN {0} IS NOT NULL THEN CONCAT({0}) END COLLATE "C"',
    instant="{0}::timestamp {1} '{2}'",
    zoned="{0} {1} TIMESTAMPTZ '{2}+00'",
    digits=6,
    fails="({0}) IS NOT TRUE",
    long_list="{1}",
    greatest="GREATEST",
    hides_helpers=False,
    step="MATERIALIZED ({0})",
    closing="SELECT t.* FROM (\n{0}\n) AS t, LATERAL (SELECT {1}) AS named_once",  # a repeated name is an error
    deepest=3000,
    most_columns=1664,
)
_MYSQL = Dialect(
    title="MySQL and MariaDB",
    mark="`",
    spell=lambda name: re.sub("[\U00010000-\U0010ffff]", "_", name)[:64].strip(),
    fold=lambda name: "".join(letter.lower()[0] for letter in name),
    quote=_mysql_text,
    double="{0}",
    booleans=("FALSE", "TRUE"),
    number="({0} + 0e0)",
    known="{0}",
    flag="{0}",
    text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",  # even a _bin collation ignores trailing spaces
    padded="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
    instant="CAST({0} AS DATETIME(6)) {1} TIMESTAMP '{2}'",
    zoned=None,
    digits=6,
    fails="({0}) IS NOT TRUE",
    long_list="{1}",
    greatest="GREATEST",
    hides_helpers=False,
    step="({0} LIMIT 18446744073709551615)",
    closing="SELECT * FROM (\n{0}\n) AS t",  # a repeated name is an error
    deepest=500,
    most_columns=4096,
)
DIALECTS = {
    None: _SQLITE_AND_DUCKDB,
    "sqlite": _SQLITE_AND_DUCKDB._replace(title="SQLite", greatest="MAX"),
    "duckdb": _SQLITE_AND_DUCKDB._replace(title="DuckDB", greatest="GREATEST", hides_helpers=True),
    "postgres": _POSTGRES,
    "mysql": _MYSQL,
}
