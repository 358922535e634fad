"""The standard modes, for exchanging data with other SM4 tools."""

import io
from collections.abc import Iterable
from typing import Literal, TypeAlias

from sm4d._batches import Contexts, byte_strings, check_count, column, run_batch
from sm4d._connection import Connection
from sm4d._duplex import Duplex
from sm4d._errors import BatchError
from sm4d._files import PathName, Readable
from sm4d._streams import open_reader
from sm4d._values import MIB, Bytes, as_bytes
from sm4d.v1 import raw_pb2 as pb
from sm4d.v1.records_pb2 import Column, ItemStatuses

Padding: TypeAlias = Literal["pkcs7", "none"]

_PADDINGS = {None: pb.PADDING_UNSPECIFIED, "pkcs7": pb.PADDING_PKCS7, "none": pb.PADDING_NONE}
_TAG_BYTES = 16


class RawCipher:
    """One version of a key, in the mode that its purpose names. `Client.raw` makes it.

    Never use an IV twice under a CTR or GCM key. `aad` is GCM's associated data. `offset` is for
    CTR: how many bytes of a longer message come before this part.
    """

    def __init__(
        self, connection: Connection, key: str, version: int | None, padding: Padding | None
    ) -> None:
        if padding not in _PADDINGS:
            raise ValueError(f"the padding is 'pkcs7' or 'none', not {padding!r}")
        self._connection = connection
        self._key = pb.RawKey(name=key, version=version)
        self._padding = _PADDINGS[padding]

    def encrypt(self, plaintext: Bytes, *, iv: Bytes, aad: Bytes = b"", offset: int = 0) -> bytes:
        return self._one(True, plaintext, iv, aad, offset)

    def decrypt(self, data: Bytes, *, iv: Bytes = b"", aad: Bytes = b"", offset: int = 0) -> bytes:
        return self._one(False, data, iv, aad, offset)

    def encrypt_batch(
        self,
        plaintexts: Iterable[Bytes],
        *,
        ivs: Iterable[Bytes],
        aad: Bytes | Iterable[Bytes] = b"",
    ) -> list[bytes]:
        """Splits and fails as `Client.encrypt_batch` does."""
        return self._batch(True, plaintexts, ivs, aad)

    def decrypt_batch(
        self,
        messages: Iterable[Bytes],
        *,
        ivs: Iterable[Bytes] | None = None,
        aad: Bytes | Iterable[Bytes] = b"",
    ) -> list[bytes]:
        return self._batch(False, messages, ivs, aad)

    def encrypting_reader(
        self, source: PathName | Readable, *, iv: Bytes, aad: Bytes = b"", offset: int = 0
    ) -> io.BufferedReader:
        return open_reader(self._stream(True, iv, aad, offset), source)

    def decrypting_reader(
        self, source: PathName | Readable, *, iv: Bytes = b"", aad: Bytes = b"", offset: int = 0
    ) -> io.BufferedReader:
        return open_reader(self._stream(False, iv, aad, offset), source)

    def _one(self, encrypt: bool, data: Bytes, iv: Bytes, aad: Bytes, offset: int) -> bytes:
        try:
            return self._batch(encrypt, [data], [iv], [aad], offset)[0]
        except BatchError as failure:
            raise failure.errors[0] from None

    def _batch(
        self,
        encrypt: bool,
        messages: Iterable[Bytes],
        given_ivs: Iterable[Bytes] | None,
        aad: Bytes | Iterable[Bytes],
        offset: int = 0,
    ) -> list[bytes]:
        inputs = byte_strings(messages, as_bytes)
        ivs = [b""] * len(inputs) if given_ivs is None else byte_strings(given_ivs, as_bytes)
        check_count("IVs", ivs, len(inputs))
        aads = Contexts("associated data", aad, len(inputs), MIB)

        def send(span: slice) -> tuple[Column, ItemStatuses]:
            batch = pb.RawBatch(
                keys=[self._key],
                inputs=column(inputs[span]),
                ivs=column(ivs[span]),
                aads=aads.column(span),
                offsets=[offset] * len(inputs[span]) if offset else None,
                padding=self._padding,
            )
            call = self._connection.call
            reply = (
                call(
                    pb.EncryptRawBatchRequest(batch=batch),
                    pb.EncryptRawBatchResponse,
                    repeatable=True,
                )
                if encrypt
                else call(
                    pb.DecryptRawBatchRequest(batch=batch),
                    pb.DecryptRawBatchResponse,
                    repeatable=True,
                )
            )
            return reply.outputs, reply.statuses

        def stream(index: int) -> bytes:
            duplex = self._stream(encrypt, ivs[index], aads[index], offset)
            with open_reader(duplex, io.BytesIO(inputs[index])) as reader:
                return reader.read()

        weights = aads.weights(inputs, _TAG_BYTES)
        return run_batch([w + len(iv) for w, iv in zip(weights, ivs, strict=True)], send, stream)

    def _stream(self, encrypt: bool, iv: Bytes, aad: Bytes, offset: int) -> Duplex:
        parameters = pb.RawParameters(
            key=self._key, iv=as_bytes(iv), aad=as_bytes(aad), offset=offset, padding=self._padding
        )
        if encrypt:
            sealing = pb.EncryptRawStreamRequest(parameters=parameters)
            return Duplex(self._connection, sealing, pb.EncryptRawStreamResponse)
        opening = pb.DecryptRawStreamRequest(parameters=parameters)
        return Duplex(self._connection, opening, pb.DecryptRawStreamResponse)
