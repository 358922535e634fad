import os
import tempfile
import time
from pathlib import Path

import pytest
import shim
import sm4d
from programs import KEY, PATIENCE, Daemon
from scenarios import CBC_KEY, NEW_KEY, TEXTS, Migrate, Reencrypt, Rewrap
from tree import read_tree, write_tree

os.environ.pop("SM4D_TOKEN_FILE", None)


class Rig:
    """A daemon under the shim, and a scenario's files in its store."""

    def __init__(self, folder, library, scenario, watched):
        self.scenario = scenario
        self.folder = folder
        self.store = folder / "store"
        self.store.mkdir()
        # With one worker the calls come in the same order each time.
        (folder / "settings.toml").write_text("[jobs]\nworkers = 1\n")
        self.shim = shim.Shim(library, folder / "shim", folder / watched)
        self.start()
        self.client.keys.import_bytes("k", KEY, "aead")
        self.client.keys.import_bytes("new", NEW_KEY, "aead")
        self.client.keys.import_bytes("cbc", CBC_KEY, "cbc")
        self.daemon.back_up()
        self.reset()
        self.first = read_tree(self.store)

    def start(self):
        flags = ["--store", f"s={self.store}", "--config", self.folder / "settings.toml"]
        flags += ["--gpu", "off"]
        self.daemon = Daemon(self.folder / "state", *flags, env=self.shim.environment)
        self.client = sm4d.Client(self.daemon.address, timeout=PATIENCE, retry_for=0)

    def stop(self):
        self.client.close()
        self.daemon.kill()

    def reset(self):
        write_tree(self.store, self.scenario.files())

    def run(self, decide=lambda call: None, gives_up=lambda: False):
        """Returns the job once it has ended, or `gives_up`. Raises sm4d.Error if a call fails."""
        self.shim.decide = decide
        try:
            job = self.scenario.start(self.client.jobs)
            deadline = time.monotonic() + PATIENCE
            while True:
                job = self.client.jobs.wait(job.id, timeout=0.1)
                if job.ended or gives_up():
                    return job
                assert time.monotonic() < deadline, job
        finally:
            self.shim.decide = lambda call: None

    def check_whole(self, tree):
        """Each object is its old self or its new self. Returns the paths of the new."""
        finished = []
        for name in TEXTS:
            verdict, path = self.scenario.verdict(name, tree), f"{self.scenario.target}/{name}"
            assert verdict != "lost", f"{name} is lost, among {sorted(tree)}"
            if path in tree:
                unchecked = {"data": b""} | ({} if self.scenario.keeps_time else {"modified": 0})
                attributes = tree[path]._replace(**unchecked)
                assert attributes == self.first[f"in/{name}"]._replace(**unchecked), name
            finished += [path] if verdict == "new" else []
        return finished

    def check_done(self, tree):
        """All is new, with its old attributes, and there is nothing else."""
        assert sorted(self.check_whole(tree)) == sorted(tree), (
            "there are leftovers, or work is left"
        )
        assert len(tree) == len(TEXTS)
        assert {file.modified for file in tree.values()} == {self.first["in/small"].modified}

    def check_recovery(self):
        """Nothing is lost, and the same job again finishes without redoing anything."""
        before = read_tree(self.store)
        finished = self.check_whole(before)
        job = self.run()
        assert job.state == "done", (job, list(self.client.jobs.failures(job.id)))
        after = read_tree(self.store)
        self.check_done(after)
        assert [path for path in finished if after[path].data != before[path].data] == []


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return shim.build(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def watched():
    """How the paths start that the shim watches."""
    return "store"


@pytest.fixture(params=[Reencrypt, Rewrap, Migrate], ids=lambda kind: kind.__name__.lower())
def rig(request, library, watched):
    # Real syncs would only take time: disk.py stands in for the disk.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="sm4d-", dir=memory) as name:
        made = Rig(Path(name).resolve(), library, request.param(), watched)
        yield made
        made.stop()
        made.shim.close()
