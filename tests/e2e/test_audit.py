"""The audit log: what it holds, and that edits show."""

import gzip
import hmac
import json
import lzma
import random
import resource
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from formats import open_record
from network import Caller, Site
from programs import KEY, assert_refused, b64, wait_until


@pytest.fixture
def busy(site):
    """A site whose log has a dozen lines or so."""
    app = site.caller("app", "encrypt,decrypt k")
    for _ in range(4):
        app.ctl("decrypt", data=app.ctl("encrypt", "--key", "k", data=b"hello"))
    return site


def health(daemon, service=""):
    return daemon.call("grpc.health.v1.Health/Check", {"service": service})["status"]


def test_a_line_says_who_did_what_with_which_key_and_no_secret(site):
    app = site.caller("app", "encrypt k")
    secret = b"a very private value"
    plaintexts = {"data": b64(secret * 3), "lengths": [len(secret)] * 3}
    odd = 'x"\n{"entry":1}\u2028'
    request = {"keys": ["k", odd], "keyIndexes": [0, 1, 0], "plaintexts": plaintexts}
    before, began = len(site.entries()), datetime.now(UTC)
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
    written = datetime.strptime(entry["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert len(entry["time"]) == 27
    assert began <= written <= datetime.now(UTC)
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
    assert verify([b"".join(lines).decode().encode("utf-16")], "--partial").returncode == 0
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
    wait_until(lambda: health(busy.daemon) == "NOT_SERVING")
    assert health(busy.daemon, "sm4d.v1.RecordService") == "NOT_SERVING"
    assert_refused(Caller(busy).attempt("health"), "refuses calls")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    # With no call to find it out.
    wait_until(lambda: health(busy.daemon) == "SERVING")
    assert Caller(busy).ctl("health") == b"SERVING\n"
    assert busy.daemon.ctl("decrypt", data=sealed) == b"hello"
    busy.daemon.ctl("audit", "verify")


def test_calls_fail_while_the_logs_folder_is_gone(start, folder):
    (folder / "logs").mkdir()
    daemon = Site(start, folder, "audit.file = 'logs/audit'").daemon
    shutil.rmtree(folder / "logs")
    wait_until(lambda: health(daemon) == "NOT_SERVING")
    assert_refused(daemon.attempt("status"), "cannot audit")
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


def test_refusals_of_those_with_no_grant_are_counted_in_a_few_lines(site):
    revoked, idle = site.caller("gone", "status"), site.caller("idle")
    granted = site.caller("granted", "encrypt k")
    site.daemon.ctl("token", "revoke", revoked.id)
    before = len(site.entries())
    for _ in range(10):
        for caller in Caller(site), revoked, idle:
            assert_refused(caller.attempt("status"))
    for _ in range(3):
        assert_refused(granted.attempt("status"))
    site.daemon.stop()

    entries = site.entries()[before:]
    assert [(e.get("caller"), e["code"]) for e in entries if "event" not in e] == [
        (None, "UNAUTHENTICATED"),
        ("gone", "UNAUTHENTICATED"),
        ("idle", "PERMISSION_DENIED"),
        *[("granted", "PERMISSION_DENIED")] * 3,
    ]
    for code, caller, calls in ("UNAUTHENTICATED", "gone", 18), ("PERMISSION_DENIED", "idle", 9):
        summaries = [e for e in entries if e.get("event") == "refusals" and e["code"] == code]
        assert sum(e["calls"] for e in summaries) == calls
        assert sum(e.get("callers", {}).get(caller, 0) for e in summaries) == 9
        for summary in summaries:
            assert summary["methods"] == {"GetStatus": summary["calls"]}
            assert summary["peers"] == {"ipv4:127.0.0.1": summary["calls"]}
    assert site.start().json("audit", "verify")["first_entry"] == 1


def rotate(daemon, folder):
    """Makes calls until the log has a new older file, and returns them all."""

    def older():
        return sorted(folder.glob("audit-*.jsonl"))

    newest = older()[-1:]
    wait_until(lambda: daemon.ctl("status") and older()[-1:] != newest)
    daemon.ctl("status")
    return older()


def test_the_log_is_rotated_by_size_and_verified_whole_though_compressed(start, folder):
    site = Site(start, folder, "audit.rotate_size = '2KiB'")
    rotate(site.daemon, site.audit.parent)
    first, second, *_ = rotate(site.daemon, site.audit.parent)
    text = first.read_bytes()
    assert len(text) >= 2048
    packed = first.rename(f"{first}.gz")
    packed.write_bytes(gzip.compress(text))
    assert site.daemon.json("audit", "verify")["first_entry"] == 1
    assert site.daemon.json("audit", "verify", "--partial", packed, second)["first_entry"] == 1

    for contents, phrase in [
        (gzip.compress(text.replace(b"ImportKey", b"ExportKey")), "was changed"),
        (gzip.compress(text)[:-4], "incomplete gzip"),
        (lzma.compress(text), "xzcat"),
    ]:
        packed.write_bytes(contents)
        assert_refused(site.daemon.attempt("audit", "verify"), packed.name, phrase)
    packed.write_bytes(gzip.compress(text))
    second.unlink()
    assert_refused(site.daemon.attempt("audit", "verify"), "lines were removed")


def test_only_the_newest_files_are_kept_if_asked_and_beside_a_links_target(start, folder):
    logs = folder / "logs"
    logs.mkdir()
    (folder / "link").symlink_to(logs / "audit.jsonl")
    others = [logs / name for name in ("audit-1.jsonl.bak", "audit-000000000001.txt")]
    for file in *others, logs / "audit-000000000001.jsonl.gz":
        file.touch()
    daemon = Site(start, folder, "audit = {file = 'link', rotate_size = '2KiB', keep = 1}").daemon
    rotate(daemon, logs)
    rotate(daemon, logs)
    wait_until(lambda: len(list(logs.glob("audit-0*.jsonl*"))) == 1)
    assert all(file.exists() for file in others)
    assert (folder / "link").is_symlink()


def test_a_crash_in_the_middle_of_a_rotation_breaks_no_chain(busy):
    busy.daemon.kill()
    busy.audit.rename(busy.audit.with_name(f"audit-{busy.entries()[-1]['entry']:012}.jsonl"))
    assert busy.start().json("audit", "verify")["first_entry"] == 1
