"""A seekable view of an object's plaintext, which fetches only the chunks that are read."""

import contextlib
import io
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sm4d._cipher import ObjectKeys, reporting_damage
from sm4d._errors import DataLossError
from sm4d._files import PathName, Seekable, Source
from sm4d._values import CHUNK_BYTES, HEADER_BYTES, SEALED_CHUNK_BYTES, TAG_BYTES
from sm4d.v1.storage_pb2 import DecryptRangeRequest, DecryptRangeResponse

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_CHUNKS_A_CALL = 64


class StoredObject:
    """Opens any part of an object. If it has both `key` and `descriptor`, threads may share it."""

    def __init__(self, keys: ObjectKeys, source: Source[Seekable], context: bytes) -> None:
        """Checks the header and the context. It closes `source`, also if that fails."""
        self._connection = keys.connection
        self._source = source
        self._context = context
        try:
            source.file.seek(0, os.SEEK_END)
            self.object_bytes = source.file.tell()
            self._header = source.read_at(0, HEADER_BYTES)
            self.key = keys.for_existing(self._header, context)
            if self.key is None:
                self._decrypt(0, b"", is_last=False)
        except BaseException:
            source.close()
            raise
        self.last_chunk, self._last_chunk_bytes = divmod(
            self.object_bytes - HEADER_BYTES, SEALED_CHUNK_BYTES
        )

    def close(self) -> None:
        self.key = None
        self._source.close()

    @property
    def descriptor(self) -> int | None:
        """Of its own file, if that can be read on other threads."""
        return self._source.descriptor()

    def unproven_size(self) -> int:
        """Only opening the last chunk proves it."""
        if self._last_chunk_bytes < TAG_BYTES:
            raise DataLossError("the object was truncated or extended: it has no last chunk")
        return self.last_chunk * CHUNK_BYTES + self._last_chunk_bytes - TAG_BYTES

    def is_fast(self) -> bool:
        """Whether `read_into` and `read_to_end` use all cores, and copy nothing."""
        is_whole = self._last_chunk_bytes >= TAG_BYTES
        return is_whole and self.key is not None and self.descriptor is not None

    def open_chunks(self, first: int, count: int) -> bytes:
        """Whole chunks, or the last one alone."""
        is_last = first == self.last_chunk
        if is_last:
            self.unproven_size()
        size = self._last_chunk_bytes if is_last else count * SEALED_CHUNK_BYTES
        sealed = self._source.read_at(HEADER_BYTES + first * SEALED_CHUNK_BYTES, size)
        if len(sealed) != size:
            raise DataLossError("the object was truncated while it was open")
        return self._decrypt(first, sealed, is_last)

    def read_into(self, ranges: Sequence[tuple[int, memoryview]]) -> None:
        """Fills each buffer from its offset. They lie within the plaintext."""
        if self.key is not None and (descriptor := self.descriptor) is not None:
            with reporting_damage():
                self.key.read_into(descriptor, self.object_bytes, ranges)
            return
        held_from, held = 0, memoryview(b"")
        for offset, rest in ranges:
            while rest:
                if not held_from <= offset < held_from + len(held):
                    first = offset // CHUNK_BYTES
                    end = min(-(-(offset + len(rest)) // CHUNK_BYTES), self.last_chunk)
                    held_from = first * CHUNK_BYTES
                    held = memoryview(self.open_chunks(first, min(end - first, _CHUNKS_A_CALL)))
                part = held[offset - held_from :][: len(rest)]
                rest[: len(part)] = part
                offset, rest = offset + len(part), rest[len(part) :]

    def read_to_end(self, offset: int) -> bytes:
        if self.key is not None and (descriptor := self.descriptor) is not None:
            with reporting_damage():
                return self.key.read_to_end(descriptor, self.object_bytes, offset)
        first = min(offset // CHUNK_BYTES, self.last_chunk)
        parts = [
            self.open_chunks(at, min(_CHUNKS_A_CALL, self.last_chunk - at))
            for at in range(first, self.last_chunk, _CHUNKS_A_CALL)
        ]
        parts.append(self.open_chunks(self.last_chunk, 1))
        parts[0] = parts[0][offset - first * CHUNK_BYTES :]
        return b"".join(parts)

    def _decrypt(self, first_chunk: int, sealed: bytes, is_last: bool) -> bytes:
        if self.key is not None:
            with reporting_damage():
                return self.key.open(first_chunk, sealed, is_last)
        request = DecryptRangeRequest(
            data=sealed, header=self._header, context=self._context, first_chunk=first_chunk
        )
        return self._connection.call(request, DecryptRangeResponse, repeatable=True).data


def open_object(keys: ObjectKeys, source: PathName | Seekable, context: bytes) -> io.BufferedReader:
    return _RetryableFile(_RangeReader(StoredObject(keys, Source(source), context)), CHUNK_BYTES)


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

    def __init__(self, stored: StoredObject) -> None:
        self._stored = stored
        self._position = 0
        self._held_from = 0
        self._held = b""
        self._last_plaintext: bytes | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_END:
            offset += self._stored.last_chunk * CHUNK_BYTES + len(self._open_last_chunk())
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
        stored, start = self._stored, self._position
        first = min(start // CHUNK_BYTES, stored.last_chunk)
        # Chunks that are wanted whole, or else the one that the read starts in: the buffer above
        # asks for more than its reader needs.
        end = min(max(first + 1, (start + len(view)) // CHUNK_BYTES), stored.last_chunk)
        if end > first + 1 and stored.is_fast():
            size = end * CHUNK_BYTES - start
            stored.read_into([(start, view[:size])])
        else:
            if not 0 <= start - self._held_from < len(self._held):
                count = min(end - first, _CHUNKS_A_CALL)
                self._held = stored.open_chunks(first, count) if count else self._open_last_chunk()
                self._held_from = first * CHUNK_BYTES
            part = memoryview(self._held)[start - self._held_from :][: len(view)]
            size = len(part)
            view[:size] = part
        self._position += size
        return size

    def readall(self) -> bytes:
        rest = self._stored.read_to_end(self._position)
        self._position += len(rest)
        return rest

    def close(self) -> None:
        self._stored.close()
        super().close()

    def _open_last_chunk(self) -> bytes:
        if self._last_plaintext is None:
            self._last_plaintext = self._stored.open_chunks(self._stored.last_chunk, 1)
        return self._last_plaintext
