import itertools
import os
import signal
import tempfile
from pathlib import Path

import pytest
from network import Site
from programs import KEY, Daemon
from stores import NEW_KEY, Jobs, make_stores

# A run in the background ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Most of these tests are of the daemon. Those that use `both_roads` also try the default.
os.environ["SM4D_CIPHER_IN"] = "daemon"


def pytest_addoption(parser):
    parser.addoption(
        "--one-in", type=int, default=1, help="run one in so many of each file's tests"
    )


def pytest_collection_modifyitems(config, items):
    files = itertools.groupby(items, lambda item: item.path)
    items[:] = [item for _, its in files for item in list(its)[:: config.getoption("one_in")]]


@pytest.fixture(scope="module", params=["auto", "daemon"])
def both_roads(request):
    """For the administrator's objects, auto means the client."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SM4D_CIPHER_IN", request.param)
        yield request.param


@pytest.fixture
def folder():
    """Like tmp_path, but short enough to hold a socket."""
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        yield Path(name)


@pytest.fixture
def start(folder):
    """Starts daemons of the test's own."""
    started = []

    def start(*flags, state=None, **options):
        started.append(Daemon(state or folder / "state", *flags, **options))
        return started[-1]

    yield start
    for daemon in started:
        daemon.kill()


@pytest.fixture
def site(start, folder):
    return Site(start, folder)


@pytest.fixture(params=["new", "existing"])
def out(request, tmp_path):
    """A path for -o, whose folder must end as it began."""
    folder = tmp_path / "out"
    folder.mkdir()
    if request.param == "existing":
        (folder / "file").write_bytes(b"precious")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    yield folder / "file"
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.fixture(scope="session")
def daemon():
    """A daemon for all the tests to share, holding KEY under the name k."""
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        shared = Daemon(Path(name) / "state")
        shared.import_key("k", KEY)
        yield shared
        shared.stop()
        assert KEY.hex() not in shared.log.read_text()


@pytest.fixture(scope="session")
def daemon_with_stores():
    """Holds KEY under the name k, and NEW_KEY under the name new. Both are backed up."""
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        settings = Path(name) / "sm4d.toml"
        settings.write_text(make_stores(Path(name)))
        shared = Daemon(Path(name) / "state", "--config", settings)
        shared.import_key("k", KEY)
        shared.import_key("new", NEW_KEY)
        shared.back_up()
        yield shared
        shared.stop()


@pytest.fixture
def jobs(daemon_with_stores):
    return Jobs(daemon_with_stores, daemon_with_stores.state.parent)
