"""The GPU kit, built on the stand-in and unpacked outside the checkout."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from programs import ROOT

TOOLCHAIN = (ROOT / ".toolchain").resolve()
SANITIZERS = "memcheck", "synccheck", "racecheck"
# It has no hardware to watch, so it runs the program for one tool, fails for one, and hangs.
SANITIZER = """#!/bin/sh
case $2 in *memcheck) exit 1 ;; *synccheck) exec "$3" bench 65536 1 none ;; esac
sleep 600
"""


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        subprocess.run(["tar", "xf", os.environ["SM4D_KIT"], "-C", name], check=True)
        yield Path(name)


def check(folder, *words, path=""):
    environment = {
        "PATH": f"{path}:{TOOLCHAIN}/tensors/bin:/usr/bin:/bin".lstrip(":"),
        "PYTHONPATH": str(Path(__file__).parent / "stand_in"),
    }
    command = folder / "sm4d-gpu-kit/cuda/check", "--kibibytes", "64", "--runs", "1", *words
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    stages = json.loads((folder / "gpu-figures/stages.json").read_text())
    return result, {name: stage["result"] for name, stage in stages.items()}


def test_every_stage_passes_and_the_manual_takes_the_figures(folder):
    result, stages = check(folder, "--seconds", "1200")
    passed = "comparisons", "speeds", "daemon", "daemon-as-user", "tensors", "sweeps"
    skipped = dict.fromkeys(SANITIZERS, "skipped, for want of compute-sanitizer")
    assert (result.returncode, stages) == (0, dict.fromkeys(passed, "passed") | skipped), (
        result.stdout
    )

    shutil.copytree(ROOT / "docs", folder / "docs")
    command = TOOLCHAIN / "plotting/bin/python", ROOT / "bench/figures.py", "--checkout", folder
    subprocess.run([*command, "--render", "--runs", folder / "gpu-figures"], check=True)
    page = (folder / "docs/performance.md").read_text()
    assert "Stand-in, 2 multiprocessors" in " ".join(page.split())
    for case in "checked/gcm-16k", "daemon/reencrypt", "tensors/load-cuda", "sweep/4-lanes-8m":
        assert any(line.startswith(f"| `{case}`") and "GB/s" in line for line in page.splitlines())


def test_a_stage_that_fails_or_hangs_does_not_stop_the_rest(folder, tmp_path):
    (tmp_path / "compute-sanitizer").write_text(SANITIZER)
    (tmp_path / "compute-sanitizer").chmod(0o755)
    result, stages = check(folder, "--seconds", "4", *SANITIZERS, path=tmp_path)
    assert result.returncode == 1
    assert list(stages.values()) == ["failed", "passed", "out of time"]
