"""A two-way stream of bytes, driven from one thread of the caller's.

gRPC sends and receives on other threads. They meet the caller's only at two short queues, so
memory is bounded and the caller's files are never touched behind its back.
"""

import threading
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol, TypeAlias

from sm4d import _forks
from sm4d._connection import Connection
from sm4d._errors import CancelledError, Error
from sm4d._values import MIB
from sm4d.v1 import objects_pb2, raw_pb2

if TYPE_CHECKING:
    import grpc

Request: TypeAlias = (
    objects_pb2.EncryptObjectRequest
    | objects_pb2.DecryptObjectRequest
    | raw_pb2.EncryptRawStreamRequest
    | raw_pb2.DecryptRawStreamRequest
)
Response: TypeAlias = (
    objects_pb2.EncryptObjectResponse
    | objects_pb2.DecryptObjectResponse
    | raw_pb2.EncryptRawStreamResponse
    | raw_pb2.DecryptRawStreamResponse
)

PIECE_BYTES = MIB
_QUEUE_LENGTH = 2
# Until the first output, this many messages are kept, so that a refused stream can start again.
_REPLAY_LENGTH = 12


class Stream(Protocol):
    # Of the daemon.
    address: str

    def next_output(self) -> bytes | None:
        """Waits for output; b"" once that is whole; None if `send` or `end_input` is due."""

    def send(self, data: bytes) -> None: ...
    def end_input(self) -> None:
        """Vouches that all the input was sent."""

    def cancel(self, cause: BaseException | None = None) -> None:
        """From now on `next_output` raises the first cause of failure."""


class Duplex:
    """A Stream through the daemon. It does nothing until it is first used."""

    def __init__(self, connection: Connection, opening: Request, response: type[Response]) -> None:
        self.address = connection.address
        self._connection = connection
        self._request = type(opening)
        self._response = response
        self._receiver: threading.Thread | None = None

        self._changed = threading.Condition()  # Guards all that follows.
        self._unsent: deque[Request] = deque([opening])
        self._replay: list[Request] | None = []
        self._input_ended = False
        self._output: deque[bytes] = deque()
        self._call: grpc.Call | None = None
        self._attempt = 0
        self._whole = False
        self._failure: BaseException | None = None

    def next_output(self) -> bytes | None:
        if self._receiver is None:
            self._receiver = threading.Thread(target=self._receive, name="sm4d", daemon=True)
            self._receiver.start()
        with self._changed:
            while not self._output:
                if self._failure is not None:
                    raise self._failure
                if self._whole:
                    return b""
                if not self._input_ended and len(self._unsent) < _QUEUE_LENGTH:
                    return None
                self._changed.wait()
            self._changed.notify_all()
            return self._output.popleft()

    def send(self, data: bytes) -> None:
        request = self._request(data=data)
        with self._changed:
            self._unsent.append(request)
            self._changed.notify_all()

    def end_input(self) -> None:
        with self._changed:
            self._input_ended = True
            self._changed.notify_all()

    def cancel(self, cause: BaseException | None = None) -> None:
        with self._changed:
            if self._call is not None:
                self._call.cancel()
            self._failure = self._failure or cause or CancelledError("the stream was cancelled")
            self._attempt += 1
            self._replay = None
            self._unsent.clear()
            self._output.clear()
            self._changed.notify_all()

    def _receive(self) -> None:
        failure = None
        try:
            end_call = _forks.begin_call()
            try:
                self._connection.retrying(self._run_call, lambda _: self._rewind())
            finally:
                end_call()
        except Exception as error:
            failure = error
        with self._changed:
            if failure is None and (self._unsent or not self._input_ended):
                failure = Error("the daemon ended the stream before its input ended")
            self._failure = self._failure or failure
            self._whole = self._failure is None
            self._attempt += 1
            self._changed.notify_all()

    def _run_call(self) -> None:
        with self._changed:
            if self._failure is not None:
                return
            requests = self._requests(self._attempt)
            self._call = call = self._connection.stream(self._request, requests, self._response)
        for response in call:
            data = response.data
            with self._changed:
                self._replay = None
                self._changed.wait_for(lambda: len(self._output) < _QUEUE_LENGTH)
                if data and self._failure is None:
                    self._output.append(data)
                    self._changed.notify_all()

    def _rewind(self) -> bool:
        with self._changed:
            if self._replay is None:
                return False
            self._unsent.extendleft(reversed(self._replay))
            self._replay = []
            self._attempt += 1
            self._changed.notify_all()
            return True

    def _requests(self, attempt: int) -> Iterator[Request]:
        """Its end tells the daemon that the input is whole, unless the call is already over."""
        while True:
            with self._changed:
                while attempt == self._attempt and not (self._unsent or self._input_ended):
                    self._changed.wait()
                if attempt != self._attempt or not self._unsent:
                    return
                request = self._unsent.popleft()
                if self._replay is not None and len(self._replay) < _REPLAY_LENGTH:
                    self._replay.append(request)
                else:
                    self._replay = None
                self._changed.notify_all()
            yield request
