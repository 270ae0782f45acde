import os
from unittest import mock

import pytest

from nearkin.runtime.threads import allowed_cores


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    allowed_cores()  # a LocalCluster sets OMP_NUM_THREADS in this process, which other tests must not see
    with (
        mock.patch.dict(os.environ),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster, monkeypatch):
    """With limits so low that a few rows make several shards, and a few queries several tasks."""
    monkeypatch.setattr("nearkin.dask.placement._MAX_REPLICATED_BYTES", 0)
    monkeypatch.setattr("nearkin.dask.placement._MAX_REPLICATED_COLUMNS", 0)
    monkeypatch.setattr("nearkin.dask.base._MIN_QUERIES_PER_TASK", 1)
    with cluster.get_client() as client:
        client.wait_for_workers(2)  # an earlier test may have killed one
        yield client
