"""`./run bench`, with made-up figures from a stand-in for sm4bench."""

import json
import os
import shutil
import sys

import pytest
from programs import ROOT, run

CPU = [
    {"case": "gcm/16384", "ours": 1234.56, "unit": "MB/s", "cycles_per_byte": 1.234}
    | {"baseline": 16.04, "baseline_name": "a | b", "ratio": 76.97, "target": 80, "met": False},
    {"case": "ecb@new/16384", "ours": 2834567, "unit": "MB/s", "cycles_per_byte": 0.5},
]
EDGE = [{"case": "avr/speed", "ours": 111.75, "unit": "cycles/B", "target": 130, "met": True}]


@pytest.fixture
def bench(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    for suite, cases in {"cpu": CPU, "edge": EDGE}.items():
        (tmp_path / suite).write_text("".join(json.dumps(case) + "\n" for case in cases))
    program = tmp_path / "sm4bench"
    program.write_text(f'#!/bin/sh\necho "a note" >&2\ncat {tmp_path}/"$1"\n')
    program.chmod(0o755)
    command = sys.executable, ROOT / "bench/figures.py", "--checkout", tmp_path
    return lambda *words: run(*command, *words, env={**os.environ, "SM4D_BIN": str(tmp_path)})


def test_a_run_rewrites_its_own_figures_and_nothing_else(bench, tmp_path):
    page, chart = tmp_path / "docs/performance.md", tmp_path / "docs/performance.svg"
    before = page.read_text()
    result = bench("cpu", "jobs", "edge")
    assert result.returncode == 1
    assert b"sm4bench jobs failed" in result.stderr

    after = page.read_text()
    assert "| `gcm/16384` | 1,235 MB/s | 1.23 | a \\| b | 16 | 77 | 80, **missed** |\n" in after
    assert "| `ecb@new/16384` | 2,830,000 MB/s | 0.5 | |\n" in after
    assert "1024 messages, each with a new key | not run |" in after
    assert "| `gcm/64` |" not in after
    assert "A note." in " ".join(after.split())
    assert after.partition("### Arm")[2] == before.partition("### Arm")[2] != ""
    assert "| 111.8 cycles/B | 130 | 205.2 |" in (tmp_path / "docs/edge.md").read_text()
    assert "77× a | b" in chart.read_text()

    drawn = chart.read_bytes()
    page.write_text(before)
    (tmp_path / "sm4bench").unlink()
    assert bench("--render").returncode == 0
    assert (page.read_text(), chart.read_bytes()) == (after, drawn)

    page.write_text(before.replace("<!-- sm4bench cpu: *@* -->", ""))
    assert b"no table takes ecb@new/16384" in bench("--render").stderr
