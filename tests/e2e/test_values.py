"""sm4ctl value and ValueService, beside models that are built on OpenSSL."""

import base64
import hmac
import tempfile
from pathlib import Path

import formats
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import KEY, ROOT, Daemon, assert_refused, b64
from stores import noise

SIV, MAC, FF1 = noise(32, "siv"), noise(40, "mac"), noise(16, "ff1")

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
one_line = st.text(st.characters(codec="utf-8", exclude_characters="\r\n\0\ufeff"), max_size=70)


def with_keys(daemon):
    for name, key in {"aead": KEY, "siv": SIV, "hmac-sm3": MAC, "ff1": FF1}.items():
        daemon.import_key(name, key, name)
    return daemon


@pytest.fixture(scope="module")
def shared():
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        daemon = with_keys(Daemon(Path(name) / "state"))
        yield daemon
        daemon.stop()


def lines_of(values):
    return "".join(f"{value}\n" for value in values).encode()


def value(daemon, words, values, *flags):
    return (
        daemon.ctl("value", *words.split(), *flags, data=lines_of(values)).decode().split("\n")[:-1]
    )


def mac_of(text, key=MAC):
    return hmac.digest(key, text.encode(), "sm3").hex()


def record_of(text, context="", key=SIV):
    return b64(formats.seal_deterministic(key, text.encode(), context.encode()))


@quick
@given(values=st.lists(one_line, max_size=20), context=st.sampled_from(["", "表.phone"]))
def test_records_and_macs(shared, values, context):
    records = [record_of(each, context) for each in values]
    assert value(shared, "encrypt --key siv", values, "--context", context) == records
    assert value(shared, "decrypt --key siv", records, "--context", context) == values
    sealed = value(shared, "encrypt --key aead", values, "--context", context)
    opened = [formats.open_record(KEY, base64.b64decode(r), context.encode()) for r in sealed]
    assert opened == [each.encode() for each in values]
    assert value(shared, "mac --key hmac-sm3", values) == list(map(mac_of, values))
    signed = [f"{mac_of(each)[:20]}\t{each}" for each in values]
    assert value(shared, "verify --key hmac-sm3 --length 10", signed) == ["ok"] * len(values)


@quick
@given(
    alphabet=st.sampled_from(["0123456789", "9876543210X", "ab", "京沪A7é\U00020000z"]),
    ends=st.tuples(st.sampled_from(["", "+86", "粤"]), st.sampled_from(["", "号"])),
    data=st.data(),
)
def test_ff1(shared, alphabet, ends, data):
    prefix, suffix = ends
    hidden = data.draw(st.lists(st.text(alphabet, min_size=20, max_size=250), max_size=4))
    tweak = b"c"
    if prefix or suffix:
        tweak = b"".join(len(p).to_bytes(4) + p for p in (tweak, prefix.encode(), suffix.encode()))
    plain = [prefix + each + suffix for each in hidden]
    expected = [prefix + formats.ff1(FF1, tweak, alphabet, each) + suffix for each in hidden]
    flags = "--context", "c", "--alphabet", alphabet
    flags += "--keep-prefix", str(len(prefix)), "--keep-suffix", str(len(suffix))
    assert value(shared, "encrypt --key ff1", plain, *flags) == expected
    assert value(shared, "decrypt --key ff1", expected, *flags) == plain


def test_the_stored_sample_opens(shared):
    record = (ROOT / "tests/fixtures/v2/deterministic-record").read_bytes()
    assert value(shared, "decrypt --key siv --context row", [b64(record)]) == ["a value"]
    assert value(shared, "encrypt --key siv --context row", ["a value"]) == [b64(record)]


def test_a_bad_line_fails_alone_and_is_named(shared, out):
    data = lines_of(["13800138000", "1380013800O", "", "12345", "13800138000"])
    result = shared.attempt("value", "encrypt", "--key", "ff1", data=data)
    assert_refused(result, "line 2", "character 11", "2 lines failed, the next being 4")
    good = formats.ff1(FF1, b"", "0123456789", "13800138000")
    assert result.stdout == lines_of([good, "", "", "", good])
    assert b"13800" not in result.stderr
    assert_refused(shared.attempt("value", "encrypt", "--key", "ff1", "-o", out, data=data))


def test_more_lines_than_a_batch(shared):
    values = [f"{number:011}" for number in range(200_000)]
    data = "\r\n".join(values).encode()
    macs = shared.ctl("value", "mac", "--key", "hmac-sm3", data=data).decode().split()
    assert macs[::997] == list(map(mac_of, values[::997]))
    assert len(macs) == len(values)


@pytest.mark.parametrize(
    ("saved", "flags"),
    [
        ("张三\r\n李四".encode("utf-8-sig"), ()),
        ("张三\r\n李四\r\n".encode("utf-16"), ()),
        ("张三\r李四\r".encode("gb18030"), ("--charset", "gb18030")),
    ],
)
def test_files_as_people_save_them(shared, saved, flags):
    macs = shared.ctl("value", "mac", "--key", "hmac-sm3", *flags, data=saved)
    assert macs == lines_of(map(mac_of, ["张三", "李四"]))


REFUSALS = [
    ("value encrypt --key ff1", "12345", "domain is too small"),
    ("value encrypt --key ff1 --keep-prefix 3 --keep-suffix 4", "13800138000", "4 characters"),
    ("value encrypt --key ff1", "1" * 257, "at most 256"),
    ("value encrypt --key ff1 --alphabet 0-9a-z", "", "twice"),
    ("value encrypt --key siv --alphabet abc", "", "takes no alphabet"),
    ("value encrypt --key siv --version 1", "", "names its own"),
    ("value encrypt --key hmac-sm3", "", "aead, siv or ff1"),
    ("value mac --key siv", "a", "--purpose hmac-sm3"),
    ("value mac --key hmac-sm3 --context a", "a", "no context"),
    ("value mac --key hmac-sm3 --length 128", "a", "1 to 32 bytes"),
    ("value verify --key hmac-sm3", mac_of("a") + " b", "does not match"),
    ("value verify --key hmac-sm3", mac_of("a")[:2] + " a", "32 are expected"),
    ("value search --key aead", "a", "hmac-sm3, siv or ff1"),
    ("value decrypt --key aead", record_of("a"), 'under key "siv"'),
    ("value decrypt --key siv", record_of("a", "other"), "context is wrong"),
    ("value decrypt --key siv", record_of("a\nb"), "line break"),
    ("value decrypt --key siv", "张三", "not a record in Base64"),
    ("value decrypt --key siv", b64(b"\1" + formats.key_id(SIV) + bytes(60)), "does not open"),
    ("value decrypt --key aead", b64(b"\4" + formats.key_id(KEY) + bytes(16)), "does not open"),
    ("encrypt --key siv", "a", "need an aead key"),
    ("encrypt --key siv --cipher-in client", "a", "need an aead key"),
    ("raw encrypt --key ff1", "a", "value calls"),
    ("key import x --purpose siv --hex-file -", "11" * 32, "must differ"),
    ("key import x --purpose hmac-sm3 --hex-file -", "11" * 65, "16 to 64"),
]


@pytest.mark.parametrize(("words", "line", "cause"), REFUSALS, ids=[each[2] for each in REFUSALS])
def test_a_refusal_names_its_cause(shared, words, line, cause):
    result = shared.attempt(*words.split(), data=lines_of([line]))
    assert_refused(result, cause)
    assert not result.stdout.strip()


@pytest.mark.parametrize("bad", [b"\x80123456", b"123456\x80", b"1\x80\x80\x80\x8023456"])
def test_ff1_refuses_what_is_not_utf8(shared, bad):
    request = {"key": {"name": "ff1"}, "values": {"data": b64(bad), "lengths": [len(bad)]}}
    assert shared.call("sm4d.v1.ValueService/EncryptValues", request)["statuses"]["codes"] == [3]


def test_macs_never_replace_their_input(shared, tmp_path):
    (tmp_path / "in").write_text("a\n")
    result = shared.attempt("value", "mac", "--key", "hmac-sm3", "-o", *[tmp_path / "in"] * 2)
    assert_refused(result, "would be lost")


def test_a_search_survives_rotation_restart_and_restore(start, folder):
    daemon = with_keys(start())
    assert_refused(daemon.attempt("key", "rotate", "hmac-sm3"), "--callers-name-version")
    new = {"siv": noise(32, "siv 2"), "hmac-sm3": noise(16, "mac 2"), "ff1": noise(16, "ff1 2")}
    for name, key in new.items():
        daemon.import_key(name, key, name, "--new-version")
    phone = "13800138000"
    terms = {
        "siv": [record_of(phone, key=key) for key in (new["siv"], SIV)],
        "hmac-sm3": [mac_of(phone, key) for key in (new["hmac-sm3"], MAC)],
        "ff1": [formats.ff1(key, b"", "0123456789", phone) for key in (new["ff1"], FF1)],
    }
    for words in "mac --key hmac-sm3", "decrypt --key ff1":
        assert_refused(daemon.attempt("value", *words.split(), data=phone.encode()), "--version")
    assert value(daemon, "decrypt --key ff1 --version 1", terms["ff1"][1:]) == [phone]
    assert value(daemon, "decrypt --key siv", terms["siv"]) == [phone] * 2

    daemon.ctl("backup", "create", "-o", folder / "backup")
    daemon.stop()
    other = start(state=folder / "other")
    other.ctl("backup", "restore", "--root-key", daemon.state / "root.key", folder / "backup")
    for each in start(), other:
        for name, both in terms.items():
            assert value(each, f"search --key {name}", [phone]) == ["\t".join(both)]
            each.ctl("key", "disable", name, "--version", "1")
            assert value(each, f"search --key {name}", [phone]) == both[:1]
