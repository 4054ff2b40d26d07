"""`export_onnx`: assembles the graph, which reads the inputs, sums the trees' leaves and applies the output stages."""

from typing import TYPE_CHECKING

import numpy as np

from jitree._extras import extra
from jitree.export.onnx.inputs import input_positions, read_features, uniform_array
from jitree.export.onnx.stages import write_stages
from jitree.export.onnx.trees import add_ensemble, ensemble_bytes
from jitree.model.fitted import FittedModel, ModelLike, fitted_predictor

if TYPE_CHECKING:
    from onnx import ModelProto

    from jitree.export.onnx.graph import Graph

_MAX_BYTES = 2**31 - 1  # An ONNX file is a protocol buffer, which holds at most this much.


def export_onnx(model: ModelLike) -> "ModelProto":
    """A CART tree, a forest or boosted trees as an ONNX model. It needs the ``onnx`` extra.

    What ONNX cannot express raises ValueError, such as a test on text that spells numbers or dates.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.

    Returns
    -------
    onnx.ModelProto
        It has an N × 1 input named for each column that it reads: string for text (missing is ""), else double (missing
        is NaN), with dates and durations in seconds. After fitting on an array it has one double matrix, ``X``. It
        gives ``prediction`` and, for a classifier, ``probabilities``.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> [output.name for output in jitree.export_onnx(tree).graph.output]
    ['prediction', 'probabilities']
    """
    with extra("onnx"):
        from jitree.export.onnx.graph import Graph

    fitted_model = fitted_predictor(model, "export_onnx")
    classes = fitted_model.target.classes
    n_outputs = fitted_model.target.n_outputs
    if classes is not None and n_outputs > 1:
        raise ValueError("ONNX export does not support a classifier with several outputs.")

    schema = fitted_model.schema
    positions = input_positions(fitted_model)
    graph = Graph([schema.names[position] for position in positions] if schema.named else [])
    features = read_features(graph, fitted_model.features, positions)
    # Margins hardly ever tie, so the runtime may add their trees in its own order. It can if a leaf holds one number.
    runtime_can_add = fitted_model.has_margins and not fitted_model.has_vector_leaves
    write_sums = _sums_in_any_order if runtime_can_add else _sums_in_order
    sums = write_sums(graph, fitted_model, features)
    if fitted_model.offset:
        sums = graph.add("Add", sums, _finite_column(graph, features, fitted_model.offset.feature))
    values, codes = write_stages(graph, fitted_model.output, sums, fitted_model.ensemble.shape[1])

    if classes is not None:
        labels = uniform_array(classes[0], "the class labels")
        graph.output("prediction", graph.add("Gather", labels, codes), labels.dtype)
        graph.output("probabilities", values, np.dtype(float), len(labels))
    elif n_outputs == 1 and not fitted_model.has_levels:
        graph.output("prediction", graph.add("Squeeze", values, np.array([1])), np.dtype(float))
    else:
        graph.output("prediction", values, np.dtype(float), n_outputs)
    return graph.to_model(fitted_model.name)


def _finite_column(graph: "Graph", features: str, position: int) -> str:
    """Return one feature, shaped (rows, 1), with NaN for an infinity. Less itself, an infinity gives NaN."""
    column = graph.add("Gather", features, np.array([position]), axis=1)
    return graph.add("Add", column, graph.add("Sub", column, column))


def _leaf_value_table(model: FittedModel) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a table whose rows are the leaves' distinct value vectors and, for each tree, its leaves' rows in it.

    This raises ValueError as soon as the table outgrows what an ONNX file can hold.
    """
    row_of_value: dict[bytes, int] = {}
    rows_by_tree = []
    width = int(np.prod(model.ensemble.shape))
    bytes_per_row = 8 * width
    bytes_left = _MAX_BYTES - ensemble_bytes(model.trees)
    for tree in model.trees:
        leaf_values = np.asarray(model.ensemble.answers_of(tree)[tree.feature < 0], float)
        rows = [row_of_value.setdefault(value.tobytes(), len(row_of_value)) for value in leaf_values]
        rows_by_tree.append(np.array(rows))
        if len(row_of_value) * bytes_per_row > bytes_left:
            raise ValueError(
                f"This {model.name} has {sum(each.n_leaves for each in model.trees):,} leaves of {width:,} values "
                "each, which exceed ONNX's limit of 2 GB. Grow fewer trees, or set min_samples_leaf or max_depth."
            )
    return np.frombuffer(b"".join(row_of_value)).reshape(-1, width), rows_by_tree


def _sums_in_order(graph: "Graph", model: FittedModel, features: str) -> str:
    """Sum each row's leaves in the trees' order, as the scorers do.

    An ONNX leaf holds only one number. So each tree has a target of its own, where it gives its leaf's row in a table
    of values. Those rows are then added one by one. A runtime's own sum would depend on its threads, and its rounding
    would break ties between classes in another way.
    """
    n_trees = len(model.trees)
    leaf_values, rows_by_tree = _leaf_value_table(model)
    table_rows = graph.as_indices(add_ensemble(graph, model, features, rows_by_tree, n_targets=n_trees))
    table = graph.constant(leaf_values)
    tree_values = [graph.add("Gather", table, rows) for rows in graph.columns(table_rows, n_trees)]
    total = tree_values[0]
    for values in tree_values[1:]:
        total = graph.add("Add", total, values)
    return graph.add("Squeeze", total, np.array([1]))


def _sums_in_any_order(graph: "Graph", model: FittedModel, features: str) -> str:
    """Sum trees that each add one number to a margin, which `TreeEnsemble` can do by itself."""
    trees = model.trees
    if ensemble_bytes(trees) > _MAX_BYTES:
        raise ValueError(
            f"This {model.name} exceeds ONNX's limit of 2 GB, which has every test list its categories. Grow fewer or "
            "smaller trees, or leave out the columns of very many values."
        )
    leaf_values = []
    for tree in trees:
        leaf_indices = ~tree.splits.link[tree.feature < 0]  # In the order of their nodes.
        leaf_values.append(tree.leaves.value_amount[leaf_indices])
    return add_ensemble(graph, model, features, leaf_values, n_targets=model.ensemble.shape[1])
