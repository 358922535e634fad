"""One exception for each cause of failure."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from grpc import StatusCode


class Error(Exception):
    """A call failed. Its text names the cause, and holds no key or plaintext."""

    code: ClassVar[StatusCode] = StatusCode.UNKNOWN
    retryable: ClassVar[bool] = False
    """Whether the same call may succeed later."""


class InvalidArgumentError(Error):
    """A wrong context, tag or padding, a changed record, or a malformed request."""

    code = StatusCode.INVALID_ARGUMENT


class DataLossError(Error):
    """An object was truncated, extended or changed."""

    code = StatusCode.DATA_LOSS


class NotFoundError(Error):
    """There is no such key, version, store or job."""

    code = StatusCode.NOT_FOUND


class AlreadyExistsError(Error):
    """The name is in use, or the key's bytes are already held."""

    code = StatusCode.ALREADY_EXISTS


class FailedPreconditionError(Error):
    """The key's purpose, or the state of its version, does not allow the call."""

    code = StatusCode.FAILED_PRECONDITION


class OutOfRangeError(Error):
    """A cursor lies past the end."""

    code = StatusCode.OUT_OF_RANGE


class UnauthenticatedError(Error):
    """The token or certificate is missing, unknown, expired or revoked."""

    code = StatusCode.UNAUTHENTICATED


class PermissionDeniedError(Error):
    """The caller has no grant for this."""

    code = StatusCode.PERMISSION_DENIED


class TooLargeError(Error):
    """The request is past a limit of size."""

    code = StatusCode.RESOURCE_EXHAUSTED


class OverloadedError(Error):
    """The daemon, or the caller's share of it, is full for now."""

    code = StatusCode.RESOURCE_EXHAUSTED
    retryable = True
    retry_after = 0.0
    """How many seconds the daemon asks the caller to wait."""


class UnavailableError(Error):
    """The daemon cannot be reached, or went away during the call."""

    code = StatusCode.UNAVAILABLE
    retryable = True


class AbortedError(Error):
    """The call lost a conflict with another, and changed nothing."""

    code = StatusCode.ABORTED
    retryable = True


class DeadlineExceededError(Error):
    """The call took longer than the client's `timeout`."""

    code = StatusCode.DEADLINE_EXCEEDED


class CancelledError(Error):
    """The call was abandoned, so its output is not whole."""

    code = StatusCode.CANCELLED


class UnimplementedError(Error):
    """The daemon lacks the call, and may be an older one."""

    code = StatusCode.UNIMPLEMENTED


class ForkedError(Error):
    """The call needs the daemon, and this process was forked from one that was using gRPC."""

    code = StatusCode.FAILED_PRECONDITION


class GpuError(Error):
    """A GPU of this machine failed, or gave a wrong result, while it opened tensors."""

    code = StatusCode.INTERNAL


class BatchError(Error):
    """Some items of a batch failed. The others' results are here."""

    def __init__(self, results: Sequence[bytes | None], errors: Mapping[int, Error]) -> None:
        super().__init__()
        self.results = results
        """In order, with None for each failed item."""
        self.errors = errors
        """By the item's index."""

    def __str__(self) -> str:
        first = min(self.errors)
        count = f"{len(self.errors)} of {len(self.results)} items failed"
        return f"{count}; item {first}: {self.errors[first]}"

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.results, self.errors)


_BY_NUMBER = {
    kind.code.value[0]: kind
    for kind in Error.__subclasses__()
    if kind not in (OverloadedError, ForkedError, GpuError, BatchError)
}
_NAMES = {code.value[0]: code.name for code in StatusCode}


def error_for(number: int, message: str) -> Error:
    """The exception for a gRPC status code."""
    if number in _BY_NUMBER:
        return _BY_NUMBER[number](message)
    return Error(f"{message} ({_NAMES.get(number, number)})")
