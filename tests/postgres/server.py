"""A real PostgreSQL server for tests, on a Unix socket alone. `install_postgres` fetches it.

with Postgres() as server:
    url = server.url(server.new_database())
"""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

PREFIX = (Path(__file__).resolve().parents[2] / ".toolchain/postgres").resolve()
PASSWORD = "correct-horse-battery"
PATIENCE = 120


class Postgres:
    """Daemons connect as the role sm4d, which has a password and owns only its databases."""

    def __init__(self):
        # Not under $TMPDIR, which may be closed to other users too.
        self.folder = Path(tempfile.mkdtemp(prefix="sm4d-pg-", dir="/tmp"))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        self.socket = self.folder / ".s.PGSQL.5432"
        self.numbers = itertools.count(1)
        self.process = None
        self.wrapper, self.identity = [], {}
        if os.geteuid() == 0:
            self.give_up_root()
        initdb = self.spawn(
            "initdb", "--no-sync", "--username=postgres", "--encoding=UTF8", "--no-locale"
        )
        assert initdb.wait(PATIENCE) == 0, self.log.read_text()
        (self.data / "pg_hba.conf").write_text(
            "local all postgres trust\nlocal all all scram-sha-256\n"
        )
        self.start()
        self.sql(f"CREATE ROLE sm4d LOGIN PASSWORD '{PASSWORD}'")

    def give_up_root(self):
        """PostgreSQL refuses to run as root."""
        nobody = pwd.getpwnam("nobody")
        identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        # That fails if the checkout is closed to other users, or there are none.
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            subprocess.run(["test", "-r", PREFIX / "share/postgres.bki"], check=True, **identity)
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.identity = identity
            return
        self.wrapper = ["unshare", f"--map-user={nobody.pw_uid}"]

    def spawn(self, program, *arguments):
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [*self.wrapper, PREFIX / "bin" / program, "-D", self.data, *arguments],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "TZ": "GMT"},
                stdout=log,
                stderr=log,
                **self.identity,
            )

    def start(self, **settings):
        settings = {
            "listen_addresses": "",
            "unix_socket_directories": self.folder,
            "shared_buffers": "32MB",
            "dynamic_shared_memory_type": "mmap",
            "jit": "off",
            **settings,
        }
        self.process = self.spawn("postgres", *(f"--{k}={v}" for k, v in settings.items()))
        deadline = time.monotonic() + PATIENCE
        while self.psql("SELECT 1", "postgres").returncode != 0:
            assert self.process.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.05)

    def stop(self):
        """As a crash would: with no checkpoint, and no goodbye to its clients."""
        if self.process is not None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(PATIENCE)

    def psql(self, statement, database):
        return subprocess.run(
            [PREFIX / "bin/psql", "-XAtq", "-h", self.folder, "-U", "postgres", "-d", database]
            + ["-c", statement],
            env={},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def sql(self, statement, database="postgres"):
        """Runs it as the superuser, and returns its rows as lines."""
        result = self.psql(statement, database)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def new_database(self, template="template1"):
        name = f"keys{next(self.numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER sm4d TEMPLATE {template}")
        return name

    def url(self, database, socket_folder=None):
        host = quote(str(socket_folder or self.folder), safe="")
        return f"postgresql://sm4d:{PASSWORD}@{host}:5432/{database}"

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
