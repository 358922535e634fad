"""sm4ctl's input and output, when all goes well."""

import os
import pty
import random
import re
import stat
import subprocess
import time

import formats
import pytest
from programs import KEY, assert_refused, outcome, run, wait_until

pytestmark = pytest.mark.usefixtures("both_roads")
PLAINTEXT = random.Random(2).randbytes(3_000_000)
OBJECT = formats.seal_object(KEY, PLAINTEXT)
ENCRYPT = ("encrypt", "--key", "k")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_file_to_file(daemon, tmp_path):
    (tmp_path / "原 文").write_bytes(PLAINTEXT)
    assert daemon.ctl(*ENCRYPT, "-o", "sealed", "原 文", cwd=tmp_path, umask=0o022) == b""
    daemon.ctl("decrypt", "sealed", "-o", "opened", cwd=tmp_path, umask=0o022)
    assert (tmp_path / "opened").read_bytes() == PLAINTEXT
    assert (mode(tmp_path / "sealed"), mode(tmp_path / "opened")) == (0o644, 0o600)


def test_the_output_may_be_the_input(daemon, tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_bytes(PLAINTEXT)
    file.chmod(0o640)
    link.symlink_to("file")
    daemon.ctl(*ENCRYPT, "-o", file, file)
    assert formats.open_object(KEY, file.read_bytes()) == PLAINTEXT
    daemon.ctl("decrypt", "-o", link, file)
    assert (file.read_bytes(), mode(file), link.is_symlink()) == (PLAINTEXT, 0o640, True)
    assert sorted(tmp_path.iterdir()) == [file, link]


def test_an_input_that_grows_is_not_replaced(start, tmp_path):
    daemon = start()
    daemon.import_key("k", KEY)
    file = tmp_path / "log"
    file.write_bytes(PLAINTEXT)
    with daemon.spawn(*ENCRYPT, "-o", file, file) as process, file.open("ab", 0) as log:
        lines = 0
        while process.poll() is None:
            lines += log.write(b"\n")
            time.sleep(0.0002)
        assert_refused(outcome(process), "changed while it was read")
    assert file.read_bytes() == PLAINTEXT + b"\n" * lines


@pytest.mark.parametrize("command", [ENCRYPT, ("decrypt",)], ids=["encrypt", "decrypt"])
@pytest.mark.parametrize("change", ["truncate", "overwrite"])
def test_an_input_that_changes_while_it_is_read_is_an_error(daemon, tmp_path, command, change):
    text = PLAINTEXT * 20
    file = tmp_path / "file"
    file.write_bytes(text if command == ENCRYPT else formats.seal_object(KEY, text))
    os.utime(file, (1, 1))
    with daemon.spawn(*command, file, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(200) + process.stdout.read(200)
        with file.open("r+b") as writer:
            writer.truncate(5000) if change == "truncate" else writer.write(b"other")
        process.stdout.read()
        assert_refused(outcome(process), "changed while it was read")


def test_a_forgotten_input_does_not_wipe_out_the_output(daemon, tmp_path):
    file = tmp_path / "file"
    file.write_bytes(b"precious")
    assert_refused(daemon.attempt(*ENCRYPT, "-o", file), "standard input was empty")
    assert file.read_bytes() == b"precious"
    daemon.ctl(*ENCRYPT, "-o", file, "-")
    assert formats.open_object(KEY, file.read_bytes()) == b""


def test_ctrl_c_ends_a_shell_loop(daemon, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    keyboard, terminal = pty.openpty()
    loop = 'for i in 1 2; do "$@"; echo went on; done'
    command = daemon.command(*ENCRYPT, "-o", "/dev/null", fifo)
    shell = ["setsid", "--ctty", "bash", "-c", loop, "bash", *command]
    with (
        subprocess.Popen(shell, stdin=terminal, stdout=subprocess.PIPE) as process,
        fifo.open("wb") as writer,
    ):
        writer.write(PLAINTEXT)
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == b""


def test_appending_to_the_input_is_refused(daemon, tmp_path):
    file = tmp_path / "file"
    file.write_bytes(PLAINTEXT)
    with file.open("ab") as appended:
        assert_refused(daemon.attempt(*ENCRYPT, file, stdout=appended), "straight to the input")
    assert file.read_bytes() == PLAINTEXT


def test_a_named_pipe_is_written_and_not_replaced(daemon, tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    (tmp_path / "object").write_bytes(OBJECT)
    with daemon.spawn("decrypt", "-o", fifo, tmp_path / "object"):
        assert fifo.read_bytes() == PLAINTEXT
    assert fifo.is_fifo()


def test_output_flows_before_the_input_ends(daemon):
    with daemon.spawn(*ENCRYPT, stdout=subprocess.PIPE) as process:
        process.stdin.write(PLAINTEXT[:20000])
        start = b""
        while len(start) < formats.HEADER + formats.SEALED_CHUNK:
            start += process.stdout.read(65536)
        rest, _ = process.communicate()
    assert formats.open_object(KEY, start + rest) == PLAINTEXT[:20000]


def test_a_stalled_reader_stops_the_reading_of_the_input(daemon, tmp_path):
    with (tmp_path / "sparse").open("wb+") as source:
        source.truncate(10**9)
        with daemon.spawn(*ENCRYPT, stdin=source, stdout=subprocess.PIPE) as process:
            positions = [-1]

            def has_settled():
                time.sleep(0.5)
                positions.append(os.lseek(source.fileno(), 0, os.SEEK_CUR))
                return positions[-1] == positions[-2] > 0

            wait_until(has_settled)
            process.kill()
    assert positions[-1] < 40 * 10**6


def test_long_work_shows_progress_on_a_terminal(daemon, tmp_path):
    (tmp_path / "in").write_bytes(PLAINTEXT * 20)
    screen, terminal = pty.openpty()
    with daemon.spawn(
        *ENCRYPT, tmp_path / "in", stdout=subprocess.PIPE, stderr=terminal
    ) as process:
        process.stdout.read(1)
        time.sleep(0.7)
        process.communicate()
    shown = os.read(screen, 65536).decode()
    assert re.search(r"\r\[=*> *\] +\d+%  [\d.]+ MB  [\d.]+ .B/s  \d+:\d\d left", shown)
    assert shown.endswith("\r\033[K")


def test_an_object_is_not_written_to_a_terminal(daemon):
    _, terminal = pty.openpty()
    assert_refused(daemon.attempt(*ENCRYPT, stdout=terminal), "terminal")


def test_inspect(daemon, folder):
    expected = {
        "format": "object",
        "format_version": 1,
        "key_id": formats.key_id(KEY).hex(),
        "key": "k",
        "key_version": 1,
        "plaintext_bytes": len(PLAINTEXT),
        "object_bytes": len(OBJECT),
        "chunks": 184,
    }
    (folder / "object").write_bytes(OBJECT)
    assert daemon.json("inspect", folder / "object") == expected
    assert daemon.json("inspect", "-", data=OBJECT) == expected
    offline = run(daemon.command()[0], "--server", folder / "none", "inspect", folder / "object")
    assert offline.returncode == 0
    assert expected["key_id"] in offline.stdout.decode()
    assert_refused(daemon.attempt("inspect", "-", data=PLAINTEXT), "not an sm4d object")
    assert_refused(daemon.attempt("inspect", "-", data=OBJECT[: 126 + 16400]), "truncated")
