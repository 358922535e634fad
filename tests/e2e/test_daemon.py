"""Starting and stopping sm4d, and its API as an outside client sees it."""

import base64
import json
import os
import random
import re
import resource
import stat
import subprocess
import threading
import time

import formats
import pytest
from programs import BIN, KEY, assert_refused, b64, run, wait_until


def attempt_start(state, *flags):
    return run(BIN / "sm4d", "--state", state, *flags)


def test_with_no_flags_both_programs_meet_in_a_private_folder(folder):
    environment = {"XDG_STATE_HOME": str(folder / "a b%41?#")}
    with subprocess.Popen([BIN / "sm4d"], env=environment, umask=0, stderr=subprocess.PIPE) as sm4d:
        try:
            wait_until(lambda: run(BIN / "sm4ctl", "status", env=environment).returncode == 0)
            state = folder / "a b%41?#/sm4d"
            modes = {p.name: stat.S_IMODE(p.stat().st_mode) for p in [state, *state.iterdir()]}
            by_variable = {"SM4D_SERVER": f"unix:{state}/sm4d.sock"}
            assert run(BIN / "sm4ctl", "status", env=by_variable).returncode == 0
        finally:
            sm4d.terminate()
    assert modes.pop("sm4d") == 0o700
    assert {"root.key", "sm4d.db", "sm4d.sock"} <= modes.keys()
    assert set(modes.values()) == {0o600}
    assert (sm4d.returncode, (state / "sm4d.sock").exists()) == (0, False)


def test_it_runs_the_fastest_backend(daemon):
    backends = run(BIN / "sm4d", "--list-backends").stdout.decode().split()
    assert (daemon.json("status")["cpu_backend"], backends[-1]) == (backends[0], "portable")


def test_a_second_daemon_is_refused_and_does_no_harm(daemon):
    assert_refused(attempt_start(daemon.state), "already running")
    assert daemon.json("key", "show", "k")["version"] == 1


@pytest.mark.parametrize(
    ("contents", "phrase"),
    [
        (None, "is missing"),
        ("11" * 16, "wrong one"),
        ("", "not 32 hex digits"),
        ("zz" * 16, "not 32 hex"),
    ],
)
def test_a_missing_or_wrong_root_key_stops_the_start(start, contents, phrase):
    first = start()
    first.import_key("k", KEY)
    first.kill()
    root = first.state / "root.key"
    right = root.read_text()
    root.unlink()
    if contents is not None:
        root.write_text(contents)
    database = (first.state / "sm4d.db").read_bytes()

    assert_refused(attempt_start(first.state), "root.key", phrase)
    assert (root.read_text() if root.exists() else None) == contents
    assert (first.state / "sm4d.db").read_bytes() == database
    root.write_text(right.upper(), encoding="utf-16")
    assert start().ctl("decrypt", data=formats.seal_object(KEY, b"text")) == b"text"


def test_a_root_key_kept_elsewhere(start, folder):
    assert_refused(attempt_start(folder / "state", "--root-key", folder / "root"), "No such file")
    (folder / "root").write_text(KEY.hex())
    start("--root-key", folder / "root").kill()
    assert_refused(attempt_start(folder / "state"), "is missing", formats.key_id(KEY).hex())
    assert not (folder / "state/root.key").exists()


def test_other_bad_starts(folder):
    assert_refused(attempt_start(folder / ("x" * 100)), "socket path")
    assert_refused(attempt_start(folder, "--cpu-backend", "abacus"), "portable", status=2)
    assert_refused(attempt_start(""), "--state", status=2)
    assert list(folder.iterdir()) == []
    (folder / "sm4d.db").write_text("not a database, but precious")
    assert_refused(attempt_start(folder / "sm4d.db"), "Not a directory")
    assert_refused(attempt_start(folder), "sm4d.db", "not a database")
    assert (folder / "sm4d.db").read_text() == "not a database, but precious"


def test_being_killed_loses_no_acknowledged_key(start):
    dice = random.Random(1)
    acknowledged = set()
    daemon = start()
    daemon.ctl("key", "create", "k")

    def rotate_while_it_lasts(daemon):
        while (result := daemon.attempt("--json", "key", "rotate", "k")).returncode == 0:
            acknowledged.add(json.loads(result.stdout)["key_id"])

    for _ in range(5):
        threads = [threading.Thread(target=rotate_while_it_lasts, args=[daemon]) for _ in range(3)]
        for thread in threads:
            thread.start()
        enough = len(acknowledged) + 2
        wait_until(lambda enough=enough: len(acknowledged) >= enough)
        time.sleep(dice.random() / 20)
        daemon.kill()
        for thread in threads:
            thread.join()
        assert daemon.socket.is_socket()
        daemon = start()
        assert acknowledged <= {v["key_id"] for v in daemon.json("key", "show", "k")["versions"]}


def test_a_key_that_does_not_fit_on_the_disk_is_refused(start):
    daemon = start()
    daemon.import_key("k", KEY)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    assert_refused(daemon.attempt("key", "rotate", "k"), "key database")
    assert formats.open_object(KEY, daemon.ctl("encrypt", "--key", "k")) == b""
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert daemon.json("key", "rotate", "k")["version"] == 2


def test_stopping_lets_a_stream_finish(start):
    daemon = start()
    daemon.import_key("k", KEY)
    with daemon.spawn("encrypt", "--key", "k", stdout=subprocess.PIPE) as process:
        wait_until(lambda: daemon.json("status")["open_streams"] == 1)
        daemon.process.terminate()
        wait_until(lambda: not daemon.socket.exists())
        sealed, _ = process.communicate(b"text")
    assert formats.open_object(KEY, sealed) == b"text"
    assert daemon.process.wait() == 0


def test_health(daemon):
    assert daemon.call("grpc.health.v1.Health/Check", {}) == {"status": "SERVING"}


def test_an_outside_client_streams_an_object(daemon):
    parts = [os.urandom(size) for size in (0, 5, 6_000_000, 16384)]
    messages = [{"data": b64(part)} for part in parts]
    messages[0] |= {"key": "k", "context": b64(b"\0\xff")}
    result = daemon.grpcurl("sm4d.v1.ObjectService/EncryptObject", *messages)
    assert result.returncode == 0, result.stderr
    sealed = b"".join(map(base64.b64decode, re.findall(rb'"data": "(.*)"', result.stdout)))
    assert formats.open_object(KEY, sealed, b"\0\xff") == b"".join(parts)


def batch(lengths, data=b"", **more):
    return {"keys": ["k"], "plaintexts": {"data": b64(data), "lengths": lengths}, **more}


BAD_CALLS = {
    "no key": ("ObjectService/EncryptObject", [], "not a key name"),
    "a late key": ("ObjectService/EncryptObject", [{"key": "k"}, {"key": "k"}], "first message"),
    "no object": ("ObjectService/DecryptObject", [], "empty"),
    "past gRPC's 4 MiB": (
        "RecordService/EncryptRecord",
        [{"key": "k", "plaintext": b64(bytes(5 << 20))}],
        "1048576; stream larger ones with EncryptObject",
    ),
    "lengths": ("RecordService/EncryptRecords", [batch([2**32 - 1, 4], b"abc")], "add up"),
    "items": ("RecordService/EncryptRecords", [batch([0] * 65537)], "limit is 65536"),
    "reply size": (
        "RecordService/EncryptRecords",
        [batch([40] * 60000, bytes(2_400_000))],
        "limit is 3145728",
    ),
    "key index": ("RecordService/EncryptRecords", [batch([0], key_indexes=[1])], "index into"),
    "contexts": (
        "RecordService/EncryptRecords",
        [batch([0], contexts={"lengths": [0, 0]})],
        "contexts",
    ),
    "purpose": ("KeyService/ImportKey", [{"name": "x", "material": b64(bytes(16))}], "purpose"),
    "key id": ("KeyService/GetKey", [{"key_id": b64(b"abc")}], "8 bytes"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_calls(daemon, name):
    method, messages, phrase = BAD_CALLS[name]
    result = daemon.grpcurl(f"sm4d.v1.{method}", *messages)
    assert result.returncode != 0
    assert phrase in result.stderr.decode()
