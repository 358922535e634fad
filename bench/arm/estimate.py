"""Estimates cycles a byte for the Arm backends, with no Arm CPU at hand.

qemu records each instruction that one Job executes, and llvm-mca plays those
through its model of a core. The figure is what a third stride adds to two. The
model knows no cache misses, mispredictions or waits between stores and loads.
"""

import re
import subprocess
import sys
from pathlib import Path

BACKENDS = ["neon-sm4e", "neon-aes", "neon-bitsliced", "neon-tbl", "neon-tbl-12", "portable"]
MODES = ["ecb", "ctr", "gcm"]
CORES = ["neoverse-n1", "neoverse-v2"]
STRIDE_BYTES = 1024
BRANCH = re.compile(r"(b|bl|blr|br|ret|cbn?z|tbn?z|b\.\w+)\b")


def run(*command: str | Path, data: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=data, capture_output=True, text=True, check=True)


def without_labels(instruction: str) -> str:
    """A trace has its branches already taken, and needs no real addresses."""
    if BRANCH.match(instruction):
        return "nop"
    return re.sub(r"adrp?\s+(\w+),.*", r"mov \1, #0", instruction.split("//")[0])


class Estimator:
    def __init__(self, program: Path, toolchain: Path) -> None:
        self.program = program
        self.qemu = toolchain / "debian/host/usr/bin/qemu-aarch64-static"
        self.llvm = toolchain / "arm/bin"
        listing = run(self.llvm / "llvm-objdump", "-d", "--no-show-raw-insn", program).stdout
        self.code = {
            int(address, 16): without_labels(instruction)
            for address, instruction in re.findall(r"(?m)^ +(\w+):\s+(.*)", listing)
        }
        self.mark = int(re.findall(r"(\w+) <TraceMark>:", listing)[0], 16)

    def trace(self, backend: str, mode: str, strides: int) -> str:
        emulate = (self.qemu, "-cpu", "max", "-singlestep", "-d", "exec,nochain")
        log = run(*emulate, self.program, backend, mode, str(strides * STRIDE_BYTES)).stderr
        addresses = [int(address, 16) for address in re.findall(r"\[\w+/(\w+)/", log)]
        start = addresses.index(self.mark)
        end = addresses.index(self.mark, start + 1)
        return "\n".join(self.code[address] for address in addresses[start:end])

    def cycles(self, trace: str, core: str) -> int:
        options = ("-mtriple=aarch64", f"-mcpu={core}", "-mattr=+aes,+sm4", "-iterations=1")
        views = ("-all-views=false", "-summary-view")
        report = run(self.llvm / "llvm-mca", *options, *views, data=trace).stdout
        return int(re.findall(r"Total Cycles: +(\d+)", report)[0])

    def row(self, backend: str) -> list[str]:
        traces = {mode: [self.trace(backend, mode, n) for n in (2, 3)] for mode in MODES}
        cells = []
        for core in CORES:
            for short, long in traces.values():
                if (backend, core) == ("neon-sm4e", "neoverse-n1"):
                    cells.append("none")
                else:
                    extra = self.cycles(long, core) - self.cycles(short, core)
                    cells.append(f"{extra / STRIDE_BYTES:.2f}")
        return cells


def main() -> None:
    estimator = Estimator(Path(sys.argv[1]), Path(sys.argv[2]))
    print("Cycles a byte, ESTIMATED by llvm-mca. Nothing here ran on an Arm CPU.")
    print(f"{'':14}", *(f"{core[-2:].upper()} {mode}".rjust(7) for core in CORES for mode in MODES))
    for backend in BACKENDS:
        print(f"{backend:14}", *(cell.rjust(7) for cell in estimator.row(backend)), flush=True)


if __name__ == "__main__":
    main()
