"""The real binaries exchange data with an independent reader and writer."""

import base64
import random
import shutil

import formats
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import BIN, DAEMON, KEY, ROOT, b64, run

CHUNK = formats.CHUNK
BACKENDS = run(*DAEMON, "--list-backends").stdout.decode().split()
quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def exchange_object(daemon, plaintext, context=""):
    ours = daemon.ctl("encrypt", "--key", "k", "--context", context, data=plaintext)
    assert formats.open_object(KEY, ours, context.encode()) == plaintext
    theirs = formats.seal_object(KEY, plaintext, context.encode())
    assert daemon.ctl("decrypt", "--context", context, data=theirs) == plaintext


@pytest.mark.parametrize("chunks", [0, 1, 2, 64, 257])
@pytest.mark.parametrize("more", [0, 1, CHUNK - 1])
@pytest.mark.usefixtures("both_roads")
def test_objects_at_the_edges_of_chunks(daemon, chunks, more):
    exchange_object(daemon, random.Random(chunks).randbytes(chunks * CHUNK + more))


@quick
@given(
    size=st.integers(0, 5 * CHUNK),
    context=st.text(st.characters(codec="utf-8", exclude_characters="\0")),
)
def test_objects_with_any_context(daemon, both_roads, size, context):
    exchange_object(daemon, random.Random(size).randbytes(size), context)


@pytest.mark.parametrize(
    "context",
    ["--key", "-", "[a,b]", "[[1122]]", "\x01[", "--context=", '"x"', " x ", "{}", "x" * 65536],
    ids=len,
)
def test_a_context_is_taken_as_typed(daemon, context):
    exchange_object(daemon, b"text", context)


def test_a_program_that_links_only_the_formats_seals_an_object(daemon):
    plaintext = random.Random(0).randbytes(3 * formats.CHUNK + 5)
    sealed = run(BIN / "seal_object", "ctx", data=KEY + plaintext).stdout
    assert daemon.ctl("decrypt", "--cipher-in=daemon", "--context=ctx", data=sealed) == plaintext
    assert formats.open_object(KEY, sealed, b"ctx") == plaintext


def test_an_empty_context_does_not_swallow_the_next_word(daemon, tmp_path):
    (tmp_path / "[[aa]]").write_bytes(b"text")
    sealed = daemon.ctl("encrypt", "--key=k", "--context=", "[[aa]]", cwd=tmp_path)
    assert formats.open_object(KEY, sealed) == b"text"


@pytest.mark.parametrize("backend", BACKENDS)
def test_objects_on_every_backend(start, backend):
    daemon = start("--cpu-backend", backend)
    assert daemon.json("status")["cpu_backend"] == backend
    daemon.import_key("k", KEY)
    exchange_object(daemon, random.Random(1).randbytes(100_000), "context")


@quick
@given(plaintext=st.binary(max_size=2000), context=st.binary(max_size=200))
def test_records(daemon, plaintext, context):
    request = {"key": "k", "plaintext": b64(plaintext), "context": b64(context)}
    ours = daemon.call("sm4d.v1.RecordService/EncryptRecord", request)["record"]
    assert formats.open_record(KEY, base64.b64decode(ours), context) == plaintext
    request = {"record": b64(formats.seal_record(KEY, plaintext, context)), "context": b64(context)}
    assert daemon.call("sm4d.v1.RecordService/DecryptRecord", request)["plaintext"] == b64(
        plaintext
    )


def column(items):
    return {"data": b64(b"".join(items)), "lengths": [len(item) for item in items]}


def items_of(column):
    data = bytearray(base64.b64decode(column["data"]))
    items = []
    for length in column["lengths"]:
        items.append(bytes(data[:length]))
        del data[:length]
    return items


def test_batches_with_mixed_keys_and_contexts(daemon):
    dice = random.Random(2)
    keys = [KEY, dice.randbytes(16)]
    daemon.import_key("second", keys[1])
    values = [dice.randbytes(dice.choice([0, 5, 64, 600])) for _ in range(300)]
    contexts = [dice.randbytes(dice.randrange(30)) for _ in values]
    indexes = [dice.randrange(2) for _ in values]
    cases = [(keys[i], v, c) for i, v, c in zip(indexes, values, contexts, strict=True)]

    request = {"keys": ["k", "second"], "key_indexes": indexes, "contexts": column(contexts)}
    reply = daemon.call(
        "sm4d.v1.RecordService/EncryptRecords", {**request, "plaintexts": column(values)}
    )
    records = items_of(reply["records"])
    for record, (key, value, context) in zip(records, cases, strict=True):
        assert formats.open_record(key, record, context) == value
    assert len({record[9:21] for record in records} | {record[21:33] for record in records}) == 600

    theirs = [formats.seal_record(*case) for case in cases]
    theirs[7] = theirs[7][:-1]
    values[7] = b""
    request = {"records": column(theirs), "contexts": column(contexts)}
    reply = daemon.call("sm4d.v1.RecordService/DecryptRecords", request)
    assert items_of(reply["plaintexts"]) == values
    assert reply["statuses"]["codes"] == [3 if i == 7 else 0 for i in range(300)]
    assert [error["index"] for error in reply["statuses"]["errors"]] == [7]


def test_the_root_key_and_the_database_recover_a_generated_key(start, folder):
    first = start()
    first.ctl("key", "create", "made")
    first.ctl("key", "rotate", "made")
    sealed = first.ctl("encrypt", "--key", "made", data=b"text")
    key = formats.read_keyring(first.state)["made", 2]
    assert formats.open_object(key, sealed) == b"text"

    second = start(state=folder / "empty")
    second.import_key("another-name", key)
    assert second.ctl("decrypt", data=sealed) == b"text"


def test_version_1_samples_still_open(start, folder):
    samples = ROOT / "tests/fixtures/v1"
    daemon = start(state=shutil.copytree(samples / "state", folder / "state"))
    keys = daemon.json("key", "list")["keys"]
    assert [(k["name"], k["purpose"], k["version"]) for k in keys] == [
        ("disk", "xts-gb", 1),
        ("sample", "aead", 2),
    ]
    plaintext = bytes(i % 251 for i in range(20000))
    assert daemon.ctl("decrypt", "--context", "样本", samples / "object") == plaintext
    request = {"record": b64((samples / "record").read_bytes()), "context": b64("样本".encode())}
    assert daemon.call("sm4d.v1.RecordService/DecryptRecord", request)["plaintext"] == b64(
        b"a value"
    )
