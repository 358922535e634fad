"""The sector calls and sm4ctl disk, against OpenSSL. tests/storage has the nbdkit plugin."""

import base64
import fcntl
import gzip
import random
import shutil
import tempfile
from pathlib import Path

import formats
import pytest
from disk_format import (
    DATA,
    HEADER_OFFSETS,
    Disk,
    headers,
    open_disk,
    plaintext_of,
    read_at,
    write_at,
    xts,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import KEY, ROOT, Daemon, assert_refused, b64

SERVICE = "sm4d.v1.StorageService"
MIB = 1 << 20
TEXT = random.Random(2).randbytes(6 * MIB)
XTS_KEYS = {"xts-ieee": TEXT[:32], "xts-gb": TEXT[32:64]}
OTHER_KEY = TEXT[64:80]
SMALL_DISK = Disk(TEXT[80:112], "xts-ieee", 512, 4096)


@pytest.fixture(scope="module")
def daemon():
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        shared = Daemon(Path(name) / "state")
        shared.import_key("k", KEY)
        shared.import_key("other", OTHER_KEY)
        shared.import_key("ctr", TEXT[112:128], "ctr")
        for mode, key in XTS_KEYS.items():
            shared.import_key(mode, key, mode)
        yield shared
        shared.stop()


@pytest.fixture
def image(daemon, tmp_path):
    path = tmp_path / "image"
    daemon.ctl("disk", "import", "--key", "k", "--size", "64K", "-", path, data=TEXT[:65536])
    return path


def crypt(daemon, verb, sectors, data):
    reply = daemon.call(f"{SERVICE}/{verb}Sectors", {"sectors": sectors, "data": b64(data)})
    return base64.b64decode(reply["data"])


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    mode=st.sampled_from(list(XTS_KEYS)),
    sector_bytes=st.sampled_from([512, 4096]),
    size=st.sampled_from([4096, 12288, 300 << 10, 3 * MIB]),
    first=st.sampled_from([0, 255, 2**32 - 1, 2**56 - 1, 2**64 - 6144]),
)
def test_sectors_are_those_of_openssl(daemon, mode, sector_bytes, size, first):
    sectors = {
        "named_key": {"name": mode},
        "first_sector": str(first),
        "sector_bytes": sector_bytes,
    }
    expected = xts(XTS_KEYS[mode], mode, sector_bytes, first, TEXT[:size], encrypt=True)
    assert crypt(daemon, "Encrypt", sectors, TEXT[:size]) == expected
    assert crypt(daemon, "Decrypt", sectors, expected) == TEXT[:size]


def test_only_a_disks_own_key_keeps_holes(daemon):
    stored = SMALL_DISK.encrypt(TEXT[:512], 6) + bytes(512)
    sectors = {"disk_header": b64(SMALL_DISK.wrap(KEY)), "first_sector": 6}
    assert crypt(daemon, "Decrypt", sectors, stored) == TEXT[:512] + bytes(512)
    assert crypt(daemon, "Encrypt", sectors, bytes(512)) == SMALL_DISK.encrypt(bytes(512), 6)
    named = {"named_key": {"name": "xts-gb"}, "sector_bytes": 512}
    noise = xts(XTS_KEYS["xts-gb"], "xts-gb", 512, 0, bytes(512), encrypt=False)
    assert crypt(daemon, "Decrypt", named, bytes(512)) == noise


def test_bad_sector_calls_are_refused(daemon):
    named = {"named_key": {"name": "xts-gb"}, "sector_bytes": 512}
    header = SMALL_DISK.wrap(KEY)
    wrapped = {"disk_header": b64(header)}
    for sectors, size, phrase in [
        ({}, 512, "give a named key or a disk's header"),
        (named | {"sector_bytes": 1024}, 1024, "512 or 4096"),
        (named, 513, "whole sectors"),
        (named, 3 * MIB + 512, "limit is 3145728"),
        (named | {"first_sector": str(2**64 - 1)}, 1024, "past"),
        (named | {"named_key": {"name": "ctr"}}, 512, "purpose ctr"),
        (named | {"named_key": {"name": "k"}}, 512, "purpose aead"),
        (wrapped | {"first_sector": 7}, 1024, "past"),
        (wrapped | {"sector_bytes": 4096}, 4096, "sectors of 512"),
        ({"disk_header": b64(header[:-1])}, 512, "113 bytes"),
        ({"disk_header": b64(header[:9] + b"\x02" + header[10:])}, 512, "damaged"),
        ({"disk_header": b64(SMALL_DISK.wrap(bytes(16)))}, 512, "NotFound"),
    ]:
        request = {"sectors": sectors, "data": b64(bytes(size))}
        assert phrase in daemon.grpcurl(f"{SERVICE}/EncryptSectors", request).stderr.decode()


def test_no_record_call_gives_a_disks_key_away(daemon, image):
    header = headers(image)[0]
    request = {"record": b64(header[32:]), "context": b64(header[:32])}
    result = daemon.grpcurl("sm4d.v1.RecordService/DecryptRecord", request)
    assert b"do not open" in result.stderr


@pytest.mark.parametrize(("mode", "sector_bytes"), [("xts-ieee", 4096), ("xts-gb", 512)])
def test_openssl_reads_an_imported_image(daemon, tmp_path, mode, sector_bytes):
    plain, image = tmp_path / "plain", tmp_path / "image"
    plaintext = bytes(8192) + TEXT[:-100]
    plain.write_bytes(plaintext)
    shape = ("--mode", mode, "--sector-size", str(sector_bytes))
    daemon.ctl("disk", "import", "--key", "k", *shape, plain, image)
    disk = open_disk(KEY, image)
    assert (disk.mode, disk.sector_bytes, disk.size) == (mode, sector_bytes, len(plaintext) + 100)
    assert image.read_bytes()[DATA:] == disk.encrypt(plaintext + bytes(100))


def test_each_new_disk_has_its_own_key_and_takes_no_room(daemon, tmp_path):
    images = [tmp_path / "a", tmp_path / "b"]
    for image in images:
        made = daemon.json("disk", "create", "--key", "k", "--size", "100G", image)
        assert made["disk_bytes"] == 100 << 30 == image.stat().st_size - DATA
        assert image.stat().st_blocks * 512 < 4 * MIB
        shown = daemon.json("inspect", image)
        assert shown.items() >= (made | {"key": "k", "header_copies_agree": True}).items()
    assert open_disk(KEY, images[0]).key != open_disk(KEY, images[1]).key
    assert_refused(daemon.attempt("decrypt", images[0]), "disk image")


def test_nothing_is_overwritten_unasked(daemon, image):
    before = image.read_bytes()
    assert_refused(daemon.attempt("disk", "create", "--key", "k", image), "--overwrite")
    for arguments, phrase in [
        (("create", "--key", "none"), "none"),
        (("create", "--key", "k", "--size", "1000"), "whole number"),
        (("import", "--key", "k", image), "in place"),
        (("import", "--key", "k", "--size", "4K", image), "more than --size"),
    ]:
        assert_refused(daemon.attempt("disk", *arguments, image, "--overwrite"), phrase)
    with image.open("rb") as reader:
        fcntl.lockf(reader, fcntl.LOCK_SH)
        assert_refused(daemon.attempt("disk", "rewrap", image), "in use")
    assert image.read_bytes() == before
    daemon.ctl("disk", "create", "--key", "k", "--overwrite", image)
    assert plaintext_of(KEY, image) == bytes(65536)


def test_a_failure_leaves_no_image(daemon, tmp_path):
    image = tmp_path / "image"
    for arguments, phrase in [
        (("create", "--key", "k"), "--size"),
        (("create", "--key", "k", "--size", "0"), "one sector"),
        (("create", "--key", "xts-gb", "--size", "1M"), "aead"),
        (("import", "--key", "k", "-"), "--size"),
        (("import", "--key", "k", "--size", "2M", "-"), "longer than"),
    ]:
        assert_refused(daemon.attempt("disk", *arguments, image, data=TEXT), phrase)
    result = daemon.attempt("disk", "create", "--key", "k", "--size", "1.5G", image)
    assert_refused(result, "such as 10G", status=2)
    assert not list(tmp_path.iterdir())


def test_rewrapping_changes_only_the_headers(start, tmp_path):
    daemon, image = start(), tmp_path / "image"
    daemon.import_key("k", KEY)
    daemon.import_key("other", OTHER_KEY)
    daemon.ctl("disk", "import", "--key", "k", "--size", "8K", "-", image, data=TEXT[:4096])
    stored = read_at(image, DATA, 8192)
    daemon.ctl("key", "rotate", "k")
    daemon.ctl("disk", "rewrap", image)
    assert daemon.json("inspect", image)["key_version"] == 2
    daemon.ctl("disk", "rewrap", "--key", "other", image)
    assert plaintext_of(OTHER_KEY, image) == TEXT[:4096] + bytes(4096)
    assert read_at(image, DATA, 8192) == stored


def test_a_disk_does_not_leave_a_backed_up_version_for_one_that_is_not(start, tmp_path):
    daemon, image = start(), tmp_path / "image"
    daemon.import_key("k", KEY)
    daemon.ctl("disk", "create", "--key", "k", "--size", "8K", image)
    for version, way_out in (2, ()), (3, ("--without-backup",)):
        daemon.back_up()
        daemon.ctl("key", "rotate", "k")
        before = image.read_bytes()
        assert_refused(daemon.attempt("disk", "rewrap", image), "no backup", "backup create")
        assert image.read_bytes() == before
        if not way_out:
            daemon.back_up()
        daemon.ctl("disk", "rewrap", *way_out, image)
        assert daemon.json("inspect", image)["key_version"] == version


@pytest.mark.parametrize("offset", HEADER_OFFSETS)
def test_either_copy_of_the_header_restores_the_other(daemon, image, offset):
    # One byte of each field.
    for at in (0, 8, 9, 10, 17, 20, 32, 33, 41, 70, 112):
        write_at(image, offset + at, bytes([read_at(image, offset + at, 1)[0] ^ 3]))
        daemon.ctl("disk", "rewrap", image)
        assert plaintext_of(KEY, image) == TEXT[:65536]
    write_at(image, offset, bytes(4096))
    assert daemon.json("inspect", image)["header_copies_agree"] is False


def test_an_image_that_cannot_be_trusted_is_left_alone(daemon, image):
    good = image.read_bytes()

    def changed(at, data, offsets=HEADER_OFFSETS):
        copy = bytearray(good)
        for offset in offsets:
            copy[offset + at : offset + at + len(data)] = data
        return copy

    for content, phrase in [
        (TEXT[:MIB], "no header"),
        (b"", "no header"),
        (good[:-1], "truncated"),
        (changed(8, b"\x02"), "unknown format version 2"),
        (changed(70, bytes(16)), "damaged"),
        (changed(0, SMALL_DISK.wrap(KEY), [0]), "two different disks"),
    ]:
        image.write_bytes(content)
        assert_refused(daemon.attempt("disk", "rewrap", image), phrase)
        assert image.read_bytes() == content


def test_each_call_needs_its_own_grant_on_its_own_key(site):
    site.daemon.import_key("other", OTHER_KEY)
    site.daemon.import_key("x", XTS_KEYS["xts-gb"], "xts-gb")
    header = b64(SMALL_DISK.wrap(KEY))
    wrapped = {"sectors": {"disk_header": header}}
    named = {"sectors": {"named_key": {"name": "x"}, "sector_bytes": 512}}
    calls = [
        ("DecryptRange", {"header": b64(formats.seal_object(KEY, b"")[:126])}, "decrypt"),
        ("EncryptSectors", wrapped, "encrypt"),
        ("DecryptSectors", wrapped, "decrypt"),
        ("EncryptSectors", named, "encrypt"),
        ("DecryptSectors", named, "decrypt"),
        ("CreateDiskHeader", {"key": "k", "disk_bytes": 512, "sector_bytes": 512}, "encrypt"),
        ("RewrapDiskHeader", {"header": header}, "rewrap"),
    ]
    operations = ("encrypt", "decrypt", "rewrap")
    elsewhere = [f"{operation} other" for operation in operations]
    for granted in operations:
        caller = site.caller(f"may-{granted}", f"{granted} k", f"{granted} x", *elsewhere)
        for method, request, needed in calls:
            result = caller.try_call(f"StorageService/{method}", request)
            assert (result.returncode == 0) == (needed == granted), (method, result.stderr)
            assert (b"PermissionDenied" in result.stderr) == (needed != granted)
    # Or else a caller could move a disk to a key that it may decrypt with.
    for key in ("k", "other"):
        caller = site.caller(f"only-{key}", f"rewrap {key}")
        moving = {"header": header, "key": "other"}
        assert (
            b"PermissionDenied" in caller.try_call("StorageService/RewrapDiskHeader", moving).stderr
        )


def test_a_stored_disk_still_opens(start, folder):
    samples = ROOT / "tests/fixtures/v1"
    daemon = start(state=shutil.copytree(samples / "state", folder / "state"))
    image = folder / "image"
    image.write_bytes(gzip.decompress((samples / "disk.gz").read_bytes()))
    expected = bytes(i % 251 for i in range(1024)) + bytes(1024)
    sectors = {"disk_header": b64(headers(image)[1])}
    assert crypt(daemon, "Decrypt", sectors, read_at(image, DATA, 2048)) == expected
    daemon.ctl("disk", "rewrap", image)
    assert plaintext_of(formats.read_keyring(samples / "state")["sample", 2], image) == expected


def test_a_header_that_is_only_refused_is_not_taken_for_damaged(daemon, tmp_path):
    image = tmp_path / "image"
    daemon.ctl("key", "create", "resting")
    daemon.ctl("disk", "create", "--key", "resting", "--size", "4K", "--sector-size", "512", image)
    daemon.ctl("key", "disable", "resting", "--version", "1")
    write_at(image, 0, SMALL_DISK.wrap(KEY))
    before = image.read_bytes()
    assert_refused(daemon.attempt("disk", "rewrap", image), "two different disks")
    assert image.read_bytes() == before


@pytest.mark.parametrize(("data", "phrase"), [(b"", "is empty"), (b"QFI\xfb" * 9, "qemu-img")])
def test_input_that_is_no_raw_image_destroys_nothing(daemon, image, data, phrase):
    before = image.read_bytes()
    command = "disk", "import", "--key", "k", "--size", "8K", "--overwrite", "-", image
    assert_refused(daemon.attempt(*command, data=data), phrase)
    assert image.read_bytes() == before
