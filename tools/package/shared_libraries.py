"""Copies the shared libraries that programs need out of a conda environment."""

import os
import re
import subprocess
import sys
from pathlib import Path

# Conda writes its environment's path into libraries. On another machine anybody might make that
# folder, and so choose their settings, plugins and trusted authorities. The first match counts.
NEW_PATHS = {
    b"/ssl/cert.pem": b"/etc/ssl/certs/ca-certificates.crt",  # OpenSSL
    b"/ssl/cacert.pem": b"/etc/ssl/certs/ca-certificates.crt",  # libcurl
    b"/ssl/certs": b"/etc/ssl/certs",
    # The system's openssl.cnf is meant for another OpenSSL, and may rule out SM3.
    b"/ssl": b"/etc/sm4d/ssl",
    b"/etc": b"/etc",  # libpq, Kerberos and LDAP
    b"": b"/usr/lib/sm4d",  # Folders of plugins, none of which is shipped.
}


def needed_by(program: Path, environment: Path) -> dict[str, Path]:
    """By the names that the loader asks for. Only the C library may come from the system."""
    search = os.environ | {"LD_LIBRARY_PATH": str(environment / "lib")}
    listing = subprocess.run(["ldd", program], env=search, check=True, stdout=subprocess.PIPE)
    needed = {}
    for name, path in re.findall(r"^\s*(\S+) => (\S+)", listing.stdout.decode(), re.MULTILINE):
        if Path(path).is_relative_to(environment):
            needed[name] = Path(path).resolve()
        elif not re.match(r"(lib(c|m|mvec|dl|rt|pthread|resolv|util)\.so|.*ld-linux)", name):
            sys.exit(f"{program.name} needs {name}, which is not in {environment}")
    return needed


def relocated(library: bytes, environment: Path) -> bytes:
    """Has the same length. A text may grow into the zeros that conda left after it."""
    prefix = bytes(environment)

    def rewrite(match: re.Match[bytes]) -> bytes:
        text = match[0].rstrip(b"\0")
        for old, new in NEW_PATHS.items():
            text = text.replace(prefix + old, new)
        if len(text) >= len(match[0]):
            sys.exit(f"a library has no room for the path {text!r}")
        return text.ljust(len(match[0]), b"\0")

    return re.sub(re.escape(prefix) + rb"[^\0]*\0+", rewrite, library)


def look_in(folder: Path, binary: Path) -> None:
    """Sets RPATH, which unlike RUNPATH comes before LD_LIBRARY_PATH."""
    path = f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"
    now = subprocess.run(["patchelf", "--print-rpath", binary], check=True, stdout=subprocess.PIPE)
    if now.stdout.decode().strip() != path:
        subprocess.run(["patchelf", "--force-rpath", "--set-rpath", path, binary], check=True)


def bundle(programs: list[Path], environment: Path, folder: Path) -> list[Path]:
    """Fills `folder`, points the programs at it, and returns the files that were copied."""
    needed: dict[str, Path] = {}
    for program in programs:
        needed |= needed_by(program, environment)
        look_in(folder, program)
    folder.mkdir(parents=True)
    for name, path in needed.items():
        (folder / name).write_bytes(relocated(path.read_bytes(), environment))
        look_in(folder, folder / name)
    return list(needed.values())
