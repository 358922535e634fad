"""A job that one daemon starts, as another sees it."""

import json
import os

import pytest
from programs import KEY, assert_refused, wait_until

STORE = 'stores.data.path = "data"\n'
ENCRYPT = "job", "run", "encrypt", "data:plain", "--key", "k", "--to", "data:sealed"
SLOWLY = "--rate", "1KiB", "--detach"


@pytest.fixture
def files(cluster):
    plain = cluster.folder / "data/plain"
    plain.mkdir(parents=True)
    files = {name: os.urandom(1 << 20) for name in ("one", "two", os.fsdecode(b"not \xff text"))}
    for name, contents in files.items():
        (plain / name).write_bytes(contents)
    return files


def assert_sealed(daemon, files):
    sealed = daemon.state.parent / "data/sealed"
    assert {p.name: daemon.ctl("decrypt", data=p.read_bytes()) for p in sealed.iterdir()} == files


def test_it_is_shown_cancelled_and_finished_through_the_other(cluster, files):
    a, b = cluster.start("a", STORE), cluster.start("b", STORE)
    b.import_key("k", KEY)
    job = a.json(*ENCRYPT, *SLOWLY)["id"]
    assert [listed["id"] for listed in b.json("job", "list")["jobs"]] == [job]
    wait_until(lambda: b.json("job", "show", job)["state"] == "running")
    assert b.json(*ENCRYPT, *SLOWLY).items() >= {"id": job, "runs": 1}.items()
    b.ctl("job", "cancel", job)
    assert a.json("job", "show", job)["state"] == "cancelled"
    assert b.json(*ENCRYPT).items() >= {"id": job, "runs": 2, "state": "done"}.items()
    assert_sealed(a, files)


def test_the_other_resumes_it_and_redoes_nothing(cluster, files):
    a, b = cluster.start("a", STORE), cluster.start("b", STORE)
    a.import_key("k", KEY)
    obstacle = cluster.folder / "data/sealed/two"
    obstacle.parent.mkdir()
    obstacle.write_bytes(b"somebody else's")
    job = json.loads(a.attempt("--json", *ENCRYPT).stdout)["id"]
    a.kill()
    assert b"two" in b.ctl("job", "report", job)
    obstacle.unlink()
    resumed = b.json("job", "resume", job)
    assert (resumed["changed_objects"], resumed["skipped_objects"]) == (1, 2)
    assert_sealed(b, files)


def test_a_key_that_is_disabled_through_the_other_stops_it(cluster, files):
    a, b = cluster.start("a", STORE), cluster.start("b", STORE)
    a.import_key("k", KEY)
    job = a.json(*ENCRYPT, *SLOWLY)["id"]
    b.ctl("key", "disable", "k", "--version", "1")
    wait_until(lambda: "is disabled" in b.json("job", "show", job)["error"])


def test_a_backup_through_the_other_lets_it_delete_sources(cluster, files):
    a, b = cluster.start("a", STORE), cluster.start("b", STORE)
    a.import_key("k", KEY)
    a.back_up()
    b.ctl("key", "rotate", "k")
    assert_refused(a.attempt(*ENCRYPT, "--delete-source"), "version 2", "backup create")
    b.back_up()
    assert a.json(*ENCRYPT, "--delete-source")["deleted_sources"] == len(files)
    assert_sealed(b, files)
