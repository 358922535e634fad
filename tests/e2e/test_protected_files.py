"""No output of sm4ctl takes the place of a file that the daemon cannot lose."""

import os

import formats
import pytest
from frames import listening
from network import Site
from programs import KEY, assert_refused

ENCRYPT = "encrypt", "--key", "k", "-o"
OBJECT = formats.seal_object(KEY, b"plaintext")
REFUSAL = "the daemon's own files"


@pytest.fixture
def site(start, folder):
    """Keeps its root key, audit log and backups outside the state folder."""
    for name in "outside", "backups":
        (folder / name).mkdir()
    (folder / "outside/root").write_text(os.urandom(16).hex())
    settings = (
        "root_key.file = 'outside/root'\naudit.file = 'outside/log'\nbackup.folder = 'backups'"
    )
    return Site(start, folder, settings)


def test_every_file_that_the_daemon_made_or_was_given_is_refused(site, folder):
    site.daemon.ctl("root-key", "rotate")
    (folder / "outside/log-000000000001.gz").write_bytes(b"rotated")
    files = [path for name in ("state", "outside", "backups") for path in (folder / name).iterdir()]
    flags = site.authority.listening(site.address)
    files += [site.settings, flags[flags.index("--tls-key") + 1]]
    files = list(filter(os.path.isfile, files))
    assert len(files) > 8
    for file in files:
        assert_refused(site.daemon.attempt(*ENCRYPT, file, "-"), REFUSAL)
    # SQLite would take these for its own.
    for name in "sm4d.db-journal", "sm4d.db-wal":
        assert_refused(site.daemon.attempt(*ENCRYPT, folder / "state" / name, "-"), REFUSAL)
    for name in "state/notes", "outside/notes", "backups/notes":
        for _ in range(2):
            site.daemon.ctl(*ENCRYPT, folder / name, "-")


def test_every_command_refuses_them_by_any_name(start, folder):
    daemon = start(*listening())
    daemon.import_key("k", KEY)
    daemon.ctl("key", "create", "raw", "--purpose", "ctr")
    root = daemon.state / "root.key"
    before = root.read_bytes()
    (folder / "object").write_bytes(OBJECT)
    (folder / "soft").symlink_to("state/root.key")
    (folder / "hard").hardlink_to(root)
    (folder / "way").symlink_to("state")
    for name in "state/root.key", "soft", "hard", "way/../way/root.key":
        assert_refused(daemon.attempt(*ENCRYPT, name, name, cwd=folder), REFUSAL)

    # Some commands take an empty file for one that is free, and a side file may be empty.
    side = daemon.state / "sm4d.db-journal"
    for command in [
        ("decrypt", "object", "-o"),
        ("decrypt", "object", "--range", "0:1", "-o"),
        ("raw", "encrypt", "--key", "raw", "--iv", "00" * 16, "object", "-o"),
        ("backup", "create", "-o"),
        ("token", "create", "someone", "-o"),
        ("job", "run", "verify", "data:", "--report"),
        ("job", "report", "0", "-o"),
        ("disk", "create", "--key", "k", "--size", "1M", "--overwrite"),
        ("device", "add", "1", "--suite", "ccm", "--eeprom"),
        ("device", "add", "1", "--suite", "ccm", "--keys-out"),
        ("telemetry", "read", "--cursor", "0", "--cursor-file"),
    ]:
        assert_refused(daemon.attempt(*command, "hard", cwd=folder), "left alone")
        assert_refused(daemon.attempt(*command, side, cwd=folder), REFUSAL)

    with root.open("ab") as opened:
        assert_refused(daemon.attempt("key", "list", stdout=opened), REFUSAL)
        command = *ENCRYPT, f"/dev/fd/{opened.fileno()}", "-"
        assert_refused(daemon.attempt(*command, pass_fds=[opened.fileno()]), REFUSAL)
    assert root.read_bytes() == before


def test_the_state_of_a_stopped_daemon_is_refused_to_a_caller_of_another(site, start, folder):
    start(state=folder / "other").stop()
    (folder / "link").symlink_to("other/root.key")
    caller = site.caller("app", "encrypt k")
    for path in "other/root.key", "other/jobs.db", "link":
        assert_refused(caller.attempt(*ENCRYPT, folder / path, "-"), REFUSAL)


def test_a_job_neither_reads_nor_replaces_them(start, folder):
    store = folder / "store"
    for name in "home/backups", "sealed":
        (store / name).mkdir(parents=True)
    (store / "home/root").write_text(os.urandom(16).hex())
    (store / "home/notes").write_text("text")
    settings = store / "home/sm4d.toml"
    settings.write_text("root_key.file = 'root'\nbackup.folder = 'backups'\nstores.s.path = '..'")
    daemon = start("--config", settings)
    daemon.import_key("k", KEY)
    daemon.ctl("root-key", "rotate")
    own = {path: path.read_bytes() for path in (settings, store / "home/root")}

    move = "job", "run", "encrypt", "--key", "k", "--delete-source", "--to", "s:sealed"
    assert daemon.attempt(*move, "s:home").returncode == 0
    assert [path.name for path in (store / "sealed").rglob("*") if path.is_file()] == ["notes"]
    assert_refused(daemon.attempt(*move, "s:home/root"), REFUSAL)
    (store / "sealed/root").write_bytes(OBJECT)
    back = daemon.attempt("job", "run", "decrypt", "s:sealed", "--to", "s:home", "--overwrite")
    assert back.returncode != 0
    assert REFUSAL.encode() in back.stdout + back.stderr
    assert {path: path.read_bytes() for path in own} == own
    assert (store / "home/notes").read_text() == "text"
