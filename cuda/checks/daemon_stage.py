"""Jobs on a real daemon with a GPU. A daemon with none opens all that they write.

daemon_stage.py PROGRAMS BYTES RUNS measure|as-user
"""

import os
import shutil
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from harness import KEY, Daemon, report, scratch_folder

NOBODY = 65534
# No run starts later, so that a slow host still reports within the limit of the stage.
SECONDS_FOR_RUNS = 35
ON_GPU = "--gpu", "require", "--route", "gpu"
WAYS = {"off": ("--gpu", "off"), "": ("--gpu", "require"), "-route-gpu": ON_GPU}


def write_files(folder: Path, size: int) -> None:
    """64 of them, with `size` bytes in all."""
    noise = os.urandom(size // 64 + 64)
    folder.mkdir(parents=True)
    for i in range(64):
        (folder / str(i)).write_bytes(noise[i : i + size // 64])


def run_job(daemon: Daemon, kind: str, source: str, destination: str) -> None:
    key = () if kind == "decrypt" else ("--key", KEY)
    daemon.ctl(
        "--json", "job", "run", kind, f"files:{source}", *key, "--to", f"files:{destination}"
    )


def compare(on_cpu: Daemon, files: Path, sealed: str) -> None:
    run_job(on_cpu, "decrypt", sealed, "opened")
    for path in (files / "plain").iterdir():
        if path.read_bytes() != (files / "opened" / path.name).read_bytes():
            raise RuntimeError(f"{sealed}/{path.name} does not open to its plaintext")
    shutil.rmtree(files / "opened")


def measure(programs: Path, folder: Path, size: int, runs: int) -> None:
    last_start = time.monotonic() + SECONDS_FOR_RUNS
    files = folder / "files"
    write_files(files / "plain", size)
    with ExitStack() as stack:
        daemons = {
            way: stack.enter_context(Daemon(programs, folder, f"state{way}", *flags))
            for way, flags in WAYS.items()
        }
        run_job(daemons["off"], "encrypt", "plain", "old")
        rates, costs = defaultdict(list), defaultdict(list)
        for run in range(runs):
            for way, daemon in daemons.items():
                began, spent = time.monotonic(), daemon.cpu_seconds()
                run_job(daemon, "reencrypt", "old", "new")
                rates[way].append(size / 1e9 / (time.monotonic() - began))
                costs[way].append((daemon.cpu_seconds() - spent) / size * 1e9)
                if run == 0 and way != "off":
                    compare(daemons["off"], files, "new")
                shutil.rmtree(files / "new")
            if time.monotonic() > last_start:
                break
        for way in "", "-route-gpu":
            print(f"daemon/reencrypt{way}: {daemons[way].gpu()}")
            case, beside = f"daemon/reencrypt{way}", "--gpu off"
            report(case, "GB/s", rates[way], rates["off"], beside)
            report(f"{case}-cpu", "CPU s/GB", costs[way], costs["off"], beside)
        if daemons["-route-gpu"].gpu()["bytes"] < size:
            raise RuntimeError("the GPU got less than a third of one job's work")


def work_as_user(programs: Path, folder: Path, size: int) -> None:
    user = NOBODY if os.geteuid() == 0 else None
    write_files(folder / "files/plain", size)
    with (
        Daemon(programs, folder, "on-gpu", *ON_GPU, user=user) as on_gpu,
        Daemon(programs, folder, "on-cpu", *WAYS["off"], user=user) as on_cpu,
    ):
        run_job(on_gpu, "encrypt", "plain", "new")
        compare(on_cpu, folder / "files", "new")
        if on_gpu.gpu()["bytes"] < size:
            raise RuntimeError("the GPU got less than half of the job's work")


def main(programs: str, size: str, runs: str, task: str) -> None:
    with scratch_folder(10 * int(size)) as folder:
        if task == "measure":
            measure(Path(programs), folder, 2 * int(size), int(runs))
        else:
            work_as_user(Path(programs), folder, int(size) // 4)


if __name__ == "__main__":
    main(*sys.argv[1:])
