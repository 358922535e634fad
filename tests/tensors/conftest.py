import sys
import tempfile
from pathlib import Path

import pytest
import sm4d
from programs import KEY, Daemon

sys.path.append(str(Path(__file__).parent / "stand_in"))


@pytest.fixture(scope="session")
def daemon():
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        shared = Daemon(Path(name, "state"))
        shared.import_key("k", KEY)
        yield shared
        shared.kill()


@pytest.fixture(scope="session")
def client(daemon):
    with sm4d.Client(daemon.address, cipher_in="client") as shared:
        yield shared


@pytest.fixture(scope="session", params=["client", "daemon"])
def either(daemon, request):
    """A client on each road."""
    with sm4d.Client(daemon.address, cipher_in=request.param) as shared:
        yield shared
