"""Machines with no hard links, or with little memory that may be locked."""

import os
import re
import resource
from pathlib import Path

import formats
import odd_host
import pytest
from frames import Device
from programs import DAEMON, KEY, assert_refused, run


@pytest.mark.parametrize("lacks", [["LINKS"], ["LINKS", "RENAME_FLAGS"]], ids="_".join)
def test_a_file_system_with_no_hard_links(start, folder, lacks):
    host = odd_host.environment(folder, **{f"HOST_NO_{what}": "1" for what in lacks})
    for name in ("backups", "store/in"):
        (folder / name).mkdir(parents=True)
    (folder / "store/in/file").write_bytes(b"text")
    (folder / "sm4d.toml").write_text('backup.folder = "backups"')
    daemon = start("--config", folder / "sm4d.toml", "--store", f"s={folder}/store", env=host)
    daemon.import_key("k", KEY)
    daemon.ctl("root-key", "rotate")
    assert daemon.json("status")["warnings"] == []

    daemon.ctl("encrypt", "--key", "k", "-o", folder / "sealed", data=b"text", env=host)
    assert formats.open_object(KEY, (folder / "sealed").read_bytes()) == b"text"
    create = "disk", "create", folder / "disk", "--key", "k", "--size", "1MiB"
    daemon.ctl(*create, env=host)
    assert_refused(daemon.attempt(*create, env=host), "exists")
    job = daemon.attempt("job", "run", "encrypt", "s:in", "--to", "s:out", "--key", "k")
    assert job.returncode == 0, job.stderr
    assert len(list((folder / "store/out").iterdir())) == 1
    assert list(folder.rglob("*.tmp")) == []


def may_lock(size):
    """Options that start a daemon with that limit, which no capability lifts."""
    wrapper = "unshare", "--map-root-user"
    if run(*wrapper, "true").returncode != 0:
        assert not os.environ.get("CI")
        pytest.skip("this user may not make a user namespace")
    limit = resource.RLIMIT_MEMLOCK, (0, size)
    return {"program": [*wrapper, *DAEMON], "preexec_fn": lambda: resource.setrlimit(*limit)}


def copies(daemon, secret):
    """How often it is in the daemon's locked memory, and in the rest."""
    found = {True: 0, False: 0}
    process = Path(f"/proc/{daemon.process.pid}")
    try:
        areas = (process / "smaps").read_text()
        with (process / "mem").open("rb", buffering=0) as memory:
            pattern = r"^(\w+)-(\w+) rw.*?^Rss: +(\d+).*?^VmFlags:(.*?)$"
            for first, end, resident, flags in re.findall(pattern, areas, re.M | re.S):
                if int(resident) > 0:
                    memory.seek(int(first, 16))
                    contents = memory.read(int(end, 16) - int(first, 16))
                    found["lo" in flags.split()] += contents.count(secret)
    except PermissionError:
        pytest.skip("this user may not read the daemon's memory")
    return found[True], found[False]


def test_stored_keys_lie_only_in_locked_memory(start):
    daemon = start()
    if "asan" in Path(f"/proc/{daemon.process.pid}/maps").read_text():
        pytest.skip("AddressSanitizer makes mlock do nothing")
    # More than the limit has room for, with their schedules.
    keys = [os.urandom(16) for _ in range(50)]
    for number, key in enumerate(keys):
        daemon.import_key(f"k{number:02}", key)
    device = Device(1, "gcm").enrol(daemon)
    daemon.stop()

    daemon = start("--gpu", "off", **may_lock(64 << 10))
    for key in (keys[0], keys[-1]):
        assert daemon.ctl("decrypt", data=formats.seal_object(key, b"text")) == b"text"
    for secret in (formats.master_key(daemon.state), keys[0], keys[-1], device.key):
        locked, elsewhere = copies(daemon, secret)
        assert (locked > 0, elsewhere) == (True, 0)
    assert "not locked" not in daemon.log.read_text()
    daemon.stop()

    daemon = start("--gpu", "off", **may_lock(0))
    assert daemon.ctl("decrypt", data=formats.seal_object(keys[0], b"text")) == b"text"
    assert "ulimit -l" in daemon.log.read_text()


def test_recovery_prints_only_plaintext_where_no_memory_can_be_locked(start, tmp_path):
    daemon = start()
    daemon.import_key("k", KEY)
    daemon.ctl("backup", "create", "-o", tmp_path / "backup")
    keys = "--backup", tmp_path / "backup", "--root-key", daemon.state / "root.key"
    options = may_lock(0)
    command = *options.pop("program")[: -len(DAEMON)], *daemon.command("decrypt", *keys)
    result = run(*command, data=formats.seal_object(KEY, b"text"), **options)
    assert (result.stdout, result.stderr) == (b"text", b"")
