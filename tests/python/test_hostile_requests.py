"""What a request can cost the daemon before it is refused."""

import re
import threading
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from network import Site
from programs import PATIENCE
from samples import MIB
from sm4d.v1 import records_pb2, telemetry_pb2

CODE = grpc.StatusCode
RECORDS = "/sm4d.v1.RecordService/EncryptRecords"
RAW = "/sm4d.v1.RawService/EncryptRawBatch"
STREAM = "/sm4d.v1.ObjectService/EncryptObject"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


def field(number, contents):
    size, length = len(contents), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + contents


def many(item):
    return item * (8_000_000 // len(item))


# Each is 8 MB, and would take from 64 to 260 MB once parsed.
SWELLING = {
    "empty strings": (RECORDS, many(field(1, b""))),
    "unknown strings": (RECORDS, many(field(15, b""))),
    "unknown numbers": (RECORDS, many(b"\x78\x00")),
    "nested messages": (RAW, field(1, many(field(1, b"")))),
    "packed numbers": (RAW, field(1, field(6, many(b"\x00")))),
    "a stream": (STREAM, many(field(15, b""))),
    "a stream in": ("/sm4d.v1.BackupService/RestoreBackupStream", many(field(15, b""))),
    "a stream out": ("/sm4d.v1.BackupService/CreateBackupStream", many(field(15, b""))),
}


@pytest.fixture
def site(start, state):
    return Site(start, state.parent, "limits.memory = '512MiB'")


@pytest.fixture
def channel(site):
    credentials = grpc.ssl_channel_credentials(site.authority.file.read_bytes())
    with grpc.secure_channel(site.address, credentials, [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


def send(channel, method, messages, token=None):
    metadata = [("authorization", f"Bearer {token}")] if token else []
    return channel.stream_unary(method).future(iter(messages), PATIENCE, metadata)


def peak_memory(site):
    status = Path(f"/proc/{site.daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


@pytest.mark.parametrize("token", [None, f"sm4d_{'0' * 16}_{'0' * 64}"], ids=["none", "wrong"])
def test_a_strangers_request_is_not_waited_for(channel, token):
    answered = threading.Event()
    with ExitStack() as stack:
        stack.callback(answered.set)
        call = send(channel, RECORDS, iter(answered.wait, True), token)
        assert call.exception(timeout=10).code() == CODE.UNAUTHENTICATED


def test_strangers_requests_are_not_parsed(site, channel):
    before = peak_memory(site)
    method, request = SWELLING["empty strings"]
    calls = [send(channel, method, [request]) for _ in range(16)]
    assert {call.code() for call in calls} == {CODE.UNAUTHENTICATED}
    assert peak_memory(site) - before < 64 * MIB


def test_a_request_that_would_swell_is_refused_and_audited(site, channel):
    token = site.caller("app", "encrypt k", "admin").token
    before = peak_memory(site)
    for name, (method, request) in SWELLING.items():
        call = send(channel, method, [request], token)
        assert (call.code(), "too many items" in call.details()) == (CODE.RESOURCE_EXHAUSTED, True)
        assert "too many items" in site.entries()[-1]["error"], name
    assert send(channel, REFLECTION, [many(field(15, b""))]).code() == CODE.INVALID_ARGUMENT
    assert peak_memory(site) - before < 64 * MIB


@pytest.mark.parametrize(
    "messages",
    [
        [],
        [b"\x0a\x7f"],
        [b"\x7b\x7c" * 500],
        [field(1, b"\xff")],
        [field(3, b"\x0a\x05") + field(1, bytes(500))],
    ],
    ids=["none", "cut short", "a group", "not UTF-8", "longer than its parent"],
)
def test_a_malformed_request_is_refused_and_audited(site, channel, messages):
    token = site.caller("app", "encrypt k").token
    assert send(channel, RECORDS, messages, token).code() == CODE.INVALID_ARGUMENT
    assert site.entries()[-1].items() >= {"caller": "app", "code": "INVALID_ARGUMENT"}.items()


def test_a_token_must_still_hold_when_the_request_comes(site, channel):
    app = site.caller("app", "encrypt k")
    request = records_pb2.EncryptRecordRequest(key="k").SerializeToString()
    method = "/sm4d.v1.RecordService/EncryptRecord"
    assert send(channel, method, [request], app.token).code() == CODE.OK

    def late():
        site.daemon.ctl("token", "revoke", app.id)
        yield request

    assert "was revoked" in send(channel, method, late(), app.token).details()


def test_the_longest_list_that_the_api_allows_is_parsed(site, channel):
    device = telemetry_pb2.Enrolment(id=1 << 30, key=bytes(16), suite=telemetry_pb2.SUITE_GCM)
    request = field(1, device.SerializeToString()) * 200_000
    token = site.caller("app", "devices").token
    call = send(channel, "/sm4d.v1.TelemetryService/AddDevices", [request], token)
    assert f"device {1 << 30}" in call.details()
