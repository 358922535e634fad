"""The jobs that are put through the faults, and what their files may be at any moment."""

import functools
import hashlib
import io
import os
import random

import sm4d
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from formats import HEADER, PREFIX, open_object, open_record, seal_object
from programs import KEY
from tree import File

NEW_KEY = bytes(range(16))
CBC_KEY = bytes(range(16, 32))
# The daemon writes the last of them in several pieces.
SIZES = {"empty": 0, "small": 100, "deep/large": 1_100_000}
TEXTS = {name: random.Random(size).randbytes(size) for name, size in SIZES.items()}
ATTRIBUTES = File(b"", 0o640, (1234, 5678), 1_000_000_000_123_456_789, (("user.note", b"kept"),))


@functools.lru_cache(maxsize=64)
def opened(key, data, context):
    """The plaintext, or None."""
    try:
        return open_object(key, data, context)
    except (AssertionError, InvalidTag, ValueError):
        return None


class Reencrypt:
    """The sources lie in in/. `verdict` is "old", "new", "torn" (and mendable) or "lost"."""

    target = "in"
    new_context = b"after"
    # Whether a file keeps its time throughout, and not just once the job is done.
    keeps_time = True

    def __init__(self):
        self.sources = {name: self.seal(text) for name, text in TEXTS.items()}

    def files(self):
        return {f"in/{name}": ATTRIBUTES._replace(data=data) for name, data in self.sources.items()}

    def seal(self, text):
        return seal_object(KEY, text, b"before")

    def start(self, jobs):
        return jobs.start("reencrypt", "s:in", key="new", context="before", new_context="after")

    def is_new(self, name, file):
        return file and opened(NEW_KEY, file.data, self.new_context) == TEXTS[name]

    def verdict(self, name, tree):
        file = tree.get(f"in/{name}")
        if file and file.data == self.sources[name]:
            return "old"
        return "new" if self.is_new(name, file) else "lost"

    def holds(self, name, tree, source, text):
        """Whether `source`, which somebody else wrote, is still there in one form or the other."""
        data = tree.get(f"in/{name}", File(b"")).data
        return data == source or opened(NEW_KEY, data, self.new_context) == text


class Rewrap(Reencrypt):
    new_context = b"before"
    keeps_time = False

    def start(self, jobs):
        return jobs.start("rewrap", "s:in", key="new")

    def verdict(self, name, tree):
        file, old = tree.get(f"in/{name}"), self.sources[name]
        if not file or file.data[:5] != old[:5] or file.data[70:] != old[70:]:
            return "lost"
        if file.data == old:
            return "old"
        try:
            keys = ((NEW_KEY, file.data), (KEY, old))
            assert len({open_record(key, data[5:70], PREFIX, 2) for key, data in keys}) == 1
        except (AssertionError, InvalidTag):
            journals = (one.data for path, one in tree.items() if path.endswith(".journal"))
            return "torn" if any(old[:HEADER] in journal for journal in journals) else "lost"
        return "new"


class Migrate(Reencrypt):
    target = "out"

    def seal(self, text):
        iv, padder = os.urandom(16), padding.PKCS7(128).padder()
        cipher = Cipher(algorithms.SM4(CBC_KEY), modes.CBC(iv)).encryptor()
        return iv + cipher.update(padder.update(text) + padder.finalize())

    @functools.cached_property
    def manifest(self):
        rows = (f"{name},{hashlib.sha256(text).hexdigest()}\n" for name, text in TEXTS.items())
        return "".join(["name,sha256\n", *rows]).encode()

    def start(self, jobs):
        return jobs.start(
            "migrate",
            "s:in",
            to="s:out",
            key="new",
            context="after",
            legacy=sm4d.Legacy("cbc", iv_prefix=True),
            manifest=io.BytesIO(self.manifest),
            delete_source=True,
        )

    def verdict(self, name, tree):
        source, copy = tree.get(f"in/{name}"), tree.get(f"out/{name}")
        if source and source.data != self.sources[name]:
            return "lost"
        if copy:
            return "new" if self.is_new(name, copy) else "lost"
        return "old" if source else "lost"

    def holds(self, name, tree, source, text):
        # The manifest's digest is not that of `text`, so it cannot have been migrated.
        return tree.get(f"in/{name}", File(b"")).data == source
