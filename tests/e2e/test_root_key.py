"""Where the root key comes from, and rotating it."""

import json
import os
import random
import threading
import time

import formats
import pytest
from backup_format import root_keys
from programs import BIN, KEY, assert_refused, run, wait_until

OLD, NEW = bytes(range(16)), bytes(range(16, 32))
SEALED = formats.seal_object(KEY, b"text")


def settings(folder, text):
    (folder / "sm4d.toml").write_text(f"[root_key]\n{text}\n")
    return "--config", folder / "sm4d.toml"


def write_keys(path, *keys):
    path.write_text("".join(key.hex() + "\n" for key in keys))


def test_rotating_a_file_keeps_the_former_key_in_it(start, folder):
    daemon = start()
    daemon.import_key("k", KEY)
    file = daemon.state / "root.key"
    (former,) = root_keys(file)
    rotated = daemon.json("root-key", "rotate")
    new, kept = root_keys(file)
    assert (rotated["root_key_id"], kept) == (formats.key_id(new).hex(), former)
    assert file.stat().st_mode & 0o777 == 0o600
    daemon.kill()

    write_keys(file, former)
    assert_refused(run(BIN / "sm4d", "--state", daemon.state), "wrong one", rotated["root_key_id"])
    write_keys(file, new)
    assert formats.read_keyring(daemon.state) == {("k", 1): KEY}
    assert new.hex() not in daemon.log.read_text()


def test_a_credential_rotates_by_a_restart(start, folder):
    flags = settings(folder, 'credential = "sm4d-root"')
    environment = {**os.environ, "CREDENTIALS_DIRECTORY": str(folder)}
    write_keys(folder / "sm4d-root", OLD)
    daemon = start(*flags, env=environment)
    daemon.import_key("k", KEY)
    assert_refused(daemon.attempt("root-key", "rotate"), "still the one in use", "restart")
    for keys in ([NEW, OLD], [NEW]):
        daemon.kill()
        write_keys(folder / "sm4d-root", *keys)
        daemon = start(*flags, env=environment)
        assert daemon.ctl("decrypt", data=SEALED) == b"text"
    assert not (daemon.state / "root.key").exists()


def test_a_command_rotates_while_the_daemon_runs(start, folder):
    """The command unwraps the key with OpenSSL, as one for an HSM would with that."""
    cipher = ["openssl", "enc", "-aes-128-ctr", "-K", "11" * 16, "-iv", "22" * 16]

    def keep(*keys):
        text = "\r\n".join(key.hex() for key in keys).encode()
        (folder / "kept").write_bytes(run(*cipher, data=text).stdout)

    keep(OLD)
    flags = settings(folder, f"command = {json.dumps([*cipher, '-d', '-in', f'{folder}/kept'])}")
    daemon = start(*flags)
    daemon.import_key("k", KEY)
    assert_refused(daemon.attempt("root-key", "rotate"), "still the one in use")
    keep(NEW, OLD)
    assert daemon.json("root-key", "rotate")["root_key_id"] == formats.key_id(NEW).hex()
    daemon.kill()
    keep(NEW)
    assert start(*flags).ctl("decrypt", data=SEALED) == b"text"


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('command = ["sh", "-c", "printf %032d 0; exit 3"]', "status 3"),
        ('command = ["./no-such-program"]', "did not start"),
        ('command = ["echo", "secret words"]', "not 32 hex digits"),
        ('command = ["sh", "-c", "printf %064d 0"]', "32 bytes"),
        ('command = ["openssl", "rand", "-hex", "16"]', "differs from one run"),
        ('command = ["yes"]', "over 64 KiB"),
        ('command = ["sleep", "600"]\ncommand_timeout = "1s"', "within 1 s"),
        ('credential = "root"', "CREDENTIALS_DIRECTORY"),
        ('credential = "../root"', "not a path"),
        ('file = "root"\ncommand = ["true"]', "cannot go with"),
    ],
)
def test_a_source_that_fails_stops_the_start(folder, text, phrase):
    command = [BIN / "sm4d", "--gpu", "off", "--state", folder / "state", *settings(folder, text)]
    environment = {k: v for k, v in os.environ.items() if k != "CREDENTIALS_DIRECTORY"}
    result = run(*command, env=environment)
    assert phrase in result.stderr.decode()
    assert (result.returncode != 0, result.stderr.count(b"\n")) == (True, 1)
    assert b"secret" not in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_of_root_keys_as_an_editor_saves_it(start, folder, encoding):
    write_keys(folder / "root", OLD)
    daemon = start("--root-key", folder / "root")
    text = f"\r\n{NEW.hex().upper()} \r\n\r\n{OLD.hex(' ')}"
    (folder / "root").write_text(text, encoding=encoding)
    assert daemon.json("root-key", "rotate")["root_key_id"] == formats.key_id(NEW).hex()


def test_a_pipe_is_read_only_at_the_start(start):
    reading, writing = os.pipe()
    os.write(writing, OLD.hex().encode())
    os.close(writing)
    daemon = start("--root-key", "/dev/stdin", stdin=reading)
    os.close(reading)
    assert_refused(daemon.attempt("root-key", "rotate"), "not a plain file")


def test_being_killed_while_rotating_loses_no_key_and_no_backup(start, folder):
    (folder / "backups").mkdir()
    (folder / "sm4d.toml").write_text('backup = {folder = "backups", keep = 1}')
    dice = random.Random(2)
    acknowledged = []
    daemon = start("--config", folder / "sm4d.toml")
    daemon.import_key("k", KEY)

    def rotate_while_it_lasts(daemon, *what):
        while (result := daemon.attempt("--json", *what)).returncode == 0:
            acknowledged.append(json.loads(result.stdout).get("key_id"))

    for _ in range(4):
        threads = [
            threading.Thread(target=rotate_while_it_lasts, args=[daemon, *what])
            for what in (["root-key", "rotate"], ["key", "rotate", "k"])
        ]
        enough = len(acknowledged) + 3
        for thread in threads:
            thread.start()
        wait_until(lambda enough=enough: len(acknowledged) >= enough)
        time.sleep(dice.random() / 20)
        daemon.kill()
        for thread in threads:
            thread.join()
        daemon = start("--config", folder / "sm4d.toml")

    other = start("--root-key", daemon.state / "root.key", state=folder / "other")
    other.ctl("backup", "restore", *(folder / "backups").glob("*.backup"))
    for each in (daemon, other):
        held = {version["key_id"] for version in each.json("key", "show", "k")["versions"]}
        assert set(acknowledged) - {None} <= held
