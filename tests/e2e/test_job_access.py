"""A job reaches only what its caller may, and only inside its stores."""

import os

import pytest
from network import Site
from programs import KEY, assert_refused, wait_until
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

ENCRYPTING = "store-read src", "store-write dst", "encrypt k"


class Operator:
    """A caller with a token, on the daemon's own socket."""

    def __init__(self, daemon, *grants):
        self.daemon, self.name = daemon, f"operator-{os.urandom(4).hex()}"
        self.file = daemon.state.parent / f"{self.name}.token"
        self.token_id = daemon.json("token", "create", self.name, "-o", self.file)["id"]
        for grant in grants:
            self.change("add", grant)

    def change(self, how, grant):
        self.daemon.ctl("grant", how, self.name, *grant.split())

    def attempt(self, *arguments):
        return self.daemon.attempt("--token-file", self.file, *arguments)

    def ctl(self, *arguments):
        return self.daemon.ctl("--token-file", self.file, *arguments)


@pytest.mark.parametrize(
    ("command", "grants"),
    [
        ("encrypt --key k --to dst:p", ENCRYPTING),
        ("encrypt --key k --to dst:p --delete-source", (*ENCRYPTING, "store-write src")),
        ("decrypt --to dst:p", ("store-read src", "store-write dst", "decrypt k")),
        ("verify", ("store-read src", "decrypt k")),
        ("rewrap --key new", ("store-read src", "store-write src", "rewrap k", "rewrap new")),
        ("reencrypt --key new", ("store-read src", "store-write src", "decrypt k", "encrypt new")),
        (
            f"migrate --key k --to dst:p --from-key old --iv {'00' * 16} --unchecked",
            (*ENCRYPTING, "decrypt old"),
        ),
    ],
    ids=["encrypt", "delete", "decrypt", "verify", "rewrap", "reencrypt", "migrate"],
)
def test_a_job_needs_each_of_its_grants(jobs, command, grants):
    if "old" in command:
        jobs.caller.import_key("old", noise(16), "ctr")
    elsewhere = "store-read,store-write,encrypt,decrypt,rewrap other"
    operator = jobs.caller = Operator(jobs.caller, elsewhere, *grants)
    before = write(jobs.src, sealed(some_files()))
    words = command.replace("dst:p", jobs.destination).split()
    for grant in grants:
        operator.change("remove", grant)
        assert_refused(jobs.attempt(*words))
        assert (contents(jobs.src), contents(jobs.dst)) == (before, {}), grant
        operator.change("add", grant)
    assert counts(jobs.run(*words)) == (5, 0, 0)


def test_verify_does_not_name_keys_that_are_not_the_callers(jobs):
    jobs.caller = Operator(jobs.caller, "store-read src", "decrypt k")
    write(jobs.src, sealed({"mine": b""}) | sealed({"theirs": b""}, NEW_KEY))
    job = jobs.fail("verify")
    assert causes(job).keys() == {"theirs"}
    assert '"new"' not in causes(job)["theirs"]
    assert sorted(key["key"] for key in job["keys"]) == ["", "k"]


def test_a_job_is_seen_by_its_caller_and_the_administrator_and_is_audited(start, folder):
    site = Site(start, folder, make_stores(folder))
    jobs = Jobs(site.caller("owner", *ENCRYPTING), folder)
    other = Jobs(site.caller("other", "store-read *"), folder)
    write(jobs.src, some_files())
    job = jobs.run("encrypt", "--key", "k", "--context", "private", *jobs.to)
    assert other.command("list") == {"jobs": []}
    for command in "show", "resume", "cancel", "report":
        assert_refused(other.caller.attempt("job", command, job["id"]))
    assert [each["caller"] for each in site.daemon.json("job", "list")["jobs"]] == ["owner"]
    (start,) = (entry for entry in site.entries() if entry.get("method") == "StartJob")
    assert (start["caller"], start["keys"][0]["name"]) == ("owner", "k")
    assert "private" not in site.audit.read_text()


@pytest.mark.parametrize(
    "withdrawal",
    [
        "grant remove {caller} store-write dst",
        "grant remove {caller} encrypt {key}",
        "token revoke {token}",
        "key disable {key} --version 1",
    ],
)
def test_a_running_job_stops_once_its_right_is_withdrawn(jobs, withdrawal):
    daemon, key, key_bytes = jobs.caller, jobs.src.name, os.urandom(16)
    daemon.import_key(key, key_bytes)
    operator = jobs.caller = Operator(daemon, "store-read src", "store-write dst", f"encrypt {key}")
    files = write(jobs.src, some_files())
    job_id = jobs.start_slowly("encrypt", "--key", key, *jobs.to)
    wait_until(lambda: daemon.json("job", "show", job_id)["state"] == "running")
    daemon.ctl(*withdrawal.format(caller=operator.name, key=key, token=operator.token_id).split())
    wait_until(lambda: daemon.json("job", "show", job_id)["state"] == "failed")
    assert daemon.json("job", "show", job_id)["error"]
    assert opened(jobs.dst, key_bytes).items() < files.items()


@pytest.fixture
def outside(jobs):
    """A folder beside the stores, which must end as it began."""
    folder = jobs.src.parents[1] / f"outside-{jobs.src.name}"
    before = write(folder, sealed({"secret": b"secret"}))
    yield folder
    assert contents(folder) == before


def test_links_and_special_files_are_reported_and_not_followed(jobs, outside):
    write(jobs.src, sealed({"real": b"real"}))
    (jobs.src / "file").symlink_to(outside / "secret")
    (jobs.src / "folder").symlink_to(outside)
    os.mkfifo(jobs.src / "pipe")
    for command in ("decrypt", *jobs.to), ("rewrap", "--key", "new"), ("reencrypt",):
        assert causes(jobs.fail(*command)).keys() == {"file", "folder", "pipe"}
    assert contents(jobs.dst) == {"real": b"real"}
    assert (jobs.src / "file").is_symlink()


def test_no_prefix_or_name_leads_out_of_a_store(jobs, outside, tmp_path):
    write(jobs.src, {"a": b"a"})
    (jobs.src / "link").symlink_to(outside)
    inside = jobs.source
    for place in f"src:../{outside.name}", f"{inside}/../../{outside.name}", f"{inside}/link":
        jobs.source = place
        assert_refused(jobs.attempt("rewrap", "--key", "new"))
        jobs.source = f"{inside}/a"
        assert_refused(jobs.attempt("encrypt", "--key", "k", "--to", f"{place}/copy"))
    jobs.source = inside
    for name in f"../../{outside.name}/secret", outside / "secret", "link/secret":
        manifest = write_csv(tmp_path / "m.csv", ["name"], [name])
        assert_refused(jobs.attempt("decrypt", *jobs.to, "--manifest", manifest))
    assert contents(jobs.dst) == {}


def test_a_link_at_the_destination_is_not_written_through(jobs, outside):
    write(jobs.src, {"file": b"", "folder/secret": b""})
    jobs.dst.mkdir()
    (jobs.dst / "file").symlink_to(outside / "secret")
    (jobs.dst / "folder").symlink_to(outside)
    assert counts(jobs.fail("encrypt", "--key", "k", *jobs.to, "--overwrite")) == (0, 0, 2)


def test_a_store_that_holds_the_state_folder_does_not_give_it_away(start, folder):
    make_stores(folder)
    stores = [f"--store={name}={folder / name}" for name in ("src", "dst")]
    jobs = Jobs(None, folder, "p")
    daemon = jobs.caller = start(*stores, state=jobs.src / "state")
    daemon.import_key("k", KEY)
    write(jobs.src, {"a": b"a"})
    jobs.attempt("encrypt", "--key", "k", *jobs.to, "--exclude", "state.log")
    jobs.source += "/state/root.key"
    assert_refused(jobs.attempt("encrypt", "--key", "k", "--to", "dst:p/key"))
    assert opened(jobs.dst) == {"a": b"a"}
