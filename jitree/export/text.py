"""A tree as indented text, laid out as scikit-learn lays it out."""

from collections.abc import Iterable

from jitree._arguments import check_count
from jitree.export.conditions import Wording, readable
from jitree.export.describe import Description
from jitree.export.names import Names
from jitree.model.digits import DIGITS
from jitree.model.fitted import ModelLike, fitted_tree
from jitree.model.pipelines import unwrap


def export_text(
    decision_tree: ModelLike,
    *,
    feature_names: Names | None = None,
    class_names: Names | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = None,
    show_weights: bool = False,
    show_missing: bool | None = None,
    max_categories: int | None = 20,
) -> str:
    """A fitted tree's tests and answers, one to a line.

    Parameters
    ----------
    decision_tree : a fitted jitree tree
        For one of a forest's, pass ``forest.estimators_[0]``.
    feature_names : list of str, dict or Series, optional
        In place of the model's own column names: a list in the columns' order, or a dict or Series by column.
    class_names : list of str, dict or Series, optional
        In place of the labels: a list in the order of ``classes_``, or a dict or Series by label. With several outputs,
        a list of those.
    max_depth : int or None, default=10
        Splits below this depth are summed up in one line.
    spacing : int, default=3
        The indent of each level.
    decimals : int, optional
        By default at least two, and more where six significant digits need them. A threshold gets more still if that
        is needed to part the training rows.
    show_weights : bool, default=False
        Print each leaf's training weight for each class.
    show_missing : bool, optional
        Say where missing values go at every split, or at none. By default, at the splits where training met some.
    max_categories : int or None, default=20
        A longer set of categories ends with a count of the rest.

    Returns
    -------
    str
        Laid out as scikit-learn's ``export_text`` lays it out.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> print(jitree.export_text(tree))
    |--- outlook = overcast
    |   |--- class: yes
    |--- outlook != overcast
    |   |--- class: no
    """
    model = fitted_tree(unwrap(decision_tree)[0], "export_text")
    check_count("max_depth", max_depth)
    check_count("spacing", spacing, 1, optional=False)
    check_count("decimals", decimals)
    check_count("max_categories", max_categories, 1)

    def format_number(value: float) -> str:
        return readable(value, 2) if decimals is None else f"{value:.{decimals}f}"

    def line(depth: int, text: str) -> str:
        indent = ("|" + " " * spacing) * depth
        return f"{indent}|{'-' * spacing} {text}\n"

    min_digits = DIGITS if decimals is None else None
    # scikit-learn pads ">" to the width of "<=".
    wording = Wording(format_number, min_digits, max_categories=max_categories, above="> ")
    described = Description(model, wording, feature_names, class_names, show_missing)
    lines = []
    for visit in described.walk(lambda node, depth: max_depth is None or depth <= max_depth):
        if visit.incoming:
            lines.append(line(visit.depth - 1, f"{visit.incoming.subject} {visit.incoming.label}"))
        if described.is_leaf(visit.node):
            lines.append(line(visit.depth, _leaf_text(described, visit.node, show_weights)))
        elif not visit.branches:
            lines.append(line(visit.depth, f"truncated branch of depth {described.n_levels_below(visit.node) + 1}"))
    return "".join(lines)


def _leaf_text(described: Description, node: int, show_weights: bool) -> str:
    def format_all(values: Iterable[float]) -> list[str]:
        return list(map(described.wording.format_number, values))

    tree = described.tree
    if tree.has_vector_leaves:
        return f"value: {described.steps_text(node, described.wording.format_number)}"
    if not described.classes:
        return f"value: [{', '.join(format_all(tree.value[node, :, 0]))}]"
    text = f"class: {', '.join(described.predicted_classes(node))}"
    if show_weights:
        weights = described.class_shares_text(node, tree.weighted_n_node_samples[node], format_all)
        return f"weights: {weights} {text}"
    return text
