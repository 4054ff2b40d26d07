"""A tree's picture in Matplotlib."""

from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path
from matplotlib.text import Text

from jitree._hints import TableLike
from jitree.export.names import Names
from jitree.export.picture import Extras, draw_tree
from jitree.export.shapes import Box, Words
from jitree.model.fitted import Estimator, fitted_tree
from jitree.plot.canvas import finished

_PIXELS_PER_INCH = 96
_MOST_INCHES = 100
_NARROWER = 0.92  # Matplotlib's own font is wider than those that the layout expects
_ROUTE = [Path.MOVETO, *[Path.LINETO, Path.CURVE3, Path.CURVE3] * 2, Path.LINETO]


def _points(artist: Any, size: float) -> float:
    """Text and lines keep their size beside the boxes, however large the axes are drawn."""
    (left, _), (right, _) = artist.axes.transData.transform([(0, 0), (size, 0)])
    return (right - left) * 72 / artist.figure.dpi


class _ScaledText(Text):
    size: float

    def draw(self, renderer: Any) -> None:
        self.set_fontsize(max(_points(self, self.size), 1.0))
        super().draw(renderer)


class _ScaledPath(PathPatch):
    size: float

    def draw(self, renderer: Any) -> None:
        self.set_linewidth(_points(self, self.size))
        super().draw(renderer)


def _add_box(ax: Axes, box: Box) -> None:
    style = f"round,pad=0,rounding_size={box.radius}" if box.radius else "square,pad=0"
    outline = FancyBboxPatch((box.x, box.y), box.width, box.height, boxstyle=style).get_path()
    patch = _ScaledPath(
        outline, facecolor=box.fill, edgecolor=box.outline or "none", linestyle="--" if box.dashed else "-"
    )
    patch.size = box.thickness
    ax.add_artist(patch)


def _add_words(ax: Axes, words: Words) -> None:
    style: dict[str, Any] = {"ha": "center" if words.centred else "left", "weight": "bold" if words.bold else "normal"}
    text = _ScaledText(words.x, words.y, words.text, color=words.colour, parse_math=False, usetex=False, **style)
    text.size = _NARROWER * words.size
    ax.add_artist(text).set_in_layout(False)


def tree(
    model: Estimator,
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
    drawing = draw_tree(fitted_tree(model, "plot.tree"), max_depth, highlight, names, orientation, extras)
    if ax is None:
        from matplotlib import pyplot

        scale = max(_PIXELS_PER_INCH, drawing.width / _MOST_INCHES, drawing.height / _MOST_INCHES)
        ax = pyplot.figure(figsize=(drawing.width / scale, drawing.height / scale)).add_axes((0, 0, 1, 1))
    ax.set(xlim=(0, drawing.width), ylim=(drawing.height, 0), aspect="equal")
    ax.set_axis_off()
    for edge in drawing.edges:
        patch = _ScaledPath(Path(edge.points, _ROUTE), fill=False, edgecolor=edge.colour, capstyle="butt")
        patch.size = edge.thickness
        ax.add_artist(patch)
    for shape in (shape for group in drawing.groups for shape in group.shapes):
        _add_box(ax, shape) if isinstance(shape, Box) else _add_words(ax, shape)
    return finished(ax)
