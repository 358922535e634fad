"""Moving data out of the standard modes, as pyca/cryptography wrote it."""

import base64
import hashlib

import pytest
from cryptography.hazmat.decrepit.ciphers.modes import CFB, OFB
from cryptography.hazmat.primitives import hashes, padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from formats import gcm_seal
from programs import KEY, wait_until
from stores import (
    Jobs,
    causes,
    contents,
    counts,
    make_stores,
    noise,
    opened,
    some_files,
    write,
    write_csv,
)

MODES = "cbc", "ecb", "ctr", "cfb", "ofb", "gcm"
OLD_KEYS = {mode: noise(16, mode) for mode in MODES}
IV = noise(16, "iv")
SIZES = 0, 1, 15, 16, 16384, (256 << 10) - 1, (1 << 20) - 16, 1 << 20, (2 << 20) + 17
ENCODINGS = {
    "binary": bytes,
    "hex": lambda data: data.hex().upper().encode() + b"\r\n",
    "base64": base64.encodebytes,
}


@pytest.fixture(scope="session", autouse=True)
def old_keys(daemon_with_stores):
    for mode, key in OLD_KEYS.items():
        daemon_with_stores.import_key(mode, key, mode)


def encrypt(mode, data, iv=IV, padded=True, aad=b""):
    if mode == "gcm":
        return gcm_seal(OLD_KEYS[mode], iv, aad, data)
    if padded and mode in ("cbc", "ecb"):
        padder = padding.PKCS7(128).padder()
        data = padder.update(data) + padder.finalize()
    chaining = (
        modes.ECB()
        if mode == "ecb"
        else {"cbc": modes.CBC, "ctr": modes.CTR, "cfb": CFB, "ofb": OFB}[mode](iv)
    )
    cipher = Cipher(algorithms.SM4(OLD_KEYS[mode]), chaining).encryptor()
    return cipher.update(data) + cipher.finalize()


def encrypted(mode, files, **options):
    return {name: encrypt(mode, data, **options) for name, data in files.items()}


def migrating(jobs, mode, *flags):
    return "migrate", "--from-key", mode, "--key", "k", *jobs.to, *flags


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def sm3(data):
    digest = hashes.Hash(hashes.SM3())
    digest.update(data)
    return digest.finalize().hex()


@pytest.mark.parametrize("encoding", ["hex", "base64"])
def test_encoded_sources_as_windows_saves_them(jobs, encoding):
    files = {"utf-16": noise(100_000), "utf-8-sig": noise(100)}
    for name, data in encrypted("ecb", files).items():
        write(jobs.src, {name: ENCODINGS[encoding](data).decode().encode(name)})
    jobs.run(*migrating(jobs, "ecb", "--encoding", encoding, "--unchecked"))
    assert opened(jobs.dst) == files


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("mode", MODES)
def test_each_mode_and_encoding_with_the_iv_in_front(jobs, mode, encoding):
    files = {str(size): noise(size) for size in SIZES}
    length = {"ecb": 0, "gcm": 12}.get(mode, 16)
    for name, data in files.items():
        iv = noise(length, name)
        write(jobs.src, {name: ENCODINGS[encoding](iv + encrypt(mode, data, iv))})
    before = contents(jobs.src)
    flags = ["--encoding", encoding, "--context", "c"]
    flags += {"ecb": ["--unchecked"], "gcm": ["--iv-prefix"]}.get(
        mode, ["--iv-prefix", "--unchecked"]
    )
    assert counts(jobs.run(*migrating(jobs, mode, *flags))) == (len(files), 0, 0)
    assert opened(jobs.dst, context=b"c") == files
    assert contents(jobs.src) == before


@pytest.mark.parametrize("mode", ["cbc", "ecb"])
def test_data_with_no_padding(jobs, mode):
    files = {"empty": b"", "padlike": b"\x01" * 32, "large": noise(1 << 20)}
    write(jobs.src, encrypted(mode, files, padded=False) | {"ragged": noise(17)})
    flags = "--padding", "none", "--unchecked", *(("--iv", IV.hex()) if mode == "cbc" else ())
    assert causes(jobs.fail(*migrating(jobs, mode, *flags))).keys() == {"ragged"}
    assert opened(jobs.dst) == files


def test_a_counter_carries_across_all_its_bytes(jobs):
    files, iv = {"a": noise(2 << 20)}, b"\xff" * 14 + b"\x00\x01"
    write(jobs.src, encrypted("ctr", files, iv=iv))
    jobs.run(*migrating(jobs, "ctr", "--iv", iv.hex(), "--unchecked"))
    assert opened(jobs.dst) == files


def test_gcm_vouches_for_itself_with_any_iv_and_associated_data(jobs):
    files = some_files()
    write(jobs.src, {n: IV + d for n, d in encrypted("gcm", files, aad=b"\xad").items()})
    flags = "--iv-prefix", "--iv-length", "16", "--delete-source"
    assert counts(jobs.fail(*migrating(jobs, "gcm", *flags))) == (0, 0, 5)
    assert jobs.run(*migrating(jobs, "gcm", *flags, "--aad", "ad"))["deleted_sources"] == 5
    assert (contents(jobs.src), opened(jobs.dst)) == ({}, files)


@pytest.mark.parametrize("mode", ["cbc", "ctr"])
def test_nothing_is_migrated_unchecked_unless_asked(jobs, tmp_path, mode):
    files = some_files()
    write(jobs.src, encrypted(mode, files))
    jobs.refuse(*migrating(jobs, mode, "--iv", IV.hex()), saying="--unchecked")
    rows = ["name", "sha256"], ["d0/f0", sha256(files["d0/f0"])], ["d1/f1", ""]
    manifest = write_csv(tmp_path / "m.csv", *rows)
    job = jobs.fail(*migrating(jobs, mode, "--iv", IV.hex(), "--manifest", manifest))
    assert causes(job).keys() == {"d1/f1"}
    assert opened(jobs.dst) == {"d0/f0": files["d0/f0"]}


@pytest.mark.parametrize("mode", ["cbc", "ctr"])
def test_a_sample_catches_a_wrong_iv_before_anything_is_written(jobs, tmp_path, mode):
    files = some_files()
    write(jobs.src, encrypted(mode, files))
    write(tmp_path, {"known": files["d1/f3"]})
    flags = migrating(jobs, mode, "--sample", "d1/f3", "--sample-plaintext", tmp_path / "known")
    jobs.refuse(*flags, "--iv", "00" * 16, saying="sample")
    jobs.refuse(*flags, "--iv", IV.hex(), "--delete-source", saying="digest")
    jobs.run(*flags, "--iv", IV.hex())
    assert opened(jobs.dst) == files


@pytest.mark.parametrize(
    ("column", "digest"),
    [("SHA-256", sha256), ("sm3", sm3), ("MD5", lambda data: hashlib.md5(data).hexdigest())],
)
def test_a_digest_catches_a_wrong_iv_and_its_source_stays(jobs, tmp_path, column, digest):
    files = {"right": noise(100), "wrong": noise(101), "large": noise(2 << 20)}
    ivs = {name: noise(16, name) for name in files}
    old = write(jobs.src, {name: encrypt("cbc", files[name], ivs[name]) for name in files})
    rows = [(n, (ivs[n] if n == "right" else IV).hex(), digest(files[n])) for n in files]
    manifest = tmp_path / "m.csv"
    write_csv(manifest, ("File", "IV", column), *rows, encoding="utf-8-sig", delimiter=";")
    flags = migrating(jobs, "cbc", "--manifest", manifest, "--report", manifest, "--delete-source")
    job = jobs.fail(*flags)
    assert (causes(job).keys(), job["deleted_sources"]) == ({"wrong", "large"}, 1)
    assert contents(jobs.src) == {name: old[name] for name in causes(job)}
    assert opened(jobs.dst) == {"right": files["right"]}

    lines = manifest.read_text().splitlines(keepends=True)
    mended = (line.replace(IV.hex(), ivs.get(line.split(",")[0], IV).hex()) for line in lines)
    manifest.write_text("".join(mended))
    assert counts(jobs.run(*flags)) == (2, 0, 0)
    assert (contents(jobs.src), opened(jobs.dst)) == ({}, files)


def test_a_manifest_whose_sources_were_deleted_can_be_run_again(jobs, tmp_path):
    files = some_files()
    write(jobs.src, encrypted("ecb", files))
    rows = ([name, sha256(data)] for name, data in files.items())
    manifest = write_csv(tmp_path / "m.csv", ["name", "sha256"], *rows)
    flags = migrating(jobs, "ecb", "--manifest", manifest, "--delete-source")
    assert counts(jobs.run(*flags)) == (5, 0, 0)
    assert counts(jobs.run(*flags)) == (0, 5, 0)


def test_a_rerun_takes_new_and_changed_sources(jobs):
    files = some_files()
    write(jobs.src, encrypted("cbc", files))
    flags = migrating(jobs, "cbc", "--iv", IV.hex(), "--unchecked")
    jobs.run(*flags)
    later = {"d0/f0": b"changed", "more": b"new"}
    write(jobs.src, encrypted("cbc", later))
    assert counts(jobs.run(*flags)) == (2, 4, 0)
    assert opened(jobs.dst) == files | later


def test_noise_sealed_under_a_wrong_iv_is_not_taken_for_done(jobs):
    files = some_files()
    write(jobs.src, encrypted("ctr", files))
    jobs.run(*migrating(jobs, "ctr", "--iv", "00" * 16, "--unchecked"))
    jobs.run(*migrating(jobs, "ctr", "--iv", IV.hex(), "--unchecked", "--overwrite"))
    assert opened(jobs.dst) == files


def test_malformed_sources_are_reported_and_the_rest_finish(jobs):
    good = IV + encrypt("cbc", b"good")
    bad = {
        "empty": b"",
        "only an iv": base64.b64encode(IV),
        "cut": base64.b64encode(good[:-1]),
        "padding": base64.b64encode(IV + encrypt("cbc", bytes(16), padded=False)),
        "binary": good,
    }
    write(jobs.src, bad | {"good": base64.b64encode(good)})
    job = jobs.fail(*migrating(jobs, "cbc", "--iv-prefix", "--encoding", "base64", "--unchecked"))
    assert causes(job).keys() == bad.keys()
    assert opened(jobs.dst) == {"good": b"good"}


def test_settings_that_do_not_fit_the_key_are_refused(jobs, tmp_path):
    write(jobs.src, encrypted("cbc", some_files()))
    manifest = write_csv(tmp_path / "m.csv", ["name", "iv"], ["d0/f0", "1.02031E+29"])
    for mode, flags, cause in [
        ("cbc", (), "IV"),
        ("cbc", ("--iv", "00ff"), "16"),
        ("cbc", ("--iv", IV.hex(), "--aad", "00"), "gcm"),
        ("cbc", ("--manifest", manifest), "spreadsheet"),
        ("ecb", ("--iv", IV.hex()), "IV"),
        ("new", ("--iv", IV.hex()), "aead"),
    ]:
        jobs.refuse(*migrating(jobs, mode, "--unchecked", *flags), saying=cause)
    jobs.refuse("encrypt", "--key", "ctr", *jobs.to, saying="aead")


def test_a_throttled_gcm_migration_holds_up_no_other_job_nor_its_cancellation(jobs):
    large = {"large": noise(9 << 20)}
    sources = encrypted("gcm", large)
    slow, waiting = (Jobs(jobs.caller, jobs.src.parents[1]) for _ in range(2))
    started = []
    for throttled in slow, waiting:
        write(throttled.src, sources)
        started.append(throttled.start_slowly(*migrating(throttled, "gcm", "--iv", IV.hex())))
        wait_until(lambda: jobs.command("show", started[-1])["state"] == "running")
    write(jobs.src, sources)
    jobs.run(*migrating(jobs, "gcm", "--iv", IV.hex()))
    assert opened(jobs.dst) == large
    for job_id in reversed(started):
        assert jobs.command("cancel", job_id)["state"] == "cancelled"


def test_a_gcm_source_is_held_within_the_memory_limit(start, folder):
    (folder / "sm4d.toml").write_text('limits.memory = "512MiB"\n' + make_stores(folder))
    jobs = Jobs(start("--config", folder / "sm4d.toml"), folder)
    jobs.caller.import_key("k", KEY)
    jobs.caller.import_key("gcm", OLD_KEYS["gcm"], "gcm")
    files = some_files()
    write(jobs.src, encrypted("gcm", files))
    with (jobs.src / "large").open("wb") as file:
        file.truncate(100 << 20)
    manifest = write_csv(folder / "m.csv", ["name"], *([name] for name in [*files, "large"]))
    job = jobs.fail(*migrating(jobs, "gcm", "--iv", IV.hex(), "--manifest", manifest))
    assert "limits.memory" in causes(job)["large"]
    assert opened(jobs.dst) == files


@pytest.mark.parametrize(("mode", "fill"), [("ecb", "zero"), ("cfb", "pkcs7"), ("ctr", "pkcs7")])
def test_paddings_as_hutool_writes_them(jobs, mode, fill):
    files = {str(size): noise(size).replace(b"\0", b"x") for size in SIZES}
    for name, data in files.items():
        count = 16 - len(data) % 16
        data += bytes([count]) * count if fill == "pkcs7" else bytes(count % 16)
        write(jobs.src, {name: encrypt(mode, data, padded=False)})
    flags = "--padding", fill, "--unchecked", *(("--iv", IV.hex()) if mode != "ecb" else ())
    jobs.run(*migrating(jobs, mode, *flags))
    assert opened(jobs.dst) == files


def test_short_tags(jobs):
    write(jobs.src, {"gcm": encrypt("gcm", b"abc")[:-4]})
    jobs.run(*migrating(jobs, "gcm", "--iv", IV.hex(), "--tag-length", "12"))
    assert opened(jobs.dst) == {"gcm": b"abc"}


def test_ccm(jobs, daemon_with_stores):
    """libgcrypt made the message."""
    daemon_with_stores.import_key("ccm", b"a key for SM4CCM", "ccm")
    made = "202122232425262728292a2b3bf9aea895a43730ad1ad644f80689a41b2425b49702f5582c77"
    write(jobs.src, {"a": bytes.fromhex(made)})
    jobs.run(*migrating(jobs, "ccm", "--iv-prefix", "--tag-length", "8"))
    assert opened(jobs.dst) == {"a": b"invoice 20417 paid"}


@pytest.mark.parametrize("encoding", ["hex", "base64"])
def test_what_would_give_noise_is_not_migrated(jobs, encoding):
    def line(data):
        return ENCODINGS[encoding](data)

    column = b"".join(line(encrypt("ecb", b"ACCT-000%d" % i)) for i in range(3))
    salted = line(b"Salted__" + noise(8) + encrypt("ecb", b"text"))
    write(jobs.src, {"column": column, "salted": salted, "good": line(encrypt("ecb", b"text"))})
    found = causes(jobs.fail(*migrating(jobs, "ecb", "--encoding", encoding, "--unchecked")))
    assert "several values" in found["column"]
    assert "Salted__" in found["salted"]
    assert opened(jobs.dst) == {"good": b"text"}
    found = causes(
        jobs.fail(*migrating(jobs, "ctr", "--iv", IV.hex(), "--unchecked", "--overwrite"))
    )
    assert ["looks like" in cause for cause in found.values()] == [True] * 3
