"""Laying out many arrays, and the structs that point to them, in one block of memory.

A worker has over a hundred, and every other thread waits while it is made. So a layout is worked out once, and each
copy of it takes a few calls of NumPy.
"""

import ctypes
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, get_args, get_origin

import numpy as np

from jitree.kernels.runtime.spans import CACHE_LINE, PADDING, address_of, reserved

Sizes = Mapping[str, int]

_SHARED_BYTES = 1 << 26  # a larger array is mapped on its own: a system may refuse one mapping larger than its memory


def room(*factors: int | str) -> Any:
    """Declare scratch: a span or a list whose length is the product of these numbers and named sizes, or a struct
    that is needed unless that product is zero."""
    return factors


def _whole_lines(length: int) -> int:
    return (length + CACHE_LINE - 1) & -CACHE_LINE


def _share_out(lengths: list[int]) -> tuple[list[int], list[tuple[int, int]]]:
    """For arrays of these numbers of bytes: the blocks' lengths, and each array's block and start."""
    blocks = [0]
    places = []
    for length in lengths:
        if length < _SHARED_BYTES:
            places.append((0, blocks[0]))
            blocks[0] += _whole_lines(length + PADDING)
        else:
            places.append((len(blocks), 0))
            blocks.append(length)
    return blocks, places


def reserved_together(wanted: list[tuple[int, np.dtype]]) -> list[np.ndarray]:
    """Zeroed arrays of these sizes and types, whose pages are backed only when written."""
    lengths, places = _share_out([size * dtype.itemsize for size, dtype in wanted])
    blocks = [reserved(length, np.uint8) for length in lengths]
    return [np.ndarray(*shape, blocks[block], start) for shape, (block, start) in zip(wanted, places, strict=True)]


class _Parts:
    """Part 0 is the *head*, with all the structs and lists. The others are the spans."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self.lengths = [0]
        self.pointers: list[tuple[int, int, int]] = []  # where in the head, to which part, and where in that
        self.counts: dict[int, int] = {}  # of the spans' and lists' items, by where in the head

    def _in_head(self, length: int) -> int:
        start = self.lengths[0]
        self.lengths[0] = self.lengths[0] + _whole_lines(length)
        return start

    def add_struct(self, kind: Any) -> int:
        start = self._in_head(ctypes.sizeof(kind))
        for name, (factors, hint) in kind.rooms.items():
            count = 1
            for factor in factors:
                count *= self._sizes[factor] if type(factor) is str else factor
            if count:
                self._add_room(start + getattr(kind, f"_{name}").offset, hint, count)
        return start

    def _add_room(self, field: int, hint: Any, count: int) -> None:
        if not (inner := get_args(hint)):
            self.pointers.append((field, 0, self.add_struct(hint)))
        elif get_origin(hint) is list:
            items = self._in_head(8 * count)
            self.counts[field + 8] = count
            self.pointers.append((field, 0, items))
            self.pointers.extend([(items + 8 * item, 0, self.add_struct(inner[0])) for item in range(count)])
        else:
            itemsize = np.dtype(inner[1]).itemsize
            self.pointers.append((field, len(self.lengths), 0))
            self.lengths.append(count * itemsize)
            self.counts[field + 8] = count + PADDING // itemsize


class _Blueprint(NamedTuple):
    lengths: list[int]  # of the blocks
    words: np.ndarray  # of the head, which are not zero
    values: np.ndarray  # of those words, with pointers counted from the start of their block
    blocks: np.ndarray  # that each points into; -1 if it is a count


@lru_cache(64)
def _blueprint(kind: type, sizes: tuple[tuple[str, int], ...]) -> _Blueprint:
    (parts := _Parts(dict(sizes))).add_struct(kind)
    lengths, places = _share_out(parts.lengths)
    entries = [(field // 8, places[part][1] + start, places[part][0]) for field, part, start in parts.pointers]
    entries += [(field // 8, count, -1) for field, count in parts.counts.items()]
    return _Blueprint(lengths, *np.array(entries, np.int64).reshape(-1, 3).T)


def furnish(kind: type, sizes: Sizes) -> list[np.ndarray]:
    """Blocks of bytes, the first of which starts with such a struct, pointing to its rooms."""
    lengths, words, values, targets = _blueprint(kind, tuple(sizes.items()))
    blocks = [reserved(length, np.uint8) for length in lengths]
    blocks[0].view(np.int64)[words] = values + np.array([*map(address_of, blocks), 0])[targets]
    return blocks
