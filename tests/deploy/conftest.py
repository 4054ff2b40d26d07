"""XGBoost and LightGBM, in any release from the oldest whose models are read. `.ci/versions` tries both ends."""

import numpy as np
import pytest


@pytest.fixture
def lightgbm(monkeypatch):
    library = pytest.importorskip("lightgbm")
    if library.__version__.startswith("4.0."):  # It is older than NumPy 2, and calls a function that has gone.
        monkeypatch.setattr(np, "find_common_type", lambda types, _: np.result_type(*types), raising=False)
    return library


@pytest.fixture
def xgboost(monkeypatch):
    library = pytest.importorskip("xgboost")
    if library.__version__.startswith("1."):  # It is older than NumPy 2, and reads a name that has gone.
        monkeypatch.setattr(np, "NaN", np.nan, raising=False)
    return library
