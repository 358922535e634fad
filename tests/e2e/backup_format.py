"""Reads and writes backups from docs/keys.md alone, on pyca/cryptography."""

import io
import os

import formats

NUMBERS = [
    "created",
    "imported",
    "revision",
    "destroy_at",
    "renumbered_from",
    "encryptions",
    "decryptions",
    "last_used",
]


def root_keys(path):
    return [bytes.fromhex(line) for line in path.read_text().split()]


def read_backup(root, backup):
    """Returns the keys and the sections, each by name."""
    header, body = backup[:78], backup[78:]
    assert header[:5] == b"SM4B\x01"
    backup_key = formats.open_record(root, header[13:], b"sm4d backup key")
    contents = io.BytesIO(formats.open_record(backup_key, body, header))

    def number():
        return int.from_bytes(contents.read(8))

    def string():
        return contents.read(number())

    def version():
        start = {"state": string().decode(), "id": string(), "bytes": string()}
        return start | {name: number() for name in NUMBERS}

    def key():
        start = {"purpose": string().decode(), "period": number(), "period_set_at": number()}
        return start | {"versions": [version() for _ in range(number())]}

    keys = {string().decode(): key() for _ in range(number())}
    for _ in range(number()):
        assert len(string()) == 16
    sections = {string().decode(): string() for _ in range(number())}
    assert contents.read() == b""
    return keys, sections


def write_backup(root, keys, sections):
    """`keys` gives the bytes of each AEAD key's versions."""

    def string(data):
        return len(data).to_bytes(8) + data

    def several(items):
        return len(items).to_bytes(8) + b"".join(items)

    def version(key):
        return string(b"enabled") + string(formats.key_id(key)) + string(key) + bytes(64)

    def key(name):
        versions = several([version(key) for key in keys[name]])
        return string(name.encode()) + string(b"aead") + bytes(16) + versions

    contents = several([key(name) for name in keys]) + several([])
    contents += several([string(name.encode()) + string(data) for name, data in sections.items()])
    backup_key = os.urandom(16)
    header = b"SM4B\x01" + bytes(8) + formats.seal_record(root, backup_key, b"sm4d backup key")
    return header + formats.seal_record(backup_key, contents, header)
