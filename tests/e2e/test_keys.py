"""sm4ctl key."""

import base64
import random

import formats
import pytest
from programs import KEY, assert_refused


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
