"""A shared database that is altered without the root key, or put back in time."""

import pytest
from cluster import at_once, new_token, seal
from programs import KEY, assert_refused, wait_until
from tampering import DOWNGRADE, FIXTURES, FORGERIES, accepting, check_sample, populate


def test_no_forgery_is_taken_by_this_daemon_or_a_new_one(cluster):
    daemon = cluster.start("a")
    populate(daemon)
    daemon.stop()
    good = cluster.database
    other_backup_key = "UPDATE master_key SET wrapped_backup_key = wrapped"
    for number, forgery in enumerate([*FORGERIES, other_backup_key, DOWNGRADE]):
        cluster.database = cluster.server.new_database(template=good)
        cluster.sql(forgery)
        for name in ("a", f"new{number}"):
            refusal = cluster.attempt_start(name, *cluster.settings(name))
            assert_refused(refusal, "--accept-database")


def test_a_running_daemon_takes_no_forgery_along_with_a_true_change(cluster, pair):
    a, b = pair
    a.import_key("k", KEY)
    _, caller = new_token(a, "app", "decrypt", "k")
    b.ctl("grant", "list")
    cluster.sql("INSERT INTO grants VALUES ('app', 'encrypt', '*', 0, 0, 999999)")
    assert_refused(b.attempt(*caller, "encrypt", "--key", "k"), "no encrypt grant")
    a.ctl("grant", "add", "other", "status")
    assert b.attempt(*caller, "encrypt", "--key", "k").returncode == 1
    wait_until(lambda: b"was altered" in b.attempt("encrypt", "--key", "k").stderr)

    cluster.sql("DELETE FROM grants WHERE operation = 'encrypt'")
    wait_until(lambda: b.attempt("encrypt", "--key", "k").returncode == 0)


def test_a_restored_database_is_accepted_once_for_all_daemons(cluster):
    a = cluster.start("a")
    a.import_key("k", KEY)
    token, _ = new_token(a, "app", "encrypt", "k")
    a.stop()
    earlier = cluster.server.new_database(template=cluster.database)
    a, b = cluster.start("a"), cluster.start("b")
    a.ctl("token", "revoke", token)
    b.ctl("token", "list")
    a.kill()
    b.kill()

    cluster.database = earlier
    # It cannot know.
    new = cluster.start("new")
    new.ctl("key", "rotate", "k")
    refusals = [cluster.attempt_start(name, *cluster.settings(name)) for name in "ab"]
    for refusal in refusals:
        assert_refused(refusal, "older copy")
    a = cluster.start("a", f'database.accept = "{accepting(refusals[0])[1]}"')
    a.ctl("key", "rotate", "k")
    for daemon in (new, cluster.start("b")):
        assert daemon.ctl("decrypt", data=seal(a)) == b"text"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_dump_opens_and_is_authenticated_from_then_on(cluster, version):
    sample = FIXTURES / version / "access"
    cluster.root = bytes.fromhex((sample / "state/root.key").read_text())
    cluster.sql((sample / "postgres.sql").read_text())
    for daemon in at_once(cluster.start, "ab"):
        check_sample(daemon)
    # As a daemon of the first release ends each of its changes.
    old = cluster.server.psql("INSERT INTO changes VALUES ('keys', 999, 1)", cluster.database)
    assert "upgrade_this_sm4d" in old.stderr
    cluster.sql("UPDATE grants SET revoked = 0")
    assert_refused(cluster.attempt_start("c", *cluster.settings("c")), "was altered")
