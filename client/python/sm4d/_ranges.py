"""A seekable view of an object's plaintext, which fetches only the chunks that are read."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sm4d._connection import Connection
from sm4d._errors import DataLossError
from sm4d._files import PathName, Seekable, Source
from sm4d.v1.storage_pb2 import DecryptRangeRequest, DecryptRangeResponse

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_HEADER_BYTES = 126
_CHUNK_BYTES = 16384
_TAG_BYTES = 16
_SEALED_CHUNK_BYTES = _CHUNK_BYTES + _TAG_BYTES
_CHUNKS_A_CALL = 64


def open_object(
    connection: Connection, source: PathName | Seekable, context: bytes
) -> io.BufferedReader:
    reader = _RangeReader(connection, Source(source), context)
    try:
        reader.check_header()
    except BaseException:
        reader.close()
        raise
    return _RetryableFile(reader, _CHUNK_BYTES)


class _RetryableFile(io.BufferedReader):
    """A read that fails part of the way leaves the position where it was."""

    def read(self, size: int | None = -1, /) -> bytes:
        with self._undone_on_error():
            return super().read(size)

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        with self._undone_on_error():
            return super().readinto(buffer)

    def readline(self, size: int | None = -1, /) -> bytes:
        with self._undone_on_error():
            return super().readline(size)

    @contextlib.contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        start = self.tell()
        try:
            yield
        except BaseException:
            self.seek(start)
            raise


class _RangeReader(io.RawIOBase):
    """Tells where the end is only after opening the last chunk, which proves it."""

    def __init__(self, connection: Connection, source: Source[Seekable], context: bytes) -> None:
        self._connection = connection
        self._source = source
        self._context = context
        self._position = 0
        self._held_from = 0
        self._held = b""
        self._last_plaintext: bytes | None = None

    def check_header(self) -> None:
        self._source.file.seek(0, os.SEEK_END)
        body_bytes = self._source.file.tell() - _HEADER_BYTES
        self._last_chunk, self._last_chunk_bytes = divmod(body_bytes, _SEALED_CHUNK_BYTES)
        self._source.file.seek(0, os.SEEK_SET)
        self._header = self._source.read_fully(_HEADER_BYTES)
        self._decrypt(0, b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_END:
            offset += self._last_chunk * _CHUNK_BYTES + len(self._open_last_chunk())
        elif whence == os.SEEK_CUR:
            offset += self._position
        elif whence != os.SEEK_SET:
            raise ValueError(f"{whence} is not SEEK_SET, SEEK_CUR or SEEK_END")
        if offset < 0:
            raise OSError("cannot seek to before the start")
        self._position = offset
        return offset

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        view = memoryview(buffer).cast("B")
        part = self._next_part(len(view))
        view[: len(part)] = part
        return len(part)

    def readall(self) -> bytes:
        start = self._position
        parts = []
        try:
            while part := self._next_part(_CHUNKS_A_CALL * _CHUNK_BYTES):
                parts.append(part)
        except BaseException:
            self._position = start
            raise
        return b"".join(parts)

    def close(self) -> None:
        self._source.close()
        super().close()

    def _next_part(self, size: int) -> memoryview:
        if not 0 <= self._position - self._held_from < len(self._held):
            first = min(self._position // _CHUNK_BYTES, self._last_chunk)
            if first == self._last_chunk:
                self._held = self._open_last_chunk()
            else:
                # Chunks that are wanted whole, or else the one that the read starts in: the
                # buffer above asks for more than its reader needs.
                end = max(first + 1, (self._position + size) // _CHUNK_BYTES)
                count = min(end, self._last_chunk, first + _CHUNKS_A_CALL) - first
                self._held = self._open(first, count * _SEALED_CHUNK_BYTES)
            self._held_from = first * _CHUNK_BYTES
        start = self._position - self._held_from
        part = memoryview(self._held)[start : start + size]
        self._position += len(part)
        return part

    def _open_last_chunk(self) -> bytes:
        if self._last_chunk_bytes < _TAG_BYTES:
            raise DataLossError("the object was truncated or extended: it has no last chunk")
        if self._last_plaintext is None:
            self._last_plaintext = self._open(self._last_chunk, self._last_chunk_bytes)
        return self._last_plaintext

    def _open(self, first_chunk: int, size: int) -> bytes:
        self._source.file.seek(_HEADER_BYTES + first_chunk * _SEALED_CHUNK_BYTES, os.SEEK_SET)
        sealed = self._source.read_fully(size)
        if len(sealed) != size:
            raise DataLossError("the object was truncated while it was open")
        return self._decrypt(first_chunk, sealed)

    def _decrypt(self, first_chunk: int, sealed: bytes) -> bytes:
        request = DecryptRangeRequest(
            data=sealed, header=self._header, context=self._context, first_chunk=first_chunk
        )
        return self._connection.call(request, DecryptRangeResponse, repeatable=True).data
