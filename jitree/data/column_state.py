"""The stored form of a `Column`, and the checks that one from a file must pass."""

from collections.abc import Hashable
from dataclasses import asdict, replace
from typing import Any, get_args

import pandas as pd

from jitree.data.column import INT64_LIMIT, Column, Kind
from jitree.data.lexicon import Lexicon
from jitree.data.limits import MAX_CATEGORIES
from jitree.data.spelt_dates import DateSpelling
from jitree.data.spelt_numbers import NumberSpelling
from jitree.data.text_column import TextColumn
from jitree.data.values import distinct_from_plain, from_plain, is_missing, to_plain

_SPELLINGS: dict[str, Any] = {"number": NumberSpelling, "datetime": DateSpelling}


def column_to_state(column: Column) -> dict[str, Any]:
    """Return everything but the name, as arrays and data that JSON can hold."""
    state = {
        "kind": column.kind,
        "categories": list(map(to_plain, column.categories)),
        "zone": column.zone,
        "origin": column.origin,
    }
    optional = {
        "clock": column.clock,
        "loose": column.is_loose,
        "text": column.is_text,
        "spelling": column.spelling and asdict(column.spelling),
        "variants": list(map(list, column.variants)),
        "calendar": column.has_calendar,
        "open": column.is_open,
        "forgotten": column.is_forgotten,
        "reason": column.reason,
        "lexicon": isinstance(column, TextColumn) and column.lexicon and column.lexicon.to_state(),
    }
    if column.unseen_code is not None:
        state["unseen_code"] = column.unseen_code
    return state | {key: value for key, value in optional.items() if value}


def _has_sound_unseen_code(column: Column) -> bool:
    code = column.unseen_code
    return code is None or (column.is_coded and type(code) is int and 0 <= code <= len(column.categories))


def column_from_state(name: Hashable, state: dict[str, Any]) -> Column:
    """Invert `column_to_state`. A damaged state raises one of the exceptions in `values.DAMAGE`."""
    categories = distinct_from_plain(state["categories"])
    zone = from_plain(state["zone"])
    column = Column(name, state["kind"], categories, zone, state["origin"], state.get("clock", False))
    if column.kind == "text":
        column = TextColumn(
            name, lexicon=None if state.get("forgotten") is True else Lexicon.from_state(state["lexicon"])
        )
    column = replace(
        column,
        is_loose=state.get("loose") is True,
        is_text=state.get("text") is True,
        spelling=_SPELLINGS[column.kind](**state["spelling"]) if "spelling" in state else None,
        variants=tuple((str(text), code) for text, code in state.get("variants", ())),
        unseen_code=state.get("unseen_code"),
        has_calendar=state.get("calendar") is True,
        is_open=state.get("open") is True,
        is_forgotten=state.get("forgotten") is True,
        reason=str(state.get("reason", "")),
    )
    if (
        not all(type(code) is int and 0 <= code < len(categories) for _, code in column.variants)
        or not _has_sound_unseen_code(column)
        or not (column.spelling is None or column.spelling.is_sound)
        or (column.is_loose and column.kind in _SPELLINGS and column.spelling is None)
        or column.kind not in get_args(Kind)
        or len(column.categories) > (MAX_CATEGORIES if column.is_coded else 0)
        or any(map(is_missing, column.categories))
        or not (column.zone is None or (column.kind == "datetime" and isinstance(column.zone, str)))
        or not (column.clock is False or (column.kind == "duration" and column.clock is True))
        or type(column.origin) is not int
        or abs(column.origin) >= INT64_LIMIT
    ):
        raise ValueError(f"column {name!r} contradicts itself")
    pd.Timestamp(0, tz=column.zone)  # This raises if the zone is unknown.
    return column
