"""Which calls are repeated, against a server that fails to order and a daemon that restarts."""

import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import sm4d
from grpc import StatusCode
from samples import MIB, text
from sm4d.v1 import objects_pb2, records_pb2

OVERLOAD = (StatusCode.RESOURCE_EXHAUSTED, [("grpc-retry-pushback-ms", "150")])
TOO_LARGE = (StatusCode.RESOURCE_EXHAUSTED, [])
UNAVAILABLE = (StatusCode.UNAVAILABLE, [])
ABORTED = (StatusCode.ABORTED, [])
INTERNAL = (StatusCode.INTERNAL, [])


class Scripted(grpc.GenericRpcHandler):
    """Fails once for each of `failures`, and then works. A stream echoes."""

    def __init__(self):
        self.failures = []
        self.calls = []
        self.echoes_before_failing = False

    def service(self, details):
        if details.method.endswith("Object"):
            parse = objects_pb2.EncryptObjectRequest.FromString
            return grpc.stream_stream_rpc_method_handler(self.stream, parse)
        return grpc.unary_unary_rpc_method_handler(self.unary)

    def fail_if_due(self, context):
        self.calls.append(time.monotonic())
        if self.failures:
            code, trailers = self.failures.pop(0)
            context.set_trailing_metadata(trailers)
            context.abort(code, "as scripted")

    def unary(self, request, context):
        self.fail_if_due(context)
        return b""

    def stream(self, requests, context):
        assert next(requests).key == "k"
        first = objects_pb2.EncryptObjectResponse(data=next(requests).data).SerializeToString()
        if self.echoes_before_failing:
            yield first
        self.fail_if_due(context)
        yield first
        for request in requests:
            yield objects_pb2.EncryptObjectResponse(data=request.data).SerializeToString()


@pytest.fixture
def address(state):
    return f"unix:{state}.sock"


@pytest.fixture
def script(address):
    handler = Scripted()
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    server.add_insecure_port(address)
    server.start()
    yield handler
    server.stop(None).wait()


@pytest.fixture
def caller(address):
    with sm4d.Client(address, retry_for=60, cipher_in="daemon") as client:
        yield client


def test_passing_failures_are_outlasted(script, caller):
    script.failures = [OVERLOAD, UNAVAILABLE, ABORTED]
    caller.encrypt("k", b"")
    assert len(script.calls) == 4
    assert script.calls[1] - script.calls[0] >= 0.15


@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        (TOO_LARGE, sm4d.TooLargeError),
        (INTERNAL, sm4d.Error),
        ((StatusCode.PERMISSION_DENIED, []), sm4d.PermissionDeniedError),
        ((StatusCode.DEADLINE_EXCEEDED, []), sm4d.DeadlineExceededError),
    ],
)
def test_final_failures_are_not_repeated(script, caller, failure, kind):
    script.failures = [failure]
    with pytest.raises(kind, match="as scripted") as caught:
        caller.encrypt("k", b"")
    assert (type(caught.value), caught.value.retryable, len(script.calls)) == (kind, False, 1)


def test_patience_ends(script, address):
    script.failures = [OVERLOAD] * 100
    with sm4d.Client(address, retry_for=0.4, cipher_in="daemon") as client:
        with pytest.raises(sm4d.OverloadedError) as caught:
            client.encrypt("k", b"")
        assert caught.value.retry_after == 0.15
    assert len(script.calls) <= 3


def test_a_rotation_that_may_have_happened_is_not_repeated(script, caller):
    script.failures = [OVERLOAD, ABORTED, UNAVAILABLE]
    with pytest.raises(sm4d.UnavailableError, match="may have had an effect"):
        caller.keys.rotate("k")
    assert len(script.calls) == 3


def test_a_stream_starts_again_before_its_first_output(script, caller):
    script.failures = [OVERLOAD, UNAVAILABLE]
    assert caller.encrypting_reader("k", io.BytesIO(text(5 * MIB))).read() == text(5 * MIB)
    assert len(script.calls) == 3


def test_but_not_after_it(script, caller):
    script.failures = [UNAVAILABLE]
    script.echoes_before_failing = True
    with pytest.raises(sm4d.UnavailableError):
        caller.encrypting_reader("k", io.BytesIO(text(5 * MIB))).read()
    assert len(script.calls) == 1


def test_a_short_answer_to_a_batch_is_noticed(script, caller):
    with pytest.raises(sm4d.Error, match="answered 0 of 2 items"):
        caller.encrypt_batch("k", [b"a", b"b"])


def test_messages_that_do_not_belong_together(caller):
    with pytest.raises(TypeError, match="no call takes"):
        caller.call(records_pb2.EncryptRecordRequest(), records_pb2.DecryptRecordResponse)


def test_calls_wait_for_a_daemon_that_is_starting(start, state):
    with sm4d.Client(state / "sm4d.sock", retry_for=120) as client:
        starter = threading.Timer(0.2, start)
        starter.start()
        assert len(client.keys.create("k").versions) == 1
        starter.join()


def test_a_client_outlives_its_daemon(start):
    daemon = start()
    with sm4d.Client(daemon.state, retry_for=120) as client:
        client.keys.create("k")
        record = client.encrypt("k", b"value")
        daemon.kill()
        start()
        assert client.decrypt(record) == b"value"
