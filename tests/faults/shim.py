"""The test's side of shim.c, which decides what becomes of each call that a daemon makes."""

import os
import socket
import threading
from pathlib import Path
from typing import NamedTuple

from programs import run


class Call(NamedTuple):
    name: str
    path: Path
    other: Path


class Answer(NamedTuple):
    half: bool = False
    error: int = 0
    die: bool = False


def build(folder):
    library = folder / "shim.so"
    source = Path(__file__).with_name("shim.c")
    built = run("gcc", "-Wall", "-shared", "-fPIC", "-o", library, source, "-ldl", "-lpthread")
    assert built.returncode == 0, built.stderr
    return library


class Shim:
    """Serves one daemon at a time, which must be started with `environment`.

    `decide` is given each Call on a path that starts with `prefix`, on another thread, while the
    daemon waits. It returns an Answer, or None to let the call go ahead.
    """

    def __init__(self, library, address, prefix):
        self.decide = lambda call: None
        self.environment = {
            **os.environ,
            "LD_PRELOAD": str(library),
            "FAULTS_SOCKET": str(address),
            "FAULTS_PREFIX": str(prefix),
        }
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(address))
        self.listener.listen()
        self.failure = None
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            try:
                connection, _ = self.listener.accept()
            except OSError:
                return
            with connection:
                self.answer_all(connection)

    def answer_all(self, connection):
        try:
            while question := connection.recv(16384):
                name, *paths = os.fsdecode(question).split("\t")
                connection.send(bytes(self.decide(Call(name, *map(Path, paths))) or Answer()))
        except ConnectionError:
            pass  # The daemon was killed.
        except Exception as failure:
            self.failure = failure

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        if self.failure:
            raise self.failure
