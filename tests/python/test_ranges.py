"""The seekable file."""

import io
import os
import random

import formats
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sm4d
from formats import CHUNK, HEADER, SEALED_CHUNK
from hypothesis import given
from hypothesis import strategies as st
from programs import KEY
from samples import MIB, quick, text


class Counted(io.FileIO):
    given = 0

    def read(self, size):
        data = super().read(size)
        self.given += len(data)
        return data


near_an_edge = st.builds(
    lambda chunks, extra: max(0, chunks * CHUNK + extra),
    st.sampled_from([0, 1, 2, 5, 64, 70]),
    st.integers(-2, 2),
)


@quick
@given(size=near_an_edge, reads=st.lists(st.tuples(near_an_edge, near_an_edge), max_size=6))
def test_it_reads_as_the_plaintext_does(client, size, reads):
    sealed = formats.seal_object(KEY, text(size), b"c")
    plain = io.BytesIO(text(size))
    with client.open_object(io.BytesIO(sealed), context="c") as file:
        for offset, length in reads:
            assert file.seek(offset) == plain.seek(offset)
            assert file.read(length) == plain.read(length)
            assert file.seek(3, os.SEEK_CUR) == plain.seek(3, os.SEEK_CUR)
        assert file.read() == plain.read()
        assert file.seek(0, os.SEEK_END) == size


def test_pyarrow_reads_one_column_and_little_else(client, tmp_path):
    noise = random.Random(1)
    rows = 50_000
    columns = {
        f"c{i}": pa.array(memoryview(noise.randbytes(8 * rows)).cast("q")) for i in range(20)
    }
    table = pa.table(columns)
    path = tmp_path / "table.parquet.sm4d"
    with client.encrypting_writer("k", path) as file:
        pq.write_table(table, file, row_group_size=rows // 2, use_dictionary=False)

    with Counted(path) as source, client.open_object(source) as file:
        assert pq.ParquetFile(file).read(columns=["c7"]) == table.select(["c7"])
    assert path.stat().st_size > 20 * 8 * rows
    # The column, the 64 KiB in which pyarrow seeks the footer, and the ends of those three parts.
    assert 8 * rows < source.given < 8 * rows + 65536 + 6 * SEALED_CHUNK


def test_a_read_costs_the_same_in_an_object_of_any_size(client, tmp_path):
    data_key, salt = os.urandom(16), os.urandom(24)
    chunk_key, nonce, commitment = formats.derive(data_key, salt, b"")
    wrapped = formats.seal_record(KEY, data_key, formats.PREFIX, 2)
    for size in [MIB, 10 << 30]:
        index = size // CHUNK - 2
        # All but the header and that chunk is a hole.
        with (tmp_path / "sparse").open("wb") as file:
            file.write(formats.PREFIX + wrapped + salt + commitment)
            file.seek(HEADER + index * SEALED_CHUNK)
            file.write(formats.gcm_seal(chunk_key, nonce(index), b"", text(CHUNK)))
            file.truncate(HEADER + size // CHUNK * SEALED_CHUNK + 16)
        with Counted(tmp_path / "sparse") as source, client.open_object(source) as file:
            file.seek(index * CHUNK + 100)
            assert file.read(4096) == text(CHUNK)[100:4196]
        assert source.given == HEADER + SEALED_CHUNK


@pytest.mark.parametrize("cut", [1, 16, 17, SEALED_CHUNK, SEALED_CHUNK + 16])
def test_the_end_of_a_truncated_object_is_never_reported(client, cut):
    sealed = formats.seal_object(KEY, text(3 * CHUNK))[:-cut]
    with client.open_object(io.BytesIO(sealed)) as file:
        assert file.read(CHUNK) == text(3 * CHUNK)[:CHUNK]
        with pytest.raises(sm4d.DataLossError):
            file.seek(0, os.SEEK_END)
        with pytest.raises(sm4d.DataLossError):
            file.read()
        file.seek(MIB)
        with pytest.raises(sm4d.DataLossError):
            file.read(1)


def test_a_changed_chunk_spoils_only_itself(client):
    sealed = bytearray(formats.seal_object(KEY, text(3 * CHUNK)))
    sealed[HEADER] ^= 1
    with client.open_object(io.BytesIO(sealed)) as file:
        with pytest.raises(sm4d.DataLossError):
            file.read(1)
        file.seek(CHUNK)
        assert file.read() == text(3 * CHUNK)[CHUNK:]


def test_what_cannot_be_read_is_refused_on_opening(client):
    with pytest.raises(sm4d.InvalidArgumentError, match="context"):
        client.open_object(io.BytesIO(formats.seal_object(KEY, b"", b"c")))
    for other in [b"", b"no object" * 100]:
        with pytest.raises(sm4d.Error, match="object"):
            client.open_object(io.BytesIO(other))


def test_a_read_that_fails_midway_can_be_made_again(client):
    class FailsOnce(io.BytesIO):
        failed = False

        def seek(self, offset, whence=os.SEEK_SET):
            if offset > MIB and not self.failed:
                self.failed = True
                raise OSError("a passing fault")
            return super().seek(offset, whence)

    data = text(2 * MIB)
    with client.open_object(FailsOnce(formats.seal_object(KEY, data))) as file:
        with pytest.raises(OSError, match="passing"):
            file.read(1_200_000)
        assert file.read(1_200_000) == data[:1_200_000]
