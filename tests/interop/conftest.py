import tempfile
from pathlib import Path

import pytest
from programs import KEY, Daemon


@pytest.fixture(scope="session")
def daemon():
    """Holds KEY under the name k."""
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        shared = Daemon(Path(name, "state"))
        shared.import_key("k", KEY)
        yield shared
        shared.kill()
