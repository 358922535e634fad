"""The example in Go, against tests/e2e/formats.py."""

import os
import random

import formats
from programs import KEY, ROOT, run


def example(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if "SM4D_" not in name}
    return run(ROOT / "examples/go/sm4d-example", *arguments, env=inherited | variables)


def check_work(folder, size, **variables):
    plaintext = random.Random(size).randbytes(size)
    (folder / "in").write_bytes(plaintext)
    result = example("k", folder / "in", folder / "out", **variables)
    assert result.returncode == 0, result.stderr.decode()
    record, value = result.stdout.splitlines()
    assert formats.open_record(KEY, bytes.fromhex(record.decode()), b"row 7") == value == b"a value"
    assert formats.open_object(KEY, (folder / "out").read_bytes()) == plaintext


def test_on_the_socket(daemon, tmp_path):
    # More than every buffer holds, so it would hang if it did not read while it sends.
    check_work(tmp_path, 40 << 20, SM4D_SERVER=daemon.address)


def test_an_input_that_cannot_be_read_leaves_no_object(daemon, tmp_path):
    result = example("k", tmp_path, tmp_path / "out", SM4D_SERVER=daemon.address)
    assert result.returncode == 1
    assert b"is a directory" in result.stderr.lower()
    assert not list(tmp_path.iterdir())


def test_with_tls_and_a_token(daemon, listener, tmp_path):
    address, authority = listener
    daemon.ctl("grant", "add", tmp_path.name, "encrypt,decrypt", "k")
    daemon.ctl("token", "create", tmp_path.name, "-o", tmp_path / "token")
    files = {"SM4D_CA_FILE": str(authority.file), "SM4D_TOKEN_FILE": str(tmp_path / "token")}
    check_work(tmp_path, 0, SM4D_SERVER=address, **files)
