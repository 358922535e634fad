"""Packs all that cuda/check needs on a machine with no network.

    gpu_kit.py BUILD_FOLDER CONDA_ENVIRONMENT ARCHIVE [ENDING]

With ENDING, such as _stand_in, the daemon, gpu_check and the Python module are those whose names
end so. It needs patchelf and strip on PATH.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from archive import as_installed
from licences import copy_licences
from shared_libraries import bundle

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 60 << 20
# grpcio has a compiled file for each.
PYTHONS = "3.12", "3.13"


def add_python(folder: Path, module: Path) -> None:
    """The client, and all that the stage for tensors needs but PyTorch."""
    pip = sys.executable, "-m", "pip", "--quiet"
    wanted = "--only-binary=:all:", "--no-deps", "grpcio==1.*", "protobuf", "safetensors"
    with tempfile.TemporaryDirectory() as wheels:
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT], check=True)
        for version in PYTHONS:
            where = "--dest", wheels, "--python-version", version
            subprocess.run([*pip, "download", *where, *wanted], check=True)
        for wheel in Path(wheels).iterdir():
            shutil.unpack_archive(wheel, folder, "zip")
    shutil.copy(module, folder)


def fill(tree: Path, build: Path, environment: Path, ending: str) -> None:
    for folder in "bin", "cuda/checks":
        (tree / folder).mkdir(parents=True)
    for script in ROOT / "cuda/check", *ROOT.glob("cuda/checks/*.py"):
        shutil.copy(script, tree / script.relative_to(ROOT))
    for name, its_ending in ("sm4d", ending), ("gpu_check", ending), ("sm4ctl", ""):
        program = build / "bin" / (name + its_ending)
        subprocess.run(["strip", "-o", tree / "bin" / name, program], check=True)
    libraries = bundle(list(tree.glob("bin/*")), environment, tree / "lib")
    subprocess.run(["strip", "--strip-debug", tree / "lib/libstdc++.so.6"], check=True)
    add_python(tree / "python", build / f"python{ending}/sm4d_native.abi3.so")
    copy_licences(libraries, environment, tree / "licences")


def main(build: str, environment: str, archive: str, ending: str = "") -> None:
    path = Path(archive).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        fill(Path(scratch), Path(build), Path(environment), ending)
        with tarfile.open(path, "w:xz", preset=1) as tar:
            tar.add(scratch, "sm4d-gpu-kit", filter=as_installed)
    if path.stat().st_size > MOST_BYTES:
        sys.exit(f"{path} has over {MOST_BYTES >> 20} MiB, which is too much to upload")
    print(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
