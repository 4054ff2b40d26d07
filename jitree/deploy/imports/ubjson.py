"""A reader of Universal Binary JSON, in which XGBoost saves its models by default.

Each value starts with a one-byte marker of its type, and numbers are big-endian. An array or object either runs to its
closing bracket, or states its length after "#", and may then state one type for all its values after "$".
"""

import struct
from collections.abc import Iterator
from typing import Any

_CONSTANTS = {"Z": None, "T": True, "F": False}
_NUMBER_FORMATS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}  # As `struct` names them.


def loads(content: bytes) -> Any:
    """Return the value that the bytes hold. Damaged input raises one of the exceptions in `data.values.DAMAGE`."""
    reader = _Reader(content)
    return reader.value(reader.marker())


class _Reader:
    """Every value that it makes uses up at least one byte, so a small input cannot fill the memory."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._position = 0

    def value(self, marker: str) -> Any:
        if marker in _NUMBER_FORMATS:
            return self._numbers(marker, 1)[0]
        if marker == "S":
            return self._text()
        if marker == "[":
            return self._array()
        if marker == "{":
            return {self._text(): self.value(self.marker()) for _ in self._items("}")}
        return _CONSTANTS[marker]

    def marker(self) -> str:
        return chr(self._take(1)[0])

    def _take(self, size: int) -> bytes:
        start = self._position
        self._position += size
        if self._position > len(self._content):
            raise ValueError("it is cut short")
        return self._content[start : self._position]

    def _skips(self, marker: str) -> bool:
        """Return whether this marker comes next, and pass over it if so."""
        is_next = self._content[self._position] == ord(marker)
        self._position += is_next
        return is_next

    def _numbers(self, marker: str, count: int) -> tuple[Any, ...]:
        letter = _NUMBER_FORMATS[marker]
        stored = self._take(count * struct.calcsize(f">{letter}"))
        return struct.unpack(f">{count}{letter}", stored)

    def _length(self) -> int:
        (length,) = self._numbers(self.marker(), 1)
        if type(length) is not int or length < 0:
            raise ValueError("a length is not a count")
        return length

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _array(self) -> list[Any]:
        if not self._skips("$"):
            return [self.value(self.marker()) for _ in self._items("]")]
        marker = self.marker()
        if not self._skips("#"):
            raise ValueError("an array of one type has no length")
        return list(self._numbers(marker, self._length()))

    def _items(self, closing: str) -> Iterator[Any]:
        """Yield once for each item of the array or object that has just opened."""
        if self._skips("#"):
            yield from range(self._length())
            return
        while not self._skips(closing):
            yield None
