"""However a category is spelt, SQL and ONNX give it the code that `predict` gives it."""

import sys
import unicodedata
from collections import defaultdict
from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import jitree
from jitree.data.folding import BLANKS, folded, is_blank, trimmed
from jitree.export import folds
from jitree.export.spellings import INVISIBLES, OUTER_SPACES
from tests.export.test_onnx import assert_agrees
from tests.support.engines import TABLE, connected

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
WORDS = ["Москва", "Lyon", "office", "Strasse", "Maße", "New York", "a  b", "a\tb", "7", "8.0", "XII", "10 kg", "İzmir"]
WORDS += ["izmir", "ırmak", "Việt Nam", "Phường", "서울", "北京(朝阳)", "ガス", "ᾠδή", "ίδιο", "น้ำ", "ที่สุ่ม", "שָׁלוֹם"]
WORDS += ["´s", "a ´", "O'Hara", "50%", "[x]", "back\\slash", "~^`", "😀", "AA", "Aa", "aa", "é", "e", "{0}", "c.x_0"]
STRANGERS = ["Моска", "Lyons", "Lyo", "ofice", "New  York", "NewYork", "a b", "07", "Viet Nam", "서", "カス", "aA", "…"]
STRANGERS += ["##", "## #", "x" * 40, "n/b", "｜"]
BLANK_CELLS = [*sorted(BLANKS), "###", "#" * 40]
ACCENTS = "\u0301\u0302\u0323\u0345\u031b"


@cache
def characters_by_decomposition():
    groups = defaultdict(list)
    for character in map(chr, range(0x30000)):
        if unicodedata.decomposition(character) or "가" <= character <= "힣":
            groups[unicodedata.normalize("NFKD", character)].append(character)
    return dict(groups)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def respelt(rng, text):
    """Change the case, the order of accents, the Unicode form and the spaces. The result may be another word."""
    if rng.random() < 0.1:
        return text.removesuffix(".0") if text.endswith(".0") else f"{text}.0"
    if rng.random() < 0.7:
        text = "".join(pick(rng, [each.lower(), each.upper()]) for each in text).replace("ss", pick(rng, ["ß", "ss"]))
    parts = list(unicodedata.normalize("NFKD", text))
    for place in range(len(parts) - 1):
        if all(map(unicodedata.combining, parts[place : place + 2])) and rng.random() < 0.5:
            parts[place], parts[place + 1] = parts[place + 1], parts[place]
    rest = "".join(parts)
    pieces = []
    while rest:
        length = int(rng.integers(1, 5))
        if choices := characters_by_decomposition().get(rest[:length], []) + [rest[0]] * (length == 1) * 9:
            pieces += [pick(rng, choices), pick(rng, [*INVISIBLES * 2, pick(rng, ACCENTS), *[""] * 60])]
            rest = rest[length:]
    before, after = ("".join(pick(rng, OUTER_SPACES) for _ in range(pick(rng, [0, 0, 1, 30]))) for _ in range(2))
    return before + "".join(pieces) + after


@cache
def problem(seed, n_spellings=8):
    """Return a model in which each word has its own answer, and rows in spellings that it has mostly not seen."""
    rng = np.random.default_rng(seed)
    words = WORDS if seed % 2 else [word for word in WORDS if rng.random() < 0.5]
    X = pd.DataFrame({"word": [*words, None] * 6})
    model = jitree.DecisionTreeRegressor().fit(X, [*range(len(words)), -9] * 6)
    texts = WORDS + STRANGERS + BLANK_CELLS
    return model, pd.DataFrame({"word": [None, *texts, *(respelt(rng, text) for text in texts * n_spellings)]})


@pytest.fixture(params=["sqlite", "duckdb"])
def either_engine(request):
    with connected(request.param) as engine:
        yield engine


def assert_answers(engine, model, X, expected):
    """PostgreSQL may store a short row before a long one, so the rows are numbered."""
    engine.store(TABLE, X.assign(place=range(len(X))))
    _, rows = engine.run(jitree.export_sql(model, TABLE, dialect=engine.dialect))
    assert [answer for _, _, answer in sorted(rows, key=lambda row: row[1])] == expected


def test_the_rows_have_every_category_in_new_spellings():
    model, X = problem(1)
    is_new = ~X["word"].isin(WORDS)
    assert set(model.predict(X[is_new])) == {-9, *range(len(WORDS))}


@pytest.mark.parametrize("seed", [0, 1])
def test_sql(seed, engine):
    model, X = problem(seed)
    assert_answers(engine, model, X, model.predict(X).tolist())


def test_sql_without_a_dialect(either_engine):
    assert either_engine.agrees(*problem(1), dialect=None) == ["word", "leaf", "prediction"]


@pytest.mark.parametrize("seed", [0, 1])
def test_onnx(seed):
    model, X = problem(seed)
    for rows in X, X[:2], X[-1:]:
        assert_agrees(model, rows)


@pytest.mark.parametrize("fold", [trimmed, folded])
def test_the_tables_have_every_character_that_a_fold_changes(fold):
    characters = (each for each in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(each)[:2] != "Cn")
    images = {
        each: unicodedata.normalize("NFKD", fold(f"0{each}0"))[1:-1] for each in characters if each < "\U000f0000"
    }
    changed = {character: image for character, image in images.items() if image != character}
    assert folds._changed_characters(fold) == changed
    assert not changed.keys() & set("".join(changed.values()))


def test_a_nul_does_not_end_a_cell(either_engine):
    model, _ = problem(1)
    for dialect in either_engine.name, None:
        either_engine.agrees(model, pd.DataFrame({"word": ["lyon\0", "Lyon\0x", "\0", "lyon"]}), dialect=dialect)


def told_apart():
    """Return a model, rows and their answers, in which only the blanks have that of a missing value."""
    model, X = problem(1)
    are_blank = X["word"].map(lambda cell: pd.isna(cell) or is_blank(cell)).to_numpy(bool)
    answers = model.predict(X)
    assert are_blank[answers < 0].all()
    return model, X, answers.tolist()


def test_sql_tells_blanks_from_other_text(engine):
    assert_answers(engine, *told_apart())


def test_onnx_tells_blanks_from_other_text():
    model, X, expected = told_apart()
    session = onnxruntime.InferenceSession(jitree.export_onnx(model).SerializeToString())
    assert session.run(None, {"word": X.to_numpy(object, na_value="")})[0].tolist() == expected
