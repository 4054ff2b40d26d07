"""How each SQL engine reads a cell that holds text. Most fields are templates for `str.format`.

None of them depends on the column's collation, or on the session's locale.
"""

from collections.abc import Callable
from typing import NamedTuple

# Regular expressions that three engines read alike.
_NUMBER = "^[[:space:]]*[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?[[:space:]]*$"
_ISO_DATE = "^[0-9]{{4}}-[0-9][0-9]-[0-9][0-9]([T ][0-9][0-9]:[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?)?$"
ISO_WITH_ZONE = _ISO_DATE.removesuffix("?$") + " ?(Z|[-+][0-9][0-9](:?[0-5][0-9])?)$"


class TextSyntax(NamedTuple):
    """The functions of text. In the first four, `{0}` is a cell of any type."""

    is_number: str  # Whether it has a type of numbers or booleans.
    is_date: str  # Whether it has a type of dates or timestamps.
    exact: str  # The cell as text that compares as it does in Python.
    exact_padded: str  # It replaces `exact` where some category ends in a space.

    trim: Callable[[str, str], str]  # It writes a cell as text, without any of these characters at its ends.
    is_plain_number: str  # Whether the cell `{0}` is such text as "-12.5" or "1e-3".
    has_iso_shape: str  # Whether the text `{0}` is such as "2024-03-05", perhaps with a time to the minute or finer.

    # It writes each character of the text `{text}` as its image. The one that is nth in `{characters}` has the nth
    # piece of `{images}`, and any other has piece 0. A piece is `{width}` long, and is filled up with `{filler}`.
    spell: str
    let: str  # It is the expression `{1}`, in which `bound` stands for the text `{0}`.
    bound: str
    fail: str  # It stops the query with the message `{0}`, about the cell `{1}`. Its type is a number's.


def standard_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def postgres_literal(text: str) -> str:
    """Write backslashes in an E string, where their meaning does not depend on `standard_conforming_strings`."""
    return "E" + standard_literal(text.replace("\\", "\\\\")) if "\\" in text else standard_literal(text)


def mysql_literal(text: str) -> str:
    """Write all but plain ASCII as bytes, which depend neither on `sql_mode` nor on the connection's character set."""
    is_plain = text and text.isascii() and text.isprintable() and "\\" not in text
    return standard_literal(text) if is_plain else f"CONVERT(X'{text.encode().hex()}' USING utf8mb4)"


def _printable_and_others(characters: str) -> tuple[str, str]:
    """Return a literal of the printable characters, and the others, which an editor might change in a literal."""
    printable = "".join(filter(str.isprintable, characters))
    return standard_literal(printable), "".join(each for each in characters if each not in printable)


def _sqlite_trim(cell: str, characters: str) -> str:
    literal, others = _printable_and_others(characters)
    return f"TRIM({_AS_TEXT.format(cell)}, {literal} || CHAR({', '.join(str(ord(each)) for each in others)}))"


def _duckdb_trim(cell: str, characters: str) -> str:
    literal, others = _printable_and_others(characters)
    return f"TRIM({_AS_TEXT.format(cell)}, {literal} || DECODE(UNHEX('{others.encode().hex()}')))"


def _postgres_trim(cell: str, characters: str) -> str:
    """Write the ASCII punctuation by code point too, since a driver would take a % for a parameter."""
    escaped = (each if each.isalnum() else f"\\u{ord(each):04x}" for each in characters)
    return f"""BTRIM({cell}::text COLLATE "C", E'{"".join(escaped)}')"""


def _mysql_trim(cell: str, characters: str) -> str:
    """Write a regular expression, since TRIM takes only one character."""
    escaped = "".join(f"\\{each}" if each in "\\[]^-&:{}$" else each for each in characters)
    pattern = mysql_literal(f"\\A[{escaped}]+|[{escaped}]+\\z")
    return f"REGEXP_REPLACE(CONVERT({cell} USING utf8mb4) COLLATE utf8mb4_bin, {pattern}, '')"


_AS_TEXT = 'CAST({0} AS TEXT) COLLATE "binary"'
_FULL_TIME = "{0} || SUBSTR('0000-00-00 00:00:00.0', LENGTH({0}) + 1)"
_FULL_TIME_GLOB = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9][T ][0-9][0-9]:[0-5][0-9]:[0-5][0-9].[0-9]*"

SQLITE_AND_DUCKDB_TEXT = TextSyntax(
    is_number="SUBSTR(TYPEOF({0}), 1, 4) NOT IN ('text', 'VARC', 'ENUM')",
    is_date="SUBSTR(TYPEOF({0}), 1, 4) IN ('DATE', 'TIME')",
    exact=_AS_TEXT,
    exact_padded=_AS_TEXT,
    # The two engines have no escape, or function of a code point, in common.
    trim=lambda cell, characters: f"TRIM({_AS_TEXT.format(cell)}, {standard_literal(characters)})",
    # To compare text with a number, SQLite converts it only if it is well formed. DuckDB raises its own error if it
    # is not, so the placeholders are kept from that.
    is_plain_number=(
        "CASE WHEN TRIM(CAST({0} AS TEXT), '+-.0123456789Ee \t\r\n') = '' "
        "AND CAST({0} AS TEXT) GLOB '*[0-9]*' AND NOT CAST({0} AS TEXT) GLOB '*[0-9]-*' "
        "THEN CAST({0} AS TEXT) = CAST({0} AS DOUBLE) END"
    ),
    has_iso_shape=(
        f"({_FULL_TIME}) GLOB '{_FULL_TIME_GLOB}' AND (LENGTH({{0}}) IN (10, 16, 19) "
        "OR LENGTH({0}) > 20 AND RTRIM(SUBSTR({0}, 21), '0123456789') = '')"
    ),
    # SQLite's SUBSTR stops at a NUL, so text that has one is left out.
    spell=(
        "(WITH RECURSIVE w(rest, done) AS (SELECT {text}, '' WHERE INSTR(SUBSTR({cell}, 1), {cell}) = 1 UNION ALL "
        "SELECT SUBSTR(rest, 2), done || SUBSTR({images}, INSTR({characters}, SUBSTR(rest, 1, 1)) * {width} + 1, "
        "{width}) FROM w WHERE rest <> '') SELECT REPLACE(done, {filler}, '') FROM w WHERE rest = '')"
    ),
    let="(SELECT {1} FROM (SELECT {0} AS folded) AS w)",
    bound="w.folded",
    # Neither has a function that only raises, but both quote a JSON path that is not valid.
    fail="CAST(JSON_EXTRACT('{{}}', '$ ' || {0} || CAST({1} AS TEXT)) AS INTEGER)",
)
SQLITE_TEXT = SQLITE_AND_DUCKDB_TEXT._replace(
    is_number="TYPEOF({0}) <> 'text'",
    is_date="{0} IS NULL",
    trim=_sqlite_trim,
    is_plain_number="CAST({0} AS TEXT) = CAST({0} AS NUMERIC)",
)
DUCKDB_TEXT = SQLITE_AND_DUCKDB_TEXT._replace(
    trim=_duckdb_trim,
    is_plain_number=f"REGEXP_MATCHES({{0}}::TEXT, '{_NUMBER}')",
    has_iso_shape=f"REGEXP_MATCHES({{0}}, '{_ISO_DATE}')",
    spell=(
        "REPLACE(COALESCE(ARRAY_TO_STRING([SUBSTR({images}, INSTR({characters}, jitree_character) * {width} + 1, "
        "{width}) FOR jitree_character IN REGEXP_EXTRACT_ALL({text}, '(?s).')], ''), ''), {filler}, '')"
    ),
    let="[{1} FOR jitree_folded IN [{0}]][1]",
    bound="jitree_folded",
    fail="ERROR({0} || {1}::TEXT)",
)
POSTGRES_TEXT = TextSyntax(
    is_number="PG_TYPEOF({0}) = ANY ('{{float8,int8,int4,int2,float4,numeric,bool}}'::regtype[])",
    is_date="PG_TYPEOF({0}) = ANY ('{{timestamp,timestamptz,date}}'::regtype[])",
    exact='{0}::text COLLATE "C"',
    # A cast would strip the spaces with which a char(n) column reaches Python.
    exact_padded='CONCAT({0}) COLLATE "C"',
    trim=_postgres_trim,
    is_plain_number=f"""{{0}}::text COLLATE "C" ~ '{_NUMBER}'""",
    has_iso_shape=f"{{0}} ~ '{_ISO_DATE}'",
    spell=(
        "(SELECT REPLACE(COALESCE(STRING_AGG(SUBSTR({images}, STRPOS({characters}, w.c) * {width} + 1, {width}), '' "
        "ORDER BY w.n), ''), {filler}, '') FROM UNNEST(STRING_TO_ARRAY({text}, NULL)) WITH ORDINALITY AS w(c, n))"
    ),
    let="(SELECT {1} FROM (SELECT {0} AS folded OFFSET 0) AS w)",
    bound="w.folded",
    fail="({0} || {1}::text)::integer",  # The error quotes the text.
)
_AS_BYTES = "CAST(CONVERT({0} USING utf8mb4) AS BINARY)"  # Even a _bin collation ignores trailing spaces.
MYSQL_TEXT = TextSyntax(
    is_number="CHARSET({0}) = 'binary'",
    is_date="CHARSET({0}) = 'binary'",
    exact=_AS_BYTES,
    exact_padded=_AS_BYTES,
    trim=_mysql_trim,
    is_plain_number=f"CONVERT({{0}} USING utf8mb4) REGEXP '{_NUMBER}'",
    has_iso_shape=f"{{0}} REGEXP '{_ISO_DATE}'",
    # The JSON array gives a row for each character, and one more so that an empty text has a result.
    spell=(
        "(SELECT GROUP_CONCAT(IF(w.n > CHAR_LENGTH({text}), '', REPLACE(SUBSTR({images}, "
        "INSTR({characters}, SUBSTR({text}, w.n, 1)) * {width} + 1, {width}), {filler}, '')) "
        "ORDER BY w.n SEPARATOR '') FROM JSON_TABLE(CONCAT('[', REPEAT('0,', CHAR_LENGTH({cell})), '0]'), "
        "'$[*]' COLUMNS (n FOR ORDINALITY)) AS w)"
    ),
    let=(
        "(SELECT {1} FROM JSON_TABLE(JSON_ARRAY({0}), '$' "
        "COLUMNS (folded LONGTEXT CHARACTER SET utf8mb4 PATH '$[0]')) AS w)"
    ),
    bound="w.folded",
    fail="EXP(LENGTH(CONCAT({0}, {1})) + 710)",  # The error for an overflow quotes the start of the expression.
)
