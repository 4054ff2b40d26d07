"""A real cluster of two worker processes, which listens on loopback only."""

import dask
import pytest
from distributed import Client, LocalCluster

# Even without a dashboard the scheduler serves its health over HTTP, by default on a fixed port.
PRIVATE = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


@pytest.fixture(scope="module")
def client():
    with (
        # By default the cluster gives up on a killed worker after 15 seconds, less than a busy machine's restart.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **PRIVATE) as cluster,
        Client(cluster) as client,
    ):
        yield client
