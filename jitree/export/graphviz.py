"""Writes a tree in Graphviz's DOT language. The options are those of scikit-learn's `export_graphviz`."""

import html
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, Literal

import numpy as np

from jitree._arguments import check_count
from jitree._cached import cached_property
from jitree._extras import extra
from jitree._hints import FilePath
from jitree.criteria import STEP
from jitree.export.branches import Branch
from jitree.export.colours import class_colour, tint
from jitree.export.conditions import Wording, printable
from jitree.export.describe import Description, Visit
from jitree.export.files import write_view
from jitree.export.names import Names
from jitree.kernels.tree import nodes
from jitree.model.fitted import FittedModel, ModelLike, fitted_tree
from jitree.model.pipelines import unwrap

_TRUNCATED_FILL = "#c0c0c0"  # Grey, for the box that stands for a subtree below `max_depth`.


def _quoted(*lines: str) -> str:
    """Join the lines as a plain DOT string. Graphviz reads HTML entities even there, so "&" is escaped too."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _html_label(*lines: str) -> str:
    """Join the lines as one of DOT's HTML-like labels."""
    return "<" + "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines) + ">"


@dataclass(kw_only=True)
class _DotWriter:
    """Writes the DOT statements for a tree's nodes and edges. Most fields are the arguments of `export_graphviz`."""

    described: Description
    max_depth: int | None
    label: str
    filled: bool
    leaves_parallel: bool
    impurity: bool
    node_ids: bool
    proportion: bool
    special_characters: bool
    precision: int
    show_class: bool
    colours: list[str]  # One for each class, if the user chose them; otherwise empty.

    def statements(self) -> list[str]:
        statements = []
        ranks = defaultdict(list)  # The nodes to draw level with one another: by depth, but all the leaves under -1.
        for visit in self.described.walk(lambda node, depth: self._is_shown(depth)):
            statements.append(self._node_statement(visit))
            if visit.incoming:
                statements.append(self._edge_statement(visit.parent, visit.node, visit.incoming))
            ranks[visit.depth if visit.branches else -1].append(str(visit.node))
        if self.leaves_parallel:
            statements += [f"{{rank=same ; {'; '.join(rank)}}}" for rank in ranks.values()]
        return statements

    def _is_shown(self, depth: int) -> bool:
        return self.max_depth is None or depth <= self.max_depth

    def _is_multiway(self, node: int) -> bool:
        return bool(self.described.tree.splits.rule[node] & nodes.KIND == nodes.MULTIWAY)

    def _dot_label(self, *lines: str) -> str:
        return _html_label(*lines) if self.special_characters else _quoted(*lines)

    def _node_statement(self, visit: Visit) -> str:
        is_shown = self._is_shown(visit.depth)
        label = self._dot_label(*self._box_lines(visit)) if is_shown else _quoted("(...)")
        if not self.filled:
            return f"{visit.node} [label={label}]"
        fill = self._fill(visit.node) if is_shown else _TRUNCATED_FILL
        return f'{visit.node} [label={label}, fillcolor="{fill}"]'

    def _edge_statement(self, parent: int, child: int, branch: Branch) -> str:
        """Label a multiway split's edge with its category, and any other edge with True or False."""
        if self._is_multiway(parent):
            words = branch.label
        else:
            is_left = child == self.described.tree.children[parent, 0]
            words = f"{is_left} {branch.missing_note}"
        return f"{parent} -> {child} [label={self._dot_label(words.rstrip())}]"

    def _box_lines(self, visit: Visit) -> list[str]:
        node = visit.node
        shows_names = self.label == "all" or (self.label == "root" and node == 0)
        lines = []
        if self.node_ids:
            lines.append(f"node #{node}" if shows_names else f"#{node}")
        if visit.branches:
            first = visit.branches[0]
            lines.append(first.subject if self._is_multiway(node) else first.test)
        return lines + [f"{name} = {text}" if shows_names else text for name, text in self._statistics(node).items()]

    def _statistics(self, node: int) -> dict[str, str]:
        tree = self.described.tree
        statistics = {}
        # A boosted tree has no impurity, and nor has a leaf without rows.
        if self.impurity and tree.criterion is not STEP and tree.weighted_n_node_samples[node]:
            statistics[tree.criterion.name] = str(round(float(tree.impurity[node]), self.precision))
        n_rows = tree.n_node_samples
        if n_rows[0]:  # A model imported from XGBoost has no row counts.
            statistics["samples"] = f"{n_rows[node] / n_rows[0]:.1%}" if self.proportion else str(n_rows[node])
        statistics["value"] = self._value_text(node)
        if self.described.classes and self.show_class:
            statistics["class"] = ", ".join(self.described.predicted_classes(node))
        return statistics

    def _value_text(self, node: int) -> str:
        tree = self.described.tree
        if self.described.classes:
            scale = 1.0 if self.proportion else tree.weighted_n_node_samples[node]
            return self.described.class_shares_text(node, scale, self._format_class_amounts)
        if tree.has_vector_leaves:
            return self.described.steps_text(node, lambda step: str(round(step, self.precision) + 0.0))
        # A huge value has no decimals, and NumPy's rounding could overflow on it.
        values = [
            float(value if abs(value) > 1e16 else value.round(self.precision)) for value in tree.value[node, :, 0]
        ]
        return str(values[0] if len(values) == 1 else values)

    def _format_class_amounts(self, amounts: np.ndarray) -> list[str]:
        are_counts = not self.proportion and np.allclose(amounts, amounts.round(), rtol=1e-12, atol=0)
        return [f"{amount:.0f}" if are_counts else str(round(amount, self.precision)) for amount in amounts.tolist()]

    def _fill(self, node: int) -> str:
        """Tint a box with its class's colour, the more strongly the further the commonest class leads the next."""
        if self.described.tree.has_vector_leaves:  # The class that it raises most, by how far.
            rises = self.described.rises
            return tint(class_colour(int(rises[node].argmax())), 0.7 * rises[node].max())
        if len(self.described.classes) != 1:
            return tint(class_colour(1), 0.8 * self._fill_strengths[node])
        shares = self.described.class_shares(node)[0]
        second, first = np.sort(np.append(shares[shares > 0], [0.0, 0.0]))[-2:]
        lead = (first - second) / (1 - second)
        code = int(self.described.predicted_codes[node, 0])
        return tint(self.colours[code], lead) if self.colours else tint(class_colour(code), 0.7 * lead)

    @cached_property
    def _fill_strengths(self) -> np.ndarray:
        """Each regression node's value or, with several outputs, each node's purity, scaled from 0 to 1."""
        tree = self.described.tree.in_unit(self.described.tree.unit)
        level = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
        return (level - level.min()) / (np.ptp(level) or 1.0)


def _wording(precision: int | None, special_characters: bool, max_categories: int | None) -> Wording:
    wording = Wording(max_categories=max_categories)
    if special_characters:
        wording = replace(wording, at_most="≤", unequal="≠", times="×")
    if precision is not None:
        wording = replace(wording, format_number=lambda value: str(round(value, precision)), min_digits=None)
    return wording


def _describe(
    model: FittedModel, wording: Wording, feature_names: Any, class_names: Any, show_missing: bool | None
) -> Description:
    """Describe the tree with scikit-learn's names: x[i] for unnamed columns, and y[i] for `class_names=True`."""
    if feature_names is None and not model.schema.named:
        feature_names = [f"x[{position}]" for position in range(model.schema.n_columns)]
    given_classes = None if isinstance(class_names, bool) else class_names
    described = Description(model, wording, feature_names, given_classes, show_missing)
    if class_names is True:
        described.classes = [[f"y[{code}]" for code in range(len(names))] for names in described.classes]
    return described


def _chosen_colours(colours: Sequence[Any] | None, described: Description) -> list[str]:
    """Convert the user's `fill_colors` to "#rrggbb". Only a classifier with one output uses them."""
    if colours is None or len(described.classes) != 1:
        return []
    if len(colours) != len(described.classes[0]):
        raise ValueError(f"fill_colors has {len(colours)} colours for {len(described.classes[0])} classes.")
    with extra("plot"):
        from matplotlib.colors import to_hex
    return list(map(to_hex, colours))


def _style_statements(writer: _DotWriter, rounded: bool, rotate: bool, fontname: str) -> list[str]:
    """Return the statements that apply to the whole graph."""
    box_styles = []
    if writer.filled:
        box_styles.append("filled")
    if rounded:
        box_styles.append("rounded")
    font = f"fontname={_quoted(printable(fontname))}"
    statements = [f'node [shape=box, style="{", ".join(box_styles)}", color="black", {font}]', f"edge [{font}]"]
    if writer.leaves_parallel:
        statements.append("graph [ranksep=equally, splines=polyline]")
    if rotate:
        statements.append("rankdir=LR")
    if writer.described.is_weighted:
        statements.append(f"graph [label={_quoted(writer.described.weight_note)}, {font}]")
    return statements


def export_graphviz(
    decision_tree: ModelLike,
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
    model = fitted_tree(unwrap(decision_tree)[0], "export_graphviz")
    check_count("max_depth", max_depth)
    check_count("precision", precision)
    check_count("max_categories", max_categories, 1)
    if label not in ("all", "root", "none"):
        raise ValueError(f"label must be 'all', 'root' or 'none'; got {label!r}.")

    wording = _wording(precision, special_characters, max_categories)
    described = _describe(model, wording, feature_names, class_names, show_missing)
    writer = _DotWriter(
        described=described,
        max_depth=max_depth,
        label=label,
        filled=filled,
        leaves_parallel=leaves_parallel,
        impurity=impurity,
        node_ids=node_ids,
        proportion=proportion,
        special_characters=special_characters,
        precision=3 if precision is None else precision,
        show_class=class_names is not False,
        colours=_chosen_colours(fill_colors, described) if filled else [],
    )
    statements = _style_statements(writer, rounded, rotate, fontname) + writer.statements()
    source = "digraph Tree {\n" + "".join(f"{statement} ;\n" for statement in statements) + "}"

    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        write_view(out_file, source, "DOT source")
    else:
        out_file.write(source)
    return None
