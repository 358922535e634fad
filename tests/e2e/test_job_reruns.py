"""A job that is run again must not take for done what is not."""

import os
import shutil
import struct

import pytest
from formats import HEADER, seal_object
from programs import KEY, ROOT, wait_until
from stores import (
    NEW_KEY,
    Jobs,
    causes,
    contents,
    counts,
    make_stores,
    noise,
    opened,
    sealed,
    some_files,
    write,
    write_csv,
)
from test_job_migration import IV, OLD_KEYS, encrypt, sha256


@pytest.fixture
def fresh(start, folder):
    """Gives jobs on a daemon of the test's own, once its state folder is ready."""

    def fresh(settings="", prefix=None):
        (folder / "sm4d.toml").write_text(settings + make_stores(folder))
        daemon = start("--config", folder / "sm4d.toml")
        daemon.import_key("k", KEY)
        return Jobs(daemon, folder, prefix)

    return fresh


def test_an_object_that_moves_after_the_listing_is_a_failure(jobs):
    write(jobs.src, sealed({"old/a": b"1"}))
    spec = {"kind": "JOB_KIND_REWRAP", "source": jobs.source, "key_name": "new", "driven": True}
    job = {"id": jobs.caller.call("sm4d.v1.JobService/StartJob", {"spec": spec})["job"]["id"]}
    wait_until(lambda: jobs.command("show", job["id"])["state"] == "running")
    (jobs.src / "old").rename(jobs.src / "new")
    jobs.caller.call("sm4d.v1.JobService/RunJobBatch", job | {"batch": 0})
    jobs.caller.call("sm4d.v1.JobService/FinishJob", job)
    assert "gone since" in causes(jobs.command("show", job["id"]))["old/a"]
    jobs.run("rewrap", "--key", "new")
    assert opened(jobs.src, NEW_KEY) == {"new/a": b"1"}


def test_decrypt_is_not_fooled_by_a_size_and_a_time(jobs):
    write(jobs.src, sealed({"a": b"right"}))
    write(jobs.dst, {"a": b"wrong"})
    shutil.copystat(jobs.src / "a", jobs.dst / "a")
    for _ in range(2):
        assert "differs" in causes(jobs.fail("decrypt", *jobs.to))["a"]
    jobs.run("decrypt", *jobs.to, "--overwrite")
    assert contents(jobs.dst) == {"a": b"right"}


def test_digests_are_checked_after_an_unchecked_migration(fresh, folder):
    jobs, data = fresh(), noise(100)
    jobs.caller.import_key("old", OLD_KEYS["ctr"], "ctr")
    write(jobs.src, {"a": encrypt("ctr", data)})
    flags = "migrate", "--from-key", "old", "--key", "k", *jobs.to
    jobs.run(*flags, "--iv", "00" * 16, "--unchecked")
    manifest = write_csv(folder / "m.csv", ("name", "sha256"), ("a", sha256(data)))
    assert "digest" in causes(jobs.fail(*flags, "--iv", "00" * 16, "--manifest", manifest))["a"]
    jobs.run(*flags, "--iv", IV.hex(), "--manifest", manifest)
    assert opened(jobs.dst) == {"a": data}


def test_a_cancelled_verify_lists_anew(jobs):
    write(jobs.src, sealed(some_files(20, 1000)))
    job_id = jobs.start_slowly("verify")
    wait_until(lambda: jobs.command("show", job_id)["state"] == "running")
    jobs.command("cancel", job_id)
    write(jobs.src, sealed({"late": b""}, NEW_KEY))
    assert {key["key"]: key["objects"] for key in jobs.run("verify")["keys"]} == {"k": 20, "new": 1}


def test_the_only_copy_of_a_moved_file_is_not_replaced(jobs):
    write(jobs.src, {"log": b"monday"})
    jobs.run("encrypt", "--key", "k", *jobs.to, "--delete-source")
    write(jobs.src, {"log": b"tuesday"})
    assert "--overwrite" in causes(jobs.fail("encrypt", "--key", "k", *jobs.to))["log"]
    assert opened(jobs.dst) == {"log": b"monday"}


def test_a_moved_row_does_not_fall_back_to_another_file(jobs, tmp_path):
    inner = f"{jobs.src.name}/a"
    write(jobs.src, {inner: b"named", "a": b"not named"})
    manifest = write_csv(tmp_path / "m.csv", ("name",), (inner,))
    for _ in range(2):
        jobs.run("encrypt", "--key", "k", *jobs.to, "--delete-source", "--manifest", manifest)
    assert (contents(jobs.src), opened(jobs.dst)) == ({"a": b"not named"}, {inner: b"named"})


def test_a_copy_that_cannot_be_opened_is_made_again(fresh):
    jobs = fresh()
    files = write(jobs.src, some_files(2, 1000))
    flags = "encrypt", "--key", "k", *jobs.to
    jobs.run(*flags)
    os.truncate(jobs.dst / "d0/f0", 1000)
    assert counts(jobs.run(*flags)) == (1, 1, 0)
    assert opened(jobs.dst) == files
    jobs.caller.ctl("key", "rotate", "k")
    jobs.caller.ctl("key", "disable", "k", "--version", "1")
    assert counts(jobs.run(*flags)) == (2, 0, 0)


def test_slow_jobs_leave_memory_for_streams(fresh):
    jobs = fresh('[limits]\nmemory = "512MiB"\n[cpu]\nthreads = 8\n')
    for i in range(16):
        with (jobs.src / str(i)).open("wb") as file:
            file.truncate(1 << 30)
    flags = "--key", "k", *jobs.to, "--rate", "16MiB", "--detach"
    job_id = jobs.run("encrypt", *flags)["id"]
    wait_until(lambda: len(list(jobs.dst.glob(".sm4d-*"))) >= 4)
    assert len(jobs.caller.ctl("encrypt", "--key", "k", data=bytes(4 << 20))) > 4 << 20
    assert jobs.command("cancel", job_id)["state"] == "cancelled"
    assert contents(jobs.dst) == {}


def test_a_version_1_journal_mends_a_torn_header(jobs):
    before = seal_object(KEY, b"whole", b"")
    after = before[:5] + noise(65) + before[70:HEADER]
    entry = struct.pack(">256sQI", b"a", 1_700_000_000, 5) + before[:HEADER] + after
    journal = {".sm4d-0123456789abcdef.journal": b"SM4J\x01" + entry}
    write(jobs.src, {"a": after[:40] + before[40:]} | journal)
    assert counts(jobs.run("rewrap")) == (0, 1, 0)
    assert contents(jobs.src) == {"a": before}
    assert (jobs.src / "a").stat().st_mtime_ns == 1_700_000_000 * 10**9 + 5


def test_a_version_1_jobs_database_resumes(fresh, folder):
    samples = ROOT / "tests/fixtures/v1/jobs"
    (folder / "state").mkdir(0o700)
    shutil.copy(samples / "jobs.db", folder / "state")
    jobs = fresh(prefix="p")
    (job,) = jobs.command("list")["jobs"]
    assert causes(jobs.command("show", job["id"])).keys() == {"missing"}
    shutil.copy(samples / "done", jobs.src)
    write(jobs.src, sealed({"missing": b"2"}, KEY, b"old"))
    assert counts(jobs.command("resume", job["id"])) == (1, 1, 0)
    assert opened(jobs.src, KEY, b"new") == {"done": b"1", "missing": b"2"}
