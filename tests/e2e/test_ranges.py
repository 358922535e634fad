"""sm4ctl decrypt --range and its call, on objects that pyca/cryptography made."""

import os
import random
import subprocess

import formats
import pytest
from formats import CHUNK, HEADER, SEALED_CHUNK
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import KEY, assert_refused, b64, outcome

pytestmark = pytest.mark.usefixtures("both_roads")
TEXT = random.Random(1).randbytes(300 * CHUNK)
quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)
near_chunks = st.builds(
    lambda chunks, extra: max(0, chunks * CHUNK + extra),
    st.integers(0, 3),
    st.sampled_from([0, 0, 0, -1, 1, 16, 17, 5000]),
)


@pytest.fixture(scope="module", params=["file", "pipe"])
def decrypt(request, daemon, tmp_path_factory):
    path = tmp_path_factory.mktemp("range") / "object"

    def decrypt(sealed, wanted, *flags):
        if request.param == "pipe":
            return daemon.attempt("decrypt", "--range", wanted, *flags, data=sealed)
        path.write_bytes(sealed)
        return daemon.attempt("decrypt", "--range", wanted, *flags, path)

    return decrypt


def output(result):
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


@quick
@given(size=near_chunks, offset=near_chunks, length=near_chunks)
def test_a_range_is_a_slice(decrypt, size, offset, length):
    sealed = formats.seal_object(KEY, TEXT[:size], b"c")
    result = decrypt(sealed, f"{offset}:{length}", "--context", "c")
    assert output(result) == TEXT[:size][offset : offset + length]


@quick
@given(size=near_chunks, offset=near_chunks, cut=st.sampled_from([1, 15, 16, 17, SEALED_CHUNK]))
def test_a_range_that_reaches_the_end_finds_truncation(decrypt, size, offset, cut):
    sealed = formats.seal_object(KEY, TEXT[: size + CHUNK])[:-cut]
    assert_refused(decrypt(sealed, f"{offset}:"), "truncated")


def test_a_range_that_ends_with_the_last_full_chunk_checks_the_empty_one(decrypt):
    sealed = formats.seal_object(KEY, TEXT[: 2 * CHUNK])
    to_the_end = f"{CHUNK}:{CHUNK}"
    assert output(decrypt(sealed, to_the_end)) == TEXT[CHUNK : 2 * CHUNK]
    for wrong in (sealed[:-16], sealed[:-16] + bytes(16)):
        assert_refused(decrypt(wrong, to_the_end), "truncated")
        assert output(decrypt(wrong, f"{CHUNK}:{CHUNK - 1}")) == TEXT[CHUNK : 2 * CHUNK - 1]


def test_long_and_distant_ranges(decrypt):
    sealed = formats.seal_object(KEY, TEXT)
    most = 2**64 - 1
    for wanted, expected in {
        "5:": TEXT[5:],
        "2M:2m": TEXT[2 << 20 : 4 << 20],
        "4097KiB:010": TEXT[4097 << 10 :][:10],
        f"1:{most}": TEXT[1:],
        f"{most}:{most}": b"",
    }.items():
        assert output(decrypt(sealed, wanted)) == expected, wanted


def test_only_the_chunks_concerned_need_be_whole(decrypt, out):
    sealed = bytearray(formats.seal_object(KEY, TEXT[: 3 * CHUNK]))
    sealed[HEADER] ^= 1
    sealed[HEADER + 2 * SEALED_CHUNK] ^= 1
    assert output(decrypt(sealed, f"{CHUNK}:{CHUNK}")) == TEXT[CHUNK : 2 * CHUNK]
    assert_refused(decrypt(sealed, f"{CHUNK}:{CHUNK + 1}", "-o", out), "chunk 2")
    result = decrypt(sealed, f"{CHUNK - 1}:2")
    assert_refused(result, "chunk 0")
    assert not result.stdout


def test_even_an_empty_range_needs_the_context(decrypt):
    sealed = formats.seal_object(KEY, TEXT[: 2 * CHUNK], b"c")
    assert_refused(decrypt(sealed, "0:0"), "context is missing")
    assert_refused(decrypt(b"", "0:1"), "empty")
    assert_refused(decrypt(sealed[:100], "0:1"), "inside its header")


def test_a_range_of_10_gib_costs_what_one_of_1_mib_does(start, tmp_path, both_roads):
    daemon = start()
    daemon.import_key("k", KEY)
    data_key, salt = os.urandom(16), os.urandom(24)
    chunk_key, nonce, commitment = formats.derive(data_key, salt, b"")
    wrapped = formats.seal_record(KEY, data_key, formats.PREFIX, 2)

    def bytes_worked_on():
        return sum(int(engine["bytes"]) for engine in daemon.json("status")["engines"])

    costs = []
    for size in (1 << 20, 10 << 30):
        # All the other chunks are holes, which would fail their checks.
        index = size // CHUNK - 2
        with (tmp_path / "object").open("wb") as file:
            file.write(formats.PREFIX + wrapped + salt + commitment)
            file.seek(HEADER + index * SEALED_CHUNK)
            file.write(formats.gcm_seal(chunk_key, nonce(index), b"", TEXT[:CHUNK]))
            file.truncate(HEADER + size // CHUNK * SEALED_CHUNK + 16)
        before = bytes_worked_on()
        wanted = f"{index * CHUNK + 100}:4096"
        assert daemon.ctl("decrypt", "--range", wanted, file.name) == TEXT[100:4196]
        costs.append(bytes_worked_on() - before)
    if both_roads == "daemon":
        assert CHUNK < costs[0] == costs[1] < 2 * CHUNK
    else:
        assert costs == [0, 0]


def test_a_pipe_is_not_read_to_its_end(daemon):
    sealed = formats.seal_object(KEY, TEXT[: 2 * CHUNK], b"c")
    arguments = ("decrypt", "--context", "c", "--range", "7:9")
    with daemon.spawn(*arguments, stdout=subprocess.PIPE) as process:
        process.stdin.write(sealed)
        assert outcome(process).returncode == 0
        assert process.stdout.read() == TEXT[7:16]
    with daemon.spawn("decrypt", "--range", "1T:9") as process:
        process.stdin.write(sealed)
        assert_refused(outcome(process), "context is missing")


def test_a_part_never_replaces_its_object(daemon, tmp_path):
    path = tmp_path / "object"
    path.write_bytes(sealed := formats.seal_object(KEY, b"the whole"))
    assert_refused(daemon.attempt("decrypt", "--range", "0:3", "-o", path, path), "another file")
    assert path.read_bytes() == sealed


@pytest.mark.parametrize("wanted", ["", "5", ":5", "1:-5", "0-99", "1:2:3", "0:1X", f"{2**64}:1"])
def test_a_bad_range_is_wrong_usage(daemon, wanted):
    assert_refused(daemon.attempt("decrypt", "--range", wanted), "OFFSET:LENGTH", status=2)


def test_an_outside_client_reads_chunks(daemon):
    method = "sm4d.v1.StorageService/DecryptRange"
    sealed = formats.seal_object(KEY, TEXT[: 2 * CHUNK + 5])
    chunks = sealed[HEADER + SEALED_CHUNK :]
    request = {"header": b64(sealed[:HEADER]), "first_chunk": 1, "data": b64(chunks)}
    assert daemon.call(method, request)["data"] == b64(TEXT[CHUNK : 2 * CHUNK + 5])
    for change, phrase in [
        ({"first_chunk": 0}, "chunk 0"),
        ({"first_chunk": str(2**64 - 1)}, "4 PiB"),
        ({"data": b64(chunks[:-6])}, "truncated"),
        ({"data": b64(bytes(193 * SEALED_CHUNK))}, "limit is 192"),
        ({"header": b64(sealed[: HEADER + 1])}, "126"),
        ({"context": b64(bytes(65537))}, "limit is 65536"),
    ]:
        assert phrase in daemon.grpcurl(method, request | change).stderr.decode()
