"""The examples in Go and Java, against tests/e2e/formats.py."""

import os
import random

import formats
import pytest
from programs import KEY, ROOT, run

TARGET = ROOT / "examples/java/target"
COMMANDS = {
    "go": [ROOT / "examples/go/sm4d-example"],
    "java": [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        f"{TARGET}/classes:{TARGET}/dependency/*",
        "Example",
    ],
}


@pytest.fixture(params=COMMANDS)
def example(request):
    def example(*arguments, **variables):
        inherited = {name: value for name, value in os.environ.items() if "SM4D_" not in name}
        return run(*COMMANDS[request.param], *arguments, env=inherited | variables)

    return example


def check_work(example, folder, size, **variables):
    plaintext = random.Random(size).randbytes(size)
    (folder / "in").write_bytes(plaintext)
    result = example("k", folder / "in", folder / "out", **variables)
    assert result.returncode == 0, result.stderr.decode()
    record, value = result.stdout.splitlines()
    assert formats.open_record(KEY, bytes.fromhex(record.decode()), b"row 7") == value == b"a value"
    assert formats.open_object(KEY, (folder / "out").read_bytes()) == plaintext


def test_on_the_socket(example, daemon, tmp_path):
    # More than every buffer holds, so it would hang if it did not read while it sends.
    check_work(example, tmp_path, 40 << 20, SM4D_SERVER=daemon.address)


def test_an_input_that_cannot_be_read_leaves_no_object(example, daemon, tmp_path):
    result = example("k", tmp_path, tmp_path / "out", SM4D_SERVER=daemon.address)
    assert result.returncode == 1
    assert b"is a directory" in result.stderr.lower()
    assert not list(tmp_path.iterdir())


def test_with_tls_and_a_token(example, daemon, listener, tmp_path):
    address, authority = listener
    daemon.ctl("grant", "add", tmp_path.name, "encrypt,decrypt", "k")
    daemon.ctl("token", "create", tmp_path.name, "-o", tmp_path / "token")
    files = {"SM4D_CA_FILE": str(authority.file), "SM4D_TOKEN_FILE": str(tmp_path / "token")}
    check_work(example, tmp_path, 0, SM4D_SERVER=address, **files)
