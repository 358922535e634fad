"""The daemon with GPUs that are stand-ins, with a real one, and with none."""

import base64
import os
import random
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import formats
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from programs import BIN, DAEMON, KEY, PATIENCE, assert_refused, b64, run, wait_until
from stores import Jobs, counts, make_stores, noise, opened, some_files, write

STAND_IN = BIN / "sm4d_stand_in"
DATA = random.Random(3).randbytes(1_200_003)
IV = bytes.fromhex("00ff" * 4 + "ff" * 7 + "f0")
XTS_KEY = b"one half for text, one for tweak"
NO_DEVICES = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def start_with_gpus(start, folder):
    def start_with_gpus(*flags, devices=1, timeout=PATIENCE):
        flags = (*flags, "--gpu-timeout", str(timeout))
        faults = {"STAND_IN_DEVICES": str(devices), "STAND_IN_FAULT_FILE": str(folder / "fault")}
        daemon = start(*flags, program=[STAND_IN], env={**os.environ, **faults})
        daemon.import_key("k", KEY)
        return daemon

    return start_with_gpus


@pytest.fixture(params=["stand-in", "real"])
def start_on_gpu(request, start, start_with_gpus):
    """Starts a daemon that gives one GPU all the work that it can take."""
    if request.param == "real" and not any(Path("/dev").glob("nvidia[0-9]*")):
        pytest.skip("this machine has no NVIDIA GPU")

    def start_on_gpu(*flags):
        flags = (*flags, "--gpu", "require", "--route", "gpu")
        if request.param == "stand-in":
            return start_with_gpus(*flags)
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        daemon = start(*flags, env={**os.environ, "CUDA_VISIBLE_DEVICES": first})
        daemon.import_key("k", KEY)
        return daemon

    return start_on_gpu


def engines(daemon):
    return {engine["name"]: engine for engine in daemon.json("status")["engines"]}


def after_decrypting_several(daemon):
    sealed = formats.seal_object(KEY, DATA[:300_000])
    with ThreadPoolExecutor() as pool:
        outputs = pool.map(lambda _: daemon.ctl("decrypt", data=sealed), range(3))
        assert all(output == DATA[:300_000] for output in outputs)
    return engines(daemon)


def encrypted(key, mode, aad=None):
    encryptor = Cipher(algorithms.SM4(key), mode).encryptor()
    if aad:
        encryptor.authenticate_additional_data(aad)
    return encryptor.update(DATA) + encryptor.finalize() + (encryptor.tag if aad else b"")


def xts_encrypted(purpose, tweak, unit):
    """Whole blocks, over pyca's ECB."""
    first = Cipher(algorithms.SM4(XTS_KEY[16:]), modes.ECB()).encryptor().update(tweak)
    order = "big" if purpose == "xts-gb" else "little"
    mask = int.from_bytes(first, order)
    cipher = Cipher(algorithms.SM4(XTS_KEY[:16]), modes.ECB()).encryptor()
    blocks = []
    for at in range(0, len(unit), 16):
        block = cipher.update(
            (int.from_bytes(unit[at : at + 16], order) ^ mask).to_bytes(16, order)
        )
        blocks.append((int.from_bytes(block, order) ^ mask).to_bytes(16, order))
        if purpose == "xts-gb":
            mask = mask >> 1 ^ (mask & 1) * (0xE1 << 120)
        else:
            mask = mask << 1 ^ (mask >> 127) * (1 << 128 | 0x87)
    return b"".join(blocks)


def column(data, size):
    return {"data": b64(data), "lengths": [size] * (len(data) // size)}


@pytest.mark.parametrize("kernel", ["bitsliced", "s-table", "t-table"])
def test_objects_and_raw_modes_run_on_the_gpu(start_on_gpu, kernel):
    daemon = start_on_gpu("--gpu-kernel", kernel)
    sealed = daemon.ctl("encrypt", "--key", "k", data=DATA)
    assert formats.open_object(KEY, sealed) == DATA
    assert daemon.ctl("decrypt", data=sealed) == DATA

    daemon.import_key("ctr", KEY[::-1], "ctr")
    output = daemon.ctl("raw", "encrypt", "--key", "ctr", "--iv", IV.hex(), data=DATA)
    assert output == encrypted(KEY[::-1], modes.CTR(IV))

    daemon.import_key("gcm", IV, "gcm")
    flags = ["--key", "gcm", "--iv", IV.hex(), "--aad", "abcd"]
    sealed = encrypted(IV, modes.GCM(IV), b"\xab\xcd")
    assert daemon.ctl("raw", "encrypt", *flags, data=DATA) == sealed
    forged = daemon.attempt("raw", "decrypt", *flags, data=b"x" + sealed[1:])
    assert_refused(forged, "tag")
    assert forged.stdout == b""

    cpu, gpu = engines(daemon).values()
    assert not cpu["batches"]
    assert set(gpu["batches"]) == {"preferred"}
    assert gpu["bytes"] >= 5 * len(DATA)
    if daemon.process.args[0] == STAND_IN:
        assert gpu["description"] == f"Stand-in, {kernel}"
    else:
        assert re.fullmatch(f"(NVIDIA|Tesla|Quadro) .*, {kernel}", gpu["description"])
    assert ("not constant-time" in daemon.log.read_text()) == (kernel != "bitsliced")
    daemon.stop()


@pytest.mark.parametrize(("purpose", "size"), [("xts-gb", 512), ("xts-ieee", 4096)])
def test_sectors_run_on_the_gpu_and_stealing_on_the_cpu(start_on_gpu, purpose, size):
    daemon = start_on_gpu()
    daemon.import_key("disk", XTS_KEY, purpose)
    plain = DATA[: 1 << 20]
    tweaks = [(2**32 - 9 + i).to_bytes(16, "little") for i in range(len(plain) // size)]
    sealed = b"".join(
        xts_encrypted(purpose, tweak, plain[i * size : (i + 1) * size])
        for i, tweak in enumerate(tweaks)
    )
    for verb, given, wanted in [("Encrypt", plain, sealed), ("Decrypt", sealed, plain)]:
        batch = {
            "keys": [{"name": "disk"}],
            "ivs": column(b"".join(tweaks), 16),
            "inputs": column(given, size),
        }
        reply = daemon.call(f"sm4d.v1.RawService/{verb}RawBatch", {"batch": batch})
        assert base64.b64decode(reply["outputs"]["data"]) == wanted

    flags = ["raw", "encrypt", "--key", "disk", "--iv", IV.hex()]
    unit = xts_encrypted(purpose, IV, plain)
    assert daemon.ctl(*flags, data=plain) == unit
    assert daemon.ctl(*flags, data=plain + b"x")[:-17] == unit[:-16]
    cpu, gpu = engines(daemon).values()
    assert gpu["bytes"] == 3 * len(plain)
    assert cpu["batches"]["unsupported"] == 1
    daemon.stop()


@pytest.mark.parametrize(("purpose", "iv"), [("cbc", IV), ("ecb", None)])
def test_old_data_is_decrypted_on_the_gpu(start_on_gpu, purpose, iv):
    daemon = start_on_gpu()
    daemon.import_key("old", KEY[::-1], purpose)
    encryptor = Cipher(algorithms.SM4(KEY[::-1]), modes.CBC(iv) if iv else modes.ECB()).encryptor()
    padding = 16 - len(DATA) % 16
    sealed = encryptor.update(DATA + bytes([padding] * padding))
    flags = ["--iv", iv.hex()] if iv else []
    assert daemon.ctl("raw", "decrypt", "--key", "old", *flags, data=sealed) == DATA
    assert engines(daemon)["gpu0"]["bytes"] == len(sealed)
    daemon.stop()


def test_the_router_keeps_work_from_a_slow_gpu(start_with_gpus):
    daemon = start_with_gpus()
    for _ in range(5):
        daemon.ctl("encrypt", "--key", "k", data=DATA)
    cpu, gpu = engines(daemon).values()
    assert cpu["batches"]["fastest"] > gpu["batches"].get("fastest", 0)
    text = daemon.ctl("status").decode()
    assert re.search(r"engine gpu0 +Stand-in, bitsliced\n +expected +CTR .*B/s, GCM", text)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("error", "ErrorUnknown"), ("hang", "stopped answering"), ("bad-uploads", "differs")],
)
def test_a_failing_gpu_is_retired_and_no_byte_is_lost(start_with_gpus, folder, fault, cause):
    daemon = start_with_gpus("--route", "gpu", "--gpu-kernel", "s-table", devices=2, timeout=10)
    wait_until(lambda: all(after_decrypting_several(daemon)[f"gpu{i}"]["jobs"] for i in (0, 1)))
    (folder / "fault").write_text(fault)
    wait_until(lambda: "retired" in after_decrypting_several(daemon)["gpu0"])
    cpu, first, second = engines(daemon).values()
    assert cause in first["retired"]
    assert cpu["batches"]["rerun"] > 0
    assert "retired" not in second
    assert re.search(f"gpu0 is retired.*{cause}", daemon.log.read_text())
    daemon.stop()


def test_a_sticky_error_retires_every_gpu(start_with_gpus, folder):
    daemon = start_with_gpus("--route", "gpu", "--gpu-kernel", "s-table", devices=2)
    (folder / "fault").write_text("sticky")
    wait_until(lambda: "retired" in after_decrypting_several(daemon)["gpu0"])
    assert "IllegalAddress" in engines(daemon)["gpu1"]["retired"]
    daemon.stop()


@pytest.fixture
def start_for_jobs(start_with_gpus, folder):
    def start_for_jobs(**options):
        (folder / "sm4d.toml").write_text(make_stores(folder))
        flags = "--config", folder / "sm4d.toml", "--route", "gpu", "--gpu-kernel", "t-table"
        return Jobs(start_with_gpus(*flags, **options), folder)

    return start_for_jobs


def test_a_job_sends_loads_of_8_mib(start_for_jobs):
    jobs = start_for_jobs()
    write(jobs.src, {"large": formats.seal_object(KEY, noise(8 << 20))})
    assert counts(jobs.run("verify"))[2] == 0
    gpu = engines(jobs.caller)["gpu0"]
    assert gpu["batches"] == {"preferred": 1}
    assert gpu["bytes"] > 8 << 20


@pytest.mark.parametrize("fault", ["error", "hang", "bad-uploads", "bad-downloads"])
def test_a_job_loses_no_byte_to_a_failing_gpu(start_for_jobs, folder, fault):
    jobs = start_for_jobs(timeout=4 if fault == "hang" else PATIENCE)
    files = write(jobs.src, some_files(3, 100_000))
    (folder / "fault").write_text(fault)
    assert counts(jobs.run("encrypt", "--key", "k", *jobs.to)) == (3, 0, 0)
    assert opened(jobs.dst) == files
    cpu, gpu = engines(jobs.caller).values()
    assert "retired" in gpu
    # The GPU wrote straight to the job's memory, so unless it came to rest, the job began anew.
    assert ("rerun" in cpu["batches"]) == fault.startswith("bad")


def test_a_gpu_that_fails_its_self_test_gets_no_work(start_with_gpus, folder):
    (folder / "fault").write_text("bad-downloads")
    daemon = start_with_gpus("--route", "gpu")
    assert formats.open_object(KEY, daemon.ctl("encrypt", "--key", "k", data=DATA)) == DATA
    assert engines(daemon)["gpu0"]["batches"] == {}
    assert "self-test" in daemon.json("status")["why_no_gpu"]


def test_a_signal_ends_a_start_that_hangs(folder):
    (folder / "fault").write_text("hang")
    environment = {**os.environ, "STAND_IN_FAULT_FILE": str(folder / "fault")}
    command = [STAND_IN, "--state", folder / "state"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        assert b"testing 1 GPU" in process.stderr.readline()
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM


def test_without_a_gpu_the_daemon_says_why(start, folder):
    daemon = start(env=NO_DEVICES)
    why = daemon.json("status")["why_no_gpu"]
    assert re.search("no NVIDIA driver|no CUDA device|built without CUDA", why)
    assert f"running on the CPU alone: {why}" in daemon.log.read_text()
    assert list(engines(daemon)) == ["cpu"]

    flags = ["--state", folder / "other", "--gpu"]
    assert_refused(run(*DAEMON, *flags, "require", env=NO_DEVICES), "GPU is required", why)
    assert_refused(run(*DAEMON, *flags, "auto", "--gpu-kernel", "aes"), "bitsliced", status=2)
    assert not (folder / "other").exists()
