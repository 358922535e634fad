"""Runs the recipes of docs/standard-modes.md, then compares their programs with sm4ctl raw."""

import os
import random
import re
import shutil
import sys
from pathlib import Path

import pytest
from programs import BIN, ROOT, run

BOUNCY_CASTLE = ROOT / ".toolchain/jars/bcprov-jdk18on.jar"
LIBRARIES = Path(sys.base_prefix, "lib")
MIB = 1 << 20

PROGRAMS = {
    "OpenSSL": ["./openssl-sm4"],
    "libgcrypt": ["./libgcrypt-sm4"],
    "BouncyCastle": [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        f".:{BOUNCY_CASTLE}",
        "BouncyCastle",
    ],
}
MODES = {
    "openssl enc": ["ctr", "cbc", "ecb"],
    "OpenSSL": ["gcm", "xts-gb", "xts-ieee"],
    "libgcrypt": ["ctr", "gcm", "xts-ieee", "cbc", "ecb"],
    "BouncyCastle": ["ctr", "gcm", "cbc", "ecb"],
}
ANY_IV = bytes(range(16)).hex()
# For each mode: the size, the IV and the associated data. The large sizes span two messages.
XTS_CASES = [(16, ANY_IV, ""), (17, "ff" * 16, ""), (4096, "00" * 16, ""), (MIB + 5, ANY_IV, "")]
CASES = {
    # The second counter carries out of 64 bits.
    "ctr": [(1, ANY_IV, ""), (MIB + 5, "00" * 8 + "ff" * 7 + "f0", "")],
    "gcm": [(0, ANY_IV[:24], "aa" * 17), (MIB + 5, ANY_IV, "01")],
    "xts-gb": XTS_CASES,
    "xts-ieee": XTS_CASES,
    "cbc": [(0, ANY_IV, ""), (MIB + 5, ANY_IV, "")],
    "ecb": [(32, "", ""), (MIB + 5, "", "")],
}


@pytest.fixture(scope="module")
def kitchen(daemon, tmp_path_factory):
    """Where the recipes have run, leaving their programs and key files."""
    folder = tmp_path_factory.mktemp("recipes")
    shutil.copytree(ROOT / "examples/standard-modes", folder, dirs_exist_ok=True)
    page = (ROOT / "docs/standard-modes.md").read_text().partition("## Other tools")[2]
    recipes = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    assert len(recipes) == 5
    environment = os.environ | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "SM4D_SERVER": daemon.address,
        "CLASSPATH": str(BOUNCY_CASTLE),
        "LD_RUN_PATH": str(LIBRARIES),
    }
    result = run("bash", "-euxo", "pipefail", "-c", "".join(recipes), cwd=folder, env=environment)
    assert result.returncode == 0, result.stderr.decode()
    daemon.import_key("partner-ecb", (folder / "cbc.key").read_bytes(), "ecb")
    shutil.copy(folder / "cbc.key", folder / "ecb.key")
    return folder


def theirs(kitchen, tool, verb, mode, iv, aad, data):
    if tool == "openssl enc":
        key = (kitchen / f"{mode}.key").read_bytes().hex()
        command = ["openssl", "enc", f"-{verb[0]}", f"-sm4-{mode}", "-K", key]
        command += ["-iv", iv] if iv else []
    else:
        command = [*PROGRAMS[tool], verb, mode, f"{mode}.key", *filter(None, [iv, aad])]
    return run(*command, data=data, cwd=kitchen)


@pytest.mark.parametrize(("tool", "mode"), [(t, m) for t in MODES for m in MODES[t]])
def test_both_ways(daemon, kitchen, tool, mode):
    for size, iv, aad in CASES[mode]:
        plaintext = random.Random(size).randbytes(size)
        flags = ["--key", f"partner-{mode}"]
        flags += (["--iv", iv] if iv else []) + (["--aad", aad] if aad else [])
        made = theirs(kitchen, tool, "encrypt", mode, iv, aad, plaintext)
        assert made.returncode == 0, made.stderr
        assert daemon.ctl("raw", "decrypt", *flags, data=made.stdout) == plaintext
        if mode not in ["cbc", "ecb"]:
            ours = daemon.ctl("raw", "encrypt", *flags, data=plaintext)
            assert ours == made.stdout
            opened = theirs(kitchen, tool, "decrypt", mode, iv, aad, ours)
            assert (opened.returncode, opened.stdout) == (0, plaintext), opened.stderr


@pytest.mark.parametrize("tool", PROGRAMS)
def test_the_programs_release_nothing_under_a_bad_tag(daemon, kitchen, tool):
    sealed = daemon.ctl("raw", "encrypt", "--key", "partner-gcm", "--iv", ANY_IV, data=b"text")
    result = theirs(kitchen, tool, "decrypt", "gcm", ANY_IV, "00", sealed)
    assert (result.returncode, result.stdout) == (1, b"")
