"""Whether gRPC can be used in this process. It survives a fork only while it makes no call."""

import os
from collections.abc import Callable

from sm4d._errors import ForkedError

# One item for each call in progress. Adding and removing need no lock.
_calls: list[None] = []
_is_spoiled = False
# Differs in a child from what it was in the parent.
generation = 0


def begin_call() -> Callable[[], None]:
    """Gives what to call at its end."""
    check_usable()
    _calls.append(None)
    return _calls.pop


def check_usable() -> None:
    if _is_spoiled:
        raise ForkedError(
            "this process cannot reach the daemon, as it was forked during a call or a stream; "
            "fork while none is in progress, or start workers with spawn"
        )


def _after_fork() -> None:
    global _is_spoiled, generation
    _is_spoiled = _is_spoiled or bool(_calls)
    generation += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
