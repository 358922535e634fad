"""Works a daemon while breaking it, then checks that nothing was lost or leaked.

For the first half of the time it kills the daemon, fills its disk and cuts its connections. In the
second half one daemon lives through the other faults, and is measured at rest after each lap.
The seed fixes the data and the order of the faults, but not how threads interleave.
"""

import argparse
import contextlib
import errno
import os
import random
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from leaks import MIB, check_memory, measure_at_rest
from service import Service
from traffic import Traffic, rest_after
from workloads import WORKLOADS, Job

PRIVATE_MOUNTS = "unshare", "--map-root-user", "--mount"
LONGEST_RUN = 6 * 3600


@contextlib.contextmanager
def filled(disk, chance):
    """A little room is sometimes left, so that writes fail part of the way."""
    filler = disk / "filler"
    with filler.open("wb", buffering=0) as file:
        size, step = 0, 64 * MIB
        while step >= 4096:
            try:
                os.posix_fallocate(file.fileno(), size, step)
                size += step
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                step //= 4
        file.truncate(max(size - chance.choice([0, 0, 4096, 65536, MIB]), 0))
    try:
        yield
    finally:
        filler.unlink()


def check_all(service, workloads):
    """Through a daemon that has only the files to go by, and then with none."""
    service.kill()
    service.start()
    for workload in workloads:
        workload.reconnect()
        workload.check_served()
    service.daemon.ctl("audit", "verify")
    service.daemon.stop()
    keys = service.stored_keys()
    for workload in workloads:
        workload.check_files(keys)


class Soak:
    def __init__(self, service, options):
        self.service, self.options = service, options
        self.chance = random.Random(options.seed)
        self.workloads = [
            WORKLOADS[name](service, options.seed, options.duration) for name in options.workloads
        ]
        self.faults, self.refusals = Counter(), Counter()
        self.began = time.monotonic()

    def say(self, text):
        print(f"{time.monotonic() - self.began:6.0f} s  {text}", flush=True)

    def cut(self, _):
        self.service.cut_connections()

    def fill(self, traffic):
        with filled(self.service.disk, self.chance):
            traffic.wait_for_attempts()

    def kill(self, _):
        self._crash()
        self._restart()

    def kill_when_full(self, traffic):
        with filled(self.service.disk, self.chance):
            traffic.wait_for_attempts()
            self._crash()
            try:
                self._restart()
                return
            except AssertionError as ended:
                last_words = str(ended).splitlines()[-1]
                assert re.match("sm4d: .*(is full|No space)", last_words), last_words
                self.refusals[f"start: {last_words}"] += 1
        self._restart()

    def _crash(self):
        self.service.check_alive()
        self.service.kill()
        keys = self.service.stored_keys()
        for workload in self.workloads:
            if isinstance(workload, Job):
                workload.check_files(keys)

    def _restart(self):
        # With the audit log on, a full disk stops every call before it can meet other trouble.
        self.service.start(audit=self.chance.random() < 0.5)

    def lap(self, until, faults):
        """Has each fault at least once. After each, every workload must recover."""
        with Traffic(self.service, self.workloads, self.options.load) as traffic:
            traffic.wait_for_recovery()
            due = self.chance.sample(faults, len(faults))
            while due or time.monotonic() < self.began + until:
                fault = due.pop() if due else self.chance.choice(faults)
                traffic.catch_one_at_work(self.chance)
                self.faults[fault.__name__.replace("_", " ")] += 1
                began = time.monotonic()
                fault(traffic)
                rest = rest_after(began, self.options.load)
                traffic.wait_for_recovery()
                time.sleep(rest)
        self.refusals += traffic.refusals()
        for workload in self.workloads:
            workload.reconnect()

    def run(self):
        half = self.options.duration / 2
        self.lap(half, [self.kill, self.kill, self.kill_when_full, self.fill, self.cut])
        self.say(f"no more kills, after {self.faults.total()} faults")
        self.service.kill()
        self.service.start()
        laps, count = [], min(max(int(half // 20), 3), 12)
        for number in range(1, count + 1):
            self.lap(half + half * number / count, [self.fill, self.cut])
            laps.append(measure_at_rest(self.service, laps))
            memory, descriptors = laps[-1]
            self.say(f"lap {number} of {count}: {memory / MIB:.1f} MiB, {descriptors} descriptors")
        check_all(self.service, self.workloads)
        for text, times in sorted(self.refusals.items()):
            print(f"{times:8}  {text}")
        self.say("faults: " + ", ".join(f"{n} {name}" for name, n in sorted(self.faults.items())))
        self.say("intact: " + ", ".join(f"{each.kept:,} {each.unit}" for each in self.workloads))
        check_memory(laps)


def duration(text):
    match = re.fullmatch(r"(\d+)([smh]?)", text)
    seconds = int(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1) if match else 0
    if not 0 < seconds <= LONGEST_RUN:
        raise argparse.ArgumentTypeError("write one such as 90s or 30m, of at most 6h")
    return seconds


def share(text):
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError("give a number above 0, and at most 1")
    return float(text)


def parse_options():
    parser = argparse.ArgumentParser("./run soak", description=__doc__)
    parser.add_argument("duration", nargs="?", type=duration, default="5m", help="by default 5m")
    parser.add_argument("--seed", type=int, default=secrets.randbits(32), help="by default random")
    parser.add_argument(
        "--load",
        type=share,
        default=0.5,
        help="the share of their time that the workloads and the faults are busy; by default 0.5",
    )
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--in-private-mounts", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    options = parse_options()
    if not options.in_private_mounts:
        if subprocess.run([*PRIVATE_MOUNTS, "true"], check=False).returncode != 0:
            sys.exit("soak: this user may not make a private mount namespace; run it as root")
        os.execvp("unshare", [*PRIVATE_MOUNTS, *sys.orig_argv, "--in-private-mounts"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"soaking for {options.duration} s, with --seed {options.seed}", flush=True)

    folder = Path(tempfile.mkdtemp(prefix="sm4d-soak-"))
    disk = folder / "disk"
    disk.mkdir()
    # Telemetry wants 64 MiB free, and the audit log grows.
    size = 160 * MIB + options.duration * MIB // 8
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "soak", disk], check=True)
    try:
        with contextlib.closing(Service(folder)) as service:
            Soak(service, options).run()
    except Exception:
        traceback.print_exc()
        shutil.copytree(disk, folder / "copy", ignore=shutil.ignore_patterns("*.sock", "*.log"))
        log = (folder / "sm4d.log").read_text().splitlines()
        print("The daemon's log ends:", *log[-15:], sep="\n", file=sys.stderr)
        sys.exit(f"soak: FAILED; the log and a copy of the disk are in {folder}")
    except KeyboardInterrupt:
        status = "soak: interrupted"
    else:
        status = 0
        print("soak: passed")
    subprocess.run(["umount", "--lazy", disk], check=True)
    shutil.rmtree(folder)
    sys.exit(status)


if __name__ == "__main__":
    main()
