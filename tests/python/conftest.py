import os
import tempfile
from pathlib import Path

import pytest
import sm4d
from programs import KEY, Daemon

for variable in [name for name in os.environ if name.startswith("SM4D_")]:
    if variable.endswith(("_SERVER", "_FILE")):
        del os.environ[variable]


@pytest.fixture
def state():
    """A state folder whose path is short enough to hold a socket."""
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        yield Path(name, "state")


@pytest.fixture
def start(state):
    """Starts the test's own daemon, or starts it again."""
    started = []
    yield lambda *flags: started.append(Daemon(state, *flags)) or started[-1]
    for daemon in started:
        daemon.kill()


@pytest.fixture(scope="session")
def daemon():
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        shared = Daemon(Path(name, "state"))
        yield shared
        shared.kill()


@pytest.fixture(scope="session")
def client(daemon):
    """Its daemon holds KEY under the name k."""
    with sm4d.Client(daemon.address) as shared:
        shared.keys.import_bytes("k", KEY, "aead")
        yield shared
