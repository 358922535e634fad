import io
import os

import pytest
import sm4d
from programs import KEY


def test_no_target_takes_the_place_of_a_daemons_file(start, state, tmp_path):
    root = tmp_path / "root"
    root.write_text(before := os.urandom(16).hex())
    with sm4d.Client(start("--root-key", root).address) as client, root.open("ab") as opened:
        client.keys.import_bytes("k", KEY, "aead")
        (tmp_path / "soft").symlink_to(state / "sm4d.db")
        (tmp_path / "hard").hardlink_to(root)
        (state.parent / "side").hardlink_to(state / "jobs.db-wal")
        targets = [path for path in state.iterdir() if path.is_file()]
        targets += [*tmp_path.iterdir(), state.parent / "side", state / "sm4d.db-journal"]
        for target in [*targets, f"/dev/fd/{opened.fileno()}"]:
            for attempt in (
                lambda path: client.encrypt_object("k", io.BytesIO(), path),
                client.decrypting_writer,
                lambda path: client.jobs.report("0", path),
            ):
                with pytest.raises(FileExistsError, match="daemon's own"):
                    attempt(target)
        for _ in range(2):
            client.encrypt_object("k", io.BytesIO(), state / "notes")
    assert root.read_text() == before
