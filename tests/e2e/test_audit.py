"""The audit log: what it holds, and that edits show."""

import hmac
import json
import random
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest
from formats import open_record
from network import Site
from programs import KEY, assert_refused, b64, wait_until


@pytest.fixture
def busy(site):
    """A site whose log has a dozen lines or so."""
    app = site.caller("app", "encrypt,decrypt k")
    for _ in range(4):
        app.ctl("decrypt", data=app.ctl("encrypt", "--key", "k", data=b"hello"))
    return site


def test_a_line_says_who_did_what_with_which_key_and_no_secret(site):
    app = site.caller("app", "encrypt k")
    secret = b"a very private value"
    plaintexts = {"data": b64(secret * 3), "lengths": [len(secret)] * 3}
    odd = 'x"\n{"entry":1}\u2028'
    request = {"keys": ["k", odd], "keyIndexes": [0, 1, 0], "plaintexts": plaintexts}
    before = len(site.entries())
    app.call("RecordService.EncryptRecords", request)
    (entry,) = site.entries()[before:]
    assert (
        entry.items()
        >= {
            "caller": "app",
            "token": app.id,
            "method": "EncryptRecords",
            "keys": [{"name": "k", "version": 1}],
            "items": 3,
            "failed_items": 1,
            "denied_items": 1,
            "bytes_out": 2 * (len(secret) + 49),
            "code": "OK",
        }.items()
    )
    assert "127.0.0.1" in entry["peer"]
    text = site.audit.read_text()
    assert not any(s in text for s in (secret.decode(), b64(secret), KEY.hex(), app.token[-64:]))
    assert [e["subject"] for e in site.entries() if e.get("method") == "AddGrants"] == [
        "app: encrypt k"
    ]
    assert site.daemon.json("audit", "verify")["first_entry"] == 1


def test_the_chain_is_the_documented_one(busy):
    root = bytes.fromhex((busy.daemon.state / "root.key").read_text())
    with closing(sqlite3.connect(busy.daemon.state / "sm4d.db")) as database:
        (master,) = database.execute("SELECT wrapped FROM master_key").fetchone()
        (wrapped,) = database.execute("SELECT wrapped FROM audit_keys").fetchone()
    key = open_record(open_record(root, master, b"sm4d master key"), wrapped, b"sm4d audit key")
    previous = b""
    for line in busy.audit.read_bytes().splitlines():
        body = line[: line.rindex(b',"mac":')]
        previous = hmac.digest(key, previous + body, "sm3").hex().encode()
        assert json.loads(line)["mac"].encode() == previous
    assert previous


def test_any_edit_shows(busy, folder):
    lines = busy.audit.read_bytes().splitlines(keepends=True)
    copy = folder / "copy"

    def verify(edited, *flags):
        copy.write_bytes(b"".join(edited))
        return busy.daemon.attempt("audit", "verify", copy, *flags)

    assert_refused(verify(lines[:-1]), "cut short")
    assert verify(lines, "--partial").returncode == 0
    saved_on_windows = [b"\xef\xbb\xbf", *(line[:-1] + b"\r\n" for line in lines), b"\r\n"]
    assert verify(saved_on_windows, "--partial").returncode == 0
    assert_refused(verify([], "--partial"), "emptied")
    assert_refused(verify(lines[1:], "--partial"), "line 1", "first lines were removed")
    assert_refused(verify(lines[:5] + lines[6:], "--partial"), "line 6", "entry 7 follows entry 5")
    assert_refused(verify(lines[:5] + lines[4:], "--partial"), "line 6")
    dice = random.Random(5)
    for _ in range(25):
        number = dice.randrange(len(lines))
        line = bytearray(lines[number])
        line[dice.randrange(len(line) - 1)] ^= 1 << dice.randrange(8)
        edited = [*lines[:number], line, *lines[number + 1 :]]
        assert_refused(verify(edited, "--partial"), f"line {number + 1}:")


def test_the_chain_goes_on_through_a_crash_a_torn_line_and_rotation(busy, folder):
    busy.daemon.kill()
    with busy.audit.open("ab") as log:
        log.write(b'{"entry":99,"ti\0\0')
    busy.daemon = busy.start()
    assert busy.entries()[-1]["dropped_bytes"] == 17
    older = busy.audit.rename(folder / "audit.1")
    wait_until(lambda: busy.audit.exists() and busy.audit.stat().st_size)
    assert busy.daemon.json("audit", "verify")["first_entry"] > 10
    assert busy.daemon.json("audit", "verify", older, busy.audit)["first_entry"] == 1
    assert_refused(busy.daemon.attempt("audit", "verify", busy.audit, older), "not in order")


def test_lines_cut_while_the_daemon_was_stopped_show(busy):
    busy.daemon.stop()
    busy.audit.write_bytes(b"".join(busy.audit.read_bytes().splitlines(keepends=True)[:-2]))
    assert_refused(busy.start().attempt("audit", "verify"), "lines were removed")


def test_a_call_that_cannot_be_audited_gets_no_result(busy):
    sealed = busy.daemon.ctl("encrypt", "--key", "k", data=b"hello")
    pid, unlimited = busy.daemon.process.pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (busy.audit.stat().st_size + 50, unlimited))
    result = busy.daemon.grpcurl("sm4d.v1.RecordService/EncryptRecord", {"key": "k"})
    assert (result.stdout, b"Unavailable" in result.stderr) == (b"", True)
    result = busy.daemon.attempt("decrypt", data=sealed)
    assert_refused(result, "cannot audit", "File too large")
    assert result.stdout == b""
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_until(lambda: busy.daemon.attempt("decrypt", data=sealed).stdout == b"hello")
    busy.daemon.ctl("audit", "verify")


def test_calls_fail_while_the_logs_folder_is_gone(start, folder):
    (folder / "logs").mkdir()
    daemon = Site(start, folder, "audit.file = 'logs/audit'").daemon
    shutil.rmtree(folder / "logs")
    wait_until(lambda: b"cannot audit" in daemon.attempt("status").stderr)
    (folder / "logs").mkdir()
    wait_until(lambda: daemon.attempt("status").returncode == 0)


def test_a_restored_daemon_goes_on_with_the_log_and_audits_its_schedule(start, folder):
    site = Site(start, folder, "audit.file = 'audit'\nkeys.destroy_wait = '1s'")
    site.daemon.ctl("backup", "create", "-o", folder / "backup")
    site.daemon.stop()
    root = site.daemon.state / "root.key"
    new = start("--config", site.settings, "--root-key", root, state=folder / "new")
    new.ctl("backup", "restore", folder / "backup")
    for verb in "disable", "destroy":
        new.ctl("key", verb, "k", "--version", "1")
    wait_until(lambda: "the schedule destroyed key k" in (folder / "audit").read_text())
    assert new.json("audit", "verify")["first_entry"] == 1
