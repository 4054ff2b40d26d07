"""The real tables and reference answers kept beside the checkout; a test that needs them skips without them."""

import gzip
import json
import os
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

DATA = Path(os.environ.get("JITREE_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")


def read_json(path):
    plain, packed = DATA / path, DATA / f"{path}.gz"
    if not (plain.exists() or packed.exists()):
        pytest.skip(f"{path} is absent: see docs/real-tables.md")
    return json.loads(plain.read_bytes() if plain.exists() else gzip.decompress(packed.read_bytes()))


@cache
def _read(name):
    about = read_json("datasets.json").get(name) or pytest.skip(f"the table {name} is absent")
    text = about["categorical"] + [about["target"]] * (about["task"] == "classification")
    frame = pd.read_csv(DATA / about["file"], keep_default_na=False, na_values=[""], dtype=dict.fromkeys(text, str))
    return frame.drop(columns=about["target"]), frame[about["target"]]


def table(name):
    X, y = _read(name)
    return X.copy(), y.copy()


def reference(program, name):
    return read_json(f"reference/{program}/{name}.json")
