"""A state as the bytes of a model file, and back.

    header | zlib stream of the JSON and then the arrays' bytes | any padding | SHA-256 of all that comes before

The JSON holds a short description in place of each array. So that they compress well, arrays are byte-shuffled, and
those with few distinct values are dictionary-encoded.
"""

import hashlib
import json
import math
import os
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from jitree.storage.footprint import object_bytes
from jitree.storage.plain import is_plain_dtype
from jitree.storage.state import check_format

MAGIC = b"\x89jitree\n"
HEADER = struct.Struct("<8sIQQQ")  # The magic, the format, and the sizes of the file, the JSON and the arrays' bytes.
DIGEST_SIZE = hashlib.sha256().digest_size

# These limit how far a file may expand, so that a small one cannot fill the memory. The writer pads a file to comply.
_FREE_BYTES = 2**26  # Any file may expand to this size,
_MAX_EXPANSION = 256  # plus this many times its own.
_JSON_EXPANSION = 16  # A byte of JSON counts as this many, because Python's objects are larger than their text.

_MIN_SORTED_FIRST = 1 << 18  # With half as many distinct values, a code takes 4 bytes.
_MIN_DICTIONARY_ENCODED = 64  # An array with fewer elements is never dictionary-encoded.
_MAX_DIMENSIONS = 32
_ZLIB_LEVEL = 4


def _shuffled_bytes(values: np.ndarray) -> bytes:
    """Return every value's first byte, then every value's second, and so on. The high bytes then form long runs."""
    return values.view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def _code_dtype(n_distinct: int) -> np.dtype:
    """Return the narrowest type for positions in a dictionary of that many values."""
    return np.min_scalar_type(n_distinct - 1).newbyteorder("<")


def _are_mostly_distinct(bits: np.ndarray) -> bool:
    """Return whether a large array's dictionary would be no smaller than itself. Sorting tells sooner than hashing."""
    if bits.size < _MIN_SORTED_FIRST or bits.itemsize < 8:
        return False
    ordered = np.sort(bits)
    return 2 * int(np.count_nonzero(ordered[1:] != ordered[:-1])) > bits.size  # Codes would take the other half.


class _ArrayWriter:
    """The `default` hook of `json.dumps`. It collects each array's bytes, and returns the array's description."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.expanded_size = 0  # The bytes that the arrays take in memory.

    def __call__(self, array: Any) -> dict[str, Any]:
        dtype = array.dtype.newbyteorder("<")
        # Values are compared as unsigned integers, so that NaN and -0.0 keep their bits.
        bits = np.ascontiguousarray(array, dtype).reshape(-1).view(f"<u{dtype.itemsize}")
        self.expanded_size += bits.nbytes
        description = {"$array": dtype.str, "shape": array.shape, "distinct": 0}
        if bits.size >= _MIN_DICTIONARY_ENCODED and bits.itemsize > 1 and not _are_mostly_distinct(bits):
            codes, distinct = pd.factorize(bits, sort=True)
            code_dtype = _code_dtype(len(distinct))
            if distinct.nbytes + len(codes) * code_dtype.itemsize < bits.nbytes:
                self.pieces += [_shuffled_bytes(distinct), _shuffled_bytes(codes.astype(code_dtype))]
                return description | {"distinct": len(distinct)}
        self.pieces.append(_shuffled_bytes(bits))
        return description


class _ArrayReader:
    """The `object_hook` of `json.loads`. It turns each array's description back into the array."""

    def __init__(self, content: memoryview, allowance: int) -> None:
        self.unread = content
        self.allowance = allowance  # The bytes that further arrays may still take in memory.

    def __call__(self, description: dict[str, Any]) -> Any:
        if "$array" not in description:
            return description
        dtype = np.dtype(str(description["$array"]))
        shape = description["shape"]
        n_distinct = description["distinct"]
        if not is_plain_dtype(dtype) or dtype.byteorder == ">" or len(shape) > _MAX_DIMENSIONS:
            raise ValueError("an array has an unknown type")
        if any(type(count) is not int or count < 0 for count in (*shape, n_distinct)):
            raise ValueError("an array has an impossible size")
        # A length of 0 counts as 1, so that an empty array cannot have huge other dimensions.
        self.allowance -= math.prod(max(length, 1) for length in shape) * dtype.itemsize
        if self.allowance < 0:
            raise ValueError("its arrays are far larger than a file of this size can hold")

        n_elements = math.prod(shape)
        if not n_distinct:
            return self._read(n_elements, dtype).reshape(shape)
        distinct = self._read(n_distinct, dtype)
        codes = self._read(n_elements, _code_dtype(n_distinct))
        return distinct[codes].reshape(shape)

    def _read(self, count: int, dtype: np.dtype) -> np.ndarray:
        """Take the next `count` values, undoing `_shuffled_bytes`."""
        size = count * dtype.itemsize
        if size > len(self.unread):
            raise ValueError("an array runs past the end")
        shuffled = np.frombuffer(self.unread[:size], np.uint8)
        self.unread = self.unread[size:]
        return shuffled.reshape(dtype.itemsize, count).T.copy().reshape(-1).view(dtype)


def _array_allowance(file_size: int, json_size: int) -> int:
    """Return how many bytes a file's arrays and objects may take in memory."""
    return _FREE_BYTES + _MAX_EXPANSION * file_size - _JSON_EXPANSION * json_size


def to_bytes(state: dict[str, Any]) -> bytes:
    writer = _ArrayWriter()
    text = json.dumps(state, default=writer, allow_nan=False, separators=(",", ":")).encode("ascii")
    return pack(text, b"".join(writer.pieces), writer.expanded_size + object_bytes(state), state["format"])


def read_state(file: BinaryIO) -> dict[str, Any]:
    """Invert `to_bytes`."""
    text, array_bytes, allowance = unpack(file)
    reader = _ArrayReader(array_bytes, allowance)
    state = json.loads(text, object_hook=reader)
    if len(reader.unread):
        raise ValueError("it has bytes that belong to no array")
    if object_bytes(state) > reader.allowance:
        raise ValueError("its trees, columns or texts are far more than a file of this size can hold")
    return state


def pack(text: bytes, array_bytes: bytes, expanded_size: int = 0, format_number: int = 1) -> bytes:
    """Make a whole file from the JSON and the arrays' bytes. The model takes `expanded_size` bytes once read."""
    body = zlib.compress(text + array_bytes, _ZLIB_LEVEL)
    # The reader counts a few bytes for each empty array. Adding the JSON's length covers those.
    needed_allowance = expanded_size + len(text)
    min_size = (needed_allowance - _array_allowance(0, len(text))) // _MAX_EXPANSION + 1
    body = body.ljust(min_size, b"\0")
    file_size = HEADER.size + len(body) + DIGEST_SIZE
    content = HEADER.pack(MAGIC, format_number, file_size, len(text), len(array_bytes)) + body
    return content + hashlib.sha256(content).digest()


def unpack(file: BinaryIO) -> tuple[bytes, memoryview, int]:
    """Return a file's JSON, its arrays' bytes, and their allowance. The header is checked before the rest is read."""
    json_size, arrays_size, allowance = _read_header(file)
    file.seek(0)
    content = memoryview(file.read())
    if hashlib.sha256(content[:-DIGEST_SIZE]).digest() != content[-DIGEST_SIZE:]:
        raise ValueError("its checksum does not match")
    stated_size = json_size + arrays_size
    inflater = zlib.decompressobj()
    # Asking for one more byte reveals a stream that is too long, without inflating all of it.
    body = inflater.decompress(content[HEADER.size : -DIGEST_SIZE], stated_size + 1)
    if len(body) != stated_size or not inflater.eof:
        raise ValueError("its contents are not of the stated size")
    return body[:json_size], memoryview(body)[json_size:], allowance


def _read_header(file: BinaryIO) -> tuple[int, int, int]:
    """Check the header. Return the sizes of the JSON and of the arrays' bytes, and the arrays' allowance."""
    header = file.read(HEADER.size)
    if len(header) < HEADER.size or not header.startswith(MAGIC):
        hint = "; it looks like a pickle" if header.startswith(b"\x80") else ""
        raise ValueError(f"it does not begin as one{hint}")
    _, format_number, stated_size, json_size, arrays_size = HEADER.unpack(header)
    check_format(format_number)
    file_size = file.seek(0, os.SEEK_END)
    if file_size != stated_size:
        raise ValueError(f"it has {file_size:,} bytes, but was written with {stated_size:,}")
    allowance = _array_allowance(file_size, json_size)
    if not json_size or arrays_size > allowance:
        raise ValueError("its contents are far larger than a file of this size can hold")
    return json_size, arrays_size, allowance
