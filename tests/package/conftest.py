import tempfile
from pathlib import Path

import pytest
from programs import Daemon


@pytest.fixture(scope="session")
def daemon():
    """The archive's own, with a key named k."""
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        started = Daemon(Path(name) / "state")
        started.ctl("key", "create", "k")
        yield started
        started.stop()
