"""What partners' data looks like: old modes, paddings, text, short tags and an IV in front."""

import base64
import functools
import random
import tempfile
import textwrap
from pathlib import Path

import formats
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import KEY, Daemon, assert_refused, b64, run, unb64
from stores import noise

MIB = 1 << 20
OLD_MODES = "cbc", "ecb", "cfb", "ofb"
KEYS = {mode: noise(16, mode) for mode in (*OLD_MODES, "ctr", "gcm")} | {"ccm": KEY}
IV = bytes(range(16))
ENCODERS = {"binary": bytes, "hex": lambda data: data.hex().encode(), "base64": base64.b64encode}

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
sizes = st.builds(
    lambda base, extra: max(0, base + extra),
    st.sampled_from([0, 0, 0, 48, 4096, MIB, 2 * MIB]),
    st.integers(-33, 33),
)


@pytest.fixture(scope="module")
def raw():
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        shared = Daemon(Path(name) / "state")
        for mode, key in KEYS.items():
            shared.import_key(mode, key, mode, *["--allow-encrypt"] * (mode in OLD_MODES))
        yield shared
        shared.stop()


def padded(plaintext, padding):
    count = 16 - len(plaintext) % 16
    return (
        plaintext
        + {"pkcs7": bytes([count]) * count, "zero": bytes(count % 16), "none": b""}[padding]
    )


def by_openssl(mode, plaintext, iv=IV, key=None):
    words = f"-sm4-{mode}", "-nopad", "-K", (key or KEYS[mode]).hex(), "-iv", iv.hex()
    result = run("openssl", "enc", *words, data=plaintext)
    assert result.returncode == 0, result.stderr
    return result.stdout


def iv_flags(mode):
    return () if mode == "ecb" else ("--iv", IV.hex())


def decrypt(daemon, mode, data, *flags):
    return daemon.attempt("raw", "decrypt", "--key", mode, *iv_flags(mode), *flags, data=data)


@quick
@given(
    mode=st.sampled_from([*OLD_MODES, "ctr"]),
    size=sizes,
    padding=st.sampled_from(["pkcs7", "zero", "none"]),
    encoding=st.sampled_from(list(ENCODERS)),
    in_front=st.booleans(),
)
def test_every_layout_both_ways(raw, mode, size, padding, encoding, in_front):
    size -= size % 16 * (padding == "none" and mode in ("cbc", "ecb"))
    plaintext = noise(size, "text").replace(b"\0", b"x")
    prefix = ("--iv-prefix",) * (in_front and mode != "ecb")
    expected = ENCODERS[encoding](IV * len(prefix) + by_openssl(mode, padded(plaintext, padding)))
    flags = "--key", mode, "--padding", padding, "--encoding", encoding, *prefix
    made = raw.ctl("raw", "encrypt", *flags, *iv_flags(mode), data=plaintext)
    assert made == expected + b"\n" * (encoding != "binary")
    assert (
        raw.ctl("raw", "decrypt", *flags, *(() if prefix else iv_flags(mode)), data=made)
        == plaintext
    )


@pytest.mark.parametrize("size", [0, 5, 3 * MIB])
def test_the_daemon_picks_a_new_iv_each_time(raw, size):
    plaintext = noise(size, "text")
    for mode in "gcm", "cfb":
        one, other = (
            raw.ctl("raw", "encrypt", "--key", mode, "--iv-prefix", data=plaintext) for _ in "12"
        )
        assert one[:12] != other[:12]
        if mode == "gcm":
            assert one[12:] == formats.gcm_seal(KEYS[mode], one[:12], b"", plaintext)
        else:
            assert one[16:] == by_openssl(mode, plaintext, one[:16])
        assert raw.ctl("raw", "decrypt", "--key", mode, "--iv-prefix", data=one) == plaintext


def test_a_batch_has_the_same_layouts(raw):
    values = [b"", b"ends in zero\0", b"13800138000", b"x" * 16]
    batch = {
        "keys": [{"name": "cbc"}],
        "inputs": {"data": b64(b"".join(values)), "lengths": list(map(len, values))},
        "padding": "PADDING_ZERO",
        "format": {"encoding": "ENCODING_HEX", "ivPrefix": True},
    }
    reply = raw.call("sm4d.v1.RawService/EncryptRawBatch", {"batch": batch})
    assert reply["statuses"]["codes"] == [0, 3, 0, 0]
    assert reply["outputs"]["lengths"] == [32, 0, 64, 64]
    made = bytes.fromhex(unb64(reply["outputs"]["data"]).decode())
    assert len({made[:16], made[16:32], made[48:64]}) == 3
    assert made[32:48] == by_openssl("cbc", padded(values[2], "zero"), made[16:32])
    back = raw.call(
        "sm4d.v1.RawService/DecryptRawBatch", {"batch": batch | {"inputs": reply["outputs"]}}
    )
    assert back["statuses"]["codes"] == [0, 3, 0, 0]
    assert unb64(back["outputs"]["data"]) == values[2] + values[3]


def test_short_tags(raw):
    ccm = "--key", "ccm", "--iv", IV[:13].hex(), "--aad", IV[:14].hex(), "--encoding", "hex"
    sealed = b"b3726740e8084406726e70\n"
    assert raw.ctl("raw", "encrypt", *ccm, "--tag-length", "8", data=b"abc") == sealed
    assert raw.ctl("raw", "decrypt", *ccm, "--tag-length", "8", data=sealed) == b"abc"
    assert_refused(
        raw.attempt("raw", "decrypt", *ccm, "--tag-length", "6", data=sealed), "6-byte tag"
    )
    whole = formats.gcm_seal(KEYS["gcm"], IV, b"", b"abc")
    for length in range(12, 17):
        flags = "--key", "gcm", "--iv", IV.hex(), "--tag-length", str(length)
        assert raw.ctl("raw", "encrypt", *flags, data=b"abc") == whole[: 3 + length]
        assert raw.ctl("raw", "decrypt", *flags, data=whole[: 3 + length]) == b"abc"


REFUSALS = [
    ("encrypt --key gcm --iv-prefix --tag-length 8", b"", "12 to 16 bytes"),
    ("encrypt --key gcm --iv-prefix --tag-length 96", b"", "not in bits"),
    ("encrypt --key ccm --iv-prefix --tag-length 5", b"", "4, 6, 8"),
    ("encrypt --key cfb --iv-prefix --tag-length 12", b"", "takes no tag"),
    ("encrypt --key gcm --iv-prefix --padding pkcs7", b"", "takes no padding"),
    ("encrypt --key gcm --iv-prefix --iv-length 8", b"", "would soon repeat"),
    (f"encrypt --key ccm --iv {IV.hex()}", b"", "7 to 13 bytes"),
    (f"encrypt --key ccm --iv {IV[:13].hex()}", bytes(65536), "fewer than 65536"),
    ("encrypt --key ofb", b"", "--iv-prefix"),
    ("encrypt --key ecb --iv-prefix", b"", "takes no IV"),
    ("encrypt --key ecb --padding none", b"abc", "whole blocks"),
    ("encrypt --key ecb --padding zero", b"abc\0", "ends in a zero byte"),
    ("encrypt --key ctr --iv-prefix --offset 16", b"", "no IV in front"),
    (f"decrypt --key cfb --iv-prefix --iv {IV.hex()}", bytes(20), "either --iv or"),
    ("decrypt --key cfb --iv-prefix", bytes(15), "shorter than the IV"),
    ("decrypt --key ofb --iv-prefix --padding pkcs7", bytes(20), "whole blocks"),
    ("decrypt --key ecb --encoding hex", b"WKwJ2NGqNeGksOYBYG7D0g==", "not hex"),
    ("decrypt --key ecb --encoding base64", b"WKwJ2NGqNeGksOYBYG7D0g..", "not Base64"),
]


@pytest.mark.parametrize(("words", "data", "cause"), REFUSALS, ids=[each[0] for each in REFUSALS])
def test_a_refusal_names_its_cause_and_gives_nothing(raw, words, data, cause):
    result = raw.attempt("raw", *words.split(), data=data)
    assert_refused(result, cause)
    assert result.stdout == b""


@pytest.mark.parametrize("mode", ["cbc", "ctr", "gcm"])
def test_text_is_not_taken_for_ciphertext(raw, mode):
    for size in 16, 32, 2 * MIB:
        data = noise(size, "text")
        assert_refused(decrypt(raw, mode, data.hex().encode()), "looks like hex")
        assert_refused(decrypt(raw, mode, base64.encodebytes(data)), "looks like Base64")
    text = b"0123456789abcdef" * 4
    assert decrypt(raw, "ctr", text, "--encoding", "binary").stdout == by_openssl("ctr", text)


@pytest.mark.parametrize("mode", ["cbc", "ofb"])
@pytest.mark.parametrize("encoding", ["binary", "base64"])
def test_a_file_that_openssl_salted_is_refused(raw, mode, encoding):
    words = f"-sm4-{mode}", "-pbkdf2", "-pass", "pass:example", *["-a"] * (encoding == "base64")
    salted = run("openssl", "enc", *words, data=noise(100, "text")).stdout
    assert_refused(decrypt(raw, mode, salted, "--encoding", encoding), "Salted__")


def wrapped(text, width, ending="\n"):
    return ending.join(textwrap.wrap(text, width)) + ending


SAVED = {
    "xxd -p": ("hex", lambda data: wrapped(data.hex(), 60).encode()),
    "od": ("hex", lambda data: wrapped(" " + data.hex(" "), 48).encode()),
    "MySQL": ("hex", lambda data: b"0x" + data.hex().upper().encode()),
    "psql": ("hex", lambda data: b" \\x" + data.hex().encode() + b"\n\n"),
    "PowerShell": ("hex", lambda data: (data.hex() + "\r\n").encode("utf-16")),
    "Notepad": ("base64", lambda data: b64(data).encode("utf-8-sig")),
    "openssl -a": ("base64", lambda data: wrapped(b64(data), 64).encode()),
    "mail": ("base64", lambda data: wrapped(b64(data), 76, "\r\n").encode()),
    "URL": ("base64", lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")),
}


@pytest.mark.parametrize("saver", SAVED)
def test_text_as_programs_save_it(raw, saver):
    encoding, save = SAVED[saver]
    for mode, padding in ("cbc", "pkcs7"), ("cfb", "none"):
        for size in 1, 47, 95, 301:
            plaintext = noise(size, "text")
            data = save(by_openssl(mode, padded(plaintext, padding)))
            result = decrypt(raw, mode, data, "--encoding", encoding)
            assert (result.stderr, result.stdout) == (b"", plaintext)


@functools.cache
def value_in(mode, size):
    value = random.Random(size).randbytes(size).hex()[:size].encode()
    return by_openssl(mode, padded(value, "none" if mode == "ctr" else "pkcs7"))


# 36 bytes make the one Base64 that has no "=" and is as wide as OpenSSL's lines.
@pytest.mark.parametrize(
    "lengths", [(9, 9, 9), (18, 18), (36, 36, 36), (36, 11), (11, 70), (90, 36)]
)
@pytest.mark.parametrize("encoding", ["hex", "base64"])
@pytest.mark.parametrize("mode", ["ecb", "cbc"])
def test_a_column_of_values_is_not_taken_for_one(raw, mode, encoding, lengths):
    column = b"".join(ENCODERS[encoding](value_in(mode, size)) + b"\r\n" for size in lengths)
    result = decrypt(raw, mode, column, "--encoding", encoding)
    assert_refused(result, "several values")
    assert result.stdout == b""


def test_nor_in_a_mode_with_no_padding(raw):
    for encoding in "hex", "base64":
        column = (ENCODERS[encoding](value_in("ctr", 18)) + b"\n") * 2
        assert_refused(decrypt(raw, "ctr", column, "--encoding", encoding), "several values")


@pytest.mark.parametrize("separator", [b"\n", b"\t", b" "])
@pytest.mark.parametrize(
    ("mode", "padding", "size"),
    [("cbc", "pkcs7", 18), ("cbc", "pkcs7", 31), ("cbc", "zero", 18), ("ctr", "none", 32)],
)
def test_nor_when_each_value_is_as_wide_as_a_wrapped_line(raw, mode, padding, size, separator):
    value = base64.b64encode(IV + by_openssl(mode, padded(b"7" * size, padding)))
    assert len(value) == 64
    flags = "--key", mode, "--iv-prefix", "--padding", padding, "--encoding", "base64"
    result = raw.attempt("raw", "decrypt", *flags, data=value + separator + value)
    assert_refused(result, "several values", "wrapped-base64")


@pytest.mark.parametrize(("mode", "padding"), [("cbc", "pkcs7"), ("ctr", "none")])
def test_a_wrapped_message_can_be_declared_one(raw, mode, padding):
    plaintext = (1).to_bytes(16) * 9
    data = wrapped(b64(by_openssl(mode, padded(plaintext, padding))), 64).encode()
    assert_refused(decrypt(raw, mode, data, "--encoding", "base64"), "several values")
    assert decrypt(raw, mode, data, "--encoding", "wrapped-base64").stdout == plaintext


def test_short_and_dressed_text_is_recognised(raw):
    phone = by_openssl("ctr", b"13800138000")
    long = b64(noise(40, "text"))
    for text in b64(phone).encode() + b"\n", long.encode("utf-16"), f'"{long}"'.encode():
        assert_refused(decrypt(raw, "ctr", text), "looks like Base64")
    assert_refused(decrypt(raw, "ctr", phone[:6].hex().encode()), "looks like hex")
    data = noise(16, "text").hex().encode()
    assert_refused(decrypt(raw, "ctr", data, "--encoding", "base64"), "looks like hex")


def test_an_old_mode_encrypts_only_once_it_is_allowed(start, folder):
    daemon = start()
    daemon.import_key("k", KEY, "cbc")
    encrypt = "raw", "encrypt", "--key", "k", "--iv", IV.hex()
    assert_refused(daemon.attempt(*encrypt), "only decrypts", "--allow-encrypt")
    importing = "key", "import", "k", "--purpose", "cbc", "--allow-encrypt", "--binary-file", "-"
    assert_refused(daemon.attempt(*importing, data=bytes(16)), "already exists")
    assert_refused(daemon.attempt("key", "create", "g", "--allow-encrypt"), "needs none")
    daemon.ctl(*importing, data=KEY)
    shown = daemon.json("key", "show", "k")
    assert (shown["allow_encrypt"], shown["version"]) == (True, 1)

    daemon.ctl("backup", "create", "-o", folder / "backup")
    daemon.stop()
    other = start(state=folder / "other")
    other.ctl("backup", "restore", "--root-key", daemon.state / "root.key", folder / "backup")
    for each in start(), other:
        assert each.ctl(*encrypt, data=b"abc") == by_openssl(
            "cbc", padded(b"abc", "pkcs7"), key=KEY
        )


def test_a_key_that_doris_was_given_as_text(start):
    daemon, text = start(), b"7C41E09AB3D25F68190EA4C7D83B62F5"
    importing = "key", "import", "k", "--purpose", "ecb"
    assert_refused(daemon.attempt(*importing, "--text-file", "-", data=text), "--folded-text-file")
    daemon.ctl(*importing, "--folded-text-file", "-", data=text + b"\n")
    data = bytes.fromhex("31900ae71ec29d38b49ec96684750227295477c34fbe15097afd8c8d6d67e0e4")
    assert daemon.ctl("raw", "decrypt", "--key", "k", data=data) == b"invoice 20417 paid"
