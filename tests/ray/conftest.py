"""A Ray cluster on loopback. tests/ray/suite.sh makes the network namespace that it must run in."""

import fcntl
import os
import socket
import struct
import tempfile
from pathlib import Path

import pytest
import shim

from server import Postgres

SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP = 0x8913, 0x8914, 1


def bring_up_loopback():
    """In a new namespace every interface is down."""
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            reply = fcntl.ioctl(probe, SIOCGIFFLAGS, struct.pack("16s24x", name.encode()))
            if struct.unpack("16xH22x", reply)[0] & IFF_UP:
                pytest.exit("Ray must not have a network; use `./run test ray`", returncode=1)
        fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


class Nodes:
    """The head, a, and a node b that comes and goes. Each has a daemon's address of its own."""

    def __init__(self, folder):
        # Ray reads its environment when it is imported.
        from ray.cluster_utils import Cluster

        self.folder = folder
        self.cluster = Cluster()
        self.add("a")
        os.environ["RAY_ADDRESS"] = self.cluster.address
        self.b = None

    def add(self, name):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SM4D_SERVER", f"unix:{self.folder}/test/{name}/sm4d.sock")
            return self.cluster.add_node(
                wait=False, num_cpus=0, resources={name: 1}, include_dashboard=False
            )

    def add_b(self):
        if self.b is None:
            self.b = self.add("b")
            self.cluster.wait_for_nodes(timeout=120)

    def kill_b(self):
        self.cluster.remove_node(self.b, allow_graceful=False)
        self.b = None


@pytest.fixture(scope="session")
def home():
    with tempfile.TemporaryDirectory(prefix="sm4d-", dir="/tmp") as name:
        yield Path(name)


@pytest.fixture(scope="session")
def nodes(home):
    bring_up_loopback()
    # Without this file Ray asks the clouds' metadata services where it is.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    for name in list(os.environ):
        if name.startswith("RAY_") or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.pop("SM4D_TOKEN_FILE", None)
    os.environ.update(
        HOME=str(home),
        RAY_TMPDIR=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        # For a loaded machine.
        RAY_raylet_start_wait_time_s="120",
        RAY_agent_register_timeout_ms="120000",
        RAY_worker_register_timeout_seconds="120",
        RAY_memory_monitor_refresh_ms="0",
    )
    started = Nodes(home)
    yield started
    started.cluster.shutdown()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def library(home):
    return shim.build(home)
