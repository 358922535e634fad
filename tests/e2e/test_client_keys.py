"""The keys that the daemon hands to clients, through a client that is not ours."""

import os
import random
import shutil

import formats
import pytest
from disk_format import Disk
from formats import LEASED, gcm_open, gcm_seal, open_record, seal_object, seal_record
from programs import KEY, ROOT, assert_refused, b64, unb64

INVALID, NOT_FOUND, DENIED, EXHAUSTED, PRECONDITION, DATA_LOSS = 3, 5, 7, 8, 9, 15
OTHER = bytes(range(16))
DISK = Disk(bytes(range(32)), "xts-gb", 512, 1 << 20)
LISTS = {
    "NewObjectKeys": "objects",
    "GetObjectKeys": "objects",
    "NewRecordLeases": "keys",
    "GetRecordKeys": "heads",
    "GetDiskKeys": "headers",
}


def existing(sealed, context=b""):
    return {"header": b64(sealed[:126]), "context": b64(context)}


def item_for(method, name="k", key=KEY):
    return {
        "NewObjectKeys": {"key": name},
        "GetObjectKeys": existing(seal_object(key, b"")),
        "NewRecordLeases": name,
        "GetRecordKeys": b64(seal_record(key, b"", kind=LEASED)[:21]),
        "GetDiskKeys": b64(DISK.wrap(key)),
    }[method]


def ask(caller, method, *items, automatic=False):
    """Each item's key, or None if the daemon keeps it, or else its status code."""
    prefix = "" if hasattr(caller, "token") else "sm4d.v1."
    request = {LISTS[method]: items, "automatic": automatic}
    reply = caller.call(f"{prefix}ClientKeyService.{method}", request)
    results = []
    for key, code in zip(reply["keys"], reply["statuses"]["codes"], strict=True):
        fields = {name: unb64(v) if isinstance(v, str) else v for name, v in key.items() if v}
        assert not (code and fields)
        results.append(code or fields or None)
    return results


def nonce(key, index):
    return (int.from_bytes(key["base_nonce"]) ^ index).to_bytes(12)


@pytest.mark.parametrize("count", [1, 40])
def test_an_object_sealed_with_a_new_key_opens_anywhere(daemon, count):
    contexts = [random.Random(i).randbytes(i) for i in range(count)]
    keys = ask(daemon, "NewObjectKeys", *({"key": "k", "context": b64(c)} for c in contexts))
    for key, context in zip(keys, contexts, strict=True):
        chunks = enumerate([bytes(formats.CHUNK), b"end"])
        body = b"".join(gcm_seal(key["chunk_key"], nonce(key, i), b"", text) for i, text in chunks)
        opened = formats.open_object(KEY, key["header"] + body, context)
        assert opened == bytes(formats.CHUNK) + b"end"
    data_keys = {open_record(KEY, key["header"][5:70], formats.PREFIX, 2) for key in keys}
    assert len(data_keys | {key["chunk_key"] for key in keys}) == 2 * count
    assert len({key["header"][70:94] for key in keys}) == count


def test_an_objects_key_is_given_only_for_its_own_header_and_context(daemon):
    sealed = seal_object(KEY, b"text", b"c")

    def changed(at):
        return existing(sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :], b"c")

    cases = [
        (existing(sealed), INVALID),
        (existing(sealed, b"d"), INVALID),
        (existing(sealed, bytes(65537)), EXHAUSTED),
        (existing(sealed[:125], b"c"), DATA_LOSS),
        ({"header": b64(sealed[:127]), "context": b64(b"c")}, INVALID),
        (existing(b""), INVALID),
        (changed(5), DATA_LOSS),
        (changed(6), NOT_FOUND),
        (changed(40), DATA_LOSS),
        (changed(80), INVALID),
        (changed(125), INVALID),
    ]
    items, codes = zip(*cases, strict=True)
    *failures, key = ask(daemon, "GetObjectKeys", *items, existing(sealed, b"c"))
    assert failures == list(codes)
    assert set(key) == {"chunk_key", "base_nonce"}
    assert gcm_open(key["chunk_key"], nonce(key, 0), b"", sealed[126:]) == b"text"


def test_leased_records_open_and_rewrap_like_any_other(daemon):
    lease, second, missing = ask(daemon, "NewRecordLeases", "k", "k", "missing")
    assert (lease["seconds"], lease["max_records"], missing) == (300, 2**20, NOT_FOUND)
    assert lease["head"] != second["head"]
    iv = os.urandom(12)
    record = lease["head"] + iv + gcm_seal(lease["subkey"], iv, lease["head"][:9] + b"c", b"value")
    assert open_record(KEY, record, b"c", LEASED) == b"value"

    request = {"record": b64(record), "context": b64(b"c")}
    assert daemon.call("sm4d.v1.RecordService/DecryptRecord", request)["plaintext"] == b64(b"value")
    rewrapped = daemon.call("sm4d.v1.RecordService/RewrapRecord", request)["record"]
    assert open_record(KEY, unb64(rewrapped), b"c") == b"value"
    assert ask(daemon, "GetRecordKeys", b64(record[:21])) == [
        {"head": lease["head"], "subkey": lease["subkey"], "seconds": 300}
    ]


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_a_leased_subkey_is_of_no_use_on_another_type(daemon, kind):
    head = seal_record(KEY, b"", kind=kind)[:21]
    as_leased = bytes([LEASED]) + head[1:]
    refused, cut, key = ask(daemon, "GetRecordKeys", *map(b64, (head, as_leased[:20], as_leased)))
    assert (refused, cut) == (INVALID, INVALID)
    assert key["subkey"] == formats.subkey(KEY, head[9:], LEASED) != formats.subkey(KEY, head[9:])


def test_a_leased_record_is_no_objects_key_and_no_disks(daemon):
    data_key, salt = bytes(16), bytes(24)
    wrapped = seal_record(KEY, data_key, formats.PREFIX, LEASED)
    header = formats.PREFIX + wrapped + salt + formats.derive(data_key, salt, b"")[2]
    assert ask(daemon, "GetObjectKeys", existing(header)) == [DATA_LOSS]
    description = DISK.wrap(KEY)[:32]
    header = description + seal_record(KEY, DISK.key, description, LEASED)
    assert ask(daemon, "GetDiskKeys", b64(header)) == [DATA_LOSS]


def test_a_disks_key(daemon):
    header = DISK.wrap(KEY)
    headers = header, header[:25] + bytes([header[25] ^ 1]) + header[26:], header[:-1]
    assert ask(daemon, "GetDiskKeys", *map(b64, headers)) == [
        {"xts_key": DISK.key},
        DATA_LOSS,
        INVALID,
    ]


def test_each_key_needs_both_grants_and_is_audited_and_counted(site):
    site.daemon.import_key("other", OTHER)
    app = site.caller("app", "encrypt,decrypt *", "client-cipher k")
    without = site.caller("without", "encrypt,decrypt *")
    elsewhere = site.caller("elsewhere", "encrypt,decrypt other", "client-cipher *")
    for method in LISTS:
        ours, other = item_for(method), item_for(method, "other", OTHER)
        key, refused = ask(app, method, ours, other)
        assert (type(key), refused) == (dict, DENIED)
        entry = site.entries()[-1]
        assert (entry["method"], entry["keys"]) == (method, [{"name": "k", "version": 1}])
        assert (entry["items"], entry["handed_out"], entry["refused_keys"]) == (2, 1, ["other"])
        assert ask(without, method, ours) == ask(elsewhere, method, ours) == [DENIED]

        key, kept = ask(app, method, ours, other, automatic=True)
        assert (type(key), kept) == (dict, None)
        assert not {"refused_keys", "failed_items"} & set(site.entries()[-1])
        assert ask(without, method, ours, automatic=True) == [None]
        assert "handed_out" not in site.entries()[-1]

    site.daemon.stop()
    daemon = site.start()
    for name, counts in ("k", [4, 6, 10]), ("other", [0, 0, 0]):
        (version,) = daemon.json("key", "show", name)["versions"]
        assert [version[c] for c in ("encryptions", "decryptions", "handed_out")] == counts
    assert "HANDED OUT" in daemon.ctl("key", "show", "k").decode()


def test_a_caller_that_may_only_encrypt_gets_no_key_to_old_data(site):
    app = site.caller("app", "encrypt,client-cipher k", "decrypt other")
    for method in LISTS:
        (result,) = ask(app, method, item_for(method))
        assert (result == DENIED) == method.startswith("Get")


def test_the_administrators_records_stay_in_the_daemon_unless_it_asks(daemon):
    for method in LISTS:
        (key,) = ask(daemon, method, item_for(method), automatic=True)
        assert (key is None) == ("Record" in method)


def test_a_daemon_that_prefers_its_gpus_keeps_the_work_unless_asked(start):
    daemon = start("--route", "gpu")
    daemon.import_key("k", KEY)
    for method in LISTS:
        assert ask(daemon, method, item_for(method), automatic=True) == [None]
        assert isinstance(ask(daemon, method, item_for(method))[0], dict)


def test_a_disabled_version_and_another_purpose_give_nothing(start):
    daemon = start()
    daemon.import_key("k", KEY)
    daemon.import_key("raw", OTHER, "gcm")
    daemon.ctl("key", "disable", "k", "--version", "1")
    for method in LISTS:
        results = ask(daemon, method, item_for(method), item_for(method, "raw", OTHER))
        assert results == [PRECONDITION, NOT_FOUND if method.startswith("Get") else PRECONDITION]


def test_limits(daemon):
    leases = ask(daemon, "NewRecordLeases", *["k"] * 10_000)
    assert len({lease["subkey"] for lease in leases}) == 10_000
    for method, items in (
        ("NewRecordLeases", ["k"] * 10_001),
        ("NewObjectKeys", [{"key": "k", "context": b64(bytes(65536))}] * 48),
    ):
        result = daemon.grpcurl(f"sm4d.v1.ClientKeyService/{method}", {LISTS[method]: items})
        assert (result.returncode, b"split it" in result.stderr) == (64 + EXHAUSTED, True)


def test_the_sample_of_a_leased_record_still_opens(start, folder):
    fixtures = ROOT / "tests/fixtures"
    daemon = start(state=shutil.copytree(fixtures / "v1/state", folder / "state"))
    record = (fixtures / "v2/leased-record").read_bytes()
    assert record[0] == LEASED
    request = {"record": b64(record), "context": b64("样本".encode())}
    reply = daemon.call("sm4d.v1.RecordService/DecryptRecord", request)
    assert unb64(reply["plaintext"]) == b"a value"


def test_sm4ctl_takes_the_road_that_it_is_granted_or_told(site, monkeypatch):
    def methods(caller, *flags):
        before = len(site.entries())
        sealed = caller.ctl("encrypt", "--key", "k", *flags, data=b"text")
        assert formats.open_object(KEY, sealed) == b"text"
        assert caller.ctl("decrypt", *flags, data=sealed) == b"text"
        return {entry["method"] for entry in site.entries()[before:]}

    monkeypatch.delenv("SM4D_CIPHER_IN")
    keys, streams = {"NewObjectKeys", "GetObjectKeys"}, {"EncryptObject", "DecryptObject"}
    plain = site.caller("plain", "encrypt,decrypt k")
    trusted = site.caller("trusted", "encrypt,decrypt,client-cipher k")
    assert methods(trusted) == methods(site.daemon) == keys
    assert methods(trusted, "--cipher-in", "daemon") == streams
    assert methods(plain) == keys | streams
    assert_refused(plain.attempt("encrypt", "--key", "k", "--cipher-in=client"), "client-cipher")
    monkeypatch.setenv("SM4D_CIPHER_IN", "here")
    assert_refused(plain.attempt("encrypt", "--key", "k"), "auto, client or daemon")
