"""The tokenizer, which finds the words in UTF-8 text and gives each a 64-bit hash.

Every code point has one of the classes below. The text must be valid UTF-8, and without letter case, but for ASCII.
It must be readable for PADDING bytes past its end.
"""

from jitree.kernels.random import STEP, scramble
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import bits, load
from jitree.kernels.runtime.spans import I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import choose, lowest_bit
from jitree.kernels.table.bytes import word_at

BREAK = 0  # punctuation, across which words do not pair up
SPACE = 1  # a space or a hyphen
LETTER = 2  # a letter, a digit or an accent
ALONE = 3  # a word by itself: a character of a script that has no spaces, or a symbol such as an emoji

BATCH = 128  # words
PADDING = 16  # bytes, which are one SIMD vector

_APOSTROPHE = ord("'")
NO_KEY = 0

_LETTER_A = ord("a")
_DIGIT_0 = ord("0")
_ASCII_END = 0x80
_LOWER_CASE_BIT = 0x20  # It is already set in the ASCII digits and the apostrophe.
_LOWER_CASE_BITS = 0x2020202020202020  # the same, in each of eight bytes


class Utf8Texts(Struct):
    utf8: U8
    offsets: I64  # A text is utf8[offsets[text] : offsets[text + 1]].
    classes: U8  # for each code point


class WordBatch(Struct):
    """A batch of one text's words. Looking up many at a time lets their cache misses overlap."""

    position: int  # where the next batch starts
    last_key: int  # that of the word before it, or NO_KEY
    starts: I64 = scratch_field("batch")
    ends: I64 = scratch_field("batch")
    keys: I64 = scratch_field(2, "batch")  # each word's hash, and then that of its pair with the last word, or NO_KEY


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
def _mixed(key: int, value: int) -> int:
    """Return the hash of a sequence, given that of all but its last value. Every bit of both moves every bit of it."""
    return scramble(key + value + STEP)


@inline
def _start_of_word(utf8: U8, classes: U8, position: int, end: int) -> tuple[int, bool]:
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
def _after_ascii_letters(utf8: U8, start: int) -> int:
    """Return the end of the ASCII letters and digits from here on, within one vector. This is branch-free."""
    vector = load(utf8, start, PADDING)
    # The lanes are unsigned, so a byte below the range wraps round to a large one.
    is_letter = (vector | _LOWER_CASE_BIT) - _LETTER_A < 26
    is_digit = vector - _DIGIT_0 < 10
    return start + lowest_bit(~bits(is_letter | is_digit))


@inline
def _end_of_word(utf8: U8, classes: U8, start: int, end: int) -> int:
    """Return the position after the word that starts here. "don't" is one word."""
    code_point, position = _character_at(utf8, start)
    if classes[code_point] == ALONE:
        return position
    position = min(_after_ascii_letters(utf8, start), end)
    while position < end:
        code_point, after = _character_at(utf8, position)
        if classes[code_point] != LETTER and not _is_inner_apostrophe(utf8, classes, code_point, after, end):
            break
        position = after
    return position


@inline
def hash_word(utf8: U8, classes: U8, start: int, end: int) -> tuple[int, int]:
    """Return the hash of the word that starts here, and the position after it."""
    word_end = _end_of_word(utf8, classes, start, end)
    key = 0
    position = start
    while True:
        eight = word_at(utf8, position)
        eight |= (~eight >> 2) & _LOWER_CASE_BITS  # Only an ASCII byte has a clear top bit, which becomes this one.
        n_left = word_end - position
        if n_left <= 8:
            return _mixed(key, eight << 8 * (8 - n_left)), word_end  # The shift drops the bytes after the word.
        key = _mixed(key, eight)
        position += 8


@inline
def pair_key(first: int, second: int) -> int:
    return _mixed(3 * first, second)  # The factor tells the two orders apart.


def empty_words() -> WordBatch:
    return WordBatch.with_scratch({"batch": BATCH})


@inline
def open_text(words: WordBatch, texts: Utf8Texts, text: int) -> None:
    words.position = texts.offsets[text]
    words.last_key = NO_KEY


@inline
def next_words(words: WordBatch, texts: Utf8Texts, text: int) -> int:
    """Fill the batch with the text's next words. Return their number."""
    utf8 = texts.utf8
    classes = texts.classes
    end = texts.offsets[text + 1]
    keys = words.keys
    position = words.position
    last_key = words.last_key
    n_words = 0
    while n_words < BATCH:
        start, only_spaces = _start_of_word(utf8, classes, position, end)
        if start == end:
            position = end
            break
        key, position = hash_word(utf8, classes, start, end)
        words.starts[n_words] = start
        words.ends[n_words] = position
        keys[2 * n_words] = key
        keys[2 * n_words + 1] = choose(only_spaces & (last_key != NO_KEY), pair_key(last_key, key), NO_KEY)
        last_key = key
        n_words += 1
    words.position = position
    words.last_key = last_key
    return n_words
