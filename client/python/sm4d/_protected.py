"""Keeps outputs off the files that a daemon cannot lose, which it lists in its state folder."""

import contextlib
import errno
import os
import stat
from fnmatch import fnmatchcase
from pathlib import Path

_LIST = "protected-files"


def default_state_folder() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local/state") / "sm4d"


def check_not_protected(output: Path, address: str) -> None:
    """Raises FileExistsError if `output` is such a file, under any name or link."""
    target = output.resolve()
    states = {target.parent, output.parent, Path("/var/lib/sm4d")}
    with contextlib.suppress(RuntimeError):  # There may be no home folder.
        states.add(default_state_folder())
    if address.startswith("unix:"):
        states.add(Path(address.removeprefix("unix:")).resolve().parent)
    for state in states:
        for line in _lines_in(state):
            if _is_listed_as(target, state / line):
                why = f"the daemon's own file, listed as {line} in {state / _LIST}, was left alone"
                raise FileExistsError(errno.EEXIST, why, str(output))


def _lines_in(state: Path) -> list[str]:
    with contextlib.suppress(OSError):
        listing, folder = (state / _LIST).stat(), state.stat()
        # Anyone may leave a file of that name in a folder such as /tmp.
        is_own = listing.st_uid == folder.st_uid or not folder.st_mode & stat.S_IWOTH
        if is_own and stat.S_ISREG(listing.st_mode):
            return [os.fsdecode(line) for line in (state / _LIST).read_bytes().splitlines()]
    return []


def _is_listed_as(target: Path, listed: Path) -> bool:
    # By name, since a database's side files come and go.
    if fnmatchcase(target.name, listed.name) and _is_same(target.parent, listed.parent):
        return True
    matches = listed.parent.glob(listed.name) if "*" in listed.name and target.exists() else ()
    return any(_is_same(target, path) for path in (listed, *matches))


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
