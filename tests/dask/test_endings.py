"""However a fit on a cluster ends, it leaves no task there, and the user's own futures are untouched."""

from contextlib import contextmanager

import dask.dataframe as dd
import pytest
from distributed import wait

import jitree.dask
from jitree import BoostedTreesRegressor, RandomForestRegressor
from jitree.dask import _fitting
from jitree.dask._boosting import table
from jitree.dask._boosting.runs import ClusterRun
from tests.dask.test_boosting import shops
from tests.dask.test_dask import is_idle, wait_until
from tests.support.everyone import inside

pytestmark = pytest.mark.processes

MODELS = {
    "forest": lambda: RandomForestRegressor(30, max_depth=3),
    "booster": lambda: BoostedTreesRegressor(n_estimators=12, learning_rate=0.6, max_leaf_nodes=4),
}


@pytest.fixture
def frame(client):
    """A table that the user keeps on the cluster. A client that loses its connection loses this too."""
    X, y = shops(4000)
    persisted = dd.from_pandas(X.assign(y=y), 8).persist()
    wait(persisted)
    connection = client.scheduler_comm
    yield persisted
    assert len(persisted.compute()) == 4000
    assert client.scheduler_comm is connection


def fit(model, frame):
    return jitree.dask.fit(model, frame.drop(columns="y"), frame["y"], max_rows=1000)


@contextmanager
def interrupted_bar(*arguments):
    def advance(n_steps):
        raise KeyboardInterrupt

    yield advance


def interrupt_third_batch(monkeypatch):
    submit = ClusterRun.submit

    def interrupted(run):
        future = submit(run)
        if len(run.batches) == 2:
            raise KeyboardInterrupt
        return future

    monkeypatch.setattr(ClusterRun, "submit", interrupted)


@pytest.mark.parametrize(
    "name, interrupt",
    [
        ("forest", lambda monkeypatch: monkeypatch.setattr(_fitting, "progress", interrupted_bar)),
        ("booster", lambda monkeypatch: monkeypatch.setattr(table, "progress", interrupted_bar)),
        ("booster", interrupt_third_batch),
    ],
    ids=["growing", "binning", "boosting"],
)
def test_an_interrupt_keeps_the_earlier_model(client, frame, monkeypatch, name, interrupt):
    model = MODELS[name]().fit(*shops(100))
    before = inside(model).trees
    interrupt(monkeypatch)
    with pytest.raises(KeyboardInterrupt) as traceback:  # Like a notebook's, it keeps the fit's futures alive.
        fit(model, frame)
    wait_until(lambda: is_idle(client))
    assert inside(model).trees is before and traceback


def test_an_error_on_the_client_ends_the_tasks(client, frame):
    with pytest.raises(ValueError, match="diverged") as traceback:
        fit(BoostedTreesRegressor(learning_rate=50.0, n_estimators=500), frame)
    wait_until(lambda: is_idle(client))
    assert traceback


@pytest.mark.parametrize("name", MODELS)
def test_an_error_on_a_worker_ends_the_tasks(client, frame, name):
    with pytest.raises(ValueError, match="missing target") as traceback:
        fit(MODELS[name](), frame.assign(y=frame["y"].mask(frame["size"] > 3)))
    wait_until(lambda: is_idle(client))
    assert traceback


@pytest.mark.parametrize("name", MODELS)
def test_a_finished_fit_leaves_no_tasks(client, frame, name):
    model = fit(MODELS[name](), frame)
    wait_until(lambda: is_idle(client))
    assert len(model) == model.n_estimators
