"""Pieces of SVG and HTML in which users' text stays text, and an estimate of how wide text will be."""

import html
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, ClassVar, Self

from jitree._hints import FilePath
from jitree.export.conditions import printable
from jitree.export.files import write_view

FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"
# The reader's font is unknown, so widths (in ems) err on the wide side of the common sans-serif faces.
_ASCII_WIDTHS = (("iljI.,:;'|! ", 0.31), ('ftr()[]/\\-"', 0.41), ("mwMW%@", 0.97), ("<>=+#&~^", 0.74))


class Markup(str):
    """Text that is already SVG or HTML. A notebook shows it, and `save` writes it."""

    _format: ClassVar[str] = "HTML"

    def _repr_html_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} characters>"

    def save(self, path: FilePath) -> Self:
        """Write the text to a file, as UTF-8.

        Parameters
        ----------
        path : path
            An existing file is replaced only once the new one is whole. Another format's ending, such as ``.png``,
            raises ValueError.

        Returns
        -------
        self
            So that a notebook still shows it.
        """
        write_view(path, self, self._format)
        return self


def escaped(content: object) -> str:
    return content if isinstance(content, Markup) else html.escape(printable(content))


def joined(parts: Iterable[object]) -> Markup:
    return Markup("".join(map(escaped, parts)))


def tag(name: str, /, *children: object, **attributes: Any) -> Markup:
    """An element. Whatever is not `Markup` is escaped; `stroke_width` stands for stroke-width, `class_` for class."""
    spelt = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{f"{value:.1f}" if isinstance(value, float) else escaped(value)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{spelt}>{joined(children)}</{name}>")


@lru_cache(maxsize=4096)
def _ems(char: str) -> float:
    if char.isascii():
        usual = 0.76 if char.isupper() else 0.61
        return next((width for chars, width in _ASCII_WIDTHS if char in chars), usual)
    if unicodedata.category(char) in ("Mn", "Me", "Cf"):
        return 0.0
    if unicodedata.east_asian_width(char) in "WF":
        return 1.35 if unicodedata.category(char) == "So" else 1.02
    return 0.8 if ord(char) < 0x700 and not char.isupper() else 1.0


def text_width(text: str, size: float) -> float:
    return size * sum(map(_ems, text))


def wrapped(text: str, size: float, width: float, max_lines: int) -> list[str]:
    """Lines no wider than `width`, broken at spaces where there are some. An ellipsis marks what does not fit."""
    lines: list[str] = []
    while text and len(lines) < max_lines:
        end = 0
        used = 0.0
        while end < len(text) and (used := used + size * _ems(text[end])) <= width:
            end += 1
        if end < len(text) and len(lines) == max_lines - 1:
            return [*lines, text[: max(end - 2, 1)].rstrip() + "…"]
        if end < len(text) and (space := text.rfind(" ", 0, end + 1)) > end // 3:
            end = space
        lines.append(text[:end])
        text = text[end:].lstrip(" ")
    return lines
