"""deploy/sm4d.toml."""

import re

import pytest
import tomllib
from checkers import DEPLOY
from programs import BIN, Daemon, assert_refused, run

EXAMPLE = DEPLOY / "sm4d.toml"
UNCOMMENTED = re.sub(r"^#(?=\S)", "", EXAMPLE.read_text(), flags=re.MULTILINE)
ROOT_KEY_SOURCES = ["file", "credential", "command"]


def load(folder, text):
    """The state folder is refused once the file is read, so none of its addresses is used."""
    (folder / "sm4d.toml").write_text(text)
    return run(BIN / "sm4d", "--config", folder / "sm4d.toml", "--state", folder / ("x" * 200))


def test_as_it_is_it_starts_a_daemon(folder):
    Daemon(folder / "state", "--config", EXAMPLE).stop()


@pytest.mark.parametrize("source", ROOT_KEY_SOURCES)
def test_every_line_loads(folder, source):
    before, table, after = re.split(r"(?s)(\[root_key\].*?\n\n)", UNCOMMENTED)
    others = "|".join(set(ROOT_KEY_SOURCES) - {source})
    table = re.sub(rf"^({others}) = .*", "", table, flags=re.MULTILINE)
    assert_refused(load(folder, before + table + after), "socket", "xxxx")


def test_it_has_every_setting(folder):
    def known(table):
        """The daemon lists them when it meets a stranger."""
        said = load(folder, f"{table}\nstranger = 1").stderr.decode()
        assert "here there are " in said, said
        return set(said.partition("here there are ")[2].strip().split(", "))

    example = tomllib.loads(UNCOMMENTED)
    stores = example.pop("stores")
    assert known("") - {"stores"} == set(example)
    assert known("[stores.a]\npath = 'a'") == {name for each in stores.values() for name in each}
    for name, table in example.items():
        if isinstance(table, dict):
            assert known(f"[{name}]") == set(table)
