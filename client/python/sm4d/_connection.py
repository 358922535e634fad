"""Makes calls on a channel, and repeats those that may be repeated."""

import random
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar, cast

import grpc
from google.protobuf.message import Message

from sm4d import _forks
from sm4d._channel import Authorization
from sm4d._errors import CancelledError, Error, OverloadedError, UnavailableError, error_for

Response = TypeVar("Response", bound=Message)
Result = TypeVar("Result")

_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 1.0


@dataclass
class _Link:
    channel: grpc.Channel
    methods: "dict[object, grpc.UnaryUnaryMultiCallable[Message, bytes]]" = field(
        default_factory=dict
    )


class Connection:
    def __init__(
        self,
        address: str,
        open_channel: Callable[[], grpc.Channel],
        authorization: Authorization,
        timeout: float | None,
        retry_for: float,
    ) -> None:
        self.address = address
        self._open_channel = open_channel
        self._authorization = authorization
        self._timeout = timeout
        self._retry_for = retry_for
        self._is_closed = False
        # By the generations of the processes that made them. A parent's is never touched.
        self._links: dict[int, _Link] = {}

    def close(self) -> None:
        self._is_closed = True
        if link := self._links.get(_forks.generation):
            link.channel.close()

    def check_open(self) -> None:
        if self._is_closed:
            raise CancelledError("the client was closed")

    def call(
        self, request: Message, response: type[Response], *, repeatable: bool, wait: float = 0
    ) -> Response:
        """A call that is not `repeatable` is sent again only if it surely had no effect.

        `wait` is how long the request asks the daemon to hold its answer back.
        """
        kind = type(request)
        link = self._link()
        method = link.methods.get((kind, response))
        if method is None:
            method = link.channel.unary_unary(_path_of(kind, response), kind.SerializeToString)
            link.methods[kind, response] = method
        timeout = None if self._timeout is None else self._timeout + wait

        def attempt() -> bytes:
            end_call = _forks.begin_call()
            try:
                return method(request, timeout=timeout, metadata=self._authorization.metadata())
            finally:
                end_call()

        return response.FromString(self.retrying(attempt, lambda sent: repeatable or not sent))

    def stream(
        self, kind: type[Message], requests: Iterator[Message], response: type[Response]
    ) -> "grpc._CallIterator[Response]":
        method = self._link().channel.stream_stream(
            _path_of(kind, response), kind.SerializeToString, response.FromString
        )
        return method(requests, metadata=self._authorization.metadata())

    def _link(self) -> "_Link":
        if link := self._links.get(_forks.generation):
            return link
        if self._is_closed:
            raise ValueError("the client is closed")
        _forks.check_usable()
        return self._links.setdefault(_forks.generation, _Link(self._open_channel()))

    def retrying(self, attempt: Callable[[], Result], may_repeat: Callable[[bool], bool]) -> Result:
        """`may_repeat` is told whether the failed attempt may have had an effect."""
        pause = _FIRST_PAUSE
        give_up_at = None
        while True:
            try:
                return attempt()
            except grpc.RpcError as failure:
                error, uncertain = self._explain(cast(grpc.Call, failure))
            now = time.monotonic()
            give_up_at = give_up_at or now + self._retry_for
            asked = error.retry_after if isinstance(error, OverloadedError) else 0
            delay = asked + pause * random.uniform(0.5, 1)
            if not error.retryable or not may_repeat(uncertain) or now + delay > give_up_at:
                raise error
            time.sleep(delay)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _explain(self, failure: grpc.Call) -> tuple[Error, bool]:
        """The exception, and whether the call may have had an effect even so."""
        code, details = failure.code(), failure.details() or ""
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            for name, value in failure.trailing_metadata() or ():
                if name == "grpc-retry-pushback-ms" and value.isdigit():
                    overloaded = OverloadedError(details)
                    overloaded.retry_after = int(value) / 1000
                    return overloaded, False
        if code == grpc.StatusCode.UNIMPLEMENTED and not details:
            details = f"the server at {self.address} lacks this call; it may be an older sm4d"
        if code != grpc.StatusCode.UNAVAILABLE:
            return error_for(code.value[0], details), False
        # Should gRPC reword these, calls are only repeated less.
        if details.startswith(("failed to connect to all addresses", "errors resolving")):
            advice = "see that sm4d is running there"
            # A handshake that only lost its connection says nothing of the certificate.
            if re.search(r"handshake(?! (read|write) failed)", details.lower()):
                advice = "see that ca_file vouches for its certificate, and for that host name"
            text = f"cannot reach the daemon at {self.address}; {advice} ({details})"
            return UnavailableError(text), False
        text = f"the daemon at {self.address} did not finish the call, which may have had an effect"
        return UnavailableError(f"{text} ({details})"), True


def _path_of(request: type[Message], response: type[Message]) -> str:
    """In sm4d's API each method has messages of its own."""
    for service in request.DESCRIPTOR.file.services_by_name.values():
        for method in service.methods:
            if (method.input_type, method.output_type) == (request.DESCRIPTOR, response.DESCRIPTOR):
                return f"/{service.full_name}/{method.name}"
    raise TypeError(f"no call takes a {request.__name__} and gives a {response.__name__}")
