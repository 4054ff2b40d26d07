"""Dictionary encoding of an Arrow string column: numbering its distinct texts with a hash table.

Texts are read in 8-byte words. A text's *signature* is its length and its first, middle and last words. Those cover the
whole of a text of up to 24 bytes, so such a text is hashed and compared with no loop for the CPU to mispredict.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.bytes import word_at

_WORD = 8  # bytes
_MAX_SHORT = 3 * _WORD  # the longest text that its signature identifies
_SIGNATURE = 4  # numbers in a signature
_BUCKET_BITS = 15
_N_BUCKETS = 1 << _BUCKET_BITS
MOST_TEXTS = _N_BUCKETS // 4  # The hash table stays at least three quarters empty.
_MULTIPLIER = 0x9E3779B97F4A7C15 - 2**64  # 2**64 / the golden ratio, as an int64, for multiplicative hashing


class Texts(Struct):
    data: U8  # It must be readable for one word past the last text.
    offsets: I64  # A row's text is data[offsets[row] : offsets[row + 1]].
    buckets: I32  # a hash table with linear probing, which holds code + 1, and 0 in an empty bucket
    signatures: I64  # (codes, _SIGNATURE)
    # The result.
    codes: I32  # for each row
    first_row: I64  # for each code
    n_texts: int  # -1 if there are more than MOST_TEXTS


@inline
def _three_words(data: U8, start: int, length: int) -> tuple[int, int, int]:
    """Return a text's first, middle and last words, which may overlap. Bytes past its end are masked to zero."""
    last_offset = max(length - _WORD, 0)
    half_of_bits = 4 * min(length, _WORD)
    mask = ~(-1 << half_of_bits << half_of_bits)  # It takes two shifts, because one shift by 64 is undefined.
    first = word_at(data, start) & mask
    middle = word_at(data, start + (last_offset >> 1)) & mask
    last = word_at(data, start + last_offset) & mask
    return first, middle, last


@inline
def _hash(data: U8, start: int, length: int, first: int, middle: int, last: int) -> int:
    """Return a number whose low `_BUCKET_BITS` are the text's first bucket."""
    mixed = ((first * _MULTIPLIER + middle) * _MULTIPLIER + last + length) * _MULTIPLIER
    if length > _MAX_SHORT:
        for offset in range(_WORD, length - _WORD, _WORD):
            mixed = (mixed ^ (mixed >> 32) ^ word_at(data, start + offset)) * _MULTIPLIER
    return ((mixed ^ (mixed >> 32)) * _MULTIPLIER) >> (64 - _BUCKET_BITS)


@inline
def _same_interior(data: U8, one: int, other: int, length: int) -> bool:
    """Return whether the texts of this length that start at `one` and `other` agree between their outer words."""
    offset = _WORD
    while offset < length - _WORD and word_at(data, one + offset) == word_at(data, other + offset):
        offset += _WORD
    return offset >= length - _WORD


@inline
def _add_text(texts: Texts, row: int, length: int, first: int, middle: int, last: int) -> int:
    """Give the next code to this row's text, and return it."""
    code = texts.n_texts
    signature = texts.signatures[_SIGNATURE * code :]
    signature[0] = length
    signature[1] = first
    signature[2] = middle
    signature[3] = last
    texts.first_row[code] = row
    texts.n_texts = code + 1
    return code


@routine
def number_texts(texts: Texts, n_rows: int) -> None:
    """Give equal texts the same code, counting from 0 in order of appearance."""
    data = texts.data
    offsets = texts.offsets
    buckets = texts.buckets
    signatures = texts.signatures
    codes = texts.codes
    for row in range(n_rows):
        start = offsets[row]
        length = offsets[row + 1] - start
        first, middle, last = _three_words(data, start, length)
        bucket = _hash(data, start, length, first, middle, last)
        while True:
            bucket &= _N_BUCKETS - 1
            code = buckets[bucket] - 1
            if code < 0:
                if texts.n_texts == MOST_TEXTS:
                    texts.n_texts = -1
                    return
                code = _add_text(texts, row, length, first, middle, last)
                buckets[bucket] = code + 1
                break
            known = signatures[_SIGNATURE * code :]
            differs = (known[0] ^ length) | (known[1] ^ first) | (known[2] ^ middle) | (known[3] ^ last)  # branch-free
            if not differs and (
                length <= _MAX_SHORT or _same_interior(data, start, offsets[texts.first_row[code]], length)
            ):
                break
            bucket += 1
        codes[row] = code


def distinct_texts(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each row's code and each code's first row, or None if there are more than MOST_TEXTS distinct texts."""
    texts = Texts(
        data=np.append(data[offsets[0] : offsets[-1]], np.zeros(_WORD, np.uint8)),
        offsets=np.subtract(offsets, offsets[0], dtype=np.int64),
        buckets=np.zeros(_N_BUCKETS, np.int32),
        signatures=np.empty(_SIGNATURE * MOST_TEXTS, np.int64),
        codes=np.empty(len(offsets) - 1, np.int32),
        first_row=np.empty(MOST_TEXTS, np.int64),
    )
    number_texts(texts, len(texts.codes))
    if texts.n_texts < 0:
        return None
    return texts.codes, texts.first_row[: texts.n_texts]
