"""Batch jobs on local folders, checked with pyca/cryptography."""

import csv
import fcntl
import json
import os
import pty
import re
import select
import signal
import subprocess

import pytest
from formats import CHUNK, HEADER, PREFIX, key_id, open_object, open_record, seal_object
from programs import KEY, PATIENCE, assert_refused, outcome, wait_until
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

EDGES = [0, 1] + [edge + step for edge in (CHUNK, 256 << 10, 1 << 20) for step in (-1, 0, 1)]
OF_EVERY_SIZE = {f"sizes/{size}": noise(size) for size in [*EDGES, (3 << 20) + 5]}


def data_key(key, sealed_object):
    return open_record(key, sealed_object[5:70], PREFIX, 2)


def test_encrypt_and_decrypt_at_every_edge(jobs):
    files = write(jobs.src, OF_EVERY_SIZE)
    job = jobs.run("encrypt", "--key", "k", "--context", "c", *jobs.to)
    assert (job["state"], counts(job)) == ("done", (len(files), 0, 0))
    assert job["listed_bytes"] == job["changed_bytes"] == sum(map(len, files.values()))
    assert opened(jobs.dst, KEY, b"c") == files == contents(jobs.src)

    write(jobs.src, sealed(files, KEY, b"c"))
    jobs.run("decrypt", "--context", "c", "--to", f"{jobs.destination}/plain")
    assert contents(jobs.dst / "plain") == files


@pytest.mark.parametrize("in_place", [True, False])
def test_rewrap_changes_the_wrapped_key_alone(jobs, in_place):
    before = write(jobs.src, sealed(OF_EVERY_SIZE, KEY, b"not given"))
    flags = "--key", "new", *(() if in_place else jobs.to)
    assert counts(jobs.run("rewrap", *flags)) == (len(before), 0, 0)
    after = contents(jobs.src if in_place else jobs.dst)
    assert after.keys() == before.keys()
    for name, data in after.items():
        assert data_key(NEW_KEY, data) == data_key(KEY, before[name])
        assert data[70:] == before[name][70:]
    assert counts(jobs.run("rewrap", *flags)) == (0, len(before), 0)
    assert contents(jobs.src) == (after if in_place else before)


@pytest.mark.parametrize("in_place", [True, False])
def test_reencrypt_changes_the_data_key_and_the_context(jobs, in_place):
    before = write(jobs.src, sealed(OF_EVERY_SIZE, KEY, b"old"))
    flags = "--key", "new", "--context", "old", "--new-context", "", *(() if in_place else jobs.to)
    assert counts(jobs.run("reencrypt", *flags)) == (len(before), 0, 0)
    folder = jobs.src if in_place else jobs.dst
    assert opened(folder, NEW_KEY) == OF_EVERY_SIZE
    after = contents(folder)
    assert all(data_key(NEW_KEY, after[name]) != data_key(KEY, before[name]) for name in before)
    assert counts(jobs.run("reencrypt", *flags)) == (0, len(before), 0)
    assert contents(folder) == after


def test_reencrypt_keeps_the_key_and_context_and_repeats_only_if_asked(jobs):
    files = some_files()
    before = write(jobs.src, sealed(files, KEY, b"c"))
    for flags, expected in ((), (5, 0, 0)), ((), (0, 5, 0)), (("--again",), (5, 0, 0)):
        assert counts(jobs.run("reencrypt", "--context", "c", *flags)) == expected
        assert opened(jobs.src, KEY, b"c") == files
        assert (contents(jobs.src) != before) == (expected[0] > 0)
        before = contents(jobs.src)


def test_a_later_change_of_context_is_not_taken_for_done(jobs):
    files = some_files()
    write(jobs.src, sealed(files))
    jobs.run("reencrypt", "--new-context", "one")
    jobs.run("reencrypt", "--context", "one", "--new-context", "two")
    assert opened(jobs.src, KEY, b"two") == files


def test_verify_counts_by_version_until_the_old_one_can_be_retired(jobs):
    daemon, first = jobs.caller, noise(16, "turning")
    daemon.import_key("turning", first)
    write(jobs.src, sealed(some_files(3), first))
    daemon.ctl("key", "rotate", "turning")
    write(jobs.src, {"late": daemon.ctl("encrypt", "--key", "turning", data=b"late")})

    def tally():
        return sorted((k["key"], k["version"], k["objects"]) for k in jobs.run("verify")["keys"])

    assert tally() == [("turning", 1, 3), ("turning", 2, 1)]
    text = daemon.ctl("job", "run", "verify", jobs.source).decode()
    assert re.search(rf"^turning +1 +{key_id(first).hex()} +3 +0$", text, re.MULTILINE)
    assert counts(jobs.run("rewrap")) == (3, 1, 0)
    daemon.ctl("key", "disable", "turning", "--version", "1")
    assert tally() == [("turning", 2, 4)]


def test_verify_needs_the_context_unless_it_reads_only_headers(jobs):
    write(jobs.src, sealed(some_files(), KEY, b"c"))
    job = jobs.fail("verify")
    assert counts(job) == (0, 0, 5)
    assert all("context" in cause for cause in causes(job).values())
    assert counts(jobs.run("verify", "--context", "c")) == (5, 0, 0)
    assert jobs.run("verify", "--headers-only")["keys"][0]["objects"] == 5


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


@pytest.mark.parametrize("kind", ["reencrypt", "decrypt", "verify", "rewrap"])
def test_damaged_and_foreign_files_are_reported_and_the_rest_finish(jobs, kind):
    small, large = seal_object(KEY, noise(2 * CHUNK)), seal_object(KEY, noise(3 << 20))
    bad = {
        "empty": b"",
        "plain": noise(1000),
        "foreign": seal_object(b"somebody else's!", b"data"),
        "wrapped": flipped(small, 40),
        "short": small[:100],
    }
    if kind != "rewrap":
        bad |= {
            "salt": flipped(small, 75),
            "body": flipped(small, HEADER + CHUNK + 99),
            "large": flipped(large, len(large) - 99),
            "truncated": small[:-16],
            "headless": small[:HEADER],
            "extended": small + b"\n",
        }
    good = some_files()
    write(jobs.src, bad | sealed(good))
    flags = {"decrypt": jobs.to, "verify": ()}.get(kind, ("--key", "new"))
    job = jobs.fail(kind, *flags)
    assert (counts(job), causes(job).keys()) == ((5, 0, len(bad)), bad.keys())
    after = contents(jobs.src)
    assert {name: after.pop(name) for name in bad} == bad
    key = NEW_KEY if "new" in flags else KEY
    assert {name: open_object(key, data) for name, data in after.items()} == good
    assert contents(jobs.dst) == (good if kind == "decrypt" else {})


@pytest.mark.parametrize("kind", ["rewrap", "reencrypt"])
@pytest.mark.parametrize("lock", [fcntl.flock, fcntl.lockf])
def test_a_locked_file_waits_for_the_next_run(jobs, kind, lock):
    files = some_files()
    before = write(jobs.src, sealed(files))
    with (jobs.src / "d0/f0").open("r+b") as file:
        lock(file, fcntl.LOCK_EX)
        job = jobs.fail(kind, "--key", "new")
        assert file.read() == before["d0/f0"]
    assert counts(job) == (4, 0, 1)
    assert "lock" in causes(job)["d0/f0"]
    resumed = jobs.command("resume", job["id"])
    assert (resumed["id"], resumed["runs"], counts(resumed)) == (job["id"], 2, (1, 4, 0))
    assert opened(jobs.src, NEW_KEY) == files


@pytest.mark.parametrize("kind", ["rewrap", "reencrypt", "encrypt"])
def test_mode_owner_times_and_extended_attributes_survive(jobs, kind):
    files = write(jobs.src, sealed({"small": b"x", "large": noise(3 << 20)}))
    owner = (1234, 5678) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    for name in files:
        os.chown(jobs.src / name, *owner)
        os.setxattr(jobs.src / name, "user.note", b"kept")
        (jobs.src / name).chmod(0o664)
        os.utime(jobs.src / name, ns=(10**18 + 1, 10**18 + 2))
    jobs.run(kind, "--key", "new", *(jobs.to if kind == "encrypt" else ()))
    for name in files:
        path = (jobs.dst if kind == "encrypt" else jobs.src) / name
        info = path.stat()
        assert (info.st_mode & 0o7777, info.st_uid, info.st_gid) == (0o664, *owner)
        assert (info.st_atime_ns, info.st_mtime_ns) == (10**18 + 1, 10**18 + 2)
        assert os.getxattr(path, "user.note") == b"kept"


def test_a_rerun_takes_only_new_and_changed_sources(jobs):
    files = write(jobs.src, some_files())
    flags = "--key", "k", *jobs.to
    jobs.run("encrypt", *flags)
    before = contents(jobs.dst)
    files |= write(jobs.src, {"d0/f0": b"changed", "more": b"new"})
    assert counts(jobs.run("encrypt", *flags)) == (2, 4, 0)
    assert opened(jobs.dst) == files
    assert contents(jobs.dst)["d1/f1"] == before["d1/f1"]


@pytest.mark.parametrize("kind", ["encrypt", "decrypt", "rewrap", "reencrypt"])
def test_what_is_in_the_way_needs_overwrite(jobs, kind):
    write(jobs.src, {"a": b"mine"} if kind == "encrypt" else sealed({"a": b"mine"}))
    theirs = write(jobs.dst, sealed({"a": b"them"}, NEW_KEY))
    flags = *jobs.to, *(() if kind == "decrypt" else ("--key", "new"))
    assert "--overwrite" in causes(jobs.fail(kind, *flags))["a"]
    assert contents(jobs.dst) == theirs
    assert counts(jobs.run(kind, *flags, "--overwrite")) == (1, 0, 0)
    assert (contents(jobs.dst) if kind == "decrypt" else opened(jobs.dst, NEW_KEY)) == {
        "a": b"mine"
    }
    assert counts(jobs.run(kind, *flags)) == (0, 1, 0)


def test_encrypt_can_delete_its_sources(jobs):
    files = write(jobs.src, some_files())
    jobs.run("encrypt", "--key", "k", *jobs.to, "--include", "f0")
    assert jobs.run("encrypt", "--key", "k", *jobs.to, "--delete-source")["deleted_sources"] == 5
    assert (contents(jobs.src), opened(jobs.dst)) == ({}, files)


def test_a_destination_may_lie_inside_the_source_but_not_around_it(jobs):
    files = write(jobs.src, some_files())
    jobs.refuse("encrypt", "--key", "k", "--to", jobs.source, saying="is the source")
    jobs.refuse("encrypt", "--key", "k", "--to", "src:", saying="holds the source")
    for expected in (5, 0, 0), (0, 5, 0):
        assert counts(jobs.run("encrypt", "--key", "k", "--to", f"{jobs.source}/in")) == expected
    assert opened(jobs.src / "in") == files


def test_a_prefix_is_whole_components_and_may_be_one_file(jobs):
    write(jobs.src, sealed(dict.fromkeys(["logs/a", "logs/b/c", "logs2/a", "logs.txt"], b"")))
    top = jobs.source
    for prefix, expected in ("logs", 2), ("logs/", 2), ("logs.txt", 1):
        jobs.source = f"{top}/{prefix}"
        assert counts(jobs.run("rewrap", "--key", "new", "--dry-run")) == (expected, 0, 0)
    jobs.run("decrypt", "--to", f"{jobs.destination}/copy")
    assert len(contents(jobs.dst)) == 1
    jobs.source = f"{top}/log"
    jobs.refuse("verify", saying="no such")


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--include *.csv", "a.csv x/b.csv tmp/c.csv"),
        ("--include *.csv --exclude tmp", "a.csv x/b.csv"),
        ("--include x/* --include a.*", "a.csv x/b.csv x/d.txt"),
        ("--exclude [ab].csv", "tmp/c.csv x/d.txt"),
    ],
)
def test_filters(jobs, filters, expected):
    write(jobs.src, dict.fromkeys(["a.csv", "x/b.csv", "tmp/c.csv", "x/d.txt"], b""))
    jobs.run("encrypt", "--key", "k", *jobs.to, *filters.split())
    assert contents(jobs.dst).keys() == set(expected.split())


def test_shards_share_out_every_object_once(jobs):
    files = write(jobs.src, some_files(60, 1))
    shards = [jobs.run("encrypt", "--key", "k", *jobs.to, "--shard", f"{i}/3") for i in range(3)]
    assert all(0 < job["changed_objects"] == job["listed_objects"] for job in shards)
    assert sum(job["changed_objects"] for job in shards) == 60
    assert opened(jobs.dst) == files


def test_a_dry_run_tells_the_bytes_and_writes_nothing(jobs):
    old = sealed(some_files(size=1000))
    before = write(jobs.src, old | sealed({"done": b""}, NEW_KEY))
    size = sum(map(len, old.values()))
    job = jobs.run("rewrap", "--key", "new", "--dry-run")
    assert (counts(job), job["changed_bytes"], job["dry_run"]) == ((5, 1, 0), 5 * HEADER, True)
    assert (
        jobs.run("reencrypt", "--key", "new", "--exclude", "done", "--dry-run")["changed_bytes"]
        == size
    )
    flags = "--key", "k", *jobs.to, "--delete-source", "--dry-run"
    text = jobs.caller.ctl("job", "run", "encrypt", jobs.source, *flags).decode()
    assert re.search(rf"would change +6 objects, .*\({size + HEADER + 16} bytes\)", text)
    assert contents(jobs.src) == before
    assert not jobs.dst.exists()


def test_the_rate_limit_holds_a_job_back(jobs):
    write(jobs.src, some_files(30, 100_000))
    assert jobs.run("encrypt", "--key", "k", *jobs.to, "--rate", "2MB")["seconds"] > 0.45


def test_a_manifest_selects_objects_and_gives_their_contexts(jobs, tmp_path):
    contexts = {"报告, 1.txt": ' a;"b"\n', "d/0012": "0012", "plain": ""}
    write(jobs.src, dict.fromkeys([*contexts, "unlisted"], b"data"))
    rows = [("Size", "File Name", "Context"), *((4, *row) for row in contexts.items())]
    manifest = write_csv(tmp_path / "m.txt", *rows, encoding="utf-16", dialect="excel-tab")
    flags = "--manifest", manifest, "--ignore-column", "size", "--context", "usual"
    jobs.run("encrypt", "--key", "k", *jobs.to, *flags)
    written = contents(jobs.dst)
    assert written.keys() == contexts.keys()
    for name, context in contexts.items():
        assert open_object(KEY, written[name], (context or "usual").encode()) == b"data"


def test_a_manifest_may_come_in_several_parts(jobs, tmp_path):
    files = write(jobs.src, some_files(30))
    rows = [json.dumps({"name": name, "context": name, "error": "x" * 99_999}) for name in files]
    (tmp_path / "m.jsonl").write_text("\n".join(rows))
    jobs.run("encrypt", "--key", "k", *jobs.to, "--manifest", tmp_path / "m.jsonl")
    written = contents(jobs.dst).items()
    assert {name: open_object(KEY, data, name.encode()) for name, data in written} == files


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("a,1\nb,2\na,3", "lines 2 and 4"), ("a,1\nb,2,3", "line 3")],
    ids=["twice", "ragged"],
)
def test_a_fault_in_a_manifest_stops_the_job_before_any_work(jobs, tmp_path, rows, cause):
    write(jobs.src, {"a": b"", "b": b""})
    (tmp_path / "m.csv").write_text(f"name,context\n{rows}\n")
    jobs.refuse("encrypt", "--key", "k", *jobs.to, "--manifest", tmp_path / "m.csv", saying=cause)


def test_a_name_in_a_manifest_that_is_not_there_is_a_failure(jobs, tmp_path):
    write(jobs.src, sealed({"a": b""}))
    manifest = write_csv(tmp_path / "m.csv", ["name"], ["a"], ["./a"], ["typo"])
    job = jobs.fail("verify", "--manifest", manifest)
    assert (counts(job), causes(job).keys()) == ((1, 0, 1), {"typo"})


@pytest.mark.parametrize("report_name", ["left.csv", "left.jsonl"])
def test_a_report_of_odd_names_serves_as_the_next_manifest(jobs, tmp_path, report_name):
    names = ["=1+1", "-rf", " a ", "a\r\nb", 'q"\\,;', "报告", "\x1b[2J", "n" * 255, "caf\udce9"]
    files = dict.fromkeys(names, b"data")
    write(jobs.src, sealed(files, KEY, b"c") | sealed({"fine": b""}))
    report = tmp_path / report_name
    job = jobs.fail("reencrypt", "--key", "new", "--report", report)
    assert counts(job) == (1, 0, len(names))
    assert b"\x1b" not in jobs.caller.ctl("job", "show", job["id"])
    form = report.suffix[1:]
    assert jobs.caller.ctl("job", "report", job["id"], "--format", form) == report.read_bytes()

    flags = "--key", "new", "--context", "c", "--new-context", "", "--manifest", report
    assert counts(jobs.run("reencrypt", *flags, "--report", report)) == (len(names), 0, 0)
    assert opened(jobs.src, NEW_KEY) == files | {"fine": b""}
    assert jobs.run("reencrypt", *flags)["listed_objects"] == 0


def test_a_long_report_is_whole_and_the_summary_is_short(jobs, tmp_path):
    names = [f"missing/{i}" for i in range(2500)]
    manifest = write_csv(tmp_path / "m.csv", ["name", "context"], *([n, n] for n in names))
    job = jobs.fail("verify", "--manifest", manifest, "--report", tmp_path / "r.csv")
    assert (job["failed_objects"], len(job["failures"])) == (2500, 100)
    with (tmp_path / "r.csv").open(newline="") as report:
        rows = list(csv.DictReader(report))
    assert sorted(row["name"] for row in rows) == sorted(names)
    assert all(row["error"] and row["context"] == row["name"] for row in rows)
    assert b"and 2490 more" in jobs.caller.ctl("job", "show", job["id"])


def test_a_report_that_cannot_be_written_or_would_lose_rows_is_refused_first(jobs, tmp_path):
    write(jobs.src, {"a": b""})
    manifest = tmp_path / "m.csv"
    manifest.write_text('name\na\n"never closed\n')
    before = manifest.read_bytes()
    flags = "--key", "k", *jobs.to
    jobs.refuse("encrypt", *flags, "--report", tmp_path / "no/r.csv", saying="cannot create")
    flags += "--manifest", manifest, "--report", manifest
    jobs.refuse("encrypt", *flags, "--dry-run", saying="would replace the manifest")
    jobs.refuse("encrypt", *flags, saying="line 3")
    assert manifest.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("encrypt src:a --key k", "encrypt needs --to"),
        ("encrypt src:a --to dst:", "encrypt needs --key"),
        ("migrate src:a --to dst: --key k", "migrate needs --from-key"),
        ("verify src:a --to dst:", "--to does not go with verify"),
        ("rewrap src:a --new-context c", "--new-context does not go with rewrap"),
        ("reencrypt src:a --delete-source", "--delete-source does not go with reencrypt"),
        ("rewrap src:a --keep-modes", "--keep-modes does not go with rewrap"),
        ("reencrypt src:a --iv 00", "--iv does not go with reencrypt"),
        ("rewrap /srv/data", "stores and a colon"),
        ("rewrap s3://bucket/a", "stores and a colon"),
        ("rewrap src:a --shard 4/4", "from 0 to N - 1"),
        ("rewrap src:a --rate 0", "above zero"),
        ("rewrap src:a --detach --report r.csv", "excludes"),
        ("rekey src:a", "give encrypt, decrypt"),
    ],
)
def test_wrong_usage(daemon, arguments, phrase):
    assert_refused(daemon.attempt("job", "run", *arguments.split()), phrase, status=2)


def test_unknown_names_are_refused(jobs):
    write(jobs.src, some_files())
    jobs.refuse("encrypt", "--key", "nokey", *jobs.to, saying="nokey")
    jobs.refuse("encrypt", "--key", "k", "--to", "nostore:", saying="nostore")
    for command in "show", "resume", "cancel", "report":
        assert_refused(jobs.caller.attempt("job", command, "nojob"), "nojob")
    for spec in {"kind": 99}, {"kind": 5, "legacy": {"encoding": 99}}:
        result = jobs.caller.grpcurl("sm4d.v1.JobService.StartJob", {"spec": spec})
        assert b"99 is unknown" in result.stderr


def test_a_cancelled_job_leaves_whole_objects_and_resumes(jobs):
    files = write(jobs.src, some_files(100, 1000))
    job_id = jobs.start_slowly("encrypt", "--key", "k", *jobs.to)
    assert jobs.start_slowly("encrypt", "--key", "k", *jobs.to) == job_id
    assert jobs.command("list")["jobs"][0]["id"] == job_id
    assert jobs.command("cancel", job_id)["state"] == "cancelled"
    done = opened(jobs.dst)
    assert done.items() < files.items()
    # Its rate is part of the job, so it is left little to do.
    for name in files.keys() - done.keys():
        (jobs.src / name).unlink()
    write(jobs.src, {"last": b"1"})
    job = jobs.command("resume", job_id)
    assert (job["state"], counts(job)) == ("done", (1, len(done), 0))


@pytest.fixture
def own_jobs(start, folder):
    """On a daemon of the test's own."""
    (folder / "sm4d.toml").write_text(make_stores(folder))
    daemon = start("--config", folder / "sm4d.toml")
    daemon.import_key("k", KEY)
    return Jobs(daemon, folder)


def read_until(terminal, pattern):
    seen = b""
    while not (match := re.search(pattern, seen)):
        assert select.select([terminal], [], [], PATIENCE)[0], seen
        seen += os.read(terminal, 4096)
    return match


def test_a_terminal_shows_progress_and_the_job_outlives_ctrl_c(own_jobs):
    jobs = own_jobs
    with (jobs.src / "sparse").open("wb") as file:
        file.truncate(10**9)
    terminal, its_side = pty.openpty()
    flags = "--key", "k", *jobs.to, "--rate", "2MB"
    client = jobs.caller.spawn("job", "run", "encrypt", jobs.source, *flags, stderr=its_side)
    read_until(terminal, rb"\d+% .*B/s +[\d:]+ left +0/1")
    client.send_signal(signal.SIGINT)
    job_id = read_until(terminal, rb"`sm4ctl job cancel (\S+)` stops it")[1].decode()
    assert client.wait(PATIENCE) != 0
    os.close(terminal)
    os.close(its_side)
    assert jobs.command("show", job_id)["state"] == "running"


def test_a_client_whose_daemon_stops_says_how_to_go_on(own_jobs, start, folder):
    jobs = own_jobs
    write(jobs.src, some_files(3, 100_000))
    flags = "--key", "k", *jobs.to, "--rate", "1kB"
    client = jobs.caller.spawn("job", "run", "encrypt", jobs.source, *flags, stdout=subprocess.PIPE)
    wait_until(lambda: any(job["state"] == "running" for job in jobs.command("list")["jobs"]))
    (job,) = jobs.command("list")["jobs"]
    jobs.caller.stop()
    assert_refused(outcome(client), f"`sm4ctl job resume {job['id']}`")
    jobs.caller = start("--config", folder / "sm4d.toml")
    assert jobs.command("show", job["id"])["state"] == "interrupted"
