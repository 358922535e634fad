"""The stages of cuda/check, and the running of them."""

import argparse
import contextlib
import datetime
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from machine import describe_machine

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
IS_KIT = (ROOT / "bin").is_dir()
SANITIZERS = {"memcheck": 30, "synccheck": 30, "racecheck": 120}


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: float
    command: list[str | Path]
    # The programs, and Python's modules, that it needs besides.
    needs: tuple[Path, ...] = ()
    modules: tuple[str, ...] = ()


def plan(check: Path, programs: Path, size: int, runs: int) -> list[Stage]:
    def speeds(pattern: str) -> list[str | Path]:
        return [check, "bench", str(size), str(runs), pattern]

    def script(name: str, *words: str) -> list[str | Path]:
        return [sys.executable, "-B", HERE / name, programs, str(size), str(runs), *words]

    daemon = programs / "sm4d", programs / "sm4ctl"
    modules = ("torch",) if IS_KIT else ("torch", "safetensors", "sm4d", "sm4d_native")
    sanitizer = "compute-sanitizer", "--error-exitcode=1"
    return [
        Stage("comparisons", 40, [check, "compare", str(max(size >> 23, 1))]),
        Stage("speeds", 50, speeds("^(?!sweep/|eum/)")),
        Stage("daemon", 60, script("daemon_stage.py", "measure"), daemon),
        Stage("daemon-as-user", 20, script("daemon_stage.py", "as-user"), daemon),
        Stage("tensors", 60, script("tensors_stage.py"), daemon, modules),
        Stage("sweeps", 40, speeds("^(sweep|eum)/")),
        *(
            Stage(tool, seconds, [*sanitizer, f"--tool={tool}", check, "compare", "1"])
            for tool, seconds in SANITIZERS.items()
        ),
    ]


def build() -> Path:
    folder = ROOT / "build-gpu-check"
    print(f"== building in {folder.name}/", flush=True)
    for command in (
        ["-S", ROOT / "cuda", "-B", folder, "-DCMAKE_CUDA_ARCHITECTURES=native"],
        ["--build", folder, "--parallel", str(os.cpu_count()), "--target", "gpu_check"],
    ):
        if not shutil.which("cmake") or subprocess.call(["cmake", *map(str, command)], stdout=2):
            sys.exit("cuda/check: the build failed; it needs CMake and the CUDA toolkit 13")
    return folder / "gpu_check"


class Record:
    """What has happened so far, on disk in the form that bench/figures.py reads."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.began = time.monotonic()
        self.notes: list[str] = []
        self.stages: dict[str, dict[str, str | float]] = {}
        for name in "gpu.jsonl", "log.txt":
            (folder / name).write_text("")

    def add_line(self, line: str) -> None:
        print(line, end="", flush=True)
        if line.startswith("note: ") and line[6:].strip() not in self.notes:
            self.notes.append(line[6:].strip())
        name = "gpu.jsonl" if line.startswith('{"case"') and line.endswith("}\n") else "log.txt"
        with (self.folder / name).open("a") as file:
            file.write(line)

    def end_stage(self, name: str, result: str, seconds: float = 0) -> None:
        self.add_line(f"== {name}: {result}, after {seconds:.0f} s\n")
        self.stages[name] = {"result": result, "seconds": round(seconds, 1)}
        about = {
            "command": "cuda/check",
            "date": str(datetime.date.today()),
            "machine": describe_machine(),
            "seconds": round(time.monotonic() - self.began),
            "notes": self.notes,
        }
        for file, content in ("gpu.about.json", about), ("stages.json", self.stages):
            (self.folder / file).write_text(json.dumps(content, indent=2) + "\n")


def run(stage: Stage, seconds: float, record: Record) -> str:
    """Kills all that the stage started, and does not wait for what a hung device holds."""
    for program in stage.command[0], *stage.needs:
        if not shutil.which(program):
            return f"skipped, for want of {Path(program).name}"
    for module in stage.modules:
        if not importlib.util.find_spec(module):
            return f"skipped, for want of {module}"
    if seconds <= 0:
        return "skipped, for want of time"
    process = subprocess.Popen(
        stage.command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )

    def read() -> None:
        for line in process.stdout or ():
            record.add_line(line)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        return "passed" if process.wait(seconds) == 0 else "failed"
    except subprocess.TimeoutExpired:
        # So that it can remove its files, which may be in memory.
        os.killpg(process.pid, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(3)
        return "out of time"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        reader.join(2)


def main(description: str | None) -> int:
    names = [stage.name for stage in plan(Path(), Path(), 0, 0)]
    parser = argparse.ArgumentParser("cuda/check", description=description)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"some of {', '.join(names)}")
    parser.add_argument("--output", type=Path, default=Path("gpu-figures"), metavar="FOLDER")
    parser.add_argument(
        "--seconds", type=int, default=240, help="for all the stages; their limits grow with it"
    )
    parser.add_argument(
        "--kibibytes", type=int, default=1 << 20, help="for one run of a case: 64 or more"
    )
    parser.add_argument("--runs", type=int, default=5, help="of each case")
    options = parser.parse_args()
    if not set(options.stages) <= set(names):
        parser.error(f"the stages are {', '.join(names)}")
    if options.kibibytes < 64 or options.kibibytes.bit_count() != 1 or options.runs < 1:
        parser.error("--kibibytes is a power of two from 64, and --runs is at least 1")

    programs = ROOT / ("bin" if IS_KIT else os.environ.get("SM4D_BIN", "build/bin"))
    check = programs / "gpu_check" if (programs / "gpu_check").exists() else build()
    record = Record(options.output)
    for stage in plan(check, programs, options.kibibytes << 10, options.runs):
        if options.stages and stage.name not in options.stages:
            continue
        began = time.monotonic()
        limit = stage.seconds * max(options.seconds / parser.get_default("seconds"), 1)
        result = run(stage, min(limit, record.began + options.seconds - began), record)
        record.end_stage(stage.name, result, time.monotonic() - began)

    print(f"\nThe results are in {options.output}/.")
    for name, stage_record in record.stages.items():
        print(f"{name:16}{stage_record['result']}")
    results = {stage_record["result"] for stage_record in record.stages.values()}
    return 1 if results & {"failed", "out of time"} or "passed" not in results else 0
