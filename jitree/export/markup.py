"""Builds SVG and HTML in which users' text is always escaped, and estimates how wide text will be drawn."""

import html
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, ClassVar, Self

from jitree._hints import FilePath
from jitree.export.conditions import printable
from jitree.export.files import write_view

FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"

# The widths, in ems, of the ASCII characters that are unusually narrow or wide. The reader's font is unknown, so all
# the estimates err on the wide side of the common sans-serif faces.
_UNUSUAL_ASCII_WIDTHS = (("iljI.,:;'|! ", 0.31), ('ftr()[]/\\-"', 0.41), ("mwMW%@", 0.97), ("<>=+#&~^", 0.74))


class Markup(str):
    """Text that is already SVG or HTML. A notebook shows it, and `save` writes it."""

    _format: ClassVar[str] = "HTML"  # `save` refuses a file name that ends like another format's.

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
    """Return `Markup` as it is, and anything else as text that is safe inside an element or an attribute."""
    return content if isinstance(content, Markup) else html.escape(printable(content))


def joined(parts: Iterable[object]) -> Markup:
    """Concatenate the parts, escaping those that are not `Markup`."""
    return Markup("".join(map(escaped, parts)))


def tag(name: str, /, *children: object, **attributes: Any) -> Markup:
    """Build an element. Children and attribute values are escaped unless they are `Markup`.

    In attribute names, `stroke_width` stands for stroke-width, and `class_` for class. Floats get one decimal.
    """
    attribute_text = ""
    for keyword, value in attributes.items():
        attribute = keyword.rstrip("_").replace("_", "-")
        text = f"{value:.1f}" if isinstance(value, float) else escaped(value)
        attribute_text += f' {attribute}="{text}"'
    return Markup(f"<{name}{attribute_text}>{joined(children)}</{name}>")


@lru_cache(maxsize=4096)
def _char_width(char: str) -> float:
    """Estimate a character's width in ems, which are multiples of the font size."""
    if char.isascii():
        for chars, width in _UNUSUAL_ASCII_WIDTHS:
            if char in chars:
                return width
        return 0.76 if char.isupper() else 0.61
    category = unicodedata.category(char)
    if category in ("Mn", "Me", "Cf"):  # Combining marks and invisible format characters.
        return 0.0
    if unicodedata.east_asian_width(char) in ("W", "F"):  # Wide characters. The symbols among them are mostly emoji.
        return 1.35 if category == "So" else 1.02
    is_narrow_script = ord(char) < 0x700  # Latin, Greek, Cyrillic, Armenian, Hebrew and Arabic.
    return 0.8 if is_narrow_script and not char.isupper() else 1.0


def text_width(text: str, size: float) -> float:
    """Estimate the width of one line of text in font size `size`."""
    return size * sum(map(_char_width, text))


def wrapped(text: str, size: float, width: float, max_lines: int) -> list[str]:
    """Wrap text into lines no wider than `width`, at spaces where possible. An ellipsis marks what does not fit."""
    lines: list[str] = []
    while text and len(lines) < max_lines:
        end = _n_fitting_chars(text, size, width)
        if end < len(text):
            if len(lines) == max_lines - 1:
                shortened = text[: max(end - 2, 1)].rstrip()  # Two characters make way for the ellipsis.
                return [*lines, shortened + "…"]
            last_space = text.rfind(" ", 0, end + 1)
            if last_space > end // 3:  # An earlier space would leave the line mostly empty, so the word is cut.
                end = last_space
        lines.append(text[:end])
        text = text[end:].lstrip(" ")
    return lines


def _n_fitting_chars(text: str, size: float, width: float) -> int:
    """Count the characters at the start of `text` that fit within `width`."""
    used = 0.0
    for position, char in enumerate(text):
        used += size * _char_width(char)
        if used > width:
            return position
    return len(text)
