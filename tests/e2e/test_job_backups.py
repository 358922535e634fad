"""A job leaves no data under a key version that is in no backup, unless it is told to."""

import pytest
from programs import KEY, wait_until
from stores import Jobs, causes, contents, counts, make_stores, opened, sealed, some_files, write

COMMAND = "sm4ctl backup create"


@pytest.fixture
def fresh(start, folder):
    """Gives jobs on a new daemon, whose key k is in no backup unless it has a backup folder."""
    stores = make_stores(folder)

    def fresh(settings="", name="state", prefix=None):
        (folder / "sm4d.toml").write_text(settings + stores)
        daemon = start("--config", folder / "sm4d.toml", state=folder / name)
        daemon.import_key("k", KEY)
        return Jobs(daemon, folder, prefix)

    return fresh


def moving(jobs, key="k"):
    return "encrypt", "--key", key, *jobs.to, "--delete-source"


def test_a_new_version_is_said_to_be_in_no_backup(fresh, folder):
    (folder / "backups").mkdir()
    plain, with_folder = fresh().caller, fresh('backup.folder = "backups"\n', "other").caller
    for words in "create a", "rotate a", "import b --purpose aead --binary-file -":
        said = [one.ctl("key", *words.split(), data=bytes(16)) for one in (plain, with_folder)]
        assert [f"no backup; run `{COMMAND}" in text.decode() for text in said] == [True, False]


def test_sources_are_deleted_only_once_a_backup_is_stored(fresh):
    jobs = fresh()
    files = write(jobs.src, some_files())
    jobs.refuse(*moving(jobs), saying=COMMAND)
    assert counts(jobs.run(*moving(jobs), "--dry-run")) == (5, 0, 0)
    # Neither of these is known to have reached a disk.
    jobs.caller.attempt("backup", "create", "-o", "/dev/full")
    jobs.caller.ctl("backup", "create", "-o", "-")
    jobs.refuse(*moving(jobs), saying='version 1 of key "k" is in no backup')
    assert jobs.run(*moving(jobs), "--include", "f0", "--without-backup")["deleted_sources"] == 1
    jobs.caller.back_up()
    assert jobs.run(*moving(jobs))["deleted_sources"] == 4
    assert (contents(jobs.src), opened(jobs.dst)) == ({}, files)


def test_a_backup_among_the_sources_is_kept(fresh):
    jobs = fresh()
    write(jobs.src, some_files())
    jobs.caller.ctl("backup", "create", "-o", jobs.src / "keys")
    assert "a backup of keys" in causes(jobs.fail(*moving(jobs)))["keys"]
    assert list(contents(jobs.src)) == ["keys"]


@pytest.mark.parametrize("kind", ["rewrap", "reencrypt"])
def test_objects_do_not_leave_a_backed_up_version_for_one_that_is_not(fresh, kind):
    jobs = fresh()
    write(jobs.src, sealed(some_files()))
    jobs.caller.back_up()
    jobs.caller.ctl("key", "rotate", "k")
    jobs.caller.ctl("key", "create", "other")
    jobs.refuse(kind, "--key", "other", saying=COMMAND)
    jobs.refuse(kind, saying='version 2 of key "k" is in no backup')
    refused = jobs.command("list")["jobs"][0]["id"]
    assert counts(jobs.run(kind, "--dry-run")) == (5, 0, 0)
    assert counts(jobs.run(kind, *jobs.to)) == (5, 0, 0)
    assert counts(jobs.run(kind, "--include", "f0", "--without-backup")) == (1, 0, 0)
    jobs.caller.back_up()
    assert counts(jobs.command("resume", refused)) == (4, 1, 0)


@pytest.mark.parametrize("kind", ["JOB_KIND_ENCRYPT", "JOB_KIND_REWRAP"])
def test_a_rotation_stops_a_running_job_and_its_resumption(fresh, kind):
    jobs = fresh()
    daemon, before = jobs.caller, write(jobs.src, sealed(some_files()))
    daemon.ctl("key", "rotate", "k")
    daemon.back_up()
    spec = {"kind": kind, "source": jobs.source, "key_name": "k", "driven": True}
    if kind == "JOB_KIND_ENCRYPT":
        spec |= {"destination": jobs.destination, "delete_source": True}
    job = {"id": daemon.call("sm4d.v1.JobService/StartJob", {"spec": spec})["job"]["id"]}

    def run_batch():
        daemon.call("sm4d.v1.JobService/ResumeJob", job)
        wait_until(lambda: jobs.command("show", job["id"])["state"] == "running")
        daemon.grpcurl("sm4d.v1.JobService/RunJobBatch", job | {"batch": 0})
        return jobs.command("show", job["id"])

    daemon.ctl("key", "rotate", "k")
    for _ in range(2):
        shown = run_batch()
        assert shown["state"] == "failed"
        assert 'version 3 of key "k" is in no backup' in shown["error"]
        assert (contents(jobs.src), contents(jobs.dst)) == (before, {})
    daemon.back_up()
    assert counts(run_batch()) == (5, 0, 0)


def test_an_earlier_copy_under_a_key_in_no_backup_does_not_stand_in_for_its_source(fresh):
    jobs = fresh()
    files = write(jobs.src, {"a": b"only"})
    jobs.caller.back_up()
    jobs.run("encrypt", "--key", "k", *jobs.to)
    jobs.caller.ctl("key", "create", "later")
    jobs.caller.ctl("job", "run", "rewrap", jobs.destination, "--key", "later", "--without-backup")
    assert 'key "later" is in no backup' in causes(jobs.fail(*moving(jobs)))["a"]
    assert contents(jobs.src) == files


def test_the_backup_folder_and_a_restore_both_count(fresh, folder):
    (folder / "backups").mkdir()
    first = fresh('backup.folder = "backups"\n', "first")
    write(first.src, some_files())
    first.caller.ctl("key", "rotate", "k")
    assert first.run(*moving(first))["deleted_sources"] == 5

    second = fresh(name="second")
    write(second.src, some_files())
    restore = "backup", "restore", max((folder / "backups").iterdir())
    restore += "--root-key", folder / "first/root.key"
    second.caller.ctl(*restore, "--dry-run")
    second.refuse(*moving(second), saying=COMMAND)
    second.caller.ctl(*restore)
    assert second.run(*moving(second))["deleted_sources"] == 5
