"""The test's side of odd_host.c."""

import os
from pathlib import Path

from programs import run

DAY = 86400


def environment(folder, **oddities):
    library = folder / "odd_host.so"
    source = Path(__file__).with_name("odd_host.c")
    built = run("gcc", "-Wall", "-shared", "-fPIC", "-o", library, source)
    assert built.returncode == 0, built.stderr
    # AddressSanitizer would insist on being loaded first.
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {**os.environ, "LD_PRELOAD": str(library), "ASAN_OPTIONS": sanitizer, **oddities}


class Clock:
    """The wall clock of the programs that are started with `environment`.

    The kernel's stays right. So a wait that is timed by a clock which is ahead hangs, as it would
    if a real clock were set back during it.
    """

    def __init__(self, folder):
        self.file = folder / "clock"
        self.file.touch()
        self.set(days=0)
        self.environment = environment(folder, HOST_CLOCK=str(self.file))

    def set(self, days):
        """That far from the right time."""
        os.truncate(self.file, (1 << 31) + days * DAY)
