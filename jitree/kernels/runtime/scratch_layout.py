"""Allocating a struct together with all its scratch: arrays and nested structs, laid out in one block of memory.

A tree-growing worker has over a hundred scratch fields, each declared with `scratch_field`, and every other thread
waits while they are allocated. So a layout is worked out once for given sizes, and each copy of it then takes only a
few calls of NumPy.
"""

import ctypes
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, get_args, get_origin

import numpy as np

from jitree.kernels.runtime.spans import CACHE_LINE, PADDING, address_of, lazy_scratch

Sizes = Mapping[str, int]  # The value of each named size, as in {"rows": 100}.

# An array of this many bytes or more gets a block of its own, because a system may refuse any one mapping that is
# larger than its memory.
_OWN_BLOCK_BYTES = 1 << 26
_WORD_BYTES = 8  # The size of a pointer or a length. A field that points elsewhere is one of each, in that order.
_NO_BLOCK = -1


def scratch_field(*factors: int | str) -> Any:
    """Declare a scratch field, which `Struct.with_scratch` allocates. Each factor is a number or the name of a size.

    A span or a list gets as many items as the product of the factors. A nested struct is allocated unless the product
    is zero.
    """
    return factors


def _round_up_to_cache_line(n_bytes: int) -> int:
    return (n_bytes + CACHE_LINE - 1) & -CACHE_LINE


def _assign_to_blocks(array_bytes: list[int]) -> tuple[list[int], list[tuple[int, int]]]:
    """Place arrays of these sizes in blocks. Return the blocks' sizes, and each array's (block, byte offset).

    The small arrays all share block 0, where each is padded and starts on a cache line.
    """
    block_bytes = [0]
    places = []
    for n_bytes in array_bytes:
        if n_bytes < _OWN_BLOCK_BYTES:
            places.append((0, block_bytes[0]))
            block_bytes[0] += _round_up_to_cache_line(n_bytes + PADDING)
        else:
            places.append((len(block_bytes), 0))
            block_bytes.append(n_bytes)
    return block_bytes, places


def lazy_scratch_arrays(wanted: list[tuple[int, np.dtype]]) -> list[np.ndarray]:
    """Return a zeroed array for each (size, dtype), from shared blocks whose pages take memory only once written."""
    block_bytes, places = _assign_to_blocks([size * dtype.itemsize for size, dtype in wanted])
    blocks = [lazy_scratch(n_bytes, np.uint8) for n_bytes in block_bytes]
    return [
        np.ndarray(size, dtype, blocks[block], offset)
        for (size, dtype), (block, offset) in zip(wanted, places, strict=True)
    ]


class _Regions:
    """The regions of memory that a struct and its scratch need, and the pointers between them.

    Region 0 is the *head*, which holds all the structs and lists. Each span's items are a region of their own.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self.region_bytes = [0]
        # Each pointer, as (its offset in the head, the region that it points into, the offset in that region).
        self.pointers: list[tuple[int, int, int]] = []
        self.lengths: dict[int, int] = {}  # The length of each span and list, by the offset of that length in the head.

    def _extend_head(self, n_bytes: int) -> int:
        """Add this many bytes to the head, and return their offset."""
        offset = self.region_bytes[0]
        self.region_bytes[0] += _round_up_to_cache_line(n_bytes)
        return offset

    def add_struct(self, struct_class: Any) -> int:
        """Add a struct and, recursively, its scratch. Return the struct's offset in the head."""
        offset = self._extend_head(ctypes.sizeof(struct_class))
        for name, (factors, hint) in struct_class.scratch_fields.items():
            count = 1
            for factor in factors:
                count *= self._sizes[factor] if type(factor) is str else factor
            if count:
                field_offset = offset + getattr(struct_class, f"_{name}").offset
                self._add_field(field_offset, hint, count)
        return offset

    def _add_field(self, field_offset: int, hint: Any, count: int) -> None:
        parameters = get_args(hint)
        if not parameters:  # A nested struct.
            self.pointers.append((field_offset, 0, self.add_struct(hint)))
        elif get_origin(hint) is list:  # list[item class]
            list_offset = self._extend_head(_WORD_BYTES * count)
            self.pointers.append((field_offset, 0, list_offset))
            self.lengths[field_offset + _WORD_BYTES] = count
            for item in range(count):
                item_offset = self.add_struct(parameters[0])
                self.pointers.append((list_offset + _WORD_BYTES * item, 0, item_offset))
        else:  # A span, which is Annotated[np.ndarray, dtype]. Its length includes the padding.
            itemsize = np.dtype(parameters[1]).itemsize
            region = len(self.region_bytes)
            self.region_bytes.append(count * itemsize)
            self.pointers.append((field_offset, region, 0))
            self.lengths[field_offset + _WORD_BYTES] = count + PADDING // itemsize


class _Blueprint(NamedTuple):
    """A finished layout: the blocks to allocate, and the 64-bit words to fill in at the start of block 0."""

    block_bytes: list[int]
    words: np.ndarray  # The index of each word that holds a pointer or a length.
    values: np.ndarray  # Each such word's value. A pointer is given as an offset into its block.
    target_blocks: np.ndarray  # The block that each word points into, or _NO_BLOCK for a length.


@lru_cache(64)
def _blueprint(struct_class: type, sizes: tuple[tuple[str, int], ...]) -> _Blueprint:
    regions = _Regions(dict(sizes))
    regions.add_struct(struct_class)
    block_bytes, places = _assign_to_blocks(regions.region_bytes)
    entries = []
    for head_offset, region, offset in regions.pointers:
        block, region_start = places[region]
        entries.append((head_offset // _WORD_BYTES, region_start + offset, block))
    for head_offset, length in regions.lengths.items():
        entries.append((head_offset // _WORD_BYTES, length, _NO_BLOCK))
    words, values, target_blocks = np.array(entries, np.int64).reshape(-1, 3).T
    return _Blueprint(block_bytes, words, values, target_blocks)


def allocate_blocks(struct_class: type, sizes: Sizes) -> list[np.ndarray]:
    """Return blocks of bytes that hold a struct and its scratch, with the pointers set. The struct starts block 0."""
    block_bytes, words, values, target_blocks = _blueprint(struct_class, tuple(sizes.items()))
    blocks = [lazy_scratch(n_bytes, np.uint8) for n_bytes in block_bytes]
    base_addresses = np.array([*map(address_of, blocks), 0])  # _NO_BLOCK indexes the final 0.
    blocks[0].view(np.int64)[words] = values + base_addresses[target_blocks]
    return blocks
