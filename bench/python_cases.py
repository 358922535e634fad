"""The Python cases of `sm4bench client`, as its JSON lines.

python_cases.py PROGRAMS CASE
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import safetensors.numpy
import sm4d
import sm4d.tensors

sys.path.append(str(Path(__file__).resolve().parents[1] / "cuda/checks"))

from harness import KEY, Daemon, report, scratch_folder

RUNS = 9
SIZE = 256 << 20


def rates(amount: float, is_right: Callable[[Any], bool], *sides: Callable[[], Any]) -> Any:
    """The sides take turns, after one turn to warm up."""
    found: list[list[float]] = [[] for _ in sides]
    for _ in range(RUNS + 1):
        for side, samples in zip(sides, found, strict=True):
            began = time.perf_counter()
            result = side()
            samples.append(amount / (time.perf_counter() - began))
            if not is_right(result):
                raise RuntimeError("a side gave a wrong result")
            del result
    return [samples[1:] for samples in found]


def read(client: sm4d.Client, folder: Path) -> None:
    data = os.urandom(SIZE)
    (folder / "plain").write_bytes(data)
    client.encrypt_object(KEY, folder / "plain", folder / "sealed")

    def ours() -> bytes:
        with client.open_object(folder / "sealed") as file:
            return file.read()

    found = rates(SIZE / 1e6, data.__eq__, ours, (folder / "plain").read_bytes)
    report("python/read", "MB/s", found[0], found[1], "a plain file", target=0.6)


def record(client: sm4d.Client, folder: Path) -> None:
    value, calls = os.urandom(32), 4000
    with sm4d.Client(client.address, cipher_in="daemon") as remote:
        found = rates(
            calls,
            lambda records: remote.decrypt_batch(records) == [value] * calls,
            lambda: [client.encrypt(KEY, value) for _ in range(calls)],
            lambda: [remote.encrypt(KEY, value) for _ in range(calls)],
        )
    report("python/record", "calls/s", found[0], found[1], "the daemon's road", target=40)


def tensors(client: sm4d.Client, folder: Path) -> None:
    """As in a model, most bytes are in large tensors, and most tensors are small."""
    random = numpy.random.default_rng()
    sizes = [SIZE // 4 // 32] * 32 + [768] * 64
    weights = {str(i): random.random(size, numpy.float32) for i, size in enumerate(sizes)}
    safetensors.numpy.save_file(weights, folder / "plain")
    client.encrypt_object(KEY, folder / "plain", folder / "sealed")
    found = rates(
        SIZE / 1e6,
        lambda loaded: all(numpy.array_equal(loaded[name], weights[name]) for name in weights),
        lambda: sm4d.tensors.load_file(client, folder / "sealed"),
        lambda: safetensors.numpy.load_file(folder / "plain"),
    )
    beside = f"safetensors {safetensors.__version__}, a plain file"
    report("tensors/load", "MB/s", found[0], found[1], beside, target=0.67)


def main(programs: str, case: str) -> None:
    with (
        scratch_folder(3 * SIZE) as folder,
        Daemon(Path(programs), folder, "state", "--gpu", "off") as daemon,
        sm4d.Client(daemon.address, cipher_in="client") as client,
    ):
        {"python/read": read, "python/record": record, "tensors/load": tensors}[case](
            client, folder
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
