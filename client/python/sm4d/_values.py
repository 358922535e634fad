"""The kinds of bytes that callers may give."""

from typing import TypeAlias

Bytes: TypeAlias = bytes | bytearray | memoryview
Context: TypeAlias = Bytes | str

MIB = 1 << 20
MAX_CONTEXT_BYTES = 64 * 1024

# docs/formats.md defines these.
RECORD_OVERHEAD = 49
HEADER_BYTES = 126
CHUNK_BYTES = 16384
TAG_BYTES = 16
SEALED_CHUNK_BYTES = CHUNK_BYTES + TAG_BYTES


def as_bytes(value: Bytes) -> bytes:
    # bytes(value) would turn a number into that many zeros.
    return value if type(value) is bytes else memoryview(value).tobytes()


def key_name(key: str) -> str:
    if not isinstance(key, str):
        raise TypeError(f"the key must be a name, not {type(key).__name__}")
    return key


def context_bytes(context: Context) -> bytes:
    return context.encode() if isinstance(context, str) else as_bytes(context)
