"""What a power cut could leave of a folder.

A file's content and attributes are safe once it has been synced, and a folder's entries once the
folder has. Each change since then may have reached the disk or not, whatever the others did. That
is harsher than a real file system, which keeps a rename in one piece.
"""

import contextlib
import os

from tree import File, read_file


class Disk:
    def __init__(self, root, ignored_syncs=None):
        """`ignored_syncs` is "files" or "folders", for a disk that lies about those."""
        self.root = root
        self.ignored_syncs = ignored_syncs
        # A descriptor for each inode, so that no number is used twice.
        self.held = {}
        self.top = root.stat().st_ino
        self.folders = {self.top}
        # An inode's number leads to a File, and (a folder's number, a name) to a number.
        self.live = {}
        self.look()
        self.safe = dict(self.live)
        self.outcomes = {}

    def close(self):
        for descriptor in self.held.values():
            os.close(descriptor)

    def look(self):
        self.live = {key: file for key, file in self.live.items() if isinstance(key, int)}
        for folder, folders, files in self.root.walk():
            for name in folders + files:
                path = folder / name
                number = path.stat().st_ino
                self.live[folder.stat().st_ino, name] = number
                if number not in self.held:
                    self.held[number] = os.open(path, os.O_PATH)
                if name in folders:
                    self.folders.add(number)
                    continue
                # What is written under a lease is seen at a later call.
                with contextlib.suppress(BlockingIOError):
                    file = read_file(path)
                    if self.live.get(number) != file:
                        self.live[number] = file

    def note(self, call=None):
        """Adds to `outcomes` what a cut just before `call`, or at the end, could leave."""
        self.look()
        for changes in self.choices():
            tree = self.tree(changes)
            self.outcomes.setdefault(frozenset(tree.items()), (tree, call))
        if call and call.name in ("fsync", "syncfs"):
            number = call.path.stat().st_ino
            for key, value in self.unsynced().items():
                is_entry = isinstance(key, tuple)
                covered = call.name == "syncfs" or number == (key[0] if is_entry else key)
                if covered and self.ignored_syncs != ("folders" if is_entry else "files"):
                    self.safe[key] = value

    def unsynced(self):
        keys = self.live.keys() | self.safe.keys()
        return {key: self.live.get(key) for key in keys if self.live.get(key) != self.safe.get(key)}

    def choices(self):
        """None of the changes, and all; those to entries, and to files; each one alone, and all
        but that; and each write torn."""
        changes = self.unsynced()
        entries = {key: value for key, value in changes.items() if isinstance(key, tuple)}
        files = {key: value for key, value in changes.items() if key not in entries}
        yield from ({}, changes, entries, files)
        for key, value in changes.items():
            yield {key: value}
            yield {other: changes[other] for other in changes if other != key}
        for number, file in files.items():
            before = (self.safe.get(number) or File(b"")).data
            if before != file.data:
                cut = len(os.path.commonprefix([before[:4096], file.data[:4096]])) + 20
                torn = {number: file._replace(data=file.data[:cut] + before[cut:])}
                yield torn
                yield changes | torn

    def tree(self, changes):
        state = self.safe | changes

        def below(folder, prefix):
            for key, number in state.items():
                if isinstance(key, tuple) and key[0] == folder and number is not None:
                    if number in self.folders:
                        yield from below(number, f"{prefix}{key[1]}/")
                    else:
                        yield prefix + key[1], state.get(number, File(b""))

        return dict(below(self.top, ""))
