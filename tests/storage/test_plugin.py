"""The nbdkit plugin, under nbdcopy, QEMU and fio. OpenSSL checks what it stores."""

import errno
import json
import os
import random
import select
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbd
import pytest
from certificates import Authority, free_address
from disk_format import DATA, HEADER_OFFSETS, headers, open_disk, plaintext_of, read_at, write_at
from nbd import FLUSH, FUA, READ, TRIM, WRITE, ZERO, Connection, Server, tool
from programs import KEY, PATIENCE, ROOT, Daemon, assert_refused, run, wait_until

MIB = 1 << 20
TEXT = random.Random(3).randbytes(16 * MIB)


class Site:
    """A daemon, an image, and the nbdkits that serve it."""

    def __init__(self, folder):
        self.folder = folder
        self.image = folder / "image"
        self.servers = []
        self.parameters = []
        self.start_daemon()
        self.daemon.import_key("k", KEY)

    def start_daemon(self, *flags):
        self.daemon = Daemon(self.folder / "state", *flags)

    def create(self, size, *flags):
        self.daemon.ctl("disk", "create", "--key", "k", "--size", str(size), *flags, self.image)

    def fill(self, data):
        size = str(len(data))
        self.daemon.ctl("disk", "import", "--key", "k", "--size", size, "-", self.image, data=data)

    def serve(self, *parameters, **options):
        path = self.folder / f"nbd{len(self.servers)}.sock"
        server = f"server={self.daemon.address}"
        self.servers.append(
            Server(path, self.image, server, *self.parameters, *parameters, **options)
        )
        return self.servers[-1]

    def attempt(self, *parameters):
        server = f"server={self.daemon.address}"
        return nbd.attempt("nbdkit", "-U", "-", nbd.PLUGIN, server, *parameters, "--run", "true")

    def plaintext(self):
        return plaintext_of(KEY, self.image)

    def holes(self):
        disk = open_disk(KEY, self.image)
        return disk.holes(read_at(self.image, DATA, disk.size))


@pytest.fixture
def site():
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        made = Site(Path(name))
        yield made
        for process in [made.daemon.process, *(server.process for server in made.servers)]:
            process.kill()
            process.wait()


def fails_with(number):
    return pytest.raises(OSError, match=os.strerror(number))


@pytest.fixture(params=["daemon", "client"])
def both_roads(request, site):
    site.parameters.append(f"cipher-in={request.param}")


@pytest.mark.parametrize(("mode", "sector_bytes"), [("xts-ieee", "4096"), ("xts-gb", "512")])
@pytest.mark.usefixtures("both_roads")
def test_nbdcopy_both_ways(site, mode, sector_bytes):
    site.create(len(TEXT), "--mode", mode, "--sector-size", sector_bytes)
    (site.folder / "in").write_bytes(TEXT)
    server = site.serve()
    tool("nbdcopy", "--flush", site.folder / "in", server.uri)
    server.stop()
    assert site.plaintext() == TEXT
    assert tool("nbdcopy", site.serve().uri, "-") == TEXT


def test_an_ext4_image_through_qemu_passes_e2fsck(site):
    plain, back = site.folder / "plain", site.folder / "back"
    tool("mke2fs", "-q", "-t", "ext4", "-d", ROOT / "server", plain, "24M")
    # Old data shows if a zeroing is lost.
    site.fill(b"\xff" * 24 * MIB)
    uri = site.serve().uri
    tool("qemu-img", "convert", "-n", "-W", "-f", "raw", "-O", "raw", plain, uri)
    assert site.plaintext() == plain.read_bytes()
    assert not site.holes()
    tool("qemu-img", "convert", "-f", "raw", "-O", "raw", uri, back)
    tool("e2fsck", "-f", "-n", back)
    name = "app/main.cc"
    assert tool("debugfs", "-R", f"cat {name}", back) == (ROOT / "server" / name).read_bytes()


@pytest.mark.usefixtures("both_roads")
def test_fio_verifies_unaligned_writes_on_several_connections(site):
    site.create(8 * MIB)
    options = {
        "name": "verify",
        "ioengine": "nbd",
        "uri": site.serve().uri,
        "rw": "randwrite",
        "bsrange": "1536-98304",
        "size": "1536k",
        "offset": 512,
        "offset_increment": "1536k",
        "numjobs": 4,
        "iodepth": 16,
        "verify": "crc32c",
        "verify_fatal": 1,
        "output-format": "json",
        "output": "report",
    }
    tool("fio", *(f"--{name}={value}" for name, value in options.items()), cwd=site.folder)
    jobs = json.loads((site.folder / "report").read_text())["jobs"]
    assert len(jobs) == 4
    for job in jobs:
        assert job["error"] == 0
        assert job["read"]["io_bytes"] == job["write"]["io_bytes"] > MIB


@pytest.mark.parametrize(("sector", "trim"), [(4096, "erase"), (512, "erase"), (512, "punch")])
@pytest.mark.usefixtures("both_roads")
def test_random_requests_do_what_they_would_to_memory(site, sector, trim):
    site.create(3 * MIB, "--sector-size", str(sector))
    model, dice = bytearray(3 * MIB), random.Random(sector)

    def near_a_sector(reach):
        return max(0, dice.randrange(reach) // sector * sector + dice.choice([0, 0, -1, 1, 100]))

    with Connection(site.serve(f"trim={trim}").socket) as disk:
        for _ in range(250):
            offset = near_a_sector(len(model))
            size = near_a_sector(dice.choice([sector, 3 * sector, 30 * sector] * 4 + [3 * MIB]))
            end = min(offset + max(size, 1), len(model))
            size = end - offset
            command = dice.choice([READ, READ, WRITE, WRITE, WRITE, ZERO, TRIM])
            if command == READ:
                assert disk.read(offset, size) == model[offset:end]
            elif command == WRITE:
                model[offset:end] = dice.randbytes(size)
                disk.write(offset, model[offset:end])
            else:
                disk.ask(command, offset, size)
                if command == TRIM:
                    offset, end = offset + -offset % sector, end - end % sector
                model[offset:end] = bytes(max(0, end - offset))
        assert disk.read(0, len(model)) == model
    assert site.plaintext() == model


@pytest.mark.usefixtures("both_roads")
def test_writes_to_one_sector_at_once_all_land(site):
    site.create(8192)
    server = site.serve()

    def write_share(share):
        with Connection(server.socket) as disk:
            offsets = range(share * 37, 8192, 4 * 37)
            for offset in offsets:
                disk.send(WRITE, offset, data=TEXT[offset : min(offset + 37, 8192)])
            for _ in offsets:
                disk.reply()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write_share, range(4)))
    assert site.plaintext() == TEXT[:8192]


@pytest.mark.usefixtures("both_roads")
def test_only_punching_shows_where_zeros_are(site):
    site.fill(TEXT[:MIB])
    server = site.serve()
    with Connection(server.socket) as disk:
        disk.ask(ZERO, 0, 65536)
        disk.ask(TRIM, 65536, 65536)
    server.stop()
    assert not site.holes()
    assert site.plaintext() == bytes(131072) + TEXT[131072:MIB]
    server = site.serve("trim=punch")
    with Connection(server.socket) as disk:
        disk.ask(ZERO, 0, 65536)
        disk.ask(TRIM, 4095, 8192)
    server.stop()
    assert site.holes() == [4096]
    assert nbd.attempt("nbdinfo", "--can", "trim", site.serve("trim=off").uri).returncode == 2


def test_trimming_a_new_disk_takes_no_room(site):
    site.create(2 << 30)
    with Connection(site.serve().socket) as disk:
        disk.write(1 << 30, TEXT[:4096])
        disk.ask(TRIM, 0, 2 << 30)
        assert disk.read(1 << 30, 4096) == bytes(4096)
    assert site.image.stat().st_blocks * 512 < 16 * MIB


def test_flush_and_fua_reach_the_image_and_report_its_faults(site):
    site.create(MIB)
    shim, log, fault = (site.folder / name for name in ("shim.so", "calls", "fault"))
    source = Path(__file__).with_name("watch_image.cc")
    built = run("g++", "-shared", "-fPIC", "-o", shim, source, "-ldl")
    assert built.returncode == 0, built.stderr
    server = site.serve(environment={"LD_PRELOAD": shim, "WATCH_LOG": log, "WATCH_FAULT": fault})

    def calls(*request, **options):
        log.write_text("")
        disk.ask(*request, **options)
        return log.read_text().split()

    with Connection(server.socket) as disk:
        assert calls(WRITE, 5, data=b"x") == ["pwritev"]
        assert calls(FLUSH) == ["fdatasync"]
        assert calls(WRITE, 5, data=b"x", flags=FUA) == ["pwritev", "fdatasync"]
        assert calls(ZERO, 5, 1, flags=FUA) == ["pwritev", "fdatasync"]
        assert calls(TRIM, 0, 4096, flags=FUA) == ["pwritev", "fdatasync"]
        fault.touch()
        with fails_with(errno.ENOSPC):
            disk.write(0, b"x")
        with fails_with(errno.EIO):
            disk.ask(FLUSH)
        fault.unlink()
        disk.write(0, b"x")
        with fails_with(errno.EIO):
            disk.ask(FLUSH)


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_io_waits_while_the_daemon_restarts(site, how):
    site.create(len(TEXT))
    server = site.serve()
    copy = subprocess.Popen(
        [nbd.path_of("nbdcopy"), "-", server.uri], stdin=subprocess.PIPE, env=nbd.ENVIRONMENT
    )
    with ThreadPoolExecutor(1) as threads, Connection(server.socket) as disk:
        copying = threads.submit(copy.communicate, TEXT, PATIENCE)
        wait_until(lambda: any(read_at(site.image, DATA + MIB, 16)))
        getattr(site.daemon, how)()
        disk.send(READ, 100, 5000)
        assert not select.select([disk.socket], [], [], 0.3)[0]
        site.start_daemon()
        assert disk.reply() == TEXT[100:5100]
        copying.result()
    assert copy.returncode == 0
    assert site.plaintext() == TEXT


def test_io_fails_and_changes_nothing_while_the_daemon_stays_away(site):
    site.fill(TEXT[:MIB])
    before = site.image.read_bytes()
    server = site.serve("timeout=1")
    with Connection(server.socket) as disk:
        assert disk.read(0, 10) == TEXT[:10]
        site.daemon.kill()
        disk.send(WRITE, 0, data=bytes(8192))
        disk.send(WRITE, 100, data=b"x")
        disk.send(ZERO, 8192, 4096)
        disk.send(TRIM, 16384, 4096)
        disk.send(READ, 65536, 10)
        for _ in range(5):
            with fails_with(errno.EIO):
                disk.reply()
        assert "gave up waiting for the daemon" in server.log.read_text()
        assert site.image.read_bytes() == before
        site.start_daemon()
        assert disk.read(0, MIB) == TEXT[:MIB]


def test_io_fails_while_the_daemon_hangs(site):
    site.fill(TEXT[:MIB])
    with Connection(site.serve("timeout=0").socket) as disk:
        site.daemon.process.send_signal(signal.SIGSTOP)
        os.waitpid(site.daemon.process.pid, os.WUNTRACED)
        with fails_with(errno.EIO):
            disk.write(0, bytes(MIB))
        site.daemon.process.send_signal(signal.SIGCONT)
        assert disk.read(0, MIB) == TEXT[:MIB]


def test_nbdkit_can_be_stopped_while_io_waits(site):
    site.create(MIB)
    server = site.serve("timeout=3600")
    site.daemon.kill()
    with Connection(server.socket) as disk:
        disk.send(READ, 0, 10)
        assert not select.select([disk.socket], [], [], 0.3)[0]
        server.process.terminate()
        with pytest.raises(OSError, match=r"Errno (5|108)"):
            disk.reply()
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("tls", "scheme", "parameters", "is_served"),
    [
        ("off", "nbd", [], False),
        ("on", "nbd", [], False),
        ("on", "nbd", ["allow-plaintext=false"], False),
        ("on", "nbds", [], True),
        ("off", "nbd", ["allow-plaintext=true"], True),
    ],
)
def test_a_client_over_tcp_needs_tls(site, tls, scheme, parameters, is_served):
    site.fill(TEXT[:MIB])
    keys = site.folder / "keys.psk"
    keys.write_text(f"reader:{KEY.hex()}\n")
    host, port = free_address().split(":")
    flags = "--ipaddr", host, "--port", port, f"--tls={tls}", f"--tls-psk={keys}"
    uri = f"{scheme}://reader@{host}:{port}" + (f"?tls-psk-file={keys}" if scheme == "nbds" else "")
    plugin = nbd.PLUGIN, site.image, f"server={site.daemon.address}", *parameters
    copy = f"{nbd.path_of('nbdcopy')} '{uri}' -"
    result = nbd.attempt("nbdkit", *flags, *plugin, "--run", copy)
    assert result.stdout == (TEXT[:MIB] if is_served else b""), result.stderr
    assert (b"allow-plaintext=true" in result.stderr) != is_served


def test_in_the_background_it_keeps_its_lock_and_its_relative_paths(site):
    site.fill(TEXT[:MIB])
    arguments = ("-U", "nbd.sock", "-P", "pid", nbd.PLUGIN, "image", "server=state")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    assert nbd.attempt("nbdkit", *arguments, cwd=site.folder, **quiet).returncode == 0
    pid = site.folder / "pid"
    wait_until(lambda: pid.exists() and pid.read_text().endswith("\n"))
    try:
        assert tool("nbdcopy", f"nbd+unix:///?socket={site.folder}/nbd.sock", "-") == TEXT[:MIB]
        assert_refused(site.attempt(site.image), "in use")
    finally:
        os.kill(int(pid.read_text()), signal.SIGKILL)


def test_a_disk_has_one_writer_or_many_readers(site):
    site.fill(TEXT[:MIB])
    writer = site.serve()
    assert_refused(site.attempt(site.image), "in use")
    assert_refused(site.attempt(site.image, "readonly=true"), "in use")
    assert_refused(site.daemon.attempt("disk", "rewrap", site.image), "in use")
    assert nbd.attempt("qemu-io", "-f", "raw", "-c", "write 0 512", site.image).returncode == 1
    writer.process.kill()
    writer.process.wait()
    for reader in [site.serve("readonly=true"), site.serve("readonly=true")]:
        with Connection(reader.socket) as disk:
            assert disk.read(0, MIB) == TEXT[:MIB]
            with fails_with(errno.EPERM):
                disk.write(0, b"x")
    assert_refused(site.attempt(site.image), "in use")


@pytest.mark.parametrize("offset", HEADER_OFFSETS)
def test_a_damaged_header_is_restored_by_a_writer(site, offset):
    site.fill(TEXT[:MIB])
    write_at(site.image, offset + 70, bytes(16))
    damaged = headers(site.image)
    reader = site.serve("readonly=true")
    assert tool("nbdcopy", reader.uri, "-") == TEXT[:MIB]
    reader.stop()
    assert headers(site.image) == damaged
    assert "has been restored" in site.serve().log.read_text()
    assert site.plaintext() == TEXT[:MIB]


def test_over_tls_a_reader_needs_only_the_grant_to_decrypt(site):
    site.fill(TEXT[:MIB])
    authority, address, token = Authority(site.folder), free_address(), site.folder / "token"
    listening = authority.listening(address)
    site.daemon.stop()
    site.start_daemon(*listening)
    site.daemon.ctl("grant", "add", "reader", "decrypt", "k")
    site.daemon.ctl("token", "create", "reader", "--lifetime", "1h", "-o", token)
    remote = {"environment": {"SM4D_TOKEN_FILE": token, "SM4D_CA_FILE": authority.file}}
    with pytest.raises(AssertionError, match="no encrypt grant"):
        site.serve(f"server={address}", **remote)
    with Connection(site.serve(f"server={address}", "readonly=true", **remote).socket) as disk:
        assert disk.read(0, MIB) == TEXT[:MIB]
        site.daemon.kill()
        disk.send(READ, 7, 9)
        site.start_daemon(*listening)
        assert disk.reply() == TEXT[7:16]
        site.daemon.ctl("grant", "remove", "reader", "decrypt", "k")
        with fails_with(errno.EIO):
            disk.read(0, 1)


def test_the_key_leaves_the_daemon_only_when_it_is_asked_for_and_granted(site):
    site.fill(TEXT[:MIB])
    token = site.folder / "token"
    site.daemon.ctl("grant", "add", "host", "encrypt,decrypt", "k")
    site.daemon.ctl("token", "create", "host", "-o", token)
    caller = {"SM4D_TOKEN_FILE": token, "SM4D_CIPHER_IN": "client"}
    with pytest.raises(AssertionError, match="no client-cipher grant"):
        site.serve("cipher-in=client", environment=caller)
    site.serve("cipher-in=auto", environment=caller).stop()
    site.daemon.ctl("grant", "add", "host", "client-cipher", "k")
    site.serve(environment=caller).stop()
    assert not site.daemon.json("key", "show", "k")["versions"][0]["handed_out"]
    with Connection(site.serve("cipher-in=client", environment=caller).socket) as disk:
        site.daemon.kill()
        disk.write(5, b"new")
        assert disk.read(0, 9) == TEXT[:5] + b"new" + TEXT[8:9]


def test_a_disk_with_its_own_cipher_stops_while_its_key_is_disabled(site):
    site.fill(TEXT[:MIB])

    def works():
        try:
            return disk.read(0, 9) == TEXT[:9]
        except OSError:
            return False

    with Connection(site.serve("cipher-in=client", "timeout=1").socket) as disk:
        site.daemon.ctl("key", "disable", "k", "--version", "1")
        wait_until(lambda: not works())
        site.daemon.ctl("key", "enable", "k", "--version", "1")
        assert works()


def test_a_token_is_renewed_while_the_disk_is_in_use(site):
    site.fill(TEXT[:MIB])
    token, renewed = site.folder / "token", site.folder / "renewed"
    site.daemon.ctl("grant", "add", "reader", "decrypt", "k")
    old = site.daemon.json("token", "create", "reader", "-o", token)["id"]
    site.daemon.ctl("token", "create", "reader", "-o", renewed)
    served = site.serve("readonly=true", environment={"SM4D_TOKEN_FILE": token})
    with Connection(served.socket) as disk:
        for no_token in "", "null\n", "sm4d_0123":
            token.write_text(no_token)
            assert disk.read(0, 9) == TEXT[:9]
        token.unlink()
        assert disk.read(0, 9) == TEXT[:9]
        site.daemon.ctl("token", "revoke", old)
        with fails_with(errno.EIO):
            disk.read(0, 9)
        renewed.rename(token)
        assert disk.read(0, 9) == TEXT[:9]


def test_what_cannot_be_served_is_refused_at_the_start(site):
    plain = site.folder / "plain"
    plain.write_bytes(TEXT[:MIB])
    assert_refused(site.attempt(plain), "no header", "disk import")
    assert plain.read_bytes() == TEXT[:MIB]
    assert_refused(site.attempt(), "file=IMAGE")
    assert_refused(site.attempt(site.folder), "a file or a block device")
    site.create(MIB)
    assert_refused(site.attempt(site.image, "trim=yes"), "trim=erase|punch|off")
    site.daemon.kill()
    assert_refused(site.attempt(site.image), "cannot reach the daemon")
