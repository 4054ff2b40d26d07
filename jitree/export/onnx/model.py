"""`export_onnx`: a model of cuts and subsets as an ONNX model."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from jitree._extras import extra
from jitree.data.column import Column
from jitree.data.features import FeatureMap, Identity, transform_code
from jitree.data.limits import examples
from jitree.data.values import native
from jitree.export.onnx.stages import write_stages
from jitree.export.onnx.trees import ensemble_attributes, ensemble_bytes
from jitree.model.fitted import Estimator, FittedModel, fitted_predictor

if TYPE_CHECKING:
    from onnx import ModelProto

    from jitree.export.onnx.graph import Graph

# For each transform: a function from it, the graph and its sources' tensors to the feature's tensor.
TRANSFORM_WRITERS: dict[type, Callable[..., str]] = {Identity: lambda transform, graph, source: source}

_MOST_BYTES = 2**31 - 1  # in a protocol buffer


def export_onnx(model: Estimator) -> "ModelProto":
    """A CART tree, a forest or boosted trees as an ONNX model. It needs the ``onnx`` extra.

    What ONNX cannot express raises ValueError.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.

    Returns
    -------
    onnx.ModelProto
        It has an N × 1 input named for each column: string for text (missing is ""), else double (missing is NaN), with
        dates and durations in seconds. After fitting on an array it has one double matrix, ``X``. It gives
        ``prediction`` and, for a classifier, ``probabilities``.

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

    taken = fitted_predictor(model, "export_onnx")
    classes = taken.target.classes
    n_outputs = taken.target.n_outputs
    if classes is not None and n_outputs > 1:
        raise ValueError("ONNX export does not support a classifier with several outputs.")
    graph = Graph(taken.schema.names if taken.schema.named else [])
    # Margins hardly ever tie, so the runtime may add their trees in its own order.
    write_sums = _sums_in_any_order if taken.has_margins else _sums_in_order
    sums = write_sums(graph, taken, _features(graph, taken.features))
    values, codes = write_stages(graph, taken.output, sums, taken.ensemble.shape[1])
    if classes is not None:
        labels = _uniform(classes[0], "the class labels")
        graph.output("prediction", graph.add("Gather", labels, codes), labels.dtype)
        graph.output("probabilities", values, np.dtype(float), len(labels))
    elif n_outputs == 1:
        graph.output("prediction", graph.add("Squeeze", values, np.array([1])), np.dtype(float))
    else:
        graph.output("prediction", values, np.dtype(float), n_outputs)
    return graph.model(taken.name)


def _uniform(values: Collection[Any], what: str) -> np.ndarray:
    """Categories or class labels as an array of one of ONNX's types."""
    values = list(map(native, values))
    if values and all(isinstance(value, str) for value in values):
        return np.array(values, object)
    if all(type(value) in (bool, int, float) for value in values) and (array := np.array(values)).dtype != object:
        return array
    raise ValueError(f"ONNX cannot express {what} ({examples(values)}): they must be all text, numbers or booleans.")


def _keys(column: Column) -> np.ndarray:
    """A column's categories as its input holds them."""
    keys = _uniform(column.categories, f"the categories of column {column.name!r}")
    if "" in column.codes:
        raise ValueError(f"Column {column.name!r} has the category '', which in ONNX stands for a missing value.")
    if keys.dtype != object and keys.astype(float).tolist() != list(column.categories):
        raise ValueError(f"Column {column.name!r} has categories that a double cannot hold; make them text.")
    return keys if keys.dtype == object else keys.astype(float)


def _features(graph: "Graph", features: FeatureMap) -> str:
    """The matrix that the trees read: categories become their codes, and unseen ones NaN."""
    schema = features.inputs
    keys = {position: _keys(column) for position, column in schema.special.items() if column.is_coded}
    if schema.named:
        dtypes = [keys.get(position, np.empty(0)).dtype for position in range(schema.n_columns)]
        columns = [graph.input(name, dtype, 1) for name, dtype in zip(schema.names, dtypes, strict=True)]
    elif text := [position for position, values in keys.items() if values.dtype == object]:
        raise ValueError(f"ONNX's one input X cannot hold the text of column {text[0]}; fit on a DataFrame.")
    else:
        matrix = graph.input("X", np.dtype(float), schema.n_columns)
        if not keys and features.is_identity:
            return matrix
        columns = graph.columns(matrix, schema.n_columns)
    for position, values in keys.items():
        if len(values):  # a column that was all missing is never tested
            codes = {"values_tensor": np.arange(len(values), dtype=float), "default_tensor": np.array([np.nan])}
            columns[position] = graph.add("LabelEncoder", columns[position], keys_tensor=values, **codes)
    written = [
        transform_code(features, position, TRANSFORM_WRITERS, "ONNX")(transform, graph, *(columns[s] for s in sources))
        for position, (sources, transform) in enumerate(features)
    ]
    return graph.add("Concat", *written, axis=1)


def _answers(model: FittedModel) -> tuple[np.ndarray, list[np.ndarray]]:
    """The leaves' distinct answers, and each leaf's row among them. It stops as soon as the file would be too large."""
    found: dict[bytes, int] = {}
    rows = []
    width = int(np.prod(model.ensemble.shape))
    room = _MOST_BYTES - ensemble_bytes(model.trees)
    for tree in model.trees:
        answers = np.asarray(model.ensemble.answers_of(tree)[tree.feature < 0], float)
        rows.append(np.array([found.setdefault(answer.tobytes(), len(found)) for answer in answers]))
        if len(found) * width * 8 > room:
            raise ValueError(
                f"This {model.name} has {sum(each.n_leaves for each in model.trees):,} leaves of {width:,} values "
                "each, which exceed ONNX's limit of 2 GB. Grow fewer trees, or set min_samples_leaf or max_depth."
            )
    return np.frombuffer(b"".join(found)).reshape(-1, width), rows


def _sums_in_order(graph: "Graph", model: FittedModel, features: str) -> str:
    """The sum of each row's leaves, added as the scorer adds them.

    An ONNX leaf holds one number, so it points at a row of a table of answers. These are added here, in the scorer's
    order: a runtime's own sum follows its threads, and its rounding would break ties between classes another way.
    """
    trees = model.trees
    distinct, rows = _answers(model)
    attributes = ensemble_attributes(trees, model.features.schema, rows, len(trees))
    found = graph.indices(graph.add("TreeEnsemble", features, **attributes))
    table = graph.constant(distinct)
    total, *others = (graph.add("Gather", table, column) for column in graph.columns(found, len(trees)))
    for answer in others:
        total = graph.add("Add", total, answer)
    return graph.add("Squeeze", total, np.array([1]))


def _sums_in_any_order(graph: "Graph", model: FittedModel, features: str) -> str:
    """The sums of trees that each add one number, which `TreeEnsemble` can make by itself."""
    trees = model.trees
    if ensemble_bytes(trees) > _MOST_BYTES:
        raise ValueError(
            f"This {model.name} exceeds ONNX's limit of 2 GB, which has every test list its categories. Grow fewer or "
            "smaller trees, or leave out the columns of very many values."
        )
    steps = [tree.leaves.value_amount[~tree.splits.link[tree.feature < 0]] for tree in trees]
    n_margins = model.ensemble.shape[1]
    return graph.add("TreeEnsemble", features, **ensemble_attributes(trees, model.features.schema, steps, n_margins))
