"""Keeps the workloads going, each on a thread, and sorts what goes wrong."""

import re
import threading
import time
from collections import Counter

import sm4d
from programs import PATIENCE
from workloads import Refused

# What a caller may be told while things break. Any other error is a wrong answer.
PASSING = (
    Refused,
    sm4d.UnavailableError,
    sm4d.OverloadedError,
    sm4d.AbortedError,
    sm4d.CancelledError,
    sm4d.TooLargeError,  # The code of a full disk too.
)
SHORTEST_REST = 0.02
LONGEST_REST = 2


def rest_after(began, load):
    rest = (time.monotonic() - began) * (1 / load - 1)
    return min(max(rest, SHORTEST_REST), LONGEST_REST)


class Runner(threading.Thread):
    def __init__(self, workload, load, stopping):
        super().__init__(daemon=True)
        self.workload, self._load, self._stopping = workload, load, stopping
        self.begun = self.ended = self.last_done = 0
        self.refusals = Counter()
        self.failure = None

    def run(self):
        try:
            while not self._stopping.is_set():
                began = time.monotonic()
                self._step()
                self._stopping.wait(rest_after(began, self._load))
        except Exception as error:
            self.failure = error

    def _step(self):
        self.begun += 1
        try:
            self.workload.step()
            self.last_done = self.begun
        except PASSING as error:
            text = re.sub(r"\b[0-9a-f]*\d[0-9a-f]*\b", "N", str(error).split(" (")[0])
            self.refusals[f"{self.workload.name}: {text[:150]}"] += 1
        self.ended += 1


class Traffic:
    """Runs for the length of a `with` block. Each workload is busy for `load` of the time."""

    def __init__(self, service, workloads, load):
        self._service = service
        self._stopping = threading.Event()
        self._runners = [Runner(workload, load, self._stopping) for workload in workloads]

    def __enter__(self):
        for runner in self._runners:
            runner.start()
        return self

    def __exit__(self, failure, *_):
        self._stopping.set()
        if failure is None:
            self._wait(lambda runner: not runner.is_alive(), "stop")
            self._raise_failures()

    def refusals(self):
        return sum((runner.refusals for runner in self._runners), Counter())

    def catch_one_at_work(self, chance):
        """One that can be seen writing is chosen more often, and caught at that."""
        visible = [each for each in self._runners if each.workload.is_writing() is not None]
        chosen, pause = chance.choice(self._runners + 3 * visible), chance.random() ** 3
        begun = chosen.begun

        def is_caught():
            if chosen not in visible:
                return chosen.begun > begun
            return chosen.workload.is_writing() or chosen.ended > begun + 1

        self._wait(lambda runner: runner is not chosen or is_caught(), "begin a step")
        time.sleep(pause * (0.01 if chosen in visible else 0.2))

    def wait_for_attempts(self):
        begun = {runner: runner.begun for runner in self._runners}
        self._wait(lambda runner: runner.ended > begun[runner], "get an answer")

    def wait_for_recovery(self):
        begun = {runner: runner.begun for runner in self._runners}
        self._wait(lambda runner: runner.last_done > begun[runner], "recover")

    def _raise_failures(self):
        for runner in self._runners:
            if runner.failure:
                text = f"{runner.workload.name}: {runner.failure!r}"
                raise AssertionError(text) from runner.failure

    def _wait(self, condition, what):
        deadline = time.monotonic() + 2 * PATIENCE
        while late := [runner for runner in self._runners if not condition(runner)]:
            self._service.check_alive()
            self._raise_failures()
            told = list(late[0].refusals)[-3:]
            assert time.monotonic() < deadline, f"{late[0].workload.name} did not {what}: {told}"
            time.sleep(0.005)
