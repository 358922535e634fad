"""The header of a safetensors file: an 8-byte length, and then so much JSON."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sm4d._errors import InvalidArgumentError, TooLargeError

LENGTH_BYTES = 8
_METADATA = "__metadata__"
# These two bound the memory that parsing takes, and leave room for 300,000 tensors.
_MAX_BYTES = 40_000_000
_MAX_VALUES = 3_000_000
_MAX_DIMENSIONS = 64

BITS = {
    "F4": 4,
    **dict.fromkeys(["F6_E2M3", "F6_E3M2"], 6),
    **dict.fromkeys(["BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"], 8),
    **dict.fromkeys(["F8_E4M3FNUZ", "F8_E5M2FNUZ"], 8),
    **dict.fromkeys(["U16", "I16", "F16", "BF16"], 16),
    **dict.fromkeys(["U32", "I32", "F32"], 32),
    **dict.fromkeys(["U64", "I64", "F64", "C64"], 64),
}


@dataclass(frozen=True)
class Entry:
    dtype: str
    shape: tuple[int, ...]
    # In the whole file.
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape) * BITS[self.dtype] // 8


@dataclass(frozen=True)
class Header:
    # In the order of their offsets.
    entries: dict[str, Entry]
    metadata: dict[str, str] | None


def _bad(cause: str) -> InvalidArgumentError:
    """The header is plaintext, so a cause names a tensor by its number."""
    return InvalidArgumentError(f"the object does not hold a safetensors file: {cause}")


def json_length(start: bytes, file_bytes: int) -> int:
    """`start` has the file's first 9 bytes, or all of a shorter one."""
    length = int.from_bytes(start[:LENGTH_BYTES], "little")
    if start[LENGTH_BYTES:] != b"{" or not 0 < length <= file_bytes - LENGTH_BYTES:
        if start.startswith(b"PK\x03\x04"):
            raise _bad("it holds a zip archive, as torch.save makes; read that with open_object")
        raise _bad("it does not start with a header's length, and a header of that length")
    _check_limit(length, _MAX_BYTES, "bytes")
    return length


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise TooLargeError(f"a safetensors header may have {limit} {unit}, not {count}")


def _check_values(text: bytes | bytearray) -> None:
    _check_limit(sum(map(text.count, [b",", b"[", b"{"])), _MAX_VALUES, "commas and brackets")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise _bad("its header has one name twice")
    return fields


def _are_sizes(values: object) -> bool:
    return isinstance(values, list) and all(type(n) is int and 0 <= n < 2**63 for n in values)


def _is_metadata(metadata: object) -> bool:
    return isinstance(metadata, Mapping) and all(
        isinstance(text, str) for pair in metadata.items() for text in pair
    )


def _parse_entry(fields: object, number: int, data_start: int) -> Entry:
    tensor = f"tensor {number} of its header"
    if not isinstance(fields, dict):
        raise _bad(f"{tensor} is not a JSON object")
    dtype, shape, offsets = map(fields.get, ["dtype", "shape", "data_offsets"])
    if not isinstance(dtype, str) or dtype not in BITS:
        raise _bad(f"{tensor} has no dtype that is known here")
    if shape is None or not _are_sizes(shape) or len(shape) > _MAX_DIMENSIONS:
        raise _bad(f"{tensor} needs a shape of at most {_MAX_DIMENSIONS} whole numbers")
    if offsets is None or not _are_sizes(offsets) or len(offsets) != 2:
        raise _bad(f"{tensor} needs two whole numbers as its data_offsets")
    if math.prod(filter(None, shape)) * BITS[dtype] >= 2**63:
        raise _bad(f"{tensor} has a shape that is too large")
    if math.prod(shape) * BITS[dtype] != 8 * (offsets[1] - offsets[0]):
        raise _bad(f"{tensor} has data_offsets that do not fit its shape and dtype")
    return Entry(dtype, tuple(shape), data_start + offsets[0])


def parse(text: bytearray, file_bytes: int) -> Header:
    _check_values(text)
    try:
        fields = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        fields = None
    # Raised here, so that it does not carry the other exception's copy of the text.
    if not isinstance(fields, dict):
        raise _bad("its header is not a JSON object in UTF-8")
    metadata = fields.pop(_METADATA, None)
    if metadata is not None and not _is_metadata(metadata):
        raise _bad("its metadata is not all text")

    end = LENGTH_BYTES + len(text)
    entries = [(name, _parse_entry(fields[name], i, end)) for i, name in enumerate(fields, 1)]
    entries.sort(key=lambda named: (named[1].offset, named[1].size))
    for _, entry in entries:
        if entry.offset != end:
            raise _bad("its tensors overlap, or have a gap between them")
        end += entry.size
    if end != file_bytes:
        raise _bad(f"its header calls for {end} bytes, and it has {file_bytes}")
    return Header(dict(entries), metadata)


def serialize(entries: Mapping[str, Entry], metadata: Mapping[str, str] | None) -> bytes:
    """All that comes before the tensors, which follow in the order given."""
    if metadata is not None and not _is_metadata(metadata):
        raise TypeError("metadata must map text to text")
    fields: dict[str, object] = {} if metadata is None else {_METADATA: dict(metadata)}
    end = 0
    for name, entry in entries.items():
        if not isinstance(name, str) or name == _METADATA:
            raise ValueError(f"a tensor's name must be text, and not {_METADATA}")
        offsets = end, end + entry.size
        fields[name] = {"dtype": entry.dtype, "shape": entry.shape, "data_offsets": offsets}
        end += entry.size
    text = json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    _check_limit(len(text), _MAX_BYTES, "bytes")
    _check_values(text)
    return len(text).to_bytes(LENGTH_BYTES, "little") + text
