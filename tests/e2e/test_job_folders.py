"""What becomes of folders in a job, and who may read its plaintext."""

import os
import random
import struct

import pytest
from programs import run, wait_until
from stores import Jobs, causes, contents, counts, sealed, some_files, write, write_csv


def folders(root):
    """The modification time of each."""
    paths = [root, *(path for path in root.rglob("*") if path.is_dir())]
    return {str(path.relative_to(root)): path.stat().st_mtime_ns for path in paths}


def backdate(root):
    for number, name in enumerate(folders(root)):
        os.utime(root / name, ns=(10**18, 10**18 + number))
    return folders(root)


def modes(root):
    return {str(p.relative_to(root)): p.stat().st_mode & 0o7777 for p in [root, *root.rglob("*")]}


def decrypt_back(jobs, *flags):
    """Returns the folder that the job's destination was decrypted into."""
    back = Jobs(jobs.caller, jobs.src.parents[1])
    back.source = jobs.destination
    back.run("decrypt", *back.to, *flags)
    return back.dst


def test_a_bare_git_repository_survives(jobs):
    def git(*arguments):
        result = run("git", *arguments, env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull})
        assert result.returncode == 0, result.stderr

    git("init", "--bare", jobs.src)
    times, files = backdate(jobs.src), contents(jobs.src)
    job = jobs.run("encrypt", "--key", "k", *jobs.to)
    assert (job["listed_objects"], counts(job)) == (len(files), (len(files), 0, 0))
    back = decrypt_back(jobs, "--keep-modes")
    assert (folders(back), contents(back), modes(back)) == (times, files, modes(jobs.src))
    git("--git-dir", back, "fsck")


@pytest.mark.parametrize("seed", range(3))
def test_any_tree_keeps_its_folders_through_a_move_in_shards_and_its_reruns(jobs, seed):
    choose, paths = random.Random(seed), [jobs.src]
    for number in range(40):
        path = choose.choice(paths) / str(number)
        if choose.random() < 0.5:
            path.write_bytes(b"data")
        else:
            path.mkdir()
            paths.append(path)
    times, files = backdate(jobs.src), contents(jobs.src)
    for flags in ("--shard", "0/2"), ("--shard", "1/2"), ():
        jobs.run("encrypt", "--key", "k", *jobs.to, "--delete-source", *flags)
    back = decrypt_back(jobs)
    assert (folders(back), contents(back), contents(jobs.src)) == (times, files, {})


@pytest.mark.parametrize("kind", ["rewrap", "reencrypt"])
def test_work_in_place_leaves_the_times_of_folders(jobs, kind):
    # Enough for several workers to meet in each folder.
    write(jobs.src, sealed(some_files(600, 1)))
    times = backdate(jobs.src)
    jobs.run(kind, "--key", "new")
    assert folders(jobs.src) == times


def test_a_driven_job_keeps_folders_too(jobs):
    write(jobs.src, some_files())
    (jobs.src / "empty").mkdir()
    times = backdate(jobs.src)
    spec = {"kind": "JOB_KIND_ENCRYPT", "source": jobs.source, "key_name": "k", "driven": True}
    spec["destination"] = jobs.destination
    job = {"id": jobs.caller.call("sm4d.v1.JobService/StartJob", {"spec": spec})["job"]["id"]}
    wait_until(lambda: jobs.command("show", job["id"])["state"] == "running")
    jobs.caller.call("sm4d.v1.JobService/RunJobBatch", job | {"batch": 0})
    jobs.caller.call("sm4d.v1.JobService/FinishJob", job)
    assert folders(jobs.dst) == times


def test_empty_folders_obey_filters_and_dry_runs(jobs):
    for name in "a/kept", "a/tmp", "b":
        (jobs.src / name).mkdir(parents=True)
    flags = "encrypt", "--key", "k", *jobs.to, "--include", "a", "--exclude", "tmp"
    jobs.run(*flags, "--dry-run")
    assert not jobs.dst.exists()
    jobs.run(*flags)
    assert folders(jobs.dst).keys() == {".", "a", "a/kept"}


def test_a_folder_that_cannot_be_made_is_reported_and_can_be_retried(jobs, tmp_path):
    write(jobs.src, {"full/a": b""})
    (jobs.src / "empty").mkdir()
    write(jobs.dst, {"empty": b"in the way"})
    flags, report = ("encrypt", "--key", "k", *jobs.to), tmp_path / "r.csv"
    assert "a file has that name" in causes(jobs.fail(*flags, "--report", report))["empty/"]
    (jobs.dst / "empty").unlink()
    jobs.run(*flags, "--manifest", report)
    assert (jobs.dst / "empty").is_dir()
    manifest = write_csv(tmp_path / "m.csv", ["name"], ["full/"])
    assert "each file" in causes(jobs.fail(*flags, "--manifest", manifest))["full/"]


def test_plaintext_is_private_unless_modes_are_asked_for(jobs):
    write(jobs.dst, sealed({"d/text": b"secret", "d/program": b"secret"}))
    (jobs.dst / "empty").mkdir()
    given = {".": 0o755, "d": 0o2775, "empty": 0o777, "d/text": 0o644, "d/program": 0o4755}
    for name, mode in given.items():
        (jobs.dst / name).chmod(mode)
    # As `setfacl -m u:1234:r` would leave it.
    entries = (1, 6, -1), (2, 4, 1234), (4, 4, -1), (16, 4, -1), (32, 4, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(jobs.dst / "d/text", "system.posix_acl_access", acl)

    private = decrypt_back(jobs)
    assert modes(private) == dict.fromkeys(given, 0o700) | {"d/text": 0o600}
    assert "system.posix_acl_access" not in os.listxattr(private / "d/text")
    kept = decrypt_back(jobs, "--keep-modes")
    assert modes(kept) == given
    assert os.getxattr(kept / "d/text", "system.posix_acl_access") == acl
