"""Daemons on one database, and a cable to it that can fail."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from programs import BIN, Daemon, run


class Cluster:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.database = server.new_database()
        self.root = os.urandom(16)
        self.daemons = []

    def settings(self, name, more="", url=None, roots=None):
        """Writes that daemon's files, and returns its flags."""
        (self.folder / f"{name}.url").write_text(url or self.server.url(self.database))
        (self.folder / f"{name}.toml").write_text(f'database.url_file = "{name}.url"\n{more}')
        self.list_roots(name, *(roots or [self.root]))
        root = "--root-key", self.folder / f"{name}.key"
        return "--config", self.folder / f"{name}.toml", *root, "--gpu", "off"

    def list_roots(self, name, *roots):
        (self.folder / f"{name}.key").touch(mode=0o600)
        (self.folder / f"{name}.key").write_text("\n".join(root.hex() for root in roots))

    def start(self, name, more="", **options):
        return self.start_with(name, *self.settings(name, more, **options))

    def start_with(self, name, *flags):
        daemon = Daemon(self.folder / name, *flags)
        self.daemons.append(daemon)
        return daemon

    def attempt_start(self, name, *flags):
        return run(BIN / "sm4d", "--state", self.folder / name, *flags)

    def sql(self, statement):
        return self.server.sql(statement, self.database)


def at_once(work, items):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(work, items))


def seal(daemon, text=b"text", key="k"):
    return daemon.ctl("encrypt", "--key", key, data=text)


def versions(daemon, field, key="k"):
    return [version[field] for version in daemon.json("key", "show", key)["versions"]]


def new_token(daemon, caller, *grant):
    """Its id, and the flags that use it."""
    file = daemon.state.parent / f"{caller}.token"
    daemon.ctl("grant", "add", caller, *grant)
    return daemon.json("token", "create", caller, "-o", file)["id"], ("--token-file", file)


class Cable:
    """Relays between one daemon and the server."""

    def __init__(self, cluster):
        folder = cluster.folder / "cable"
        folder.mkdir()
        self.target = cluster.server.socket
        self.url = cluster.server.url(cluster.database, folder)
        # While this is clear, nothing passes and nothing is closed.
        self.carrying = threading.Event()
        self.carrying.set()
        self.fault = None
        self.listener = socket.create_server(str(folder / self.target.name), family=socket.AF_UNIX)
        threading.Thread(target=self.accept, daemon=True).start()

    def cut_once(self, text, *, reply):
        """Cuts a connection in place of the next request, or reply, that has `text`."""
        self.fault = text, reply

    def accept(self):
        with suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(str(self.target))
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self.relay, args=ends, daemon=True).start()

    def relay(self, source, sink, is_reply):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.carrying.wait()
                fault = self.fault
                if fault and fault[0] in data and fault[1] == is_reply:
                    self.fault = None
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.carrying.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
