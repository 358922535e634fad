"""Every mode and padding against Hutool and BouncyCastle, both ways."""

import random
import subprocess

import pytest
from programs import ROOT

JARS = ROOT / ".toolchain/jars"
UNTAGGED = "ecb", "cbc", "cfb", "ofb", "ctr"
KEYS = {mode: random.Random(mode).randbytes(16) for mode in (*UNTAGGED, "gcm", "ccm")}
PADDINGS = {
    "Hutool": {"PKCS5Padding": "pkcs7", "ZeroPadding": "zero", "NoPadding": "none"},
    "BouncyCastle": {"PKCS7Padding": "pkcs7", "ZeroBytePadding": "zero", "NoPadding": "none"},
}
# The library, mode, padding, and sizes of the IV and the tag.
CASES = [
    (library, mode, padding, 0 if mode == "ecb" else 16, 0)
    for library in PADDINGS
    for mode in UNTAGGED
    for padding in PADDINGS[library]
] + [
    ("BouncyCastle", mode, "NoPadding", iv, tag)
    for mode, iv, tag in [
        ("gcm", 12, 12),
        ("gcm", 16, 15),
        ("ccm", 12, 16),
        ("ccm", 13, 8),
        ("ccm", 7, 4),
    ]
]


@pytest.fixture(scope="module")
def partner(daemon):
    for mode, key in KEYS.items():
        daemon.import_key(f"java-{mode}", key, mode, *["--allow-encrypt"] * (mode in UNTAGGED[:4]))
    jars = f"{JARS}/bcprov-jdk18on.jar:{JARS}/hutool-all.jar"
    command = "java", "-XX:TieredStopAtLevel=1", "-cp", jars, ROOT / "tests/interop/Partner.java"
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as java:

        def ask(*words):
            print(*words, file=java.stdin, flush=True)
            answer = java.stdout.readline()
            assert answer, "Java failed"
            return answer.strip()

        yield ask


@pytest.mark.parametrize(("library", "mode", "padding", "iv_bytes", "tag_bytes"), CASES)
def test_both_ways(daemon, partner, library, mode, padding, iv_bytes, tag_bytes):
    ours = PADDINGS[library][padding]
    for size in 32, 18, 1000:
        if size % 16 and ours == "none" and mode in ("ecb", "cbc"):
            continue
        plaintext = random.Random(size).randbytes(size - 1) + b"."
        iv = random.Random(-size).randbytes(iv_bytes).hex()
        settings = mode.upper(), padding, KEYS[mode].hex(), iv, tag_bytes
        flags = ["--key", f"java-{mode}", "--iv", iv, "--padding", ours]
        flags += ["--encoding", "base64" if library == "Hutool" else "hex"]
        flags += ["--tag-length", str(tag_bytes)] * bool(tag_bytes)

        theirs = partner(library, "encrypt", *settings, plaintext.hex())
        assert daemon.ctl("raw", "decrypt", *flags, data=theirs.encode()) == plaintext
        made = daemon.ctl("raw", "encrypt", *flags, data=plaintext).decode().strip()
        assert partner(library, "decrypt", *settings, made) == plaintext.hex()
        # BouncyCastle adds a block of zeros where none is needed.
        assert made == theirs or (padding, size) == ("ZeroBytePadding", 32)
