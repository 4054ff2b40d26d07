"""Writes SVG, DOT or HTML text to a file, and refuses a file name that promises another format."""

from pathlib import Path

from jitree._hints import FilePath
from jitree.storage.atomic import replacing

# No export writes these formats.
_PICTURES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".emf", ".wmf", ".svgz"}
_DOCUMENTS = {".pdf", ".eps", ".ps", ".doc", ".docx", ".pptx", ".xlsx"}

# For each format that is written: the further endings that it may not have, and the error message's advice.
_FORMATS = {
    "SVG": ({".dot", ".gv"}, "Write a .svg file, and convert that with a browser, `rsvg-convert` or `cairosvg`."),
    "DOT source": ({".svg", ".html"}, "Write a .dot file for Graphviz's `dot -Tpng`, or use export_svg for a picture."),
    "HTML": ({".svg"}, "Write a .html file, and print or capture it in a browser; jitree.plot draws single charts."),
}


def check_ending(path: FilePath | None, file_format: str) -> None:
    """Raise ValueError if the path's ending belongs to another format."""
    if path is None:
        return
    wrong_endings, advice = _FORMATS[file_format]
    ending = Path(path).suffix.lower()
    if ending in _PICTURES | _DOCUMENTS | wrong_endings:
        raise ValueError(f"{path} would hold {file_format}, which is not what {ending} files hold. {advice}")


def write_view(path: FilePath, text: str, file_format: str) -> None:
    """Check the path's ending, and write the text atomically as UTF-8."""
    check_ending(path, file_format)
    with replacing(path) as file:
        file.write(text.encode("utf-8"))
