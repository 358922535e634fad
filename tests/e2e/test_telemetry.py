"""Frames in, readings out."""

import base64
import json
import random
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest
from frames import (
    Device,
    Link,
    address,
    brief,
    ccm_seal,
    configured,
    exchange,
    framed,
    ingest,
    listening,
    readings,
)
from programs import DAEMON, KEY, PATIENCE, ROOT, assert_refused, run, wait_until


@pytest.fixture
def hub(start):
    return start(*listening())


def test_the_reference_ccm_gives_a_known_answer():
    sealed = ccm_seal(KEY, bytes(range(13)), bytes(range(14)), b"abc")
    assert sealed.hex() == "b3726740e8084406726e70"


@pytest.mark.parametrize("suite", ["gcm", "ccm"])
def test_readings_of_every_size_arrive_and_are_stored_encrypted(hub, suite):
    device = Device(2**32 - 1, suite).enrol(hub)
    dice = random.Random(1)
    sent = [(2**32 - 1 - size, dice.randbytes(size)) for size in [*range(50), 1023, 1024]]
    frames = [device.frame(*reading) for reading in sent]
    before = datetime.now(UTC)
    assert exchange(hub, *frames) == list(map(device.ack, frames))
    assert readings(hub) == [(device.number, *reading) for reading in sent]
    first = json.loads(hub.ctl("telemetry", "read").splitlines()[0])
    assert before <= datetime.fromisoformat(first["received"]) <= datetime.now(UTC)
    for file in [hub.log, *filter(lambda path: path.is_file(), hub.state.iterdir())]:
        for secret in (sent[32][1], device.key, device.key.hex().encode()):
            assert secret not in file.read_bytes()


def test_each_refusal_has_its_reason_and_spares_the_rest(start, hub):
    device, gone = Device(1, "gcm").enrol(hub), Device(2, "ccm").enrol(hub)
    hub.ctl("device", "revoke", "2")
    good, late = device.frame(5), device.frame(1)
    cases = [
        (good, "STORED"),
        (good, "REPEAT"),
        (device.frame(5, b"other"), "COUNTER_REUSED"),
        (b"", "MALFORMED"),
        (good[:24], "MALFORMED"),
        (device.ack(good), "MALFORMED"),
        (device.frame(6, bytes(1025)), "MALFORMED"),
        (Device(3, "gcm").frame(1), "UNKNOWN_DEVICE"),
        (gone.frame(1), "REVOKED"),
        (Device(1, "ccm", device.key).frame(7), "WRONG_SUITE"),
        (late[:-1] + bytes([late[-1] ^ 1]), "BAD_TAG"),
        (good[:9] + bytes([good[9] ^ 1]) + good[10:], "BAD_TAG"),
        (late, "STORED"),
    ]
    reply = ingest(hub, *(frame for frame, _ in cases))
    assert reply["verdicts"] == [f"VERDICT_{verdict}" for _, verdict in cases]
    assert reply["acks"]["lengths"] == [25, 25, *[0] * 10, 25]
    assert base64.b64decode(reply["acks"]["data"]) == 2 * device.ack(good) + device.ack(late)
    assert readings(hub) == [(1, 5, b"reading"), (1, 1, b"reading")]
    assert hub.json("telemetry", "status")["unknown_devices"] == [3]

    shown = hub.json("device", "show", "1")
    counts = {"stored": 2, "repeat": 1, "wrong-suite": 1, "bad-tag": 2, "counter-reused": 1}
    assert shown["frames"] == counts
    assert (shown["last_counter"], shown["last_refusal"]) == (1, "bad-tag")
    assert hub.json("device", "show", "2")["last_heard"] is None
    hub.stop()
    assert start().json("device", "show", "1") == shown


def test_udp_answers_each_good_datagram(hub):
    device = Device(1, "ccm").enrol(hub)
    largest = Device(2, "gcm").enrol(hub)
    with socket.socket(type=socket.SOCK_DGRAM) as modem:
        modem.settimeout(PATIENCE)
        modem.connect(address(hub, "udp"))
        for junk in (b"", b"AT\r\n", largest.frame(1, bytes(1024)) + b"x", bytes(9000)):
            modem.send(junk)
        for frame in (device.frame(1), device.frame(1), device.frame(0, b"")):
            modem.send(frame)
            assert modem.recv(99) == device.ack(frame)
    assert readings(hub) == [(1, 1, b"reading"), (1, 0, b"")]


def test_tcp_takes_frames_cut_anywhere_and_drops_only_the_senseless(hub):
    device = Device(1, "ccm").enrol(hub)
    where = address(hub, "tcp")
    with Link(where) as slow, Link(where) as web, Link(where) as zeros:
        slow.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with Link(where) as pacer:
            for byte in framed(b"junk", device.frame(1)):
                slow.socket.send(bytes([byte]))
                pacer.send(device.frame(0))
                assert pacer.receive() == device.ack(device.frame(0))
        assert slow.receive() == device.ack(device.frame(1))
        web.socket.sendall(b"GET / HTTP/1.1\r\n\r\n")
        zeros.socket.sendall(bytes(200))
        assert (web.receive(), zeros.receive()) == (None, None)
        slow.send(device.frame(2))
        assert slow.finish() == [device.ack(device.frame(2))]


def test_idle_connections_give_way_to_devices(start, folder):
    hub = start(*listening(), *configured(folder, max_connections=8))
    device = Device(1, "gcm").enrol(hub)
    where = address(hub, "tcp")
    with ExitStack() as stack:
        proven = stack.enter_context(Link(where))
        proven.send(device.frame(1))
        assert proven.receive()
        idle = [stack.enter_context(Link(where)) for _ in range(40)]
        assert exchange(hub, device.frame(2)) == [device.ack(device.frame(2))]
        assert idle[0].receive() is None
        proven.send(device.frame(3))
        assert proven.receive() == device.ack(device.frame(3))


def test_a_silent_connection_is_closed(start, folder):
    with Link(address(start(*listening(), *configured(folder, idle_timeout="1s")), "tcp")) as link:
        assert link.receive() is None


def test_what_was_acknowledged_survives_kill_and_is_stored_once(start):
    hub = start(*listening())
    devices = [Device(1, "gcm").enrol(hub), Device(2, "ccm").enrol(hub)]
    sent = [(d, counter, bytes([d.number]) * 9) for d in devices for counter in range(600)]
    random.Random(2).shuffle(sent)
    frames = [device.frame(*rest) for device, *rest in sent]
    expected = [(device.number, *rest) for device, *rest in sent]
    for acks in (1, 300, 700):
        with Link(address(hub, "tcp")) as link:
            for frame in frames[: acks + 200]:
                link.send(frame)
            assert all(link.receive() for _ in range(acks))
            hub.kill()
        hub = start(*listening())
        assert readings(hub)[:acks] == expected[:acks]
    assert exchange(hub, sent[0][0].frame(sent[0][1], b"changed")) == []
    assert len(exchange(hub, *frames)) == len(frames)
    assert readings(hub) == expected
    assert hub.json("device", "show", "1")["frames"]["stored"] == 600


def test_a_frame_that_cannot_be_written_gets_no_ack_until_it_can(start):
    hub = start(*listening(), preexec_fn=lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN))
    device = Device(1, "gcm").enrol(hub)
    allowed = resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, (4096, allowed[1]))
    assert ingest(hub, *[device.frame(1)] * 2)["verdicts"] == ["VERDICT_NOT_STORED"] * 2
    resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, allowed)
    assert ingest(hub, device.frame(1))["verdicts"] == ["VERDICT_STORED"]
    assert readings(hub) == [(1, 1, b"reading")]


def test_expired_frames_are_reported_and_never_taken_as_new(start, folder):
    hub = start(*listening())
    device = Device(1, "ccm").enrol(hub)
    cursor = ("--cursor-file", folder / "cursor")
    exchange(hub, device.frame(1))
    assert len(readings(hub, *cursor)) == 1
    exchange(hub, device.frame(10), device.frame(4))
    hub.kill()
    hub = start(*configured(folder, retention="1s"))
    wait_until(lambda: readings(hub) == [])
    hub.kill()

    hub = start()
    reply = ingest(hub, *map(device.frame, (1, 10, 7, 11)))
    assert reply["verdicts"] == ["VERDICT_EXPIRED"] * 3 + ["VERDICT_STORED"]
    result = hub.attempt("telemetry", "read", *cursor)
    assert_refused(result, "2 frames expired unread", status=0)
    assert list(map(brief, result.stdout.splitlines())) == [(1, 11, b"reading")]
    assert readings(hub, *cursor) == []


def test_cursors_filters_and_pages(hub, folder):
    one, two = Device(1, "ccm").enrol(hub), Device(2, "gcm").enrol(hub)
    exchange(hub, *(one.frame(i, bytes(1024)) for i in range(2200)), two.frame(1), one.frame(2200))
    lines = hub.ctl("telemetry", "read").splitlines()
    assert [brief(line)[1] for line in lines] == [*range(2200), 1, 2200]
    cursor = str(json.loads(lines[-3])["cursor"])
    assert readings(hub, "--cursor", cursor) == [(2, 1, b"reading"), (1, 2200, b"reading")]
    assert readings(hub, "--device", "2") == [(2, 1, b"reading")]
    for foreign in int(cursor) + 9999, int(cursor) - 9999:
        assert_refused(hub.attempt("telemetry", "read", "--cursor", str(foreign)), "not from this")
    (folder / "notes").write_text("precious")
    assert_refused(hub.attempt("telemetry", "read", "--cursor-file", folder / "notes"), "no cursor")
    assert (folder / "notes").read_text() == "precious"


def test_a_follower_outlasts_restarts(start):
    hub = start(*listening())
    device = Device(1, "gcm").enrol(hub)
    with hub.spawn("telemetry", "read", "--follow", stdout=subprocess.PIPE) as follower:
        try:
            for counter, end in enumerate(["stop", "kill", "stop"]):
                exchange(hub, device.frame(counter))
                assert brief(follower.stdout.readline()) == (1, counter, b"reading")
                getattr(hub, end)()
                hub = start(*listening())
        finally:
            follower.kill()


def test_a_damaged_frame_is_passed_over_aloud(start, hub):
    device = Device(1, "gcm").enrol(hub)
    frames = list(map(device.frame, range(3)))
    ingest(hub, *frames)
    hub.stop()
    with closing(sqlite3.connect(hub.state / "telemetry.db")) as database, database:
        (entries,) = database.execute("SELECT entries FROM log").fetchone()
        database.execute("UPDATE log SET entries = ?", [entries.replace(frames[1][9:], bytes(23))])
    result = start().attempt("telemetry", "read")
    assert_refused(result, "1 frames were passed over", status=0)
    assert [brief(line)[1] for line in result.stdout.splitlines()] == [0, 2]


@pytest.mark.parametrize(
    ("flag", "value", "phrase"),
    [
        ("--telemetry-tcp", "7400", "HOST:PORT"),
        ("--telemetry-udp", "127.0.0.1:65536", "HOST:PORT"),
        ("--telemetry-mqtt", "127.0.0.1:1", "mqtt[s]://"),
        ("--telemetry-mqtt", "mqtt://me:hunter2@127.0.0.1:1", "mqtt_password_file"),
    ],
)
def test_a_bad_address_stops_the_start(start, folder, flag, value, phrase):
    start().stop()
    result = run(*DAEMON, "--state", folder / "state", flag, value)
    assert result.returncode in (1, 2)
    assert_refused(result, phrase, status=result.returncode)
    assert b"hunter2" not in result.stderr


def test_a_port_in_use_stops_the_start(start, hub, folder):
    start(state=folder / "other").stop()
    for transport in ("tcp", "udp"):
        taken = hub.json("telemetry", "status")[transport]
        result = run(*DAEMON, "--state", folder / "other", f"--telemetry-{transport}", taken)
        assert_refused(result, taken, "in use")


def test_the_first_store_still_opens(start, folder):
    """Device 1's last frame is in the log but not yet in the index."""
    fixture = ROOT / "tests/fixtures/v1/telemetry"
    shutil.copytree(fixture / "state", folder / "state")
    (folder / "state").chmod(0o700)
    (folder / "state/root.key").chmod(0o600)
    hub = start(*listening(), *configured(folder, retention="36500d"))
    stored = [(1, 0, b"gcm"), (2, 7, b"old key"), (2, 0, b"new key"), (1, 1, b"")]
    assert readings(hub) == stored
    frames, acks = zip(*map(str.split, (fixture / "frames").read_text().splitlines()), strict=True)
    again = exchange(hub, *map(bytes.fromhex, frames))
    assert [ack.hex() for ack in again] == [acks[0], *acks[2:]]
    assert readings(hub) == stored
