"""Matches text loosely, and recognises text that stands for a missing value.

To match *loosely* is to ignore outer spaces, Unicode form and letter case. A *fold* is a function that removes such
differences, and the *spellings* of a category are the texts that stand for it, such as "Paris" and "paris ".
"""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Generic, TypeVar

Found = TypeVar("Found")

_INVISIBLE = re.compile("[\u200b\u2060\ufeff]")  # zero-width spaces, and the byte-order mark
_ALLELES = re.compile(r"(([a-z])\2)+")  # AA, Aa and aa, or AaBb: in genetics, the case is the meaning

# These mean "missing" even among words. "None", "NA" and "-" do not: they are often real categories.
# Those that start with "#" are a spreadsheet's errors.
BLANKS = frozenset(
    "|?|??|???|n/a|n.a.|<na>|null|\\n"  # noqa: SIM905
    "|#n/a|#div/0!|#value!|#ref!|#name?|#num!|#null!|#nv|#wert!|#valeur!".split("|")
)
OVERFLOW = "###"  # A spreadsheet shows this, or more of the same, in a cell that is too narrow. It is a blank too.
# Among numbers or dates, so do these, and any text that has no letter or digit.
PLACEHOLDERS = frozenset(
    "na|n.a|n/d|nan|nat|none|nil|missing|unknown|not available|not applicable|no data|tbd|k.a.|无|缺失|未知"  # noqa: SIM905
    "|0000-00-00|0000-00-00 00:00:00".split("|")
)


def trimmed(text: str) -> str:
    """Return the text in one Unicode form (NFKC), without outer spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return text.strip()


def folded(text: str) -> str:
    """Return the trimmed text without letter case."""
    return trimmed(text).lower() if text.isascii() else trimmed("".join(map(_without_case, text)))


@lru_cache(maxsize=4096)
def _without_case(character: str) -> str:
    """Return one character without case. Its neighbours have no say, so an export can fold text with a table."""
    return unicodedata.normalize("NFKC", character).casefold()


FOLDS: tuple[Callable[[str], str], ...] = (trimmed, folded)  # from the finer to the coarser


def is_blank(value: Any) -> bool:
    """Return whether a value is text that stands for a missing one in any column."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return isinstance(value, str) and _is_blank_key(folded(value))


def _is_blank_key(key: str) -> bool:
    return key in BLANKS or (key.startswith(OVERFLOW) and not key.strip(OVERFLOW))


def is_placeholder(text: str) -> bool:
    """Return whether text stands for a missing value in a column of numbers or dates."""
    key = folded(text)
    return _is_blank_key(key) or key in PLACEHOLDERS or not any(map(str.isalnum, key))


class LooseIndex(Generic[Found]):
    """A lookup of text by its trimmed form, and then its folded form. A form that two entries share finds neither."""

    def __init__(self, entries: Iterable[tuple[Hashable, Found]]) -> None:
        texts = [(text, found) for text, found in entries if isinstance(text, str)]
        self._tables: list[dict[str, Found | None]] = []
        for fold in FOLDS:
            table: dict[str, Found | None] = {}
            for text, found in texts:
                key = fold(text)
                table[key] = found if table.get(key, found) == found else None
            self._tables.append(table)

    def find(self, text: Any) -> Found | None:
        if isinstance(text, str):
            for fold, table in zip(FOLDS, self._tables, strict=True):
                key = fold(text)
                if key in table:
                    return table[key]
        return None

    def coarsest_fold(self, text: str) -> Callable[[str], str] | None:
        """Return the coarsest fold under which this entry is alone, or None if it can be found only as it is."""
        for fold, table in zip(FOLDS[::-1], self._tables[::-1], strict=True):
            if table[fold(text)] is not None:
                return fold
        return None


def _groups_that_fold_alike(values: Iterable[Any], fold: Callable[[str], str]) -> Iterator[list[str]]:
    """Return the groups of two or more texts that fold alike."""
    groups: dict[str, list[str]] = {}
    for value in values:
        if isinstance(value, str):
            groups.setdefault(fold(value), []).append(value)
    return (group for group in groups.values() if len(group) > 1)


def usual_spellings(counts: Mapping[Any, int], differ: Callable[[list[list[str]], int], bool]) -> dict[str, str]:
    """Map each text that is another's variant to the commonest spelling of the two. `counts` has each value's rows.

    `differ(candidates, n_tests)` says whether the training table shows that the candidates mean different things. Each
    candidate lists the spellings that have been merged into it already.
    """
    texts = [value for value in counts if isinstance(value, str)]
    if len(set(map(folded, texts))) == len(texts):
        return {}
    spellings = {text: [text] for text in texts}  # keyed by the commonest spelling
    for fold in FOLDS:
        groups = list(_groups_that_fold_alike(spellings, fold))
        for group in groups:
            are_alleles = fold is folded and _ALLELES.fullmatch(fold(group[0]))
            if are_alleles or differ([spellings[text] for text in group], len(groups)):
                continue
            merged = [spelling for text in group for spelling in spellings.pop(text)]
            # On a tie, prefer the shortest, which has no stray spaces.
            spellings[min(merged, key=lambda text: (-counts[text], len(text), text))] = merged
    return {text: usual for usual, texts in spellings.items() for text in texts if text != usual}
