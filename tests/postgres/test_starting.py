"""The database's settings, and moving a keyring between SQLite and PostgreSQL."""

import os

import pytest
from cluster import new_token, seal
from frames import Device, ingest, readings
from programs import KEY, assert_refused

from server import PASSWORD


def test_no_root_key_is_made_and_a_wrong_one_is_refused(cluster):
    url = cluster.folder / "url"
    url.write_text(cluster.server.url(cluster.database))
    flags = "--database-url-file", url
    assert_refused(cluster.attempt_start("b", *flags), "is missing", "openssl rand")
    cluster.start("a").import_key("k", KEY)
    assert_refused(cluster.attempt_start("b", *flags), "is missing", "stored keys need it")
    assert not (cluster.folder / "b/root.key").exists()
    wrong = cluster.settings("b", roots=[os.urandom(16)])
    assert_refused(cluster.attempt_start("b", *wrong), "wrong one")


def test_the_ways_to_name_a_database(cluster, monkeypatch):
    flags = cluster.settings("a")
    plain = f"host={cluster.server.folder} port=5432 user=sm4d dbname={cluster.database}"
    for text, encoding in [
        (cluster.server.url(cluster.database) + "\r\n", "utf-16"),
        (f"{plain} password={PASSWORD}\r\n".replace(" ", "\r\n"), "utf-8-sig"),
    ]:
        (cluster.folder / "a.url").write_text(text, encoding)
        cluster.start_with("a", *flags).stop()
    (cluster.folder / "a.toml").write_text(f'database.url = "{plain}"')
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    cluster.start_with("a", *flags).ctl("key", "create", "k")
    assert cluster.sql("SELECT name FROM keys") == "k"


@pytest.mark.parametrize(
    ("url", "phrase"),
    [
        ("postgresql://sm4d:hunter2@/{name}?host={host}", "password authentication failed"),
        ("host={host}/none password=hunter2", "cannot connect"),
        ("postgresql://sm4d:hunter2%zz@/{name}?host={host}", "%25"),
        ("postgresql://sm4d:hunter2/x@/{name}?host={host}", "%2F"),
        ("host={host} password=my hunter2", "not valid"),
        ("hunter2", "not valid"),
        (" \n", "is empty"),
    ],
)
def test_a_bad_url_is_explained_and_not_echoed(cluster, url, phrase):
    url = url.format(name=cluster.database, host=cluster.server.folder)
    result = cluster.attempt_start("a", *cluster.settings("a", url=url))
    assert_refused(result, phrase)
    assert b"hunter2" not in result.stderr


def test_a_url_in_place_of_a_file_is_not_echoed(cluster):
    result = cluster.attempt_start("a", "--database-url-file", cluster.server.url("none"))
    assert_refused(result, "in place of a file")
    assert PASSWORD.encode() not in result.stderr


def test_a_server_that_is_unfit_is_refused(cluster):
    server, flags = cluster.server, cluster.settings("a")
    server.sql(f"ALTER DATABASE {cluster.database} OWNER TO postgres")
    assert_refused(cluster.attempt_start("a", *flags), "permission denied", "owner")
    server.sql(f"ALTER DATABASE {cluster.database} SET default_transaction_read_only = on")
    assert_refused(cluster.attempt_start("a", *flags), "read-only")
    server.stop()
    server.start(fsync="off")
    try:
        cluster.database = server.new_database()
        assert_refused(cluster.attempt_start("a", *cluster.settings("a")), "fsync off")
    finally:
        server.stop()
        server.start()


def test_a_keyring_moves_to_postgresql_and_back(cluster, monkeypatch):
    # A backup does not count the keys that were handed out.
    monkeypatch.setenv("SM4D_CIPHER_IN", "daemon")
    shared = cluster.settings("a", "audit.enabled = true")
    (cluster.folder / "alone.toml").write_text("audit.enabled = true")
    alone = "--config", cluster.folder / "alone.toml", *shared[2:]
    daemon = cluster.start_with("a", *alone)
    daemon.import_key("k", KEY)
    sealed = seal(daemon)
    daemon.ctl("key", "rotate", "k")
    daemon.ctl("key", "rotate", "k")
    daemon.ctl("key", "disable", "k", "--version", "2")
    daemon.ctl("key", "schedule", "k", "--every", "90d")
    daemon.ctl("key", "create", "disk", "--purpose", "xts-ieee")
    _, caller = new_token(daemon, "app", "decrypt", "k")
    daemon.ctl("token", "revoke", new_token(daemon, "gone", "encrypt", "*")[0])
    device = Device(1, "ccm").enrol(daemon)
    ingest(daemon, device.frame(0))

    def everything(daemon):
        lists = [(part, "list") for part in ("key", "token", "grant", "device")]
        return [daemon.json(*command) for command in [("key", "show", "k"), *lists]]

    for name, flags in (("there", shared), ("back", alone)):
        daemon.ctl("backup", "create", "-o", cluster.folder / name)
        before = everything(daemon)
        daemon.stop()
        if flags is shared:
            assert_refused(cluster.attempt_start("a", *flags), "sm4d.db", "holds a keyring")
            (daemon.state / "sm4d.db").rename(cluster.folder / "sm4d.db.old")
        daemon = cluster.start_with("a", *flags)
        daemon.ctl("backup", "restore", cluster.folder / name)
        assert everything(daemon) == before
        assert daemon.ctl(*caller, "decrypt", data=sealed) == b"text"
        assert ingest(daemon, device.frame(0))["verdicts"] == ["VERDICT_REPEAT"]
        assert readings(daemon) == [(1, 0, b"reading")]
        assert daemon.json("audit", "verify")["first_entry"] == 1
        daemon.ctl("key", "create", name)
    assert cluster.sql("SELECT name FROM keys ORDER BY name").split() == ["disk", "k", "there"]
