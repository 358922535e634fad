"""Splits any number of items into calls that fit the daemon's limits."""

import bisect
import copy
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from sm4d._errors import BatchError, Error, TooLargeError, error_for
from sm4d._values import MIB, Context, context_bytes
from sm4d.v1.records_pb2 import Column, ItemStatuses

Given = TypeVar("Given")

_MAX_ITEMS = 65_536
_MAX_BYTES = 3 * MIB
_UNDESCRIBED = "the item failed, as did too many others to describe; send it alone for the cause"


def byte_strings(
    values: Iterable[Given], convert: Callable[[Given], bytes], among: str = ""
) -> list[bytes]:
    strings = []
    for index, value in enumerate(values):
        try:
            strings.append(value if type(value) is bytes else convert(value))
        except TypeError:
            kind = "None" if value is None else f"a {type(value).__name__}"
            raise TypeError(f"item {index} is {kind}{among}, where bytes are needed") from None
    return strings


def only(items: list[Given], indexes: list[int] | None) -> list[Given]:
    return items if indexes is None else [items[index] for index in indexes]


def errors_of(statuses: ItemStatuses) -> dict[int, Error]:
    """By the items' indexes."""
    if not any(statuses.codes):
        return {}
    messages = {error.index: error.message for error in statuses.errors}
    return {
        index: error_for(code, messages.get(index, _UNDESCRIBED))
        for index, code in enumerate(statuses.codes)
        if code != 0
    }


def column(items: Sequence[bytes]) -> Column:
    return Column(data=b"".join(items), lengths=list(map(len, items)))


def check_count(name: str, given: Sequence[object], count: int) -> None:
    if len(given) != count:
        raise ValueError(f"there are {count} items and {len(given)} {name}")


class Contexts:
    """One context for all the items, or one for each."""

    def __init__(self, name: str, given: Context | Iterable[Context], count: int, limit: int):
        self.shared = b""
        self.each: list[bytes] | None = None
        if isinstance(given, Context):
            self.shared = context_bytes(given)
            if len(self.shared) > limit:
                raise TooLargeError(f"{name} may have {limit} bytes, not {len(self.shared)}")
        else:
            self.each = byte_strings(given, context_bytes, f" in {name}")
            check_count(name, self.each, count)

    def __getitem__(self, index: int) -> bytes:
        return self.shared if self.each is None else self.each[index]

    def only(self, indexes: list[int] | None) -> "Contexts":
        some = copy.copy(self)
        some.each = self.each and only(self.each, indexes)
        return some

    def listed(self, count: int) -> list[bytes]:
        return [self.shared] * count if self.each is None else self.each

    def column(self, span: slice) -> Column | None:
        if self.each is not None:
            return column(self.each[span])
        return column([self.shared]) if self.shared else None

    def weights(self, items: Sequence[bytes], overhead: int) -> list[int]:
        """What each item counts towards a call's limit."""
        if self.each is None:
            overhead += len(self.shared)
            return [len(item) + overhead for item in items]
        return [len(a) + len(b) + overhead for a, b in zip(items, self.each, strict=True)]


class KeyNames:
    """One key for all the items, or one for each."""

    def __init__(self, given: str | Iterable[str], count: int) -> None:
        self._given = given if isinstance(given, str) else list(given)
        if not isinstance(self._given, str):
            check_count("keys", self._given, count)
            for index, name in enumerate(self._given):
                if not isinstance(name, str):
                    raise TypeError(f"the key of item {index} is not a name")

    def only(self, indexes: list[int] | None) -> "KeyNames":
        if isinstance(self._given, str) or indexes is None:
            return self
        return KeyNames(only(self._given, indexes), len(indexes))

    def listed(self, count: int) -> list[str]:
        return [self._given] * count if isinstance(self._given, str) else self._given

    def __getitem__(self, index: int) -> str:
        return self._given if isinstance(self._given, str) else self._given[index]

    def table(self, span: slice) -> tuple[list[str], list[int]]:
        """The distinct names, and each item's index into them."""
        if isinstance(self._given, str):
            return [self._given], []
        places: dict[str, int] = {}
        indexes = [places.setdefault(name, len(places)) for name in self._given[span]]
        return list(places), indexes


def run_batch(
    weights: Sequence[int],
    send: Callable[[slice], tuple[Column, ItemStatuses]],
    send_alone: Callable[[int], bytes],
) -> list[bytes]:
    """`send_alone` takes an item that no batch can."""
    results: list[bytes] = []
    errors: dict[int, Error] = {}

    def run(start: int, end: int) -> None:
        try:
            outputs, statuses = send(slice(start, end))
        except TooLargeError:
            # One item is past a limit of its own, or this daemon's limits are lower.
            if end - start == 1:
                run_alone(start)
            else:
                run(start, (start + end) // 2)
                run((start + end) // 2, end)
            return
        if not len(outputs.lengths) == len(statuses.codes) == end - start:
            raise Error(f"the daemon answered {len(outputs.lengths)} of {end - start} items")
        data = outputs.data
        edges = itertools.accumulate(outputs.lengths, initial=0)
        results.extend([data[a:b] for a, b in itertools.pairwise(edges)])
        errors.update({start + index: error for index, error in errors_of(statuses).items()})

    def run_alone(index: int) -> None:
        try:
            results.append(send_alone(index))
        except Error as error:
            if error.retryable:
                raise
            results.append(b"")
            errors[index] = error

    totals = list(itertools.accumulate(weights, initial=0))
    while (start := len(results)) < len(weights):
        end = bisect.bisect_right(totals, totals[start] + _MAX_BYTES) - 1
        if end == start:
            run_alone(start)
        else:
            run(start, min(end, start + _MAX_ITEMS))
    if errors:
        raise BatchError([None if i in errors else item for i, item in enumerate(results)], errors)
    return results


def finish_batch(
    outcomes: list[bytes | Error | None], send: Callable[[list[int] | None], list[bytes]]
) -> list[bytes]:
    """`send` does the items that have no outcome yet: those with these indexes, or all."""
    left = [index for index, outcome in enumerate(outcomes) if outcome is None]
    if len(left) == len(outcomes):
        return send(None)
    if left:
        try:
            sent: Sequence[bytes | Error | None] = send(left)
        except BatchError as failure:
            sent = [failure.errors.get(i, result) for i, result in enumerate(failure.results)]
        for index, outcome in zip(left, sent, strict=True):
            outcomes[index] = outcome
    results = [outcome for outcome in outcomes if type(outcome) is bytes]
    if len(results) == len(outcomes):
        return results
    errors = {i: outcome for i, outcome in enumerate(outcomes) if isinstance(outcome, Error)}
    raise BatchError([outcome if type(outcome) is bytes else None for outcome in outcomes], errors)
