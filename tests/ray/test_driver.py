import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from formats import key_id, open_object, seal_object
from programs import KEY, PATIENCE, Daemon, assert_refused, run, wait_until
from shim import Shim

COMMAND = Path(sys.executable).with_name("sm4d-ray")
NEW = bytes(range(16))
REENCRYPT = ("reencrypt", "s:", "--key", "new", "--context", "old", "--new-context", "new")
# Five batches.
TEXTS = {f"{number % 7}/{number}": os.urandom(number % 50) for number in range(1100)}
SEALED = {name: seal_object(KEY, text, b"old") for name, text in TEXTS.items()}


class Gate:
    """Counts a daemon's renames, and can hold it at one, which is in the midst of a batch."""

    def __init__(self):
        self.renames = 0
        self.hold_at = None
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, call):
        if call.name == "rename":
            self.renames += 1
            if self.renames == self.hold_at:
                self.reached.set()
                self.opened.wait()


class Site:
    """A store, and the daemons of nodes a and b, which share a database and a root key."""

    def __init__(self, folder, postgres, library):
        self.folder = folder
        self.store = folder / "store"
        for name, sealed in SEALED.items():
            (self.store / name).parent.mkdir(parents=True, exist_ok=True)
            (self.store / name).write_bytes(sealed)
        for name, text in (
            ("url", postgres.url(postgres.new_database())),
            ("root.key", os.urandom(16).hex()),
        ):
            (folder / name).touch(0o600)
            (folder / name).write_text(text)
        (folder / "shared.toml").write_text(
            f'[database]\nurl_file = "{folder}/url"\nmax_staleness = "2m"\n'
        )
        self.gates = {name: Gate() for name in "ab"}
        self.shims = {name: Shim(library, folder / f"{name}.shim", self.store) for name in "ab"}
        self.processes = []
        self.a = self.start("a")
        self.a.import_key("k", KEY)
        self.a.import_key("new", NEW)

    def start(self, name, shared=True):
        self.shims[name].decide = self.gates[name]
        flags = ["--store", f"s={self.store}", "--root-key", self.folder / "root.key"]
        flags += ["--config", self.folder / "shared.toml"] if shared else []
        daemon = Daemon(self.folder / name, *flags, env=self.shims[name].environment)
        self.processes.append(daemon.process)
        return daemon

    def drive(self, *arguments):
        command = [COMMAND, "--server", self.a.address, "--json", "--per-node", "1", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.processes.append(subprocess.Popen(command, text=True, **pipes))
        return self.processes[-1]

    def drive_until_held(self, *names):
        for name in names:
            self.gates[name].hold_at = 5
        driver = self.drive(*REENCRYPT)

        def held():
            assert driver.poll() is None, driver.communicate()
            return all(self.gates[name].reached.is_set() for name in names)

        wait_until(held)
        return driver

    def files(self):
        paths = (path for path in self.store.rglob("*") if path.is_file())
        return {str(path.relative_to(self.store)): path.read_bytes() for path in paths}

    def assert_finished(self, driver):
        """Returns the job, and what the driver said."""
        job, said = outcome(driver)
        assert (job["state"], job["failures"], job["listed_objects"]) == ("done", [], len(TEXTS))
        assert job["changed_objects"] + job["skipped_objects"] == len(TEXTS)
        files = self.files()
        assert files.keys() == TEXTS.keys()
        assert {name: open_object(NEW, data, b"new") for name, data in files.items()} == TEXTS
        return job, said

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        for name in "ab":
            self.gates[name].opened.set()
            self.shims[name].close()


def outcome(driver, status=0):
    printed, said = driver.communicate(timeout=2 * PATIENCE)
    assert driver.returncode == status, said + printed
    return printed and json.loads(printed), said


@pytest.fixture
def site(home, nodes, postgres, library):
    (home / "test").mkdir()
    made = Site(home / "test", postgres, library)
    yield made
    made.close()
    shutil.rmtree(home / "test")


def test_a_node_that_joins_takes_work(site, nodes):
    assert nodes.b is None
    site.start("b")
    driver = site.drive_until_held("a")
    nodes.add_b()
    wait_until(lambda: site.gates["b"].renames)
    site.gates["a"].opened.set()
    job, _ = site.assert_finished(driver)
    assert (job["changed_objects"], job["runs"]) == (len(TEXTS), 1)
    assert site.gates["a"].renames + site.gates["b"].renames == len(TEXTS)


def test_a_daemon_that_dies_loses_its_batch_and_gets_work_once_it_is_back(site, nodes):
    nodes.add_b()
    b = site.start("b")
    driver = site.drive_until_held("a", "b")
    b.kill()
    site.gates["b"].opened.set()
    site.start("b")
    wait_until(lambda: site.gates["b"].renames > 5)
    site.gates["a"].opened.set()
    _, said = site.assert_finished(driver)
    assert "gets no work for now" in said


def test_the_same_command_goes_on_where_it_stopped(site, nodes):
    nodes.add_b()
    b = site.start("b")
    site.drive_until_held("a", "b").kill()
    site.a.kill()
    b.kill()
    files = site.files()
    finished = {name: files[name] for name in TEXTS if files[name][6:14] == key_id(NEW)}
    assert 0 < len(finished) < len(TEXTS)
    for name, gate in site.gates.items():
        gate.opened.set()
        site.start(name)
    job, _ = site.assert_finished(site.drive(*REENCRYPT))
    assert finished.items() <= site.files().items()
    assert [one["id"] for one in site.a.json("job", "list")["jobs"]] == [job["id"]]


def test_daemons_with_separate_databases_are_refused_before_any_work(site, nodes):
    nodes.add_b()
    site.start("b", shared=False)
    _, said = outcome(site.drive(*REENCRYPT), status=1)
    assert "must share one PostgreSQL database" in said.splitlines()[-1]
    assert site.files() == SEALED


def test_it_gives_up_when_no_node_can_work(site):
    _, said = outcome(site.drive(*REENCRYPT, "--resource", "absent", "--patience", "1"), status=1)
    assert "none has the resource 'absent'" in said
    assert site.files() == SEALED


def test_a_migration_reports_what_failed_and_needs_no_daemon_on_every_node(site, nodes):
    nodes.add_b()
    old, iv = os.urandom(16), os.urandom(16)
    site.a.import_key("old", old, "ctr")
    noise = Cipher(algorithms.SM4(old), modes.CTR(iv)).encryptor().update(b"a text")
    (site.store / "old").mkdir()
    (site.store / "old/good").write_text((iv + noise).hex())
    (site.store / "old/bad").write_text("not hex")
    plaintext, report = site.folder / "plaintext", site.folder / "report.jsonl"
    plaintext.write_bytes(b"a text")
    driver = site.drive(
        *("migrate", "s:old", "--to", "s:new", "--key", "k", "--from-key", "old", "--iv-prefix"),
        *("--encoding", "hex", "--sample", "good", "--sample-plaintext", plaintext),
        *("--rate", "1 GiB", "--report", report),
    )
    job, said = outcome(driver, status=1)
    assert (job["state"], [one["name"] for one in job["failures"]]) == ("failed", ["bad"])
    assert json.loads(report.read_text())["name"] == "bad"
    assert open_object(KEY, (site.store / "new/good").read_bytes()) == b"a text"
    assert "cannot reach the daemon" in said


def test_a_node_is_killed_midway_with_its_daemon(site, nodes):
    nodes.add_b()
    b = site.start("b")
    driver = site.drive_until_held("a", "b")
    leftovers = site.files().keys() - TEXTS.keys()
    nodes.kill_b()
    b.kill()
    site.gates["a"].opened.set()
    job, _ = site.assert_finished(driver)
    assert leftovers
    # What b had finished is not done again.
    assert (job["skipped_objects"], site.gates["a"].renames) == (4, len(TEXTS) - 4)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["verify", "s:", "--rate", "fast"], "not a size"),
        (["verify", "s:", "--per-node", "0"], "whole number"),
        (["migrate", "s:"], "needs --from-key"),
        (["migrate", "s:", "--from-key", "k", "--sample", "a"], "go together"),
    ],
)
def test_wrong_usage_is_refused(nodes, arguments, phrase):
    assert_refused(run(COMMAND, *arguments), phrase, status=2)
