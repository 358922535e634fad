import re

from programs import ROOT


def test_the_examples_in_the_manual_run(start, tmp_path, monkeypatch):
    monkeypatch.setenv("SM4D_SERVER", start().address)
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    names = {}
    exec("".join(examples), names)
    names["client"].close()
    assert names["cities"].to_pydict() == {"city": ["Oslo", "Lima"]}
    assert (tmp_path / "notes.txt").read_bytes() == b"first line\nsecond line\n"
