"""A job replaces or deletes a file only if it is shown to be idle, or the user says that it is."""

import os

import odd_host
import pytest
from programs import DAEMON, KEY
from stores import NEW_KEY, Jobs, causes, contents, counts, make_stores, opened, sealed, write

STATEMENT = "--no-other-writers"
MOVES = {
    "rewrap": "rewrap --key new",
    "reencrypt": "reencrypt --key new",
    "delete": "encrypt --key new --to dst:{} --delete-source",
    "overwrite": "encrypt --key new --to dst:{} --overwrite",
}


class Move:
    """A job that would replace or delete the file `path`."""

    def __init__(self, jobs, name):
        self.jobs = jobs
        self.words = MOVES[name].format(jobs.src.name).split()
        self.result = jobs.dst if self.words[0] == "encrypt" else jobs.src
        write(jobs.src, {"a": b"data"} if self.result == jobs.dst else sealed({"a": b"data"}))
        if name == "overwrite":
            write(jobs.dst, {"a": b"in the way"})
        self.path = (jobs.dst if name == "overwrite" else jobs.src) / "a"

    def is_refused(self, *flags, saying):
        before = contents(self.jobs.src), contents(self.jobs.dst), self.path.stat().st_ino
        assert saying in causes(self.jobs.fail(*self.words, *flags))["a"]
        assert (contents(self.jobs.src), contents(self.jobs.dst), self.path.stat().st_ino) == before

    def is_made(self, *flags):
        assert counts(self.jobs.run(*self.words, *flags)) == (1, 0, 0)
        assert opened(self.result, NEW_KEY) == {"a": b"data"}


@pytest.fixture
def moves(start, folder):
    """Gives each of the named moves, on a daemon that is started with `options`."""

    def moves(names=MOVES, **options):
        (folder / "sm4d.toml").write_text(make_stores(folder))
        daemon = start("--config", folder / "sm4d.toml", **options)
        daemon.import_key("k", KEY)
        daemon.import_key("new", NEW_KEY)
        daemon.back_up()
        return [Move(Jobs(daemon, folder), name) for name in names]

    return moves


@pytest.mark.parametrize("name", MOVES)
def test_a_known_writer_keeps_its_file_whatever_is_stated_and_a_reader_does_not(jobs, name):
    move = Move(jobs, name)
    with move.path.open("ab"):
        move.is_refused(saying="open for writing")
        move.is_refused(STATEMENT, saying="open for writing")
    before = move.path.read_bytes()
    with move.path.open("rb") as reader:
        move.is_made()
        assert reader.read() == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to another user")
def test_another_users_file_takes_cap_lease_or_the_statement(moves):
    for move in moves(program=["setpriv", "--bounding-set=-lease", *DAEMON]):
        os.chown(move.path, 1234, 5678)
        with move.path.open("ab"):
            move.is_refused(saying="CAP_LEASE")
        if move.path.parent == move.jobs.src:
            move.is_refused("--dry-run", saying=STATEMENT)
        move.is_made(STATEMENT)


def test_a_file_that_other_machines_could_write_takes_the_statement(moves, folder):
    for move in moves(env=odd_host.environment(folder, HOST_SHARED_FILES="1")):
        move.is_refused(saying="other machines")
        move.is_made(STATEMENT)


def test_replacing_without_rename_exchange_takes_the_statement(moves, folder):
    environment = odd_host.environment(folder, HOST_NO_RENAME_FLAGS="1")
    for move in moves(["reencrypt", "overwrite"], env=environment):
        with move.path.open("ab"):
            move.is_refused(saying="open for writing")
            move.is_refused(STATEMENT, saying="open for writing")
        move.is_refused(saying="RENAME_EXCHANGE")
        move.is_made(STATEMENT)
