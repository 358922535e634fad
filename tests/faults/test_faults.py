"""Fails a job at each of its calls in turn."""

import contextlib
import errno
import os
import re
import signal

import pytest
import sm4d
from disk import Disk
from programs import PATIENCE
from scenarios import TEXTS, Migrate, Reencrypt, Rewrap
from shim import Answer
from tree import read_tree, write_tree


class Trace:
    """Names each call by its kind, its path and how many such came before.

    Unlike a plain count, that holds whichever folder the daemon takes first.
    """

    def __init__(self):
        self.points = []

    def __call__(self, call):
        kind = call.name, re.sub(r"\.sm4d-\w+", ".sm4d-*", str(call.path))
        self.points.append((*kind, sum(point[:2] == kind for point in self.points)))


def points_of(rig, names=None):
    trace = Trace()
    assert rig.run(trace).state == "done"
    rig.check_done(read_tree(rig.store))
    return [point for point in trace.points if names is None or point[0] in names]


class Fault(Trace):
    """Gives `answer` at one point."""

    names = None
    answer = Answer()

    def __init__(self, point):
        super().__init__()
        self.point = point
        self.call = None

    def __call__(self, call):
        super().__call__(call)
        if self.points[-1] != self.point:
            return None
        self.call = call
        return self.answer


class InputOutputError(Fault):
    answer = Answer(error=errno.EIO)


class Kill(Fault):
    answer = Answer(error=errno.EIO, die=True)


class TornWrite(Fault):
    names = ("write",)
    answer = Answer(half=True, die=True)


class FullDisk(Fault):
    """The write that fills it is cut short, and nothing more finds room."""

    names = ("create", "mkdir", "write", "setxattr")
    answer = Answer(error=errno.ENOSPC)

    def __call__(self, call):
        if self.call:
            return self.answer if call.name in self.names else None
        answer = super().__call__(call)
        return Answer(half=True) if answer and call.name == "write" else answer


@contextlib.contextmanager
def naming(moment):
    try:
        yield
    except Exception as failure:
        failure.add_note(f"at {moment}")
        raise


def suffer(rig, fault, may_stall):
    rig.reset()
    job = None
    try:
        job = rig.run(fault, lambda: may_stall and fault.call)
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


def sweep(rig, kind, may_stall=False):
    """Returns a Fault for each point of a clean run, after a run with each."""
    faults = [kind(point) for point in points_of(rig, kind.names)]
    for fault in faults:
        with naming(fault.point):
            suffer(rig, fault, may_stall)
    print(f"{len(faults)} points")
    return faults


@pytest.mark.parametrize("kind", [InputOutputError, FullDisk, Kill, TornWrite])
def test_a_fault_in_the_store_loses_nothing(rig, kind):
    faults = sweep(rig, kind)
    assert [fault.point for fault in faults if not fault.call] == []
    hit = [fault.call.name for fault in faults]
    assert hit.count("write") > len(TEXTS)
    assert kind.names or {"create", "utimens", "fsync", "unlink"} <= set(hit)


@pytest.mark.parametrize("watched", ["state/jobs.db"])
@pytest.mark.parametrize(
    ("rig", "kind"),
    [(Migrate, InputOutputError), (Rewrap, FullDisk), (Reencrypt, TornWrite)],
    indirect=["rig"],
)
def test_a_fault_in_the_jobs_database_loses_nothing(rig, kind):
    # A job cannot end while its end cannot be stored, so the daemon is then restarted.
    faults = sweep(rig, kind, may_stall=True)
    # Heartbeats make some runs write more than others, so not every point comes again.
    assert any(fault.call and fault.call.name == "write" for fault in faults)


def cut_power(rig, ignored_syncs=None):
    """Checks all that a cut at any moment of one run could leave, and returns it."""
    with contextlib.closing(Disk(rig.store, ignored_syncs)) as disk:
        assert rig.run(disk.note).state == "done"
        disk.note()
    for tree, call in disk.outcomes.values():
        with naming(call):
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
        with naming(call):
            rig.check_recovery()
    print(f"{len(outcomes)} outcomes, and {len(distinct)} recoveries")


@pytest.mark.parametrize("ignored_syncs", ["files", "folders"])
def test_a_missing_sync_would_be_noticed(rig, ignored_syncs):
    with pytest.raises(AssertionError, match="is lost|modified"):
        cut_power(rig, ignored_syncs)


class Writer(Fault):
    """Another program, which gives every source new content while the job waits at a call."""

    TEXT = b"newer content"

    def __init__(self, point, rig, replaces):
        super().__init__(point)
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
    for point in points_of(rig):
        rig.reset()
        writer = Writer(point, rig, replaces)
        rig.run(writer)
        assert writer.call, point
        writer.write()
        tree = read_tree(rig.store)
        for name, source in writer.sources.items():
            assert rig.scenario.holds(name, tree, source, writer.TEXT), (name, writer.call)
        assert [path for path in tree if ".sm4d-" in path] == [], writer.call
