"""The bytes of a model file: a state's JSON and arrays, deflated, between a fixed header and a checksum."""

import hashlib
import json
import math
import os
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from jitree.storage.plain import NUMERIC_KINDS
from jitree.storage.state import check_format

MAGIC = b"\x89jitree\n"
HEADER = struct.Struct("<8sIQQQ")  # the magic, the format, and the sizes of the file, the JSON and the arrays' bytes
DIGEST_SIZE = hashlib.sha256().digest_size

# A file may expand this far and no further, so that a small one cannot fill the memory. The writer pads to comply.
_FREE_BYTES = 2**26
_MOST_EXPANSION = 256
_JSON_EXPANSION = 16  # Python's objects are larger than their text
_FEWEST_CODED = 64


def _planes(values: np.ndarray) -> bytes:
    """Every value's first byte, then every value's second, and so on: the high bytes then lie in long runs."""
    return values.view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def _code_dtype(n_distinct: int) -> np.dtype:
    return np.min_scalar_type(n_distinct - 1).newbyteorder("<")


class _Writer:
    """Collects the arrays that `json.dumps` meets, and leaves a description in their place."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.expanded = 0

    def __call__(self, array: Any) -> dict[str, Any]:
        dtype = array.dtype.newbyteorder("<")
        bits = np.ascontiguousarray(array, dtype).reshape(-1).view(f"<u{dtype.itemsize}")
        self.expanded += bits.nbytes
        n_distinct = 0
        if bits.size >= _FEWEST_CODED and bits.itemsize > 1:
            codes, distinct = pd.factorize(bits, sort=True)
            if distinct.nbytes + len(codes) * _code_dtype(len(distinct)).itemsize < bits.nbytes:
                n_distinct = len(distinct)
                bits = codes.astype(_code_dtype(len(distinct)))
                self.pieces.append(_planes(distinct))
        self.pieces.append(_planes(bits))
        return {"$array": dtype.str, "shape": array.shape, "distinct": n_distinct}


class _Reader:
    """Turns each description that `json.loads` meets back into its array."""

    def __init__(self, content: memoryview, allowance: int) -> None:
        self.content = content
        self.allowance = allowance

    def __call__(self, described: dict[str, Any]) -> Any:
        if "$array" not in described:
            return described
        dtype = np.dtype(str(described["$array"]))
        shape = described["shape"]
        n_distinct = described["distinct"]
        if dtype.kind not in NUMERIC_KINDS or dtype.itemsize > 8 or dtype.byteorder == ">" or len(shape) > 32:
            raise ValueError("an array has an unknown type")
        if any(type(count) is not int or count < 0 for count in (*shape, n_distinct)):
            raise ValueError("an array has an impossible size")
        self.allowance -= math.prod(max(length, 1) for length in shape) * dtype.itemsize
        if self.allowance < 0:
            raise ValueError("its arrays are far larger than a file of this size can hold")
        if not n_distinct:
            return self._take(math.prod(shape), dtype).reshape(shape)
        return self._take(n_distinct, dtype)[self._take(math.prod(shape), _code_dtype(n_distinct))].reshape(shape)

    def _take(self, count: int, dtype: np.dtype) -> np.ndarray:
        size = count * dtype.itemsize
        if size > len(self.content):
            raise ValueError("an array runs past the end")
        planes = np.frombuffer(self.content[:size], np.uint8)
        self.content = self.content[size:]
        return planes.reshape(dtype.itemsize, count).T.copy().reshape(-1).view(dtype)


def _allowance(file_size: int, json_size: int) -> int:
    return _FREE_BYTES + _MOST_EXPANSION * file_size - _JSON_EXPANSION * json_size


def to_bytes(state: dict[str, Any]) -> bytes:
    writer = _Writer()
    text = json.dumps(state, default=writer, allow_nan=False, separators=(",", ":")).encode("ascii")
    return sealed(text, b"".join(writer.pieces), writer.expanded, state["format"])


def sealed(text: bytes, arrays: bytes, expanded: int = 0, number: int = 1) -> bytes:
    body = zlib.compress(text + arrays, 4)
    # Empty arrays count for a few bytes each when they are read; the length of their descriptions covers that.
    body = body.ljust((expanded + len(text) - _allowance(0, len(text))) // _MOST_EXPANSION + 1, b"\0")
    body = HEADER.pack(MAGIC, number, HEADER.size + len(body) + DIGEST_SIZE, len(text), len(arrays)) + body
    return body + hashlib.sha256(body).digest()


def unsealed(file: BinaryIO) -> tuple[bytes, memoryview, int]:
    """A file's JSON, its arrays' bytes, and how large the arrays may be. The header is checked first."""
    header = file.read(HEADER.size)
    if len(header) < HEADER.size or not header.startswith(MAGIC):
        hint = "; it looks like a pickle" if header.startswith(b"\x80") else ""
        raise ValueError(f"it does not begin as one{hint}")
    _, number, file_size, json_size, arrays_size = HEADER.unpack(header)
    check_format(number)
    actual = file.seek(0, os.SEEK_END)
    if actual != file_size:
        raise ValueError(f"it has {actual:,} bytes, but was written with {file_size:,}")
    allowance = _allowance(file_size, json_size)
    if not json_size or arrays_size > allowance:
        raise ValueError("its contents are far larger than a file of this size can hold")
    file.seek(0)
    whole = memoryview(file.read())
    if hashlib.sha256(whole[:-DIGEST_SIZE]).digest() != whole[-DIGEST_SIZE:]:
        raise ValueError("its checksum does not match")
    inflater = zlib.decompressobj()
    content = inflater.decompress(whole[HEADER.size : -DIGEST_SIZE], json_size + arrays_size + 1)
    if len(content) != json_size + arrays_size or not inflater.eof:
        raise ValueError("its contents are not of the stated size")
    return content[:json_size], memoryview(content)[json_size:], allowance


def read_state(file: BinaryIO) -> dict[str, Any]:
    text, arrays, allowance = unsealed(file)
    reader = _Reader(arrays, allowance)
    state = json.loads(text, object_hook=reader)
    if len(reader.content):
        raise ValueError("it has bytes that belong to no array")
    return state
