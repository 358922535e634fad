"""TLS, tokens, client certificates and overload, against a daemon on loopback."""

import io
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import formats
import pytest
import sm4d
from certificates import Authority
from cryptography.hazmat.primitives import serialization
from network import Site
from programs import KEY, wait_until
from samples import MIB, text
from web_proxy import ELSEWHERE, refusing_proxy


@pytest.fixture
def site(start, state):
    return Site(start, state.parent)


def connect(site, **options):
    return sm4d.Client(site.address, **{"ca_file": site.authority.file} | options)


def test_a_token_does_what_it_is_granted(site):
    with connect(site, token=site.caller("app", "encrypt k").token) as client:
        record = client.encrypt("k", b"value")
        assert formats.open_record(KEY, record) == b"value"
        sealed = client.encrypting_reader("k", io.BytesIO(text(3 * MIB))).read()
        assert formats.open_object(KEY, sealed) == text(3 * MIB)
        with pytest.raises(sm4d.PermissionDeniedError, match="decrypt grant"):
            client.decrypt(record)
        with pytest.raises(sm4d.PermissionDeniedError, match="decrypt grant"):
            client.decrypting_reader(io.BytesIO(sealed)).read()


def test_a_token_on_the_socket_gives_up_the_administrators_rights(site):
    with (
        sm4d.Client(site.daemon.address, token=site.caller("app").token) as client,
        pytest.raises(sm4d.PermissionDeniedError),
    ):
        client.encrypt("k", b"")


def test_a_token_file_is_followed(site, monkeypatch):
    file = site.folder / "followed"
    file.write_text(site.caller("old", "encrypt k").token)
    monkeypatch.chdir(site.folder)
    with connect(site, token_file=file.name) as client:
        monkeypatch.chdir("/")
        for no_token in "", "null\n", "sm4d_0123":
            file.write_text(no_token)
            record = client.encrypt("k", b"value")
        file.unlink()
        with pytest.raises(sm4d.PermissionDeniedError, match="decrypt grant"):
            client.decrypt(record)
        file.write_text(site.caller("new", "decrypt k").token)
        assert client.decrypt(record) == b"value"


def test_a_token_from_a_pipe_is_read_once(site):
    reading, writing = os.pipe()
    os.write(writing, site.caller("app", "encrypt k").token.encode())
    os.close(writing)
    with connect(site, token_file=f"/dev/fd/{reading}") as client:
        os.close(reading)
        assert formats.open_record(KEY, client.encrypt("k", b"value")) == b"value"


@pytest.mark.parametrize("token", [None, "unknown"])
def test_a_stranger(site, token):
    with connect(site, token=token) as client, pytest.raises(sm4d.UnauthenticatedError):
        client.encrypt("k", b"")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_named_by_the_environment_and_saved_on_windows(site, monkeypatch, encoding):
    def name(variable, content):
        path = site.folder / variable
        path.write_text(f"\n{content} \n\n", encoding=encoding, newline="\r\n")
        monkeypatch.setenv(variable, str(path))

    monkeypatch.setenv("SM4D_SERVER", site.address)
    name("SM4D_CA_FILE", site.authority.file.read_text())
    name("SM4D_TOKEN_FILE", site.caller("by-token", "encrypt k").token)
    with sm4d.Client() as client:
        client.encrypt("k", b"")

    monkeypatch.delenv("SM4D_TOKEN_FILE")
    site.daemon.ctl("grant", "add", "by-certificate", "encrypt", "k")
    cert, key = site.authority.issue("by-certificate")
    name("SM4D_CERT_FILE", cert.read_text())
    name("SM4D_CERT_KEY_FILE", key.read_text())
    with sm4d.Client() as client:
        client.encrypt("k", b"")

    def callers():
        return [
            entry["caller"] for entry in site.entries() if entry.get("method") == "EncryptRecord"
        ]

    wait_until(lambda: callers() == ["by-token", "by-certificate"])


def test_a_connection_that_is_cut_is_not_blamed_on_the_certificate():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=lambda: listener.accept()[0].close(), daemon=True).start()
        with (
            sm4d.Client(f"127.0.0.1:{listener.getsockname()[1]}", retry_for=0) as client,
            pytest.raises(sm4d.UnavailableError, match="see that sm4d is running"),
        ):
            client.encrypt("k", b"")


def test_a_daemon_that_is_not_vouched_for(site):
    other = Authority(site.folder, "other").file
    with (
        connect(site, ca_file=other, retry_for=0) as client,
        pytest.raises(sm4d.UnavailableError, match="ca_file vouches"),
    ):
        client.encrypt("k", b"")


def test_files_that_cannot_serve_are_refused_at_once(tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("app")
    locked = tmp_path / "locked"
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    locked.write_bytes(
        authority.key.private_bytes(*form, serialization.BestAvailableEncryption(b"p"))
    )
    for options, phrase in [
        ({"cert_file": cert}, "both cert_file and cert_key_file"),
        ({"cert_file": key, "cert_key_file": cert}, "no certificate"),
        ({"cert_file": cert, "cert_key_file": locked}, "has a password"),
        ({"ca_file": key}, "no certificate"),
    ]:
        with pytest.raises(ValueError, match=phrase):
            sm4d.Client("127.0.0.1:1", **options)


def test_a_stream_waits_its_turn_at_a_full_daemon(start, state, monkeypatch):
    monkeypatch.setenv("SM4D_CIPHER_IN", "daemon")
    daemon = Site(start, state.parent, "[limits]\nstreams = 1\n").daemon
    with sm4d.Client(daemon.address, retry_for=120) as client:
        first = client.encrypting_writer("k", io.BytesIO())
        first.write(bytes(MIB))
        wait_until(lambda: daemon.json("status")["open_streams"] == 1)
        with (
            sm4d.Client(daemon.address, retry_for=0) as impatient,
            pytest.raises(sm4d.OverloadedError),
        ):
            impatient.encrypting_reader("k", io.BytesIO()).read()

        threading.Timer(0.3, first.cancel).start()
        sealed = client.encrypting_reader("k", io.BytesIO(text(20 * MIB))).read()
    assert formats.open_object(KEY, sealed) == text(20 * MIB)


def test_no_call_fails_as_connections_reach_their_age(start, state, monkeypatch):
    monkeypatch.setenv("SM4D_CIPHER_IN", "daemon")
    site = Site(start, state.parent, "limits.connection_age = '1s'")
    token = site.caller("app", "encrypt k").token
    # Larger than gRPC keeps for sending again, by default.
    value = bytes(MIB // 2)

    def work(client):
        client.encrypt("k", value)
        began = [time.monotonic()]
        while began[-1] - began[0] < 2.5:
            began.append(time.monotonic())
            client.encrypt("k", value)
        return len(began)

    with ExitStack() as stack, ThreadPoolExecutor(24) as threads:
        clients = [stack.enter_context(connect(site, token=token, retry_for=0)) for _ in range(8)]
        calls = sum(threads.map(work, clients * 3))
    peers = [entry["peer"] for entry in site.entries() if "peer" in entry]
    assert len(peers) == calls
    assert len(set(peers)) > len(clients)


def test_a_proxy_is_used_for_other_machines_alone(site, monkeypatch):
    def call(address):
        with sm4d.Client(address, ca_file=site.authority.file, token=token, retry_for=0) as client:
            client.encrypt("k", b"")

    token, port = site.caller("app", "encrypt k").token, site.address.partition(":")[2]
    with refusing_proxy() as (variables, asked):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        call(site.address)
        for host in "LocalHost", "[::ffff:127.0.0.1]":
            with suppress(sm4d.UnavailableError):
                call(f"{host}:{port}")
        assert asked == []
        with pytest.raises(sm4d.UnavailableError):
            call(ELSEWHERE)
        assert set(asked) == {ELSEWHERE}
