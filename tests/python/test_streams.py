"""The file-like streams, against tests/e2e/formats.py."""

import contextlib
import gc
import gzip
import io
import itertools
import threading

import formats
import pytest
import sm4d
from hypothesis import given
from hypothesis import strategies as st
from programs import KEY, wait_until
from samples import MIB, quick, text

sizes = st.builds(
    lambda base, extra: max(0, base + extra),
    st.sampled_from([0, formats.CHUNK, MIB, 2 * MIB]),
    st.integers(-2, 2),
)
steps = st.lists(st.sampled_from([1000, 70_000, MIB, MIB + 1]), min_size=1, max_size=3)


class Oops(Exception):
    pass


def write_in_steps(file, data, steps):
    source = io.BytesIO(data)
    for step in itertools.cycle(steps):
        if file.write(source.read(step)) == 0:
            return


def read_in_steps(file, steps):
    return b"".join(itertools.takewhile(bool, map(file.read, itertools.cycle(steps))))


@quick
@given(size=sizes, steps=steps)
def test_writers(client, size, steps):
    sealed, opened = io.BytesIO(), io.BytesIO()
    with client.encrypting_writer("k", sealed, context="c") as writer:
        write_in_steps(writer, text(size), steps)
        assert writer.tell() == size
    assert formats.open_object(KEY, sealed.getvalue(), b"c") == text(size)
    with client.decrypting_writer(opened, context="c") as writer:
        write_in_steps(writer, sealed.getvalue(), steps)
    assert opened.getvalue() == text(size)


@quick
@given(size=sizes, steps=steps)
def test_readers(client, size, steps):
    with client.encrypting_reader("k", io.BytesIO(text(size)), context="c") as reader:
        sealed = read_in_steps(reader, steps)
    assert formats.open_object(KEY, sealed, b"c") == text(size)
    with client.decrypting_reader(io.BytesIO(sealed), context="c") as reader:
        assert reader.read(5) + reader.read() == text(size)


def test_files_pass_between_python_and_sm4ctl(client, daemon, tmp_path):
    path = tmp_path / "file"
    path.write_bytes(text(20 * MIB))
    path.chmod(0o640)
    client.encrypt_object("k", path, path)
    assert daemon.ctl("decrypt", path) == text(20 * MIB)
    assert path.stat().st_mode & 0o777 == 0o640
    daemon.ctl("encrypt", "--key", "k", "-o", path, data=b"from sm4ctl")
    client.decrypt_object(str(path), str(path))
    assert path.read_bytes() == b"from sm4ctl"


def test_wrappers_from_the_standard_library(client, tmp_path):
    lines = [f"line {i}\n" for i in range(1000)]
    with client.encrypting_writer("k", tmp_path / "log") as file, gzip.open(file, "wt") as log:
        log.writelines(lines)
    with client.decrypting_reader(tmp_path / "log") as file, gzip.open(file, "rt") as log:
        assert list(log) == lines
    with io.TextIOWrapper(client.encrypting_writer("k", tmp_path / "text")) as file:
        file.write("text")
    assert formats.open_object(KEY, (tmp_path / "text").read_bytes()) == b"text"


def in_a_with_block(open_writer):
    with open_writer() as writer:
        writer.write(bytes(9 * MIB))
        raise Oops


def behind_a_wrapper(open_writer):
    with io.TextIOWrapper(open_writer()) as file:
        file.write("text")
        raise Oops


def closed_by_finally(open_writer):
    with contextlib.closing(open_writer()) as writer:
        writer.write(b"data")
        raise Oops


def never_closed(open_writer):
    open_writer().write(bytes(9 * MIB))
    raise Oops


def caught_between_the_blocks(open_writer):
    def write():
        with open_writer() as writer, contextlib.suppress(Oops):
            behind_a_wrapper(lambda: writer)

    with pytest.raises(sm4d.CancelledError, match="Oops"):
        write()
    raise Oops


@pytest.mark.parametrize(
    "fail",
    [in_a_with_block, behind_a_wrapper, closed_by_finally, never_closed, caught_between_the_blocks],
)
def test_a_cut_input_is_never_sealed_as_whole(client, daemon, tmp_path, fail):
    path, partial = tmp_path / "file", io.BytesIO()
    path.write_bytes(b"precious")
    for target in [path, partial]:
        with pytest.raises(Oops):
            fail(lambda target=target: client.encrypting_writer("k", target))
    gc.collect()
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"precious"]
    assert daemon.attempt("decrypt", data=partial.getvalue()).returncode == 1
    wait_until(lambda: daemon.json("status")["open_streams"] == 0)


def test_a_writer_may_be_used_inside_a_handler(client, tmp_path):
    try:
        raise Oops
    except Oops:
        client.encrypting_writer("k", tmp_path / "report").close()
    assert formats.open_object(KEY, (tmp_path / "report").read_bytes()) == b""


class Flaky(io.BytesIO):
    """Fails once, part of the way through."""

    failed = False

    def read(self, size):
        if self.tell() >= 2 * MIB and not self.failed:
            self.failed = True
            raise Oops
        return super().read(size)


def test_a_source_that_fails_ends_the_stream_for_good(client):
    with client.encrypting_reader("k", Flaky(bytes(3 * MIB))) as reader:
        for _ in range(2):
            with pytest.raises(Oops):
                reader.read()


def test_a_full_disk_is_not_forgotten(client):
    writer = client.encrypting_writer("k", "/dev/full")
    with pytest.raises(OSError, match="space"):
        writer.write(bytes(64 * MIB))
    with pytest.raises(sm4d.CancelledError):
        writer.close()


def test_a_target_that_takes_a_little_at_a_time(client):
    taken = bytearray()

    class Narrow(io.RawIOBase):
        def write(self, data):
            taken.extend(data[:1000])
            return min(len(data), 1000)

    client.encrypt_object("k", io.BytesIO(text(50_000)), Narrow())
    assert formats.open_object(KEY, bytes(taken)) == text(50_000)


@pytest.mark.parametrize("cut", [1, 16, 17])
def test_a_truncated_object_never_ends_well(client, tmp_path, cut):
    sealed = formats.seal_object(KEY, text(3 * formats.CHUNK))[:-cut]
    with client.decrypting_reader(io.BytesIO(sealed)) as reader:
        for _ in range(2):
            with pytest.raises(sm4d.DataLossError):
                read_in_steps(reader, [1000])
    with pytest.raises(sm4d.DataLossError):
        client.decrypt_object(io.BytesIO(sealed), tmp_path / "out")
    assert not list(tmp_path.iterdir())


class Endless:
    given = 0

    def read(self, size):
        self.given += size
        return bytes(size)


def test_a_refusal_stops_an_endless_input(client):
    with pytest.raises(sm4d.NotFoundError, match="absent"):
        client.encrypt_object("absent", Endless(), io.BytesIO())


def test_a_reader_takes_little_ahead_and_leaves_nothing_behind(client, daemon):
    source = Endless()
    with client.encrypting_reader("k", source) as reader:
        assert len(reader.read(8 * MIB)) == 8 * MIB
    assert source.given < 100 * MIB
    wait_until(lambda: daemon.json("status")["open_streams"] == 0)
    wait_until(lambda: not any(thread.name == "sm4d" for thread in threading.enumerate()))


def test_a_daemon_that_dies_midway(start):
    daemon = start()
    with sm4d.Client(daemon.address, cipher_in="daemon") as client:
        client.keys.create("k")
        reader = client.encrypting_reader("k", Endless())
        reader.read(MIB)
        daemon.kill()
        with pytest.raises(sm4d.UnavailableError):
            reader.read()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_wrapper_that_is_dropped_seals_nothing(client, tmp_path):
    target = tmp_path / "object"
    target.write_bytes(b"precious")
    wrapper = io.TextIOWrapper(client.encrypting_writer("k", target))
    wrapper.write("half")
    del wrapper
    gc.collect()
    assert target.read_bytes() == b"precious"


def test_an_open_file_named_by_its_descriptor_is_added_to(client, tmp_path):
    source, log = tmp_path / "object", tmp_path / "log"
    source.write_bytes(formats.seal_object(KEY, b"new"))
    log.write_bytes(b"old ")
    with log.open("ab") as file:
        client.decrypt_object(source, f"/dev/fd/{file.fileno()}")
    assert log.read_bytes() == b"old new"
