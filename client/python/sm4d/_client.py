"""The way in to every call."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field

from google.protobuf.message import Message

from sm4d import _channel, _ranges, _streams
from sm4d._batches import Contexts, KeyNames, byte_strings, column, run_batch
from sm4d._connection import Connection, Response
from sm4d._duplex import Duplex
from sm4d._files import PathName, Readable, Seekable, Writable
from sm4d._jobs import Jobs
from sm4d._keys import Keys
from sm4d._raw import Padding, RawCipher
from sm4d._streams import Writer
from sm4d._telemetry import Telemetry
from sm4d._values import Bytes, Context, as_bytes, context_bytes
from sm4d.v1 import objects_pb2
from sm4d.v1 import records_pb2 as pb

_RECORD_OVERHEAD = 49
_MAX_CONTEXT_BYTES = 64 * 1024


@dataclass(frozen=True)
class DataKey:
    plaintext: bytes = field(repr=False)
    """To encrypt with, and then to forget."""
    record: bytes
    """To store. `Client.decrypt` gives the plaintext back."""


class Client:
    """A connection to a daemon, made on first use. Threads may share it; processes may not.

    A context is authenticated but not stored, so decrypting needs the same one. Text stands for
    its UTF-8 bytes. Each failure of a call is an `Error`.
    """

    def __init__(
        self,
        address: PathName | None = None,
        *,
        token: str | None = None,
        token_file: PathName | None = None,
        ca_file: PathName | None = None,
        cert_file: PathName | None = None,
        cert_key_file: PathName | None = None,
        timeout: float | None = None,
        retry_for: float = 5,
    ) -> None:
        """`address` is unix:PATH, a path, or HOST:PORT, which always means TLS.

        The address and the files default to $SM4D_SERVER, $SM4D_TOKEN_FILE, $SM4D_CA_FILE,
        $SM4D_CERT_FILE and $SM4D_CERT_KEY_FILE. `timeout` limits each request, but not a stream.
        A request that can safely be repeated is, for up to `retry_for`. Both are in seconds.
        """
        self.address = _channel.resolve_address(address)
        authorization = _channel.Authorization(token, token_file)
        channel = _channel.open_channel(self.address, ca_file, cert_file, cert_key_file)
        self._connection = Connection(self.address, channel, authorization, timeout, retry_for)
        self.keys = Keys(self._connection)
        self.jobs = Jobs(self._connection)

    def close(self) -> None:
        """Cancels the calls and streams that are in progress."""
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def encrypt(self, key: str, value: Bytes, *, context: Context = b"") -> bytes:
        """Seals up to 1 MiB as a record."""
        request = pb.EncryptRecordRequest(
            key=key, plaintext=as_bytes(value), context=context_bytes(context)
        )
        return self.call(request, pb.EncryptRecordResponse, repeatable=True).record

    def decrypt(self, record: Bytes, *, context: Context = b"") -> bytes:
        request = pb.DecryptRecordRequest(record=as_bytes(record), context=context_bytes(context))
        return self.call(request, pb.DecryptRecordResponse, repeatable=True).plaintext

    def rewrap(self, record: Bytes, *, key: str = "", context: Context = b"") -> bytes:
        """Moves a record to the newest version of `key`, or else of its own key."""
        request = pb.RewrapRecordRequest(
            record=as_bytes(record), key=key, context=context_bytes(context)
        )
        return self.call(request, pb.RewrapRecordResponse, repeatable=True).record

    def encrypt_batch(
        self,
        key: str | Iterable[str],
        values: Iterable[Bytes],
        *,
        context: Context | Iterable[Context] = b"",
    ) -> list[bytes]:
        """Takes any number of values, with one key and context for all, or one for each.

        If some fail, the others are still done, and BatchError holds every outcome.
        """
        items = byte_strings(values)
        keys = KeyNames(key, len(items))
        contexts = Contexts("contexts", context, len(items), _MAX_CONTEXT_BYTES)

        def send(span: slice) -> tuple[pb.Column, pb.ItemStatuses]:
            names, indexes = keys.table(span)
            request = pb.EncryptRecordsRequest(
                keys=names,
                key_indexes=indexes,
                plaintexts=column(items[span]),
                contexts=contexts.column(span),
            )
            reply = self.call(request, pb.EncryptRecordsResponse, repeatable=True)
            return reply.records, reply.statuses

        return run_batch(
            contexts.weights(items, _RECORD_OVERHEAD),
            send,
            lambda i: self.encrypt(keys[i], items[i], context=contexts[i]),
        )

    def decrypt_batch(
        self, records: Iterable[Bytes], *, context: Context | Iterable[Context] = b""
    ) -> list[bytes]:
        items = byte_strings(records)
        contexts = Contexts("contexts", context, len(items), _MAX_CONTEXT_BYTES)

        def send(span: slice) -> tuple[pb.Column, pb.ItemStatuses]:
            request = pb.DecryptRecordsRequest(
                records=column(items[span]), contexts=contexts.column(span)
            )
            reply = self.call(request, pb.DecryptRecordsResponse, repeatable=True)
            return reply.plaintexts, reply.statuses

        return run_batch(
            contexts.weights(items, 0), send, lambda i: self.decrypt(items[i], context=contexts[i])
        )

    def rewrap_batch(
        self,
        records: Iterable[Bytes],
        *,
        key: str | Iterable[str] = "",
        context: Context | Iterable[Context] = b"",
    ) -> list[bytes]:
        items = byte_strings(records)
        keys = KeyNames(key, len(items))
        contexts = Contexts("contexts", context, len(items), _MAX_CONTEXT_BYTES)

        def send(span: slice) -> tuple[pb.Column, pb.ItemStatuses]:
            names, indexes = keys.table(span)
            request = pb.RewrapRecordsRequest(
                records=column(items[span]),
                contexts=contexts.column(span),
                keys=names,
                key_indexes=indexes,
            )
            reply = self.call(request, pb.RewrapRecordsResponse, repeatable=True)
            return reply.records, reply.statuses

        return run_batch(
            contexts.weights(items, 0),
            send,
            lambda i: self.rewrap(items[i], key=keys[i], context=contexts[i]),
        )

    def data_key(self, key: str, *, size: int = 16, context: Context = b"") -> DataKey:
        """Makes a random key of 16, 24, 32 or 64 bytes, and seals it under `key`."""
        reply = self._generate_data_key(key, size, context, without_plaintext=False)
        return DataKey(reply.plaintexts.data, reply.records.data)

    def wrapped_data_key(self, key: str, *, size: int = 16, context: Context = b"") -> bytes:
        """As `data_key`, but gives only the record."""
        return self._generate_data_key(key, size, context, without_plaintext=True).records.data

    def encrypt_object(
        self,
        key: str,
        source: PathName | Readable,
        target: PathName | Writable,
        *,
        context: Context = b"",
    ) -> None:
        """Encrypts any amount. A target path appears whole or not at all."""
        _streams.copy(self._encrypting(key, context), source, target)

    def decrypt_object(
        self, source: PathName | Readable, target: PathName | Writable, *, context: Context = b""
    ) -> None:
        _streams.copy(self._decrypting(context), source, target)

    def encrypting_writer(
        self, key: str, target: PathName | Writable, *, context: Context = b""
    ) -> Writer:
        """Write plaintext to it, and `target` gets the object."""
        return Writer(self._encrypting(key, context), target)

    def decrypting_writer(self, target: PathName | Writable, *, context: Context = b"") -> Writer:
        """Write an object to it, and `target` gets the plaintext."""
        return Writer(self._decrypting(context), target)

    def encrypting_reader(
        self, key: str, source: PathName | Readable, *, context: Context = b""
    ) -> io.BufferedReader:
        """Reads as the object of the plaintext in `source`."""
        return _streams.open_reader(self._encrypting(key, context), source)

    def decrypting_reader(
        self, source: PathName | Readable, *, context: Context = b""
    ) -> io.BufferedReader:
        """Reads as the plaintext of the object in `source`. A cut object raises, never ends."""
        return _streams.open_reader(self._decrypting(context), source)

    def open_object(
        self, source: PathName | Seekable, *, context: Context = b""
    ) -> io.BufferedReader:
        """A seekable file of the plaintext, which takes from `source` only the chunks it needs."""
        return _ranges.open_object(self._connection, source, context_bytes(context))

    def raw(
        self, key: str, *, version: int | None = None, padding: Padding | None = None
    ) -> RawCipher:
        """A key with several versions needs `version`. CBC and ECB default to "pkcs7"."""
        return RawCipher(self._connection, key, version, padding)

    def telemetry(
        self, cursor: int = 0, *, devices: Iterable[int] | None = None, follow: bool = False
    ) -> Telemetry:
        """Cursor 0 is the oldest frame kept. With `follow` it waits for more, and never ends."""
        return Telemetry(self._connection, cursor, devices, follow)

    def call(
        self, request: Message, response: type[Response], *, repeatable: bool = False
    ) -> Response:
        """Makes any call that is not a stream, with the messages in `sm4d.v1`."""
        return self._connection.call(request, response, repeatable=repeatable)

    def _generate_data_key(
        self, key: str, size: int, context: Context, *, without_plaintext: bool
    ) -> pb.GenerateDataKeysResponse:
        request = pb.GenerateDataKeysRequest(
            key=key,
            size_bytes=size,
            context=context_bytes(context),
            without_plaintext=without_plaintext,
        )
        return self.call(request, pb.GenerateDataKeysResponse, repeatable=True)

    def _encrypting(self, key: str, context: Context) -> Duplex:
        opening = objects_pb2.EncryptObjectRequest(key=key, context=context_bytes(context))
        return Duplex(self._connection, opening, objects_pb2.EncryptObjectResponse)

    def _decrypting(self, context: Context) -> Duplex:
        opening = objects_pb2.DecryptObjectRequest(context=context_bytes(context))
        return Duplex(self._connection, opening, objects_pb2.DecryptObjectResponse)
