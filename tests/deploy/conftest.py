import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def folder():
    """Like tmp_path, but short enough to hold a socket."""
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        yield Path(name)
