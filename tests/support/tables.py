"""The real tables and reference answers kept beside the checkout; a test that needs them skips without them."""

import gzip
import json
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def read_json(path):
    if not DATA.is_dir():
        pytest.skip("the shared data folder is absent")
    path = DATA / path
    if path.exists():
        return json.loads(path.read_bytes())
    return json.loads(gzip.decompress(path.with_name(path.name + ".gz").read_bytes()))


@cache
def _read(name):
    about = read_json("datasets.json")[name]
    text = about["categorical"] + [about["target"]] * (about["task"] == "classification")
    frame = pd.read_csv(DATA / about["file"], keep_default_na=False, na_values=[""], dtype=dict.fromkeys(text, str))
    return frame.drop(columns=about["target"]), frame[about["target"]]


def table(name):
    X, y = _read(name)
    return X.copy(), y.copy()


def reference(program, name):
    return read_json(f"reference/{program}/{name}.json")
