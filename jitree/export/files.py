"""Writing a view to a file whose name does not promise another format."""

from pathlib import Path

from jitree._hints import FilePath
from jitree.storage.atomic import replacing

_PICTURES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".emf", ".wmf", ".svgz"}
_DOCUMENTS = {".pdf", ".eps", ".ps", ".doc", ".docx", ".pptx", ".xlsx"}
# For each format that is written: the other endings that it may not take, and the remedy.
_FORMATS = {
    "SVG": ({".dot", ".gv"}, "Write a .svg file, and convert that with a browser, `rsvg-convert` or `cairosvg`."),
    "DOT source": ({".svg", ".html"}, "Write a .dot file for Graphviz's `dot -Tpng`, or use export_svg for a picture."),
    "HTML": ({".svg"}, "Write a .html file, and print or capture it in a browser; jitree.plot draws single charts."),
}


def check_ending(path: FilePath | None, written: str) -> None:
    others, remedy = _FORMATS[written]
    if path is not None and (ending := Path(path).suffix.lower()) in _PICTURES | _DOCUMENTS | others:
        raise ValueError(f"{path} would hold {written}, which is not what {ending} files hold. {remedy}")


def write_view(path: FilePath, text: str, written: str) -> None:
    check_ending(path, written)
    with replacing(path) as file:
        file.write(text.encode("utf-8"))
