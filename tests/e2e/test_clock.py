"""A daemon whose clock jumps. tests/server/schedule_test.cc has the finer cases."""

import shutil
import time
from datetime import datetime

import pytest
from frames import Device, ingest, readings
from odd_host import DAY, Clock
from programs import KEY, wait_until
from tampering import FIXTURES, check_sample


def days_until(text):
    return round((datetime.fromisoformat(text).timestamp() - time.time()) / DAY)


def days_of_waits(daemon):
    key = daemon.json("key", "show", "k")
    assert key["versions"][0]["state"] == "destroying"
    return days_until(key["versions"][0]["destroy_time"]), days_until(key["next_rotation"])


@pytest.mark.parametrize(("days", "restarts"), [(400, True), (400, False), (-400, True)])
def test_nothing_is_lost_to_a_jump(start, folder, days, restarts):
    clock = Clock(folder)
    daemon = start(env=clock.environment)
    daemon.import_key("k", KEY)
    daemon.ctl("key", "rotate", "k")
    daemon.ctl("key", "schedule", "k", "--every", "30d")
    daemon.ctl("key", "disable", "k", "--version", "1")
    daemon.ctl("key", "destroy", "k", "--version", "1")
    token = "--token-file", folder / "token"
    daemon.ctl("token", "create", "app", "-o", folder / "token")
    ingest(daemon, Device(1, "gcm").enrol(daemon).frame(0))

    for error in (days, 0):
        if restarts:
            daemon.kill()
        clock.set(error)
        if restarts:
            daemon = start(env=clock.environment)
        wait_until(lambda d=daemon, error=error: days_of_waits(d) == (error + 7, error + 30))
        sealed = daemon.ctl("encrypt", "--key", "k", data=b"text")
        daemon.ctl("grant", "add", "app", "decrypt", "k")
        assert len(readings(daemon)) == 1
    assert daemon.ctl(*token, "decrypt", data=sealed) == b"text"
    daemon.ctl("key", "cancel-destroy", "k", "--version", "1")


def test_an_upgrade_under_a_wrong_clock_destroys_nothing(start, folder):
    shutil.copytree(FIXTURES / "v1/access/state", folder / "state")
    clock = Clock(folder)
    clock.set(400)
    start(env=clock.environment).stop()
    check_sample(start())
