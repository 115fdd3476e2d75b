import contextlib

import pytest
from distributed import Client, LocalCluster


@contextlib.contextmanager
def start_cluster(folder, **options):
    """Two worker processes on the loopback address."""
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(folder),
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("workers")) as client:
        yield client
