"""What the stages in Python share: a private daemon, and the printing of a case."""

import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

KEY = "check"


@contextmanager
def scratch_folder(size: int) -> Iterator[Path]:
    """In memory, if there is room."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    has_room = shutil.disk_usage("/dev/shm").free > size
    with tempfile.TemporaryDirectory(dir="/dev/shm" if has_room else None) as folder:
        print(f"note: files were in {'memory' if has_room else 'the temporary folder'}")
        yield Path(folder)


class Daemon:
    """Its store `files` is `folder`, and its key is in `folder`/key."""

    def __init__(
        self, programs: Path, folder: Path, name: str, *flags: str, user: int | None = None
    ) -> None:
        self.programs, self.user = programs, user
        self.address = f"unix:{folder / name}/sm4d.sock"
        settings, key = folder / "sm4d.toml", folder / "key"
        settings.write_text('[stores.files]\npath = "files"\n')
        (folder / "files").mkdir(exist_ok=True)
        if not key.exists():
            key.write_bytes(os.urandom(16))
        if user is not None:
            for path in folder, *folder.rglob("*"):
                os.chown(path, user, user)
        command = [f"{programs}/sm4d", f"--state={folder / name}", f"--config={settings}", *flags]
        self.process = subprocess.Popen(command, stderr=sys.stdout, user=user, group=user)
        while not (folder / name / "sm4d.sock").exists():
            if self.process.poll() is not None:
                raise RuntimeError(f"sm4d {' '.join(flags)} did not start")
            time.sleep(0.05)
        self.ctl("key", "import", KEY, "--purpose", "aead", "--binary-file", key)

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        if self.process.wait() != 0:
            raise RuntimeError(f"sm4d ended with status {self.process.returncode}")

    def ctl(self, *words: str | Path) -> bytes:
        command = self.programs / "sm4ctl", "--server", self.address, *words
        return subprocess.check_output(command, user=self.user, group=self.user)

    def gpu(self) -> dict[str, Any]:
        engine: dict[str, Any] = json.loads(self.ctl("--json", "status"))["engines"][1]
        if "retired" in engine:
            raise RuntimeError(f"the GPU was retired: {engine['retired']}")
        return engine

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def report(
    case: str,
    unit: str,
    ours: list[float],
    theirs: list[float],
    beside: str,
    target: float | None = None,
) -> None:
    """As `sm4bench --json` does. Less is better, unless the unit is a rate."""
    a, b = statistics.median(ours), statistics.median(theirs)
    ratio = (a / b if unit.endswith("/s") else b / a) if a and b else 0
    line = {"case": case, "ours": a, "unit": unit}
    line |= {"baseline": b, "baseline_name": beside, "ratio": ratio}
    if target is not None:
        line |= {"target": target, "met": ratio >= target}
    print(json.dumps(line), flush=True)
