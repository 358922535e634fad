import re

from programs import ROOT


def test_the_examples_in_the_manual_run(start, tmp_path, monkeypatch):
    monkeypatch.setenv("SM4D_SERVER", start("--store", f"data={tmp_path}").address)
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/letter").write_bytes(b"Dear Ada")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    names = {}
    exec("".join(examples), names)
    names["client"].close()
    assert (names["job"].state, names["job"].changed_objects) == ("done", 1)
    assert names["cities"].to_pydict() == {"city": ["Oslo", "Lima"]}
    assert (tmp_path / "notes.txt").read_bytes() == b"first line\nsecond line\n"
