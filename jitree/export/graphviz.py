"""A tree in Graphviz's DOT language, with scikit-learn's keywords."""

import html
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np

from jitree._arguments import check_count
from jitree._cached import cached_property
from jitree._extras import extra
from jitree._hints import FilePath
from jitree.criteria import STEP
from jitree.export.colours import class_colour, tint
from jitree.export.conditions import Wording, printable
from jitree.export.describe import Description, Visit
from jitree.export.files import write_view
from jitree.export.names import Names
from jitree.kernels.tree import nodes
from jitree.model.fitted import Estimator, fitted_tree


def _quoted(*lines: str) -> str:
    # Graphviz reads entities even in plain labels.
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _marked_up(*lines: str) -> str:
    return "<" + "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines) + ">"


@dataclass
class _Boxes:
    """What goes in each node's box."""

    described: Description
    label: str
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int
    show_class: bool
    colours: list[str]  # one for each class, if the user chose them

    def _row(self, values: np.ndarray) -> list[str]:
        whole = not self.proportion and np.allclose(values, values.round(), rtol=1e-12, atol=0)
        return [f"{value:.0f}" if whole else str(round(value, self.precision)) for value in values.tolist()]

    def _value(self, node: int) -> str:
        tree = self.described.tree
        if self.described.classes:
            scale = 1.0 if self.proportion else tree.weighted_n_node_samples[node]
            return self.described.by_class(node, scale, self._row)
        values = [
            float(value if abs(value) > 1e16 else value.round(self.precision)) for value in tree.value[node, :, 0]
        ]
        return str(values[0] if len(values) == 1 else values)

    def is_multiway(self, node: int) -> bool:
        return bool(self.described.tree.splits.rule[node] & nodes.KIND == nodes.MULTIWAY)

    def lines(self, visit: Visit) -> list[str]:
        tree = self.described.tree
        node = visit.node
        named = self.label == "all" or (self.label == "root" and node == 0)
        lines = [f"{'node ' * named}#{node}"] if self.node_ids else []
        if visit.branches:
            lines.append(visit.branches[0].subject if self.is_multiway(node) else visit.branches[0].test)
        facts = {tree.criterion.name: str(round(float(tree.impurity[node]), self.precision))}
        facts = facts if self.impurity and tree.criterion is not STEP else {}
        rows = tree.n_node_samples
        if rows[0]:  # XGBoost records none
            facts["samples"] = f"{rows[node] / rows[0]:.1%}" if self.proportion else str(rows[node])
        facts["value"] = self._value(node)
        if self.described.classes and self.show_class:
            facts["class"] = ", ".join(self.described.winners(node))
        return lines + [f"{name} = {text}" if named else text for name, text in facts.items()]

    @cached_property
    def _strengths(self) -> np.ndarray:
        """A regression node's value, or with several outputs its purity, scaled to 0..1."""
        tree = self.described.tree.in_unit(self.described.tree.unit)
        level = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
        return (level - level.min()) / (np.ptp(level) or 1.0)

    def fill(self, node: int) -> str:
        if len(self.described.classes) != 1:
            return tint(class_colour(1), 0.8 * self._strengths[node])
        shares = self.described.shares(node)[0]
        second, first = np.sort(np.append(shares[shares > 0], [0.0, 0.0]))[-2:]
        winner = int(self.described.codes[node, 0])
        lead = (first - second) / (1 - second)
        return tint(self.colours[winner], lead) if self.colours else tint(class_colour(winner), 0.7 * lead)


def _chosen_colours(colours: Sequence[Any] | None, described: Description) -> list[str]:
    if colours is None or len(described.classes) != 1:
        return []
    if len(colours) != len(described.classes[0]):
        raise ValueError(f"fill_colors has {len(colours)} colours for {len(described.classes[0])} classes.")
    with extra("plot"):
        from matplotlib.colors import to_hex
    return list(map(to_hex, colours))


def export_graphviz(
    decision_tree: Estimator,
    out_file: FilePath | IO[str] | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Names | None = None,
    class_names: Names | bool | None = None,
    label: Literal["all", "root", "none"] = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int | None = None,
    fontname: str = "helvetica",
    fill_colors: Sequence[Any] | None = None,
    show_missing: bool | None = None,
    max_categories: int | None = 20,
) -> str | None:
    """A fitted tree as Graphviz DOT source.

    The keywords are scikit-learn's, with two more; only the defaults of ``class_names`` and ``precision`` differ.

    Parameters
    ----------
    decision_tree : a fitted jitree tree
        For one of a forest's, pass ``forest.estimators_[0]``.
    out_file : path or open text file, optional
        Where to write the source, in place of returning it.
    max_depth : int, optional
        The deepest level to draw.
    feature_names : list of str, dict or Series, optional
        In place of the model's own column names: a list in the columns' order, or a dict or Series by column.
    class_names : list of str, dict, Series or bool, optional
        By default the model's own labels. A list goes in the order of ``classes_``, and a dict or Series by label. True
        numbers the classes, and False leaves them out.
    label : {"all", "root", "none"}, default="all"
        Which boxes name their figures.
    filled : bool, default=False
        Colour each box by its class or value.
    leaves_parallel : bool, default=False
        Put all the leaves on one level.
    impurity : bool, default=True
        Show each node's impurity.
    node_ids : bool, default=False
        Show each node's number.
    proportion : bool, default=False
        Show shares in place of counts.
    rotate : bool, default=False
        Draw from left to right.
    rounded : bool, default=False
        Round the boxes' corners.
    special_characters : bool, default=False
        Write symbols such as ≤.
    precision : int, optional
        The number of decimals. By default thresholds have six significant digits, or as many as part the training rows,
        and other figures three decimals.
    fontname : str, default="helvetica"
        The font of all the text.
    fill_colors : list, optional
        With ``filled``, a colour for each class of a classifier with one output, in any form that Matplotlib reads.
    show_missing : bool, optional
        Say where missing values go at every split, or at none. By default, at the splits where training met some.
    max_categories : int or None, default=20
        A longer set of categories ends with a count of the rest.

    Returns
    -------
    str or None
        The source, unless ``out_file`` is given.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> jitree.export_graphviz(tree, filled=True).splitlines()[0]
    'digraph Tree {'
    """
    model = fitted_tree(decision_tree, "export_graphviz")
    check_count("max_depth", max_depth)
    check_count("precision", precision)
    check_count("max_categories", max_categories, 1)
    if label not in ("all", "root", "none"):
        raise ValueError(f"label must be 'all', 'root' or 'none'; got {label!r}.")
    symbols: dict[str, Any] = {"at_most": "≤", "unequal": "≠", "times": "×"} if special_characters else {}
    if precision is not None:
        symbols |= {"digits": lambda value: str(round(value, precision)), "least_digits": None}
    if feature_names is None and not model.schema.named:
        feature_names = [f"x[{column}]" for column in range(model.schema.n_columns)]
    given = None if isinstance(class_names, bool) else class_names
    described = Description(
        model, Wording(max_categories=max_categories, **symbols), feature_names, given, show_missing
    )
    if class_names is True:
        described.classes = [[f"y[{code}]" for code in range(len(names))] for names in described.classes]
    places = 3 if precision is None else precision
    colours = _chosen_colours(fill_colors if filled else None, described)
    boxes = _Boxes(described, label, impurity, node_ids, proportion, places, class_names is not False, colours)

    style = ", ".join(["filled"] * bool(filled) + ["rounded"] * bool(rounded))
    font = f"fontname={_quoted(printable(fontname))}"
    lines = [f'node [shape=box, style="{style}", color="black", {font}]', f"edge [{font}]"]
    lines += ["graph [ranksep=equally, splines=polyline]"] * bool(leaves_parallel) + ["rankdir=LR"] * bool(rotate)
    lines += [f"graph [label={_quoted(described.weight_note)}, {font}]"] * described.is_weighted
    spell = _marked_up if special_characters else _quoted
    ranks = defaultdict(list)
    for visit in described.walk(lambda node, depth: max_depth is None or depth <= max_depth):
        cut = max_depth is not None and visit.depth > max_depth
        fill = f', fillcolor="{"#c0c0c0" if cut else boxes.fill(visit.node)}"' if filled else ""
        lines.append(f"{visit.node} [label={_quoted('(...)') if cut else spell(*boxes.lines(visit))}{fill}]")
        if visit.branch:
            side = str(visit.node == described.tree.children[visit.parent, 0])
            words = visit.branch.label if boxes.is_multiway(visit.parent) else f"{side} {visit.branch.missing}"
            lines.append(f"{visit.parent} -> {visit.node} [label={spell(words.rstrip())}]")
        ranks[visit.depth if visit.branches else -1].append(str(visit.node))
    if leaves_parallel:
        lines += [f"{{rank=same ; {'; '.join(rank)}}}" for rank in ranks.values()]
    source = "digraph Tree {\n" + "".join(f"{line} ;\n" for line in lines) + "}"

    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        write_view(out_file, source, "DOT source")
    else:
        out_file.write(source)
    return None
