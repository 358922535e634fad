"""Leased records: values that are sealed and opened in this process, under a salt's subkey."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

from sm4d._batches import errors_of
from sm4d._cipher import HAS_NATIVE, Asking
from sm4d._connection import Connection
from sm4d._errors import Error, InvalidArgumentError, TooLargeError
from sm4d._values import MAX_CONTEXT_BYTES, MIB, RECORD_OVERHEAD
from sm4d.v1 import client_keys_pb2 as pb

if TYPE_CHECKING or HAS_NATIVE:
    import sm4d_native as native

# None for an item that is left to the daemon.
Outcome: TypeAlias = bytes | Error | None
Name = TypeVar("Name", str, bytes)
Reply: TypeAlias = pb.NewRecordLeasesResponse | pb.GetRecordKeysResponse

_LEASED = b"\x05"
_HEAD_BYTES = 21
_KEY_ID = slice(1, 9)
_MOST_IN_A_CALL = 10_000
_MOST_KEPT = 50_000
_SECONDS_BETWEEN_SWEEPS = 1.0

_caches: "weakref.WeakSet[_Cache[str] | _Cache[bytes]]" = weakref.WeakSet()


class _Cache(Generic[Name]):
    """Subkeys by a key's name, or by the head of their records. A thread drops them in time."""

    def __init__(
        self,
        asking: Asking,
        call: Callable[[list[Name]], Reply],
        label_of: Callable[[Name], str | bytes],
    ) -> None:
        self.keys: dict[Name, native.RecordKey] = {}
        self._asking = asking
        self._call: Callable[[list[Name]], Reply] = call
        self._label_of: Callable[[Name], str | bytes] = label_of
        self.start_afresh()
        _caches.add(self)

    def start_afresh(self) -> None:
        """Also after a fork, which may have copied a lock that was held, and no thread."""
        self._lock = threading.Lock()
        self._is_swept = False
        self._start_sweeping()

    def find(self, names: Iterable[Name]) -> "dict[Name, native.RecordKey | Error]":
        """Asks the daemon for those that are lacking. Leaves out those that it declines."""
        found: dict[Name, native.RecordKey | Error] = {}
        lacking = []
        for name in names:
            if (key := self.keys.get(name)) and not key.has_expired():
                found[name] = key
            elif self._asking.is_worthwhile(self._label_of(name)):
                lacking.append(name)
        for start in range(0, len(lacking), _MOST_IN_A_CALL):
            some = lacking[start : start + _MOST_IN_A_CALL]
            with self._asking.of_any_daemon(list(map(self._label_of, some))):
                found |= self._fetch(some)
        return found

    def drop(self, name: Name, key: "native.RecordKey") -> None:
        with self._lock:
            if self.keys.get(name) is key:
                del self.keys[name]

    def clear(self) -> None:
        with self._lock:
            self.keys.clear()

    def _fetch(self, names: list[Name]) -> "dict[Name, native.RecordKey | Error]":
        asked_at = time.monotonic()
        reply = self._call(names)
        spent = time.monotonic() - asked_at + _SECONDS_BETWEEN_SWEEPS
        errors = errors_of(reply.statuses)
        found: dict[Name, native.RecordKey | Error] = {}
        for index, (name, given) in enumerate(zip(names, reply.keys, strict=True)):
            if index in errors:
                found[name] = errors[index]
            elif given.subkey:
                seconds = given.seconds - spent
                key = native.RecordKey(given.head, given.subkey, seconds, given.max_records)
                found[name] = key
                self._keep(name, key)
            else:
                self._asking.note_declined(self._label_of(name))
        return found

    def _keep(self, name: Name, key: "native.RecordKey") -> None:
        with self._lock:
            if len(self.keys) >= _MOST_KEPT:
                self.keys.clear()
            self.keys[name] = key
            self._start_sweeping()

    def _start_sweeping(self) -> None:
        if self.keys and not self._is_swept:
            threading.Thread(target=self._sweep, name="sm4d-leases", daemon=True).start()
            self._is_swept = True

    def _sweep(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_SWEEPS)
            with self._lock:
                for name in [name for name, key in self.keys.items() if key.has_expired()]:
                    del self.keys[name]
                if not self.keys:
                    self._is_swept = False
                    return


def _after_fork() -> None:
    for cache in _caches:
        cache.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _check_sizes(value_bytes: int, context: bytes) -> Error | None:
    if value_bytes > MIB:
        return TooLargeError(
            f"the value has {value_bytes} bytes, and the limit is {MIB}; encrypt it as an object"
        )
    if len(context) > MAX_CONTEXT_BYTES:
        return TooLargeError(
            f"the context has {len(context)} bytes, and the limit is {MAX_CONTEXT_BYTES}"
        )
    return None


def _not_authentic() -> Error:
    return InvalidArgumentError(
        "the record does not open: the context is wrong, or the record was changed"
    )


def _only(outcomes: list[Outcome]) -> bytes | None:
    if isinstance(outcomes[0], Error):
        raise outcomes[0]
    return outcomes[0]


class Leases:
    """Thread-safe. Forked processes go on with the subkeys that they inherit."""

    def __init__(self, connection: Connection, cipher_in: str) -> None:
        asking = Asking(connection, cipher_in)

        def lease(names: list[str]) -> Reply:
            request = pb.NewRecordLeasesRequest(keys=names, automatic=asking.automatic)
            return connection.call(request, pb.NewRecordLeasesResponse, repeatable=True)

        def fetch(heads: list[bytes]) -> Reply:
            request = pb.GetRecordKeysRequest(heads=heads, automatic=asking.automatic)
            return connection.call(request, pb.GetRecordKeysResponse, repeatable=True)

        self._is_off = cipher_in == "daemon"
        self._sealing = _Cache(asking, lease, lambda name: name)
        self._opening = _Cache(asking, fetch, lambda head: head[_KEY_ID])

    def forget(self) -> None:
        self._sealing.clear()
        self._opening.clear()

    def seal(self, key: str, value: bytes, context: bytes) -> bytes | None:
        """None if it is left to the daemon, here and below."""
        lease = self._sealing.keys.get(key)
        fits = len(value) <= MIB and len(context) <= MAX_CONTEXT_BYTES
        if lease and fits and (record := lease.seal(value, context)):
            return record
        return None if self._is_off else _only(self.seal_many([key], [value], [context]))

    def open(self, record: bytes, context: bytes) -> bytes | None:
        key = self._opening.keys.get(record[:_HEAD_BYTES])
        if key and not key.has_expired() and (value := key.open(record, context)) is not None:
            return value
        return None if self._is_off else _only(self.open_many([record], [context]))

    def seal_many(
        self, keys: Sequence[str], values: Sequence[bytes], contexts: Sequence[bytes]
    ) -> list[Outcome]:
        outcomes: list[Outcome] = [None] * len(values)
        left = [] if self._is_off else list(range(len(values)))
        while left and (found := self._sealing.find({keys[i] for i in left})):
            ready, leases = _assign(left, keys, found, values, 0, contexts, outcomes)
            records = native.seal_records(
                leases, [values[i] for i in ready], [contexts[i] for i in ready]
            )
            left = []
            for i, lease, record in zip(ready, leases, records, strict=True):
                outcomes[i] = record
                if record is None:
                    self._sealing.drop(keys[i], lease)
                    left.append(i)
        return outcomes

    def open_many(self, records: Sequence[bytes], contexts: Sequence[bytes]) -> list[Outcome]:
        outcomes: list[Outcome] = [None] * len(records)
        if self._is_off:
            return outcomes
        heads = {
            i: record[:_HEAD_BYTES]
            for i, record in enumerate(records)
            if record[:1] == _LEASED and len(record) >= RECORD_OVERHEAD
        }
        if found := self._opening.find(set(heads.values())):
            ready, keys = _assign(heads, heads, found, records, RECORD_OVERHEAD, contexts, outcomes)
            values = native.open_records(
                keys, [records[i] for i in ready], [contexts[i] for i in ready]
            )
            for i, value in zip(ready, values, strict=True):
                outcomes[i] = _not_authentic() if value is None else value
        return outcomes


def _assign(
    indexes: Iterable[int],
    names: Sequence[Name] | dict[int, Name],
    found: "dict[Name, native.RecordKey | Error]",
    inputs: Sequence[bytes],
    overhead: int,
    contexts: Sequence[bytes],
    outcomes: list[Outcome],
) -> "tuple[list[int], list[native.RecordKey]]":
    """The items that can be done here, and their keys. Sets the outcomes of those that fail."""
    ready, keys = [], []
    for i in indexes:
        key = found.get(names[i])
        if key is None or isinstance(key, Error):
            outcomes[i] = key
        elif error := _check_sizes(len(inputs[i]) - overhead, contexts[i]):
            outcomes[i] = error
        else:
            ready.append(i)
            keys.append(key)
    return ready, keys
