"""Numbering the distinct texts of an Arrow string column, a word at a time."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import I32, I64, U8, item_pointer
from jitree.kernels.runtime.structs import Struct

WORD = 8
SHORT = 3 * WORD  # a text up to this long is known by its length and three words, with no loop to mispredict
SLOT_BITS = 15
MOST_TEXTS = 1 << (SLOT_BITS - 2)  # the table stays three quarters empty
_MIX = 0x9E3779B97F4A7C15 - 2**64


class Texts(Struct):
    data: U8  # readable for a word past the last text
    offsets: I64  # a row's text is data[offsets[row] : offsets[row + 1]]
    slots: I32  # an open hash table of code + 1; 0 is free
    keys: I64  # for each code: its length and three words
    codes: I32  # the result, for each row
    first_row: I64  # for each code
    n_texts: int  # -1 if there are more than MOST_TEXTS


@intrinsic
def _word_at(typing: Any, data: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, args[0], args[1], types.int64, WORD)
        return builder.load(builder.bitcast(pointer, context.get_data_type(types.int64).as_pointer()), align=1)

    return types.int64(data, types.int64), generate


@inline
def _same_bytes(data: U8, one: int, other: int, length: int) -> bool:
    position = WORD
    while position < length - WORD and _word_at(data, one + position) == _word_at(data, other + position):
        position += WORD
    return position >= length - WORD


@routine
def number_texts(texts: Texts, n_rows: int) -> None:
    """Give equal texts the same code, counting from 0 in order of appearance."""
    data = texts.data
    offsets = texts.offsets
    slots = texts.slots
    keys = texts.keys
    codes = texts.codes
    for row in range(n_rows):
        start = offsets[row]
        length = offsets[row + 1] - offsets[row]
        last = max(length - WORD, 0)
        half_mask = 4 * min(length, WORD)
        mask = ~(-1 << half_mask << half_mask)  # in two steps, because a shift by 64 is undefined
        head = _word_at(data, start) & mask
        tail = _word_at(data, start + last) & mask
        middle = _word_at(data, start + (last >> 1)) & mask
        mixed = ((head * _MIX + middle) * _MIX + tail + length) * _MIX
        if length > SHORT:
            for position in range(WORD, last, WORD):
                mixed = (mixed ^ (mixed >> 32) ^ _word_at(data, start + position)) * _MIX
        slot = ((mixed ^ (mixed >> 32)) * _MIX) >> (64 - SLOT_BITS)
        while True:
            slot &= (1 << SLOT_BITS) - 1
            code = slots[slot] - 1
            if code < 0:
                code = texts.n_texts
                if code == MOST_TEXTS:
                    texts.n_texts = -1
                    return
                keys[4 * code] = length
                keys[4 * code + 1] = head
                keys[4 * code + 2] = middle
                keys[4 * code + 3] = tail
                texts.n_texts = code + 1
                slots[slot] = code + 1
                texts.first_row[code] = row
                break
            key = keys[4 * code :]
            differs = (key[0] ^ length) | (key[1] ^ head) | (key[2] ^ middle) | (key[3] ^ tail)
            if not differs and (length <= SHORT or _same_bytes(data, start, offsets[texts.first_row[code]], length)):
                break
            slot += 1
        codes[row] = code


def distinct_texts(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's code and each code's first row, or None if there are more than MOST_TEXTS."""
    texts = Texts(
        data=np.append(data[offsets[0] : offsets[-1]], np.zeros(WORD, np.uint8)),
        offsets=np.subtract(offsets, offsets[0], dtype=np.int64),
        slots=np.zeros(1 << SLOT_BITS, np.int32),
        keys=np.empty(4 * MOST_TEXTS, np.int64),
        codes=np.empty(len(offsets) - 1, np.int32),
        first_row=np.empty(MOST_TEXTS, np.int64),
    )
    number_texts(texts, len(texts.codes))
    return None if texts.n_texts < 0 else (texts.codes, texts.first_row[: texts.n_texts])
