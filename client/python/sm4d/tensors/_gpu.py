"""Opens tensors on an NVIDIA GPU, so that only ciphertext crosses the link."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeAlias

from sm4d._cipher import HAS_NATIVE, reporting_damage
from sm4d._errors import GpuError
from sm4d._values import CHUNK_BYTES, MIB

if TYPE_CHECKING or HAS_NATIVE:
    import sm4d_native as native

# An offset in the plaintext, a size, and an address on the device.
Range: TypeAlias = tuple[int, int, int]

_PIECE_BYTES = 4 * MIB
# Each reads a piece, or waits for the device to open one.
_THREADS = min(max(os.cpu_count() or 1, 4), 8)

# Pinning memory takes longer than opening a piece, so readers are kept, for each device.
_idle: "defaultdict[int, list[native.GpuReader]]" = defaultdict(list)
# A device that has failed once gets no more work.
_faults: dict[int, str] = {}


def is_built() -> bool:
    return HAS_NATIVE and hasattr(native, "GpuReader")


def cut_into_pieces(ranges: Iterable[Range]) -> Iterator[list[Range]]:
    """No piece spans a chunk that is not wanted."""
    piece: list[Range] = []
    start = end = 0
    for offset, size, address in sorted(ranges):
        while size > 0:
            follows = offset // CHUNK_BYTES <= (end - 1) // CHUNK_BYTES + 1
            if piece and not (follows and end <= offset < start + _PIECE_BYTES):
                yield piece
                piece = []
            if not piece:
                start = offset - offset % CHUNK_BYTES
            part = min(size, start + _PIECE_BYTES - offset)
            piece.append((offset, part, address))
            offset, size, address = offset + part, size - part, address + part
            end = offset
    if piece:
        yield piece


def read_into(
    key: "native.ChunkKey",
    descriptor: int,
    object_bytes: int,
    ranges: Iterable[Range],
    device: int,
    stream: int,
) -> None:
    """Returns, or raises, only once the device has stopped writing."""

    def open_piece(piece: list[Range]) -> None:
        if device in _faults:
            raise native.GpuError(_faults[device])
        try:
            reader = _idle[device].pop()
        except IndexError:
            reader = native.GpuReader(device, _PIECE_BYTES)
        try:
            reader.read_into(key, descriptor, object_bytes, piece, stream)
        except native.GpuError as fault:
            _faults.setdefault(device, str(fault))
            raise
        _idle[device].append(reader)

    pool = ThreadPoolExecutor(_THREADS, "sm4d")
    try:
        with reporting_damage():
            list(pool.map(open_piece, cut_into_pieces(ranges)))
    except native.GpuError as fault:
        raise GpuError(f"GPU {device} cannot be relied on to open tensors: {fault}") from None
    finally:
        pool.shutdown(cancel_futures=True)
