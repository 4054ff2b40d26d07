"""A damaged file is refused, or else gives a model that kernels can run. Bounds checking makes a stray read fail."""

import hashlib
import io
import json
import pickle
import warnings
import zlib

import numpy as np
import pytest

import jitree
from jitree.storage import container
from jitree.storage.state import FORMAT
from tests.support.everyone import inside
from tests.support.reviews import reviews
from tests.support.shipped import KINDS, fitted, table_for

SHAPES = ["tree", "regression tree", "surrogate tree", "c45", "oblique tree", "forest", "quantile forest", "imported"]
SHAPES += ["boosted classes", "boosted counts", "boosted vector leaves"]
SHAPES += ["grouped forest", "calibrated votes", "calibrated intervals"]
ODD_VALUES = [None, True, -1, 0, 1, 2**31, 10**30, 0.5, "", "x", [], {}, ["list"], ["dict"], ["range", 0, 10**12, 1]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.jitree"


def saved(kind, path):
    jitree.save(fitted(kind), path)
    return path.read_bytes()


def refused(content, path, match=None):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=match):
        jitree.load(path)


def resealed(content, **changes):
    """The file with other header fields, and a checksum to match."""
    names = ("magic", "number", "file_size", "json_size", "arrays_size")
    header = (
        dict(zip(names, container.HEADER.unpack_from(content), strict=True)) | {"file_size": len(content)} | changes
    )
    body = container.HEADER.pack(*header.values()) + content[container.HEADER.size : -container.DIGEST_SIZE]
    return body + hashlib.sha256(body).digest()


def survives(content, kind, path):
    """Whether the file loads. If it does, the model must answer, or object to the table, without going astray."""
    path.write_bytes(content)
    X = ROWS[kind]
    with warnings.catch_warnings(action="ignore"):
        try:
            model = jitree.load(path)
        except ValueError:
            return False
        try:
            encoded = inside(model).encode(X)
        except ValueError:
            return True
        assert len(inside(model).values(encoded)) == len(X)
        if inside(model).classifies:
            assert (inside(model).predicted_classes(encoded) < inside(model).value_shape[1]).all()
        ends = inside(model).ends(encoded)
        for tree, nodes in zip(inside(model).trees, ends.T, strict=True):
            assert (tree.children[nodes, 1] == 0).all()
            assert len(tree.impurity) == tree.node_count > tree.max_depth
        if getattr(model, "quantiles", False):
            assert len(model.predict_quantiles(X, [0.5])) == len(X)
        if hasattr(model, "predict_interval") and inside(model).calibration:
            assert len(model.predict_interval(X, 0.5)) == len(X)
        if inside(model).sampling.bootstrap and kind == "grouped forest":
            assert len(model.estimators_samples_) == len(model)
    return True


ROWS = {kind: table_for(kind, 30, seed=1)[0] for kind in SHAPES}


def test_any_cut_changed_or_added_byte_is_refused(path):
    content = saved("imported", path)
    rng = np.random.default_rng(0)
    for position in [*range(40), *rng.integers(len(content), size=100), len(content) - 1]:
        refused(content[:position], path)
        changed = bytearray(content)
        changed[position] ^= 1 << rng.integers(8)
        refused(changed, path)
    refused(content + b"\0", path, "was written with")


def test_the_cause_is_named(path):
    content = saved("imported", path)
    refused(resealed(content, number=FORMAT + 1), path, f"newer jitree.*format {FORMAT + 1}")
    refused(pickle.dumps(fitted("imported")), path, "looks like a pickle")
    refused(resealed(content, arrays_size=2**40), path, "far larger")
    refused(resealed(content, arrays_size=10), path, "not of the stated size")
    bomb = content[: container.HEADER.size] + zlib.compress(bytes(10**7)) + bytes(container.DIGEST_SIZE)
    refused(resealed(bomb), path, "not of the stated size")
    refused(container.pack(b'{"$array": "<f8", "shape": [100000, 100000], "distinct": 1}', b""), path, "far larger")
    refused(container.pack(b'{"$array": "|O", "shape": [1], "distinct": 0}', bytes(8)), path, "unknown type")
    refused(container.pack(b"[" * 10**5, b""), path, "RecursionError")
    state = container.read_state(io.BytesIO(content))
    refused(container.to_bytes(state | {"estimator": "save"}), path, "not an estimator")
    refused(container.to_bytes(state | {"attributes": {"predict": 1}}), path, "reserved name")


def places(value):
    """Every (container, key) in a nested state."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@pytest.mark.parametrize("kind", SHAPES)
def test_changed_numbers_behind_a_true_checksum(kind, path, capfd):
    state = container.read_state(io.BytesIO(saved(kind, path)))
    rng = np.random.default_rng(list(KINDS).index(kind))
    arrays = [holder[key] for holder, key in places(state) if isinstance(holder[key], np.ndarray)]
    arrays = [array for array in arrays if array.size > 4]
    outcomes = []
    for trial in range(100):
        array = arrays[trial % len(arrays)].reshape(-1)
        position = rng.integers(len(array))
        before = array[position]
        with np.errstate(all="ignore"):
            odd = rng.choice(
                [float(before) + 1, float(before) - 1, 0, -1, 2, 3, 32, 64, 2**31 - 1, 0.5, np.nan, np.inf]
            )
            array[position] = odd.astype(array.dtype)
        outcomes.append(survives(container.to_bytes(state), kind, path))
        array[position] = before
    assert 10 < sum(outcomes) < 90  # a changed threshold is still a model; a changed link is not
    assert "Error" not in capfd.readouterr().err  # a kernel can only print its exceptions


@pytest.mark.parametrize("kind", ["c45", "forest", "quantile forest", "imported", "boosted classes", *SHAPES[-4:]])
def test_changed_json_behind_a_true_checksum(kind, path, capfd):
    text, arrays, _ = container.unpack(io.BytesIO(saved(kind, path)))
    rng = np.random.default_rng(0)
    outcomes = []
    for _ in range(120):
        state = json.loads(text)
        spots = list(places(state))
        holder, key = spots[rng.integers(len(spots))]
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
        outcomes.append(survives(container.pack(json.dumps(state).encode(), bytes(arrays)), kind, path))
    assert sum(outcomes) < 60
    assert "Error" not in capfd.readouterr().err


def one_leaf_trees(kind, n_trees, path):
    """The state of a model that has so many copies of a tree with one leaf."""
    jitree.save(getattr(jitree, kind)(n_estimators=1).fit(np.zeros((30, 2)), np.ones(30)), path)
    state = container.read_state(io.BytesIO(path.read_bytes()))
    state["criteria"] *= n_trees
    for stored in state["trees"].values():
        stored |= {name: np.tile(array, n_trees) for name, array in stored.items()}
    if "rates" in state:
        state["rates"] = np.ones(n_trees)
    else:
        state["attributes"]["_seeds"] = np.zeros(n_trees, np.int64)
    return state


def unpadded(state, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "object_bytes", lambda state: 0)
        return container.to_bytes(state)


@pytest.mark.parametrize("kind", ["BoostedTreesRegressor", "RandomForestRegressor"])
def test_each_tree_counts_against_the_allowance(kind, path, monkeypatch):
    content = unpadded(one_leaf_trees(kind, 100_000, path), monkeypatch)
    assert len(content) < 20_000
    refused(content, path, "far more than a file of this size")
    monkeypatch.setattr(container, "_FREE_BYTES", 0)
    path.write_bytes(container.to_bytes(one_leaf_trees(kind, 500, path)))
    assert len(jitree.load(path).estimators_) == 500


def test_columns_and_texts_count_against_the_allowance(path, monkeypatch):
    X = np.eye(4)
    for model in jitree.DecisionTreeRegressor(column_types={1: "ignore"}).fit(X, X[0]), jitree.ForestImputer(2).fit(X):
        jitree.save(model, path)
        state = container.read_state(io.BytesIO(path.read_bytes()))
        texts = ["array", "U", ["tuple", 8001], "x" * 8000, *[""] * 8000]
        refused(unpadded(state | {"attributes": {"note_": texts}}, monkeypatch), path, "far more")
        state["schema"][1]["n_columns"] = 2**24
        refused(unpadded(state, monkeypatch), path, "far more")


def test_a_changed_lexicon_behind_a_true_checksum(path):
    X, y = reviews(np.random.default_rng(0))
    X["review"] = X["review"].str.replace("late", "too late")
    jitree.save(jitree.RandomForestClassifier(2, random_state=0).fit(X, y), path)
    state = container.read_state(io.BytesIO(path.read_bytes()))
    lexicon = state["schema"][1]["columns"][0]["lexicon"]
    changes = [(lexicon, "words", "one two"), (lexicon, "words", "\ud800"), (state, "features", None)]
    changes += [(state["features"][0], "sources", [1]), (state["features"][1]["parameters"], "index", 99)]
    for name in ("pairs", "flagged", "idf_squared", "weights"):
        array = lexicon[name]
        others = [array + 10**6, -1 - array] if array.dtype.kind == "i" else [array[1:], array * np.nan]
        changes += [(lexicon, name, other) for other in (array[None], *others)]
    for holder, key, value in changes:
        before = holder[key]
        holder[key] = value
        refused(container.to_bytes(state), path)
        holder[key] = before
