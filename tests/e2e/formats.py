"""Records, objects and the keyring, from docs/formats.md alone, on pyca/cryptography."""

import os
import sqlite3
from contextlib import closing

from cryptography.hazmat.primitives import cmac, hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

PREFIX = b"SM4D\x01"
HEADER = 126
CHUNK = 16384
SEALED_CHUNK = CHUNK + 16
LEASED = 5


def key_id(key):
    digest = hashes.Hash(hashes.SM3())
    digest.update(b"sm4d key id" + key)
    return digest.finalize()[:8]


def gcm_seal(key, nonce, aad, plaintext):
    gcm = Cipher(algorithms.SM4(key), modes.GCM(nonce)).encryptor()
    gcm.authenticate_additional_data(aad)
    return gcm.update(plaintext) + gcm.finalize() + gcm.tag


def gcm_open(key, nonce, aad, sealed):
    gcm = Cipher(algorithms.SM4(key), modes.GCM(nonce, sealed[-16:])).decryptor()
    gcm.authenticate_additional_data(aad)
    return gcm.update(sealed[:-16]) + gcm.finalize()


def subkey(key, salt, kind=1):
    mac = cmac.CMAC(algorithms.SM4(key))
    mac.update((b"\x00\x01\x4c\x00" if kind == LEASED else b"\x00\x01\x58\x00") + salt)
    return mac.finalize()


def seal_record(key, plaintext, context=b"", kind=1):
    start, salt, nonce = bytes([kind]) + key_id(key), os.urandom(12), os.urandom(12)
    sealed = gcm_seal(subkey(key, salt, kind), nonce, start + context, plaintext)
    return start + salt + nonce + sealed


def open_record(key, record, context=b"", kind=1):
    assert record[:9] == bytes([kind]) + key_id(key)
    salt, nonce = record[9:21], record[21:33]
    return gcm_open(subkey(key, salt, kind), nonce, record[:9] + context, record[33:])


def derive(data_key, salt, context):
    """Returns the chunk key, a function from index to nonce, and the commitment."""
    info = b"c2sp.org/chunked-encryption@v1+AEAD_SM4_GCM\x00" + salt + context
    derived = HKDFExpand(hashes.SM3(), 60, info).derive(data_key)
    base_nonce = int.from_bytes(derived[16:28])
    return derived[:16], lambda i: (base_nonce ^ i).to_bytes(12), derived[28:]


def seal_object(key, plaintext, context=b""):
    data_key, salt = os.urandom(16), os.urandom(24)
    chunk_key, nonce, commitment = derive(data_key, salt, context)
    chunks = (
        gcm_seal(chunk_key, nonce(i), b"", plaintext[i * CHUNK : (i + 1) * CHUNK])
        for i in range(len(plaintext) // CHUNK + 1)
    )
    return PREFIX + seal_record(key, data_key, PREFIX, 2) + salt + commitment + b"".join(chunks)


def open_object(key, sealed, context=b""):
    assert sealed[:5] == PREFIX
    data_key = open_record(key, sealed[5:70], PREFIX, 2)
    chunk_key, nonce, commitment = derive(data_key, sealed[70:94], context)
    assert sealed[94:HEADER] == commitment
    body = sealed[HEADER:]
    return b"".join(
        gcm_open(chunk_key, nonce(i), b"", body[i * SEALED_CHUNK : (i + 1) * SEALED_CHUNK])
        for i in range(len(body) // SEALED_CHUNK + 1)
    )


def master_key(state):
    root = bytes.fromhex((state / "root.key").read_text())
    with closing(sqlite3.connect(state / "sm4d.db")) as database:
        (wrapped,) = database.execute("SELECT wrapped FROM master_key").fetchone()
    return open_record(root, wrapped, b"sm4d master key")


def read_keyring(state):
    """Returns each key's bytes, by name and version."""
    master = master_key(state)
    with closing(sqlite3.connect(state / "sm4d.db")) as database:
        rows = database.execute(
            "SELECT name, purpose, version, wrapped FROM keys JOIN key_versions ON name = key_name"
        )
        return {
            (name, version): open_record(
                master, key, f"sm4d key {name} {purpose} {version}".encode()
            )
            for name, purpose, version, key in rows
        }


def _cmac(key, data):
    mac = cmac.CMAC(algorithms.SM4(key))
    mac.update(data)
    return int.from_bytes(mac.finalize(), "big")


def _doubled(block):
    return (block << 1) % (1 << 128) ^ 0x87 * (block >> 127)


def seal_deterministic(key, plaintext, context=b""):
    head, first = b"\4" + key_id(key), key[:16]
    mixed = _doubled(_cmac(first, bytes(16))) ^ _cmac(first, head + context)
    last = plaintext
    if len(last) < 16:
        last, mixed = (last + b"\x80").ljust(16, b"\0"), _doubled(mixed)
    iv = _cmac(first, (int.from_bytes(last, "big") ^ mixed).to_bytes(len(last), "big"))
    counter = (iv & ~(1 << 63 | 1 << 31)).to_bytes(16, "big")
    cipher = Cipher(algorithms.SM4(key[16:]), modes.CTR(counter)).encryptor()
    return head + iv.to_bytes(16, "big") + cipher.update(plaintext)


def ff1(key, tweak, alphabet, text):
    def encrypt(mode, data):
        return Cipher(algorithms.SM4(key), mode).encryptor().update(data)

    def number(half):
        return sum(alphabet.index(each) * radix**place for place, each in enumerate(half[::-1]))

    radix, sizes = len(alphabet), (len(text) // 2, len(text) - len(text) // 2)
    left, right = number(text[: sizes[0]]), number(text[sizes[0] :])
    width = ((radix ** sizes[1] - 1).bit_length() + 7) // 8
    wanted = (width + 3) // 4 * 4 + 4
    start = b"\1\2\1" + radix.to_bytes(3, "big") + bytes([10, sizes[0] % 256])
    start += len(text).to_bytes(4, "big") + len(tweak).to_bytes(4, "big")
    start += tweak + bytes(-(len(tweak) + width + 1) % 16)
    for turn in range(10):
        block = start + bytes([turn]) + right.to_bytes(width, "big")
        stream = encrypt(modes.CBC(bytes(16)), block)[-16:]
        seed = int.from_bytes(stream, "big")
        for count in range(1, (wanted + 15) // 16):
            stream += encrypt(modes.ECB(), (seed ^ count).to_bytes(16, "big"))
        total = left + int.from_bytes(stream[:wanted], "big")
        left, right = right, total % radix ** sizes[turn % 2]
    halves = zip((left, right), sizes, strict=True)
    return "".join(
        alphabet[half // radix**place % radix]
        for half, size in halves
        for place in range(size)[::-1]
    )
