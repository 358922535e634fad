"""Runs Debian's tools and the plugin, and speaks enough NBD to send any request."""

import os
import socket
import struct
import subprocess

from programs import BIN, PATIENCE, ROOT, run, wait_until

TOOLS = ROOT / ".toolchain/debian/storage"
PLUGIN = BIN / "nbdkit-sm4d-plugin.so"
LIBRARIES = ["lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu/ceph"]
ENVIRONMENT = os.environ | {
    "LD_LIBRARY_PATH": ":".join(str(TOOLS / folder) for folder in LIBRARIES),
    "MKE2FS_CONFIG": str(TOOLS / "etc/mke2fs.conf"),
}

READ, WRITE, FLUSH, TRIM, ZERO = 0, 1, 3, 4, 6
FUA = 1


def path_of(name):
    return next(path for part in ("usr/bin", "sbin") if (path := TOOLS / part / name).exists())


def attempt(name, *arguments, **options):
    return run(path_of(name), *arguments, env=ENVIRONMENT, **options)


def tool(name, *arguments, **options):
    result = attempt(name, *arguments, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return result.stdout


class Server:
    """nbdkit in the foreground, on a socket of its own."""

    def __init__(self, path, *parameters, environment=()):
        self.socket = path
        self.uri = f"nbd+unix:///?socket={path}"
        self.log = path.with_suffix(".log")
        ready = path.with_suffix(".pid")
        command = [path_of("nbdkit"), "--exit-with-parent", "-U", path, "-P", ready, PLUGIN]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, *parameters], stderr=log, env=ENVIRONMENT | dict(environment)
            )
        wait_until(lambda: ready.exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log.read_text()


class Connection:
    """Requests may be sent ahead of their replies, which come in any order."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(path))
        assert self.receive(18)[:16] == b"NBDMAGICIHAVEOPT"
        # The fixed new style with no padding, and then the default export by name.
        self.socket.sendall(struct.pack(">I8sII", 3, b"IHAVEOPT", 1, 0))
        self.size, _ = struct.unpack(">QH", self.receive(10))
        self.reply_sizes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def receive(self, size):
        data = bytearray()
        while len(data) < size:
            part = self.socket.recv(size - len(data))
            assert part, "nbdkit hung up"
            data += part
        return bytes(data)

    def send(self, command, offset=0, size=0, data=b"", flags=0):
        cookie = len(self.reply_sizes)
        self.reply_sizes.append(size if command == READ else 0)
        fields = (0x25609513, flags, command, cookie, offset, size or len(data))
        self.socket.sendall(struct.pack(">IHHQQI", *fields) + data)

    def reply(self):
        _, error, cookie = struct.unpack(">IIQ", self.receive(16))
        if error:
            raise OSError(error, os.strerror(error))
        return self.receive(self.reply_sizes[cookie])

    def ask(self, *request, **options):
        self.send(*request, **options)
        return self.reply()

    def read(self, offset, size):
        return self.ask(READ, offset, size)

    def write(self, offset, data, flags=0):
        self.ask(WRITE, offset, data=data, flags=flags)
