"""A daemon with two local stores, and jobs on them."""

import csv
import json
import os
import random

from formats import open_object, seal_object
from programs import KEY, assert_refused

NEW_KEY = bytes(range(16))


def noise(size, seed=0):
    return random.Random(f"{size} {seed}").randbytes(size)


def some_files(count=5, size=100):
    return {f"d{i % 2}/f{i}": noise(size + i) for i in range(count)}


def sealed(files, key=KEY, context=b""):
    return {name: seal_object(key, data, context) for name, data in files.items()}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return files


def contents(folder):
    """Every regular file, hidden ones too, so that leftovers show."""
    paths = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def opened(folder, key=KEY, context=b""):
    return {name: open_object(key, data, context) for name, data in contents(folder).items()}


def write_csv(path, *rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def counts(job):
    return job["changed_objects"], job["skipped_objects"], job["failed_objects"]


def causes(job):
    return {failure["name"]: failure["error"] for failure in job["failures"]}


def make_stores(folder):
    """Makes the folders of the stores src and dst, and gives the settings that name them."""
    for name in "src", "dst":
        (folder / name).mkdir()
    return '[stores.src]\npath = "src"\n[stores.dst]\npath = "dst"\n'


class Jobs:
    """Runs jobs as `caller`, a Daemon or a Caller, below one prefix of each store."""

    def __init__(self, caller, folder, prefix=None):
        prefix = prefix or os.urandom(4).hex()
        self.caller = caller
        self.src, self.dst = folder / "src" / prefix, folder / "dst" / prefix
        self.source, self.destination = f"src:{prefix}", f"dst:{prefix}"
        self.to = "--to", self.destination
        self.src.mkdir(exist_ok=True)

    def attempt(self, kind, *flags):
        return self.caller.attempt("--json", "job", "run", kind, self.source, *flags)

    def run(self, kind, *flags):
        return json.loads(self.caller.ctl("--json", "job", "run", kind, self.source, *flags))

    def fail(self, kind, *flags):
        """For a job that starts, and does not end well."""
        result = self.attempt(kind, *flags)
        assert_refused(result)
        job = json.loads(result.stdout)
        assert job["state"] == "failed"
        return job

    def refuse(self, kind, *flags, saying):
        """For a job that is refused, or stops, with nothing written."""
        before = contents(self.src), contents(self.dst)
        assert_refused(self.attempt(kind, *flags), saying)
        assert (contents(self.src), contents(self.dst)) == before

    def start_slowly(self, kind, *flags):
        """Starts a job that would take five minutes over its files."""
        rate = sum(map(len, contents(self.src).values())) // 300
        return self.run(kind, *flags, "--rate", str(rate), "--detach")["id"]

    def command(self, *arguments):
        return json.loads(self.caller.ctl("--json", "job", *arguments))
