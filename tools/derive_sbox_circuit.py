"""Derives cpu/simd/sbox_circuit.h, the SM4 S-box as AND and XOR gates.

The S-box is C inv(C x + 0xd3) + 0xd3 in GF(2^8). The circuit leaves out the two
constants. It inverts through the subfields: 1/x = conj(x) / norm(x), from GF(256)
down to GF(16) and again down to GF(4), with Karatsuba products, which takes 36
ANDs. Each seed picks other bases, and a greedy search shares the XORs.

    python tools/derive_sbox_circuit.py --search 3000   # prints the best seed
    python tools/derive_sbox_circuit.py > cpu/simd/sbox_circuit.h
"""

import argparse
import itertools
import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

BEST_SEED = 123
POLYNOMIAL = 0x1F5
BYTES = range(256)

# A signal is a truth table: bit x is its value when the circuit's input is x.
Signal = int
# A field element that depends on the circuit's input, as a table of its values.
Element = list[int]


@cache
def multiply(a: int, b: int) -> int:
    product = 0
    for bit in range(8):
        product ^= a * (b >> bit & 1)
        a = a << 1 ^ POLYNOMIAL * (a >> 7)
    return product


@cache
def power(a: int, exponent: int) -> int:
    return 1 if exponent == 0 else multiply(a, power(a, exponent - 1))


def circulant(x: int) -> int:
    wide = x ^ x << 1 ^ x << 3 ^ x << 6 ^ x << 7
    return (wide ^ wide >> 8) & 0xFF


GF16 = [x for x in BYTES if power(x, 16) == x]
GF4 = [x for x in BYTES if power(x, 4) == x]


def signal(bit_of: Callable[[int], int]) -> Signal:
    return sum((bit_of(x) & 1) << x for x in BYTES)


def trace(element: Element, factor: int, subfield_size: int) -> Element:
    """Maps factor * element into the subfield of half the degree."""
    scaled = (multiply(factor, value) for value in element)
    return [value ^ power(value, subfield_size) for value in scaled]


def gf4_operands(element: Element) -> list[Signal]:
    """The three bits that a Karatsuba product in GF(4) takes from a factor."""
    return [signal(trace(element, unit, 2).__getitem__) for unit in GF4[1:]]


def gf16_operands(element: Element, points: Sequence[int]) -> list[Signal]:
    return [s for point in points for s in gf4_operands(trace(element, point, 4))]


class Circuit:
    def __init__(self, chooser: random.Random) -> None:
        self.chooser = chooser
        self.inputs = [signal(lambda x, i=i: x >> i) for i in range(8)]  # type: ignore[misc]
        self.gates: dict[Signal, tuple[Signal, str, Signal]] = {}

    def products(self, left: Sequence[Signal], right: Sequence[Signal]) -> list[Signal]:
        for a, b in zip(left, right, strict=True):
            self.gates.setdefault(a & b, (a, "&", b))
        return [a & b for a, b in zip(left, right, strict=True)]

    def xor(self, a: Signal, b: Signal) -> Signal:
        if a ^ b not in self.inputs:
            self.gates.setdefault(a ^ b, (a, "^", b))
        return a ^ b

    def sum_up(self, targets: Sequence[Signal], sources: Sequence[Signal]) -> None:
        """Adds XOR gates until every target, a sum of sources, exists."""
        known = list(dict.fromkeys(sources))
        missing = [t for t in dict.fromkeys(targets) if t not in known]
        while missing:
            # A target that is one gate away costs nothing more to take now.
            pairs = [(a, t ^ a) for t in missing for a in known if t ^ a in known]
            if not pairs:
                votes = Counter(
                    pair
                    for target in missing
                    for pair in itertools.combinations(self.terms(target, known), 2)
                )
                most = max(votes.values())
                pairs = [pair for pair, count in votes.items() if count == most]
            known.append(self.xor(*self.chooser.choice(pairs)))
            missing = [t for t in missing if t != known[-1]]

    def terms(self, target: Signal, known: Sequence[Signal]) -> list[Signal]:
        """Returns few known signals that add up to the target."""
        best: set[Signal] | None = None
        for _ in range(12):
            basis: list[tuple[Signal, set[Signal]]] = []
            for source in [*self.chooser.sample(known, len(known)), target]:
                rest, used = source, {source}
                for vector, parts in basis:
                    if rest ^ vector < rest:
                        rest, used = rest ^ vector, used ^ parts
                if rest:
                    basis.append((rest, used))
            if rest:
                raise ValueError("the target is no sum of the sources")
            used = shorten(used - {target}, set(known))
            if best is None or len(used) < len(best):
                best = used
        return sorted(best or ())


def shorten(terms: set[Signal], known: set[Signal]) -> set[Signal]:
    for size in (2, 3):
        for group in itertools.combinations(sorted(terms), size):
            total = group[0] ^ group[1] ^ (group[2] if size == 3 else 0)
            if total in known:
                return shorten(terms - set(group) ^ {total}, known)
    return terms


def independent(
    chooser: random.Random, field: Sequence[int], sub: Sequence[int], n: int
) -> list[int]:
    """Picks n elements of the field, none a multiple of another over the subfield."""
    picked: list[int] = []
    while len(picked) < n:
        x = chooser.choice(field[1:])
        if all(multiply(x, scalar) not in picked for scalar in sub):
            picked.append(x)
    return picked


def derive(seed: int) -> tuple[Circuit, list[Signal]]:
    chooser = random.Random(seed)
    circuit = Circuit(chooser)
    x = [circulant(value) for value in BYTES]
    halves = independent(chooser, BYTES, GF16, 2)
    points = independent(chooser, GF16, GF4, 3)

    high, low = (gf16_operands(trace(x, half, 16), points) for half in halves)
    circuit.sum_up(high + low, circuit.inputs)
    norm_terms = circuit.products(high, low) + high + low + circuit.inputs

    norm = [power(value, 17) for value in x]
    quarters = independent(chooser, GF16, GF4, 2)
    left, right = (gf4_operands(trace(norm, quarter, 4)) for quarter in quarters)
    circuit.sum_up(left + right, norm_terms)
    small_terms = circuit.products(left, right) + left + right

    small_inverse = gf4_operands([power(value, 10) for value in norm])
    circuit.sum_up(small_inverse, small_terms)
    inverse_terms = circuit.products(left + right, small_inverse * 2)

    norm_inverse = gf16_operands([power(value, 14) for value in norm], points)
    circuit.sum_up(norm_inverse, inverse_terms)
    output_terms = circuit.products(high + low, norm_inverse * 2)

    result = [circulant(power(value, 254)) for value in x]
    outputs = [signal(lambda v, i=i: result[v] >> i) for i in range(8)]  # type: ignore[misc]
    circuit.sum_up(outputs, output_terms)
    return circuit, outputs


def statements(circuit: Circuit, outputs: Sequence[Signal]) -> list[str]:
    """One line for each gate that an output needs, in the order of their making."""
    needed = set(outputs)
    for gate, (a, _, b) in reversed(circuit.gates.items()):
        if gate in needed:
            needed |= {a, b}
    names = {source: f"x[{i}]" for i, source in enumerate(circuit.inputs)}
    lines: list[str] = []
    for gate, (a, operator, b) in circuit.gates.items():
        if gate in needed:
            names[gate] = f"t{len(lines)}"
            lines.append(f"const V {names[gate]} = {names[a]} {operator} {names[b]};")
    return lines + [f"x[{i}] = {names[output]};" for i, output in enumerate(outputs)]


def gate_count(seed: int) -> int:
    return len(statements(*derive(seed))) - 8


def header(seed: int) -> str:
    body = "\n".join(f"  {line}" for line in statements(*derive(seed)))
    return f"""\
// Made by tools/derive_sbox_circuit.py, which explains it. Do not edit.

#ifndef CPU_SIMD_SBOX_CIRCUIT_H_
#define CPU_SIMD_SBOX_CIRCUIT_H_

#include "cpu/simd/vector.h"

namespace sm4::simd {{
namespace {{

// x[i] holds bit i of many bytes. Replaces each byte by C inv(C x), which is
// the S-box less its two constants, in {gate_count(seed)} gates.
template <typename V>
SM4_INLINE void SboxCircuit(V (&x)[8]) {{
{body}
}}

}}  // namespace
}}  // namespace sm4::simd

#endif  // CPU_SIMD_SBOX_CIRCUIT_H_"""


def search_or_print(
    description: str | None, count: Callable[[int], int], best_header: Callable[[], str]
) -> None:
    """The command line of a script that makes a circuit from a seed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--search", type=int, metavar="SEEDS")
    seeds = parser.parse_args().search
    if seeds is None:
        print(best_header())
    else:
        gates, seed = min((count(seed), seed) for seed in range(seeds))
        print(f"seed {seed}: {gates} gates")


if __name__ == "__main__":
    search_or_print(__doc__, gate_count, lambda: header(BEST_SEED))
