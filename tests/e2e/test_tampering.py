"""A key database that is altered without the root key, or put back in time."""

import json
import shutil
import sqlite3
from contextlib import closing

import formats
import pytest
import state_digest
from frames import readings
from programs import DAEMON, KEY, assert_refused, run
from tampering import DOWNGRADE, FIXTURES, FORGERIES, accepting, check_sample, populate


def execute(state, script, file="sm4d.db"):
    with closing(sqlite3.connect(state / file)) as database:
        database.executescript(script)


def attempt_start(state):
    return run(*DAEMON, "--state", state, "--gpu", "off")


def test_no_forgery_is_taken_by_this_daemon_or_a_new_one(start):
    daemon = start()
    state = daemon.state
    populate(daemon)
    daemon.stop()
    state_digest.check(state)
    good = {file: file.read_bytes() for file in (state / "sm4d.db", state / "checkpoint")}
    for forgery in [*FORGERIES, DOWNGRADE]:
        for file, contents in good.items():
            file.write_bytes(contents)
        execute(state, forgery)
        cause = "schema version 2" if forgery == DOWNGRADE else "altered without the root key"
        assert_refused(attempt_start(state), cause, "--accept-database")
        (state / "checkpoint").unlink()
        assert_refused(attempt_start(state), "altered without the root key")

    # The keys are not lost with the digest.
    daemon = start(*accepting(attempt_start(state)))
    assert daemon.ctl("decrypt", data=formats.seal_object(KEY, b"text")) == b"text"
    daemon.stop()
    start()


def test_an_older_database_is_refused_but_an_older_state_folder_is_not(start, folder):
    daemon = start()
    daemon.import_key("k", KEY)
    daemon.stop()
    shutil.copytree(daemon.state, folder / "copy")
    daemon = start()
    daemon.ctl("key", "disable", "k", "--version", "1")
    daemon.kill()
    shutil.copy(folder / "copy/sm4d.db", daemon.state)
    assert_refused(attempt_start(daemon.state), "older copy", "restore your newest backup")
    shutil.copytree(folder / "copy", daemon.state, dirs_exist_ok=True)
    start().ctl("encrypt", "--key", "k")


def test_a_forged_name_makes_the_daemon_delete_no_other_file(start, folder):
    (folder / "backups").mkdir()
    (folder / "sm4d.toml").write_text('backup = {folder = "backups", keep = 1}')
    daemon = start("--config", folder / "sm4d.toml")
    execute(daemon.state, "INSERT INTO backup_files VALUES (-1, '../state/root.key')")
    daemon.import_key("k", KEY)
    daemon.ctl("key", "rotate", "k")
    assert (daemon.state / "root.key").exists()


def test_a_job_that_was_altered_is_not_resumed(start, folder):
    for name in ("meant", "other"):
        (folder / "store" / name).mkdir(parents=True)
        (folder / "store" / name / "file").write_text("not sealed")
    daemon = start("--store", f"s={folder}/store")
    daemon.import_key("k", KEY)
    command = "--json", "job", "run", "decrypt", "s:meant", "--to", "s:out"
    job = json.loads(daemon.attempt(*command).stdout)
    assert job["state"] == "failed"
    forgery = "UPDATE jobs SET spec = (SELECT spec FROM jobs WHERE id <> '{0}') WHERE id = '{0}'"
    daemon.attempt("job", "run", "decrypt", "s:other", "--to", "s:out")
    execute(daemon.state, forgery.format(job["id"]), "jobs.db")
    assert_refused(daemon.attempt("job", "resume", job["id"]), "was altered", "command again")
    assert json.loads(daemon.attempt(*command).stdout)["id"] == job["id"]
    assert b"was altered" not in daemon.attempt("job", "resume", job["id"]).stderr


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_database_opens_and_is_authenticated_from_then_on(start, folder, version):
    sample = FIXTURES / version / "access/state"
    state = shutil.copytree(sample, folder / "state")
    (state / "root.key").chmod(0o600)
    for _ in range(2):
        daemon = start()
        check_sample(daemon)
        assert len(readings(daemon)) == (sample / "telemetry.db").exists()
        daemon.stop()
        state_digest.check(state)
    shutil.copy(sample / "sm4d.db", state)
    assert_refused(attempt_start(state), "older", "--accept-database")
