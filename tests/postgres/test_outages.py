"""A database that crashes, falls silent, or goes back in time."""

import formats
from cluster import new_token, seal, versions
from frames import Device, exchange, listening
from programs import KEY, assert_refused, outcome, wait_until
from tampering import accepting

from server import PASSWORD

IMPATIENT = 'database.max_staleness = "2s"'


def refuses(daemon):
    return b"refuses calls" in daemon.attempt("encrypt", "--key", "k").stderr


def test_a_crash_loses_no_key_and_needs_no_restart(cluster):
    cluster.server.sql(f"ALTER DATABASE {cluster.database} SET synchronous_commit = off")
    daemon = cluster.start("a", 'database.max_staleness = "1h"')
    cluster.sql("ALTER TABLE keys ADD committed TEXT DEFAULT current_setting('synchronous_commit')")
    daemon.ctl("key", "create", "k")
    cluster.server.stop()
    try:
        sealed = seal(daemon)
        assert_refused(daemon.attempt("key", "rotate", "k"), "PostgreSQL")
        # Another daemon may have it.
        assert_refused(daemon.attempt("encrypt", "--key", "other"), "try again")
        assert "PostgreSQL" in daemon.json("status")["warnings"][-1]
    finally:
        cluster.server.start()
    wait_until(lambda: daemon.attempt("key", "rotate", "k").returncode == 0)
    assert cluster.start("b").ctl("decrypt", data=sealed) == b"text"
    assert cluster.sql("SELECT committed FROM keys") == "on"


def health(daemon):
    return daemon.call("grpc.health.v1.Health/Check", {})["status"]


def test_a_daemon_that_is_cut_off_fails_closed_and_recovers(cluster, cable):
    a = cluster.start("a")
    a.import_key("k", KEY)
    token, caller = new_token(a, "app", "encrypt", "k")
    device = Device(1, "gcm").enrol(a)
    tcp = listening()[:2]
    b = cluster.start_with("b", *cluster.settings("b", IMPATIENT, url=cable.url), *tcp)
    frame = device.frame(0)

    cable.carrying.clear()
    a.ctl("token", "revoke", token)
    wait_until(lambda: refuses(b))
    assert_refused(b.attempt(*caller, "encrypt", "--key", "k"), "refuses calls")
    assert exchange(b, frame) == []
    wait_until(lambda: health(b) == "NOT_SERVING")
    assert_refused(b.attempt("health"), "refuses calls")
    assert health(a) == "SERVING"

    cable.carrying.set()
    wait_until(lambda: health(b) == "SERVING")
    wait_until(lambda: b"was revoked" in b.attempt(*caller, "encrypt", "--key", "k").stderr)
    wait_until(lambda: not refuses(b))
    wait_until(lambda: exchange(b, frame) == [device.ack(frame)])


def test_a_connection_that_is_lost_within_a_change(cluster, cable):
    daemon = cluster.start("a", url=cable.url)
    daemon.import_key("k", KEY)
    cable.cut_once(b"INSERT INTO held_bytes", reply=False)
    daemon.ctl("key", "rotate", "k")
    assert (cable.fault, len(versions(daemon, "state"))) == (None, 2)

    for was_made, count in ((False, 2), (True, 3)):
        # So that no periodic commit takes the cut.
        daemon.stop()
        daemon = cluster.start("a", url=cable.url)
        cable.cut_once(b"COMMIT\0", reply=was_made)
        assert_refused(daemon.attempt("key", "rotate", "k"), "may have been made")
        assert len(versions(daemon, "state")) == count
        assert cluster.start(f"b{count}").ctl("decrypt", data=seal(daemon)) == b"text"


def test_nothing_is_encrypted_under_a_version_that_the_standby_may_lack(cluster):
    server = cluster.server
    server.sql(f"ALTER DATABASE {cluster.database} SET client_min_messages = error")
    a, b = cluster.start("a"), cluster.start("b")
    a.import_key("k", KEY)

    def wait_for_standby(name):
        server.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        server.sql("SELECT pg_reload_conf()")

    def cancelled(command):
        cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        wait_until(lambda: (server.sql(cancel), command.poll() is not None)[1])
        return outcome(command)

    wait_for_standby("absent")
    try:
        # The server takes a moment to start waiting.
        wait_until(lambda: cancelled(b.spawn("grant", "add", "app", "status")).returncode != 0)
        for change in ("rotate", "k"), ("create", "new"), ("enable", "k", "--version", "1"):
            assert_refused(cancelled(b.spawn("key", *change)), "standby", "may have been made")
        for daemon in (a, b):
            assert len(versions(daemon, "state")) == 2
            assert formats.open_object(KEY, seal(daemon)) == b"text"
            assert_refused(daemon.attempt("encrypt", "--key", "new"), "standby")
    finally:
        wait_for_standby("")
    wait_until(lambda: a.json("key", "show", "k")["encrypting_version"] == 2)
    wait_until(lambda: a.attempt("encrypt", "--key", "new").returncode == 0)


def test_keys_that_the_database_has_lost_are_rescued_from_a_daemon(cluster):
    server, name = cluster.server, cluster.database
    a = cluster.start("a")
    a.import_key("k", KEY)
    a.stop()
    earlier = server.new_database(template=name)
    a = cluster.start("a", 'database.max_staleness = "1h"')
    a.ctl("key", "rotate", "k")
    sealed = seal(a)

    # The earlier copy gets as many changes, but other ones.
    b = cluster.start("b", url=server.url(earlier))
    b.ctl("key", "rotate", "k")
    b.stop()
    server.sql(f"DROP DATABASE {name} WITH (FORCE)")
    server.sql(f"ALTER DATABASE {earlier} RENAME TO {name}")
    wait_until(lambda: b"has lost changes" in a.attempt("encrypt", "--key", "k").stderr)

    a.ctl("backup", "create", "-o", cluster.folder / "rescue")
    a.stop()
    refusal = cluster.attempt_start("a", *cluster.settings("a"))
    a = cluster.start_with("a", *cluster.settings("a"), *accepting(refusal))
    a.ctl("backup", "restore", cluster.folder / "rescue")
    assert a.ctl("decrypt", data=sealed) == b"text"


def test_a_daemon_makes_a_whole_backup_with_its_database_gone(cluster):
    a = cluster.start("a")
    a.import_key("k", KEY)
    _, caller = new_token(a, "app", "encrypt", "k")
    sealed = seal(a)
    cluster.server.sql(f"DROP DATABASE {cluster.database} WITH (FORCE)")
    rescue = cluster.folder / "rescue"
    # It may be unable to note that the backup was made.
    a.attempt("backup", "create", "-o", rescue)
    a.kill()

    b = cluster.start("b", url=cluster.server.url(cluster.server.new_database()))
    b.ctl("backup", "restore", rescue)
    assert b.ctl("decrypt", data=sealed) == b"text"
    b.ctl(*caller, "encrypt", "--key", "k")


def test_a_new_password_is_read_from_the_urls_file(cluster):
    daemon = cluster.start("a")
    file = cluster.folder / "a.url"
    cluster.server.sql("ALTER ROLE sm4d PASSWORD 'renewed'")
    try:
        file.write_text(file.read_text().replace(PASSWORD, "renewed"))
        cluster.server.stop()
        cluster.server.start()
        wait_until(lambda: daemon.attempt("key", "create", "k").returncode == 0)
    finally:
        cluster.server.sql(f"ALTER ROLE sm4d PASSWORD '{PASSWORD}'")
