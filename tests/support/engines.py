"""The four SQL engines behind one face. `.ci/databases` starts the servers; without them, their tests skip."""

import os
import sqlite3
import uuid
from contextlib import contextmanager

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pymysql
import pytest
from sklearn.base import is_classifier

import jitree
from tests.support.everyone import inside
from tests.support.shipped import answers

NAMES = ["sqlite", "duckdb", "postgres", "mysql"]
TABLE = 'my "rows"; -- `%s`'


class Engine:
    def __init__(self, name, connection):
        self.name, self._cursor = name, connection if name == "duckdb" else connection.cursor()
        self.dialect, self.is_server = name, name in ("postgres", "mysql")

    def quoted(self, name):
        mark = "`" if self.name == "mysql" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def run(self, statement):
        """The result's column names and rows, if it has any."""
        self._cursor.execute(statement)
        if self._cursor.description:
            return [column[0] for column in self._cursor.description], [list(row) for row in self._cursor.fetchall()]

    def store(self, table, X, types=()):
        """Make a table of a frame. `types` has the SQL type of any column that is not to have the usual one."""
        types = {name: self._usual_type(cells) for name, cells in X.items()} | dict(types)
        self.run(f"DROP TABLE IF EXISTS {self.quoted(table)}")
        self.run(f"CREATE TABLE {self.quoted(table)} ({', '.join(f'{self.quoted(n)} {types[n]}' for n in X)})")
        slot = "%s" if self.is_server else "?"
        target = self.quoted(table).replace("%", "%%") if self.is_server else self.quoted(table)
        rows = ", ".join([f"({', '.join([slot] * X.shape[1])})"] * len(X))
        cells = [cell for row in zip(*(self._cells(X[name]) for name in X), strict=True) for cell in row]
        self._cursor.execute(f"INSERT INTO {target} VALUES {rows}", cells)

    def check(self, model, X, table=TABLE, **options):
        """The query on a stored table gives the model's answers for X, to the bit. Returns the result's names.

        A link or a sigmoid is the exception, since each engine has its own exponential.
        """
        names, rows = self.run(jitree.export_sql(model, table, **{"dialect": self.dialect} | options))
        parts = [model.apply(X)] if options.get("leaf") else []
        parts += [answers(model, X)] if options.get("probabilities") else []
        parts += [model.predict(X)]
        expected = np.hstack([part.astype(object).reshape(len(X), -1) for part in parts])
        expected = expected.tolist()
        if inside(model).output.links:
            curves = inside(model).calibrators
            near = (1e-14, 1e-15 * bool(curves and (curves.method == "sigmoid" or inside(model).is_boosted)))
            expected = [[pytest.approx(x, *near) if isinstance(x, float) else x for x in row] for row in expected]
        assert [row[-sum(part.size for part in parts) // len(X) :] for row in rows] == expected
        assert len(set(names)) == len(names)
        return names

    def agrees(self, model, X, types=(), table=TABLE, **options):
        """Store X, and check every column that the query can add."""
        self.store(table, X, types)
        return self.check(model, X, table, **{"leaf": True, "probabilities": is_classifier(model)} | options)

    def _usual_type(self, cells):
        kind = cells.dtype.categories.dtype.kind if cells.dtype == "category" else cells.dtype.kind
        instant = "DATETIME(6)" if self.name == "mysql" else "TIMESTAMP"
        return {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": instant}.get(kind, "TEXT")

    def _cells(self, cells):
        """NaN stays a number in the engines that have it, in every other row."""
        keeps_nan = cells.dtype == float and self.name in ("duckdb", "postgres")
        for row, cell in enumerate(cells.tolist()):
            if pd.isna(cell):
                yield cell if keeps_nan and row % 2 else None
            else:
                yield str(cell) if isinstance(cell, pd.Timestamp) else cell


def _socket(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set; see .ci/databases")


@contextmanager
def connected(name):
    """An engine with an empty schema that no other process uses."""
    own = f"test_{uuid.uuid4().hex}"
    if name == "postgres":
        connection = psycopg.connect(
            host=_socket("JITREE_TEST_POSTGRES"), user="jitree", dbname="postgres", autocommit=True
        )
        before, after = [f"CREATE SCHEMA {own}", f"SET search_path = {own}"], [f"DROP SCHEMA {own} CASCADE"]
    elif name == "mysql":
        connection = pymysql.connect(unix_socket=_socket("JITREE_TEST_MYSQL"), user="root", autocommit=True)
        before, after = [f"CREATE SCHEMA {own} CHARACTER SET utf8mb4", f"USE {own}"], [f"DROP SCHEMA {own}"]
    else:
        connection = sqlite3.connect(":memory:") if name == "sqlite" else duckdb.connect(config={"threads": 1})
        before = after = []
    engine = Engine(name, connection)
    try:
        for statement in before:
            engine.run(statement)
        yield engine
    finally:
        for statement in after:
            engine.run(statement)
        connection.close()
