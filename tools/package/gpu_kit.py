"""Packs all that cuda/check needs on a machine with no network.

    gpu_kit.py BUILD_FOLDER CONDA_ENVIRONMENT ARCHIVE [ENDING]

With ENDING, such as _stand_in, the daemon and gpu_check are the programs whose names end so. It
needs patchelf and strip on PATH.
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


def fill(tree: Path, build: Path, environment: Path, ending: str) -> None:
    for folder in "bin", "cuda/checks":
        (tree / folder).mkdir(parents=True)
    for script in ROOT / "cuda/check", *ROOT.glob("cuda/checks/*.py"):
        shutil.copy(script, tree / script.relative_to(ROOT))
    for name, its_ending in ("sm4d", ending), ("gpu_check", ending), ("sm4ctl", ""):
        program = build / "bin" / (name + its_ending)
        subprocess.run(["strip", "-o", tree / "bin" / name, program], check=True)
    libraries = bundle(list(tree.glob("bin/*")), environment, tree / "lib")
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
