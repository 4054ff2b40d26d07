"""The different texts of one column of one table, in the form that the tokenizer reads."""

import re
import sys
import unicodedata
from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np

from jitree._cached import cached_property
from jitree.data.folding import is_blank
from jitree.data.values import is_missing
from jitree.kernels.text.words import ALONE, BREAK, LETTER, PADDING, SPACE, Utf8Texts

MAX_CHARACTERS = 10_000_000  # in one cell
SPARE_BYTES = bytes(PADDING)

# The blocks of the scripts that put no spaces between words. Korean has spaces, but joins its particles to the words.
_UNSPACED = (
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x1000, 0x109F),  # Burmese
    (0x1780, 0x17FF),  # Khmer
    (0x3040, 0x30FF),  # Japanese kana
    (0x3400, 0x9FFF),  # Chinese characters
    (0xAC00, 0xD7AF),  # Korean syllables
)
UNSPACED_CHARACTER = re.compile("|".join(f"[{chr(first)}-{chr(last)}]" for first, last in _UNSPACED))
_RARE_CHINESE = slice(0x20000, 0x40000)  # The later planes have no other words.
_CLASS_OF_CATEGORY = {"L": LETTER, "M": LETTER, "N": LETTER, "Z": SPACE}  # by the first letter of Unicode's category
_VARIATION_SELECTORS = slice(0xFE00, 0xFE10)  # They only choose how an emoji is drawn.

_LONGEST_BLANK = 10  # Longer text is not looked up among the placeholders.
# Unicode normalisation sorts a run of accents in quadratic time, so long text is folded in pieces that end at a space.
_LONGEST_PIECE = 1000
_PIECE = re.compile(rf"(?s).{{1,{_LONGEST_PIECE}}}(?:\s|\Z)|.{{{_LONGEST_PIECE}}}")


@cache
def character_classes() -> np.ndarray:
    """Return the tokenizer's class for each code point."""
    classes = np.full(sys.maxunicode + 1, BREAK, np.uint8)
    categories = map(unicodedata.category, map(chr, range(_RARE_CHINESE.start)))
    classes[: _RARE_CHINESE.start] = [
        ALONE if category == "So" else _CLASS_OF_CATEGORY.get(category[0], BREAK) for category in categories
    ]
    for first, last in _UNSPACED:
        block = classes[first : last + 1]
        block[block == LETTER] = ALONE
    classes[_RARE_CHINESE] = ALONE
    classes[_VARIATION_SELECTORS] = SPACE
    classes[[ord(character) for character in "\t\n\r-_\N{ZERO WIDTH SPACE}"]] = SPACE
    return classes


def is_alone(character: str) -> bool:
    """Return whether a character is a word by itself."""
    return bool(character_classes()[ord(character)] == ALONE)


def refuse_too_long(name: Hashable, n_characters: int) -> None:
    if n_characters > MAX_CHARACTERS:
        raise ValueError(
            f"Column {name!r} has a text of {n_characters:,} characters; the limit is {MAX_CHARACTERS:,}. Shorten it."
        )


def as_text(value: Any) -> str:
    """Return a cell of a text column as text. A reader may have made a number of it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if is_missing(value) else str(value).removesuffix(".0")


def utf8_of(text: str) -> bytes:
    """Return text as the tokenizer takes it. A placeholder such as "N/A" is empty."""
    if len(text) <= _LONGEST_BLANK and is_blank(text):
        return b""
    if text.isascii():
        return text.encode()
    pieces = [text] if len(text) <= _LONGEST_PIECE else _PIECE.findall(text)
    normal = "".join([unicodedata.normalize("NFKC", piece) for piece in pieces])
    return normal.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").encode(errors="replace")


def joined(encoded: list[bytes]) -> Utf8Texts:
    """Return texts in UTF-8 as a kernel's struct."""
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    return Utf8Texts(
        utf8=np.frombuffer(b"".join([*encoded, SPARE_BYTES]), np.uint8), offsets=offsets, classes=character_classes()
    )


def _joined_from_arrow(name: Hashable, array: Any) -> Utf8Texts:
    """Do as `joined`, for Arrow's strings and an empty one. Python sees only those that `utf8_of` would change."""
    import pyarrow as pa
    import pyarrow.compute as pc

    array = pa.concat_arrays([array.cast(pa.large_string()), pa.array([""], pa.large_string())])
    sizes = pc.binary_length(array).to_numpy()
    is_ascii = pc.string_is_ascii(array).to_numpy(zero_copy_only=False)
    is_special = ~is_ascii | (sizes <= _LONGEST_BLANK) | (sizes > MAX_CHARACTERS)
    replacements = pa.array(_encoded(name, array.filter(is_special).to_pylist()), pa.large_binary())
    _, offsets, utf8 = pc.replace_with_mask(array.cast(pa.large_binary()), is_special, replacements).buffers()
    return Utf8Texts(
        utf8=np.frombuffer(b"".join([utf8, SPARE_BYTES]), np.uint8),
        offsets=np.frombuffer(offsets, np.int64, len(array) + 1),
        classes=character_classes(),
    )


def _encoded(name: Hashable, values: list[Any]) -> list[bytes]:
    texts = values if set(map(type, values)) <= {str} else list(map(as_text, values))
    refuse_too_long(name, max(map(len, texts), default=0))
    return list(map(utf8_of, texts))


class TextValues:
    """A column's different values, as a list or an Arrow array. A row's *code* is its value's position among them."""

    def __init__(self, name: Hashable, values: Any) -> None:
        self.name = name
        self.values = values

    def __reduce__(self) -> tuple[Any, ...]:
        return TextValues, (self.name, self.listed)

    @cached_property
    def listed(self) -> list[Any]:
        return self.values if isinstance(self.values, list) else self.values.to_pylist()

    @cached_property
    def utf8(self) -> Utf8Texts:
        """The texts, and then an empty one, which stands for a missing value."""
        if isinstance(self.values, list):
            return joined([*_encoded(self.name, self.values), b""])
        return _joined_from_arrow(self.name, self.values)

    @property
    def is_empty(self) -> np.ndarray:
        """For each code, whether its value is empty, missing or a placeholder."""
        return np.diff(self.utf8.offsets) == 0

    def codes_of(self, values: Any) -> np.ndarray:
        """Return the codes of some of the values. A missing one gets that of the empty text."""
        if values is self.values:
            return np.arange(len(values))
        values = TextValues(self.name, values).listed
        code_of = {value: code for code, value in enumerate(self.listed)}
        return np.array([len(self.values) if is_missing(value) else code_of[value] for value in values], np.intp)

    def positions(self, encoded: np.ndarray) -> np.ndarray:
        """Return the position in `utf8` of each row's text, given the rows' codes, which are NaN if missing."""
        return np.fmin(encoded, len(self.values)).astype(np.intp)
