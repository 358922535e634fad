from datetime import datetime, timedelta, timezone

import pytest
import sm4d
from sm4d.v1 import daemon_pb2


def test_the_life_of_a_version(client, daemon):
    keys = client.keys
    (first,) = keys.create("life").versions
    assert abs(first.created - datetime.now(timezone.utc)) < timedelta(minutes=10)
    assert (first.state, first.imported, first.last_used) == ("enabled", False, None)
    record = client.encrypt("life", b"value")
    assert record[1:9] == first.key_id
    assert keys.rotate("life").encrypting_version == 2

    assert keys.disable("life", 1).versions[0].state == "disabled"
    with pytest.raises(sm4d.FailedPreconditionError, match="disabled"):
        client.decrypt(record)
    doomed = keys.destroy("life", 1).versions[0]
    assert doomed.state == "destroying"
    assert doomed.destroy_time > datetime.now(timezone.utc)
    assert keys.cancel_destruction("life", 1).versions[0].state == "disabled"
    keys.enable("life", 1)
    assert client.decrypt(record) == b"value"
    used = keys.get("life").versions[0]
    assert (used.encryptions, used.decryptions) == (1, 1)


def test_a_schedule(client):
    made = client.keys.create("monthly").versions[0].created
    key = client.keys.set_rotation_period("monthly", timedelta(days=30))
    assert key.rotation_period == timedelta(days=30)
    assert key.next_rotation == made + timedelta(days=30)
    key = client.keys.set_rotation_period("monthly", None)
    assert (key.rotation_period, key.next_rotation) == (None, None)


def test_purposes_and_names(client):
    client.keys.create("disk", "xts-ieee")
    assert {key.name: key.purpose for key in client.keys.list()}["disk"] == "xts-ieee"
    with pytest.raises(sm4d.AlreadyExistsError, match="disk"):
        client.keys.create("disk")
    with pytest.raises(ValueError, match="xts-gb"):
        client.keys.create("disk", "xts")


def test_any_other_call(client, daemon):
    status = client.call(daemon_pb2.GetStatusRequest(), daemon_pb2.GetStatusResponse)
    assert status.cpu_backend == daemon.json("status")["cpu_backend"]
