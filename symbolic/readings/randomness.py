"""Random numbers as pure functions of a key and a counter, the same in kernels and in NumPy."""

import math

from symbolic.readings.arrays import bits
from symbolic.readings.ops import Ops, Value

# Up to here a shuffle is undone swap by swap, which is exactly uniform.
_MAX_SWAPS = 32


def uniform(ops: Ops, key: Value, counter: Value) -> Value:
    """A number in [0, 1) for each key and whole counter, by the SplitMix64 hash. It can serve as a key."""

    def apply(name: str, a: Value, b: Value) -> Value:
        return ops.primitive("bit_" + name, a, b)

    x = apply("add", key, apply("mul", counter + 2.0**52, bits(0x9E3779B97F4A7C15)))
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = apply("mul", apply("xor", x, apply("lshr", x, bits(shift))), bits(multiplier))
    x = apply("xor", x, apply("lshr", x, bits(31)))
    return apply("or", apply("lshr", x, bits(12)), 1.0) - 1


def permuted(ops: Ops, key: Value, count: int, position: Value, reach: int) -> Value:
    """The entry at a position, below `reach`, of the key's random order of range(count)."""

    def below(limit: int, counter: int) -> Value:
        return ops.primitive("floor", uniform(ops, key, counter) * limit)

    if reach <= _MAX_SWAPS:  # Fisher-Yates, followed backwards
        for turn in reversed(range(min(reach, count - 1))):
            other = turn + below(count - turn, turn)
            swapped = ops.where(ops.equal(position, other), turn, position)
            position = ops.where(ops.equal(position, turn), other, swapped)
        return position
    for turn in range(2 * math.ceil(math.log2(count)) + 12):  # swap-or-not: each round is a random involution
        partner = below(count, 2 * turn) - position
        partner = ops.where(partner < 0, partner + count, partner)
        coin = uniform(ops, uniform(ops, key, 2 * turn + 1), ops.maximum(position, partner))
        position = ops.where(coin < 0.5, partner, position)
    return position
