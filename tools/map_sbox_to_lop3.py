"""Derives cuda/kernels/sbox.cuh, the SM4 S-box as gates of three inputs.

NVIDIA's LOP3 computes any function of three bits. This takes a circuit from
derive_sbox_circuit.py, lists the ways to make each of its signals from at most
three others, and anneals the choice so that few signals are needed. The S-box's
two constants only invert inputs and outputs, which costs such gates nothing.

    python tools/map_sbox_to_lop3.py --search 200   # prints the best seed
    python tools/map_sbox_to_lop3.py > cuda/kernels/sbox.cuh
"""

import itertools
import math
import random
from collections.abc import Sequence

from derive_sbox_circuit import BYTES, Circuit, Signal, circulant, derive, search_or_print

BEST_SEED = 123
STEPS = 40_000
CONSTANT = 0xD3
INPUT_OFFSET = next(x for x in BYTES if circulant(x) == CONSTANT)
ALWAYS = (1 << 256) - 1

# Signals are numbered, the inputs first. A recipe names the inputs of one gate.
Recipe = tuple[int, ...]


def list_recipes(circuit: Circuit, signals: Sequence[Signal]) -> list[list[Recipe]]:
    """The first recipe for each signal is its gate in the circuit."""
    number = {signal: i for i, signal in enumerate(signals)}
    recipes: list[list[Recipe]] = [[] for _ in signals]

    def note(signal: Signal, *parts: int) -> None:
        recipe = tuple(sorted(set(parts)))
        made = number.get(signal)
        if made is not None and made not in recipe and recipe not in recipes[made]:
            recipes[made].append(recipe)

    for signal, (a, _, b) in circuit.gates.items():
        note(signal, number[a], number[b])
    for (i, a), (j, b) in itertools.combinations(enumerate(signals), 2):
        for pair in (a ^ b, a & b, a & ~b, b & ~a, a | b):
            for k, c in enumerate(signals):
                for signal in (pair ^ c, pair & c, c & ~pair):
                    if signal in number:
                        note(signal, i, j, k)
    return recipes


def needed_gates(choice: Sequence[Recipe], outputs: Sequence[int]) -> list[int] | None:
    """Each gate follows its inputs. None if some signal is made from itself."""
    order: list[int] = []
    finished = dict.fromkeys(range(8), True)

    def visit(signal: int) -> bool:
        finished[signal] = False
        for part in choice[signal]:
            if not (finished[part] if part in finished else visit(part)):
                return False
        finished[signal] = True
        order.append(signal)
        return True

    return order if all(o in finished or visit(o) for o in outputs) else None


def anneal(
    recipes: Sequence[Sequence[Recipe]], outputs: Sequence[int], chooser: random.Random
) -> dict[int, Recipe]:
    choice = [options[0] if options else () for options in recipes]
    gates = needed_gates(choice, outputs) or []
    best = {gate: choice[gate] for gate in gates}
    for step in range(STEPS):
        gate = chooser.choice(gates)
        before = choice[gate]
        choice[gate] = chooser.choice(recipes[gate])
        after = needed_gates(choice, outputs)
        heat = 0.3 - 0.2 * step / STEPS
        if after is None or chooser.random() > math.exp((len(gates) - len(after)) / heat):
            choice[gate] = before
            continue
        gates = after
        if len(gates) < len(best):
            best = {gate: choice[gate] for gate in gates}
    return best


def lookup_table(signal: Signal, parts: Sequence[Signal]) -> int:
    """As LOP3 takes it: bit 4a + 2b + c is the output for the inputs a, b and c."""
    table = 0
    for x in BYTES:
        a, b, c = (part >> x & 1 for part in parts)
        table |= (signal >> x & 1) << (4 * a + 2 * b + c)
    return table


def statements(seed: int) -> list[str]:
    circuit, output_signals = derive(seed)
    signals = circuit.inputs + [s for s in circuit.gates if s not in circuit.inputs]
    outputs = [signals.index(signal) for signal in output_signals]
    gates = anneal(list_recipes(circuit, signals), outputs, random.Random(seed))

    for bit in range(8):
        signals[bit] ^= ALWAYS * (INPUT_OFFSET >> bit & 1)
        signals[outputs[bit]] ^= ALWAYS * (CONSTANT >> bit & 1)
    names = {bit: f"x[{bit}]" for bit in range(8)}
    lines: list[str] = []
    for gate, recipe in gates.items():
        parts = (recipe * 3)[:3]
        table = lookup_table(signals[gate], [signals[part] for part in parts])
        names[gate] = f"t{len(lines)}"
        arguments = ", ".join(names[part] for part in parts)
        lines.append(f"const uint32_t {names[gate]} = Lop3<0x{table:02x}>({arguments});")
    return lines + [f"x[{bit}] = {names[output]};" for bit, output in enumerate(outputs)]


def header(seed: int) -> str:
    lines = statements(seed)
    body = "\n".join(f"  {line}" for line in lines)
    return f"""\
// Made by tools/map_sbox_to_lop3.py, which explains it. Do not edit.

#ifndef CUDA_KERNELS_SBOX_CUH_
#define CUDA_KERNELS_SBOX_CUH_

#include "cuda/kernels/ptx.cuh"

namespace sm4::gpu {{

// x[0] to x[7] hold the bits of 32 bytes, the lowest first. Replaces each byte
// by its S-box, in {len(lines) - 8} gates.
__device__ __forceinline__ void SubstitutePlanes(uint32_t* x) {{
{body}
}}

}}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_SBOX_CUH_"""


if __name__ == "__main__":
    search_or_print(__doc__, lambda seed: len(statements(seed)) - 8, lambda: header(BEST_SEED))
