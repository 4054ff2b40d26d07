"""All that differs between the SQL engines, as one record for each dialect."""

import math
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from jitree.export.sql import date_dialects
from jitree.export.sql.date_dialects import DateSyntax, ZoneSyntax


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

    # Reading a cell as a value that compares as it does in Python, whatever the column's type and collation.
    as_number: str
    nan_to_null: str  # DuckDB and PostgreSQL rank NaN above every number, but it must count as missing.
    boolean_as_integer: str
    as_text: str
    as_padded_text: str  # It replaces `as_text` where some category ends in a space.
    date_test: str  # It compares the cell with the date `{2}`, by the operator `{1}`.
    second_digits: int  # How many decimals of a second the engine keeps.
    dates: DateSyntax
    zones: ZoneSyntax | None  # None if the engine has no dates with a time zone.

    # Reading text whatever its case and outer spaces.
    spaces_literal: Callable[[str], str]  # It writes a set of characters as `trim` takes it.
    trim: str  # The cell `{0}` as text, without the characters `{1}` at its ends.
    lower: str  # It must lower the letters of ASCII, in any locale, and may lower others.
    side_table: Callable[[dict[str, str]], str]  # It joins the one-row table `c`, given its names by their expressions.
    side_value: str | None  # It reads the text `{0}` from `c`. None if `c` cannot refer to the table's row.

    # Expressions and queries.
    is_not_true: str  # It is true where the condition `{0}` is false or NULL.
    long_list: str  # It wraps `{1}`, which tests the cell `{0}` against a long IN list.
    greatest: str | None  # The function that gives the largest of its arguments, if there is one.
    hides_helpers: bool  # Whether `* EXCLUDE` can leave helper columns out of the result.
    step: str  # It makes the engine evaluate the query `{0}` once, and not again at each mention of its columns.
    closing: str  # It wraps the query `{0}`, so that its added columns `{1}` cannot silently repeat a table's name.

    # Limits, under the engines' default settings.
    max_nesting: int  # How deep operators may nest, leaving room for a tree's CASEs. A sum is as deep as it is long.
    max_columns: int
    max_cases_around_dates: float = math.inf  # How deep a tree's CASEs may nest, if it has features of dates.


def _standard_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _postgres_text(text: str) -> str:
    """Write backslashes in an E string, where their meaning does not depend on `standard_conforming_strings`."""
    return "E" + _standard_text(text.replace("\\", "\\\\")) if "\\" in text else _standard_text(text)


def _mysql_text(text: str) -> str:
    """Write all but plain ASCII as bytes, which depend neither on `sql_mode` nor on the connection's character set."""
    is_plain = text and text.isascii() and text.isprintable() and "\\" not in text
    return _standard_text(text) if is_plain else f"CONVERT(X'{text.encode().hex()}' USING utf8mb4)"


def _sqlite_characters(characters: str) -> str:
    return f"CHAR({', '.join(str(ord(each)) for each in characters)})"


def _duckdb_characters(characters: str) -> str:
    return " || ".join(f"CHR({ord(each)})" for each in characters)


def _postgres_escapes(characters: str) -> str:
    """Write a set of spaces, without those that NORMALIZE turns into others."""
    kept = (each for each in characters if unicodedata.is_normalized("NFKC", each))
    return "E'" + "".join(f"\\u{ord(each):04x}" for each in kept) + "'"


def _mysql_outer_pattern(characters: str) -> str:
    """Write a regular expression for these characters at either end, since TRIM takes only one."""
    return _mysql_text(f"\\A[{characters}]+|[{characters}]+\\z")


def _items(names: dict[str, str]) -> str:
    return ",\n  ".join(f"{expression} AS {name}" for expression, name in names.items())


def _mysql_side_table(names: dict[str, str]) -> str:
    """MariaDB has no LATERAL, but JSON_TABLE can refer to the row before it."""
    columns = (f"{name} LONGTEXT CHARACTER SET utf8mb4 PATH '$[{place}]'" for place, name in enumerate(names.values()))
    separator = ",\n  "
    return (
        f", JSON_TABLE(JSON_ARRAY(\n  {separator.join(names)}\n), '$' COLUMNS (\n  {separator.join(columns)}\n)) AS c"
    )


_SQLITE_AND_DUCKDB = Dialect(
    title="SQLite and DuckDB",
    name_quote='"',
    kept_name=str,
    fold_case=lambda name: name.encode().lower().decode(),  # These engines fold only ASCII letters.
    text_literal=_standard_text,
    double_literal="{0}",
    booleans=("CAST(0 AS BOOLEAN)", "CAST(1 AS BOOLEAN)"),  # SQLite may read TRUE as a column's name.
    as_number="CAST({0} AS DOUBLE)",
    nan_to_null="NULLIF({0}, 'NaN')",
    boolean_as_integer="{0}",
    as_text='CAST({0} AS TEXT) COLLATE "binary"',
    as_padded_text='CAST({0} AS TEXT) COLLATE "binary"',
    # Dates are compared as text. SQLite has no date type, and DuckDB would round the literal to the column's unit.
    date_test="REPLACE(CAST({0} AS TEXT), 'T', ' ') {1} '{2}'",
    second_digits=9,
    dates=date_dialects.SQLITE_AND_DUCKDB_DATES,
    zones=None,
    spaces_literal=_standard_text,  # The two engines have no escape, or function of a code point, in common.
    trim='TRIM(CAST({0} AS TEXT) COLLATE "binary", {1})',
    lower="LOWER({0})",
    side_table=lambda names: f", (SELECT {_items(names)}) AS c",
    side_value=None,  # SQLite has no LATERAL, and DuckDB's reorders the rows.
    is_not_true="NOT COALESCE({0}, 1 = 0)",
    # DuckDB would turn a bare long list into a join, which reorders the rows.
    long_list="CASE WHEN {0} IS NOT NULL THEN {1} END",
    greatest=None,
    hides_helpers=False,
    step="MATERIALIZED ({0})",
    closing="SELECT * FROM (\n{0}\n) AS t",  # Both engines add a number to a name that a subquery repeats.
    max_nesting=950,
    max_columns=2000,
    max_cases_around_dates=4,  # Before 3.46, SQLite's parser has a stack of 100 tokens, and a date's parts take many.
)
_POSTGRES = Dialect(
    title="PostgreSQL",
    name_quote='"',
    kept_name=lambda name: name.encode()[:63].decode(errors="ignore"),
    fold_case=str,
    text_literal=_postgres_text,
    double_literal="{0}::float8",
    booleans=("FALSE", "TRUE"),
    as_number="{0}::float8",
    nan_to_null="NULLIF({0}, 'NaN')",
    boolean_as_integer="{0}::integer",
    as_text='{0}::text COLLATE "C"',
    # A cast would strip the spaces with which a char(n) column reaches Python.
    as_padded_text='CASE WHEN {0} IS NOT NULL THEN CONCAT({0}) END COLLATE "C"',
    date_test="{0}::timestamp {1} '{2}'",
    second_digits=6,
    dates=date_dialects.POSTGRES_DATES,
    zones=date_dialects.POSTGRES_ZONES,
    spaces_literal=_postgres_escapes,
    trim='BTRIM(NORMALIZE({0}::text COLLATE "C", NFKC), {1})',
    lower='LOWER({0} COLLATE "C")',
    # An OFFSET keeps a subquery from being merged into the outer query.
    side_table=lambda names: f", LATERAL (SELECT\n  {_items(names)}\nOFFSET 0) AS c",
    side_value="{0}",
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
    text_literal=_mysql_text,
    double_literal="{0}",
    booleans=("FALSE", "TRUE"),
    as_number="({0} + 0e0)",
    nan_to_null="{0}",
    boolean_as_integer="{0}",
    as_text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",  # Even a _bin collation ignores trailing spaces.
    as_padded_text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
    date_test="CAST({0} AS DATETIME(6)) {1} TIMESTAMP '{2}'",
    second_digits=6,
    dates=date_dialects.MYSQL_DATES,
    zones=None,
    spaces_literal=_mysql_outer_pattern,
    trim="REGEXP_REPLACE(CONVERT({0} USING utf8mb4), {1}, '')",
    lower="LOWER({0})",
    side_table=_mysql_side_table,
    side_value="CAST({0} AS BINARY)",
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
        spaces_literal=_sqlite_characters,
        dates=date_dialects.SQLITE_DATES,
        max_cases_around_dates=5,
    ),
    "duckdb": _SQLITE_AND_DUCKDB._replace(
        title="DuckDB",
        greatest="GREATEST",
        hides_helpers=True,
        spaces_literal=_duckdb_characters,
        # Its TRIM of a set of characters is slow, so text that starts and ends in visible ASCII is spared it.
        trim="(CASE WHEN {0}::TEXT GLOB '[#-~]*[#-~]' THEN {0}::TEXT ELSE TRIM({0}::TEXT, {1}) END) COLLATE \"binary\"",
        dates=date_dialects.DUCKDB_DATES,
        zones=date_dialects.DUCKDB_ZONES,
        max_cases_around_dates=math.inf,
    ),
    "postgres": _POSTGRES,
    "mysql": _MYSQL,
}
