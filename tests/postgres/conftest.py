import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from cluster import Cable, Cluster, at_once

from server import PASSWORD, Postgres


@pytest.fixture(scope="session")
def server():
    with Postgres() as server:
        yield server


@pytest.fixture
def cluster(server):
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        cluster = Cluster(server, Path(name))
        yield cluster
        for daemon in cluster.daemons:
            daemon.kill()
        assert not any(PASSWORD in daemon.log.read_text() for daemon in cluster.daemons)


@pytest.fixture
def pair(cluster):
    """Two daemons, whose first starts race."""
    return at_once(cluster.start, "ab")


@pytest.fixture
def cable(cluster):
    with closing(Cable(cluster)) as cable:
        yield cable
