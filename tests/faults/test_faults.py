"""Fails a job at each of its calls in turn."""

import contextlib
import errno
import itertools
import os
import signal

import pytest
import sm4d
from disk import Disk
from programs import PATIENCE
from scenarios import TEXTS, Migrate, Reencrypt, Rewrap
from shim import Answer
from tree import read_tree, write_tree

NEEDS_SPACE = ("create", "mkdir", "write", "setxattr")
DATABASE = "state/jobs.db"


class Fault:
    """Gives `answer` to the call numbered `number` among those with one of `names`, or all."""

    def __init__(self, number, answer, names=None):
        self.left, self.answer, self.names = number, answer, names
        self.call = None

    def __call__(self, call):
        if self.names and call.name not in self.names:
            return None
        self.left -= 1
        if self.left == 0:
            self.call = call
            return self.answer
        return None


class FullDisk(Fault):
    """The write that fills it is cut short, and nothing more finds room."""

    def __init__(self, number):
        super().__init__(number, Answer(error=errno.ENOSPC), NEEDS_SPACE)

    def __call__(self, call):
        if self.call:
            return self.answer if call.name in NEEDS_SPACE else None
        answer = super().__call__(call)
        return Answer(half=True) if answer and call.name == "write" else answer


FAULTS = {
    "io_error": lambda number: Fault(number, Answer(error=errno.EIO)),
    "full_disk": FullDisk,
    "kill": lambda number: Fault(number, Answer(error=errno.EIO, die=True)),
    "torn_write": lambda number: Fault(number, Answer(half=True, die=True), ["write"]),
}


@contextlib.contextmanager
def naming(moment):
    try:
        yield
    except Exception as failure:
        failure.add_note(f"at {moment()}")
        raise


def sweep(rig, make_fault, may_stall=False):
    """Until the job ends before the fault's turn. Returns the names of the calls that it hit."""
    hit = []
    while True:
        rig.reset()
        number = len(hit) + 1
        fault, job = make_fault(number), None
        with naming(lambda: f"call {number}: {fault.call}"):  # noqa: B023
            try:
                job = rig.run(fault, lambda: may_stall and fault.call)  # noqa: B023
            except sm4d.Error:
                assert fault.call
            if fault.call and fault.answer.die:
                assert rig.daemon.process.wait(PATIENCE) == -signal.SIGKILL
            if fault.call and (fault.answer.die or (job and not job.ended)):
                rig.stop()
                rig.start()
            if job and job.state == "done":
                assert len(rig.check_whole(read_tree(rig.store))) == len(TEXTS)
            rig.check_recovery()
        if not fault.call:
            print(f"{len(hit)} faults")
            return hit
        hit.append(fault.call.name)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_store_loses_nothing(rig, fault):
    hit = sweep(rig, FAULTS[fault])
    assert hit.count("write") > len(TEXTS)
    if fault in ("io_error", "kill"):
        assert {"create", "utimens", "fsync", "unlink"} <= set(hit)


@pytest.mark.parametrize("watched", [DATABASE])
@pytest.mark.parametrize(
    ("rig", "fault"),
    [(Migrate, "io_error"), (Rewrap, "full_disk"), (Reencrypt, "torn_write")],
    indirect=["rig"],
)
def test_a_fault_in_the_jobs_database_loses_nothing(rig, fault):
    # A job cannot end while its end cannot be stored, so the daemon is then restarted.
    assert "write" in sweep(rig, FAULTS[fault], may_stall=True)


def cut_power(rig, ignored_syncs=None):
    """Checks all that a cut at any moment of one run could leave, and returns it."""
    with contextlib.closing(Disk(rig.store, ignored_syncs)) as disk:
        assert rig.run(disk.note).state == "done"
        disk.note()
    for tree, call in disk.outcomes.values():
        with naming(lambda: call):  # noqa: B023
            rig.check_whole(tree)
    # The old key may be destroyed as soon as the job is done.
    assert len(rig.check_whole(disk.tree({}))) == len(TEXTS), "finished work is lost"
    return disk.outcomes.values()


def test_a_power_cut_loses_nothing(rig):
    outcomes = cut_power(rig)
    distinct = {}
    for tree, call in outcomes:
        # The next run removes a draft unread, so one stands for all in its folder.
        key = (os.path.dirname(p) if p.endswith(".tmp") else (p, f) for p, f in tree.items())
        distinct.setdefault(frozenset(key), (tree, call))
    assert len(distinct) > 2 * len(TEXTS)
    for tree, call in distinct.values():
        write_tree(rig.store, tree)
        with naming(lambda: call):  # noqa: B023
            rig.check_recovery()
    print(f"{len(outcomes)} outcomes, and {len(distinct)} recoveries")


@pytest.mark.parametrize("ignored_syncs", ["files", "folders"])
def test_a_missing_sync_would_be_noticed(rig, ignored_syncs):
    with pytest.raises(AssertionError, match="is lost|modified"):
        cut_power(rig, ignored_syncs)


class Writer(Fault):
    """Another program, which gives every source new content while the job waits at a call."""

    TEXT = b"newer content"

    def __init__(self, number, rig, replaces):
        super().__init__(number, Answer())
        self.rig, self.replaces = rig, replaces
        self.sources = {name: rig.scenario.seal(self.TEXT) for name in TEXTS}
        self.waiting = list(TEXTS)

    def __call__(self, call):
        super().__call__(call)
        if self.call:
            self.write()

    def write(self):
        for name in list(self.waiting):
            path = self.rig.store / "in" / name
            target = self.rig.folder / "newer" if self.replaces else path
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK
            # A lease makes a writer wait, so this one tries again at the next call.
            with contextlib.suppress(BlockingIOError):
                with open(os.open(target, flags), "wb") as file:
                    file.write(self.sources[name])
                target.replace(path)
                self.waiting.remove(name)


@pytest.mark.parametrize("replaces", [False, True], ids=["overwritten", "replaced"])
def test_a_file_that_is_changed_meanwhile_keeps_the_newer_content(rig, replaces):
    for number in itertools.count(1):
        rig.reset()
        writer = Writer(number, rig, replaces)
        rig.run(writer)
        if not writer.call:
            break
        writer.write()
        tree = read_tree(rig.store)
        for name, source in writer.sources.items():
            assert rig.scenario.holds(name, tree, source, writer.TEXT), (name, writer.call)
        assert [path for path in tree if ".sm4d-" in path] == [], writer.call
    assert number > 3 * len(TEXTS)
