"""The tokenizer, which finds the words in UTF-8 text and gives each a 64-bit hash.

Every code point has one of the classes below. The text must be valid UTF-8, and without letter case, but for ASCII.
"""

from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.spans import U8

BREAK = 0  # punctuation, across which words do not pair up
SPACE = 1  # a space or a hyphen
LETTER = 2  # a letter, a digit or an accent
ALONE = 3  # a word by itself: a character of a script that has no spaces, or a symbol such as an emoji

_APOSTROPHE = ord("'")
_ASCII_END = 0x80
_LOWER_CASE_BIT = 0x20  # It is already set in the ASCII digits and the apostrophe.
_MULTIPLIER = 0x9E3779B97F4A7C15 - 2**64  # 2**64 / the golden ratio, as an int64


@inline
def _character_at(utf8: U8, position: int) -> tuple[int, int]:
    """Return the code point that starts at this position, and the position after it."""
    first = utf8[position]
    if first < _ASCII_END:
        return first, position + 1
    n_bytes = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    code_point = first & (0x7F >> n_bytes)
    for offset in range(1, n_bytes):
        code_point = (code_point << 6) | (utf8[position + offset] & 0x3F)
    return code_point, position + n_bytes


@inline
def mixed(key: int, value: int) -> int:
    """Return the hash of a sequence, given that of all but its last value."""
    product = (key ^ value) * _MULTIPLIER
    return product ^ ((product >> 32) & 0xFFFFFFFF)


@inline
def start_of_word(utf8: U8, classes: U8, position: int, end: int) -> tuple[int, bool]:
    """Return where the next word starts, or `end` if there is none; and whether only spaces come before it."""
    only_spaces = True
    while position < end:
        code_point, after = _character_at(utf8, position)
        own_class = classes[code_point]
        if own_class >= LETTER:
            break
        only_spaces &= own_class == SPACE
        position = after
    return position, only_spaces


@inline
def _is_inner_apostrophe(utf8: U8, classes: U8, code_point: int, after: int, end: int) -> bool:
    return code_point == _APOSTROPHE and after < end and classes[_character_at(utf8, after)[0]] == LETTER


@inline
def hash_word(utf8: U8, classes: U8, start: int, end: int) -> tuple[int, int]:
    """Return the hash of the word that starts here, and the position after it. "don't" is one word."""
    code_point, position = _character_at(utf8, start)
    if classes[code_point] == ALONE:
        return mixed(0, code_point), position
    key = 0
    position = start
    while position < end:
        code_point, after = _character_at(utf8, position)
        if classes[code_point] != LETTER and not _is_inner_apostrophe(utf8, classes, code_point, after, end):
            break
        key = mixed(key, code_point | _LOWER_CASE_BIT if code_point < _ASCII_END else code_point)
        position = after
    return key, position
