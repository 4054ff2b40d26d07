"""A tree's picture as SVG. There is no style sheet, script or id, so any number of them can share a page."""

from typing import Any, Literal

from jitree._hints import FilePath, TableLike
from jitree.export.markup import FONT, Markup, tag
from jitree.export.names import Names
from jitree.export.picture import Extras, draw_tree
from jitree.export.shapes import Box, Drawing, Edge, Group, Words
from jitree.model.fitted import Estimator, FittedModel, fitted_tree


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
        return _scrolling(self)


def _scrolling(picture: Svg) -> Markup:
    """A narrow page may shrink it a little; past that, scrolling reads better."""
    width = int(picture.partition('viewBox="0 0 ')[2].partition(" ")[0])
    return tag("div", tag("div", picture, style=f"min-width:{0.75 * width:.0f}px"), style="overflow-x:auto")


def _shape(shape: Box | Words) -> Markup:
    style: dict[str, Any]
    if isinstance(shape, Words):
        style = {"text_anchor": "middle" * shape.centred, "font_weight": "bold" * shape.bold}
        given = {name: value for name, value in style.items() if value}
        return tag("text", shape.text, x=shape.x, y=shape.y, font_size=shape.size, fill=shape.colour, **given)
    style = {"rx": shape.radius, "stroke": shape.outline, "stroke_width": shape.thickness * (shape.thickness > 1)}
    given = {name: value for name, value in (style | {"stroke_dasharray": "4 3" * shape.dashed}).items() if value}
    return tag("rect", x=shape.x, y=shape.y, width=shape.width, height=shape.height, fill=shape.fill, **given)


def _edge(edge: Edge) -> Markup:
    route = "".join(f"{step}{x:.1f} {y:.1f}" for step, (x, y) in zip("MLQ LQ L", edge.points, strict=True))
    return tag("path", d=route, fill="none", stroke=edge.colour, stroke_width=edge.thickness)


def _group(group: Group) -> Markup:
    title = [] if group.tooltip is None else [tag("title", group.tooltip)]
    return tag("g", *title, *map(_shape, group.shapes), class_=group.kind)


def _svg(drawing: Drawing) -> Svg:
    width, height, edges, groups, about = drawing
    frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width} {height}", "font_family": FONT}
    size = {"width": width, "height": height, "style": "max-width:100%;height:auto"}
    return Svg(tag("svg", *map(_edge, edges), *map(_group, groups), **frame, **size, aria_label=about))


def picture_of(model: FittedModel, class_names: Names | None = None) -> Markup:
    """As a notebook or a report shows it."""
    return _scrolling(_svg(draw_tree(model, None, None, (None, class_names), "sideways", Extras())))


def export_svg(
    model: Estimator,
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
    picture = _svg(draw_tree(fitted_tree(model, "export_svg"), max_depth, highlight, names, orientation, extras))
    return picture if path is None else picture.save(path)
