"""Loads encrypted weights into a GPU, beside a plain load by safetensors.

tensors_stage.py PROGRAMS BYTES RUNS
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import KEY, Daemon, report, scratch_folder

# In the kit, this has the client and all that it needs.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))

import safetensors.torch
import sm4d
import sm4d.tensors
import sm4d_native
import torch


def make_weights(size: int) -> dict[str, Any]:
    """As in a model, most bytes are in large tensors, and most tensors are small."""
    large = torch.randn(size // 64 // 2).to(torch.bfloat16)
    weights = {f"{i}.weight": large.roll(i) for i in range(64)}
    return weights | {f"{i}.bias": torch.randn(1 + i * size // 2**25) for i in range(128)}


def check_refusal(client: sm4d.Client, path: Path) -> None:
    with path.open("r+b") as file:
        file.seek(-20, 2)
        byte = file.read(1)[0]
        file.seek(-20, 2)
        file.write(bytes([byte ^ 1]))
    try:
        sm4d.tensors.load_file(client, path, "torch", "cuda")
    except sm4d.DataLossError:
        return
    raise RuntimeError("a changed file was loaded")


def main(programs: Path, size: int, runs: int) -> None:
    if not hasattr(sm4d_native, "GpuReader"):
        raise RuntimeError("sm4d_native was built without CUDA")
    with (
        scratch_folder(3 * size) as folder,
        Daemon(programs, folder, "state", "--gpu", "off") as daemon,
        sm4d.Client(daemon.address, cipher_in="client") as client,
    ):
        sealed, plain = folder / "sealed", folder / "plain"
        sm4d.tensors.save_file(client, KEY, make_weights(size), sealed)
        daemon.ctl("decrypt", "-o", plain, sealed)
        sides: dict[str, Callable[[], Any]] = {
            "ours": lambda: sm4d.tensors.load_file(client, sealed, "torch", "cuda"),
            "theirs": lambda: safetensors.torch.load_file(plain, "cuda"),
        }
        expected = sides["theirs"]()
        rates: dict[str, list[float]] = {side: [] for side in sides}
        for _ in range(runs + 1):
            for side, load in sides.items():
                began = time.perf_counter()
                loaded = load()
                torch.cuda.synchronize()
                rates[side].append(size / 1e9 / (time.perf_counter() - began))
                if not all(torch.equal(loaded[name], expected[name]) for name in expected):
                    raise RuntimeError("the tensors differ from those of a plain load")
                del loaded
        beside = f"safetensors {safetensors.__version__}, a plain file"
        ours, theirs = rates.values()
        report("tensors/load-cuda", "GB/s", ours[1:], theirs[1:], beside, target=0.8)
        report("tensors/first-load-cuda", "GB/s", ours[:1], theirs[:1], beside)
        check_refusal(client, sealed)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
