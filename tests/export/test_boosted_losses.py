"""Every scorer gives `predict`'s answer under each loss, for a list of quantiles, and with an offset."""

import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import jitree
from jitree.model.offsets import OffsetColumn
from jitree.model.stages import Levels, OutputStages
from jitree.storage.checks import check_model
from tests.support import claims
from tests.support.claims import OFFSET
from tests.support.everyone import answers, inside

each_kind = pytest.mark.parametrize("kind", claims.KINDS)
ROWS = claims.policies(60, seed=1)[0]


def onnx_answers(model, X):
    session = onnxruntime.InferenceSession(jitree.export_onnx(model).SerializeToString())
    return session.run(None, {given.name: X[[given.name]].to_numpy() for given in session.get_inputs()})[-1]


def test_some_margins_of_the_close_levels_cross():
    model = inside(claims.fitted("close levels"))
    assert (np.diff(model.margins(model.encode(ROWS))) < 0).any()


@each_kind
def test_files_pickles_one_row_and_parquet(kind, tmp_path):
    model = claims.fitted(kind)
    predictions = model.predict(ROWS)
    jitree.save(model, tmp_path / "model")
    for stored in (jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(answers(stored, ROWS), answers(model, ROWS), strict=True)
    assert_array_equal(model.predict_one(ROWS.iloc[3].to_dict()), predictions[3], strict=True)
    ROWS.to_parquet(tmp_path / "rows.parquet")
    jitree.score_parquet(model, tmp_path / "rows.parquet", tmp_path / "scores.parquet")
    assert_array_equal(pd.read_parquet(tmp_path / "scores.parquet"), predictions.reshape(len(ROWS), -1))


def test_sql(engine):
    engine.store("policies", ROWS)
    for kind in claims.KINDS:
        model = claims.fitted(kind)
        engine.check(model, ROWS, "policies", probabilities=is_classifier(model))


@each_kind
def test_onnx(kind):
    model = claims.fitted(kind)
    assert_allclose(onnx_answers(model, ROWS), answers(model, ROWS), 1e-12, 1e-12, strict=True)


@pytest.mark.parametrize("kind", ["counts with an offset", "classes with an offset", "many levels with an offset"])
def test_a_row_without_an_offset_has_no_answer_in_sql(kind, engine):
    engine.store("policies", ROWS[:2].assign(**{OFFSET: np.nan}))
    _, rows = engine.run(jitree.export_sql(claims.fitted(kind), "policies", dialect=engine.dialect))
    assert [row[-1] for row in rows] == [None, None]


@pytest.mark.parametrize("kind", [kind for kind in claims.KINDS if "offset" in kind])
def test_a_row_without_an_offset_has_no_answer_in_onnx(kind):
    assert np.isnan(onnx_answers(claims.fitted(kind), ROWS[:2].assign(**{OFFSET: [np.nan, -np.inf]}))).all()


@each_kind
def test_shap_values_add_up_to_the_margins(kind):
    model = claims.fitted(kind)
    margins = getattr(model, "decision_function", model.predict)(ROWS)
    explained = jitree.shap_values(model, ROWS)
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, margins, atol=1e-12)
    pairs = jitree.shap_interactions(model, ROWS[:5])
    assert_allclose(pairs.values.sum(axis=2), explained.values[:5], atol=1e-12)


def test_an_offsets_shap_value_is_its_distance_from_its_training_mean():
    kind = "counts with an offset"
    values = jitree.shap_values(claims.fitted(kind), ROWS).values[:, ROWS.columns.get_loc(OFFSET)]
    assert_allclose(values, ROWS[OFFSET] - claims.problem(kind)[0][OFFSET].mean())


@pytest.mark.parametrize(
    ("offset", "message"),
    [
        (OffsetColumn(4, 0.0), "not one of the features"),
        (OffsetColumn(-1, 0.0), "not one of the features"),
        (OffsetColumn(1, 0.0), "not a number"),
        (OffsetColumn(2, float("nan")), "mean is not finite"),
    ],
)
def test_a_damaged_offset_is_refused(offset, message):
    with pytest.raises(ValueError, match=message):
        check_model(replace(inside(claims.fitted("counts with an offset")), offset=offset))


def test_levels_that_the_loss_does_not_list_are_refused():
    levels = inside(claims.fitted("close levels"))
    huber = inside(claims.fitted("huber"))
    with pytest.raises(ValueError, match="the levels do not fit the target"):
        check_model(replace(levels, loss=inside(claims.fitted("one level")).loss))
    with pytest.raises(ValueError, match="the levels do not fit the target"):
        check_model(replace(huber, output=OutputStages([*huber.output.stages, Levels()])))
