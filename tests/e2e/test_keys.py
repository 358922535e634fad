"""sm4ctl key."""

import base64
import random
import sqlite3
from contextlib import closing

import formats
import pytest
from network import Site
from programs import KEY, assert_refused, b64, wait_until


def import_file(daemon, tmp_path, name, flag, contents, *more):
    (tmp_path / "key").write_bytes(contents)
    return daemon.attempt("key", "import", name, "--purpose", "aead", flag, tmp_path / "key", *more)


def test_a_keys_life(start, tmp_path):
    daemon = start()
    assert daemon.json("key", "list") == {"keys": []}
    assert b"version 1" in daemon.ctl("key", "create", "team/backups")
    old = daemon.ctl("encrypt", "--key", "team/backups", data=b"old")
    assert daemon.json("key", "rotate", "team/backups")["version"] == 2
    import_file(daemon, tmp_path, "team/backups", "--binary-file", KEY, "--new-version")
    new = daemon.ctl("encrypt", "--key", "team/backups", data=b"new")

    assert formats.open_object(KEY, new) == b"new"
    assert daemon.ctl("decrypt", data=old) == b"old"
    versions = daemon.json("key", "show", "team/backups")["versions"]
    assert [(v["version"], v["imported"]) for v in versions] == [(1, False), (2, False), (3, True)]
    assert versions[0]["key_id"] == old[6:14].hex()
    assert daemon.ctl("key", "list").decode().splitlines()[1].split() == [
        "team/backups",
        "aead",
        "3",
        formats.key_id(KEY).hex(),
    ]


@pytest.mark.parametrize(
    ("flag", "save"),
    [
        ("--hex-file", lambda key: f"0x{key.hex().upper()}\r\n".encode("utf-16")),
        ("--hex-file", lambda key: f"{key.hex(':')}\n\n".encode("utf-8-sig")),
        ("--base64-file", base64.encodebytes),
        ("--text-file", lambda key: f"{key.decode()}\r\n".encode("utf-8-sig")),
        ("--binary-file", bytes),
    ],
)
def test_key_files_as_saved(daemon, tmp_path, request, flag, save):
    key = random.Random(request.node.name).randbytes(8).hex().encode()
    name = f"saved-{formats.key_id(key).hex()}"
    assert import_file(daemon, tmp_path, name, flag, save(key)).returncode == 0
    assert daemon.json("key", "show", name)["key_id"] == formats.key_id(key).hex()


@pytest.mark.parametrize(
    ("flag", "contents", "phrases"),
    [
        ("--hex-file", "0123456789abcdef", ["8 bytes", "16 are needed", "try --text-file"]),
        ("--text-file", "00112233445566778899aabbccddeeff", ["32 bytes", "try --hex-file"]),
        ("--hex-file", "00112233445566778899aabbccddeegg", ["column 31", "not a hex digit"]),
        ("--binary-file", "0123456789abcdef\n", ["17 bytes", "try --text-file"]),
        ("--hex-file", "0123" * 20000, ["not a key file"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_key_file_makes_no_key_and_is_not_echoed(daemon, tmp_path, flag, contents, phrases):
    result = import_file(daemon, tmp_path, "bad", flag, contents.encode())
    assert_refused(result, *phrases)
    assert contents[:8].encode() not in result.stderr
    assert_refused(daemon.attempt("key", "show", "bad"), "no key named")


@pytest.mark.parametrize("flags", [["--hex-file"], [], ["--hex"]])
def test_a_key_typed_as_an_argument_is_not_echoed(daemon, flags):
    result = daemon.attempt("key", "import", "bad", "--purpose", "aead", *flags, KEY.hex())
    assert result.returncode != 0
    assert KEY.hex().encode() not in result.stderr


def test_a_key_typed_as_a_name_is_not_echoed(daemon):
    assert_refused(daemon.attempt("encrypt", "--key", KEY.hex()), "hidden")
    assert_refused(daemon.attempt("key", "rotate", KEY.hex()), "hidden")


def test_refusals(daemon, tmp_path):
    assert_refused(daemon.attempt("key", "create", "k"), "already exists")
    assert_refused(
        import_file(daemon, tmp_path, "twin", "--binary-file", KEY), "already held", '"k"'
    )
    assert_refused(daemon.attempt("key", "create", b"a\n\xff"), "not a key name")
    assert_refused(daemon.attempt("key", "rotate", "none"), "no key named")
    daemon.ctl("key", "create", "counter", "--purpose", "CTR")
    assert_refused(daemon.attempt("encrypt", "--key", "counter"), "purpose ctr")


def change(daemon, verb, name="k", version=1):
    return daemon.attempt("key", verb, name, "--version", str(version))


def versions(daemon, field, name="k"):
    return [version[field] for version in daemon.json("key", "show", name)["versions"]]


def test_disabling_holds_from_the_next_request_and_can_be_undone(start):
    daemon = start()
    daemon.import_key("k", KEY)
    daemon.ctl("key", "rotate", "k")
    old = formats.seal_object(KEY, b"old")
    new = daemon.ctl("encrypt", "--key", "k", data=b"new")
    assert change(daemon, "disable").returncode == 0
    assert_refused(daemon.attempt("decrypt", data=old), "version 1", "disabled", "key enable k")
    assert daemon.ctl("decrypt", data=new) == b"new"
    change(daemon, "enable")
    assert daemon.ctl("decrypt", data=old) == b"old"

    assert b"no version to encrypt with" in change(daemon, "disable", version=2).stdout
    daemon.kill()
    daemon = start()
    assert_refused(daemon.attempt("encrypt", "--key", "k"), "version 2", "disabled", "rotate")
    assert daemon.json("key", "rotate", "k")["encrypting_version"] == 3


def test_a_disabled_raw_key_works_in_neither_direction(daemon):
    daemon.ctl("key", "create", "retired", "--purpose", "ctr")
    change(daemon, "disable", "retired")
    for direction in ("encrypt", "decrypt"):
        result = daemon.attempt("raw", direction, "--key", "retired", "--iv", "00" * 16, data=b"x")
        assert_refused(result, "disabled")


def test_destroying_takes_a_disabled_version_and_a_wait(start, folder):
    daemon = start()
    daemon.import_key("k", KEY)
    daemon.ctl("key", "rotate", "k")
    assert_refused(change(daemon, "destroy"), "is enabled", "key disable k")
    change(daemon, "disable")
    assert b"will be destroyed at" in change(daemon, "destroy").stdout
    assert_refused(change(daemon, "enable"), "cancel-destroy")
    assert b"is disabled" in change(daemon, "cancel-destroy").stdout
    assert versions(daemon, "destroy_time") == [None, None]
    daemon.kill()

    (folder / "sm4d.toml").write_text('keys.destroy_wait = "1s"')
    daemon = start("--config", folder / "sm4d.toml")
    change(daemon, "destroy")
    wait_until(lambda: versions(daemon, "state") == ["destroyed", "enabled"])
    assert_refused(daemon.attempt("decrypt", data=formats.seal_object(KEY, b"")), "was destroyed")
    assert_refused(change(daemon, "cancel-destroy"), "cannot be undone")


def test_a_schedule_rotates_until_it_is_stopped(start, folder):
    (folder / "sm4d.toml").write_text('keys.shortest_rotation = "1s"')
    daemon = start("--config", folder / "sm4d.toml")
    daemon.import_key("k", KEY)
    assert daemon.json("key", "schedule", "k", "--every", "1s")["rotation_seconds"] == 1
    wait_until(lambda: len(versions(daemon, "state")) > 1)
    stopped = daemon.json("key", "schedule", "k", "--never")
    assert stopped["next_rotation"] is None
    assert daemon.ctl("encrypt", "--key", "k")[6:14].hex() == stopped["key_id"]
    assert daemon.ctl("decrypt", data=formats.seal_object(KEY, b"old")) == b"old"


def test_bad_schedules_and_versions(daemon):
    daemon.ctl("key", "create", "manual", "--purpose", "gcm")
    assert_refused(daemon.attempt("key", "schedule", "manual", "--every", "1d"), "only by hand")
    assert_refused(daemon.attempt("key", "schedule", "k", "--every", "59m"), "shortest_rotation")
    for period in ("90", "0s", "soon"):
        assert_refused(daemon.attempt("key", "schedule", "k", "--every", period), "90d", status=2)
    negative = daemon.grpcurl(
        "sm4d.v1.KeyService/SetRotationPeriod", {"name": "k", "period": "-9s"}
    )
    assert b"InvalidArgument" in negative.stderr
    assert_refused(change(daemon, "disable", version="010"), "no version 10")
    assert_refused(change(daemon, "disable", version=0), "from 1", status=2)
    assert_refused(daemon.attempt("key", "disable", "k"), "--version", status=2)


def test_uses_are_counted_by_item_and_outlast_the_daemon(start):
    daemon = start()
    daemon.import_key("k", KEY)
    daemon.ctl("key", "rotate", "k")
    daemon.ctl("encrypt", "--key", "k")
    records = b"".join(formats.seal_record(KEY, b"x") for _ in range(5))
    batch = {"records": {"data": b64(records), "lengths": [50] * 5}}
    daemon.call("sm4d.v1.RecordService/DecryptRecords", batch)
    daemon.stop()
    with closing(sqlite3.connect(daemon.state / "sm4d.db")) as database:
        stored = database.execute("SELECT encryptions, decryptions FROM key_versions").fetchall()
    assert stored == [(0, 5), (1, 0)]
    daemon = start()
    daemon.ctl("encrypt", "--key", "k")
    assert (versions(daemon, "encryptions"), versions(daemon, "decryptions")) == ([0, 2], [5, 0])
    assert None not in versions(daemon, "last_used")


def test_each_change_needs_its_grant_on_that_key(start, folder):
    site = Site(start, folder)
    elsewhere = site.caller("elsewhere", "manage other", "destroy other")
    manager = site.caller("manager", "manage k")
    destroyer = site.caller("destroyer", "destroy k")
    assert_refused(elsewhere.attempt("key", "schedule", "k", "--every", "1d"), "grant")
    assert_refused(manager.attempt("root-key", "rotate"), "grant")
    for verb, allowed, other in [
        ("disable", manager, destroyer),
        ("destroy", destroyer, manager),
        ("cancel-destroy", manager, destroyer),
        ("enable", manager, destroyer),
    ]:
        before = versions(site.daemon, "state")
        for refused in (elsewhere, other):
            assert_refused(change(refused, verb), "grant")
        assert versions(site.daemon, "state") == before
        assert change(allowed, verb).returncode == 0
        assert versions(site.daemon, "state") != before
