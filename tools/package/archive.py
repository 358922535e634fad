"""Packs a finished build as a tar archive that runs wherever it is unpacked.

    archive.py BUILD_FOLDER CONDA_ENVIRONMENT OUTPUT_FOLDER [GZIP_LEVEL]

Prints the archive's path. It needs cmake and patchelf on PATH.
"""

import os
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from licences import copy_licences
from shared_libraries import bundle


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def as_installed(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Root's, and readable by all, whoever built it and under whatever umask."""
    mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
    return entry.replace(uid=0, gid=0, uname="root", gname="root", mode=mode, deep=False)


def main(build: str, environment: str, output: str, level: str = "6") -> None:
    (version,) = re.findall(r"^sm4d (\S+)$", output_of(Path(build, "bin/sm4d"), "--version"))
    name = f"sm4d-{version}-linux-{platform.machine()}"
    archive = Path(output, f"{name}.tar.gz").resolve()
    archive.parent.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        tree = Path(scratch, name)
        output_of("cmake", "--install", build, "--prefix", tree, "--strip")
        programs = [*tree.glob("bin/*"), *tree.glob("lib/nbdkit/plugins/*")]
        for alone in *tree.glob("lib/ossl-modules/*"), *tree.glob("lib*/libsm4c.so.*"):
            output_of("patchelf", "--remove-rpath", alone)
        libraries = bundle(programs, Path(environment), tree / "lib/sm4d")
        copy_licences(libraries, Path(environment), tree / "share/sm4d/licences")

        partial = Path(scratch, archive.name)
        with tarfile.open(partial, "w:gz", compresslevel=int(level)) as tar:
            tar.add(tree, name, filter=as_installed)
        os.replace(partial, archive)
    print(archive)


if __name__ == "__main__":
    main(*sys.argv[1:])
