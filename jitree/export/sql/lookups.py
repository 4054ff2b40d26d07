"""Writes a dictionary from text or numbers to whole numbers, in which the engine need not try every key."""

from collections.abc import Mapping
from typing import Any

from jitree.export.sql.dialects import Dialect
from jitree.export.sql.layers import Layers
from jitree.export.sql.words import literals

_MOST_IN_TURN = 32  # Up to this many keys are simply compared with the value, one after another.


def lookup(value: str, results: Mapping[Any, int], dialect: Dialect, layers: Layers, when: str = "") -> str:
    """Return an expression for the result whose key equals the value. It is NULL if there is none.

    `when` is a condition that the caller has tested, if without it the value could raise an error.
    """
    keys = sorted(results)
    entries = list(zip(literals(keys, "the categories", dialect), map(results.__getitem__, keys), strict=True))
    if len(entries) <= _MOST_IN_TURN or not dialect.indexes_tables:
        return _binary_search(value, entries)
    rows = ", ".join(f"({key}, {result})" for key, result in entries)
    table = layers.table("cell, result", f"MATERIALIZED (VALUES {rows})")
    # DuckDB runs a subquery even where a CASE does not need it. And SQLite uses no index for a value with an affinity.
    guarded = f"CASE WHEN {when or '1 = 1'} THEN {value} END"
    return f"(SELECT d.result FROM {table} AS d WHERE d.cell = {guarded})"


def _binary_search(value: str, entries: list[tuple[str, int]]) -> str:
    """Return nested CASEs. Python sorts text by its code points, which is how the engines sort bytes of UTF-8."""
    if len(entries) <= _MOST_IN_TURN:
        return f"CASE {value} {' '.join(f'WHEN {key} THEN {result}' for key, result in entries)} END"
    middle = len(entries) // 2
    low = _binary_search(value, entries[:middle])
    high = _binary_search(value, entries[middle:])
    return f"CASE WHEN {value} < {entries[middle][0]} THEN {low}\n    ELSE {high} END"
