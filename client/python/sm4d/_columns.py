"""The values of a database column: FF1 text, MACs and search terms."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from sm4d._batches import Contexts, byte_strings, check_count, column, run_batch
from sm4d._connection import Connection
from sm4d._errors import BatchError, FailedPreconditionError, TooLargeError
from sm4d._values import MAX_CONTEXT_BYTES, MIB, RECORD_OVERHEAD, Bytes, Context, context_bytes
from sm4d.v1 import keys_pb2
from sm4d.v1 import values_pb2 as pb
from sm4d.v1.records_pb2 import Column, ItemStatuses

Result = TypeVar("Result")


def search_terms(
    connection: Connection, key: pb.ValueKey, purpose: str, value: Context, context: Context
) -> list[bytes]:
    every_version = pb.ValueKey()
    every_version.CopyFrom(key)
    every_version.ClearField("version")
    request = pb.GetSearchTermsRequest(
        key=every_version, value=context_bytes(value), context=context_bytes(context)
    )
    reply = connection.call(request, pb.GetSearchTermsResponse, repeatable=True)
    _check_purpose(key, reply.purpose, purpose)
    return list(reply.terms)


def _check_purpose(key: pb.ValueKey, found: "keys_pb2.Purpose", wanted: str) -> None:
    if keys_pb2.Purpose.Name(found) != "PURPOSE_" + wanted.upper().replace("-", "_"):
        raise FailedPreconditionError(
            f"this call needs a key of purpose {wanted}, not {key.name!r}"
        )


def _too_large(_index: int) -> bytes:
    raise TooLargeError(f"the value is too large: the limit is {MIB} bytes, and less for FF1")


def _listed(values: Iterable[Context]) -> list[bytes]:
    if isinstance(values, Context):
        raise TypeError("a batch takes a list of values, not one")
    return byte_strings(values, context_bytes)


def _alone(batch: Callable[[], list[Result]]) -> Result:
    try:
        return batch()[0]
    except BatchError as failure:
        raise failure.errors[0] from None


class Ff1:
    """Encrypts text to text of the same length and alphabet. `Client.ff1` makes it.

    A wrong version, context or format goes unnoticed, and decrypts to another value. The results
    in a BatchError are UTF-8.
    """

    def __init__(self, connection: Connection, key: pb.ValueKey) -> None:
        self._connection = connection
        self._key = key

    def encrypt(self, value: str, *, context: Context = b"") -> str:
        return _alone(lambda: self.encrypt_batch([value], context=context))

    def decrypt(self, value: str, *, context: Context = b"") -> str:
        return _alone(lambda: self.decrypt_batch([value], context=context))

    def encrypt_batch(
        self, values: Iterable[str], *, context: Context | Iterable[Context] = b""
    ) -> list[str]:
        return self._run(pb.EncryptValuesRequest, pb.EncryptValuesResponse, values, context)

    def decrypt_batch(
        self, values: Iterable[str], *, context: Context | Iterable[Context] = b""
    ) -> list[str]:
        return self._run(pb.DecryptValuesRequest, pb.DecryptValuesResponse, values, context)

    def search_terms(self, value: str, *, context: Context = b"") -> list[str]:
        """What it encrypts to under each enabled version, the newest first."""
        terms = search_terms(self._connection, self._key, "ff1", value, context)
        return [term.decode() for term in terms]

    def _run(
        self,
        request: type[pb.EncryptValuesRequest] | type[pb.DecryptValuesRequest],
        response: type[pb.EncryptValuesResponse] | type[pb.DecryptValuesResponse],
        values: Iterable[str],
        context: Context | Iterable[Context],
    ) -> list[str]:
        items = _listed(values)
        contexts = Contexts("contexts", context, len(items), MAX_CONTEXT_BYTES)

        def send(span: slice) -> tuple[Column, ItemStatuses]:
            asked = request(
                key=self._key, values=column(items[span]), contexts=contexts.column(span)
            )
            reply = self._connection.call(asked, response, repeatable=True)
            _check_purpose(self._key, reply.purpose, "ff1")
            return reply.outputs, reply.statuses

        times = 1 + len(self._key.alphabet.encode()) // 256
        weights = [
            (len(v) + RECORD_OVERHEAD) * times + len(contexts[i]) for i, v in enumerate(items)
        ]
        return [output.decode() for output in run_batch(weights, send, _too_large)]


class Hmac:
    """Makes MACs and blind indexes. `Client.hmac` makes it. Text stands for its UTF-8 bytes."""

    def __init__(self, connection: Connection, key: pb.ValueKey) -> None:
        self._connection = connection
        self._key = key

    def mac(self, value: Context) -> bytes:
        return _alone(lambda: self.mac_batch([value]))

    def verify(self, value: Context, mac: Bytes) -> bool:
        return _alone(lambda: self.verify_batch([value], [mac]))

    def mac_batch(self, values: Iterable[Context]) -> list[bytes]:
        items = _listed(values)

        def send(span: slice) -> tuple[Column, ItemStatuses]:
            request = pb.MacValuesRequest(key=self._key, values=column(items[span]))
            reply = self._connection.call(request, pb.MacValuesResponse, repeatable=True)
            return reply.outputs, reply.statuses

        return run_batch([len(item) + RECORD_OVERHEAD for item in items], send, _too_large)

    def verify_batch(self, values: Iterable[Context], macs: Iterable[Bytes]) -> list[bool]:
        """In a BatchError, the result of a MAC that does not match is empty."""
        items, given = _listed(values), _listed(macs)
        check_count("MACs", given, len(items))

        def send(span: slice) -> tuple[Column, ItemStatuses]:
            request = pb.VerifyMacsRequest(
                key=self._key, values=column(items[span]), macs=column(given[span])
            )
            reply = self._connection.call(request, pb.VerifyMacsResponse, repeatable=True)
            return column([b"\1" * match for match in reply.matches]), reply.statuses

        weights = [len(a) + len(b) + RECORD_OVERHEAD for a, b in zip(items, given, strict=True)]
        return list(map(bool, run_batch(weights, send, _too_large)))

    def search_terms(self, value: Context) -> list[bytes]:
        """Its MAC under each enabled version, the newest first."""
        return search_terms(self._connection, self._key, "hmac-sm3", value, b"")
