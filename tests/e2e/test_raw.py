"""sm4ctl raw and RawService, against pyca/cryptography, OpenSSL and published values."""

import base64
import hashlib
import itertools
import os
import random
import subprocess
import tempfile
from pathlib import Path

import formats
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import BIN, KEY, Daemon, assert_refused, b64, outcome, run, wait_until

MIB = 1 << 20
GCM_LIMIT = 256 * MIB
NONCE = "00001234567800000000abcd"
IV = bytes(range(16))
# Each is held under the name of its purpose.
KEYS = {
    "gcm": KEY,
    "ctr": b"a key for SM4CTR",
    "cbc": b"a key for blocks",
    "ecb": b"a key for blocks",
    "xts-gb": b"one half of a GB key and another",
    "xts-ieee": b"the IEEE kind has its own halves",
}
XTS_KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c000102030405060708090a0b0c0d0e0f")
XTS_TWEAK = "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff"

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)
# Around a block, and around the pieces that a stream is cut into.
sizes = st.builds(
    lambda base, extra: max(0, base + extra),
    st.sampled_from([0, 0, 16, 4096, MIB, 3 * MIB]),
    st.integers(-33, 33),
)
# Many are about to carry out of 32, 64 or all 128 bits.
counters = st.builds(
    lambda start, ones, back: ((start | (1 << ones) - 1) - back) % (1 << 128),
    st.integers(0, (1 << 128) - 1),
    st.sampled_from([0, 32, 64, 128]),
    st.integers(0, 70_000),
)


@pytest.fixture(scope="module")
def raw():
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        shared = Daemon(Path(name) / "state")
        for purpose, key in KEYS.items():
            shared.import_key(purpose, key, purpose)
        shared.ctl("key", "create", "aead")
        yield shared
        shared.stop()


def text(size):
    return random.Random(size).randbytes(size)


def encrypted(key, mode, plaintext):
    cipher = Cipher(algorithms.SM4(key), mode).encryptor()
    return cipher.update(plaintext) + cipher.finalize()


def ctr(counter, plaintext, offset=0, key=KEYS["ctr"]):
    block, skip = divmod(offset, 16)
    mode = modes.CTR(((counter + block) % (1 << 128)).to_bytes(16))
    return encrypted(key, mode, bytes(skip) + plaintext)[skip:]


def padded(plaintext):
    count = 16 - len(plaintext) % 16
    return plaintext + bytes([count]) * count


def exchange(daemon, flags, plaintext, expected):
    assert daemon.ctl("raw", "encrypt", *flags, data=plaintext) == expected
    assert daemon.ctl("raw", "decrypt", *flags, data=expected) == plaintext


@quick
@given(size=sizes, counter=counters, offset=st.integers(0, 99) | st.integers(0, 2**64 - 4 * MIB))
def test_ctr(raw, size, counter, offset):
    flags = ("--key", "ctr", "--iv", f"{counter:032x}", "--offset", str(offset))
    exchange(raw, flags, text(size), ctr(counter, text(size), offset))


@quick
@given(size=sizes, iv=st.binary(min_size=8, max_size=128), aad=st.binary(max_size=300))
def test_gcm(raw, size, iv, aad):
    flags = ("--key", "gcm", "--iv", iv.hex().upper(), "--aad", aad.hex())
    exchange(raw, flags, text(size), formats.gcm_seal(KEY, iv, aad, text(size)))


@quick
@given(size=sizes, purpose=st.sampled_from(["cbc", "ecb"]))
def test_cbc_and_ecb(raw, size, purpose):
    mode, iv = (modes.CBC(IV), ("--iv", IV.hex())) if purpose == "cbc" else (modes.ECB(), ())
    data = encrypted(KEYS[purpose], mode, padded(text(size)))
    decrypt = ("raw", "decrypt", "--key", purpose, *iv)
    assert raw.ctl(*decrypt, data=data) == text(size)
    assert raw.ctl(*decrypt, "--padding", "none", data=data) == padded(text(size))


@pytest.mark.parametrize("purpose", ["ctr", "cbc"])
def test_what_the_openssl_command_made(raw, purpose):
    made = run(
        *("openssl", "enc", f"-sm4-{purpose}", "-K", KEYS[purpose].hex(), "-iv", IV.hex()),
        data=text(5000),
    )
    flags = ("--key", purpose, "--iv", IV.hex())
    assert raw.ctl("raw", "decrypt", *flags, data=made.stdout) == text(5000)


@pytest.mark.parametrize(
    ("purpose", "iv", "plaintext", "ending"),
    [
        ("gcm", NONCE, b"abc", "dc3b500cc82109d925026ff0f6959a051811f1"),
        ("gcm", NONCE, b"", "54f157af32744bb83bbe8aa6f1578b71"),
        ("gcm", IV.hex(), b"abc", "cb66ab738be013adb5f09f040ebee6f9dcb8ed"),
        ("gcm", "f4b75d0a0a144df151033bdaf59aaa4f", bytes(48), "de21ad2624ef47215acfc752cf3c1457"),
        ("ctr", "0" * 16 + "f" * 16, bytes(32), "6e9790ed903d7fd29b20a3aaefa1a597"),
        ("xts-gb", XTS_TWEAK, bytes(range(17)), "22abb48fe6df39f319fea695dbf7f78517"),
        ("xts-ieee", XTS_TWEAK, bytes(range(17)), "819f488a061bba7eb74bcb014957227117"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_known_answers(start, purpose, iv, plaintext, ending):
    daemon = start()
    daemon.import_key("k", XTS_KEY if purpose.startswith("xts") else KEY, purpose)
    output = daemon.ctl("raw", "encrypt", "--key", "k", "--iv", iv, data=plaintext)
    assert output.hex().endswith(ending)
    assert daemon.ctl("raw", "decrypt", "--key", "k", "--iv", iv, data=output) == plaintext


def test_the_largest_gcm_message_and_one_byte_more(raw, tmp_path):
    plain, sealed = tmp_path / "plain", tmp_path / "sealed"
    plaintext = text(MIB + 1) * 255 + text(MIB - 255)
    assert plain.write_bytes(plaintext) == GCM_LIMIT
    flags = ("--key", "gcm", "--iv", NONCE)
    raw.ctl("raw", "encrypt", *flags, "-o", sealed, plain)
    expected = formats.gcm_seal(KEY, bytes.fromhex(NONCE), b"", plaintext)
    assert hashlib.sha256(sealed.read_bytes()).digest() == hashlib.sha256(expected).digest()
    opened = raw.ctl("raw", "decrypt", *flags, sealed)
    assert hashlib.sha256(opened).digest() == hashlib.sha256(plaintext).digest()

    for verb, path in [("encrypt", plain), ("decrypt", sealed)]:
        with path.open("ab") as file:
            file.write(b"x")
        result = raw.attempt("raw", verb, *flags, path)
        assert_refused(result, "256 MiB", "sm4ctl encrypt")
        assert not result.stdout
        path.unlink()


def test_ctr_answers_each_part_before_the_next_comes(raw):
    flags = ("--key", "ctr", "--iv", "0" * 32)
    with raw.spawn("raw", "encrypt", *flags, stdout=subprocess.PIPE) as process:
        for offset in range(0, 35, 7):
            process.stdin.write(b"a line\n")
            assert process.stdout.read(7) == ctr(0, b"a line\n", offset)
        process.stdin.close()
        assert outcome(process).returncode == 0


def test_a_version_must_be_named_once_there_are_several(start):
    daemon = start()
    daemon.import_key("k", KEY, "ctr")
    encrypt = ("raw", "encrypt", "--key", "k", "--iv", "0" * 32)
    assert daemon.ctl(*encrypt, data=b"text") == ctr(0, b"text", key=KEY)
    assert_refused(daemon.attempt("key", "rotate", "k"), "break", "--callers-name-version")
    assert daemon.ctl(*encrypt, data=b"text") == ctr(0, b"text", key=KEY)
    daemon.ctl("key", "rotate", "k", "--callers-name-version")
    assert_refused(daemon.attempt(*encrypt), "2 versions", "--version")
    assert_refused(daemon.attempt(*encrypt, "--version", "3"), "no version 3", "newest is 2")
    for (_, version), key in formats.read_keyring(daemon.state).items():
        output = daemon.ctl(*encrypt, "--version", str(version), data=b"text")
        assert output == ctr(0, b"text", key=key)
    # Its callers name one by now.
    daemon.ctl("key", "rotate", "k")


def test_a_destroyed_version_need_not_be_told_apart(start, folder):
    (folder / "sm4d.toml").write_text('keys.destroy_wait = "1s"')
    daemon = start("--config", folder / "sm4d.toml")
    for name, gone in (("first", "1"), ("second", "2")):
        keys = {"1": os.urandom(16), "2": os.urandom(16)}
        daemon.import_key(name, keys["1"], "ctr")
        more = "--purpose", "ctr", "--new-version", "--binary-file", "-"
        daemon.ctl("key", "import", name, *more, data=keys["2"])
        encrypt = ("raw", "encrypt", "--key", name, "--iv", "0" * 32)
        daemon.ctl("key", "disable", name, "--version", gone)
        assert_refused(daemon.attempt(*encrypt), "2 versions")
        daemon.ctl("key", "destroy", name, "--version", gone)
        wait_until(lambda name=name: b"destroyed" in daemon.ctl("key", "show", name))
        del keys[gone]
        assert daemon.ctl(*encrypt, data=b"text") == ctr(0, b"text", key=keys.popitem()[1])
        assert_refused(daemon.attempt("key", "rotate", name), "--callers-name-version")


SEALED = formats.gcm_seal(KEY, bytes.fromhex(NONCE), b"\xaa", text(3 * MIB))
GCM = f"--key gcm --iv {NONCE}"
WITH_IV = f"--iv {IV.hex()} --key"


def ending_in(*last):
    return encrypted(KEYS["ecb"], modes.ECB(), bytes(MIB - len(last)) + bytes(last))


REFUSALS = {
    "changed": (f"decrypt {GCM} --aad aa", bytes([SEALED[0] ^ 1]) + SEALED[1:], "tag does not"),
    "no tag": (f"decrypt {GCM} --aad aa", SEALED[:-16], "tag does not match"),
    "a short tag": (f"decrypt {GCM} --aad aa", SEALED[:-4], "16-byte tag"),
    "tag first": (f"decrypt {GCM} --aad aa", SEALED[-16:] + SEALED[:-16], "then a 16-byte tag"),
    "no aad": (f"decrypt {GCM}", SEALED, "associated data"),
    "less than a tag": (f"decrypt {GCM}", bytes(15), "has 15 bytes"),
    "nothing to open": (f"decrypt {GCM}", b"", "has 0 bytes"),
    "gcm with no IV": ("encrypt --key gcm", b"x", "IV is missing"),
    "ctr with no IV": ("encrypt --key ctr", b"x", "IV is missing"),
    "a short IV": (f"encrypt --key ctr --iv {NONCE}", b"x", "has 12 bytes"),
    "ecb with an IV": (f"decrypt {WITH_IV} ecb", bytes(16), "takes no IV"),
    "ctr with aad": (f"encrypt {WITH_IV} ctr --aad aa", b"x", "takes no associated data"),
    "gcm with an offset": (f"encrypt {GCM} --offset 16", b"x", "takes no offset"),
    "an offset that wraps": (f"encrypt {WITH_IV} ctr --offset {2**64 - 1}", b"xx", "2^64"),
    "an aead key": (f"encrypt {WITH_IV} aead", b"x", "purpose aead"),
    "an unknown key": (f"encrypt {WITH_IV} nope", b"x", "key list"),
    "encrypting with cbc": (f"encrypt {WITH_IV} cbc", bytes(16), "only decrypts"),
    "encrypting with ecb": ("encrypt --key ecb", bytes(16), "only decrypts"),
    "a short data unit": (f"encrypt {WITH_IV} xts-gb", bytes(15), "at least 16"),
    "a long data unit": (f"encrypt {WITH_IV} xts-ieee", bytes(16 * MIB + 1), "16 MiB"),
    "part of a block": (f"decrypt {WITH_IV} cbc --padding none", bytes(33), "whole blocks"),
    "no block to unpad": ("decrypt --key ecb", b"", "padding"),
    "padding of 0": ("decrypt --key ecb", ending_in(0), "padding is bad"),
    "padding of 17": ("decrypt --key ecb", ending_in(*[17] * 17), "padding is bad"),
    "uneven padding": ("decrypt --key ecb", ending_in(2, 3, 3), "padding is bad"),
    "padding short of a block": ("decrypt --key ecb", ending_in(*[16] * 15), "padding is bad"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_releases_nothing(raw, name):
    arguments, data, phrase = REFUSALS[name]
    result = raw.attempt("raw", *arguments.split(), data=data)
    assert_refused(result, phrase)
    assert not result.stdout


def test_bad_padding_after_much_output_leaves_no_file(raw, out):
    data = bytes(5 * MIB) + ending_in(0)
    assert_refused(raw.attempt("raw", "decrypt", "--key", "ecb", "-o", out, data=data), "padding")


def test_a_bad_parameter_is_refused_without_waiting_for_input(raw, out):
    with raw.spawn("raw", "encrypt", "--key", "gcm", "-o", out) as process:
        assert_refused(outcome(process), "IV is missing")


def test_a_caller_that_dies_midway_ends_its_stream(raw, out):
    with raw.spawn("raw", "encrypt", *GCM.split(), "-o", out) as process:
        process.stdin.write(bytes(20 * MIB))
        assert raw.json("status")["open_streams"] == 1
        process.terminate()
    wait_until(lambda: raw.json("status")["open_streams"] == 0)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("", "sm4ctl raw --help"),
        ("encrypt --iv 00", "--key"),
        (f"encrypt --key k --iv {KEY.hex()}g0", "character 33 is not a hex digit"),
        (f"encrypt --key k --aad {KEY.hex()}0", "33 hex digits"),
        ("decrypt --key k --padding iso", "pkcs7"),
        ("decrypt --key k --version 0", "from 1"),
        ("--version 1 decrypt --key k", "after encrypt or decrypt"),
        ("decrypt --key k --version=", "from 1"),
        (f"decrypt --key k --version {2**32 + 1}", "from 1"),
        ("decrypt --key k --offset=-1", "decimal"),
        ("decrypt --key k --offset 1M", "decimal"),
    ],
)
def test_wrong_usage(arguments, phrase):
    result = run(BIN / "sm4ctl", "raw", *arguments.split())
    assert_refused(result, phrase, status=2)
    assert KEY.hex().encode() not in result.stderr


def column(items):
    return {"data": b64(b"".join(items)), "lengths": [len(item) for item in items]}


def call_batch(daemon, verb, batch):
    """Returns the outputs and the status codes."""
    reply = daemon.call(f"sm4d.v1.RawService/{verb}RawBatch", {"batch": batch})
    data = base64.b64decode(reply["outputs"]["data"])
    edges = itertools.accumulate(reply["outputs"]["lengths"], initial=0)
    return [data[a:b] for a, b in itertools.pairwise(edges)], reply["statuses"]["codes"]


@quick
@given(
    items=st.lists(st.tuples(st.binary(max_size=200), counters), max_size=20),
    aad=st.binary(max_size=20),
    priority=st.sampled_from(["UNSPECIFIED", "INTERACTIVE", "BULK"]),
)
def test_an_outside_client_sends_a_batch(raw, items, aad, priority):
    plaintexts = [plaintext for plaintext, _ in items]
    ivs = [counter.to_bytes(16) for _, counter in items]
    batch = {
        "keys": [{"name": "gcm"}],
        "ivs": column(ivs),
        "aads": column([aad]),
        "priority": f"PRIORITY_{priority}",
    }
    sealed = [formats.gcm_seal(KEY, iv, aad, p) for iv, p in zip(ivs, plaintexts, strict=True)]
    all_ok = [0] * len(items)
    assert call_batch(raw, "Encrypt", batch | {"inputs": column(plaintexts)}) == (sealed, all_ok)
    assert call_batch(raw, "Decrypt", batch | {"inputs": column(sealed)}) == (plaintexts, all_ok)


def test_a_batch_unpads_each_item_by_itself(raw):
    blocks = [padded(b"one"), bytes(16), padded(b""), padded(text(16))]
    inputs = [encrypted(KEYS["ecb"], modes.ECB(), item) for item in blocks]
    batch = {"keys": [{"name": "ecb"}], "inputs": column(inputs)}
    assert call_batch(raw, "Decrypt", batch) == ([b"one", b"", b"", text(16)], [0, 3, 0, 0])
    assert call_batch(raw, "Decrypt", batch | {"padding": "PADDING_NONE"}) == (blocks, [0] * 4)


def two_items(**changes):
    batch = {"keys": [{"name": "ctr"}], "inputs": column([b"a", b"b"]), "ivs": column([IV, IV])}
    return [{"batch": batch | changes}]


OPENING = {"parameters": {"key": {"name": "ctr"}, "iv": b64(IV)}}
BAD_CALLS = {
    "one IV for all": ("Batch", two_items(ivs=column([IV])), "2 items and 1 IVs"),
    "offsets": ("Batch", two_items(offsets=[1]), "2 items and 1 offsets"),
    "aads": ("Batch", two_items(aads=column([b""] * 3)), "2 items and 3 aads"),
    "lengths": ("Batch", two_items(ivs={"lengths": [16, 16]}), "add up"),
    "key index": ("Batch", two_items(key_indexes=[0, 1]), "index into"),
    "size": ("Batch", two_items(inputs=column([bytes(2 * MIB)] * 2)), "EncryptRawStream"),
    "padding": ("Batch", two_items(padding=9), "unknown to this sm4d"),
    "no message": ("Stream", [], "must give the parameters"),
    "late parameters": ("Stream", [OPENING, OPENING], "only the first message"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_calls(raw, name):
    form, messages, phrase = BAD_CALLS[name]
    result = raw.grpcurl(f"sm4d.v1.RawService/EncryptRaw{form}", *messages)
    assert result.returncode != 0
    assert phrase in result.stderr.decode()


@pytest.mark.parametrize("purpose", KEYS)
def test_a_raw_key_seals_no_object_and_no_record(raw, purpose):
    assert_refused(raw.attempt("encrypt", "--key", purpose, data=b"x"), f"purpose {purpose}")
    result = raw.grpcurl("sm4d.v1.RecordService/EncryptRecord", {"key": purpose})
    assert f"purpose {purpose}" in result.stderr.decode()


def test_a_batch_gives_the_reason_for_each_key_that_it_cannot_use(raw):
    raw.ctl("key", "create", "rotated", "--purpose", "ctr")
    raw.ctl("key", "rotate", "rotated", "--callers-name-version")
    batch = {
        "keys": [{"name": name} for name in ["rotated", "aead", "cbc", "ctr"]],
        "key_indexes": [0, 1, 2, 3],
        "inputs": column([bytes(16)] * 4),
        "ivs": column([bytes(16)] * 4),
    }
    reply = raw.call("sm4d.v1.RawService/EncryptRawBatch", {"batch": batch})
    assert reply["statuses"]["codes"] == [9, 9, 9, 0]
    reasons = ["2 versions", "purpose aead", "only decrypts"]
    for error, reason in zip(reply["statuses"]["errors"], reasons, strict=True):
        assert reason in error["message"]
    assert base64.b64decode(reply["outputs"]["data"]) == ctr(0, bytes(16))


def test_a_ctr_stream_passes_the_sizes_that_32_bits_can_count(raw):
    for offset in [2**32 - 2 * MIB - 1, 16 * 2**32 - 2 * MIB - 1]:
        flags = ("--key", "ctr", "--iv", "0" * 32, "--offset", str(offset))
        exchange(raw, flags, text(4 * MIB), ctr(0, text(4 * MIB), offset))
