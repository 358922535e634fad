"""The standard modes, for exchanging data with other SM4 tools."""

import io
from collections.abc import Iterable
from typing import Literal, TypeAlias, cast, get_args

from sm4d._batches import Contexts, byte_strings, check_count, column, run_batch
from sm4d._connection import Connection
from sm4d._duplex import Duplex
from sm4d._errors import BatchError
from sm4d._files import PathName, Readable
from sm4d._streams import open_reader
from sm4d._values import MIB, Bytes, as_bytes
from sm4d.v1 import raw_pb2 as pb
from sm4d.v1.records_pb2 import Column, ItemStatuses

Padding: TypeAlias = Literal["pkcs7", "none", "zero"]
Encoding: TypeAlias = Literal["binary", "hex", "base64", "wrapped-hex", "wrapped-base64"]

_TAG_BYTES = 16


def enumerator(name: str, given: str | None, choices: object) -> str:
    """The protocol's word for one of a Literal's choices, or for None."""
    if given is not None and given not in get_args(choices):
        raise ValueError(f"the {name} must be one of {', '.join(get_args(choices))}, not {given!r}")
    return f"{name}_{given or 'unspecified'}".upper().replace("-", "_")


class RawCipher:
    """One version of a key, in the mode that its purpose names. `Client.raw` makes it.

    Never use an IV twice under one key: with `iv_prefix`, leave it out and the daemon picks it.
    `aad` is GCM's or CCM's associated data. `offset` is for CTR: how many bytes of a longer message
    come before this part. A message in hex or Base64 may be given as a str.
    """

    def __init__(
        self,
        connection: Connection,
        key: str,
        version: int | None,
        padding: Padding | None,
        encoding: Encoding | None,
        iv_prefix: bool | int,
        tag_length: int | None,
    ) -> None:
        self._connection = connection
        self._key = pb.RawKey(name=key, version=version)
        self._padding = enumerator("padding", padding, Padding)
        self._is_text = encoding not in (None, "binary")
        self._format = pb.RawFormat(
            encoding=enumerator("encoding", encoding, Encoding),
            tag_length=tag_length,
            iv_prefix=bool(iv_prefix),
            iv_length=0 if iv_prefix is True else int(iv_prefix),
        )

    def encrypt(
        self, plaintext: Bytes, *, iv: Bytes = b"", aad: Bytes = b"", offset: int = 0
    ) -> bytes:
        return self._one(True, plaintext, iv, aad, offset)

    def decrypt(
        self, data: Bytes | str, *, iv: Bytes = b"", aad: Bytes = b"", offset: int = 0
    ) -> bytes:
        return self._one(False, data, iv, aad, offset)

    def encrypt_batch(
        self,
        plaintexts: Iterable[Bytes],
        *,
        ivs: Iterable[Bytes] | None = None,
        aad: Bytes | Iterable[Bytes] = b"",
    ) -> list[bytes]:
        """Splits and fails as `Client.encrypt_batch` does."""
        return self._batch(True, plaintexts, ivs, aad)

    def decrypt_batch(
        self,
        messages: Iterable[Bytes | str],
        *,
        ivs: Iterable[Bytes] | None = None,
        aad: Bytes | Iterable[Bytes] = b"",
    ) -> list[bytes]:
        return self._batch(False, messages, ivs, aad)

    def encrypting_reader(
        self, source: PathName | Readable, *, iv: Bytes = b"", aad: Bytes = b"", offset: int = 0
    ) -> io.BufferedReader:
        return open_reader(self._stream(True, iv, aad, offset), source)

    def decrypting_reader(
        self, source: PathName | Readable, *, iv: Bytes = b"", aad: Bytes = b"", offset: int = 0
    ) -> io.BufferedReader:
        return open_reader(self._stream(False, iv, aad, offset), source)

    def _one(self, encrypt: bool, data: Bytes | str, iv: Bytes, aad: Bytes, offset: int) -> bytes:
        try:
            return self._batch(encrypt, [data], [iv], [aad], offset)[0]
        except BatchError as failure:
            raise failure.errors[0] from None

    def _batch(
        self,
        encrypt: bool,
        messages: Iterable[Bytes | str],
        given_ivs: Iterable[Bytes] | None,
        aad: Bytes | Iterable[Bytes],
        offset: int = 0,
    ) -> list[bytes]:
        takes_text = self._is_text and not encrypt
        inputs = byte_strings(
            messages,
            lambda each: (
                each.encode()
                if takes_text and isinstance(each, str)
                else as_bytes(cast(Bytes, each))
            ),
        )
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
                format=self._format,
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
        chosen = max(self._format.iv_length, _TAG_BYTES) if self._format.iv_prefix else 0
        growth = 2 if self._is_text and encrypt else 1
        weights = [growth * (w + (len(iv) or chosen)) for w, iv in zip(weights, ivs, strict=True)]
        return run_batch(weights, send, stream)

    def _stream(self, encrypt: bool, iv: Bytes, aad: Bytes, offset: int) -> Duplex:
        parameters = pb.RawParameters(
            key=self._key,
            iv=as_bytes(iv),
            aad=as_bytes(aad),
            offset=offset,
            padding=self._padding,
            format=self._format,
        )
        if encrypt:
            sealing = pb.EncryptRawStreamRequest(parameters=parameters)
            return Duplex(self._connection, sealing, pb.EncryptRawStreamResponse)
        opening = pb.DecryptRawStreamRequest(parameters=parameters)
        return Duplex(self._connection, opening, pb.DecryptRawStreamResponse)
