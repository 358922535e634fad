"""The cipher in the client's own process: who gets it, leased records, threads and forks."""

import io
import os
import random
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import formats
import pytest
import sm4d
import sm4d_native
from hypothesis import given
from hypothesis import strategies as st
from network import Site
from programs import KEY, PATIENCE, wait_until
from samples import MIB, quick, text

LEASED = 5


@pytest.fixture(scope="module")
def local(daemon):
    with sm4d.Client(daemon.address, cipher_in="client") as client:
        yield client


@pytest.fixture
def site(start, state):
    return Site(start, state.parent)


def connect(site, *grants, **options):
    token = site.caller(f"app{random.randrange(10**9)}", *grants).token
    return sm4d.Client(site.address, ca_file=site.authority.file, token=token, **options)


def methods_called(site):
    site.daemon.stop()
    return {entry.get("method", "").rpartition("/")[2] for entry in site.entries()}


@pytest.mark.parametrize("granted", [True, False])
def test_auto_follows_the_grant(site, granted):
    with connect(site, "encrypt,decrypt k", *["client-cipher k"] * granted) as client:
        record = client.encrypt("k", b"value")
        assert formats.open_record(KEY, record, kind=LEASED if granted else 1) == b"value"
        assert client.decrypt(formats.seal_record(KEY, b"other", kind=LEASED)) == b"other"
        sealed = client.encrypting_reader("k", io.BytesIO(text(MIB))).read()
        assert formats.open_object(KEY, sealed) == text(MIB)
        assert client.decrypting_reader(io.BytesIO(sealed)).read() == text(MIB)
    through_daemon = {"EncryptRecord", "DecryptRecord", "EncryptObject", "DecryptObject"}
    assert methods_called(site) & through_daemon == (set() if granted else through_daemon)


def test_client_without_the_grant_is_refused(site):
    with connect(site, "encrypt,decrypt k", cipher_in="client") as client:
        for call in (
            lambda: client.encrypt("k", b""),
            lambda: client.decrypt(formats.seal_record(KEY, b"", kind=LEASED)),
            lambda: client.encrypt_object("k", io.BytesIO(), io.BytesIO()),
            lambda: client.open_object(io.BytesIO(formats.seal_object(KEY, b""))),
        ):
            with pytest.raises(sm4d.PermissionDeniedError, match="client-cipher"):
                call()


def test_the_administrators_records_stay_in_the_daemon(daemon, monkeypatch):
    with sm4d.Client(daemon.address) as client:
        assert client.encrypt("k", b"")[0] == 1
    monkeypatch.setenv("SM4D_CIPHER_IN", "client")
    with sm4d.Client(daemon.address) as client:
        assert client.encrypt("k", b"")[0] == LEASED
    monkeypatch.setenv("SM4D_CIPHER_IN", "here")
    with pytest.raises(ValueError, match="SM4D_CIPHER_IN must be auto, client or daemon"):
        sm4d.Client(daemon.address)


@quick
@given(
    st.lists(st.tuples(st.binary(max_size=300), st.binary(max_size=40)), min_size=1, max_size=40)
)
def test_leased_records_open_everywhere(local, client, items):
    values, contexts = map(list, zip(*items, strict=True))
    records = local.encrypt_batch("k", values, context=contexts)
    records[0] = local.encrypt("k", values[0], context=contexts[0])
    opened = [
        formats.open_record(KEY, *pair, LEASED) for pair in zip(records, contexts, strict=True)
    ]
    assert opened == client.decrypt_batch(records, context=contexts) == values
    theirs = [formats.seal_record(KEY, v, c, (1, LEASED)[len(v) % 2]) for v, c in items]
    assert local.decrypt_batch(theirs, context=contexts) == values
    assert local.decrypt(theirs[0], context=contexts[0]) == values[0]


def test_bad_items_fail_alone_on_either_road(local):
    good = local.encrypt("k", b"good")
    stranger = formats.seal_record(bytes(16), b"", kind=LEASED)
    records = [
        good,
        good[:-1] + bytes([good[-1] ^ 1]),
        stranger,
        b"\x05",
        formats.seal_record(KEY, b"old"),
    ]
    with pytest.raises(sm4d.BatchError) as failure:
        local.decrypt_batch(records)
    assert failure.value.results == [b"good", None, None, None, b"old"]
    assert [type(error).__name__[:3] for error in failure.value.errors.values()] == [
        "Inv",
        "Not",
        "Inv",
    ]
    with pytest.raises(sm4d.InvalidArgumentError, match="context is wrong"):
        local.decrypt(good, context="other")

    with pytest.raises(sm4d.BatchError) as failure:
        local.encrypt_batch(["k", "absent", "k"], [b"", b"", bytes(MIB + 1)])
    assert [type(error) for error in failure.value.errors.values()] == [
        sm4d.NotFoundError,
        sm4d.TooLargeError,
    ]


def test_a_none_in_a_batch_names_its_item(client):
    for call in (
        lambda: client.encrypt_batch("k", [b"", None]),
        lambda: client.encrypt_batch("k", [b"", b""], context=["", None]),
        lambda: client.encrypt_batch(["k", None], [b"", b""]),
        lambda: client.decrypt_batch([b"", None]),
        lambda: client.rewrap_batch([b"", None]),
    ):
        with pytest.raises(TypeError, match="item 1 is"):
            call()


def test_threads_renew_a_lease_that_is_used_up(local, monkeypatch):
    real = sm4d_native.RecordKey
    monkeypatch.setattr(sm4d_native, "RecordKey", lambda *given: real(*given[:3], 50))
    local.keys.create("busy")
    with ThreadPoolExecutor(4) as threads:
        records = list(threads.map(lambda _: local.encrypt("busy", b"x"), range(300)))
    records += local.encrypt_batch("busy", [b"x"] * 200)
    assert local.decrypt_batch(records) == [b"x"] * 500
    heads = [record[:21] for record in records]
    assert max(map(heads.count, heads)) == 50
    assert len({record[21:33] for record in records}) == 500


def test_subkeys_are_dropped_in_time(daemon, monkeypatch):
    real = sm4d_native.RecordKey
    monkeypatch.setattr(sm4d_native, "RecordKey", lambda h, k, _, count: real(h, k, 0.3, count))
    with sm4d.Client(daemon.address, cipher_in="client") as client:
        first = client.encrypt("k", b"")
        client.decrypt(first)
        time.sleep(0.3)
        assert client.encrypt("k", b"")[:21] != first[:21]
        wait_until(lambda: not (client._leases._sealing.keys or client._leases._opening.keys))


def test_a_client_heeds_its_own_changes_at_once(local):
    local.keys.create("turning")
    old = local.encrypt("turning", b"")
    local.decrypt(old)
    local.keys.rotate("turning")
    assert local.encrypt("turning", b"")[1:9] != old[1:9]
    local.keys.disable("turning", 1)
    with pytest.raises(sm4d.FailedPreconditionError):
        local.decrypt(old)


def test_a_file_that_changes_while_it_is_read_is_not_sealed(client, tmp_path):
    (tmp_path / "plain").write_bytes(text(20 * MIB))
    with client.encrypting_reader("k", tmp_path / "plain") as reader:
        reader.read(1000)
        os.truncate(tmp_path / "plain", 19 * MIB)
        with pytest.raises(OSError, match="changed while it was read"):
            reader.read()


@pytest.mark.parametrize("size", [0, 5 * MIB, 5 * MIB + 7])
def test_a_file_is_read_on_all_cores(client, tmp_path, size):
    path, sealed = tmp_path / "sealed", formats.seal_object(KEY, text(size))
    path.write_bytes(sealed)
    with client.decrypting_reader(path) as reader:
        assert (reader.read(), reader.read()) == (text(size), b"")
    with client.open_object(path) as file:
        assert file.read(3) + file.read(3 * MIB) + file.read() == text(size)
    for spoiled in sealed[:-1], sealed[:-16], sealed[:-1] + bytes([sealed[-1] ^ 1]):
        path.write_bytes(spoiled)
        for read in client.decrypting_reader, client.open_object:
            with pytest.raises(sm4d.DataLossError), read(path) as file:
                file.read()


def test_no_key_is_not_taken_to_mean_decrypting(client):
    sealed = io.BytesIO(formats.seal_object(KEY, b"secret"))
    for encrypt in (
        lambda: client.encrypt_object(None, sealed, io.BytesIO()),
        lambda: client.encrypting_reader(None, sealed),
        lambda: client.encrypting_writer(None, io.BytesIO()),
        lambda: client.encrypt(None, b""),
    ):
        with pytest.raises(TypeError, match="the key must be a name"):
            encrypt()


def in_new_process(daemon, folder, script):
    """Gives the script `client`, and `forked(work)`, which returns what `work` does in a child."""
    prelude = """
        import multiprocessing, threading, sm4d, sm4d_native
        client = sm4d.Client(cipher_in="client")

        def forked(work):
            receiver, sender = multiprocessing.Pipe()
            def run():
                try:
                    sender.send(work())
                except Exception as error:
                    sender.send(type(error))
            child = multiprocessing.get_context("fork").Process(target=run)
            child.start()
            child.join()
            assert child.exitcode == 0
            return receiver.recv()
    """
    command = sys.executable, "-c", textwrap.dedent(prelude) + textwrap.dedent(script)
    environment = os.environ | {"SM4D_SERVER": daemon.address}
    subprocess.run(command, cwd=folder, env=environment, timeout=PATIENCE, check=True)


def test_a_forked_worker_goes_on_with_the_client(daemon, tmp_path):
    (tmp_path / "sealed").write_bytes(formats.seal_object(KEY, b"abcdef" * 10_000))
    script = """
        first, file = client.encrypt("k", b"x"), client.open_object("sealed")
        records = [forked(lambda: client.encrypt("k", b"x")) for _ in range(3)] + [first]
        assert len({record[:21] for record in records}) == 1
        assert len({record[21:33] for record in records}) == 4
        assert forked(lambda: client.decrypt_batch(records)) == [b"x"] * 4
        assert forked(lambda: client.keys.get("k").name) == "k"
        assert forked(lambda: "sm4d-leases" in str(threading.enumerate()))
        assert forked(file.read) == file.read() == b"abcdef" * 10_000

        lease = sm4d_native.RecordKey(first[:21], bytes(16), 60, 2)
        assert forked(lambda: lease.seal(b"", b"")) and lease.seal(b"", b"")
        assert not lease.seal(b"", b"")
    """
    in_new_process(daemon, tmp_path, script)


def test_a_stream_stays_with_the_process_that_opened_it(daemon, tmp_path):
    script = """
        with client.encrypting_writer("k", "sealed") as writer:
            writer.write(bytes(3 << 20))
            assert forked(lambda: writer.write(b"other" * 2**20)) is sm4d.ForkedError
            assert forked(writer.cancel) is None

        sealer = sm4d_native.Sealer(bytes(16), bytes(12))
        assert forked(lambda: sealer.seal(b"", True)) is RuntimeError

        with sm4d.Client(cipher_in="daemon").encrypting_reader("k", "/dev/zero") as reader:
            reader.read(1)
            assert forked(lambda: client.keys.get("k")) is sm4d.ForkedError
    """
    in_new_process(daemon, tmp_path, script)
    assert formats.open_object(KEY, (tmp_path / "sealed").read_bytes()) == bytes(3 * MIB)
