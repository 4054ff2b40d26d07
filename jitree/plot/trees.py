"""A tree's picture in Matplotlib. `export/picture.py` lays it out in pixels, which become the axes' coordinates."""

from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path
from matplotlib.text import Text

from jitree._hints import TableLike
from jitree.export.names import Names
from jitree.export.picture import Extras, draw_tree
from jitree.export.shapes import Box, Words
from jitree.model.fitted import ModelLike, fitted_tree
from jitree.model.pipelines import unwrap_with_row
from jitree.plot.fonts import with_fallback_fonts

_PIXELS_PER_INCH = 96
_POINTS_PER_INCH = 72
_MOST_INCHES = 100  # A picture that would be wider or taller than this is shrunk.
_FONT_SCALE = 0.92  # Matplotlib's own font is wider than those that the layout expects.

# An edge is three straight lines, joined by two rounded corners. A corner takes two points: its control and its end.
_CORNER = [Path.CURVE3, Path.CURVE3]
_EDGE_PATH_CODES = [Path.MOVETO, Path.LINETO, *_CORNER, Path.LINETO, *_CORNER, Path.LINETO]


def _in_points(artist: Any, length: float) -> float:
    """Convert a length in the axes' coordinates to points, at the size at which the axes are being drawn."""
    (left, _), (right, _) = artist.axes.transData.transform([(0, 0), (length, 0)])
    return (right - left) * _POINTS_PER_INCH / artist.figure.dpi


class _ScaledText(Text):
    """Text that keeps its size relative to the boxes, however large the axes are drawn."""

    size: float  # The font size, in the axes' coordinates.

    def draw(self, renderer: Any) -> None:
        self.set_fontsize(max(_in_points(self, self.size), 1.0))
        super().draw(renderer)


class _ScaledPath(PathPatch):
    """A path whose line keeps its width relative to the boxes."""

    thickness: float  # In the axes' coordinates.

    def draw(self, renderer: Any) -> None:
        self.set_linewidth(_in_points(self, self.thickness))
        super().draw(renderer)


def _new_axes(width: float, height: float) -> Axes:
    """Return axes that fill a new figure, for a picture of this size in pixels."""
    from matplotlib import pyplot

    pixels_per_inch = max(_PIXELS_PER_INCH, width / _MOST_INCHES, height / _MOST_INCHES)
    figure = pyplot.figure(figsize=(width / pixels_per_inch, height / pixels_per_inch))
    return figure.add_axes((0, 0, 1, 1))


def _add_box(ax: Axes, box: Box) -> None:
    style = f"round,pad=0,rounding_size={box.radius}" if box.radius else "square,pad=0"
    outline = FancyBboxPatch((box.x, box.y), box.width, box.height, boxstyle=style).get_path()
    linestyle = "--" if box.dashed else "-"
    patch = _ScaledPath(outline, facecolor=box.fill, edgecolor=box.outline or "none", linestyle=linestyle)
    patch.thickness = box.thickness
    ax.add_artist(patch)


def _add_words(ax: Axes, words: Words) -> None:
    text = _ScaledText(
        words.x,
        words.y,
        words.text,
        color=words.colour,
        ha="center" if words.centred else "left",
        weight="bold" if words.bold else "normal",
        parse_math=False,
        usetex=False,
    )
    text.size = _FONT_SCALE * words.size
    text.set_in_layout(False)
    ax.add_artist(text)


def tree(
    model: ModelLike,
    *,
    ax: Axes | None = None,
    max_depth: int | None = None,
    highlight: TableLike | None = None,
    feature_names: Names | None = None,
    class_names: Names | None = None,
    show_missing: bool | None = None,
    orientation: Literal["sideways", "top_down"] = "sideways",
    node_ids: bool = False,
    class_counts: bool = False,
    impurity: bool = False,
    gain: bool = False,
) -> Axes:
    """The picture of `jitree.export_svg`, for a PNG, a PDF or a figure of several panels.

    Parameters
    ----------
    model : a fitted jitree tree
        For one of a forest's, pass ``forest.estimators_[0]``.
    ax : matplotlib Axes, optional
        Where to draw; the text is scaled to fit. By default, on a new figure of the picture's own size.
    max_depth, highlight, feature_names, class_names, show_missing : as in `jitree.export_svg`
        What to draw, and what to call it.
    orientation, node_ids, class_counts, impurity, gain : as in `jitree.export_svg`
        Which way the tree grows, and what more its nodes say.

    Returns
    -------
    matplotlib Axes
        Those drawn on.

    Examples
    --------
    >>> import jitree
    >>> model = jitree.ID3Classifier().fit(*jitree.datasets.load("play_tennis"))
    >>> jitree.plot.tree(model, orientation="top_down", gain=True).figure.savefig("tennis.pdf")
    """
    names = (feature_names, class_names, show_missing)
    extras = Extras(node_ids, class_counts, impurity, gain)
    model, highlight = unwrap_with_row(model, highlight)
    drawing = draw_tree(fitted_tree(model, "plot.tree"), max_depth, highlight, names, orientation, extras)
    if ax is None:
        ax = _new_axes(drawing.width, drawing.height)
    ax.set(xlim=(0, drawing.width), ylim=(drawing.height, 0), aspect="equal")  # As in SVG, y grows downwards.
    ax.set_axis_off()
    for edge in drawing.edges:
        patch = _ScaledPath(Path(edge.points, _EDGE_PATH_CODES), fill=False, edgecolor=edge.colour, capstyle="butt")
        patch.thickness = edge.thickness
        ax.add_artist(patch)
    for group in drawing.groups:
        for shape in group.shapes:
            if isinstance(shape, Box):
                _add_box(ax, shape)
            else:
                _add_words(ax, shape)
    return with_fallback_fonts(ax)
