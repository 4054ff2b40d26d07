"""Writes a tree's picture as SVG. It has no style sheet, script or id, so any number of pictures can share a page."""

from typing import Any, Literal

from jitree._hints import FilePath, TableLike
from jitree.export.markup import FONT, Markup, tag
from jitree.export.names import Names
from jitree.export.picture import Extras, draw_tree
from jitree.export.shapes import Box, Drawing, Edge, Group, Words
from jitree.model.fitted import FittedModel, ModelLike, fitted_tree
from jitree.model.pipelines import unwrap_with_row

_MIN_SCALE = 0.75  # A page may shrink a picture to this share of its width. Below that, scrolling is easier to read.

# The SVG path command before each of an `Edge`'s points: Move, Line, or Quadratic curve, which takes two points.
_EDGE_COMMANDS = ("M", "L", "Q", " ", "L", "Q", " ", "L")


class Svg(Markup):
    """An SVG document, as `export_svg` gives it.

    It is a ``str``, which a notebook shows as a picture.

    Examples
    --------
    >>> import jitree
    >>> tree = jitree.ID3Classifier().fit(*jitree.datasets.load("play_tennis"))
    >>> jitree.export_svg(tree).save("tennis.svg")[:4]
    '<svg'
    """

    _format = "SVG"

    def _repr_svg_(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return _scrollable(self)


def _scrollable(picture: Svg) -> Markup:
    """Wrap a picture in HTML that lets a narrow page shrink it a little, and then scrolls it sideways."""
    view_box_size = picture.partition('viewBox="0 0 ')[2]
    width = int(view_box_size.partition(" ")[0])
    shrinkable = tag("div", picture, style=f"min-width:{_MIN_SCALE * width:.0f}px")
    return tag("div", shrinkable, style="overflow-x:auto")


def _text_element(words: Words) -> Markup:
    style: dict[str, Any] = {}
    if words.centred:
        style["text_anchor"] = "middle"
    if words.bold:
        style["font_weight"] = "bold"
    return tag("text", words.text, x=words.x, y=words.y, font_size=words.size, fill=words.colour, **style)


def _rect_element(box: Box) -> Markup:
    style: dict[str, Any] = {}
    if box.radius:
        style["rx"] = box.radius
    if box.outline:
        style["stroke"] = box.outline
    if box.thickness > 1:
        style["stroke_width"] = box.thickness
    if box.dashed:
        style["stroke_dasharray"] = "4 3"
    return tag("rect", x=box.x, y=box.y, width=box.width, height=box.height, fill=box.fill, **style)


def _path_element(edge: Edge) -> Markup:
    steps = (f"{command}{x:.1f} {y:.1f}" for command, (x, y) in zip(_EDGE_COMMANDS, edge.points, strict=True))
    return tag("path", d="".join(steps), fill="none", stroke=edge.colour, stroke_width=edge.thickness)


def _group_element(group: Group) -> Markup:
    tooltip = [] if group.tooltip is None else [tag("title", group.tooltip)]
    shapes = [_text_element(shape) if isinstance(shape, Words) else _rect_element(shape) for shape in group.shapes]
    return tag("g", *tooltip, *shapes, class_=group.kind)


def _document(drawing: Drawing) -> Svg:
    element = tag(
        "svg",
        *map(_path_element, drawing.edges),
        *map(_group_element, drawing.groups),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {drawing.width} {drawing.height}",
        font_family=FONT,
        width=drawing.width,
        height=drawing.height,
        style="max-width:100%;height:auto",
        aria_label=drawing.description,
    )
    return Svg(element)


def picture_of(model: FittedModel, class_names: Names | None = None) -> Markup:
    """Return a tree's picture with the default options, as HTML for a notebook or the report."""
    drawing = draw_tree(model, None, None, (None, class_names), "sideways", Extras())
    return _scrollable(_document(drawing))


def export_svg(
    model: ModelLike,
    path: FilePath | None = None,
    *,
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
) -> Svg:
    """A fitted tree as a picture.

    Parameters
    ----------
    model : a fitted jitree tree
        For one of a forest's, pass ``forest.estimators_[0]``.
    path : path, optional
        Also write the picture to this file, as SVG. Another format's ending, such as ``.png``, raises ValueError.
    max_depth : int, optional
        How many levels of tests to draw. By default a small tree is drawn whole, and a large one is cut, with a note.
    highlight : dict, Series, 1-D array or one-row table, optional
        Mark this row's path; unless ``max_depth`` is given, all the way to its leaf. A row that a missing value shares
        among branches is marked along the heaviest.
    feature_names : list of str, dict or Series, optional
        In place of the model's own column names: a list in the columns' order, or a dict or Series by column.
    class_names : list of str, dict or Series, optional
        In place of the labels: a list in the order of ``classes_``, or a dict or Series by label. With several outputs,
        a list of those.
    show_missing : bool, optional
        Say where missing values go at every split, or at none. By default, at the splits where training met some.
    orientation : {"sideways", "top_down"}, default="sideways"
        Sideways suits long names and many branches. Top down is as in the textbooks.
    node_ids : bool, default=False
        Give each node's number, as `explain_node` and `snip` take it.
    class_counts : bool, default=False
        Give the training weight of each class, or of the six commonest.
    impurity, gain : bool, default=False
        Give each node's impurity, and how much of it each split removes.

    Returns
    -------
    Svg
        SVG text, which a notebook shows as a picture.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> picture = jitree.export_svg(tree, "tennis.svg", highlight={"outlook": "sunny"})
    >>> picture[:4]
    '<svg'
    """
    names = (feature_names, class_names, show_missing)
    extras = Extras(node_ids, class_counts, impurity, gain)
    model, highlight = unwrap_with_row(model, highlight)
    drawing = draw_tree(fitted_tree(model, "export_svg"), max_depth, highlight, names, orientation, extras)
    picture = _document(drawing)
    return picture if path is None else picture.save(path)
