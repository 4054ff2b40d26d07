"""The quick ways to hash a long text column, against a dict."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from jitree.data.cells import as_coded, from_arrow, from_numpy, value_counts
from jitree.data.table import open_table
from jitree.kernels.table.texts import MOST_TEXTS, distinct_texts

N_ROWS = 21_000


def rows_of(cells):
    cells = as_coded(cells)
    return [None if code < 0 else cells.values[code] for code in cells.codes.tolist()]


def sample(texts):
    return [texts[index] for index in np.random.default_rng(0).integers(0, len(texts), N_ROWS)]


def test_texts_that_differ_in_any_one_byte_are_told_apart():
    texts = [b"a" * at + odd + b"a" * rest for at in range(45) for rest in range(45) for odd in (b"", b"\0", b"b")]
    texts = sample(texts)
    codes, rows = distinct_texts(np.frombuffer(b"".join(texts), np.uint8), np.cumsum([0, *map(len, texts)]))
    expected = {}
    assert codes.tolist() == [expected.setdefault(text, len(expected)) for text in texts]
    assert [texts[row] for row in rows] == list(expected)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_arrow_columns_in_any_form(kind):
    many = [str(number) for number in range(2 * MOST_TEXTS)]
    for texts in map(sample, (["", None, "纹理", "x" * 70], [None], [""], many)):
        whole = pa.array(texts, kind)
        assert rows_of(from_arrow(whole[7:], "x")) == texts[7:]
        assert rows_of(from_arrow(pa.chunked_array([whole[:9], whole[9:9], whole[9:]]), "x")) == texts


def test_the_bytes_under_a_null_are_not_a_category():
    offsets = np.arange(N_ROWS + 1, dtype=np.int32)
    data = b"a\xff" + b"a" * (N_ROWS - 2)
    valid = np.packbits(np.arange(N_ROWS) > 1, bitorder="little")
    column = pa.Array.from_buffers(pa.string(), N_ROWS, list(map(pa.py_buffer, (valid, offsets, data))))
    assert value_counts(from_arrow(column, "x")) == {"a": N_ROWS - 2}


def test_shared_objects_that_are_equal_get_one_code():
    values = sample(["elm", "".join(["e", "lm"]), "ash", None, np.nan, pd.NA, 4])
    cells = from_numpy(np.array(values, object)[::-1], "x")
    assert len(cells.values) == 3
    assert rows_of(cells) == [None if pd.isna(value) else value for value in values[::-1]]


def test_a_long_polars_column():
    texts = sample(["", None, "纹理", "longer than a view holds inline"])
    assert rows_of(next(open_table(pl.DataFrame({"x": texts})[3:]).columns())) == texts[3:]
