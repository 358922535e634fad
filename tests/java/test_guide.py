"""The guide in docs/columns.md, as it stands, on a real PostgreSQL."""

import re
import select
import socket
import socketserver
import tempfile
import threading
from pathlib import Path

import pytest
from jvm import JAVAS, class_path, environment, java
from programs import BIN, ROOT, Daemon, run

from server import PASSWORD, Postgres

ROWS = 2500


class Relay(socketserver.BaseRequestHandler):
    """JDBC needs TCP, and the server has only a Unix socket."""

    def handle(self):
        with socket.socket(socket.AF_UNIX) as far:
            far.connect(str(self.server.target))
            while data := (ready := select.select([far, self.request], [], [])[0][0]).recv(65536):
                (far if ready is self.request else self.request).sendall(data)


@pytest.fixture
def site():
    with (
        Postgres() as server,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay,
        tempfile.TemporaryDirectory(prefix="sm4d-") as name,
    ):
        relay.target, database = server.socket, server.new_database()
        threading.Thread(target=relay.serve_forever).start()
        daemon = Daemon(Path(name, "state"))
        Path(name, "hutool.key").write_text("0123456789abcdef\n")
        variables = environment(
            SM4D_SERVER=daemon.address,
            CLASSPATH=class_path("examples"),
            JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1",
            JDBC_URL=f"jdbc:postgresql://127.0.0.1:{relay.server_address[1]}/{database}"
            f"?user=sm4d&password={PASSWORD}",
        )
        variables["PATH"] = f"{BIN}:{JAVAS[8].parent}:{variables['PATH']}"

        def shell(script, status=0):
            result = run("bash", "-eo", "pipefail", "-c", script, cwd=name, env=variables)
            assert result.returncode == status, result.stderr.decode()
            return (result.stderr if status else result.stdout).decode()

        yield shell, lambda statement: server.sql(f"SET ROLE sm4d; {statement}", database)
        daemon.kill()
        relay.shutdown()


def test_the_guide(site):
    shell, sql = site
    guide = (ROOT / "docs/columns.md").read_text().partition("## Moving a live table")[2]
    _build, keys, prepare, move, finish, rotate, reindex, retire = re.findall(
        r"```bash\n(.*?)```", guide, re.S
    )
    phones = [str(13800138000 + i) for i in range(ROWS)]
    old = run(*java("Tool", "hutool"), data="\n".join(phones).encode()).stdout.decode().split()
    sql("CREATE TABLE customers (id bigint PRIMARY KEY, phone_ecb text)")
    for start in 0, ROWS // 2:
        rows = ", ".join(f"({i}, '{old[i]}')" for i in range(start, start + ROWS // 2))
        sql(f"INSERT INTO customers VALUES {rows}")
    sql("INSERT INTO customers VALUES (-1, NULL), (-2, 'not hex')")

    shell(keys)
    assert shell(prepare).splitlines() == ["[7]", phones[7]]
    # A run that fails in its second batch keeps its first.
    sql("ALTER TABLE customers ADD CONSTRAINT stop CHECK (id <> 1100 OR phone IS NULL)")
    assert "row -2: " in shell(move, status=1)
    assert sql("SELECT count(phone) FROM customers") == "999"
    assert "has not been moved" in shell("java Customers finish", status=1)
    # As under a wrong key, with padding that happens to be good.
    noise = shell("printf 'no phone' | sm4ctl raw encrypt --key hutool --encoding hex").strip()
    sql(f"UPDATE customers SET phone_ecb = '{noise}' WHERE id = -2")
    assert "row -2: it does not decrypt to a phone" in shell(move, status=1)
    assert sql("SELECT phone IS NULL FROM customers WHERE id = -2") == "t"
    sql("ALTER TABLE customers DROP CONSTRAINT stop; DELETE FROM customers WHERE id = -2")

    # An old program and a new one each change a row that has moved.
    sql(f"UPDATE customers SET phone_ecb = '{old[7]}' WHERE id = 8")
    shell(f"echo {phones[7]} | java Customers set 9")
    assert sql("SELECT phone_ecb FROM customers WHERE id = 9") == old[7]
    find = f"echo {phones[7]} | java Customers find"
    assert shell(find) == "[7, 8, 9]\n"
    behind = sql("SELECT count(*) FROM customers WHERE phone IS NULL AND id >= 0")
    assert shell(finish) == f"moved {behind} rows\n"

    shell(rotate)
    off = "export OLD_COLUMN=off\n"
    assert shell(off + reindex).splitlines() == ["[7, 8, 9]", f"moved {ROWS} rows"]
    assert shell(off + move) == "moved 0 rows\n"
    shell(retire)
    shown = shell(f"{off}{find}; java Customers show 2499; java Customers show -1")
    assert shown.splitlines() == ["[7, 8, 9]", phones[2499], "null"]
    assert sql("SELECT count(*) FROM customers WHERE phone IS NULL AND phone_index IS NULL") == "1"
