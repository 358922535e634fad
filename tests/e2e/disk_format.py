"""Disk images, from docs/storage.md alone, with OpenSSL's SM4-XTS."""

import ctypes
import os
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

import formats

HEADER = 113
HEADER_OFFSETS = (0, 512 << 10)
DATA = 1 << 20
MODES = {1: "xts-ieee", 2: "xts-gb"}
DESCRIPTION = struct.Struct(">8sBBHQ12s")

crypto = ctypes.CDLL(str(Path(sys.base_prefix) / "lib/libcrypto.so.3"))
crypto.EVP_CIPHER_fetch.restype = crypto.EVP_CIPHER_CTX_new.restype = ctypes.c_void_p
SM4_XTS = ctypes.c_void_p(crypto.EVP_CIPHER_fetch(None, b"SM4-XTS", None))
OSSL_PARAM_UTF8_STRING = 4


class Parameter(ctypes.Structure):
    _fields_ = [
        ("key", ctypes.c_char_p),
        ("data_type", ctypes.c_uint),
        ("data", ctypes.c_char_p),
        ("data_size", ctypes.c_size_t),
        ("return_size", ctypes.c_size_t),
    ]


def xts(key, mode, sector_bytes, first_sector, data, *, encrypt):
    standard = mode.removeprefix("xts-").upper().encode()
    settings = (Parameter * 2)((b"xts_standard", OSSL_PARAM_UTF8_STRING, standard, len(standard)))
    context = ctypes.c_void_p(crypto.EVP_CIPHER_CTX_new())
    assert crypto.EVP_CipherInit_ex2(context, SM4_XTS, key, None, int(encrypt), settings) == 1
    out, size, sectors = ctypes.create_string_buffer(sector_bytes), ctypes.c_int(), []
    for number, at in enumerate(range(0, len(data), sector_bytes), first_sector):
        sector = bytes(data[at : at + sector_bytes])
        tweak = number.to_bytes(16, "little")
        assert crypto.EVP_CipherInit_ex2(context, None, None, tweak, -1, None) == 1
        assert crypto.EVP_CipherUpdate(context, out, ctypes.byref(size), sector, len(sector)) == 1
        sectors.append(out.raw)
    crypto.EVP_CIPHER_CTX_free(context)
    return b"".join(sectors)


@dataclass
class Disk:
    key: bytes
    mode: str
    sector_bytes: int
    size: int

    @classmethod
    def unwrap(cls, wrapping_key, header):
        magic, version, mode, sector_bytes, size, _ = DESCRIPTION.unpack(header[:32])
        assert (magic, version) == (b"SM4-DISK", 1)
        key = formats.open_record(wrapping_key, header[32:HEADER], header[:32], 3)
        return cls(key, MODES[mode], sector_bytes, size)

    def wrap(self, wrapping_key):
        mode = next(number for number, name in MODES.items() if name == self.mode)
        fields = (b"SM4-DISK", 1, mode, self.sector_bytes, self.size, os.urandom(12))
        description = DESCRIPTION.pack(*fields)
        return description + formats.seal_record(wrapping_key, self.key, description, 3)

    def encrypt(self, data, first_sector=0):
        return xts(self.key, self.mode, self.sector_bytes, first_sector, data, encrypt=True)

    def decrypt(self, data, first_sector=0):
        plain = bytearray(
            xts(self.key, self.mode, self.sector_bytes, first_sector, data, encrypt=False)
        )
        for at in self.holes(data):
            plain[at : at + self.sector_bytes] = bytes(self.sector_bytes)
        return bytes(plain)

    def holes(self, data):
        """The offsets of the sectors that were never written."""
        hole = bytes(self.sector_bytes)
        return [at for at in range(0, len(data), len(hole)) if data[at : at + len(hole)] == hole]


def read_at(path, offset, size):
    with path.open("rb") as file:
        return os.pread(file.fileno(), size, offset)


def write_at(path, offset, data):
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), data, offset)


def headers(image):
    return [read_at(image, offset, HEADER) for offset in HEADER_OFFSETS]


def open_disk(wrapping_key, image):
    first, second = headers(image)
    assert first == second
    return Disk.unwrap(wrapping_key, first)


def plaintext_of(wrapping_key, image):
    disk = open_disk(wrapping_key, image)
    return disk.decrypt(read_at(image, DATA, disk.size))
