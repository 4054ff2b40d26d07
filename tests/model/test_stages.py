"""Output stages: what each computes, and that SQL, ONNX and model files write every one or refuse it by name."""

import io
import pickle
from copy import copy
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import jitree
from jitree.export.onnx import stages as onnx_stages
from jitree.export.sql import stages as sql_stages
from jitree.model.calibrators import Calibrators
from jitree.model.stages import (
    AnomalyScore,
    Argmax,
    Below,
    Decision,
    Divide,
    Exp,
    Levels,
    Logistic,
    LogOdds,
    Offset,
    OutputStages,
    Softmax,
    Threshold,
    ValueStage,
)
from jitree.storage import container, plain
from jitree.storage import stages as stored_stages
from tests.support.engines import connected
from tests.support.everyone import inside

N_ROWS = 5000  # More than one task of the kernels.
SIGMOIDS = [np.array([-1.5, 0.25]), np.array([-0.5, -1.0]), np.array([-2.0, 0.0])]
# Each isotonic curve is its knots and their heights. All are 0 below -1, so some rows have no height at all.
ISOTONIC_CURVES = [
    np.array([[-1.0, 0.0, 2.0], [0.0, 0.25, 1.0]]),
    np.array([[-0.5, 0.5], [0.0, 0.75]]),
    np.array([[-1.0, 0.5, 1.0, 3.0], [0.0, 0.5, 0.5, 0.9]]),
]


def two_class_probabilities(second):
    return np.stack([1 - second, second], axis=-1)


def normalised(heights):
    """Each class's height over their sum, or equal shares if all the heights are 0."""
    heights = np.stack(heights, axis=-1)
    heights[heights.sum(axis=-1) == 0] = 1.0
    return heights / heights.sum(axis=-1, keepdims=True)


def sigmoid(curve, scores):
    slope, intercept = SIGMOIDS[curve]
    return special.expit(-(slope * scores + intercept))


def isotonic(curve, scores):
    return np.interp(scores, *ISOTONIC_CURVES[curve])


def anomaly_score(path_lengths, n):
    average_path_length = 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n
    return -(2.0 ** (-path_lengths / average_path_length))


# For each case: a stage, how many numbers it takes for each row, and its twin.
TWINS = {
    "divide": (Divide(7), 3, lambda x: x / 7),
    "offset": (Offset((0.5, -2.0, 0.1)), 3, lambda x: x + np.array([0.5, -2.0, 0.1])),
    "exp": (Exp(), 1, np.exp),
    "softmax of a lone margin": (Softmax(), 1, lambda x: special.expit(np.concatenate([-x, x], axis=2))),
    "softmax of two margins": (Softmax(), 2, lambda x: special.softmax(x, axis=2)),
    "softmax of eleven margins": (Softmax(), 11, lambda x: special.softmax(x, axis=2)),
    "logistic": (Logistic(), 1, special.expit),
    "levels": (Levels(), 5, lambda x: np.sort(x).transpose(0, 2, 1)),
    "levels that may cross": (Levels(sorts=False), 3, lambda x: x.transpose(0, 2, 1)),
    "log-odds": (LogOdds(), 2, lambda x: x[..., 1:] - x[..., :1]),
    "anomaly score": (AnomalyScore(256), 1, lambda x: anomaly_score(x, 256)),
    "anomaly score of two rows": (AnomalyScore(2), 1, lambda x: -(2.0**-x)),
    "anomaly score of one row": (AnomalyScore(1), 1, lambda x: np.full_like(x, -0.5)),
    "sigmoid of a margin": (
        Calibrators("sigmoid", SIGMOIDS[:1]),
        1,
        lambda x: two_class_probabilities(sigmoid(0, x[..., 0])),
    ),
    "sigmoid of the second class": (
        Calibrators("sigmoid", SIGMOIDS[:1]),
        2,
        lambda x: two_class_probabilities(sigmoid(0, x[..., 1])),
    ),
    "three sigmoids": (
        Calibrators("sigmoid", SIGMOIDS),
        3,
        lambda x: normalised([sigmoid(code, x[..., code]) for code in range(3)]),
    ),
    "isotonic curve of the second class": (
        Calibrators("isotonic", ISOTONIC_CURVES[:1]),
        2,
        lambda x: two_class_probabilities(isotonic(0, x[..., 1])),
    ),
    "three isotonic curves": (
        Calibrators("isotonic", ISOTONIC_CURVES),
        3,
        lambda x: normalised([isotonic(code, x[..., code]) for code in range(3)]),
    ),
    "argmax": (Argmax(), 3, lambda x: x.argmax(axis=2)),
    "argmax with costs": (Argmax((1.0, 2.0, 0.5)), 3, lambda x: (x * [1.0, 2.0, 0.5]).argmax(axis=2)),
    "threshold": (Threshold(0.5), 2, lambda x: np.where(x[..., 1] >= 0.5, 1, 0)),
    "below": (Below(-0.5), 1, lambda x: np.where(x[..., 0] < -0.5, 0, 1)),
}


def stage_types():
    """Every type of stage in the package."""
    found = set()
    pending = [ValueStage, Decision]
    while pending:
        subclasses = pending.pop().__subclasses__()
        found.update(kind for kind in subclasses if kind.__module__.startswith("jitree."))
        pending += subclasses
    return found


@pytest.mark.parametrize("case", TWINS)
def test_a_stage_agrees_with_its_twin(case):
    stage, width, twin = TWINS[case]
    inputs = 2 * np.random.default_rng(0).normal(size=(N_ROWS, 1, width))
    inputs[::2] = np.round(2 * inputs[::2]) / 2  # Halves tie, and fall exactly on knots and thresholds.
    results = stage.apply(inputs.copy())
    assert_allclose(results, twin(inputs), rtol=1e-12, atol=1e-14, strict=True)

    if isinstance(stage, ValueStage):
        assert_array_equal(stage.apply(inputs.copy(), n_threads=2), results)
    for row in range(40):
        alone = stage.apply_to_row(inputs[row : row + 1].copy())
        assert_array_equal(np.ravel(alone), results[row].ravel())


def test_extreme_margins_still_give_probabilities():
    margins = np.array([-1e4, -800.0, 800.0, 1e4]).reshape(-1, 1, 1)
    expected = two_class_probabilities(np.array([[0.0], [0.0], [1.0], [1.0]]))
    assert_allclose(Softmax().apply(margins.copy()), expected, atol=1e-300)
    assert_allclose(Calibrators("sigmoid", SIGMOIDS[:1]).apply(margins.copy()), expected, atol=1e-300)


def test_every_type_of_stage_has_a_twin():
    assert {type(stage) for stage, _, _ in TWINS.values()} == stage_types()


def test_the_tables_of_sql_onnx_and_files_cover_every_type_of_stage():
    assert set(stored_stages._STORED) == stage_types()
    exportable = stage_types() - {AnomalyScore, Below}
    assert set(sql_stages._WRITERS) == exportable
    assert set(onnx_stages._WRITERS) == exportable


@pytest.fixture(scope="module")
def table():
    """Rows, and their two classes."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=["a", "b", "c"])
    return X, (X["a"] + X["b"] + rng.normal(size=400) > 0).to_numpy(int)


@pytest.fixture(scope="module")
def forest(table):
    return jitree.RandomForestClassifier(3, max_depth=3, random_state=0).fit(*table)


class Square(ValueStage):
    def apply(self, values, n_threads=1):
        return values**2


class Argmin(Decision):
    def apply(self, values):
        return values.argmin(axis=2)


WRITERS = {
    "export_sql": lambda model, path: jitree.export_sql(model, "rows"),
    "export_onnx": lambda model, path: jitree.export_onnx(model),
    "pickle": lambda model, path: pickle.dumps(model),
    "save": jitree.save,
}


@pytest.mark.parametrize("writer", ["export_sql", "export_onnx", "pickle", "save"])
@pytest.mark.parametrize(
    ("stages", "name"), [([Divide(3), Square(), Argmax()], "Square"), ([Divide(3), Argmin()], "Argmin")]
)
def test_a_made_up_stage_is_refused_by_name(stages, name, writer, forest, tmp_path):
    changed = copy(forest)
    changed._model = replace(inside(forest), output=OutputStages(stages))
    with pytest.raises(ValueError, match=f"cannot express the model's output stage {name}"):
        WRITERS[writer](changed, tmp_path / "model.jitree")
    assert not list(tmp_path.iterdir())


def stored(name, **fields):
    return {"stage": name} | {field: plain.encode(value, strict=True) for field, value in fields.items()}


DIVIDE = stored("divide", divisor=3)
ARGMAX = stored("argmax", costs=None)


def load_with_stages(model, stages, path):
    """Save the model, put these stages into its file under a true checksum, and load that."""
    jitree.save(model, path)
    state = container.read_state(io.BytesIO(path.read_bytes()))
    path.write_bytes(container.to_bytes(state | {"stages": stages}))
    return jitree.load(path)


def test_a_file_with_its_own_stages_put_back_loads(forest, table, tmp_path):
    X, _ = table
    loaded = load_with_stages(forest, [DIVIDE, ARGMAX], tmp_path / "model.jitree")
    assert_array_equal(loaded.predict_proba(X), forest.predict_proba(X))


# Stages that a forest of two classes cannot have, and the cause that `load` gives.
BAD_STAGES = {
    "unknown": ([DIVIDE, stored("square"), ARGMAX], "the output stage 'square' is unknown"),
    "no division": ([stored("softmax"), ARGMAX], "out of order"),
    "decision first": ([ARGMAX, DIVIDE], "out of order"),
    "link after the decision": ([DIVIDE, ARGMAX, stored("softmax")], "out of order"),
    "two decisions": ([DIVIDE, ARGMAX, ARGMAX], "out of order"),
    "no decision": ([DIVIDE], "no rule for its class"),
    "division by zero": ([stored("divide", divisor=0), ARGMAX], "combine in an unknown way"),
    "three base scores": ([DIVIDE, stored("offset", base_scores=(0.0, 0.0, 0.0)), ARGMAX], "do not fit the trees"),
    "a regressor's link": ([DIVIDE, stored("exp"), ARGMAX], "the link does not fit the target"),
    "one value for two classes": ([DIVIDE, stored("log_odds"), ARGMAX], "the margins do not fit the target"),
    "three calibrators": ([DIVIDE, stored("calibrators", method="sigmoid", terms=SIGMOIDS), ARGMAX], "lacks its curve"),
    "three costs": ([DIVIDE, stored("argmax", costs=(1.0, 2.0, 3.0))], "cost is out of range"),
    "threshold above one": ([DIVIDE, stored("threshold", threshold=1.5, positive=1)], "threshold is out of range"),
    "a third positive class": ([DIVIDE, stored("threshold", threshold=0.5, positive=2)], "class is out of range"),
}


@pytest.mark.parametrize("case", BAD_STAGES)
def test_a_file_with_an_unknown_misordered_or_ill_fitting_stage_is_refused(case, forest, tmp_path):
    stages, cause = BAD_STAGES[case]
    with pytest.raises(ValueError, match=f"not a sound jitree model file: .*{cause}"):
        load_with_stages(forest, stages, tmp_path / "model.jitree")


@pytest.mark.parametrize("threshold", [None, 0.3])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_a_calibrated_import_with_a_margin_for_each_of_two_classes(method, threshold, table, tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = table
    options = {"objective": "multiclass", "num_class": 2, "num_leaves": 6, "num_threads": 1, "seed": 0, "verbose": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(X[:200], y[:200]), num_boost_round=5)
    model = jitree.calibrate(jitree.from_lightgbm(booster), X[200:], y[200:], method=method, threshold=threshold)
    log_odds, calibrators = inside(model).output.links
    assert isinstance(log_odds, LogOdds)

    probabilities = model.predict_proba(X)
    predictions = model.predict(X)
    assert set(predictions) == {0, 1}
    their_log_odds = np.diff(booster.predict(X, raw_score=True))[:, None]
    assert_allclose(probabilities, calibrators.apply(their_log_odds)[:, 0], atol=1e-12)

    rows = X[:40].to_dict("records")
    assert_array_equal([model.predict_one(row) for row in rows], predictions[:40])
    assert_array_equal([model.predict_proba_one(row) for row in rows], probabilities[:40])

    jitree.save(model, tmp_path / "model.jitree")
    loaded = jitree.load(tmp_path / "model.jitree")
    assert_array_equal(loaded.predict(X), predictions)
    assert_array_equal(loaded.predict_proba(X), probabilities)

    with connected("sqlite") as engine:
        engine.agrees(model, X)

    session = onnxruntime.InferenceSession(jitree.export_onnx(model).SerializeToString())
    inputs = {name: X[[name]].to_numpy() for name in X}
    onnx_predictions, onnx_probabilities = session.run(["prediction", "probabilities"], inputs)
    assert_array_equal(onnx_predictions, predictions)
    assert_allclose(onnx_probabilities, probabilities, rtol=1e-13, atol=1e-14)
