"""Reading objects from a backup and its root key alone."""

import json
import os
import random

import formats
import pytest
from programs import BIN, KEY, assert_refused, run

TEXT = random.Random(5).randbytes(1_500_000)
OBJECT = formats.seal_object(KEY, TEXT, b"ctx")
KEYS = "--backup", "backup", "--root-key", "root"


@pytest.fixture
def alone(start, folder):
    """Runs sm4ctl where a daemon has left a backup, its root key and an object of its own."""
    daemon = start()
    daemon.import_key("k", KEY)
    daemon.ctl("key", "create", "own")
    (folder / "own").write_bytes(daemon.ctl("encrypt", "--key", "own", data=b"made here"))
    daemon.ctl("key", "rotate", "own")
    daemon.ctl("key", "disable", "own", "--version", "1")
    daemon.ctl("backup", "create", "-o", folder / "backup")
    daemon.stop()
    (daemon.state / "root.key").rename(folder / "root")
    (folder / "object").write_bytes(OBJECT)
    return lambda *words, **options: run(
        BIN / "sm4ctl", "--server", daemon.address, *words, cwd=folder, **options
    )


def test_files_pipes_and_ranges(alone, folder):
    decrypt = "decrypt", *KEYS, "--context", "ctx"
    assert alone(*decrypt, "-o", "plain", "object").stderr == b""
    assert (folder / "plain").read_bytes() == TEXT
    assert alone(*decrypt, data=OBJECT).stdout == TEXT
    assert alone(*decrypt, "--range", "70000:9", "object").stdout == TEXT[70000:70009]
    assert alone(*decrypt, "--range", "1M:", data=OBJECT).stdout == TEXT[1 << 20 :]
    assert alone("decrypt", *KEYS, "own").stdout == b"made here"
    root = (folder / "root").read_bytes()
    assert alone("decrypt", *KEYS[:3], "-", "own", data=root).stdout == b"made here"


def test_what_is_wrong_is_named_and_nothing_is_written(alone, folder, out):
    def refused(sealed, *phrases, flags=(*KEYS, "--context", "ctx")):
        assert_refused(alone("decrypt", *flags, "-o", out, data=sealed), *phrases)

    refused(OBJECT[:-1], "truncated")
    refused(OBJECT[:9000] + bytes([OBJECT[9000] ^ 1]) + OBJECT[9001:], "chunk 0")
    refused(OBJECT, "context is missing", flags=KEYS)
    refused(formats.seal_object(os.urandom(16), b""), "not in this backup")
    refused(OBJECT, "standard input", flags=(*KEYS[:3], "-"))
    (folder / "root").write_text(os.urandom(16).hex())
    refused(OBJECT, '"backup"', "needs the root key with id")
    assert_refused(alone("decrypt", *KEYS[:2], "object"), "--root-key", status=2)


@pytest.mark.parametrize("name", ["backup", "root"])
def test_the_output_replaces_neither_of_the_two(alone, folder, name):
    before = (folder / name).read_bytes()
    (folder / "link").symlink_to(name)
    assert_refused(alone("decrypt", *KEYS, "-o", "link", "own"), "left alone")
    with (folder / name).open("ab") as appended:
        assert_refused(alone("decrypt", *KEYS, "own", stdout=appended), "left alone")
    with (folder / name).open("rb") as given:
        flags = ["-" if word == name else word for word in KEYS]
        assert_refused(alone("decrypt", *flags, "-o", name, "own", stdin=given), "left alone")
    assert (folder / name).read_bytes() == before


def test_credentials_that_are_gone_do_not_matter(alone, monkeypatch):
    monkeypatch.setenv("SM4D_TOKEN_FILE", "gone")
    assert alone("decrypt", *KEYS, "own").stdout == b"made here"
    assert b"is whole" in alone("backup", "verify", "--root-key", "root", "backup").stdout


def test_verify_finds_a_change_anywhere(alone, folder):
    verify = "backup", "verify", "--root-key", "root"
    found = json.loads(alone("--json", *verify, "backup").stdout)
    assert (found["keys"], found["versions"]) == (2, 3)
    whole = (folder / "backup").read_bytes()
    for at in range(0, len(whole), 23):
        changed = whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]
        assert_refused(alone(*verify, "-", data=changed))
    assert_refused(alone(*verify, "-", data=whole[:-1]), "damaged")
