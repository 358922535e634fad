"""A folder's files as plain values, by their paths below it."""

import contextlib
import os
import shutil
from typing import NamedTuple


class File(NamedTuple):
    data: bytes
    mode: int = 0o600
    owner: tuple = (os.getuid(), os.getgid())
    modified: int = 0
    xattrs: tuple = ()


def read_file(path):
    """Raises BlockingIOError, and does not wait, if the daemon has a lease on it."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        number = file.fileno()
        status = os.fstat(number)
        names = sorted(name for name in os.listxattr(number) if name.startswith("user."))
        xattrs = tuple((name, os.getxattr(number, name)) for name in names)
        owner = status.st_uid, status.st_gid
        return File(file.read(), status.st_mode & 0o7777, owner, status.st_mtime_ns, xattrs)


def read_tree(root):
    paths = (folder / name for folder, _, names in root.walk() for name in names)
    return {str(path.relative_to(root)): read_file(path) for path in paths}


def write_tree(root, files):
    """Leaves out an owner or extended attributes that this user or file system cannot give."""
    for path in root.iterdir():
        shutil.rmtree(path)
    for name, file in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)
        with contextlib.suppress(OSError):
            os.chown(path, *file.owner)
        with contextlib.suppress(OSError):
            for xattr in file.xattrs:
                os.setxattr(path, *xattr)
        path.chmod(file.mode)
        os.utime(path, ns=(file.modified, file.modified))
