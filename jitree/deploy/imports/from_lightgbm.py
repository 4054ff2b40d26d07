"""`from_lightgbm`: reading LightGBM's text model."""

import json
import re
from typing import Any

import numpy as np

from jitree.data.column import Column
from jitree.data.limits import examples
from jitree.data.schema import Schema
from jitree.data.values import DAMAGE
from jitree.deploy.imports.boosters import ForeignBooster, ForeignTree, UnmatchedError, bits_set, converted, saved_model

_LOSSES = {
    **dict.fromkeys(("regression", "huber", "fair"), "squared_error"),
    **dict.fromkeys(("regression_l1", "mape"), "absolute_error"),
    **dict.fromkeys(("binary", "cross_entropy", "multiclass"), "log_loss"),
    **{"quantile": "quantile", "poisson": "poisson", "tweedie": "tweedie", "gamma": "tweedie"},
}
_ON_CATEGORIES, _DEFAULT_LEFT = 1, 2  # bits of a node's `decision_type`, whose next two say what counts as missing
_ZERO_IS_MISSING = 1
_NAN_IS_MISSING = 2
_ZERO = float(np.float32(1e-35))  # it reads values up to this size as 0
_MOST_LISTED = 1 << 16  # whole numbers. Below this, all up to the highest count as known categories


def from_lightgbm(model: Any) -> Any:
    """A LightGBM model as boosted trees that give its answers. LightGBM need not be installed to read a file.

    Categories, missing values and the best iteration carry over. What cannot be matched raises ValueError: linear
    trees, ``zero_as_missing``, and ranking, one-vs-all or custom objectives.

    Parameters
    ----------
    model : LGBMClassifier, LGBMRegressor, Booster, path or str
        The last two are what ``save_model`` wrote, or ``model_to_string`` gave.

    Returns
    -------
    BoostedTreesClassifier or BoostedTreesRegressor
        Fitted. Only an estimator knows its classes' labels; the others' are 0, 1 and so on.

    Examples
    --------
    >>> import jitree, lightgbm
    >>> X, y = jitree.datasets.load("regression_10")
    >>> theirs = lightgbm.LGBMRegressor(min_child_samples=1, verbose=-1).fit(X, y)
    >>> bool((jitree.from_lightgbm(theirs).predict(X) == theirs.predict(X)).all())
    True
    """
    content = saved_model(model, "tree")
    booster = model.booster_ if hasattr(type(model), "booster_") else model
    if content is None and not hasattr(booster, "model_to_string"):
        name = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"from_lightgbm takes a LightGBM estimator, a Booster or a saved text model; got {name}.")
    try:
        found = _read(booster.model_to_string() if content is None else content.decode())
        if booster is not model and hasattr(model, "classes_") != (found.parameters["loss"] == "log_loss"):
            raise UnmatchedError("from_lightgbm", f"an {type(model).__name__} with the objective {model.objective!r}")
        return converted(found._replace(classes=getattr(model, "classes_", None)))
    except UnmatchedError:
        raise
    except DAMAGE as error:
        raise ValueError(f"This is not a whole LightGBM text model, as save_model writes it: {error!r}.") from None


def _fields(section: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition("=") for line in section.splitlines())}


def _read(text: str) -> ForeignBooster:
    body, tail = text.replace("\r\n", "\n").split("\nend of trees", 1)
    head, *sections = map(_fields, re.split(r"^Tree=\d+$", body, flags=re.MULTILINE))
    objective, *options = head.get("objective", "custom").split()
    if objective not in _LOSSES or "sqrt" in options:
        raise UnmatchedError("from_lightgbm", f"the objective {head.get('objective', 'custom')!r}")
    given = dict(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE))
    parameters: dict[str, Any] = {"loss": _LOSSES[objective]}
    if objective == "quantile":
        parameters["quantile"] = float(given.get("alpha", 0.9))
    if parameters["loss"] == "tweedie":
        parameters["power"] = 2.0 if objective == "gamma" else float(given.get("tweedie_variance_power", 1.5))
    schema, codes = _columns(head, given, json.loads(tail.partition("\npandas_categorical:")[2] or "null") or [])
    slope = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    trees = [_tree(section, codes, slope) for section in sections]
    n_margins = int(head["num_tree_per_iteration"])
    divisor = len(trees) // n_margins if "average_output" in head else 1
    return ForeignBooster(schema, trees, (0.0,) * n_margins, parameters, divisor=divisor)


def _tree(section: dict[str, str], codes: dict[int, np.ndarray], slope: float) -> ForeignTree:
    """Its leaves are numbered apart, and go after its splits here."""
    if section.get("is_linear", "0") != "0":
        raise UnmatchedError("from_lightgbm", "linear trees, whose leaves are not constants")

    def numbers(name: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(section.get(name, "").split(), dtype)

    feature = numbers("split_feature")
    threshold = numbers("threshold", np.float64)
    kind = numbers("decision_type")
    value = numbers("leaf_value", np.float64) * slope
    size = len(feature)
    is_cut = kind & _ON_CATEGORIES == 0
    default_left = kind & _DEFAULT_LEFT != 0
    zero_left = threshold >= 0
    if (is_cut & (kind >> 2 == _ZERO_IS_MISSING) & (default_left != zero_left)).any():
        raise UnmatchedError("from_lightgbm", "zero_as_missing", "Refit with NaN in place of the zeros.")
    missing_left = is_cut & np.where(kind >> 2 == _NAN_IS_MISSING, default_left, zero_left)  # or else NaN is read as 0
    beside_zero = np.where(zero_left, _ZERO, np.nextafter(-_ZERO, -1))
    threshold = np.where(is_cut & (abs(threshold) <= _ZERO), beside_zero, threshold)
    words = numbers("cat_threshold")
    bounds = numbers("cat_boundaries")
    subsets = {}
    for node in np.flatnonzero(~is_cut).tolist():
        listed = bits_set(words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]])
        subsets[node] = np.flatnonzero(np.isin(codes[int(feature[node])], listed))
    left, right = (np.where(own < 0, size + ~own, own) for own in (numbers("left_child"), numbers("right_child")))
    left = np.append(left, np.full(size + 1, -1))
    right, feature, threshold, missing_left = (
        np.pad(own, (0, size + 1)) for own in (right, feature, threshold, missing_left)
    )
    counts = np.pad(numbers("leaf_count") if section.get("leaf_count") else np.ones(size + 1), (size, 0))
    return ForeignTree(left, right, feature, threshold, missing_left, np.pad(value, (size, 0)), counts, counts, subsets)


def _columns(
    head: dict[str, str], given: dict[str, str], lists: list[list[Any]]
) -> tuple[Schema, dict[int, np.ndarray]]:
    """The schema and, for each column of categories, LightGBM's code for each of them."""
    names = head["feature_names"].split(" ")
    summaries = head["feature_infos"].split(" ")
    labels = None if names == [f"Column_{position}" for position in range(len(names))] else names
    declared = {int(word) for word in given.get("categorical_feature", "").split(",") if word.isdigit()}
    met = {  # the codes that training met, in each column of categories
        position: np.array([] if summary == "none" else summary.split(":"), np.int64)
        for position, summary in enumerate(summaries)
        if summary[0] != "[" and (summary != "none" or position in declared)
    }
    special = {}
    codes = {}
    for position, seen in met.items():
        highest = seen.max(initial=0)
        codes[position] = np.arange(highest + 1) if highest < _MOST_LISTED else np.unique(seen[seen >= 0])
        special[position] = Column(
            labels[position] if labels else position, "category", tuple(codes[position].tolist())
        )
    for position, categories in zip(_owners(lists, summaries, met, names), lists, strict=True):
        kind = "category" if position in met else "ordered"
        special[position] = Column(labels[position] if labels else position, kind, tuple(categories))  # type: ignore[arg-type]
        codes[position] = np.arange(len(categories))
    return Schema(len(names), labels, dict(sorted(special.items())), underscored=labels is not None), codes


def _owners(lists: list[list[Any]], summaries: list[str], met: dict[int, np.ndarray], names: list[str]) -> list[int]:
    """The model lists pandas' categories in the columns' order, but does not say whose they are.

    An ordered column is among them, though it was cut as numbers; one of whole numbers is not. So the lists are dealt
    out as early as they fit and as late, and the two must agree.
    """

    def fits(categories: list[Any], position: int) -> bool:
        if position in met:
            return bool(met[position].max(initial=-1) < len(categories))
        return len(lists) > len(met) and summaries[position] in (f"[0:{len(categories) - 1}]", "none")

    def deal(order: range, step: int) -> list[int | None]:
        positions = iter(order)
        dealt = []
        spare = len(lists) - len(met)
        for categories in lists[::step]:
            dealt.append(next((at for at in positions if fits(categories, at) and (at in met or spare > 0)), None))
            spare -= dealt[-1] not in met
        return dealt[::step]

    early = deal(range(len(names)), 1)
    late = deal(range(len(names) - 1, -1, -1), -1)
    for categories, first, last in zip(lists, early, late, strict=True):
        if first is None or first != last:
            doubtful = examples(names[position] for position in (first, last) if position is not None)
            raise UnmatchedError(
                "from_lightgbm",
                f"the categories {examples(categories)} to a column, since the model does not say which ({doubtful}?)",
                "Refit with every column of categories as an unordered pandas category, and ordered ones as numbers.",
            )
    return [position for position in early if position is not None]
