import tempfile
from pathlib import Path

import pytest
from certificates import Authority, free_address
from programs import KEY, Daemon


@pytest.fixture(scope="session")
def listener(tmp_path_factory):
    """The daemon's address on loopback, and the authority that vouches for it."""
    return free_address(), Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def daemon(listener):
    """Holds KEY under the name k."""
    address, authority = listener
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        shared = Daemon(Path(name, "state"), *authority.listening(address))
        shared.import_key("k", KEY)
        yield shared
        shared.kill()
