"""What a daemon holds once its callers have gone."""

import time
from typing import NamedTuple

from programs import PATIENCE

MIB = 1 << 20
IDLE_GAUGES = (
    "sm4d_open_streams",
    "sm4d_open_calls",
    "sm4d_open_call_bytes",
    "sm4d_telemetry_tcp_connections",
)
# For those that are opened at their first use, or for a moment.
SPARE_DESCRIPTORS = 4
# The allocator keeps what the busiest moment needed, and a longer run has a busier moment.
SPARE_MEMORY = 32 * MIB


class Holdings(NamedTuple):
    memory: int
    descriptors: int


def measure_at_rest(service, earlier, patience=PATIENCE):
    """Waits for calls to end, and for descriptors to fall to those of the first of `earlier`."""
    deadline = time.monotonic() + patience
    while True:
        now = Holdings(service.memory(), service.descriptors())
        gauges = service.gauges()
        held = [f"{name} is {gauges[name]:.0f}" for name in IDLE_GAUGES if gauges[name]]
        if earlier and now.descriptors > earlier[0].descriptors + SPARE_DESCRIPTORS:
            held.append(f"descriptors rose from {earlier[0].descriptors} to {now.descriptors}")
        if not held:
            return Holdings(service.memory(), min(now.descriptors, service.descriptors()))
        assert time.monotonic() < deadline, f"with no callers, {', and '.join(held)}"
        time.sleep(0.05)


def check_memory(laps):
    """The first third of the laps is for warming up."""
    warm = max(lap.memory for lap in laps[: len(laps) // 3 + 1])
    last = laps[-1].memory
    assert last <= warm + SPARE_MEMORY, f"memory rose from {warm // MIB} to {last // MIB} MiB"
